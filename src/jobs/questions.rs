//! Opens reviews for the logged requests that are most worth a person's time.

use std::collections::HashSet;

use futures_util::TryStreamExt;
use itertools::Itertools;
use serde_json::json;
use uuid::Uuid;

use super::Run;
use crate::evolve::Asking;
use crate::input::json::Object;
use crate::policy::Reason;
use crate::service::{Error, MAX_REVIEWED_BYTES, Questions, Result, Teaching};
use crate::store::reviews::{self, Cause, Wish};
use crate::store::{decisions, policies};

/// Questions come from this many of the newest decisions, of which at most this many differ.
const MAX_READ: i64 = 200_000;
const MAX_REQUESTS: usize = 20_000;

pub(super) async fn run(
    run: &Run<'_>,
    name: &str,
    Questions { count, seed, from, to }: Questions,
) -> Result<()> {
    let pool = &run.worker.pool;
    let definition = policies::get(pool, name)
        .await?
        .ok_or_else(|| Error::NotFound(format!("policy {name}")))?
        .definition
        .0;
    let teaching = Teaching::load(pool, name, &definition).await?;
    // What is waiting for a person, or was just answered, is not asked again.
    let mut seen: HashSet<_> = reviews::open_ids(pool, name).await?.into_iter().collect();
    seen.extend(reviews::precedents(pool, name).await?.iter().map(|precedent| precedent.id));
    let (mut logged, mut requests, mut origins) =
        (decisions::past(pool, name, from, to, Uuid::max(), MAX_READ), Vec::new(), Vec::new());
    while let Some(past) = logged.try_next().await?.filter(|_| requests.len() < MAX_REQUESTS) {
        let review = reviews::id(name, past.attributes.as_bytes());
        if past.reason != <&str>::from(Reason::InvalidAttribute)
            && past.attributes.len() <= MAX_REVIEWED_BYTES
            && seen.insert(review)
            && let Ok(values) = serde_json::from_str::<Object>(&past.attributes)
                .unwrap_or_default()
                .request(&definition, |_| {})
                .into_values()
        {
            requests.push(values);
            origins.push((review, past.id));
        }
    }
    drop(logged);

    let work = run.compute(move |pulse| {
        let asking = Asking {
            definition: &definition,
            examples: &teaching.examples(&definition),
            requests: &requests,
            seed,
        };
        let questions = asking.ask(count.into(), &|progress| pulse.beat(progress.fraction))?.into_iter().map(
            |question| {
                let ((review, decision), votes) =
                    (origins[question.request], question.votes.iter().sorted().dedup_with_count());
                let votes = votes
                    .map(|(count, band)| format!("{count} for {}", definition.bands[*band].name))
                    .collect_vec();
                let note = match votes.len() {
                    0 | 1 => "It is unlike the examples so far.".to_owned(),
                    _ => format!("Candidate versions disagree: {}.", votes.join(", ")),
                };
                Wish { review, decision, cause: Cause::Question, note: Some(note), count: 1 }
            },
        );
        Ok((questions.collect_vec(), requests.len()))
    });
    let ((wishes, considered), mut transaction) = (work.await?, pool.begin().await?);
    if run.attempt.report(&mut *transaction, 1.0).await? {
        reviews::open(&mut transaction, &wishes).await?;
        let questions =
            wishes.iter().map(|wish| json!({ "review": wish.review, "note": wish.note })).collect_vec();
        run.attempt
            .end(&mut *transaction, Ok(json!({ "considered": considered, "questions": questions })))
            .await?;
    }
    Ok(transaction.commit().await?)
}
