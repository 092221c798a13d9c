//! Users' catalogues, in versions, and suppressions.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Result, json};
use crate::misuse::Suppression;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct StoredCatalogue {
    pub name: String,
    /// From 1, or null for a built-in catalogue.
    pub version: Option<i32>,
    pub attacks: i32,
    /// Left out of lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct StoredSuppression {
    pub id: Uuid,
    #[serde(flatten)]
    #[schema(value_type = Suppression)]
    pub suppression: Json<Suppression>,
    pub created_at: DateTime<Utc>,
    pub created_by: Uuid,
}

/// That version, or else the latest.
pub async fn get(
    db: impl PgExecutor<'_>,
    name: &str,
    version: Option<i32>,
) -> Result<Option<StoredCatalogue>> {
    sqlx::query_as!(
        StoredCatalogue,
        r#"select name, version as "version?", attacks, source as "source?" from catalogues
        where name = $1 and version = coalesce($2, version) order by version desc limit 1"#,
        name,
        version
    )
    .fetch_optional(db)
    .await
}

/// The latest version of each.
pub async fn list(db: impl PgExecutor<'_>) -> Result<Vec<StoredCatalogue>> {
    sqlx::query_as!(StoredCatalogue, r#"select distinct on (name) name, version as "version?", attacks, null::text as source from catalogues order by name, version desc"#).fetch_all(db).await
}

pub async fn insert(transaction: &mut PgConnection, new: &StoredCatalogue, by: Uuid) -> Result<()> {
    sqlx::query!(
        "insert into catalogues (name, version, source, attacks, created_by) values ($1, $2, $3, $4, $5)",
        new.name,
        new.version,
        new.source,
        new.attacks,
        by
    )
    .execute(transaction)
    .await
    .map(drop)
}

pub async fn suppress(
    transaction: &mut PgConnection,
    suppression: &Suppression,
    by: Uuid,
) -> Result<StoredSuppression> {
    sqlx::query_as!(
        StoredSuppression,
        r#"insert into suppressions (id, suppression, created_by) values ($1, $2::text::json, $3)
        returning id, suppression as "suppression: _", created_at, created_by"#,
        Uuid::now_v7(),
        json(suppression)?,
        by
    )
    .fetch_one(transaction)
    .await
}

pub async fn suppressions(db: impl PgExecutor<'_>) -> Result<Vec<StoredSuppression>> {
    sqlx::query_as!(
        StoredSuppression,
        r#"select id, suppression as "suppression: _", created_at, created_by from suppressions order by id"#
    )
    .fetch_all(db)
    .await
}

/// False if there is no such suppression.
pub async fn lift(transaction: &mut PgConnection, id: Uuid) -> Result<bool> {
    Ok(sqlx::query!("delete from suppressions where id = $1", id).execute(transaction).await?.rows_affected()
        > 0)
}
