//! The rules that one instruction must keep, whatever its registers hold when it runs.

use super::{DESCRIPTORS, Field, Instr, REGISTERS, Reg, Source, TReg, Value};
use crate::op::check_bitcast;
use crate::{DType, MAX_RANK, Memory, Number};

impl Instr {
    /// Says which rule the instruction breaks, if any. Its target is the program's to check.
    pub fn validate(&self) -> Result<(), String> {
        let fields = self.fields();
        fields.iter().try_for_each(Field::validate)?;
        // An instruction reads its immediates in the last type that it names.
        if let [Field::Type(_), Field::Type(dtype), operands @ ..]
        | [Field::Type(dtype), operands @ ..] = &fields[..]
        {
            for operand in operands {
                if let Field::Value(Value::Imm(number)) = operand {
                    immediate_bits(*number, *dtype)?;
                }
            }
        }
        let is_scalar = self.row().unit.is_none() && !matches!(self, Self::Tensor { .. });
        for field in fields.iter().filter(|_| is_scalar) {
            if let Field::Type(dtype) = field
                && dtype.is_packed()
            {
                return Err(format!("the scalar core does not take {dtype}, which is packed"));
            }
        }
        match self {
            Self::Gemm { a_scale: a, a_zero: p, b_scale: b, b_zero: q, b_index: index, .. }
            | Self::Conv { x_scale: a, x_zero: p, w_scale: b, w_zero: q, w_index: index, .. } => {
                if (p.is_some() && a.is_none()) || (q.is_some() && b.is_none()) {
                    return Err("a factor has zero points only beside scales".into());
                }
                [a, p, b, q, index].into_iter().try_for_each(is_tensor)
            }
            Self::Widen { zero, .. } => is_tensor(zero),
            Self::Scalar { op, ty, .. } if !op.accepts(*ty) => {
                Err(format!("`{}` does not take {ty}", self.row().mnemonic))
            }
            Self::Bitcast { to, from, .. } => {
                check_bitcast(*to, *from).map_err(|cause| cause.to_string())
            }
            Self::Tensor { shape, strides, .. } if ![0, shape.len()].contains(&strides.len()) => {
                let (rank, count) = (shape.len(), strides.len());
                Err(format!("a shape of rank {rank} needs as many strides, not {count}"))
            }
            Self::LoadV { to, from, .. } if *from != Memory::Dram || *to == Memory::Dram => {
                Err(format!("`loadv` copies to a scratchpad from dram, not to {to} from {from}"))
            }
            Self::StoreV { to, from, .. } if *to != Memory::Dram || *from == Memory::Dram => {
                Err(format!("`storev` copies to dram from a scratchpad, not to {to} from {from}"))
            }
            _ => Ok(()),
        }
    }
}

fn is_tensor(companion: &Option<Source>) -> Result<(), String> {
    match companion {
        Some(Source::Scalar(_)) => {
            Err("scales, zero points and indices are tensors; a stride of 0 repeats one".into())
        }
        _ => Ok(()),
    }
}

/// The bits of `number` as a `dtype`, or why it is not one. Floats round, but never overflow.
pub fn immediate_bits(number: Number, dtype: DType) -> Result<u64, String> {
    number.to_bits_in_range(dtype).ok_or_else(|| match dtype.range() {
        Some(range) => {
            let (min, max) = range.into_inner();
            format!("{number} does not fit {dtype}, which holds the integers from {min} to {max}")
        }
        None => format!("{number} is beyond the largest finite {dtype}"),
    })
}

impl Field {
    fn validate(&self) -> Result<(), String> {
        if let Some(Reg(index)) =
            self.registers().into_iter().find(|it| usize::from(it.0) >= REGISTERS)
        {
            return Err(format!("there is no register r{index}"));
        }
        match (self, self.tensor()) {
            (Self::List(list), _) => validate_rank(list.len()),
            (_, Some(TReg(index))) if usize::from(index) >= DESCRIPTORS => {
                Err(format!("there is no descriptor t{index}"))
            }
            _ => Ok(()),
        }
    }
}

pub(crate) fn validate_rank(rank: usize) -> Result<(), String> {
    if rank > MAX_RANK {
        return Err(format!("a tensor has at most {MAX_RANK} dimensions, not {rank}"));
    }
    Ok(())
}
