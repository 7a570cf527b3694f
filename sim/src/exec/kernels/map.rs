//! Element-wise operations and conversions, a cache-sized block at a time.

use pulp::Arch;
use tensim_isa::num::{self, Format};
use tensim_isa::op::Operand;
use tensim_isa::{BinaryOp, CompareOp, DType, Instr, Op, Round, UnaryOp};

use super::block::Block;
use super::codec::{load, store};
use super::lane::{self, Lane, specialise};
use super::{Kernels, direct};
use crate::exec::nest::Nest;
use crate::exec::view::{Bound, MAP_SOURCES};

/// The lanes of one operand that are worked on at a time.
const CHUNK: usize = 1024;

/// Leaves its result in the lanes of the first operand.
type Compute<'a, L> = &'a dyn Fn(&mut [L], &[L], &[L]);

/// An element-wise operation, with the types as which `dst` and the sources are moved.
struct Map<'a, 'b> {
    kernels: &'a mut Kernels,
    bound: &'a mut Bound<'b>,
    dtypes: [DType; 1 + MAP_SOURCES],
}

impl Kernels {
    pub(super) fn map(&mut self, op: &Op<'_>, bound: &mut Bound<'_>) -> Option<()> {
        if let Instr::Binary { op, .. } = *op.instr
            && direct::binary(self.arch, op, bound).is_some()
        {
            return Some(());
        }
        let mut dtypes = [op.dst.dtype; 1 + MAP_SOURCES];
        for which in 0..bound.sources.len() {
            dtypes[which + 1] = bound.source(which).layout.dtype;
        }
        if let Instr::Select { .. } = op.instr {
            // Selection moves bits, so floats go as integers of their size.
            let raw = DType::ALL
                .into_iter()
                .find(|raw| raw.is_integer() && raw.bits() == dtypes[0].bits())?;
            dtypes = [raw, DType::Bool, raw, raw];
        }
        let ([to, from, ..], arch) = (dtypes, self.arch);
        let mut map = Map { kernels: self, bound, dtypes };
        match *op.instr {
            Instr::Convert { round, sat, .. } => map.convert(round, sat, op.sources.len() > 1)?,
            Instr::Narrow { .. } => map.convert(Round::Even, false, false)?,
            Instr::Quantize { .. } if from == DType::F32 && to.is_float() => {
                let largest = num::to_f64(Format::of(to)?.largest(), to) as f32;
                map.run::<f32>(&|x, scale, zero| {
                    simd!(arch, zip(x, scale, zero, |x, scale, zero| x / scale + zero));
                    clamp(arch, x, largest);
                });
            }
            Instr::Quantize { .. } if from == DType::F32 && to.bits() <= 16 => {
                map.run::<f32>(&|x, scale, zero| {
                    simd!(
                        arch,
                        zip(x, scale, zero, |x, scale, zero| {
                            let steps = (x / scale).round_ties_even();
                            zero + if steps.is_nan() { 0.0 } else { steps }
                        })
                    );
                });
            }
            // Here the difference is exact in `f32`, or is rounded as it is loaded.
            Instr::Dequantize { .. }
                if to == DType::F32
                    && (from.bits() <= 16
                        || from == DType::I32
                            && matches!(op.sources[2], Operand::Scalar(_, 0))) =>
            {
                map.run::<f32>(&|q, scale, zero| {
                    simd!(arch, zip(q, scale, zero, |q, scale, zero| (q - zero) * scale))
                });
            }
            Instr::Dequantize { .. } if to == DType::F32 && from != DType::I64 => {
                map.run::<f64>(&|q, scale, zero| {
                    simd!(
                        arch,
                        zip(q, scale, zero, |q, scale, zero| f64::from(
                            (q - zero) as f32 * scale as f32
                        ))
                    );
                });
            }
            Instr::Fma { .. } if to.is_narrow_float() => {
                map.run::<f32>(&|a, b, c| simd!(arch, zip(a, b, c, num::fma_to_odd)));
            }
            _ => in_lanes!(dtypes[map.bound.sources.len()], L => map.arithmetic::<L>(op.instr)?),
        }
        Some(())
    }
}

impl Map<'_, '_> {
    fn arithmetic<L: Lane>(&mut self, instr: &Instr) -> Option<()> {
        let (arch, zero) = (self.kernels.arch, L::from_i32(0));
        match *instr {
            Instr::Unary { .. } if self.dtypes[0] == DType::Bool => {
                self.run::<L>(&|x, _, _| {
                    x.iter_mut().for_each(|x| *x = L::from_i32((*x == zero).into()))
                });
            }
            Instr::Unary { op, .. } => self.run::<L>(&|x, _, _| lane::unary(arch, op, x)),
            Instr::Binary { op, .. } => self.run::<L>(&|a, b, _| lane::fold(arch, op, a, b)),
            Instr::Fma { .. } => self.run::<L>(&|a, b, c| simd!(arch, zip(a, b, c, L::fma))),
            Instr::Compare { op, .. } => self.run::<L>(&|a, b, c| {
                specialise!(
                    arch,
                    CompareOp op in [Eq, Lt, Le, Gt, Ge],
                    zip(a, b, c, |a, b, _| L::from_i32(op.holds(a, b).into()))
                );
            }),
            Instr::Select { .. } => self.run::<L>(&|cond, a, b| {
                simd!(arch, zip(cond, a, b, |cond, a, b| if cond == zero { b } else { a }));
            }),
            _ => return None,
        }
        Some(())
    }

    /// Goes through whichever float holds the source exactly, so that only the store rounds.
    fn convert(&mut self, round: Round, saturate: bool, affine: bool) -> Option<()> {
        let [to, from, ..] = self.dtypes;
        let is_wide = |dtype: DType| dtype.bits() > 16;
        let in_single =
            from == DType::F32 || !is_wide(from) || (from == DType::I32 && to == DType::F32);
        let is_directed = to.is_float() && round != Round::Even && (affine || !to.holds(from));
        if to == DType::E8M0 {
            self.floor_to_power(round, saturate && affine && from != DType::I64)
        } else if to == DType::I64 || from == DType::I64 || is_directed {
            None
        } else if from.is_integer() && to.is_integer() && to.holds(from) && !affine {
            self.run::<i32>(&|_, _, _| {});
            Some(())
        } else if in_single && !affine && to != DType::F64 {
            self.convert_in::<f32>(round, saturate, false)
        } else {
            self.convert_in::<f64>(round, saturate, affine)
        }
    }

    /// The conversion that gives an MX block its scale: the exponent of `x * scale + bias`.
    fn floor_to_power(&mut self, round: Round, is_usual: bool) -> Option<()> {
        (is_usual && matches!(round, Round::Zero | Round::Down)).then_some(())?;
        self.dtypes[0] = DType::U8;
        self.run::<f64>(&|x, scale, bias| {
            zip(x, scale, bias, |x, scale, bias| match x * scale + bias {
                x if x.is_nan() => 255.0,
                x => ((x.to_bits() as i64 >> 52) - 1023 + 127).clamp(0, 254) as f64,
            });
        });
        Some(())
    }

    fn convert_in<L: Lane>(&mut self, round: Round, saturate: bool, affine: bool) -> Option<()> {
        let ([to, from, ..], arch) = (self.dtypes, self.kernels.arch);
        let whole = match round {
            _ if !to.is_integer() => None,
            Round::Even => None,
            Round::Down => Some(f64::floor as fn(f64) -> f64),
            Round::Up => Some(f64::ceil as _),
            Round::Zero => Some(f64::trunc as _),
            Round::Away | Round::Odd => return None,
        };
        let largest =
            Format::of(to).filter(|_| saturate).map(|format| num::to_f64(format.largest(), to));
        self.run::<L>(&|x, scale, bias| {
            if affine && from.is_float() && to.is_integer() {
                lane::fold(arch, BinaryOp::Sub, x, bias);
                lane::fold(arch, BinaryOp::Div, x, scale);
            } else if affine {
                lane::fold(arch, BinaryOp::Mul, x, scale);
                lane::fold(arch, BinaryOp::Add, x, bias);
            }
            if let Some(whole) = whole {
                x.iter_mut().for_each(|x| *x = L::from_f64(whole(x.to_f64())));
            }
            if let Some(largest) = largest {
                clamp(arch, x, L::from_f64(largest));
            }
        });
        Some(())
    }

    fn run<L: Lane>(&mut self, compute: Compute<'_, L>) {
        let (arch, sources, bound) =
            (self.kernels.arch, self.bound.sources.len(), &mut *self.bound);
        let source = |which: usize| bound.sources.get(which).copied().flatten();
        let layout = |which| source(which).map_or(bound.dst.layout, |view| view.layout);
        let mut nest = Nest::unordered([bound.dst.layout, layout(0), layout(1), layout(2)]);
        let (across, down) = (nest.pop(), nest.pop());
        let size = [(CHUNK / across.len).max(1), CHUNK];
        let mut lanes = self.kernels.buffers.each_mut().map(|buffer| buffer.lanes::<L>(CHUNK));
        // The block that each source's lanes hold. Scalars and broadcast rows are loaded once.
        let mut held = [None; MAP_SOURCES];
        for at in nest.offsets() {
            let whole = |which: usize| {
                Block::new(
                    at[which],
                    (down.len, down.steps[which]),
                    (across.len, across.steps[which]),
                )
            };
            for row in (0..down.len).step_by(size[0]) {
                for column in (0..across.len).step_by(size[1]) {
                    for which in 0..sources {
                        let block = whole(which + 1).part([row, column], size);
                        if held[which].replace(block) != Some(block) || which == 0 {
                            let (dtype, bytes) =
                                (self.dtypes[which + 1], bound.source(which).bytes);
                            load(arch, dtype, bytes, block, (lanes[which], block.columns));
                        }
                    }
                    let (block, [a, b, c]) = (whole(0).part([row, column], size), &mut lanes);
                    let len = block.rows * block.columns;
                    compute(&mut a[..len], &b[..len], &c[..len]);
                    store(arch, self.dtypes[0], bound.dst.bytes, block, (a, block.columns));
                }
            }
        }
    }
}

/// Keeps a NaN.
fn clamp<L: Lane>(arch: Arch, lanes: &mut [L], most: L) {
    let least = L::unary(UnaryOp::Neg, most);
    simd!(
        arch,
        for x in lanes {
            *x = if *x > most {
                most
            } else if *x < least {
                least
            } else {
                *x
            };
        }
    );
}

#[inline(always)]
fn zip<L: Lane>(a: &mut [L], b: &[L], c: &[L], function: impl Fn(L, L, L) -> L) {
    for ((a, &b), &c) in a.iter_mut().zip(b).zip(c) {
        *a = function(*a, b, c);
    }
}
