//! A Maven repository. A release's date is the `Last-Modified` of its POM.

use examroom_policies::{Package, RegistryKind, Resource};
use examroom_registries::maven::{MAX_BYTES, Metadata, checksum};

use super::dates;
use super::errand::{Errand, Outcome};
use super::stop::ABSENT;
use crate::entry::Entry;

/// Repositories write these again, long after the file that they are of.
const COMPANIONS: [&str; 5] = [".asc", ".md5", ".sha1", ".sha256", ".sha512"];

pub(super) async fn serve(errand: &Errand<'_>, entry: &mut Entry, resource: Resource) -> Outcome {
    match resource {
        Resource::Index { package, part } if errand.filter.narrows(&package.name) => {
            metadata(errand, &package.name, part).await
        }
        Resource::File(package) if errand.filter.is_dated() => dated_file(errand, entry, &package).await,
        other => errand.pass(entry, other.into_package().is_some_and(|package| package.immutable)).await,
    }
}

async fn metadata(errand: &Errand<'_>, name: &str, hash: Option<String>) -> Outcome {
    let mut metadata = errand.read(&RegistryKind::Maven.index_path(name), MAX_BYTES, Metadata::parse).await?;
    metadata.versions = dates::keep(errand, name, std::mem::take(&mut metadata.versions)).await?;
    match hash {
        None => errand.say("text/xml", &metadata.write()).await,
        Some(hash) => errand.say("text/plain", &checksum(&hash, &metadata.write()).ok_or(ABSENT)?).await,
    }
}

async fn dated_file(errand: &Errand<'_>, entry: &mut Entry, package: &Package) -> Outcome {
    // A snapshot changes in place, so the repository no longer has it as it was.
    let version =
        package.version.as_deref().filter(|_| package.immutable).ok_or_else(|| errand.unlisted())?;
    let released = match dates::published(errand, &package.name, version).await {
        Ok(date) => errand.filter.check_date(date).map(|()| date)?,
        Err(stop) if stop.is_absence() => None,
        Err(stop) => return Err(stop),
    };
    let (head, content) = errand.pass(entry, true).await?;
    if !head.status.is_client_error() && !head.status.is_server_error() {
        // A file may be added to a release later, and a release may lack a POM.
        let is_companion = COMPANIONS.iter().any(|extension| errand.asked().ends_with(extension));
        let own = dates::last_modified(&head.headers).filter(|_| !is_companion || released.is_none());
        errand.filter.check_date(own.or(released))?;
    }
    Ok((head, content))
}
