//! Examples and the uploads that brought them. Withdrawing marks rows; nothing is deleted.

use chrono::{DateTime, Utc};
use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor, PgPool};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::copy::Rows;
use super::{Document, Limit, Page, Paging, Result, json};
use crate::policy::{Definition, Example};

#[derive(Debug, Serialize, ToSchema)]
pub struct StoredExample {
    /// Its number in the service.
    pub example: i64,
    pub upload: Uuid,
    /// The id that its source gave it.
    pub id: Option<String>,
    pub time: Option<DateTime<Utc>>,
    pub band: String,
    #[schema(value_type = Object)]
    pub attributes: Document,
}

/// What became of an upload's rows.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct UploadSummary {
    pub added: usize,
    /// Rows whose word the definition's `table.map` skips.
    pub skipped: usize,
    /// Earlier examples, in this file or another, that one with the same id replaced.
    pub replaced: usize,
    pub ignored_columns: Vec<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Upload {
    pub upload: Uuid,
    #[serde(flatten)]
    #[schema(value_type = UploadSummary)]
    pub summary: Json<UploadSummary>,
    pub created_at: DateTime<Utc>,
    pub created_by: Uuid,
    pub withdrawn_at: Option<DateTime<Utc>>,
    #[serde(skip)]
    pub digest: Vec<u8>,
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ExampleFilter {
    pub upload: Option<Uuid>,
    /// A band's name.
    pub band: Option<String>,
    #[param(value_type = Option<String>)]
    pub cursor: Option<i64>,
    #[serde(default)]
    #[param(value_type = Option<u16>, minimum = 1, maximum = 1000)]
    pub limit: Limit,
}

/// An upload's examples, ready to be copied in.
pub fn encode(policy: &str, upload: Uuid, examples: &[Example], definition: &Definition) -> Result<Rows> {
    let mut rows = Rows::default();
    for example in examples {
        rows.row(6).text(policy).uuid(upload).text(example.id.as_deref()).time(example.time);
        rows.text(definition.bands[example.band].name.as_str()).json(&example.attributes(definition))?;
    }
    Ok(rows)
}

pub async fn copy(transaction: &mut PgConnection, rows: &Rows) -> Result<()> {
    rows.copy(
        transaction,
        "copy examples (policy, upload, source_id, time, band, attributes) from stdin (format binary)",
    )
    .await
}

/// How many of these source ids belong to current examples.
pub async fn known(transaction: &mut PgConnection, policy: &str, ids: &[String]) -> Result<i64> {
    sqlx::query_scalar!(
        r#"select count(distinct source_id) as "count!" from examples
        where policy = $1 and withdrawn_at is null and source_id in (select unnest($2::text[]))"#,
        policy,
        ids
    )
    .fetch_one(transaction)
    .await
}

pub struct NewUpload<'a> {
    pub id: Uuid,
    pub policy: &'a str,
    pub idempotency_key: Option<&'a str>,
    pub digest: &'a [u8],
    pub summary: &'a UploadSummary,
}

pub async fn add_upload(transaction: &mut PgConnection, new: &NewUpload<'_>, by: Uuid) -> Result<Upload> {
    sqlx::query_as!(
        Upload,
        r#"insert into uploads (id, policy, idempotency_key, digest, summary, created_by)
        values ($1, $2, $3, $4, $5::text::json, $6)
        returning id as upload, summary as "summary: _", created_at, created_by, withdrawn_at, digest"#,
        new.id,
        new.policy,
        new.idempotency_key,
        new.digest,
        json(new.summary)?,
        by
    )
    .fetch_one(transaction)
    .await
}

pub async fn upload_with_key(
    transaction: &mut PgConnection,
    policy: &str,
    key: Option<&str>,
) -> Result<Option<Upload>> {
    sqlx::query_as!(
        Upload,
        r#"select id as upload, summary as "summary: _", created_at, created_by, withdrawn_at, digest
        from uploads where policy = $1 and idempotency_key = $2"#,
        policy,
        key
    )
    .fetch_optional(transaction)
    .await
}

/// The newest first.
pub async fn uploads(db: impl PgExecutor<'_>, policy: &str, paging: Paging<Uuid>) -> Result<Page<Upload>> {
    let uploads = sqlx::query_as!(
        Upload,
        r#"select id as upload, summary as "summary: _", created_at, created_by, withdrawn_at, digest
        from uploads where policy = $1 and id < $2 order by id desc limit $3"#,
        policy,
        paging.cursor.unwrap_or(Uuid::max()),
        paging.limit.fetched()
    );
    Ok(Page::new(uploads.fetch_all(db).await?, paging.limit, |upload| upload.upload))
}

/// The current examples, the oldest first.
pub async fn list(
    db: impl PgExecutor<'_>,
    policy: &str,
    filter: &ExampleFilter,
) -> Result<Page<StoredExample>> {
    let examples = sqlx::query_as!(
        StoredExample,
        r#"select id as "example!", upload as "upload!", source_id as id, time, band as "band!", attributes as "attributes!: _"
        from current_examples e
        where policy = $1 and e.id > $2 and ($3::uuid is null or upload = $3) and ($4::text is null or band = $4)
        order by e.id limit $5"#,
        policy,
        filter.cursor.unwrap_or(0),
        filter.upload,
        filter.band,
        filter.limit.fetched()
    );
    Ok(Page::new(examples.fetch_all(db).await?, filter.limit, |example| example.example))
}

/// All current examples as of one moment, the oldest first.
pub fn all<'a>(pool: &'a PgPool, policy: &'a str) -> BoxStream<'a, Result<StoredExample>> {
    sqlx::query_as!(
        StoredExample,
        r#"select id as "example!", upload as "upload!", source_id as id, time, band as "band!", attributes as "attributes!: _"
        from current_examples e where policy = $1 order by e.id"#,
        policy
    )
    .fetch(pool)
}

/// Withdraws an example and the ones that it replaced. False if there is no such example.
pub async fn withdraw(transaction: &mut PgConnection, policy: &str, example: i64) -> Result<bool> {
    let withdrawn = sqlx::query!(
        "update examples set withdrawn_at = coalesce(withdrawn_at, now())
        where policy = $1 and (id = $2 or id < $2 and source_id = (select source_id from examples where policy = $1 and id = $2))",
        policy, example
    );
    Ok(withdrawn.execute(transaction).await?.rows_affected() > 0)
}

/// How many examples it withdrew, or `None` if there is no such upload.
pub async fn withdraw_upload(
    transaction: &mut PgConnection,
    policy: &str,
    upload: Uuid,
) -> Result<Option<i64>> {
    sqlx::query_scalar!(
        r#"with withdrawn as (
            update examples set withdrawn_at = now() where policy = $1 and upload = $2 and withdrawn_at is null returning id
        )
        update uploads set withdrawn_at = coalesce(withdrawn_at, now()) where policy = $1 and id = $2
        returning (select count(*) from withdrawn) as "count!""#,
        policy, upload
    )
    .fetch_optional(transaction)
    .await
}
