//! Setting where notices go.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::Utc;
use serde::{Deserialize, Serialize};
use serde_json::json;
use strum::VariantArray;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Caller, Error, Result, Service};
use crate::store::webhooks::{self, Delivery, Event, Webhook};
use crate::store::{self, Page, Paging, changes};

const MAX_WEBHOOKS: usize = 100;
const MAX_URL_BYTES: usize = 4_096;

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewWebhook {
    pub url: String,
    /// The default is all.
    pub events: Option<Vec<Event>>,
}

#[derive(Serialize, ToSchema)]
pub struct Subscribed {
    #[serde(flatten)]
    pub webhook: Webhook,
    /// For checking signatures. Shown only here.
    pub secret: String,
}

fn no_webhook(id: Uuid) -> Error {
    Error::NotFound(format!("webhook {id}"))
}

impl Service {
    pub async fn add_webhook(
        &self,
        caller: Caller,
        NewWebhook { url, events }: NewWebhook,
    ) -> Result<Subscribed> {
        let parsed = reqwest::Url::parse(&url)
            .ok()
            .filter(|own| matches!(own.scheme(), "http" | "https") && url.len() <= MAX_URL_BYTES);
        let parsed = parsed.ok_or_else(|| {
            Error::invalid(
                "url",
                format_args!("give an http or https address of at most {MAX_URL_BYTES} bytes"),
            )
        })?;
        let events: Vec<_> = events
            .as_deref()
            .unwrap_or(Event::VARIANTS)
            .iter()
            .map(|event| <&str>::from(event).to_owned())
            .collect();
        if events.is_empty() {
            return Err(Error::invalid("events", "name at least one, or leave the list out for all"));
        }
        let mut transaction = self.pool.begin().await?;
        store::lock(&mut transaction, "webhooks").await?;
        if webhooks::list(&mut *transaction).await?.len() == MAX_WEBHOOKS {
            return Err(Error::Conflict(format!("there are at most {MAX_WEBHOOKS} webhooks")));
        }
        // An address may itself be a secret, and auditors read the record of changes.
        let (id, detail) = (Uuid::now_v7(), json!({ "host": parsed.host_str(), "events": events }));
        let secret = rand::random::<[u8; 32]>().to_vec();
        let webhook =
            Webhook { id, url: parsed.into(), events, secret, created_at: Utc::now(), created_by: caller.id };
        webhooks::insert(&mut transaction, &webhook).await?;
        changes::record(&mut transaction, caller.id, "webhook.added", &id.to_string(), detail).await?;
        transaction.commit().await?;
        Ok(Subscribed { secret: format!("whsec_{}", BASE64_STANDARD.encode(&webhook.secret)), webhook })
    }

    pub async fn webhooks(&self) -> Result<Page<Webhook>> {
        Ok(Page { items: webhooks::list(&self.pool).await?, next: None })
    }

    pub async fn deliveries(&self, id: Uuid, paging: Paging<i64>) -> Result<Page<Delivery>> {
        self.webhooks().await?.items.iter().find(|webhook| webhook.id == id).ok_or_else(|| no_webhook(id))?;
        Ok(webhooks::deliveries(&self.pool, id, paging).await?)
    }

    pub async fn remove_webhook(&self, caller: Caller, id: Uuid) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        if !webhooks::delete(&mut transaction, id).await? {
            return Err(no_webhook(id));
        }
        changes::record(&mut transaction, caller.id, "webhook.removed", &id.to_string(), json!({})).await?;
        Ok(transaction.commit().await?)
    }
}
