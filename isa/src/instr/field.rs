//! The suffixes and operands that instructions are made of.

use crate::{Arithmetic, DType, Memory, Number, Round};

/// How many scalar registers there are.
pub const REGISTERS: usize = 64;
/// How many descriptor registers there are.
pub const DESCRIPTORS: usize = 64;

/// A scalar register, `r0` to `r63`: 64 bits, zero at the start. It holds an integer
/// sign-extended, or a float, which can be read only in the type that it was written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reg(pub u8);

/// A descriptor register, `t0` to `t63`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TReg(pub u8);

/// The index of an instruction. The one past the last halts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target(pub u32);

/// A constant plus, perhaps, a register: `64`, `r1` or `r1 + 64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Int {
    pub reg: Option<Reg>,
    pub offset: i64,
}

impl Int {
    pub const fn constant(offset: i64) -> Self {
        Self { reg: None, offset }
    }
}

/// A byte address in a memory: `dram[x + r2]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub memory: Memory,
    pub byte: Int,
}

/// A scalar operand, read as the type that the instruction works in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Reg(Reg),
    Imm(Number),
}

/// An operand of an element-wise instruction: a tensor, or one scalar for every element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Tensor(TReg),
    Scalar(Value),
}

impl From<TReg> for Option<Source> {
    fn from(tensor: TReg) -> Self {
        Some(Source::Tensor(tensor))
    }
}

impl From<Value> for Option<Source> {
    fn from(scalar: Value) -> Self {
        Some(Source::Scalar(scalar))
    }
}

/// Ties a Rust type to its variant of [`Field`] and [`FieldKind`].
pub(super) trait FieldType: Into<Field> + TryFrom<Field> {
    const KIND: FieldKind;
}

macro_rules! fields {
    ($($(#[$doc:meta])* $Variant:ident($Type:ty),)*) => {
        /// One suffix or operand of an instruction.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub enum Field { $($(#[$doc])* $Variant($Type),)* }

        /// Which variant of [`Field`] a place in an instruction takes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum FieldKind { $($(#[$doc])* $Variant,)* }

        $(
            impl FieldType for $Type {
                const KIND: FieldKind = FieldKind::$Variant;
            }

            impl From<$Type> for Field {
                fn from(value: $Type) -> Self {
                    Self::$Variant(value)
                }
            }

            impl TryFrom<Field> for $Type {
                type Error = Field;

                fn try_from(field: Field) -> Result<Self, Field> {
                    match field {
                        Field::$Variant(value) => Ok(value),
                        other => Err(other),
                    }
                }
            }
        )*
    };
}

fields! {
    /// A suffix that is written, as its own name, only when set.
    Flag(bool),
    Type(DType),
    Round(Round),
    Memory(Memory),
    Arithmetic(Arithmetic),
    Reg(Reg),
    Tensor(TReg),
    Target(Target),
    Value(Value),
    Source(Source),
    MaybeSource(Option<Source>),
    Address(Address),
    Int(Int),
    /// Rows, then columns.
    Pair([Int; 2]),
    /// Top, left, bottom, right.
    Sides([Int; 4]),
    /// Up to [`MAX_RANK`](crate::MAX_RANK) numbers.
    List(Vec<Int>),
}
