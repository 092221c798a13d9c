//! Takes jobs from the queue and runs them.
//!
//! A job may run twice: after a crash, or beside a worker that was given up for dead. So only the
//! latest attempt can write to it, and it writes its result in one transaction.

mod inference;
mod misuse;
mod notices;
mod purpose;
mod questions;
mod replay;
mod upkeep;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use graphile_worker::{IntoTaskHandlerResult, TaskHandler, WorkerContext, WorkerOptions};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::PgPool;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use uuid::Uuid;

use crate::service::{Error, Result, Work, background_on};
use crate::store::audits::{self, Audit, NewVerdict};
use crate::store::jobs::{self, Attempt};
use crate::store::trails;
pub use upkeep::Retention;

/// A job that has been begun this often without an end is killing its workers.
const MAX_ATTEMPTS: i32 = 4;
const REPORT_EVERY: Duration = Duration::from_millis(250);

#[derive(Clone, Debug)]
pub struct Worker {
    pub pool: PgPool,
    /// For each job. 0 means one for each core.
    pub threads: usize,
    pub stop: CancellationToken,
}

#[derive(Serialize, Deserialize)]
struct Ticket {
    id: Uuid,
}

impl TaskHandler for Ticket {
    const IDENTIFIER: &'static str = jobs::TASK;

    /// An error makes the queue try again later.
    async fn run(self, context: WorkerContext) -> impl IntoTaskHandlerResult {
        let worker = context.get_ext::<Worker>().ok_or("the queue lacks its worker".to_owned())?;
        worker
            .attempt(self.id)
            .instrument(tracing::info_span!("job", id = %self.id))
            .await
            .map_err(|error| error.to_string())
    }
}

impl Worker {
    /// Runs one job at a time until stopped. A queue with several slots would stop all for one error.
    pub async fn run(self) {
        while !self.stop.is_cancelled() {
            let options = WorkerOptions::default()
                .pg_pool(self.pool.clone())
                .schema(jobs::QUEUE_SCHEMA)
                .concurrency(1)
                .poll_interval(Duration::from_millis(250))
                .heartbeat_interval(Duration::from_secs(2))
                .sweep_interval(Duration::from_secs(2))
                .sweep_threshold(Duration::from_secs(10))
                .recovery_delay(Duration::ZERO)
                .listen_os_shutdown_signals(false)
                .shutdown_signal(self.stop.clone().cancelled_owned())
                .add_extension(self.clone())
                .define_job::<Ticket>();
            let ran = async { anyhow::Ok(options.init().await?.run().await?) };
            if let Err(error) = ran.await {
                tracing::warn!(%error, "the job queue stopped; starting it again");
                self.stop.run_until_cancelled(tokio::time::sleep(Duration::from_secs(1))).await;
            }
        }
    }

    async fn attempt(&self, job: Uuid) -> Result<()> {
        let Some(attempt) = jobs::begin(&self.pool, job).await? else { return Ok(()) };
        let run = Run { worker: self, attempt: &attempt, progress: Arc::default() };
        let outcome = tokio::select! {
            outcome = run.work() => outcome,
            () = run.report_until_dismissed() => return Ok(()),
            () = self.stop.cancelled() => return Ok(attempt.give_back(&self.pool).await?),
        };
        let word = match outcome {
            Err(error @ Error::Unavailable(_)) => return Err(error),
            Err(error) => {
                tracing::warn!(?error, "the job failed");
                attempt.end(&self.pool, Err(error.to_string())).await.map(|()| "failed")?
            }
            Ok(()) => "succeeded",
        };
        metrics::counter!("riskband_jobs_total", "outcome" => word).increment(1);
        Ok(())
    }
}

#[derive(Default)]
struct Progress {
    /// The bits of a fraction.
    fraction: AtomicU64,
    /// Pairs of that fraction and the lowest cost so far, at each fall.
    curve: Mutex<Vec<[f64; 2]>>,
}

impl Progress {
    fn curve(&self) -> MutexGuard<'_, Vec<[f64; 2]>> {
        self.curve.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One attempt at work.
struct Run<'a> {
    worker: &'a Worker,
    attempt: &'a Attempt,
    progress: Arc<Progress>,
}

/// What computing work uses to tell of its progress, and to learn whether to go on.
struct Pulse {
    progress: Arc<Progress>,
    dismissed: CancellationToken,
}

impl Pulse {
    fn beat(&self, fraction: f64) -> std::ops::ControlFlow<()> {
        self.progress.fraction.store(fraction.to_bits(), Ordering::Relaxed);
        if self.dismissed.is_cancelled() {
            std::ops::ControlFlow::Break(())
        } else {
            std::ops::ControlFlow::Continue(())
        }
    }
}

impl Run<'_> {
    async fn work(&self) -> Result<()> {
        if self.attempt.number > MAX_ATTEMPTS {
            return Err(Error::Conflict(format!(
                "the job was cut short {MAX_ATTEMPTS} times; its worker may be running out of memory, or losing Postgres"
            )));
        }
        match serde_json::from_str(self.attempt.request.get())
            .map_err(|error| Error::Internal(error.into()))?
        {
            Work::Inference { policy, settings } => inference::run(self, &policy, settings).await,
            Work::Replay { policy, version, period } => replay::run(self, &policy, version, period).await,
            Work::Questions { policy, questions } => questions::run(self, &policy, questions).await,
            Work::Misuse(audit) => misuse::run(self, audit).await,
            Work::Purpose(audit) => purpose::audit(self, audit).await,
            Work::Draft { model, draft } => purpose::draft(self, model, draft).await,
        }
    }

    /// Ends when the job is cancelled, handed to another worker, or finished.
    async fn report_until_dismissed(&self) {
        loop {
            tokio::time::sleep(REPORT_EVERY).await;
            let progress = f64::from_bits(self.progress.fraction.load(Ordering::Relaxed));
            let _ = self.draw().await;
            if matches!(self.attempt.report(&self.worker.pool, progress).await, Ok(false)) {
                return;
            }
        }
    }

    /// Stores the curve, if there is one, drawn on to the present.
    async fn draw(&self) -> Result<()> {
        let (mut curve, now) =
            (self.progress.curve().clone(), f64::from_bits(self.progress.fraction.load(Ordering::Relaxed)));
        let Some(&[_, cost]) = curve.last() else { return Ok(()) };
        curve.push([now, cost]);
        Ok(self.attempt.draw(&self.worker.pool, &curve).await?)
    }

    /// Runs `work` on threads of its own at low priority. Dropping the future tells it to stop.
    async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Pulse) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let pulse = Pulse { progress: self.progress.clone(), dismissed: CancellationToken::new() };
        let _dismiss = pulse.dismissed.clone().drop_guard();
        let result = background_on(self.worker.threads, move || work(&pulse)).await;
        // Hours of work must not be lost because they end during an outage.
        while self.worker.pool.acquire().await.is_err() {
            tokio::time::sleep(REPORT_EVERY).await;
        }
        result
    }

    /// Stores an audit as the job's result.
    async fn end_audit(&self, mut audit: Audit, verdicts: Vec<NewVerdict>) -> Result<()> {
        // Quoted lines are kept only where deleting the trail erases them.
        audit.summary["input"]["samples"] = json!([]);
        let mut transaction = self.worker.pool.begin().await?;
        let trail = trails::hold(&mut transaction, audit.trail.unwrap_or_default()).await?;
        trail.ok_or_else(|| Error::Conflict("the trail was deleted".to_owned()))?;
        if self.attempt.report(&mut *transaction, 1.0).await? {
            let mut result = audit.summary.0.clone();
            (result["audit"], result["verdicts"]) = (json!(audit.id), verdicts.len().into());
            result["new"] = audits::insert(&mut transaction, &audit, verdicts).await?.into();
            self.attempt.end(&mut *transaction, Ok(result)).await?;
        }
        Ok(transaction.commit().await?)
    }
}
