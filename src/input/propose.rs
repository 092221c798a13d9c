//! Proposes a definition from a file of examples. A person must read it: types are guesses.

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::table::{self, Table};
use super::{InputError, cell, json, records, time};
use crate::policy::{self, Attribute, Band, Definition, Kind, Text, choices};

/// A category with more values than this is expected to keep growing.
const MAX_CLOSED_VALUES: usize = 50;
const OUTCOME_WORDS: [&str; 6] = ["band", "outcome", "decision", "result", "verdict", "status"];
const IDENTIFIER_WORDS: [&str; 8] = ["id", "uid", "gid", "code", "key", "no", "zip", "port"];

/// What the user says about the outcome column.
#[derive(Debug, Default)]
pub struct Words {
    pub allow: Vec<String>,
    /// A band each, from the mildest.
    pub mitigate: Vec<String>,
    pub deny: Vec<String>,
    pub skip: Vec<String>,
}

#[derive(Debug)]
pub struct Proposal {
    pub definition: Definition,
    /// The columns that were left out, with the reason.
    pub left_out: Vec<(String, &'static str)>,
}

#[derive(Debug, thiserror::Error)]
pub enum ProposalError {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("the column {column:?} holds {words}, and only you can say which of them allow and which deny")]
    Words { column: String, words: String },
    #[error("no usable definition follows from this file: {0}")]
    Unusable(#[from] policy::DefinitionError),
}

/// What one column holds.
#[derive(Default)]
struct Profile {
    counts: IndexMap<Text, usize, foldhash::fast::RandomState>,
    /// The type that JSON states.
    stated: Option<Kind>,
}

fn is_number(text: &str) -> bool {
    cell::number(text, |_| Some('.')).is_ok()
}

impl Profile {
    fn add(&mut self, text: &str) {
        if !text.is_empty() {
            *self.counts.entry(text.into()).or_default() += 1;
        }
    }

    fn values(&self) -> impl Iterator<Item = &str> + Clone {
        self.counts.keys().map(Text::as_str)
    }

    fn filled(&self) -> usize {
        self.counts.values().sum()
    }

    fn kind(&self, name: &str) -> Kind {
        // A stray "N/A" among numbers is then refused with its place, and makes no category of them.
        let numbers = 10 * self.values().filter(|text| !is_number(text)).count() <= self.counts.len();
        match self.stated {
            Some(kind) => kind,
            None if self.values().any(|text| text.contains('|')) => Kind::Set,
            None if numbers && !self.identifies(name) => Kind::Number,
            None if !numbers && self.values().all(|text| text.len() > 1 && cell::boolean(text).is_some()) => {
                Kind::Boolean
            }
            None => Kind::Category,
        }
    }

    /// Whether these numbers are labels: by their name, their zeros, or large unround values that recur.
    fn identifies(&self, name: &str) -> bool {
        let last_word = name.rsplit(|c: char| !c.is_alphanumeric()).next().unwrap_or(name).to_lowercase();
        let named = IDENTIFIER_WORDS.contains(&last_word.as_str()) || name.ends_with("Id");
        let padded = self.values().any(|text| text.len() > 1 && text.starts_with('0'));
        let long = self.values().filter(|text| text.len() >= 5 && !text.ends_with('0')).count();
        let recurring = 2 * long > self.counts.len() && 2 * self.counts.len() < self.filled();
        self.values()
            .filter(|text| is_number(text))
            .all(|text| text.bytes().all(|byte| byte.is_ascii_digit()))
            && (named || padded || recurring)
    }
}

/// A column, and the attribute that it would make.
pub struct Column {
    pub name: String,
    /// Its first values, and how many rows have each.
    pub values: Vec<(Text, usize)>,
    pub distinct: usize,
    pub attribute: Attribute,
    /// Why it would not be used.
    pub left_out: Option<&'static str>,
}

/// What a file holds, for a person who is to say what it means.
pub struct Survey {
    pub rows: usize,
    pub columns: Vec<Column>,
    /// The position of the column of outcomes.
    pub outcome: usize,
}

fn judge(columns: &IndexMap<String, Profile>, rows: usize) -> impl Iterator<Item = Column> {
    columns.iter().map(move |(name, column)| {
        let kind = column.kind(name);
        let relates = |(other, profile): (&String, &Profile)| {
            other != name
                && profile.values().flat_map(cell::members).any(|value| column.counts.contains_key(&value))
        };
        let reason = match kind {
            _ if column.counts.is_empty() => Some("it is empty"),
            Kind::Category
                if column
                    .values()
                    .all(|text| text.contains([':', '-', '/', '.', ' ']) && time::is_time(text)) =>
            {
                Some("it holds times")
            }
            Kind::Category if rows >= 20 && column.counts.len() == rows && !columns.iter().any(relates) => {
                Some("it differs in every row")
            }
            _ => None,
        };
        let open = kind.is_text() && column.counts.len() > MAX_CLOSED_VALUES;
        Column {
            name: name.clone(),
            values: column
                .counts
                .iter()
                .take(MAX_CLOSED_VALUES)
                .map(|(value, count)| (value.clone(), *count))
                .collect(),
            distinct: column.counts.len(),
            attribute: Attribute { open, optional: column.filled() < rows, ..Attribute::new(kind) },
            left_out: reason,
        }
    })
}

/// Without a named `outcome`, it is guessed: a column with a usual name, or else the last with few values.
pub fn survey(bytes: &[u8], outcome: Option<&str>) -> Result<Survey, InputError> {
    let (profiles, rows) = profile(&super::text(bytes)?, None)?;
    let columns: Vec<_> = judge(&profiles, rows).collect();
    let named =
        outcome.into_iter().chain(OUTCOME_WORDS).find_map(|name| table::lookup(profiles.keys(), name));
    let outcome = named
        .or_else(|| columns.iter().rposition(|column| (2..=12).contains(&column.distinct)))
        .filter(|_| rows > 0 && columns.len() > 1);
    let outcome = outcome.ok_or_else(|| {
        InputError::new("this is no table of requests with a column of outcomes; save a spreadsheet as CSV")
    })?;
    Ok(Survey { rows, columns, outcome })
}

pub fn propose(bytes: &[u8], mut layout: policy::Table, words: &Words) -> Result<Proposal, ProposalError> {
    let (mut columns, rows) = profile(&super::text(bytes)?, Some(layout.band_column()))?;
    let mut take =
        |name: &str| table::lookup(columns.keys(), name).and_then(|index| columns.shift_remove_index(index));
    let lacking = || InputError::new("no record has a value here").in_column(layout.band_column());
    let (_, outcomes) =
        take(layout.band_column()).filter(|(_, outcomes)| outcomes.filled() > 0).ok_or_else(lacking)?;
    layout.id.iter().chain(&layout.time).for_each(|name| drop(take(name)));
    let bands = bands(&outcomes, words, &mut layout)?;

    let (mut attributes, mut left_out) = (IndexMap::new(), Vec::new());
    for Column { name, attribute, left_out: reason, .. } in judge(&columns, rows) {
        match reason {
            Some(reason) => left_out.push((name, reason)),
            None => _ = attributes.insert(name, attribute),
        }
    }
    let definition = Definition { attributes, bands, table: layout, ..Definition::default() };
    definition.check()?;
    Ok(Proposal { definition, left_out })
}

/// A scale with a band between allow and deny for each of these names, which is also its mitigation.
fn scale(middle: impl Iterator<Item = String>) -> Vec<Band> {
    let end = |name: &str| Band { name: name.to_owned(), mitigations: Vec::new() };
    [end("allow")]
        .into_iter()
        .chain(middle.map(|name| Band { mitigations: vec![name.clone()], name }))
        .chain([end("deny")])
        .collect()
}

impl Words {
    /// The bands that these words make. `layout` is told which word means which.
    pub fn bands(&self, layout: &mut policy::Table) -> Result<Vec<Band>, InputError> {
        let Self { allow, mitigate, deny, skip } = self;
        let named =
            |word: &String| if word.parse::<f64>().is_ok() { format!("band-{word}") } else { word.clone() };
        layout.map.extend(allow.iter().map(|word| (word.clone(), Some("allow".to_owned()))));
        layout.map.extend(mitigate.iter().map(|word| (word.clone(), Some(named(word)))));
        layout.map.extend(deny.iter().map(|word| (word.clone(), Some("deny".to_owned()))));
        layout.map.extend(skip.iter().map(|word| (word.clone(), None)));
        if layout.map.len() < allow.len() + mitigate.len() + deny.len() + skip.len() {
            return Err(
                InputError::new("a word is given more than one meaning").in_column(layout.band_column())
            );
        }
        Ok(scale(mitigate.iter().map(named)))
    }
}

fn bands(outcomes: &Profile, words: &Words, layout: &mut policy::Table) -> Result<Vec<Band>, ProposalError> {
    // The plain column holds band numbers by definition, but 0 and 1 alone often mean no and yes.
    let numbers: Option<Vec<u8>> = outcomes.values().map(|text| text.parse().ok()).collect();
    let last = numbers.into_iter().flatten().max().filter(|last| *last > 1 && layout.band.is_none());
    if let Some(last) = last.filter(|_| words.allow.is_empty() && words.deny.is_empty()) {
        return Ok(scale((1..last).map(|band| format!("band-{band}"))));
    }
    let bands = words.bands(layout)?;
    let understood = |word: &str| {
        table::lookup(layout.map.keys(), word).is_some() || ["allow", "deny"].contains(&&*word.to_lowercase())
    };
    match choices(outcomes.values().filter(|word| !understood(word))) {
        words if !words.is_empty() => {
            Err(ProposalError::Words { column: layout.band_column().to_owned(), words })
        }
        _ => Ok(bands),
    }
}

fn profile(text: &str, band: Option<&str>) -> Result<(IndexMap<String, Profile>, usize), InputError> {
    let (mut columns, mut rows) = (IndexMap::<String, Profile>::new(), 0);
    if records::is_json(text) {
        records::objects(text, |_, object| {
            rows += 1;
            let mut add = |name: &str, raw: &RawValue| {
                let stated = match raw.get().as_bytes()[0] {
                    b'{' => return true,
                    b'"' => Some(Kind::Category),
                    b'[' => Some(Kind::Set),
                    b't' | b'f' => Some(Kind::Boolean),
                    _ => None,
                };
                let column = columns.entry(name.to_owned()).or_default();
                column.stated = column.stated.or(stated);
                column.add(&json::cell(raw));
                false
            };
            match records::enveloped(&object) {
                Some(attributes) => {
                    attributes.walk(&mut add);
                    object.walk(&mut |name, raw| name == band.unwrap_or("band") && add(name, raw));
                }
                None => object.walk(&mut add),
            }
            Ok(())
        })?;
    } else {
        let table = match band {
            Some(band) => Table::find(text, &[band])?,
            None => Table::likeliest(text, &[]).ok_or_else(|| InputError::new("the file is empty"))?,
        };
        let mut profiles: Vec<_> = table.header.iter().map(|_| Profile::default()).collect();
        table.rows(|_, row| {
            rows += 1;
            profiles.iter_mut().zip(row).for_each(|(profile, text)| profile.add(table::cell(text)));
            Ok(())
        })?;
        for (name, profile) in table.header.iter().zip(profiles).filter(|(name, _)| !name.is_empty()) {
            columns
                .entry(name.clone())
                .and_modify(|repeated| repeated.stated = Some(Kind::Set))
                .or_insert(profile);
        }
    }
    Ok((columns, rows))
}
