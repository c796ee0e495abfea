//! Installs a pinned Python environment on first use: in a room, through a registry rule, into a read-only cache.

use std::fs;
use std::path::{Path, PathBuf};

use examroom_grader::{Fault, FaultKind, Layout, Python, PythonWish};
use examroom_policies::RegistryKind;
use examroom_sandbox::trees::{CopyOptions, Tree};
use examroom_sandbox::{Command, Mount, Site};

use crate::Harness;
use crate::installer::{FILES, Installer};

/// The cache is read-only and its files have new times, so the bytecode must be valid whatever their times are.
const SCRIPT: &str = r#"python=$0 prefix=$1; shift
"$python" -m venv "$prefix" &&
"$prefix/bin/python" -m pip install --disable-pip-version-check --no-cache-dir --no-input \
    --no-compile --progress-bar off --timeout 300 --only-binary :all: "$@" &&
{ "$python" -m compileall -qqf -j 0 --invalidation-mode unchecked-hash "$prefix/lib" || true; }"#;

struct Order<'a> {
    installer: Installer<'a>,
    wish: &'a PythonWish,
    /// The interpreter's own prefix.
    base: PathBuf,
}

impl Harness {
    /// The interpreter is conda-forge's, whatever the host has, so that verdicts travel.
    pub(crate) fn python(&self, wish: &PythonWish) -> Result<Python, Fault> {
        let missing = |why| Fault::new(FaultKind::Toolchain, why);
        let (toolchains, version) = (self.toolchains()?, &wish.version);
        let base = toolchains
            .install_package(&format!("python {version}.* *_cpython"), &self.note)
            .map_err(missing)?;
        let library = format!("lib/python{version}");
        if wish.pins.is_empty() {
            let (bin, library) = (base.join("bin"), base.join(library));
            return Ok(Python { bin, packages: library.join("site-packages"), library, grants: vec![base] });
        }
        let order = Order { installer: Installer::new(self, RegistryKind::Pypi, "python")?, wish, base };
        let fill = |prefix: &Path| {
            (self.note)(&format!("Installing {} Python packages into {}", wish.pins.len(), prefix.display()));
            order.fill(prefix).map_err(|fault| fault.message)
        };
        let identity =
            order.installer.identity([SCRIPT.into(), order.base.display().to_string(), wish.pins.join(" ")]);
        let own =
            toolchains.keep("python-packages", &identity, &self.note, &fill).map_err(missing)?.join(FILES);
        Ok(Python {
            bin: own.join("bin"),
            packages: own.join(&library).join("site-packages"),
            library: order.base.join(library),
            grants: vec![order.base, own],
        })
    }

    /// Downloads its packages even if they are installed, so that the store has them.
    pub(crate) fn fetch_python(&self, wish: &PythonWish, python: &Python) -> Result<(), Fault> {
        let (site, installer) = (self.scratch()?, Installer::new(self, RegistryKind::Pypi, "python")?);
        let base = python.grants.first().cloned().unwrap_or_default();
        Order { installer, wish, base }.run(&site, "/run/examroom/python".as_ref(), site.path()).map(drop)
    }
}

impl Order<'_> {
    fn fill(&self, prefix: &Path) -> Result<(), Fault> {
        fs::create_dir_all(prefix).map_err(Fault::file("create", prefix))?;
        let (site, target) = (self.installer.harness.scratch()?, prefix.join(FILES));
        Tree::open(&self.run(&site, &target, prefix)?)?.copy_to(&target, &CopyOptions::default())?;
        Ok(())
    }

    /// Its scripts name their interpreter, so the room builds it at `target`, where it will be used.
    fn run(&self, site: &Site, target: &Path, logs: &Path) -> Result<PathBuf, Fault> {
        let made = site.folder(FILES)?;
        let layout = Layout {
            mounts: vec![Mount { source: made.clone(), target: target.into(), writable: true }],
            grants: vec![self.base.clone()],
            ..Layout::default()
        };
        let mut command = Command::shell(SCRIPT);
        command.argv.extend([self.base.join("bin/python").into(), target.into()]);
        command.argv.extend(self.wish.pins.iter().map(Into::into));
        let advice = match self.installer.harness.options.offline {
            true => {
                "With --offline they must be in the store: run `examroom store prefetch` for the task first."
            }
            false => "Check the pins, and the registry.",
        };
        self.installer.run(site, layout, &command, logs, ("the Python packages", advice)).map(|()| made)
    }
}
