//! A cache whose keys are lists of numbers.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap};

/// The keys lie end to end in one vector, since a search stores thousands and then drops them all.
/// A key pushes out any other with the same hash.
pub struct Memo<V> {
    by_hash: FxHashMap<u64, (Range<usize>, V)>,
    keys: Vec<u64>,
}

impl<V> Default for Memo<V> {
    fn default() -> Self {
        Self { by_hash: FxHashMap::default(), keys: Vec::new() }
    }
}

impl<V: Copy> Memo<V> {
    pub fn get(&self, key: &[u64]) -> Option<V> {
        let (at, value) = self.by_hash.get(&FxBuildHasher.hash_one(key))?;
        (self.keys[at.clone()] == *key).then_some(*value)
    }

    pub fn insert(&mut self, key: &[u64], value: V) {
        let at = self.keys.len()..self.keys.len() + key.len();
        self.keys.extend_from_slice(key);
        self.by_hash.insert(FxBuildHasher.hash_one(key), (at, value));
    }
}
