//! Turns what users send into typed values, the same way for every door.

pub mod authzen;
pub mod cases;
mod cell;
pub mod document;
pub mod examples;
pub mod headers;
pub mod json;
pub mod names;
pub mod propose;
mod records;
pub mod table;
pub mod time;
pub mod trail;

use std::borrow::Cow;
use std::fmt;
use std::io::{Cursor, Read};

use crate::policy::{Definition, Request};

/// Where a record stands in its file, counting from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// A spreadsheet's row. Its line is further down where earlier cells hold line breaks.
    Row {
        row: u64,
        line: u64,
    },
    Line(u64),
    /// An item of a JSON array.
    Item(u64),
}

impl Place {
    pub fn number(self) -> u64 {
        let (Self::Row { row: number, .. } | Self::Line(number) | Self::Item(number)) = self;
        number
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Row { row, line } if row != line => write!(f, "row {row} (line {line})"),
            Self::Row { row, .. } => write!(f, "row {row}"),
            Self::Line(line) => write!(f, "line {line}"),
            Self::Item(item) => write!(f, "row {item} of the array"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub struct InputError {
    pub place: Option<Place>,
    pub column: Option<String>,
    pub message: String,
}

impl InputError {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { place: None, column: None, message: message.to_string() }
    }

    pub fn at(self, place: Place) -> Self {
        Self { place: Some(place), ..self }
    }

    pub fn in_column(self, column: &str) -> Self {
        Self { column: Some(column.to_owned()), ..self }
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.place, &self.column) {
            (Some(place), Some(column)) => write!(f, "{place}, column {column:?}: ")?,
            (Some(place), None) => write!(f, "{place}: ")?,
            (None, Some(column)) => write!(f, "column {column:?}: ")?,
            (None, None) => {}
        }
        f.write_str(&self.message)
    }
}

/// UTF-8, or UTF-16 with a byte order mark, with every line ending as `\n`.
pub fn text(bytes: &[u8]) -> Result<Cow<'_, str>, InputError> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        let line = text.split('\u{fffd}').next().map_or(0, |before| before.matches('\n').count());
        return Err(InputError::new("this is not UTF-8 text; save the file as UTF-8")
            .at(Place::Line(line as u64 + 1)));
    }
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text })
}

/// A stream of UTF-8, or of UTF-16 with a byte order mark, as UTF-8.
pub fn decoded(bytes: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// The first `count` bytes, and all of the input still to be read.
pub fn peek(mut input: impl Read, count: u64) -> std::io::Result<(Vec<u8>, impl Read)> {
    let mut start = Vec::new();
    input.by_ref().take(count).read_to_end(&mut start)?;
    Ok((start.clone(), Cursor::new(start).chain(input)))
}

/// A request that a person typed, with each attribute as a table's cell would hold it.
pub fn typed_request<'d, 't>(definition: &'d Definition, text: impl Fn(usize) -> &'t str) -> Request<'d> {
    let mut request = Request::new(definition);
    for (index, attribute) in definition.attributes.values().enumerate() {
        request.give(index, text(index), cell::value(attribute, text(index).trim(), |_| Some('.')));
    }
    request
}
