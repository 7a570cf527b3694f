//! Takes numbers, lists and sections from a `.tbin`. No count in the file is trusted: memory grows
//! only as bytes are consumed.

use super::{MAGIC, Tag, TbinError, VERSION, crc32, padding};
use crate::DType;
use crate::program::Task;

pub type Result<T> = std::result::Result<T, TbinError>;

pub fn malformed(offset: usize, cause: &'static str) -> TbinError {
    TbinError::Malformed { offset, cause }
}

pub struct Cursor<'a> {
    file: &'a [u8],
    pub offset: usize,
    /// The tag, checksum and length of each section still to come. Version 1 has no directory:
    /// its parts follow each other under one checksum.
    directory: Option<std::vec::IntoIter<(Tag, u32, u64)>>,
}

impl<'a> Cursor<'a> {
    /// Reads the header and the directory.
    pub fn open(file: &'a [u8]) -> Result<Self> {
        let mut cursor = Self { file, offset: 0, directory: None };
        if cursor.array() != Ok(MAGIC) {
            return Err(TbinError::Magic);
        }
        let version = cursor.u32()?;
        if !(1..=VERSION).contains(&version) {
            return Err(TbinError::Version(version));
        }
        let (checksum, expected, found) = (cursor.u32()?, cursor.u64()?, file.len() as u64);
        if expected != found {
            return Err(TbinError::Length { expected, found });
        }
        let mut checked = cursor.offset..file.len();
        if version > 1 {
            let entries = cursor.list(|it| Ok((it.array()?, it.u32()?, it.u64()?)));
            cursor.directory = Some(entries.map_err(|_| TbinError::Checksum)?.into_iter());
            checked.end = cursor.offset;
        }
        if checksum == crc32(&file[checked]) { Ok(cursor) } else { Err(TbinError::Checksum) }
    }

    pub fn is_version_1(&self) -> bool {
        self.directory.is_none()
    }

    /// Lets `read` take all of the next section, which must have this tag.
    pub fn section<T>(&mut self, tag: Tag, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let Some(directory) = &mut self.directory else { return read(self) };
        let (start, entry) = (self.offset, directory.next().filter(|entry| entry.0 == tag));
        let (_, checksum, length) =
            entry.ok_or(malformed(start, "another section belongs here"))?;
        if checksum != crc32(self.take(length)?) {
            return Err(TbinError::Checksum);
        }
        let mut section = Self { file: &self.file[..self.offset], offset: start, directory: None };
        let contents = read(&mut section)?;
        section.finish().map(|()| contents)
    }

    /// Passes over the next section, which must have this tag and length.
    pub fn skip_section(&mut self, tag: Tag, length: u64) -> Result<()> {
        let is_next =
            |entry: Option<(Tag, u32, u64)>| entry.is_some_and(|it| (it.0, it.2) == (tag, length));
        if !self.directory.as_mut().is_none_or(|directory| is_next(directory.next())) {
            return Err(malformed(self.offset, "another section belongs here"));
        }
        self.take(length).map(drop)
    }

    pub fn align(&mut self) -> Result<()> {
        let start = self.offset;
        if self.take(padding(start) as u64)?.iter().any(|&byte| byte != 0) {
            return Err(malformed(start, "the padding before a constant is not zero"));
        }
        Ok(())
    }

    pub fn is_at_end(&self) -> bool {
        self.offset == self.file.len()
    }

    pub fn finish(self) -> Result<()> {
        if self.offset < self.file.len() || self.directory.is_some_and(|rest| rest.len() > 0) {
            return Err(malformed(self.offset, "more follows than belongs here"));
        }
        Ok(())
    }

    pub fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.u64()?).map(|_| item(self)).collect()
    }

    pub fn text(&mut self) -> Result<String> {
        let (length, start) = (self.u64()?, self.offset);
        let text = str::from_utf8(self.take(length)?);
        text.map(str::to_owned).map_err(|_| malformed(start, "a name is not UTF-8"))
    }

    pub fn dtype(&mut self) -> Result<DType> {
        self.one_of(&DType::ALL, "a type is unknown")
    }

    pub fn task(&mut self) -> Result<Task> {
        let start = self.offset;
        Task::parse(&self.text()?).ok_or(malformed(start, "a task is unknown"))
    }

    pub fn one_of<T: Copy>(&mut self, choices: &[T], cause: &'static str) -> Result<T> {
        let [index] = self.array()?;
        choices.get(usize::from(index)).copied().ok_or(malformed(self.offset - 1, cause))
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let bytes = self.take(N as u64)?;
        Ok(std::array::from_fn(|index| bytes[index]))
    }

    pub fn take(&mut self, length: u64) -> Result<&'a [u8]> {
        let rest = &self.file[self.offset..];
        let bytes = usize::try_from(length).ok().and_then(|length| rest.get(..length));
        let bytes = bytes.ok_or(malformed(self.offset, "the file ends too soon"))?;
        self.offset += bytes.len();
        Ok(bytes)
    }
}
