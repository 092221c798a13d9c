//! Keys and active versions, held in memory so that a decision reads nothing from Postgres.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use chrono::{DateTime, Utc};
use sqlx::PgPool;
use tokio::sync::{Mutex, Notify};
use uuid::Uuid;

use super::directory::Directory;
use super::{Caller, Error, Result, blocking};
use crate::policy::{Band, Decider, Definition};
use crate::store::policies::Head;
use crate::store::{self, keys, policies, reviews, versions};

/// Notifications are lost while a connection is down, so a poll stands behind them.
const POLL: Duration = Duration::from_millis(500);

pub struct LivePolicy {
    pub head: Head,
    pub decider: Arc<Decider>,
    /// The current definition, for its parts that apply at once.
    pub current: Arc<Definition>,
    /// By review: the band, and when it ends.
    pub(super) precedents: foldhash::HashMap<Uuid, (usize, DateTime<Utc>)>,
}

impl LivePolicy {
    /// Stands in where no policy governs a request, so that the denial is logged like any other.
    pub(super) fn none() -> Self {
        let bands = ["allow", "deny"].map(|name| Band { name: name.to_owned(), mitigations: Vec::new() });
        let definition = Definition { bands: bands.into(), ..Definition::default() };
        let decider = Arc::new(Decider::inactive(definition.clone()));
        Self { head: Head::default(), decider, current: Arc::new(definition), precedents: Default::default() }
    }
}

/// Policies by resource type.
pub type Governors = foldhash::HashMap<String, Arc<LivePolicy>>;

#[derive(Default)]
pub struct Live {
    /// By hash.
    pub keys: ArcSwap<foldhash::HashMap<Vec<u8>, Caller>>,
    pub policies: ArcSwap<HashMap<String, Arc<LivePolicy>>>,
    pub governors: ArcSwap<Governors>,
    pub directory: Directory,
    /// Rung whenever entities may have changed.
    stirred: Notify,
    /// Keeps a slow refresh from putting back what a later one replaced.
    turn: Mutex<()>,
}

impl Live {
    pub async fn refresh(&self, pool: &PgPool) -> Result<()> {
        let _turn = self.turn.lock().await;
        let keys =
            keys::usable(pool).await?.into_iter().map(|key| (key.hash, Caller::new(key.id, &key.roles)));
        self.keys.store(Arc::new(keys.collect()));
        let (known, mut policies) = (self.policies.load_full(), HashMap::new());
        for head in policies::heads(pool).await? {
            let policy = match known.get(&head.name) {
                Some(unchanged) if unchanged.head == head => unchanged.clone(),
                before => Arc::new(load(pool, head, before).await?),
            };
            policies.insert(policy.head.name.clone(), policy);
        }
        let governed = policies
            .values()
            .flat_map(|own| own.current.resource_types.iter().map(|kind| (kind.clone(), own.clone())));
        self.governors.store(Arc::new(governed.collect()));
        self.policies.store(Arc::new(policies));
        Ok(())
    }

    /// Apart from the rest, since a million entities must not hold up a revoked key.
    pub async fn follow_entities(&self, pool: &PgPool) {
        loop {
            self.stirred.notified().await;
            if let Err(Error::Internal(error)) = self.directory.refresh(pool).await {
                tracing::error!(%error, "can't load entities");
            }
        }
    }

    pub async fn follow(&self, pool: &PgPool) {
        let mut listener = None;
        loop {
            match &mut listener {
                None => {
                    tokio::time::sleep(POLL).await;
                    listener = store::listen(pool).await.ok();
                }
                Some(connection) => {
                    if let Ok(Ok(None) | Err(_)) = tokio::time::timeout(POLL, connection.try_recv()).await {
                        listener = None;
                    }
                }
            }
            self.stirred.notify_one();
            if let Err(Error::Internal(error)) = self.refresh(pool).await {
                tracing::error!(%error, "can't load keys and policies");
            }
        }
    }
}

async fn load(pool: &PgPool, head: Head, before: Option<&Arc<LivePolicy>>) -> Result<LivePolicy> {
    let (decider, current) =
        match before.filter(|own| (own.head.revision, own.head.active) == (head.revision, head.active)) {
            Some(same) => (same.decider.clone(), same.current.clone()),
            None => compile(pool, head.clone()).await?,
        };
    let stored = reviews::precedents(pool, &head.name).await?.into_iter();
    let precedents = stored
        .filter_map(|own| Some((own.id, (decider.definition().band(&own.band).ok()?, own.expires_at))))
        .collect();
    Ok(LivePolicy { head, decider, current, precedents })
}

async fn compile(pool: &PgPool, head: Head) -> Result<(Arc<Decider>, Arc<Definition>)> {
    let current = policies::definition(pool, &head.name, head.revision).await?;
    let text = match head.active {
        Some(version) => versions::text(pool, &head.name, version).await?,
        None => None,
    };
    blocking(move || {
        // A version that does not read must not take the other policies down. It denies.
        let decider = text.and_then(|text| {
            let decider = Decider::new(text.definition.0, &text.source, &current);
            decider
                .inspect_err(
                    |error| tracing::error!(policy = head.name, %error, "the active version does not read"),
                )
                .ok()
        });
        Ok((Arc::new(decider.unwrap_or_else(|| Decider::inactive(current.clone()))), Arc::new(current)))
    })
    .await
}
