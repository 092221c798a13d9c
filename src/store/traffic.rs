//! How many decisions there were in each hour.

use chrono::{DateTime, Utc};
use sqlx::{PgExecutor, PgPool};

use super::Result;

/// How many decisions one step counts, and how many uncounted ones a reader adds itself.
const STEP: i64 = 50_000;

pub struct Traffic {
    pub hour: DateTime<Utc>,
    pub effect: String,
    pub count: i64,
}

/// Counts some more of the log, and says whether there is more to count. It stays behind the
/// newest decisions, among which a commit may still land.
pub async fn tally(pool: &PgPool) -> Result<bool> {
    let mut transaction = pool.begin().await?;
    let turn = sqlx::query_scalar!("select through from tallied for update skip locked");
    let Some(through) = turn.fetch_optional(&mut *transaction).await? else { return Ok(false) };
    let counted = sqlx::query_scalar!(
        r#"with step as materialized (
            select id, time, effect from decisions where id > $1 and id < first_id(now() - interval '30 seconds') order by id limit $2
        ), added as (
            insert into traffic select date_bin('1 hour', time, 'epoch'), effect, count(*) from step group by 1, 2
            on conflict (hour, effect) do update set count = traffic.count + excluded.count
        ), moved as (
            update tallied set through = last.id from (select id from step order by id desc limit 1) last
        )
        select count(*) as "count!" from step"#,
        through,
        STEP
    );
    let counted = counted.fetch_one(&mut *transaction).await?;
    transaction.commit().await.map(|()| counted == STEP)
}

pub async fn since(db: impl PgExecutor<'_>, from: DateTime<Utc>) -> Result<Vec<Traffic>> {
    sqlx::query_as!(
        Traffic,
        r#"select hour as "hour!", effect as "effect!", count as "count!" from traffic where hour >= $1
        union all
        select date_bin('1 hour', time, 'epoch'), effect, count(*)
        from (select time, effect from decisions where id > (select through from tallied) order by id desc limit $2) newest
        where time >= $1 group by 1, 2"#,
        from, STEP
    )
    .fetch_all(db)
    .await
}
