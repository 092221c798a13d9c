//! What is due without a request. Every process does this, and no chore waits for another.

use std::time::Duration;

use anyhow::Result;
use sqlx::PgPool;

use super::notices::Courier;
use super::{Worker, inference};
use crate::store::{retention, traffic, trails};

const OFTEN: Duration = Duration::from_millis(500);
const SELDOM: Duration = Duration::from_secs(10);

/// How many days to keep each for. `None` is for ever.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub decisions: Option<f64>,
    pub trails: Option<f64>,
}

impl Retention {
    async fn apply(self, pool: &PgPool) -> Result<()> {
        while let Some(days) = self.decisions
            && retention::drop_decisions(pool, days).await?
        {}
        while let Some(days) = self.trails {
            let mut transaction = pool.begin().await?;
            let Some(trail) = retention::old_trail(&mut *transaction, days).await? else { break };
            // An upload that held it may have added a file.
            trails::hold(&mut transaction, trail).await?;
            if retention::old_trail(&mut *transaction, days).await? != Some(trail) {
                continue;
            }
            trails::delete(&mut transaction, trail).await?;
            transaction.commit().await?;
            tracing::info!(%trail, "deleted a trail under keep_trails_days");
        }
        Ok(())
    }
}

async fn tally(pool: &PgPool) -> Result<()> {
    while traffic::tally(pool).await? {}
    Ok(())
}

/// An outage of Postgres is reported elsewhere.
async fn rest(outcome: Result<()>, time: Duration) {
    if let Err(error) = outcome
        && !error.downcast_ref().is_some_and(crate::store::is_passing)
    {
        tracing::warn!(error = format!("{error:#}"), "can't do what is due");
    }
    tokio::time::sleep(time).await;
}

impl Worker {
    /// Runs until stopped.
    pub async fn tend(self, retention: Retention) {
        let (pool, mut courier) = (&self.pool, Courier::default());
        let chores = async {
            tokio::join!(
                async {
                    loop {
                        rest(inference::start_due(pool).await, OFTEN).await
                    }
                },
                async {
                    loop {
                        rest(courier.round(pool).await, OFTEN).await
                    }
                },
                async {
                    loop {
                        rest(tally(pool).await, SELDOM).await
                    }
                },
                async {
                    loop {
                        rest(retention.apply(pool).await, SELDOM).await
                    }
                },
            )
        };
        self.stop.run_until_cancelled(chores).await;
    }
}
