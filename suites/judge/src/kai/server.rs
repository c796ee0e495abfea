//! `judge run-kai`: asks Kai's HTTP server for each file's fix.

use std::num::NonZeroUsize;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use examroom_suite::clap::{self, Args};
use examroom_suite::given::bad;
use examroom_suite::trees::Tree;
use examroom_suite::{Downloader, Edit, Fault, Host, check_all_done, in_parallel};
use serde_json::{Value, json};
use url::Url;

use super::analysis::Analysis;
use super::log::{Entry, no_file};
use super::reply::{MORE, REASONING};
use crate::card::{Cause, Mishap};
use crate::fix::{Change, is_inside};
use crate::text::{list, shortfall, words, write_yaml};

const ROUTE: &str = "get_incident_solutions_for_file";
const LOG: &str = "logs.yaml";
const WORKERS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(7);
/// What is written beside each fix.
pub(crate) const NOTES: [&str; 3] = [".prompts.md", ".llm_response_metadata.json", ".llm_result.md"];

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// The application's name, for Kai's traces
    #[arg(short, long, value_name = "APP")]
    name: String,
    /// Konveyor's output.yaml
    #[arg(short, long, value_name = "FILE")]
    analysis: PathBuf,
    /// The application's source
    #[arg(short, long, value_name = "DIR")]
    src: PathBuf,
    /// Where Kai's server is
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:8080")]
    server: Url,
    /// A new folder for the fixed files, the replies, and a log to evaluate [default: in your state folder]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also overwrite each file in --src with its fix, and put Kai's prompts and replies beside it
    #[arg(long)]
    write: bool,
    /// Requests at a time [default: $KAI_MAX_WORKERS, or 8]
    #[arg(long, visible_alias = "concurrency", value_name = "N")]
    workers: Option<NonZeroUsize>,
}

struct Client<'a> {
    arguments: &'a Arguments,
    analysis: &'a Analysis,
    url: &'a str,
    line: &'a dyn Downloader,
    src: Tree,
    out: Tree,
}

pub(crate) fn run(arguments: &Arguments, host: &dyn Host) -> Result<(), Fault> {
    let analysis = Analysis::read(&arguments.analysis)?;
    let src =
        Tree::open_as_is(&arguments.src).map_err(|error| Fault::input(format_args!("--src: {error}")))?;
    if !analysis.files.keys().any(|name| is_inside(name) && arguments.src.join(name).exists()) {
        let first = analysis.files.keys().next().cloned().unwrap_or_default();
        return Err(bad(
            &arguments.src,
            format_args!("it has none of the analysis's files, such as {first:.200}"),
        ));
    }
    let (url, policy) = endpoint(&arguments.server)?;
    let (line, workers) = (host.downloader(&policy)?, workers(arguments)?);
    let out = arguments.out.clone().unwrap_or_else(|| host.logs().join("fixes"));
    fs::create_dir_all(&out).map_err(Fault::file("create", &out))?;
    if !fs::read_dir(&out).is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(bad(&out, "it is not empty, and nothing is overwritten unasked; choose another --out"));
    }
    host.note(&analysis.summary());

    let client =
        Client { arguments, analysis: &analysis, url: &url, line: &*line, src, out: Tree::open(&out)? };
    let mut entries = in_parallel(Vec::from_iter(analysis.files.keys()), workers, |_, name| {
        let mut entry = client.fix(name).unwrap_or_else(|why| analysis.entry(name, Change::Failed(why)));
        entry.src_file_path = format!("{}/{name}", arguments.name);
        host.note(&format!("{name:.200}: {}", entry.mishap.as_ref().map_or("fixed", |why| &why.detail)));
        entry
    });
    let unasked = analysis.files.keys().skip(entries.len());
    entries.extend(
        unasked.map(|name| analysis.entry(name, Change::failed(Cause::Pending, "Kai was not asked"))),
    );
    let log = out.join(LOG);
    write_yaml(&log, &entries)?;
    check_all_done()?;
    let failed = entries.iter().filter(|entry| entry.mishap.is_some()).count();
    let kept = if arguments.write { "" } else { ", and --src is untouched" };
    host.note(&format!("{} files are fixed{kept}. The log is {}", entries.len() - failed, log.display()));
    match entries.iter().find_map(|entry| entry.mishap.as_ref()) {
        None => Ok(()),
        Some(why) => Err(shortfall(format_args!(
            "{failed} of {} files got no fix. The first: {}",
            entries.len(),
            why.detail
        ))),
    }
}

impl Client<'_> {
    fn fix(&self, name: &str) -> Result<Entry, Mishap> {
        let before = self.read(name).map_err(|why| Mishap::new(Cause::NotRead, why))?;
        let reply = self.ask(name, &before)?;
        let joined = |key: &str, between: &str| {
            Vec::from_iter(list(&reply[key]).iter().filter_map(words)).join(between)
        };
        let replies = joined("llm_results", "\n---\n");
        let after = words(&reply["updated_file"]).ok_or_else(|| no_file().after(Some(&replies)))?;
        // Kai trims the file that it takes from a reply.
        let after =
            format!("{after}{}", if before.ends_with('\n') && !after.ends_with('\n') { "\n" } else { "" });
        let after =
            if before.contains("\r\n") { after.replace("\r\n", "\n").replace('\n', "\r\n") } else { after };
        let (model, reasoning) = (words(&reply["model_id"]), joined("total_reasoning", "\n\n"));
        let notes = [
            joined("used_prompts", "\n---\n"),
            format!("{:#}\n", reply["response_metadatas"]),
            format!(
                "Model ID: {}\n{}",
                model.unwrap_or_default(),
                if replies.is_empty() { &reasoning } else { &replies }
            ),
        ];
        let unsaved = |why: String| {
            Mishap::new(Cause::NotRead, format!("its fix was not written: {why}")).after(Some(&after))
        };
        if name == LOG {
            return Err(unsaved("the log has that name".into()));
        }
        keep(&self.out, name, &after, &notes).map_err(|fault| unsaved(fault.message))?;
        if self.arguments.write {
            self.overwrite(name, [&before, &after], &notes).map_err(unsaved)?;
        }
        let mut entry = self.analysis.entry(name, Change::Files([Some(before), Some(after)]));
        entry.llm_results.extend([(REASONING.into(), reasoning), (MORE.into(), joined(MORE, "\n\n"))]);
        Ok(Entry { model: model.map(Into::into), ..entry })
    }

    /// Follows no link, so nothing outside the source is sent.
    fn read(&self, name: &str) -> Result<String, String> {
        if !is_inside(name) {
            return Err("its path leads out of --src, or into .git".into());
        }
        let bytes = self.src.read(name.as_ref(), Edit::MAX_BYTES).map_err(|error| error.to_string())?;
        String::from_utf8(bytes.ok_or("it is not in --src")?).map_err(|_| "it is not UTF-8".into())
    }

    fn ask(&self, name: &str, contents: &str) -> Result<Value, Mishap> {
        let request = json!({
            "file_name": name,
            "file_contents": contents,
            "application_name": self.arguments.name,
            "incidents": self.analysis.files[name],
            "batch_mode": "single_group",
            "include_solved_incidents": true,
            "include_llm_results": true,
        });
        let sent = self.line.post(self.url, request.to_string().into());
        let body = sent.map_err(|fault| Mishap::new(Cause::Pending, fault.message))?;
        let body = body.map_err(|why| Mishap::new(Cause::FailedFix, why))?;
        // The server encodes its reply twice.
        let reply = match serde_json::from_slice(&body) {
            Ok(Value::String(inner)) => serde_json::from_str(&inner),
            other => other,
        };
        let foreign =
            || format!("the reply is not Kai's; check --server: {:.200}", String::from_utf8_lossy(&body));
        reply.ok().filter(Value::is_object).ok_or_else(|| Mishap::new(Cause::FailedFix, foreign()))
    }

    fn overwrite(&self, name: &str, [before, after]: [&str; 2], notes: &[String; 3]) -> Result<(), String> {
        let path = self.src.path().join(name);
        if self.read(name)? != before {
            return Err("the file changed while Kai worked".into());
        }
        let mode = path.symlink_metadata().map_err(|error| error.to_string())?.permissions().mode();
        keep(&self.src, name, after, notes).map_err(|fault| fault.message)?;
        fs::set_permissions(path, fs::Permissions::from_mode(mode & 0o777)).map_err(|error| error.to_string())
    }
}

fn keep(tree: &Tree, name: &str, text: &str, notes: &[String; 3]) -> Result<(), Fault> {
    for (end, note) in NOTES.into_iter().zip(notes) {
        tree.write(format!("{name}{end}").as_ref(), note.as_bytes(), false)?;
    }
    Ok(tree.write(Path::new(name), text.as_bytes(), false)?)
}

/// The route's URL, and a policy that allows just that.
fn endpoint(server: &Url) -> Result<(String, String), Fault> {
    let is_web = ["http", "https"].contains(&server.scheme());
    let Some((host, port)) = server.host_str().zip(server.port_or_known_default()).filter(|_| is_web) else {
        return Err(Fault::input("--server must be a URL, such as http://127.0.0.1:8080"));
    };
    let mut url = server.clone();
    url.set_path(&format!("{}/{ROUTE}", server.path().trim_end_matches('/')));
    let rule = format!("host = {host:?}\nports = [{port}]\nmethods = [\"POST\"]\npaths = [{:?}]", url.path());
    Ok((url.into(), format!("version = 1\n[[network.allow]]\n{rule}\n")))
}

fn workers(arguments: &Arguments) -> Result<NonZeroUsize, Fault> {
    match (arguments.workers, env::var("KAI_MAX_WORKERS")) {
        (None, Ok(count)) => {
            count.parse().map_err(|_| Fault::input("KAI_MAX_WORKERS must be a number from 1"))
        }
        (given, _) => Ok(given.unwrap_or(WORKERS)),
    }
}
