//! The stored entities, held in memory to fill in what requests leave out.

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

#[derive(Default)]
pub struct Directory {
    /// Properties as JSON, by type and id.
    entities: DashMap<(Text, Text), Box<str>, foldhash::fast::RandomState>,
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
            match properties {
                Some(properties) => _ = self.entities.insert(key, properties.into()),
                None => _ = self.entities.remove(&key),
            }
            *loaded = revision;
        }
        Ok(())
    }

    /// Gives the subject's and the resource's stored properties where the request has none of its own.
    pub fn complete(&self, request: &mut Request) {
        for (side, kind, id) in
            [(Side::Subject, "subject.type", "subject.id"), (Side::Resource, "resource.type", "resource.id")]
        {
            let key = request.known(kind).and_then(|kind| Some((kind, request.known(id)?)));
            if let Some(properties) = key.and_then(|key| self.entities.get(&key)) {
                serde_json::from_str::<Object>(&properties).unwrap_or_default().describe(side, request, true);
            }
        }
    }
}
