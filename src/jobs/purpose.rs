//! Audits a stored trail against a purpose model, or drafts a model from it.

use serde_json::json;

use super::Run;
use crate::input::cases::Cases;
use crate::purpose::{Audit, Model};
use crate::service::{Name, NewDraft, Opened, PurposeAudit, Result, purposes};
use crate::store::models::NewModel;

pub(super) async fn audit(run: &Run<'_>, asked: PurposeAudit) -> Result<()> {
    let (pool, by) = (&run.worker.pool, run.attempt.created_by);
    let (opened, model) =
        (Opened::new(pool, asked.trail).await?, purposes::find(pool, &asked.model, asked.version).await?);
    let solved = purposes::solved(pool, &model).await?;
    let work = run.compute(move |pulse| {
        let cases = opened
            .read(|trail| Cases::read(trail, &asked.columns, &|read| pulse.beat(0.7 * opened.share(read))))?;
        let watcher = |share: f64| pulse.beat(0.7 + 0.2 * share);
        let report = Audit { solved: &solved, rule: &asked.rule, restart: &asked.restart, watcher: &watcher }
            .run(&cases)?;
        purposes::record(&model, Some(asked.trail), &report, true, by)
    });
    let (audit, verdicts) = work.await?;
    run.end_audit(audit, verdicts).await
}

pub(super) async fn draft(run: &Run<'_>, name: Name, asked: NewDraft) -> Result<()> {
    let opened = Opened::new(&run.worker.pool, asked.trail).await?;
    let work = run.compute(move |pulse| {
        let cases = opened
            .read(|trail| Cases::read(trail, &asked.columns, &|read| pulse.beat(0.7 * opened.share(read))))?;
        let draft = asked.drafting.run(&cases)?;
        Ok((Model::read(draft.source.as_bytes())?, draft))
    });
    let (model, draft) = work.await?;
    let mut transaction = run.worker.pool.begin().await?;
    if run.attempt.report(&mut *transaction, 1.0).await? {
        let source = draft.source.as_bytes();
        let new = NewModel { name: &name, source, sha256: &purposes::sha256(source), model: &model };
        let (stored, mut result) = (new.add(&mut transaction, run.attempt.created_by).await?, json!(draft));
        (result["model"], result["version"]) = (stored.name.into(), stored.version.into());
        result["input"]["samples"] = json!([]);
        run.attempt.end(&mut *transaction, Ok(result)).await?;
    }
    Ok(transaction.commit().await?)
}
