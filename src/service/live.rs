//! Keys and active versions, held in memory so that a decision reads nothing from Postgres.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use chrono::{DateTime, Utc};
use sqlx::PgPool;
use tokio::sync::Mutex;
use uuid::Uuid;

use super::{Caller, Error, Result, blocking};
use crate::policy::{Decider, Feedback};
use crate::store::policies::Head;
use crate::store::{self, keys, policies, reviews, versions};

/// Notifications are lost while a connection is down, so a poll stands behind them.
const POLL: Duration = Duration::from_millis(500);

pub struct LivePolicy {
    pub head: Head,
    pub decider: Arc<Decider>,
    /// Of the current definition.
    pub feedback: Feedback,
    /// By review: the band, and when it ends.
    pub(super) precedents: foldhash::HashMap<Uuid, (usize, DateTime<Utc>)>,
}

#[derive(Default)]
pub struct Live {
    /// By hash.
    pub keys: ArcSwap<foldhash::HashMap<Vec<u8>, Caller>>,
    pub policies: ArcSwap<HashMap<String, Arc<LivePolicy>>>,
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
        self.policies.store(Arc::new(policies));
        Ok(())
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
            if let Err(Error::Internal(error)) = self.refresh(pool).await {
                tracing::error!(%error, "can't load keys and policies");
            }
        }
    }
}

async fn load(pool: &PgPool, head: Head, before: Option<&Arc<LivePolicy>>) -> Result<LivePolicy> {
    let (decider, feedback) =
        match before.filter(|own| (own.head.revision, own.head.active) == (head.revision, head.active)) {
            Some(same) => (same.decider.clone(), same.feedback),
            None => compile(pool, head.clone()).await?,
        };
    let stored = reviews::precedents(pool, &head.name).await?.into_iter();
    let precedents = stored
        .filter_map(|own| Some((own.id, (decider.definition().band(&own.band).ok()?, own.expires_at))))
        .collect();
    Ok(LivePolicy { head, decider, feedback, precedents })
}

async fn compile(pool: &PgPool, head: Head) -> Result<(Arc<Decider>, Feedback)> {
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
        let feedback = current.feedback;
        Ok((Arc::new(decider.unwrap_or_else(|| Decider::inactive(current))), feedback))
    })
    .await
}
