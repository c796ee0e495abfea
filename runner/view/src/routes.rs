//! The API's routes. Their handlers block, and are run on threads of their own.

use std::fmt::Display;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router, middleware};
use examroom_grader::{Fault, FaultKind};
use examroom_sandbox::trees;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::run::Run;
use crate::{
    App, downloads, events, files, guard, launches, listing, order, pages, run, settings, steps, terminal,
    timeline,
};

pub(crate) type Answer<T = Value> = Result<T, Refusal>;
type Route = MethodRouter<Arc<App>>;

pub(crate) struct Refusal {
    status: StatusCode,
    pub(crate) message: String,
}

/// The query of a route that has none.
#[derive(Deserialize)]
pub(crate) struct Nothing {}

#[derive(Deserialize)]
struct Part {
    part: Option<String>,
}

pub(crate) fn router(app: &Arc<App>) -> Router {
    let api = Router::new()
        .route("/runs", of_all(listing::list))
        .route("/grid", of_all(listing::grid))
        .route("/events", get(events::of_all))
        .route("/settings", of_all(settings::settings))
        .route("/report", of_all(downloads::report))
        .route("/export", of_all(downloads::export_all))
        .route("/runs/{id}", of_run(run::describe))
        .route("/runs/{id}/events", get(events::of_run))
        .route("/runs/{id}/seal", of_run(run::seal))
        .route("/runs/{id}/checks", of_run(run::checks))
        .route("/runs/{id}/cost", of_run(run::cost))
        .route("/runs/{id}/audit", of_run(timeline::page))
        .route("/runs/{id}/steps", of_run(steps::page))
        .route("/runs/{id}/prompt", of_run(steps::prompt))
        .route("/runs/{id}/terminal", of_run(terminal::screen))
        .route("/runs/{id}/pace", of_run(terminal::pace))
        .route("/runs/{id}/diff", of_run(files::diff))
        .route("/runs/{id}/tree", of_run(files::tree))
        .route("/runs/{id}/file", of_run(files::file))
        .route("/runs/{id}/export", of_run(downloads::export_run))
        .route("/runs/{id}/regrade", act(order::regrade))
        .route("/launches", of_all(launches::list).post(start))
        .route("/launches/{id}/stop", act(launches::stop))
        .route("/launches/{id}/restart", act(order::restart))
        .route("/jobs/{id}/skip", act(launches::skip));
    let checked = middleware::from_fn_with_state(Arc::clone(app), guard::check);
    Router::new().nest("/api", api).fallback(get(pages::serve)).layer(checked).with_state(Arc::clone(app))
}

/// What a handler gives.
pub(crate) trait Reply: Send + 'static {
    fn send(self) -> Response;
}

impl Reply for Value {
    fn send(self) -> Response {
        Json(self).into_response()
    }
}

fn of_all<Q: DeserializeOwned + 'static, R: Reply>(handler: fn(&App, Q) -> Answer<R>) -> Route {
    get(async move |State(app): State<Arc<App>>, uri: Uri| {
        blocking(move || handler(&app, query(&uri)?)).await.map(Reply::send)
    })
}

fn of_run<Q: DeserializeOwned + 'static, R: Reply>(handler: fn(&Run, Q) -> Answer<R>) -> Route {
    get(async move |State(app): State<Arc<App>>, Path(id): Path<String>, uri: Uri| {
        blocking(move || handler(&open(&app, &id, &uri)?, query(&uri)?)).await.map(Reply::send)
    })
}

fn act(handler: fn(&App, &str) -> Answer) -> Route {
    post(async move |State(app): State<Arc<App>>, Path(id): Path<String>| {
        blocking(move || handler(&app, &id)).await.map(Json)
    })
}

async fn start(State(app): State<Arc<App>>, body: Bytes) -> Answer<(StatusCode, Json<Value>)> {
    let order = serde_json::from_slice(&body)
        .map_err(|error| Refusal::bad(format_args!("the order is wrong: {error}")))?;
    Ok((StatusCode::CREATED, Json(blocking(move || order::start(&app, order)).await?)))
}

pub(crate) fn open<'a>(app: &'a App, id: &str, uri: &Uri) -> Answer<Run<'a>> {
    Run::open(app, id, query::<Part>(uri)?.part.as_deref())
}

pub(crate) fn query<Q: DeserializeOwned>(uri: &Uri) -> Answer<Q> {
    Query::try_from_uri(uri)
        .map(|Query(query)| query)
        .map_err(|rejection| Refusal::bad(rejection.body_text()))
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Answer<T> + Send + 'static,
) -> Answer<T> {
    tokio::task::spawn_blocking(work).await.map_err(Fault::host)?
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub(crate) fn bad(message: impl Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    pub(crate) fn missing(what: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format_args!("there is no {what}"))
    }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        match fault.kind {
            FaultKind::BadInput => Self::bad(fault.message),
            _ => Self::new(StatusCode::INTERNAL_SERVER_ERROR, fault.message),
        }
    }
}

impl From<trees::Error> for Refusal {
    fn from(error: trees::Error) -> Self {
        Self::bad(error)
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Fault::host(error).into()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(json!({ "error": self.message }))).into_response()
    }
}
