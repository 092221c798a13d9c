//! Reads a trail once, and keeps a few bytes for each event that some attack needs.

use compact_str::CompactString;
use indexmap::IndexSet;
use itertools::Itertools;
use rayon::prelude::*;

use super::Check;
use super::catalogue::{Measure, Need};
use super::matcher::Scratch;
use crate::input::trail::{Event, Input, Trail, TrailError};
use crate::policy::{choices, quote};

const MAX_HITS: usize = 100_000_000;
/// How many parts of 1 a sum tells apart.
pub const UNIT: u128 = 1_000_000_000;
/// The time of an event that has none. Such events share one window, apart from all others.
pub const UNTIMED: i64 = i64::MIN / 2;

/// An event as one row of the matrix sees it.
#[derive(Clone, Copy, Debug)]
pub struct Hit {
    pub actor: u32,
    /// The entry's position in the trail.
    pub ordinal: u32,
    /// In microseconds.
    pub time: i64,
    /// What it adds to a count or a sum, or the number of its value where distinct ones are counted.
    pub amount: f64,
}

pub struct Gathered {
    /// For each row, by actor and then by time.
    pub hits: Vec<Vec<Hit>>,
    /// The values of the fields that attacks group by, and of those whose values they count.
    pub words: IndexSet<CompactString, foldhash::fast::RandomState>,
    pub input: Input,
    pub warnings: Vec<String>,
}

impl Gathered {
    /// One actor's hits in a row, from the time `first` to the time `last`.
    pub fn within(&self, row: usize, actor: u32, first: i64, last: i64) -> &[Hit] {
        let hits = &self.hits[row];
        let hits = &hits[hits.partition_point(|hit| (hit.actor, hit.time) < (actor, first))..];
        &hits[..hits.partition_point(|hit| (hit.actor, hit.time) <= (actor, last))]
    }
}

/// An amount in [`UNIT`]s, as it was written, so that sums are exact. Further decimals are dropped.
pub fn units(amount: f64) -> u128 {
    let whole = u128::from(amount as u64) * UNIT;
    if amount.fract() == 0.0 {
        return whole;
    }
    let text = amount.to_string();
    whole
        + text.split_once('.').and_then(|(_, decimals)| format!("{decimals:0<9.9}").parse().ok()).unwrap_or(0)
}

impl Measure {
    /// In [`UNIT`]s.
    pub fn total(&self, hits: &[Hit]) -> u128 {
        match self {
            Self::Distinct(_) => UNIT * hits.iter().map(|hit| hit.amount as u64).unique().count() as u128,
            _ => hits.iter().map(|hit| units(hit.amount)).sum(),
        }
    }

    /// Rounded down.
    pub fn of(&self, hits: &[Hit]) -> u64 {
        u64::try_from(self.total(hits) / UNIT).unwrap_or(u64::MAX)
    }
}

impl Need {
    /// The least total that meets it, in [`UNIT`]s.
    pub fn units(&self) -> u128 {
        UNIT * u128::from(self.least) + u128::from(self.above)
    }
}

/// The values of `fields` as one word, or the first field that the event lacks.
fn joined<'f>(event: &Event, fields: &'f [String]) -> Result<CompactString, &'f str> {
    let mut word = CompactString::default();
    for field in fields {
        word.push_str(if word.is_empty() { "" } else { " / " });
        word.push_str(&event.word(field).ok_or(field.as_str())?);
    }
    Ok(word)
}

pub fn gather(check: &Check, trail: &Trail) -> Result<Gathered, TrailError> {
    let (catalogue, end) = (check.catalogue, check.settings.to.map(|to| to.0));
    let mut uses = vec![Vec::new(); catalogue.matcher.types()];
    for (index, row) in catalogue.rows.iter().enumerate() {
        row.types.iter().for_each(|(event_type, actor)| uses[*event_type].push((index, actor)));
    }
    let (mut hits, mut words, mut scratch) =
        (vec![Vec::<Hit>::new(); catalogue.rows.len()], IndexSet::default(), Scratch::default());
    let (mut identified, mut lacking, mut count) =
        (Vec::new(), std::collections::BTreeMap::<_, u64>::new(), 0);
    // For each file that has events, whether the catalogue looks at any of them.
    let mut relevant = vec![None; trail.sources.len()];
    let tally = trail.events(|entry, event| {
        if entry.ordinal.is_multiple_of(4_096) && (check.watcher)(entry.ordinal).is_break() {
            return Err(TrailError::Cancelled);
        }
        catalogue.matcher.classify(event, &mut scratch);
        *relevant[entry.lines[0].file].get_or_insert(false) |= scratch.relevant;
        if scratch.types.is_empty()
            || event.count == 0
            || end.zip(event.time).is_some_and(|(end, time)| time >= end)
        {
            return Ok(());
        }
        let too_large = || {
            TrailError::TooLarge(format!(
                "a check takes at most {MAX_HITS} matches among four billion events"
            ))
        };
        let ordinal = u32::try_from(entry.ordinal).ok().filter(|_| count < MAX_HITS).ok_or_else(too_large)?;
        identified.extend(event.id.map(|id| (id, event.stage, ordinal)));
        for (row, actor) in scratch.types.iter().flat_map(|event_type| &uses[*event_type]) {
            let mut hit = || {
                let actor = actor.as_deref().map_or_else(
                    || Ok(event.actor.as_deref().unwrap_or_default().into()),
                    |fields| joined(event, fields),
                )?;
                let amount = match &catalogue.rows[*row].measure {
                    Measure::Count => event.count as f64,
                    Measure::Distinct(fields) => words.insert_full(joined(event, fields)?).0 as f64,
                    Measure::Sum(field) => {
                        let amount = event
                            .word(field)
                            .and_then(|text| text.parse::<f64>().ok())
                            .filter(|amount| (0.0..1e18).contains(amount));
                        match (event.count, amount.ok_or(field.as_str())?) {
                            (1, amount) => amount,
                            (count, amount) => {
                                units(amount).saturating_mul(count.into()) as f64 / UNIT as f64
                            }
                        }
                    }
                };
                Ok(Hit {
                    actor: words.insert_full(actor).0 as u32,
                    ordinal,
                    time: event.time.map_or(UNTIMED, |time| time.timestamp_micros()),
                    amount,
                })
            };
            match hit() {
                // An event of two of a row's types still counts once.
                Ok(hit)
                    if hits[*row]
                        .last()
                        .is_some_and(|last| (last.ordinal, last.actor) == (ordinal, hit.actor)) => {}
                Ok(hit) => hits[*row].push(hit),
                Err::<_, &str>(field) => *lacking.entry((*row, field)).or_default() += 1,
            }
            count += 1;
        }
        Ok(())
    })?;

    // Of the events with one source id, those of the last stage count, and in each row only one of them.
    let ids: Vec<_> = identified
        .into_iter()
        .map(|(id, stage, ordinal)| (ordinal, (tally.stages[&id] == stage).then_some(id)))
        .collect();
    let input = tally.input;
    drop(tally.stages);
    hits.par_iter_mut().for_each(|hits| {
        let mut seen = foldhash::HashSet::default();
        hits.retain(|hit| {
            ids.binary_search_by_key(&hit.ordinal, |(ordinal, _)| *ordinal)
                .ok()
                .is_none_or(|at| ids[at].1.is_some_and(|id| seen.insert(id)))
        });
        hits.sort_unstable_by_key(|hit| (hit.actor, hit.time, hit.ordinal));
    });

    let lack = |((row, field), count): ((usize, &str), u64)| {
        format!(
            "{count} event(s) of {} lack a usable {}, so the rules that group by it or measure it could not check them.",
            quote(&catalogue.rows[row].name),
            quote(field)
        )
    };
    let mut warnings = lacking.into_iter().map(lack).collect_vec();
    let unchecked = trail.sources.iter().zip(relevant).filter(|(_, relevant)| *relevant == Some(false));
    let unchecked = choices(unchecked.map(|(source, _)| source.name.as_str()));
    if !unchecked.is_empty() {
        warnings.push(format!("No event in {unchecked} has a name or a field that the catalogue looks at. Is it the right catalogue, and are the columns named?"));
    } else if let Some(other) =
        input.formats().find(|format| !catalogue.formats.is_empty() && !catalogue.formats.contains(format))
    {
        warnings.push(format!(
            "The catalogue is for {}, and the trail holds {other}.",
            catalogue.formats.iter().join(" or ")
        ));
    }
    if input.untimed > 0 && input.untimed < input.events {
        warnings.push(format!(
            "{} event(s) have no time, so they were checked apart from the others.",
            input.untimed
        ));
    }
    Ok(Gathered { hits, words, input, warnings })
}
