//! From a spreadsheet to a policy that is learning.

use bytes::Bytes;
use uuid::Uuid;

use super::{Caller, Error, Name, Result, Service, Turn, blocking};
use crate::input::examples;
use crate::input::propose::{self, Survey};
use crate::policy::{Definition, quote};
use crate::store::jobs::Job;
use crate::store::{policies, sessions};

impl Service {
    async fn require_free(&self, name: &str) -> Result<()> {
        let taken = policies::get(&self.pool, name).await?;
        taken.map_or(Ok(()), |_| {
            Err(Error::Conflict(format!("there is already a policy {}; choose another name", quote(name))))
        })
    }

    /// Keeps a file of examples for a day, while its definition is agreed.
    pub async fn stage(&self, caller: Caller, name: &Name, file: Bytes) -> Result<Uuid> {
        self.require_free(name).await?;
        let file = blocking(move || Ok(propose::survey(&file, None).map(|_| file)?)).await?;
        Ok(sessions::stage(&self.pool, caller.id, &file).await?)
    }

    async fn staged(&self, caller: Caller, id: Uuid) -> Result<Vec<u8>> {
        sessions::staged(&self.pool, id, caller.id)
            .await?
            .ok_or_else(|| Error::NotFound("such file any more; upload it again".to_owned()))
    }

    pub async fn survey(&self, caller: Caller, id: Uuid, outcome: Option<String>) -> Result<Survey> {
        let file = self.staged(caller, id).await?;
        blocking(move || Ok(propose::survey(&file, outcome.as_deref())?)).await
    }

    /// Defines a new policy, adds the staged examples and starts learning. If they don't fit, nothing is stored.
    pub async fn found_policy(
        &self,
        caller: Caller,
        name: Name,
        id: Uuid,
        definition: Definition,
    ) -> Result<Job> {
        definition.check()?;
        let (file, _turn) = (self.staged(caller, id).await?, Turn::take().await?);
        let (file, definition) =
            blocking(move || Ok(examples::read(&file, &definition).map(|_| (file, definition))?)).await?;
        self.require_free(&name).await?;
        self.define(caller, &name, definition).await?;
        self.add_examples(caller, &name, file, None).await?;
        sessions::unstage(&self.pool, id).await?;
        self.infer(caller, name, Default::default()).await
    }
}
