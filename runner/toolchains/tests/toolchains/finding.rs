use std::fs;
use std::os::unix::fs::symlink;

use examroom_toolchains::{Error, Toolchain};

use crate::Machine;

fn jdk(machine: &Machine, home: &str, version: Option<&str>) {
    machine.program(&format!("{home}/bin/java"));
    machine.program(&format!("{home}/bin/javac"));
    if let Some(version) = version {
        let release = format!("JAVA_VERSION_DATE=\"2020-01-01\"\nJAVA_VERSION=\"{version}\"\n");
        machine.write(&format!("{home}/release"), &release);
    }
}

#[test]
fn the_newest_jdk_of_the_major_version_is_found() {
    let machine = Machine::new();
    jdk(&machine, "opt/a", Some("17.0.9"));
    jdk(&machine, "home/.sdkman/candidates/java/b", Some("17.0.10"));
    jdk(&machine, "home/.jdks/c", Some("1.8.0_392"));
    jdk(&machine, "opt/d", Some("21"));
    let home = machine.root.join("home/.sdkman/candidates/java/b");
    let expected = Toolchain {
        name: "jdk-17".into(),
        version: "17.0.10".into(),
        grants: vec![home.clone()],
        bin: home.join("bin"),
        env: vec![("JAVA_HOME".into(), home.to_str().unwrap().into())],
        home,
        installed: false,
    };
    assert_eq!(machine.find("jdk-17").unwrap(), expected);
    assert_eq!(machine.find("jdk-8").unwrap().version, "1.8.0_392");
    assert_eq!(machine.find("jdk-21").unwrap().version, "21");
    assert!(machine.find("jdk-1").is_err());
}

#[test]
fn variables_come_before_the_path_and_the_path_before_folders() {
    let mut machine = Machine::new();
    for (home, version) in
        [("opt/a", "17.0.4"), ("b", "17.0.3"), ("c", "17.0.2"), ("d", "17.0.1"), ("e", "11")]
    {
        jdk(&machine, home, Some(version));
    }
    fs::create_dir(machine.root.join("bin")).unwrap();
    symlink("../b/bin/javac", machine.root.join("bin/javac")).unwrap();
    for (variable, path, version) in [
        ("JAVA_HOME", "e", "17.0.4"),
        ("PATH", "bin", "17.0.3"),
        ("JAVA_HOME_17", "c", "17.0.2"),
        ("JAVA_HOME", "d", "17.0.1"),
    ] {
        machine.point(variable, path);
        assert_eq!(machine.find("jdk-17").unwrap().version, version);
    }
}

#[test]
fn a_jre_is_not_a_jdk() {
    let machine = Machine::new();
    jdk(&machine, "opt/a", Some("17.0.1"));
    assert!(machine.find("jdk-17").is_ok());
    fs::remove_file(machine.root.join("opt/a/bin/javac")).unwrap();
    assert!(machine.find("jdk-17").is_err());
}

#[test]
fn a_jdk_is_known_without_a_release_file() {
    let machine = Machine::new();
    jdk(&machine, "opt/b", None);
    machine.jar("opt/b/lib/jrt-fs.jar", "META-INF/MANIFEST.MF", "Implementation-Version: 11.0.30\r\n");
    assert_eq!(machine.find("jdk-11").unwrap().version, "11.0.30");
    jdk(&machine, "opt/a", None);
    assert!(machine.find("jdk-8").is_err());
    machine.jar("opt/a/jre/lib/rt.jar", "META-INF/MANIFEST.MF", "Implementation-Version: 1.8.0_292\r\n");
    assert_eq!(machine.find("jdk-8").unwrap().version, "1.8.0_292");
    machine.write("opt/a/conda-meta/openjdk-8.0.412-h0_1.json", "{}");
    assert_eq!(machine.find("jdk-8").unwrap().version, "8.0.412");
}

#[test]
fn a_jdk_in_the_operators_conda_prefix_is_granted_only_the_libraries() {
    let mut machine = Machine::new();
    jdk(&machine, "env/lib/jvm", Some("17.0.1"));
    machine.write("env/conda-meta/history", "");
    machine.point("JAVA_HOME", "env/lib/jvm");
    assert_eq!(machine.find("jdk-17").unwrap().grants, [machine.root.join("env/lib")]);
}

#[test]
fn maven_must_be_3_6_3_or_a_later_3() {
    for (version, accepted) in [("3.6.2", false), ("3.6.3", true), ("3.10.0", true), ("4.0.0-rc-4", false)] {
        let mut machine = Machine::new();
        machine.maven("m", version);
        machine.point("MAVEN_HOME", "m");
        assert_eq!(machine.find("maven").ok().map(|maven| maven.version), accepted.then(|| version.into()));
    }
}

#[test]
fn offline_says_what_is_missing_and_writes_nothing() {
    let machine = Machine::new();
    let error = machine.find("jdk-8").unwrap_err().to_string();
    assert!(error.starts_with("jdk-8 is not installed") && error.contains("JAVA_HOME_8"), "{error}");
    assert!(matches!(machine.toolchains(true).install_package("uv", &|_| ()), Err(Error::Offline { .. })));
    assert!(!machine.root.join("cache").exists());
}

#[test]
fn other_names_and_other_channels_are_refused() {
    let machine = Machine::new();
    for name in ["", "java", "jdk-", "jdk-0", "jdk-08", "jdk-+8", "jdk-8/..", "../maven"] {
        assert!(matches!(machine.find(name), Err(Error::UnknownName { .. })), "{name}");
    }
    for spec in ["", "other::uv", "https://a.test/uv-1-0.conda", "../uv", "u*", "uv >=>1", "uv\n"] {
        let outcome = machine.toolchains(true).install_package(spec, &|_| ());
        assert!(matches!(outcome, Err(Error::Spec { .. })), "{spec}: {outcome:?}");
    }
}
