//! Keys.

use axum::response::Response;
use axum::routing::{get, post};
use maud::html;
use uuid::Uuid;

use super::form::{self, Fields, Filter, Sent};
use super::parts::{self, card};
use super::{Page, Pages, Who, go};
use crate::http::access::Admin;
use crate::http::extract::Path;
use crate::http::{Reply, State};
use crate::service::NewKey;
use crate::store::Paging;

const HERE: &str = "/console/keys";
const ROLES: [(&str, &str); 4] = [
    ("decide", "asks for decisions"),
    ("review", "answers reviews and adds examples"),
    ("audit", "reads the log and runs audits"),
    ("admin", "does all that, and activates versions"),
];

pub fn routes() -> Pages {
    Pages::new().route(HERE, get(list).post(issue)).route("/console/keys/{id}/revoke", post(revoke))
}

async fn list(Admin(caller): Admin, who: Who, service: State, Filter(paging): Filter<Paging<Uuid>>) -> Page {
    let keys = service.keys(paging).await?;
    let rows = keys.items.iter().map(|key| html! {
        td { (key.name) @if key.id == caller.id { span.quiet { " (yours)" } } } td { (key.roles.join(", ")) } td { (parts::time(key.created_at)) }
        td { @if key.revoked_at.is_some() { (parts::badge("revoked")) } @else {
            details { summary { "Revoke…" } (form::post(&who, format!("{HERE}/{}/revoke", key.id), html! { button.danger { "Revoke it for good" } })) }
        } }
    });
    Ok(parts::page(
        &who,
        "Keys",
        "Keys",
        html! {
            section.card { (parts::table(&["Name", "Roles", "Issued", "State"], rows, "")) (parts::more(&Fields::default(), HERE, keys.next.as_ref())) }
            (card("Issue a key", form::post(&who, HERE, html! { .stack {
                label { "Who or what it is for" input name="name" required; }
                fieldset { legend { "Roles" } @for (role, does) in ROLES { label.check { input type="checkbox" name="role" value=(role); strong { (role) } span.quiet { (does) } } } }
                button.primary { "Issue" }
            } })))
        },
    ))
}

async fn issue(Admin(caller): Admin, who: Who, service: State, Sent(fields): Sent) -> Page {
    let issued = service
        .issue_key(
            caller,
            NewKey {
                name: fields.get("name").to_owned(),
                roles: fields.all("role").flat_map(str::parse).collect(),
            },
        )
        .await?;
    Ok(parts::page(
        &who,
        "Keys",
        "The new key",
        html! { section.card {
            p { "Copy it now. Only its hash is stored, so it can't be shown again." }
            pre.source.secret { (issued.key) }
            p { a.button href=(HERE) { "Back to the keys" } }
        } },
    ))
}

async fn revoke(Admin(caller): Admin, service: State, Path(id): Path<Uuid>, _: Sent) -> Reply<Response> {
    service.revoke_key(caller, id).await?;
    go(HERE)
}
