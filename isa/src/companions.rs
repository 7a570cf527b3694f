//! What may go with the factors of a product: scales for blocks of either, and the positions of
//! the terms that a sparse right factor keeps.
//!
//! Both run along the summed axis from its start, and the last block or group may be short. In a
//! convolution that axis is the channels.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::DType;

/// `T` is whatever stands for a tensor, in each IR.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Companions<T> {
    /// Of the left factor, and of the right.
    pub scales: [Option<Scales<T>>; 2],
    pub sparse: Option<Sparse<T>>,
}

/// Each block of elements stands for [`(element - zero) × scale`](crate::num::Scaled).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scales<T> {
    /// Has the factor's shape, but for one index for each block. Blocks count absent terms too.
    pub scale: T,
    /// Has the shape of `scale`.
    pub zero: Option<T>,
    pub block: u64,
}

/// The right factor holds only the terms that are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sparse<T> {
    /// For each of its elements, that term's position within its group. They ascend in a group.
    pub index: T,
    pub pattern: Sparsity,
}

/// One of the tensors that may go with a product's factors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Companion {
    /// Of the left factor (0) or the right (1).
    Scale(usize),
    Zero(usize),
    Index,
}

impl Companion {
    /// In the order of an instruction's operands.
    pub const ALL: [Self; 5] =
        [Self::Scale(0), Self::Zero(0), Self::Scale(1), Self::Zero(1), Self::Index];

    /// As `gemm` calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Scale(factor) => ["a_scale", "b_scale"][factor],
            Self::Zero(factor) => ["a_zero", "b_zero"][factor],
            Self::Index => "b_index",
        }
    }

    /// The factor that it goes with.
    pub fn factor(self) -> usize {
        match self {
            Self::Scale(factor) | Self::Zero(factor) => factor,
            Self::Index => 1,
        }
    }
}

impl<T> Default for Companions<T> {
    fn default() -> Self {
        Self { scales: [None, None], sparse: None }
    }
}

impl<T> Companions<T> {
    /// From what `tensor` gives for each. A zero point without a scale is left out.
    pub fn new(
        mut tensor: impl FnMut(Companion) -> Option<T>,
        blocks: [u64; 2],
        pattern: Sparsity,
    ) -> Self {
        let scales = [0, 1].map(|factor| {
            let scale = tensor(Companion::Scale(factor))?;
            Some(Scales { scale, zero: tensor(Companion::Zero(factor)), block: blocks[factor] })
        });
        Self { scales, sparse: tensor(Companion::Index).map(|index| Sparse { index, pattern }) }
    }

    pub fn is_empty(&self) -> bool {
        !self.is_scaled() && self.sparse.is_none()
    }

    pub fn is_scaled(&self) -> bool {
        self.scales.iter().any(Option::is_some)
    }

    pub fn get(&self, companion: Companion) -> Option<&T> {
        match companion {
            Companion::Scale(factor) => Some(&self.scales[factor].as_ref()?.scale),
            Companion::Zero(factor) => self.scales[factor].as_ref()?.zero.as_ref(),
            Companion::Index => Some(&self.sparse.as_ref()?.index),
        }
    }

    /// Those that it has, in the order of [`Companion::ALL`].
    pub fn iter(&self) -> impl Iterator<Item = (Companion, &T)> {
        Companion::ALL.into_iter().filter_map(|it| Some((it, self.get(it)?)))
    }

    /// The factor that an operand is or goes with, where the two factors come first and then these.
    pub fn factor_of(&self, operand: usize) -> Option<usize> {
        [0, 1].into_iter().chain(self.iter().map(|(it, _)| it.factor())).nth(operand)
    }

    /// The same with something else for each tensor, taken in that order.
    pub fn map<U>(&self, mut convert: impl FnMut(&T) -> U) -> Companions<U> {
        Companions::new(|it| self.get(it).map(&mut convert), self.blocks(), self.pattern())
    }

    /// Each factor's block, or the instructions' default where it has no scales.
    pub fn blocks(&self) -> [u64; 2] {
        self.scales.each_ref().map(|it| it.as_ref().map_or(DEFAULT_BLOCK, |it| it.block))
    }

    /// Likewise.
    pub fn pattern(&self) -> Sparsity {
        self.sparse.as_ref().map_or(Sparsity::DEFAULT, |it| it.pattern)
    }

    /// How many terms of `depth` the right factor holds.
    pub fn kept(&self, depth: u64) -> u64 {
        self.sparse.as_ref().map_or(depth, |it| it.pattern.of(depth))
    }

    /// The length of a companion along the summed axis, which is `depth` long.
    pub fn length(&self, companion: Companion, depth: u64) -> u64 {
        match companion {
            Companion::Scale(factor) | Companion::Zero(factor) => {
                depth.div_ceil(self.blocks()[factor])
            }
            Companion::Index => self.kept(depth),
        }
    }
}

impl<'a, T> IntoIterator for &'a Companions<T> {
    type Item = &'a T;
    type IntoIter = std::iter::Flatten<std::array::IntoIter<Option<&'a T>, 5>>;

    fn into_iter(self) -> Self::IntoIter {
        Companion::ALL.map(|it| self.get(it)).into_iter().flatten()
    }
}

impl<'a, T> IntoIterator for &'a mut Companions<T> {
    type Item = &'a mut T;
    type IntoIter = std::iter::Flatten<std::array::IntoIter<Option<&'a mut T>, 5>>;

    fn into_iter(self) -> Self::IntoIter {
        let [[a, b], [c, d]] = self.scales.each_mut().map(|scales| match scales {
            Some(Scales { scale, zero, .. }) => [Some(scale), zero.as_mut()],
            None => [None, None],
        });
        [a, b, c, d, self.sparse.as_mut().map(|it| &mut it.index)].into_iter().flatten()
    }
}

/// That of the MX formats.
pub const DEFAULT_BLOCK: u64 = 32;

/// N:M sparsity: of each group of M terms, N are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Sparsity {
    kept: u16,
    group: u16,
}

impl Sparsity {
    pub const DEFAULT: Self = Self { kept: 2, group: 4 };
    const LARGEST_GROUP: u64 = 256;

    /// Fails unless 1 ≤ `kept` < `group` ≤ 256.
    pub fn new(kept: u64, group: u64) -> Result<Self, String> {
        let most = Self::LARGEST_GROUP;
        if kept == 0 || kept >= group || group > most {
            return Err(format!("{kept}:{group} is no sparsity: N:M needs 1 ≤ N < M ≤ {most}"));
        }
        Ok(Self { kept: kept as u16, group: group as u16 })
    }

    /// N.
    pub const fn kept(self) -> u64 {
        self.kept as u64
    }

    /// M.
    pub const fn group(self) -> u64 {
        self.group as u64
    }

    /// How many of the first `depth` terms are kept. A short last group keeps N, or all that it has.
    pub fn of(self, depth: u64) -> u64 {
        depth / self.group() * self.kept() + (depth % self.group()).min(self.kept())
    }

    /// How many terms are kept of each `block` of a sum that is `depth` long, if all blocks agree.
    pub fn of_block(self, block: u64, depth: u64) -> Option<u64> {
        (block >= depth || block.is_multiple_of(self.group())).then(|| self.of(block))
    }

    /// The narrowest type that holds a position within a group.
    pub fn index_type(self) -> DType {
        let holds = |dtype: &DType| self.group() <= 1 << dtype.bits();
        [DType::U2, DType::U4].into_iter().find(holds).unwrap_or(DType::U8)
    }

    /// Where the terms of one sum lie among `depth`, from their `indices`. An index that does not
    /// come after the one before it, or that lies outside its group, is the error.
    pub fn positions(
        self,
        indices: impl IntoIterator<Item = i64>,
        depth: u64,
    ) -> impl Iterator<Item = Result<u64, BadIndex>> {
        let (mut start, mut left, mut least) = (0, self.kept(), 0);
        indices.into_iter().map(move |index| {
            if left == 0 {
                (start, left, least) = (start + self.group(), self.kept(), 0);
            }
            let len = self.group().min(depth - start) as i64;
            if !(least..len).contains(&index) {
                return Err(BadIndex { index, len });
            }
            (left, least) = (left - 1, index + 1);
            Ok(start + index as u64)
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("sparse index {index} is out of place: those of a group must ascend within 0..{len}")]
pub struct BadIndex {
    pub index: i64,
    pub len: i64,
}

impl fmt::Display for Sparsity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}:{}", self.kept, self.group))
    }
}

impl FromStr for Sparsity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |part: &str| part.trim().parse().ok();
        let ratio = text.split_once(':').and_then(|(kept, group)| number(kept).zip(number(group)));
        let (kept, group) =
            ratio.ok_or_else(|| format!("`{text}` is no sparsity: write N:M, as in 2:4"))?;
        Self::new(kept, group)
    }
}

impl TryFrom<String> for Sparsity {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Sparsity> for String {
    fn from(sparsity: Sparsity) -> Self {
        sparsity.to_string()
    }
}
