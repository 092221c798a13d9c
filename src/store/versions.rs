//! Versions, which never change once stored.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Document, Page, Paging, Result, json};
use crate::evolve::Report;
use crate::policy::Definition;
use crate::policy::syntax::Size;

#[derive(Debug, Serialize, ToSchema)]
pub struct Version {
    pub version: i32,
    pub active: bool,
    pub source: String,
    #[schema(value_type = Size)]
    pub size: Json<Size>,
    /// The definition that it was made under, and its revision.
    #[schema(value_type = Definition)]
    pub definition: Json<Definition>,
    pub revision: i32,
    /// Null for a typed version.
    #[schema(value_type = Option<Report>)]
    pub report: Option<Document>,
    pub created_at: DateTime<Utc>,
    pub created_by: Uuid,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct VersionSummary {
    pub version: i32,
    pub active: bool,
    pub learned: bool,
    #[schema(value_type = Size)]
    pub size: Json<Size>,
    pub revision: i32,
    pub created_at: DateTime<Utc>,
    pub created_by: Uuid,
}

/// What deciding with a version needs.
pub struct Text {
    pub source: String,
    pub definition: Json<Definition>,
}

pub struct NewVersion<'a> {
    pub policy: &'a str,
    pub revision: i32,
    pub source: &'a str,
    pub size: Size,
    pub report: Option<&'a Report>,
}

/// Stores it under the next number. The caller holds the policy.
pub async fn insert(transaction: &mut PgConnection, new: &NewVersion<'_>, by: Uuid) -> Result<i32> {
    sqlx::query_scalar!(
        "insert into versions (policy, version, revision, source, size, report, created_by)
        select $1, coalesce(max(version), 0) + 1, $2, $3, $4::text::json, $5::text::json, $6
        from versions where policy = $1 returning version",
        new.policy,
        new.revision,
        new.source,
        json(&new.size)?,
        new.report.map(json).transpose()?,
        by
    )
    .fetch_one(transaction)
    .await
}

pub async fn get(db: impl PgExecutor<'_>, policy: &str, version: i32) -> Result<Option<Version>> {
    sqlx::query_as!(
        Version,
        r#"select version, active is not distinct from version as "active!", source, size as "size: _",
            definition as "definition: _", v.revision, report as "report: _", v.created_at, v.created_by
        from versions v join definitions using (policy, revision) join policies on name = policy
        where policy = $1 and version = $2"#,
        policy,
        version
    )
    .fetch_optional(db)
    .await
}

pub async fn text(db: impl PgExecutor<'_>, policy: &str, version: i32) -> Result<Option<Text>> {
    sqlx::query_as!(
        Text,
        r#"select source, definition as "definition: _"
        from versions join definitions using (policy, revision) where policy = $1 and version = $2"#,
        policy,
        version
    )
    .fetch_optional(db)
    .await
}

/// The newest first.
pub async fn list(
    db: impl PgExecutor<'_>,
    policy: &str,
    paging: Paging<i32>,
) -> Result<Page<VersionSummary>> {
    let versions = sqlx::query_as!(
        VersionSummary,
        r#"select version, active is not distinct from version as "active!", report is not null as "learned!",
            size as "size: _", v.revision, created_at, created_by
        from versions v join policies on name = policy
        where policy = $1 and version < $2 order by version desc limit $3"#,
        policy,
        paging.cursor.unwrap_or(i32::MAX),
        paging.limit.fetched()
    );
    Ok(Page::new(versions.fetch_all(db).await?, paging.limit, |version| version.version))
}

/// The active version's number and text, and the number of the newest example that it was learned from.
pub async fn active(db: impl PgExecutor<'_>, policy: &str) -> Result<Option<(i32, String, u64)>> {
    let active = sqlx::query!(
        "select version, source, (report #>> '{lessons, through}')::bigint as through
        from versions join policies on (name, active) = (policy, version) where policy = $1",
        policy
    );
    Ok(active.fetch_optional(db).await?.map(|own| (own.version, own.source, own.through.unwrap_or(0) as u64)))
}

/// How many of the examples that a version was learned from have been withdrawn since.
pub async fn withdrawn_examples(db: impl PgExecutor<'_>, policy: &str, version: i32) -> Result<i64> {
    sqlx::query_scalar!(
        r#"with own as materialized (
            select (report #>> '{lessons, through}')::bigint as through, (report #>> '{lessons, as_of}')::timestamptz as as_of
            from versions where policy = $1 and version = $2
        )
        select count(*) as "count!" from examples, own where policy = $1 and id <= through and withdrawn_at > as_of"#,
        policy, version
    )
    .fetch_one(db)
    .await
}

/// Each policy's newest version, if it has never been active.
pub async fn waiting(db: impl PgExecutor<'_>) -> Result<Vec<(String, i32)>> {
    let waiting = sqlx::query!(
        r#"select name, version as "version!" from policies, lateral (select max(version) as version from versions where policy = name) newest
        where version is not null and not exists (
            select from changes where target = name and action = 'version.activated' and detail->>'version' = version::text
        ) order by name"#
    );
    Ok(waiting.fetch_all(db).await?.into_iter().map(|own| (own.name, own.version)).collect())
}
