//! Setting and reading entities.

use std::io::{BufReader, Read};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use serde::Serialize;
use serde_json::json;
use sqlx::{Postgres, Transaction};
use tokio::sync::mpsc;
use utoipa::ToSchema;

use super::directory::weigh;
use super::trails::Chunks;
use super::{Caller, Error, Result, Service, Turn, blocking};
use crate::input::{self, InputError, json::each_item};
use crate::policy::quote;
use crate::store::copy::Rows;
use crate::store::entities::{self, Entity};
use crate::store::{self, Page, Paging, changes};

const MAX_NAME_BYTES: usize = 1_024;
const MAX_PROPERTY_BYTES: usize = 1 << 20;
/// Every replica holds all entities in memory, and must be able to start.
const MAX_WEIGHT: usize = 2 << 30;
/// How much is read before it is passed on to Postgres.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Debug, Serialize, ToSchema)]
pub struct Loaded {
    pub entities: u64,
    /// How many differed from what was stored.
    pub changed: u64,
}

/// The field at fault, and what would be right.
fn check(Entity { kind, id, properties }: &Entity) -> std::result::Result<(), (&'static str, String)> {
    for (field, name) in [("type", kind), ("id", id)] {
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('\0') {
            return Err((field, format!("give 1 to {MAX_NAME_BYTES} bytes, without NUL")));
        }
    }
    match properties.as_ref().map(|own| own.get()) {
        Some(text) if !text.starts_with('{') || text.len() > MAX_PROPERTY_BYTES => {
            Err(("properties", "give an object of at most 1 MiB".to_owned()))
        }
        _ => Ok(()),
    }
}

/// Passes on the entities of a JSON array or of JSON Lines in batches, and gives how many there were.
fn read(bytes: impl Read, batches: mpsc::Sender<Rows>) -> Result<u64> {
    let (mut rows, mut count) = (Rows::default(), 0);
    each_item(BufReader::with_capacity(1 << 16, input::decoded(bytes)), |entity: Entity| {
        check(&entity).map_err(|(field, why)| format!("{field}: {why}"))?;
        entity.encode(&mut rows);
        count += 1;
        match rows.bytes() < BATCH_BYTES {
            true => Ok(()),
            false => batches.blocking_send(std::mem::take(&mut rows)).map_err(|error| error.to_string()),
        }
    })
    .map_err(|error| InputError::new(format!("entity {}: {error}", count + 1)))?;
    // The receiver lets go only when it has failed, and its error ends the upload.
    let _ = batches.blocking_send(rows);
    if count > 0 { Ok(count) } else { Err(InputError::new("there is no entity in the file").into()) }
}

fn no_entity(kind: &str, id: &str) -> Error {
    Error::NotFound(format!("entity {} of the type {}", quote(id), quote(kind)))
}

impl Service {
    /// A change that frees memory always has room.
    fn check_room(&self, weight: usize) -> Result<()> {
        let full = || {
            Error::Conflict(
                "all entities together may take 2 GiB, counting 200 bytes more for each".to_owned(),
            )
        };
        (weight <= MAX_WEIGHT.max(self.live.directory.weight())).then_some(()).ok_or_else(full)
    }

    /// The change holds here when this returns, and elsewhere soon after.
    async fn publish_entities(&self, mut transaction: Transaction<'_, Postgres>) -> Result<()> {
        store::announce(&mut transaction).await?;
        transaction.commit().await?;
        self.live.refresh_entities().await
    }

    /// Replaces an entity's properties or, without any, deletes it.
    pub async fn set_entity(&self, caller: Caller, entity: &Entity) -> Result<()> {
        check(entity).map_err(|(field, why)| Error::invalid(field, why))?;
        let _turn = self.entity_turn.lock().await;
        match &entity.properties {
            Some(own) => {
                self.check_room(self.live.directory.weight_with(&entity.kind, &entity.id, own.get()))?
            }
            None => drop(self.entity(&entity.kind, &entity.id).await?),
        }
        let (mut transaction, action) = (
            self.pool.begin().await?,
            if entity.properties.is_some() { "entity.set" } else { "entity.deleted" },
        );
        entities::set(&mut transaction, entity).await?;
        changes::record(
            &mut transaction,
            caller.id,
            action,
            &format!("{}/{}", entity.kind, entity.id),
            json!({}),
        )
        .await?;
        self.publish_entities(transaction).await
    }

    /// Stores all of a file's entities, or none. The file is never held whole.
    pub async fn load_entities(
        &self,
        caller: Caller,
        body: impl Stream<Item = Result<Bytes>>,
    ) -> Result<Loaded> {
        let (_turn, mut transaction) = (Turn::take().await?, self.pool.begin().await?);
        let ((chunks, mut unread), (batches, mut unstaged)) = (mpsc::channel(4), mpsc::channel(2));
        entities::begin(&mut transaction).await?;
        let receive = async move {
            let mut body = std::pin::pin!(body);
            while let Some(chunk) = body.try_next().await?
                && chunks.send(chunk).await.is_ok()
            {}
            Ok(())
        };
        let stage = async {
            while let Some(rows) = unstaged.recv().await {
                entities::stage(&mut transaction, &rows).await?;
            }
            Ok(())
        };
        let parse = blocking(move || read(Chunks::new(move || Ok(unread.blocking_recv())), batches));
        let ((), (), count) = tokio::try_join!(biased; receive, stage, parse)?;
        let _writing = self.entity_turn.lock().await;
        let loaded = Loaded { entities: count, changed: entities::merge(&mut transaction).await? };
        let (stored, bytes) = entities::size(&mut transaction).await?;
        self.check_room(weigh(stored as usize, bytes as usize))?;
        changes::record(&mut transaction, caller.id, "entities.loaded", "", json!(loaded)).await?;
        self.publish_entities(transaction).await.map(|()| loaded)
    }

    pub async fn entity(&self, kind: &str, id: &str) -> Result<Entity> {
        entities::get(&self.pool, kind, id).await?.ok_or_else(|| no_entity(kind, id))
    }

    pub async fn entities(&self, kind: &str, paging: Paging<String>) -> Result<Page<Entity>> {
        Ok(entities::list(&self.pool, kind, paging).await?)
    }
}
