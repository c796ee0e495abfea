//! A language server. It reads the agent's files, so it runs in the room; its client is here, outside.

mod language;
mod question;
mod render;
mod wire;
mod wiring;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

use examroom_suite::ToolSpec;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

pub use self::language::Language;
use self::question::{Operation, Question};
use self::wire::Wire;
pub use self::wiring::Wiring;
use crate::{Aid, Setup, SetupRecord};

/// jdtls fetches the project's dependencies before it is ready.
const START_TIME: Duration = Duration::from_secs(600);
const ANSWER_TIME: Duration = Duration::from_secs(60);
/// Diagnostics come unasked, and a later set replaces an earlier one.
const SETTLING_TIME: Duration = Duration::from_millis(800);
const MAX_OPEN_FILES: usize = 32;
const MAX_NAME: usize = 100;
const CREATED: u8 = 1;
const CHANGED: u8 = 2;
const DELETED: u8 = 3;

/// The workspace while the agent works in it. Paths are relative to it.
pub trait Files: Send {
    /// A file's text, if it is a regular file of a sensible size.
    fn text(&self, path: &Path) -> Option<String>;

    /// The paths that differ from the base, with whether each still exists.
    fn changed(&self) -> BTreeMap<PathBuf, bool>;
}

/// The server that answered a trial's handshake.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServerRecord {
    /// The package that was installed.
    pub package: String,
    /// What the server called itself, if anything.
    pub name: Option<String>,
    /// The version that it gave.
    pub version: Option<String>,
}

/// A server that has answered the handshake.
pub struct LanguageServer<F> {
    language: Language,
    wire: Wire,
    root: PathBuf,
    files: F,
    /// The text that the server has of each open file.
    open: BTreeMap<PathBuf, String>,
    /// The paths that it has been told of.
    reported: BTreeSet<PathBuf>,
    version: u64,
    server: ServerRecord,
    uses: u64,
}

impl<F: Files> LanguageServer<F> {
    /// Shakes hands with the server, once the wiring's command has run. `root` is the workspace's path in the room.
    pub fn connect(wiring: Wiring, root: &Path, files: F, deadline: Option<Instant>) -> Result<Self, String> {
        let Wiring { language, wire, .. } = wiring;
        let mut client = Self {
            language,
            wire,
            root: root.into(),
            files,
            open: BTreeMap::new(),
            reported: BTreeSet::new(),
            version: 0,
            server: ServerRecord { package: language.package().into(), name: None, version: None },
            uses: 0,
        };
        client
            .shake_hands(deadline.into_iter().fold(Instant::now() + START_TIME, Instant::min))
            .map(|()| client)
    }

    fn shake_hands(&mut self, deadline: Instant) -> Result<(), String> {
        let (root, settings) = (self.uri("".as_ref()), self.language.settings());
        let hello = json!({
            "processId": null,
            "rootUri": root,
            "workspaceFolders": [{ "uri": root, "name": "workspace" }],
            "capabilities": { "textDocument": { "hover": { "contentFormat": ["plaintext"] } } },
            "initializationOptions": { "settings": settings },
        });
        let answer = self.call("initialize", hello, deadline)?;
        let [name, version] = ["name", "version"]
            .map(|key| answer["serverInfo"][key].as_str().map(|text| text.chars().take(MAX_NAME).collect()));
        (self.server.name, self.server.version) = (name, version);
        self.wire.notify("initialized", json!({}));
        self.wire.notify("workspace/didChangeConfiguration", json!({ "settings": settings }));
        if self.language.announces_readiness() {
            self.wait(deadline, |message| message["params"]["type"] == "ServiceReady")?;
        }
        Ok(())
    }

    fn ask(&mut self, question: &Question) -> Result<String, String> {
        let path = self.relative(&question.path)?;
        if !self.language.covers(&path) {
            return Err(format!("{} reads only {} files", self.language.server(), self.language.id()));
        }
        let text = self.files.text(&path).ok_or("that is not a text file of the workspace")?;
        let method = match question.operation {
            Operation::Definition => "textDocument/definition",
            Operation::References => "textDocument/references",
            Operation::Hover => "textDocument/hover",
            Operation::Diagnostics => return self.diagnose(&path, text),
        };
        let params = json!({
            "textDocument": { "uri": self.uri(&path) },
            "position": question.position(&text)?,
            "context": { "includeDeclaration": true },
        });
        self.catch_up(&path, text);
        let answer = self.call(method, params, Instant::now() + ANSWER_TIME)?;
        Ok(match question.operation {
            Operation::Hover => render::hover(&answer),
            _ => render::locations(&answer, &self.root),
        })
    }

    fn diagnose(&mut self, path: &Path, text: String) -> Result<String, String> {
        let (uri, deadline) = (Url::parse(&self.uri(path)).ok(), Instant::now() + ANSWER_TIME);
        // Whatever is still on its way is about an older text.
        while self.wire.next(deadline.min(Instant::now() + SETTLING_TIME)).is_ok_and(|old| old.is_some()) {}
        self.catch_up(path, text);
        let is_about = |message: &Value| {
            let about = message["params"]["uri"].as_str().and_then(|uri| Url::parse(uri).ok());
            message["method"] == "textDocument/publishDiagnostics" && about == uri
        };
        let mut latest = self.wait(deadline, is_about)?;
        while let Ok(later) = self.wait(deadline.min(Instant::now() + SETTLING_TIME), is_about) {
            latest = later;
        }
        Ok(render::diagnostics(&latest["params"]["diagnostics"], path))
    }

    /// Tells the server what has changed on the disk, and gives it this file's text.
    fn catch_up(&mut self, path: &Path, text: String) {
        let is_full = self.open.len() >= MAX_OPEN_FILES;
        for (other, had) in std::mem::take(&mut self.open) {
            if other == path || !is_full && self.files.text(&other).as_ref() == Some(&had) {
                self.open.insert(other, had);
            } else {
                self.wire
                    .notify("textDocument/didClose", json!({ "textDocument": { "uri": self.uri(&other) } }));
            }
        }
        self.report_changes();
        self.version += 1;
        let (uri, version) = (self.uri(path), self.version);
        if self.open.insert(path.into(), text.clone()).is_some() {
            let document = json!({ "uri": uri, "version": version });
            let change = json!({ "textDocument": document, "contentChanges": [{ "text": text }] });
            self.wire.notify("textDocument/didChange", change);
        } else {
            let document =
                json!({ "uri": uri, "languageId": self.language.id(), "version": version, "text": text });
            self.wire.notify("textDocument/didOpen", json!({ "textDocument": document }));
        }
    }

    fn report_changes(&mut self) {
        let mut changed = self.files.changed();
        let before = std::mem::replace(&mut self.reported, changed.keys().cloned().collect());
        for path in &before {
            changed.entry(path.clone()).or_insert_with(|| self.files.text(path).is_some());
        }
        let event = |(path, exists): (&PathBuf, &bool)| {
            let kind = match (exists, before.contains(path)) {
                (false, _) => DELETED,
                (true, false) => CREATED,
                (true, true) => CHANGED,
            };
            json!({ "uri": self.uri(path), "type": kind })
        };
        let events: Vec<_> = changed.iter().map(event).collect();
        if !events.is_empty() {
            self.wire.notify("workspace/didChangeWatchedFiles", json!({ "changes": events }));
        }
    }

    fn call(&mut self, method: &str, params: Value, deadline: Instant) -> Result<Value, String> {
        let id = self.wire.request(method, params);
        let reply = self.wait(deadline, |message| message["id"] == id)?;
        match reply["error"]["message"].as_str() {
            Some(why) => Err(format!("{} answered: {why}", self.language.server())),
            None => Ok(reply["result"].clone()),
        }
    }

    fn wait(&mut self, deadline: Instant, is_wanted: impl Fn(&Value) -> bool) -> Result<Value, String> {
        loop {
            let message =
                self.wire.next(deadline).and_then(|message| message.ok_or("did not answer in time"));
            let message = message.map_err(|why| format!("{} {why}", self.language.server()))?;
            if is_wanted(&message) {
                return Ok(message);
            }
        }
    }

    fn relative(&self, path: &Path) -> Result<PathBuf, &'static str> {
        let mut whole = PathBuf::new();
        for part in self.root.join(path).components() {
            match part {
                Component::ParentDir => drop(whole.pop()),
                part => whole.push(part),
            }
        }
        whole.strip_prefix(&self.root).map(Path::to_owned).map_err(|_| "that file is outside the workspace")
    }

    fn uri(&self, path: &Path) -> String {
        Url::from_file_path(self.root.join(path)).map(String::from).unwrap_or_default()
    }
}

impl<F: Files> Aid for LanguageServer<F> {
    fn spec(&self) -> ToolSpec {
        Question::spec()
    }

    fn read_words(&self, folder: &Path, words: &[&str]) -> Result<Value, String> {
        Question::of_words(folder, words)
    }

    fn answer(&mut self, arguments: &Value) -> Result<String, String> {
        let question =
            Question::deserialize(arguments).map_err(|error| format!("invalid arguments: {error}"))?;
        let answer = self.ask(&question)?;
        self.uses += 1;
        Ok(answer)
    }

    fn record(&self) -> SetupRecord {
        SetupRecord { language_server: Some(self.server.clone()), ..SetupRecord::new(Setup::Lsp, self.uses) }
    }
}
