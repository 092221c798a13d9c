//! The one path of every decision: decide, record, and only then answer.

use chrono::Utc;
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Caller, Error, LivePolicy, Result, Service};
use crate::policy::{Effect, Reason, Request, Ruling, Text};
use crate::store::copy::Rows;
use crate::store::decisions::Record;
use crate::store::reviews::{self, Cause, Wish};

pub const MAX_REFERENCE_BYTES: usize = 1_024;
/// A longer request is more than a person can review.
pub const MAX_REVIEWED_BYTES: usize = 64 << 10;
/// A batch's defaults and stored entities are read for every request, and repeated in every record.
const MAX_BYTES: usize = 32 << 20;

#[derive(Debug, Serialize, ToSchema)]
pub struct Decision<'a> {
    pub id: Uuid,
    pub policy: &'a str,
    pub version: Option<i32>,
    #[serde(flatten)]
    pub ruling: Ruling<'a>,
    /// The review that it opened or joined.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference: Option<&'a str>,
}

/// Decisions that are committed together. None may be told to anyone before [`Round::commit`] succeeds.
pub struct Round<'a> {
    service: &'a Service,
    caller: Caller,
    rows: Rows,
    /// The bytes of properties that were read for them.
    pub(super) read: usize,
    /// The latest request as JSON.
    attributes: Vec<u8>,
    wishes: Vec<Wish>,
    /// By policy, effect and reason. Looking a counter up is slow beside a decision, so it is done once for each.
    tallies: Vec<((&'a str, Effect, Reason), u64)>,
}

impl Service {
    pub(super) fn round(&self, caller: Caller) -> Round<'_> {
        let (rows, attributes) = (Rows::with_capacity(512), Vec::with_capacity(256));
        Round { service: self, caller, rows, read: 0, attributes, wishes: Vec::new(), tallies: Vec::new() }
    }
}

impl<'a> Round<'a> {
    /// `supported` is given for a caller that reads only yes or no: the types of obligation that it can carry out.
    pub fn decide<'p: 'a>(
        &mut self,
        live: &'p LivePolicy,
        mut request: Request,
        supported: Option<&[Text]>,
        reference: Option<&'p str>,
    ) -> Result<Decision<'p>> {
        if reference.is_some_and(|reference| reference.len() > MAX_REFERENCE_BYTES) {
            return Err(Error::invalid(
                "reference",
                format_args!("a reference is at most {MAX_REFERENCE_BYTES} bytes"),
            ));
        }
        self.read += self.service.live.directory.complete(&mut request);
        let request = &request;
        self.attributes.clear();
        serde_json::to_writer(&mut self.attributes, request)
            .map_err(|error| Error::Internal(error.into()))?;
        let (id, policy, version, attributes) =
            (Uuid::now_v7(), &live.head.name, live.head.active, &self.attributes);
        let own = std::cell::LazyCell::new(|| reviews::id(policy, attributes));
        let precedent = (!live.precedents.is_empty()).then(|| live.precedents.get(&*own)).flatten();
        let precedent = precedent.filter(|(_, end)| *end > Utc::now()).map(|(band, _)| *band);
        let mut ruling = live.decider.decide_with(request, precedent);
        if ruling.reason == Reason::Precedent {
            ruling.detail = Some(format!("the answer to review {}", *own));
        }
        if ruling.reason == Reason::NoActiveVersion && policy.is_empty() {
            (ruling.reason, ruling.detail) =
                (Reason::NoPolicy, Some("resource.type: no policy governs this type".to_owned()));
        }
        let types = ruling.mitigations.iter().map(|name| live.current.obligation(name).kind);
        let lacking =
            types.filter(|kind| supported.is_some_and(|own| !own.iter().any(|own| own == kind))).join(", ");
        if !lacking.is_empty() {
            let detail = Some(format!("context.supported_obligations lacks {lacking}"));
            ruling = Ruling {
                effect: Effect::Deny,
                mitigations: Default::default(),
                reason: Reason::UnsupportedObligations,
                detail,
                ..ruling
            };
        }
        let cause = if ruling.reason.is_doubt() {
            Some(Cause::Doubt)
        } else {
            ruling.referred.then_some(Cause::Guardrail)
        };
        let admitted = cause.filter(|_| {
            attributes.len() <= MAX_REVIEWED_BYTES
                && self.service.queue.admit(policy, *own, live.current.feedback.max_open_reviews)
        });
        self.wishes.extend(admitted.map(|cause| Wish {
            review: *own,
            decision: id,
            cause,
            note: None,
            count: 1,
        }));
        let review = admitted.map(|_| *own);
        if cause != admitted {
            let before = ruling.detail.map(|detail| detail + "; ").unwrap_or_default();
            let why = if attributes.len() > MAX_REVIEWED_BYTES {
                "the request is too long"
            } else {
                "the queue is full"
            };
            ruling.detail = Some(format!("{before}no review was opened, as {why}"));
            metrics::counter!("riskband_reviews_refused_total", "policy" => policy.clone()).increment(1);
        }

        let (revision, key) = (live.head.revision, self.caller.id);
        Record {
            id,
            policy,
            version,
            revision,
            key,
            reference,
            request,
            attributes,
            ruling: &ruling,
            review,
        }
        .encode(&mut self.rows)?;
        if self.rows.bytes().max(self.read) > MAX_BYTES {
            return Err(Error::invalid(
                "request",
                "one call may read 32 MiB of properties and write 32 MiB of records; send smaller batches",
            ));
        }
        let kind = (policy.as_str(), ruling.effect, ruling.reason);
        match self.tallies.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, count)) => *count += 1,
            None => self.tallies.push((kind, 1)),
        }
        Ok(Decision { id, policy, version, ruling, review, reference })
    }

    pub async fn commit(self) -> Result<()> {
        self.service.check_fresh()?;
        self.service.check_key(self.caller)?;
        self.service.log.append(self.rows).await?;
        if !self.wishes.is_empty() {
            self.service.queue.add(self.wishes.into_iter().map(|wish| (self.caller.id, wish)));
        }
        for ((policy, effect, reason), count) in self.tallies {
            let (policy, effect, reason) = (policy.to_owned(), <&str>::from(effect), <&str>::from(reason));
            metrics::counter!("riskband_decisions_total", "policy" => policy, "effect" => effect, "reason" => reason).increment(count);
        }
        Ok(())
    }
}
