//! Stored properties of subjects and resources.

use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgConnection, PgExecutor, PgPool, QueryBuilder};
use utoipa::ToSchema;

use super::copy::Rows;
use super::{Document, Page, Paging, Result};

#[derive(Debug, Serialize, Deserialize, FromRow, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Entity {
    #[serde(rename = "type")]
    pub kind: String,
    pub id: String,
    /// In a bulk upload, null deletes the entity.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(value_type = Option<Object>)]
    pub properties: Option<Document>,
}

pub struct Revised {
    pub kind: String,
    pub id: String,
    pub properties: Option<String>,
    pub revision: i64,
}

impl Entity {
    pub fn encode(&self, rows: &mut Rows) {
        rows.row(3)
            .text(self.kind.as_str())
            .text(self.id.as_str())
            .text(self.properties.as_ref().map(|own| own.get()));
    }
}

/// Makes the table that [`stage`] fills and [`merge`] empties.
pub async fn begin(transaction: &mut PgConnection) -> Result<()> {
    let create = r#"create temporary table staged_entities
        (place bigint generated always as identity, type text collate "C", id text collate "C", properties text) on commit drop"#;
    sqlx::raw_sql(create).execute(transaction).await.map(drop)
}

pub async fn stage(transaction: &mut PgConnection, rows: &Rows) -> Result<()> {
    rows.copy(transaction, "copy staged_entities (type, id, properties) from stdin (format binary)").await
}

/// Stores what is staged, the last of each entity, and gives how many changed.
pub async fn merge(transaction: &mut PgConnection) -> Result<u64> {
    super::lock(transaction, "entities").await?;
    let merge = "insert into entities (type, id, properties)
        select distinct on (type, id) type, id, properties::json from staged_entities order by type, id, place desc
        on conflict (type, id) do update set properties = excluded.properties, revision = excluded.revision
        where entities.properties::text is distinct from excluded.properties::text";
    Ok(sqlx::raw_sql(merge).execute(transaction).await?.rows_affected())
}

/// How many entities there are, and the bytes of their types, ids and properties.
pub async fn size(transaction: &mut PgConnection) -> Result<(i64, i64)> {
    let size = "select count(*), coalesce(sum(octet_length(type) + octet_length(id) + octet_length(properties::text)), 0)
        from entities where properties is not null";
    sqlx::query_as(size).fetch_one(transaction).await
}

pub async fn set(transaction: &mut PgConnection, entity: &Entity) -> Result<()> {
    super::lock(transaction, "entities").await?;
    sqlx::query!(
        "insert into entities (type, id, properties) values ($1, $2, $3::text::json)
        on conflict (type, id) do update set properties = excluded.properties, revision = excluded.revision",
        entity.kind,
        entity.id,
        entity.properties.as_ref().map(|own| own.get())
    )
    .execute(transaction)
    .await
    .map(drop)
}

pub async fn get(db: impl PgExecutor<'_>, kind: &str, id: &str) -> Result<Option<Entity>> {
    sqlx::query_as!(
        Entity,
        r#"select type as kind, id, properties as "properties: _" from entities where type = $1 and id = $2 and properties is not null"#,
        kind, id
    )
    .fetch_optional(db)
    .await
}

/// In the order of their ids.
pub async fn list(db: &PgPool, kind: &str, paging: Paging<String>) -> Result<Page<Entity>> {
    let after = paging
        .cursor
        .and_then(|cursor| String::from_utf8(hex::decode(cursor).ok()?).ok())
        .unwrap_or_default();
    let mut query =
        QueryBuilder::new("select type as kind, id, properties from entities where properties is not null");
    super::narrow(&mut query, [("type =", Some(kind)), ("id >", Some(&after))]);
    query.push(" order by id");
    let bytes = |entity: &Entity| entity.properties.as_ref().map_or(0, |own| own.get().len());
    Page::gather(db, query, paging.limit, bytes, |entity| hex::encode(&entity.id)).await
}

/// What has changed since a revision, in order.
pub fn since(pool: &PgPool, revision: i64) -> BoxStream<'_, Result<Revised>> {
    sqlx::query_as!(
        Revised,
        "select type as kind, id, properties::text, revision from entities where revision > $1 order by revision",
        revision
    )
    .fetch(pool)
}
