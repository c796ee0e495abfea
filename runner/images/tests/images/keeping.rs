//! Names, derived images, the steps' cache and pruning.

use std::sync::atomic::AtomicBool;
use std::thread;

use examroom_images::{Config, Error, Images, Pruned};
use serde_json::json;

use crate::support::{Machine, Tar};

#[test]
fn a_derived_image_keeps_its_settings_and_has_a_steady_id() {
    let machine = Machine::new();
    let base = machine.image(None, "base");
    let config = Config {
        env: vec![("B".into(), "x=y".into()), ("A".into(), String::new())],
        user: Some("1000:1000".into()),
        cmd: vec!["sh".into()],
        other: [("StopSignal".into(), json!("SIGKILL"))].into(),
        ..Config::default()
    };
    let derive = || machine.images.derive(Some(&base), Some(base.layers[0].clone()), config.clone()).unwrap();
    let image = machine.images.by_id(&derive().id).unwrap().unwrap();
    assert_eq!((&image.config, &image.id), (&config, &derive().id));
    assert_eq!((image.layers.len(), machine.count("layers")), (2, 1));
}

#[test]
fn every_spelling_of_a_name_finds_the_image() {
    let (machine, quiet) = (Machine::new(), |note: &str| panic!("{note}"));
    let image = machine.image(None, "a");
    for name in ["library/made-here", "images.test:5000/a/b:1"] {
        machine.images.tag(&image, name).unwrap();
    }
    let spellings = ["made-here", "made-here:latest", "library/made-here", "images.test:5000/a/b:1"];
    for name in spellings.into_iter().chain([&image.id, &image.id[7..19]]) {
        assert_eq!(machine.images.get(name, &quiet).unwrap().id, image.id);
    }
    assert!(matches!(machine.images.get("images.test/other", &quiet).unwrap_err().root(), Error::NotStored));
    for name in ["", "a b", "../a", &image.id, &format!("images.test/a@{}", image.id)] {
        assert!(matches!(machine.images.tag(&image, name), Err(Error::BadName { .. })), "{name}");
    }
    assert_eq!(machine.images.remove(&image.id).unwrap(), ["images.test:5000/a/b:1", "made-here:latest"]);
}

#[test]
fn a_prune_spares_named_images_and_waits_for_those_in_use() {
    let machine = Machine::new();
    let base = machine.image(None, "base");
    let step = machine.image(Some(&base), "step");
    machine.images.tag(&base, "images.test/base").unwrap();
    machine.images.remember("ab12", &step).unwrap();
    assert_eq!(machine.images.recall("ab12").unwrap().unwrap().id, step.id);
    let (layer, other) = (step.layers[1].clone(), Images::new(machine.path("images"), true));
    drop((base, step));
    assert!(matches!(other.prune(), Err(Error::InUse)) && layer.folder.join("step").exists());
    drop(layer);
    assert_eq!(other.prune().unwrap(), Pruned { images: 1, layers: 1 });
    assert!(machine.images.recall("ab12").unwrap().is_none());
    assert!(machine.images.local("images.test/base").unwrap().layers[0].folder.join("base").exists());
}

#[test]
fn many_can_add_one_layer_at_once_and_sweep_up_after_the_dead() {
    let machine = Machine::new();
    machine.write("images/v1/work/killed/1/half", "");
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert!(machine.image(None, "a").layers[0].folder.join("a").is_file()));
        }
    });
    assert_eq!(["layers", "configs", "work"].map(|shelf| machine.count(shelf)), [1, 1, 0]);
}

#[test]
fn an_interrupt_leaves_nothing() {
    static SET: AtomicBool = AtomicBool::new(true);
    let (machine, tar) = (Machine::new(), Tar::new().file("a", "a").bytes());
    let outcome = machine.images.clone().with_interrupt(&SET).add_layer(&mut &tar[..]);
    assert!(matches!(outcome, Err(Error::Interrupted)));
    machine.assert_empty();
}
