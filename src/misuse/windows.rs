//! Where each attack is possible, for each actor, in sliding windows of event time.

use itertools::Itertools;
use rayon::prelude::*;

use super::catalogue::{Attack, Measure, Need};
use super::gather::{Gathered, Hit, UNIT, UNTIMED, units};
use super::{Check, MAX_VERDICTS, Span};

/// How many attacks are looked for side by side.
const AT_ONCE: usize = 256;

/// Overlapping windows in which an attack is possible, from their first event to their last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Occurrence {
    pub attack: usize,
    pub actor: u32,
    pub first: i64,
    pub last: i64,
}

/// A moment at which a need is met.
#[derive(Clone, Copy)]
struct Met {
    time: i64,
    /// What must lie in the attack's window: the start of the shortest run that meets the need or,
    /// for a correlation inside another, the moment itself.
    anchor: i64,
    /// The first event that counts towards it.
    first: i64,
}

/// A running count, sum or number of distinct values.
struct Gauge<'m> {
    measure: &'m Measure,
    /// In [`UNIT`]s.
    total: u128,
    copies: foldhash::HashMap<u64, u32>,
}

impl Gauge<'_> {
    fn add(&mut self, hit: &Hit) {
        let Measure::Distinct(_) = self.measure else { return self.total += units(hit.amount) };
        let copies = self.copies.entry(hit.amount as u64).or_default();
        self.total += UNIT * u128::from(*copies == 0);
        *copies += 1;
    }

    fn without(&self, hit: &Hit) -> u128 {
        match self.measure {
            Measure::Distinct(_) => self.total - UNIT * u128::from(self.copies[&(hit.amount as u64)] == 1),
            _ => self.total - units(hit.amount),
        }
    }

    fn remove(&mut self, hit: &Hit) {
        self.total = self.without(hit);
        self.copies.entry(hit.amount as u64).and_modify(|copies| *copies -= 1);
    }
}

fn moments<'h>(
    need: Need,
    measure: &'h Measure,
    hits: &'h [Hit],
    window: i64,
) -> impl Iterator<Item = Met> + 'h {
    let (mut gauge, least) = (Gauge { measure, total: 0, copies: Default::default() }, need.units());
    // The gauge holds the hits from `tight` on, the shortest run that meets the need.
    let (mut wide, mut tight, window) = (0, 0, need.window.map_or(window, |own| own.0));
    hits.iter().filter_map(move |hit| {
        gauge.add(hit);
        while hits[wide].time < hit.time - window {
            wide += 1;
        }
        while tight < wide || gauge.without(&hits[tight]) >= least {
            gauge.remove(&hits[tight]);
            tight += 1;
        }
        let anchor = if need.window.is_some() { hit.time } else { hits[tight].time };
        (gauge.total >= least).then_some(Met { time: hit.time, anchor, first: hits[wide].time })
    })
}

/// The first and last time of each run of overlapping windows. Events of one moment count as in order.
fn runs<'h>(
    attack: &Attack,
    window: i64,
    need: impl Fn(&Need) -> (&'h Measure, &'h [Hit]),
) -> Vec<(i64, i64)> {
    let steps = attack.needs.iter().enumerate().map(|(step, own)| {
        let (measure, hits) = need(own);
        moments(*own, measure, hits, window).map(move |met| (step, met))
    });
    let (mut latest, mut runs) = (vec![None::<Met>; attack.needs.len()], Vec::<(i64, i64)>::new());
    for (step, met) in steps.kmerge_by(|one, other| (one.1.time, one.0) < (other.1.time, other.0)) {
        // In an ordered attack, a step carries on the latest chain that reached the step before.
        latest[step] = match step.checked_sub(1).filter(|_| attack.ordered) {
            Some(before) => latest[before].map(|chain| Met { time: met.time, ..chain }),
            None => Some(met),
        };
        let judged = if attack.ordered { &latest[attack.needs.len() - 1..] } else { &latest[..] };
        if (attack.ordered && step + 1 < latest.len())
            || !judged.iter().all(|own| own.is_some_and(|own| own.anchor >= met.time - window))
        {
            continue;
        }
        let firsts = judged.iter().flatten().zip(&attack.needs).map(|(own, of)| match of.window {
            Some(_) => own.first,
            None => {
                let hits = need(of).1;
                hits[hits.partition_point(|hit| hit.time < met.time - window)].time
            }
        });
        let first = firsts.min().unwrap_or(met.time);
        match runs.last_mut() {
            Some(run) if first <= run.1 || met.time - window <= run.1 => *run = (run.0.min(first), met.time),
            _ => runs.push((first, met.time)),
        }
    }
    runs
}

/// The heaviest [`MAX_VERDICTS`], and whether there are more. They are by time, in an order that does
/// not depend on the order of the trail's lines.
pub fn possible(check: &Check, gathered: &Gathered) -> (Vec<Occurrence>, bool) {
    let (catalogue, from) =
        (check.catalogue, check.settings.from.map_or(i64::MIN, |from| from.0.timestamp_micros()));
    let order = |found: &Occurrence| (found.first, &gathered.words[found.actor as usize], found.attack);
    let of_attack = |&(index, attack): &(usize, &Attack)| {
        let window = attack.window.or(check.settings.window).unwrap_or(Span::HOUR).0;
        let rarest = attack
            .needs
            .iter()
            .map(|need| &gathered.hits[need.row][..])
            .min_by_key(|hits| hits.len())
            .unwrap_or_default();
        let actors = rarest.chunk_by(|one, other| one.actor == other.actor).map(|hits| hits[0].actor);
        let found = actors.flat_map(|actor| {
            let need = |need: &Need| {
                (&catalogue.rows[need.row].measure, gathered.within(need.row, actor, i64::MIN, i64::MAX))
            };
            runs(attack, window, need).into_iter().map(move |(first, last)| Occurrence {
                attack: index,
                actor,
                first,
                last,
            })
        });
        found.filter(|found| found.last >= from || found.last == UNTIMED).sorted_by_key(order)
    };
    let heaviest =
        catalogue.attacks.iter().enumerate().sorted_by(|one, other| other.1.weight.total_cmp(&one.1.weight));
    let mut possible = Vec::new();
    for attacks in heaviest.as_slice().chunks(AT_ONCE) {
        if possible.len() > MAX_VERDICTS {
            break;
        }
        possible.par_extend(attacks.par_iter().flat_map_iter(of_attack));
    }
    let more = possible.len() > MAX_VERDICTS;
    possible.truncate(MAX_VERDICTS);
    possible.sort_by_key(order);
    (possible, more)
}
