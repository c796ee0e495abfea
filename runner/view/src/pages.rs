//! The files of the pages. They hold no data, and so need no token.

use axum::http::{Uri, header};
use axum::response::{IntoResponse, Response};

use crate::routes::Refusal;

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../pages/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "index.html",
    "style.css",
    "icon.svg",
    "main.js",
    "api.js",
    "dom.js",
    "runs.js",
    "compare.js",
    "start.js",
    "launches.js",
    "settings.js",
    "run.js",
    "tried.js",
    "steps.js",
    "terminal.js",
    "files.js",
    "checks.js",
    "cost.js"
];

pub(crate) fn find(path: &str) -> Option<&'static (&'static str, &'static str)> {
    let wanted = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    FILES.iter().find(|(name, _)| *name == wanted)
}

pub(crate) async fn serve(uri: Uri) -> Response {
    let Some((name, text)) = find(uri.path()) else { return Refusal::missing("such route").into_response() };
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, kind)], *text).into_response()
}
