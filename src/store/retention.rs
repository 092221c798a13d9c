//! Deleting what is older than a setting allows.

use sqlx::PgExecutor;
use uuid::Uuid;

use super::Result;

/// Deletes some decisions older than `days`, and says how many.
pub async fn drop_decisions(db: impl PgExecutor<'_>, days: f64) -> Result<u64> {
    let deleted = sqlx::query!(
        "with old as (select id from decisions where id < first_id(now() - $1 * interval '1 day') order by id limit 20000)
        delete from decisions where id <= (select id from old order by id desc limit 1)",
        days
    );
    Ok(deleted.execute(db).await?.rows_affected())
}

/// A trail whose newest file was uploaded over `days` ago.
pub async fn old_trail(db: impl PgExecutor<'_>, days: f64) -> Result<Option<Uuid>> {
    sqlx::query_scalar!(
        "select id from trails t where id < first_id(now() - $1 * interval '1 day')
            and not exists (select from trail_files where trail = t.id and id >= first_id(now() - $1 * interval '1 day'))
        order by id limit 1",
        days
    )
    .fetch_optional(db)
    .await
}
