//! A context, an offline cache with the image `base`, and a workshop.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use examroom_builds::{Error, Recipe, Run, Workshop, build};
use examroom_grader::Fault;
use examroom_images::{Config, Image, Images, Layer};
use examroom_trees::Tree;
use tempfile::TempDir;

const BASE: &str = "mkdir -p usr/bin tmp etc; chmod 1777 tmp; echo base >etc/name; ln -s usr/bin bin; \
                    ln -s /etc usr/settings; ln -s name etc/alias";

pub(crate) struct Bench {
    folder: TempDir,
    pub(crate) images: Images,
    pub(crate) runs: Mutex<Vec<Run>>,
    pub(crate) notes: Mutex<Vec<String>>,
    /// Held by a test to keep commands from ending.
    pub(crate) gate: Mutex<()>,
}

impl Bench {
    /// `script` fills the context.
    pub(crate) fn new(script: &str) -> Bench {
        let folder = tempfile::tempdir().unwrap();
        let images = Images::new(folder.path().join("cache"), true);
        let bench =
            Bench { folder, images, runs: Mutex::default(), notes: Mutex::default(), gate: Mutex::default() };
        fs::create_dir(bench.path("context")).unwrap();
        bench.sh(&format!("(mkdir ../base; cd ../base; {BASE}; tar -cf ../base.tar *)\n{script}"));
        let layer = bench.images.add_layer(&mut fs::File::open(bench.path("base.tar")).unwrap()).unwrap();
        let env = vec![("PATH".into(), "/bin".into()), ("OLD".into(), "old".into())];
        let config = Config { env, cmd: vec!["sh".into()], ..Config::default() };
        bench.images.tag(&bench.images.derive(None, Some(layer), config).unwrap(), "base").unwrap();
        bench
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs a script in the context, and returns its output.
    pub(crate) fn sh(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-ec", &format!("umask 022\n{script}")]).env("LC_ALL", "C");
        let output = command.current_dir(self.path("context")).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// The Dockerfile is kept out of the context.
    pub(crate) fn recipe(&self, dockerfile: &str) -> Recipe {
        fs::write(self.path("Dockerfile"), dockerfile).unwrap();
        Recipe { dockerfile: self.path("Dockerfile"), context: self.path("context"), ..Recipe::default() }
    }

    pub(crate) fn cook(&self, recipe: &Recipe) -> Result<Image, Error> {
        build(&self.images, self, recipe, &|note| self.notes.lock().unwrap().push(note.into()))
    }

    pub(crate) fn build(&self, dockerfile: &str) -> Image {
        self.cook(&self.recipe(dockerfile)).map_err(|error| error.to_string()).unwrap()
    }

    /// The message of a build that the Dockerfile or the context makes fail.
    pub(crate) fn refusal(&self, dockerfile: &str) -> String {
        let error = self.cook(&self.recipe(dockerfile)).unwrap_err();
        assert!(error.blames_content(), "{error}");
        error.to_string().replace(&format!("{}/", self.folder.path().display()), "")
    }

    /// Runs a script at the root of the image's files.
    pub(crate) fn inside(&self, image: &Image, script: &str) -> String {
        self.sh(&format!("cd {}; {script}", self.files(image).unwrap().path().display()))
    }

    /// The files and links of the image that this builds, with a space between them.
    pub(crate) fn listing(&self, dockerfile: &str) -> String {
        self.inside(&self.build(dockerfile), "find . ! -type d -printf '%P\\n' | sort | xargs").trim().into()
    }

    /// The commands since the last call.
    pub(crate) fn take_runs(&self) -> Vec<Run> {
        std::mem::take(&mut self.runs.lock().unwrap())
    }

    pub(crate) fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.notes.lock().unwrap())
    }
}

impl Workshop for Bench {
    /// Writes the last argument to `/ran`. The command `false` fails.
    fn run(&self, _: &Image, step: &Run) -> Result<Layer, Error> {
        self.runs.lock().unwrap().push(step.clone());
        drop(self.gate.lock());
        let last = step.argv.last().unwrap();
        if last == "false" {
            return Err(Error::Workshop(Fault::input("it failed")));
        }
        let tar = tar_of(&[("ran", tar::EntryType::Regular, last)]);
        Ok(self.images.add_layer(&mut tar.as_slice())?)
    }

    fn files(&self, image: &Image) -> Result<Tree, Error> {
        let merged = tempfile::tempdir_in(self.folder.path()).unwrap().keep();
        for layer in &image.layers {
            self.sh(&format!("cp -a --remove-destination {}/. {}", layer.folder.display(), merged.display()));
        }
        Ok(Tree::open(&merged).unwrap())
    }
}

/// A tar with any names at all. The text is a file's content or a link's target.
pub(crate) fn tar_of(members: &[(&str, tar::EntryType, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for &(name, kind, text) in members {
        let is_link = kind.is_symlink() || kind.is_hard_link();
        let (target, content) = if is_link { (text, "") } else { ("", text) };
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_mode(0o644);
        header.set_size(content.len() as u64);
        header.set_cksum();
        tar.append(&header, content.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
