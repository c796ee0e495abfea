//! How many of PIT's mutants a project's tests kill.

use std::path::{Path, PathBuf};
use std::time::Duration;

use examroom_suite::{Bench, Fault};
use quick_xml::Reader;
use quick_xml::events::Event;

use crate::build::Maven;
use crate::project::xml::{Element, splice};
use crate::project::{self, Pom, has_extension, is_under};
use crate::requirements::Scope;
use crate::source::Outline;

/// It runs on JDK 8 too.
const VERSION: &str = "1.15.8";
const FOR_JUPITER: &str = "<dependencies><dependency><groupId>org.pitest</groupId>\
    <artifactId>pitest-junit5-plugin</artifactId><version>1.2.1</version></dependency></dependencies>";
const REPORTS: &str = "target/examroom-pit";
const TIME: Duration = Duration::from_secs(900);
const MAX_REPORT_BYTES: u64 = 128 << 20;

/// The bench must be untouched.
pub(super) fn killed(bench: &Bench, scope: &Scope, modules: &[PathBuf]) -> Result<Option<u64>, Fault> {
    let tree = bench.tree();
    let sources = project::files(tree, |path| has_extension(path, "java") && is_under(path, "src/test"))?;
    let uses_jupiter = |path: &Path| {
        let outline = Outline::read(tree, path).ok().flatten().unwrap_or_default();
        outline.imports.iter().any(|import| import.starts_with("org.junit.jupiter"))
    };
    for pom in project::poms(tree)? {
        let module = pom.path.parent().unwrap_or(&pom.path);
        let mut own = sources.iter().filter(|path| path.starts_with(module.join("src")));

        tree.write(&pom.path, &with_plugin(&pom, scope, own.any(|path| uses_jupiter(path))), false)?;
    }
    modules.iter().try_for_each(|module| tree.remove(&module.join("target")))?;
    let goal = format!("org.pitest:pitest-maven:{VERSION}:mutationCoverage");
    let run =
        Maven::new(&["-Djacoco.skip=true", "test-compile", &goal], Some(TIME)).run(bench, "mutation.log")?;
    if !run.ending.success() {
        return Ok(None);
    }
    let mut counts = Vec::new();
    for module in modules {
        let report = tree.read(&module.join(REPORTS).join("mutations.xml"), MAX_REPORT_BYTES).ok().flatten();
        counts.extend(report.map(|xml| detected(&String::from_utf8_lossy(&xml))));
    }
    Ok((!counts.is_empty()).then(|| counts.iter().sum()))
}

/// Our settings replace any that the project has. They go in its build, since one more active profile would switch
/// its default ones off.
fn with_plugin(pom: &Pom, scope: &Scope, uses_jupiter: bool) -> Vec<u8> {
    let list = |names: &mut dyn Iterator<Item = &String>| {
        String::from_iter(names.map(|name| format!("<p>{name}</p><p>{name}$*</p>")))
    };
    let (tests, classes) = (list(&mut scope.tests.iter()), list(&mut scope.classes.iter()));
    let inside = format!(
        "<groupId>org.pitest</groupId><artifactId>pitest-maven</artifactId><version>{VERSION}</version>\
         <inherited>false</inherited><configuration combine.self=\"override\"><targetTests>{tests}</targetTests>\
         <targetClasses>{classes}</targetClasses><outputFormats><p>XML</p></outputFormats>\
         <reportsDirectory>${{project.basedir}}/{REPORTS}</reportsDirectory><skipFailingTests>true</skipFailingTests>\
         <failWhenNoMutations>false</failWhenNoMutations></configuration>{}",
        if uses_jupiter { FOR_JUPITER } else { "" }
    );
    let plugins = pom.root.all("build/plugins/plugin");
    if let Some(own) = plugins.iter().find(|plugin| plugin.value("artifactId") == Some("pitest-maven")) {
        return splice(&pom.bytes, Vec::from_iter(own.content.clone().map(|range| (range, inside.into()))));
    }
    let mut missing = vec!["build", "plugins", "plugin"];
    let mut parent: &Element = &pom.root;
    while let Some(child) = parent.children.iter().find(|it| missing.len() > 1 && it.name == missing[0]) {
        (parent, _) = (child, missing.remove(0));
    }
    let text = missing.iter().rev().fold(inside, |inside, name| format!("<{name}>{inside}</{name}>"));
    splice(
        &pom.bytes,
        Vec::from_iter(parent.content.clone().map(|range| (range.end..range.end, text.into()))),
    )
}

fn detected(report: &str) -> u64 {
    let mut reader = Reader::from_str(report);
    let events = std::iter::from_fn(|| reader.read_event().ok().filter(|event| *event != Event::Eof));
    let is_detected = |event: &Event| match event {
        Event::Start(tag) => {
            tag.try_get_attribute("detected").ok().flatten().is_some_and(|it| it.value == "true")
        }
        _ => false,
    };
    events.filter(is_detected).count() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plugin_joins_whatever_build_a_pom_has() {
        let own = "<plugin><artifactId>pitest-maven</artifactId><configuration><skip>true</skip></configuration></plugin>";
        for build in [
            "",
            "<build></build>",
            "<build><plugins></plugins></build>",
            &format!("<build><plugins>{own}</plugins></build>"),
        ] {
            let bytes = format!("<project>{build}</project>").into_bytes();
            let pom = Pom { path: "pom.xml".into(), root: Element::parse(&bytes).unwrap(), bytes };
            let scope = Scope { tests: ["a.T".into()].into(), classes: ["a.C".into()].into() };
            let edited = Element::parse(&with_plugin(&pom, &scope, false)).unwrap();
            let [plugin] = edited.all("build/plugins/plugin")[..] else { panic!("{build}") };
            let settings =
                ["targetTests/p", "skip"].map(|name| plugin.value(&format!("configuration/{name}")));
            assert_eq!(settings, [Some("a.T"), None]);
        }
    }
}
