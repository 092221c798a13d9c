//! Audits, their verdicts, and what auditors made of them.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use sqlx::types::Json;
use sqlx::{FromRow, PgConnection, PgExecutor, QueryBuilder};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::copy::Rows;
use super::{Document, Limit, Page, Paging, Result, json};
use crate::input::time::Moment;
use crate::misuse::{Evidence, Summary, Verdict};

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Open,
    Confirmed,
    Dismissed,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Audit {
    pub id: Uuid,
    pub kind: String,
    /// Null once the trail is deleted.
    pub trail: Option<Uuid>,
    pub catalogue: Option<String>,
    /// Its number or, for a built-in catalogue, the start of its text's SHA-256.
    pub catalogue_version: Option<String>,
    #[serde(flatten)]
    #[schema(value_type = Summary)]
    pub summary: Json<Summary>,
    pub created_at: DateTime<Utc>,
    pub created_by: Uuid,
}

#[derive(Debug, Serialize, FromRow, ToSchema)]
pub struct StoredVerdict {
    pub id: i64,
    pub audit: Uuid,
    pub kind: String,
    pub catalogue: Option<String>,
    pub catalogue_version: Option<String>,
    pub fingerprint: String,
    /// No earlier audit saw it.
    pub new: bool,
    #[schema(value_type = Status)]
    pub status: String,
    pub comment: Option<String>,
    pub judged_at: Option<DateTime<Utc>>,
    pub judged_by: Option<Uuid>,
    /// The fields that `riskband detect` prints.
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

const SELECT: &str = "select v.id, audit, kind, catalogue, catalogue_version, fingerprint, new, status, comment, judged_at, judged_by,
    verdict, coalesce(evidence, '[]') as evidence
    from verdicts v join audits a on a.id = audit join sightings using (fingerprint) where v.id ";

pub async fn get(db: impl PgExecutor<'_>, id: i64) -> Result<Option<StoredVerdict>> {
    QueryBuilder::new(SELECT).push("= ").push_bind(id).build_query_as().fetch_optional(db).await
}

/// In the order stored, which within an audit is by time.
pub async fn search(db: impl PgExecutor<'_>, filter: &VerdictFilter) -> Result<Page<StoredVerdict>> {
    let mut query = QueryBuilder::new(SELECT);
    query.push("> ").push_bind(filter.cursor.unwrap_or(0));
    super::narrow(&mut query, [("audit =", filter.audit)]);
    super::narrow(&mut query, [("new =", filter.new)]);
    super::narrow(
        &mut query,
        [
            ("kind =", &filter.kind),
            ("actor =", &filter.actor),
            ("attack =", &filter.attack),
            ("outcome =", &filter.outcome),
        ]
        .map(|(test, text)| (test, text.as_deref())),
    );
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

/// The newest first, from the id `from` down.
async fn newest(db: impl PgExecutor<'_>, from: Uuid, count: i64) -> Result<Vec<Audit>> {
    sqlx::query_as!(
        Audit,
        r#"select id, kind, trail, catalogue, catalogue_version, summary as "summary: _", created_at, created_by
        from audits where id <= $1 order by id desc limit $2"#,
        from, count
    )
    .fetch_all(db)
    .await
}

pub async fn audit(db: impl PgExecutor<'_>, id: Uuid) -> Result<Option<Audit>> {
    Ok(newest(db, id, 1).await?.pop().filter(|audit| audit.id == id))
}

pub async fn audits(db: impl PgExecutor<'_>, paging: Paging<Uuid>) -> Result<Page<Audit>> {
    Ok(Page::new(newest(db, paging.below_cursor(), paging.limit.fetched()).await?, paging.limit, |audit| {
        audit.id
    }))
}

/// Gives each verdict the fingerprint of an earlier one with the same attack and actor at an
/// overlapping time, if there is one, and records the rest. The result says which are new.
async fn recognise(transaction: &mut PgConnection, verdicts: &mut [Verdict]) -> Result<Vec<bool>> {
    super::lock(transaction, "sightings").await?;
    let subject = |verdict: &Verdict| {
        hex::encode(&Sha256::digest(format!("{:?} {:?}", verdict.attack, verdict.actor))[..16])
    };
    let subjects: Vec<_> = verdicts.iter().map(subject).collect();
    let (firsts, lasts): (Vec<_>, Vec<_>) =
        verdicts.iter().map(|verdict| (verdict.first, verdict.last)).unzip();
    let own: Vec<_> = verdicts.iter().map(|verdict| verdict.fingerprint.clone()).collect();
    let known = sqlx::query_scalar!(
        "select coalesce(
            (select fingerprint from sightings where fingerprint = seen.own),
            (select fingerprint from sightings s where s.subject = seen.subject and s.first <= seen.last and s.last >= seen.first
                order by s.status = 'dismissed', s.first limit 1))
        from unnest($1::text[], $2::text[], $3::timestamptz[], $4::timestamptz[]) with ordinality seen (own, subject, first, last, place)
        order by place",
        &own, &subjects, &firsts as _, &lasts as _
    );
    let known = known.fetch_all(&mut *transaction).await?;
    let fingerprints: Vec<_> =
        known.iter().zip(own).map(|(known, own)| known.clone().unwrap_or(own)).collect();
    sqlx::query!(
        "insert into sightings (fingerprint, subject, first, last)
        select fingerprint, min(subject), min(first), max(last)
        from unnest($1::text[], $2::text[], $3::timestamptz[], $4::timestamptz[]) seen (fingerprint, subject, first, last) group by fingerprint
        on conflict (fingerprint) do update set first = least(sightings.first, excluded.first), last = greatest(sightings.last, excluded.last)",
        &fingerprints, &subjects, &firsts as _, &lasts as _
    )
    .execute(transaction)
    .await?;
    verdicts
        .iter_mut()
        .zip(fingerprints)
        .for_each(|(verdict, fingerprint)| verdict.fingerprint = fingerprint);
    Ok(known.iter().map(Option::is_none).collect())
}

/// Stores an audit with its verdicts, and gives how many of them are new and not suppressed.
pub async fn insert(
    transaction: &mut PgConnection,
    audit: &Audit,
    mut verdicts: Vec<Verdict>,
) -> Result<usize> {
    sqlx::query!(
        "insert into audits (id, kind, trail, catalogue, catalogue_version, summary, created_by) values ($1, $2, $3, $4, $5, $6::text::json, $7)",
        audit.id, audit.kind, audit.trail, audit.catalogue, audit.catalogue_version, json(&audit.summary)?, audit.created_by
    )
    .execute(&mut *transaction)
    .await?;
    let (new, mut rows, mut fresh) =
        (recognise(transaction, &mut verdicts).await?, Rows::default(), HashSet::new());
    for (verdict, new) in verdicts.into_iter().zip(new) {
        let mut fields: Map<String, Value> =
            serde_json::from_str(&json(&verdict)?).map_err(|error| sqlx::Error::Encode(error.into()))?;
        fields.retain(|name, _| name != "fingerprint" && name != "evidence");
        rows.row(10)
            .uuid(audit.id)
            .text(verdict.fingerprint.as_str())
            .text(verdict.attack.as_str())
            .text(verdict.actor.as_deref());
        rows.text(<&str>::from(verdict.outcome))
            .time(verdict.first)
            .time(verdict.last)
            .boolean(new)
            .json(&fields)?
            .json(&verdict.evidence)?;
        fresh.extend((new && verdict.suppressed.is_none()).then_some(verdict.fingerprint));
    }
    let columns = "copy verdicts (audit, fingerprint, attack, actor, outcome, first, last, new, verdict, evidence) from stdin (format binary)";
    rows.copy(transaction, columns).await.map(|()| fresh.len())
}
