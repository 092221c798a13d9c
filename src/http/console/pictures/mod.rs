//! Pictures, as SVG that takes its colours from the style sheet.

mod charts;
mod graph;
mod heat;

pub use charts::{Point, Series, plot, timeline, traffic};
pub use graph::graph;
pub use heat::heat_map;
use maud::{Markup, html};

/// The width of most pictures. The page scales it.
const WIDTH: f64 = 480.0;

fn svg(label: &str, width: f64, height: f64, body: Markup) -> Markup {
    html! { svg.picture role="img" aria-label=(label) viewBox={ "0 0 " (at(width)) " " (at(height)) } { (body) } }
}

/// A coordinate, without needless digits.
fn at(number: f64) -> String {
    format!("{number:.1}")
}

/// `anchor` is `start`, `middle` or `end`.
fn label(x: f64, y: f64, anchor: &str, text: &str) -> Markup {
    html! { text x=(at(x)) y=(at(y)) text-anchor=(anchor) { (text) } }
}

fn cross(x: f64, y: f64, size: f64) -> String {
    format!(
        "M{} {}l{double} {double}m0 -{double}l-{double} {double}",
        at(x - size),
        at(y - size),
        double = 2.0 * size
    )
}

fn shortened(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// A number in few characters.
fn brief(number: f64) -> String {
    let (scaled, suffix) = [(1e9, "G"), (1e6, "M"), (1e3, "k")]
        .into_iter()
        .find(|(unit, _)| number.abs() >= *unit)
        .map_or((number, ""), |(unit, suffix)| (number / unit, suffix));
    match format!("{scaled:.2e}").parse::<f64>().unwrap_or(scaled) {
        odd if odd != 0.0 && !(1e-4..1e4).contains(&odd.abs()) => format!("{number:.1e}"),
        rounded => format!("{rounded}{suffix}"),
    }
}

/// A round number at or above `most`, and into how many round steps it divides.
fn ceiling(most: f64) -> (f64, u32) {
    let most = if most > 0.0 && most.is_finite() { most } else { 1.0 };
    let unit = 10f64.powf((most / 5.0).log10().floor());
    let step = [1.0, 2.0, 5.0, 10.0]
        .map(|times| times * unit)
        .into_iter()
        .find(|step| most / step <= 5.0)
        .unwrap_or(most);
    let steps = (most / step - 1e-9).ceil();
    (steps * step, steps as u32)
}
