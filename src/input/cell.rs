//! A table's cells as typed values.

use crate::policy::{Attribute, Kind, Text, Value, find_loosely, quote};

/// What a table's numbers show about its decimal mark.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marks {
    point: bool,
    comma: bool,
}

impl Marks {
    pub fn notice(&mut self, text: &str) {
        match decimal_mark(text).filter(|_| number(text, |_| None).is_ok()) {
            Some('.') => self.point = true,
            Some(_) => self.comma = true,
            None => {}
        }
    }

    /// The mark to read `1.234` and `1,234` with. Semicolons are a sign of decimal commas.
    pub fn settle(self, text: &str, separator: u8) -> Option<char> {
        match (self.point, self.comma) {
            (true, false) => Some('.'),
            (false, true) => Some(','),
            (false, false) if separator != b';' && text.contains('.') => Some('.'),
            _ => None,
        }
    }
}

/// The decimal mark of a number, unless it has none or could be read both ways.
fn decimal_mark(text: &str) -> Option<char> {
    let at = text.rfind(['.', ','])?;
    let (whole, fraction) = (text[..at].trim_start_matches(['-', '+', '−']), &text[at + 1..]);
    let (mark, other) = if text.as_bytes()[at] == b'.' { ('.', ',') } else { (',', '.') };
    if whole.contains(mark) {
        return Some(other);
    }
    let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let grouped = (1..=3).contains(&whole.len()) && !whole.starts_with('0') && fraction.len() == 3;
    (!(grouped && digits(whole) && digits(fraction))).then_some(mark)
}

/// Reads a number in any usual spelling. `settle` is asked only about an ambiguous one.
pub fn number(text: &str, settle: impl FnOnce(&str) -> Option<char>) -> Result<f64, String> {
    let mark = match decimal_mark(text) {
        Some(mark) => mark,
        None if !text.contains(['.', ',']) => '.',
        None => settle(text).ok_or_else(|| {
            format!("{} may be a fraction or thousands; write numbers with a decimal point, no grouping, and commas between cells", quote(text))
        })?,
    };
    if !text.contains(|c: char| c.is_ascii_digit()) {
        return Err(format!("{} is not a number", quote(text)));
    }
    let plain = if mark == '.' { text.parse().ok() } else { None };
    let regrouped = || {
        let (whole, fraction) = text.split_once(mark).unwrap_or((text, "0"));
        let groups: Vec<_> = whole.split(['.', ',', ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
        // Indian grouping has pairs before the last three digits.
        let regular = groups.len() == 1
            || (groups[1..].iter().all(|group| matches!(group.len(), 2 | 3))
                && groups[groups.len() - 1].len() == 3);
        regular.then(|| format!("{}.{fraction}", groups.concat().replace('−', "-")).parse().ok()).flatten()
    };
    plain
        .or_else(regrouped)
        .filter(|number: &f64| number.is_finite())
        .ok_or_else(|| format!("{} is not a number", quote(text)))
}

pub fn boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    among(["true", "yes", "y", "t", "1"])
        .then_some(true)
        .or_else(|| among(["false", "no", "n", "f", "0"]).then_some(false))
}

pub fn members(text: &str) -> impl Iterator<Item = Text> {
    text.split('|').map(|member| member.trim().into())
}

pub fn value(
    attribute: &Attribute,
    text: &str,
    settle: impl FnOnce(&str) -> Option<char>,
) -> Result<Value, String> {
    match attribute.kind {
        Kind::Set => Value::set(members(text)),
        _ if text.is_empty() => Ok(Value::Missing),
        Kind::Category => Value::category(text),
        Kind::Number => attribute.number(number(text, settle)?),
        Kind::Boolean => {
            boolean(text).map(Value::Boolean).ok_or_else(|| format!("{} is not true or false", quote(text)))
        }
        Kind::Ordinal => {
            let level =
                find_loosely(attribute.level_names(), text).map_or(text, |rank| &attribute.levels[rank]);
            attribute.rank(level).map(Value::Number)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_spellings_give_the_same_number() {
        for text in [
            "1234.5",
            "1,234.5",
            "1.234,5",
            "1234,5",
            "1 234,50",
            "1'234.5",
            "+1234.5",
            "1.2345e3",
            "1,2345E+03",
        ] {
            assert_eq!(number(text, |_| None), Ok(1234.5), "{text}");
        }
        assert_eq!(number("−0,125", |_| None), Ok(-0.125));
        assert_eq!(number("1,234,567", |_| None), Ok(1_234_567.0));
    }

    #[test]
    fn an_ambiguous_number_is_settled_or_refused() {
        assert_eq!(number("1,234", |_| Some('.')), Ok(1234.0));
        assert_eq!(number("1.234", |_| Some(',')), Ok(1234.0));
        assert_eq!(number("1,234", |_| Some(',')), Ok(1.234));
        assert!(number("1,234", |_| None).is_err_and(|message| message.contains("thousands")));
    }

    #[test]
    fn other_text_is_no_number() {
        for text in ["NaN", "inf", "1e999", "1 2", "1.2.3", "12%", "-", ".", "n/a", ","] {
            assert!(number(text, |_| Some('.')).is_err(), "{text}");
        }
    }
}
