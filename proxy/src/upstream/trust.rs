//! Whom the proxy trusts to vouch for an origin.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use crate::{Error, crypto_provider};

/// Filled from the system's store on first use, which takes tens of milliseconds.
pub(crate) type Trust = Arc<OnceLock<Result<Arc<ClientConfig>, String>>>;
pub(crate) type Roots = Vec<CertificateDer<'static>>;

/// The certificates in a policy's `ca_files`.
pub(crate) fn private_roots(files: &[PathBuf]) -> Result<Roots, Error> {
    let mut roots = Vec::new();
    for path in files {
        let read = || {
            // Opening a named pipe would wait for ever.
            if !path.metadata()?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            let found: Result<Roots, _> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
            let found = found.map_err(io::Error::other)?;
            match RootCertStore::empty().add_parsable_certificates(found.iter().cloned()) {
                (1.., 0) => Ok(found),
                _ => Err(io::Error::other("it must hold certificates in PEM form")),
            }
        };
        roots.extend(read().map_err(Error::file("trust the authorities in", path))?);
    }
    Ok(roots)
}

/// The system's roots, and `private`.
pub(crate) fn origin_roots(private: Roots) -> Result<Roots, String> {
    let mut found = rustls_native_certs::load_native_certs();
    found.certs.extend(private);
    if found.certs.is_empty() {
        let cause = found.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
        return Err(format!("no root certificates{cause}; install ca-certificates or set SSL_CERT_FILE"));
    }
    Ok(found.certs)
}

pub(super) fn load(private: Roots) -> Result<Arc<ClientConfig>, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(origin_roots(private)?);
    trusting(roots)
}

pub(crate) fn trusting(roots: RootCertStore) -> Result<Arc<ClientConfig>, String> {
    let config = ClientConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Arc::new(config))
}
