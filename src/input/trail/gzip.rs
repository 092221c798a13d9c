//! Unpacks gzip, unless it is a bomb.

use std::io::{Error, Read, Result};

use flate2::read::MultiGzDecoder;

/// Logs shrink 10 to 50 times, and the format can't pass about 1,030.
const MAX_RATIO: u64 = 500;
/// Up to this size, any ratio will do.
const FREE_BYTES: u64 = 64 << 20;

pub struct Unpacked<R> {
    /// What is left of the limit tells how much was read.
    decoder: MultiGzDecoder<std::io::Take<R>>,
    bytes: u64,
}

impl<R: Read> Unpacked<R> {
    pub fn new(packed: R) -> Self {
        Self { decoder: MultiGzDecoder::new(packed.take(u64::MAX)), bytes: 0 }
    }
}

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let count = self.decoder.read(buffer)?;
        self.bytes += count as u64;
        if self.bytes > FREE_BYTES && self.bytes / MAX_RATIO > u64::MAX - self.decoder.get_ref().limit() {
            return Err(Error::other(format!(
                "it unpacks to over {MAX_RATIO} times its size; send it unpacked"
            )));
        }
        Ok(count)
    }
}
