//! A cache whose keys are lists of numbers.

use std::collections::hash_map::Entry;
use std::hash::Hasher;

use rustc_hash::{FxHashMap, FxHasher};

/// Numbers in LEB128. Most take one byte, so a key is quick to hash and to compare.
#[derive(Default)]
pub struct Key(Vec<u8>);

impl Key {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub fn push(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }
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
    pub fn get_or_insert_with(&mut self, Key(key): &Key, make: impl FnOnce() -> V) -> &mut V {
        let Self { by_hash, values, keys } = self;
        let mut hasher = FxHasher::default();
        hasher.write(key);
        let entry = by_hash.entry(hasher.finish());
        if let Entry::Occupied(known) = &entry {
            let at = *known.get() as usize;
            let end = values.get(at + 1).map_or(keys.len(), |next| next.0);
            if keys[values[at].0..end] == **key {
                return &mut values[at].1;
            }
        }
        let at = values.len();
        values.push((keys.len(), make()));
        keys.extend_from_slice(key);
        entry.insert_entry(at as u32);
        &mut values[at].1
    }

    pub fn bytes(&self) -> usize {
        let values = self.values.capacity() * size_of::<(usize, V)>();
        self.by_hash.capacity() * size_of::<(u64, u32)>() + values + self.keys.capacity()
    }
}
