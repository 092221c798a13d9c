//! A case's path on its model's graph.

use itertools::Itertools;
use maud::{Markup, html};

use super::{WIDTH, at, label, shortened, svg};
use crate::purpose::Model;

const MAX_STATES: usize = 24;
const MAX_TRANSITIONS: usize = 400;
const PER_ROW: usize = 3;
const ROW: f64 = 84.0;
/// Half a state's width and height.
const BOX: (f64, f64) = (56.0, 14.0);

/// Where each state is drawn: in rows, by its distance from the first.
fn layout(model: &Model) -> Vec<(f64, f64)> {
    let mut depths = vec![None::<usize>; model.states.len()];
    while let Some(root) = depths.iter().position(Option::is_none) {
        let mut front = vec![root];
        for depth in depths.iter().flatten().max().map_or(0, |deepest| deepest + 1).. {
            front.iter().for_each(|state| depths[*state] = Some(depth));
            let onward = model
                .arrows()
                .filter(|(from, _, to)| front.contains(&(*from as usize)) && depths[*to as usize].is_none());
            front = onward.map(|(.., to)| to as usize).unique().collect();
            if front.is_empty() {
                break;
            }
        }
    }
    let (order, mut places) = (
        (0..depths.len()).sorted_by_key(|state| depths[*state]).collect_vec(),
        vec![(0.0, 0.0); depths.len()],
    );
    for (row, states) in order
        .chunk_by(|one, other| depths[*one] == depths[*other])
        .flat_map(|level| level.chunks(PER_ROW))
        .enumerate()
    {
        for (column, state) in states.iter().enumerate() {
            places[*state] = (WIDTH * (column as f64 + 0.5) / states.len() as f64, 24.0 + ROW * row as f64);
        }
    }
    places
}

/// A curve between two states' edges, and where its label is centred.
fn curve(from: (f64, f64), to: (f64, f64)) -> (String, (f64, f64)) {
    let point = |(x, y): (f64, f64)| format!("{} {}", at(x), at(y));
    if from == to {
        let (x, y) = (from.0 + 24.0, from.1 + BOX.1);
        return (format!("M{}c-14 34 38 34 22 3", point((x, y))), (x + 10.0, y + 40.0));
    }
    // Bending each curve to its own left keeps the two directions apart, and long ones clear of what lies between.
    let bend = if (to.1 - from.1).abs() > ROW || (to.0 - from.0).abs() > WIDTH / 2.0 { 0.45 } else { 0.1 };
    let via = (
        (from.0 + to.0) / 2.0 + bend * (to.1 - from.1),
        (from.1 + to.1) / 2.0 - bend * (to.0 - from.0).clamp(-120.0, 120.0),
    );
    let edge = |(x, y): (f64, f64)| {
        let share = ((BOX.0 + 3.0) / (via.0 - x).abs()).min((BOX.1 + 3.0) / (via.1 - y).abs()).min(1.0);
        (x + share * (via.0 - x), y + share * (via.1 - y))
    };
    let (start, end) = (edge(from), edge(to));
    (
        format!("M{}Q{} {}", point(start), point(via), point(end)),
        (
            (start.0 + end.0 + 2.0 * via.0) / 4.0,
            (start.1 + end.1 + 2.0 * via.1) / 4.0 - if from.1 == to.1 { 16.0 } else { 0.0 },
        ),
    )
}

/// `steps` are states, where known, with their actions and whether they offend. `None` if the model is too large to draw.
pub fn graph(model: &Model, steps: &[(Option<&str>, &str, bool)]) -> Option<Markup> {
    if model.states.len() > MAX_STATES || model.transitions() > MAX_TRANSITIONS {
        return None;
    }
    let (places, state) = (layout(model), |step: usize| model.states.get(steps.get(step)?.0?));
    // The steps that may have gone along an arrow.
    let along = |(from, action, to): (u32, u32, u32)| {
        let fits =
            move |step: &usize| state(*step) == Some(from) && state(step + 1).is_none_or(|next| next == to);
        (0..steps.len())
            .filter(fits)
            .filter(move |step| steps[*step].1.to_lowercase() == model.actions[action].to_lowercase())
    };
    let arrows = model
        .arrows()
        .into_group_map_by(|(from, _, to)| (*from, *to))
        .into_iter()
        .sorted_by_key(|(ends, _)| *ends);
    let arrow = |((from, to), all): ((u32, u32), Vec<_>)| {
        let (taken, (path, (x, y))) = (
            all.iter().copied().flat_map(along).sorted().collect_vec(),
            curve(places[from as usize], places[to as usize]),
        );
        let offence = taken.iter().copied().find(|step| steps[*step].2);
        let (kind, named) = (
            if offence.is_some() {
                "offence"
            } else if taken.is_empty() {
                "idle"
            } else {
                "taken"
            },
            offence.or(taken.first().copied()),
        );
        html! { g class={ "arrow " (kind) } {
            path d=(path) marker-end={ "url(#" (kind) ")" } { title { (all.iter().map(|(_, action, _)| &model.actions[*action]).join(", ")) } }
            @if let Some(step) = named {
                (label(x, y, "middle", &format!("{}{step}. {}{}", if offence.is_some() { "✕ " } else { "" }, shortened(steps[step].1, 16), if taken.len() > 1 { " …" } else { "" })))
            }
        } }
    };
    let height = places.iter().map(|place| place.1).fold(0.0, f64::max) + 62.0;
    Some(svg(
        "The case's path through the model",
        WIDTH,
        height,
        html! {
            @for kind in ["idle", "taken", "offence"] {
                marker id=(kind) class={ "arrow " (kind) } viewBox="0 0 10 10" refX="8" refY="5" markerWidth="9" markerHeight="9" markerUnits="userSpaceOnUse" orient="auto" { polygon points="0,0 10,5 0,10" {} }
            }
            @for own in arrows { (arrow(own)) }
            @for ((index, name), (x, y)) in (0..).zip(model.states.iter()).zip(&places) {
                g.state.visited[(0..steps.len()).any(|step| state(step) == Some(index))] {
                    rect x=(at(x - BOX.0)) y=(at(y - BOX.1)) width=(2.0 * BOX.0) height=(2.0 * BOX.1) rx="14" { title { (name) } }
                    (label(*x, y + 4.0, "middle", &shortened(name, 15)))
                }
            }
        },
    ))
}
