//! The trails and audits there are, and one audit's result.

use axum::extract::DefaultBodyLimit;
use axum::response::Response;
use axum::routing::{get, post};
use itertools::Itertools;
use maud::html;
use serde_json::Value;
use strum::VariantNames;
use uuid::Uuid;

use super::form::{self, Fields, Filter, Upload};
use super::parts::{self, card, count, counted, figure, input, items, text};
use super::{Page, Pages, Who, go, verdicts};
use crate::http::access::Auditor;
use crate::http::extract::Path;
use crate::http::purposes::MAX_MODEL;
use crate::http::{Reply, State};
use crate::input::trail::Format;
use crate::store::audits::Audit;
use crate::store::verdicts::VerdictFilter;
use crate::store::{Limit, Paging};

const HERE: &str = "/console/audits";

pub fn routes() -> Pages {
    Pages::new()
        .route(HERE, get(list))
        .route("/console/audits/{id}", get(show))
        .route("/console/models", post(put_model).layer(DefaultBodyLimit::disable()))
}

/// How many cases have each outcome.
pub fn outcomes(summary: &Value) -> String {
    summary["outcomes"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(outcome, cases)| format!("{} {outcome}", count(cases)))
        .join(", ")
}

fn title(audit: &Audit) -> String {
    match (&audit.catalogue, &audit.model) {
        (Some(catalogue), _) => format!("Misuse check with {catalogue}"),
        (_, model) => format!("Purpose audit with {}", model.as_deref().unwrap_or_default()),
    }
}

async fn list(Auditor(caller): Auditor, who: Who, service: State, Filter(fields): Filter<Fields>) -> Page {
    let paging = |name| Paging { cursor: fields.get(name).parse().ok(), ..Paging::first(15) };
    let (trails, audits, models) = (
        service.trails(caller, paging("trails")).await?,
        service.audits(paging("audits")).await?,
        service.models().await?.items,
    );
    let older = |name, next: &Option<String>| html! { @if let Some(cursor) = next { p { a.button href=(form::address(HERE, &[(name, cursor)])) { "Older " (name) } } } };
    let trail_rows = trails.items.iter().map(|own| html! {
        td { a href={ "/console/trails/" (own.id) } { (own.name.as_deref().unwrap_or("trail")) @if own.input.files > 1 { " and " (own.input.files - 1) " more" } } }
        td { (own.input.format) } td { (count(own.input.events)) } td { (parts::time(own.created_at)) }
    });
    let audit_rows = audits.items.iter().map(|own| html! {
        td { a href={ (HERE) "/" (own.id) } { (title(own)) } " " @if own.summary["incomplete"] == true { (parts::badge_as("undecided", "incomplete")) } }
        td { (outcomes(&own.summary)) } td { (parts::time(own.created_at)) }
    });
    let model_rows = models.iter().map(|own| html! { td { (own.name) @if own.drafted { " " (parts::badge("drafted")) } } td { (own.version) } td { (own.purposes.join(", ")) } td { (count(own.states)) } });
    let formats =
        [("", "told from the file")].into_iter().chain(Format::VARIANTS.iter().map(|name| (*name, *name)));
    Ok(parts::page(
        &who,
        "Audits",
        "Audits",
        html! {
            (card("Upload a trail", html! {
                (form::upload(&who, "/console/trails", html! {
                    details { summary { "How to read it" } .fields {
                        label { "Format" (parts::select("format", "", formats)) }
                        label { "Dates such as 01/02" (parts::select("dates", "", [("", "told from the file"), ("day-first", "day first"), ("month-first", "month first")])) }
                        (input(&fields, "zone", "Time zone", "UTC")) (input(&fields, "year", "Year, if the file has none", ""))
                        label { "Columns, one on each line" textarea name="columns" rows="2" placeholder="case=Patient\nactor=User" {} }
                    } }
                    .row { input #trail type="file" name="file" multiple required aria-label="Log files"; button.primary #upload { "Upload" } }
                }))
                (form::post(&who, "/console/trails/from-decisions", html! { p.quiet { "Log files, plain or gzip. Or " button.plain { "cut a trail from the last day's decisions" } "." } }))
            }))
            (card("Trails", html! { (parts::table(&["Trail", "Format", "Events", "Uploaded"], trail_rows, "No trail has been uploaded yet.")) (older("trails", &trails.next)) }))
            (card("Finished audits", html! { (parts::table(&["Audit", "Cases", "When"], audit_rows, "Open a trail to check it.")) (older("audits", &audits.next)) }))
            (card("Purpose models", html! {
                (parts::table(&["Model", "Version", "Purposes", "States"], model_rows, "Upload a model here, or draft one from a trail."))
                (form::upload(&who, "/console/models", html! { .row {
                    label { "Name" input name="name" required; } label { "JSON or YAML" input #model type="file" name="file" required; } button #store { "Store the model" }
                } }))
            }))
        },
    ))
}

async fn put_model(Auditor(caller): Auditor, service: State, upload: Upload) -> Reply<Response> {
    let (fields, source) = upload.whole(MAX_MODEL).await?;
    service.put_model(caller, &fields.name("name")?, source).await?;
    go(HERE)
}

async fn show(
    Auditor(caller): Auditor,
    who: Who,
    service: State,
    Path(id): Path<Uuid>,
    Filter(fields): Filter<Fields>,
) -> Page {
    let (audit, cursor) = (service.audit(id).await?, fields.get("cursor").parse().ok());
    let found = service
        .verdicts(
            caller,
            &VerdictFilter { audit: Some(id), cursor, limit: Limit::of(50), ..VerdictFilter::default() },
        )
        .await?;
    let (summary, incomplete) = (&audit.summary.0, audit.summary["incomplete"] == true);
    let actors = items(&summary["actors"]).iter().take(20).map(|own| html! {
        td { a href=(form::address("/console/verdicts", &[("audit", &id.to_string()), ("actor", &text(&own["actor"]))])) { (text(&own["actor"])) } }
        @for field in ["violations", "suspicions", "cases"] { td { (count(&own[field])) } }
    });
    let rule = [("only_for", "Only for"), ("not_for", "Not for"), ("protected", "Protected")]
        .map(|(field, name)| (name, html! { (text(&summary["rule"][field])) }));
    Ok(parts::page(
        &who,
        "Audits",
        &title(&audit),
        html! {
            .actions {
                @if let Some(trail) = audit.trail { a.button href={ "/console/trails/" (trail) } { "The trail" } }
                a.button href={ "/console/verdicts/export?audit=" (id) } { "Export as CSV" }
            }
            (parts::warnings(incomplete.then(|| format!("Not everything could be checked, with {} unread, so finding nothing proves little.", counted(&summary["input"]["unread"], "line")))))
            (parts::warnings(items(&summary["warnings"]).iter().map(text)))
            @if let Some(outcomes) = summary["outcomes"].as_object() { .halves {
                (card("Cases", html! { .figures { @for (outcome, cases) in outcomes { (figure(count(cases), outcome)) } } (parts::facts(rule)) }))
                (card("Actors", parts::table(&["Actor", "Offences", "Suspicions", "Cases"], actors, "Nobody is named.")))
            } }
            (card("Verdicts", html! {
                (verdicts::table(&found.items, if incomplete { "No attack was found in what could be checked." } else { "No attack was found." }))
                (parts::more(&fields, &format!("{HERE}/{id}"), found.next.as_ref()))
            }))
        },
    ))
}
