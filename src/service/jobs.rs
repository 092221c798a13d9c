//! Starting, following and cancelling long work.

use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Caller, Error, MisuseAudit, Name, NewDraft, PurposeAudit, Result, Role, Service, blocking};
use crate::evolve::Settings;
use crate::input::time::Moment;
use crate::store::jobs::{self, Job};
use crate::store::{Page, Paging, changes};

const MAX_QUESTIONS: u16 = 1_000;
/// Each kind of job, and the role that works with it.
const KINDS: [(&str, Role); 6] = [
    ("replay", Role::Audit),
    ("questions", Role::Review),
    ("inference", Role::Review),
    ("misuse", Role::Audit),
    ("purpose", Role::Audit),
    ("draft", Role::Audit),
];

/// What a job was asked to do.
#[derive(Debug, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Work {
    Inference { policy: Name, settings: Settings },
    Replay { policy: Name, version: i32, period: Period },
    Questions { policy: Name, questions: Questions },
    Misuse(MisuseAudit),
    Purpose(PurposeAudit),
    Draft { model: Name, draft: NewDraft },
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Period {
    /// Decisions from this time on.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub from: Option<Moment>,
    /// Decisions before this time.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub to: Option<Moment>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Questions {
    #[schema(minimum = 1, maximum = 1000)]
    pub count: u16,
    pub seed: u64,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub from: Option<Moment>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub to: Option<Moment>,
}

impl Default for Questions {
    fn default() -> Self {
        Self { count: 10, seed: 0, from: None, to: None }
    }
}

impl Period {
    fn check(self) -> Result<()> {
        let backwards = self.from.zip(self.to).is_some_and(|(from, to)| from.0 >= to.0);
        if backwards { Err(Error::invalid("from", "it must be before `to`")) } else { Ok(()) }
    }
}

pub(super) fn kinds(caller: Caller) -> Vec<&'static str> {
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

    /// The version decides under today's guardrails, and without precedents.
    pub async fn replay(&self, caller: Caller, name: Name, version: i32, period: Period) -> Result<Job> {
        period.check()?;
        self.version(&name, version).await?;
        self.start_job(caller, &name.clone(), &Work::Replay { policy: name, version, period }).await
    }

    pub async fn propose_questions(&self, caller: Caller, name: Name, questions: Questions) -> Result<Job> {
        Period { from: questions.from, to: questions.to }.check()?;
        if !(1..=MAX_QUESTIONS).contains(&questions.count) {
            return Err(Error::invalid("count", format_args!("give 1 to {MAX_QUESTIONS}")));
        }
        self.policy(&name).await?;
        self.start_job(caller, &name.clone(), &Work::Questions { policy: name, questions }).await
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
