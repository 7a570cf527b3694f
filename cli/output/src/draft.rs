//! A file that is being written, and will replace another in one step.
//!
//! On Linux it has no name until then, so not even a killed process leaves it behind. Elsewhere it
//! has a hidden one, which only an orderly exit removes.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::{NamedTempFile, TempPath};

use super::folder_of;

pub(super) struct Draft {
    pub file: File,
    name: Option<TempPath>,
}

impl Draft {
    /// It has the permissions that writing to `path` itself would leave.
    pub fn of(path: &Path) -> io::Result<Self> {
        let (file, name) = match unnamed::create(folder_of(path)) {
            Ok(file) => (file, None),
            Err(_) => {
                let (file, name) = hidden(path, |name| File::create_new(name))?.into_parts();
                (file, Some(name))
            }
        };
        if let Ok(existing) = fs::metadata(path) {
            file.set_permissions(existing.permissions())?;
        }
        Ok(Self { file, name })
    }

    pub fn publish(self, path: &Path) -> io::Result<()> {
        // A link cannot replace a file, so it is renamed too.
        let name = match self.name {
            Some(name) => name,
            None => hidden(path, |name| unnamed::link(&self.file, name))?.into_temp_path(),
        };
        Ok(name.persist(path)?)
    }
}

fn hidden<T>(
    beside: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new().prefix(".tensim").make_in(folder_of(beside), make)
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    use super::{File, Path, fs, io};

    pub fn create(folder: &Path) -> io::Result<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666))?.into();
        // Without /proc it could never be linked.
        fs::metadata(handle(&file)).map(|_| file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, handle(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn handle(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::{File, Path, io};

    pub fn create(_: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
