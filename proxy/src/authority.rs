//! The run's certificate authority, and the certificates it gives to intercepted names.

mod kept;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use examroom_policies::{Host, Policy};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose,
    IsCa, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, SanType, SerialNumber,
};
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::server::NoServerSessionStorage;
use time::{Duration, OffsetDateTime};

use crate::upstream::{origin_roots, private_roots};
use crate::{Error, crypto_provider, lock};

/// Leaves kept for reuse. A flood of names empties the cache rather than growing it.
const MAX_LEAVES: usize = 1024;
/// X.509's bound on a common name.
const MAX_COMMON_NAME: usize = 64;
const TRUSTSTORE_PASSWORD: &str = "changeit";

/// A certificate authority whose key lives in this process's memory and, unless it is kept, nowhere else.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// Other authorities that a room is to trust.
    others: Vec<CertificateDer<'static>>,
    pem: String,
    created: OffsetDateTime,
    leaves: Mutex<HashMap<Host, Arc<ServerConfig>>>,
}

impl Authority {
    /// Makes a new key and its certificate.
    pub fn generate() -> Result<Authority, Error> {
        // A name of its own keeps a client from confusing the authorities of two runs.
        Authority::with_key(new_key()?, &format!("examroom run {}", hex::encode(random::<8>()?)), None)
    }

    /// With no `lifetime`, it expires with the certificates that it gives.
    fn with_key(key: KeyPair, name: &str, lifetime: Option<Duration>) -> Result<Authority, Error> {
        let created = OffsetDateTime::now_utc();
        let mut params = template(created, Some(name))?;
        params.not_after = lifetime.map_or(params.not_after, |lifetime| created + lifetime);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = CertifiedIssuer::self_signed(params, key).map_err(failed)?;
        Ok(Authority { pem: issuer.pem(), issuer, others: Vec::new(), created, leaves: Mutex::default() })
    }

    /// As [`Authority::generate`]. If the policy has tunnels, its room meets origins' own certificates, so
    /// it is also to trust whom the proxy trusts.
    pub fn for_policy(policy: &Policy) -> Result<Authority, Error> {
        let mut authority = Authority::generate()?;
        if policy.network.has_tunnels() {
            // A host with no roots can still pass on what needs none.
            authority.others = origin_roots(private_roots(&policy.network.ca_files)?).unwrap_or_default();
        }
        for certificate in &authority.others {
            let lines: Vec<_> = certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
            authority.pem +=
                &format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"));
        }
        Ok(authority)
    }

    /// The certificates that a room must trust, this authority's first.
    pub fn certificate_pem(&self) -> &str {
        &self.pem
    }

    /// The same certificates as a JKS key store with the password `changeit`.
    pub fn java_truststore(&self) -> Vec<u8> {
        const MAGIC: u32 = 0xFEED_FEED;
        const FORMAT_VERSION: u32 = 2;
        const TRUSTED_CERTIFICATE: u32 = 2;
        let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();

        let entries = 1 + self.others.len() as u32;
        let mut store = [MAGIC, FORMAT_VERSION, entries].map(u32::to_be_bytes).concat();
        for (index, certificate) in [self.issuer.der()].into_iter().chain(&self.others).enumerate() {
            store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
            store.extend(text(&if index == 0 { "examroom".into() } else { format!("root-{index}") }));
            store.extend((self.created.unix_timestamp() * 1000).to_be_bytes());
            store.extend(text("X.509"));
            store.extend((certificate.len() as u32).to_be_bytes());
            store.extend(certificate.iter());
        }

        // The format ends in a SHA-1 of the password in UTF-16, a fixed phrase and the content.
        let mut digest = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
        TRUSTSTORE_PASSWORD.encode_utf16().for_each(|unit| digest.update(&unit.to_be_bytes()));
        digest.update(b"Mighty Aphrodite");
        digest.update(&store);
        store.extend(digest.finish().as_ref());
        store
    }

    /// What it takes to answer a TLS client as `host`.
    pub(crate) fn server_config(&self, host: &Host) -> Result<Arc<ServerConfig>, Error> {
        if let Some(config) = lock(&self.leaves).get(host) {
            return Ok(config.clone());
        }
        let config = Arc::new(self.issue(host)?);
        let mut leaves = lock(&self.leaves);
        if leaves.len() >= MAX_LEAVES {
            leaves.clear();
        }
        leaves.insert(host.clone(), config.clone());
        Ok(config)
    }

    fn issue(&self, host: &Host) -> Result<ServerConfig, Error> {
        let name = host.to_string();
        let mut params = template(self.created, Some(name.as_str()).filter(|n| n.len() <= MAX_COMMON_NAME))?;
        params.subject_alt_names = vec![match host {
            Host::Ip(address) => SanType::IpAddress(*address),
            Host::Name(_) => SanType::DnsName(name.try_into().map_err(failed)?),
        }];
        // Saying so explicitly also adds the subject key identifier.
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = new_key()?;
        let leaf = params.signed_by(&key, &self.issuer).map_err(failed)?;

        let mut config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .map_err(failed)?
            .with_no_client_auth()
            .with_single_cert(vec![leaf.into()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())
            .map_err(failed)?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        // A session cache for each name would let a room fill the proxy's memory.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(config)
    }
}

impl fmt::Debug for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Authority").field("created", &self.created).finish_non_exhaustive()
    }
}

fn template(created: OffsetDateTime, common_name: Option<&str>) -> Result<CertificateParams, Error> {
    let mut params = CertificateParams::default();
    params.not_before = created - Duration::days(1);
    params.not_after = created + Duration::days(90);
    params.serial_number = Some(SerialNumber::from_slice(&random::<16>()?));
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "examroom");
    if let Some(name) = common_name {
        params.distinguished_name.push(DnType::CommonName, name);
    }
    Ok(params)
}

fn new_key() -> Result<KeyPair, Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(failed)
}

fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| failed("the system gave no random bytes"))?;
    Ok(bytes)
}

fn failed(cause: impl fmt::Display) -> Error {
    Error::Certificate(cause.to_string())
}
