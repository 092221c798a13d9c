//! Delivers webhooks, signed as the Standard Webhooks specification says.
//!
//! Each webhook is served by a task of its own, so a slow receiver holds up only itself.

use std::collections::HashMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Client;
use serde_json::json;
use sqlx::PgPool;
use tokio::task::JoinHandle;
use uuid::Uuid;

use crate::service::Result;
use crate::store::webhooks::{self, Delivery, Webhook};

const AT_ONCE: i64 = 8;
const TIMEOUT: Duration = Duration::from_secs(15);
/// The seconds before each further attempt: about three days in all.
const RETRIES: [u32; 12] = [1, 2, 5, 15, 60, 300, 1_800, 7_200, 21_600, 43_200, 86_400, 86_400];

#[derive(Default)]
pub struct Courier {
    tasks: HashMap<Uuid, JoinHandle<Result<()>>>,
    client: Option<Client>,
}

impl Courier {
    /// Starts on the due deliveries of each webhook that is not busy.
    pub async fn round(&mut self, pool: &PgPool) -> anyhow::Result<()> {
        self.tasks.retain(|_, task| !task.is_finished());
        for webhook in webhooks::list(pool).await? {
            let client = match &self.client {
                Some(client) => client.clone(),
                None => self.client.insert(client()?).clone(),
            };
            self.tasks
                .entry(webhook.id)
                .or_insert_with(|| tokio::spawn(drain(pool.clone(), client, webhook)));
        }
        Ok(())
    }
}

/// Only the address that an admin gave is ever called, so redirects are not followed.
fn client() -> reqwest::Result<Client> {
    #[allow(deprecated, reason = "reqwest takes its cryptography from here")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .timeout(TIMEOUT)
        .user_agent("Riskband")
        .build()
}

async fn drain(pool: PgPool, client: Client, webhook: Webhook) -> Result<()> {
    loop {
        let due = webhooks::claim(&pool, webhook.id, AT_ONCE).await?;
        if due.is_empty() {
            return Ok(());
        }
        let outcomes =
            futures_util::future::join_all(due.iter().map(|delivery| send(&client, &webhook, delivery)))
                .await;
        for (delivery, error) in due.iter().zip(outcomes.into_iter().map(std::result::Result::err)) {
            let again = RETRIES.get(delivery.attempts as usize - 1).filter(|_| error.is_some());
            metrics::counter!("riskband_webhook_attempts_total", "outcome" => if error.is_some() { "failed" } else { "delivered" }).increment(1);
            webhooks::settle(&pool, delivery.id, error.as_deref(), again.map(|seconds| f64::from(*seconds)))
                .await?;
        }
    }
}

async fn send(client: &Client, webhook: &Webhook, delivery: &Delivery) -> std::result::Result<(), String> {
    let (id, now) = (format!("{}_{}", webhook.id.simple(), delivery.id), chrono::Utc::now().timestamp());
    let body = json!({ "type": delivery.event, "timestamp": delivery.created_at, "data": delivery.data })
        .to_string();
    let signer = Hmac::<sha2::Sha256>::new_from_slice(&webhook.secret).map_err(|error| error.to_string())?;
    let signature =
        BASE64_STANDARD.encode(signer.chain_update(format!("{id}.{now}.{body}")).finalize().into_bytes());
    let request =
        client.post(&webhook.url).header("content-type", "application/json").header("webhook-id", id);
    let request =
        request.header("webhook-timestamp", now).header("webhook-signature", format!("v1,{signature}"));
    match request.body(body).send().await {
        Ok(response) if response.status().is_success() => Ok(()),
        Ok(response) => Err(format!("the answer was {}", response.status())),
        Err(error) => Err(format!("{:#}", anyhow::Error::from(error.without_url()))),
    }
}
