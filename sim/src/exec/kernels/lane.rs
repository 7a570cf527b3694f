//! The host types in which kernels compute, and element-wise arithmetic on slices of them.

use bytemuck::Pod;
use pulp::Arch;
use tensim_isa::num::{self, Format, Real};
use tensim_isa::{BinaryOp, DType, UnaryOp};

use crate::exec::host::LINE;

/// `f32` for the floats up to it, `i32` for the integers up to it and `bool`, `f64`, or `i64`.
/// The conversions are Rust's casts.
pub trait Lane: Pod + PartialOrd + Send + Sync {
    const DTYPE: DType;
    const FLOAT: bool = Self::DTYPE.is_float();

    fn from_i32(x: i32) -> Self;
    fn from_i64(x: i64) -> Self;
    fn from_f32(x: f32) -> Self;
    fn from_f64(x: f64) -> Self;
    fn to_i32(self) -> i32;
    fn to_i64(self) -> i64;
    fn to_f32(self) -> f32;
    fn to_f64(self) -> f64;
    fn unary(op: UnaryOp, x: Self) -> Self;
    fn binary(op: BinaryOp, a: Self, b: Self) -> Self;

    /// `self * b + c`, rounded once.
    #[inline(always)]
    fn fma(self, b: Self, c: Self) -> Self {
        match Self::DTYPE {
            DType::F32 => Self::from_f32(self.to_f32().mul_add(b.to_f32(), c.to_f32())),
            DType::F64 => Self::from_f64(self.to_f64().mul_add(b.to_f64(), c.to_f64())),
            _ => Self::binary(BinaryOp::Add, Self::binary(BinaryOp::Mul, self, b), c),
        }
    }

    /// The nearest whole number, ties to even.
    #[inline(always)]
    fn whole(self) -> Self {
        if Self::FLOAT { Self::unary(UnaryOp::Round, self) } else { self }
    }

    #[inline(always)]
    fn canonical(self) -> Self {
        let Some(format) = Format::of(Self::DTYPE) else { return self };
        let nan = bytemuck::pod_read_unaligned(&format.nan().to_le_bytes()[..size_of::<Self>()]);
        if self.partial_cmp(&self).is_none() { nan } else { self }
    }

    fn from_element(bits: u64, dtype: DType) -> Self {
        if Self::FLOAT {
            Self::from_f64(num::to_f64(bits, dtype))
        } else {
            Self::from_i64(num::to_i64(bits, dtype))
        }
    }
}

macro_rules! lane {
    ($Lane:ty, $dtype:ident, |$op:ident, $a:ident, $b:ident| $unary:expr, $binary:expr) => {
        impl Lane for $Lane {
            const DTYPE: DType = DType::$dtype;

            lane!(@casts i32 from_i32 to_i32, i64 from_i64 to_i64, f32 from_f32 to_f32, f64 from_f64 to_f64);

            #[inline(always)]
            fn unary($op: UnaryOp, $a: Self) -> Self {
                $unary
            }

            #[inline(always)]
            fn binary($op: BinaryOp, $a: Self, $b: Self) -> Self {
                $binary
            }
        }
    };
    (@casts $($Other:ident $from:ident $to:ident),*) => {$(
        #[inline(always)]
        fn $from(x: $Other) -> Self {
            x as Self
        }

        #[inline(always)]
        fn $to(self) -> $Other {
            self as $Other
        }
    )*};
}

lane!(f32, F32, |op, a, b| Real::unary(op, a), Real::binary(op, a, b));
lane!(f64, F64, |op, a, b| Real::unary(op, a), Real::binary(op, a, b));
lane!(
    i32,
    I32,
    |op, a, b| op.on_integer(a.into()) as i32,
    op.on_integers(a.into(), b.into()) as i32
);
lane!(i64, I64, |op, a, b| op.on_integer(a), op.on_integers(a, b));

/// Runs `$body` with `$op` a constant for each listed operation, so that it vectorises, and as
/// scalar code for the rest.
macro_rules! specialise {
    ($arch:ident, $Op:ident $op:ident in [$($Variant:ident $(if $when:expr)?),*], $body:expr) => {
        match $op {
            $($Op::$Variant $(if $when)? => simd!($arch, {
                let $op = $Op::$Variant;
                $body
            }),)*
            _ => $body,
        }
    };
}
pub(super) use specialise;

pub fn unary<L: Lane>(arch: Arch, op: UnaryOp, lanes: &mut [L]) {
    specialise!(
        arch,
        UnaryOp op in [
            Neg, Abs, Floor if L::FLOAT, Ceil if L::FLOAT, Round if L::FLOAT, Sqrt if L::FLOAT,
            Exp if L::DTYPE == DType::F32, Log if L::DTYPE == DType::F32,
            Tanh if L::DTYPE == DType::F32, Erf if L::DTYPE == DType::F32
        ],
        for lane in lanes {
            *lane = L::unary(op, *lane);
        }
    );
}

/// Combines each row of `rows`, in order, into `lanes`.
pub fn fold<L: Lane>(arch: Arch, op: BinaryOp, lanes: &mut [L], rows: &[L]) {
    specialise!(
        arch,
        BinaryOp op in [Add, Sub, Mul, Min, Max, Div if L::FLOAT],
        for row in rows.chunks_exact(lanes.len()) {
            for (lane, &other) in lanes.iter_mut().zip(row) {
                *lane = L::binary(op, *lane, other);
            }
        }
    );
}

/// Combines into each row of `rows` the one before it, and `first` into the first.
pub fn scan<L: Lane>(arch: Arch, op: BinaryOp, first: &[L], rows: &mut [L]) {
    specialise!(arch, BinaryOp op in [Add, Mul, Min, Max], {
        let mut before = first;
        for row in rows.chunks_exact_mut(first.len()) {
            for (lane, &so_far) in row.iter_mut().zip(before) {
                *lane = L::binary(op, so_far, *lane);
            }
            before = row;
        }
    });
}

/// Working space that starts on a cache line.
#[derive(Default)]
pub struct Buffer(Vec<u64>);

impl Buffer {
    /// The lanes hold whatever was left there.
    pub fn lanes<L: Pod>(&mut self, len: usize) -> &mut [L] {
        let words = (len * size_of::<L>() + LINE).div_ceil(8);
        if self.0.len() < words {
            self.0.resize(words, 0);
        }
        let skip = self.0.as_ptr().addr().wrapping_neg() % LINE / 8;
        &mut bytemuck::cast_slice_mut(&mut self.0[skip..])[..len]
    }
}
