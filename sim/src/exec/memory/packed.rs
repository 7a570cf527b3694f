//! Tensors of packed types, between a memory and a copy in which each element has a byte.
//!
//! So no kernel knows of bits, and a write leaves the other elements of a byte as they were.

use tensim_isa::op::Operand;
use tensim_isa::{Descriptor, Instr, Op, num};

use super::bank::Bank;
use super::span;
use crate::exec::Cause;
use crate::exec::nest::Nest;
use crate::exec::view::{Layout, View, ViewMut};

pub fn read(bank: &mut Bank, tensor: &Descriptor, to: &mut ViewMut<'_>) -> Result<(), Cause> {
    let (data, bits) = locate(bank, tensor, false)?;
    for_each_run([to.layout, &bits], |at, bit, len| {
        num::unpack(tensor.dtype, data.bytes(), bit, &mut to.bytes[at..at + len]);
    });
    Ok(())
}

pub fn write(bank: &mut Bank, tensor: &Descriptor, from: View<'_>) -> Result<(), Cause> {
    let (data, bits) = locate(bank, tensor, true)?;
    for_each_run([from.layout, &bits], |at, bit, len| {
        num::pack(tensor.dtype, data.bytes_mut(), bit, &from.bytes[at..at + len]);
    });
    Ok(())
}

/// The data that holds all of a tensor, which is not empty, and the bits that it takes there.
fn locate<'a>(
    bank: &'a mut Bank,
    tensor: &Descriptor,
    write: bool,
) -> Result<(&'a mut super::Data, Layout), Cause> {
    let span = span(tensor);
    bank.join(&span)?;
    let extent = bank.open(span.start);
    extent.prepare(write)?;
    Ok((&mut extent.data, Layout::in_bits(tensor, extent.range.start)))
}

/// Visits each run that is consecutive on both sides: its byte, its bit and its length.
fn for_each_run(layouts: [&Layout; 2], mut visit: impl FnMut(usize, usize, usize)) {
    let (mut nest, width) = (Nest::unordered(layouts), layouts[0].dtype.bits() as isize);
    let is_dense = nest.axes.last().is_some_and(|row| row.steps == [1, width]);
    let len = if is_dense { nest.pop().len } else { 1 };
    nest.offsets().for_each(|[at, bit]| visit(at, bit, len));
}

/// `dst` and the source of a copy or a gather of packed elements, as `u8`, if both have rows of
/// whole bytes along the same dimension. Then nothing need be unpacked.
pub fn as_plain_bytes(op: &Op<'_>) -> Option<[Descriptor; 2]> {
    let (Instr::LoadV { .. } | Instr::StoreV { .. } | Instr::MoveV { .. } | Instr::Gather { .. }) =
        op.instr
    else {
        return None;
    };
    let (dst, &Operand::Tensor(src)) =
        (op.dst, op.sources.first().filter(|_| op.dst.dtype.is_packed())?)
    else {
        return None;
    };
    // Counted from the end, the dimensions of a gather's rows are the same on both sides.
    let mut shared = 1..=src.shape.len() - usize::from(op.indices().is_some());
    shared.find_map(|back| {
        let [dst, src] = [dst, src].map(|it| it.as_bytes(it.shape.len() - back));
        Some([dst?, src?])
    })
}
