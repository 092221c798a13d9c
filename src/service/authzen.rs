//! AuthZEN evaluations, and gateways' checks: decisions for callers that read only yes or no.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

use super::live::Governors;
use super::{Caller, Decision, Error, LivePolicy, MAX_BATCH, Result, Service};
use crate::input::authzen::{Evaluation, Semantic};
use crate::input::headers;
use crate::policy::{Effect, Obligation, Reason};

static NO_POLICY: LazyLock<LivePolicy> = LazyLock::new(LivePolicy::none);

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = AuthzenDecision)]
pub struct Evaluated<'a> {
    pub decision: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    context: Option<Context<'a>>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Context<'a> {
    Decided {
        id: Uuid,
        reason: Reason,
        #[serde(skip_serializing_if = "Option::is_none")]
        detail: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        review: Option<Uuid>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        obligations: Vec<Obligation<'a>>,
    },
    Incomplete {
        error: serde_json::Value,
    },
}

impl<'a> Evaluated<'a> {
    /// In a batch, a plain allow or deny has no context.
    fn new(Decision { id, ruling, review, .. }: Decision, policy: &'a LivePolicy, alone: bool) -> Self {
        let names = if ruling.effect == Effect::Mitigate {
            &policy.decider.definition().bands[ruling.band].mitigations[..]
        } else {
            &[]
        };
        let obligations: Vec<_> = names.iter().map(|name| policy.current.obligation(name)).collect();
        let plain = matches!(ruling.reason, Reason::Policy | Reason::Guardrail | Reason::Precedent)
            && obligations.is_empty()
            && review.is_none();
        let context = (alone || !plain).then_some(Context::Decided {
            id,
            reason: ruling.reason,
            detail: ruling.detail,
            review,
            obligations,
        });
        Self { decision: ruling.effect != Effect::Deny, context }
    }
}

fn lacks(field: &str) -> Error {
    Error::invalid(field, "it is required, and may not be empty")
}

impl Service {
    /// The policies by the resource types that they govern, as of now.
    pub fn governors(&self) -> Arc<Governors> {
        self.live.governors.load_full()
    }

    /// The types of obligation that any policy may issue.
    pub fn obligation_types(&self) -> BTreeSet<String> {
        let types = |policy: &Arc<LivePolicy>| {
            let names = policy.decider.definition().bands.iter().flat_map(|band| &band.mitigations);
            names.map(|name| policy.current.obligation(name).kind.to_owned()).collect::<Vec<_>>()
        };
        self.governors().values().flat_map(types).collect()
    }

    /// Decides `items` in order or, without any, `defaults` alone. It returns once their records are committed.
    pub async fn evaluate<'a>(
        &self,
        caller: Caller,
        governors: &'a Governors,
        defaults: &Evaluation<'_>,
        (items, semantic): (&[&Evaluation<'_>], Semantic),
        reference: Option<&'a str>,
    ) -> Result<Vec<Evaluated<'a>>> {
        if items.len() > MAX_BATCH {
            return Err(Error::invalid("evaluations", format_args!("a batch holds at most {MAX_BATCH}")));
        }
        let (alone, mut round, mut answers) =
            (items.is_empty(), self.round(caller), Vec::with_capacity(items.len()));
        for item in items.iter().copied().chain(alone.then_some(defaults)) {
            let answer = match item.complete(defaults) {
                Ok(item) => {
                    let policy =
                        governors.get(item.resource_type().as_str()).map_or(&*NO_POLICY, |policy| policy);
                    let (request, supported) =
                        (item.request(policy.decider.definition()), item.supported_obligations());
                    round.read += item.bytes();
                    Evaluated::new(round.decide(policy, request, Some(&supported), reference)?, policy, alone)
                }
                Err(field) if alone => return Err(lacks(field)),
                Err(field) => {
                    let error = serde_json::json!({ "status": 400, "message": lacks(field).to_string() });
                    Evaluated { decision: false, context: Some(Context::Incomplete { error }) }
                }
            };
            let last = semantic
                == if answer.decision { Semantic::PermitOnFirstPermit } else { Semantic::DenyOnFirstDeny };
            answers.push(answer);
            if last {
                break;
            }
        }
        round.commit().await.map(|()| answers)
    }

    /// Decides a gateway's request. `values` gives a header's values.
    pub async fn check<'a, 'h, I: Iterator<Item = &'h [u8]>>(
        &self,
        caller: Caller,
        policy: &'a LivePolicy,
        values: impl Fn(&str) -> I,
        reference: Option<&'a str>,
    ) -> Result<Decision<'a>> {
        let (request, supported) =
            headers::request(&policy.current.gateway, policy.decider.definition(), values);
        let mut round = self.round(caller);
        let decision = round.decide(policy, request, Some(&supported), reference)?;
        round.commit().await.map(|()| decision)
    }
}
