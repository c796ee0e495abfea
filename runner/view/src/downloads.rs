//! Reports and archives, as files to save.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use examroom_report::{Board, export_zip};
use examroom_runner::Export;
use serde::Deserialize;
use tokio_util::io::ReaderStream;

use crate::App;
use crate::routes::{Answer, Nothing, Refusal, Reply};
use crate::run::Run;

pub(crate) struct Download {
    name: String,
    file: File,
}

#[derive(Deserialize)]
pub(crate) struct Wish {
    format: String,
}

pub(crate) fn report(app: &App, Wish { format }: Wish) -> Answer<Download> {
    let found = Export::find(&app.setup.dir)?;
    let board = Board::of(&found);
    let bytes = match &*format {
        "json" => format!("{:#}\n", board.json()).into(),
        "csv" => board.csv(true)?,
        "html" => board.html().into(),
        "svg" => board.svg().into(),
        _ => return Err(Refusal::bad("`format` is json, csv, html or svg")),
    };
    Download::of(format!("report.{format}"), |mut file| Ok(file.write_all(&bytes)?))
}

pub(crate) fn export_all(app: &App, _: Nothing) -> Answer<Download> {
    export("runs.zip".into(), &app.setup.dir)
}

pub(crate) fn export_run(run: &Run, _: Nothing) -> Answer<Download> {
    export(format!("run-{}.zip", run.row.id), run.folder.path())
}

fn export(name: String, dir: &Path) -> Answer<Download> {
    Download::of(name, |file| Ok(export_zip(dir, file, &|_| ()).map(drop)?))
}

impl Download {
    fn of(name: String, fill: impl FnOnce(&File) -> Answer<()>) -> Answer<Self> {
        let mut file = tempfile::tempfile()?;
        fill(&file)?;
        file.rewind()?;
        Ok(Self { name, file })
    }
}

impl Reply for Download {
    fn send(self) -> Response {
        let headers = [
            (header::CONTENT_TYPE, "application/octet-stream".into()),
            (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{}\"", self.name)),
        ];
        (headers, Body::from_stream(ReaderStream::new(tokio::fs::File::from_std(self.file)))).into_response()
    }
}
