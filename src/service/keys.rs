//! Who is calling, and what they may do.

use std::io::Write;
use std::path::Path;

use anyhow::Context;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Error, Result, Service};
use crate::store::{self, Page, Paging, changes, keys, private};

pub const KEY_FILE: &str = "admin.key";
const MAX_NAME_BYTES: usize = 200;
/// A bootstrap key shorter than this draws a warning.
const SAFE_LENGTH: usize = 20;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Decide,
    Review,
    Audit,
    Admin,
}

#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub id: Uuid,
    /// A bit for each [`Role`].
    roles: u8,
}

impl Caller {
    pub(super) fn new(id: Uuid, roles: &[String]) -> Self {
        Self {
            id,
            roles: roles
                .iter()
                .flat_map(|role| role.parse::<Role>())
                .fold(0, |bits, role| bits | 1 << role as u8),
        }
    }

    /// Whether it belongs to people who see requests of others.
    pub fn is_staff(self) -> bool {
        self.may(Role::Review) || self.may(Role::Audit)
    }

    /// An admin may do all that the other roles may.
    pub fn may(self, role: Role) -> bool {
        self.roles & (1 << role as u8 | 1 << Role::Admin as u8) != 0
    }
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    pub name: String,
    pub roles: Vec<Role>,
}

#[derive(Serialize, ToSchema)]
pub struct Issued {
    pub id: Uuid,
    /// Shown only here.
    pub key: String,
}

/// Keys hold 256 random bits, so a plain hash protects them as well as a slow one would.
pub(super) fn hash(key: &str) -> [u8; 32] {
    Sha256::digest(key).into()
}

pub(super) fn generate() -> String {
    format!("rb_{}", hex::encode(rand::random::<[u8; 32]>()))
}

impl Service {
    pub fn authenticate(&self, key: &str) -> Option<Caller> {
        self.live.keys.load().get(&hash(key)[..]).copied()
    }

    /// For a request that has been under way since its key was checked.
    pub fn check_key(&self, caller: Caller) -> Result<()> {
        self.live.key_ids.load().contains(&caller.id).then_some(()).ok_or(Error::Revoked)
    }

    /// Makes sure that an admin can get in: with `given`, or else with a new key written to a file.
    pub async fn bootstrap(&self, given: Option<&str>, data_dir: &Path) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        store::lock(&mut transaction, "keys").await?;
        let key = match given {
            Some(key) => key.to_owned(),
            None if keys::usable(&mut *transaction).await?.is_empty() => {
                write_key(data_dir).map_err(Error::Internal)?
            }
            None => return Ok(()),
        };
        if key.len() < SAFE_LENGTH {
            tracing::warn!(
                "the admin key is short enough to be guessed; use {SAFE_LENGTH} or more random characters"
            );
        }
        match keys::is_banned(&mut transaction, &hash(&key)).await? {
            Some(true) => {
                tracing::warn!("the configured admin key was revoked, and stays revoked");
                return Ok(());
            }
            Some(false) => {}
            None => drop(
                keys::insert(&mut *transaction, "bootstrap", &[Role::Admin.to_string()], &hash(&key), None)
                    .await?,
            ),
        }
        let (id, replaced) = keys::keep_only_bootstrap(&mut transaction, &hash(&key)).await?;
        for old in replaced {
            tracing::warn!(%old, new = %id, "the configured admin key replaces another");
            changes::record(&mut transaction, id, "key.replaced", &old.to_string(), json!({})).await?;
        }
        self.publish(transaction).await
    }

    pub async fn issue_key(&self, caller: Caller, NewKey { name, roles }: NewKey) -> Result<Issued> {
        if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            return Err(Error::invalid(
                "name",
                format_args!("a name is 1 to {MAX_NAME_BYTES} bytes, without control characters"),
            ));
        }
        if roles.is_empty() {
            return Err(Error::invalid("roles", "give at least one of decide, review, audit and admin"));
        }
        let (key, roles) = (generate(), roles.iter().unique().map(Role::to_string).collect_vec());
        let mut transaction = self.pool.begin().await?;
        let id = keys::insert(&mut *transaction, &name, &roles, &hash(&key), Some(caller.id)).await?;
        changes::record(
            &mut transaction,
            caller.id,
            "key.issued",
            &id.to_string(),
            json!({ "name": name, "roles": roles }),
        )
        .await?;
        self.publish(transaction).await?;
        Ok(Issued { id, key })
    }

    pub async fn keys(&self, paging: Paging<Uuid>) -> Result<Page<keys::Key>> {
        Ok(keys::list(&self.pool, paging).await?)
    }

    pub async fn revoke_key(&self, caller: Caller, id: Uuid) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        store::lock(&mut transaction, "keys").await?;
        if keys::revoke(&mut transaction, id, caller.id)
            .await?
            .ok_or_else(|| Error::NotFound(format!("key {id}")))?
        {
            changes::record(&mut transaction, caller.id, "key.revoked", &id.to_string(), json!({})).await?;
        }
        if !keys::usable(&mut *transaction)
            .await?
            .iter()
            .any(|key| Caller::new(key.id, &key.roles).may(Role::Admin))
        {
            return Err(Error::Conflict("this is the last admin key; issue another one first".to_owned()));
        }
        self.publish(transaction).await
    }
}

/// Writes a new key to a file that only its owner can read.
fn write_key(data_dir: &Path) -> anyhow::Result<String> {
    let (key, folder) = (generate(), private::make_data_dir(data_dir)?);
    let path = folder.join(KEY_FILE);
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        writeln!(file, "{key}")?;
        file.persist(&path)?.sync_all()
    };
    write().with_context(|| format!("can't write the admin key to {}", path.display()))?;
    tracing::info!(file = %path.display(), "wrote the first admin key");
    Ok(key)
}
