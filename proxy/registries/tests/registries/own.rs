use std::path::{Path, PathBuf};

use examroom_policies::RegistryKind::{self, Apt, Cargo, Conda, Go, Maven, Npm, Pypi};
use examroom_registries::{Project, is_build_folder, own_packages};

/// Each package of one kind, as `name version`.
fn found(kind: RegistryKind, tree: &[(&str, &str)]) -> Vec<String> {
    let is_listed = |path: &PathBuf| path.ancestors().skip(1).all(is_build_folder);
    let files = Vec::from_iter(tree.iter().map(|(path, _)| PathBuf::from(path)).filter(is_listed));
    let read =
        |path: &Path| tree.iter().find(|(own, _)| Path::new(own) == path).map(|(_, text)| (*text).to_owned());
    let packages =
        own_packages(&Project { files: &files, read: &read }).into_iter().filter(|own| own.kind == kind);
    packages.map(|own| format!("{} {}", own.name, own.version.as_deref().unwrap_or("?"))).collect()
}

#[test]
fn a_pom_inherits_and_resolves_its_coordinates_and_leads_to_its_modules() {
    let parent =
        "<parent><groupId>g</groupId><artifactId>top</artifactId><version>${revision}</version></parent>";
    let root = "<project xmlns='x'><groupId>g</groupId><artifactId>top</artifactId><version>${revision}</version>\
                <properties><revision>2-SNAPSHOT</revision></properties><modules><module>test</module></modules>\
                <dependencies><dependency><artifactId>other</artifactId></dependency></dependencies></project>";
    let module = |rest: &str| format!("<project>{parent}{rest}</project>");
    let tree = [
        ("pom.xml", root),
        ("test/pom.xml", &module("<artifactId>kit</artifactId>")),
        ("loop/pom.xml", &module("<artifactId>loop</artifactId><version>${project.version}</version>")),
        ("src/it/one/pom.xml", &module("<artifactId>made-up</artifactId>")),
        ("broken/pom.xml", "<project>"),
    ];
    assert_eq!(found(Maven, &tree), ["g:loop ?", "g:top 2-SNAPSHOT", "g:kit 2-SNAPSHOT"]);
    let gradle = [
        ("gradle.properties", "group=g\nversion = 1.2"),
        ("settings.gradle", "rootProject.name = 'top'"),
        ("core/build.gradle", ""),
    ];
    assert_eq!(found(Maven, &gradle), ["g:core 1.2", "g:top 1.2"]);
}

#[test]
fn a_python_version_is_read_where_it_is_written_and_never_computed() {
    let dynamic = ("pyproject.toml", "[project]\nname = 'My.Lib'\ndynamic = ['version']");
    for (tree, expected) in [
        (&[("pyproject.toml", "[tool.poetry]\nname = 'a'\nversion = '1.0'")][..], "a 1.0"),
        (&[dynamic, ("src/my_lib/__init__.py", "__version__: str = \"2.0\"")], "My.Lib 2.0"),
        (&[dynamic, ("PKG-INFO", "Metadata-Version: 2.1\nVersion: 3.0\n")], "My.Lib 3.0"),
        (&[dynamic], "My.Lib ?"),
        (
            &[
                ("setup.cfg", "[metadata]\nname = a\nversion = attr: a.__version__"),
                ("a.py", "__version__ = '4'"),
            ],
            "a 4",
        ),
        (
            &[("setup.py", "NAME = 'a'\nsetup(\n    name=NAME,\n    author_name='b', version = '5.0')")],
            "a 5.0",
        ),
    ] {
        assert_eq!(found(Pypi, tree), [expected]);
    }
    let tree = [("pyproject.toml", "project = { name = 'a_b', version = '1.0' }")];
    assert_eq!(found(Conda, &tree), ["a-b 1.0", "python-a-b 1.0", "a_b 1.0"]);
    assert_eq!(found(Apt, &tree)[0], "python3-a-b 1.0");
}

#[test]
fn workspaces_count_and_what_is_private_or_vendored_does_not() {
    let tree = [
        ("package.json", r#"{"name": "top", "private": true}"#),
        ("packages/a/package.json", r#"{"name": "@s/a", "version": "1.0.0"}"#),
        ("site/package.json", r#"{"name": "docs", "private": true}"#),
        ("node_modules/b/package.json", r#"{"name": "b", "version": "1.0.0"}"#),
        ("Cargo.toml", "workspace.package.version = '0.3.0'"),
        ("a/Cargo.toml", "[package]\nname = 'a'\nversion.workspace = true"),
        ("xtask/Cargo.toml", "[package]\nname = 'xtask'\npublish = false"),
        ("vendor/b/Cargo.toml", "[package]\nname = 'b'\nversion = '1.0.0'"),
    ];
    assert_eq!(found(Npm, &tree), ["top ?", "@s/a 1.0.0"]);
    assert_eq!(found(Cargo, &tree), ["a 0.3.0"]);
}

#[test]
fn a_go_module_is_withheld_whole_but_for_what_it_already_depends_on() {
    let sums = "x.test/m v1.2.0/go.mod h1:a\nx.test/more v9.0.0 h1:b";
    let tree = [("go.mod", "// module no\nmodule \"x.test/m/v2\" // it\n"), ("go.sum", sums)];
    assert_eq!(
        found(Go, &tree),
        ["x.test/m ?", "x.test/m/* ?", "x.test/m.v* ?", "x.test/m.git* ?", "x.test/m v1.2.0"]
    );
}
