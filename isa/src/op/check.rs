//! What makes an operation valid. Values, timing and cost rely on all of it, and check nothing.
//!
//! Memories and types follow from the signature. Each instruction's own rule is in `shapes`.

use super::{Invalid, Op, Operand};
use crate::cost::{Function, Work};
use crate::instr::Typing;
use crate::{DType, Descriptor, Instr, Machine, MemorySet, Unit};

pub(super) type Name = &'static str;
pub(super) type Checked = Result<(), Invalid>;

impl Op<'_> {
    /// [`Op::check_anywhere_on`], and that the machine has the addresses.
    pub fn check_on(&self, machine: &Machine) -> Checked {
        self.check_anywhere_on(machine)?;
        self.uses().try_for_each(|it| it.tensor.check_bounds(it.name, machine))
    }

    /// Checks the memories, types and shapes of tensors that may have no addresses yet.
    pub fn check_anywhere_on(&self, machine: &Machine) -> Checked {
        self.uses().try_for_each(|it| {
            it.tensor.check_memory(it.name, machine)?;
            lies_in(it.name, it.tensor, machine.reach(self.unit, it.role))
        })?;
        self.check_types()?;
        self.check_shapes()?;
        if self.dst.overlaps_itself() {
            return Err(Invalid::Overlap);
        }
        let Some(product) = self.product().filter(|_| self.unit == Unit::Matrix) else {
            return Ok(());
        };
        let mut types = [product.a.dtype, product.b.dtype].into_iter();
        match types.find(|&dtype| !machine.matrix.takes(dtype)) {
            Some(dtype) => Err(Invalid::MatrixType(dtype)),
            None if !machine.matrix.scales && self.companions().is_scaled() => {
                Err(Invalid::MatrixScales)
            }
            None if !machine.matrix.implements(self.arithmetic) => {
                Err(Invalid::MatrixArithmetic(self.arithmetic))
            }
            None if !machine.matrix.fits(product.shape) => Err(Invalid::MatrixShape(product.shape)),
            None => Ok(()),
        }
    }

    /// Whether it is a copy, a conversion or a product, which take types without arithmetic.
    fn takes_any_type(&self) -> bool {
        use Function::{Convert, Move, Scale};
        matches!(self.instr, Instr::Gemm { .. } | Instr::Conv { .. })
            || matches!(Work::of(self).function, Move | Convert | Scale)
    }

    fn check_types(&self) -> Checked {
        let types = [self.dst.dtype].into_iter().chain(self.sources.iter().map(Operand::dtype));
        self.signature.iter().zip(types).try_for_each(|(it, found)| match it.typing {
            _ if !found.computes() && !self.takes_any_type() => Err(Invalid::NoArithmetic(found)),
            Typing::Any => Ok(()),
            Typing::Float => is_kind(it.name, found, DType::is_float, "a float"),
            Typing::Integer => is_kind(it.name, found, DType::is_integer, "an integer"),
            Typing::Bool => has_type(it.name, found, DType::Bool),
            Typing::LikeDst => has_type(it.name, found, self.dst.dtype),
            Typing::LikeFirst => has_type(it.name, found, self.sources[0].dtype()),
        })
    }
}

impl Descriptor {
    /// Checks that the machine's memory has every element of the operand so named.
    pub fn check_bounds(&self, operand: Name, machine: &Machine) -> Checked {
        self.check_memory(operand, machine)?;
        let (memory, span, size) = (self.memory, self.span(), machine.size(self.memory));
        if span.end <= size {
            Ok(())
        } else {
            Err(Invalid::OutOfBounds { operand, memory, span, size })
        }
    }

    /// An absent scratchpad is no other name for NBin, or values would depend on the machine.
    fn check_memory(&self, operand: Name, machine: &Machine) -> Checked {
        let memory = self.memory;
        if machine.has(memory) { Ok(()) } else { Err(Invalid::Absent { operand, memory }) }
    }
}

pub(super) fn lies_in(operand: Name, tensor: &Descriptor, allowed: MemorySet) -> Checked {
    let found = tensor.memory;
    if allowed.contains(found) { Ok(()) } else { Err(Invalid::Memory { operand, found, allowed }) }
}

pub(super) fn has_type(operand: Name, found: DType, expected: DType) -> Checked {
    if found == expected { Ok(()) } else { Err(Invalid::Type { operand, found, expected }) }
}

pub(super) fn is_kind(
    operand: Name,
    found: DType,
    test: fn(DType) -> bool,
    expected: Name,
) -> Checked {
    if test(found) { Ok(()) } else { Err(Invalid::Kind { operand, found, expected }) }
}
