//! Cuts a stream into lines, JSON records or rows, without holding more than one.

use std::io::{BufRead, Read};
use std::rc::Rc;

use super::{Body, File, Line, Reader, Role, TrailError, json};
use crate::input::table::{self, Table};
use crate::input::{InputError, Place, time};
use crate::policy::quote;

/// A longer record is counted as unread.
pub const MAX_RECORD: usize = 16 << 20;
/// Of one file, after unpacking.
const MAX_FILE: u64 = 64 << 30;
/// A quote that stays open over more lines than this was a stray one.
const MAX_ROW_LINES: usize = 1_000;
const TOO_LONG: &str = "the record is longer than 16 MiB";

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    Trail(#[from] TrailError),
}

pub struct Lines<R> {
    file: usize,
    pub input: R,
    /// The byte that ends a line.
    end: u8,
    number: u64,
    bytes: u64,
    /// How many lines were not empty.
    pub filled: u64,
}

/// Bytes that are not UTF-8 are often an attacker's, so their line is still read.
fn lossy(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

impl<R: BufRead> Lines<R> {
    pub fn new(file: usize, input: R, end: u8) -> Self {
        Self { file, input, end, number: 0, bytes: 0, filled: 0 }
    }

    fn spend(&mut self, bytes: usize) -> Result<(), InputError> {
        self.bytes += bytes as u64;
        (self.bytes <= MAX_FILE)
            .then_some(())
            .ok_or_else(|| InputError::new("a file holds at most 64 GiB once unpacked"))
    }

    /// The next line that is not empty. One that is too long is cut short.
    pub fn next(&mut self) -> Result<Option<Line>, Fault> {
        loop {
            let mut bytes = Vec::new();
            let mut count = self.input.by_ref().take(MAX_RECORD as u64).read_until(self.end, &mut bytes)?;
            if count == MAX_RECORD && bytes.last() != Some(&self.end) {
                count += self.input.by_ref().take(MAX_FILE).skip_until(self.end)?;
            } else {
                bytes.truncate(
                    bytes.len() - bytes.iter().rev().take_while(|byte| matches!(byte, b'\n' | b'\r')).count(),
                );
            }
            self.spend(count)?;
            self.number += 1;
            if count == 0 {
                return Ok(None);
            } else if !bytes.trim_ascii().is_empty() {
                self.filled += 1;
                return Ok(Some(Line { file: self.file, number: self.number, text: lossy(bytes) }));
            }
        }
    }
}

impl Line {
    pub(super) fn is_cut_short(&self) -> bool {
        self.text.len() >= MAX_RECORD
    }
}

/// Finds the objects of JSON documents: at the top, in a top array, or in an array under a wrapper's key.
#[derive(Default)]
struct Scanner {
    depth: usize,
    /// The depth around the open record.
    around: Option<usize>,
    /// The open document has a wrapper, so its other objects are no records.
    wrapped: bool,
    /// The wrapper's array is open.
    listing: bool,
    in_string: bool,
    escaped: bool,
    record: Vec<u8>,
    /// The line of the open record, or of stray text.
    began: u64,
}

impl Scanner {
    /// Takes a byte, and says whether it ends a record.
    fn take(&mut self, byte: u8, line: u64, wrappers: &[&str]) -> bool {
        let structural = !self.in_string;
        (self.in_string, self.escaped) = (
            self.in_string != (byte == b'"' && !self.escaped),
            self.in_string && byte == b'\\' && !self.escaped,
        );
        let stray = self.depth == 0 && !byte.is_ascii_whitespace() && !b"[]{},".contains(&byte);
        match byte {
            b'{' if structural
                && self.around.is_none()
                && self.record.is_empty()
                && self.wrapped == self.listing =>
            {
                (self.around, self.began) = (Some(self.depth), line)
            }
            b'[' if structural
                && self.around == Some(0)
                && self.depth == 1
                && ends_with_key(&self.record, wrappers) =>
            {
                self.record.clear();
                (self.around, self.wrapped, self.listing) = (None, true, true);
            }
            _ if stray && self.record.is_empty() => self.began = line,
            _ => {}
        }
        if (self.around.is_some() || stray || !self.record.is_empty()) && self.record.len() < MAX_RECORD {
            self.record.push(byte);
        }
        if self.around.is_none() && !self.record.is_empty() {
            // Stray text runs to the end of its line, whatever it holds.
            self.in_string = false;
            return byte == b'\n';
        }
        match byte {
            b'{' | b'[' if structural => self.depth += 1,
            b'}' | b']' if structural => {
                self.depth = self.depth.saturating_sub(1);
                (self.wrapped, self.listing) =
                    (self.wrapped && self.depth > 0, self.listing && self.depth > 1);
            }
            _ => {}
        }
        self.around.take_if(|around| *around == self.depth).is_some()
    }
}

fn ends_with_key(record: &[u8], keys: &[&str]) -> bool {
    let before = record.trim_ascii_end().strip_suffix(b":").map(<[u8]>::trim_ascii_end);
    before.is_some_and(|before| keys.iter().any(|key| before.ends_with(key.as_bytes())))
}

impl Reader<'_> {
    pub(super) fn json(
        &mut self,
        file: &Rc<File>,
        head: &str,
        lines: &mut Lines<impl BufRead>,
    ) -> Result<(), Fault> {
        let (first, wrappers) = (
            head.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default(),
            file.format.wrappers(),
        );
        let mut scanner = Scanner::default();
        // Reading by lines is faster, and one broken line does not take the next with it.
        let wrapped = first
            .bytes()
            .any(|byte| scanner.take(byte, 0, wrappers) || (scanner.depth == 2 && scanner.around.is_none()))
            && scanner.depth > 0;
        let spread = first.starts_with('{')
            && head
                .lines()
                .skip(1)
                .find(|line| !line.trim().is_empty())
                .is_some_and(|line| !line.starts_with('{'));
        if wrapped
            || (first.starts_with('[') && crate::input::records::is_json(head))
            || (spread && !first.ends_with('}'))
        {
            return self.documents(file, lines);
        }
        while !self.stopped
            && let Some(line) = lines.next()?
        {
            let body = if line.is_cut_short() { Body::Unread(TOO_LONG) } else { Body::Json };
            self.emit(file, vec![line], body)?;
        }
        Ok(())
    }

    fn documents(&mut self, file: &Rc<File>, lines: &mut Lines<impl BufRead>) -> Result<(), Fault> {
        let (mut scanner, mut line, mut last_filled) = (Scanner::default(), 1, 0);
        let record = |scanner: &mut Scanner| Line {
            file: file.index,
            number: scanner.began,
            text: lossy(std::mem::take(&mut scanner.record)),
        };
        while !self.stopped {
            let bytes = lines.input.fill_buf()?;
            let count = bytes.len();
            for byte in bytes {
                if last_filled < line && !byte.is_ascii_whitespace() {
                    (last_filled, lines.filled) = (line, lines.filled + 1);
                }
                if scanner.take(*byte, line, file.format.wrappers()) {
                    let record = record(&mut scanner);
                    let body = if record.is_cut_short() { Body::Unread(TOO_LONG) } else { Body::Json };
                    self.emit(file, vec![record], body)?;
                }
                line += u64::from(*byte == b'\n');
            }
            lines.input.consume(count);
            lines.spend(count)?;
            if count == 0 {
                if scanner.depth > 0 || !scanner.record.is_empty() {
                    self.emit(
                        file,
                        vec![record(&mut scanner)],
                        Body::Unread("the JSON document is cut short"),
                    )?;
                }
                break;
            }
        }
        Ok(())
    }

    pub(super) fn counts(&mut self, file: &Rc<File>, lines: &mut Lines<impl BufRead>) -> Result<(), Fault> {
        let mut text = String::new();
        lines.input.by_ref().take(MAX_RECORD as u64).read_to_string(&mut text)?;
        lines.filled = text.lines().filter(|line| !line.trim().is_empty()).count() as u64;
        let object: crate::input::json::Object = serde_json::from_str(&text)
            .map_err(|error| InputError::new(format!("expected one JSON object of counts: {error}")))?;
        let (mut number, mut counted) = (1, 0);
        for (name, raw) in object.0 {
            let at = raw.get().as_ptr().addr() - text.as_ptr().addr();
            (number, counted) = (number + text[counted..at].matches('\n').count() as u64, at);
            let wrong = || {
                InputError::new(format!(
                    "the count of {} is not a whole number from 0 to {}",
                    quote(&name),
                    json::MAX_COUNT
                ))
                .at(Place::Line(number))
            };
            let count = json::count(raw.get()).ok_or_else(wrong)?;
            self.emit(
                file,
                vec![Line { file: file.index, number, text: format!("{name:?}: {count}") }],
                Body::Count(name.into_owned(), count),
            )?;
        }
        Ok(())
    }

    pub(super) fn table(
        &mut self,
        mut file: File,
        head: &str,
        lines: &mut Lines<impl BufRead>,
    ) -> Result<(), Fault> {
        let (named, steps) = (file.options.columns.clone(), file.options.steps.clone());
        let wanted: Vec<_> = named
            .values()
            .map(String::as_str)
            .chain(Role::ALL.into_iter().flat_map(Role::usual).map(|name| &**name))
            .chain(steps.wanted())
            .collect();
        let head = head.replace("\r\n", "\n");
        let table =
            Table::likeliest(&head, &wanted).ok_or_else(|| InputError::new("the file has no header"))?;
        for name in file.options.columns.values_mut() {
            *name = table.header[table.column(name)?.ok_or_else(|| table.lacks(name))?].clone();
        }
        for role in Role::ALL {
            if let Some(column) = role.usual().iter().find_map(|name| table.columns(name).first().copied()) {
                file.options.columns.entry(role).or_insert_with(|| table.header[column].clone());
            }
        }
        let dated = file.options.columns.get(&Role::Time).map(String::as_str).into_iter().chain(["date"]);
        for column in dated.filter_map(|name| table.columns(name).first().copied()) {
            // The head may end within a row, which ends the look.
            let _ = table.rows(|_, row| {
                file.options.dates = file.options.dates.or_else(|| time::order(table::cell(&row[column])));
                Ok(())
            });
        }
        let file = Rc::new(File { header: table.header.clone(), ..file });
        let (mut parser, mut begun) = (RowParser::new(table.separator), false);
        while !self.stopped
            && let Some(mut line) = lines.next()?
        {
            let mut cells = parser.feed(&line.text);
            for _ in 0..MAX_ROW_LINES {
                let Some(more) = (if cells.is_none() && !line.is_cut_short() { lines.next()? } else { None })
                else {
                    break;
                };
                cells = parser.feed(&more.text);
                line.text.extend(["\n", &more.text]);
            }
            match cells {
                // The header and the title above it are no events, and nothing is lost with them.
                Some(cells) if cells == file.header => begun = true,
                Some(cells) if !begun || cells.iter().all(String::is_empty) => {}
                Some(cells) => {
                    self.emit(&file, vec![line], Body::Row(cells))?;
                    continue;
                }
                None => {
                    parser = RowParser::new(table.separator);
                    self.emit(&file, vec![line], Body::Unread("a quote opens here and is never closed"))?;
                    continue;
                }
            }
            lines.filled -= 1;
        }
        Ok(())
    }
}

/// Reads rows a line at a time, so that the lines can be quoted as they stand.
struct RowParser {
    parser: csv_core::Reader,
    cell: Vec<u8>,
    cells: Vec<String>,
}

impl RowParser {
    fn new(separator: u8) -> Self {
        let parser = csv_core::ReaderBuilder::new()
            .delimiter(separator)
            .terminator(csv_core::Terminator::Any(b'\n'))
            .build();
        Self { parser, cell: Vec::new(), cells: Vec::new() }
    }

    /// The row, unless a quoted cell goes on in the next line.
    fn feed(&mut self, line: &str) -> Option<Vec<String>> {
        let mut output = [0; 256];
        for mut input in [line.as_bytes(), b"\n"] {
            while !input.is_empty() {
                let (result, read, written) = self.parser.read_field(input, &mut output);
                input = &input[read..];
                self.cell.extend(&output[..written]);
                if let csv_core::ReadFieldResult::Field { record_end } = result {
                    self.cells.push(table::cell(&String::from_utf8_lossy(&self.cell)).to_owned());
                    self.cell.clear();
                    if record_end {
                        return Some(std::mem::take(&mut self.cells));
                    }
                }
            }
        }
        None
    }
}
