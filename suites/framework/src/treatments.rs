//! `framework treatments`: Sanka's converter as a helper, with and without its skill.

use std::path::{Path, PathBuf};

use examroom_suite::clap::{self, Args};
use examroom_suite::trees::{CopyOptions, Tree, copy_tree};
use examroom_suite::{Draft, Fault, FaultKind, Host, PythonWish, Template, folder_digest};

use crate::text::{self, bad};
use crate::{POLICY, embedded, files};

const HELPER: &str = "sanka";
/// Where its package keeps the text.
const SKILL: &str = "sanka_cli/skills/sanka-cli/SKILL.md";
const PROGRAMS: [Template; 2] = [
    ("sanka/bin/sanka", include_str!("../templates/sanka.sh")),
    ("sanka/bin/sanka-step", include_str!("../templates/sanka-step.sh")),
];
const TREATMENT: &str = include_str!("../templates/treatment.toml");

#[derive(Args)]
pub(crate) struct Flags {
    /// A new folder for them
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Other pins of sanka-cli and its dependencies, each as name==version
    #[arg(long, value_name = "FILE")]
    requirements: Option<PathBuf>,
}

pub(crate) fn write(flags: &Flags, host: &dyn Host) -> Result<(), Fault> {
    Draft::check(&flags.out)?;
    let wish = match &flags.requirements {
        Some(path) => PythonWish::parse("3.12", &text::read(path)?).map_err(|why| bad(path, why)),
        None => {
            PythonWish::parse("3.12", embedded::text("python/sanka/requirements.txt")).map_err(Fault::host)
        }
    }?;
    let python = host.rooms(POLICY)?.python(&wish)?;
    let skill = Tree::open_as_is(&python.packages)?.read(SKILL.as_ref(), 256 << 10)?;
    let skill = skill
        .ok_or_else(|| Fault::new(FaultKind::Toolchain, format_args!("these packages have no {SKILL}")))?;

    let draft = Draft::blank(&flags.out)?;
    let mut own = files::Files::from(PROGRAMS.map(|(path, text)| (path.into(), text.into())));
    own.insert(Path::new(HELPER).join("steps.py"), embedded::text("python/sanka/steps.py").into());
    own.insert("SKILL.md".into(), skill);
    files::write(&own, draft.tree(), "")?;
    let helper = draft.tree().path().join(HELPER);
    copy_tree(&python.packages, &helper.join("lib"), &CopyOptions::default())?;
    let pin = folder_digest(&Tree::open_as_is(&helper)?, &|_| true)?;
    for (file, name, skills) in
        [("sanka-cli.toml", "sanka-cli", "[]"), ("with-sanka.toml", "with-sanka", r#"["SKILL.md"]"#)]
    {
        let values = [
            ("treatment", name.into()),
            ("skills", skills.into()),
            ("helper", HELPER.into()),
            ("pin", pin.clone()),
        ];
        draft.fill(&[(file, TREATMENT)], &values)?;
    }
    draft.finish()?;
    host.note(&format!("wrote sanka-cli.toml and with-sanka.toml in {}", flags.out.display()));
    Ok(())
}
