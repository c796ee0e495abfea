//! Turns a plan's pieces into bind mounts, which are all that an engine can make.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Bound::{Excluded, Unbounded};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use examroom_trees::Tree;

use crate::native::message::Fault;
use crate::native::plan::{Access, CPU_INFO, Piece, Plan};
use crate::native::{self, ENTRANCE};
use crate::{Error, Site};

/// The loader of the room's init would obey this file, before the room is sealed.
const PRELOAD: &str = "/etc/ld.so.preload";
/// Engines mount these themselves, wherever a link leads.
const ENGINE_FILES: [&str; 3] = ["/etc/hostname", "/etc/hosts", "/etc/resolv.conf"];
/// Engines read these before a container starts.
const ACCOUNTS: [&str; 2] = ["/etc/passwd", "/etc/group"];

#[derive(Clone, Debug)]
pub(super) struct Bind {
    pub(super) source: PathBuf,
    pub(super) target: PathBuf,
    pub(super) access: Access,
}

impl Bind {
    pub(super) fn read_only(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self { source: source.into(), target: target.into(), access: Access::Read }
    }
}

pub(super) struct Mounts {
    /// Parents first.
    pub(super) binds: Vec<Bind>,
    /// Those that root must mount again, since the room's user cannot use the host's files as they are.
    pub(super) grafts: BTreeMap<PathBuf, Piece>,
}

struct Draft<'a> {
    site: &'a Site,
    binds: BTreeMap<PathBuf, (PathBuf, Access)>,
    /// Holds the files that are mounted.
    store: Tree,
}

impl Mounts {
    pub(super) fn new(plan: &Plan, site: &Site) -> Result<Self, Error> {
        let mut draft =
            Draft { site, binds: BTreeMap::new(), store: Tree::open(&site.new_folder("files")?)? };
        for (target, piece) in plan.root.iter().filter(|(target, _)| *target != Path::new(CPU_INFO)) {
            draft.add(target, piece)?;
        }
        for folder in &plan.pinned {
            if let Some((source, access)) = draft.behind(folder) {
                draft.binds.entry(folder.clone()).or_insert((source, access));
            }
        }
        if let Some(image) = &plan.image {
            let layers = &image.stack.lowers;
            if kind_in(layers, PRELOAD.as_ref()).is_some() {
                draft.add(PRELOAD.as_ref(), &Piece::File(Vec::new()))?;
            }
            let targets = draft
                .binds
                .keys()
                .map(PathBuf::as_path)
                .filter(|it| !ENGINE_FILES.iter().any(|own| it == own));
            // Behind a link, the loader's file would have been missed above.
            refuse_links(layers, targets.chain(["/proc", "/dev", "/sys", ENTRANCE, PRELOAD].map(Path::new)))?;
        }
        draft.protect_inner_mounts();

        let binds = draft.binds.into_iter().map(|(target, (source, access))| Bind { source, target, access });
        let mut mounts = Self { binds: binds.collect(), grafts: BTreeMap::new() };
        for Bind { source, target, access } in &mounts.binds {
            let stat = rustix::fs::stat(source).map_err(|cause| Error::file("open", source)(cause.into()))?;
            let is_closed = *access == Access::Device || access.is_closed(&stat, plan.identity);
            if plan.identity.switched
                && (is_closed || target.ancestors().any(|it| mounts.grafts.contains_key(it)))
            {
                mounts.grafts.insert(target.clone(), Piece::Bind { source: source.clone(), access: *access });
            }
        }
        Ok(mounts)
    }

    pub(super) fn network_files(&self) -> Vec<Bind> {
        self.binds
            .iter()
            .filter(|bind| ENGINE_FILES.iter().any(|own| bind.target == Path::new(own)))
            .cloned()
            .collect()
    }
}

impl Draft<'_> {
    fn add(&mut self, target: &Path, piece: &Piece) -> Result<(), Error> {
        let (source, access) = match piece {
            Piece::Bind { source, access } => (source.clone(), *access),
            Piece::File(bytes) => (self.file(bytes)?, Access::Read),
            Piece::Mask => match self.behind(target).and_then(|(hidden, _)| hidden.metadata().ok()) {
                Some(hidden) if hidden.is_dir() => (self.site.new_folder("cover")?, Access::Read),
                Some(_) => (self.file(b"")?, Access::Read),
                None => return Ok(()),
            },
            // The base image has them.
            Piece::Link(_) => return Ok(()),
            Piece::Overlay(layers) => {
                let why = "a container cannot have an overlay; pass `--workspace-mode copy`".into();
                return Err(Error::BadMount { path: layers.lower.clone(), why });
            }
        };
        self.make_point(target, source.is_dir())?;
        self.binds.insert(target.into(), (source, access));
        Ok(())
    }

    fn file(&self, bytes: &[u8]) -> Result<PathBuf, Error> {
        let name = PathBuf::from(self.binds.len().to_string());
        let unused = (0..)
            .map(|count| name.with_extension(count.to_string()))
            .find(|it| !self.store.path().join(it).exists());
        let name = unused.unwrap_or(name);
        self.store.write(&name, bytes, bytes.starts_with(b"#!"))?;
        Ok(self.store.path().join(name))
    }

    /// The bind that holds `path`, other than one at it.
    fn holder<'p>(&self, path: &'p Path) -> Option<(&'p Path, &(PathBuf, Access), &'p Path)> {
        path.ancestors()
            .skip(1)
            .find_map(|top| Some((top, self.binds.get(top)?, path.strip_prefix(top).ok()?)))
    }

    /// The host's path that the room sees at `path`.
    fn behind(&self, path: &Path) -> Option<(PathBuf, Access)> {
        let held = || self.holder(path).map(|(_, (source, access), rest)| (source.join(rest), *access));
        self.binds.get(path).cloned().or_else(held)
    }

    /// An engine would fail in a read-only folder, and leave root's files in the site.
    fn make_point(&mut self, target: &Path, is_folder: bool) -> Result<(), Error> {
        let Some((top, (source, access), rest)) = self.holder(target) else { return Ok(()) };
        let exists = |part: &&Path| source.join(part).symlink_metadata().is_ok();
        let nearest = rest.ancestors().find(exists).unwrap_or("".as_ref());
        if nearest == rest || *access == Access::Shared {
            return Ok(());
        }
        if !source.starts_with(self.site.path()) {
            let (folder, shown) = (source.join(nearest), top.join(nearest).components().collect());
            self.unfold(&folder, shown)?;
            return self.make_point(target, is_folder);
        }
        let (tree, inner) = (Tree::open(source)?, rest.join("placeholder"));
        if is_folder {
            tree.write(&inner, b"", false)?;
            return Ok(tree.remove(&inner)?);
        }
        Ok(tree.write(rest, b"", false)?)
    }

    /// Shows a host's folder entry by entry, in one of the site's, so that one can be added.
    fn unfold(&mut self, folder: &Path, shown: PathBuf) -> Result<(), Error> {
        let copy = Tree::open(&self.site.new_folder("unfolded")?)?;
        self.binds.insert(shown.clone(), (copy.path().into(), Access::Read));
        for entry in fs::read_dir(folder).map_err(Error::file("list", folder))?.flatten() {
            let (source, target) = (entry.path(), shown.join(entry.file_name()));
            match fs::read_link(&source) {
                Ok(destination) => copy.symlink(entry.file_name().as_ref(), &destination)?,
                Err(_) => {
                    self.make_point(&target, source.is_dir())?;
                    self.binds.entry(target).or_insert((source, Access::Read));
                }
            }
        }
        Ok(())
    }

    /// Older engines make only the top of a bind read-only.
    fn protect_inner_mounts(&mut self) {
        let (points, mut inner) = (native::mounts(), Vec::new());
        for (target, (source, _)) in self.binds.iter().filter(|(_, (_, access))| *access == Access::Read) {
            let below = points.range::<Path, _>((Excluded(source.as_path()), Unbounded));
            for (point, rest) in below.map_while(|(point, _)| Some((point, point.strip_prefix(source).ok()?)))
            {
                let shown = target.join(rest);
                if point.exists() && self.holder(&shown).is_some_and(|(top, ..)| top == target) {
                    inner.push((shown, (point.clone(), Access::Read)));
                }
            }
        }
        for (target, bind) in inner {
            self.binds.entry(target).or_insert(bind);
        }
    }
}

/// An engine would wait for ever on a pipe, and could then not remove the container. `layers` has the lowest first.
pub(super) fn check_accounts(layers: &[PathBuf]) -> Result<(), Error> {
    let layers = Vec::from_iter(layers.iter().rev().cloned());
    let is_odd = |path: &Path| kind_in(&layers, path).is_some_and(|kind| kind.is_symlink() || kind.is_fifo());
    ACCOUNTS.iter().find(|path| Path::new(path).ancestors().any(is_odd)).map_or(Ok(()), |path| {
        let fault = Fault::new(format!("let the engine read {path}"), "the image has a link or a pipe there");
        Err(fault.fix("Make it a plain file, or use `--backend native`.").into())
    })
}

/// A link could lead a mount onto another, or from under its covers.
fn refuse_links<'a>(layers: &[PathBuf], mut targets: impl Iterator<Item = &'a Path>) -> Result<(), Error> {
    let is_link = |path: &Path| kind_in(layers, path).is_some_and(|kind| kind.is_symlink());
    targets
        .find(|target| target.ancestors().any(is_link))
        .map_or(Ok(()), |target| Err(native::link_in_image(target).into()))
}

/// What the highest layer that has `path` has there. It may be hidden by a deletion further up the path.
fn kind_in(layers: &[PathBuf], path: &Path) -> Option<fs::FileType> {
    let path = path.strip_prefix("/").ok()?;
    layers.iter().find_map(|layer| layer.join(path).symlink_metadata().ok()).map(|meta| meta.file_type())
}
