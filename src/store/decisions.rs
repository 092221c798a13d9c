//! The decision log.

use chrono::{DateTime, Utc};
use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};
use sqlx::{Connection, FromRow, PgConnection, PgExecutor, PgPool, QueryBuilder};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::copy::Rows;
use super::{Document, Limit, Page, Result};
use crate::input::time::Moment;
use crate::policy::{Effect, Reason, Request, Ruling};

/// An index entry has a limited size, so only this much of a subject is searchable.
const SUBJECT_BYTES: usize = 512;

pub struct Record<'a> {
    pub id: Uuid,
    pub policy: &'a str,
    pub version: Option<i32>,
    pub revision: i32,
    pub key: Uuid,
    pub reference: Option<&'a str>,
    pub request: &'a Request<'a>,
    /// The request as JSON.
    pub attributes: &'a [u8],
    pub ruling: &'a Ruling<'a>,
    pub review: Option<Uuid>,
}

#[derive(Debug, Serialize, FromRow, ToSchema)]
pub struct LoggedDecision {
    pub id: Uuid,
    pub time: DateTime<Utc>,
    pub policy: String,
    pub version: Option<i32>,
    /// Of the definition whose guardrails applied.
    pub revision: i32,
    /// The key that asked.
    pub key: Uuid,
    pub subject: Option<String>,
    pub reference: Option<String>,
    pub band: i32,
    pub band_name: String,
    #[schema(value_type = Effect)]
    pub effect: String,
    #[schema(value_type = Vec<String>)]
    pub mitigations: Document,
    #[schema(value_type = Reason)]
    pub reason: String,
    pub score: f64,
    pub detail: Option<String>,
    /// The review that it asked for.
    pub review: Option<Uuid>,
    /// As evaluated: declared attributes and identities only.
    #[schema(value_type = Object)]
    pub attributes: Document,
    #[serde(skip)]
    pub rule: Option<i32>,
    #[serde(skip)]
    pub guardrail: Option<i32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DecisionFilter {
    pub policy: Option<String>,
    /// The value of `subject.id`.
    pub subject: Option<String>,
    /// A band's name or number.
    pub band: Option<String>,
    #[param(inline)]
    pub effect: Option<Effect>,
    #[param(inline)]
    pub reason: Option<Reason>,
    pub version: Option<i32>,
    pub reference: Option<String>,
    /// From this time on.
    #[serde(alias = "since")]
    #[param(value_type = Option<DateTime<Utc>>)]
    pub from: Option<Moment>,
    /// Before this time.
    #[serde(alias = "until")]
    #[param(value_type = Option<DateTime<Utc>>)]
    pub to: Option<Moment>,
    pub cursor: Option<Uuid>,
    #[serde(default, skip_serializing)]
    #[param(value_type = Option<u16>, minimum = 1, maximum = 1000)]
    pub limit: Limit,
    #[serde(skip)]
    pub oldest_first: bool,
}

fn searchable(subject: &str) -> &str {
    &subject[..subject.floor_char_boundary(SUBJECT_BYTES)]
}

impl Record<'_> {
    /// Adds the fields in the table's order.
    pub fn encode(&self, rows: &mut Rows) -> Result<()> {
        let Self { request, ruling, .. } = self;
        let (seconds, nanoseconds) = self.id.get_timestamp().map_or((0, 0), |time| time.to_unix());
        let position = |index: Option<usize>| index.map(|index| index as i32);
        rows.row(19).uuid(self.id).time(DateTime::from_timestamp(seconds as i64, nanoseconds));
        rows.text(self.policy).integer(self.version).integer(self.revision).uuid(self.key);
        rows.text(request.known("subject.id").as_deref().map(searchable)).text(self.reference);
        rows.integer(ruling.band as i32).text(request.definition().bands[ruling.band].name.as_str());
        rows.text(<&str>::from(ruling.effect))
            .json(&ruling.mitigations)?
            .text(<&str>::from(ruling.reason))
            .double(ruling.score);
        rows.integer(position(ruling.rule))
            .integer(position(ruling.guardrail))
            .text(ruling.detail.as_deref())
            .field(Some(self.attributes))
            .uuid(self.review);
        Ok(())
    }
}

pub async fn append(connection: &mut PgConnection, rows: &Rows) -> Result<()> {
    rows.copy(connection, "copy decisions from stdin (format binary)").await
}

/// Like [`append`], for rows that an attempt whose answer was lost may have written already.
pub async fn append_again(connection: &mut PgConnection, rows: &Rows) -> Result<()> {
    let mut transaction = connection.begin().await?;
    sqlx::raw_sql("create temporary table staged (like decisions) on commit drop")
        .execute(&mut *transaction)
        .await?;
    rows.copy(&mut transaction, "copy staged from stdin (format binary)").await?;
    // Rows that come later than the tally has got are counted here.
    let insert = "with added as (insert into decisions select * from staged on conflict do nothing returning id, time, effect)
        insert into traffic select date_bin('1 hour', time, 'epoch'), effect, count(*)
        from added where id < first_id(now() - interval '20 seconds') and id <= (select through from tallied for share) group by 1, 2
        on conflict (hour, effect) do update set count = traffic.count + excluded.count";
    sqlx::raw_sql(insert).execute(&mut *transaction).await?;
    transaction.commit().await
}

/// Makes the partitions of this month and the next.
pub async fn add_partitions(db: impl PgExecutor<'_>) -> Result<()> {
    let months = sqlx::query!(
        "select from generate_series(0, 1) ahead, add_decisions_month(now() + ahead * interval '1 month')"
    );
    months.execute(db).await.map(drop)
}

pub async fn get(db: impl PgExecutor<'_>, id: Uuid) -> Result<Option<LoggedDecision>> {
    sqlx::query_as("select * from decisions where id = $1").bind(id).fetch_optional(db).await
}

pub async fn search(db: &PgPool, filter: &DecisionFilter) -> Result<Page<LoggedDecision>> {
    let (beyond, order) = if filter.oldest_first { ("id >", "asc") } else { ("id <", "desc") };
    let mut query = QueryBuilder::new("select * from decisions where true");
    super::narrow(&mut query, [(beyond, filter.cursor)]);
    let band_number = filter.band.as_deref().and_then(|band| band.parse::<i32>().ok());
    let texts = [
        ("policy =", filter.policy.as_deref()),
        ("subject =", filter.subject.as_deref().map(searchable)),
        ("band_name =", filter.band.as_deref().filter(|_| band_number.is_none())),
        ("effect =", filter.effect.map(Into::into)),
        ("reason =", filter.reason.map(Into::into)),
        ("reference =", filter.reference.as_deref()),
    ];
    super::narrow(&mut query, texts);
    super::narrow(&mut query, [("band =", band_number), ("version =", filter.version)]);
    for (comparison, moment) in [(">=", filter.from), ("<", filter.to)] {
        if let Some(Moment(time)) = moment {
            query.push(format_args!(" and id {comparison} first_id(")).push_bind(time).push(")");
        }
    }
    query.push(format_args!(" order by id {order}"));
    let bytes = |decision: &LoggedDecision| decision.attributes.get().len();
    Page::gather(db, query, filter.limit, bytes, |decision| decision.id).await
}

/// Those of these decisions that the log holds.
pub async fn several(db: impl PgExecutor<'_>, ids: &[Uuid]) -> Result<Vec<LoggedDecision>> {
    sqlx::query_as("select * from decisions where id = any($1) order by id").bind(ids).fetch_all(db).await
}

/// What deciding a request again needs.
pub struct Past {
    pub id: Uuid,
    pub band_name: String,
    pub effect: String,
    pub reason: String,
    pub attributes: String,
}

/// A policy's decisions in a period and below an id, the newest first.
pub fn past<'a>(
    pool: &'a PgPool,
    policy: &'a str,
    from: Option<Moment>,
    to: Option<Moment>,
    below: Uuid,
    most: i64,
) -> BoxStream<'a, Result<Past>> {
    sqlx::query_as!(
        Past,
        r#"select id, band_name, effect, reason, attributes::text as "attributes!" from decisions
        where policy = $1 and id >= first_id(coalesce($2, 'epoch'::timestamptz)) and id < least(first_id($3), $4) order by id desc limit $5"#,
        policy, from.map(|from| from.0), to.map(|to| to.0), below, most
    )
    .fetch(pool)
}
