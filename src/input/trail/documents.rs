//! Cuts JSON into records, whether it has one on each line or is spread out.

use std::io::{BufRead, Read};
use std::rc::Rc;

use super::frame::{Fault, Lines, MAX_RECORD, lossy};
use super::{Body, File, Line, Reader, json};
use crate::input::{InputError, Place};
use crate::policy::quote;

const TOO_LONG: &str = "the record is longer than 16 MiB";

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
    /// The open record is an item of an array, but no object.
    scalar: bool,
    record: Vec<u8>,
    /// The line of the open record, or of stray text.
    began: u64,
}

impl Scanner {
    fn close(&mut self) {
        self.depth = self.depth.saturating_sub(1);
        (self.wrapped, self.listing) = (self.wrapped && self.depth > 0, self.listing && self.depth > 1);
    }

    /// Takes a byte, and says whether it ends a record.
    fn take(&mut self, byte: u8, line: u64, wrappers: &[&str]) -> bool {
        let structural = !self.in_string;
        (self.in_string, self.escaped) = (
            self.in_string != (byte == b'"' && !self.escaped),
            self.in_string && byte == b'\\' && !self.escaped,
        );
        let awaited =
            structural && self.around.is_none() && self.record.is_empty() && self.wrapped == self.listing;
        let stray = awaited && !byte.is_ascii_whitespace() && !b"[]{},".contains(&byte);
        match byte {
            b'{' if awaited => (self.around, self.began) = (Some(self.depth), line),
            b'[' if structural
                && self.around == Some(0)
                && self.depth == 1
                && ends_with_key(&self.record, wrappers) =>
            {
                self.record.clear();
                (self.around, self.wrapped, self.listing) = (None, true, true);
            }
            b',' | b']' if structural && self.scalar => {
                self.scalar = false;
                if byte == b']' {
                    self.close();
                }
                return true;
            }
            _ if stray => (self.began, self.scalar) = (line, self.depth > 0),
            _ => {}
        }
        if (self.around.is_some() || stray || !self.record.is_empty()) && self.record.len() < MAX_RECORD {
            self.record.push(byte);
        }
        if self.scalar {
            return false;
        } else if self.around.is_none() && !self.record.is_empty() {
            // Stray text runs to the end of its line, whatever it holds.
            self.in_string = false;
            return byte == b'\n';
        }
        match byte {
            b'{' | b'[' if structural => self.depth += 1,
            b'}' | b']' if structural => self.close(),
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
}
