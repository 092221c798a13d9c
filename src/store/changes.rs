//! Which key changed what, and when.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::{PgConnection, PgExecutor};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Document, Page, Paging, Result};

#[derive(Debug, Serialize, ToSchema)]
pub struct Change {
    pub id: i64,
    pub time: DateTime<Utc>,
    pub key: Uuid,
    pub key_name: String,
    pub action: String,
    /// The name or id of what was changed.
    pub target: String,
    #[schema(value_type = Object)]
    pub detail: Document,
}

pub async fn record(
    transaction: &mut PgConnection,
    key: Uuid,
    action: &str,
    target: &str,
    detail: serde_json::Value,
) -> Result<()> {
    sqlx::query!(
        "insert into changes (key, action, target, detail) values ($1, $2, $3, $4::text::json)",
        key,
        action,
        target,
        detail.to_string()
    )
    .execute(transaction)
    .await
    .map(drop)
}

/// The newest first.
pub async fn list(db: impl PgExecutor<'_>, paging: Paging<i64>) -> Result<Page<Change>> {
    let changes = sqlx::query_as!(
        Change,
        r#"select c.id, time, key, k.name as key_name, action, target, detail as "detail: _"
        from changes c join keys k on k.id = c.key where c.id < $1 order by c.id desc limit $2"#,
        paging.cursor.unwrap_or(i64::MAX),
        paging.limit.fetched()
    );
    Ok(Page::new(changes.fetch_all(db).await?, paging.limit, |change| change.id))
}

#[derive(Debug, Serialize, ToSchema)]
pub struct PastActivation {
    #[serde(skip)]
    pub id: i64,
    pub time: DateTime<Utc>,
    pub key: Uuid,
    pub key_name: String,
    pub version: i32,
    pub previous: Option<i32>,
    pub comment: Option<String>,
}

/// A policy's activations, the newest first.
pub async fn activations(
    db: impl PgExecutor<'_>,
    policy: &str,
    paging: Paging<i64>,
) -> Result<Page<PastActivation>> {
    let activations = sqlx::query_as!(
        PastActivation,
        r#"select c.id, time, key, k.name as key_name, (detail->>'version')::int as "version!",
            (detail->>'previous')::int as previous, detail->>'comment' as comment
        from changes c join keys k on k.id = c.key
        where target = $1 and action = 'version.activated' and c.id < $2 order by c.id desc limit $3"#,
        policy,
        paging.cursor.unwrap_or(i64::MAX),
        paging.limit.fetched()
    );
    Ok(Page::new(activations.fetch_all(db).await?, paging.limit, |activation| activation.id))
}
