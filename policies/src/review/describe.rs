//! A merged policy, read back in plain words.

use std::fmt::{self, Display};
use std::path::PathBuf;

use crate::glob::Effect;
use crate::host::HostPattern;
use crate::rule::Rule;
use crate::{Filesystem, Limits, Policy, Tunnel};

impl Policy {
    /// Each thing that it grants, denies or limits: a word for the sort, and the particulars.
    pub fn describe(&self) -> Vec<(&'static str, String)> {
        let mut lines = Vec::new();
        for rule in &self.network.rules {
            lines.push((if rule.effect == Effect::Allow { "allow" } else { "deny" }, describe(rule)));
        }
        for registry in &self.network.registries {
            let url = registry.url.as_ref().map_or("the configured one".into(), ToString::to_string);
            let as_of = registry.as_of.map(|moment| format!(", as of {moment:.0}")).unwrap_or_default();
            let denied = Some(registry.denied.len()).filter(|count| *count > 0);
            let denied = denied.map(|count| format!(", with {count} in deny_packages")).unwrap_or_default();
            lines
                .push(("registry", format!("{} at {url}{as_of}{denied} ({})", registry.kind, registry.rule)));
        }
        for model in &self.network.models {
            let ids = model.models.as_ref().map_or("any model that does not search".into(), list);
            lines.push(("model", format!("{ids} over {} at {} ({})", model.protocol, model.url, model.rule)));
        }
        lines.extend(self.network.proxy.iter().map(|proxy| ("proxy", proxy.address.to_string())));
        lines.extend(
            self.network.quota.iter().map(|quota| ("quota", format!("for the room ({})", quota.rule))),
        );

        let paths = |paths: &[PathBuf]| list(paths.iter().map(|path| path.display()));
        let Filesystem { read, write, sockets, devices, hide, .. } = &self.filesystem;
        let Limits { memory, processes, cpus, disk, output, time, .. } = &self.limits;
        let sizes = [("memory", memory), ("disk", disk), ("output", output)];
        let limits =
            sizes.into_iter().filter_map(|(name, bytes)| Some(format!("{name} {} bytes", (*bytes)?)));
        let limits = limits
            .chain(processes.map(|count| format!("{count} processes")))
            .chain(cpus.map(|count| format!("{count} cpus")))
            .chain(time.map(|time| format!("time {}", humantime::format_duration(time))));
        let lists = [
            ("trust", paths(&self.network.ca_files)),
            ("toolchains", list(&self.toolchains)),
            ("read", paths(read)),
            ("write", paths(write)),
            ("sockets", paths(sockets)),
            ("devices", paths(devices)),
            ("hide", paths(hide)),
            ("answers", paths(&self.leak.answers)),
            ("no secret", paths(&self.leak.ignore)),
            ("unscanned", list(self.leak.passes_unread().then_some("passed on and marked"))),
            ("pass", list(&self.environment.pass)),
            ("set", list(self.environment.set.keys())),
            ("host ports", list(&self.ports.host)),
            ("publish", list(&self.ports.publish)),
            ("limits", list(limits)),
        ];
        lines.extend(lists.into_iter().filter(|(_, text)| !text.is_empty()));
        lines
    }
}

fn describe(rule: &Rule) -> String {
    let parts = [
        rule.methods.as_ref().map(list),
        Some(rule.host.to_string()),
        rule.ports.as_ref().map(|ports| format!("on port {}", list(ports))),
        rule.paths.as_ref().map(|paths| format!("at {}", list(paths.iter().map(|glob| glob.as_str())))),
        rule.upstream.as_ref().map(|upstream| format!("by way of {upstream}")),
        rule.inject.as_ref().map(|inject| format!("with ${}", inject.from_env)),
        rule.tunnel.map(|tunnel| format!("as unread {}", if tunnel == Tunnel::Tls { "TLS" } else { "TCP" })),
        rule.quota.as_ref().map(|_| "under a quota".into()),
        Some(format!("({})", rule.label)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn list(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(host) => host.fmt(f),
            Self::Under(name) => write!(f, "*.{name}"),
            Self::Range(range) => range.fmt(f),
            Self::Any => f.write_str("*"),
        }
    }
}
