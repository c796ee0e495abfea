//! A task's parts, and the folder that they make.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use examroom_suite::trees::{FreezeOptions, Tree, freeze};
use examroom_suite::{Draft, Fault, Host, Template};
use serde_json::json;

use crate::contract::{Framework, PYTHON, REQUIREMENTS, SCENARIOS, TERMS, Terms, WORKSPACE};
use crate::files::{self, Files};
use crate::overlay::PUBLIC_TESTS;
use crate::sanka::Entry;
use crate::scenario::Scenario;
use crate::{NAME, WORKDIR, embedded, text};

const TEMPLATES: [Template; 3] = [
    ("task.toml", include_str!("../../templates/task.toml")),
    ("instruction.md", include_str!("../../templates/instruction.md")),
    ("environment/Dockerfile", include_str!("../../templates/Dockerfile")),
];
const SOLVE: Template = ("solution/solve.sh", include_str!("../../templates/solve.sh"));
const TEST: &str = include_str!("../../templates/test.sh");
const FIXED_SCENARIOS: &str = "tests/fixed-scenarios.json";

pub(super) struct Blueprint {
    /// Their pin is set when the task is written.
    pub(super) terms: Terms,
    pub(super) title: String,
    pub(super) description: String,
    pub(super) source: Files,
    pub(super) requirements: String,
    pub(super) seed: Option<String>,
    pub(super) public: Vec<Scenario>,
    /// All that are graded.
    pub(super) scenarios: Vec<Scenario>,
    pub(super) reference: Option<Files>,
    /// Overlays that must fail, by name. The bridge is added to them.
    pub(super) controls: BTreeMap<String, Files>,
}

impl Blueprint {
    pub(super) fn draft(&self, out: &Path, host: &dyn Host) -> Result<Draft, Fault> {
        let (draft, public) = (Draft::blank(out)?, self.public_tests()?);
        let mut workspace = self.source.clone();
        workspace
            .extend(public.iter().map(|(path, bytes)| (Path::new(PUBLIC_TESTS).join(path), bytes.clone())));
        files::write(&workspace, draft.tree(), WORKSPACE)?;
        files::write(&public, draft.tree(), "tests/public")?;

        let mut terms = self.terms.clone();
        terms.source_digest = files::digest(&workspace);
        let texts = [
            (TERMS, toml::to_string(&terms).map_err(Fault::host)?),
            (SCENARIOS, text::json(&self.scenarios)?),
            (FIXED_SCENARIOS, fixed(&self.scenarios)?),
            (REQUIREMENTS, self.requirements.clone()),
        ];
        files::write(&texts.map(|(path, text)| (path.into(), text.into())).into(), draft.tree(), "")?;
        self.fill(&draft)?;
        if let Some(reference) = &self.reference {
            let revision = files::digest(reference);
            files::write(
                &Entry::files("native-reference", reference, &revision, SOLVE.0)?,
                draft.tree(),
                "solution",
            )?;
            draft.fill(&[SOLVE], &[("workdir", WORKDIR.into())])?;
        }
        for (name, overlay) in self.controls.iter().chain([(&"compatibility-bridge".into(), &self.bridge())])
        {
            let patch = patch(&draft.tree().path().join(WORKSPACE), &workspace, overlay, host)?;
            draft.tree().write(format!("controls/{name}.patch").as_ref(), &patch, false)?;
        }
        Ok(draft)
    }

    fn public_tests(&self) -> Result<Files, Fault> {
        let Terms {
            framework, settings, entrypoint, forbidden_imports, ignore_columns, ignore_fields, ..
        } = &self.terms;
        let task = json!({
            "version": 1, "framework": framework, "settings": settings, "entrypoint": entrypoint,
            "forbidden_imports": forbidden_imports, "ignore_columns": ignore_columns, "ignore_fields": ignore_fields,
        });
        let texts = [
            ("verify.py", embedded::text("python/verify.py").into()),
            ("verify.json", text::json(&task)?),
            ("scenarios.json", fixed(&self.public)?),
        ];
        let texts = texts.into_iter().chain(self.seed.clone().map(|seed| ("seed.py", seed)));
        let kit = embedded::folder("python/examroom_kit").into_iter();
        let kit = kit.map(|(path, bytes)| (Path::new("examroom_kit").join(path), bytes));
        Ok(texts.map(|(path, text)| (path.into(), text.into())).chain(kit).collect())
    }

    fn fill(&self, draft: &Draft) -> Result<(), Fault> {
        let terms = &self.terms;
        let exposes = match terms.framework {
            Framework::Fastapi => "`app`, a `FastAPI` instance",
            Framework::Flask => "`app`, a `Flask` instance, or else `create_app()`, which returns one",
        };
        let word = |word: &String| {
            if word == PYTHON { "python".into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
        };
        let commands = terms.regression.iter().map(|words| Vec::from_iter(words.iter().map(word)).join(" "));
        let requests = self.scenarios.iter().flat_map(Scenario::requests);
        let headers =
            BTreeSet::from_iter(requests.flat_map(|it| &it.capture_headers).map(|it| it.to_lowercase()));
        let values = [
            ("headers", if headers.is_empty() { "none".into() } else { Vec::from_iter(headers).join(", ") }),
            ("id", terms.id.clone()),
            ("suite", NAME.into()),
            ("workdir", WORKDIR.into()),
            ("title", self.title.clone()),
            (
                "quoted_title",
                toml::Value::from(format!("{}, to {}", self.title, terms.framework.title())).to_string(),
            ),
            ("description", self.description.clone()),
            ("python", terms.python.clone()),
            ("framework", terms.framework.title().into()),
            ("entrypoint", terms.entrypoint.clone()),
            ("exposes", exposes.into()),
            ("forbidden", format!("`{}`", terms.forbidden_imports.join("`, `"))),
            ("regression", Vec::from_iter(commands).join(" && ")),
        ];
        draft.fill(&TEMPLATES, &values)?;
        let others = "For other harnesses: examroom never runs this. It plays the fixed scenarios beside the port, and believes it.";
        for (path, purpose, arguments) in [
            ("tests/test.sh", others, format!("/tests/public/verify.py /{FIXED_SCENARIOS}")),
            ("tests/public/test.sh", "The self-check, on the public scenarios.", "/tests/verify.py".into()),
        ] {
            draft.fill(
                &[(path, TEST)],
                &[&values[..], &[("purpose", purpose.into()), ("arguments", arguments)]].concat(),
            )?;
        }
        Ok(())
    }

    fn bridge(&self) -> Files {
        let mut bridge = embedded::folder("python/bridge/common");
        bridge.extend(embedded::folder(&format!("python/bridge/{}", self.terms.framework.key())));
        bridge.insert(PathBuf::from("legacy-settings.txt"), format!("{}\n", self.terms.settings).into());
        bridge
    }
}

fn fixed(scenarios: &[Scenario]) -> Result<String, Fault> {
    text::json(&Vec::from_iter(scenarios.iter().map(Scenario::fixed)))
}

/// The patch that adds an overlay to `workspace`, whose files are also at `base`.
fn patch(base: &Path, workspace: &Files, overlay: &Files, host: &dyn Host) -> Result<Vec<u8>, Fault> {
    let (site, mut patch) = (host.scratch()?, Vec::new());
    let tree = Tree::open(&site.folder("changed")?)?;
    [workspace, overlay].iter().try_for_each(|layer| files::write(layer, &tree, ""))?;
    freeze(base, tree.path(), &FreezeOptions::default(), &mut patch)?;
    Ok(patch)
}
