//! Catalogues written as the paper's attack-event matrix.

use compact_str::CompactString;
use indexmap::IndexMap;
use serde::Deserialize;

use super::catalogue::{About, Attack, Catalogue, CatalogueError, Level, Measure, Need, Row, Span};
use super::matcher::Matcher;
use crate::input::document;
use crate::input::table::folded;

const MAX_NEED: u64 = 1_000_000_000_000;
const MAX_WEIGHT: f64 = 1e9;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Matrix {
    window: Option<Span>,
    attacks: Vec<Column>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Column {
    name: String,
    weight: Option<f64>,
    #[serde(deserialize_with = "crate::policy::distinct_keys")]
    needs: IndexMap<String, u64>,
    window: Option<Span>,
    #[serde(default)]
    level: Level,
    #[serde(default)]
    techniques: Vec<String>,
    description: Option<String>,
}

pub fn read(text: &str) -> Result<Catalogue, CatalogueError> {
    let matrix: Matrix = document::read(text.as_bytes())?;
    // By folded name, the first spelling.
    let (mut events, mut names) = (IndexMap::<CompactString, String>::new(), foldhash::HashSet::default());
    let attack = |Column { name, weight, needs, window, level, techniques, description }| {
        let (weight, mut rows) = (weight.unwrap_or(1.0), IndexMap::<usize, u64>::new());
        for (event, least) in needs.into_iter().filter(|(_, least)| *least > 0) {
            let entry = events.entry(folded(&event).collect());
            let most = rows.entry(entry.index()).or_default();
            *most = least.max(*most);
            entry.or_insert(event);
        }
        let needs: Vec<_> =
            rows.into_iter().map(|(row, least)| Need { row, least, above: false, window: None }).collect();
        let fault = match () {
            () if !names.insert(name.clone()) => "two attacks have this name",
            () if !(weight > 0.0 && weight <= MAX_WEIGHT) => "a weight is above 0 and at most a billion",
            () if needs.is_empty() => "an attack needs at least one event",
            () if needs.iter().any(|need| need.least > MAX_NEED) => "a need is at most a trillion",
            () => {
                let about = About { level, techniques, description, author: None };
                return Ok(Attack {
                    name,
                    weight,
                    about,
                    needs,
                    window: window.or(matrix.window),
                    ordered: false,
                });
            }
        };
        Err(CatalogueError::of(&name, fault))
    };
    let attacks = matrix.attacks.into_iter().map(attack).collect::<Result<_, _>>()?;
    let row = |(index, name): (usize, &String)| Row {
        name: name.clone(),
        types: vec![(index, None)],
        measure: Measure::Count,
    };
    Ok(Catalogue {
        attacks,
        rows: events.values().enumerate().map(row).collect(),
        matcher: Matcher::Names(events.into_keys().collect()),
        formats: &[],
    })
}
