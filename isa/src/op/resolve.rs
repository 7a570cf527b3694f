//! Reads an instruction's registers and descriptors, and checks its suffixes against them.

use super::check::{four_dims, has_type, is_float, lies_in};
use super::{Invalid, Op, Operand, Product, Work};
use crate::instr::{Address, Int, Reg, Source, TReg, Value};
use crate::{
    DType, Descriptor, Dims, Instr, MAX_RANK, Memory, Number, Round, Window, num, row_major,
};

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

impl Descriptor {
    /// What `tensor` makes of its operands: an aligned and addressable descriptor.
    #[inline]
    pub fn resolve(
        dtype: DType,
        address: Address,
        shape: &[Int],
        strides: &[Int],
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
            Self { memory, address: 0, dtype, shape: Dims::new(), strides: Dims::new() };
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
        if address & (dtype.size() - 1) != 0 {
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
    /// It is valid once it has passed [`Op::check`] too.
    ///
    /// A scalar operand that is not known reads as zero, since it only affects values.
    pub fn resolve(instr: &Instr, registers: &'a impl Registers) -> Result<Option<Self>, Invalid> {
        Reader(registers).op(instr)
    }
}

struct Reader<'a, R>(&'a R);

impl<'a, R: Registers> Reader<'a, R> {
    fn op(&self, instr: &Instr) -> Result<Option<Op<'a>>, Invalid> {
        let (dst, work) = match *instr {
            Instr::LoadV { to, from, dst, src } => {
                self.end("dst", dst, &Memory::SCRATCHPADS, to)?;
                (dst, Work::Copy { src: self.end("src", src, &[Memory::Dram], from)? })
            }
            Instr::StoreV { to, from, dst, src } => {
                self.end("dst", dst, &[Memory::Dram], to)?;
                (dst, Work::Copy { src: self.end("src", src, &Memory::SCRATCHPADS, from)? })
            }
            Instr::MoveV { dst, src } => {
                let src = self.tensor(src)?;
                lies_in("dst", self.tensor(dst)?, &Memory::SCRATCHPADS)?;
                lies_in("src", src, &Memory::SCRATCHPADS)?;
                (dst, Work::Copy { src })
            }
            Instr::Gather { dst, table, indices } => {
                (dst, Work::Gather { table: self.tensor(table)?, indices: self.tensor(indices)? })
            }
            Instr::Convert { to, from, round, sat, dst, src, scale, bias } => {
                let (src, affine) = (self.tensor(src)?, self.affine(scale, bias)?);
                has_type("dst", self.tensor(dst)?.dtype, to)?;
                has_type("src", src.dtype, from)?;
                (dst, Work::Convert { src, round, saturate: sat, affine })
            }
            Instr::Narrow { dst, src } => {
                let (src, round) = (self.tensor(src)?, Round::Even);
                is_float("dst", self.tensor(dst)?.dtype)?;
                is_float("src", src.dtype)?;
                (dst, Work::Convert { src, round, saturate: false, affine: None })
            }
            Instr::Quantize { dst, src, scale, zero } => {
                let (scale, zero) = (self.like(src, scale)?, self.like(dst, zero)?);
                (dst, Work::Quantize { src: self.tensor(src)?, scale, zero })
            }
            Instr::Dequantize { dst, src, scale, zero } => {
                let (scale, zero) = (self.like(dst, scale)?, self.like(src, zero)?);
                (dst, Work::Dequantize { src: self.tensor(src)?, scale, zero })
            }
            Instr::Fill { dst, value } => (dst, Work::Fill { bits: self.element_of(dst, value)? }),
            Instr::Select { dst, cond, a, b } => {
                let (a, b) = (self.like(dst, a)?, self.like(dst, b)?);
                (dst, Work::Select { cond: self.tensor(cond)?, a, b })
            }
            Instr::Binary { op, dst, a, b } => {
                (dst, Work::Binary { op, a: self.like(dst, a)?, b: self.like(dst, b)? })
            }
            Instr::Compare { op, dst, a, b } => match (a, b) {
                (Source::Tensor(model), _) | (_, Source::Tensor(model)) => {
                    (dst, Work::Compare { op, a: self.like(model, a)?, b: self.like(model, b)? })
                }
                _ => return Err(Invalid::NoTensor),
            },
            Instr::Unary { op, dst, src } => (dst, Work::Unary { op, src: self.tensor(src)? }),
            Instr::Reduce { op, acc, dst, src } => {
                (dst, Work::Reduce { op, acc, src: self.tensor(src)? })
            }
            Instr::Pool { op, acc, dst, src, size, stride, pad, dilation, fill } => {
                let window = self.window(self.pair(1, "size", size)?, stride, pad, dilation)?;
                let fill = match fill {
                    None => op.identity(self.tensor(dst)?.dtype),
                    Some(Source::Scalar(value)) => self.element_of(dst, value)?,
                    Some(Source::Tensor(_)) => return Err(Invalid::TensorFill),
                };
                (dst, Work::Pool { op, acc, src: self.tensor(src)?, window, fill })
            }
            Instr::Gemm { vector, acc, unfused, dst, a, b } => {
                let (a, b) = (self.tensor(a)?, self.tensor(b)?);
                (dst, Work::Gemm(Product { a, b, acc, fused: !unfused, vector }))
            }
            Instr::Conv {
                vector,
                acc,
                unfused,
                dst,
                x,
                w,
                stride,
                pad,
                dilation,
                groups,
                fill,
            } => {
                let (a, b) = (self.tensor(x)?, self.tensor(w)?);
                let product = Product { a, b, acc, fused: !unfused, vector };
                let [_, _, rows, columns] = four_dims("w", b)?;
                let window = self.window([rows, columns], stride, pad, dilation)?;
                let groups = self.at_least(1, "groups", groups)?;
                (dst, Work::Conv { product, window, groups, fill: self.element_of(x, fill)? })
            }
            Instr::Halt {}
            | Instr::Sync {}
            | Instr::Jump { .. }
            | Instr::Branch { .. }
            | Instr::Move { .. }
            | Instr::Load { .. }
            | Instr::Store { .. }
            | Instr::Scalar { .. }
            | Instr::Test { .. }
            | Instr::Tensor { .. } => return Ok(None),
        };
        Ok(Some(Op { dst: self.tensor(dst)?, work }))
    }

    /// One end of a transfer, which must be within its unit's reach and where its suffix says.
    fn end(
        &self,
        operand: &'static str,
        reg: TReg,
        reach: &[Memory],
        suffix: Memory,
    ) -> Result<&'a Descriptor, Invalid> {
        let tensor = self.tensor(reg)?;
        lies_in(operand, tensor, reach)?;
        lies_in(operand, tensor, &[suffix])?;
        Ok(tensor)
    }

    fn affine(
        &self,
        scale: Option<Source>,
        bias: Option<Source>,
    ) -> Result<Option<[Operand<'a>; 2]>, Invalid> {
        if scale.is_none() && bias.is_none() {
            return Ok(None);
        }
        let or = |source: Option<Source>, default: f64| match source {
            Some(source) => self.source(source, DType::F64),
            None => Ok(Operand::Scalar(DType::F64, default.to_bits())),
        };
        Ok(Some([or(scale, 1.0)?, or(bias, 0.0)?]))
    }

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

    /// A scalar in the type of the tensor `model`.
    fn element_of(&self, model: TReg, value: Value) -> Result<u64, Invalid> {
        self.bits(value, self.tensor(model)?.dtype)
    }

    /// An operand that, if it is a scalar, has the type of the tensor `model`.
    fn like(&self, model: TReg, source: Source) -> Result<Operand<'a>, Invalid> {
        self.source(source, self.tensor(model)?.dtype)
    }

    fn source(&self, source: Source, dtype: DType) -> Result<Operand<'a>, Invalid> {
        match source {
            Source::Tensor(reg) => self.tensor(reg).map(Operand::Tensor),
            Source::Scalar(value) => Ok(Operand::Scalar(dtype, self.bits(value, dtype)?)),
        }
    }
}
