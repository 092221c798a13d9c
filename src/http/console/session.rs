//! Signing in and out, and what stands before every page.

use axum::Extension;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use cookie::{Cookie, SameSite};
use maud::{Markup, html};

use super::form::{self, Fields, Filter, Sent};
use super::{HEADERS, Pages, parts};
use crate::http::{Problem, PublicUrl, Reply, State};
use crate::service::{SESSION_LIFE, Visitor};

const COOKIE: &str = "riskband_session";
pub const SIGN_IN: &str = "/console/sign-in";

pub fn routes() -> Pages {
    let form = async |Filter(fields): Filter<Fields>| sign_in_page(fields.get("next"), None);
    Pages::new().route(SIGN_IN, get(form).post(sign_in))
}

pub fn signed_in_routes() -> Pages {
    Pages::new().route("/console/sign-out", post(sign_out))
}

fn secret(headers: &HeaderMap) -> Option<String> {
    let cookies = headers
        .get_all(header::COOKIE)
        .into_iter()
        .flat_map(HeaderValue::to_str)
        .flat_map(Cookie::split_parse);
    cookies.flatten().find(|cookie| cookie.name() == COOKIE).map(|cookie| cookie.value().to_owned())
}

fn is_foreign(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => site != "same-origin",
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != text("host"),
        (None, None) => false,
    }
}

/// Refuses forms that a browser says came from elsewhere, and turns problems into pages.
pub async fn protect(request: Request, next: Next) -> Response {
    let foreign = is_foreign(request.headers());
    let mut response = match request.method() == Method::POST && foreign {
        true => Problem::new(StatusCode::FORBIDDEN, "this form was sent from another site").into_response(),
        false => next.run(request).await,
    };
    if let Some(problem) = response.extensions().get::<Problem>() {
        let title = response.status().canonical_reason().unwrap_or_default();
        let body = html! { (parts::error(problem)) p { a href="/" { "Go to the home page" } } };
        let page = response
            .extensions()
            .get::<Visitor>()
            .map_or_else(|| parts::bare(title, &body), |who| parts::page(who, "", title, body.clone()));
        response = (response.status(), page).into_response();
    }
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Lets only those through who are signed in. The API's gates then check their roles.
pub async fn guard(service: State, mut request: Request, next: Next) -> Reply<Response> {
    let visitor = match secret(request.headers()) {
        Some(secret) => service.visitor(&secret).await?,
        None => None,
    };
    let Some(visitor) = visitor else {
        let back = request
            .uri()
            .path_and_query()
            .map(|own| own.as_str())
            .filter(|own| *own != "/" && request.method() == Method::GET);
        return super::go(form::address(SIGN_IN, &[("next", back.unwrap_or_default())]));
    };
    request.extensions_mut().insert(visitor.clone());
    Ok((Extension(visitor), next.run(request).await).into_response())
}

fn sign_in_page(next: &str, problem: Option<&Problem>) -> Markup {
    let body = html! {
        @if let Some(problem) = problem { (parts::error(problem)) }
        form.stack method="post" action=(SIGN_IN) {
            input type="hidden" name="next" value=(next);
            label { "Key" input type="password" name="key" required autofocus autocomplete="current-password"; }
            button.primary { "Sign in" }
        }
        p.quiet { "Use a key with the role review, audit or admin. The first admin key is in the file " code { "admin.key" } ", which the service names when it starts." }
    };
    parts::bare("Sign in", &body)
}

async fn sign_in(
    service: State,
    Extension(PublicUrl(url)): Extension<PublicUrl>,
    headers: HeaderMap,
    fields: Fields,
) -> Reply<Response> {
    let refuse = |status, why| {
        Ok((status, sign_in_page(fields.get("next"), Some(&Problem::new(status, why)))).into_response())
    };
    let caller = match service.authenticate(fields.get("key").trim()) {
        None => return refuse(StatusCode::UNAUTHORIZED, "this key is unknown or revoked"),
        Some(caller) if !caller.is_staff() => {
            return refuse(StatusCode::FORBIDDEN, "a key that only decides has nothing to do here");
        }
        Some(caller) => caller,
    };
    let secure = url.starts_with("https:")
        || headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let life = cookie::time::Duration::seconds(SESSION_LIFE.as_secs() as i64);
    let cookie = Cookie::build((COOKIE, service.sign_in(caller).await?))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(secure)
        .max_age(life);
    // Only the console's own pages are led to.
    let next = Some(fields.get("next"))
        .filter(|next| next.starts_with("/console/") && next.bytes().all(|byte| byte.is_ascii_graphic()));
    Ok(([(header::SET_COOKIE, cookie.to_string())], Redirect::to(next.unwrap_or("/"))).into_response())
}

async fn sign_out(service: State, headers: HeaderMap, _: Sent) -> Reply<Response> {
    service.sign_out(&secret(&headers).unwrap_or_default()).await?;
    Ok(([(header::SET_COOKIE, Cookie::build(COOKIE).path("/").removal().to_string())], Redirect::to(SIGN_IN))
        .into_response())
}
