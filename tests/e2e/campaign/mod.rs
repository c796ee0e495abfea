//! Campaigns. `cluster` and the longer of `kills` are tiers of their own.

mod cluster;
mod evidence;
mod kills;
mod manifests;
mod pods;
mod running;

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

use crate::kit::{Asked, Desk, Invoke, Model, Protocol, Ran, Record, Task, Turn, marker, read};
use crate::setups::shell;

/// What the scripted models charge for a request, in US dollars.
const REQUEST_USD: f64 = 0.03;
const PRICES: &str = "version = 1\nmodels.good = { input = 100, output = 1000 }\nmodels.weak = { input = 100, output = 1000 }\n";
const SKILL: &str = "Mind the skill.";

/// A desk with tasks, two models and the treatment `skilled`.
struct Lab {
    desk: Desk,
    model: Model,
    key: String,
    /// Where the manifest says that the models are.
    url: String,
    /// More keys of each manifest.
    keys: String,
}

impl Lab {
    fn new(tasks: &[&str]) -> Self {
        Self::at(Desk::new(), tasks)
    }

    fn at(desk: Desk, tasks: &[&str]) -> Self {
        let conversations = AtomicUsize::new(0);
        Self::with(desk, tasks, move |asked| solve(asked, &conversations))
    }

    fn with(desk: Desk, tasks: &[&str], answer: impl Fn(&Asked) -> Turn + Send + Sync + 'static) -> Self {
        tasks.iter().for_each(|name| drop(desk.task(name)));
        desk.write("project/prices.toml", PRICES);
        desk.write("project/skill.md", SKILL);
        desk.write("project/skilled.toml", "version = 1\nskills = ['skill.md']");
        let is_remote = std::fs::exists(desk.path("roots.pem")).unwrap();
        let model =
            if is_remote { desk.https_model(cluster::NODE, answer) } else { Model::answering(answer) };
        Self { url: model.url(Protocol::Chat), desk, model, key: marker(), keys: String::new() }
    }

    /// Writes a manifest with these keys and models. A model may have more keys after its name and a comma.
    fn write(&self, keys: &str, models: &[&str]) {
        let model = |model: &&str| {
            let (name, more) = model.split_at(model.find(',').unwrap_or(model.len()));
            let route = format!("provider = 'vllm', base_url = '{}', key_env = 'LAB_KEY'", self.url);
            format!("{{ name = '{name}', id = '{name}', max_output_tokens = 100, {route}{more} }}")
        };
        let models = Vec::from_iter(models.iter().map(model)).join(",\n");
        let head = "version = 1\ntasks = ['../tasks']\nprices = 'prices.toml'\nretry_seconds = 0";
        self.desk
            .write("project/campaign.toml", format!("{head}\nmodels = [{models}]\n{}\n{keys}\n", self.keys));
    }

    #[track_caller]
    fn freeze(&self, keys: &str, models: &[&str]) {
        self.write(keys, models);
        self.desk.examroom(&["campaign", "freeze"]).ok();
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = self.desk.command(&[&["campaign"], words].concat());
        command.env("LAB_KEY", &self.key);
        command
    }

    fn campaign(&self, words: &[&str]) -> Ran {
        self.command(words).run()
    }

    #[track_caller]
    fn json(&self, words: &[&str]) -> Value {
        serde_json::from_str(&self.campaign(&[words, &["--json"]].concat()).ok().stdout).unwrap()
    }

    /// The paths of the files of this name in the records, in order.
    fn find(&self, name: &str) -> Vec<String> {
        let script = format!(
            "find campaign.out/trajectories -name {name} 2> /dev/null | tr / ' ' | LC_ALL=C sort | tr ' ' /"
        );
        self.desk
            .host(&script)
            .stdout
            .lines()
            .map(|path| self.desk.path(&format!("project/{path}")))
            .collect()
    }

    fn records(&self) -> Vec<Record> {
        self.find("result.json")
            .iter()
            .map(|path| Record::at(path.trim_end_matches("/result.json")))
            .collect()
    }

    /// How often a model was asked to begin.
    fn generations(&self) -> usize {
        self.model.requests().iter().filter(|asked| asked.results().is_empty()).count()
    }

    /// Each piece of work that has been saved: its cell's folder, and its patch.
    fn saved(&self) -> std::collections::BTreeSet<(String, String)> {
        let runs = ["pending.json", "result.json"].into_iter().flat_map(|name| self.find(name));
        let work = |path: String| {
            let (run, _) = path.rsplit_once('/').unwrap();
            (run.rsplit_once('/').unwrap().0.to_owned(), read(format!("{run}/agent/patch.diff")))
        };
        runs.filter(|path| !path.contains(".incoming/")).map(work).collect()
    }
}

/// `good` always solves a task, and `weak` only with the skill. Each conversation leaves its number in the patch.
fn solve(asked: &Asked, conversations: &AtomicUsize) -> Turn {
    if !asked.results().is_empty() {
        return Turn::text("done");
    }
    let work = if asked.model() == "good" || asked.text().contains(SKILL) { Task::SOLVE } else { "true" };
    shell(&format!("{work}; echo {} > conversation", conversations.fetch_add(1, Ordering::SeqCst)))
}
