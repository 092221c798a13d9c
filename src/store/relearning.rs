//! Which policies wait to be learned again.

use sqlx::{PgConnection, PgExecutor};
use uuid::Uuid;

use super::Result;

/// A steady stream of examples puts learning off for at most this many quiet times.
const PATIENCE: f64 = 12.0;

pub struct Due {
    pub policy: String,
    /// The key that last changed its examples.
    pub key: Uuid,
}

/// Asks for an inference once the examples have been left alone for `quiet` seconds.
pub async fn ask(transaction: &mut PgConnection, policy: &str, quiet: f64, by: Uuid) -> Result<()> {
    sqlx::query!(
        "insert into relearning as r (policy, due, key) values ($1, clock_timestamp() + $2 * interval '1 second', $3)
        on conflict (policy) do update set due = least(excluded.due, r.first + $4 * interval '1 second'), key = $3, mark = excluded.mark",
        policy, quiet, by, quiet * PATIENCE
    )
    .execute(transaction)
    .await
    .map(drop)
}

/// The mark of a policy's latest request, to be taken before its examples are read.
pub async fn mark(db: impl PgExecutor<'_>, policy: &str) -> Result<Option<Uuid>> {
    sqlx::query_scalar!("select mark from relearning where policy = $1", policy).fetch_optional(db).await
}

/// Ends the wait, unless the examples have changed again since `mark`.
pub async fn clear(db: impl PgExecutor<'_>, mark: Option<Uuid>) -> Result<()> {
    sqlx::query!("delete from relearning where mark = $1", mark).execute(db).await.map(drop)
}

/// Takes the policies that are due and have no inference under way.
pub async fn take(transaction: &mut PgConnection) -> Result<Vec<Due>> {
    super::lock(transaction, "relearning").await?;
    sqlx::query_as!(
        Due,
        "delete from relearning r where due <= now()
            and not exists (select from jobs where kind = 'inference' and finished_at is null and request->>'policy' = r.policy)
        returning policy, key"
    )
    .fetch_all(transaction)
    .await
}
