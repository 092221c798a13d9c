//! Defining policies, and choosing which version decides.

use std::ops::Deref;

use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::PgConnection;
use sqlx::types::Json;
use utoipa::ToSchema;

use super::{Caller, Error, Result, Service};
use crate::policy::{Definition, quote};
use crate::store::policies::{self, Policy};
use crate::store::reviews::{self, Ending};
use crate::store::{Page, Paging, changes, versions};

const MAX_NAME: usize = 100;

/// The name of a policy, which is safe in an address, a file name or a metric.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> std::result::Result<Self, String> {
        let plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        let rule = || {
            format!(
                "a name is 1 to {MAX_NAME} letters, digits, dots, hyphens or underscores, and starts with a letter or digit"
            )
        };
        (plain && name.len() <= MAX_NAME).then_some(Self(name)).ok_or_else(rule)
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Active {
    pub version: i32,
    /// Only if this version is active now or, with null, none is.
    #[serde(default, deserialize_with = "given")]
    pub if_active: Option<Option<i32>>,
    /// Why, for the history.
    #[serde(alias = "reason")]
    pub comment: Option<String>,
}

/// Tells a null from a field that is left out.
fn given<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<Option<Option<i32>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Activation {
    pub version: i32,
    /// The version that was active before.
    pub previous: Option<i32>,
    pub warnings: Vec<String>,
}

pub(super) fn no_policy(name: &str) -> Error {
    Error::NotFound(format!("policy {}", quote(name)))
}

pub(super) fn no_version(name: &str, version: i32) -> Error {
    Error::NotFound(format!("version {version} of the policy {}", quote(name)))
}

/// What an admin should know before a version, made under `definition`, goes live.
pub(super) async fn cautions(
    db: &mut PgConnection,
    policy: &Policy,
    version: i32,
    definition: &Definition,
) -> Result<Vec<String>> {
    let misfit = policy.definition.check_guardrails(definition).err();
    let withdrawn = versions::withdrawn_examples(db, &policy.name, version).await?;
    let all = [
        misfit.map(|error| {
            format!("A guardrail is newer than this version, and denies where it can't be evaluated: {error}")
        }),
        (withdrawn > 0).then(|| {
            format!("This version was learned from {withdrawn} example(s) that have since been withdrawn.")
        }),
    ];
    Ok(all.into_iter().flatten().collect())
}

impl Service {
    pub async fn policy(&self, name: &str) -> Result<Policy> {
        policies::get(&self.pool, name).await?.ok_or_else(|| no_policy(name))
    }

    pub async fn policies(&self, paging: Paging<String>) -> Result<Page<Policy>> {
        Ok(policies::list(&self.pool, paging).await?)
    }

    /// Guardrails apply at once. Attributes and bands wait for a version that is made under them.
    pub async fn define(&self, caller: Caller, name: &Name, definition: Definition) -> Result<Policy> {
        definition.check()?;
        let mut transaction = self.pool.begin().await?;
        let before = policies::hold(&mut transaction, name).await?;
        let active = before.as_ref().and_then(|policy| policy.active);
        match before {
            Some(same) if *same.definition == definition => return Ok(same),
            Some(Policy { active: Some(version), definition: old, .. })
                if old.guardrails != definition.guardrails =>
            {
                let text = versions::text(&mut *transaction, name, version)
                    .await?
                    .ok_or_else(|| no_version(name, version))?;
                definition.check_guardrails(&text.definition).map_err(|error| {
                    Error::invalid(
                        error.field,
                        format_args!("this does not fit the active version {version}: {}", error.message),
                    )
                })?;
            }
            _ => {}
        }
        if let Some((other, kind)) =
            policies::rival(&mut transaction, name, &definition.resource_types).await?
        {
            return Err(Error::Conflict(format!(
                "resource_types: the policy {} already governs {}",
                quote(&other),
                quote(&kind)
            )));
        }
        let revision = policies::define(&mut transaction, name, &definition, caller.id).await?;
        changes::record(&mut transaction, caller.id, "policy.defined", name, json!({ "revision": revision }))
            .await?;
        self.publish(transaction).await?;
        Ok(Policy { name: name.to_string(), revision, active, definition: Json(definition) })
    }

    pub async fn activations(
        &self,
        name: &str,
        paging: Paging<i64>,
    ) -> Result<Page<changes::PastActivation>> {
        self.policy(name).await?;
        Ok(changes::activations(&self.pool, name, paging).await?)
    }

    /// Any version can be activated at any time, which is also how to roll back.
    pub async fn activate(
        &self,
        caller: Caller,
        name: &str,
        Active { version, if_active, comment }: Active,
    ) -> Result<Activation> {
        super::check_comment(comment.as_deref())?;
        let mut transaction = self.pool.begin().await?;
        let policy = policies::hold(&mut transaction, name).await?.ok_or_else(|| no_policy(name))?;
        if if_active.is_some_and(|expected| expected != policy.active) {
            let active =
                policy.active.map_or("no version".to_owned(), |version| format!("version {version}"));
            return Err(Error::Conflict(format!("{active} is active now, so nothing was changed")));
        }
        let text = versions::text(&mut *transaction, name, version)
            .await?
            .ok_or_else(|| no_version(name, version))?;
        let warnings = cautions(&mut transaction, &policy, version, &text.definition).await?;
        if policy.active != Some(version) {
            reviews::end_precedents(&mut transaction, name, Ending::All).await?;
        }
        policies::activate(&mut transaction, name, version).await?;
        changes::record(
            &mut transaction,
            caller.id,
            "version.activated",
            name,
            json!({ "version": version, "previous": policy.active, "comment": comment }),
        )
        .await?;
        self.publish(transaction).await?;
        Ok(Activation { version, previous: policy.active, warnings })
    }
}
