//! Rows in Postgres's binary COPY format.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::PgConnection;
use uuid::Uuid;

use super::Result;

const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: &[u8] = b"\xff\xff";
/// Postgres counts time from the year 2000.
const EPOCH_MICROS: i64 = 946_684_800_000_000;
const CHUNK_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct Rows(Vec<u8>);

impl From<Vec<u8>> for Rows {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}

impl Rows {
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn append(&mut self, other: &Self) {
        self.0.extend(&other.0);
    }

    /// Begins a row of this many fields.
    pub(super) fn row(&mut self, fields: i16) -> &mut Self {
        self.0.extend(fields.to_be_bytes());
        self
    }

    pub(super) fn field(&mut self, bytes: Option<impl AsRef<[u8]>>) -> &mut Self {
        let bytes = bytes.as_ref().map(AsRef::as_ref);
        self.0.extend(bytes.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
        self.0.extend(bytes.unwrap_or_default());
        self
    }

    /// Postgres refuses NUL in text, and one refused row would fail all the others.
    pub(super) fn text<'t>(&mut self, text: impl Into<Option<&'t str>>) -> &mut Self {
        match text.into() {
            Some(text) if text.contains('\0') => self.field(Some(text.replace('\0', "\u{fffd}"))),
            text => self.field(text),
        }
    }

    pub(super) fn integer(&mut self, number: impl Into<Option<i32>>) -> &mut Self {
        self.field(number.into().map(i32::to_be_bytes))
    }

    /// An array, or null in place of an empty one.
    pub(super) fn bigints(&mut self, numbers: &[i64]) -> &mut Self {
        // One dimension, no nulls, the type of bigint, its length, and its first index.
        let head = [1, 0, 20, numbers.len() as i32, 1].into_iter().flat_map(i32::to_be_bytes);
        let items =
            numbers.iter().flat_map(|number| 8i32.to_be_bytes().into_iter().chain(number.to_be_bytes()));
        self.field((!numbers.is_empty()).then(|| head.chain(items).collect::<Vec<_>>()))
    }

    pub(super) fn boolean(&mut self, flag: bool) -> &mut Self {
        self.field(Some([u8::from(flag)]))
    }

    pub(super) fn double(&mut self, number: f64) -> &mut Self {
        self.field(Some(number.to_be_bytes()))
    }

    pub(super) fn uuid(&mut self, id: impl Into<Option<Uuid>>) -> &mut Self {
        self.field(id.into())
    }

    pub(super) fn time(&mut self, time: impl Into<Option<DateTime<Utc>>>) -> &mut Self {
        self.field(time.into().map(|time| (time.timestamp_micros() - EPOCH_MICROS).to_be_bytes()))
    }

    pub(super) fn json(&mut self, document: &impl Serialize) -> Result<&mut Self> {
        let start = self.0.len() + 4;
        self.0.resize(start, 0);
        serde_json::to_writer(&mut self.0, document).map_err(|error| sqlx::Error::Encode(error.into()))?;
        let length = (self.0.len() - start) as i32;
        self.0[start - 4..start].copy_from_slice(&length.to_be_bytes());
        Ok(self)
    }

    /// Runs `statement`, a `copy … from stdin (format binary)`, with these rows.
    pub(super) async fn copy(&self, connection: &mut PgConnection, statement: &str) -> Result<()> {
        let mut copy = connection.copy_in_raw(statement).await?;
        if self.0.len() <= CHUNK_BYTES {
            copy.send([HEADER, &self.0, TRAILER].concat()).await?;
        } else {
            for part in [HEADER].into_iter().chain(self.0.chunks(CHUNK_BYTES)).chain([TRAILER]) {
                copy.send(part).await?;
            }
        }
        copy.finish().await.map(drop)
    }
}
