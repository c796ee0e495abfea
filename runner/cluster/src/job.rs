//! The Job of half a trial.

use std::path::PathBuf;

use examroom_grader::Fault;
use examroom_suite::given::{self, bad};
use k8s_openapi::api::batch::v1::Job;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::worker::{SHARED, WARDENS_VARIABLE, wardens};

pub(crate) const HARNESS: &str = "harness";
const USER: u32 = 10_001;
/// How long a deleted pod may hold finished work that no coordinator has fetched.
const GRACE_SECONDS: u32 = 3600;

/// What the pods are made of.
#[derive(Clone, Debug)]
pub struct Settings {
    /// By default that of the context.
    pub namespace: Option<String>,
    /// An image that has this examroom on its `PATH`.
    pub image: String,
    /// The Secrets whose keys an agent's harness gets as variables.
    pub secrets: Vec<String>,
    /// The same for a grader's.
    pub grader_secrets: Vec<String>,
    /// The processors that a pod requests.
    pub cpu: String,
    /// The memory that it requests.
    pub memory: String,
    /// How many rooms it can have at a time.
    pub rooms: u8,
    /// A file of additions.
    pub additions: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Additions {
    version: u32,
    /// For the pod's template.
    pod: Value,
    /// For each of its containers.
    container: Value,
}

impl Settings {
    pub(crate) fn check(&self) -> Result<(), Fault> {
        self.job("check", "check", &[]).map(drop)
    }

    pub(crate) fn job(&self, name: &str, purpose: &str, secrets: &[String]) -> Result<Job, Fault> {
        let additions = self.additions()?;
        let labels = json!({ "app.kubernetes.io/name": "examroom", "app.kubernetes.io/component": purpose });
        let container = |name: &str, words: &[&str], own: Value| {
            let mut container = json!({
                "name": name,
                "image": self.image,
                "command": ["examroom", "pod"],
                "args": words,
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "volumeMounts": [{ "name": "shared", "mountPath": SHARED }],
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "capabilities": { "drop": ["ALL"] },
                    "readOnlyRootFilesystem": true,
                },
            });
            [own, additions.container.clone()].into_iter().for_each(|more| add(&mut container, more));
            container
        };
        let variables = [
            (WARDENS_VARIABLE, wardens().display().to_string()),
            ("XDG_CACHE_HOME", format!("{SHARED}/cache")),
            ("XDG_STATE_HOME", "/tmp/state".into()),
            ("TMPDIR", format!("{SHARED}/tmp")),
        ];
        let harness = json!({
            "env": variables.map(|(name, value)| json!({ "name": name, "value": value })),
            "envFrom": Vec::from_iter(secrets.iter().map(|name| json!({ "secretRef": { "name": name } }))),
            "volumeMounts": [{ "name": "own", "mountPath": "/tmp" }],
            "resources": { "requests": { "cpu": "100m", "memory": "128Mi" } },
        });
        // The first free warden is used, and a quota wants a request of every container.
        let rooms = (1..=self.rooms).map(|number| {
            let (cpu, memory) = if number == 1 { (&*self.cpu, &*self.memory) } else { ("10m", "16Mi") };
            let name = format!("room-{number}");
            container(
                &name,
                &["warden", &name],
                json!({ "resources": { "requests": { "cpu": cpu, "memory": memory } } }),
            )
        });
        let mut template = json!({
            "metadata": { "labels": labels },
            "spec": {
                "containers": Vec::from_iter(rooms.chain([container(HARNESS, &["work"], harness)])),
                "volumes": [{ "name": "shared", "emptyDir": {} }, { "name": "own", "emptyDir": {} }],
                "securityContext": { "runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER },
                "terminationGracePeriodSeconds": GRACE_SECONDS,
                "enableServiceLinks": false,
            },
        });
        add(&mut template, additions.pod);
        add(
            &mut template["spec"],
            json!({ "restartPolicy": "Never", "automountServiceAccountToken": false }),
        );
        // The coordinator decides what is tried again, since it knows what has been paid for.
        let spec =
            json!({ "backoffLimit": 0, "ttlSecondsAfterFinished": GRACE_SECONDS, "template": template });
        let job = json!({ "metadata": { "name": name, "labels": labels }, "spec": spec });
        let typed: Job = serde_json::from_value(job.clone())
            .map_err(|error| Fault::input(format_args!("--pod-additions does not fit a pod: {error}")))?;
        match dropped(&job["spec"]["template"], &json!(typed)["spec"]["template"]) {
            Some(key) => Err(Fault::input(format_args!("--pod-additions: a pod has no `{key}`; correct it"))),
            None => Ok(typed),
        }
    }

    fn additions(&self) -> Result<Additions, Fault> {
        let Some(path) = &self.additions else { return Ok(Additions::default()) };
        let additions: Additions = given::read_toml(path)?;
        match (
            additions.version,
            [&additions.pod, &additions.container].iter().all(|it| it.is_object() || it.is_null()),
        ) {
            (1, true) => Ok(additions),
            (1, false) => Err(bad(path, "`pod` and `container` must be tables")),
            _ => Err(bad(path, "this examroom reads only `version = 1`")),
        }
    }
}

/// Tables merge, lists grow, and anything else is replaced.
fn add(to: &mut Value, more: Value) {
    match (to, more) {
        (_, Value::Null) => {}
        (Value::Object(to), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| add(to.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(to), Value::Array(more)) => to.extend(more),
        (to, more) => *to = more,
    }
}

/// A key that was given, and that reading it as a pod has lost.
fn dropped(given: &Value, kept: &Value) -> Option<String> {
    match given {
        Value::Object(fields) => fields.iter().find_map(|(key, value)| match kept.get(key) {
            Some(kept) => dropped(value, kept),
            None => Some(key.clone()),
        }),
        Value::Array(items) => items.iter().enumerate().find_map(|(at, item)| dropped(item, &kept[at])),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(additions: &str) -> Result<Value, Fault> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("version = 1\n{additions}")).unwrap();
        let (image, cpu, memory, additions) =
            ("image".into(), "2".into(), "1Gi".into(), Some(file.path().into()));
        let (secrets, grader_secrets) = Default::default();
        let settings =
            Settings { namespace: None, image, secrets, grader_secrets, cpu, memory, rooms: 2, additions };
        settings
            .job("name", "agent", &["keys".into()])
            .map(|job| json!(job)["spec"]["template"]["spec"].take())
    }

    #[test]
    fn only_the_harness_has_the_keys_and_no_addition_brings_a_token() {
        let pod = pod("pod.spec = { automountServiceAccountToken = true, nodeSelector.pool = 'a' }\n\
                       container.volumeMounts = [{ name = 'tools', mountPath = '/opt' }]")
        .unwrap();
        assert_eq!(
            (&pod["automountServiceAccountToken"], &pod["nodeSelector"]["pool"]),
            (&json!(false), &json!("a"))
        );
        let seen = pod["containers"].as_array().unwrap().iter().map(|it| {
            let mounts =
                Vec::from_iter(it["volumeMounts"].as_array().unwrap().iter().map(|mount| &mount["name"]));
            json!([
                it["name"],
                it["envFrom"][0]["secretRef"]["name"],
                mounts,
                it["resources"]["requests"]["cpu"]
            ])
        });
        let expected = json!([
            ["room-1", null, ["shared", "tools"], "2"],
            ["room-2", null, ["shared", "tools"], "10m"],
            ["harness", "keys", ["shared", "own", "tools"], "100m"],
        ]);
        assert_eq!(Value::from_iter(seen), expected);
    }

    #[test]
    fn an_addition_that_a_pod_cannot_have_is_named() {
        for (additions, cause) in [
            ("pod.spec.nodeSelecter.a = 'b'", "`nodeSelecter`"),
            ("container.args = 1", "does not fit"),
            ("pod = 1", "tables"),
        ] {
            assert!(pod(additions).unwrap_err().message.contains(cause), "{additions}");
        }
    }
}
