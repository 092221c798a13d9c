//! A version's bands over two attributes, with the examples on top.

use itertools::Itertools;
use maud::{Markup, html};

use super::{WIDTH, at, brief, cross, label, shortened, svg};
use crate::policy::{Attribute, Decider, Example, Kind, Value};

const CELLS: usize = 20;
const MAX_WORDS: usize = 10;
const LEFT: f64 = 92.0;
const TOP: f64 = 22.0;
const HEIGHT: f64 = 300.0;

/// The values that an attribute is tried at.
struct Axis {
    cells: Vec<Value>,
    /// For a number.
    range: Option<(f64, f64)>,
}

impl Axis {
    fn new<'v>(attribute: &Attribute, seen: impl Iterator<Item = &'v Value>) -> Self {
        let cells = match attribute.kind {
            Kind::Number => {
                let (low, high) = seen
                    .filter_map(Value::number)
                    .minmax()
                    .into_option()
                    .or(attribute.min.zip(attribute.max))
                    .unwrap_or_else(|| {
                        let low = attribute.min.or(attribute.max.map(|max| max - 10.0)).unwrap_or(0.0);
                        (low, low + 10.0)
                    });
                let (low, high) = (attribute.min.unwrap_or(low), attribute.max.unwrap_or(high));
                let cells = (0..CELLS)
                    .map(|cell| Value::Number(low + (high - low) * (cell as f64 + 0.5) / CELLS as f64))
                    .collect();
                return Self { cells, range: Some((low, high)) };
            }
            Kind::Ordinal => (0..attribute.levels.len())
                .step_by(attribute.levels.len().div_ceil(MAX_WORDS))
                .map(|rank| Value::Number(rank as f64))
                .collect(),
            Kind::Boolean => vec![Value::Boolean(false), Value::Boolean(true)],
            Kind::Category | Kind::Set => commonest(seen).into_iter().take(MAX_WORDS).collect(),
        };
        let other = || {
            if attribute.kind == Kind::Set {
                Value::Set(Box::default())
            } else {
                Value::Category("any other".into())
            }
        };
        Self {
            cells: Some(cells).filter(|cells: &Vec<_>| !cells.is_empty()).unwrap_or_else(|| vec![other()]),
            range: None,
        }
    }

    /// From 0 to 1. `spread` moves it within its cell, so that equal values don't hide each other.
    fn place(&self, value: &Value, spread: f64) -> Option<f64> {
        match self.range {
            Some((low, high)) => {
                Some(((value.number()? - low) / (high - low).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0))
            }
            None => Some(
                (self.cells.iter().position(|cell| cell == value)? as f64 + 0.2 + 0.7 * spread)
                    / self.cells.len() as f64,
            ),
        }
    }

    /// Places from 0 to 1, with their labels.
    fn ticks(&self, attribute: &Attribute) -> Vec<(f64, String)> {
        match self.range {
            Some((low, high)) => (0..=4)
                .map(|tick| f64::from(tick) / 4.0)
                .map(|share| (share, brief(low + (high - low) * share)))
                .collect(),
            None => (0..)
                .zip(&self.cells)
                .map(|(cell, value)| {
                    ((f64::from(cell) + 0.5) / self.cells.len() as f64, attribute.cell(value).into())
                })
                .collect(),
        }
    }
}

fn commonest<'v>(seen: impl Iterator<Item = &'v Value>) -> Vec<Value> {
    let sorted = seen
        .filter(|value| !value.is_missing())
        .sorted_by(|one, other| one.partial_cmp(other).unwrap_or(std::cmp::Ordering::Equal));
    sorted
        .dedup_with_count()
        .sorted_by_key(|(count, _)| std::cmp::Reverse(*count))
        .map(|(_, value)| value.clone())
        .collect()
}

pub fn heat_map(decider: &Decider, examples: &[Example], (across, up): (usize, usize)) -> Markup {
    let definition = decider.definition();
    let column = |attribute: usize| examples.iter().map(move |example| &example.values[attribute]);
    let axis = |attribute: usize| Axis::new(&definition.attributes[attribute], column(attribute));
    let typical = |attribute: usize| {
        let numbers = column(attribute).filter_map(Value::number).sorted_by(f64::total_cmp).collect_vec();
        let usual = numbers
            .get(numbers.len() / 2)
            .map(|median| Value::Number(*median))
            .or_else(|| commonest(column(attribute)).into_iter().next());
        usual.unwrap_or_else(|| axis(attribute).cells.swap_remove(0))
    };
    let (usual, x_axis, y_axis) =
        ((0..definition.attributes.len()).map(typical).collect_vec(), axis(across), axis(up));
    let (x, y) =
        (|share: f64| LEFT + (WIDTH - 14.0 - LEFT) * share, |share: f64| TOP + HEIGHT * (1.0 - share));
    let (wide, high) = (1.0 / x_axis.cells.len() as f64, 1.0 / y_axis.cells.len() as f64);
    let shade = |band: usize| {
        format!(
            "band-{}",
            (band * 8).div_ceil(definition.last_band()).min(if band < definition.last_band() {
                7
            } else {
                8
            })
        )
    };
    let cell = |((column, one), (row, other)): ((usize, &Value), (usize, &Value))| {
        let mut values = usual.clone();
        (values[across], values[up]) = (one.clone(), other.clone());
        let (ruling, left, top) =
            (decider.rule_on(&values, None), x(column as f64 * wide), y((row + 1) as f64 * high));
        html! { g class=(shade(ruling.band)) {
            rect x=(at(left)) y=(at(top)) width=(at(x(wide) - LEFT)) height=(at(HEIGHT * high)) { title { (definition.bands[ruling.band].name) " (" (<&str>::from(ruling.reason)) ")" } }
            text.digit x=(at(left + 3.0)) y=(at(top + 11.0)) { @if ruling.reason.is_doubt() { "?" } @else { (ruling.band) } }
        } }
    };
    let mark = |(index, example): (usize, &Example)| {
        let spread = |ratio: f64| (index as f64 * ratio).fract();
        let (left, top) = (
            x(x_axis.place(&example.values[across], spread(0.754_877))?),
            y(y_axis.place(&example.values[up], spread(0.569_840))?
                - if y_axis.range.is_none() { 0.1 * high } else { 0.0 }),
        );
        let note = html! { title { "Example " (example.place) ": " (definition.bands[example.band].name) } };
        Some(html! { g class=(shade(example.band)) {
            @if decider.rule_on(&example.values, None).band == example.band { circle cx=(at(left)) cy=(at(top)) r="3.2" { (note) } } @else { path.miss d=(cross(left, top, 3.5)) { (note) } }
        } })
    };
    let held = (0..usual.len()).filter(|attribute| ![across, up].contains(attribute)).take(12);
    let held = held
        .map(|attribute| {
            format!(
                "{} at {}",
                definition.name(attribute),
                shortened(&definition.attributes[attribute].cell(&usual[attribute]), 30)
            )
        })
        .join(", ");
    html! {
        (svg("Bands over two attributes", WIDTH, TOP + HEIGHT + 42.0, html! {
            @for own in x_axis.cells.iter().enumerate().cartesian_product(y_axis.cells.iter().enumerate()) { (cell(own)) }
            @for own in examples.iter().enumerate().filter_map(mark) { (own) }
            @for (share, text) in x_axis.ticks(&definition.attributes[across]) { (label(x(share), TOP + HEIGHT + 16.0, "middle", &shortened(&text, if x_axis.range.is_some() { 8 } else { (54.0 * wide) as usize }))) }
            @for (share, text) in y_axis.ticks(&definition.attributes[up]) { (label(LEFT - 6.0, y(share) + 4.0, "end", &shortened(&text, 12))) }
            g.strong { (label(4.0, 12.0, "start", &shortened(definition.name(up), 60))) (label(x(0.5), TOP + HEIGHT + 36.0, "middle", &shortened(definition.name(across), 50))) }
        }))
        p.legend { @for (band, name) in definition.band_names().enumerate() { span { i class={ "swatch " (shade(band)) } {} (band) " " (name) } } }
        p.quiet {
            "A dot is an example that the version agrees with, in its own band's colour; ✕ is one that it does not. ? goes to a person."
            @if !held.is_empty() { " The cells hold " (held) "." }
        }
    }
}
