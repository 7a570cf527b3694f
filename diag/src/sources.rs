//! The text of every file that one job has read.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::Diagnostic;

/// The most bytes of a file that is read into memory: of one on disk, and of a pipe or a device,
/// which may never end.
const MAX_FILE: u64 = 1 << 30;
const MAX_STREAM: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(u32);

/// A range of bytes in a source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub file: FileId,
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn new(file: FileId, bytes: Range<usize>) -> Self {
        Self { file, start: bytes.start, end: bytes.end }
    }
}

#[derive(Clone, Debug)]
pub struct SourceFile {
    /// The path as the user gave it.
    pub name: String,
    pub text: String,
    line_starts: Vec<usize>,
}

impl SourceFile {
    /// The line, counted from 1, that holds the byte at `offset`.
    pub fn line_at(&self, offset: usize) -> u32 {
        self.line_starts.partition_point(|&start| start <= offset) as u32
    }

    /// The bytes of a line counted from 1, without the blanks around them.
    pub fn line_range(&self, line: u32) -> Option<Range<usize>> {
        let start = *self.line_starts.get((line as usize).checked_sub(1)?)?;
        let text = self.text[start..].lines().next().unwrap_or("").trim_end();
        Some(start + text.len() - text.trim_start().len()..start + text.len())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sources {
    files: Vec<SourceFile>,
    /// The files on disk that the job has read, with or without their text being kept here.
    pub paths: Vec<PathBuf>,
}

impl Sources {
    /// Adds text from memory. Lexers see it with `\n` line ends and no byte order mark.
    pub fn add(&mut self, name: impl Into<String>, text: &str) -> FileId {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let breaks = text.match_indices('\n').map(|(at, _)| at + 1);
        let line_starts = std::iter::once(0).chain(breaks).collect();
        self.files.push(SourceFile { name: name.into(), text, line_starts });
        FileId(self.files.len() as u32 - 1)
    }

    pub fn read(&mut self, path: &Path) -> Result<FileId, Diagnostic> {
        let name = path.display().to_string();
        let text = read_file(path)
            .map_err(|error| error.to_string())
            .and_then(|bytes| decode_text(&bytes))
            .map_err(|cause| Diagnostic::error(format!("cannot read {name}: {cause}")))?;
        self.paths.push(path.to_owned());
        Ok(self.add(name, &text))
    }

    pub fn get(&self, file: FileId) -> &SourceFile {
        &self.files[file.0 as usize]
    }

    pub fn find(&self, name: &str) -> Option<FileId> {
        self.files.iter().position(|file| file.name == name).map(|index| FileId(index as u32))
    }
}

/// [`std::fs::read`], within limits.
pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    let found = file.metadata()?;
    let limit = if found.is_file() { MAX_FILE } else { MAX_STREAM };
    if found.len() <= limit {
        bytes.try_reserve_exact(found.len() as usize)?;
        if file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit {
            return Ok(bytes);
        }
    }
    Err(io::Error::other(format!("it is longer than the limit of {} MiB", limit >> 20)))
}

/// Decodes UTF-8, or what a byte order mark names. A byte that does not decode becomes U+FFFD, which
/// does no harm in a comment. Whoever reads a name calls [`check_decoded`].
pub fn decode_text(bytes: &[u8]) -> Result<String, String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    match text.contains('\0') {
        true => Err("it is not text in UTF-8, or in UTF-16 with a byte order mark".into()),
        false => Ok(text.into_owned()),
    }
}

/// Refuses text in which [`decode_text`] had to replace a byte. The caller adds the place.
pub fn check_decoded(text: &str) -> Result<(), Diagnostic> {
    match text.contains(char::REPLACEMENT_CHARACTER) {
        true => Err(Diagnostic::error("this text is not UTF-8").help("save the file as UTF-8")),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_reads_alike() {
        let units = || "\u{feff}é = 1\r\n  b\r\n".encode_utf16();
        let encodings: [Vec<u8>; 4] = [
            "\u{feff}é = 1\r\n  b\r\n".into(),
            units().flat_map(u16::to_le_bytes).collect(),
            units().flat_map(u16::to_be_bytes).collect(),
            "é = 1\r  b\r".into(),
        ];
        for bytes in encodings {
            let mut sources = Sources::default();
            let file = sources.add("f", &decode_text(&bytes).unwrap());
            let file = sources.get(file);
            assert_eq!(file.text, "é = 1\n  b\n");
            let second = file.line_range(2).unwrap();
            assert_eq!((&file.text[second.clone()], file.line_at(second.start)), ("b", 2));
        }
    }

    #[test]
    fn no_other_encoding_is_guessed() {
        assert!(decode_text(b"\x7fELF\0\0").is_err());
        assert!(decode_text(b"a\0b\0").is_err());
        assert!(check_decoded(&decode_text(b"caf\xe9").unwrap()).is_err());
    }
}
