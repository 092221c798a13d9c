//! Reads BNF: `<name> ::= one | other`, where further lines may go on with the same rule.

use indexmap::IndexMap;
use winnow::Parser;
use winnow::ascii::space0;
use winnow::combinator::{alt, delimited, repeat, separated, terminated};
use winnow::error::EmptyError;
use winnow::token::{none_of, take_till, take_while};

use super::{Grammar, GrammarError, Symbol};

const MAX_BYTES: usize = 1_000_000;
const MAX_RULES: usize = 1_000;

enum Piece<'s> {
    Text(&'s str),
    Name(&'s str),
}

impl Grammar {
    /// Reads `text`. Rules in `fallback` serve where `text` does not define their name.
    pub fn parse(text: &str, fallback: &str) -> Result<Self, GrammarError> {
        let fail = |line, message: String| GrammarError { line, message };
        if text.len() > MAX_BYTES {
            return Err(fail(1, format!("a grammar is at most {MAX_BYTES} bytes")));
        }
        let mut bodies = bodies(text)?;
        if !(1..=MAX_RULES).contains(&bodies.len()) {
            return Err(fail(1, format!("a grammar has 1 to {MAX_RULES} rules, such as `<expr> ::= a | b`")));
        }
        for (name, body) in self::bodies(fallback)? {
            bodies.entry(name).or_insert(body);
        }
        let rule = |(line, body): &(usize, String)| {
            let ways =
                alternatives.parse(body).map_err(|_| fail(*line, "this rule can't be read".to_owned()))?;
            let symbol = |piece: Piece| match piece {
                Piece::Text(text) => Ok(Symbol::Text(text.to_owned())),
                Piece::Name(name) => bodies
                    .get_index_of(name)
                    .map(Symbol::Rule)
                    .ok_or_else(|| fail(*line, format!("<{name}> is not defined"))),
            };
            ways.into_iter()
                .map(|way| way.into_iter().map(symbol).collect::<Result<_, _>>().map(tidied))
                .collect()
        };
        Self::new(bodies.values().map(rule).collect::<Result<_, _>>()?)
            .map_err(|rule| fail(bodies[rule].0, "this rule has no alternative that ever ends".to_owned()))
    }
}

/// Each rule's line and right-hand side.
fn bodies(text: &str) -> Result<IndexMap<&str, (usize, String)>, GrammarError> {
    let mut bodies = IndexMap::<&str, (usize, String)>::new();
    for (line, mut rest) in
        (1..).zip(text.lines().map(str::trim)).filter(|(_, text)| !text.is_empty() && !text.starts_with('#'))
    {
        let fail = |message: &str| Err(GrammarError { line, message: message.to_owned() });
        let mut body = rest;
        if let Ok(name) = terminated(name, (space0, "::=")).parse_next(&mut body) {
            if bodies.insert(name, (line, String::new())).is_some() {
                return fail("this rule is defined twice");
            }
            rest = body;
        }
        let Some((_, (_, body))) = bodies.last_mut() else { return fail("expected `<name> ::=`") };
        body.extend([" ", rest]);
    }
    Ok(bodies)
}

fn name<'s>(input: &mut &'s str) -> Result<&'s str, EmptyError> {
    delimited('<', take_while(1.., |c: char| c.is_alphanumeric() || "_-.".contains(c)), '>').parse_next(input)
}

/// `||` and anything in quotes is the rule language's own text.
fn alternatives<'s>(input: &mut &'s str) -> Result<Vec<Vec<Piece<'s>>>, EmptyError> {
    let quoted = |mark: char| (mark, take_till(0.., mark), mark).take();
    let text = alt(("||", quoted('"'), quoted('`'), none_of('|').take()));
    separated(
        1..,
        repeat::<_, _, Vec<_>, _, _>(0.., alt((name.map(Piece::Name), text.map(Piece::Text)))),
        '|',
    )
    .parse_next(input)
}

/// Joins neighbouring text, and drops the space around an alternative.
fn tidied(symbols: Vec<Symbol>) -> Vec<Symbol> {
    let mut joined = Vec::new();
    for symbol in symbols {
        match (joined.last_mut(), symbol) {
            (Some(Symbol::Text(text)), Symbol::Text(more)) => text.push_str(&more),
            (_, symbol) => joined.push(symbol),
        }
    }
    if let Some(Symbol::Text(first)) = joined.first_mut() {
        *first = first.trim_start().to_owned();
    }
    if let Some(Symbol::Text(last)) = joined.last_mut() {
        *last = last.trim_end().to_owned();
    }
    joined
}
