//! What needs a person now, and decisions over time.

use axum::routing::get;
use chrono::{DurationRound, TimeDelta, Utc};
use maud::{Markup, html};

use super::form::{self, Fields, Filter};
use super::parts::{self, card, count, counted};
use super::{Page, Pages, Who, pictures};
use crate::http::State;
use crate::service::{Attention, Role, Visitor};

const LISTED: usize = 4;

pub fn routes() -> Pages {
    Pages::new().route("/", get(home))
}

/// How many things wait, and links to the first of them.
fn tile(title: &str, waiting: i64, links: impl IntoIterator<Item = (String, String)>) -> Markup {
    html! { section.card.tile.waiting[waiting > 0] {
        h2 { (title) } strong { (count(waiting)) }
        @if waiting == 0 { p.quiet { "Nothing waits." } } @else { ul { @for (href, text) in links.into_iter().take(LISTED) { li { a href=(href) { (text) } } } } }
    } }
}

fn welcome(who: &Visitor) -> Markup {
    html! { section.card.welcome {
        h2 { "Start with the decisions that people have already made" }
        ol {
            li { "Upload a spreadsheet of past requests and their outcomes." }
            li { "Riskband learns a short policy that you can read." }
            li { "You sign it off, and it starts deciding." }
        }
        @if who.caller.may(Role::Admin) { a.button.primary href="/console/new" { "Make your first policy" } } @else { p.quiet { "An admin can make the first policy." } }
    } }
}

async fn home(who: Who, service: State, Filter(fields): Filter<Fields>) -> Page {
    let Attention { policies, reviews, candidates, verdicts, failed } = service.attention(who.caller).await?;
    let (step, bars) =
        if fields.get("span") == "month" { (TimeDelta::days(1), 30) } else { (TimeDelta::hours(1), 24) };
    let start = Utc::now().duration_trunc(step).unwrap_or_default() - step * (bars - 1);
    let traffic = service.traffic(start).await?;
    let queues = reviews.iter().map(|(policy, open)| {
        (
            form::address("/console/reviews", &[("policy", policy)]),
            format!("{policy}: {}", counted(open, "review")),
        )
    });
    let waiting = candidates.iter().map(|(policy, version)| {
        (format!("/console/policies/{policy}/versions/{version}"), format!("{policy}: version {version}"))
    });
    let failures = failed.iter().map(|job| {
        (
            format!("/console/jobs/{}", job.id),
            format!("{}, {}", job.kind, job.created_at.format("%b %-d %H:%M")),
        )
    });
    Ok(parts::page(
        &who,
        "Home",
        "Home",
        html! {
            @if policies == 0 { (welcome(&who)) }
            @if policies > 0 || verdicts > Some(0) || !failed.is_empty() { .tiles {
                @if who.caller.may(Role::Review) { (tile("Open reviews", reviews.iter().map(|(_, open)| open).sum(), queues)) }
                (tile("Candidates", candidates.len() as i64, waiting))
                @if let Some(open) = verdicts { (tile("New verdicts", open, [("/console/verdicts?status=open&new=true".to_owned(), "Confirm or dismiss them".to_owned())])) }
                (tile("Failed jobs this week", failed.len() as i64, failures))
            } }
            @if policies > 0 { (card("Decisions", html! {
                nav.tabs aria-label="Period" {
                    a href="/" aria-current=[(bars == 24).then_some("true")] { "24 hours" }
                    a href="/?span=month" aria-current=[(bars == 30).then_some("true")] { "30 days" }
                }
                @if traffic.is_empty() { (parts::empty("No request was decided in this time.")) } @else { (pictures::traffic(&traffic, start, step, bars as usize)) p.quiet { "Times are in UTC." } }
            })) }
        },
    ))
}
