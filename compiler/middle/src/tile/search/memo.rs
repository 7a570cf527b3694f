//! A cache whose keys are lists of numbers.

use std::collections::hash_map::Entry;
use std::hash::Hasher;

use rustc_hash::{FxHashMap, FxHasher};

/// Numbers in LEB128. Most take one byte, so a key is quick to hash and to compare.
#[derive(Default)]
pub struct Key {
    /// It only grows, so that writing a byte needs no more than a store.
    room: Vec<u8>,
    len: usize,
}

impl Key {
    /// The bytes of the longest number.
    const WIDEST: usize = u64::BITS.div_ceil(7) as usize;

    pub fn clear(&mut self) {
        self.len = 0;
    }

    #[inline]
    pub fn extend(&mut self, numbers: impl IntoIterator<Item = u64, IntoIter: ExactSizeIterator>) {
        let (numbers, mut len) = (numbers.into_iter(), self.len);
        let most = len + numbers.len() * Self::WIDEST;
        if self.room.len() < most {
            self.room.resize(most, 0);
        }
        for number in numbers {
            len = leb128(number, &mut self.room, len).expect("there is room for the longest");
        }
        self.len = len;
    }
}

/// Writes a number from `at` on, seven bits to a byte. Returns where it ends, unless it does not fit.
#[inline]
pub fn leb128(mut number: u64, bytes: &mut [u8], mut at: usize) -> Option<usize> {
    while number >= 0x80 {
        *bytes.get_mut(at)? = number as u8 | 0x80;
        (at, number) = (at + 1, number >> 7);
    }
    *bytes.get_mut(at)? = number as u8;
    Some(at + 1)
}

/// The keys lie end to end in one vector, since a search stores thousands and then drops them all.
/// A key pushes out any other with the same hash.
pub struct Memo<V> {
    by_hash: FxHashMap<u64, u32>,
    /// Each value, with the start of its key.
    values: Vec<(usize, V)>,
    keys: Vec<u8>,
}

impl<V> Default for Memo<V> {
    fn default() -> Self {
        Self { by_hash: FxHashMap::default(), values: Vec::new(), keys: Vec::new() }
    }
}

impl<V> Memo<V> {
    pub fn get_or_insert_with(&mut self, key: &Key, make: impl FnOnce() -> V) -> &mut V {
        let (Self { by_hash, values, keys }, key) = (self, &key.room[..key.len]);
        let mut hasher = FxHasher::default();
        hasher.write(key);
        let entry = by_hash.entry(hasher.finish());
        if let Entry::Occupied(known) = &entry {
            let at = *known.get() as usize;
            let end = values.get(at + 1).map_or(keys.len(), |next| next.0);
            if keys[values[at].0..end] == *key {
                return &mut values[at].1;
            }
        }
        let at = values.len();
        values.push((keys.len(), make()));
        keys.extend_from_slice(key);
        entry.insert_entry(at as u32);
        &mut values[at].1
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let values = self.values.capacity() * size_of::<(usize, V)>();
        self.by_hash.capacity() * size_of::<(u64, u32)>() + values + self.keys.capacity()
    }
}
