//! The stored entities, held in memory to fill in what requests leave out.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use dashmap::DashMap;
use futures_util::TryStreamExt;
use sqlx::PgPool;
use tokio::sync::Mutex;

use super::Result;
use crate::input::json::{Object, Side};
use crate::policy::{Request, Text};
use crate::store;
use crate::store::entities::{self, Revised};

/// About the memory that this many entities take, with this many bytes of text.
pub fn weigh(count: usize, bytes: usize) -> usize {
    200 * count + bytes
}

#[derive(Default)]
pub struct Directory {
    /// Properties as JSON, by type and id.
    entities: DashMap<(Text, Text), Box<str>, foldhash::fast::RandomState>,
    /// What they weigh together.
    weight: AtomicUsize,
    /// The latest revision that is loaded.
    revision: Mutex<i64>,
}

impl Directory {
    /// Loads what has changed, and nothing else. `patience` is for each row.
    pub async fn refresh(&self, pool: &PgPool, patience: Duration) -> Result<()> {
        let mut loaded = self.revision.lock().await;
        let mut changes = entities::since(pool, *loaded);
        while let Some(Revised { kind, id, properties, revision }) =
            store::within(patience, changes.try_next()).await?
        {
            let key = (kind.as_str().into(), id.as_str().into());
            let own = |properties: &str| weigh(1, kind.len() + id.len() + properties.len());
            self.weight.fetch_add(properties.as_deref().map_or(0, own), Ordering::Relaxed);
            let before = match properties {
                Some(properties) => self.entities.insert(key, properties.into()),
                None => self.entities.remove(&key).map(|(_, before)| before),
            };
            self.weight.fetch_sub(before.as_deref().map_or(0, own), Ordering::Relaxed);
            *loaded = revision;
        }
        Ok(())
    }

    /// What all would weigh with these properties for this entity.
    pub fn weight_with(&self, kind: &str, id: &str, properties: &str) -> usize {
        match self.entities.get(&(kind.into(), id.into())) {
            Some(before) => (self.weight() + properties.len()).saturating_sub(before.len()),
            None => self.weight() + weigh(1, kind.len() + id.len() + properties.len()),
        }
    }

    pub fn weight(&self) -> usize {
        self.weight.load(Ordering::Relaxed)
    }

    /// Gives the subject's and the resource's stored properties where the request has none of its own.
    /// It returns how many bytes it read.
    pub fn complete(&self, request: &mut Request) -> usize {
        let mut read = 0;
        for (side, kind, id) in
            [(Side::Subject, "subject.type", "subject.id"), (Side::Resource, "resource.type", "resource.id")]
        {
            let key = request.known(kind).and_then(|kind| Some((kind, request.known(id)?)));
            if let Some(properties) = key.and_then(|key| self.entities.get(&key)) {
                serde_json::from_str::<Object>(&properties).unwrap_or_default().describe(side, request, true);
                read += properties.len();
            }
        }
        read
    }
}
