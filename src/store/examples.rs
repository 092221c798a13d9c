//! Examples and the uploads that brought them. Withdrawing marks rows; nothing is deleted.

use chrono::{DateTime, Utc};
use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use sqlx::{FromRow, PgConnection, PgExecutor, PgPool};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::copy::Rows;
use super::{Document, Limit, Page, Paging, Result, json};
use crate::input::time::Moment;
use crate::policy::{Definition, Example};

#[derive(Debug, Serialize, FromRow, ToSchema)]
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
    pub added_at: DateTime<Utc>,
    /// The key that uploaded it, or gave it as an answer.
    pub added_by: Uuid,
    pub added_by_name: String,
    /// For an answer: its review, and the reviewer's reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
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
    /// The review whose answer it holds.
    pub review: Option<Uuid>,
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
    pub review: Option<Uuid>,
    pub comment: Option<&'a str>,
}

pub async fn add_upload(transaction: &mut PgConnection, new: &NewUpload<'_>, by: Uuid) -> Result<Upload> {
    sqlx::query_as!(
        Upload,
        r#"insert into uploads (id, policy, idempotency_key, digest, summary, created_by, review, comment)
        values ($1, $2, $3, $4, $5::text::json, $6, $7, $8)
        returning id as upload, summary as "summary: _", created_at, created_by, withdrawn_at, review, digest"#,
        new.id,
        new.policy,
        new.idempotency_key,
        new.digest,
        json(new.summary)?,
        by,
        new.review,
        new.comment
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
        r#"select id as upload, summary as "summary: _", created_at, created_by, withdrawn_at, review, digest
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
        r#"select id as upload, summary as "summary: _", created_at, created_by, withdrawn_at, review, digest
        from uploads where policy = $1 and id < $2 order by id desc limit $3"#,
        policy,
        paging.cursor.unwrap_or(Uuid::max()),
        paging.limit.fetched()
    );
    Ok(Page::new(uploads.fetch_all(db).await?, paging.limit, |upload| upload.upload))
}

/// The current examples of the policy `$1`, and then `rest`.
macro_rules! current {
    ($rest:literal) => {
        concat!(
            "select e.id as example, upload, source_id as id, time, band, attributes, u.created_at as added_at,
                u.created_by as added_by, k.name as added_by_name, review, comment
            from current_examples e join uploads u on u.id = upload join keys k on k.id = u.created_by where e.policy = $1 ",
            $rest
        )
    };
}

/// The current examples, the oldest first.
pub async fn list(
    db: impl PgExecutor<'_>,
    policy: &str,
    filter: &ExampleFilter,
) -> Result<Page<StoredExample>> {
    let query = current!(
        "and e.id > $2 and ($3 is null or upload = $3) and ($4 is null or band = $4) order by e.id limit $5"
    );
    let query = sqlx::query_as(query)
        .bind(policy)
        .bind(filter.cursor.unwrap_or(0))
        .bind(filter.upload)
        .bind(&filter.band);
    let examples: Vec<StoredExample> = query.bind(filter.limit.fetched()).fetch_all(db).await?;
    Ok(Page::new(examples, filter.limit, |example| example.example))
}

pub async fn newest(db: impl PgExecutor<'_>, policy: &str, count: i64) -> Result<Vec<StoredExample>> {
    sqlx::query_as(current!("order by e.id desc limit $2")).bind(policy).bind(count).fetch_all(db).await
}

/// All current examples as of one moment, the oldest first.
pub fn all<'a>(pool: &'a PgPool, policy: &'a str) -> BoxStream<'a, Result<StoredExample>> {
    sqlx::query_as(current!("order by e.id")).bind(policy).fetch(pool)
}

/// Adds a review's request as an example. It replaces an earlier answer to the same request.
pub async fn add_answer(
    transaction: &mut PgConnection,
    upload: Uuid,
    review: Uuid,
    band: &str,
) -> Result<()> {
    sqlx::query!(
        "insert into examples (policy, upload, source_id, band, attributes)
        select policy, $1, 'review:' || id, $3, attributes from reviews where id = $2",
        upload,
        review,
        band
    )
    .execute(transaction)
    .await
    .map(drop)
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

/// Which uploads and answers to withdraw.
#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Recall {
    /// The key that made them.
    pub key: Uuid,
    /// Only those from this time on.
    #[param(value_type = Option<DateTime<Utc>>)]
    pub from: Option<Moment>,
}

pub async fn uploads_by(db: impl PgExecutor<'_>, policy: &str, which: &Recall) -> Result<Vec<Uuid>> {
    sqlx::query_scalar!(
        "select id from uploads where policy = $1 and created_by = $2 and created_at >= coalesce($3, created_at)",
        policy, which.key, which.from.map(|from| from.0)
    )
    .fetch_all(db)
    .await
}

/// How many examples it withdrew, or `None` if there is no such upload.
pub async fn withdraw_uploads(
    transaction: &mut PgConnection,
    policy: &str,
    uploads: &[Uuid],
) -> Result<Option<i64>> {
    let counts = sqlx::query_scalar!(
        r#"with withdrawn as (
            update examples set withdrawn_at = now() where policy = $1 and upload = any($2) and withdrawn_at is null returning id
        )
        update uploads set withdrawn_at = coalesce(withdrawn_at, now()) where policy = $1 and id = any($2)
        returning (select count(*) from withdrawn) as "count!""#,
        policy,
        uploads
    );
    Ok(counts.fetch_all(transaction).await?.pop())
}

pub struct Replaced {
    pub example: i64,
    pub band: String,
    pub attributes: Document,
    pub by: i64,
}

/// The newest examples that a current one with their id gave another band.
pub async fn replaced(db: impl PgExecutor<'_>, policy: &str, count: i64) -> Result<Vec<Replaced>> {
    sqlx::query_as!(
        Replaced,
        r#"select old.id as example, old.band, old.attributes as "attributes: _", new.id as "by!"
        from examples old join current_examples new using (policy, source_id)
        where policy = $1 and old.id < new.id and old.band <> new.band and old.withdrawn_at is null order by old.id desc limit $2"#,
        policy, count
    )
    .fetch_all(db)
    .await
}
