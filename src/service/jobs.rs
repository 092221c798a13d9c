//! Starting, following and cancelling long work.

use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::{Caller, Error, MisuseAudit, Name, NewDraft, PurposeAudit, Result, Role, Service, blocking};
use crate::evolve::Settings;
use crate::store::jobs::{self, Job};
use crate::store::{Page, Paging, changes};

/// Each kind of job, and the role that works with it.
const KINDS: [(&str, Role); 4] =
    [("inference", Role::Review), ("misuse", Role::Audit), ("purpose", Role::Audit), ("draft", Role::Audit)];

/// What a job was asked to do.
#[derive(Debug, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Work {
    Inference { policy: Name, settings: Settings },
    Misuse(MisuseAudit),
    Purpose(PurposeAudit),
    Draft { model: Name, draft: NewDraft },
}

fn kinds(caller: Caller) -> Vec<&'static str> {
    KINDS.into_iter().filter(|(_, role)| caller.may(*role)).map(|(kind, _)| kind).collect()
}

impl Service {
    /// The job learns from the definition and examples as they are when it runs.
    pub async fn infer(&self, caller: Caller, name: Name, settings: Settings) -> Result<Job> {
        let policy = self.policy(&name).await?;
        if settings.warm && policy.active.is_none() {
            return Err(Error::invalid("warm", "there is no active version to start from"));
        }
        let settings = blocking(move || Ok(settings.check(&policy.definition).map(|()| settings)?)).await?;
        self.start_job(caller, &name.clone(), &Work::Inference { policy: name, settings }).await
    }

    pub(super) async fn start_job(&self, caller: Caller, target: &str, work: &Work) -> Result<Job> {
        let (mut transaction, kind) = (self.pool.begin().await?, <&str>::from(work));
        let id = jobs::insert(&self.pool, &mut transaction, kind, work, caller.id).await?;
        changes::record(
            &mut transaction,
            caller.id,
            &format!("{kind}.started"),
            target,
            json!({ "job": id }),
        )
        .await?;
        transaction.commit().await?;
        self.job(caller, id).await
    }

    pub async fn job(&self, caller: Caller, id: Uuid) -> Result<Job> {
        jobs::get(&self.pool, id, &kinds(caller)).await?.ok_or_else(|| Error::NotFound(format!("job {id}")))
    }

    pub async fn jobs(&self, caller: Caller, paging: Paging<Uuid>) -> Result<Page<Job>> {
        Ok(jobs::list(&self.pool, &kinds(caller), paging).await?)
    }

    /// The job is cancelled when this returns, and leaves no result. Its worker stops soon after.
    pub async fn cancel_job(&self, caller: Caller, id: Uuid) -> Result<Job> {
        self.job(caller, id).await?;
        let mut transaction = self.pool.begin().await?;
        if jobs::cancel(&mut transaction, id).await? {
            changes::record(&mut transaction, caller.id, "job.cancelled", &id.to_string(), json!({})).await?;
        }
        transaction.commit().await?;
        match self.job(caller, id).await? {
            job if job.state == "cancelled" => Ok(job),
            job => Err(Error::Conflict(format!("the job has already {}", job.state))),
        }
    }
}
