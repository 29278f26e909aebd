//! Which handler answers which path.

use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::refusal::{Refusal, Result};
use super::{Server, access, access_log, chat, extract, responses};

pub const HEALTH: &str = "/health";

pub fn router(server: Server) -> Router {
    let server = Arc::new(server);
    Router::new()
        .route("/v1/chat/completions", post(chat::complete))
        .route("/v1/responses", post(responses::respond))
        .route("/v1/extract", post(extract::extract))
        .route("/v1/models", get(models))
        .route("/v1/models/{*id}", get(model))
        .route(HEALTH, get(async || Json(json!({ "status": "ok" }))))
        .route("/metrics", get(metrics))
        .fallback(unknown_path)
        .method_not_allowed_fallback(wrong_method)
        .layer(from_fn_with_state(Arc::clone(&server), access::guard))
        .layer(from_fn_with_state(Arc::clone(&server), access_log::record))
        .with_state(server)
}

async fn models(State(server): State<Arc<Server>>) -> Json<Value> {
    Json(json!({ "object": "list", "data": server.catalog.describe_all() }))
}

async fn model(
    State(server): State<Arc<Server>>,
    name: Result<Path<String>, PathRejection>,
) -> Result<Json<Value>> {
    let Path(name) = name.map_err(|_| Refusal::invalid("the model's name is not UTF-8"))?;
    server.catalog.describe(&name).map(Json)
}

async fn metrics(State(server): State<Arc<Server>>) -> impl IntoResponse {
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(header::CONTENT_TYPE, kind)], server.metrics.text())
}

async fn unknown_path() -> Refusal {
    let message = "there is no such path; the server has /v1/chat/completions, /v1/responses, \
        /v1/extract, /v1/models, /health and /metrics";
    Refusal::new(StatusCode::NOT_FOUND, "unknown_url", message)
}

async fn wrong_method(method: Method) -> Refusal {
    let message = format!("this path does not take {method}; the Allow header says what it takes");
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
}
