use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs, thread};

use examroom_toolchains::{Error, Search, Toolchains};
use rattler_conda_types::Subdir;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{Machine, mode};

/// A machine whose `.condarc` points at a folder with one package, `tool`.
fn with_channel() -> Machine {
    let machine = Machine::new();
    let subdir = Subdir::current().unwrap();
    let mut index = json!({ "name": "tool", "version": "1.0", "build": "0", "build_number": 0, "depends": [], "subdir": subdir });
    let script = format!("touch {}/script-ran", machine.root.display());
    let files =
        [("bin/tool", "", 0o700), ("share/data", "data", 0o600), ("bin/.tool-post-link.sh", &*script, 0o700)];
    let paths = files.map(|(path, ..)| json!({ "_path": path, "path_type": "hardlink" }));
    let (index_text, paths) = (index.to_string(), json!({ "paths_version": 1, "paths": paths }).to_string());

    let mut archive = tar::Builder::new(bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast()));
    let info = [("info/index.json", &*index_text, 0o644), ("info/paths.json", &*paths, 0o644)];
    for (path, text, mode) in info.into_iter().chain(files) {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(mode);
        archive.append_data(&mut header, path, text.as_bytes()).unwrap();
    }
    let bytes = archive.into_inner().unwrap().finish().unwrap();
    index["sha256"] = hex::encode(Sha256::digest(&bytes)).into();

    let folder = format!("mirror/conda-forge/{subdir}");
    let repodata = json!({ "packages": { "tool-1.0-0.tar.bz2": index } });
    machine.write(&format!("{folder}/repodata.json"), &repodata.to_string());
    machine.write("mirror/conda-forge/noarch/repodata.json", r#"{"packages": {}}"#);
    fs::write(machine.root.join(folder).join("tool-1.0-0.tar.bz2"), bytes).unwrap();
    let condarc = format!("channels: [x]\nchannel_alias: file://{}/mirror # ours\n", machine.root.display());
    machine.write("home/.condarc", &condarc);
    machine
}

#[test]
fn an_install_is_readable_by_all_and_runs_no_script() {
    let machine = with_channel();
    let prefix = machine.toolchains(false).install_package("tool", &|_| ()).unwrap();
    assert_eq!((mode(&prefix.join("bin/tool")), mode(&prefix.join("share/data"))), (0o755, 0o644));
    for folder in prefix.join("share").ancestors().take_while(|folder| *folder != machine.root) {
        assert_eq!(mode(folder), 0o755, "{}", folder.display());
    }
    assert!(!machine.root.join("script-ran").exists());
    assert!(Command::new("sh").arg(prefix.join("bin/.tool-post-link.sh")).status().unwrap().success());
    assert!(machine.root.join("script-ran").exists());
}

#[test]
fn a_strict_umask_changes_nothing() {
    let script =
        "umask 077 && exec \"$0\" --exact installing::an_install_is_readable_by_all_and_runs_no_script";
    let output = Command::new("sh").args(["-c", script]).arg(env::current_exe().unwrap()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
}

#[test]
fn concurrent_callers_install_once() {
    let machine = with_channel();
    let installs = AtomicUsize::new(0);
    let count = |message: &str| {
        installs.fetch_add(message.starts_with("Installing").into(), Ordering::Relaxed);
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let prefix = machine.toolchains(false).install_package("tool", &count).unwrap();
                assert_eq!(fs::read_to_string(prefix.join("share/data")).unwrap(), "data");
            });
        }
    });
    assert_eq!(installs.into_inner(), 1);
}

#[test]
fn an_interrupted_install_is_not_used_and_is_done_again() {
    let machine = with_channel();
    let prefix = machine.toolchains(false).install_package("tool", &|_| ()).unwrap();
    assert_eq!(machine.toolchains(true).install_package("tool", &|_| ()).unwrap(), prefix);

    fs::remove_file(prefix.join(".examroom-finished")).unwrap();
    fs::write(prefix.join("share/data"), "da").unwrap();
    assert!(matches!(machine.toolchains(true).install_package("tool", &|_| ()), Err(Error::Offline { .. })));
    machine.toolchains(false).install_package("tool", &|_| ()).unwrap();
    assert_eq!(fs::read_to_string(prefix.join("share/data")).unwrap(), "data");
}

#[test]
fn a_failed_install_names_the_cause_and_leaves_only_its_lock() {
    let machine = with_channel();
    let error = machine.toolchains(false).find_or_install("jdk-8", &|_| ()).unwrap_err().to_string();
    assert!(error.starts_with("cannot install jdk-8") && error.contains("openjdk 8.*"), "{error}");

    machine.write(&format!("mirror/conda-forge/{}/tool-1.0-0.tar.bz2", Subdir::current().unwrap()), "broken");
    assert!(matches!(machine.toolchains(false).install_package("tool", &|_| ()), Err(Error::Install { .. })));
    for entry in fs::read_dir(machine.root.join("cache/v1")).unwrap() {
        assert_eq!(entry.unwrap().path().extension().unwrap(), "lock");
    }
}

#[test]
fn a_broken_alias_is_an_error_and_the_variable_overrides_the_file() {
    let mut machine = with_channel();
    for condarc in ["channel_alias: [", "channel_alias: mirror.test"] {
        machine.write("home/.condarc", condarc);
        let error = machine.toolchains(false).install_package("tool", &|_| ()).unwrap_err();
        assert!(
            matches!(&error, Error::ChannelAlias { place, .. } if place.ends_with(".condarc")),
            "{error}"
        );
    }
    machine.write("home/.condarc", "# nothing is set\n");
    machine.write("home/.conda/.condarc", "channel_alias: mirror.test");
    let error = machine.toolchains(false).install_package("tool", &|_| ()).unwrap_err().to_string();
    assert!(error.contains(".conda/.condarc"), "{error}");
    machine.set("CONDA_CHANNEL_ALIAS", &format!("file://{}/mirror/", machine.root.display()));
    machine.toolchains(false).install_package("tool", &|_| ()).unwrap();
}

#[test]
fn maven_from_conda_forge_runs_on_jdk_8_from_conda_forge() {
    // Keep the operator's mirror, but see none of the host's toolchains.
    let mut search = Search::of_this_process();
    let condarc = env::home_dir().unwrap_or_default().join(".condarc");
    search.variables.entry("CONDARC".into()).or_insert(condarc.to_str().unwrap().into());
    search.variables.retain(|name, _| name.starts_with("CONDA"));
    search.folders.clear();
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("toolchains");
    let toolchains = Toolchains::new(cache, false).with_search(search.clone());
    let get = |name| toolchains.find_or_install(name, &|message| eprintln!("{message}")).unwrap();
    let (jdk, maven) = (get("jdk-8"), get("maven"));

    assert!(jdk.installed && maven.installed && maven.home.starts_with(&maven.grants[0]));
    assert!(!maven.grants[0].join("bin/java").exists());
    assert!(search.maven_repository(&maven).unwrap().starts_with("https://"));
    let output = Command::new(maven.bin.join("mvn"))
        .args(["--batch-mode", "-v"])
        .envs(jdk.env.into_iter().chain(maven.env))
        .env("MAVEN_SKIP_RC", "1")
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains(&format!("Apache Maven {}", maven.version)), "{output:?}");
    assert!(text.contains("Java version: 1.8.0") && text.contains(jdk.home.to_str().unwrap()), "{output:?}");
}
