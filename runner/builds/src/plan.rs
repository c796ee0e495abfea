//! Which stages a target needs, and what each starts from.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use examroom_images::{Config, Image};

use crate::copy::Copying;
use crate::dockerfile::{self, Dockerfile, Instruction, Origin, Transfer};
use crate::error::{Refusal, wrong};
use crate::expand::MAX_EXPANDED_BYTES;
use crate::scope::{Scope, Shared};
use crate::{Error, Recipe, Run};

pub(crate) struct Plan {
    /// By their numbers in the Dockerfile. The last is the target.
    pub(crate) stages: BTreeMap<usize, Stage>,
}

pub(crate) struct Stage {
    pub(crate) base: Base,
    pub(crate) steps: Vec<Step>,
    pub(crate) config: Config,
}

pub(crate) enum Base {
    Scratch,
    Stage(usize),
    Image(Box<Image>),
}

pub(crate) struct Step {
    pub(crate) origin: Origin,
    pub(crate) action: Action,
    /// A `COPY`'s `--from`, and how it was written.
    pub(crate) from: Option<(Base, String)>,
}

/// What changes files. All other instructions change only the configuration.
pub(crate) enum Action {
    Run(Run),
    Copy(Copying),
    MakeFolder(PathBuf),
}

pub(crate) type Getter<'a> = &'a dyn Fn(&str) -> Result<Image, Error>;

/// What a `FROM` or a `--from` names.
enum Named {
    Scratch,
    Stage(usize),
    Image(String),
}

impl Plan {
    /// With no `get`, base images count as empty, and the plan serves only to find mistakes.
    pub(crate) fn new(file: &Dockerfile, recipe: &Recipe, get: Option<Getter>) -> Result<Plan, Error> {
        let at = |origin: &Origin| {
            let line = origin.line;
            move |refusal: Refusal| refusal.at(&file.path, line)
        };
        let shared =
            Shared { escape: file.escape, given: &recipe.args, bytes_left: Cell::new(MAX_EXPANDED_BYTES) };
        let mut globals = Scope::global(&shared);
        for (origin, arguments) in &file.globals {
            globals.declare(arguments, None).map_err(at(origin))?;
        }

        let mut wanted = BTreeSet::from([target(file, recipe)?]);
        let mut bases = BTreeMap::new();
        while let Some(number) = wanted.pop_last() {
            let stage = &file.stages[number];
            let base = base(file, number, &globals).map_err(at(&stage.origin))?;
            wanted.extend(base.stage());
            for (origin, instruction) in &stage.instructions {
                let from = source(file, number, instruction).map_err(at(origin))?;
                wanted.extend(from.and_then(|(from, _)| from.stage()));
            }
            bases.insert(number, base);
        }

        let fetch = |named: Named, origin: &Origin| match (named, get) {
            (Named::Stage(number), _) => Ok(Base::Stage(number)),
            (Named::Image(name), Some(get)) => match get(&name) {
                Ok(image) => Ok(Base::Image(image.into())),
                Err(cause) => Err(origin.blame(&file.path, cause)),
            },
            _ => Ok(Base::Scratch),
        };
        let (mut stages, mut scopes) = (BTreeMap::new(), BTreeMap::<usize, Scope>::new());
        for (number, named) in bases {
            let dockerfile::Stage { origin, instructions, .. } = &file.stages[number];
            let is_unknown = get.is_none() && matches!(named, Named::Image(_));
            let base = fetch(named, origin)?;
            let mut scope = match &base {
                Base::Stage(parent) => scopes[parent].child(),
                Base::Image(image) => Scope::on(&shared, image.config.clone(), false).map_err(at(origin))?,
                Base::Scratch => Scope::on(&shared, Config::default(), is_unknown).map_err(at(origin))?,
            };
            let mut steps = Vec::new();
            for (origin, instruction) in instructions {
                let action = match scope.apply(instruction, &globals) {
                    Err(Refusal::Wrong(_)) if scope.has_guessed() => None,
                    other => other.map_err(at(origin))?,
                };
                let Some(action) = action else { continue };
                let from = match source(file, number, instruction).map_err(at(origin))? {
                    Some((named, written)) => Some((fetch(named, origin)?, written.into())),
                    None => None,
                };
                steps.push(Step { origin: origin.clone(), action, from });
            }
            stages.insert(number, Stage { base, steps, config: scope.config.clone() });
            scopes.insert(number, scope);
        }
        Ok(Plan { stages })
    }
}

impl Named {
    fn stage(&self) -> Option<usize> {
        match self {
            Named::Stage(number) => Some(*number),
            _ => None,
        }
    }
}

fn target(file: &Dockerfile, recipe: &Recipe) -> Result<usize, Error> {
    let Some(name) = &recipe.target else { return Ok(file.stages.len() - 1) };
    file.stage_named(name).ok_or_else(|| {
        let names = Vec::from_iter(file.stages.iter().filter_map(|stage| stage.name.as_deref()));
        let names =
            if names.is_empty() { "none has a name".into() } else { format!("try {}", names.join(", ")) };
        Refusal::Wrong(format!("no stage is named `{name}`: {names}")).at(&file.path, None)
    })
}

fn base(file: &Dockerfile, number: usize, globals: &Scope) -> Result<Named, Refusal> {
    let stage = &file.stages[number];
    if let Some(platform) = &stage.platform {
        globals.check_platform(&globals.word(platform)?)?;
    }
    let name = globals.word(&stage.base)?;
    match file.stage_named(&name) {
        Some(earlier) if earlier < number => Ok(Named::Stage(earlier)),
        _ if name == "scratch" => Ok(Named::Scratch),
        _ if name.is_empty() || name.ends_with(':') => wrong(format!(
            "`{}` comes to `{name}`: set the variable with an ARG before the first FROM",
            stage.base
        )),
        _ => Ok(Named::Image(name)),
    }
}

fn source<'a>(
    file: &Dockerfile,
    number: usize,
    instruction: &'a Instruction,
) -> Result<Option<(Named, &'a str)>, Refusal> {
    let Instruction::Copy(Transfer { from: Some(name), .. }) = instruction else { return Ok(None) };
    let named = match name.parse().ok().or_else(|| file.stage_named(name)) {
        Some(earlier) if earlier < number => Named::Stage(earlier),
        Some(_) => return wrong(format!("--from={name} must name a stage that comes before this one")),
        None if name == "scratch" => Named::Scratch,
        None => Named::Image(name.clone()),
    };
    Ok(Some((named, name)))
}
