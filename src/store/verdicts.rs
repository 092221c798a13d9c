//! Verdicts, and what auditors made of them.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sqlx::types::Json;
use sqlx::{FromRow, PgConnection, PgExecutor, QueryBuilder};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::{Document, Limit, Page, Result};
use crate::input::time::Moment;
use crate::misuse::Evidence;

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Open,
    Confirmed,
    Dismissed,
}

#[derive(Debug, Serialize, FromRow, ToSchema)]
pub struct StoredVerdict {
    pub id: i64,
    pub audit: Uuid,
    pub kind: String,
    pub catalogue: Option<String>,
    pub catalogue_version: Option<String>,
    pub model: Option<String>,
    pub model_version: Option<i32>,
    /// Null for a clear case, as is `status`.
    pub fingerprint: Option<String>,
    /// No earlier audit saw it.
    pub new: bool,
    #[schema(value_type = Option<Status>)]
    pub status: Option<String>,
    pub comment: Option<String>,
    pub judged_at: Option<DateTime<Utc>>,
    pub judged_by: Option<Uuid>,
    /// The fields that `riskband detect` or `riskband purpose audit` prints.
    #[serde(flatten)]
    #[schema(value_type = Object)]
    pub verdict: Json<Map<String, Value>>,
    /// Empty once the trail is deleted.
    #[schema(value_type = Vec<Evidence>)]
    pub evidence: Document,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct VerdictFilter {
    pub audit: Option<Uuid>,
    pub kind: Option<String>,
    pub actor: Option<String>,
    pub attack: Option<String>,
    pub case: Option<String>,
    pub outcome: Option<String>,
    #[param(inline)]
    pub status: Option<Status>,
    pub new: Option<bool>,
    /// With an event from this time on.
    #[param(value_type = Option<DateTime<Utc>>)]
    pub from: Option<Moment>,
    /// With an event before this time.
    #[param(value_type = Option<DateTime<Utc>>)]
    pub to: Option<Moment>,
    #[param(value_type = Option<String>)]
    pub cursor: Option<i64>,
    #[serde(default, skip_serializing)]
    #[param(value_type = Option<u16>, minimum = 1, maximum = 1000)]
    pub limit: Limit,
}

const SELECT: &str = "select v.id, audit, kind, catalogue, catalogue_version, model, model_version, fingerprint, new, status, comment, judged_at, judged_by,
    verdict, coalesce(evidence, '[]') as evidence
    from verdicts v join audits a on a.id = audit left join sightings using (fingerprint) where v.id ";

pub async fn get(db: impl PgExecutor<'_>, id: i64) -> Result<Option<StoredVerdict>> {
    QueryBuilder::new(SELECT).push("= ").push_bind(id).build_query_as().fetch_optional(db).await
}

/// In the order stored, which within an audit is by time for attacks and by rank for cases.
pub async fn search(db: impl PgExecutor<'_>, filter: &VerdictFilter) -> Result<Page<StoredVerdict>> {
    let mut query = QueryBuilder::new(SELECT);
    query.push("> ").push_bind(filter.cursor.unwrap_or(0));
    super::narrow(&mut query, [("audit =", filter.audit)]);
    super::narrow(&mut query, [("new =", filter.new)]);
    super::narrow(
        &mut query,
        [
            ("kind =", &filter.kind),
            ("\"case\" =", &filter.case),
            ("attack =", &filter.attack),
            ("outcome =", &filter.outcome),
        ]
        .map(|(test, text)| (test, text.as_deref())),
    );
    if let Some(actor) = &filter.actor {
        query.push(" and (actor = ").push_bind(actor).push(" or actors @> ");
        query.push_bind(vec![super::audits::actor_hash(actor)]).push(")");
    }
    super::narrow(&mut query, [("status =", filter.status.map(<&str>::from))]);
    super::narrow(
        &mut query,
        [("v.last >=", filter.from.map(|from| from.0)), ("v.first <", filter.to.map(|to| to.0))],
    );
    query.push(" order by v.id limit ").push_bind(filter.limit.fetched());
    Ok(Page::new(
        query.build_query_as::<StoredVerdict>().persistent(false).fetch_all(db).await?,
        filter.limit,
        |verdict| verdict.id,
    ))
}

/// Sets the status for every audit that saw the same occasion.
pub async fn judge(
    transaction: &mut PgConnection,
    id: i64,
    status: Status,
    comment: Option<&str>,
    by: Uuid,
) -> Result<()> {
    let judged = sqlx::query!(
        "update sightings set status = $2, comment = $3, judged_at = now(), judged_by = $4
        where fingerprint = (select fingerprint from verdicts where id = $1)",
        id,
        <&str>::from(status),
        comment,
        by
    );
    judged.execute(transaction).await.map(drop)
}

/// How many are neither confirmed nor dismissed, counting each once.
pub async fn open(db: impl PgExecutor<'_>) -> Result<i64> {
    sqlx::query_scalar!(r#"select count(*) as "count!" from sightings where status = 'open'"#)
        .fetch_one(db)
        .await
}
