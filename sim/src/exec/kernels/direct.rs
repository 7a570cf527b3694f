//! The commonest element-wise work, on `f32` rows where they lie: it needs no lanes to be loaded or stored.

use bytemuck::pod_read_unaligned;
use pulp::Arch;
use tensim_isa::{BinaryOp, DType};

use super::lane::Lane;
use crate::exec::nest::Nest;
use crate::exec::view::Bound;

const WIDTH: usize = 8;
type Vector = [f32; WIDTH];
type Bytes = [u8; size_of::<Vector>()];

/// `dst = a op b`, if the rows of `dst` and `a` are dense, and those of `b` dense or broadcast.
pub fn binary(arch: Arch, op: BinaryOp, bound: &mut Bound<'_>) -> Option<()> {
    let ([a, Some(b)], dst) = (*bound.sources.first_chunk()?, &mut bound.dst) else { return None };
    (dst.layout.dtype == DType::F32).then_some(())?;
    let mut rows = Nest::unordered([dst.layout, a.map_or(dst.layout, |a| a.layout), b.layout]);
    let row = rows.pop();
    let ([4, 4, step @ (0 | 4)], WIDTH..) = (row.steps, row.len) else { return None };
    let len = row.len * size_of::<f32>();
    macro_rules! each_row {
        ($($Op:ident),*) => {
            match op {
                $(BinaryOp::$Op => simd!(arch, for [to, left, right] in rows.offsets() {
                    let (dst, b) = (&mut dst.bytes[to..][..len], &b.bytes[right..]);
                    let a = a.map(|a| &a.bytes[left..][..len]);
                    match step {
                        0 => {
                            let b = [pod_read_unaligned(&b[..size_of::<f32>()]); WIDTH];
                            combine(BinaryOp::$Op, dst, a, (std::iter::repeat(b), b));
                        }
                        _ => combine(BinaryOp::$Op, dst, a, vectors(&b[..len])),
                    }
                }),)*
                _ => return None,
            }
        };
    }
    each_row!(Add, Sub, Mul, Div, Min, Max);
    Some(())
}

/// A row's whole vectors, and its last one, which may overlap them.
#[inline(always)]
fn vectors(row: &[u8]) -> (impl Iterator<Item = Vector>, Vector) {
    let last: Bytes = *row.last_chunk().expect("a row is at least a vector");
    (row.as_chunks().0.iter().map(|&it: &Bytes| bytemuck::cast(it)), bytemuck::cast(last))
}

/// Without `a`, the first operand is `dst` itself.
#[inline(always)]
fn combine(
    op: BinaryOp,
    dst: &mut [u8],
    a: Option<&[u8]>,
    (b, last): (impl Iterator<Item = Vector>, Vector),
) {
    let last = apply(op, vectors(a.unwrap_or(dst)).1, last);
    let whole = dst.as_chunks_mut().0.iter_mut().zip(b);
    match a {
        Some(a) => {
            for ((dst, b), a) in whole.zip(vectors(a).0) {
                *dst = apply(op, a, b);
            }
        }
        None => {
            for (dst, b) in whole {
                *dst = apply(op, bytemuck::cast::<Bytes, _>(*dst), b);
            }
        }
    }
    *dst.last_chunk_mut().expect("a row is at least a vector") = last;
}

#[inline(always)]
fn apply(op: BinaryOp, mut a: Vector, b: Vector) -> Bytes {
    for lane in 0..WIDTH {
        a[lane] = f32::binary(op, a[lane], b[lane]).canonical();
    }
    super::block::keep_vectors_apart();
    bytemuck::cast(a)
}
