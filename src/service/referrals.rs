//! From a confirmed verdict back to the decisions that it is about.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Caller, Error, Opened, Result, Service, Turn, blocking};
use crate::input::trail::{Trail, TrailError};
use crate::store::reviews::{self, Cause};
use crate::store::{changes, decisions};

/// How many of a verdict's decisions are taken, in the trail's order.
const MAX_DECISIONS: usize = 10_000;

#[derive(Debug, Serialize, ToSchema)]
pub struct Referred {
    /// How many logged decisions the verdict is about.
    pub decisions: usize,
    pub reviews: Vec<Uuid>,
}

#[derive(Deserialize)]
struct Place {
    file: Option<String>,
    line: Option<u64>,
}

/// The parts of a verdict of either kind that point at events.
#[derive(Deserialize)]
struct Pointers {
    /// Only an attack has one.
    actor: Option<String>,
    first: Option<DateTime<Utc>>,
    last: Option<DateTime<Utc>>,
    evidence: Vec<Place>,
    #[serde(default)]
    findings: Vec<Place>,
}

impl Pointers {
    /// The ids of the quoted and offending events, and of the attacker's others during the attack.
    fn ids(&self, trail: &Trail) -> std::result::Result<Vec<Uuid>, TrailError> {
        let places = self
            .evidence
            .iter()
            .chain(&self.findings)
            .filter_map(|place| place.file.as_deref().zip(place.line));
        let (places, mut ids): (foldhash::HashSet<_>, _) = (places.collect(), Vec::new());
        trail.read(&mut |entry| {
            if let Ok(event) = entry.event() {
                let during = self.actor.is_some()
                    && event.actor.as_deref() == self.actor.as_deref()
                    && (self.first..=self.last).contains(&event.time);
                if during
                    || places.contains(&(&trail.sources[entry.lines[0].file].name, entry.lines[0].number))
                {
                    ids.extend(event.word("id").and_then(|id| id.parse::<Uuid>().ok()));
                }
            }
            Ok(ids.len() < MAX_DECISIONS)
        })?;
        Ok(ids)
    }
}

impl Service {
    /// Opens a review for each different request among the logged decisions that a verdict is about.
    pub async fn refer(&self, caller: Caller, id: i64) -> Result<Referred> {
        let (verdict, conflict) =
            (self.verdict(caller, id).await?, |why: &str| Error::Conflict(why.to_owned()));
        if verdict.status.as_deref() != Some("confirmed") {
            return Err(conflict("confirm the verdict first"));
        }
        let trail =
            self.audit(verdict.audit).await?.trail.ok_or_else(|| conflict("the verdict has no trail"))?;
        let pointers: Pointers =
            serde_json::from_value(json!(verdict)).map_err(|error| Error::Internal(error.into()))?;
        let (opened, turn) = (Opened::new(&self.pool, trail).await?, Turn::take().await?);
        let logged = decisions::several(
            &self.pool,
            &blocking(turn.through(move || opened.read(|trail| pointers.ids(trail)))).await?,
        )
        .await?;
        if logged.is_empty() {
            return Err(conflict("the verdict is not about decisions in this service's log"));
        }
        let about =
            verdict.verdict.get("attack").and_then(|attack| attack.as_str()).unwrap_or("a breach of purpose");
        let note = format!("Verdict {id} was confirmed: {about}.");
        let wishes = logged
            .iter()
            .flat_map(|decision| self.wish(decision, Cause::Verdict, Some(note.clone())).transpose());
        let (wishes, mut transaction): (Vec<_>, _) = (wishes.try_collect()?, self.pool.begin().await?);
        reviews::open(&mut transaction, &wishes).await?;
        let reviews = wishes.iter().map(|wish| wish.review).unique().collect_vec();
        changes::record(
            &mut transaction,
            caller.id,
            "verdict.referred",
            &id.to_string(),
            json!({ "reviews": reviews.len() }),
        )
        .await?;
        transaction.commit().await?;
        Ok(Referred { decisions: logged.len(), reviews })
    }
}
