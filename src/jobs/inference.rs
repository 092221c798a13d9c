//! Learns a candidate version from a policy's examples, when asked to or when they have changed.

use serde_json::json;
use sqlx::PgPool;

use super::Run;
use crate::evolve::{self, Progress, Settings, Task};
use crate::policy::language;
use crate::service::{Error, Name, Result, Teaching, Work};
use crate::store::relearning::{self, Due};
use crate::store::versions::NewVersion;
use crate::store::{changes, jobs, policies};

/// Starts a warm inference for each policy that is due.
pub(super) async fn start_due(pool: &PgPool) -> anyhow::Result<()> {
    let mut transaction = pool.begin().await?;
    for Due { policy, key } in relearning::take(&mut transaction).await? {
        let settings = Settings { warm: true, ..Settings::default() };
        let work =
            Work::Inference { policy: Name::try_from(policy.clone()).map_err(anyhow::Error::msg)?, settings };
        let job = jobs::insert(pool, &mut transaction, (&work).into(), &work, key).await?;
        changes::record(
            &mut transaction,
            key,
            "inference.started",
            &policy,
            json!({ "job": job, "automatic": true }),
        )
        .await?;
    }
    Ok(transaction.commit().await?)
}

pub(super) async fn run(run: &Run<'_>, name: &str, settings: Settings) -> Result<()> {
    let pool = &run.worker.pool;
    let mark = relearning::mark(pool, name).await?;
    let policy = policies::get(pool, name).await?.ok_or_else(|| Error::NotFound(format!("policy {name}")))?;
    let (revision, definition) = (policy.revision, policy.definition.0);
    let teaching = Teaching::load(pool, name, &definition).await?;
    let mut warnings = Vec::from_iter(teaching.warning.clone());
    if let (true, Some(warning)) = (teaching.taught.examples.is_empty(), warnings.first()) {
        return Err(Error::Conflict(warning.clone()));
    }

    let learned = run.compute(move |pulse| {
        let warm = teaching
            .active
            .as_ref()
            .filter(|_| settings.warm)
            .map(|(_, source, _)| language::parse(source, &definition));
        let warm = warm.transpose().unwrap_or_else(|error| {
            warnings.push(format!(
                "The active version does not fit the current definition, so the search began afresh: {error}."
            ));
            None
        });
        let examples = teaching.examples(&definition);
        let faded = teaching.taught.examples.len() - examples.len();
        warnings.extend(
            (faded > 0).then(|| format!("{faded} older example(s) were left out under the half-life.")),
        );
        let task =
            Task { definition: &definition, examples: &examples, settings: &settings, warm: warm.as_ref() };
        let watcher = |Progress { fraction, cost, .. }| {
            let mut curve = pulse.progress.curve();
            let fall = cost.filter(|cost| curve.last().is_none_or(|[_, last]| cost < last));
            curve.extend(fall.map(|cost| [fraction, cost]));
            pulse.beat(fraction)
        };
        let mut learned = evolve::learn(&task, &watcher)?;
        learned.report.warnings.append(&mut warnings);
        teaching.trace(&mut learned, &definition).map(|()| learned)
    });
    let learned = learned.await?;
    run.draw().await?;

    let mut transaction = pool.begin().await?;
    if run.attempt.report(&mut *transaction, 1.0).await? {
        let created = NewVersion::learned(name, revision, &learned)
            .add(&mut transaction, run.attempt.created_by)
            .await?;
        relearning::clear(&mut *transaction, mark).await?;
        let result = json!({ "version": created.version, "size": created.size, "held_out": learned.report.assessment.held_out, "warnings": learned.report.warnings });
        run.attempt.end(&mut *transaction, Ok(result)).await?;
    }
    Ok(transaction.commit().await?)
}
