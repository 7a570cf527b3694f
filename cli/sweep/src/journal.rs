//! The files of a sweep: the CSV for people, and beside it the journal that it resumes from.
//!
//! A journal is a line of JSON with its format and settings, then a line for each row. It is only
//! ever appended to, so a crash can cost no more than an unfinished last line.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tensim_library::{Error, Result};

use super::{Row, Settings, Sweep, columns};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    /// A later format may have none, and must still be recognised.
    #[serde(default)]
    settings: Settings,
}

pub fn journal_of(csv: &Path) -> PathBuf {
    let mut path = csv.as_os_str().to_owned();
    path.push(".journal");
    path.into()
}

/// A journal that is locked against other sweeps.
pub(super) struct Journal {
    path: PathBuf,
    file: File,
}

impl Journal {
    /// Returns the saved rows, each with its point. Unless `restart`, it refuses to lose results.
    pub fn open(sweep: &Sweep, csv: &Path, restart: bool) -> Result<(Self, Vec<(usize, Row)>)> {
        let path = journal_of(csv);
        let refuse = |cause: String| {
            let message = format!("cannot resume {}: {cause}", csv.display());
            Error::advising(message, "choose another file, or replace this one with `--restart`")
        };
        let table = match fs::read(csv) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => vec![],
            table => table.map_err(|cause| Error::reading(csv, cause))?,
        };
        // Deleting the CSV gives up its results.
        let is_precious = !restart && !table.is_empty();
        if is_precious && !path.exists() {
            return Err(refuse(format!("there is no {}", path.display())));
        }
        let (mut journal, mut text) = (Self::lock(path)?, vec![]);
        journal
            .file
            .read_to_end(&mut text)
            .map_err(|cause| Error::reading(&journal.path, cause))?;
        text.truncate(text.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        let rows = match (!restart).then(|| journal.read(sweep, &text)) {
            Some(Err(cause)) if is_precious => return Err(refuse(cause)),
            Some(Ok(_)) if is_precious && !has_header(&table, sweep) => {
                return Err(refuse("its columns have been changed".into()));
            }
            Some(Ok(rows)) => {
                journal.truncate(text.len())?;
                rows
            }
            _ => {
                let header = Header { format: FORMAT, settings: sweep.settings.clone() };
                journal.truncate(0)?;
                journal.append(serde_json::to_string(&header).expect("its keys are strings"))?;
                vec![]
            }
        };
        Ok((journal, rows))
    }

    fn lock(path: PathBuf) -> Result<Self> {
        let file = File::options().read(true).append(true).create(true).open(&path);
        let file = file.map_err(|cause| Error::writing(&path, cause))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err(Error::writing(&path, "another sweep has it open"))
            }
            // Some network file systems have no locks.
            _ => Ok(Self { path, file }),
        }
    }

    /// The rows of `text`, or why `sweep` cannot go on from them.
    fn read(&self, sweep: &Sweep, text: &[u8]) -> Result<Vec<(usize, Row)>, String> {
        let damaged = |index| format!("{}:{} is damaged", self.path.display(), index + 1);
        let text = String::from_utf8_lossy(text);
        let lines = text.trim_start_matches('\u{feff}').lines().enumerate();
        let mut lines = lines.filter(|(_, line)| !line.trim().is_empty());
        let (index, first) = lines.next().unwrap_or_default();
        let Header { format, settings } =
            serde_json::from_str(first).map_err(|_| damaged(index))?;
        if format != FORMAT {
            return Err(format!("its format is {format}, but this tensim reads {FORMAT}"));
        }
        for name in sweep.settings.keys().chain(settings.keys()) {
            let [then, now] =
                [&settings, &sweep.settings].map(|it| it.get(name).map_or("", String::as_str));
            let show =
                |text: &str| if text.is_empty() { "none".into() } else { format!("`{text}`") };
            if then != now {
                return Err(format!("{name} was {}, and is now {}", show(then), show(now)));
            }
        }
        let mut rows = vec![];
        for (index, line) in lines {
            let row = Row::from_json(line).map_err(|_| damaged(index))?;
            match sweep.index_of(&row) {
                Some(point) if row.fingerprint == sweep.fingerprint(&sweep.point(point)) => {
                    rows.push((point, row));
                }
                _ if row.figures().is_none() => {}
                Some(_) => return Err(format!("{} has changed", row.workload)),
                None => {
                    let point = format!("{} at {}", row.workload, row.values.join(", "));
                    return Err(format!("it holds {point}, which this sweep leaves out"));
                }
            }
        }
        Ok(rows)
    }

    fn truncate(&self, len: usize) -> Result<()> {
        // On Windows, a file that is open for appending cannot be cut.
        let file = File::options().write(true).open(&self.path);
        let cut = file.and_then(|file| file.set_len(len as u64));
        cut.map_err(|cause| Error::writing(&self.path, cause))
    }

    pub fn append(&mut self, line: String) -> Result<()> {
        let written = self.file.write_all((line + "\n").as_bytes());
        written.map_err(|cause| Error::writing(&self.path, cause))
    }
}

fn has_header(table: &[u8], sweep: &Sweep) -> bool {
    let first = String::from_utf8_lossy(table);
    let first = first.trim_start_matches('\u{feff}').lines().next();
    first == columns::header(sweep.axes()).lines().next()
}
