//! Output files, which appear whole or not at all.
//!
//! Bytes go to a [`Draft`] beside the destination, which takes its name on `commit`. Pipes
//! and devices cannot be replaced, so they are written directly.

mod contents;
mod draft;
mod tensors;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tensim_library::{Error, Result};

pub use self::contents::Contents;
use self::draft::Draft;
pub use self::tensors::TensorWriter;

/// A place that was found writable. Nothing is left there until [`Destination::open`].
#[derive(Debug)]
pub struct Destination {
    /// As the user gave it.
    path: PathBuf,
    target: Target,
}

#[derive(Debug, PartialEq, Eq)]
enum Target {
    Stdout,
    Stderr,
    Device,
    /// A regular file, present or not, with symbolic links resolved.
    File(PathBuf),
}

impl Destination {
    /// Checks `path` now, so that a mistake in it is found before the long work. `-` is the
    /// standard output.
    pub fn new(path: &Path) -> Result<Self> {
        let target = probe(path).map_err(|cause| Error::writing(path, cause))?;
        Ok(match target {
            Target::Stdout => Self::stdout(),
            _ => Self { path: path.to_owned(), target },
        })
    }

    /// Like [`Destination::new`], for a path that the user chose: a file that lies there must be of
    /// the same kind. If a flag's value is forgotten, it takes the name of the source after it.
    pub fn of(contents: Contents, path: &Path) -> Result<Self> {
        let destination = Self::new(path)?;
        let Target::File(resolved) = &destination.target else { return Ok(destination) };
        match contents.conflict(path).or_else(|| contents.conflict(resolved)) {
            Some(other) => Err(Error::advising(
                format!("cannot write {}: it is {}", path.display(), other.what()),
                "an output replaces only a file of its own kind: choose another name, or delete it",
            )),
            None => Ok(destination),
        }
    }

    pub fn stdout() -> Self {
        Self { path: "the standard output".into(), target: Target::Stdout }
    }

    /// Where text for people goes: the standard output, unless one of `others` has it.
    pub fn for_people<'a>(others: impl IntoIterator<Item = &'a Self>) -> Self {
        match others.into_iter().any(|other| other.target == Target::Stdout) {
            true => Self { path: "the standard error".into(), target: Target::Stderr },
            false => Self::stdout(),
        }
    }

    /// Whether it is a regular file, which can be read back.
    pub fn is_file(&self) -> bool {
        matches!(self.target, Target::File(_))
    }

    /// Whether writing here would destroy the file at `path`.
    pub fn replaces(&self, path: &Path) -> bool {
        matches!((&self.target, fs::canonicalize(path)), (Target::File(a), Ok(b)) if *a == b)
    }

    /// Whether both would end up in one file or stream.
    pub fn collides(&self, other: &Self) -> bool {
        self.target == other.target && self.target != Target::Device
    }

    pub fn open(&self) -> Result<Output<'_>> {
        let sink = match &self.target {
            Target::Stdout => Ok(Sink::Stream(Box::new(io::stdout()))),
            Target::Stderr => Ok(Sink::Stream(Box::new(io::stderr()))),
            Target::Device => File::create(&self.path).map(|file| Sink::Stream(Box::new(file))),
            Target::File(path) => Draft::of(path).map(|draft| Sink::Draft(draft, path)),
        };
        let sink = sink.map_err(|cause| self.error(cause))?;
        Ok(Output { destination: self, writer: BufWriter::with_capacity(1 << 16, sink) })
    }

    pub fn write(&self, bytes: impl AsRef<[u8]>) -> Result<()> {
        let mut output = self.open()?;
        output.write_all(bytes.as_ref()).map_err(|cause| self.error(cause))?;
        output.commit()
    }

    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::writing(&self.path, cause)
    }
}

fn probe(path: &Path) -> io::Result<Target> {
    if path == Path::new("-") || path == Path::new("/dev/stdout") {
        return Ok(Target::Stdout);
    }
    let resolved = match fs::metadata(path) {
        Ok(found) if found.is_dir() => return Err(io::Error::other("it is a directory")),
        Ok(found) if !found.is_file() => return Ok(Target::Device),
        Ok(found) if found.permissions().readonly() => {
            return Err(io::Error::other("it is read-only"));
        }
        Ok(_) => fs::canonicalize(path)?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let is_folder = path.to_string_lossy().ends_with(std::path::is_separator);
            let name = path.file_name().filter(|_| !is_folder).ok_or(error)?;
            fs::canonicalize(folder_of(path))?.join(name)
        }
        Err(error) => return Err(error),
    };
    Draft::of(&resolved)?;
    Ok(Target::File(resolved))
}

/// The directory that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A destination being written. If it is dropped without a `commit`, a file stays as it was.
pub struct Output<'a> {
    destination: &'a Destination,
    writer: BufWriter<Sink<'a>>,
}

enum Sink<'a> {
    Stream(Box<dyn Write + Send>),
    /// A pipe whose reader has seen enough, as `head` does. That is no error, since other outputs
    /// may still be wanted.
    Closed,
    /// With the path that it will take.
    Draft(Draft, &'a Path),
}

impl Output<'_> {
    /// Whether nobody reads it any more.
    pub fn is_closed(&self) -> bool {
        matches!(self.writer.get_ref(), Sink::Closed)
    }

    pub fn commit(self) -> Result<()> {
        let finish = |sink| match sink {
            Sink::Draft(draft, path) => draft.publish(path),
            mut stream => stream.flush(),
        };
        let sink = self.writer.into_inner().map_err(io::IntoInnerError::into_error);
        sink.and_then(finish).map_err(|cause| self.destination.error(cause))
    }
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl Sink<'_> {
    /// Does `action`, or gives `closed` once the reader has gone.
    fn attempt<T>(
        &mut self,
        closed: T,
        action: impl FnOnce(&mut dyn Write) -> io::Result<T>,
    ) -> io::Result<T> {
        let result = match self {
            Self::Stream(stream) => action(stream),
            Self::Draft(draft, _) => return action(&mut draft.file),
            Self::Closed => return Ok(closed),
        };
        if result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            *self = Self::Closed;
            return Ok(closed);
        }
        result
    }
}

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(bytes.len(), |sink| sink.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt((), |sink| sink.flush())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abandoned_output_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("report.json");
        fs::write(&path, "old").unwrap();
        let destination = Destination::new(&path).unwrap();
        destination.open().unwrap().write_all(&[0; 1 << 17]).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        destination.write("new").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
    }

    #[cfg(unix)]
    #[test]
    fn permissions_and_links_are_as_after_a_plain_write() {
        use std::os::unix::fs::{PermissionsExt, symlink};

        let folder = tempfile::tempdir().unwrap();
        let [plain, fresh, link] = ["plain", "fresh", "link"].map(|name| folder.path().join(name));
        let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        fs::write(&plain, "").unwrap();
        Destination::new(&fresh).unwrap().write("").unwrap();
        assert_eq!(mode(&fresh), mode(&plain));

        fs::set_permissions(&plain, fs::Permissions::from_mode(0o640)).unwrap();
        symlink(&plain, &link).unwrap();
        Destination::new(&link).unwrap().write("through").unwrap();
        assert_eq!((fs::read(&plain).unwrap(), mode(&plain)), (b"through".to_vec(), 0o640));
    }
}
