//! Webhooks, and the outbox of their deliveries.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgExecutor};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Document, Page, Paging, Result};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Deserialize, ToSchema, strum::IntoStaticStr, strum::VariantArray,
)]
#[schema(as = WebhookEvent)]
pub enum Event {
    #[serde(rename = "review.opened")]
    #[strum(serialize = "review.opened")]
    ReviewOpened,
    #[serde(rename = "review.answered")]
    #[strum(serialize = "review.answered")]
    ReviewAnswered,
    #[serde(rename = "candidate.created")]
    #[strum(serialize = "candidate.created")]
    CandidateCreated,
    #[serde(rename = "verdict.found")]
    #[strum(serialize = "verdict.found")]
    VerdictFound,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct Webhook {
    pub id: Uuid,
    pub url: String,
    #[schema(value_type = Vec<Event>)]
    pub events: Vec<String>,
    #[serde(skip)]
    pub secret: Vec<u8>,
    pub created_at: DateTime<Utc>,
    pub created_by: Uuid,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Delivery {
    pub id: i64,
    pub event: String,
    #[schema(value_type = Object)]
    pub data: Document,
    pub created_at: DateTime<Utc>,
    pub attempts: i32,
    /// The next attempt. Null once it is delivered or given up.
    pub due: Option<DateTime<Utc>>,
    pub delivered_at: Option<DateTime<Utc>>,
    /// Why the last attempt failed.
    pub error: Option<String>,
}

pub async fn insert(transaction: &mut PgConnection, new: &Webhook) -> Result<()> {
    sqlx::query!(
        "insert into webhooks values ($1, $2, $3, $4, $5, $6)",
        new.id,
        new.url,
        &new.events,
        new.secret,
        new.created_at,
        new.created_by
    )
    .execute(transaction)
    .await
    .map(drop)
}

pub async fn list(db: impl PgExecutor<'_>) -> Result<Vec<Webhook>> {
    sqlx::query_as!(Webhook, "select * from webhooks order by id").fetch_all(db).await
}

/// False if there is no such webhook.
pub async fn delete(transaction: &mut PgConnection, id: Uuid) -> Result<bool> {
    Ok(sqlx::query!("delete from webhooks where id = $1", id).execute(transaction).await?.rows_affected() > 0)
}

/// Queues each notice for every webhook that wants it. They are sent only if the transaction commits.
pub async fn announce(
    transaction: &mut PgConnection,
    event: Event,
    notices: &[serde_json::Value],
) -> Result<()> {
    if notices.is_empty() {
        return Ok(());
    }
    sqlx::query!(
        "with wanting as (select id from webhooks where $1 = any(events) for key share)
        insert into deliveries (webhook, event, data) select id, $1, data::json from wanting, unnest($2::text[]) data",
        <&str>::from(event),
        &notices.iter().map(ToString::to_string).collect::<Vec<_>>()
    )
    .execute(transaction)
    .await
    .map(drop)
}

/// The newest first.
pub async fn deliveries(
    db: impl PgExecutor<'_>,
    webhook: Uuid,
    paging: Paging<i64>,
) -> Result<Page<Delivery>> {
    let deliveries = sqlx::query_as!(
        Delivery,
        r#"select id, event, data as "data: _", created_at, attempts, due, delivered_at, error
        from deliveries where webhook = $1 and id < $2 order by id desc limit $3"#,
        webhook,
        paging.cursor.unwrap_or(i64::MAX),
        paging.limit.fetched()
    );
    Ok(Page::new(deliveries.fetch_all(db).await?, paging.limit, |delivery| delivery.id))
}

/// Takes some due deliveries. If their outcome is never told, they are due again in 30 seconds.
pub async fn claim(db: impl PgExecutor<'_>, webhook: Uuid, count: i64) -> Result<Vec<Delivery>> {
    sqlx::query_as!(
        Delivery,
        r#"update deliveries set attempts = attempts + 1, due = now() + interval '30 seconds'
        where id = any(array(select id from deliveries where webhook = $1 and due <= now() order by due limit $2 for update skip locked))
        returning id, event, data as "data: _", created_at, attempts, due, delivered_at, error"#,
        webhook, count
    )
    .fetch_all(db)
    .await
}

/// Records an attempt. `again` is the seconds until the next, if there is to be one.
pub async fn settle(db: impl PgExecutor<'_>, id: i64, error: Option<&str>, again: Option<f64>) -> Result<()> {
    sqlx::query!(
        "update deliveries set error = $2, due = now() + $3 * interval '1 second', delivered_at = case when $2::text is null then now() end
        where id = $1",
        id, error, again
    )
    .execute(db)
    .await
    .map(drop)
}
