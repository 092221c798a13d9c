//! Reviews, and their answers as precedents.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use sqlx::{FromRow, PgConnection, PgExecutor, QueryBuilder};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::webhooks::{self, Event};
use super::{Document, Limit, Page, Result};
use crate::input::time::Moment;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = ReviewState)]
pub enum State {
    #[default]
    Open,
    Answered,
    Dismissed,
    /// Its answer was taken back.
    Withdrawn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Cause {
    /// The version was uncertain, or the request unfamiliar or out of range.
    Doubt,
    Guardrail,
    Appeal,
    Verdict,
    Question,
}

#[derive(Debug, Serialize, FromRow, ToSchema)]
pub struct StoredReview {
    pub id: Uuid,
    #[serde(skip)]
    pub number: i64,
    pub policy: String,
    #[schema(value_type = State)]
    pub state: String,
    #[schema(value_type = Cause)]
    pub cause: String,
    /// What came with the appeal, verdict or question.
    pub note: Option<String>,
    /// The decision that opened it.
    pub decision: Uuid,
    #[schema(value_type = Object)]
    pub attributes: Document,
    /// That decision's version, band, effect, reason and detail.
    #[schema(value_type = Object)]
    pub said: Document,
    /// How many decisions asked for it.
    pub count: i64,
    #[serde(skip)]
    pub keys: Vec<Uuid>,
    pub opened_at: DateTime<Utc>,
    pub last_seen: DateTime<Utc>,
    /// When it was answered or dismissed, and by which key.
    pub settled_at: Option<DateTime<Utc>>,
    pub settled_by: Option<Uuid>,
    pub settled_by_name: Option<String>,
    /// The answer, and the reviewer's reason.
    pub band: Option<String>,
    pub comment: Option<String>,
    /// The upload that holds the answer's example.
    pub upload: Option<Uuid>,
    /// Until then the answer is a precedent.
    pub expires_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReviewFilter {
    pub policy: Option<String>,
    /// The default is `open`.
    #[serde(default)]
    #[param(inline)]
    pub state: State,
    #[param(inline)]
    pub cause: Option<Cause>,
    #[param(value_type = Option<String>)]
    pub cursor: Option<i64>,
    #[serde(default)]
    #[param(value_type = Option<u16>, minimum = 1, maximum = 1000)]
    pub limit: Limit,
}

/// Which open reviews to dismiss.
#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Sweep {
    pub policy: String,
    /// Only those that this key opened.
    pub key: Option<Uuid>,
    /// Only those opened from this time on.
    #[param(value_type = Option<DateTime<Utc>>)]
    pub from: Option<Moment>,
}

/// A logged decision that wants a review.
#[derive(Clone, Debug)]
pub struct Wish {
    pub review: Uuid,
    pub decision: Uuid,
    pub cause: Cause,
    pub note: Option<String>,
    /// How many decisions it stands for.
    pub count: i64,
}

pub struct Precedent {
    pub id: Uuid,
    pub band: String,
    pub expires_at: DateTime<Utc>,
}

/// The review of a request, given as its logged attributes. A precedent grants access, so the hash is a secure one.
pub fn id(policy: &str, attributes: &[u8]) -> Uuid {
    let digest = Sha256::new().chain_update(policy).chain_update(attributes).finalize();
    uuid::Builder::from_custom_bytes(std::array::from_fn(|index| digest[index])).into_uuid()
}

/// Changes to many reviews take turns, so that they can't deadlock.
pub async fn lock(transaction: &mut PgConnection) -> Result<()> {
    super::lock(transaction, "reviews").await
}

/// Opens each review, or counts towards it. A settled one opens anew once its precedent has ended.
pub async fn open(transaction: &mut PgConnection, wishes: &[Wish]) -> Result<()> {
    lock(transaction).await?;
    let (ids, decisions, causes, notes, counts): (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) = wishes
        .iter()
        .map(|own| (own.review, own.decision, <&str>::from(own.cause), own.note.as_deref(), own.count))
        .collect();
    // A decision from before the review was settled may arrive after it, and must not undo that.
    sqlx::query!(
        "delete from reviews r using unnest($1::uuid[], $2::uuid[], $3::text[]) wish (id, decision, cause)
        where r.id = wish.id and state <> 'open' and coalesce(expires_at <= now(), true)
            and (wish.cause not in ('doubt', 'guardrail') or wish.decision >= first_id(settled_at))",
        &ids,
        &decisions,
        &causes as _
    )
    .execute(&mut *transaction)
    .await?;
    // Objecting to a decision that a precedent gave asks again. The precedent holds meanwhile.
    let objected = sqlx::query!(
        "update reviews r set state = 'open', cause = wish.cause, note = wish.note, opened_at = now()
        from unnest($1::uuid[], $2::uuid[], $3::text[], $4::text[]) wish (id, decision, cause, note)
        where r.id = wish.id and state <> 'open' and wish.cause in ('appeal', 'verdict') and wish.decision >= first_id(settled_at)
        returning r.id, policy, r.cause",
        &ids, &decisions, &causes as _, &notes as _
    );
    let objected =
        objected.fetch_all(&mut *transaction).await?.into_iter().map(|own| (own.id, own.policy, own.cause));
    let opened = sqlx::query!(
        r#"with wishes as (
            select wish.*, d.policy, d.key, d.time, d.attributes,
                json_build_object('version', version, 'band', band, 'band_name', band_name, 'effect', effect, 'reason', reason, 'detail', detail) as said
            from unnest($1::uuid[], $2::uuid[], $3::text[], $4::text[], $5::bigint[]) with ordinality wish (id, decision, cause, note, count, place),
                lateral (select * from decisions where id = wish.decision limit 1) d
        ), merged as (
            select distinct on (id) id, place, policy, cause, note, decision, attributes, said,
                sum(count) over same as count, array_agg(key) over same as keys, max(time) over same as time
            from wishes window same as (partition by id) order by id, place
        )
        insert into reviews as r (id, policy, cause, note, decision, attributes, said, count, keys, last_seen)
        select id, policy, cause, note, decision, attributes, said, greatest(count, 1), keys, time from merged order by place
        on conflict (id) do update set
            count = r.count + case when r.decision = excluded.decision then 0 else (select count from merged where id = r.id) end,
            keys = r.keys || array(select unnest(excluded.keys) except select unnest(r.keys)),
            note = coalesce(r.note, excluded.note), last_seen = greatest(r.last_seen, excluded.last_seen)
        returning id, policy, cause, xmax = 0 as "new!""#,
        &ids,
        &decisions,
        &causes as _,
        &notes as _,
        &counts
    );
    let opened = opened.fetch_all(&mut *transaction).await?.into_iter().filter(|review| review.new);
    let all = opened.map(|own| (own.id, own.policy, own.cause)).chain(objected);
    let notices = all
        .map(|(id, policy, cause)| json!({ "review": id, "policy": policy, "cause": cause }))
        .collect_vec();
    webhooks::announce(transaction, Event::ReviewOpened, &notices).await
}

const SELECT: &str =
    "select r.*, k.name as settled_by_name from reviews r left join keys k on k.id = settled_by where ";

pub async fn get(db: impl PgExecutor<'_>, id: Uuid) -> Result<Option<StoredReview>> {
    QueryBuilder::new(SELECT).push("r.id = ").push_bind(id).build_query_as().fetch_optional(db).await
}

/// The oldest first.
pub async fn search(db: impl PgExecutor<'_>, filter: &ReviewFilter) -> Result<Page<StoredReview>> {
    let mut query = QueryBuilder::new(SELECT);
    query.push("number > ").push_bind(filter.cursor.unwrap_or(0));
    let tests = [
        ("state =", Some(filter.state.into())),
        ("policy =", filter.policy.as_deref()),
        ("cause =", filter.cause.map(Into::into)),
    ];
    super::narrow(&mut query, tests);
    query.push(" order by number limit ").push_bind(filter.limit.fetched());
    let reviews = query.build_query_as::<StoredReview>().persistent(false).fetch_all(db).await?;
    Ok(Page::new(reviews, filter.limit, |review| review.number))
}

/// How many reviews of each policy are open.
pub async fn backlog(db: impl PgExecutor<'_>) -> Result<Vec<(String, i64)>> {
    let counts = sqlx::query!(
        r#"select policy, count(*) as "count!" from reviews where state = 'open' group by policy order by policy"#
    );
    Ok(counts.fetch_all(db).await?.into_iter().map(|row| (row.policy, row.count)).collect())
}

pub async fn open_ids(db: impl PgExecutor<'_>, policy: &str) -> Result<Vec<Uuid>> {
    sqlx::query_scalar!("select id from reviews where state = 'open' and policy = $1", policy)
        .fetch_all(db)
        .await
}

pub struct Answer<'a> {
    pub band: &'a str,
    pub comment: Option<&'a str>,
    pub upload: Uuid,
    pub seconds: f64,
    pub by: Uuid,
}

pub async fn answer(transaction: &mut PgConnection, id: Uuid, answer: Answer<'_>) -> Result<()> {
    sqlx::query!(
        "with answered as (
            update reviews set state = 'answered', settled_at = now(), settled_by = $2, band = $3, comment = $4, upload = $5,
                expires_at = now() + $6 * interval '1 second'
            where id = $1 returning policy
        )
        update policies set precedents = precedents + 1 where name = (select policy from answered)",
        id, answer.by, answer.band, answer.comment, answer.upload, answer.seconds
    )
    .execute(transaction)
    .await
    .map(drop)
}

/// Dismisses that open review, or else all that fit, and gives how many.
pub async fn dismiss(
    transaction: &mut PgConnection,
    id: Option<Uuid>,
    which: &Sweep,
    by: Uuid,
) -> Result<u64> {
    lock(transaction).await?;
    let dismissed = sqlx::query!(
        "update reviews set state = 'dismissed', settled_at = now(), settled_by = $5
        where state = 'open' and policy = $1 and id = coalesce($2, id) and keys[1] = coalesce($3, keys[1]) and opened_at >= coalesce($4, opened_at)",
        which.policy, id, which.key, which.from.map(|from| from.0), by
    );
    Ok(dismissed.execute(transaction).await?.rows_affected())
}

/// Which of a policy's precedents to end.
pub enum Ending {
    All,
    Of(Uuid),
    /// Those whose example is withdrawn.
    Withdrawn,
}

pub async fn end_precedents(transaction: &mut PgConnection, policy: &str, which: Ending) -> Result<()> {
    lock(transaction).await?;
    let only = if let Ending::Of(id) = which { Some(id) } else { None };
    sqlx::query!(
        "with ended as (
            update reviews r set expires_at = least(expires_at, now()), state = case when $3 and state = 'answered' then 'withdrawn' else state end
            where policy = $1 and (expires_at > now() or $3 and state = 'answered') and id = coalesce($2, id)
                and not ($3 and exists (select from examples where upload = r.upload and withdrawn_at is null))
            returning id
        )
        update policies set precedents = precedents + 1 where name = $1 and exists (select from ended)",
        policy, only, matches!(which, Ending::Withdrawn)
    )
    .execute(transaction)
    .await
    .map(drop)
}

pub async fn precedents(db: impl PgExecutor<'_>, policy: &str) -> Result<Vec<Precedent>> {
    sqlx::query_as!(
        Precedent,
        r#"select id, band as "band!", expires_at as "expires_at!" from reviews where policy = $1 and expires_at > clock_timestamp()"#,
        policy
    )
    .fetch_all(db)
    .await
}
