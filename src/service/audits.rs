//! Starting audits, and working with their verdicts.

use std::sync::Arc;

use futures_util::Stream;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Caller, Error, Name, PurposeAudit, Result, Service, Work, catalogues};
use crate::misuse::Settings;
use crate::store::audits::{self, Audit};
use crate::store::jobs::Job;
use crate::store::verdicts::{self, Status, StoredVerdict, VerdictFilter};
use crate::store::{Limit, Page, Paging, changes};

const COLUMNS: [&str; 25] = [
    "id",
    "audit",
    "kind",
    "fingerprint",
    "new",
    "status",
    "comment",
    "attack",
    "actor",
    "first",
    "last",
    "level",
    "outcome",
    "selected",
    "suppressed",
    "needs",
    "rivals",
    "author",
    "catalogue_version",
    "evidence",
    "case",
    "rank",
    "findings",
    "model",
    "model_version",
];

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum NewAudit {
    Misuse(MisuseAudit),
    Purpose(PurposeAudit),
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MisuseAudit {
    pub trail: Uuid,
    #[schema(value_type = String)]
    pub catalogue: Name,
    /// Of the catalogue. The default is its latest.
    pub version: Option<i32>,
    #[serde(flatten)]
    #[schema(inline)]
    pub settings: Settings,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Judgement {
    pub status: Status,
    pub comment: Option<String>,
}

fn no_verdict(id: i64) -> Error {
    Error::NotFound(format!("verdict {id}"))
}

impl Service {
    pub async fn start_audit(&self, caller: Caller, audit: NewAudit) -> Result<Job> {
        let mut audit = match audit {
            NewAudit::Misuse(audit) => audit,
            NewAudit::Purpose(audit) => return self.start_purpose_audit(caller, audit).await,
        };
        audit.settings.check().map_err(|(field, message)| Error::invalid(field, message))?;
        let trail = self.require_trail(audit.trail).await?;
        audit.version = catalogues::find(&self.pool, &audit.catalogue, audit.version).await?.version;
        self.start_job(caller, &trail, &Work::Misuse(audit)).await
    }

    pub async fn audit(&self, id: Uuid) -> Result<Audit> {
        audits::get(&self.pool, id).await?.ok_or_else(|| Error::NotFound(format!("audit {id}")))
    }

    pub async fn audits(&self, paging: Paging<Uuid>) -> Result<Page<Audit>> {
        Ok(audits::list(&self.pool, paging).await?)
    }

    async fn record_search(&self, caller: Caller, action: &str, filter: &VerdictFilter) -> Result<()> {
        // A mistyped id must not look like an audit that found nothing.
        if let Some(audit) = filter.audit {
            self.audit(audit).await?;
        }
        self.record_reading(
            caller,
            action,
            filter.audit.map(|audit| audit.to_string()).unwrap_or_default(),
            json!(filter),
        )
        .await
    }

    pub async fn verdicts(&self, caller: Caller, filter: &VerdictFilter) -> Result<Page<StoredVerdict>> {
        self.record_search(caller, "verdicts.read", filter).await?;
        Ok(verdicts::search(&self.pool, filter).await?)
    }

    pub async fn verdict(&self, caller: Caller, id: i64) -> Result<StoredVerdict> {
        let verdict = verdicts::get(&self.pool, id).await?.ok_or_else(|| no_verdict(id))?;
        self.record_reading(caller, "verdict.read", id, json!({})).await?;
        Ok(verdict)
    }

    /// All verdicts that fit the filter, as CSV that a spreadsheet opens safely.
    pub async fn export_verdicts(
        self: Arc<Self>,
        caller: Caller,
        filter: VerdictFilter,
    ) -> Result<impl Stream<Item = Result<Vec<u8>>> + use<>> {
        self.record_search(caller, "verdicts.exported", &filter).await?;
        Ok(super::pages(move |cursor| {
            let (service, filter) =
                (self.clone(), VerdictFilter { cursor, limit: Limit::MOST, ..filter.clone() });
            async move {
                let page = verdicts::search(&service.pool, &filter).await?;
                Ok((
                    super::export::rows(&COLUMNS, &page.items, cursor.is_none()).map_err(Error::Internal)?,
                    page.followed().map(|last| last.id),
                ))
            }
        }))
    }

    pub async fn judge(
        &self,
        caller: Caller,
        id: i64,
        Judgement { status, comment }: Judgement,
    ) -> Result<StoredVerdict> {
        super::check_comment(comment.as_deref())?;
        let mut transaction = self.pool.begin().await?;
        verdicts::judge(&mut transaction, id, status, comment.as_deref(), caller.id).await?;
        let verdict = verdicts::get(&mut *transaction, id).await?.ok_or_else(|| no_verdict(id))?;
        if verdict.status.is_none() {
            return Err(Error::Conflict("a clear case has nothing to confirm or dismiss".to_owned()));
        }
        changes::record(
            &mut transaction,
            caller.id,
            "verdict.judged",
            &id.to_string(),
            json!({ "status": status, "comment": comment }),
        )
        .await?;
        transaction.commit().await?;
        Ok(verdict)
    }
}
