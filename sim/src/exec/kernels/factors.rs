//! Products of scaled and sparse factors. Each factor is first written out as the numbers that it
//! stands for, and the plain kernels multiply those.

use tensim_isa::num::{self, Format, Grid};
use tensim_isa::op::Operand;
use tensim_isa::{DType, Descriptor, Op};

use super::block::Block;
use super::codec::{load, round_to, store};
use super::lane::{Buffer, Lane};
use super::{Kernels, has_lanes};
use crate::exec::companions::{Factor, positions};
use crate::exec::copy::copy;
use crate::exec::nest::Nest;
use crate::exec::reference;
use crate::exec::view::{Bound, Layout, View, ViewMut, advance, indices};

/// The lanes that are worked on at a time.
const CHUNK: usize = 2048;
/// The most bytes of a factor that are written out. Broadcasting can ask for any number.
const LARGEST_STAGE: usize = 1 << 30;

#[derive(Default)]
pub struct Stages {
    scaled: [Buffer; 2],
    dense: Buffer,
    before: Buffer,
}

impl Kernels {
    pub(super) fn with_companions(&mut self, op: &Op<'_>, bound: &mut Bound<'_>) -> Option<()> {
        let mut stages = std::mem::take(&mut self.stages);
        let done = self.multiply_staged(op, bound, &mut stages);
        self.stages = stages;
        done
    }

    fn multiply_staged(
        &mut self,
        op: &Op<'_>,
        bound: &mut Bound<'_>,
        stages: &mut Stages,
    ) -> Option<()> {
        let [left, right] = [0, 1].map(|which| Factor::of(op, bound, which));
        let Stages { scaled: [first, second], dense, before } = stages;
        let (a, mut b) = (self.numbers(&left, first)?, self.numbers(&right, second)?);
        if right.sparse.is_some() {
            b = with_zeros(View { layout: &b.0, bytes: b.1 }, &right, op.depth(), dense)?;
        }
        let factors = [&a, &b].map(|(layout, bytes)| View { layout, bytes });
        let (layout, len) = bound.dst.layout.packed();
        let may_differ = right.sparse.is_some() && op.dst.dtype.is_float();
        let before = before.lanes(if may_differ && op.accumulates { len } else { 0 });
        if !before.is_empty() {
            copy(&mut ViewMut { layout: &layout, bytes: before }, bound.dst.view());
        }

        let tensors = factors.map(|View { layout, .. }| {
            let shape: Vec<_> = layout.shape.iter().map(|&len| len as u64).collect();
            Descriptor::dense(op.dst.memory, 0, layout.dtype, &shape)
        });
        let mut plain = Op { sources: tensors.iter().map(Operand::Tensor).collect(), ..op.clone() };
        plain.sources.push(Operand::Scalar(tensors[0].dtype, op.fill()));
        let dst = ViewMut { layout: bound.dst.layout, bytes: bound.dst.bytes };
        self.run(&plain, &mut Bound { dst, sources: factors.map(Some).into_iter().collect() });

        if may_differ {
            mend(
                op,
                bound,
                factors,
                op.accumulates.then_some(View { layout: &layout, bytes: before }),
            );
        }
        Some(())
    }

    /// The numbers that a factor's elements stand for.
    fn numbers<'a>(
        &mut self,
        factor: &Factor<'a>,
        stage: &'a mut Buffer,
    ) -> Option<(Layout, &'a [u8])> {
        let View { layout, bytes } = factor.elements;
        (!layout.shape.contains(&0)).then_some(())?;
        let Some(scaled) = factor.scaled() else { return Some((layout.clone(), bytes)) };
        let all = [Some(factor.elements), factor.scale, factor.zero];
        let varies =
            |dim| dim == factor.axis || all.iter().flatten().any(|it| it.layout.steps[dim] != 0);
        let (layout, len) = layout.dense(scaled.values(), varies);
        let bytes = stage.lanes(Some(len).filter(|&len| len <= LARGEST_STAGE)?);
        self.widen_into(factor, &mut ViewMut { layout: &layout, bytes })?;
        Some((layout, bytes))
    }

    /// Writes the numbers that the elements of a scaled factor stand for.
    pub(super) fn widen_into(&mut self, factor: &Factor<'_>, dst: &mut ViewMut<'_>) -> Option<()> {
        let (scaled, to) = (factor.scaled()?, dst.layout.dtype);
        let len = dst.layout.shape[factor.axis];
        let block = match factor.sparse {
            _ if factor.scale?.layout.shape[factor.axis] == 1 => len,
            None => factor.block,
            Some((_, pattern)) if (factor.block as u64).is_multiple_of(pattern.group()) => {
                pattern.of(factor.block as u64) as usize
            }
            Some(_) => return None,
        };
        factor.zero.is_none_or(|zero| has_lanes(zero.layout.dtype)).then_some(())?;
        match (scaled.values(), to) {
            (_, DType::E8M0) => return None,
            (DType::F64, DType::F64) => self.widen_in::<f64>(factor, block, dst),
            (DType::F64, _) | (_, DType::F64) => return None,
            _ => self.widen_in::<f32>(factor, block, dst),
        }
        Some(())
    }

    /// Goes through `dst` in the order of its memory, some rows at a time.
    fn widen_in<L: Lane>(&mut self, factor: &Factor<'_>, block: usize, dst: &mut ViewMut<'_>) {
        let (arch, axis, scaled) = (self.arch, factor.axis, factor.scaled().expect("it is scaled"));
        let scale = factor.scale.expect("it is scaled");
        let views = [factor.elements, scale, factor.zero.unwrap_or(scale)];
        let layouts = [dst.layout, views[0].layout, views[1].layout, views[2].layout];
        let mut nest =
            Nest::over(layouts, |dim| dim != axis && dst.layout.steps[dim] != 0).sorted();
        let (other, len) = (nest.pop(), dst.layout.shape[axis]);
        // Blocks lie along each row of lanes, or else each row lies within one block.
        let is_along =
            other.len == 1 || dst.layout.steps[axis].unsigned_abs() < other.steps[0].unsigned_abs();
        let [spare, scales, zeros] = self.buffers.each_mut().map(|buffer| buffer.lanes::<L>(CHUNK));
        let unit = L::from_f64(scaled.unit());
        let size = match is_along {
            true if block >= CHUNK => [1, CHUNK],
            true => [(CHUNK / len).max(1), CHUNK / block * block],
            false => [CHUNK, (CHUNK / other.len).max(1)],
        };
        for at in nest.offsets() {
            for row in (0..other.len).step_by(size[0]) {
                let mut k = 0;
                while k < len {
                    // A part is whole blocks, or lies within one.
                    let within = !is_along || block >= CHUNK;
                    let end = len.min(k + size[1]).min(if within {
                        (k / block + 1) * block
                    } else {
                        len
                    });
                    let part = |which: usize, first: usize, count: usize| {
                        let along = (count, layouts[which].steps[axis]);
                        let across = (size[0].min(other.len - row), other.steps[which]);
                        let at = advance(advance(at[which], row, across.1), first, along.1);
                        if is_along {
                            Block::new(at, across, along)
                        } else {
                            Block::new(at, along, across)
                        }
                    };
                    let (elements, to) = (part(1, k, end - k), part(0, k, end - k));
                    let (blocks, width) = ((end - k).div_ceil(block), elements.columns);
                    let in_place = as_lanes(dst, to).filter(|_| scaled.values() == L::DTYPE);
                    let is_in_place = in_place.is_some();
                    let (x, pitch) =
                        in_place.unwrap_or((&mut spare[..elements.rows * width], width));
                    load(arch, scaled.elements, views[0].bytes, elements, (x, pitch));
                    let of_blocks = part(2, k / block, blocks);
                    let count = of_blocks.rows * of_blocks.columns;
                    load(arch, scaled.scales, scale.bytes, of_blocks, (scales, of_blocks.columns));
                    match factor.zero {
                        Some(View { layout, bytes }) => {
                            load(
                                arch,
                                layout.dtype,
                                bytes,
                                part(3, k / block, blocks),
                                (zeros, of_blocks.columns),
                            );
                        }
                        None => zeros[..count].fill(L::from_i32(0)),
                    }
                    let companions = [&scales[..count], &zeros[..count]];
                    let block = is_along.then_some(block);
                    simd!(arch, apply((x, pitch), width, block, companions, unit));
                    if !is_in_place {
                        let x = &mut spare[..elements.rows * width];
                        if scaled.values() != dst.layout.dtype {
                            round_to(arch, scaled.values(), x);
                        }
                        store(arch, dst.layout.dtype, dst.bytes, to, (x, width));
                    }
                    k = end;
                }
            }
        }
    }
}

/// A part of `dst` and the distance between its rows, if it already lies as lanes do.
fn as_lanes<'a, L: Lane>(dst: &'a mut ViewMut<'_>, part: Block) -> Option<(&'a mut [L], usize)> {
    let size = size_of::<L>();
    let pitch =
        if part.rows == 1 { part.columns } else { usize::try_from(part.row_step).ok()? / size };
    (dst.layout.dtype == L::DTYPE && part.is_dense(size) && pitch >= part.columns).then_some(())?;
    let bytes = &mut dst.bytes[part.at..][..((part.rows - 1) * pitch + part.columns) * size];
    Some((bytemuck::try_cast_slice_mut(bytes).ok()?, pitch))
}

/// Scales rows of `width` lanes: each `block` of them by the next scale, or else each lane by that
/// of its column.
#[inline(always)]
fn apply<L: Lane>(
    (lanes, pitch): (&mut [L], usize),
    width: usize,
    block: Option<usize>,
    [scales, zeros]: [&[L]; 2],
    unit: L,
) {
    use tensim_isa::BinaryOp::{Mul, Sub};
    let value = |x: L, scale: L, zero: L| {
        L::binary(Mul, L::binary(Sub, x, zero), L::binary(Mul, scale, unit)).canonical()
    };
    let mut next = scales.iter().zip(zeros);
    for row in lanes.chunks_mut(pitch).map(|row| &mut row[..width]) {
        let Some(block) = block else {
            for (x, (&scale, &zero)) in row.iter_mut().zip(next.clone()) {
                *x = value(*x, scale, zero);
            }
            continue;
        };
        for (block, (&scale, &zero)) in row.chunks_mut(block).zip(&mut next) {
            // The length of a block is not known here, and a short loop would not vectorise.
            let (vectors, rest) = block.as_chunks_mut::<16>();
            for vector in vectors {
                *vector = super::block::each(*vector, &|x| value(x, scale, zero));
                super::block::keep_vectors_apart();
            }
            rest.iter_mut().for_each(|x| *x = value(*x, scale, zero));
        }
    }
}

/// A sparse factor's `kept` numbers, with zeros for the absent terms.
fn with_zeros<'a>(
    kept: View<'_>,
    factor: &Factor<'_>,
    depth: u64,
    stage: &'a mut Buffer,
) -> Option<(Layout, &'a [u8])> {
    let (sparse, axis, size) = (factor.sparse?, factor.axis, kept.layout.size());
    let mut whole = kept.layout.clone();
    whole.shape[axis] = depth as usize;
    let varies =
        |dim| dim == axis || kept.layout.steps[dim] != 0 || sparse.0.layout.steps[dim] != 0;
    let (layout, len) = whole.dense(kept.layout.dtype, varies);
    let bytes = stage.lanes(Some(len).filter(|&len| len <= LARGEST_STAGE)?);
    bytes.fill(0);
    let sums =
        Nest::over([&layout, kept.layout, sparse.0.layout], |dim| dim != axis && varies(dim));
    for [to, from, first] in sums.offsets() {
        for (term, position) in positions(sparse, first, axis, depth).enumerate() {
            let to = advance(to, position.ok()? as usize, layout.steps[axis]);
            let from = advance(from, term, kept.layout.steps[axis]);
            bytes[to..to + size].copy_from_slice(&kept.bytes[from..from + size]);
        }
    }
    Some((layout, bytes))
}

/// Multiplying by zero differs from skipping a term in two ways: it turns an infinity into a NaN,
/// and a sum of -0 into +0. The reference computes such results again, from what `dst` held `before`.
fn mend(op: &Op<'_>, bound: &mut Bound<'_>, factors: [View<'_>; 2], before: Option<View<'_>>) {
    let Some(format) = Format::of(op.dst.dtype) else { return };
    let any = |view: View<'_>, test: &dyn Fn(u64) -> bool| {
        Nest::unordered([view.layout]).offsets().any(|[at]| test(view.read(at)))
    };
    let is_suspect = |bits| bits == 0 || format.is_nan(bits);
    if !any(bound.dst.view(), &is_suspect) {
        return;
    }
    // A sum is -0 only if it starts so, or if some product has bits below the least of `dst`.
    let [a, b] = factors.map(last_place);
    let is_safe = a * b >= num::to_f64(1, op.dst.dtype)
        && op.fill() == 0
        && !before.is_some_and(|before| any(before, &|bits| bits == format.sign()));
    for index in indices(&bound.dst.layout.shape).take_while(|_| !is_safe) {
        if is_suspect(bound.dst.view().get(&index)) {
            bound.dst.set(&index, before.map_or(0, |before| before.get(&index)));
            let bits = reference::element(op, bound, &index);
            bound.dst.set(&index, bits);
        }
    }
}

/// A number that is no more than the last place of any element, or 0 if one is not finite.
fn last_place(view: View<'_>) -> f64 {
    let dtype = view.layout.dtype;
    let nest = Nest::unordered([view.layout]);
    let magnitudes = nest.offsets().map(|[at]| num::to_f64(view.read(at), dtype).abs());
    let least = magnitudes.filter(|&it| it != 0.0).map(|it| if it.is_finite() { it } else { 0.0 });
    least.fold(1.0, f64::min) / (1u64 << Grid::of(dtype).digits) as f64
}
