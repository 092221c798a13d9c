//! Files of examples and of requests.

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
    let band = match table::lookup(map.keys(), &record.band) {
        Some(index) => map[index].as_deref().map(|band| definition.band(band)).transpose(),
        None if record.band.is_empty() => Err("the band is missing".to_owned()),
        None => definition.band(&record.band).map(Some).map_err(|message| match map.is_empty() {
            true => message,
            false => format!(
                "{} is not in table.map, which has {}",
                quote(&record.band),
                choices(map.keys().map(String::as_str))
            ),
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
pub fn write_csv<'e>(
    examples: impl IntoIterator<Item = &'e Example>,
    definition: &Definition,
    header: bool,
) -> csv::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut write =
        |cells: Vec<Text>| writer.write_record(cells.iter().map(|cell| table::guarded(cell).into_owned()));
    // A column that is also an attribute is written once.
    let own = |name: &&str| !definition.attributes.contains_key(*name);
    let id = Some(definition.table.id.as_deref().unwrap_or("id")).filter(own);
    let time = Some(definition.table.time.as_deref().unwrap_or("time")).filter(own);
    if header {
        let names = definition.attributes.keys().map(String::as_str);
        write(names.chain([definition.table.band_column()]).chain(id).chain(time).map(Text::from).collect())?;
    }
    for example in examples {
        let mut cells: Vec<_> = definition
            .attributes
            .values()
            .zip(&example.values)
            .map(|(attribute, value)| attribute.cell(value))
            .collect();
        cells.push(definition.bands[example.band].name.as_str().into());
        cells.extend(id.map(|_| example.id.clone().unwrap_or_default()));
        cells.extend(time.map(|_| example.time.map(|time| time.to_rfc3339().into()).unwrap_or_default()));
        write(cells)?;
    }
    writer.into_inner().map_err(|error| error.into_error().into())
}
