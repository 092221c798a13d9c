//! Reviews, and the ways to open them.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use utoipa_axum::routes;
use uuid::Uuid;

use super::access::{Anyone, Auditor, Reviewer, Staff};
use super::extract::{Document, Path, Query};
use super::jobs::accepted;
use super::{Reply, Routes, State};
use crate::service::{Answered, Appeal, Briefing, Followed, Name, Questions, Referred, ReviewAnswer};
use crate::store::Page;
use crate::store::jobs::Job;
use crate::store::reviews::{ReviewFilter, StoredReview, Sweep};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_reviews, dismiss_reviews))
        .routes(routes!(get_review, dismiss_review))
        .routes(routes!(answer, withdraw_answer))
        .routes(routes!(withdraw_precedent))
        .routes(routes!(appeal))
        .routes(routes!(propose_questions))
        .routes(routes!(refer))
}

/// List reviews, oldest first (review, audit)
#[utoipa::path(
    get, path = "/v1/reviews", tag = "reviews", params(ReviewFilter),
    responses((status = OK, body = Page<StoredReview>))
)]
async fn list_reviews(
    _: Staff,
    service: State,
    Query(filter): Query<ReviewFilter>,
) -> Reply<Json<Page<StoredReview>>> {
    Ok(Json(service.reviews(&filter).await?))
}

/// Dismiss a policy's open reviews, as after a flood (review)
#[utoipa::path(
    delete, path = "/v1/reviews", tag = "reviews", params(Sweep),
    responses((status = OK, body = Object, example = json!({"dismissed": 12})))
)]
async fn dismiss_reviews(
    Reviewer(caller): Reviewer,
    service: State,
    Query(which): Query<Sweep>,
) -> Reply<Json<Value>> {
    Ok(Json(json!({ "dismissed": service.dismiss_reviews(caller, None, which).await? })))
}

/// Read a review with its most similar examples (any role)
///
/// A key that only decides sees its own reviews, and of those only `id`, `policy`, `state`, `band` and `expires_at`.
#[utoipa::path(
    get, path = "/v1/reviews/{id}", tag = "reviews", params(("id" = Uuid, Path)),
    responses((status = OK, body = Briefing))
)]
async fn get_review(Anyone(caller): Anyone, service: State, Path(id): Path<Uuid>) -> Reply<Response> {
    Ok(match caller.is_staff() {
        true => Json(service.briefing(caller, id).await?).into_response(),
        false => Json(service.follow_review(caller, id).await?).into_response(),
    })
}

/// Dismiss a review without an answer (review)
#[utoipa::path(
    delete, path = "/v1/reviews/{id}", tag = "reviews", params(("id" = Uuid, Path)),
    responses((status = NO_CONTENT))
)]
async fn dismiss_review(
    Reviewer(caller): Reviewer,
    service: State,
    Path(id): Path<Uuid>,
) -> Reply<StatusCode> {
    service.dismiss_review(caller, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Answer a review, which makes an example and a precedent (review)
#[utoipa::path(
    post, path = "/v1/reviews/{id}/answer", tag = "reviews", params(("id" = Uuid, Path)), request_body = ReviewAnswer,
    responses((status = OK, body = Answered))
)]
async fn answer(
    Reviewer(caller): Reviewer,
    service: State,
    Path(id): Path<Uuid>,
    Document(answer): Document<ReviewAnswer>,
) -> Reply<Json<Answered>> {
    Ok(Json(service.answer(caller, id, answer).await?))
}

/// Withdraw an answer: its precedent and its example (review)
#[utoipa::path(
    delete, path = "/v1/reviews/{id}/answer", tag = "reviews", params(("id" = Uuid, Path)),
    responses((status = NO_CONTENT))
)]
async fn withdraw_answer(
    Reviewer(caller): Reviewer,
    service: State,
    Path(id): Path<Uuid>,
) -> Reply<StatusCode> {
    service.withdraw_answer(caller, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// End an answer's precedent, and keep its example (review)
#[utoipa::path(
    delete, path = "/v1/reviews/{id}/precedent", tag = "reviews", params(("id" = Uuid, Path)),
    responses((status = NO_CONTENT))
)]
async fn withdraw_precedent(
    Reviewer(caller): Reviewer,
    service: State,
    Path(id): Path<Uuid>,
) -> Reply<StatusCode> {
    service.withdraw_precedent(caller, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Ask for a review of a decision (any role; `decide` for its own decisions)
#[utoipa::path(
    post, path = "/v1/decisions/{id}/appeal", tag = "reviews", params(("id" = Uuid, Path)), request_body = Appeal,
    responses((status = CREATED, body = Followed))
)]
async fn appeal(
    Anyone(caller): Anyone,
    service: State,
    Path(id): Path<Uuid>,
    Document(appeal): Document<Appeal>,
) -> Reply<(StatusCode, Json<Followed>)> {
    Ok((StatusCode::CREATED, Json(service.appeal(caller, id, appeal).await?)))
}

/// Open reviews for the logged requests on which good candidate versions disagree (review)
#[utoipa::path(
    post, path = "/v1/policies/{name}/questions", tag = "reviews", params(("name" = String, Path)), request_body = Questions,
    responses((status = ACCEPTED, body = Job))
)]
async fn propose_questions(
    Reviewer(caller): Reviewer,
    service: State,
    Path(name): Path<Name>,
    Document(questions): Document<Questions>,
) -> Reply<Response> {
    Ok(accepted(service.propose_questions(caller, name, questions).await?))
}

/// Open reviews for the logged decisions that a confirmed verdict is about (audit)
#[utoipa::path(
    post, path = "/v1/verdicts/{id}/reviews", tag = "reviews", params(("id" = i64, Path)),
    responses((status = OK, body = Referred))
)]
async fn refer(Auditor(caller): Auditor, service: State, Path(id): Path<i64>) -> Reply<Json<Referred>> {
    Ok(Json(service.refer(caller, id).await?))
}
