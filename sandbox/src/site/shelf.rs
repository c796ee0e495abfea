//! Sites that outlive their run, so that another can go on in them.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{HOME_FOLDER, Site, lock, new_name, sweep};
use crate::Error;
use crate::identity::Identity;
use crate::workspace::KEPT_PARTS;

/// A folder of kept sites, each named by the time and a key. No room may see it.
#[derive(Clone, Debug)]
pub struct Shelf {
    /// The folder.
    pub path: PathBuf,
    /// The parent of live sites, on the same file system.
    pub sites: PathBuf,
}

impl Shelf {
    /// How many sites it holds.
    pub const MAX_SITES: usize = 8;
    /// For how many days.
    pub const MAX_DAYS: u64 = 7;

    /// Makes its folder, unless that exists.
    pub fn create(&self) -> Result<(), Error> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.path)
            .map_err(Error::file("create", &self.path))
    }

    /// Keeps a site, and removes those that are now one too many or too old.
    pub fn put(&self, mut site: Site, key: &str) -> Result<(), Error> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let place = self.path.join(format!("{}-{key}", stamp(now)));
        self.create()?;
        fs::rename(&site.path, &place).map_err(Error::file("keep", &site.path))?;
        site.is_kept = true;
        drop(site);
        self.trim_to(Self::MAX_SITES);
        Ok(())
    }

    /// Does ahead of time the removal that the next [`Shelf::put`] would.
    pub fn make_space(&self) {
        self.trim_to(Self::MAX_SITES - 1);
    }

    fn trim_to(&self, most: usize) {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let oldest = stamp(now.saturating_sub(Duration::from_secs(Self::MAX_DAYS * 24 * 3600)));
        for (rank, name) in self.names().iter().rev().enumerate() {
            // Another process may get there first.
            if (rank >= most || *name < oldest)
                && let Ok(Some((path, lock))) = self.claim(name)
            {
                sweep::discard(&path, &lock);
            }
        }
    }

    /// Takes a site back, with only its home and its workspace. `None` if it is not here.
    pub fn take(&self, key: &str) -> Result<Option<Site>, Error> {
        let has_key = |name: &String| name.split_once('-').is_some_and(|(_, rest)| rest == key);
        let Some(name) = self.names().into_iter().find(has_key) else { return Ok(None) };
        let Some((old, old_lock)) = self.claim(&name)? else { return Ok(None) };
        let home = old.join(HOME_FOLDER);
        let owner = home.symlink_metadata().map_err(Error::file("open", &home))?.uid();
        let site = Site::create_for(&self.sites, Identity::again(owner)?)?;
        for part in [HOME_FOLDER].iter().chain(&KEPT_PARTS) {
            move_part(&old.join(part), &site.path.join(part))
                .map_err(Error::file("move", &old.join(part)))?;
        }
        sweep::discard(&old, &old_lock);
        Ok(Some(site))
    }

    /// Oldest first.
    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    /// Moves a kept site among the live ones, where a sweep finds it should this process die.
    fn claim(&self, name: &str) -> Result<Option<(PathBuf, File)>, Error> {
        let (from, to) = (self.path.join(name), self.sites.join(new_name()?));
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.sites)
            .map_err(Error::file("create", &to))?;
        // Waiting for the lock could mean waiting for a sweeper.
        let Some(held) = File::open(&from).ok().filter(|folder| folder.try_lock().is_ok()) else {
            return Ok(None);
        };
        let _gate = lock(&self.sites)?;
        Ok(fs::rename(&from, &to).ok().map(|()| (to, held)))
    }
}

/// Sorts as text.
fn stamp(since_epoch: Duration) -> String {
    format!("{:020}", since_epoch.as_micros())
}

/// A folder changes parents only if it is writable, and a room can see to it that its own are not.
fn move_part(from: &Path, to: &Path) -> io::Result<()> {
    let Ok(meta) = from.symlink_metadata() else { return Ok(()) };
    if meta.is_dir() && meta.mode() & 0o700 != 0o700 {
        fs::set_permissions(from, fs::Permissions::from_mode(meta.mode() | 0o700))?;
    }
    fs::rename(from, to)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shelf(folder: &Path) -> Shelf {
        Shelf { path: folder.join("kept"), sites: folder.join("rooms") }
    }

    fn put(shelf: &Shelf, key: &str) {
        let site = Site::create(&shelf.sites).unwrap();
        fs::write(site.home().unwrap().join("key"), key).unwrap();
        site.folder("tmp").unwrap();
        shelf.put(site, key).unwrap();
    }

    #[test]
    fn a_site_comes_back_once_with_its_home_and_its_user() {
        let folder = tempfile::tempdir().unwrap();
        let shelf = shelf(folder.path());
        put(&shelf, "a-b");
        assert!(shelf.take("b").unwrap().is_none());

        let site = shelf.take("a-b").unwrap().unwrap();
        let home = site.home().unwrap();
        assert_eq!(fs::read_to_string(home.join("key")).unwrap(), "a-b");
        assert_eq!(home.metadata().unwrap().uid(), site.identity().host_uid);
        assert!(!site.path().join("tmp").exists());
        assert!(shelf.take("a-b").unwrap().is_none());
    }

    #[test]
    fn only_the_latest_few_are_kept_and_none_for_long() {
        let folder = tempfile::tempdir().unwrap();
        let shelf = shelf(folder.path());
        let stale = shelf.path.join(format!("{}-stale", stamp(Duration::from_secs(1))));
        fs::create_dir_all(&stale).unwrap();
        put(&shelf, "0");
        assert!(!stale.exists());

        (1..=Shelf::MAX_SITES).for_each(|number| put(&shelf, &number.to_string()));
        assert_eq!(shelf.names().len(), Shelf::MAX_SITES);
        assert_eq!(fs::read_dir(&shelf.sites).unwrap().count(), 0);
        assert!(shelf.take("0").unwrap().is_none() && shelf.take("1").unwrap().is_some());
    }
}
