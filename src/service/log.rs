//! Writes decisions to the log, many to a commit, and tells each caller once its own is durable.

use std::time::Duration;

use sqlx::postgres::PgConnectOptions;
use sqlx::{PgConnection, PgPool};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout_at};

use super::{Error, Result};
use crate::store::copy::Rows;
use crate::store::{self, decisions};

/// How many requests may wait for the writer.
const QUEUE: usize = 4_096;
/// How long a request waits for a place in the queue, and how long a commit is tried for.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(100);
const PARTITION_EVERY: Duration = Duration::from_secs(3_600);

struct Entry {
    rows: Rows,
    /// Dropped without an answer if the commit fails.
    committed: oneshot::Sender<()>,
}

pub struct Log(mpsc::Sender<Entry>);

impl Log {
    pub async fn start(pool: &PgPool) -> Self {
        let (sender, receiver) = mpsc::channel(QUEUE);
        partition(pool).await;
        tokio::spawn(write(receiver, (*pool.connect_options()).clone()));
        let pool = pool.clone();
        tokio::spawn(async move {
            while pool.close_event().do_until(sleep(PARTITION_EVERY)).await.is_ok() {
                partition(&pool).await;
            }
        });
        Self(sender)
    }

    /// Returns once `rows` are committed.
    pub async fn append(&self, rows: Rows) -> Result<()> {
        if rows.bytes() == 0 {
            return Ok(());
        }
        let (committed, receipt) = oneshot::channel();
        let queued = self.0.send_timeout(Entry { rows, committed }, PATIENCE).await;
        queued.map_err(|_| Error::Unavailable("the decision log is overloaded, so no decision is given"))?;
        receipt.await.map_err(|_| Error::Unavailable("the decision can't be recorded, so none is given"))
    }
}

async fn partition(pool: &PgPool) {
    if let Err(error) = decisions::add_partitions(pool).await {
        tracing::warn!(%error, "can't add a partition to the decision log; the default one serves meanwhile");
    }
}

/// Has a connection of its own, so that no upload or search can keep it waiting.
async fn write(mut receiver: mpsc::Receiver<Entry>, options: PgConnectOptions) {
    let (mut connection, mut entries) = (None, Vec::new());
    while receiver.recv_many(&mut entries, QUEUE).await > 0 {
        let mut rows = Rows::with_capacity(entries.iter().map(|entry| entry.rows.bytes()).sum());
        entries.iter().for_each(|entry| rows.append(&entry.rows));
        let started = Instant::now();
        if timeout_at(started + PATIENCE, commit(&mut connection, &options, &rows)).await.is_ok() {
            metrics::histogram!("riskband_log_commit_seconds").record(started.elapsed());
            entries.drain(..).for_each(|entry| entry.committed.send(()).unwrap_or_default());
        } else {
            metrics::counter!("riskband_log_refused_total").increment(entries.len() as u64);
            entries.clear();
        }
    }
}

/// Tries until it works. The connection is put back only if it is known to be sound.
async fn commit(kept: &mut Option<PgConnection>, options: &PgConnectOptions, rows: &Rows) {
    let mut first = true;
    loop {
        let attempt = async {
            let mut connection = match kept.take() {
                Some(connection) => connection,
                None => store::connect_one(options).await?,
            };
            if first {
                decisions::append(&mut connection, rows).await?
            } else {
                decisions::append_again(&mut connection, rows).await?
            }
            store::Result::Ok(connection)
        };
        match attempt.await {
            Ok(connection) => return *kept = Some(connection),
            Err(error) if first => tracing::warn!(%error, "can't write to the decision log; trying again"),
            _ => sleep(RETRY).await,
        }
        first = false;
    }
}
