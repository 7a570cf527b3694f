//! The tuned path: the reference's bits, from SIMD code that is chosen at run time.
//!
//! Every kernel loads blocks of elements into [lanes](lane) of a host type, works on those, and
//! stores them back. Vectors run across outputs and never along a sum, so no order changes. A
//! kernel answers `None`, before it writes anything, for what it leaves to the reference.

/// Compiles a block once for each instruction set, and runs the one that `$arch` names.
macro_rules! simd {
    ($arch:expr, $body:expr) => {
        $arch.dispatch($crate::exec::kernels::only_once(
            #[inline(always)]
            || $body,
        ))
    };
}

/// A closure that could be called again is called once through a shim. That need not be inlined,
/// and its body is then compiled without the instruction set.
#[inline(always)]
fn only_once<R, F: FnOnce() -> R>(closure: F) -> F {
    closure
}

mod block;
mod codec;
mod conv;
mod gemm;
mod lane;
mod map;
mod planes;
mod reduce;
#[cfg(test)]
mod tests;
mod threads;
mod tile;

use pulp::Arch;
use tensim_isa::op::Work;
use tensim_isa::{DType, Op};

use self::lane::Buffer;
use self::tile::{Fused32, Fused64, Mac, Mixed64, Unfused32, Unfused64, Wrapping32};
use super::copy::copy;
use super::view::{Bound, Layout, View, ViewMut, indices};
use super::{Cause, reference};

pub struct Kernels {
    arch: Arch,
    /// Working space, kept so that small tiles allocate nothing.
    buffers: [Buffer; 3],
    planes: planes::Planes,
    /// The least work that a thread is given, in multiply-adds.
    share: u64,
    /// The working space of each thread that shares an operation.
    helpers: Vec<Kernels>,
}

impl Kernels {
    pub fn new(arch: Arch) -> Self {
        let (buffers, planes, helpers) = Default::default();
        Self { arch, buffers, planes, share: threads::SHARE, helpers }
    }

    pub fn run(&mut self, op: &Op<'_>, bound: &mut Bound<'_>) -> Result<(), Cause> {
        if let Work::Gather { .. } = op.work {
            return gather(bound);
        }
        self.spread(op, bound).unwrap_or_else(|| self.run_here(op, bound))
    }

    /// Every size comes from `bound`, which may be only a part of `op`.
    fn run_here(&mut self, op: &Op<'_>, bound: &mut Bound<'_>) -> Result<(), Cause> {
        self.try_run(op, bound).map_or_else(|| reference::run(op, bound), Ok)
    }

    fn try_run(&mut self, op: &Op<'_>, bound: &mut Bound<'_>) -> Option<()> {
        match op.work {
            Work::Copy { .. } => {
                bound.sources[0].into_iter().for_each(|src| copy(&mut bound.dst, src))
            }
            Work::Fill { bits } => {
                let layout = &Layout::broadcast(op.dst.dtype, &bound.dst.layout.shape);
                copy(&mut bound.dst, View { layout, bytes: &bits.to_le_bytes() });
            }
            _ if has_wide_unsigned(bound) => return None,
            _ if op.is_elementwise() => self.map(op, bound)?,
            _ if bound.apart(0).layout.shape.contains(&0) => return None,
            Work::Gemm(product) | Work::Conv { product, .. } => {
                let exact = product.a.dtype == op.dst.dtype;
                match (op.dst.dtype, product.fused) {
                    (DType::F32, true) => self.product::<Fused32>(op, bound)?,
                    (DType::F64, true) => self.product::<Fused64>(op, bound)?,
                    (DType::F32, false) if exact => self.product::<Unfused32>(op, bound)?,
                    (DType::F64, false) if exact => self.product::<Unfused64>(op, bound)?,
                    (DType::F64, false) if product.a.dtype == DType::F32 => {
                        self.product::<Mixed64>(op, bound)?
                    }
                    (acc, _) if acc.is_float() || acc == DType::I64 => return None,
                    // Bytes are multiplied as floats, which hosts do three times as fast.
                    _ if gemm::is_of_bytes(op, bound) => self.product::<Fused32>(op, bound)?,
                    _ => self.product::<Wrapping32>(op, bound)?,
                }
            }
            _ => match op.dst.dtype {
                DType::F64 => self.reduction::<f64>(op, bound)?,
                DType::I64 => self.reduction::<i64>(op, bound)?,
                dtype if dtype.is_float() => self.reduction::<f32>(op, bound)?,
                _ => self.reduction::<i32>(op, bound)?,
            },
        }
        Some(())
    }

    fn product<M: Mac>(&mut self, op: &Op<'_>, bound: &mut Bound<'_>) -> Option<()> {
        let (a, b) = (bound.apart(0), bound.apart(1));
        match op.work {
            Work::Conv { window, groups, fill, .. } => {
                let (groups, acc) = (groups as usize, op.accumulates());
                self.conv::<M>(
                    &mut bound.dst,
                    &conv::Conv { x: a, w: b, window, groups, fill, acc },
                )
            }
            _ => {
                self.gemm::<M>(&mut bound.dst, a, b, op.accumulates());
                Some(())
            }
        }
    }
}

/// No lanes are made for `u16` and `u32`, which mostly carry data: the definitions compute on them.
fn has_wide_unsigned(bound: &Bound<'_>) -> bool {
    let sources = (0..bound.sources.len()).map(|which| bound.source(which).layout.dtype);
    sources.chain([bound.dst.layout.dtype]).any(|dtype| matches!(dtype, DType::U16 | DType::U32))
}

fn gather(bound: &mut Bound<'_>) -> Result<(), Cause> {
    let (table, picks, dst) = (bound.apart(0), bound.apart(1), &mut bound.dst);
    for index in indices(&picks.layout.shape) {
        let from =
            table.layout.trailing(1, table.layout.at(&[reference::row(table, picks, &index)?]));
        let to = dst.layout.trailing(index.len(), dst.layout.at(&index));
        copy(&mut ViewMut { layout: &to, bytes: dst.bytes }, View { layout: &from, ..table });
    }
    Ok(())
}
