//! Makes decisions durable, many to a commit, and tells each caller once its own is.
//!
//! They go to Postgres or, while it is away, to the spool. A row may reach both, so the spool is
//! drained in a way that skips what the log already holds.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use sqlx::postgres::PgConnectOptions;
use sqlx::{PgConnection, PgPool};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, sleep};

use super::{Error, Result};
use crate::store::copy::Rows;
use crate::store::spool::Spool;
use crate::store::{self, decisions};

/// How much may wait for the writers.
const QUEUED_KIB: usize = 64 << 10;
/// Entries from this size on are spread over two writers, since their rows keep Postgres busy.
/// For smaller ones the commit itself is the cost, so they all share one.
const BATCH_BYTES: usize = 4 << 10;
/// How long Postgres has for a commit before the spool takes over, and for a segment of the spool.
const PATIENCE: Duration = Duration::from_secs(3);
const DRAIN_PATIENCE: Duration = Duration::from_secs(60);
const DRAIN_EVERY: Duration = Duration::from_millis(250);
const PARTITION_EVERY: Duration = Duration::from_secs(3_600);
const UNRECORDED: &str =
    "Postgres is away and the spool is full or can't be written, so no decision can be recorded";

struct Entry {
    rows: Rows,
    /// Dropped without an answer if they can't be recorded.
    recorded: oneshot::Sender<()>,
    _room: OwnedSemaphorePermit,
}

struct Shared {
    options: PgConnectOptions,
    spool: Mutex<Spool>,
    /// Postgres failed a write, and has not taken one since.
    away: AtomicBool,
    /// The spool failed the last write.
    stuck: AtomicBool,
    /// Postgres is back, but lacks some of the spool.
    draining: AtomicBool,
}

pub struct Log {
    writers: [mpsc::UnboundedSender<Entry>; 2],
    room: Arc<Semaphore>,
    shared: Arc<Shared>,
}

impl Log {
    pub async fn start(pool: &PgPool, spool: Spool) -> Self {
        let shared = Arc::new(Shared {
            options: (*pool.connect_options()).clone(),
            spool: spool.into(),
            away: false.into(),
            stuck: false.into(),
            draining: false.into(),
        });
        partition(pool).await;
        let writers = std::array::from_fn(|_| {
            let (sender, receiver) = mpsc::unbounded_channel();
            tokio::spawn(shared.clone().write(receiver));
            sender
        });
        let (pool, own) = (pool.clone(), shared.clone());
        tokio::spawn(async move {
            let mut partitioned = Instant::now();
            while pool.close_event().do_until(sleep(DRAIN_EVERY)).await.is_ok() {
                if let Err(error) = own.tend().await
                    && !error.downcast_ref().is_some_and(store::is_passing)
                {
                    tracing::error!(%error, "can't move the spool into the decision log");
                    sleep(PATIENCE).await;
                }
                if partitioned.elapsed() > PARTITION_EVERY {
                    partitioned = Instant::now();
                    partition(&pool).await;
                }
            }
        });
        Self { writers, room: Arc::new(Semaphore::new(QUEUED_KIB)), shared }
    }

    /// Returns once `rows` are durable.
    pub async fn append(&self, rows: Rows) -> Result<()> {
        if rows.bytes() == 0 {
            return Ok(());
        }
        let room = self.room.clone().try_acquire_many_owned(rows.bytes().div_ceil(1_024) as u32);
        let room =
            room.map_err(|_| Error::Unavailable("the decision log is overloaded, so no decision is given"))?;
        let (recorded, receipt) = oneshot::channel();
        let writer = &self.writers[usize::from(rows.bytes() >= BATCH_BYTES && rand::random())];
        let _ = writer.send(Entry { rows, recorded, _room: room });
        receipt.await.map_err(|_| Error::Unavailable(UNRECORDED))
    }

    /// Whether some answered decisions are not in Postgres yet.
    pub fn is_behind(&self) -> bool {
        [&self.shared.away, &self.shared.draining].iter().any(|flag| flag.load(Ordering::SeqCst))
    }

    pub fn check(&self) -> Result<()> {
        if self.shared.stuck.load(Ordering::SeqCst) { Err(Error::Unavailable(UNRECORDED)) } else { Ok(()) }
    }
}

async fn partition(pool: &PgPool) {
    if let Err(error) = decisions::add_partitions(pool).await {
        tracing::warn!(%error, "can't add a partition to the decision log; the default one serves meanwhile");
    }
}

impl Shared {
    async fn spool<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Spool) -> std::io::Result<T> + Send + 'static,
    ) -> std::io::Result<T> {
        let own = self.clone();
        tokio::task::spawn_blocking(move || {
            work(&mut own.spool.lock().unwrap_or_else(PoisonError::into_inner))
        })
        .await?
    }

    /// The connection is put back only if it is known to be sound.
    async fn commit(&self, kept: &mut Option<PgConnection>, rows: &Rows) -> store::Result<()> {
        // A kept connection may have been cut long ago, which is no outage.
        if let Some(mut connection) = kept.take()
            && decisions::append(&mut connection, rows).await.is_ok()
        {
            *kept = Some(connection);
            return Ok(());
        }
        let mut connection = store::connect_one(&self.options).await?;
        decisions::append_again(&mut connection, rows).await?;
        *kept = Some(connection);
        Ok(())
    }

    /// Has a connection of its own, so that no upload or search can keep it waiting.
    async fn write(self: Arc<Self>, mut receiver: mpsc::UnboundedReceiver<Entry>) {
        let (mut connection, mut entries) = (None, Vec::new());
        while receiver.recv_many(&mut entries, usize::MAX).await > 0 {
            let (mut rows, started) =
                (Rows::with_capacity(entries.iter().map(|entry| entry.rows.bytes()).sum()), Instant::now());
            entries.iter_mut().for_each(|entry| rows.append(&std::mem::take(&mut entry.rows)));
            if self.unless_away(self.commit(&mut connection, &rows)).await || self.set_aside(rows).await {
                metrics::histogram!("riskband_log_commit_seconds").record(started.elapsed());
                entries.drain(..).for_each(|entry| entry.recorded.send(()).unwrap_or_default());
            } else {
                metrics::counter!("riskband_log_refused_total").increment(entries.len() as u64);
                entries.clear();
            }
        }
    }

    /// Whether `commit` was tried, and worked in time.
    async fn unless_away(&self, commit: impl Future<Output = store::Result<()>>) -> bool {
        if self.away.load(Ordering::SeqCst) {
            return false;
        }
        let Err(error) = store::within(PATIENCE, commit).await else { return true };
        tracing::warn!(%error, "can't write to the decision log; spooling until Postgres is back");
        self.away.store(true, Ordering::SeqCst);
        false
    }

    /// Whether the spool took the rows.
    async fn set_aside(self: &Arc<Self>, rows: Rows) -> bool {
        let spooled = self.spool(move |spool| spool.append(&rows).map(|()| rows.bytes())).await;
        let was_stuck = self.stuck.swap(spooled.is_err(), Ordering::SeqCst);
        match &spooled {
            Ok(bytes) => metrics::gauge!("riskband_spool_bytes").increment(*bytes as f64),
            Err(_) if was_stuck => {}
            Err(error) => tracing::error!(%error, "can't write to the spool, so decisions are refused"),
        }
        spooled.is_ok()
    }

    /// A spool that can't be listed is an error, but does not keep decisions from going to Postgres again.
    async fn tend(self: &Arc<Self>) -> anyhow::Result<()> {
        let sizes = self.spool(|spool| Ok((spool.bytes()?, spool.damaged()?))).await;
        let mut due =
            [&self.away, &self.stuck, &self.draining].iter().any(|flag| flag.load(Ordering::SeqCst));
        if let Ok((waiting, damaged)) = sizes {
            metrics::gauge!("riskband_spool_bytes").set(waiting as f64);
            metrics::gauge!("riskband_spool_damaged_files").set(damaged as f64);
            due |= waiting > 0;
        }
        if due {
            self.drain().await?;
        }
        Ok(sizes.map(drop)?)
    }

    /// Moves the spool into Postgres, if that takes writes.
    async fn drain(self: &Arc<Self>) -> anyhow::Result<()> {
        let (mut connection, none) = (store::connect_one(&self.options).await?, Rows::default());
        loop {
            let mut segment = self.spool(Spool::take).await?;
            let written =
                decisions::append_again(&mut connection, segment.as_ref().map_or(&none, |own| &own.rows));
            match (store::within(DRAIN_PATIENCE, written).await, &mut segment) {
                // It must not hold up the others for ever.
                (Err(error), Some(segment)) if store::is_bad_data(&error) => {
                    tracing::error!(%error, "Postgres refuses a spool file");
                    segment.damaged = true
                }
                (outcome, _) => outcome?,
            }
            self.draining.store(segment.is_some(), Ordering::SeqCst);
            self.stuck.store(false, Ordering::SeqCst);
            if self.away.swap(false, Ordering::SeqCst) {
                tracing::info!("Postgres takes decisions again");
            }
            let Some(segment) = segment else { return Ok(()) };
            tracing::info!(bytes = segment.rows.bytes(), "read a spool file into the decision log");
            segment.finish()?;
        }
    }
}
