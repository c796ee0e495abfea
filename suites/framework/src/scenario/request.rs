//! One request, and its bytes.

use std::collections::BTreeMap;
use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Written;

const BOUNDARY: &str = "SankaBenchBoundary";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Written")]
pub(crate) struct Request {
    pub(crate) method: String,
    pub(crate) path: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) headers: BTreeMap<String, Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) body: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) raw_body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) multipart: Option<Multipart>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) capture_headers: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_body: Option<Reading>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Multipart {
    #[serde(skip_serializing_if = "Option::is_none")]
    boundary: Option<String>,
    #[serde(default)]
    pub(super) fields: BTreeMap<String, Text>,
    #[serde(default)]
    pub(super) files: Vec<Upload>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Upload {
    field: String,
    pub(super) filename: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) content_type: Option<String>,
    pub(super) content_b64: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Reading {
    Base64,
}

/// A string, which may be written as a number.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Text(pub(super) String);

impl TryFrom<Value> for Text {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Number(number) => Ok(Self(number.to_string())),
            other => Err(format!("{other} must be a string or a number")),
        }
    }
}

impl TryFrom<Written> for Request {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let Written {
            method, path, headers, body, raw_body, multipart, capture_headers, response_body, ..
        } = written;
        let has_requests = !(written.setup.is_empty() && written.concurrent.is_empty());
        if has_requests || !written.vary.is_empty() || written.fixture.is_some() {
            return Err("`setup`, `concurrent`, `vary` and `fixture` belong to the scenario, not to one of its requests".into());
        }
        if [body.is_some(), raw_body.is_some(), multipart.is_some()].iter().filter(|given| **given).count()
            > 1
        {
            return Err("a request may have only one of `body`, `raw_body` and `multipart`".into());
        }
        let is_token = |text: &str| {
            !text.is_empty()
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
        };
        if !is_token(&method) {
            return Err(format!("{method:?} is not a method such as GET"));
        }
        if !path.starts_with('/') {
            return Err(format!("the path {path:?} must start with `/`"));
        }
        let (headers, capture_headers) = (headers.unwrap_or_default(), capture_headers.unwrap_or_default());
        let broken =
            headers.iter().filter(|(name, value)| !is_token(name) || value.0.contains(['\r', '\n', '\0']));
        let misnamed = capture_headers.iter().filter(|name| !is_token(name));
        if let Some(name) = broken.map(|(name, _)| name).chain(misnamed).next() {
            return Err(format!("the header {name:?} must have a plain name, and a value of one line"));
        }
        let method = method.to_ascii_uppercase();
        Ok(Self { method, path, headers, body, raw_body, multipart, capture_headers, response_body })
    }
}

impl Request {
    /// Whether its reply is compared byte by byte, even if it is JSON.
    pub(crate) fn is_exact(&self) -> bool {
        self.response_body == Some(Reading::Base64)
    }

    /// In HTTP/1.0, so that the reply is not chunked and ends with the connection.
    pub(crate) fn bytes(&self) -> Vec<u8> {
        let (kind, body) = self.content();
        let mut headers = BTreeMap::from([("host".to_owned(), "testserver".to_owned())]);
        headers.extend(kind.map(|kind| ("content-type".into(), kind)));
        headers.extend(self.headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value.0.clone())));
        if !body.is_empty() || ["POST", "PUT", "PATCH"].contains(&self.method.as_str()) {
            headers.insert("content-length".into(), body.len().to_string());
        }
        let mut head = format!("{} ", self.method);
        for byte in self.path.bytes() {
            let _ = if byte.is_ascii_graphic() {
                head.write_char(byte.into())
            } else {
                write!(head, "%{byte:02X}")
            };
        }
        head += " HTTP/1.0\r\n";
        head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        [head.as_bytes(), b"\r\n", &body].concat()
    }

    /// For a person.
    pub(crate) fn shown(&self) -> String {
        let headers = self.headers.iter().map(|(name, value)| format!(" [{name}: {}]", value.0));
        let body = String::from_utf8_lossy(&self.content().1).into_owned();
        crate::text::cut(
            format!("{} {}{} {body}", self.method, self.path, String::from_iter(headers)).trim_end(),
            400,
        )
    }

    pub(super) fn check_uploads(&self) -> Result<(), String> {
        let mut uploads = self.multipart.iter().flat_map(|form| &form.files);
        match uploads.find(|upload| BASE64_STANDARD.decode(&upload.content_b64).is_err()) {
            Some(upload) => Err(format!("`content_b64` of {:?} is not base64", upload.filename)),
            None => Ok(()),
        }
    }

    fn content(&self) -> (Option<String>, Vec<u8>) {
        if let Some(body) = &self.body {
            return (Some("application/json".into()), body.to_string().into());
        }
        let Some(form) = &self.multipart else {
            return (None, self.raw_body.clone().unwrap_or_default().into());
        };
        let boundary = form.boundary.as_deref().unwrap_or(BOUNDARY);
        let start = format!("--{boundary}\r\nContent-Disposition: form-data; name=");
        let fields =
            form.fields.iter().map(|(name, value)| format!("{start}\"{name}\"\r\n\r\n{}", value.0).into());
        let files = form.files.iter().map(|Upload { field, filename, content_type, content_b64 }| {
            let kind = content_type.as_deref().unwrap_or("application/octet-stream");
            let head = format!("{start}\"{field}\"; filename=\"{filename}\"\r\nContent-Type: {kind}\r\n\r\n");
            [head.into_bytes(), BASE64_STANDARD.decode(content_b64).unwrap_or_default()].concat()
        });
        let parts = Vec::from_iter(fields.chain(files).chain([format!("--{boundary}--\r\n").into()]));
        (Some(format!("multipart/form-data; boundary={boundary}")), parts.join(&b"\r\n"[..]))
    }
}
