//! Lists as CSV that a spreadsheet opens safely.

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use crate::input::table;

/// A field as a cell: the items of an array on lines, and the values of an object side by side.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(cell).join("\n"),
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| format!("{name}: {}", cell(value))).join(", ")
        }
        other => other.to_string(),
    }
}

/// Some fields of each item as rows, with the header on the `first` page.
pub fn rows(columns: &[&str], items: &[impl Serialize], first: bool) -> anyhow::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    if first {
        table::write_row(&mut writer, columns.iter().copied())?;
    }
    for item in items {
        let fields = serde_json::to_value(item)?;
        // A caller wrote the attributes, and only as JSON can none of them pass for another.
        let cells = columns
            .iter()
            .map(|name| &fields[name])
            .map(|own| if own.is_object() { own.to_string() } else { cell(own) });
        table::write_row(&mut writer, cells.collect_vec().iter().map(String::as_str))?;
    }
    Ok(writer.into_inner()?)
}
