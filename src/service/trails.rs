//! Uploading, reading and deleting trails.

use std::io::Read;

use bytes::{Buf, Bytes, BytesMut};
use chrono::{DateTime, Utc};
use futures_util::{Stream, TryStreamExt};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use sqlx::types::Json;
use sqlx::{PgConnection, PgPool};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Caller, Error, Result, Service, Turn, blocking};
use crate::input::time::Moment;
use crate::input::trail::{Format, Options, Reader, Role, Source, Tally, Trail, TrailError};
use crate::store::decisions::{self, DecisionFilter};
use crate::store::trails::{self, StoredTrail, TrailFile};
use crate::store::{Limit, Page, Paging, changes};

const CHUNK_BYTES: usize = 1 << 20;
const MAX_FILES: u64 = 1_000_000;
const MAX_NAME_BYTES: usize = 1_024;

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Cut {
    #[schema(value_type = Option<DateTime<Utc>>)]
    pub from: Option<Moment>,
    #[schema(value_type = Option<DateTime<Utc>>)]
    pub to: Option<Moment>,
    pub policy: Option<String>,
}

/// An event as it was read, or lines that could not be.
#[derive(Debug, Serialize, ToSchema)]
pub struct ReadEvent {
    pub file: String,
    pub line: u64,
    pub text: String,
    pub time: Option<DateTime<Utc>>,
    pub actor: Option<String>,
    pub event: Option<String>,
    pub count: Option<u64>,
    /// Why these lines are no event.
    pub unread: Option<String>,
}

/// Reads the chunks that a function gives, until it gives none.
pub(super) struct Chunks<F>(Bytes, F);

impl<F: FnMut() -> std::io::Result<Option<Bytes>>> Chunks<F> {
    pub fn new(next: F) -> Self {
        Self(Bytes::new(), next)
    }
}

impl<F: FnMut() -> std::io::Result<Option<Bytes>>> Read for Chunks<F> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        while self.0.is_empty() {
            let Some(next) = self.1()? else { return Ok(0) };
            self.0 = next;
        }
        (&mut self.0).reader().read(buffer)
    }
}

/// A stored trail, for work on a blocking thread.
pub struct Opened {
    files: Vec<TrailFile>,
    entries: u64,
    pool: PgPool,
    runtime: Handle,
}

impl Opened {
    pub async fn new(pool: &PgPool, trail: Uuid) -> Result<Self> {
        let files = Some(trails::files(pool, trail).await?)
            .filter(|files| !files.is_empty())
            .ok_or_else(|| no_trail(trail))?;
        let input = trails::get(pool, trail).await?.ok_or_else(|| no_trail(trail))?.input;
        let entries = input.events + input.duplicates + input.unread;
        Ok(Self { files, entries, pool: pool.clone(), runtime: Handle::current() })
    }

    /// What share of the trail this many entries are.
    pub fn share(&self, entries: u64) -> f64 {
        (entries as f64 / self.entries as f64).min(1.0)
    }

    pub fn read<T>(&self, work: impl FnOnce(&Trail) -> std::result::Result<T, TrailError>) -> Result<T> {
        let sources: Vec<_> = self
            .files
            .iter()
            .map(|file| Source { name: file.name.clone(), options: file.options.0.clone() })
            .collect();
        // The reader passes on only text, so a failure of the store is kept here as what it is.
        let failure = std::sync::Arc::new(std::sync::Mutex::new(None));
        let open = |index: usize| {
            let (file, mut positions) = (self.files[index].id, 0..self.files[index].chunks);
            let (pool, runtime, failure) = (self.pool.clone(), self.runtime.clone(), failure.clone());
            let next = move || {
                let Some(position) = positions.next() else { return Ok(None) };
                let chunk = runtime.block_on(trails::chunk(&pool, file, position)).map_err(Error::from);
                match chunk.and_then(|chunk| {
                    chunk.ok_or_else(|| Error::Conflict("the trail was deleted".to_owned()))
                }) {
                    Ok(chunk) => Ok(Some(chunk.into())),
                    Err(error) => {
                        if let Ok(mut slot) = failure.lock() {
                            *slot = Some(error);
                        }
                        Err(std::io::ErrorKind::Other.into())
                    }
                }
            };
            Ok(Box::new(Chunks::new(next)) as Box<dyn Read>)
        };
        let result = work(&Trail { sources: &sources, open: &open });
        result.map_err(|error| {
            failure.lock().ok().and_then(|mut slot| slot.take()).unwrap_or_else(|| error.into())
        })
    }
}

fn no_trail(id: Uuid) -> Error {
    Error::NotFound(format!("trail {id}"))
}

/// Stores a file's chunks while another thread reads them, so that neither holds the whole file.
async fn store_file(
    transaction: &mut PgConnection,
    trail: &mut StoredTrail,
    source: Source,
    body: impl Stream<Item = Result<Bytes>>,
) -> Result<TrailFile> {
    let (sender, mut receiver) = mpsc::channel::<Bytes>(4);
    let mut file = TrailFile {
        id: Uuid::now_v7(),
        name: source.name.clone(),
        options: Json(source.options.clone()),
        chunks: 0,
        bytes: 0,
        sha256: String::new(),
    };
    let calendar = trail.calendar;
    let read = blocking(move || {
        let mut tally = Tally::default();
        let mut count = |entry: &_| tally.count(entry, &source.name).map(|_| true);
        let mut reader = Reader::new(&mut count);
        reader.calendar.last = calendar;
        let reading = reader.read(0, &source, Chunks::new(move || Ok(receiver.blocking_recv())))?;
        let calendar = reader.calendar.last;
        reader.finish()?;
        tally.input.add_file(&reading, &source.options);
        let ids = tally.stages.into_keys().map(u64::cast_signed).sorted_unstable().collect_vec();
        Ok((tally.input, ids, reading, calendar))
    });
    let store = async {
        let (sender, mut body, mut digest, mut pending) =
            (sender, std::pin::pin!(body), Sha256::new(), BytesMut::new());
        loop {
            let more = body.try_next().await?;
            pending.extend_from_slice(more.as_deref().unwrap_or_default());
            while pending.len() >= CHUNK_BYTES || (more.is_none() && !pending.is_empty()) {
                let chunk = pending.split_to(pending.len().min(CHUNK_BYTES)).freeze();
                digest.update(&chunk);
                // The reader lets go only when it has failed, and its error ends the upload.
                let _ = sender.send(chunk.clone()).await;
                trails::add_chunk(transaction, file.id, file.chunks, &chunk).await?;
                (file.chunks, file.bytes) = (file.chunks + 1, file.bytes + chunk.len() as i64);
            }
            if more.is_none() {
                return Ok(hex::encode(digest.finalize()));
            }
        }
    };
    let (sha256, (mut input, ids, reading, calendar)) = tokio::try_join!(biased; store, read)?;
    let known = trails::add_ids(transaction, trail.id, &ids).await?;
    (input.events, input.duplicates) = (input.events - known, input.duplicates + known);
    trail.input.add(input);
    trail.calendar = calendar;
    // Later readings must find what this one did, whatever the date is then.
    (file.options.format, file.options.year) = (reading.format, reading.year);
    Ok(TrailFile { sha256, ..file })
}

impl Service {
    /// The trail's id as text, if there is such a trail.
    pub(super) async fn require_trail(&self, id: Uuid) -> Result<String> {
        trails::get(&self.pool, id).await?.map(|_| id.to_string()).ok_or_else(|| no_trail(id))
    }

    /// Adds a file to `trail`, or starts a new trail with it. It is stored whole or not at all.
    pub async fn add_trail_file(
        &self,
        caller: Caller,
        trail: Option<Uuid>,
        name: Option<String>,
        options: Options,
        body: impl Stream<Item = Result<Bytes>>,
    ) -> Result<StoredTrail> {
        if name.as_ref().is_some_and(|name| name.len() > MAX_NAME_BYTES) {
            return Err(Error::invalid(
                "name",
                format_args!("a file's name is at most {MAX_NAME_BYTES} bytes"),
            ));
        }
        let _turn = Turn::take().await?;
        let (mut transaction, id) = (self.pool.begin().await?, trail.unwrap_or_else(Uuid::now_v7));
        if trail.is_none() {
            trails::create(&mut transaction, id, caller.id).await?;
        }
        let mut trail = trails::hold(&mut transaction, id).await?.ok_or_else(|| no_trail(id))?;
        if trail.input.files == MAX_FILES {
            return Err(Error::Conflict(format!("a trail holds at most {MAX_FILES} files")));
        }
        let name = name.unwrap_or_else(|| format!("file-{}", trail.input.files + 1));
        let file = store_file(&mut transaction, &mut trail, Source { name, options }, body).await?;
        trail.input.require_events()?;
        trails::add_file(&mut transaction, &trail, &file).await?;
        changes::record(
            &mut transaction,
            caller.id,
            "trail.uploaded",
            &id.to_string(),
            json!({ "file": file.name, "sha256": file.sha256 }),
        )
        .await?;
        transaction.commit().await?;
        Ok(trail)
    }

    /// Makes a trail of logged decisions, as JSON Lines, the oldest first.
    pub async fn cut_trail(&self, caller: Caller, Cut { from, to, policy }: Cut) -> Result<StoredTrail> {
        let pages = super::pages(|cursor| {
            let filter = DecisionFilter {
                policy: policy.clone(),
                from,
                to,
                cursor,
                limit: Limit::MOST,
                oldest_first: true,
                ..Default::default()
            };
            let pool = self.pool.clone();
            async move {
                let page = decisions::search(&pool, &filter).await?;
                Ok((super::json_lines(&page.items)?, page.followed().map(|last| last.id)))
            }
        });
        let columns =
            [(Role::Time, "time"), (Role::Actor, "subject"), (Role::Event, "effect"), (Role::Id, "id")];
        let options = Options {
            format: Some(Format::Jsonl),
            columns: columns.map(|(role, name)| (role, name.to_owned())).into(),
            ..Options::default()
        };
        self.add_trail_file(caller, None, Some("decisions".to_owned()), options, pages.map_ok(Bytes::from))
            .await
    }

    /// Records that a key read something that may hold personal data.
    pub(super) async fn record_reading(
        &self,
        caller: Caller,
        action: &str,
        target: impl ToString,
        detail: serde_json::Value,
    ) -> Result<()> {
        Ok(changes::record(&mut *self.pool.acquire().await?, caller.id, action, &target.to_string(), detail)
            .await?)
    }

    pub async fn trails(&self, caller: Caller, paging: Paging<Uuid>) -> Result<Page<StoredTrail>> {
        self.record_reading(caller, "trails.read", "", json!({})).await?;
        Ok(trails::list(&self.pool, paging).await?)
    }

    pub async fn trail(&self, caller: Caller, id: Uuid) -> Result<(StoredTrail, Vec<TrailFile>)> {
        let trail = trails::get(&self.pool, id).await?.ok_or_else(|| no_trail(id))?;
        self.record_reading(caller, "trail.read", id, json!({})).await?;
        Ok((trail, trails::files(&self.pool, id).await?))
    }

    /// A page is found by reading the trail from its start, so later pages of a large one take longer.
    pub async fn trail_events(
        &self,
        caller: Caller,
        id: Uuid,
        paging: Paging<u64>,
    ) -> Result<Page<ReadEvent>> {
        let (opened, from) = (Opened::new(&self.pool, id).await?, paging.cursor.unwrap_or(0));
        self.record_reading(caller, "trail.read", id, json!({ "cursor": from })).await?;
        let turn = if from > 0 { Some(Turn::take().await?) } else { None };
        let read = move || {
            let mut page = Page { items: Vec::new(), next: None };
            opened.read(|trail| {
                trail.read(&mut |entry| {
                    if entry.ordinal >= from && page.items.len() == paging.limit.get() {
                        page.next = Some(entry.ordinal.to_string());
                    } else if entry.ordinal >= from {
                        let (first, read) = (&entry.lines[0], entry.event());
                        let event = read.as_ref().ok();
                        page.items.push(ReadEvent {
                            file: trail.sources[first.file].name.clone(),
                            line: first.number,
                            text: entry.lines.iter().map(|line| line.quoted()).collect::<Vec<_>>().join("\n"),
                            time: event.and_then(|event| event.time),
                            actor: event.and_then(|event| event.actor.as_deref().map(str::to_owned)),
                            event: event.and_then(|event| event.name.as_deref().map(str::to_owned)),
                            count: event.map(|event| event.count),
                            unread: read.as_ref().err().cloned(),
                        });
                    }
                    Ok(page.next.is_none())
                })
            })?;
            Ok(page)
        };
        match turn {
            Some(turn) => blocking(turn.through(read)).await,
            None => blocking(read).await,
        }
    }

    /// Its verdicts stay, without the lines that they quoted.
    pub async fn delete_trail(&self, caller: Caller, id: Uuid) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        trails::hold(&mut transaction, id).await?.ok_or_else(|| no_trail(id))?;
        trails::delete(&mut transaction, id).await?;
        changes::record(&mut transaction, caller.id, "trail.deleted", &id.to_string(), json!({})).await?;
        Ok(transaction.commit().await?)
    }
}
