//! The registries that the operator's other package managers are configured for.

use examroom_policies::RegistryKind::{self, Cargo, Conda, Go, Npm, Pypi};

use crate::Machine;

fn found(machine: &Machine, kind: RegistryKind) -> String {
    machine.toolchains(true).registries(kind, &[]).map_or_else(|why| why, |urls| urls.join(" "))
}

#[test]
fn each_managers_file_names_its_registry_and_a_variable_outranks_it() {
    let replaced = "source.crates-io.replace-with = 'a'\nsource.a.replace-with = 'b'\nregistries.b.index = 'sparse+https://m.test/r'";
    for (kind, file, text, variable) in [
        (
            Pypi,
            ".config/pip/pip.conf",
            "[global]\r\n# ours\r\nindex-url = https://m.test/r\r\ntrusted-host =\r\n  m.test",
            "PIP_INDEX_URL",
        ),
        (
            Pypi,
            ".config/uv/uv.toml",
            "index = [{ url = 'https://x.test' }, { url = 'https://m.test/r', default = true }]",
            "UV_DEFAULT_INDEX",
        ),
        (
            Npm,
            ".npmrc",
            "@s:registry=https://x.test\n; registry=https://x.test\nregistry = \"https://${MIRROR}/r\"",
            "npm_config_registry",
        ),
        (Go, ".config/go/env", "GOFLAGS=-v\nGOPROXY=https://m.test/r|https://x.test,direct", "GOPROXY"),
        (Cargo, ".cargo/config.toml", replaced, "CARGO_REGISTRIES_B_INDEX"),
    ] {
        let mut machine = Machine::new();
        machine.set("MIRROR", "m.test");
        machine.write(&format!("home/{file}"), text);
        assert_eq!(found(&machine, kind), "https://m.test/r", "{file}");
        machine.set(variable, if kind == Cargo { "sparse+https://v.test" } else { "https://v.test" });
        assert_eq!(found(&machine, kind), "https://v.test", "{variable}");
    }
}

#[test]
fn condas_channels_lie_under_its_alias() {
    let machine = Machine::new();
    machine.write("home/.condarc", "channel_alias: https://m.test/c");
    assert_eq!(found(&machine, Conda), "https://m.test/c/conda-forge/");
    machine.write("home/.mambarc", "channels: [bio, defaults, 'https://x.test/own']");
    assert_eq!(found(&machine, Conda), "https://m.test/c/bio https://x.test/own");
}

#[test]
fn what_names_no_usable_registry_says_why() {
    let mut machine = Machine::new();
    assert!(found(&machine, Cargo).contains("no Cargo is installed"));
    machine.write(
        "home/.cargo/config.toml",
        "source.crates-io.replace-with = 'v'\nsource.v.directory = 'vendor'",
    );
    assert!(found(&machine, Cargo).contains("not a sparse registry"));
    machine.set("GOPROXY", "direct");
    assert!(found(&machine, Go).contains("names no https or http proxy"));
}
