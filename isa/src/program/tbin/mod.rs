//! The `.tbin` file, as `docs/tbin.md` lays it out: a header, a directory, then the sections.
//!
//! A program has one file, and the reader takes no other: what opens also writes back the same,
//! unless it is of version 1.

mod cursor;
mod formula;
mod read;
mod write;

use crc32fast::Hasher;
use rayon::prelude::*;

use super::Violation;

/// The first bytes of every `.tbin`. As in PNG, the odd ones show when a transfer has treated the
/// file as text.
pub const MAGIC: [u8; 8] = *b"\x89TBIN\r\n\x1a";
const VERSION: u32 = 2;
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
    pub const OUTPUT_WITH_ZEROS: u8 = 6;
    pub const STATE: u8 = 7;
    pub const INPUT_WITHIN: u8 = 8;
    pub const INDICES_WITHIN: u8 = 9;
}

type Tag = [u8; 4];

/// The sections, in their order in a file.
mod tag {
    use super::Tag;

    pub const NEEDS: Tag = *b"NEED";
    pub const ARGUMENTS: Tag = *b"ARGS";
    pub const WORKLOAD: Tag = *b"WORK";
    pub const SYMBOLS: Tag = *b"SYMS";
    pub const SOURCES: Tag = *b"SRCS";
    pub const CODE: Tag = *b"CODE";
    pub const ORIGINS: Tag = *b"LINE";
    pub const BUFFERS: Tag = *b"BUFS";
    pub const CONSTANT: Tag = *b"DATA";
}

/// A model's weights are many enough to share among threads.
fn crc32(bytes: &[u8]) -> u32 {
    let hash = |part| {
        let mut hasher = Hasher::new();
        hasher.update(part);
        hasher
    };
    let join = |mut first: Hasher, second| {
        first.combine(&second);
        first
    };
    bytes.par_chunks(4 << 20).map(hash).reduce(Hasher::new, join).finalize()
}

fn padding(offset: usize) -> usize {
    offset.next_multiple_of(ALIGNMENT) - offset
}

/// Why some bytes are not a program.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TbinError {
    #[error("it is not a .tbin file: it does not begin with the magic number")]
    Magic,
    #[error("it has format version {0}, and this tensim reads versions 1 to {VERSION}")]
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
