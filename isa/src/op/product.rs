//! `gemm` and `conv` as one kind of operation: their sizes, their companions, and the rules for both.

use super::check::{Checked, Name, has_type, is_kind};
use super::shapes::{four_dims, has_shape};
use super::{Invalid, Op};
use crate::num::{Dot, Scaled};
use crate::{Arithmetic, Companion, Companions, DType, Descriptor, Dims, Instr, TensorCore};

/// What `gemm` and `conv` share.
#[derive(Clone, Copy, Debug)]
pub struct Product<'a> {
    /// The left matrix, or the convolution's input.
    pub a: &'a Descriptor,
    /// The right matrix, or the convolution's weights.
    pub b: &'a Descriptor,
    /// Its `k` counts the terms that a sparse product skips.
    pub shape: GemmShape,
    /// The terms of each sum that are multiplied.
    pub terms: u64,
}

/// A product seen as `batch` independent `m × k` by `k × n` matrix products.
///
/// For a convolution, `batch` counts groups, `m` output positions and `n` a group's filters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GemmShape {
    pub batch: u64,
    pub m: u64,
    pub n: u64,
    pub k: u64,
}

impl Instr {
    /// The one that a `gemm` or a `conv` states.
    #[inline]
    pub fn arithmetic(&self) -> Option<Arithmetic> {
        match *self {
            Self::Gemm { arithmetic, .. } | Self::Conv { arithmetic, .. } => Some(arithmetic),
            _ => None,
        }
    }

    /// Makes a product add as `core` does, unless it states another arithmetic than `fused`.
    pub fn add_as(&mut self, core: TensorCore) {
        if let Self::Gemm { arithmetic, .. } | Self::Conv { arithmetic, .. } = self
            && *arithmetic == Arithmetic::Fused
        {
            *arithmetic = core.into();
        }
    }
}

impl Product<'_> {
    pub fn macs(&self) -> u64 {
        let GemmShape { batch, m, n, .. } = self.shape;
        batch.saturating_mul(m).saturating_mul(n).saturating_mul(self.terms)
    }
}

impl<'a> Op<'a> {
    /// The factors and the sizes of a valid `gemm` or `conv`.
    #[inline]
    pub fn product(&self) -> Option<Product<'a>> {
        let (shape, terms) = match (self.instr, &self.dst.shape[..]) {
            (Instr::Gemm { .. }, [batch @ .., m, n]) => {
                let (k, terms) = (self.source(0).shape.last()?, self.source(1).shape[batch.len()]);
                (GemmShape { batch: batch.iter().product(), m: *m, n: *n, k: *k }, terms)
            }
            (Instr::Conv { .. }, [images, filters, rows, columns]) => {
                let (batch, taps) = (self.groups, self.window.size[0] * self.window.size[1]);
                let (m, k) = (images * rows * columns, self.source(0).shape[1] / batch * taps);
                (GemmShape { batch, m, n: filters / batch, k }, self.source(1).shape[1] * taps)
            }
            _ => return None,
        };
        Some(Product { a: self.source(0), b: self.source(1), shape, terms })
    }

    /// Which of its sources a product's companion is, if it has that one.
    #[inline]
    pub fn companion(&self, companion: Companion) -> Option<usize> {
        let first = match self.instr {
            Instr::Gemm { .. } => 2,
            Instr::Conv { .. } => 3,
            _ => return None,
        };
        let source = first + Companion::ALL.iter().position(|&it| it == companion)?;
        self.sources.get(source)?.tensor().map(|_| source)
    }

    /// Those of a product, each as the number of its source.
    #[inline]
    pub fn companions(&self) -> Companions<usize> {
        Companions::new(|it| self.companion(it), self.blocks, self.sparsity)
    }

    /// The dimension of a product's factor along which it sums, and along which its companions run.
    pub fn summed_axis(&self, factor: usize) -> usize {
        match self.instr {
            Instr::Conv { .. } => 1,
            _ => self.dst.shape.len() - 1 - factor,
        }
    }

    /// How long that dimension is in a right factor that is not sparse.
    pub fn depth(&self) -> u64 {
        self.source(0).shape[self.summed_axis(0)] / self.groups
    }

    /// The types of a product's factor, if it is scaled.
    pub fn scaled(&self, factor: usize) -> Option<Scaled> {
        let scales = self.source(self.companion(Companion::Scale(factor))?).dtype;
        Some(Scaled { elements: self.source(factor).dtype, scales })
    }

    /// A product's sums, of the numbers that its factors stand for.
    pub fn dot(&self) -> Dot {
        let [a, b] = [0, 1].map(|it| self.scaled(it).map_or(self.source(it).dtype, Scaled::values));
        Dot { a, b, acc: self.dst.dtype, arithmetic: self.arithmetic }
    }

    pub(super) fn check_gemm(&self) -> Checked {
        let [a, b] = self.factors()?;
        let ([batch @ .., m, k], [.., _, n]) = (&a.shape[..], &b.shape[..]) else {
            let (operand, found) =
                if a.shape.len() < 2 { ("a", a.shape.len()) } else { ("b", b.shape.len()) };
            return Err(Invalid::Rank { operand, found, expected: "2 or more" });
        };
        has_shape("b", b, [batch, &[self.companions().kept(*k), *n]])?;
        has_shape("dst", self.dst, [batch, &[*m, *n]])?;
        self.check_companions()
    }

    pub(super) fn check_conv(&self) -> Checked {
        let ([x, w], groups) = (self.factors()?, self.groups);
        let [images, channels, rows, columns] = four_dims("x", x)?;
        let [filters, ..] = four_dims("w", w)?;
        if groups == 0 || channels % groups != 0 || filters % groups != 0 {
            return Err(Invalid::Groups { channels, filters, groups });
        } else if self.scaled(0).is_some() && (groups > 1 || self.fill() != 0) {
            return Err(Invalid::ScaledForm);
        }
        has_shape(
            "w",
            w,
            [&[filters, self.companions().kept(channels / groups)], &self.window.size],
        )?;
        has_shape("dst", self.dst, [&[images, filters], &self.places(rows, columns)?])?;
        self.check_companions()
    }

    pub(super) fn check_widen(&self) -> Checked {
        let (src, scale) = (self.source(0), self.source(1));
        has_shape("src", src, [&self.dst.shape])?;
        let Some((len, rows)) = src.shape.split_last() else {
            return Err(Invalid::Rank { operand: "src", found: 0, expected: "1 or more" });
        };
        is_scaled("src", Scaled { elements: src.dtype, scales: scale.dtype })?;
        if let Some(zero) = self.sources.get(2) {
            is_zero_point("zero", zero.dtype())?;
        }
        let blocks = [len.div_ceil(self.blocks[0])];
        self.uses()
            .skip(2)
            .filter(|_| *len > 0)
            .try_for_each(|it| has_shape(it.name, it.tensor, [rows, &blocks]))
    }

    fn name(&self, source: usize) -> Name {
        self.signature[1 + source].name
    }

    /// The factors, if `dst` can add their products.
    fn factors(&self) -> Result<[&Descriptor; 2], Invalid> {
        let ([a, b], acc) = ([0, 1].map(|index| self.source(index)), self.dst.dtype);
        is_kind("dst", acc, DType::computes, "a type with arithmetic")?;
        let is_unfused = self.instr.arithmetic() == Some(Arithmetic::Unfused);
        if self.scaled(0).or(self.scaled(1)).is_some() {
            let dot = Some(self.dot()).filter(|_| !is_unfused).ok_or(Invalid::ScaledForm)?;
            for (factor, found) in [dot.a, dot.b].into_iter().enumerate() {
                let operand = self.name(factor);
                self.scaled(factor).map_or(Ok(()), |scaled| is_scaled(operand, scaled))?;
                acc.represents(found).then_some(()).ok_or(Invalid::Accumulator {
                    operand,
                    found,
                    acc,
                })?;
            }
            return Ok([a, b]);
        } else if a.dtype.is_float() {
            has_type(self.name(1), b.dtype, a.dtype)?;
            if is_unfused && !a.dtype.computes() {
                return Err(Invalid::NoArithmetic(a.dtype));
            }
        } else {
            is_kind(self.name(0), a.dtype, DType::is_integer, "a number")?;
            is_kind(self.name(1), b.dtype, DType::is_integer, "an integer")?;
        }
        self.accumulates(0)?;
        self.accumulates(1)?;
        Ok([a, b])
    }

    /// Of a product whose factors are valid.
    fn check_companions(&self) -> Checked {
        let companions = self.companions();
        companions.iter().try_for_each(|(companion, &source)| {
            let (name, tensor, factor) =
                (self.name(source), self.source(source), companion.factor());
            match companion {
                Companion::Scale(_) => {}
                Companion::Zero(_) => is_zero_point(name, tensor.dtype)?,
                Companion::Index => is_kind(name, tensor.dtype, DType::is_integer, "an integer")?,
            }
            let mut shape: Dims<u64> = self.source(factor).shape.clone();
            shape[self.summed_axis(factor)] = companions.length(companion, self.depth());
            // A sum of no terms reads no scale, but may have the one that would serve it all.
            if self.depth() == 0 { Ok(()) } else { has_shape(name, tensor, [&shape]) }
        })
    }
}

fn is_scaled(operand: Name, scaled: Scaled) -> Checked {
    let Scaled { elements: found, scales } = scaled;
    scaled.is_valid().then_some(()).ok_or(Invalid::Scaled { operand, found, scales })
}

fn is_zero_point(operand: Name, found: DType) -> Checked {
    is_kind(operand, found, Scaled::takes_zero, "a number that f32 represents")
}
