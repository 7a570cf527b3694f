//! The prices of recent steps, in a direct-mapped table.
//!
//! A price takes only a few cache misses' time to work out, so a hash map with its keys elsewhere
//! would save little. Here a key lies beside its price, and pushes out whatever was there.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::memo::leb128;
use super::price::Price;

/// A table starts small, since most programs are.
const FEWEST_LINES: usize = 1 << 8;
/// What a key may take, for a line of the table to fill two of the host's cache.
const KEY_WORDS: usize = (128 - size_of::<Price>()) / 8;

/// Numbers in LEB128, and then zeros. So no list may be another with zeros added, and none may be
/// all zeros, which marks an empty line.
#[derive(Clone, Copy, Default)]
pub struct ShortKey([u64; KEY_WORDS]);

impl ShortKey {
    /// `None` if the numbers do not fit.
    #[inline]
    pub fn new(head: &[u64], tail: impl Iterator<Item = u64>) -> Option<Self> {
        let (mut words, mut len) = ([[0; 8]; KEY_WORDS], 0);
        for &number in head {
            len = leb128(number, words.as_flattened_mut(), len)?;
        }
        for number in tail {
            len = leb128(number, words.as_flattened_mut(), len)?;
        }
        Some(Self(words.map(u64::from_ne_bytes)))
    }

    /// `==` on arrays of this length would call `memcmp`.
    fn is(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).fold(0, |differences, (a, b)| differences | (a ^ b)) == 0
    }
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Line {
    key: ShortKey,
    price: Price,
}

pub struct Recent {
    /// Their number is a power of two.
    lines: Vec<Line>,
    most_lines: usize,
    /// Since the table last grew.
    misses: usize,
}

impl Recent {
    /// A table that grows to about so many bytes.
    pub fn new(most_bytes: usize) -> Self {
        let most_lines = most_bytes / size_of::<Line>();
        Self { lines: vec![Line::default(); FEWEST_LINES], most_lines, misses: 0 }
    }

    #[inline]
    pub fn get_or_insert_with(&mut self, key: &ShortKey, make: impl FnOnce() -> Price) -> Price {
        let at = self.index(key);
        if self.lines[at].key.is(key) {
            return self.lines[at].price;
        }
        let price = make();
        self.lines[at] = Line { key: *key, price };
        self.misses += 1;
        if self.misses > self.lines.len() && self.lines.len() < self.most_lines {
            self.grow();
        }
        price
    }

    fn grow(&mut self) {
        let larger = vec![Line::default(); 2 * self.lines.len()];
        for line in std::mem::replace(&mut self.lines, larger) {
            let at = self.index(&line.key);
            self.lines[at] = line;
        }
        self.misses = 0;
    }

    fn index(&self, key: &ShortKey) -> usize {
        FxBuildHasher.hash_one(key.0.as_slice()) as usize & (self.lines.len() - 1)
    }
}
