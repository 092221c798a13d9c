//! Jobs as users see them. Only their ids travel through the queue.

use chrono::{DateTime, Utc};
use graphile_worker::{JobSpec, WorkerUtils};
use serde::Serialize;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor, PgPool};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Document, Page, Paging, Result, json};

pub const QUEUE_SCHEMA: &str = "graphile_worker";
/// The queue's name for the one task, which is to run a job.
pub const TASK: &str = "job";

#[derive(Debug, Serialize, ToSchema)]
pub struct Job {
    pub id: Uuid,
    pub kind: String,
    #[schema(value_type = Object)]
    pub request: Document,
    /// `queued`, `running`, `succeeded`, `failed` or `cancelled`.
    pub state: String,
    /// From 0 to 1.
    pub progress: f64,
    /// For an inference: pairs of progress and the lowest cost so far.
    #[schema(value_type = Vec<Vec<f64>>)]
    pub curve: Json<Vec<[f64; 2]>>,
    #[schema(value_type = Option<Object>)]
    pub result: Option<Document>,
    pub error: Option<String>,
    pub created_at: DateTime<Utc>,
    pub created_by: Uuid,
    pub finished_at: Option<DateTime<Utc>>,
}

/// One go at a job. Only the latest can write to it, and only while the job is running.
#[derive(Debug)]
pub struct Attempt {
    pub job: Uuid,
    pub id: Uuid,
    pub number: i32,
    pub request: Document,
    pub created_by: Uuid,
}

pub fn queue(pool: &PgPool) -> WorkerUtils {
    WorkerUtils::new(pool.clone(), QUEUE_SCHEMA)
}

async fn enqueue(pool: &PgPool, transaction: &mut PgConnection, id: Uuid) -> Result<()> {
    let added = queue(pool)
        .with_executor(transaction)
        .add_raw_job(TASK, serde_json::json!({ "id": id }), JobSpec::default())
        .await;
    added.map(drop).map_err(|error| sqlx::Error::Io(std::io::Error::other(error)))
}

pub async fn insert(
    pool: &PgPool,
    transaction: &mut PgConnection,
    kind: &str,
    request: &impl Serialize,
    by: Uuid,
) -> Result<Uuid> {
    let id = Uuid::now_v7();
    sqlx::query!(
        "insert into jobs (id, kind, request, created_by) values ($1, $2, $3::text::json, $4)",
        id,
        kind,
        json(request)?,
        by
    )
    .execute(&mut *transaction)
    .await?;
    enqueue(pool, transaction, id).await?;
    Ok(id)
}

/// The newest first, from the id `from` down.
async fn newest(db: impl PgExecutor<'_>, from: Uuid, kinds: &[&str], count: i64) -> Result<Vec<Job>> {
    sqlx::query_as!(
        Job,
        r#"select id, kind, request as "request: _", state, progress, curve as "curve: _", result as "result: _", error, created_at, created_by, finished_at
        from jobs where id <= $1 and kind = any($2) order by id desc limit $3"#,
        from, kinds as _, count
    )
    .fetch_all(db)
    .await
}

pub async fn get(db: impl PgExecutor<'_>, id: Uuid, kinds: &[&str]) -> Result<Option<Job>> {
    Ok(newest(db, id, kinds, 1).await?.pop().filter(|job| job.id == id))
}

pub async fn list(db: impl PgExecutor<'_>, kinds: &[&str], paging: Paging<Uuid>) -> Result<Page<Job>> {
    Ok(Page::new(
        newest(db, paging.below_cursor(), kinds, paging.limit.fetched()).await?,
        paging.limit,
        |job| job.id,
    ))
}

/// Those of the last week, the newest first.
pub async fn failed(db: impl PgExecutor<'_>, kinds: &[&str]) -> Result<Vec<Job>> {
    sqlx::query_as!(
        Job,
        r#"select id, kind, request as "request: _", state, progress, curve as "curve: _", result as "result: _", error, created_at, created_by, finished_at
        from jobs where id > first_id(now() - interval '7 days') and state = 'failed' and kind = any($1) order by id desc limit 1000"#,
        kinds as _
    )
    .fetch_all(db)
    .await
}

/// How many jobs are in each state.
pub async fn counts(db: impl PgExecutor<'_>) -> Result<Vec<(String, i64)>> {
    let counts =
        "select state, count(id) from unnest('{queued, running, succeeded, failed, cancelled}'::text[]) state
        left join jobs using (state) group by state";
    sqlx::query_as(counts).fetch_all(db).await
}

pub async fn latest_replay(db: impl PgExecutor<'_>, policy: &str, version: i32) -> Result<Option<Uuid>> {
    sqlx::query_scalar!(
        "select id from jobs where kind = 'replay' and request->>'policy' = $1 and request->>'version' = $2 order by id desc limit 1",
        policy, version.to_string()
    )
    .fetch_optional(db)
    .await
}

/// False if the job had already ended.
pub async fn cancel(transaction: &mut PgConnection, id: Uuid) -> Result<bool> {
    let cancelled = sqlx::query!(
        "update jobs set state = 'cancelled', finished_at = now() where id = $1 and finished_at is null",
        id
    );
    Ok(cancelled.execute(transaction).await?.rows_affected() > 0)
}

/// `None` if the job has ended.
pub async fn begin(db: impl PgExecutor<'_>, job: Uuid) -> Result<Option<Attempt>> {
    sqlx::query_as!(
        Attempt,
        r#"update jobs set state = 'running', progress = 0, attempt = $2, attempts = attempts + 1
        where id = $1 and finished_at is null
        returning id as job, attempt as "id!", attempts as number, request as "request: _", created_by"#,
        job,
        Uuid::now_v7()
    )
    .fetch_optional(db)
    .await
}

impl Attempt {
    /// False if the job was cancelled or handed to another. In a transaction, this holds the job.
    pub async fn report(&self, db: impl PgExecutor<'_>, progress: f64) -> Result<bool> {
        let reported = sqlx::query!(
            "update jobs set progress = $3 where id = $1 and attempt = $2 and state = 'running'",
            self.job,
            self.id,
            progress
        );
        Ok(reported.execute(db).await?.rows_affected() > 0)
    }

    pub async fn draw(&self, db: impl PgExecutor<'_>, curve: &[[f64; 2]]) -> Result<()> {
        sqlx::query!(
            "update jobs set curve = $3::text::json where id = $1 and attempt = $2",
            self.job,
            self.id,
            json(&curve)?
        )
        .execute(db)
        .await
        .map(drop)
    }

    pub async fn end(
        &self,
        db: impl PgExecutor<'_>,
        outcome: std::result::Result<serde_json::Value, String>,
    ) -> Result<()> {
        sqlx::query!(
            "update jobs set state = case when $4::text is null then 'succeeded' else 'failed' end,
                result = $3::text::json, error = $4, finished_at = now()
            where id = $1 and attempt = $2 and state = 'running'",
            self.job,
            self.id,
            outcome.as_ref().ok().map(ToString::to_string),
            outcome.as_ref().err().map(|error| error.replace('\0', "\u{fffd}"))
        )
        .execute(db)
        .await
        .map(drop)
    }

    /// Puts the job back in the queue, without counting this attempt against it.
    pub async fn give_back(&self, pool: &PgPool) -> Result<()> {
        let mut transaction = pool.begin().await?;
        let queued = sqlx::query!(
            "update jobs set state = 'queued', progress = 0, attempts = attempts - 1 where id = $1 and attempt = $2 and state = 'running'",
            self.job,
            self.id
        );
        if queued.execute(&mut *transaction).await?.rows_affected() > 0 {
            enqueue(pool, &mut transaction, self.job).await?;
        }
        transaction.commit().await
    }
}
