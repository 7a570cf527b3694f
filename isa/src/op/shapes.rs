//! Each instruction's own rule: the shapes of its operands, and whatever else its signature cannot
//! say.

use super::check::{Checked, Name, has_type, lies_in};
use super::{Invalid, Op};
use crate::num::can_quantize;
use crate::{BinaryOp, DType, Descriptor, Dims, Instr, MemorySet, Number, ReduceOp, scalar_instr};

impl Op<'_> {
    pub(super) fn check_shapes(&self) -> Checked {
        let dst = self.dst;
        match *self.instr {
            Instr::LoadV { to, from, .. } | Instr::StoreV { to, from, .. } => {
                lies_in("dst", dst, MemorySet::of(&[to]))?;
                lies_in("src", self.source(0), MemorySet::of(&[from]))?;
                self.are_alike()
            }
            Instr::Convert { to, from, .. } => {
                has_type("dst", dst.dtype, to)?;
                has_type("src", self.source(0).dtype, from)?;
                self.are_alike()
            }
            Instr::MoveV { .. }
            | Instr::Fill { .. }
            | Instr::Select { .. }
            | Instr::Compare { .. } => self.are_alike(),
            // A type that saturates would hide the overflow.
            Instr::Narrow { .. } => self.is_defined(dst.dtype.computes())?.are_alike(),
            Instr::Quantize { .. } => {
                self.is_defined(can_quantize(self.source(0).dtype, dst.dtype))?.are_alike()
            }
            Instr::Dequantize { .. } => self.is_defined(dst.dtype.computes())?.are_alike(),
            Instr::BitcastV { .. } => {
                check_bitcast(dst.dtype, self.source(0).dtype)?;
                self.are_alike()
            }
            Instr::Iota { .. } => {
                row_start("dst", self.is_defined(dst.dtype != DType::Bool)?.dst).map(drop)
            }
            Instr::Fma { .. } => self.is_defined(dst.dtype != DType::Bool)?.are_alike(),
            Instr::Binary { op, .. } => self.is_defined(op.accepts(dst.dtype))?.are_alike(),
            Instr::Unary { op, .. } => self.is_defined(op.accepts(dst.dtype))?.are_alike(),
            Instr::Gather { .. } => picks(("table", self.source(0)), self.source(1), ("dst", dst)),
            // Nothing runs for an empty `dst`, so its indices would go unchecked.
            Instr::Scatter { .. }
                if dst.shape.first() == Some(&0) && !self.source(0).is_empty() =>
            {
                Err(Invalid::NoRows)
            }
            Instr::Scatter { acc, .. } => {
                self.is_defined(!acc || BinaryOp::Add.accepts(dst.dtype))?;
                picks(("dst", dst), self.source(1), ("src", self.source(0)))
            }
            Instr::Reduce { op, .. } => is_reduced(self.terms(op)?, dst),
            Instr::ArgReduce { .. } => {
                is_reduced(self.source(0), dst)?;
                match self.source(0).elements().checked_div(dst.elements()) {
                    Some(0) => Err(Invalid::NothingToSearch),
                    Some(places) => holds_place(dst.dtype, places - 1),
                    None => Ok(()),
                }
            }
            Instr::Scan { op, .. } => {
                let first = row_start("src", self.terms(op)?)?;
                has_shape("dst", dst, [&self.source(0).shape])?;
                self.sources[1].tensor().map_or(Ok(()), |init| has_shape("init", init, [&first]))
            }
            Instr::Pool { op, .. } => {
                let [images, channels, rows, columns] = four_dims("src", self.terms(op)?)?;
                has_shape("dst", dst, [&[images, channels], &self.places(rows, columns)?])
            }
            Instr::Gemm { .. } => self.check_gemm(),
            Instr::Conv { .. } => self.check_conv(),
            Instr::Widen { .. } => self.check_widen(),
            scalar_instr!() => Ok(()),
        }
    }

    /// Every tensor has the shape of `dst`.
    fn are_alike(&self) -> Checked {
        self.uses().skip(1).try_for_each(|it| has_shape(it.name, it.tensor, [&self.dst.shape]))
    }

    fn is_defined(&self, is_defined: bool) -> Result<&Self, Invalid> {
        if is_defined { Ok(self) } else { Err(Invalid::Undefined(self.dst.dtype)) }
    }

    /// The source of a reduction, if `dst` can sum it.
    fn terms(&self, op: ReduceOp) -> Result<&Descriptor, Invalid> {
        self.accumulates(0)?;
        Ok(self.is_defined(op.combiner().accepts(self.dst.dtype))?.source(0))
    }

    pub(super) fn accumulates(&self, source: usize) -> Checked {
        let (operand, found) = (self.signature[1 + source].name, self.source(source).dtype);
        let acc = self.dst.dtype;
        if acc.holds(found) { Ok(()) } else { Err(Invalid::Accumulator { operand, found, acc }) }
    }

    /// The rows and columns of the window's output.
    pub(super) fn places(&self, rows: u64, columns: u64) -> Result<[u64; 2], Invalid> {
        match (self.window.outputs(0, rows), self.window.outputs(1, columns)) {
            (Some(down), Some(across)) => Ok([down, across]),
            _ => Err(Invalid::Window { rows, columns }),
        }
    }
}

/// Whether the bits of every `from` are a `to`.
pub(crate) fn check_bitcast(to: DType, from: DType) -> Checked {
    if to.bits() == from.bits() && ![to, from].contains(&DType::Bool) {
        Ok(())
    } else {
        Err(Invalid::Bitcast { to, from })
    }
}

/// Each dimension of `dst` is that of `src`, or 1.
fn is_reduced(src: &Descriptor, dst: &Descriptor) -> Checked {
    let kept = |(dim, &len)| if dst.shape.get(dim) == Some(&1) { 1 } else { len };
    let reduced: Dims<_> = src.shape.iter().enumerate().map(kept).collect();
    has_shape("dst", dst, [&reduced])
}

fn holds_place(dtype: DType, place: u64) -> Checked {
    let value = Number::Int(place.try_into().unwrap_or(i64::MAX));
    value.to_bits_in_range(dtype).map(drop).ok_or(Invalid::Literal { value, dtype })
}

/// The shape of the first element of each row.
fn row_start(operand: Name, tensor: &Descriptor) -> Result<Dims<u64>, Invalid> {
    let mut shape = tensor.shape.clone();
    *shape.last_mut().ok_or(Invalid::Rank { operand, found: 0, expected: "1 or more" })? = 1;
    Ok(shape)
}

/// `picked` holds one row of `table` for each of the `indices`.
fn picks(
    (operand, table): (Name, &Descriptor),
    indices: &Descriptor,
    (name, picked): (Name, &Descriptor),
) -> Checked {
    match &table.shape[..] {
        [] => Err(Invalid::Rank { operand, found: 0, expected: "1 or more" }),
        [_, row @ ..] => has_shape(name, picked, [&indices.shape, row]),
    }
}

/// The expected shape is `parts`, end to end.
pub(super) fn has_shape<const N: usize>(
    operand: Name,
    tensor: &Descriptor,
    parts: [&[u64]; N],
) -> Checked {
    if tensor.shape.iter().eq(parts.into_iter().flatten()) {
        return Ok(());
    }
    Err(Invalid::Shape { operand, found: tensor.shape.to_vec(), expected: parts.concat() })
}

pub(super) fn four_dims(operand: Name, tensor: &Descriptor) -> Result<[u64; 4], Invalid> {
    let found = tensor.shape.len();
    tensor.shape[..].try_into().map_err(|_| Invalid::Rank { operand, found, expected: "4" })
}
