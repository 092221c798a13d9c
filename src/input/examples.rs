//! Files of examples and of requests.

use serde_json::value::RawValue;

use super::json::{self, Object};
use super::records::{self, Record, column_of};
use super::{InputError, Place, table, time};
use crate::policy::{Definition, Example, Request, Text, choices, quote};

/// The most examples in one file or one inference.
pub const MAX_EXAMPLES: usize = 5_000_000;
/// The most attribute values in them, which bounds memory.
pub const MAX_VALUES: usize = 100_000_000;
const MAX_ID_BYTES: usize = 256;

#[derive(Debug)]
pub struct Examples {
    pub rows: Vec<Example>,
    /// Rows whose word the definition's `table.map` skips.
    pub skipped: usize,
    /// Rows that a later one with the same id replaced.
    pub replaced: usize,
    pub ignored_columns: Vec<String>,
}

pub fn most_examples(definition: &Definition) -> usize {
    MAX_EXAMPLES.min(MAX_VALUES / definition.attributes.len())
}

/// Reads a whole file of examples, or refuses it at its first fault.
pub fn read(bytes: &[u8], definition: &Definition) -> Result<Examples, InputError> {
    let (mut rows, mut times, mut skipped) = (Vec::new(), Vec::new(), 0);
    let columns = records::read(&super::text(bytes)?, definition, true, |record| {
        let Some(band) = band(&record, definition)? else {
            skipped += 1;
            return Ok(());
        };
        let Record { place, request, id, time, .. } = record;
        let fail = |column: &str, message: &str| InputError::new(message).at(place).in_column(column);
        if rows.len() == most_examples(definition) {
            return Err(InputError::new(format!("a file holds at most {} examples", rows.len())).at(place));
        }
        if id.len() > MAX_ID_BYTES || id.contains('\0') {
            let message = format!("an id is at most {MAX_ID_BYTES} bytes, without NUL characters");
            return Err(fail(definition.table.id.as_deref().unwrap_or("id"), &message));
        }
        let values = request
            .into_values()
            .map_err(|fault| fail(column_of(definition, fault.attribute), &fault.message))?;
        times.extend((!time.is_empty()).then_some((rows.len(), place, time)));
        rows.push(Example {
            values,
            band,
            id: Some(id).filter(|id| !id.is_empty()),
            time: None,
            place: place.number(),
        });
        Ok(())
    })?;
    if rows.is_empty() && skipped == 0 {
        return Err(InputError::new("the file holds no examples"));
    }
    date(&mut rows, &times, definition)?;
    let replaced = keep_latest(&mut rows);
    Ok(Examples { rows, skipped, replaced, ignored_columns: columns.ignored.into_iter().collect() })
}

/// The record's band, or `None` where its word means "skip".
fn band(record: &Record, definition: &Definition) -> Result<Option<usize>, InputError> {
    let map = &definition.table.map;
    let band = match table::lookup(map.keys(), &record.band).filter(|_| record.mapped) {
        Some(index) => map[index].as_deref().map(|band| definition.band(band)).transpose(),
        None if record.band.is_empty() => {
            Err("the band is missing; to leave such rows out, use --skip '' or map \"\" to null in table.map"
                .to_owned())
        }
        None => definition.band(&record.band).map(Some).map_err(|message| {
            match map.is_empty() || !record.mapped {
                true => message,
                false => format!(
                    "{} is not in table.map, which has {}",
                    quote(&record.band),
                    choices(map.keys().map(String::as_str))
                ),
            }
        }),
    };
    band.map_err(|message| {
        InputError::new(message).at(record.place).in_column(definition.table.band_column())
    })
}

/// Times are read last, since any one of them may show whether the day or the month comes first.
fn date(
    rows: &mut [Example],
    times: &[(usize, Place, Text)],
    definition: &Definition,
) -> Result<(), InputError> {
    let order = definition.table.dates.or_else(|| times.iter().find_map(|(_, _, text)| time::order(text)));
    let column = definition.table.time.as_deref().unwrap_or("time");
    for (row, place, text) in times {
        let time = time::read(text, order)
            .map_err(|message| InputError::new(message).at(*place).in_column(column))?;
        // The store keeps microseconds, and a file must learn the same as its upload.
        rows[*row].time = Some(chrono::SubsecRound::trunc_subsecs(time, 6));
    }
    Ok(())
}

/// Keeps the last row of each id, and counts the others.
fn keep_latest(rows: &mut Vec<Example>) -> usize {
    let (before, mut seen) = (rows.len(), foldhash::HashSet::default());
    rows.reverse();
    rows.retain(|row| row.id.clone().is_none_or(|id| seen.insert(id)));
    rows.reverse();
    before - rows.len()
}

/// Visits each request of a file, with the band that a person chose where the file says.
///
/// A faulty value does not refuse the file: its request is denied. The result is a warning for
/// each required column that the file lacks.
pub fn requests<'d>(
    bytes: &[u8],
    definition: &'d Definition,
    mut visit: impl FnMut(Place, Request<'d>, Option<usize>),
) -> Result<Vec<InputError>, InputError> {
    let columns = records::read(&super::text(bytes)?, definition, false, |record| {
        let chosen = if record.band.is_empty() { None } else { band(&record, definition)? };
        visit(record.place, record.request, chosen);
        Ok(())
    })?;
    Ok(columns.lacking)
}

/// Writes examples as a table that [`read`] takes back and a spreadsheet opens safely.
pub struct Export<'d> {
    definition: &'d Definition,
    /// The columns of the band, id and time. One that is also an attribute is written once.
    roles: [Option<&'d str>; 3],
    writer: csv::Writer<Vec<u8>>,
}

impl<'d> Export<'d> {
    pub fn new(definition: &'d Definition) -> Self {
        let table = &definition.table;
        let roles = [
            table.band_column(),
            table.id.as_deref().unwrap_or("id"),
            table.time.as_deref().unwrap_or("time"),
        ];
        let roles = roles.map(|name| Some(name).filter(|name| !definition.attributes.contains_key(*name)));
        Self { definition, roles, writer: csv::Writer::from_writer(Vec::new()) }
    }

    pub fn header(&mut self) -> csv::Result<()> {
        let names =
            self.definition.attributes.keys().map(String::as_str).chain(self.roles.into_iter().flatten());
        table::write_row(&mut self.writer, names)
    }

    /// Writes the attributes as they were stored, whether or not they still fit the definition.
    pub fn row(&mut self, attributes: &RawValue, band_id_and_time: [&str; 3]) -> csv::Result<()> {
        let mut cells = vec![Text::default(); self.definition.attributes.len()];
        for (name, raw) in Object::of(attributes).unwrap_or_default().0 {
            let members = raw
                .get()
                .starts_with('[')
                .then(|| serde_json::from_str::<Vec<Text>>(raw.get()).ok())
                .flatten();
            if let Some(index) = self.definition.attributes.get_index_of(&*name) {
                cells[index] = members.map_or_else(|| json::cell(raw), |members| members.join("|").into());
            }
        }
        let others = self.roles.iter().zip(band_id_and_time).filter_map(|(role, text)| role.and(Some(text)));
        table::write_row(&mut self.writer, cells.iter().map(Text::as_str).chain(others))
    }

    pub fn finish(self) -> csv::Result<Vec<u8>> {
        self.writer.into_inner().map_err(|error| error.into_error().into())
    }
}
