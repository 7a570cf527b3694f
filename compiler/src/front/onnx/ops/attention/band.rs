//! Bands of diagonals, and finding that a constant mask is one.

use tensim_isa::{DType, Tensor, num};

use super::HIDDEN;
use crate::array::{Recipe, Value};
use crate::front::onnx::node::{Node, Result};

/// Adding this much or less hides a key, if its query sees another. BERT and GPT-2 add just this.
pub const NEGLIGIBLE: f64 = -1e4;

/// Query `i` sees key `j` if `j - i` lies between the two.
#[derive(Clone, Copy)]
pub struct Band {
    lowest: i64,
    highest: i64,
}

impl Band {
    pub const ALL: Self = Self { lowest: i64::MIN, highest: i64::MAX };

    pub fn new(lowest: Option<i64>, highest: Option<i64>) -> Self {
        Self { lowest: lowest.unwrap_or(i64::MIN), highest: highest.unwrap_or(i64::MAX) }
    }

    pub fn narrow(&mut self, other: Self) {
        self.lowest = self.lowest.max(other.lowest);
        self.highest = self.highest.min(other.highest);
    }

    /// Its lowest and highest diagonals, each if it hides a part of such a matrix.
    pub fn edges(self, sides: [u64; 2]) -> [Option<i64>; 2] {
        let [rows, columns] = sides.map(|len| len as i64);
        [
            (self.lowest > 1 - rows).then(|| self.lowest.min(columns)),
            (self.highest < columns - 1).then(|| self.highest.max(-rows)),
        ]
    }

    pub fn leaves_each_row_a_key(self, sides: [u64; 2]) -> bool {
        let [rows, columns] = sides.map(|len| len as i64);
        self.lowest <= self.highest && self.highest >= 0 && self.lowest <= columns - rows
    }
}

/// A mask that hides just what lies outside a band.
#[derive(Clone, Copy)]
pub struct Banded {
    band: Band,
    /// It adds finite numbers, so a query that it leaves no key would see them all.
    is_soft: bool,
}

impl Banded {
    /// The band that hides what both the mask and `other` do, if that has the same effect.
    pub fn within(mut self, other: Band, sides: [u64; 2]) -> Option<Band> {
        self.band.narrow(other);
        (!self.is_soft || self.band.leaves_each_row_a_key(sides)).then_some(self.band)
    }
}

/// The masks that were looked at. Each block of a model tends to build the same one anew.
#[derive(Default)]
pub struct Bands(Vec<(Recipe, [u64; 2], Option<Banded>)>);

/// `None` unless a kept mask for matrices of `sides` comes from constants and is a band.
pub fn of_mask(n: &mut Node, mask: &Value, sides: [u64; 2]) -> Result<Option<Banded>> {
    let mut distinct = mask.clone();
    for axis in (0..mask.rank()).filter(|&axis| mask.shape()[axis] > 1) {
        if mask.view().is_none_or(|view| view.strides[axis] == 0) {
            distinct = n.slice(distinct, axis, 0, 1)?;
        }
    }
    let Some(recipe) = n.b.recipe(&distinct) else { return Ok(None) };
    if let Some((.., found)) = n.bands.0.iter().find(|old| old.0 == recipe && old.1 == sides) {
        return Ok(*found);
    }
    let found = recipe.evaluate().and_then(|mask| of_elements(&mask, sides));
    n.bands.0.push((recipe, sides, found));
    Ok(found)
}

fn of_elements(mask: &Tensor, [rows, columns]: [u64; 2]) -> Option<Banded> {
    let mut is_soft = false;
    let sees = mask.bits().map(|bits| match (mask.dtype(), num::to_f64(bits, mask.dtype())) {
        (DType::Bool, _) => Some(bits != 0),
        (_, 0.0) => Some(true),
        (_, added) => {
            is_soft |= added != HIDDEN;
            (added <= NEGLIGIBLE).then_some(false)
        }
    });
    let sees = sees.collect::<Option<Vec<bool>>>()?;
    if !sees.contains(&false) {
        return Some(Banded { band: Band::ALL, is_soft });
    }
    let side = |back: usize| mask.shape().iter().rev().nth(back).copied().unwrap_or(1);
    if [side(1), side(0)] != [rows, columns] {
        return None;
    }
    let diagonal = |at: u64| (at % columns) as i64 - (at / columns % rows) as i64;
    let diagonals = (0..).map(diagonal).zip(sees.iter().copied());
    let seen = diagonals.clone().take((rows * columns) as usize).filter(|it| it.1).map(|it| it.0);
    let band = Band { lowest: seen.clone().min()?, highest: seen.max()? };
    let is_band =
        { diagonals }.all(|(at, sees)| sees == (band.lowest..=band.highest).contains(&at));
    is_band.then_some(Banded { band, is_soft })
}
