//! The records of a CSV, JSON or JSON Lines file, read against a definition.

use std::cell::LazyCell;

use indexmap::IndexSet;
use itertools::Itertools;
use serde_json::value::RawValue;

use super::cell::{self, Marks};
use super::json::{self, Object};
use super::table::{self, Table};
use super::{InputError, Place, document};
use crate::policy::{Definition, Kind, Request, Text};

/// How many ignored columns are named.
const MAX_IGNORED: usize = 200;

pub struct Record<'d> {
    pub place: Place,
    pub request: Request<'d>,
    /// These are empty where the record has none.
    pub band: Text,
    pub id: Text,
    pub time: Text,
    /// The band stands in the export's own column, whose words `table.map` explains.
    pub mapped: bool,
}

/// What the file's columns were, beside the declared ones.
#[derive(Debug, Default)]
pub struct Columns {
    pub ignored: IndexSet<String>,
    /// An error for each column that examples need and the table lacks.
    pub lacking: Vec<InputError>,
}

/// The column that holds an attribute.
pub fn column_of(definition: &Definition, attribute: usize) -> &str {
    let name = definition.name(attribute);
    definition.table.columns.get(name).map_or(name, String::as_str)
}

/// The columns of the band, id and time. Plain `id` and `time` count only in a JSON example's envelope.
fn roles(definition: &Definition) -> [Option<&str>; 3] {
    let table = &definition.table;
    [Some(table.band_column()), table.id.as_deref(), table.time.as_deref()]
}

/// Visits every record. `complete` refuses a table that lacks a column which examples need.
pub fn read<'d>(
    text: &str,
    definition: &'d Definition,
    complete: bool,
    visit: impl FnMut(Record<'d>) -> Result<(), InputError>,
) -> Result<Columns, InputError> {
    if is_json(text) {
        from_json(text, definition, visit)
    } else {
        from_table(text, definition, complete, visit)
    }
}

/// A table's first cell may start with a bracket too, as in `[Report]`.
pub fn is_json(text: &str) -> bool {
    let rest = text.trim_start().strip_prefix('[').map(str::trim_start);
    document::is_json(text) && rest.is_none_or(|rest| !rest.starts_with(char::is_alphabetic))
}

fn from_table<'d>(
    text: &str,
    definition: &'d Definition,
    complete: bool,
    mut visit: impl FnMut(Record<'d>) -> Result<(), InputError>,
) -> Result<Columns, InputError> {
    let names = (0..definition.attributes.len()).map(|attribute| column_of(definition, attribute));
    let wanted = names
        .chain(definition.attributes.keys().map(String::as_str))
        .chain(roles(definition).into_iter().flatten());
    let table = Table::find(text, &wanted.chain(["band"]).unique().collect_vec())?;
    let mut found = Columns::default();

    // The plain name serves too, so that an export of the examples can be uploaded again.
    let mut sources = Vec::new();
    for (index, (name, attribute)) in definition.attributes.iter().enumerate() {
        let column = column_of(definition, index);
        let name = if table.header.columns(column).is_empty() { name } else { column };
        // A ticket system repeats a column for each member of a set.
        let columns = if attribute.kind == Kind::Set {
            table.header.columns(name)
        } else {
            Vec::from_iter(table.header.column(name)?)
        };
        found.lacking.extend((columns.is_empty() && !attribute.optional).then(|| table.header.lacks(column)));
        sources.push(columns);
    }
    let [band, id, time] =
        roles(definition).map(|role| role.map_or(Ok(None), |name| table.header.column(name)));
    let (own_band, id, time) = (band?, id?, time?);
    let band = own_band.or(table.header.column("band")?);
    if complete {
        // An export that loses its ids would add again what it should replace.
        let lacks =
            [band.is_none(), own_band.is_some() && id.is_none(), own_band.is_some() && time.is_none()];
        let lacking =
            roles(definition).into_iter().zip(lacks).filter_map(|(name, lacks)| name.filter(|_| lacks));
        if let Some(error) =
            found.lacking.drain(..).chain(lacking.map(|name| table.header.lacks(name))).next()
        {
            return Err(error);
        }
    }
    let used = |column: &usize| {
        sources.iter().flatten().chain([&band, &id, &time].into_iter().flatten()).contains(column)
    };
    let unused = (0..table.header.len()).filter(|column| !used(column) && !table.header[*column].is_empty());
    found.ignored = unused.map(|column| table.header[column].clone()).take(MAX_IGNORED).collect();

    let numbers =
        definition.attributes.values().zip(&sources).filter(|(attribute, _)| attribute.kind == Kind::Number);
    let marks =
        LazyCell::new(|| marks(&table, &numbers.flat_map(|(_, columns)| columns.clone()).collect_vec()));
    table.rows(|place, row| {
        let mut request = Request::new(definition);
        for (index, (attribute, columns)) in definition.attributes.values().zip(&sources).enumerate() {
            let joined;
            let text = match columns[..] {
                [] => continue,
                [column] => table::cell(&row[column]),
                _ => {
                    joined = columns.iter().map(|column| table::cell(&row[*column])).join("|");
                    &joined
                }
            };
            request.give(
                index,
                text,
                cell::value(attribute, text, |text| marks.settle(text, table.separator)),
            );
        }
        let [band, id, time] =
            [band, id, time].map(|column| column.map_or("", |column| table::cell(&row[column])).into());
        visit(Record { place, request, band, id, time, mapped: own_band.is_some() })
    })?;
    Ok(found)
}

fn marks(table: &Table, columns: &[usize]) -> Marks {
    let mut marks = Marks::default();
    // A malformed row ends the look early, and is reported when the reading reaches it.
    let _ = table.rows(|_, row| {
        columns.iter().for_each(|column| marks.notice(table::cell(&row[*column])));
        Ok(())
    });
    marks
}

/// Visits each object of a JSON array, or of a file of objects such as JSON Lines.
pub fn objects<'t>(
    text: &'t str,
    mut visit: impl FnMut(Place, Object<'t>) -> Result<(), InputError>,
) -> Result<(), InputError> {
    let mut visit = |place, raw| {
        visit(place, Object::of(raw).ok_or_else(|| InputError::new("expected a JSON object").at(place))?)
    };
    let malformed = |error: serde_json::Error| {
        InputError::new(format!("malformed JSON: {error}")).at(Place::Line(error.line() as u64))
    };
    if text.trim_start().starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(text).map_err(malformed)?;
        return (1..).zip(items).try_for_each(|(item, raw)| visit(Place::Item(item), raw));
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let (mut line, mut counted) = (1, 0);
    while let Some(raw) = stream.next().transpose().map_err(malformed)? {
        let start = stream.byte_offset() - raw.get().len();
        line += text[counted..start].matches('\n').count() as u64;
        counted = start;
        visit(Place::Line(line), raw)?;
    }
    Ok(())
}

/// The `attributes` of a record that has that envelope. Any other record is flat, like a row.
pub fn enveloped<'t>(object: &Object<'t>) -> Option<Object<'t>> {
    object.0.iter().find(|(key, _)| key == "attributes").and_then(|(_, raw)| Object::of(raw))
}

fn from_json<'d>(
    text: &str,
    definition: &'d Definition,
    mut visit: impl FnMut(Record<'d>) -> Result<(), InputError>,
) -> Result<Columns, InputError> {
    let mut found = Columns::default();
    let roles = roles(definition);
    objects(text, |place, mut object| {
        let attributes = enveloped(&object);
        let plain = ["band", "id", "time"]
            .map(|name| Some(name).filter(|name| *name == "band" || attributes.is_some()));
        let mut fields: [Option<Text>; 3] = Default::default();
        let (mut repeated, mut mapped) = (None, false);
        object.walk(&mut |name, raw| {
            mapped |= roles[0] == Some(name);
            for role in (0..3).filter(|role| [roles[*role], plain[*role]].contains(&Some(name))) {
                repeated = fields[role].replace(json::cell(raw)).map(|_| name.to_owned()).or(repeated.take());
            }
            roles.iter().flatten().any(|role| role.len() > name.len() && role.starts_with(name))
        });
        if let Some(name) = repeated {
            return Err(InputError::new("it is given twice").at(place).in_column(&name));
        }
        for (key, _) in &mut object.0 {
            if let Some((name, _)) = definition.table.columns.iter().find(|(_, column)| *column == key) {
                *key = name.clone().into();
            }
        }
        let request = attributes.unwrap_or(object).request(definition, |name| {
            if found.ignored.len() < MAX_IGNORED
                && name != "band"
                && !roles.contains(&Some(name))
                && !found.ignored.contains(name)
            {
                found.ignored.insert(name.to_owned());
            }
        });
        let [band, id, time] = fields.map(Option::unwrap_or_default);
        visit(Record { place, request, band, id, time, mapped })
    })?;
    Ok(found)
}
