//! What keeps memory bounded under overload.

use std::time::Duration;

use axum::body::Bytes;
use axum::http::StatusCode;
use futures_util::{Stream, TryStreamExt};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Problem, Reply};

/// How long a client may take over its headers, stay idle, or pause while it sends or reads a body.
pub const MAX_PAUSE: Duration = Duration::from_secs(30);

/// What one kind of request may hold at once.
pub struct Room {
    requests: Semaphore,
    kibibytes: Semaphore,
}

/// Decisions have room of their own, so that no upload can crowd them out.
pub static DECISIONS: Room =
    Room { requests: Semaphore::const_new(8_192), kibibytes: Semaphore::const_new(64 << 10) };
pub static OTHERS: Room =
    Room { requests: Semaphore::const_new(512), kibibytes: Semaphore::const_new(1_280 << 10) };

/// Signing in needs no key, so it must not take the places of those who have one.
/// Its small bodies count among the others'.
pub static STRANGERS: Room = Room { requests: Semaphore::const_new(64), kibibytes: Semaphore::const_new(0) };

fn overloaded() -> Problem {
    metrics::counter!("riskband_overloaded_total").increment(1);
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the service is overloaded; try again")
}

impl Room {
    pub fn enter(&'static self) -> Reply<SemaphorePermit<'static>> {
        self.requests.try_acquire().map_err(|_| overloaded())
    }

    /// Gathers a body. Room is taken as bytes arrive, so a declared length reserves none.
    pub async fn hold(
        &'static self,
        chunks: impl Stream<Item = crate::service::Result<Bytes>>,
    ) -> Reply<Bytes> {
        let take =
            |kibibytes: usize| self.kibibytes.try_acquire_many(kibibytes as u32).map_err(|_| overloaded());
        let (mut chunks, mut held) = (std::pin::pin!(chunks), Held { bytes: Vec::new(), permit: take(0)? });
        while let Some(chunk) = chunks.try_next().await? {
            held.permit.merge(take((held.bytes.len() + chunk.len()) / 1_024 - held.permit.num_permits())?);
            held.bytes.extend_from_slice(&chunk);
        }
        Ok(Bytes::from_owner(held))
    }
}

/// A body in memory, which counts against its room for as long as it lives.
struct Held {
    bytes: Vec<u8>,
    permit: SemaphorePermit<'static>,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
