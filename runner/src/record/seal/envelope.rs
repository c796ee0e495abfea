//! The Dead Simple Signing Envelope, version 1.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use serde::{Deserialize, Serialize};

use super::{PublicKey, SealKey};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
/// Each is checked against the whole payload, with each key.
const MAX_SIGNATURES: usize = 16;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

#[derive(Serialize, Deserialize)]
struct Signature {
    /// A hint that nobody signed. It only words the error.
    #[serde(default)]
    keyid: String,
    sig: String,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Rejection {
    /// It names a trusted key, which did not sign this.
    Edited,
    /// It names this key, which is not trusted.
    Stranger(String),
    Malformed(&'static str),
}

impl Envelope {
    pub(super) fn sign(payload: &[u8], key: &SealKey) -> Self {
        let sig = STANDARD.encode(key.sign(&signed_bytes(PAYLOAD_TYPE, payload)));
        Self {
            payload_type: PAYLOAD_TYPE.into(),
            payload: STANDARD.encode(payload),
            signatures: vec![Signature { keyid: key.public().id(), sig }],
        }
    }

    /// The payload, and which of `trusted` signed it.
    pub(super) fn open<'k>(&self, trusted: &'k [PublicKey]) -> Result<(Vec<u8>, &'k PublicKey), Rejection> {
        let Some(first) = self.signatures.first().filter(|_| self.signatures.len() <= MAX_SIGNATURES) else {
            return Err(Rejection::Malformed("it must have from 1 to 16 signatures"));
        };
        let payload = decode(&self.payload).ok_or(Rejection::Malformed("its payload is not base64"))?;
        let message = signed_bytes(&self.payload_type, &payload);
        let signatures: Vec<_> = self.signatures.iter().filter_map(|entry| decode(&entry.sig)).collect();
        let is_named = |key: &PublicKey| self.signatures.iter().any(|entry| entry.keyid == key.id());
        match trusted.iter().find(|key| signatures.iter().any(|signature| key.signed(&message, signature))) {
            Some(key) if self.payload_type == PAYLOAD_TYPE => Ok((payload, key)),
            Some(_) => Err(Rejection::Malformed("its payload is not an in-toto statement")),
            None if trusted.iter().any(is_named) => Err(Rejection::Edited),
            None => Err(Rejection::Stranger(first.keyid.chars().take(64).collect())),
        }
    }
}

/// The specification's pre-authentication encoding.
fn signed_bytes(kind: &str, payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len()).as_bytes(), payload].concat()
}

/// A verifier must take either alphabet.
fn decode(text: &str) -> Option<Vec<u8>> {
    STANDARD_PAD_INDIFFERENT.decode(text).or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(text)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_trusted_key_signed_as_a_statement_is_opened() {
        let [own, other] = [1, 2].map(|seed| SealKey::from_seed([seed; 32]));
        let (trusted, payload) = ([other.public(), own.public()], [0xfb; 7]);
        let mut envelope = Envelope::sign(&payload, &own);
        assert_eq!(envelope.open(&trusted), Ok((payload.to_vec(), &trusted[1])));
        assert_eq!(envelope.open(&trusted[..1]), Err(Rejection::Stranger(own.public().id())));

        envelope.payload = envelope.payload.replace('+', "-").replace('/', "_").replace('=', "");
        envelope.signatures[0].keyid.clear();
        assert!(envelope.payload.contains('-') && envelope.open(&trusted).is_ok());

        envelope.signatures[0].keyid = other.public().id();
        assert_eq!(envelope.open(&trusted[..1]), Err(Rejection::Edited));

        envelope.payload_type = "text/plain".into();
        assert_eq!(envelope.open(&trusted), Err(Rejection::Edited));
        envelope.signatures[0].sig = STANDARD.encode(own.sign(&signed_bytes("text/plain", &payload)));
        assert!(matches!(envelope.open(&trusted), Err(Rejection::Malformed(_))));
    }
}
