//! Which keys each query sees, gathered from masks, lengths and windows.
//!
//! What is known at import is kept out of the mask, since the machine skips only the keys that a
//! band hides or that lie past the end.

use tensim_isa::BinaryOp::{Add, And};
use tensim_isa::{CompareOp, DType};

use super::band::{self, Band};
use crate::array::{Attend, Value, common_shape};
use crate::front::onnx::node::{Node, Result, ensure};
use crate::front::onnx::ops::cache::PerSequence;
use crate::front::onnx::ops::common::dtype;
use crate::front::onnx::ops::index::diagonals;

pub const HIDDEN: f64 = f64::NEG_INFINITY;

pub struct Sight {
    /// That of the scores, whose last two axes are the queries and the keys.
    shape: Vec<u64>,
    /// No query sees the keys from here on.
    end: u64,
    band: Band,
    /// A `bool` that is true where a key is seen, or a float to add to the scores.
    mask: Option<Value>,
    /// The names of the node that makes the scores and of its output, if the graph has one.
    pub spelt: Vec<String>,
}

impl Sight {
    /// Every query sees every key.
    pub fn new(shape: &[u64]) -> Self {
        let end = shape[shape.len() - 1];
        Self { shape: shape.into(), end, band: Band::ALL, mask: None, spelt: vec![] }
    }

    fn sides(&self) -> [u64; 2] {
        *self.shape.last_chunk().expect("scores are matrices")
    }

    /// Hides the keys at which a `bool` is false, or adds a number to the scores.
    pub fn mask(&mut self, n: &mut Node, mask: Value) -> Result<()> {
        let fits = common_shape([mask.shape(), &self.shape]).is_ok_and(|all| *all == *self.shape);
        ensure!(fits, "the mask {mask} does not broadcast to the scores, {:?}", self.shape);
        let is_bool = |mask: &Value| dtype(mask) == DType::Bool;
        let mask = if dtype(&mask).is_integer() { n.cast(mask, DType::F32)? } else { mask };
        self.mask = Some(match self.mask.take() {
            None => mask,
            Some(old) if is_bool(&old) && is_bool(&mask) => n.binary(And, old, mask)?,
            Some(old) if is_bool(&old) => n.b.select(old, mask, HIDDEN.into())?,
            Some(old) if is_bool(&mask) => n.b.select(mask, old, HIDDEN.into())?,
            Some(old) => {
                let (old, mask) = (n.widen(old)?, n.widen(mask)?);
                n.binary(Add, old, mask)?
            }
        });
        Ok(())
    }

    /// Whether a kept `bool` mask is a constant band in which every query sees a key.
    pub fn is_full_band(&self, n: &mut Node, mask: &Value) -> Result<bool> {
        let sides = self.sides();
        let band = band::of_mask(n, mask, sides)?.and_then(|it| it.within(Band::ALL, sides));
        Ok(band.is_some_and(|band| band.leaves_each_row_a_key(sides)))
    }

    /// Hides the keys past each sequence's length. The scores have four axes.
    pub fn lengths(&mut self, n: &mut Node, lens: &PerSequence) -> Result<()> {
        if let &PerSequence::Same(len @ 1..) = lens {
            self.end = self.end.min(len as u64);
            return Ok(());
        }
        let (positions, lens) = (n.positions(DType::I32, &self.shape, 3)?, lens.along(n, 4)?);
        let is_seen = n.b.compare(CompareOp::Lt, positions, lens)?;
        self.mask(n, is_seen)
    }

    /// Hides the keys that are too far behind a query or ahead of it. The first query stands at the
    /// key `first`, and the last no further than the last key, if `first` is not known.
    pub fn window(
        &mut self,
        n: &mut Node,
        first: &PerSequence,
        behind: Option<i64>,
        ahead: Option<i64>,
    ) -> Result<()> {
        let sides @ [rows, columns] = self.sides();
        let [behind, ahead] =
            [behind, ahead].map(|reach| reach.filter(|&reach| reach < (rows + columns) as i64));
        if let &PerSequence::Same(first) = first {
            let lowest = behind.map(|reach| first.saturating_sub(reach));
            self.band.narrow(Band::new(lowest, ahead.map(|reach| first.saturating_add(reach))));
            return Ok(());
        }
        self.band.narrow(Band::new(None, ahead.map(|reach| columns as i64 - rows as i64 + reach)));
        for (op, reach) in [(CompareOp::Le, ahead), (CompareOp::Ge, behind.map(|reach| -reach))] {
            let Some(reach) = reach else { continue };
            let (offsets, first) = (diagonals(n, sides)?, first.along(n, 4)?);
            let limit = n.binary(Add, first, reach)?;
            let is_seen = n.b.compare(op, offsets, limit)?;
            self.mask(n, is_seen)?;
        }
        Ok(())
    }

    /// The whole attention, as one operation.
    pub fn attend(
        mut self,
        n: &mut Node,
        [q, k, v]: [Value; 3],
        scale: f64,
        softcap: Option<f64>,
    ) -> Result {
        let sides @ [rows, columns] = [self.sides()[0], self.end];
        let [k, v] = [k, v].map(|x| n.slice(x.clone(), x.rank() - 2, 0, columns));
        let mut left = None;
        if let Some(mut mask) = self.mask {
            if mask.shape().last().is_some_and(|&len| len > columns) {
                mask = n.slice(mask.clone(), mask.rank() - 1, 0, columns)?;
            }
            if dtype(&mask) == DType::F64 {
                mask = n.cast(mask, DType::F32)?;
            }
            let mask = n.keep(mask);
            match band::of_mask(n, &mask, sides)?.and_then(|it| it.within(self.band, sides)) {
                Some(band) => self.band = band,
                None => left = Some(mask),
            }
        }
        let ([lowest, highest], earlier) = (self.band.edges(sides), columns as i64 - rows as i64);
        let (before, after) = (lowest.map(|edge| earlier - edge), highest.map(|it| it - earlier));
        let how = Attend { scale, mask: left, softcap, before, after, spelt: self.spelt };
        Ok(n.b.attention(q, k?, v?, how)?)
    }

    /// Masks scores that are written out.
    pub fn apply(mut self, n: &mut Node, scores: Value) -> Result {
        let sides = self.sides();
        if self.end < sides[1] {
            let positions = n.positions(DType::I32, &sides, 1)?;
            let is_seen = n.b.compare(CompareOp::Lt, positions, (self.end as i64).into())?;
            self.mask(n, is_seen)?;
        }
        let mut scores = match self.mask {
            Some(mask) if dtype(&mask) == DType::Bool => n.b.select(mask, scores, HIDDEN.into())?,
            Some(mask) => {
                let mask = n.cast(mask, dtype(&scores))?;
                n.binary(Add, scores, mask)?
            }
            None => scores,
        };
        for (op, edge) in [CompareOp::Ge, CompareOp::Le].into_iter().zip(self.band.edges(sides)) {
            let Some(edge) = edge else { continue };
            let offsets = diagonals(n, sides)?;
            let is_seen = n.b.compare(op, offsets, edge.into())?;
            scores = n.b.select(is_seen, scores, HIDDEN.into())?;
        }
        Ok(scores)
    }
}
