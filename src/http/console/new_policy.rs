//! From a spreadsheet to a policy that is learning.

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use itertools::Itertools;
use maud::{Markup, html};
use uuid::Uuid;

use super::form::{self, Fields, Filter, Sent, Upload};
use super::parts::{self, card, count, counted};
use super::{Page, Pages, Who, go};
use crate::http::access::Admin;
use crate::http::extract::{MIB, Path};
use crate::http::{Problem, Reply, State};
use crate::input::propose::{Column, Survey, Words};
use crate::policy::{Attribute, Definition, Kind, Review, Table};
use crate::service::{Error, Visitor};

const MAX_FILE: usize = 128 * MIB;
const KINDS: [(&str, &str); 5] = [
    ("category", "Category"),
    ("number", "Number"),
    ("ordinal", "Ordered levels"),
    ("boolean", "Yes or no"),
    ("set", "Set"),
];
const MEANINGS: [(&str, &str); 5] = [
    ("", "Choose…"),
    ("allow", "Allow"),
    ("mitigate", "Allow with a mitigation"),
    ("deny", "Deny"),
    ("skip", "Leave these rows out"),
];

pub fn routes() -> Pages {
    Pages::new()
        .route(
            "/console/new",
            get(async |_: Admin, who: Who| first_page(&who, "", None))
                .post(stage)
                .layer(DefaultBodyLimit::disable()),
        )
        .route("/console/new/{file}", get(confirm).post(start))
}

fn first_page(who: &Visitor, name: &str, problem: Option<&Problem>) -> Markup {
    parts::page(
        who,
        "Policies",
        "New policy",
        html! {
            @if let Some(problem) = problem { (parts::error(problem)) }
            (card("Upload past decisions", form::upload(who, "/console/new", html! { .stack {
                p { "Each row is one request, with a column that says what was decided. CSV as a spreadsheet saves it will do, and so will JSON." }
                label { "Name of the policy" input name="name" value=(name) required pattern="[A-Za-z0-9][A-Za-z0-9._\\-]*" placeholder="document-access" title="Letters, digits, dots, hyphens and underscores"; }
                label { "File of examples" input type="file" name="file" required; }
                button.primary { "Continue" }
            } })))
        },
    )
}

async fn stage(Admin(caller): Admin, who: Who, service: State, upload: Upload) -> Reply<Response> {
    let (fields, file) = upload.whole(MAX_FILE).await?;
    match async { service.stage(caller, &fields.name("name")?, file).await }.await {
        Ok(id) => go(form::address(&format!("/console/new/{id}"), &[("name", fields.get("name").trim())])),
        Err(error) => {
            Ok((StatusCode::UNPROCESSABLE_ENTITY, first_page(&who, fields.get("name"), Some(&error.into())))
                .into_response())
        }
    }
}

/// `sent` holds what was entered, if the form is shown again.
fn attribute_row(
    index: usize,
    Column { name, values, distinct, attribute, left_out }: &Column,
    sent: Option<&Fields>,
) -> Markup {
    let field = |part: &str| format!("{part}-{index}");
    let (kind, levels) = (
        attribute.kind.to_string(),
        if *distinct <= 12 { values.iter().map(|(value, _)| value).join(", ") } else { String::new() },
    );
    let used = sent.map_or(left_out.is_none(), |sent| !sent.get(&field("use")).is_empty());
    html! {
        td { label.check { input type="checkbox" name=(field("use")) checked[used]; (name) } }
        td {
            select.kind name=(field("type")) aria-label={ "Type of " (name) } { (parts::options(sent.map_or(&*kind, |sent| sent.get(&field("type"))), KINDS)) }
            label.levels { "Levels, lowest first" input name=(field("levels")) value=(sent.map_or(&*levels, |sent| sent.get(&field("levels")))); }
        }
        td.quiet {
            (values.iter().take(4).map(|(value, _)| &value[..value.floor_char_boundary(40)]).join(", ")) @if *distinct > 4 { ", … (" (count(distinct)) ")" }
            @if let Some(why) = left_out { br; "Left out, since " (why) "." }
        }
    }
}

fn second_page(
    who: &Visitor,
    file: Uuid,
    survey: &Survey,
    fields: &Fields,
    problem: Option<&Problem>,
) -> Markup {
    let (here, outcome, sent) =
        (format!("/console/new/{file}"), &survey.columns[survey.outcome], problem.map(|_| fields));
    let others = survey.columns.iter().enumerate().filter(|(index, _)| *index != survey.outcome);
    let words = outcome.values.iter().enumerate().map(|(index, (word, rows))| html! {
        td { (word) } td { (count(rows)) }
        td { select name={ "word-" (index) } required aria-label={ "Meaning of " (word) } { (parts::options(fields.get(&format!("word-{index}")), MEANINGS)) } }
    });
    let rate = |name: &str, label: &str, hint: &str| html! { label { (label) input type="number" name=(name) min="0" max="100" step="any" value=(fields.get(name)) placeholder=(hint); } };
    parts::page(
        who,
        "Policies",
        &format!("New policy: {}", fields.get("name")),
        html! {
            @if let Some(problem) = problem { (parts::error(problem)) }
            (card("1. Which column holds the outcome?", html! { form.row action=(here) {
                input type="hidden" name="name" value=(fields.get("name"));
                label { "Among " (counted(survey.columns.len(), "column")) " and " (counted(survey.rows, "row"))
                    select name="outcome" data-submit { (parts::options(&outcome.name, survey.columns.iter().map(|column| (&*column.name, &*column.name)))) } }
                noscript { button { "Use this column" } }
            } }))
            (form::post(who, &here, html! {
                input type="hidden" name="name" value=(fields.get("name"));
                input type="hidden" name="outcome" value=(outcome.name);
                (card("2. What do its words mean?", html! {
                    (parts::table(&["Word", "Rows", "Meaning"], words, "This column is empty."))
                    (parts::warnings((outcome.distinct > outcome.values.len()).then_some("This column has too many different values to be the outcome.")))
                    p.quiet { "Each word that allows with a mitigation becomes a band, in this order." }
                }))
                (card("3. What may the policy look at?", html! {
                    p { "The types are guesses. Leave out whatever is known only after a person has decided." }
                    (parts::table(&["Column", "Type", "Values"], others.map(|(index, column)| attribute_row(index, column, sent)), "There is no other column."))
                }))
                (card("4. How many mistakes are tolerable?", html! {
                    p { "The policy will decide only where it keeps within these rates, and ask a person about the rest. Leave both empty to let it decide everything." }
                    .row { (rate("wrong_allow", "Wrong allows, % of allows", "such as 1")) (rate("wrong_deny", "Wrong denials, % of denials", "such as 5")) }
                }))
                p { button.primary #learn { "Start learning" } }
            }))
        },
    )
}

async fn confirm(
    Admin(caller): Admin,
    who: Who,
    service: State,
    Path(file): Path<Uuid>,
    Filter(fields): Filter<Fields>,
) -> Page {
    Ok(second_page(
        &who,
        file,
        &service.survey(caller, file, fields.optional("outcome")).await?,
        &fields,
        None,
    ))
}

fn definition(survey: &Survey, fields: &Fields) -> Result<Definition, Error> {
    let (outcome, mut words) = (&survey.columns[survey.outcome], Words::default());
    for (index, (word, _)) in outcome.values.iter().enumerate() {
        match fields.get(&format!("word-{index}")) {
            "allow" => &mut words.allow,
            "mitigate" => &mut words.mitigate,
            "deny" => &mut words.deny,
            "skip" => &mut words.skip,
            _ => return Err(Error::invalid(word, "say what this word means")),
        }
        .push(word.to_string());
    }
    let mut table = Table { band: Some(outcome.name.clone()), ..Table::default() };
    let mut definition = Definition { bands: words.bands(&mut table)?, table, ..Definition::default() };
    for (index, Column { name, attribute, .. }) in
        survey.columns.iter().enumerate().filter(|(index, _)| !fields.get(&format!("use-{index}")).is_empty())
    {
        let (kind, levels): (Kind, _) =
            (fields.word(&format!("type-{index}"))?, fields.get(&format!("levels-{index}")).split(','));
        let levels = levels
            .map(|level| level.trim().to_owned())
            .filter(|level| kind == Kind::Ordinal && !level.is_empty())
            .collect();
        definition.attributes.insert(
            name.clone(),
            Attribute { kind, levels, open: attribute.open && kind.is_text(), ..attribute.clone() },
        );
    }
    let rate = |name| {
        fields
            .optional(name)
            .map(|text| {
                text.parse::<f64>()
                    .map(|percent| percent / 100.0)
                    .map_err(|error| Error::invalid(name, error))
            })
            .transpose()
    };
    let (allow, deny) = (rate("wrong_allow")?, rate("wrong_deny")?);
    definition.review = allow
        .or(deny)
        .map(|_| Review { max_wrong_allow: allow.unwrap_or(1.0), max_wrong_deny: deny.unwrap_or(1.0) });
    Ok(definition)
}

async fn start(
    Admin(caller): Admin,
    who: Who,
    service: State,
    Path(file): Path<Uuid>,
    Sent(fields): Sent,
) -> Reply<Response> {
    let survey = service.survey(caller, file, fields.optional("outcome")).await?;
    match async {
        service.found_policy(caller, fields.name("name")?, file, definition(&survey, &fields)?).await
    }
    .await
    {
        Ok(job) => go(format!("/console/jobs/{}", job.id)),
        Err(error) => Ok((
            StatusCode::UNPROCESSABLE_ENTITY,
            second_page(&who, file, &survey, &fields, Some(&error.into())),
        )
            .into_response()),
    }
}
