//! Appending to the log.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::{ChainHead, Decision, Kind, Record, read};
use crate::{Error, lock};

/// A log that is being written. Clones share one file and one chain.
#[derive(Debug, Clone)]
pub struct AuditLog(Arc<Mutex<Writer>>);

impl AuditLog {
    /// Starts a log. An existing file is an error, never overwritten.
    pub fn create(path: impl AsRef<Path>) -> Result<AuditLog, Error> {
        let path = path.as_ref();
        let file = OpenOptions::new().append(true).create_new(true).open(path);
        let file = file.map_err(Error::file("create the audit log", path))?;
        Ok(AuditLog::over(file, path, ChainHead::empty()))
    }

    /// Goes on with the log of a writer that was killed, after checking its chain.
    ///
    /// A torn last line is replaced by a record that quotes it. A missing file is created.
    pub fn resume(path: impl AsRef<Path>) -> Result<AuditLog, Error> {
        let path = path.as_ref();
        let file = OpenOptions::new().append(true).create(true).open(path);
        let file = file.map_err(Error::file("open the audit log", path))?;
        let chain = read::follow_chain(path, None)?;
        if chain.torn.is_some() {
            file.set_len(chain.bytes).map_err(Error::file("repair the audit log", path))?;
        }
        let log = AuditLog::over(file, path, chain.head);
        if let Some(torn) = chain.torn {
            let torn = String::from_utf8_lossy(&torn);
            let detail = format!("the writer was killed within: {}", examroom_policies::printable(&torn));
            log.append(Record::new("log", Kind::Limit, Decision::Allow, "torn_record").with_detail(detail))?;
        }
        Ok(log)
    }

    /// Numbers the record, chains it and writes it. After one failure, every call fails.
    pub fn append(&self, record: Record) -> Result<(), Error> {
        self.append_measured(record).map(drop)
    }

    /// Makes the log durable and gives its head. Fails if any record was ever lost.
    pub fn finish(&self) -> Result<ChainHead, Error> {
        let mut writer = lock(&self.0);
        writer.check()?;
        if writer.unsynced {
            writer.file.sync_data().map_err(|cause| writer.lose(&cause))?;
            writer.unsynced = false;
        }
        Ok(writer.head.clone())
    }

    /// Like [`AuditLog::finish`], but leaves it to the kernel when to write the log out.
    pub fn head(&self) -> Result<ChainHead, Error> {
        let writer = lock(&self.0);
        writer.check().map(|()| writer.head.clone())
    }

    /// Starts on the work of [`AuditLog::finish`], which reports any failure.
    pub fn sync_soon(&self) {
        let log = self.clone();
        let _ = std::thread::Builder::new().spawn(move || log.finish());
    }

    /// Appends, and tells by how many bytes the file grew.
    pub(crate) fn append_measured(&self, mut record: Record) -> Result<usize, Error> {
        record.clip_fields();
        let mut writer = lock(&self.0);
        writer.check()?;
        writer.write(record).map_err(|cause| writer.lose(&cause))
    }

    pub(crate) fn is_broken(&self) -> bool {
        lock(&self.0).lost.is_some()
    }

    /// A log on which every write fails, as on a full disk.
    #[cfg(test)]
    pub(crate) fn unwritable(path: &Path) -> AuditLog {
        AuditLog::over(File::open(path).unwrap(), path, ChainHead::empty())
    }

    fn over(file: File, path: &Path, head: ChainHead) -> AuditLog {
        let unsynced = head.records > 0;
        AuditLog(Arc::new(Mutex::new(Writer { file, path: path.to_owned(), head, unsynced, lost: None })))
    }
}

#[derive(Debug)]
struct Writer {
    file: File,
    path: PathBuf,
    head: ChainHead,
    unsynced: bool,
    /// Why the first lost record was lost.
    lost: Option<String>,
}

impl Writer {
    /// One unbuffered write a record, so that a killed process loses none that it finished.
    fn write(&mut self, mut record: Record) -> io::Result<usize> {
        record.seq = self.head.records + 1;
        record.prev.clone_from(&self.head.sha256);
        let mut line = Vec::with_capacity(1000);
        serde_json::to_writer(&mut line, &record)?;
        self.head.advance(&line);
        line.push(b'\n');
        self.unsynced = true;
        self.file.write_all(&line)?;
        Ok(line.len())
    }

    fn check(&self) -> Result<(), Error> {
        match &self.lost {
            None => Ok(()),
            Some(cause) => Err(Error::RecordLost { path: self.path.clone(), cause: cause.clone() }),
        }
    }

    fn lose(&mut self, cause: &io::Error) -> Error {
        self.lost = Some(cause.to_string());
        Error::RecordLost { path: self.path.clone(), cause: cause.to_string() }
    }
}
