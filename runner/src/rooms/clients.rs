//! The settings in a room's home that lead its package managers to the policy's registries.

use std::fs;
use std::path::PathBuf;

use examroom_policies::{RegistryKind, RegistryUrl};
use examroom_sandbox::HOME;
use examroom_toolchains::GoChecksums;

use super::discovery::Discovery;
use super::trust::BUNDLE;

/// Where `apt-get install` unpacks, from the home folder. The system's folders are read-only.
const APT_ROOT: &str = ".local/apt";

#[derive(Debug, Clone, Default)]
pub(super) struct Clients {
    /// By their paths from the home folder. One that starts with `#!` is a program.
    pub(super) files: Vec<(PathBuf, String)>,
    pub(super) env: Vec<(String, String)>,
    /// Folders for the end of `PATH`.
    pub(super) path: Vec<String>,
    /// The name and URL of the checksum database that the room's Go will ask for.
    pub(super) go_checksums: Option<(String, RegistryUrl)>,
}

impl Clients {
    /// A client with one registry gets the `configured` one, or else the first that is `written`. A client
    /// with many gets them all, the written ones first.
    pub(super) fn add(
        &mut self,
        kind: RegistryKind,
        written: &[RegistryUrl],
        configured: &[RegistryUrl],
        discovery: &Discovery,
    ) {
        let Discovery { source, toolchains, .. } = discovery;
        let Some(main) = configured.first().or(written.first()) else { return };
        let mut all = Vec::new();
        for url in written.iter().chain(configured) {
            all.extend((!all.contains(&url)).then_some(url));
        }
        match kind {
            RegistryKind::Maven => self.maven(main, all.len() == 1),
            RegistryKind::Pypi => self.python(&all),
            RegistryKind::Npm => {
                self.file(".npmrc", format!("registry={main}/\naudit=false\nupdate-notifier=false\n"))
            }
            RegistryKind::Cargo => {
                // Cargo refuses to replace its default with the same index.
                let default = source.default_registry(kind, toolchains).ok();
                if default.and_then(|url| RegistryUrl::parse(&url).ok()).as_ref() != Some(main) {
                    self.cargo(main);
                }
            }
            RegistryKind::Go => self.go(&all, configured.first().and_then(|_| discovery.go_checksums())),
            RegistryKind::Apt => self.apt(&all, &source.registries(kind, toolchains).unwrap_or_default()),
            RegistryKind::Conda => self.conda(&all, main),
        }
    }

    /// An image's apt has its own sources, and installs for real.
    pub(super) fn for_images(mut self) -> Self {
        self.files.retain(|(path, _)| !path.starts_with(APT_ROOT));
        self.env.retain(|(name, _)| name != "APT_CONFIG");
        self
    }

    /// The profile puts `central` before a project's other repositories, so it is used only if there are none.
    fn maven(&mut self, url: &RegistryUrl, is_alone: bool) {
        let url = url.to_string().replace('&', "&amp;").replace('<', "&lt;");
        let active = if is_alone { "<activeProfile>examroom</activeProfile>" } else { "" };
        let settings = include_str!("maven-settings.xml").replace("{active}", active).replace("{url}", &url);
        self.file(".m2/settings.xml", settings);
    }

    fn python(&mut self, urls: &[&RegistryUrl]) {
        let (mut pip, mut uv) = ("[global]\ndisable-pip-version-check = true\n".to_owned(), String::new());
        let Some((last, others)) = urls.split_last() else { return };
        pip += &format!("index-url = {last}\n");
        if !others.is_empty() {
            pip += &format!("extra-index-url = {}\n", joined(others, " "));
        }
        let plain = Vec::from_iter(urls.iter().filter(|url| !url.tls()).map(|url| url.host().to_string()));
        if !plain.is_empty() {
            pip += &format!("trusted-host = {}\n", plain.join(" "));
        }
        for url in urls {
            uv += &format!("[[index]]\nurl = \"{url}\"\ndefault = {}\n", url == last);
        }
        self.file(".config/pip/pip.conf", pip);
        self.file(".config/uv/uv.toml", uv);
    }

    fn cargo(&mut self, url: &RegistryUrl) {
        let config = format!(
            "source.crates-io.replace-with = \"policy\"\nregistries.policy.index = \"sparse+{url}/\"\n"
        );
        self.file(".cargo/config.toml", config);
    }

    /// A rule with a `url` grants no checksum database beside it, so only `go.sum` is checked then.
    fn go(&mut self, urls: &[&RegistryUrl], checksums: Option<GoChecksums>) {
        let GoChecksums { database, except } =
            checksums.unwrap_or(GoChecksums { database: "off".into(), except: None });
        let except = except.map(|modules| format!("GONOSUMDB={modules}\n")).unwrap_or_default();
        self.file(".config/go/env", format!("GOPROXY={}\nGOSUMDB={database}\n{except}", joined(urls, ",")));
        // It is written `NAME[+KEY] [URL]`.
        let name = database.split(['+', ' ']).next().unwrap_or_default();
        let url =
            database.split_once(' ').map_or(format!("https://{name}"), |(_, url)| url.trim().to_owned());
        self.go_checksums =
            RegistryUrl::parse(&url).ok().filter(|_| name != "off").map(|url| (name.to_owned(), url));
    }

    /// The host's sources are used if the policy has them. Any other archive is taken to have the host's release.
    fn apt(&mut self, urls: &[&RegistryUrl], hosts: &[String]) {
        let hosts = Vec::from_iter(hosts.iter().filter_map(|url| RegistryUrl::parse(url).ok()));
        let (root, read) =
            (format!("{HOME}/{APT_ROOT}"), |path| fs::read_to_string(path).unwrap_or_default());
        let mut config = include_str!("apt.conf").replace("ROOT", &root);
        let (mut sources, mut others) = (String::new(), urls.to_vec());
        if urls.iter().any(|url| hosts.contains(url)) {
            sources = read("/etc/apt/sources.list") + "\n";
            others.retain(|url| !hosts.contains(url));
        } else {
            config += &format!("Dir::Etc::sourceparts \"{root}/parts\";\n");
        }
        let release = read("/etc/os-release");
        let suite =
            release.lines().find_map(|line| line.strip_prefix("VERSION_CODENAME=")).unwrap_or("stable");
        sources.extend(others.iter().map(|url| format!("deb {url} {} main\n", suite.trim_matches('"'))));
        let folders = ["lists/partial/.keep", "cache/archives/partial/.keep", "parts/.keep"];
        let files = [
            ("apt.conf", config),
            ("sources.list", sources),
            // The room sees the host's packages, so apt must count them as installed.
            ("status", read("/var/lib/dpkg/status")),
            ("unpack", include_str!("apt-unpack.sh").into()),
        ];
        for (name, text) in files.into_iter().chain(folders.map(|name| (name, String::new()))) {
            self.file(&format!("{APT_ROOT}/{name}"), text);
        }
        self.env.push(("APT_CONFIG".into(), format!("{root}/apt.conf")));
        self.path.extend(["usr/bin", "bin"].map(|folder| format!("{root}/{folder}")));
    }

    /// The alias lets `-c NAME` mean the policy's channel.
    fn conda(&mut self, urls: &[&RegistryUrl], main: &RegistryUrl) {
        let whole = main.to_string();
        let alias =
            whole.rsplit_once('/').filter(|_| !main.prefix().is_empty()).map_or(&*whole, |(alias, _)| alias);
        let channels = joined(urls, "\", \"");
        self.file(
            ".condarc",
            format!("channels: [\"{channels}\"]\nchannel_alias: \"{alias}\"\nssl_verify: {BUNDLE}\n"),
        );
    }

    fn file(&mut self, path: &str, text: String) {
        self.files.push((path.into(), text));
    }
}

fn joined(urls: &[&RegistryUrl], separator: &str) -> String {
    urls.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
}
