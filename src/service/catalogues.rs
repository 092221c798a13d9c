//! Catalogues of attacks, and suppressions of their verdicts.

use std::sync::LazyLock;

use serde_json::json;
use sqlx::PgPool;
use uuid::Uuid;

use super::{Caller, Error, Name, Result, Service, blocking};
use crate::input;
use crate::misuse::{BUILT_IN, Catalogue, Suppression};
use crate::policy::quote;
use crate::store::catalogues::{self, StoredCatalogue, StoredSuppression};
use crate::store::{self, Page, changes};

/// Each is compiled once, to count its attacks.
static BUILT: LazyLock<Vec<StoredCatalogue>> = LazyLock::new(|| {
    let attacks = |name| {
        Catalogue::built_in(name).and_then(std::result::Result::ok).map_or(0, |own| own.attacks.len() as i32)
    };
    BUILT_IN
        .iter()
        .map(|(name, source, _)| StoredCatalogue {
            name: (*name).to_owned(),
            version: None,
            attacks: attacks(name),
            source: Some((*source).to_owned()),
        })
        .collect()
});

/// A built-in catalogue, or that version of a user's, or else its latest.
pub async fn find(pool: &PgPool, name: &str, version: Option<i32>) -> Result<StoredCatalogue> {
    let found = match BUILT.iter().find(|own| own.name == name).cloned() {
        Some(catalogue) => Some(catalogue).filter(|_| version.is_none()),
        None => catalogues::get(pool, name, version).await?,
    };
    found.ok_or_else(|| {
        Error::NotFound(format!(
            "catalogue {}{}",
            quote(name),
            version.map(|number| format!(" of version {number}")).unwrap_or_default()
        ))
    })
}

impl Service {
    /// Stores a new version, unless the text is that of the latest.
    pub async fn put_catalogue(
        &self,
        caller: Caller,
        name: &Name,
        bytes: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<StoredCatalogue> {
        if BUILT_IN.iter().any(|(own, ..)| *own == &**name) {
            return Err(Error::Conflict(format!("{} is built in; choose another name", quote(name))));
        }
        let read = move || {
            Ok((
                Catalogue::read(bytes.as_ref())?.attacks.len() as i32,
                input::text(bytes.as_ref())?.into_owned(),
            ))
        };
        let (attacks, source) = blocking(read).await?;
        let mut transaction = self.pool.begin().await?;
        store::lock(&mut transaction, "catalogues").await?;
        let stored = match catalogues::get(&mut *transaction, name, None).await? {
            Some(same) if same.source.as_ref() == Some(&source) => same,
            latest => {
                let version = Some(latest.and_then(|latest| latest.version).unwrap_or(0) + 1);
                let new = StoredCatalogue { name: name.to_string(), version, attacks, source: Some(source) };
                catalogues::insert(&mut transaction, &new, caller.id).await?;
                changes::record(
                    &mut transaction,
                    caller.id,
                    "catalogue.defined",
                    name,
                    json!({ "version": version }),
                )
                .await?;
                new
            }
        };
        transaction.commit().await?;
        Ok(StoredCatalogue { source: None, ..stored })
    }

    pub async fn catalogue(&self, name: &str, version: Option<i32>) -> Result<StoredCatalogue> {
        find(&self.pool, name, version).await
    }

    pub async fn catalogues(&self) -> Result<Page<StoredCatalogue>> {
        let mut items: Vec<_> =
            BUILT.iter().map(|own| StoredCatalogue { source: None, ..own.clone() }).collect();
        items.extend(catalogues::list(&self.pool).await?);
        Ok(Page { items, next: None })
    }

    /// It applies to the audits that run from now until it expires.
    pub async fn suppress(&self, caller: Caller, suppression: Suppression) -> Result<StoredSuppression> {
        suppression.check().map_err(|(field, message)| Error::invalid(field, message))?;
        let mut transaction = self.pool.begin().await?;
        let stored = catalogues::suppress(&mut transaction, &suppression, caller.id).await?;
        changes::record(
            &mut transaction,
            caller.id,
            "suppression.added",
            &stored.id.to_string(),
            json!(suppression),
        )
        .await?;
        transaction.commit().await?;
        Ok(stored)
    }

    pub async fn suppressions(&self) -> Result<Page<StoredSuppression>> {
        Ok(Page { items: catalogues::suppressions(&self.pool).await?, next: None })
    }

    pub async fn lift_suppression(&self, caller: Caller, id: Uuid) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        if !catalogues::lift(&mut transaction, id).await? {
            return Err(Error::NotFound(format!("suppression {id}")));
        }
        changes::record(&mut transaction, caller.id, "suppression.lifted", &id.to_string(), json!({}))
            .await?;
        Ok(transaction.commit().await?)
    }
}
