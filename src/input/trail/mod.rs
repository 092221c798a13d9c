//! Log files as they come off a machine, read into events.
//!
//! Reading has two steps. A [`Reader`] cuts files into entries, which is cheap and keeps little in
//! memory. [`Entry::event`] then parses one. So quoting evidence needs only the first step again.

mod auditd;
mod documents;
mod event;
mod fhir;
mod format;
mod frame;
mod gzip;
mod json;
mod linux;
mod options;
mod place;
mod rows;
mod syslog;
mod tally;
mod xes;

use std::io::{BufReader, Read};
use std::rc::Rc;

pub use event::Event;
pub use format::Format;
pub use options::{Column, Options, Role, Zone};
pub use place::{Phase, Placer, StepColumns};
pub use tally::{Input, Tally, Unread};

use super::table::Header;
use super::{InputError, decoded, peek};

/// The format is told from this much of a file's start.
const HEAD_BYTES: u64 = 256 << 10;
/// How files of xz, bzip2, zstd and zip begin.
const OTHER_PACKINGS: [&[u8]; 4] = [b"\xfd7zXZ\0", b"BZh", b"\x28\xb5\x2f\xfd", b"PK\x03\x04"];
const PACKED: &str = "the whole file is packed with xz, bzip2, zstd or zip; unpack it first, or use gzip";

#[derive(Debug, thiserror::Error)]
pub enum TrailError {
    #[error("{file}: {error}")]
    File { file: String, error: InputError },
    #[error("no event could be read{}", .0.as_ref().map(|first| format!("; {}, line {}: {}", first.file, first.line, first.reason)).unwrap_or_default())]
    Empty(Option<Unread>),
    #[error("the log has no cases: {0}")]
    NoCases(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("the work was cancelled")]
    Cancelled,
}

/// One file of a trail.
#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    pub options: Options,
}

/// A trail's files, which can be read more than once.
pub struct Trail<'a> {
    pub sources: &'a [Source],
    pub open: &'a (dyn Fn(usize) -> std::io::Result<Box<dyn Read>> + Sync),
}

/// A line, or a JSON record that may span several.
#[derive(Clone, Debug)]
pub struct Line {
    pub file: usize,
    pub number: u64,
    pub text: String,
}

/// The lines that make one event, or that could not be read.
pub struct Entry {
    /// Its position among the trail's entries. It is the same on every reading.
    pub ordinal: u64,
    pub lines: Vec<Line>,
    body: Body,
    file: Rc<File>,
}

/// What cutting a file has already found out about an entry.
enum Body {
    Unread(&'static str),
    Json,
    Count(String, u64),
    Row(Vec<String>),
    Fields(Vec<(String, String)>),
    Syslog(syslog::Message),
    /// How many of its records were repeats.
    Auditd(u64),
}

/// How one file is read.
struct File {
    index: usize,
    format: Format,
    options: Options,
    /// A table's column names.
    header: Header,
}

/// Returns whether to read on.
pub type Visit<'a> = &'a mut dyn FnMut(&Entry) -> Result<bool, TrailError>;

/// What reading one file showed.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// `None` for an empty file.
    pub format: Option<Format>,
    /// Not counting empty ones.
    pub lines: u64,
    /// The year that was taken for its first time, if its times have none.
    pub year: Option<i32>,
}

/// Carries from file to file what rotation may have cut in two.
pub struct Reader<'a> {
    visit: Visit<'a>,
    entries: u64,
    stopped: bool,
    pub calendar: syslog::Calendar,
    pending: auditd::Pending,
    previous: syslog::Previous,
}

impl<'a> Reader<'a> {
    pub fn new(visit: Visit<'a>) -> Self {
        Self {
            visit,
            entries: 0,
            stopped: false,
            calendar: Default::default(),
            pending: Default::default(),
            previous: Default::default(),
        }
    }

    fn emit(&mut self, file: &Rc<File>, lines: Vec<Line>, body: Body) -> Result<(), TrailError> {
        if !self.stopped {
            self.stopped = !(self.visit)(&Entry { ordinal: self.entries, lines, body, file: file.clone() })?;
            self.entries += 1;
        }
        Ok(())
    }

    /// Reads one file, plain or gzip.
    pub fn read(
        &mut self,
        index: usize,
        source: &Source,
        bytes: impl Read + 'a,
    ) -> Result<Reading, TrailError> {
        let fail = |error| TrailError::File { file: source.name.clone(), error };
        let unreadable =
            |error: std::io::Error| fail(InputError::new(format!("can't be read to its end: {error}")));
        let (magic, bytes) = peek(bytes, 6).map_err(unreadable)?;
        let mut file =
            File { index, format: Format::Csv, options: source.options.clone(), header: Header::default() };
        if OTHER_PACKINGS.iter().any(|start| magic.starts_with(start)) {
            let line = Line { file: index, number: 1, text: magic.escape_ascii().to_string() };
            self.emit(&Rc::new(file), vec![line], Body::Unread(PACKED))?;
            return Ok(Reading { lines: 1, ..Reading::default() });
        }
        let bytes: Box<dyn Read> = if magic.starts_with(&[0x1f, 0x8b]) {
            Box::new(gzip::Unpacked::new(bytes))
        } else {
            Box::new(bytes)
        };
        let (head, text) = peek(decoded(bytes), HEAD_BYTES).map_err(unreadable)?;
        let head = String::from_utf8_lossy(&head);
        if head.trim().is_empty() && (head.len() as u64) < HEAD_BYTES {
            return Ok(Reading::default());
        }
        let end = if head.trim_end().contains('\r') && !head.contains('\n') { b'\r' } else { b'\n' };
        let head = head.replace(char::from(end), "\n");
        let format = source.options.format.unwrap_or_else(|| Format::of(&head));
        let absent =
            |name: &&String| !head.contains(&format!("{}\"", name.rsplit('.').next().unwrap_or(name)));
        if format == Format::Jsonl
            && let Some(name) = source.options.columns.values().find(absent)
        {
            return Err(fail(InputError::new("the first records have no such field").in_column(name)));
        }
        file.format = format;
        let mut lines = frame::Lines::new(index, BufReader::with_capacity(1 << 16, text), end);
        self.calendar.begin(file.options.year);
        let cut = match format {
            Format::Syslog => self.syslog(&Rc::new(file), &mut lines),
            Format::Auditd => self.auditd(&Rc::new(file), &mut lines),
            Format::Csv => self.table(file, &head, &mut lines),
            Format::Xes => self.xes(&Rc::new(file), &mut lines),
            Format::Counts => self.counts(&Rc::new(file), &mut lines),
            _ => self.json(&Rc::new(file), &head, &mut lines),
        };
        cut.map_err(|fault| match fault {
            frame::Fault::Io(error) => unreadable(error),
            frame::Fault::Input(error) => fail(error),
            frame::Fault::Trail(error) => error,
        })?;
        Ok(Reading { format: Some(format), lines: lines.filled, year: self.calendar.first_year })
    }

    /// Gives the events that were waiting for more of their records.
    pub fn finish(mut self) -> Result<(), TrailError> {
        self.release(0)
    }
}

impl Trail<'_> {
    pub fn read(&self, visit: Visit) -> Result<Vec<Reading>, TrailError> {
        let (mut reader, mut readings) = (Reader::new(visit), Vec::new());
        for (index, source) in self.sources.iter().enumerate() {
            if reader.stopped {
                break;
            }
            let bytes = (self.open)(index).map_err(|error| TrailError::File {
                file: source.name.clone(),
                error: InputError::new(error),
            })?;
            readings.push(reader.read(index, source, bytes)?);
        }
        reader.finish().map(|()| readings)
    }

    /// Accounts for every line, and visits every event, repeats of a source id too.
    pub fn events(
        &self,
        mut visit: impl for<'e> FnMut(&'e Entry, &Event<'e>) -> Result<(), TrailError>,
    ) -> Result<Tally, TrailError> {
        self.entries(|entry, event| event.map_or(Ok(()), |event| visit(entry, event)))
    }

    /// Like [`events`](Self::events), and also visits what is unread.
    pub fn entries(
        &self,
        mut visit: impl for<'e> FnMut(&'e Entry, Option<&Event<'e>>) -> Result<(), TrailError>,
    ) -> Result<Tally, TrailError> {
        let mut tally = Tally::default();
        let readings = self.read(&mut |entry| {
            let event = tally.count(entry, &self.sources[entry.lines[0].file].name)?;
            visit(entry, event.as_ref()).map(|()| true)
        })?;
        readings
            .iter()
            .zip(self.sources)
            .for_each(|(reading, source)| tally.input.add_file(reading, &source.options));
        tally.input.require_events()?;
        Ok(tally)
    }
}

impl Entry {
    /// The event, or why these lines are none.
    pub fn event(&self) -> Result<Event<'_>, String> {
        let (file, text) = (&*self.file, &self.lines[0].text);
        match &self.body {
            Body::Unread(reason) => Err((*reason).to_owned()),
            Body::Json => json::event(text, file),
            Body::Count(name, count) => {
                Ok(Event { name: Some(name.into()), count: *count, ..Event::new(Vec::new(), None) })
            }
            Body::Row(cells) => rows::event(cells, file),
            Body::Fields(fields) => xes::event(fields, file),
            Body::Syslog(message) => Ok(message.event()),
            Body::Auditd(_) => auditd::event(&self.lines).ok_or_else(|| "not an audit record".to_owned()),
        }
    }
}
