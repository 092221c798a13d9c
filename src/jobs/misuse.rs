//! Checks a stored trail for known attacks.

use chrono::Utc;
use serde_json::json;
use sha2::{Digest, Sha256};
use sqlx::types::Json;
use uuid::Uuid;

use super::Run;
use crate::misuse::{Catalogue, Check, Detection};
use crate::service::{Error, MisuseAudit, Opened, Result, catalogues};
use crate::store::verdicts::{self, Audit};
use crate::store::{self, trails};

pub(super) async fn run(
    run: &Run<'_>,
    MisuseAudit { trail, catalogue: name, version, settings }: MisuseAudit,
) -> Result<()> {
    let (pool, deleted) = (&run.worker.pool, || Error::Conflict("the trail was deleted".to_owned()));
    let input = trails::get(pool, trail).await?.ok_or_else(deleted)?.input;
    let (opened, entries) = (Opened::new(pool, trail).await?, input.events + input.duplicates + input.unread);
    let source = catalogues::find(pool, &name, version).await?.source.unwrap_or_default();
    let catalogue_version =
        version.map_or_else(|| hex::encode(&Sha256::digest(&source)[..6]), |number| number.to_string());
    let suppressions: Vec<_> =
        store::catalogues::suppressions(pool).await?.into_iter().map(|stored| stored.suppression.0).collect();
    let own_name = name.clone();
    let detection = run.compute(move |pulse| {
        let catalogue =
            Catalogue::built_in(&own_name).unwrap_or_else(|| Catalogue::read(source.as_bytes()))?;
        let watcher = |read: u64| pulse.beat(0.9 * (read as f64 / entries as f64).min(1.0));
        opened.read(|trail| {
            Check {
                catalogue: &catalogue,
                settings: &settings,
                suppressions: &suppressions,
                watcher: &watcher,
            }
            .run(trail)
        })
    });
    let Detection { mut summary, verdicts } = detection.await?;
    // Quoted lines are kept only where deleting the trail erases them.
    summary.input.samples.clear();

    let mut transaction = pool.begin().await?;
    trails::hold(&mut transaction, trail).await?.ok_or_else(deleted)?;
    if run.attempt.report(&mut *transaction, 1.0).await? {
        let (id, mut result) = (Uuid::now_v7(), json!(summary));
        let audit = Audit {
            id,
            kind: "misuse".to_owned(),
            trail: Some(trail),
            catalogue: Some(name.to_string()),
            catalogue_version: Some(catalogue_version),
            summary: Json(summary),
            created_at: Utc::now(),
            created_by: run.attempt.created_by,
        };
        (result["audit"], result["verdicts"]) = (json!(id), verdicts.len().into());
        result["new"] = verdicts::insert(&mut transaction, &audit, verdicts).await?.into();
        run.attempt.end(&mut *transaction, Ok(result)).await?;
    }
    Ok(transaction.commit().await?)
}
