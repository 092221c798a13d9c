//! Parses the lines of a version: `expect`, `when … then` and `otherwise`.

use super::expression::Parser;
use super::lexer::{KEYWORDS, Token};
use super::{Parsed, SyntaxError, fail};
use crate::policy::Definition;
use crate::policy::syntax::{Answer, Condition, Formula, Program, Rule, Score};

const MAX_RULES: usize = 10_000;

pub fn parse(source: &str, definition: &Definition) -> Result<Program, SyntaxError> {
    whole(source, definition, |parser| parser.program())
}

pub fn parse_condition(source: &str, definition: &Definition) -> Result<Condition, SyntaxError> {
    whole(source, definition, |parser| parser.condition())
}

pub fn parse_formula(source: &str, definition: &Definition) -> Result<Formula, SyntaxError> {
    whole(source, definition, |parser| parser.formula())
}

fn whole<T>(
    source: &str,
    definition: &Definition,
    part: fn(&mut Parser) -> Parsed<T>,
) -> Result<T, SyntaxError> {
    let parsed = Parser::new(source, definition).and_then(|mut parser| {
        let result = part(&mut parser)?;
        match parser.lexer.token {
            Token::End => Ok(result),
            _ => parser.lexer.unexpected("the end of the text"),
        }
    });
    parsed.map_err(|misread| misread.locate(source))
}

impl Parser<'_, '_> {
    fn program(&mut self) -> Parsed<Program> {
        let (mut expects, mut rules) = (Vec::new(), Vec::new());
        while !self.lexer.eat("otherwise")? {
            if expects.len() + rules.len() == MAX_RULES {
                return fail(self.lexer.at, format!("a version holds at most {MAX_RULES} rules"));
            } else if rules.is_empty() && self.lexer.eat("expect")? {
                expects.push(self.condition()?);
            } else if self.lexer.eat("when")? {
                let when = self.condition()?;
                self.lexer.expect("then")?;
                rules.push(Rule { when, then: self.answer()? });
            } else {
                return self.lexer.unexpected("`when` or a final `otherwise`");
            }
        }
        Ok(Program { expects, rules, otherwise: self.answer()? })
    }

    fn answer(&mut self) -> Parsed<Answer> {
        let at = self.lexer.at;
        let name = match self.lexer.token.clone() {
            Token::Text(name) | Token::Name(name) => self.lexer.advance().map(|_| name)?,
            Token::Word("score") => return self.lexer.advance().and_then(|_| self.score()),
            Token::Word("uncertain") => return self.lexer.advance().map(|_| Answer::Uncertain),
            Token::Word(word) if !KEYWORDS.contains(&word) => self.lexer.band_word()?.to_owned(),
            Token::Number(_) => self.lexer.band_word()?.to_owned(),
            _ => return self.lexer.unexpected("a band, `score` or `uncertain`"),
        };
        self.checker.0.band(&name).map(Answer::Band).or_else(|message| fail(at, message))
    }

    fn score(&mut self) -> Parsed<Answer> {
        let mut score = Score { formula: self.formula()?, cuts: Vec::new(), uncertain: Vec::new() };
        let (at, needed) = (self.lexer.at, self.checker.0.last_band());
        if self.lexer.eat("cuts")? {
            self.lexer.expect("[")?;
            score.cuts = self.list("]", Self::number)?;
            if score.cuts.len() != needed || !score.cuts.is_sorted() {
                return fail(
                    at,
                    format!("give {needed} cut(s) in rising order, one for each band after the first"),
                );
            }
        }
        if self.lexer.eat("uncertain")? {
            self.lexer.expect("[")?;
            score.uncertain = self.list("]", |parser| {
                let (at, from) = (parser.lexer.at, parser.number()?);
                parser.lexer.expect("to")?;
                let to = parser.number()?;
                if from < to {
                    Ok((from, to))
                } else {
                    fail(at, "a range goes from a lower number to a higher one")
                }
            })?;
        }
        Ok(Answer::Score(score))
    }
}
