//! A conda channel. Of its index's many forms, only the whole `repodata.json` is filtered, and so served.

use std::fs::File;
use std::io::{self, Write};

use examroom_policies::{Filter, Resource};
use examroom_registries::conda::{self, MAX_BYTES, Packing};
use hyper::Method;
use hyper::header::CONTENT_LENGTH;

use super::errand::{Errand, Outcome};
use super::origin::Ask;
use super::stop::{ABSENT, Stop};
use crate::entry::Entry;

const PLAIN: &str = "repodata.json";
const PACKED: &str = "repodata.json.zst";

pub(super) async fn serve(errand: &Errand<'_>, entry: &mut Entry, resource: Resource) -> Outcome {
    let (platform, file) = errand.asked().split_once('/').unwrap_or_default();
    let (ledger, registry) = (&errand.room.ledger, errand.registry);
    match resource {
        Resource::File(_) => {
            if errand.filter.is_dated() {
                if !ledger.has_read(registry, platform) {
                    rewrite(errand, platform, Packing(io::sink(), false)).await?;
                }
                let file = percent_encoding::percent_decode_str(file).decode_utf8_lossy();
                errand.check_listed_date(ledger.date(registry, platform, &file))?;
            }
            errand.pass(entry, true).await
        }
        // Shards lie outside the layout. Clients fall back to the whole index.
        _ if file.contains("shards") => Err(ABSENT),
        _ if errand.filter.is_open() => errand.pass(entry, false).await,
        _ if file != PLAIN && file != PACKED => Err(ABSENT),
        _ => {
            let media_type = if file == PACKED { "application/zstd" } else { "application/json" };
            // Clients ask whether the packed form exists, and it always does.
            if errand.allowed.target.method == Method::HEAD {
                let (mut head, content) = errand.say(media_type, b"").await?;
                head.headers.remove(CONTENT_LENGTH);
                return Ok((head, content));
            }
            let written: File =
                rewrite(errand, platform, Packing(tempfile::tempfile()?, file == PACKED)).await?;
            errand.send(media_type, written).await
        }
    }
}

async fn rewrite<W: Write + Send + 'static>(
    errand: &Errand<'_>,
    platform: &str,
    Packing(mut to, packs): Packing<W>,
) -> Result<W, Stop> {
    let from = match errand.look_up(&format!("{platform}/{PACKED}"), Ask::for_proxy("*/*"), MAX_BYTES).await {
        Err(stop) if stop.is_absence() => Packing(
            errand.look_up(&format!("{platform}/{PLAIN}"), Ask::for_proxy("*/*"), MAX_BYTES).await?.file,
            false,
        ),
        packed => Packing(packed?.file, true),
    };
    let (mut batch, platform) = (errand.room.ledger.batch(errand.registry), platform.to_owned());
    let work = move |filter: &Filter| {
        let mut has_dates = false;
        let withheld = conda::filter(from, Packing(&mut to, packs), filter, &mut |file, published| {
            has_dates |= published.is_some();
            if filter.is_dated() {
                batch.add_date(&platform, file, published);
            }
        })?;
        batch.mark_read(&platform);
        Ok((to, batch, withheld, has_dates))
    };
    let (to, batch, withheld, has_dates) = errand.digest(work).await?;
    errand.room.ledger.enter(batch);
    errand.withhold(withheld, has_dates).map(|()| to)
}
