//! Decisions kept on the local disk while Postgres is away.
//!
//! A segment is a file of frames: a length and a hash, each of eight bytes, then rows in COPY's
//! format. Whoever writes or drains a segment holds its lock, so processes can share the folder.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use itertools::Itertools;
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use super::copy::Rows;

/// It names the layout of frames and rows.
const ENDING: &str = "v1";
const DAMAGED: &str = "damaged";
const SEGMENT_BYTES: u64 = 8 << 20;

pub struct Spool {
    folder: PathBuf,
    most: u64,
    /// The segment being written, its size, and that of the others.
    open: Option<(File, u64, u64)>,
}

/// A segment that nobody else writes or drains.
pub struct Segment {
    path: PathBuf,
    _lock: File,
    pub rows: Rows,
    /// Some of it could not be read or logged. A torn end, which was never answered, looks the same.
    pub damaged: bool,
}

impl Spool {
    pub fn new(folder: PathBuf, most: u64) -> Self {
        Self { folder, most, open: None }
    }

    /// Those with this ending, the oldest first.
    fn files(&self, ending: &str) -> io::Result<Vec<PathBuf>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            other => other?,
        };
        let mut paths: Vec<_> = entries.map_ok(|entry| entry.path()).try_collect()?;
        paths.retain(|path| path.extension().is_some_and(|own| own == ending));
        paths.sort();
        Ok(paths)
    }

    pub fn bytes(&self) -> io::Result<u64> {
        Ok(self.files(ENDING)?.iter().flat_map(fs::metadata).map(|file| file.len()).sum())
    }

    /// How many files were kept because they could not be logged whole.
    pub fn damaged(&self) -> io::Result<usize> {
        Ok(self.files(DAMAGED)?.len())
    }

    /// It is locked before it gets its name, so nobody takes it for an abandoned one.
    fn begin(&self) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.as_file().lock()?;
        let file = draft.persist(self.folder.join(format!("{}.{ENDING}", Uuid::now_v7())))?;
        self.folder
            .ancestors()
            .take(3)
            .filter_map(|folder| File::open(folder).ok())
            .try_for_each(|folder| folder.sync_all())?;
        Ok(file)
    }

    /// Returns once the rows are on the disk. After a failure, the next rows go to a new segment.
    pub fn append(&mut self, rows: &Rows) -> io::Result<()> {
        let (rows, open) = (rows.as_bytes(), self.open.take().filter(|(_, own, _)| *own < SEGMENT_BYTES));
        let (own, others) =
            if let Some((_, own, others)) = &open { (*own, *others) } else { (0, self.bytes()?) };
        let frame = [&(rows.len() as u64).to_le_bytes(), &xxh3_64(rows).to_le_bytes(), rows].concat();
        if others + own + frame.len() as u64 > self.most {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let mut file = open.map_or_else(|| self.begin(), |(file, ..)| Ok(file))?;
        file.write_all(&frame)?;
        file.sync_data()?;
        self.open = Some((file, own + frame.len() as u64, others));
        Ok(())
    }

    /// The oldest segment that is free, which may be the one that was being written.
    pub fn take(&mut self) -> io::Result<Option<Segment>> {
        self.open = None;
        let free =
            |path: PathBuf| Some((File::open(&path).ok().filter(|file| file.try_lock().is_ok())?, path));
        let Some((mut file, path)) = self.files(ENDING).into_iter().flatten().find_map(free) else {
            return Ok(None);
        };
        let (mut bytes, mut rows, mut damaged) = (Vec::new(), Vec::new(), false);
        file.read_to_end(&mut bytes)?;
        let mut rest = &bytes[..];
        while let Some((length, after)) = rest.split_first_chunk()
            && let Some((hash, after)) = after.split_first_chunk()
            && let Some((frame, after)) = after.split_at_checked(u64::from_le_bytes(*length) as usize)
        {
            match xxh3_64(frame) == u64::from_le_bytes(*hash) {
                true => rows.extend(frame),
                false => damaged = true,
            }
            rest = after;
        }
        Ok(Some(Segment { path, _lock: file, rows: rows.into(), damaged: damaged || !rest.is_empty() }))
    }
}

impl Segment {
    /// Its rows are in Postgres now.
    pub fn finish(self) -> io::Result<()> {
        if self.damaged {
            tracing::error!(file = %self.path.display(), "part of a spool file could not be logged, so the file is kept");
            return fs::rename(&self.path, self.path.with_extension(DAMAGED));
        }
        fs::remove_file(&self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_segment_is_read_and_kept_a_busy_segment_is_left_alone_and_the_size_is_bounded() -> io::Result<()>
    {
        let folder = tempfile::tempdir()?;
        let [mut writer, mut other] = [0; 2].map(|_| Spool::new(folder.path().join("spool"), 60));
        [b"one", b"two", b"end"].iter().try_for_each(|rows| writer.append(&rows.to_vec().into()))?;
        assert!(other.take()?.is_none());
        assert_eq!(
            writer.append(&vec![0].into()).map_err(|error| error.kind()),
            Err(io::ErrorKind::StorageFull)
        );
        File::options().write(true).open(&other.files(ENDING)?[0])?.set_len(56)?;
        let segment = other.take()?.ok_or(io::ErrorKind::NotFound)?;
        assert_eq!(segment.rows.as_bytes(), b"onetwo");
        let kept = segment.path.with_extension("damaged");
        segment.finish()?;
        assert!(kept.exists());
        assert_eq!((writer.bytes()?, writer.damaged()?), (0, 1));
        assert!(Spool::new(kept, 60).bytes().is_err(), "what can't be read is not empty");
        Ok(())
    }
}
