//! Who may call: other users of the host lack the token, and other sites fail on Host or Origin.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use examroom_grader::Fault;
use rustix::rand::{GetRandomFlags, getrandom};
use subtle::ConstantTimeEq;

use crate::App;
use crate::routes::Refusal;

/// Any port will do, since a tunnel may have another.
const HOSTS: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
];

pub(crate) struct Guard {
    pub(crate) token: String,
}

impl Guard {
    pub(crate) fn new() -> Result<Self, Fault> {
        let mut random = [0; 24];
        getrandom(&mut random, GetRandomFlags::empty()).map_err(Fault::host)?;
        Ok(Self { token: hex::encode(random) })
    }

    fn admit(&self, request: &Request) -> Result<(), Refusal> {
        let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let host = text(header::HOST).unwrap_or_default();
        let name =
            host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |it| it.0);
        if !HOSTS.contains(&name) {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "the dashboard answers only as 127.0.0.1 or localhost",
            ));
        }
        if text(header::ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
            return Err(Refusal::new(StatusCode::FORBIDDEN, "the dashboard answers only its own pages"));
        }
        let in_query =
            request.uri().query().and_then(|query| query.split('&').find_map(|it| it.strip_prefix("token=")));
        let given = text(header::AUTHORIZATION).and_then(|it| it.strip_prefix("Bearer ")).or(in_query);
        let has_token = given.is_some_and(|given| given.as_bytes().ct_eq(self.token.as_bytes()).into());
        match has_token || crate::pages::find(request.uri().path()).is_some() {
            true => Ok(()),
            false => Err(Refusal::new(
                StatusCode::UNAUTHORIZED,
                "the token is missing or old; open the address that `examroom view` printed",
            )),
        }
    }
}

pub(crate) async fn check(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let mut response = match app.guard.admit(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
