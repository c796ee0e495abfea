//! The kinds of toolchain: their names, and what to install when the host has none.

use crate::Error;
use crate::conda::Order;

/// What `jdk` installs.
const DEFAULT_JDK: u8 = 17;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Of one major version, or of any.
    Jdk(Option<u8>),
    Maven,
    /// Its default plug-ins differ much from those of earlier versions.
    Maven39,
    Gradle,
    Python,
    Uv,
    Node,
    Rust,
    Go,
}

impl Kind {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let major = name.strip_prefix("jdk-").and_then(|major| major.parse().ok()).filter(|&major| major > 0);
        [
            Self::Jdk(major),
            Self::Maven,
            Self::Maven39,
            Self::Gradle,
            Self::Python,
            Self::Uv,
            Self::Node,
            Self::Rust,
            Self::Go,
        ]
        .into_iter()
        .find(|kind| kind.name() == name)
    }

    pub(crate) fn name(self) -> String {
        match self {
            Self::Jdk(Some(major)) => format!("jdk-{major}"),
            Self::Jdk(None) => "jdk".into(),
            Self::Python => "python".into(),
            Self::Rust => "rust".into(),
            Self::Maven => "maven".into(),
            Self::Maven39 => "maven-3.9".into(),
            Self::Gradle | Self::Uv | Self::Node | Self::Go => self.program().into(),
        }
    }

    /// The program that marks a home. A JRE has `java`, but no `javac`.
    pub(crate) fn program(self) -> &'static str {
        match self {
            Self::Jdk(_) => "javac",
            Self::Maven | Self::Maven39 => "mvn",
            Self::Gradle => "gradle",
            Self::Python => "python3",
            Self::Uv => "uv",
            Self::Node => "node",
            Self::Rust => "rustc",
            Self::Go => "go",
        }
    }

    /// What version managers call it.
    pub(crate) fn plugins(self) -> &'static [&'static str] {
        match self {
            Self::Jdk(_) => &["java"],
            Self::Maven | Self::Maven39 => &["maven"],
            Self::Gradle => &["gradle"],
            Self::Python => &["python"],
            Self::Uv => &["uv"],
            Self::Node => &["node", "nodejs"],
            Self::Rust => &["rust"],
            Self::Go => &["go", "golang"],
        }
    }

    /// The tool that comes along if the host has it.
    pub(crate) fn companion(self) -> Option<Self> {
        match self {
            Self::Jdk(_) => Some(Self::Gradle),
            Self::Python => Some(Self::Uv),
            _ => None,
        }
    }

    /// The kind that is installed in its place.
    pub(crate) fn pinned(self) -> Self {
        if self == Self::Jdk(None) { Self::Jdk(Some(DEFAULT_JDK)) } else { self }
    }

    pub(crate) fn order(self) -> Result<Order, Error> {
        match self {
            Self::Jdk(major) => Order::parse(&format!("openjdk {}.*", major.unwrap_or(DEFAULT_JDK))),
            // These depend on any JDK, but the policy chooses which one runs them.
            Self::Maven => Ok(Order::parse("maven >=3.6.3,<4.0a0")?.without("openjdk")),
            Self::Maven39 => Ok(Order::parse("maven 3.9.*")?.without("openjdk")),
            Self::Gradle => Ok(Order::parse("gradle")?.without("openjdk")),
            // pip brings Python, but Python need not bring pip.
            Self::Python => Order::parse("pip"),
            Self::Uv => Order::parse("uv"),
            Self::Node => Order::parse("nodejs"),
            // rustc links with the system's `cc`, not with conda's.
            Self::Rust => Ok(Order::parse("rust")?.without("gcc_impl_")),
            Self::Go => Order::parse("go-nocgo"),
        }
    }

    /// How to get it without conda-forge.
    pub(crate) fn advice(self) -> String {
        match self {
            Self::Jdk(Some(major)) => format!("install JDK {major} and set JAVA_HOME_{major} to it"),
            Self::Jdk(None) => "install a JDK and set JAVA_HOME to it".into(),
            Self::Maven => "install Maven 3.6.3 or a later 3.x and put `mvn` on PATH".into(),
            Self::Maven39 => "install Maven 3.9 and set MAVEN_HOME to it".into(),
            _ => format!("install it and put `{}` on PATH", self.program()),
        }
    }
}
