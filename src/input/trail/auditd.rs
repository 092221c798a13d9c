//! Linux audit logs, in which the records of one event may be far apart.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::BufRead;
use std::rc::Rc;

use chrono::DateTime;
use itertools::Itertools;
use rsigma_eval::EventValue;

use super::event::{Event, Field, hash, text};
use super::frame::{Fault, Lines};
use super::{Body, File, Line, Reader, TrailError};
use crate::input::time;

/// Records wait for the rest of their event until this many bytes are waiting.
const MAX_WAITING: usize = 48 << 20;
const MAX_RECORDS: usize = 10_000;
/// The fields that auditd writes in hex unless it can put them in quotes. EXECVE's arguments are too.
const ENCODED: [&str; 14] = [
    "acct",
    "cmd",
    "comm",
    "cwd",
    "data",
    "dir",
    "exe",
    "file",
    "grp",
    "key",
    "name",
    "ocomm",
    "path",
    "proctitle",
];
const UNSET: [&str; 3] = ["4294967295", "-1", "unset"];

struct Record<'t> {
    node: &'t str,
    kind: &'t str,
    /// Time and serial number.
    stamp: &'t str,
    rest: &'t str,
}

impl<'t> Record<'t> {
    fn parse(line: &'t str) -> Option<Self> {
        let (node, line) =
            line.strip_prefix("node=").map_or(Some(("", line)), |rest| rest.split_once(' '))?;
        let (kind, rest) = line.strip_prefix("type=")?.split_once(" msg=audit(")?;
        let (stamp, rest) = rest.split_once(')')?;
        Some(Self { node, kind, stamp, rest: rest.trim_start_matches([':', ' ']) })
    }

    fn id(&self) -> u64 {
        hash(self.stamp) ^ hash(self.node).rotate_left(1)
    }

    /// The pairs, including those inside `msg='…'` and the enriched ones after the byte 0x1d.
    fn fields(&self) -> impl Iterator<Item = (&'t str, Cow<'t, str>)> + use<'t> {
        let (mut rest, arguments) = (self.rest, self.kind == "EXECVE");
        std::iter::from_fn(move || {
            let (name, after) = loop {
                let (before, after) = rest.split_once('=')?;
                match (before.rsplit([' ', '\'', '\x1d']).next()?, after.strip_prefix('\'')) {
                    ("msg", Some(inner)) => rest = inner,
                    (name, _) => break (name, after),
                }
            };
            if let Some((value, after)) = after.strip_prefix('"').and_then(|quoted| quoted.split_once('"')) {
                rest = after;
                return Some((name, value.into()));
            }
            let value;
            (value, rest) = after.split_at(after.find([' ', '\'', '\x1d']).unwrap_or(after.len()));
            let encoded = ENCODED.contains(&name)
                || (arguments && name.starts_with('a') && name != "argc" && !name.ends_with("_len"));
            let decoded = encoded.then(|| hex::decode(value).ok()).flatten();
            Some((
                name,
                decoded
                    .map_or(value.into(), |bytes| String::from_utf8_lossy(&bytes).replace('\0', " ").into()),
            ))
        })
    }
}

pub fn is_record(line: &str) -> bool {
    Record::parse(line).is_some()
}

/// The numbers of an argument and of its piece, from a name such as `a2` or `a2[1]`.
fn argument(name: &str) -> Option<(u32, u32)> {
    let name = name.strip_prefix('a')?;
    let (index, piece) = name.strip_suffix(']').map_or(Some((name, "0")), |name| name.split_once('['))?;
    Some((index.parse().ok()?, piece.parse().ok()?))
}

/// All records' fields in one event. A field that several of them have holds all the values.
pub fn event(lines: &[Line]) -> Option<Event<'_>> {
    let records = lines
        .iter()
        .filter_map(|line| Record::parse(&line.text))
        .sorted_by_key(|record| (record.kind != "SYSCALL", record.kind, record.rest))
        .collect_vec();
    let (mut fields, mut command) = (Vec::<Field>::with_capacity(48), Vec::new());
    let mut positions = foldhash::HashMap::<&str, usize>::default();
    for record in &records {
        for (name, value) in [("type", record.kind.into())].into_iter().chain(record.fields()) {
            if record.kind == "EXECVE" {
                command.extend(argument(name).map(|place| (place, value.clone())));
            }
            let position = *positions.entry(name).or_insert(fields.len());
            match fields.get_mut(position) {
                None => fields.push(text(name, value)),
                Some((_, EventValue::Array(values))) => values.push(EventValue::Str(value)),
                Some((_, first)) => *first = EventValue::Array(vec![first.clone(), EventValue::Str(value)]),
            }
        }
    }
    let first = records.first()?;
    let (seconds, millis) = first.stamp.split(':').next()?.split_once('.')?;
    let time =
        DateTime::from_timestamp(seconds.parse().ok()?, millis.parse::<u32>().ok()?.checked_mul(1_000_000)?)
            .filter(time::is_plausible)?;
    let mut event =
        Event { id: Some(first.id()), name: Some(first.kind.into()), ..Event::new(fields, Some(time)) };
    let known = |field| event.word(field).filter(|value| value != "?" && !UNSET.contains(&&**value));
    let actor = ["addr", "AUID", "auid", "UID", "uid"].into_iter().find_map(known);
    // Sigma's rules for process creation use these two names.
    let process = (!command.is_empty()).then(|| {
        command.sort_by_key(|(place, _)| *place);
        let arguments = command.chunk_by(|one, other| one.0.0 == other.0.0);
        let line = arguments.map(|pieces| pieces.iter().map(|(_, piece)| piece).format("")).join(" ");
        [Some(text("CommandLine", line)), event.word("exe").map(|exe| text("Image", exe))]
    });
    event.fields.extend(process.into_iter().flatten().flatten().chain([text("node", first.node)]));
    Some(Event { actor, ..event })
}

/// Events that may still get more records, the oldest first.
#[derive(Default)]
pub struct Pending {
    order: VecDeque<u64>,
    events: foldhash::HashMap<u64, (Rc<File>, Vec<Line>, u64)>,
    bytes: usize,
}

fn weight(line: &Line) -> usize {
    line.text.capacity() + 128
}

impl Reader<'_> {
    pub(super) fn auditd(&mut self, file: &Rc<File>, lines: &mut Lines<impl BufRead>) -> Result<(), Fault> {
        while !self.stopped
            && let Some(line) = lines.next()?
        {
            let Some(id) =
                Record::parse(&line.text).filter(|_| !line.is_cut_short()).map(|record| record.id())
            else {
                self.emit(
                    file,
                    vec![line],
                    Body::Unread("not an audit record, as `ausearch --raw` gives them"),
                )?;
                continue;
            };
            let Pending { order, events, bytes } = &mut self.pending;
            let (_, records, repeats) = events.entry(id).or_insert_with(|| {
                order.push_back(id);
                (file.clone(), Vec::new(), 0)
            });
            if records.iter().any(|known| known.text == line.text) {
                *repeats += 1;
            } else if records.len() == MAX_RECORDS {
                self.emit(file, vec![line], Body::Unread("its event has over 10,000 records"))?;
            } else {
                *bytes += weight(&line);
                records.push(line);
            }
            self.release(MAX_WAITING)?;
        }
        Ok(())
    }

    /// Gives the oldest events until at most `bytes` are waiting.
    pub(super) fn release(&mut self, bytes: usize) -> Result<(), TrailError> {
        while self.pending.bytes > bytes
            && let Some((file, lines, repeats)) =
                self.pending.order.pop_front().and_then(|id| self.pending.events.remove(&id))
        {
            self.pending.bytes -= lines.iter().map(weight).sum::<usize>();
            self.emit(&file, lines, Body::Auditd(repeats))?;
        }
        Ok(())
    }
}
