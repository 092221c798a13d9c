//! Trails and the files that they hold.

use chrono::{DateTime, NaiveDateTime, Utc};
use serde::Serialize;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Page, Paging, Result, json};
use crate::input::trail::{Input, Options};

#[derive(Debug, Serialize, ToSchema)]
pub struct StoredTrail {
    pub id: Uuid,
    /// Of its first file.
    pub name: Option<String>,
    #[schema(value_type = Input)]
    pub input: Json<Input>,
    pub created_at: DateTime<Utc>,
    pub created_by: Uuid,
    #[serde(skip)]
    pub calendar: Option<NaiveDateTime>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct TrailFile {
    #[serde(skip)]
    pub id: Uuid,
    pub name: String,
    /// How it is read.
    #[schema(value_type = Object)]
    pub options: Json<Options>,
    #[serde(skip)]
    pub chunks: i32,
    /// As uploaded.
    pub bytes: i64,
    pub sha256: String,
}

pub async fn create(transaction: &mut PgConnection, id: Uuid, by: Uuid) -> Result<()> {
    sqlx::query!(
        "insert into trails (id, input, created_by) values ($1, $2::text::json, $3)",
        id,
        json(&Input::default())?,
        by
    )
    .execute(transaction)
    .await
    .map(drop)
}

pub async fn get(db: impl PgExecutor<'_>, id: Uuid) -> Result<Option<StoredTrail>> {
    sqlx::query_as!(
        StoredTrail,
        r#"select id, (select name from trail_files where trail = trails.id and position = 1), input as "input: _", created_at, created_by, calendar from trails where id = $1"#,
        id
    )
    .fetch_optional(db)
    .await
}

/// The trail, which nobody else can change or delete until the transaction ends.
pub async fn hold(transaction: &mut PgConnection, id: Uuid) -> Result<Option<StoredTrail>> {
    super::lock(transaction, &format!("trail {id}")).await?;
    get(transaction, id).await
}

/// The newest first.
pub async fn list(db: impl PgExecutor<'_>, paging: Paging<Uuid>) -> Result<Page<StoredTrail>> {
    let trails = sqlx::query_as!(
        StoredTrail,
        r#"select id, (select name from trail_files where trail = trails.id and position = 1), input as "input: _", created_at, created_by, calendar from trails where id < $1 order by id desc limit $2"#,
        paging.cursor.unwrap_or(Uuid::max()),
        paging.limit.fetched()
    );
    Ok(Page::new(trails.fetch_all(db).await?, paging.limit, |trail| trail.id))
}

pub async fn files(db: impl PgExecutor<'_>, trail: Uuid) -> Result<Vec<TrailFile>> {
    sqlx::query_as!(TrailFile, r#"select id, name, options as "options: _", chunks, bytes, sha256 from trail_files where trail = $1 order by position"#, trail).fetch_all(db).await
}

pub async fn add_chunk(transaction: &mut PgConnection, file: Uuid, position: i32, data: &[u8]) -> Result<()> {
    sqlx::query!("insert into trail_chunks values ($1, $2, $3)", file, position, data)
        .execute(transaction)
        .await
        .map(drop)
}

pub async fn chunk(db: impl PgExecutor<'_>, file: Uuid, position: i32) -> Result<Option<Vec<u8>>> {
    sqlx::query_scalar!("select data from trail_chunks where file = $1 and position = $2", file, position)
        .fetch_optional(db)
        .await
}

/// Keeps these source ids, and gives how many of them the trail already had.
pub async fn add_ids(transaction: &mut PgConnection, trail: Uuid, ids: &[i64]) -> Result<u64> {
    let mut known = 0;
    for ids in ids.chunks(100_000) {
        let added = sqlx::query!(
            "insert into trail_ids select $1, unnest($2::bigint[]) on conflict do nothing",
            trail,
            ids
        );
        known += ids.len() as u64 - added.execute(&mut *transaction).await?.rows_affected();
    }
    Ok(known)
}

/// Records a file whose chunks are stored, and the trail as it stands with that file.
pub async fn add_file(transaction: &mut PgConnection, trail: &StoredTrail, file: &TrailFile) -> Result<()> {
    sqlx::query!(
        "with file as (insert into trail_files values ($4, $1, $5, $6, $7::text::json, $8, $9, $10))
        update trails set input = $2::text::json, calendar = $3 where id = $1",
        trail.id,
        json(&trail.input)?,
        trail.calendar,
        file.id,
        trail.input.files as i32,
        file.name,
        json(&file.options)?,
        file.chunks,
        file.bytes,
        file.sha256
    )
    .execute(transaction)
    .await
    .map(drop)
}

/// Also erases the lines that verdicts quote from it.
pub async fn delete(transaction: &mut PgConnection, id: Uuid) -> Result<()> {
    sqlx::query!(
        "with quotes as (update verdicts set evidence = null where audit in (select id from audits where trail = $1)),
            ids as (delete from trail_ids where trail = $1)
        delete from trails where id = $1",
        id
    )
    .execute(transaction)
    .await
    .map(drop)
}
