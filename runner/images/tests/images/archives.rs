//! Loading and saving.

use std::fs;
use std::process::Command;

use examroom_images::{Error, Loaded};
use serde_json::{Value, json};

use crate::support::{Machine, Tar, assert_refused, gzip, hash};

const HERE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

fn layer(file: &str) -> Vec<u8> {
    Tar::new().file(file, file).bytes()
}

fn description(architecture: &str, layers: &[&[u8]]) -> String {
    let diff_ids = Vec::from_iter(layers.iter().map(|layer| format!("sha256:{}", hash(layer))));
    let config = json!({ "Env": ["A=1"], "Cmd": null, "User": "", "Volumes": null });
    let rootfs = json!({ "type": "layers", "diff_ids": diff_ids });
    json!({ "os": "linux", "architecture": architecture, "config": config, "rootfs": rootfs }).to_string()
}

/// As Docker wrote it before version 25, with its second layer a link to its first.
fn docker_archive(description: &str, named_as: &str, layer: &[u8]) -> Vec<u8> {
    let config = format!("{}.json", hash(named_as));
    let list = json!([{ "Config": config, "RepoTags": ["images.test/a:1"], "Layers": ["1/layer.tar", "2/layer.tar"] }]);
    let tar = Tar::new()
        .file(&config, description)
        .file("1/layer.tar", layer)
        .symlink("2/layer.tar", "../1/layer.tar");
    tar.file("manifest.json", list.to_string()).bytes()
}

/// An index of an image for each architecture. `alter` changes each file after it is named.
fn oci_archive(architectures: &[&str], alter: &dyn Fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let mut files = Vec::new();
    let mut add = |content: &[u8]| {
        files.push((format!("blobs/sha256/{}", hash(content)), alter(content)));
        json!({ "digest": format!("sha256:{}", hash(content)), "size": content.len() })
    };
    let mut manifest = |architecture: &&str| -> Value {
        let (config, layer) =
            (description(architecture, &[&layer(architecture)]), gzip(&layer(architecture)));
        let manifest = json!({ "config": add(config.as_bytes()), "layers": [add(&layer)] });
        let mut entry = add(manifest.to_string().as_bytes());
        entry["platform"] = json!({ "os": "linux", "architecture": architecture });
        entry
    };
    let index = json!({ "manifests": Vec::from_iter(architectures.iter().map(&mut manifest)) });
    let mut top = add(index.to_string().as_bytes());
    top["annotations"] = json!({ "org.opencontainers.image.ref.name": "images.test/oci:1" });
    let tar =
        Tar::new().file("oci-layout", "{}").file("index.json", json!({ "manifests": [top] }).to_string());
    files.iter().fold(tar, |tar, (path, content)| tar.file(path, content)).bytes()
}

fn load(machine: &Machine, archive: &[u8], name: Option<&str>) -> Result<Vec<Loaded>, Error> {
    machine.images.load(&machine.write("archive", archive), name)
}

#[test]
fn a_docker_archive_loads_in_every_compression() {
    let (layer, machine) = (layer("a"), Machine::new());
    let config = description(HERE, &[&layer, &layer]);
    let plain = docker_archive(&config, &config, &layer);
    let by = |program| {
        Command::new(program).arg("-c").arg(machine.write("plain", &plain)).output().unwrap().stdout
    };
    let mut bzip2 = Vec::new();
    std::io::copy(&mut bzip2::read::BzEncoder::new(&plain[..], bzip2::Compression::fast()), &mut bzip2)
        .unwrap();
    for archive in [plain.clone(), by("gzip"), by("xz"), bzip2, zstd::encode_all(&plain[..], 1).unwrap()] {
        let machine = Machine::new();
        let Loaded { image, names } = load(&machine, &archive, None).unwrap().remove(0);
        assert_eq!((image.id, names), (format!("sha256:{}", hash(&config)), vec!["images.test/a:1".into()]));
        assert_eq!((image.config.env, image.config.user), (vec![("A".into(), "1".into())], None));
        assert!(image.layers[1].folder.join("a").is_file());
        assert_eq!((machine.count("layers"), machine.count("work")), (1, 0));
    }
}

#[test]
fn an_oci_archive_gives_this_machines_image() {
    let machine = Machine::new();
    assert_refused(
        load(&machine, &oci_archive(&["s390x", "mips"], &<[u8]>::to_vec), None),
        "linux/s390x, linux/mips",
    );
    machine.assert_empty();
    let archive = oci_archive(&["s390x", HERE], &<[u8]>::to_vec);
    load(&machine, &archive, None).unwrap();
    assert!(machine.images.local("images.test/oci:1").unwrap().layers[0].folder.join(HERE).is_file());
    assert_eq!(
        load(&machine, &archive, Some("images.test/own")).unwrap()[0].names,
        ["images.test/own:latest"]
    );
}

#[test]
fn every_digest_of_an_archive_is_checked() {
    let machine = Machine::new();
    for start in [&b"{\"manifests"[..], b"{\"config", b"{\"os", b"\x1f\x8b"] {
        let alter = |content: &[u8]| [content, if content.starts_with(start) { b" " } else { b"" }].concat();
        assert_refused(load(&machine, &oci_archive(&[HERE], &alter), None), "wrong digest");
    }
    let (a, b) = (layer("a"), layer("b"));
    for (layers, architecture, named_as, why) in [
        (&[&a[..], &a][..], HERE, Some("other"), "wrong digest: its configuration"),
        (&[&a, &b], HERE, None, "wrong digest: its unpacked content"),
        (&[&a], HERE, None, "lists 2 layers"),
        (&[&a, &a], "s390x", None, "it is for linux/s390x"),
    ] {
        let config = description(architecture, layers);
        assert_refused(load(&machine, &docker_archive(&config, named_as.unwrap_or(&config), &a), None), why);
        machine.assert_empty();
    }
}

#[test]
fn a_truncated_archive_is_not_taken_for_a_root_file_system() {
    let (machine, archive) = (Machine::new(), oci_archive(&[HERE], &<[u8]>::to_vec));
    for end in (0..archive.len() - 512).step_by(256) {
        assert_refused(load(&machine, &archive[..end], Some("images.test/a")), "truncated");
    }
    assert_refused(load(&machine, &layer("a"), None), "--name");
    machine.assert_empty();
    let root = load(&machine, &gzip(&layer("a")), Some("images.test/a")).unwrap().remove(0).image;
    assert!(root.layers[0].folder.join("a").is_file());
}

#[test]
fn saved_images_load_elsewhere_by_either_list_with_the_same_ids() {
    let here = Machine::new();
    let base = load(&here, &oci_archive(&[HERE], &<[u8]>::to_vec), None).unwrap().remove(0).image;
    let (top, saved) = (here.image(Some(&base), "top"), here.path("saved.tar"));
    here.images.save(&["images.test/oci:1".into(), top.id.clone()], &saved).unwrap();
    let both = fs::read(&saved).unwrap();
    let script = "mkdir files; tar -xf saved.tar -C files; rm files/manifest.json; tar -c -C files .";
    let only_oci = Command::new("sh").args(["-ec", script]).current_dir(here.path("")).output().unwrap();
    for archive in [both, only_oci.stdout] {
        let there = Machine::new();
        assert_refused(load(&there, &archive, Some("images.test/one")), "several images");
        let loaded = Vec::from_iter(
            load(&there, &archive, None).unwrap().into_iter().map(|it| (it.image.id, it.names)),
        );
        assert_eq!(loaded, [(base.id.clone(), vec!["images.test/oci:1".into()]), (top.id.clone(), vec![])]);
        assert_eq!(there.count("layers"), 2);
    }
}
