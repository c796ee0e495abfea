//! AWS Signature Version 4, for a request with no query. AWS's own crate brings its SDK's runtime with it.

use hyper::Request;
use hyper::header::{AUTHORIZATION, HOST, HeaderName};
use jiff::Timestamp;
use ring::hmac;
use sha2::{Digest, Sha256};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const SERVICE: &str = "bedrock";

pub(crate) struct Signer {
    pub(super) id: String,
    pub(super) secret: String,
    pub(super) token: Option<String>,
    pub(super) region: String,
}

impl Signer {
    /// The headers that sign `request`. Its path must have no reserved character that is not escaped.
    pub(super) fn headers<B>(
        &self,
        request: &Request<B>,
        body: &[u8],
        now: Timestamp,
    ) -> Option<Vec<(HeaderName, String)>> {
        let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        let mut added = vec![(HeaderName::from_static("x-amz-date"), time.clone())];
        added
            .extend(self.token.clone().map(|token| (HeaderName::from_static("x-amz-security-token"), token)));

        let host = ("host", request.headers().get(HOST)?.to_str().ok()?);
        let signed: Vec<_> =
            [host].into_iter().chain(added.iter().map(|(name, value)| (name.as_str(), &**value))).collect();
        let lines: String = signed.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        let names = signed.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
        // Every service but S3 has the path escaped a second time.
        let path = request.uri().path().replace('%', "%25");
        let canonical = format!("{}\n{path}\n\n{lines}\n{names}\n{}", request.method(), sha256(body));

        let scope = [&time[..8], &self.region, SERVICE, "aws4_request"];
        let statement = format!("{ALGORITHM}\n{time}\n{}\n{}", scope.join("/"), sha256(canonical.as_bytes()));
        let sign = |key: Vec<u8>, text: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        };
        let key = scope.into_iter().fold(format!("AWS4{}", self.secret).into_bytes(), sign);
        let (credential, signature) =
            (format!("{}/{}", self.id, scope.join("/")), hex::encode(sign(key, &statement)));
        added.push((
            AUTHORIZATION,
            format!("{ALGORITHM} Credential={credential}, SignedHeaders={names}, Signature={signature}"),
        ));
        Some(added)
    }
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
