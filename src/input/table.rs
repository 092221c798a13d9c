//! Separated values as people save them: any usual separator, perhaps under a title.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Deref;

use csv::StringRecord;

use super::{InputError, Place};
use crate::policy::{choices, find_loosely};

pub const STRAY_QUOTE: &str = "a quote opens here and is never closed";
const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many rows may stand above the header.
const MAX_TITLE_ROWS: usize = 50;
/// What makes a spreadsheet run a cell as a formula.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

pub struct Table<'t> {
    text: &'t str,
    pub separator: u8,
    pub header: Header,
    /// How many records precede the header.
    above: usize,
}

#[derive(Clone, Default)]
pub struct Header(Vec<String>);

impl Deref for Header {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl Header {
    /// Every column with this name or, failing that, with a name that is spelled alike.
    pub fn columns(&self, name: &str) -> Vec<usize> {
        let matching = |same: &dyn Fn(&str) -> bool| {
            (0..self.len()).filter(|index| same(&self[*index])).collect::<Vec<_>>()
        };
        let exact = matching(&|column| column == name);
        if exact.is_empty() { matching(&|column| spelled_alike(column, name)) } else { exact }
    }

    /// The first of [`columns`](Self::columns).
    pub fn first_column(&self, name: &str) -> Option<usize> {
        self.columns(name).first().copied()
    }

    /// The one column with this name, if there is one.
    pub fn column(&self, name: &str) -> Result<Option<usize>, InputError> {
        match self.columns(name)[..] {
            [] => Ok(None),
            [index] => Ok(Some(index)),
            _ => Err(InputError::new("the header names this column more than once").in_column(name)),
        }
    }

    pub fn lacks(&self, name: &str) -> InputError {
        let found = choices(self.iter().map(String::as_str));
        InputError::new(format!("the header lacks this column; it has {found}")).in_column(name)
    }

    /// Refuses a row that lacks cells, or has filled ones beyond the last column.
    pub fn fit<'c>(&self, count: usize, cells: impl Iterator<Item = &'c str>) -> Result<(), String> {
        let width = self.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if count < width || cells.skip(self.len()).any(|text| !cell(text).is_empty()) {
            return Err(format!("this row has {count} cells, but the header has {width}"));
        }
        Ok(())
    }
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

/// A name without the differences that retyping brings.
pub fn folded(name: &str) -> impl Iterator<Item = char> {
    name.trim().chars().flat_map(char::to_lowercase).map(|c| if matches!(c, '_' | '-') { ' ' } else { c })
}

pub fn spelled_alike(one: &str, other: &str) -> bool {
    one == other
        || ((one.len() == other.len() || !one.is_ascii() || one.trim() != one || other.trim() != other)
            && folded(one).eq(folded(other)))
}

impl<'t> Table<'t> {
    /// The separator and header under which most of the `wanted` columns appear, or else the widest.
    pub fn likeliest(text: &'t str, wanted: &[&str]) -> Option<Self> {
        let known: foldhash::HashSet<String> = wanted.iter().map(|name| folded(name).collect()).collect();
        let candidates = |separator| {
            let records = reader(text, separator).into_records().map_while(Result::ok);
            records.take(MAX_TITLE_ROWS + 1).enumerate().map(move |(above, record)| {
                let header = Header(record.iter().map(|name| cell(name).to_owned()).collect());
                Self { text, separator, header, above }
            })
        };
        let named = |table: &Self| {
            table.header.iter().filter(|name| known.contains(&String::from_iter(folded(name)))).count()
        };
        // A header names columns, so a row with a number or a time in it is no header.
        let is_name = |name: &&String| name.contains(char::is_alphabetic) && !super::time::is_time(name);
        let width = |table: &Self| table.header.iter().filter(is_name).count();
        let all = SEPARATORS.into_iter().flat_map(candidates);
        let best = all.min_by_key(|table| (Reverse(named(table)), Reverse(width(table)), table.above))?;
        // Where exports were joined, a later header may be fuller, but the rows above it are no title.
        let is_header = |table: &Self| {
            let mut names = table.header.iter().filter(|name| !name.is_empty());
            named(table) > 1 && names.all(|name| !best.header.columns(name).is_empty())
        };
        candidates(best.separator).take(best.above).find(is_header).or(Some(best))
    }

    /// Like [`likeliest`](Self::likeliest), for a table that must have some of those columns.
    pub fn find(text: &'t str, wanted: &[&str]) -> Result<Self, InputError> {
        match Self::likeliest(text, wanted) {
            Some(table) if wanted.iter().any(|name| !table.header.columns(name).is_empty()) => Ok(table),
            Some(table) => Err(InputError::new(format!(
                "no header row names {}; the likeliest one has {}",
                choices(wanted.iter().copied()),
                choices(table.header.iter().map(String::as_str))
            ))),
            None => Err(InputError::new("the file is empty")),
        }
    }

    /// Visits each row below the header, but for empty ones and repeats of the header.
    pub fn rows(
        &self,
        mut visit: impl FnMut(Place, &StringRecord) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        let (mut reader, mut record) = (reader(self.text, self.separator), StringRecord::new());
        let (mut row, mut line) = (1, 1);
        for index in 0.. {
            let start = reader.position().byte() as usize;
            if !reader.read_record(&mut record).map_err(InputError::new)? {
                break;
            }
            let raw = &self.text[start..reader.position().byte() as usize];
            let blank = (raw.len() - raw.trim_start_matches('\n').len()) as u64;
            let place = Place::Row { row: row + blank, line: line + blank };
            let breaks = raw.bytes().filter(|byte| *byte == b'\n').count() as u64;
            (row, line) = (row + blank + 1, line + breaks);
            if index <= self.above
                || record.iter().all(|text| cell(text).is_empty())
                || record.iter().map(cell).eq(self.header.iter())
            {
                continue;
            }
            if breaks > blank + 1 && has_stray_quote(raw, self.separator) {
                return Err(InputError::new(STRAY_QUOTE).at(place));
            }
            self.header.fit(record.len(), record.iter()).map_err(|why| InputError::new(why).at(place))?;
            visit(place, &record)?;
        }
        Ok(())
    }
}

/// Whether a quote is never closed, or closed in the middle of a cell. It then joins rows by mistake.
pub fn has_stray_quote(row: &str, separator: u8) -> bool {
    enum At {
        Start,
        Plain,
        Quoted,
        Closed,
    }
    let end = row.bytes().try_fold(At::Start, |at, byte| match (at, byte) {
        (At::Quoted, b'"') | (At::Closed, b' ' | b'\r') => Some(At::Closed),
        (At::Quoted, _) | (At::Start | At::Closed, b'"') => Some(At::Quoted),
        _ if byte == separator || byte == b'\n' => Some(At::Start),
        (At::Closed, _) => None,
        _ => Some(At::Plain),
    });
    matches!(end, None | Some(At::Quoted))
}

/// A cell's content, without padding or the mark that [`guarded`] adds.
pub fn cell(text: &str) -> &str {
    let text = text.trim();
    text.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_STARTS)).unwrap_or(text)
}

pub fn write_row<'c>(
    writer: &mut csv::Writer<Vec<u8>>,
    cells: impl IntoIterator<Item = &'c str>,
) -> csv::Result<()> {
    cells.into_iter().try_for_each(|cell| writer.write_field(guarded(cell).as_bytes()))?;
    writer.write_record(None::<&[u8]>)
}

/// Marks text so that a spreadsheet shows it instead of running it.
fn guarded(text: &str) -> Cow<'_, str> {
    let risky = text.trim_start_matches(' ').starts_with(FORMULA_STARTS)
        && !text.parse::<f64>().is_ok_and(f64::is_finite);
    if risky { format!("'{text}").into() } else { text.into() }
}

/// The position of `word` among `words`, in any letter case.
pub fn lookup<'a>(words: impl IntoIterator<Item = &'a String, IntoIter: Clone>, word: &str) -> Option<usize> {
    find_loosely(words.into_iter().map(String::as_str), word)
}
