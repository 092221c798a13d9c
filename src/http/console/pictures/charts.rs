//! Charts with axes.

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use maud::{Markup, html};

use super::{WIDTH, at, brief, ceiling, label, shortened, svg};
use crate::store::traffic::Traffic;

const LEFT: f64 = 46.0;
const TOP: f64 = 26.0;
const BOTTOM: f64 = 200.0;

/// Level lines up to `top`, with their figures.
fn levels(width: f64, (top, steps): (f64, u32)) -> Markup {
    html! {
        @for step in 0..=steps {
            @let (share, y) = (f64::from(step) / f64::from(steps), BOTTOM - (BOTTOM - TOP) * f64::from(step) / f64::from(steps));
            line.grid x1=(LEFT) x2=(width - 12.0) y1=(at(y)) y2=(at(y)) {}
            (label(LEFT - 6.0, y + 4.0, "end", &brief(top * share)))
        }
    }
}

pub struct Point {
    pub x: f64,
    pub y: f64,
    pub note: String,
    pub chosen: bool,
}

pub struct Series {
    pub name: &'static str,
    pub points: Vec<Point>,
}

/// Up to two lines, the second dashed. Points with a note get a mark.
pub fn plot((across, up): (&str, &str), least_x: f64, series: &[Series]) -> Markup {
    let points = || series.iter().flat_map(|own| &own.points);
    let (wide, high) = (
        ceiling(points().map(|point| point.x).fold(least_x, f64::max)),
        ceiling(points().map(|point| point.y).fold(0.0, f64::max)),
    );
    let (x, y) = (
        |value: f64| LEFT + (WIDTH - 24.0 - LEFT) * value / wide.0,
        |value: f64| BOTTOM - (BOTTOM - TOP) * value / high.0,
    );
    html! {
        (svg(&format!("{up} against {across}"), WIDTH, BOTTOM + 42.0, html! {
            (levels(WIDTH, high))
            @for value in (0..=wide.1).map(|step| wide.0 * f64::from(step) / f64::from(wide.1)) { (label(x(value), BOTTOM + 17.0, "middle", &brief(value))) }
            (label(4.0, 12.0, "start", up))
            (label((LEFT + WIDTH) / 2.0, BOTTOM + 36.0, "middle", across))
            @for (index, own) in series.iter().enumerate() {
                g.series.second[index == 1] {
                    polyline points=(own.points.iter().map(|point| format!("{},{}", at(x(point.x)), at(y(point.y)))).join(" ")) {}
                    @for point in own.points.iter().filter(|point| !point.note.is_empty()) {
                        circle.chosen[point.chosen] cx=(at(x(point.x))) cy=(at(y(point.y))) r=(if point.chosen { 7 } else { 3 }) { title { (point.note) } }
                    }
                }
            }
        }))
        @if series.len() > 1 { p.legend { @for (index, own) in series.iter().enumerate() { span { i.stroke.second[index == 1] {} (own.name) } } } }
    }
}

/// Stacked bars of decisions, one for each `step` from `start`. Hatching tells the effects apart too.
pub fn traffic(counts: &[Traffic], start: DateTime<Utc>, step: TimeDelta, bars: usize) -> Markup {
    const EFFECTS: [&str; 3] = ["allow", "mitigate", "deny"];
    let mut sums = vec![[0; 3]; bars];
    for Traffic { hour, effect, count } in counts {
        let bar = sums.get_mut(((*hour - start).num_seconds() / step.num_seconds()) as usize);
        bar.zip(EFFECTS.iter().position(|own| own == effect))
            .into_iter()
            .for_each(|(bar, effect)| bar[effect] += count);
    }
    let high = ceiling(sums.iter().map(|bar| bar.iter().sum::<i64>()).fold(5, i64::max) as f64);
    let moment = |bar: usize| {
        (start + step * bar as i32).format(if step.num_hours() == 1 { "%H:%M" } else { "%b %-d" }).to_string()
    };
    let drawn = |width: f64| {
        let (each, height) =
            ((width - 12.0 - LEFT) / bars as f64, |count: i64| (BOTTOM - TOP) * count as f64 / high.0);
        svg(
            "Decisions over time, by effect",
            width,
            BOTTOM + 24.0,
            html! {
                (levels(width, high))
                @for (bar, own) in sums.iter().enumerate() {
                    @let x = LEFT + each * bar as f64;
                    @for effect in (0..3).filter(|effect| own[*effect] > 0) {
                        rect class=(EFFECTS[effect]) x=(at(x + 0.12 * each)) width=(at(0.76 * each)) y=(at(BOTTOM - height(own[..=effect].iter().sum()))) height=(at(height(own[effect]).max(1.0))) {
                            title { (moment(bar)) ": " (own[effect]) " " (EFFECTS[effect]) }
                        }
                    }
                    @if (bars - 1 - bar) % 6 == 1 { (label(x + each / 2.0, BOTTOM + 17.0, "middle", &moment(bar))) }
                }
            },
        )
    };
    html! {
        svg.patterns aria-hidden="true" { @for (name, turn) in [("mitigate", 45), ("deny", 90)] {
            pattern id=(name) width="5" height="5" patternUnits="userSpaceOnUse" patternTransform={ "rotate(" (turn) ")" } { rect width="5" height="5" {} line x2="0" y2="5" {} }
        } }
        .wide-only { (drawn(2.0 * WIDTH)) } .narrow-only { (drawn(0.8 * WIDTH)) }
        p.legend { @for (index, effect) in EFFECTS.iter().enumerate() { span {
            svg.swatch viewBox="0 0 14 14" aria-hidden="true" { rect class=(effect) width="14" height="14" rx="2" {} }
            (effect) " " strong { (super::super::parts::count(sums.iter().map(|bar| bar[index]).sum::<i64>())) }
        } } }
    }
}

/// A row for each kind of event, with a mark at each of its times.
pub fn timeline(rows: &[(String, Vec<DateTime<Utc>>)], first: DateTime<Utc>, last: DateTime<Utc>) -> Markup {
    let x = |time: DateTime<Utc>| {
        14.0 + (WIDTH - 28.0)
            * ((time - first).as_seconds_f64() / (last - first).as_seconds_f64().max(1e-6)).clamp(0.0, 1.0)
    };
    let (bottom, clock) =
        (44.0 * rows.len() as f64, |time: DateTime<Utc>| time.format("%b %-d, %H:%M:%S").to_string());
    svg(
        "When the quoted events happened",
        WIDTH,
        bottom + 22.0,
        html! {
            @for (row, (name, times)) in rows.iter().enumerate() {
                @let y = 44.0 * row as f64 + 30.0;
                g.strong { (label(8.0, y - 14.0, "start", &shortened(name, 70))) }
                line.grid x1="8" x2=(WIDTH - 8.0) y1=(y) y2=(y) {}
                g.series { @for time in times { circle cx=(at(x(*time))) cy=(y) r="5" { title { (clock(*time)) } } } }
            }
            (label(8.0, bottom + 14.0, "start", &clock(first)))
            @if last > first { (label(WIDTH - 8.0, bottom + 14.0, "end", &clock(last))) }
        },
    )
}
