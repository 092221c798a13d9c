//! Learns a candidate version from a policy's examples.

use futures_util::TryStreamExt;
use serde_json::json;

use super::Run;
use crate::evolve::{self, Settings, Task};
use crate::input::examples::most_examples;
use crate::input::json::Object;
use crate::policy::{Definition, Example, language};
use crate::service::{Error, Result};
use crate::store::examples::{self, StoredExample};
use crate::store::policies;
use crate::store::versions::{self, NewVersion};

pub(super) async fn run(run: &Run<'_>, name: &str, settings: Settings) -> Result<()> {
    let pool = &run.worker.pool;
    let policy = policies::get(pool, name).await?.ok_or_else(|| Error::NotFound(format!("policy {name}")))?;
    let (revision, definition) = (policy.revision, policy.definition.0);
    let warm = match policy.active.filter(|_| settings.warm) {
        Some(version) => versions::text(pool, name, version).await?,
        None => None,
    };
    let (mut rows, mut misfits, mut first_misfit) = (Vec::new(), 0, None);
    let mut stored = examples::all(pool, name);
    while let Some(example) = stored.try_next().await? {
        if rows.len() == most_examples(&definition) {
            return Err(Error::Conflict(format!(
                "an inference takes at most {} examples; withdraw some",
                rows.len()
            )));
        }
        match read(&example, &definition) {
            Ok(example) => rows.push(example),
            Err(why) => {
                misfits += 1;
                first_misfit.get_or_insert(format!("example {}: {why}", example.example));
            }
        }
    }
    drop(stored);
    let mut warnings = Vec::from_iter(first_misfit.map(|first| {
        format!("{misfits} example(s) do not fit the current definition and were left out, such as {first}.")
    }));
    if let (true, Some(warning)) = (rows.is_empty(), warnings.first()) {
        return Err(Error::Conflict(warning.clone()));
    }

    let learned = run.compute(move |pulse| {
        let warm = warm.map(|text| language::parse(&text.source, &definition)).transpose().unwrap_or_else(|error| {
            warnings.push(format!("The active version does not fit the current definition, so the search began afresh: {error}."));
            None
        });
        let task = Task { definition: &definition, examples: &rows, settings: &settings, warm: warm.as_ref() };
        let mut learned = evolve::learn(&task, &|progress| pulse.beat(progress.fraction))?;
        learned.report.warnings.append(&mut warnings);
        Ok(learned)
    });
    let learned = learned.await?;

    let mut transaction = pool.begin().await?;
    if run.attempt.report(&mut *transaction, 1.0).await? {
        let created = NewVersion::learned(name, revision, &learned)
            .add(&mut transaction, run.attempt.created_by)
            .await?;
        let result = json!({ "version": created.version, "size": created.size, "held_out": learned.report.assessment.held_out, "warnings": learned.report.warnings });
        run.attempt.end(&mut *transaction, Ok(result)).await?;
    }
    Ok(transaction.commit().await?)
}

/// A stored example under the current definition, which may have changed since its upload.
fn read(stored: &StoredExample, definition: &Definition) -> std::result::Result<Example, String> {
    let request = Object::of(&stored.attributes).unwrap_or_default().request(definition, |_| {});
    let values = request
        .into_values()
        .map_err(|fault| format!("{}: {}", definition.name(fault.attribute), fault.message))?;
    Ok(Example {
        values,
        band: definition.band(&stored.band)?,
        id: stored.id.as_deref().map(Into::into),
        time: stored.time,
        place: stored.example as u64,
    })
}
