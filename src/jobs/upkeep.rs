//! What is due without a request. Every process does this, and no chore waits for another.

use std::time::Duration;

use anyhow::Result;
use sqlx::PgPool;
use tokio::sync::Mutex;

use super::notices::Courier;
use super::{Worker, inference};
use crate::store::{jobs, retention, traffic, trails};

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
            && let count @ 1.. = retention::drop_decisions(pool, days).await?
        {
            tracing::info!(count, days, "deleted decisions under keep_decisions_days");
        }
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

/// Workers serve no metrics, so every process tells of all jobs.
async fn count_jobs(pool: &PgPool) -> Result<()> {
    for (state, count) in jobs::counts(pool).await? {
        metrics::gauge!("riskband_jobs", "state" => state).set(count as f64);
    }
    Ok(())
}

/// Does a chore again and again. An outage of Postgres is reported elsewhere.
async fn repeat<F: Future<Output = Result<()>>>(rest: Duration, chore: impl Fn() -> F) {
    loop {
        if let Err(error) = chore().await
            && !error.downcast_ref().is_some_and(crate::store::is_passing)
        {
            tracing::warn!(error = format!("{error:#}"), "can't do what is due");
        }
        tokio::time::sleep(rest).await;
    }
}

impl Worker {
    /// Runs until stopped.
    pub async fn tend(self, retention: Retention) {
        let (pool, courier) = (&self.pool, &Mutex::new(Courier::default()));
        let chores = async {
            tokio::join!(
                repeat(OFTEN, || inference::start_due(pool)),
                repeat(OFTEN, || async { courier.lock().await.round(pool).await }),
                repeat(SELDOM, || tally(pool)),
                repeat(SELDOM, || count_jobs(pool)),
                repeat(SELDOM, || retention.apply(pool)),
            )
        };
        self.stop.run_until_cancelled(chores).await;
    }
}
