//! How Tensor Cores add: a block of products at a time, aligned to the largest and truncated.
//!
//! The rule and its parameters are those that Khattak and Mikaitis measured on NVIDIA's GPUs.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Format;
use super::float::{Class, Exact};
use crate::{DType, Round};

/// A generation of NVIDIA's Tensor Cores, or one of a user's own. It is made from its name:
/// `volta`, `ampere`, `ada`, `hopper`, or the like of `n16f25`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum TensorCore {
    Volta,
    Ampere,
    Ada,
    Hopper,
    /// Blocks of `terms` products, aligned to `bits` fraction bits, whatever the operands' type.
    #[non_exhaustive]
    Custom {
        terms: u8,
        bits: u8,
    },
}

/// What a [`TensorCore`] does with operands and sums of given types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockSum {
    /// The products in a block.
    pub terms: usize,
    /// The bits that a term keeps below the block's largest exponent.
    pub bits: u32,
    /// The least that that exponent is taken to be.
    pub floor: i32,
    pub operands: Format,
    pub sums: Format,
    /// How each block's sum is rounded, and to how many fraction bits.
    pub round: Round,
    pub kept_bits: u32,
}

/// Lies below the exponent of every product.
const NO_FLOOR: i32 = -512;

impl TensorCore {
    pub const GPUS: [(Self, &str); 4] = [
        (Self::Volta, "volta"),
        (Self::Ampere, "ampere"),
        (Self::Ada, "ada"),
        (Self::Hopper, "hopper"),
    ];
    const TERMS: RangeInclusive<u8> = 1..=128;
    /// With fewer bits than `f16` has, a block of zeros would change a sum, and so would padding.
    const BITS: RangeInclusive<u8> = 10..=48;

    pub(crate) fn custom(terms: u8, bits: u8) -> Option<Self> {
        (Self::TERMS.contains(&terms) && Self::BITS.contains(&bits))
            .then_some(Self::Custom { terms, bits })
    }

    /// `None` for types that it does not take.
    #[doc(hidden)]
    pub fn rule(self, operands: DType, sums: DType) -> Option<BlockSum> {
        use DType::{BF16, E4M3, E5M2, F16, F32, TF32};
        let (terms, bits) = match (self, operands) {
            (Self::Volta, F16) => (4, 23),
            (Self::Ampere | Self::Ada, F16 | BF16) => (8, 24),
            (Self::Ampere | Self::Ada, TF32) => (4, 24),
            (Self::Ada, E4M3 | E5M2) => (16, 13),
            (Self::Hopper, F16 | BF16) => (16, 25),
            (Self::Hopper, TF32) => (8, 25),
            (Self::Hopper, E4M3 | E5M2) => (32, 13),
            (Self::Custom { terms, bits }, F16 | BF16 | TF32 | E4M3 | E5M2) => {
                (terms.into(), bits.into())
            }
            _ => return None,
        };
        let [of_f32, of_f16] = match self {
            Self::Volta => [NO_FLOOR, -19],
            Self::Ampere | Self::Ada => [-132, -20],
            Self::Hopper => [-133, -21],
            Self::Custom { .. } => [NO_FLOOR; 2],
        };
        let (floor, round) = match sums {
            F32 => (of_f32, Round::Zero),
            F16 if F16.holds(operands) => (of_f16, Round::Even),
            _ => return None,
        };
        let (operands, sums) = (Format::of(operands)?, Format::of(sums)?);
        let kept_bits = sums.fraction_bits.min(bits);
        Some(BlockSum { terms, bits, floor, operands, sums, round, kept_bits })
    }
}

impl BlockSum {
    /// `sum` plus one block, which may be short. A result of zero is +0, so a block of zeros
    /// changes nothing that another block has given.
    pub fn add(self, sum: u64, block: impl Iterator<Item = [u64; 2]> + Clone) -> u64 {
        // A product is not normalised: it has the fraction bits of both factors, and lies below 4.
        let point = 2 * self.operands.fraction_bits;
        let products =
            block.map(|[a, b]| (self.operands.decode(a) * self.operands.decode(b), point));
        let terms = products.chain([(self.sums.decode(sum), self.sums.fraction_bits)]);
        let (mut top, mut beyond) = (self.floor, None);
        for (term, point) in terms.clone() {
            match term {
                Class::Finite(Exact { significand: 0, .. }) => {}
                Class::Finite(exact) => top = top.max(exact.exponent + point as i32),
                _ => {
                    beyond =
                        Some(if beyond.is_none_or(|it| it == term) { term } else { Class::Nan })
                }
            }
        }
        if let Some(beyond) = beyond {
            return self.sums.encode(beyond, Round::Even, false);
        }
        let unit = top - self.bits as i32;
        let truncated = terms.map(|(term, _)| match term {
            Class::Finite(exact) if exact.negative => -(exact.in_units(unit, Round::Zero) as i128),
            Class::Finite(exact) => exact.in_units(unit, Round::Zero) as i128,
            _ => 0,
        });
        self.rounded(Exact { exponent: unit, ..Exact::integer(truncated.sum()) })
    }

    /// What is too large becomes infinite, also where it is rounded toward zero.
    fn rounded(self, sum: Exact) -> u64 {
        let Some(length) = sum.significand.checked_ilog2() else { return 0 };
        let top = (sum.exponent + length as i32).max(1 - self.sums.bias());
        let exponent = top - self.kept_bits as i32;
        let significand = sum.in_units(exponent, self.round) as u64;
        let kept = Exact { negative: sum.negative && significand != 0, significand, exponent };
        self.sums.encode(Class::Finite(kept), Round::Even, false)
    }
}

impl fmt::Display for TensorCore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, Self::GPUS.iter().find(|gpu| gpu.0 == *self)) {
            (Self::Custom { terms, bits }, _) => f.pad(&format!("n{terms}f{bits}")),
            (_, gpu) => f.pad(gpu.expect("each GPU has a name").1),
        }
    }
}

impl FromStr for TensorCore {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let custom = || {
            let (terms, bits) = name.strip_prefix('n')?.split_once('f')?;
            Self::custom(terms.parse().ok()?, bits.parse().ok()?)
        };
        let gpu = Self::GPUS.iter().find(|gpu| gpu.1 == name).map(|gpu| gpu.0);
        gpu.or_else(custom).ok_or_else(|| {
            let ((least, most), (fewest, widest)) =
                (Self::TERMS.into_inner(), Self::BITS.into_inner());
            format!(
                "an arithmetic is {}, or the like of n16f25: blocks of {least} to {most} terms, \
                 aligned to {fewest} to {widest} fraction bits",
                Self::GPUS.map(|gpu| gpu.1).join(", ")
            )
        })
    }
}

impl TryFrom<String> for TensorCore {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl From<TensorCore> for String {
    fn from(core: TensorCore) -> Self {
        core.to_string()
    }
}
