//! The administrator's system policy, which caps what any user's policy can grant.

use std::fmt::Display;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::load::Loader;
use crate::ownership::{self, Administrator};
use crate::policy::{add_new, is_jdk};
use crate::{Error, Limits, Policy, printable};

const SYSTEM_FILE: &str = "/etc/examroom/policy.toml";

/// The most that a policy may grant on this host. It grants nothing itself.
#[derive(Debug, Clone)]
pub struct Ceiling {
    name: String,
    policy: Policy,
    system: System,
    administrator: Administrator,
}

/// The `[system]` table.
#[derive(Debug, Clone, Default)]
pub(crate) struct System {
    pub(crate) forbids_in_place: bool,
    pub(crate) without: Vec<String>,
}

impl Ceiling {
    /// Reads `/etc/examroom/policy.toml`, if there is one. It is an error if anyone but root could have
    /// changed it, or a file that it extends.
    pub fn system() -> Result<Option<Self>, Error> {
        Self::read(Path::new(SYSTEM_FILE), Administrator::of_this_host)
    }

    /// Parses a ceiling that has no file of its own, so it can extend only presets. `name` is for messages.
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        let administrator = Administrator::of_this_host();
        let mut loader = Loader::of_ceiling(administrator.clone());
        loader.add_text(name, text)?;
        Self::new(name, loader, administrator)
    }

    /// Refuses `policy` if it grants more than the ceiling, and otherwise binds it to the ceiling's hidden
    /// paths, limits, audit and network rules. Call it last: after every merge, with registry URLs filled in.
    pub fn apply(&self, policy: &mut Policy) -> Result<(), Error> {
        let excess = self.excess(policy);
        if !excess.is_empty() {
            let message = format!(
                "the system policy {} does not permit {}: leave that out, or ask an administrator to permit it",
                self.name,
                excess.join(", ")
            );
            return Err(Error::Forbidden(printable(&message).into()));
        }
        add_new(&mut policy.filesystem.hide, self.policy.filesystem.hide.iter().cloned());
        policy.sources.extend(self.policy.sources.clone());
        policy.audit.opens |= self.policy.audit.opens;
        policy.leak.bind(&self.policy.leak);
        policy.limits = policy.limits.capped(self.limits());
        policy.network.cap(&self.name, &self.policy.network, &self.policy.environment.pass);
        Ok(())
    }

    /// The most that any room may use.
    pub fn limits(&self) -> &Limits {
        &self.policy.limits
    }

    /// Whether a room may write to the user's real tree.
    pub fn allows_in_place(&self) -> bool {
        !self.system.forbids_in_place
    }

    /// Whether a user may give up the protection of this name.
    pub fn allows_without(&self, name: &str) -> bool {
        self.system.without.iter().any(|own| own == name)
    }

    /// The file's path, for messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it was read from.
    pub fn sources(&self) -> &[crate::Source] {
        self.policy.sources()
    }

    fn read(path: &Path, administrator: impl Fn() -> Administrator) -> Result<Option<Self>, Error> {
        let absent =
            |path| fs::symlink_metadata(path).is_err_and(|error| error.kind() == ErrorKind::NotFound);
        if path.parent().is_some_and(absent) {
            return Ok(None);
        }
        let (name, administrator) = (path.to_string_lossy(), administrator());
        // This comes before the look for the file, since whoever can write the folder can delete it.
        administrator.vouch_for(path).map_err(|error| {
            Error::Source(printable(&format!("cannot use the system policy {name}: {error}")).into())
        })?;
        if absent(path) {
            return Ok(None);
        }
        let mut loader = Loader::of_ceiling(administrator.clone());
        loader.add_source(&name)?;
        Self::new(&name, loader, administrator).map(Some)
    }

    fn new(name: &str, loader: Loader, administrator: Administrator) -> Result<Self, Error> {
        let (policy, system) = loader.finish_ceiling();
        match policy.unsupported.first() {
            Some(error) => Err(error.clone()),
            None => Ok(Self { name: printable(name).into(), policy, system, administrator }),
        }
    }

    /// Describes each grant of `asked` that the ceiling does not cover.
    fn excess(&self, asked: &Policy) -> Vec<String> {
        let (own, mut excess) = (&self.policy, Vec::new());
        let readable = [own.filesystem.read.as_slice(), &own.filesystem.write].concat();
        for (what, paths, permitted) in [
            ("reading", &asked.filesystem.read, &readable),
            ("writing", &asked.filesystem.write, &own.filesystem.write),
            ("the socket", &asked.filesystem.sockets, &own.filesystem.sockets),
            ("the device", &asked.filesystem.devices, &own.filesystem.devices),
        ] {
            // A link that a user made must not carry a permission to another place.
            let permitted: Vec<_> =
                permitted.iter().filter_map(|path| self.administrator.follow(path).ok()).collect();
            excess.extend(described(what, paths.iter().filter_map(|path| outside(path, &permitted))));
        }
        for (what, maps, permitted) in [
            ("the host's port", &asked.ports.host, &own.ports.host),
            ("publishing on port", &asked.ports.publish, &own.ports.publish),
        ] {
            let ports = maps.iter().map(|map| map.host);
            excess
                .extend(described(what, ports.filter(|&port| permitted.iter().all(|own| own.host != port))));
        }
        let variables = asked.environment.pass.iter().filter(|name| !own.environment.pass.contains(name));
        excess.extend(described("passing the variable", variables));
        let covered =
            |name: &String| own.toolchains.iter().any(|own| own == name || (own == "jdk" && is_jdk(name)));
        excess.extend(described("the toolchain", asked.toolchains.iter().filter(|name| !covered(name))));
        excess.extend(asked.leak.excess(&own.leak));
        excess.extend(asked.network.excess(&own.network, &own.environment.pass));
        excess
    }
}

fn described(what: &str, items: impl Iterator<Item = impl Display>) -> impl Iterator<Item = String> {
    items.map(move |item| format!("{what} {item}"))
}

/// Describes `path`, unless it leads into one of `permitted`.
fn outside(path: &Path, permitted: &[PathBuf]) -> Option<String> {
    match ownership::resolve(path) {
        Ok(real) if permitted.iter().any(|folder| real.starts_with(folder)) => None,
        Ok(real) if real == path => Some(path.display().to_string()),
        Ok(real) => Some(format!("{} (which leads to {})", path.display(), real.display())),
        Err(error) => Some(format!("{} (which cannot be resolved: {error})", path.display())),
    }
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

    use super::*;

    /// A folder that stands for `/`, with this user as its administrator.
    struct Host(tempfile::TempDir);

    impl Host {
        fn new() -> Self {
            let host = Self(tempfile::tempdir().unwrap());
            for folder in ["", "etc", "etc/examroom", "site"] {
                fs::create_dir_all(host.path(folder)).unwrap();
                host.chmod(folder, 0o755);
            }
            host.write("site/base.toml", "version = 1\n[system]\nin_place = false");
            symlink("../../site/base.toml", host.path("etc/examroom/base.toml")).unwrap();
            host.write("etc/examroom/policy.toml", "version = 1\nextends = ['base.toml']");
            host
        }

        fn path(&self, below: &str) -> PathBuf {
            self.0.path().canonicalize().unwrap().join(below)
        }

        fn write(&self, file: &str, text: &str) {
            fs::write(self.path(file), text).unwrap();
            self.chmod(file, 0o644);
        }

        fn chmod(&self, path: &str, mode: u32) {
            fs::set_permissions(self.path(path), Permissions::from_mode(mode)).unwrap();
        }

        fn read_as(&self, uid: u32) -> Result<Option<Ceiling>, Error> {
            let administrator = || Administrator { uids: vec![uid], top: self.path("") };
            Ceiling::read(&self.path("etc/examroom/policy.toml"), administrator)
        }

        fn uid(&self) -> u32 {
            fs::metadata(self.path("")).unwrap().uid()
        }

        fn read(&self) -> Result<Option<Ceiling>, Error> {
            self.read_as(self.uid())
        }
    }

    #[test]
    fn anything_on_the_way_that_others_can_write_is_refused() {
        let steps = ["etc", "etc/examroom", "etc/examroom/policy.toml", "site", "site/base.toml"];
        for (step, mode) in steps.into_iter().flat_map(|step| [(step, 0o775), (step, 0o757)]) {
            let host = Host::new();
            assert!(!host.read().unwrap().unwrap().allows_in_place());
            host.chmod(step, mode);
            let error = host.read().unwrap_err().to_string();
            assert!(error.contains(&format!("{step} is writable by others")), "{error}");
        }
    }

    #[test]
    fn another_owner_is_refused() {
        let host = Host::new();
        assert!(host.read().is_ok());
        assert!(host.read_as(host.uid() + 1).unwrap_err().to_string().contains("is not owned by root"));
    }

    #[test]
    fn only_a_file_that_is_surely_absent_means_no_ceiling() {
        let (host, file) = (Host::new(), "etc/examroom/policy.toml");
        host.write(file, "version = ");
        assert!(host.read().is_err());
        fs::remove_file(host.path(file)).unwrap();
        assert!(host.read().unwrap().is_none());
        host.chmod("etc/examroom", 0o777);
        assert!(host.read().is_err());
        host.chmod("etc/examroom", 0o755);
        for target in ["missing.toml", "policy.toml", "."] {
            symlink(target, host.path(file)).unwrap();
            assert!(host.read().is_err(), "{target}");
            fs::remove_file(host.path(file)).unwrap();
        }
        fs::remove_dir_all(host.path("etc/examroom")).unwrap();
        assert!(host.read().unwrap().is_none());
    }

    #[test]
    fn a_link_in_the_ceiling_counts_only_if_the_administrator_made_it() {
        let host = Host::new();
        symlink("../etc", host.path("site/data")).unwrap();
        host.write("site/base.toml", "version = 1\n[filesystem]\nread = ['data']");
        let ceiling = host.read().unwrap().unwrap();
        let mut policy = Policy::default();
        policy.filesystem.read.push(host.path("etc/examroom"));
        assert_eq!(ceiling.apply(&mut policy), Ok(()));
        host.chmod("site", 0o777);
        assert!(matches!(ceiling.apply(&mut policy), Err(Error::Forbidden(_))));
    }
}
