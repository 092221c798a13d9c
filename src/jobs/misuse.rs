//! Checks a stored trail for known attacks.

use serde_json::json;
use sha2::{Digest, Sha256};
use sqlx::types::Json;
use uuid::Uuid;

use super::Run;
use crate::misuse::{Catalogue, Check, Detection};
use crate::service::{MisuseAudit, Opened, Result, catalogues};
use crate::store;
use crate::store::audits::{Audit, NewVerdict};

pub(super) async fn run(
    run: &Run<'_>,
    MisuseAudit { trail, catalogue: name, version, settings }: MisuseAudit,
) -> Result<()> {
    let (pool, created_by) = (&run.worker.pool, run.attempt.created_by);
    let opened = Opened::new(pool, trail).await?;
    let source = catalogues::find(pool, &name, version).await?.source.unwrap_or_default();
    let catalogue_version =
        version.map_or_else(|| hex::encode(&Sha256::digest(&source)[..6]), |number| number.to_string());
    let suppressions: Vec<_> =
        store::catalogues::suppressions(pool).await?.into_iter().map(|stored| stored.suppression.0).collect();
    let work = run.compute(move |pulse| {
        let catalogue = Catalogue::built_in(&name).unwrap_or_else(|| Catalogue::read(source.as_bytes()))?;
        let watcher = |read: u64| pulse.beat(0.9 * opened.share(read));
        let check = Check {
            catalogue: &catalogue,
            settings: &settings,
            suppressions: &suppressions,
            watcher: &watcher,
        };
        let Detection { summary, verdicts } = opened.read(|trail| check.run(trail))?;
        let audit = Audit {
            id: Uuid::now_v7(),
            kind: "misuse".to_owned(),
            trail: Some(trail),
            catalogue: Some(name.to_string()),
            catalogue_version: Some(catalogue_version),
            summary: Json(json!(summary)),
            created_by,
            ..Audit::default()
        };
        Ok((audit, verdicts.into_iter().map(NewVerdict::misuse).collect()))
    });
    let (audit, verdicts) = work.await?;
    run.end_audit(audit, verdicts).await
}
