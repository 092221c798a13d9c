//! Keys, of which only the hashes are kept.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::{PgConnection, PgExecutor};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Page, Paging, Result};

#[derive(Debug, Serialize, ToSchema)]
pub struct Key {
    pub id: Uuid,
    pub name: String,
    pub roles: Vec<String>,
    pub created_at: DateTime<Utc>,
    /// Null for a bootstrap key.
    pub created_by: Option<Uuid>,
    pub revoked_at: Option<DateTime<Utc>>,
    pub revoked_by: Option<Uuid>,
}

pub struct Usable {
    pub id: Uuid,
    pub hash: Vec<u8>,
    pub roles: Vec<String>,
}

/// A key that no key made is a bootstrap key.
pub async fn insert(
    db: impl PgExecutor<'_>,
    name: &str,
    roles: &[String],
    hash: &[u8],
    by: Option<Uuid>,
) -> Result<Uuid> {
    sqlx::query_scalar!(
        "insert into keys (id, name, roles, hash, created_by, bootstrap) values ($1, $2, $3, $4, $5, $5::uuid is null) returning id",
        Uuid::now_v7(), name, roles, hash, by
    )
    .fetch_one(db)
    .await
}

pub async fn usable(db: impl PgExecutor<'_>) -> Result<Vec<Usable>> {
    sqlx::query_as!(Usable, "select id, hash, roles from keys where revoked_at is null order by id")
        .fetch_all(db)
        .await
}

pub async fn list(db: impl PgExecutor<'_>, paging: Paging<Uuid>) -> Result<Page<Key>> {
    let keys = sqlx::query_as!(
        Key,
        "select id, name, roles, created_at, created_by, revoked_at, revoked_by from keys where id > $1 order by id limit $2",
        paging.cursor.unwrap_or(Uuid::nil()),
        paging.limit.fetched()
    );
    Ok(Page::new(keys.fetch_all(db).await?, paging.limit, |key| key.id))
}

/// Whether this call revoked it, or `None` if there is no such key.
pub async fn revoke(transaction: &mut PgConnection, id: Uuid, by: Uuid) -> Result<Option<bool>> {
    sqlx::query_scalar!(
        r#"with revoked as (update keys set revoked_at = now(), revoked_by = $2 where id = $1 and revoked_by is null returning id)
        select exists (select from revoked) as "now!" from keys where id = $1"#,
        id, by
    )
    .fetch_optional(transaction)
    .await
}

/// Whether a person revoked the key with this hash, or `None` if there is no such key.
pub async fn is_banned(transaction: &mut PgConnection, hash: &[u8]) -> Result<Option<bool>> {
    sqlx::query_scalar!(r#"select revoked_by is not null as "banned!" from keys where hash = $1"#, hash)
        .fetch_optional(transaction)
        .await
}

/// Makes the key with this hash the only bootstrap key that works. Gives its id, and those that it replaced.
pub async fn keep_only_bootstrap(transaction: &mut PgConnection, hash: &[u8]) -> Result<(Uuid, Vec<Uuid>)> {
    let swap = sqlx::query!(
        r#"with replaced as (update keys set revoked_at = now() where bootstrap and revoked_at is null and hash <> $1 returning id)
        update keys set revoked_at = null where hash = $1 returning id, array(select id from replaced) as "replaced!""#,
        hash
    );
    swap.fetch_one(transaction).await.map(|own| (own.id, own.replaced))
}
