//! Uploading a trail, how it was read, and starting its checks.

use axum::extract::DefaultBodyLimit;
use axum::response::Response;
use axum::routing::{get, post};
use chrono::{TimeDelta, Utc};
use maud::{Markup, html};
use uuid::Uuid;

use super::form::{self, Fields, Sent, Upload};
use super::parts::{self, card, count, figure};
use super::{Page, Pages, Who, go};
use crate::http::access::Auditor;
use crate::http::extract::Path;
use crate::http::trails::{MAX_FILE, reading};
use crate::http::{Reply, State};
use crate::input::time::Moment;
use crate::misuse::BUILT_IN;
use crate::purpose::{Drafting, Rule};
use crate::service::{Cut, Error, MisuseAudit, NewAudit, NewDraft, PurposeAudit, Visitor};
use crate::store::Paging;
use crate::store::models::StoredModel;

pub fn routes() -> Pages {
    Pages::new()
        .route("/console/trails", post(upload).layer(DefaultBodyLimit::disable()))
        .route("/console/trails/from-decisions", post(cut))
        .route("/console/trails/{id}", get(show).post(check))
}

async fn upload(Auditor(caller): Auditor, service: State, mut upload: Upload) -> Reply<Response> {
    let (mut fields, mut trail) = (Fields::default(), None);
    let stored = async {
        while let Some(part) = upload.next(&mut fields).await? {
            let Some(file) = part else { continue };
            let given = ["format", "dates", "zone", "year"]
                .into_iter()
                .filter_map(|name| Some((name.to_owned(), fields.optional(name)?)));
            let (_, options) = reading(
                given.chain(fields.lines("columns").into_iter().map(|column| ("column".to_owned(), column))),
            )?;
            let name = file.file_name().map(str::to_owned);
            trail = Some(
                service.add_trail_file(caller, trail, name, options, form::chunks(file, MAX_FILE)).await?.id,
            );
        }
        Reply::Ok(())
    };
    match (stored.await, trail) {
        (Ok(()), Some(id)) => go(format!("/console/trails/{id}")),
        (Ok(()), None) => Err(Error::invalid("file", "choose one").into()),
        (Err(problem), None) => Err(problem),
        // A trail that lacks one of its files must not be left to be checked.
        (Err(problem), Some(id)) => {
            service.delete_trail(caller, id).await.map_err(Into::into).and(Err(problem))
        }
    }
}

async fn cut(Auditor(caller): Auditor, service: State, _: Sent) -> Reply<Response> {
    let day = Cut { from: Some(Moment(Utc::now() - TimeDelta::days(1))), to: None, policy: None };
    go(format!("/console/trails/{}", service.cut_trail(caller, day).await?.id))
}

fn purpose_forms(who: &Visitor, here: &str, models: &[StoredModel]) -> Markup {
    let lines = |name: &str, label: &str, hint: &str| html! { label { (label) textarea name=(name) rows="2" placeholder=(hint) {} } };
    let protected = lines("protected", "Protected actions, one on each line", "all of them");
    card(
        "Check its purpose",
        html! {
            @if models.is_empty() { p { "This needs a purpose model. " a href="/console/audits" { "Upload one" } ", or draft one from this trail." } } @else {
                (form::post(who, here, html! { .stack {
                    .row {
                        label { "Records are used" (parts::select("rule", "", [("only_for", "only for"), ("not_for", "never for")])) }
                        label.grow { "Purpose" select name="purpose" { @for model in models { optgroup label=(model.name) {
                            @for purpose in &model.purposes { option value={ (model.name) "/" (purpose) } { (purpose) " (" (model.name) ")" } }
                        } } } }
                    }
                    (protected) button.primary #purpose name="do" value="purpose" { "Run the audit" }
                } }))
            }
            details { summary { "Draft a model from this trail" } (form::post(who, here, html! { .stack {
                .row { label { "Name of the model" input name="model" required; } label { "Purpose" input name="purpose" required placeholder="treatment"; } }
                (lines("goals", "Actions that achieve it, one on each line", "")) (protected) (lines("restart", "Actions that begin a new case", "none"))
                button name="do" value="draft" { "Draft it" }
            } })) }
        },
    )
}

async fn show(Auditor(caller): Auditor, who: Who, service: State, Path(id): Path<Uuid>) -> Page {
    let ((trail, files), events) =
        (service.trail(caller, id).await?, service.trail_events(caller, id, Paging::first(12)).await?.items);
    let (catalogues, models, here, input) = (
        service.catalogues().await?.items,
        service.models().await?.items,
        format!("/console/trails/{id}"),
        &trail.input,
    );
    let fitting = BUILT_IN
        .iter()
        .find(|(.., formats)| input.formats().any(|format| formats.contains(&format)))
        .map_or("", |(name, ..)| name);
    let events = events.iter().map(|own| html! {
        td { (own.line) } td { @if let Some(time) = own.time { (parts::time(time)) } } td { (own.actor.as_deref().unwrap_or_default()) }
        td.tight { @if own.unread.is_some() { (parts::badge_as("failed", "unread")) } @else { (own.event.as_deref().unwrap_or_default()) } } td.log { (own.text) }
    });
    let unread = input.samples.iter().map(
        |own| html! { td.tight { (own.file) ":" (own.line) } td { (own.reason) } td.log { (own.text) } },
    );
    Ok(parts::page(
        &who,
        "Audits",
        &format!("Trail {}", files.first().map_or("", |file| &file.name)),
        html! {
            (card("How it was read", html! {
                .figures { (figure(&input.format, "format")) @for (number, name) in [(input.files, "files"), (input.lines, "lines"), (input.events, "events"), (input.duplicates, "duplicates"), (input.unread, "unread")] { (figure(count(number), name)) } }
                @if let Some((first, last)) = input.first.zip(input.last) { p { "The events run from " (parts::time(first)) " to " (parts::time(last)) "." } }
                (parts::warnings(input.year.zip(input.zone.as_ref()).map(|(year, zone)| format!("Its times give no year or zone. The first was taken as {year}, in {zone}."))))
                @if input.unread > 0 { h3 { "The first unread lines" } (parts::table(&["Place", "Why", "Text"], unread, "")) }
            }))
            .halves {
                (card("Check it for misuse", form::post(&who, &here, html! { .stack {
                    label { "Catalogue of known attacks" (parts::select("catalogue", fitting, catalogues.iter().map(|own| (&*own.name, &*own.name)))) }
                    button.primary #misuse name="do" value="misuse" { "Run the check" }
                } })))
                (purpose_forms(&who, &here, &models))
            }
            (card("Its first events", parts::table(&["Line", "Time", "Actor", "Event", "Text"], events, "")))
        },
    ))
}

async fn check(
    Auditor(caller): Auditor,
    service: State,
    Path(trail): Path<Uuid>,
    Sent(fields): Sent,
) -> Reply<Response> {
    let (protected, restart, columns) =
        (fields.lines("protected"), fields.lines("restart"), Default::default());
    let job = match fields.get("do") {
        "misuse" => {
            let audit = MisuseAudit {
                trail,
                catalogue: fields.name("catalogue")?,
                version: None,
                settings: Default::default(),
            };
            service.start_audit(caller, NewAudit::Misuse(audit)).await?
        }
        "purpose" => {
            let (model, purpose) = fields.get("purpose").split_once('/').unwrap_or_default();
            let mut rule = Rule { protected, ..Rule::default() };
            if fields.get("rule") == "not_for" { &mut rule.not_for } else { &mut rule.only_for }
                .push(purpose.to_owned());
            let model = model.to_owned().try_into().map_err(|why| Error::invalid("purpose", why))?;
            service
                .start_audit(
                    caller,
                    NewAudit::Purpose(PurposeAudit { trail, model, version: None, rule, columns, restart }),
                )
                .await?
        }
        _ => {
            let drafting = Drafting {
                goals: [(fields.get("purpose").to_owned(), fields.lines("goals"))].into(),
                protected,
                restart,
            };
            service.start_draft(caller, fields.name("model")?, NewDraft { trail, columns, drafting }).await?
        }
    };
    go(format!("/console/jobs/{}", job.id))
}
