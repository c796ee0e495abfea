//! The suite's own tasks, put together from `apps/`.
//!
//! A project is `shared/source` and then an application's `source`. Its reference is `common` and then the
//! framework's folder, first of `shared` and then of the application.

use std::collections::BTreeMap;
use std::path::PathBuf;

use examroom_suite::Fault;
use serde::Deserialize;

use super::blueprint::Blueprint;
use crate::contract::{Framework, PYTHON, Terms};
use crate::files::Files;
use crate::{embedded, scenario};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct App {
    title: String,
    description: String,
    django_app: String,
    routes: u32,
    /// Its number in each lane that it is in.
    tasks: BTreeMap<Framework, u32>,
}

/// A small mistake to plant in a reference.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Slip {
    name: String,
    lane: Framework,
    file: PathBuf,
    find: String,
    replace: String,
}

/// Each task's lane and routes, by its id.
pub(crate) fn weights() -> Result<BTreeMap<String, (Framework, u32)>, Fault> {
    Ok(blueprints()?
        .into_iter()
        .map(|Blueprint { terms, .. }| (terms.id, (terms.framework, terms.routes)))
        .collect())
}

pub(super) fn blueprints() -> Result<Vec<Blueprint>, Fault> {
    let mut all = Vec::new();
    for folder in embedded::paths().filter_map(|path| path.strip_suffix("/app.toml")) {
        let broken = |why| Fault::host(format_args!("the built-in {folder} is broken: {why}"));
        let app: App = toml::from_str(embedded::text(&format!("{folder}/app.toml")))
            .map_err(|why| broken(why.to_string()))?;
        for (framework, number) in &app.tasks {
            all.push(app.blueprint(folder, *framework, *number).map_err(broken)?);
        }
    }
    all.sort_by(|a, b| a.terms.id.cmp(&b.terms.id));
    Ok(all)
}

impl App {
    fn blueprint(&self, folder: &str, framework: Framework, number: u32) -> Result<Blueprint, String> {
        let text = |name: &str| embedded::text(&format!("{folder}/{name}"));
        let layers = |names: &[&str]| -> Files {
            let each = ["apps/shared", folder]
                .into_iter()
                .flat_map(|top| names.iter().map(move |name| format!("{top}/{name}")));
            each.flat_map(|layer| embedded::folder(&layer)).collect()
        };
        let (public, reference) =
            (scenario::parse(text("public.json"))?, layers(&["common", framework.key()]));
        let scenarios = [public.clone(), scenario::parse(text("hidden.json"))?].concat();
        scenario::check(&scenarios)?;
        let slips: Vec<Slip> = serde_json::from_str(text("faults.json")).map_err(|why| why.to_string())?;
        let planted = slips.iter().filter(|slip| slip.lane == framework).map(|slip| slip.plant(&reference));
        let mut terms =
            Terms::new(&format!("{}-{number:03}", framework.lane()), framework, "config.settings");
        terms.routes = self.routes;
        terms.regression = vec![[PYTHON, "manage.py", "test", &self.django_app].map(Into::into).into()];
        Ok(Blueprint {
            terms,
            title: self.title.clone(),
            description: self.description.clone(),
            source: layers(&["source"]),
            requirements: embedded::text("python/requirements.txt").into(),
            seed: Some(text("seed.py").into()),
            public,
            scenarios,
            controls: planted.collect::<Result<_, _>>()?,
            reference: Some(reference),
        })
    }
}

impl Slip {
    fn plant(&self, reference: &Files) -> Result<(String, Files), String> {
        let text = reference.get(&self.file).map(|bytes| String::from_utf8_lossy(bytes));
        let text = text.filter(|text| text.matches(&self.find).count() == 1);
        let text = text
            .ok_or_else(|| format!("the fault {} must match once in {}", self.name, self.file.display()))?;
        let mut faulty = reference.clone();
        faulty.insert(self.file.clone(), text.replace(&self.find, &self.replace).into());
        Ok((format!("fault-{}", self.name), faulty))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::files;
    use crate::scenario::Scenario;

    #[test]
    fn seventeen_tasks_on_fourteen_projects_each_have_hidden_scenarios_variations_and_faults() {
        let all = blueprints().unwrap();
        let ids = |lane, count| (1..=count).map(move |number| format!("drf-{lane}-{number:03}"));
        assert!(all.iter().map(|task| task.terms.id.clone()).eq(ids("fastapi", 11).chain(ids("flask", 6))));
        assert_eq!(BTreeSet::from_iter(all.iter().map(|task| files::digest(&task.source))).len(), 14);
        for Blueprint { terms, public, scenarios, controls, source, reference, .. } in all {
            assert!(public.len() < scenarios.len() && controls.len() >= 3, "{}", terms.id);
            assert!(Scenario::expand(&scenarios, 1, 0).len() > scenarios.len(), "{}", terms.id);
            assert!(reference.unwrap().keys().all(|path| !source.contains_key(path)), "{}", terms.id);
            terms.check().unwrap();
        }
    }
}
