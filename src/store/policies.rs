//! Policies and the revisions of their definitions.

use serde::Serialize;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Page, Paging, Result};
use crate::policy::Definition;

#[derive(Debug, Serialize, ToSchema)]
pub struct Policy {
    pub name: String,
    /// Of the definition, counting from 1.
    pub revision: i32,
    /// The version that decides.
    pub active: Option<i32>,
    #[schema(value_type = Definition)]
    pub definition: Json<Definition>,
}

/// Enough to tell whether a policy has changed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub name: String,
    pub revision: i32,
    pub active: Option<i32>,
    /// How often its precedents have changed.
    pub precedents: i64,
}

pub async fn heads(db: impl PgExecutor<'_>) -> Result<Vec<Head>> {
    sqlx::query_as!(Head, "select name, revision, active, precedents from policies").fetch_all(db).await
}

pub async fn get(db: impl PgExecutor<'_>, name: &str) -> Result<Option<Policy>> {
    sqlx::query_as!(
        Policy,
        r#"select name, p.revision, active, definition as "definition: _"
        from policies p join definitions d on (d.policy, d.revision) = (name, p.revision) where name = $1"#,
        name
    )
    .fetch_optional(db)
    .await
}

/// The policy, which nobody else can change until the transaction ends.
pub async fn hold(transaction: &mut PgConnection, name: &str) -> Result<Option<Policy>> {
    super::lock(transaction, &format!("policy {name}")).await?;
    get(transaction, name).await
}

pub async fn list(db: impl PgExecutor<'_>, paging: Paging<String>) -> Result<Page<Policy>> {
    let policies = sqlx::query_as!(
        Policy,
        r#"select name, p.revision, active, definition as "definition: _"
        from policies p join definitions d on (d.policy, d.revision) = (name, p.revision)
        where name > $1 order by name limit $2"#,
        paging.cursor.unwrap_or_default(),
        paging.limit.fetched()
    );
    Ok(Page::new(policies.fetch_all(db).await?, paging.limit, |policy| policy.name.clone()))
}

pub async fn definition(db: impl PgExecutor<'_>, name: &str, revision: i32) -> Result<Definition> {
    let definition = sqlx::query_scalar!(
        r#"select definition as "definition: Json<Definition>" from definitions where policy = $1 and revision = $2"#,
        name,
        revision
    );
    Ok(definition.fetch_one(db).await?.0)
}

/// Makes `definition` the current one, and gives its revision.
pub async fn define(
    transaction: &mut PgConnection,
    name: &str,
    definition: &Definition,
    by: Uuid,
) -> Result<i32> {
    sqlx::query_scalar!(
        "with policy as (
            insert into policies (name, revision) values ($1, 1)
            on conflict (name) do update set revision = policies.revision + 1 returning revision
        )
        insert into definitions (policy, revision, definition, created_by)
        select $1, revision, $2::text::json, $3 from policy returning revision",
        name,
        super::json(definition)?,
        by
    )
    .fetch_one(transaction)
    .await
}

pub async fn activate(transaction: &mut PgConnection, name: &str, version: i32) -> Result<()> {
    sqlx::query!("update policies set active = $2 where name = $1", name, version)
        .execute(transaction)
        .await
        .map(drop)
}

/// Another policy that governs one of these resource types, and that type. Callers take turns.
pub async fn rival(
    transaction: &mut PgConnection,
    name: &str,
    types: &[String],
) -> Result<Option<(String, String)>> {
    super::lock(transaction, "resource types").await?;
    let rival = sqlx::query!(
        r#"select name, type as "type!"
        from policies p join definitions d on (d.policy, d.revision) = (name, p.revision), json_array_elements_text(definition->'resource_types') type
        where name <> $1 and type = any($2) limit 1"#,
        name,
        types
    );
    Ok(rival.fetch_optional(transaction).await?.map(|own| (own.name, own.r#type)))
}
