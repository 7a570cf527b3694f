//! Reads an instruction's registers and descriptors.

use arrayvec::ArrayVec;

use super::shapes::four_dims;
use super::{Invalid, Op, Operand};
use crate::instr::{Address, Int, MAX_SOURCES, Reg, Source, TReg, Typing, Value};
use crate::{DType, Descriptor, Dims, Instr, MAX_RANK, Number, Sparsity, Window, num, row_major};

/// The state that instructions read: the scalar core's, or what a compiler knows of it.
pub trait Registers {
    /// `None` if the value is not known.
    fn scalar(&self, reg: Reg) -> Option<i64>;

    /// The type of the float that a register holds. `None` for an integer, and for the bits of
    /// zero, which are zero in every type.
    fn float_type(&self, _: Reg) -> Option<DType> {
        None
    }

    /// `None` if it was never set.
    fn descriptor(&self, reg: TReg) -> Option<&Descriptor>;

    /// A number that shapes the work, and so must be known.
    #[inline]
    fn int(&self, int: Int) -> Result<i64, Invalid> {
        let Some(reg) = int.reg else { return Ok(int.offset) };
        match self.typed(reg, DType::I64)? {
            Some(value) => Ok(value.wrapping_add(int.offset)),
            None => Err(Invalid::Unknown(reg)),
        }
    }

    /// [`Self::scalar`], if a `dtype` can be read there: a float only in the type that it was
    /// written in, and an integer in any type of integer.
    #[inline]
    fn typed(&self, reg: Reg, dtype: DType) -> Result<Option<i64>, Invalid> {
        let (value, holds) = (self.scalar(reg), self.float_type(reg));
        let agrees = match holds {
            Some(float) => float == dtype,
            None => !dtype.is_float() || value.is_none_or(|value| value == 0),
        };
        if agrees { Ok(value) } else { Err(Invalid::RegisterType { reg, holds, read: dtype }) }
    }

    /// The bits of a scalar operand as a `dtype`, if they are known.
    #[inline]
    fn value(&self, value: Value, dtype: DType) -> Result<Option<u64>, Invalid> {
        match value {
            Value::Reg(reg) => Ok(self.typed(reg, dtype)?.map(|value| num::wrap(value, dtype))),
            Value::Imm(value) => match value.to_bits_in_range(dtype) {
                None => Err(Invalid::Literal { value, dtype }),
                bits => Ok(bits),
            },
        }
    }
}

/// Operands by their numbers: `tN` is `tensors[N]`, and `rN` is `scalars[N]`.
pub struct Numbered<'a> {
    pub tensors: &'a [Descriptor],
    pub scalars: &'a [i64],
}

impl Registers for Numbered<'_> {
    fn scalar(&self, reg: Reg) -> Option<i64> {
        self.scalars.get(usize::from(reg.0)).copied()
    }

    fn descriptor(&self, reg: TReg) -> Option<&Descriptor> {
        self.tensors.get(usize::from(reg.0))
    }
}

impl Descriptor {
    /// What `tensor` makes of its operands: an aligned and addressable descriptor.
    #[inline]
    pub fn resolve(
        dtype: DType,
        address: Address,
        shape: &[Int],
        strides: &[Int],
        skip: Int,
        registers: &impl Registers,
    ) -> Result<Self, Invalid> {
        if shape.len() > MAX_RANK {
            let found = shape.len();
            return Err(Invalid::Rank { operand: "shape", found, expected: "at most 8" });
        } else if !strides.is_empty() && strides.len() != shape.len() {
            return Err(Invalid::Strides { shape: shape.len(), strides: strides.len() });
        }
        let (memory, reader) = (address.memory, Reader(registers));
        let mut tensor =
            Self { memory, address: 0, bit: 0, dtype, shape: Dims::new(), strides: Dims::new() };
        for &len in shape {
            tensor.shape.push(reader.at_least(0, "shape", len)?);
        }
        let address = match reader.at_least(0, "address", address.byte) {
            // An empty tile at the end of a reversed array starts below zero, and touches nothing.
            Err(Invalid::TooSmall { .. }) if tensor.is_empty() => 0,
            address => address?,
        };
        tensor.address = address;
        for &stride in strides {
            tensor.strides.push(registers.int(stride)?);
        }
        if strides.is_empty() {
            tensor.strides = row_major(&tensor.shape);
        }
        let skip = registers.int(skip)?;
        if skip != 0 && !tensor.is_empty() {
            tensor = tensor.skipping(skip).ok_or(Invalid::Unaddressable)?;
        }
        if address & (dtype.alignment() - 1) != 0 {
            Err(Invalid::Misaligned { address, dtype })
        } else if tensor.is_addressable() {
            Ok(tensor)
        } else {
            Err(Invalid::Unaddressable)
        }
    }
}

impl<'a> Op<'a> {
    /// The operation that a tensor instruction issues, or `None` for one of the scalar core.
    /// It is valid once it has passed [`Op::check_on`] too.
    ///
    /// A scalar operand that is not known reads as zero, since it only affects values.
    pub fn resolve(
        instr: &'a Instr,
        registers: &'a impl Registers,
    ) -> Result<Option<Self>, Invalid> {
        let (reader, data) = (Reader(registers), instr.data());
        let [Some(Source::Tensor(dst)), given @ ..] = &data[..] else { return Ok(None) };
        let (dst, mut sources) = (reader.tensor(*dst)?, ArrayVec::<_, MAX_SOURCES>::new());
        let last = given.iter().rposition(Option::is_some).unwrap_or(0);
        for (at, (signature, source)) in instr.row().signature[1..].iter().zip(given).enumerate() {
            sources.extend(match *source {
                Some(Source::Tensor(reg)) => Some(Operand::Tensor(reader.tensor(reg)?)),
                Some(Source::Scalar(value)) => {
                    let dtype = match signature.typing {
                        Typing::LikeDst => dst.dtype,
                        Typing::Float => DType::F64,
                        Typing::Integer => DType::I64,
                        Typing::Bool => DType::Bool,
                        Typing::Any | Typing::LikeFirst => reader.first_tensor(given)?.dtype,
                    };
                    Some(Operand::Scalar(dtype, reader.bits(value, dtype)?))
                }
                None => absent(instr, dst.dtype)
                    .or((at < last).then_some(Operand::Scalar(dst.dtype, 0))),
            });
        }
        let mut op = Self::new(instr, dst, &sources);
        if let Instr::Pool { size, stride, pad, dilation, fill, .. } = *instr {
            op.window = reader.window(reader.pair(1, "size", size)?, stride, pad, dilation)?;
            if let Some(Source::Tensor(_)) = fill {
                return Err(Invalid::TensorFill);
            }
        } else if let Instr::Conv { stride, pad, dilation, groups, .. } = *instr {
            let [_, _, rows, columns] = four_dims("w", op.source(1))?;
            op.window = reader.window([rows, columns], stride, pad, dilation)?;
            op.groups = reader.at_least(1, "groups", groups)?;
        } else if let Instr::Widen { block, .. } = *instr {
            op.blocks = [reader.at_least(1, "block", block)?; 2];
        }
        if let Instr::Gemm { block, sparsity, .. } | Instr::Conv { block, sparsity, .. } = *instr {
            let [kept, group] = reader.pair(1, "sparsity", sparsity)?;
            op.sparsity = Sparsity::new(kept, group).map_err(Invalid::Sparsity)?;
            op.blocks = reader.pair(1, "block", block)?;
        }
        Ok(Some(op))
    }
}

/// What stands for an optional source that was left out, if anything does.
fn absent(instr: &Instr, dst: DType) -> Option<Operand<'static>> {
    let float = |value: f64| Some(Operand::Scalar(DType::F64, value.to_bits()));
    match instr {
        Instr::Convert { scale: None, bias: Some(_), .. } => float(1.0),
        Instr::Convert { scale: Some(_), bias: None, .. } => float(0.0),
        Instr::Pool { op, .. } | Instr::Scan { op, .. } => {
            Some(Operand::Scalar(dst, op.identity(dst)))
        }
        _ => None,
    }
}

struct Reader<'a, R>(&'a R);

impl<'a, R: Registers> Reader<'a, R> {
    fn window(
        &self,
        size: [u64; 2],
        stride: [Int; 2],
        [top, left, bottom, right]: [Int; 4],
        dilation: [Int; 2],
    ) -> Result<Window, Invalid> {
        Ok(Window {
            size,
            stride: self.pair(1, "stride", stride)?,
            dilation: self.pair(1, "dilation", dilation)?,
            before: self.pair(0, "pad", [top, left])?,
            after: self.pair(0, "pad", [bottom, right])?,
        })
    }

    fn pair(
        &self,
        least: i64,
        operand: &'static str,
        [a, b]: [Int; 2],
    ) -> Result<[u64; 2], Invalid> {
        Ok([self.at_least(least, operand, a)?, self.at_least(least, operand, b)?])
    }

    #[inline]
    fn at_least(&self, least: i64, operand: &'static str, int: Int) -> Result<u64, Invalid> {
        let value = self.0.int(int)?;
        if value < least {
            Err(Invalid::TooSmall { operand, value, least })
        } else {
            Ok(value as u64)
        }
    }

    fn tensor(&self, reg: TReg) -> Result<&'a Descriptor, Invalid> {
        self.0.descriptor(reg).ok_or(Invalid::Unset(reg))
    }

    /// No suffix shows the type here, so an integer that does not fit it is refused, not wrapped.
    fn bits(&self, value: Value, dtype: DType) -> Result<u64, Invalid> {
        if let (Value::Reg(reg), Some(range)) = (value, dtype.range())
            && let Some(value) = self.0.typed(reg, dtype)?.filter(|value| !range.contains(value))
        {
            return Err(Invalid::Literal { value: Number::Int(value), dtype });
        }
        Ok(self.0.value(value, dtype)?.unwrap_or(0))
    }

    fn first_tensor(&self, sources: &[Option<Source>]) -> Result<&'a Descriptor, Invalid> {
        let tensor =
            |source: &_| if let Some(Source::Tensor(reg)) = *source { Some(reg) } else { None };
        self.tensor(sources.iter().find_map(tensor).ok_or(Invalid::NoTensor)?)
    }
}
