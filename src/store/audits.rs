//! Audits, stored with their verdicts.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};
use utoipa::ToSchema;
use uuid::Uuid;

use super::copy::Rows;
use super::webhooks::{self, Event};
use super::{Page, Paging, Result};
use crate::misuse::{self, Evidence};
use crate::purpose::{self, Outcome, Rule};

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Audit {
    pub id: Uuid,
    /// `misuse` or `purpose`.
    pub kind: String,
    /// Null once the trail is deleted, and for behaviours that came in a request.
    pub trail: Option<Uuid>,
    pub catalogue: Option<String>,
    /// Its number or, for a built-in catalogue, the start of its text's SHA-256.
    pub catalogue_version: Option<String>,
    pub model: Option<String>,
    pub model_version: Option<i32>,
    /// What `riskband detect` or `riskband purpose audit` prints beside the verdicts.
    #[serde(flatten)]
    #[schema(value_type = Object)]
    pub summary: Json<Value>,
    pub created_at: DateTime<Utc>,
    pub created_by: Uuid,
}

/// What several audits may see again.
struct Sighting {
    fingerprint: String,
    /// Sightings of one subject at overlapping times are the same.
    subject: String,
    /// It is no news even when first seen.
    quiet: bool,
}

/// A verdict of either kind, ready to store.
#[derive(Default)]
pub struct NewVerdict {
    sighting: Option<Sighting>,
    attack: Option<String>,
    case: Option<String>,
    actor: Option<String>,
    actors: Vec<i64>,
    outcome: &'static str,
    first: Option<DateTime<Utc>>,
    last: Option<DateTime<Utc>>,
    fields: String,
    evidence: Vec<Evidence>,
}

fn digest(text: String) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

pub(super) fn actor_hash(actor: &str) -> i64 {
    xxhash_rust::xxh3::xxh3_64(actor.as_bytes()).cast_signed()
}

impl NewVerdict {
    pub fn misuse(verdict: misuse::Verdict) -> Self {
        let mut fields: Map<_, _> = json!(verdict).as_object().cloned().unwrap_or_default();
        fields.retain(|name, _| name != "fingerprint" && name != "evidence");
        let misuse::Verdict { fingerprint, attack, actor, first, last, evidence, .. } = verdict;
        let (subject, quiet) = (digest(format!("{attack:?} {actor:?}")), verdict.suppressed.is_some());
        Self {
            sighting: Some(Sighting { fingerprint, subject, quiet }),
            attack: Some(attack),
            outcome: verdict.outcome.into(),
            fields: Value::Object(fields).to_string(),
            actor,
            first,
            last,
            evidence,
            ..Self::default()
        }
    }

    /// The flagged cases by rank, and then the clear ones. A further finding makes a case new again.
    pub fn purposes(scope: &str, rule: &Rule, verdicts: &[purpose::Verdict]) -> Result<Vec<Self>> {
        let one = |verdict: &purpose::Verdict| {
            let sighting = (verdict.outcome != Outcome::Clear).then(|| {
                let findings = verdict.findings.iter().map(|own| {
                    (
                        own.time.map_or(own.step as i64, |time| time.timestamp_micros()),
                        &own.action,
                        &own.actor,
                        own.grounds.reason,
                    )
                });
                let fingerprint = digest(
                    json!([scope, rule.only_for, rule.not_for, verdict.case, findings.collect_vec()])
                        .to_string(),
                );
                Sighting { subject: fingerprint.clone(), fingerprint, quiet: false }
            });
            Ok(Self {
                sighting,
                case: Some(verdict.case.to_string()),
                actors: verdict.actors().map(actor_hash).collect(),
                outcome: verdict.outcome.into(),
                first: verdict.first,
                last: verdict.last,
                fields: super::json(verdict)?,
                ..Self::default()
            })
        };
        verdicts.iter().sorted_by_key(|verdict| verdict.rank.unwrap_or(usize::MAX)).map(one).collect()
    }
}

/// The newest first, from the id `from` down.
async fn newest(db: impl PgExecutor<'_>, from: Uuid, count: i64) -> Result<Vec<Audit>> {
    sqlx::query_as!(
        Audit,
        r#"select id, kind, trail, catalogue, catalogue_version, model, model_version, summary as "summary: _", created_at, created_by
        from audits where id <= $1 order by id desc limit $2"#,
        from, count
    )
    .fetch_all(db)
    .await
}

pub async fn get(db: impl PgExecutor<'_>, id: Uuid) -> Result<Option<Audit>> {
    Ok(newest(db, id, 1).await?.pop().filter(|audit| audit.id == id))
}

pub async fn list(db: impl PgExecutor<'_>, paging: Paging<Uuid>) -> Result<Page<Audit>> {
    Ok(Page::new(newest(db, paging.below_cursor(), paging.limit.fetched()).await?, paging.limit, |audit| {
        audit.id
    }))
}

/// Records the verdicts' sightings. For each, gives the fingerprint of an earlier one that is the same.
async fn recognise(transaction: &mut PgConnection, verdicts: &[NewVerdict]) -> Result<Vec<Option<String>>> {
    super::lock(transaction, "sightings").await?;
    let seen = verdicts.iter().filter_map(|verdict| {
        let Sighting { fingerprint, subject, .. } = verdict.sighting.as_ref()?;
        Some((fingerprint.clone(), subject.clone(), verdict.first, verdict.last))
    });
    let (own, subjects, firsts, lasts): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = seen.collect();
    let known = sqlx::query_scalar!(
        "select coalesce(
            (select fingerprint from sightings where fingerprint = seen.own),
            (select fingerprint from sightings s where seen.subject <> seen.own and s.subject <> s.fingerprint
                and s.subject = seen.subject and s.first <= seen.last and s.last >= seen.first
                order by s.status = 'dismissed', s.first limit 1))
        from unnest($1::text[], $2::text[], $3::timestamptz[], $4::timestamptz[]) with ordinality seen (own, subject, first, last, place)
        order by place",
        &own, &subjects, &firsts as _, &lasts as _
    );
    let known = known.fetch_all(&mut *transaction).await?;
    let fingerprints: Vec<_> =
        known.iter().zip(own).map(|(known, own)| known.clone().unwrap_or(own)).collect();
    let fresh = known.iter().map(Option::is_none).collect_vec();
    sqlx::query!(
        "with seen as (
            select fingerprint, min(subject) as subject, min(first) as first, max(last) as last, bool_and(fresh) as fresh
            from unnest($1::text[], $2::text[], $3::timestamptz[], $4::timestamptz[], $5::boolean[]) own (fingerprint, subject, first, last, fresh)
            group by fingerprint order by fingerprint
        ), grown as (
            update sightings s set first = least(s.first, seen.first), last = greatest(s.last, seen.last) from seen
            where not fresh and s.fingerprint = seen.fingerprint
                and (least(s.first, seen.first), greatest(s.last, seen.last)) is distinct from (s.first, s.last)
        )
        insert into sightings (fingerprint, subject, first, last) select fingerprint, subject, first, last from seen where fresh",
        &fingerprints, &subjects, &firsts as _, &lasts as _, &fresh
    )
    .execute(transaction)
    .await?;
    Ok(known)
}

/// Stores an audit with its verdicts, and gives how many of them are new and not suppressed.
pub async fn insert(
    transaction: &mut PgConnection,
    audit: &Audit,
    verdicts: Vec<NewVerdict>,
) -> Result<usize> {
    sqlx::query!(
        "insert into audits (id, kind, trail, catalogue, catalogue_version, model, model_version, summary, created_by)
        values ($1, $2, $3, $4, $5, $6, $7, $8::text::json, $9)",
        audit.id, audit.kind, audit.trail, audit.catalogue, audit.catalogue_version, audit.model, audit.model_version,
        audit.summary.to_string(), audit.created_by
    )
    .execute(&mut *transaction)
    .await?;
    let (mut known, mut rows, mut fresh) =
        (recognise(transaction, &verdicts).await?.into_iter(), Rows::default(), HashSet::new());
    for verdict in verdicts {
        let (fingerprint, new) = match verdict.sighting.map(|own| (own, known.next().flatten())) {
            Some((_, Some(earlier))) => (Some(earlier), false),
            Some((own, None)) => {
                fresh.extend((!own.quiet).then(|| own.fingerprint.clone()));
                (Some(own.fingerprint), true)
            }
            None => (None, false),
        };
        rows.row(12).uuid(audit.id).text(fingerprint.as_deref()).text(verdict.attack.as_deref());
        rows.text(verdict.case.as_deref()).text(verdict.actor.as_deref()).bigints(&verdict.actors);
        rows.text(verdict.outcome).time(verdict.first).time(verdict.last).boolean(new);
        rows.text(verdict.fields.as_str()).json(&verdict.evidence)?;
    }
    let columns = r#"copy verdicts (audit, fingerprint, attack, "case", actor, actors, outcome, first, last, new, verdict, evidence)
        from stdin (format binary)"#;
    rows.copy(transaction, columns).await?;
    let notice =
        (!fresh.is_empty()).then(|| json!({ "audit": audit.id, "kind": audit.kind, "new": fresh.len() }));
    webhooks::announce(transaction, Event::VerdictFound, notice.as_slice()).await.map(|()| fresh.len())
}
