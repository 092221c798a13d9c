//! What the console keeps between pages: sessions, and spreadsheets on their way to a policy.

use sqlx::{PgConnection, PgExecutor};
use uuid::Uuid;

use super::Result;

pub struct Session {
    pub key: Uuid,
    pub name: String,
    pub roles: Vec<String>,
}

/// Also clears away what has expired.
pub async fn begin(transaction: &mut PgConnection, hash: &[u8], key: Uuid, seconds: f64) -> Result<()> {
    sqlx::query!(
        "with old as (delete from sessions where expires_at < now()),
            stale as (delete from staged_files where created_at < now() - interval '1 day')
        insert into sessions values ($1, $2, now() + $3 * interval '1 second')",
        hash,
        key,
        seconds
    )
    .execute(transaction)
    .await
    .map(drop)
}

pub async fn get(db: impl PgExecutor<'_>, hash: &[u8]) -> Result<Option<Session>> {
    sqlx::query_as!(
        Session,
        "select key, name, roles from sessions s join keys on id = key where s.hash = $1 and expires_at > now() and revoked_at is null",
        hash
    )
    .fetch_optional(db)
    .await
}

pub async fn end(db: impl PgExecutor<'_>, hash: &[u8]) -> Result<()> {
    sqlx::query!("delete from sessions where hash = $1", hash).execute(db).await.map(drop)
}

pub async fn stage(db: impl PgExecutor<'_>, key: Uuid, data: &[u8]) -> Result<Uuid> {
    sqlx::query_scalar!(
        "insert into staged_files values ($1, $2, $3) returning id",
        Uuid::now_v7(),
        key,
        data
    )
    .fetch_one(db)
    .await
}

pub async fn staged(db: impl PgExecutor<'_>, id: Uuid, key: Uuid) -> Result<Option<Vec<u8>>> {
    sqlx::query_scalar!("select data from staged_files where id = $1 and key = $2", id, key)
        .fetch_optional(db)
        .await
}

pub async fn unstage(db: impl PgExecutor<'_>, id: Uuid) -> Result<()> {
    sqlx::query!("delete from staged_files where id = $1", id).execute(db).await.map(drop)
}
