//! Verdicts, with the source lines that they rest on.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::Check;
use super::catalogue::About;
use super::contest::Contest;
use super::gather::{Gathered, UNTIMED};
use super::windows::Occurrence;
use crate::input::time::Moment;
use crate::input::trail::{Trail, TrailError};

const MAX_RIVALS: usize = 10;
/// How many events are quoted for each need, and how many lines of each.
const QUOTED_EVENTS: usize = 3;
const QUOTED_LINES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Uncontested,
    /// It needs events of which the possible attacks together need more than were seen.
    Contested,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Verdict {
    /// The same for the same attack, actor and start.
    pub fingerprint: String,
    pub attack: String,
    /// Null where the events name nobody.
    pub actor: Option<String>,
    pub first: Option<DateTime<Utc>>,
    pub last: Option<DateTime<Utc>>,
    pub outcome: Outcome,
    /// It is in the best joint explanation.
    pub selected: bool,
    /// With `split`: 1 for the selected attacks, then each further set that the events can bear.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set: Option<usize>,
    pub weight: f64,
    #[serde(flatten)]
    pub about: About,
    pub needs: Vec<Count>,
    /// The first of the attacks that compete with it for events.
    pub rivals: Vec<String>,
    pub rival_count: usize,
    /// The reason of a suppression that applied.
    pub suppressed: Option<String>,
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Count {
    pub event: String,
    pub needed: u64,
    pub seen: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Evidence {
    pub event: String,
    pub file: String,
    pub line: u64,
    pub time: Option<DateTime<Utc>>,
    pub text: String,
}

/// Marks the verdicts of an attack, of an actor, or of both, until it expires.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Suppression {
    pub attack: Option<String>,
    pub actor: Option<String>,
    pub reason: String,
    #[schema(value_type = DateTime<Utc>)]
    pub expires: Moment,
}

impl Suppression {
    pub fn check(&self) -> Result<(), (&'static str, &'static str)> {
        match self {
            Self { attack: None, actor: None, .. } => {
                Err(("attack", "a suppression names an attack, an actor or both"))
            }
            Self { reason, .. } if reason.trim().is_empty() => {
                Err(("reason", "a suppression needs a reason"))
            }
            _ => Ok(()),
        }
    }

    fn covers(&self, attack: &str, actor: &str, now: DateTime<Utc>) -> bool {
        self.expires.0 > now
            && self.attack.as_ref().is_none_or(|own| own == attack)
            && self.actor.as_ref().is_none_or(|own| own == actor)
    }
}

pub fn write(
    check: &Check,
    trail: &Trail,
    gathered: &Gathered,
    contest: &Contest,
) -> Result<Vec<Verdict>, TrailError> {
    let (catalogue, now, scarce) = (check.catalogue, Utc::now(), contest.knapsack.scarce());
    let (mut verdicts, mut wanted) = (Vec::new(), BTreeMap::<u32, Vec<(usize, usize)>>::new());
    // Marks each rival with the verdict that last counted it.
    let mut counted = vec![usize::MAX; contest.occurrences.len()];
    for (index, (&Occurrence { attack, actor, first, last }, set)) in
        contest.occurrences.iter().zip(&contest.sets).enumerate()
    {
        let (Some(set), attack, name) =
            (*set, &catalogue.attacks[attack], gathered.words[actor as usize].as_str())
        else {
            continue;
        };
        let mut needs = Vec::new();
        for (step, need) in attack.needs.iter().enumerate() {
            let (row, hits) = (&catalogue.rows[need.row], gathered.within(need.row, actor, first, last));
            needs.push(Count { event: row.name.clone(), needed: need.least, seen: row.measure.of(hits) });
            // The first events, and the last.
            for hit in
                hits.iter().take(QUOTED_EVENTS - 1).chain(hits.get(QUOTED_EVENTS - 1..).and_then(<[_]>::last))
            {
                wanted.entry(hit.ordinal).or_default().push((verdicts.len(), step));
            }
        }
        let resources = contest.knapsack.items[index].needs.iter().map(|(resource, _)| &scarce[*resource]);
        let mut rivals = resources
            .clone()
            .flatten()
            .filter(|rival| **rival != index && std::mem::replace(&mut counted[**rival], index) != index);
        let named = rivals
            .by_ref()
            .take(MAX_RIVALS)
            .map(|rival| catalogue.attacks[contest.occurrences[*rival].attack].name.clone())
            .collect_vec();
        // Without times, only the counts tell one occasion from another.
        let occasion =
            if first == UNTIMED { needs.iter().map(|count| count.seen).join(" ") } else { first.to_string() };
        let time = |micros| DateTime::from_timestamp_micros(micros).filter(|_| micros != UNTIMED);
        verdicts.push(Verdict {
            fingerprint: hex::encode(&Sha256::digest(format!("{:?} {name:?} {occasion}", attack.name))[..16]),
            attack: attack.name.clone(),
            actor: (!name.is_empty()).then(|| name.to_owned()),
            first: time(first),
            last: time(last),
            outcome: if resources.clone().all(Vec::is_empty) {
                Outcome::Uncontested
            } else {
                Outcome::Contested
            },
            selected: set == 1,
            set: Some(set).filter(|set| check.settings.split && *set > 0),
            weight: attack.weight,
            about: attack.about.clone(),
            rival_count: named.len() + rivals.count(),
            rivals: named,
            suppressed: check
                .suppressions
                .iter()
                .find(|own| own.covers(&attack.name, name, now))
                .map(|own| own.reason.clone()),
            evidence: Vec::new(),
            needs,
        });
    }
    quote(check, trail, &mut verdicts, wanted)?;
    Ok(verdicts)
}

/// Reads the trail again, as far as needed, for the entries that each verdict's needs want.
fn quote(
    check: &Check,
    trail: &Trail,
    verdicts: &mut [Verdict],
    wanted: BTreeMap<u32, Vec<(usize, usize)>>,
) -> Result<(), TrailError> {
    let mut wanted = wanted.into_iter().peekable();
    if wanted.peek().is_none() {
        return Ok(());
    }
    trail.read(&mut |entry| {
        for (verdict, step) in wanted
            .next_if(|(ordinal, _)| u64::from(*ordinal) == entry.ordinal)
            .into_iter()
            .flat_map(|(_, users)| users)
        {
            let (Verdict { needs, evidence, .. }, time) =
                (&mut verdicts[verdict], entry.event().ok().and_then(|event| event.time));
            evidence.extend(entry.lines.iter().take(QUOTED_LINES).map(|line| Evidence {
                event: needs[step].event.clone(),
                file: trail.sources[line.file].name.clone(),
                line: line.number,
                time,
                text: line.quoted(),
            }));
        }
        match entry.ordinal.is_multiple_of(4_096) && (check.watcher)(u64::MAX).is_break() {
            true => Err(TrailError::Cancelled),
            false => Ok(wanted.peek().is_some()),
        }
    })?;
    Ok(())
}
