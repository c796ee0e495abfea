//! Ordinary tools work in a room unconfigured, with their certificate checks on and their default caches.

use serde_json::json;

use crate::kit::{Desk, Origin, Reply, assert_has, names};

const HOST: &str = "packages.test";
const POM: &str = "<modelVersion>4.0.0</modelVersion><packaging>pom</packaging>";
const PARENT: &str = "<groupId>test.acme</groupId><artifactId>parent</artifactId><version>1.0</version>";
const PARENT_PATH: &str = "/maven2/test/acme/parent/1.0/parent-1.0.pom";

/// A desk whose folder `site/` is served at `https://packages.test`.
fn serving(desk: Desk) -> (Desk, Origin) {
    let desk = desk.with_authority();
    desk.write("site/hello", "hello from the origin");
    let origin = desk.https(HOST, Reply::files(desk.path("site")));
    (desk.with_policy(&origin.rule(HOST)), origin)
}

fn with_tools(tools: &[&str]) -> (Desk, Origin) {
    serving(Desk::new().with_tools(tools))
}

/// As [`serving`], but the rule is a Maven registry's, and the repository has one POM.
fn with_repository(desk: Desk, toolchains: &str) -> (Desk, Origin) {
    let desk = desk.with_toolchains();
    // A toolchain must be installed while the public roots are still trusted.
    desk.room(&["--policy", &desk.policy(&format!("toolchains = {toolchains}"))], "true").ok();
    let desk = desk.with_authority();
    desk.write(&format!("site{PARENT_PATH}"), format!("<project>{POM}{PARENT}</project>"));
    let origin = desk.https(HOST, Reply::files(desk.path("site")));
    let rule = origin.registry(&format!("https://{HOST}/maven2"));
    (desk.with_policy(&format!("toolchains = {toolchains}\n{rule}")), origin)
}

#[track_caller]
fn assert_fetched(desk: &Desk, path: &str) {
    let fetch = json!({"kind": "http", "scheme": "https", "host": HOST, "path": path, "status": 200});
    desk.latest().assert_logged(fetch);
}

/// Runs a build that must fill `cache` in the room's home, and nothing in the user's or in the patch.
#[track_caller]
fn assert_builds(desk: &Desk, script: &str, cache: &str, changed: &[&str]) {
    let script = format!("{script}\ntest -n \"$(find ~/{cache} -type f)\"");
    desk.room(&[], &script).ok().prints("built with tiny");
    assert_eq!(desk.latest().changed(), changed);
    assert_eq!(names(desk.path("home")), [".cache", ".local"]);
    assert_eq!(names(desk.path("home/.cache")), ["examroom"]);
}

#[test]
fn a3_maven_fetches_with_no_change_to_the_project() {
    let (desk, _origin) = with_repository(Desk::new(), "['jdk-17', 'maven']");
    let pom = format!("<project>{POM}<parent>{PARENT}</parent><artifactId>child</artifactId></project>");
    desk.write("project/pom.xml", pom);
    desk.room(&[], "mvn --batch-mode validate").ok().prints("BUILD SUCCESS");
    desk.latest().assert_logged(json!({
        "kind": "http", "status": 200, "package": "test.acme:parent", "package_version": "1.0",
    }));
    assert_eq!(desk.latest().patch(), "");
}

#[test]
fn a3_the_gradle_wrapper_fetches_gradle_and_then_a_dependency() {
    let (desk, origin) = with_repository(Desk::new().with_tools(&["gradle", "python"]), "['jdk-17']");
    let desk = desk.with_policy(&(origin.rule(HOST) + "paths = ['/gradle.zip']"));
    desk.write("project/settings.gradle", "");
    desk.write("project/.gitignore", ".gradle/\nbuild/\n");
    desk.write("pack-gradle.py", include_str!("fixtures/pack-gradle.py"));
    desk.host("python ../pack-gradle.py ../site/gradle.zip").ok();
    let url = format!("https://{HOST}/gradle.zip");
    desk.room(&[], &format!("gradle --no-daemon wrapper --no-validate-url --gradle-distribution-url {url}"))
        .ok();
    desk.examroom(&["apply"]).ok();
    let build = format!(
        "repositories {{ maven {{ url = 'https://{HOST}/maven2' }} }}
         configurations {{ wanted }}
         dependencies {{ wanted 'test.acme:parent:1.0@pom' }}
         println configurations.wanted.singleFile.text"
    );
    desk.write("project/build.gradle", build);

    desk.room(&[], "./gradlew --no-daemon help").ok().prints(PARENT);
    assert_fetched(&desk, "/gradle.zip");
    assert_fetched(&desk, PARENT_PATH);
    assert_eq!(desk.latest().patch(), "");
}

#[test]
fn a3_a9_bare_java_clients_verify_and_fetch() {
    for jdk in ["['jdk-8']", "['jdk-17']"] {
        let (desk, _origin) = with_repository(Desk::new(), jdk);
        let source = "class Get { public static void main(String[] url) throws Exception {
            System.out.println(new java.util.Scanner(new java.net.URL(url[0]).openStream()).nextLine());
        } }";
        desk.write("project/Get.java", source);
        let script =
            format!("javac Get.java; env -i \"$JAVA_HOME/bin/java\" Get https://{HOST}{PARENT_PATH}");
        desk.room(&[], &script).ok().prints(PARENT);
        assert_fetched(&desk, PARENT_PATH);
    }
}

#[test]
fn a4_a9_nodes_fetch_is_captured_with_no_proxy_variable() {
    let (desk, _origin) = with_tools(&["npm"]);
    let script = "for (const url of process.argv.slice(2)) {
        const reply = await fetch(url);
        console.log(reply.status, await reply.text());
    }";
    desk.write("project/get.mjs", script);
    let script = format!(
        "if env | grep -i _proxy=; then exit 9; fi; node get.mjs https://{HOST}/hello https://denied.test/fix"
    );
    desk.room(&[], &script).ok().prints("200 hello from the origin").prints("403 Refused by examroom");
    assert_fetched(&desk, "/hello");
    desk.latest()
        .assert_logged(json!({"kind": "http", "decision": "deny", "host": "denied.test", "path": "/fix"}));
}

#[test]
fn a9_python_verifies_strictly() {
    let (desk, _origin) = with_tools(&["python"]);
    let script = format!(
        "import ssl, urllib.request
context = ssl.create_default_context()
assert context.verify_flags & ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen('https://{HOST}/hello', context=context).read())"
    );
    desk.write("project/get.py", script);
    desk.room(&[], "python get.py").ok().prints("hello from the origin");
    desk.room(&[], "SSL_CERT_FILE=/dev/null python get.py").exits(1).complains("CERTIFICATE_VERIFY_FAILED");
}

#[test]
fn a9_openssl_verifies_strictly() {
    let (desk, _origin) = with_tools(&["openssl"]);
    let connect = format!(
        "openssl s_client -connect {HOST}:443 -x509_strict -purpose sslserver -auth_level 2 -verify_return_error"
    );
    desk.room(&[], &format!("{connect} -verify_hostname {HOST}")).ok().prints("Verification: OK");
    desk.room(&[], &format!("{connect} -verify_hostname other.test")).exits(1).complains("mismatch");
}

#[test]
fn a9_git_clones_over_https() {
    let (desk, _origin) = with_tools(&[]);
    desk.host(
        "git init -q ../source; cd ../source; echo cloned > file; git add .; git commit -qm one
         git clone -q --bare . ../site/tiny.git; git -C ../site/tiny.git update-server-info",
    )
    .ok();
    desk.room(&[], &format!("git clone https://{HOST}/tiny.git ~/tiny; cat ~/tiny/file"))
        .ok()
        .prints("cloned");
    assert_fetched(&desk, "/tiny.git/info/refs");
}

/// Serves the source of a package that builds with nothing but Python.
fn publish_python_package(desk: &Desk) {
    let project = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n";
    desk.write("tiny-1.0/pyproject.toml", project);
    desk.write("tiny-1.0/backend.py", include_str!("fixtures/backend.py"));
    desk.write(
        "site/simple/tiny/index.html",
        "<!DOCTYPE html><a href='/tiny-1.0.tar.gz'>tiny-1.0.tar.gz</a>",
    );
    desk.host("cd ..; tar czf site/tiny-1.0.tar.gz tiny-1.0").ok();
}

#[test]
fn a6_a9_pip_builds_and_installs() {
    let (desk, _origin) = with_tools(&["python"]);
    publish_python_package(&desk);
    let script = format!(
        "python -m venv ~/venv; . ~/venv/bin/activate
         pip install --disable-pip-version-check --index-url https://{HOST}/simple tiny; python -m tiny"
    );
    assert_builds(&desk, &script, ".cache/pip", &[]);
    assert_fetched(&desk, "/tiny-1.0.tar.gz");
}

#[test]
fn a6_a9_uv_builds_and_installs() {
    let (desk, _origin) = with_tools(&["python", "uv"]);
    publish_python_package(&desk);
    desk.write("project/.gitignore", ".venv/\n");
    let script =
        format!("uv venv; uv pip install --index-url https://{HOST}/simple tiny; .venv/bin/python -m tiny");
    assert_builds(&desk, &script, ".cache/uv", &[]);
    assert_fetched(&desk, "/tiny-1.0.tar.gz");
}

#[test]
fn a6_a9_go_downloads_and_builds() {
    let (desk, _origin) = with_tools(&["go", "python"]);
    let (module, served) = ("module acme.test/tiny\n", "site/acme.test/tiny/@v/v1.0.0");
    desk.write(&format!("{served}.mod"), module);
    desk.write(&format!("{served}.info"), r#"{"Version": "v1.0.0"}"#);
    desk.write("acme.test/tiny@v1.0.0/go.mod", module);
    desk.write("acme.test/tiny@v1.0.0/tiny.go", "package tiny\nconst Text = \"built with tiny\"\n");
    let pack = "import sys, zipfile; list(map(zipfile.ZipFile(sys.argv[1], 'w').write, sys.argv[2:]))";
    desk.host(&format!("cd ..; python -c \"{pack}\" {served}.zip acme.test/*/*")).ok();
    desk.write("project/go.mod", "module app\n\ngo 1.16\n\nrequire acme.test/tiny v1.0.0\n");
    desk.write(
        "project/main.go",
        "package main\nimport \"acme.test/tiny\"\nfunc main() { println(tiny.Text) }\n",
    );

    let script = format!(
        "export GOPROXY=https://{HOST} GOSUMDB=off; go mod download all; go run . 2>&1; test -d ~/.cache/go-build"
    );
    assert_builds(&desk, &script, "go/pkg/mod", &["go.sum"]);
    assert_fetched(&desk, "/acme.test/tiny/@v/v1.0.0.zip");
    // Go makes its module cache read-only.
    assert_eq!(names(desk.path("home/.cache/examroom/rooms")), [""; 0]);
}

#[test]
fn a6_npm_installs() {
    let (desk, _origin) = with_tools(&["npm"]);
    desk.write("package/package.json", r#"{"name": "tiny", "version": "1.0.0"}"#);
    desk.write("package/index.js", "console.log('built with tiny')");
    desk.host("cd ..; tar czf site/tiny.tgz package").ok();
    let manifest = json!({"dependencies": {"tiny": format!("https://{HOST}/tiny.tgz")}});
    desk.write("project/package.json", manifest.to_string());
    desk.write("project/.gitignore", "node_modules/\n");

    let script = format!("npm install --registry https://{HOST} --no-audit; node -e 'require(\"tiny\")'");
    assert_builds(&desk, &script, ".npm", &["package-lock.json"]);
    assert_fetched(&desk, "/tiny.tgz");
}

#[test]
fn a6_a7_cargo_builds_two_crates_and_a_download() {
    let (desk, _origin) = with_tools(&["rust"]);
    let package = |name: &str| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    desk.write("tiny-1.0.0/Cargo.toml", package("tiny"));
    desk.write("tiny-1.0.0/src/lib.rs", "pub const TEXT: &str = \"built with tiny\";");
    let sum = desk.host("cd ..; tar czf site/tiny.crate tiny-1.0.0; sha256sum site/tiny.crate").ok().stdout;
    let entry = json!({"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sum[..64]});
    desk.write("site/ti/ny/tiny", entry.to_string());
    desk.write("site/config.json", json!({"dl": format!("https://{HOST}/{{crate}}.crate")}).to_string());
    for (name, text) in [
        (".cargo/config.toml", format!("registries.acme.index = 'sparse+https://{HOST}/'")),
        (".gitignore", "target/".into()),
        ("Cargo.toml", package("app") + "[dependencies]\nmiddle.path = 'middle'"),
        ("src/main.rs", "fn main() { println!(\"{}\", middle::TEXT) }".into()),
        (
            "middle/Cargo.toml",
            package("middle") + "[dependencies]\ntiny = { version = '1', registry = 'acme' }",
        ),
        ("middle/src/lib.rs", "pub use tiny::TEXT;".into()),
    ] {
        desk.write(&format!("project/{name}"), text);
    }

    assert_builds(&desk, "cargo run", ".cargo/registry", &["Cargo.lock"]);
    assert_fetched(&desk, "/tiny.crate");
    assert_has(&desk.latest().patch(), &sum[..64]);
}
