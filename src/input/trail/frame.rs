//! Cuts a stream into lines, without holding more than one.

use std::io::{BufRead, Read};

use super::{Line, TrailError};
use crate::input::InputError;

/// A longer record is counted as unread.
pub const MAX_RECORD: usize = 16 << 20;
/// Of one file, after unpacking.
const MAX_FILE: u64 = 64 << 30;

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
pub fn lossy(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

impl<R: BufRead> Lines<R> {
    pub fn new(file: usize, input: R, end: u8) -> Self {
        Self { file, input, end, number: 0, bytes: 0, filled: 0 }
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), InputError> {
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
