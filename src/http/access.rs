//! Extractors that let a handler run only for a key with the right role.
//!
//! They come first among a handler's arguments, so nobody else gets a body read.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use http_body::{Frame, SizeHint};
use itertools::Itertools;

use super::{Problem, Reply, State};
use crate::service::{Caller, Error, Role, Service, Visitor};

/// Only the console's routes put a visitor there, so a session's cookie opens nothing in the API.
fn identify(parts: &Parts, service: &Service) -> Reply<Caller> {
    if let Some(visitor) = parts.extensions.get::<Visitor>() {
        return Ok(visitor.caller);
    }
    let text = |name| parts.headers.get(name).and_then(|value| value.to_str().ok());
    let bearer =
        || text("authorization")?.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    // A gateway may need `Authorization` for the end user's own credentials.
    let key = text("riskband-key")
        .or_else(|| Some(bearer()?.1))
        .ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "send a key as `Authorization: Bearer KEY`"))?;
    Ok(service.authenticate(key.trim()).ok_or(Error::Revoked)?)
}

/// A body that fails once its caller's key is revoked. A caller could otherwise draw it out for days.
struct Watched {
    body: Body,
    service: Arc<Service>,
    caller: Caller,
}

impl HttpBody for Watched {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        self.service.check_key(self.caller).map_err(axum::Error::new)?;
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

pub async fn watch(service: State, request: Request, next: Next) -> Reply<Response> {
    let (parts, body) = request.into_parts();
    let Ok(caller) = identify(&parts, &service) else {
        return Ok(next.run(Request::from_parts(parts, body)).await);
    };
    let body = Body::new(Watched { body, service: service.0.clone(), caller });
    let response = next.run(Request::from_parts(parts, body)).await;
    // To its reader, such a body was only cut short.
    if response.status() == StatusCode::BAD_REQUEST {
        service.check_key(caller)?;
    }
    Ok(response)
}

fn admit(parts: &Parts, service: &Service, roles: &[Role]) -> Reply<Caller> {
    let caller = identify(parts, service)?;
    if !roles.iter().any(|role| caller.may(*role)) {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            format!("this needs a key with the role {}", roles.iter().join(" or ")),
        ));
    }
    Ok(caller)
}

macro_rules! gates {
    ($($name:ident: $($role:ident)|+;)*) => {$(
        #[allow(dead_code, reason = "some handlers need only the check")]
        pub struct $name(pub Caller);

        impl FromRequestParts<Arc<Service>> for $name {
            type Rejection = Problem;

            async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Reply<Self> {
                admit(parts, service, &[$(Role::$role),+]).map(Self)
            }
        }
    )*};
}

gates! {
    Admin: Admin;
    Client: Decide;
    Reviewer: Review;
    Auditor: Audit;
    Staff: Review | Audit;
    Anyone: Decide | Review | Audit;
}
