//! PyPI, npm and Cargo: one document for each package has its releases, their dates and their files' URLs.

use std::fs::File;

use examroom_policies::{Filter, Package, RegistryKind};
use examroom_registries::{Error, Filtered, cargo, npm, pypi};
use hyper::Method;
use hyper::header::ACCEPT;
use jiff::Timestamp;

use super::errand::{Errand, Outcome, spool};
use super::ledger::Offer;
use super::origin::Ask;
use super::stop::{ABSENT, Stop};
use crate::http::target::Target;

const JSON: &str = "application/json";

type Rewrite = Box<dyn FnOnce(&[u8], &str, &Filter) -> Result<Filtered, Error> + Send>;

/// One package's index, after its filter.
struct Rewritten {
    file: Option<File>,
    withheld: usize,
    has_dates: bool,
}

pub(super) async fn serve(errand: &Errand<'_>, name: &str, part: Option<String>) -> Outcome {
    let accepted = errand.from_room.get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let media_type = match errand.registry.kind {
        RegistryKind::Pypi if accepted.contains(pypi::JSON) => pypi::JSON,
        RegistryKind::Pypi => "text/html; charset=utf-8",
        RegistryKind::Npm => JSON,
        _ => "text/plain; charset=utf-8",
    };
    let Rewritten { file, withheld, has_dates } = read(errand, name, part, media_type == pypi::JSON).await?;
    errand.withhold(withheld, has_dates)?;
    errand.send(media_type, file.ok_or(ABSENT)?).await
}

pub(super) async fn cargo_config(errand: &Errand<'_>) -> Outcome {
    errand.say(JSON, &config(errand).await?.write()).await
}

/// The date of a release's last file. `None` if its index does not list it.
pub(super) async fn date(errand: &Errand<'_>, package: &Package) -> Result<Option<Option<Timestamp>>, Stop> {
    let name = spelling(errand, &package.name);
    if !errand.room.ledger.has_read(errand.registry, &name) {
        read(errand, &name, None, true).await?;
    }
    Ok(errand.room.ledger.date(errand.registry, &name, package.version.as_deref().unwrap_or_default()))
}

/// Filters an index, and enters all that it lists in the ledger.
async fn read(
    errand: &Errand<'_>,
    name: &str,
    part: Option<String>,
    as_json: bool,
) -> Result<Rewritten, Stop> {
    let (kind, name) = (errand.registry.kind, spelling(errand, name));
    let path = kind.index_path(&name);
    let (accept, limit, rewrite): (_, _, Rewrite) = match kind {
        RegistryKind::Pypi => {
            let url = errand.url(&path);
            let rewrite: Rewrite = Box::new(move |bytes, name, filter| {
                pypi::Page::parse(bytes, &url)?.filter(name, as_json, filter)
            });
            (pypi::ACCEPT, pypi::MAX_BYTES, rewrite)
        }
        RegistryKind::Npm => (
            JSON,
            npm::MAX_BYTES,
            Box::new(move |bytes, name, filter| npm::filter(bytes, name, part.as_deref(), filter)),
        ),
        _ => {
            let config = config(errand).await?;
            ("*/*", cargo::MAX_BYTES, Box::new(move |bytes, name, filter| config.filter(bytes, name, filter)))
        }
    };
    let document = errand.look_up(&path, Ask::for_proxy(accept).packed(), limit).await?;
    let (mut batch, registry) = (errand.room.ledger.batch(errand.registry), errand.registry.clone());
    let work = move |filter: &Filter| {
        let Filtered { body, withheld, listed } = rewrite(&document.bytes()?, &name, filter)?;
        let has_dates = listed.iter().any(|file| file.published.is_some());
        batch.mark_read(&name);
        for file in listed {
            batch.add_date(&name, &file.version, file.published);
            let target = Target::of_url(Method::GET, &file.url);
            if let Some(target) = target.filter(|target| super::resource(&registry, target).is_none()) {
                batch.add_offer(&target, Offer { name: name.clone(), file });
            }
        }
        Ok((Rewritten { file: body.as_deref().map(spool).transpose()?, withheld, has_dates }, batch))
    };
    let (rewritten, batch) = errand.digest(work).await?;
    errand.room.ledger.enter(batch);
    Ok(rewritten)
}

async fn config(errand: &Errand<'_>) -> Result<cargo::Config, Stop> {
    let (configs, url) = (&errand.room.ledger.cargo_configs, &errand.registry.url);
    if let Some(config) = crate::lock(configs).get(url) {
        return Ok(config.clone());
    }
    let config = errand.read("config.json", cargo::MAX_BYTES, cargo::Config::parse).await?;
    crate::lock(configs).insert(url.clone(), config.clone());
    Ok(config)
}

/// A crate's files have its name in its author's case, and its index in lower case.
fn spelling(errand: &Errand, name: &str) -> String {
    if errand.registry.kind == RegistryKind::Cargo { name.to_ascii_lowercase() } else { name.to_owned() }
}
