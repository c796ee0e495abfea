//! A pinned Python environment, which rooms can be granted.

use std::path::PathBuf;

/// What it must hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PythonWish {
    /// The interpreter's version, such as `3.12`.
    pub version: String,
    /// Its packages, each as `name==version`. Only wheels are installed.
    pub pins: Vec<String>,
}

/// An installed one. Its paths are the same on the host and in a room.
#[derive(Clone, Debug)]
pub struct Python {
    /// The folder of its programs.
    pub bin: PathBuf,
    /// The folder of its packages.
    pub packages: PathBuf,
    /// The folder of its standard library.
    pub library: PathBuf,
    /// What a room must be granted to run it.
    pub grants: Vec<PathBuf>,
}

impl PythonWish {
    /// Reads the text of a requirements file. Nothing but exact pins is taken: an option or a URL would choose
    /// where packages come from.
    pub fn parse(version: &str, requirements: &str) -> Result<Self, String> {
        let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        if !version.split_once('.').is_some_and(|(major, minor)| major == "3" && is_number(minor)) {
            return Err(format!("{version:?} is not a version of Python such as \"3.12\""));
        }
        let is_word = |text: &str, more: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
        };
        let mut pins = Vec::new();
        for (number, line) in (1..).zip(requirements.lines()) {
            let line = line.split('#').next().unwrap_or_default().trim();
            match line.split_once("==").map(|(name, version)| (name.trim(), version.trim())) {
                Some((name, version)) if is_word(name, "._-[],") && is_word(version, ".+!-") => {
                    pins.push(format!("{name}=={version}"));
                }
                _ if line.is_empty() => {}
                _ => return Err(format!("line {number}: {line:?} is not a pin; write it as `name==1.2.3`")),
            }
        }
        Ok(Self { version: version.into(), pins })
    }
}

#[cfg(test)]
mod tests {
    use super::PythonWish;

    #[test]
    fn only_exact_pins_are_taken() {
        let wish =
            PythonWish::parse("3.12", "# web\r\nFlask == 3.1.3  # why\r\n\r\nuvicorn[standard]==0.58.0")
                .unwrap();
        assert_eq!(wish.pins, ["Flask==3.1.3", "uvicorn[standard]==0.58.0"]);
        for line in ["flask", "flask>=3", "flask==3.*", "--index-url==x", "a @ https://x.test/a==1", "-e ."] {
            assert!(
                PythonWish::parse("3.12", &format!("a==1\n{line}")).unwrap_err().starts_with("line 2"),
                "{line}"
            );
        }
        assert!(PythonWish::parse("3.12 other", "").is_err());
    }
}
