//! Deciding, and looking back at decisions.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::policies::no_policy;
use super::{Caller, Error, LivePolicy, Result, Service, blocking};
use crate::input::json::Object;
use crate::policy::language::{self, Printer};
use crate::policy::{Guardrail, Ruling};
use crate::store::copy::Rows;
use crate::store::decisions::{self, DecisionFilter, LoggedDecision, Record};
use crate::store::{Page, policies, versions};

pub const MAX_BATCH: usize = 1_000;
const MAX_REFERENCE_BYTES: usize = 1_024;

#[derive(Debug, Deserialize, ToSchema)]
pub struct Asked<'a> {
    /// Nested, or with dotted keys.
    #[serde(borrow)]
    #[schema(value_type = Object)]
    pub attributes: Object<'a>,
    /// Your own name for the request, kept in the log.
    #[serde(borrow)]
    pub reference: Option<Cow<'a, str>>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Decision<'a> {
    pub id: Uuid,
    pub policy: &'a str,
    pub version: Option<i32>,
    #[serde(flatten)]
    pub ruling: Ruling<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference: Option<&'a str>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Explanation {
    #[serde(flatten)]
    pub decision: LoggedDecision,
    /// The rule that fired, if the version was reached.
    pub rule: Option<String>,
    /// Its place among the version's rules, from 1.
    pub rule_number: Option<i32>,
    /// The guardrail that raised the band, as it stood then.
    pub guardrail: Option<Guardrail>,
}

impl Service {
    /// The policy as it decides now.
    pub fn live_policy(&self, name: &str) -> Result<Arc<LivePolicy>> {
        self.live.policies.load().get(name).cloned().ok_or_else(|| no_policy(name))
    }

    /// Decides each request, and returns only once all their records are committed.
    pub async fn decide<'a>(
        &self,
        caller: Caller,
        policy: &'a LivePolicy,
        requests: &'a [Asked<'a>],
    ) -> Result<Vec<Decision<'a>>> {
        if requests.len() > MAX_BATCH {
            return Err(Error::invalid(
                "requests",
                format_args!("a batch holds at most {MAX_BATCH} requests"),
            ));
        }
        let LivePolicy { head, decider } = policy;
        let (mut rows, mut decisions) =
            (Rows::with_capacity(256 * requests.len()), Vec::with_capacity(requests.len()));
        for Asked { attributes, reference } in requests {
            let reference = reference.as_deref();
            if reference.is_some_and(|reference| reference.len() > MAX_REFERENCE_BYTES) {
                return Err(Error::invalid(
                    "reference",
                    format_args!("a reference is at most {MAX_REFERENCE_BYTES} bytes"),
                ));
            }
            let request = attributes.request(decider.definition(), |_| {});
            let (id, policy, version, ruling) =
                (Uuid::now_v7(), &head.name, head.active, decider.decide(&request));
            Record {
                id,
                policy,
                version,
                revision: head.revision,
                key: caller.id,
                reference,
                request: &request,
                ruling: &ruling,
            }
            .encode(&mut rows)?;
            decisions.push(Decision { id, policy, version, ruling, reference });
        }
        self.log.append(rows).await?;
        count(&head.name, &decisions);
        Ok(decisions)
    }

    pub async fn decisions(&self, filter: &DecisionFilter) -> Result<Page<LoggedDecision>> {
        Ok(decisions::search(&self.pool, filter).await?)
    }

    pub async fn explain(&self, id: Uuid) -> Result<Explanation> {
        let decision =
            decisions::get(&self.pool, id).await?.ok_or_else(|| Error::NotFound(format!("decision {id}")))?;
        let (mut rule, mut guardrail) = (None, None);
        if let Some((version, index)) = decision.version.zip(decision.rule)
            && let Some(text) = versions::text(&self.pool, &decision.policy, version).await?
        {
            let print = move || {
                Ok(Printer(&text.definition)
                    .rule(&language::parse(&text.source, &text.definition)?, index as usize))
            };
            rule = Some(blocking(print).await?);
        }
        if let Some(index) = decision.guardrail {
            guardrail = policies::definition(&self.pool, &decision.policy, decision.revision)
                .await?
                .guardrails
                .into_iter()
                .nth(index as usize);
        }
        Ok(Explanation { rule_number: decision.rule.map(|index| index + 1), rule, guardrail, decision })
    }
}

/// Looking a counter up is slow beside a decision, so a batch does it once for each kind.
fn count(policy: &str, decisions: &[Decision]) {
    let mut tallies: Vec<((&str, &str), u64)> = Vec::new();
    for kind in
        decisions.iter().map(|decision| (decision.ruling.effect.into(), decision.ruling.reason.into()))
    {
        match tallies.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, count)) => *count += 1,
            None => tallies.push((kind, 1)),
        }
    }
    for ((effect, reason), count) in tallies {
        metrics::counter!("riskband_decisions_total", "policy" => policy.to_owned(), "effect" => effect, "reason" => reason).increment(count);
    }
}
