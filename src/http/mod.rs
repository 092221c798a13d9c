//! The HTTP API. A handler extracts, makes one call to the service, and shapes the answer.

mod access;
mod admission;
mod audits;
mod authzen;
mod catalogues;
mod console;
mod decisions;
mod door;
mod entities;
mod examples;
mod extract;
mod gateway;
mod jobs;
mod keys;
mod observe;
mod operations;
mod policies;
mod problem;
mod purposes;
mod reviews;
mod trails;
mod versions;
mod webhooks;

use std::sync::Arc;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Router, middleware};
use futures_util::Stream;
use metrics_exporter_prometheus::PrometheusHandle;
use tower::ServiceBuilder;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::request_id::{MakeRequestUuid, PropagateRequestIdLayer, SetRequestIdLayer};
use tower_http::set_header::SetResponseHeaderLayer;
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityScheme};
use utoipa::openapi::{Components, Content, Ref, RefOr, ResponseBuilder, Schema};
use utoipa::{Modify, OpenApi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_swagger_ui::SwaggerUi;

use crate::service::Service;
pub use door::Door;
use problem::Problem;

type Routes = OpenApiRouter<Arc<Service>>;
type State = axum::extract::State<Arc<Service>>;
type Reply<T> = Result<T, Problem>;

/// The address at which callers reach the service, without a slash at its end.
#[derive(Clone)]
pub struct PublicUrl(pub Arc<str>);

/// Describes [`Paging`](crate::store::Paging), whose cursor is opaque text to a client.
#[derive(utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it only describes")]
struct Pages {
    /// The `next` of the page before.
    cursor: Option<String>,
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<u16>,
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Which {
    /// The default is the latest.
    version: Option<i32>,
}

fn csv_download(
    name: &str,
    rows: impl Stream<Item = crate::service::Result<Vec<u8>>> + Send + 'static,
) -> axum::response::Response {
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.csv\"")),
    ];
    (headers, axum::body::Body::from_stream(rows)).into_response()
}

#[derive(OpenApi)]
#[openapi(info(title = "Riskband"), security(("key" = [])), components(schemas(Problem)))]
struct Api;

/// What all routes have in common: a bearer key, and problem documents for errors.
impl Modify for Api {
    fn modify(&self, api: &mut utoipa::openapi::OpenApi) {
        let scheme = SecurityScheme::Http(HttpBuilder::new().scheme(HttpAuthScheme::Bearer).build());
        let components = api.components.get_or_insert_default();
        components.add_security_scheme("key", scheme);
        open_parts(components);
        let problem = ResponseBuilder::new()
            .description("An RFC 9457 problem document")
            .content(problem::MEDIA_TYPE, Content::new(Some(Ref::from_schema_name("Problem"))))
            .build();
        for item in api.paths.paths.values_mut() {
            for operation in
                [&mut item.get, &mut item.put, &mut item.post, &mut item.delete].into_iter().flatten()
            {
                operation.responses.responses.insert("default".to_owned(), problem.clone().into());
            }
        }
    }
}

/// A type that is flattened into another must let that one's fields pass.
fn open_parts(components: &mut Components) {
    let parts = components.schemas.values().flat_map(|schema| match schema {
        RefOr::T(Schema::AllOf(whole)) => whole.items.clone(),
        _ => Vec::new(),
    });
    for part in parts.collect::<Vec<_>>() {
        if let RefOr::Ref(part) = part
            && let Some((_, name)) = part.ref_location.rsplit_once('/')
            && let Some(RefOr::T(Schema::Object(object))) = components.schemas.get_mut(name)
        {
            object.additional_properties = None;
        }
    }
}

pub fn router(service: Arc<Service>, metrics: PrometheusHandle, public_url: PublicUrl) -> Router {
    // A decision's key is checked again just before its record is written.
    let deciding = [decisions::routes(), authzen::routes(public_url.clone()), gateway::routes()];
    let others = [
        entities::routes(),
        policies::routes(),
        versions::routes(),
        examples::routes(),
        reviews::routes(),
        trails::routes(),
        catalogues::routes(),
        purposes::routes(),
        audits::routes(),
        jobs::routes(),
        keys::routes(),
        webhooks::routes(),
        operations::routes(metrics),
    ];
    let watch = middleware::from_fn_with_state(service.clone(), access::watch);
    let groups = deciding.into_iter().chain(others.map(|group| group.route_layer(watch.clone())));
    let (router, mut api) =
        groups.fold(Routes::with_openapi(Api::openapi()), Routes::merge).split_for_parts();
    Api.modify(&mut api);
    let docs = SwaggerUi::new("/docs")
        .url("/openapi.json", api)
        .config(utoipa_swagger_ui::Config::default().validator_url("none"));
    let layers = ServiceBuilder::new()
        .layer(SetRequestIdLayer::x_request_id(MakeRequestUuid))
        .layer(PropagateRequestIdLayer::x_request_id())
        .layer(SetResponseHeaderLayer::overriding(
            header::X_CONTENT_TYPE_OPTIONS,
            HeaderValue::from_static("nosniff"),
        ))
        .layer(middleware::from_fn(observe::observe))
        .layer(CatchPanicLayer::custom(|_| {
            Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "an internal error occurred").into_response()
        }));
    router
        .merge(docs)
        .merge(console::routes(service.clone()).layer(Extension(public_url)))
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "there is no such route; /docs lists them all")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .layer(layers)
        .with_state(service)
}
