//! A Dockerfile as stages of instructions. No variable is expanded yet.

use std::path::{Path, PathBuf};

use examroom_grader::Fault;

use crate::error::{Refusal, shortened, wrong};
use crate::lines::{self, Document, Line};
use crate::{Error, Place, words};

const MAX_STAGES: usize = 100;

pub(crate) struct Dockerfile {
    pub(crate) path: PathBuf,
    pub(crate) escape: char,
    /// The `ARG`s before the first `FROM`.
    pub(crate) globals: Vec<(Origin, Vec<Argument>)>,
    /// At least one.
    pub(crate) stages: Vec<Stage>,
}

pub(crate) struct Stage {
    pub(crate) origin: Origin,
    pub(crate) base: String,
    pub(crate) platform: Option<String>,
    /// In lower case.
    pub(crate) name: Option<String>,
    pub(crate) instructions: Vec<(Origin, Instruction)>,
}

/// How messages name an instruction.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub(crate) line: usize,
    pub(crate) summary: String,
}

/// A name, and its default.
pub(crate) type Argument = (String, Option<String>);

pub(crate) enum Instruction {
    Arg(Vec<Argument>),
    Cmd(Command),
    Copy(Transfer),
    Entrypoint(Command),
    Env(Vec<(String, String)>),
    Expose(Vec<String>),
    Healthcheck(Healthcheck),
    Label(Vec<(String, String)>),
    Maintainer,
    Run(Command, Vec<Document>),
    Shell(Vec<String>),
    StopSignal(String),
    User(String),
    Volume(Vec<String>),
    Workdir(String),
}

pub(crate) enum Command {
    Exec(Vec<String>),
    Shell(String),
}

/// A `COPY` or an `ADD`.
pub(crate) struct Transfer {
    pub(crate) is_add: bool,
    pub(crate) from: Option<String>,
    pub(crate) chmod: Option<String>,
    pub(crate) sources: Vec<String>,
    pub(crate) documents: Vec<Document>,
    pub(crate) destination: String,
}

pub(crate) struct Healthcheck {
    /// In the form of an image's configuration: `NONE`, `CMD` or `CMD-SHELL` comes first.
    pub(crate) test: Vec<String>,
    /// By their names in an image's configuration. Times are in nanoseconds.
    pub(crate) settings: Vec<(&'static str, u64)>,
}

impl Dockerfile {
    pub(crate) fn parse(path: &Path, text: &str) -> Result<Dockerfile, Error> {
        let lines::Lines { escape, lines } = lines::read(path, text)?;
        let mut file = Dockerfile { path: path.into(), escape, globals: Vec::new(), stages: Vec::new() };
        for line in lines {
            let number = line.number;
            file.add(line).map_err(|refusal| refusal.at(path, number))?;
        }
        if file.stages.is_empty() {
            return Err(Refusal::Wrong("there is no FROM instruction".into()).at(path, None));
        }
        Ok(file)
    }

    pub(crate) fn stage_named(&self, name: &str) -> Option<usize> {
        self.stages
            .iter()
            .position(|stage| stage.name.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name)))
    }

    /// Whether any `ARG` has this name.
    pub(crate) fn declares(&self, name: &str) -> bool {
        let has = |arguments: &[Argument]| arguments.iter().any(|(own, _)| own == name);
        let mut instructions = self.stages.iter().flat_map(|stage| &stage.instructions);
        self.globals.iter().any(|(_, arguments)| has(arguments))
            || instructions.any(|(_, it)| matches!(it, Instruction::Arg(arguments) if has(arguments)))
    }

    fn add(&mut self, line: Line) -> Result<(), Refusal> {
        let spaced = Vec::from_iter([line.keyword.as_str()].into_iter().chain(line.rest.split_whitespace()));
        let origin = Origin { line: line.number, summary: shortened(&spaced.join(" "), 100) };
        if line.keyword == "FROM" {
            let stage = self.stage(origin, &line)?;
            self.stages.push(stage);
            return Ok(());
        }
        match (instruction(line, self.escape)?, self.stages.last_mut()) {
            (instruction, Some(stage)) => stage.instructions.push((origin, instruction)),
            (Instruction::Arg(arguments), None) => self.globals.push((origin, arguments)),
            (_, None) => return wrong("only ARG may come before the first FROM"),
        }
        Ok(())
    }

    fn stage(&self, origin: Origin, line: &Line) -> Result<Stage, Refusal> {
        if self.stages.len() == MAX_STAGES {
            return wrong(format!("over the limit of {MAX_STAGES} stages"));
        }
        let ([platform], rest) = flags(line, self.escape, ["platform"], &[])?;
        let (base, name) = match words::split(rest, self.escape)[..] {
            [base] => (base, None),
            [base, word, name] if word.eq_ignore_ascii_case("as") => (base, Some(name.to_ascii_lowercase())),
            _ => return wrong("write `FROM IMAGE` or `FROM IMAGE AS NAME`"),
        };
        if let Some(name) = &name {
            let fits = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || !name.chars().all(fits) {
                return wrong(format!(
                    "the stage's name `{name}` must be a letter, then letters, digits or -_."
                ));
            }
            if self.stage_named(name).is_some() {
                return wrong(format!("an earlier stage is also named `{name}`"));
            }
        }
        Ok(Stage { origin, base: base.into(), platform, name, instructions: Vec::new() })
    }
}

impl Origin {
    pub(crate) fn blame(&self, file: &Path, cause: Error) -> Error {
        let place = Place { file: file.into(), line: Some(self.line) };
        match cause {
            Error::Workshop(fault) => {
                Error::Workshop(Fault::new(fault.kind, format_args!("{place}: {fault}")))
            }
            _ => Error::Step { place, instruction: self.summary.clone(), cause: cause.into() },
        }
    }
}

fn instruction(line: Line, escape: char) -> Result<Instruction, Refusal> {
    let keyword = line.keyword.as_str();
    let plain = || match flags(&line, escape, [], &[])? {
        ([], "") => wrong(format!("{keyword} needs an argument")),
        ([], rest) => Ok(rest),
    };
    Ok(match keyword {
        "ADD" | "COPY" => Instruction::Copy(transfer(&line, escape)?),
        "ARG" => Instruction::Arg(
            words::split(plain()?, escape).into_iter().map(argument).collect::<Result<_, _>>()?,
        ),
        "CMD" => Instruction::Cmd(command(plain()?)?),
        "ENTRYPOINT" => Instruction::Entrypoint(command(plain()?)?),
        "ENV" => Instruction::Env(pairs(keyword, plain()?, escape)?),
        "EXPOSE" => Instruction::Expose(list(plain()?, escape)?),
        "HEALTHCHECK" => Instruction::Healthcheck(healthcheck(&line, escape)?),
        "LABEL" => Instruction::Label(pairs(keyword, plain()?, escape)?),
        "MAINTAINER" => plain().map(|_| Instruction::Maintainer)?,
        "ONBUILD" => return Err(Refusal::Unsupported("ONBUILD".into())),
        "RUN" => match command(flags(&line, escape, [], &["device", "mount", "network", "security"])?.1)? {
            Command::Exec(argv) if argv.is_empty() => return wrong("RUN needs a command"),
            Command::Shell(text) if text.is_empty() => return wrong("RUN needs a command"),
            command => Instruction::Run(command, line.documents),
        },
        "SHELL" => match json(plain()?)? {
            Some(argv) if !argv.is_empty() => Instruction::Shell(argv),
            _ => return wrong(r#"SHELL takes a JSON list, such as ["/bin/bash", "-c"]"#),
        },
        "STOPSIGNAL" => Instruction::StopSignal(plain()?.into()),
        "USER" => Instruction::User(plain()?.into()),
        "VOLUME" => Instruction::Volume(list(plain()?, escape)?),
        "WORKDIR" => Instruction::Workdir(plain()?.into()),
        _ => {
            return wrong(format!(
                "`{}` is not an instruction; if it continues the line before, end that one with {escape}",
                shortened(keyword, 40)
            ));
        }
    })
}

/// The values of the `known` flags, and the text after all flags. `refused` are the others that Docker has.
fn flags<'a, const N: usize>(
    line: &'a Line,
    escape: char,
    known: [&str; N],
    refused: &[&str],
) -> Result<([Option<String>; N], &'a str), Refusal> {
    let mut values = [const { None }; N];
    let mut rest = line.rest.as_str();
    while let Some((word, after)) = words::next(rest, escape) {
        let Some(flag) = word.strip_prefix("--") else { break };
        rest = after;
        if flag.is_empty() {
            break;
        }
        let (name, value) = flag.split_once('=').unwrap_or((flag, ""));
        match known.iter().position(|own| *own == name).map(|at| &mut values[at]) {
            Some(Some(_)) => return wrong(format!("--{name} is given twice")),
            Some(_) if value.is_empty() && name != "link" => return wrong(format!("write --{name}=VALUE")),
            Some(slot) => *slot = Some(value.to_owned()),
            None if refused.contains(&name) => {
                return Err(Refusal::Unsupported(format!("`{} --{name}`", line.keyword)));
            }
            None => return wrong(format!("{} has no flag --{name}", line.keyword)),
        }
    }
    Ok((values, rest))
}

/// What is not JSON is for the shell, as in `RUN [ -e file ]`.
fn json(text: &str) -> Result<Option<Vec<String>>, Refusal> {
    let Ok(values) = serde_json::from_str::<Vec<serde_json::Value>>(text) else { return Ok(None) };
    let string = |value: &serde_json::Value| match value.as_str() {
        Some(string) if !string.contains('\0') => Ok(string.to_owned()),
        _ => wrong(format!("the list may hold only text in double quotes, not {value}")),
    };
    values.iter().map(string).collect::<Result<_, _>>().map(Some)
}

fn command(text: &str) -> Result<Command, Refusal> {
    Ok(json(text)?.map_or_else(|| Command::Shell(text.into()), Command::Exec))
}

fn list(text: &str, escape: char) -> Result<Vec<String>, Refusal> {
    Ok(json(text)?.unwrap_or_else(|| words::split(text, escape).into_iter().map(Into::into).collect()))
}

fn argument(word: &str) -> Result<Argument, Refusal> {
    match word.split_once('=') {
        Some(("", _)) => wrong("ARG needs a name before the ="),
        Some((name, default)) => Ok((name.into(), Some(default.into()))),
        None => Ok((word.into(), None)),
    }
}

/// `NAME=VALUE...`, or the older `NAME VALUE`.
fn pairs(keyword: &str, text: &str, escape: char) -> Result<Vec<(String, String)>, Refusal> {
    let pair = |word: &str| match word.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => wrong(format!("`{word}` is not NAME=VALUE: {keyword} takes pairs, with quotes around spaces")),
    };
    match words::next(text, escape) {
        Some((name, value)) if !name.contains('=') && !value.is_empty() => {
            Ok(vec![(name.into(), value.into())])
        }
        _ => words::split(text, escape).into_iter().map(pair).collect(),
    }
}

fn transfer(line: &Line, escape: char) -> Result<Transfer, Refusal> {
    let is_add = line.keyword == "ADD";
    let refused: &[&str] =
        if is_add { &["checksum", "exclude", "keep-git-dir", "unpack"] } else { &["exclude", "parents"] };
    // Owners are not kept, and `--link` is about Docker's cache.
    let ([from, chmod, _, _], rest) = flags(line, escape, ["from", "chmod", "chown", "link"], refused)?;
    let from = from.map(|from| from.replace(['"', '\''], ""));
    match &from {
        Some(_) if is_add => return wrong("ADD has no flag --from: use COPY"),
        Some(from) if from.contains('$') => {
            return wrong(format!(
                "--from takes no variables: add a stage `FROM {from} AS NAME`, and name that"
            ));
        }
        _ => {}
    }
    let mut sources = list(rest, escape)?;
    let is_document = |word: &String| line.documents.iter().any(|document| document.word == *word);
    let Some(destination) = sources.pop().filter(|last| !sources.is_empty() && !is_document(last)) else {
        return wrong(format!("{} needs a source and a destination", line.keyword));
    };
    sources.retain(|word| !is_document(word));
    Ok(Transfer { is_add, from, chmod, sources, documents: line.documents.clone(), destination })
}

fn healthcheck(line: &Line, escape: char) -> Result<Healthcheck, Refusal> {
    const FLAGS: [&str; 5] = ["interval", "timeout", "start-period", "start-interval", "retries"];
    const NAMES: [&str; 5] = ["Interval", "Timeout", "StartPeriod", "StartInterval", "Retries"];
    let (values, rest) = flags(line, escape, FLAGS, &[])?;
    let mut settings = Vec::new();
    for ((flag, name), value) in FLAGS.into_iter().zip(NAMES).zip(values) {
        let Some(value) = value.map(|value| value.replace(['"', '\''], "")) else { continue };
        let nanoseconds = || humantime::parse_duration(&value).ok()?.as_nanos().try_into().ok();
        match if flag == "retries" { value.parse().ok() } else { nanoseconds() } {
            Some(number) => settings.push((name, number)),
            None => return wrong(format!("--{flag}={value}: write a time as in 30s, and retries as in 3")),
        }
    }
    let (kind, rest) = words::first(rest);
    let test = match (kind.to_ascii_uppercase().as_str(), command(rest)?) {
        ("NONE", _) if rest.is_empty() => vec!["NONE".into()],
        ("CMD", Command::Exec(argv)) if !argv.is_empty() => [vec!["CMD".into()], argv].concat(),
        ("CMD", Command::Shell(text)) if !text.is_empty() => vec!["CMD-SHELL".into(), text],
        _ => return wrong("write `HEALTHCHECK CMD COMMAND` or `HEALTHCHECK NONE`"),
    };
    Ok(Healthcheck { test, settings })
}
