//! Signing in to the console.

use std::time::Duration;

use serde_json::json;

use super::keys::{generate, hash};
use super::{Caller, Result, Service};
use crate::store::{changes, sessions};

pub const SESSION_LIFE: Duration = Duration::from_secs(12 * 3_600);

/// Somebody who is signed in.
#[derive(Clone, Debug)]
pub struct Visitor {
    pub caller: Caller,
    /// Of the key.
    pub name: String,
    /// What a form must carry to show that it came from this session's own pages.
    pub proof: String,
}

impl Service {
    /// Gives the session's secret. Only its hash is stored.
    pub async fn sign_in(&self, caller: Caller) -> Result<String> {
        let (secret, mut transaction) = (generate(), self.pool.begin().await?);
        sessions::begin(&mut transaction, &hash(&secret), caller.id, SESSION_LIFE.as_secs_f64()).await?;
        changes::record(&mut transaction, caller.id, "session.started", "", json!({})).await?;
        transaction.commit().await?;
        Ok(secret)
    }

    /// `None` once the session has expired or its key is revoked.
    pub async fn visitor(&self, secret: &str) -> Result<Option<Visitor>> {
        let (session, proof) =
            (sessions::get(&self.pool, &hash(secret)).await?, hex::encode(hash(&format!("form {secret}"))));
        Ok(session.map(|own| Visitor { caller: Caller::new(own.key, &own.roles), name: own.name, proof }))
    }

    pub async fn sign_out(&self, secret: &str) -> Result<()> {
        Ok(sessions::end(&self.pool, &hash(secret)).await?)
    }
}
