//! Purpose models, in versions.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::{PgConnection, PgExecutor};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Result, changes};
use crate::purpose::Model;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct StoredModel {
    pub name: String,
    pub version: i32,
    /// Of its text.
    pub sha256: String,
    pub purposes: Vec<String>,
    pub states: i32,
    /// Not counting `stop`.
    pub transitions: i32,
    pub drafted: bool,
    pub created_at: DateTime<Utc>,
    pub created_by: Uuid,
}

/// That version, or else the latest, of the model with that name, or else of each.
pub async fn find(
    db: impl PgExecutor<'_>,
    name: Option<&str>,
    version: Option<i32>,
) -> Result<Vec<StoredModel>> {
    sqlx::query_as!(
        StoredModel,
        "select distinct on (name) name, version, sha256, purposes, states, transitions, drafted, created_at, created_by
        from purpose_models where name = coalesce($1, name) and version = coalesce($2, version) order by name, version desc",
        name, version
    )
    .fetch_all(db)
    .await
}

pub async fn source(db: impl PgExecutor<'_>, model: &StoredModel) -> Result<Vec<u8>> {
    sqlx::query_scalar!(
        "select source from purpose_models where name = $1 and version = $2",
        model.name,
        model.version
    )
    .fetch_one(db)
    .await
}

pub struct NewModel<'a> {
    pub name: &'a str,
    pub source: &'a [u8],
    pub sha256: &'a str,
    pub model: &'a Model,
}

impl NewModel<'_> {
    /// Stores a new version, unless the text is that of the latest.
    pub async fn add(self, transaction: &mut PgConnection, by: Uuid) -> Result<StoredModel> {
        let Self { name, source, sha256, model } = self;
        super::lock(transaction, "purpose models").await?;
        let version = match find(&mut *transaction, Some(name), None).await?.pop() {
            Some(same) if same.sha256 == sha256 => return Ok(same),
            latest => latest.map_or(1, |latest| latest.version + 1),
        };
        let purposes: Vec<_> = model.purposes.iter().map(str::to_owned).collect();
        changes::record(transaction, by, "model.defined", name, serde_json::json!({ "version": version }))
            .await?;
        sqlx::query_as!(
            StoredModel,
            "insert into purpose_models values ($1, $2, $3, $4, $5, $6, $7, $8, now(), $9)
            returning name, version, sha256, purposes, states, transitions, drafted, created_at, created_by",
            name,
            version,
            source,
            sha256,
            &purposes,
            model.states.len() as i32,
            model.transitions() as i32,
            model.is_drafted(),
            by
        )
        .fetch_one(transaction)
        .await
    }
}
