//! Writes out the draft of a policy.

use super::survey::Project;

/// The releases with long-term support. Each also compiles for the levels just below it.
const JDKS: [u8; 5] = [8, 11, 17, 21, 25];

const HEADER: &str = "\
# A draft by `examroom init`. It applies only when named: examroom run --policy FILE -- COMMAND
version = 1
";

const LIMITS: &str = r#"
[limits]
memory = "8GiB"
processes = 4096
disk = "20GiB"
output = "256MB"
time = "2h"
"#;

const DOWNLOADS: &str = r#"
# To download from anywhere else, or Gradle by its wrapper, allow each host. `examroom audit` shows what a run was refused.
# [[network.allow]]
# host = "packages.example.test"
# methods = ["GET", "HEAD"]
"#;

pub(super) fn draft(project: &Project) -> String {
    let mut text = HEADER.to_owned();
    if project.presets.is_empty() {
        text +=
            "\n# No build file was found. The presets are go, java, node, python and rust.\nextends = []\n";
    } else {
        text += "\n# Your own toolchains, read-only, and the registries that they are configured for.\n";
        text += &format!("extends = [{}]\n", list(&project.presets));
    }
    let jdk = project.java_level.and_then(|level| JDKS.into_iter().find(|&jdk| jdk >= level));
    let gradle = (project.uses_gradle && !project.has_gradle_wrapper).then(|| "gradle".to_owned());
    let toolchains: Vec<_> = jdk.map(|jdk| format!("jdk-{jdk}")).into_iter().chain(gradle).collect();
    if !toolchains.is_empty() {
        text += &format!("# What the build files ask for.\ntoolchains = [{}]\n", list(toolchains));
    }
    if !project.secrets.is_empty() {
        text += "\n[filesystem]\n# These look like secrets. Take out any that the build needs.\nhide = [\n";
        text.extend(project.secrets.iter().map(|path| format!("    {},\n", quoted(path))));
        text += "]\n";
    }
    text += LIMITS;
    for url in &project.repositories {
        text += "\n# The project names this repository. Uncomment it only if you trust it.\n";
        text += &format!("# [[network.registry]]\n# kind = \"maven\"\n# url = {}\n", quoted(url));
    }
    for url in &project.downloads {
        text += &format!("\n# The project names the index {}.\n", quoted(url));
        text += "# If you trust it, pass that URL to --allow, or allow its host as below.\n";
    }
    if project.uses_gradle || project.presets.iter().any(|preset| *preset != "java") {
        text += DOWNLOADS;
    }
    text
}

fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    items.into_iter().map(|item| quoted(item.as_ref())).collect::<Vec<_>>().join(", ")
}

/// For printable text, a JSON string is a TOML string, and stays on one line.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
