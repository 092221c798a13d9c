//! Verdicts of both kinds, and confirming or dismissing them.

use axum::response::{IntoResponse, Response};
use axum::routing::get;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use maud::{Markup, Render, html};
use serde_json::{Value, json};

use super::form::{self, Fields, Filter, Sent};
use super::parts::{self, badge, card, choice, count, counted, input, items, text};
use super::{Page, Pages, Who, go, pictures};
use crate::http::access::Auditor;
use crate::http::extract::Path;
use crate::http::{Reply, State, csv_download};
use crate::purpose::Model;
use crate::service::Judgement;
use crate::store::Limit;
use crate::store::verdicts::{StoredVerdict, VerdictFilter};

const HERE: &str = "/console/verdicts";
/// How many steps and findings of a case are shown.
const MAX_STEPS: usize = 300;
/// A larger model is not loaded just to learn that it is too large to draw.
const MAX_DRAWN: i32 = 1_000;

pub fn routes() -> Pages {
    Pages::new()
        .route(HERE, get(search))
        .route("/console/verdicts/export", get(export))
        .route("/console/verdicts/{id}", get(show).post(judge))
}

fn moment(value: &Value) -> Option<DateTime<Utc>> {
    value.as_str()?.parse().ok()
}

fn when(value: &Value) -> Markup {
    html! { @if let Some(time) = moment(value) { (parts::time(time)) } }
}

fn title(own: &Value) -> String {
    own["attack"].as_str().map_or_else(|| format!("Case {}", text(&own["case"])), str::to_owned)
}

fn gravity(own: &Value) -> Markup {
    badge(own["level"].as_str().or(own["outcome"].as_str()).unwrap_or_default())
}

fn actors(own: &Value) -> String {
    [own]
        .into_iter()
        .chain(items(&own["findings"]))
        .filter_map(|own| own["actor"].as_str())
        .unique()
        .take(5)
        .join(", ")
}

pub fn table(verdicts: &[StoredVerdict], none: &str) -> Markup {
    let rows = verdicts.iter().map(|own| json!(own)).map(|own| html! {
        td { a href={ (HERE) "/" (text(&own["id"])) } { (title(&own)) } } td { (gravity(&own)) } td { (actors(&own)) } td { (when(&own["first"])) }
        td { @if let Some(status) = own["status"].as_str() { (badge(status)) } @if own["suppressed"].is_string() { " " (badge("suppressed")) } }
    });
    parts::table(&["Verdict", "Gravity", "Actors", "From", "Status"], rows, none)
}

async fn search(
    Auditor(caller): Auditor,
    who: Who,
    service: State,
    Filter(fields): Filter<Fields>,
    Filter(filter): Filter<VerdictFilter>,
) -> Page {
    let found = service.verdicts(caller, &VerdictFilter { limit: Limit::of(50), ..filter }).await?;
    Ok(parts::page(
        &who,
        "Verdicts",
        "Verdicts",
        html! {
            section.card { form action=(HERE) {
                input type="hidden" name="audit" value=(fields.get("audit"));
                .fields {
                    (choice(&fields, "status", "Status", ["open", "confirmed", "dismissed"])) (choice(&fields, "kind", "Kind", ["misuse", "purpose"]))
                    (input(&fields, "actor", "Actor", "")) (input(&fields, "case", "Case", ""))
                    label { "Repeats" (parts::select("new", fields.get("new"), [("", "show each"), ("true", "show the first")])) }
                }
                p.row { button.primary { "Search" } button formaction="/console/verdicts/export" { "Export as CSV" } }
            } }
            section.card { (table(&found.items, "No verdict fits this search.")) (parts::more(&fields, HERE, found.next.as_ref())) }
        },
    ))
}

async fn export(
    Auditor(caller): Auditor,
    service: State,
    Filter(filter): Filter<VerdictFilter>,
) -> Reply<impl IntoResponse> {
    Ok(csv_download("verdicts", service.0.export_verdicts(caller, filter).await?))
}

fn misuse(own: &Value) -> Markup {
    let times = |need: &Value| {
        items(&own["evidence"])
            .iter()
            .filter(|line| line["event"] == need["event"])
            .filter_map(|line| moment(&line["time"]))
            .collect()
    };
    let needs = items(&own["needs"])
        .iter()
        .map(|need| {
            (
                format!(
                    "{}: {} seen, {} needed",
                    text(&need["event"]),
                    count(&need["seen"]),
                    count(&need["needed"])
                ),
                times(need),
            )
        })
        .collect_vec();
    let evidence = items(&own["evidence"]).iter().map(|line| html! { td.tight { (text(&line["file"])) ":" (text(&line["line"])) } td.tight { (text(&line["event"])) } td.log { (text(&line["text"])) } });
    let of = |field: &str| text(&own[field]).render();
    html! {
        .halves {
            (card("The attack", parts::facts([
                ("Level", gravity(own)), ("Actor", of("actor")), ("About", of("description")), ("From", when(&own["first"])), ("To", when(&own["last"])),
                ("Outcome", of("outcome")), ("Rivals", of("rivals")), ("ATT&CK", of("techniques")), ("Rule by", of("author")), ("Suppressed", of("suppressed")),
            ])))
            (card("Timeline", html! { @match moment(&own["first"]).zip(moment(&own["last"])) {
                Some((first, last)) => { (pictures::timeline(&needs, first, last)) p.quiet { "The marks are the quoted events. Times are in UTC." } },
                None => { p { "The events have no times." } ul { @for (need, _) in &needs { li { (need) } } } },
            } }))
        }
        (card("Evidence", parts::table(&["Place", "Event", "Line"], evidence, "The trail was deleted, and the quoted lines with it.")))
    }
}

fn purpose(own: &Value, model: Option<&Model>) -> Markup {
    let (findings, path) = (items(&own["findings"]), items(&own["path"]));
    let start = findings
        .first()
        .and_then(|first| first["step"].as_u64())
        .map_or(0, |step| (step as usize).saturating_sub(MAX_STEPS / 2));
    let offending: foldhash::HashSet<_> =
        findings.iter().filter_map(|finding| finding["step"].as_u64()).collect();
    let steps = (0..)
        .zip(path)
        .map(|(step, visit)| {
            (visit["state"].as_str(), visit["action"].as_str().unwrap_or_default(), offending.contains(&step))
        })
        .collect_vec();
    let rows = findings.iter().take(MAX_STEPS).map(|own| html! {
        td { (text(&own["step"])) } td { (text(&own["actor"])) } td { (text(&own["explanation"])) }
        td.tight { (when(&own["time"])) @if own["line"].is_u64() { br; span.quiet { (text(&own["file"])) ":" (text(&own["line"])) } } }
    });
    html! {
        (parts::warnings(own["incomplete"].as_bool().map(|_| "A line of this case could not be read.")))
        section.card { h2 { "Findings " (gravity(own)) } (parts::table(&["Step", "Actor", "What happened", "Where"], rows, "The case is consistent with the rule.")) }
        @if !steps.is_empty() { .halves {
            (card(&format!("The case's {}", counted(steps.len(), "step")), html! { ol.path start=(start) { @for (state, action, offends) in steps.iter().skip(start).take(MAX_STEPS) {
                li.offends[*offends] { strong { (action) } @if let Some(state) = state { span.quiet { " in " (state) } } @if *offends { " " (parts::badge_as("violation", "finding")) } }
            } } }))
            @if let Some(graph) = model.and_then(|model| pictures::graph(model, &steps)) { (card("On the model", graph)) }
        } }
    }
}

async fn show(
    Auditor(caller): Auditor,
    who: Who,
    service: State,
    Path(id): Path<i64>,
    Filter(fields): Filter<Fields>,
) -> Page {
    let verdict = service.verdict(caller, id).await?;
    let solved = match &verdict.model {
        Some(name) if service.model(name, verdict.model_version).await?.transitions <= MAX_DRAWN => {
            Some(service.solved_model(name, verdict.model_version).await?)
        }
        _ => None,
    };
    let (own, status, here) = (json!(verdict), verdict.status.as_deref(), format!("{HERE}/{id}"));
    let of_decisions = service.audit(verdict.audit).await?.summary["input"]["format"] == "jsonl";
    Ok(parts::page(
        &who,
        "Verdicts",
        &title(&own),
        html! {
            .actions { a.button href={ "/console/audits/" (verdict.audit) } { "The whole audit" } }
            @if let Ok(opened) = fields.get("reviews").parse::<u64>() { (parts::done(format!("Its decisions are in {}.", counted(opened, "review")))) }
            @if verdict.model.is_some() { (purpose(&own, solved.as_ref().map(|solved| &solved.model))) } @else { (misuse(&own)) }
            @if let Some(status) = status { section.card #status {
                h2 { "Your judgement " (badge(status)) }
                @if let Some(time) = verdict.judged_at { p.quiet { "Last judged " (parts::time(time)) ". It holds for later audits that see the same." } }
                (form::post(&who, &here, html! { .row {
                    button hidden disabled {}
                    label.grow { "Comment" input name="comment" value=[&verdict.comment]; }
                    @for (value, verb) in [("confirmed", "Confirm"), ("dismissed", "Dismiss"), ("open", "Reopen")].into_iter().filter(|(value, _)| *value != status) {
                        button.primary[value == "confirmed"] name="status" value=(value) { (verb) }
                    }
                    @if status == "confirmed" && of_decisions { button name="refer" value="1" { "Send its decisions to reviewers" } }
                } }))
            } }
        },
    ))
}

async fn judge(
    Auditor(caller): Auditor,
    service: State,
    Path(id): Path<i64>,
    Sent(fields): Sent,
) -> Reply<Response> {
    if fields.optional("refer").is_some() {
        return go(format!("{HERE}/{id}?reviews={}", service.refer(caller, id).await?.reviews.len()));
    }
    service
        .judge(caller, id, Judgement { status: fields.word("status")?, comment: fields.optional("comment") })
        .await?;
    go(format!("{HERE}/{id}#status"))
}
