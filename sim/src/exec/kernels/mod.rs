//! The tuned path: the reference's bits, from SIMD code that is chosen at run time.
//!
//! Every kernel loads blocks of elements into [lanes](lane) of a host type, works on those, and
//! stores them back. Vectors run across outputs and never along a sum, so no order changes. A
//! kernel answers `None`, before it writes anything, for what it leaves to the reference. So an
//! instruction that no kernel names is slow, and never wrong.

/// Compiles a block once for each instruction set, and runs the one that `$arch` names.
macro_rules! simd {
    ($arch:expr, $body:expr) => {
        $arch.dispatch($crate::exec::kernels::only_once(
            #[inline(always)]
            || $body,
        ))
    };
}

/// Runs `$body` with `$Lane` the [lane](lane::Lane) in which a type computes.
macro_rules! in_lanes {
    ($dtype:expr, $Lane:ident => $body:expr) => {
        match $dtype {
            DType::F64 => in_lanes!(@ $Lane = f64, $body),
            DType::I64 => in_lanes!(@ $Lane = i64, $body),
            dtype if dtype.is_float() => in_lanes!(@ $Lane = f32, $body),
            _ => in_lanes!(@ $Lane = i32, $body),
        }
    };
    (@ $Lane:ident = $Type:ty, $body:expr) => {{
        type $Lane = $Type;
        $body
    }};
}

/// A closure that could be called again is called once through a shim. That need not be inlined,
/// and its body is then compiled without the instruction set.
#[inline(always)]
fn only_once<R, F: FnOnce() -> R>(closure: F) -> F {
    closure
}

mod ahead;
mod aligned;
mod block;
mod codec;
mod conv;
mod direct;
mod factors;
mod gemm;
mod iota;
mod lane;
mod map;
mod pairs;
mod planes;
mod reduce;
mod search;
#[cfg(test)]
mod tests;
mod threads;
mod tile;
#[cfg(target_arch = "x86_64")]
mod x86;

use pulp::Arch;
use tensim_isa::{Arithmetic, DType, Instr, Op};

use self::lane::Buffer;
use self::tile::{Fused32, Fused64, Mac, Mixed64, Unfused32, Unfused64, Wrapping32};
use super::companions::Factor;
use super::copy::copy;
use super::reference;
use super::view::{Bound, View, ViewMut};

pub struct Kernels {
    arch: Arch,
    /// Working space, kept so that small tiles allocate nothing.
    buffers: [Buffer; 3],
    planes: planes::Planes,
    /// Factors with companions, as the plain numbers that they stand for.
    stages: factors::Stages,
    /// Factors of narrow integers, two to a lane.
    pairs: [Buffer; 3],
    ahead: ahead::Ahead,
    /// The least work that a thread is given, in multiply-adds.
    share: u64,
    /// The working space of each thread that shares an operation.
    helpers: Vec<Kernels>,
}

/// What a product multiplies, and the bits of a convolution's padding.
struct Terms<'a> {
    factors: [View<'a>; 2],
    fill: u64,
}

impl Kernels {
    pub fn new(arch: Arch) -> Self {
        let (buffers, planes, stages, pairs, ahead, helpers) = Default::default();
        Self { arch, buffers, planes, stages, pairs, ahead, share: threads::SHARE, helpers }
    }

    /// Notes where a load that was only lent has found its tile, so that its next can be fetched [ahead].
    pub fn expect(&mut self, load: &Instr, tile: View<'_>) {
        self.ahead.expect(load, tile);
    }

    /// `op` picks no rows.
    pub fn run(&mut self, op: &Op<'_>, bound: &mut Bound<'_>) {
        if !op.companions().is_empty() {
            return self.with_companions(op, bound).unwrap_or_else(|| reference::run(op, bound));
        }
        self.spread(op, bound).unwrap_or_else(|| self.run_here(op, bound))
    }

    /// Every size comes from `bound`, which may be only a part of `op`.
    fn run_here(&mut self, op: &Op<'_>, bound: &mut Bound<'_>) {
        self.try_run(op, bound).unwrap_or_else(|| reference::run(op, bound))
    }

    fn try_run(&mut self, op: &Op<'_>, bound: &mut Bound<'_>) -> Option<()> {
        match *op.instr {
            Instr::LoadV { .. }
            | Instr::StoreV { .. }
            | Instr::MoveV { .. }
            | Instr::BitcastV { .. }
            | Instr::Gather { .. }
            | Instr::Scatter { acc: false, .. }
            | Instr::Fill { .. } => {
                bound.sources[0].into_iter().for_each(|src| copy(&mut bound.dst, src));
                Some(())
            }
            _ if !(has_lanes(op.dst.dtype)
                && op.sources.iter().all(|it| has_lanes(it.dtype()))) =>
            {
                None
            }
            _ if op.is_elementwise() => self.map(op, bound),
            _ if bound.apart(0).layout.shape.contains(&0) => None,
            Instr::Gemm { .. } | Instr::Conv { .. } => {
                let factors = op.source(0).dtype;
                if let Some(rule) = op.dot().rule() {
                    // Its factors are packed as those of an ordinary product are.
                    return (rule.bits <= aligned::MOST_BITS)
                        .then(|| self.product::<Fused32>(op, bound))?;
                }
                match (op.dst.dtype, op.arithmetic == Arithmetic::Unfused) {
                    (DType::F32, false) => self.product::<Fused32>(op, bound),
                    (DType::F64, false) => self.product::<Fused64>(op, bound),
                    (DType::F32, true) if factors == DType::F32 => {
                        self.product::<Unfused32>(op, bound)
                    }
                    (DType::F64, true) if factors == DType::F64 => {
                        self.product::<Unfused64>(op, bound)
                    }
                    (DType::F64, true) if factors == DType::F32 => {
                        self.product::<Mixed64>(op, bound)
                    }
                    (acc, _) if acc.is_float() || acc == DType::I64 => None,
                    _ => self
                        .paired_product(op, bound)
                        .or_else(|| self.product::<Wrapping32>(op, bound)),
                }
            }
            Instr::Widen { .. } => self.widen_into(&Factor::of(op, bound, 0), &mut bound.dst),
            Instr::Iota { .. } => in_lanes!(op.dst.dtype, L => self.iota::<L>(bound)),
            Instr::ArgReduce { op: which, .. } => {
                in_lanes!(op.source(0).dtype, L => self.search::<L>(which, bound))
            }
            _ => in_lanes!(op.dst.dtype, L => self.reduction::<L>(op, bound)),
        }
    }

    fn product<M: Mac>(&mut self, op: &Op<'_>, bound: &mut Bound<'_>) -> Option<()> {
        let terms = Terms { factors: [0, 1].map(|it| bound.apart(it)), fill: op.fill() };
        self.multiply_terms::<M>(op, &mut bound.dst, terms)
    }

    fn multiply_terms<M: Mac>(
        &mut self,
        op: &Op<'_>,
        dst: &mut ViewMut<'_>,
        terms: Terms<'_>,
    ) -> Option<()> {
        let Terms { factors: [a, b], fill } = terms;
        let (acc, rule) = (op.accumulates, op.dot().rule());
        if let Instr::Conv { .. } = op.instr {
            let (window, groups) = (op.window, op.groups as usize);
            let conv = conv::Conv { x: a, w: b, window, groups, fill, acc, rule };
            return self.conv::<M>(dst, &conv);
        }
        self.gemm::<M>(dst, a, b, acc, rule);
        Some(())
    }
}

/// Whether `codec` loads a type. `u16` and `u32`, which mostly carry data, are left to the reference.
fn has_lanes(dtype: DType) -> bool {
    !matches!(dtype, DType::U16 | DType::U32)
}
