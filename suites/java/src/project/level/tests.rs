use examroom_suite::{Downloader, FaultKind};

use super::*;

struct Given<'a>(&'a [(&'a str, String)]);

impl Files for Given<'_> {
    fn read(&mut self, path: &str) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self.0.iter().find(|(own, _)| *own == path).map(|(_, text)| text.clone().into_bytes()))
    }
}

impl Downloader for Given<'_> {
    fn registries(&self, _: &str) -> Vec<String> {
        vec!["registry".into()]
    }

    fn get(&self, url: &str) -> Result<Result<Vec<u8>, String>, Fault> {
        match url.contains("down") {
            true => Err(Fault::new(FaultKind::RegistryUnavailable, "down")),
            false => Ok(Given(self.0).read(url)?.ok_or(String::new())),
        }
    }

    fn post(&self, _: &str, _: Vec<u8>) -> Result<Result<Vec<u8>, String>, Fault> {
        Ok(Err("a registry takes no upload".into()))
    }
}

fn read(files: &[(&str, String)]) -> Result<Levels, Fault> {
    LevelReader::new(&Parents::new(&Given(files))).read(&mut Given(files))
}

fn levels(files: &[(&str, String)]) -> Vec<u16> {
    read(files).unwrap().of_modules.into_iter().collect()
}

fn pom(parts: &[&str]) -> String {
    format!("<project>{}</project>", parts.concat())
}

fn property(name: &str, value: &str) -> String {
    format!("<properties><{name}>{value}</{name}></properties>")
}

fn plugin(name: &str, inside: &str) -> String {
    format!(
        "<build><plugins><plugin><artifactId>maven-{name}-plugin</artifactId>{inside}</plugin></plugins></build>"
    )
}

fn parent(coordinates: &str) -> String {
    let [group, artifact, version] = Vec::from_iter(coordinates.split(':'))[..] else { panic!() };
    format!(
        "<parent><groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version></parent>"
    )
}

#[test]
fn one_pom_is_read_as_its_build_would() {
    let (old, release) = (
        property("maven.compiler.target", "1.8"),
        "<configuration><release>${own}</release></configuration>",
    );
    let profile = |activation: &str| {
        let inside = property("maven.compiler.target", "17");
        format!("<profiles><profile><activation>{activation}</activation>{inside}</profile></profiles>")
    };
    let execution = |id: &str| {
        let inside = "<configuration><release>11</release></configuration>";
        plugin("compiler", &format!("<executions><execution><id>{id}</id>{inside}</execution></executions>"))
    };
    let cases: [(&[&str], &[u16]); 14] = [
        (&[&old], &[8]),
        (&[&property("maven.compiler.release", "25")], &[25]),
        (&[&old, &property("own", "${deep}"), &property("deep", "17"), &plugin("compiler", release)], &[17]),
        (&[&old, &property("own", "${own}"), &plugin("compiler", release)], &[8]),
        (&[&old, &property("own", "17"), &plugin("javadoc", release)], &[8]),
        (&[&old, "<!--", &property("maven.compiler.release", "17"), "-->"], &[8]),
        (&[&old, &property("java.version", "17")], &[8]),
        (&[&property("java.version", "17")], &[17]),
        (&[&old, &profile("<activeByDefault>true</activeByDefault>")], &[17]),
        (&[&old, &profile("<jdk>[21,)</jdk>")], &[8]),
        (&[&old, &profile("<jdk>[9,)</jdk>")], &[17]),
        (&[&profile("<jdk>(,9)</jdk>")], &[]),
        (&[&old, &execution("default-compile")], &[11]),
        (&[&old, &execution("module-info")], &[8]),
    ];
    for (parts, expected) in cases {
        assert_eq!(levels(&[("pom.xml", pom(parts))]), expected, "{parts:?}");
    }
    let config = (".mvn/maven.config", "-B\n-Dmaven.compiler.target=17\n".into());
    assert_eq!(levels(&[("pom.xml", pom(&[&old])), config]), [17]);
}

#[test]
fn modules_count_and_samples_do_not() {
    let modules = "<artifactId>top</artifactId><packaging>pom</packaging>
        <modules><module>a</module><module>b/</module><module>.</module><module>../out</module></modules>";
    let child = |more: &str| pom(&[&parent("g:top:1"), more]);
    let files = [
        ("pom.xml", pom(&[modules, &property("maven.compiler.release", "11")])),
        ("a/pom.xml", child("")),
        ("b/pom.xml", child(&property("maven.compiler.release", "17"))),
        ("sample/pom.xml", child(&property("maven.compiler.release", "6"))),
    ];
    assert_eq!(levels(&files), [11, 17]);
}

#[test]
fn parents_come_from_the_registry_and_an_outage_is_no_answer() {
    let repository = "<repositories><repository><url>https://${host}/all/</url></repository></repositories>";
    let remote =
        pom(&[&property("maven.compiler.release", "${level}"), &property("level", "17"), repository]);
    let of = |coordinates: &str, more: &str| {
        read(&[
            ("pom.xml", pom(&[&parent(coordinates), more])),
            ("registry/a/b/top/2/top-2.pom", remote.clone()),
        ])
    };
    assert_eq!(of("a.b:top:2", "").unwrap().least(), Some(17));
    assert_eq!(of("a.b:top:2-SNAPSHOT", &property("level", "11")).unwrap().least(), Some(11));
    assert!(
        of("a.b:top:2", &property("host", "x.test")).unwrap().repositories.contains("https://x.test/all")
    );
    assert_eq!(of("a.b:top:3", "").unwrap().trouble.unwrap(), "no registry has the parent a.b:top:3");
    let overruled = plugin("compiler", "<configuration><target>17</target></configuration>");
    assert_eq!(of("org.jenkins-ci.plugins:plugin:4.88", &overruled).unwrap().least(), Some(11));
    assert_eq!(of("a.b:down:2", "").unwrap_err().kind, FaultKind::RegistryUnavailable);
    assert!(
        read(&[("pom.xml", "<project>".into())]).unwrap().trouble.unwrap().contains("pom.xml does not parse")
    );
}

#[test]
fn gradle_builds_are_read_in_their_usual_forms() {
    let cases = [
        ("sourceCompatibility = 1.8 // targetCompatibility = 17", 8),
        ("sourceCompatibility '11'", 11),
        ("java { targetCompatibility = JavaVersion.VERSION_1_8 }", 8),
        ("java { toolchain { languageVersion.set(JavaLanguageVersion.of(17)) } }", 17),
        ("kotlin { jvmToolchain(21) }\ntasks.compileJava { options.release = 17 }", 17),
        ("sourceCompatibility = JavaVersion.toVersion(level)", 17),
        ("sourceCompatibility = \"${level}\"", 17),
    ];
    for (script, expected) in cases {
        let files = [("build.gradle.kts", script.into()), ("gradle.properties", "level=17".into())];
        assert_eq!(levels(&files), [expected], "{script}");
    }
    let settings = ("settings.gradle", "include 'a',\n ':b:c'".into());
    assert_eq!(levels(&[settings, ("b/c/build.gradle", "sourceCompatibility = 17".into())]), [17]);
}
