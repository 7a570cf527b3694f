//! The `.tbin` file, as `docs/tbin.md` lays it out: a header, the tables, then the constants.
//!
//! A program has one file, and the reader takes no other: what opens also writes back the same.

mod read;
mod write;

use super::Violation;

/// The first bytes of every `.tbin`. As in PNG, the odd ones show when a transfer has treated the
/// file as text.
pub const MAGIC: [u8; 8] = *b"\x89TBIN\r\n\x1a";
const VERSION: u32 = 1;
/// The magic number, the version, the checksum and the file's length.
const HEADER: usize = 24;
/// Constants start at multiples of this, so that a mapped file can be read in place.
const ALIGNMENT: usize = 64;

/// How a symbol's role is stored.
mod role {
    pub const INPUT: u8 = 0;
    pub const INDICES: u8 = 1;
    pub const OUTPUT: u8 = 2;
    pub const CONSTANT: u8 = 3;
    pub const ABSENT: u8 = 4;
    pub const ZEROED: u8 = 5;
}

fn padding(offset: usize) -> usize {
    offset.next_multiple_of(ALIGNMENT) - offset
}

/// Why some bytes are not a program.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TbinError {
    #[error("it is not a .tbin file: it does not begin with the magic number")]
    Magic,
    #[error("it has format version {0}, and this tensim reads version {VERSION}")]
    Version(u32),
    #[error("it has {found} bytes, where its header says {expected}")]
    Length { expected: u64, found: u64 },
    #[error("it is damaged: its checksum does not match")]
    Checksum,
    #[error("it is malformed at byte {offset}: {cause}")]
    Malformed { offset: usize, cause: &'static str },
    #[error("it holds an invalid program: {0}")]
    Invalid(#[from] Violation),
}
