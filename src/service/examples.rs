//! Adding, listing, exporting and withdrawing examples.

use std::sync::Arc;

use futures_util::Stream;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use sqlx::{PgConnection, Postgres, Transaction};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Caller, Error, Result, Service, blocking};
use crate::input::examples::{self as file, Export};
use crate::policy::Definition;
use crate::store::examples::{self, ExampleFilter, NewUpload, Recall, StoredExample, Upload, UploadSummary};
use crate::store::policies::Policy;
use crate::store::reviews::{self, Ending};
use crate::store::{self, Limit, Page, Paging, changes, relearning};

const MAX_IDEMPOTENCY_KEY: usize = 255;

#[derive(Debug, Serialize, ToSchema)]
pub struct Uploaded {
    #[serde(flatten)]
    pub upload: Upload,
    /// The `Idempotency-Key` was known: this is the earlier answer, and nothing was added now.
    pub repeated: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ExportFormat {
    #[default]
    Csv,
    Jsonl,
}

/// Asks for a new candidate after a change of examples. Until a version is active, learning is done by hand.
pub(super) async fn relearn(transaction: &mut PgConnection, policy: &Policy, caller: Caller) -> Result<()> {
    let feedback = policy.definition.feedback;
    if feedback.relearn && policy.active.is_some() {
        relearning::ask(transaction, &policy.name, feedback.quiet_seconds.into(), caller.id).await?;
    }
    Ok(())
}

impl Service {
    /// Stores all of a file's examples, or none.
    pub async fn add_examples(
        &self,
        caller: Caller,
        name: &str,
        bytes: impl AsRef<[u8]> + Send + 'static,
        idempotency_key: Option<&str>,
    ) -> Result<Uploaded> {
        if idempotency_key.is_some_and(|key| key.is_empty() || key.len() > MAX_IDEMPOTENCY_KEY) {
            return Err(Error::invalid(
                "Idempotency-Key",
                format_args!("give 1 to {MAX_IDEMPOTENCY_KEY} characters"),
            ));
        }
        let (policy, id) = (self.policy(name).await?, Uuid::now_v7());
        let definition = policy.definition.0.clone();
        let own_name = policy.name.clone();
        let (digest, read) = blocking(move || {
            let read = || -> Result<_> {
                let file::Examples { rows, skipped, replaced, ignored_columns } =
                    file::read(bytes.as_ref(), &definition)?;
                let ids: Vec<_> = rows.iter().filter_map(|row| Some(row.id.as_ref()?.to_string())).collect();
                let encoded = examples::encode(&own_name, id, &rows, &definition)?;
                Ok((encoded, ids, UploadSummary { added: rows.len(), skipped, replaced, ignored_columns }))
            };
            Ok((Sha256::digest(bytes.as_ref()).to_vec(), read()))
        })
        .await?;

        let mut transaction = self.pool.begin().await?;
        store::lock(&mut transaction, &format!("examples {name}")).await?;
        // A repeat gets its first answer even if the definition has changed since.
        match examples::upload_with_key(&mut transaction, name, idempotency_key).await? {
            Some(upload) if upload.digest == digest => return Ok(Uploaded { upload, repeated: true }),
            Some(_) => {
                return Err(Error::invalid("Idempotency-Key", "this key was used for a different file"));
            }
            None => {}
        }
        let (rows, ids, mut summary) = read?;
        summary.replaced += examples::known(&mut transaction, name, &ids).await? as usize;
        let new = NewUpload {
            id,
            policy: name,
            idempotency_key,
            digest: &digest,
            summary: &summary,
            review: None,
            comment: None,
        };
        let upload = examples::add_upload(&mut transaction, &new, caller.id).await?;
        examples::copy(&mut transaction, &rows).await?;
        relearn(&mut transaction, &policy, caller).await?;
        changes::record(
            &mut transaction,
            caller.id,
            "examples.added",
            name,
            json!({ "upload": id, "added": summary.added }),
        )
        .await?;
        transaction.commit().await?;
        Ok(Uploaded { upload, repeated: false })
    }

    pub async fn examples(&self, name: &str, filter: &ExampleFilter) -> Result<Page<StoredExample>> {
        self.policy(name).await?;
        Ok(examples::list(&self.pool, name, filter).await?)
    }

    pub async fn uploads(&self, name: &str, paging: Paging<Uuid>) -> Result<Page<Upload>> {
        self.policy(name).await?;
        Ok(examples::uploads(&self.pool, name, paging).await?)
    }

    /// The current examples as a file.
    pub async fn export_examples(
        self: Arc<Self>,
        name: &str,
        format: ExportFormat,
    ) -> Result<impl Stream<Item = Result<Vec<u8>>> + use<>> {
        let policy = Arc::new(self.policy(name).await?);
        Ok(super::pages(move |cursor| {
            let (service, policy) = (self.clone(), policy.clone());
            async move {
                let filter = ExampleFilter { cursor, limit: Limit::MOST, ..Default::default() };
                let page = examples::list(&service.pool, &policy.name, &filter).await?;
                let bytes = match format {
                    ExportFormat::Jsonl => super::json_lines(&page.items)?,
                    ExportFormat::Csv => table(&page.items, &policy.definition, cursor.is_none())
                        .map_err(|error| Error::Internal(error.into()))?,
                };
                Ok((bytes, page.followed().map(|last| last.example)))
            }
        }))
    }

    /// Commits a withdrawal. The precedents of withdrawn answers end with it.
    async fn withdrawn(
        &self,
        mut transaction: Transaction<'_, Postgres>,
        caller: Caller,
        policy: &Policy,
        action: &str,
        detail: serde_json::Value,
    ) -> Result<()> {
        reviews::end_precedents(&mut transaction, &policy.name, Ending::Withdrawn).await?;
        relearn(&mut transaction, policy, caller).await?;
        changes::record(&mut transaction, caller.id, action, &policy.name, detail).await?;
        self.publish(transaction).await
    }

    pub async fn withdraw_example(&self, caller: Caller, name: &str, example: i64) -> Result<()> {
        let (policy, mut transaction) = (self.policy(name).await?, self.pool.begin().await?);
        if !examples::withdraw(&mut transaction, name, example).await? {
            return Err(Error::NotFound(format!("example {example} in this policy")));
        }
        self.withdrawn(transaction, caller, &policy, "example.withdrawn", json!({ "example": example })).await
    }

    /// The examples that the upload replaced count again.
    pub async fn withdraw_upload(&self, caller: Caller, name: &str, upload: Uuid) -> Result<()> {
        let (policy, mut transaction) = (self.policy(name).await?, self.pool.begin().await?);
        let count = examples::withdraw_uploads(&mut transaction, name, &[upload]).await?;
        let count = count.ok_or_else(|| Error::NotFound(format!("upload {upload} in this policy")))?;
        self.withdrawn(
            transaction,
            caller,
            &policy,
            "upload.withdrawn",
            json!({ "upload": upload, "examples": count }),
        )
        .await
    }

    /// Withdraws one key's uploads and answers, and gives how many examples they held.
    pub async fn recall(&self, caller: Caller, name: &str, which: Recall) -> Result<i64> {
        let (policy, mut transaction) = (self.policy(name).await?, self.pool.begin().await?);
        let uploads = examples::uploads_by(&mut *transaction, name, &which).await?;
        let count = examples::withdraw_uploads(&mut transaction, name, &uploads).await?;
        let count = count.ok_or_else(|| {
            Error::NotFound("upload or answer of that key in this policy and period".to_owned())
        })?;
        let detail = json!({ "key": which.key, "from": which.from, "examples": count });
        self.withdrawn(transaction, caller, &policy, "uploads.withdrawn", detail).await.map(|()| count)
    }
}

fn table(examples: &[StoredExample], definition: &Definition, first: bool) -> csv::Result<Vec<u8>> {
    let mut export = Export::new(definition);
    if first {
        export.header()?;
    }
    for StoredExample { attributes, band, id, time, .. } in examples {
        export.row(
            attributes,
            [
                band,
                id.as_deref().unwrap_or_default(),
                &time.map(|time| time.to_rfc3339()).unwrap_or_default(),
            ],
        )?;
    }
    export.finish()
}
