//! Expressions of a wanted type and shape.

use tensim_isa::{CompareOp, DType, Round};

use super::{Array, Generator};

/// Past this many elements, an array is not fed to a step that could grow it further.
const LARGE: u64 = 20_000;

/// Makes the leaves of an element-wise tree.
pub type Leaf<'a> = &'a mut dyn FnMut(&mut Generator) -> String;

impl Generator {
    /// What a step works on: mostly the latest array, if its rank suits.
    pub(super) fn subject(&mut self, ranks: std::ops::RangeInclusive<usize>) -> Array {
        let suits = |array: &Array| {
            array.dtype.computes()
                && ranks.contains(&array.shape.len())
                && array.shape.iter().product::<u64>() <= LARGE
        };
        match self.arrays.iter().rposition(suits).filter(|_| !self.one_in(8)) {
            Some(index) => self.used(index),
            None => {
                let (dtype, rank) = (self.dtype(), self.rng.usize(ranks));
                let shape = self.shape(rank);
                self.input(dtype, &shape)
            }
        }
    }

    /// Now and then an array that is read is an output too.
    fn used(&mut self, index: usize) -> Array {
        self.arrays[index].is_used |= !self.one_in(6);
        self.arrays[index].clone()
    }

    /// An array that exists and is large enough, cut to `shape`; or else a view of a new input.
    pub(super) fn operand(&mut self, dtype: DType, shape: &[u64]) -> String {
        let covers = |array: &Array| {
            array.shape.len() == shape.len() && array.shape.iter().zip(shape).all(|(a, b)| a >= b)
        };
        let found: Vec<usize> =
            (0..self.arrays.len()).filter(|&i| covers(&self.arrays[i])).collect();
        if !found.is_empty() && !self.one_in(3) {
            let index = self.pick(&found);
            let array = self.used(index);
            let view = self.cut(&array, shape);
            return self.converted(view, array.dtype, dtype);
        }
        let changed: Vec<u64> = shape.iter().map(|len| len + self.rng.u64(..3)).collect();
        let reversed: Vec<u64> = shape.iter().rev().copied().collect();
        match self.rng.u8(..10) {
            0 | 1 => format!("transpose({})", self.input(dtype, &reversed).name),
            2 => format!("flip({})", self.input(dtype, shape).name),
            3 => format!("reshape({}.T, {shape:?})", self.input(dtype, shape).name),
            4 => {
                let array = self.input(dtype, &changed);
                self.cut(&array, shape)
            }
            _ => self.input(dtype, shape).name,
        }
    }

    /// An operand that broadcasts to `shape`.
    pub(super) fn smaller(&mut self, dtype: DType, shape: &[u64]) -> String {
        let kept = &shape[self.rng.usize(..=shape.len())..];
        let shape: Vec<u64> =
            kept.iter().map(|&len| if self.one_in(3) { 1 } else { len }).collect();
        self.operand(dtype, &shape)
    }

    pub(super) fn cut(&mut self, array: &Array, shape: &[u64]) -> String {
        if array.shape == shape {
            return array.name.clone();
        }
        let ranges = array.shape.iter().zip(shape).map(|(&size, &len)| {
            let step = if 2 * len <= size && self.one_in(2) { 2 } else { 1 };
            let start = self.rng.u64(..=size - len * step);
            format!("{start}..{}{}", start + len * step, if step == 2 { ":2" } else { "" })
        });
        format!("{}[{}]", array.name, ranges.collect::<Vec<_>>().join(", "))
    }

    pub(super) fn converted(&mut self, expr: String, from: DType, to: DType) -> String {
        if from == to {
            return expr;
        }
        let round =
            if self.one_in(3) { format!(", {}", self.pick(&Round::ALL)) } else { "".into() };
        let saturate = if to.bits() == 8 || self.one_in(4) { ", saturate = true" } else { "" };
        format!("convert({expr}, {to}{round}{saturate})")
    }

    pub(super) fn literal(&mut self, dtype: DType) -> &'static str {
        match dtype.is_float() {
            true => self.pick(&["0.5", "0.25", "1.5", "-0.75", "0.1", "2", "0"]),
            false => self.pick(&["1", "2", "3", "7"]),
        }
    }

    /// An element-wise expression that reads at least one leaf.
    pub(super) fn tree(&mut self, dtype: DType, depth: u8, leaf: Leaf<'_>) -> String {
        if depth == 0 {
            return leaf(self);
        }
        let a = self.tree(dtype, depth - 1, leaf);
        let forms: &[&str] = match (self.rng.u8(..8), dtype.is_float()) {
            (0, true) => &["tanh(A)", "sqrt(abs(A))", "log(abs(A) + 1)", "exp(-abs(A))", "erf(A)"],
            (1, true) => &["sin(A)", "cos(A)", "atan(A)", "floor(A)", "ceil(A)", "round(A)"],
            (2, true) => &["gelu(A)", "sigmoid(A)", "relu(A)", "(-A)", "(A / (abs(B) + 1))"],
            (4, true) if self.one_in(4) => &["rsqrt(abs(A) + 1)", "where(isnan(A), B, A)"],
            (0 | 1, false) => &["abs(A)", "(~A)", "(A / B)", "(A % B)", "(A >> 1)", "(A << 2)"],
            (2, false) => &["(A & B)", "(A | B)", "(A ^ B)", "relu(A)"],
            (3, _) => &["max(A, B)", "min(B, A)", "where(A ? B, B, B)", "where(not B ? A, A, 0)"],
            _ => &["(A + B)", "(A - B)", "(B - A)", "(A * B)", "(B + A)"],
        };
        let mut expr = String::new();
        let mut is_typed = false;
        for symbol in self.pick(forms).chars() {
            match symbol {
                'A' => expr += &a,
                // Of two `B`s that stand alone, one must be an array.
                'B' if !std::mem::replace(&mut is_typed, true) && self.one_in(3) => {
                    expr += self.literal(dtype);
                }
                'B' => {
                    let depth = self.rng.u8(..depth);
                    expr += &self.tree(dtype, depth, leaf);
                }
                '?' => expr += self.pick(&CompareOp::ALL).name(),
                _ => expr.push(symbol),
            }
        }
        expr
    }

    /// An element-wise expression of `first` and other operands, in its type and shape.
    pub(super) fn around(&mut self, first: String, dtype: DType, shape: &[u64]) -> String {
        let (mut first, depth) = (Some(first), self.rng.u8(1..=3));
        self.tree(dtype, depth, &mut |this| match first.take() {
            Some(first) => first,
            None if this.one_in(3) => this.smaller(dtype, shape),
            None => this.operand(dtype, shape),
        })
    }
}
