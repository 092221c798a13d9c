//! Purpose models, and audits of behaviours that come in a request.

use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use sqlx::PgPool;
use sqlx::types::Json;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Caller, Error, Name, Result, Service, Turn, Work, background};
use crate::input::cases::{Behaviour, Cases};
use crate::input::document::DocumentError;
use crate::input::trail::StepColumns;
use crate::policy::quote;
use crate::purpose::{self, Drafting, Method, Model, Report, Rule, Solution, Solved};
use crate::store::audits::{self, Audit, NewVerdict};
use crate::store::jobs::Job;
use crate::store::models::{self, NewModel, StoredModel};
use crate::store::{Page, changes};

const CACHE_KIB: u64 = 2 << 20;

/// Solved models by the hash of their text, for requests and jobs alike.
static SOLVED: LazyLock<moka::future::Cache<String, Arc<Solved>>> = LazyLock::new(|| {
    let kibibytes = |_: &String, solved: &Arc<Solved>| (solved.model.bytes() / 1_024 + 16) as u32;
    let policy = moka::policy::EvictionPolicy::lru();
    moka::future::Cache::builder().max_capacity(CACHE_KIB).weigher(kibibytes).eviction_policy(policy).build()
});

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PurposeAudit {
    pub trail: Uuid,
    #[schema(value_type = String)]
    pub model: Name,
    /// Of the model. The default is its latest.
    pub version: Option<i32>,
    pub rule: Rule,
    /// These go before the columns that were named with the trail's files.
    #[serde(default)]
    pub columns: StepColumns,
    /// Actions that begin a new case, beside the model's own.
    #[serde(default)]
    pub restart: Vec<String>,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Behaviours {
    /// Of the model. The default is its latest.
    pub version: Option<i32>,
    pub rule: Rule,
    pub behaviours: Vec<Behaviour>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewDraft {
    pub trail: Uuid,
    #[serde(default)]
    pub columns: StepColumns,
    #[serde(flatten)]
    pub drafting: Drafting,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Audited {
    pub audit: Uuid,
    /// Of the model.
    pub version: i32,
    #[serde(flatten)]
    pub report: Report,
}

pub async fn find(pool: &PgPool, name: &str, version: Option<i32>) -> Result<StoredModel> {
    let of = version.map(|number| format!(" of version {number}")).unwrap_or_default();
    let found = models::find(pool, Some(name), version).await?.pop();
    found.ok_or_else(|| Error::NotFound(format!("purpose model {}{of}", quote(name))))
}

pub fn sha256(source: &[u8]) -> String {
    hex::encode(Sha256::digest(source))
}

/// Callers that want the same model at once share one solving, which goes on if they give up.
async fn solve(
    sha256: String,
    source: impl Future<Output = Result<Bytes>> + Send + 'static,
) -> Result<Arc<Solved>> {
    let work = async {
        let source = source.await?;
        background(move || Ok(Solved::new(Model::read(&*source)?, Method::Auto)?)).await.map(Arc::new)
    };
    let shared = tokio::spawn(SOLVED.try_get_with(sha256, work));
    shared.await?.map_err(|error| match &*error {
        Error::Document(error) => error.clone().into(),
        Error::Unavailable(why) => Error::Unavailable(why),
        Error::Internal(cause) => Error::Internal(anyhow::anyhow!("{cause:#}")),
        other => DocumentError::malformed(other).into(),
    })
}

pub async fn solved(pool: &PgPool, model: &StoredModel) -> Result<Arc<Solved>> {
    let (pool, own) = (pool.clone(), model.clone());
    solve(model.sha256.clone(), async move { Ok(models::source(&pool, &own).await?.into()) }).await
}

/// An audit's record, and its verdicts as they are stored.
pub fn record(
    model: &StoredModel,
    trail: Option<Uuid>,
    report: &Report,
    named: bool,
    by: Uuid,
) -> Result<(Audit, Vec<NewVerdict>)> {
    let audit = Audit {
        id: Uuid::now_v7(),
        kind: "purpose".to_owned(),
        trail,
        model: Some(model.name.clone()),
        model_version: Some(model.version),
        summary: Json(json!(report.summary)),
        created_by: by,
        ..Audit::default()
    };
    // Cases that have only a position for a name are never those of another audit.
    let scope = if named { model.name.clone() } else { audit.id.to_string() };
    Ok((audit, NewVerdict::purposes(&scope, &report.summary.rule, &report.verdicts)?))
}

impl Service {
    /// Checks and solves a model, and stores it as a new version unless its text is that of the latest.
    pub async fn put_model(&self, caller: Caller, name: &Name, source: Bytes) -> Result<StoredModel> {
        let (_turn, sha256) = (Turn::take().await?, sha256(&source));
        let solved = solve(sha256.clone(), std::future::ready(Ok(source.clone()))).await?;
        let mut transaction = self.pool.begin().await?;
        let new = NewModel { name, source: &source, sha256: &sha256, model: &solved.model };
        let stored = new.add(&mut transaction, caller.id).await?;
        transaction.commit().await?;
        Ok(stored)
    }

    pub async fn models(&self) -> Result<Page<StoredModel>> {
        Ok(Page { items: models::find(&self.pool, None, None).await?, next: None })
    }

    pub async fn model(&self, name: &str, version: Option<i32>) -> Result<StoredModel> {
        find(&self.pool, name, version).await
    }

    pub async fn model_source(&self, name: &str, version: Option<i32>) -> Result<Vec<u8>> {
        let (model, _turn) = (self.model(name, version).await?, Turn::take().await?);
        Ok(models::source(&self.pool, &model).await?)
    }

    pub async fn solved_model(&self, name: &str, version: Option<i32>) -> Result<Arc<Solved>> {
        solved(&self.pool, &self.model(name, version).await?).await
    }

    /// V*, Q* and the optimal actions, as JSON.
    pub async fn solution(&self, name: &str, version: Option<i32>, method: Method) -> Result<Vec<u8>> {
        let write = |solved: &Solved| {
            serde_json::to_vec(&Solution::Actions(solved)).map_err(|error| Error::Internal(error.into()))
        };
        let (model, turn) = (self.model(name, version).await?, Turn::take().await?);
        if method == Method::Auto {
            let solved = solved(&self.pool, &model).await?;
            return background(turn.through(move || write(&solved))).await;
        }
        let source = models::source(&self.pool, &model).await?;
        background(turn.through(move || write(&Solved::new(Model::read(&*source)?, method)?))).await
    }

    pub async fn audit_behaviours(&self, caller: Caller, name: &str, asked: Behaviours) -> Result<Audited> {
        let model = self.model(name, asked.version).await?;
        let (solved, version) = (solved(&self.pool, &model).await?, model.version);
        let run = move || {
            let cases = Cases::given(&asked.behaviours)
                .map_err(|field| Error::invalid(field, "give at least one"))?;
            let audit = purpose::Audit {
                solved: &solved,
                rule: &asked.rule,
                restart: &[],
                watcher: &|_| ControlFlow::Continue(()),
            };
            let report = audit.run(&cases)?;
            Ok((
                record(
                    &model,
                    None,
                    &report,
                    asked.behaviours.iter().all(|own| own.case.is_some()),
                    caller.id,
                )?,
                report,
            ))
        };
        let ((audit, verdicts), report) = super::blocking(run).await?;
        let mut transaction = self.pool.begin().await?;
        audits::insert(&mut transaction, &audit, verdicts).await?;
        changes::record(&mut transaction, caller.id, "purpose.audited", name, json!({ "audit": audit.id }))
            .await?;
        transaction.commit().await?;
        Ok(Audited { audit: audit.id, version, report })
    }

    pub(super) async fn start_purpose_audit(&self, caller: Caller, mut audit: PurposeAudit) -> Result<Job> {
        let model = self.model(&audit.model, audit.version).await?;
        let solved = solved(&self.pool, &model).await?;
        audit.rule.check(&solved.model)?;
        solved
            .model
            .actions
            .find_all(&audit.restart, "action")
            .map_err(|why| Error::invalid("restart", why))?;
        audit.version = Some(model.version);
        self.start_job(caller, &self.require_trail(audit.trail).await?, &Work::Purpose(audit)).await
    }

    /// The job stores the draft as a new version of the model.
    pub async fn start_draft(&self, caller: Caller, model: Name, draft: NewDraft) -> Result<Job> {
        draft.drafting.check()?;
        self.start_job(caller, &self.require_trail(draft.trail).await?, &Work::Draft { model, draft }).await
    }
}
