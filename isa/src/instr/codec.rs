//! Instructions as 64-bit words.
//!
//! An instruction is its opcode and then its fields, packed from the lowest bit up and padded with
//! zeros to a whole word. Each instruction has one encoding, and the decoder takes no other.
//!
//! A released row gains operands without changing the programs that are stored. They belong to its
//! long form, which starts with a prefix, and which is written only where one of them is given.
//! A short form has one bit for its arithmetic, so a Tensor Core's needs the long one too.

use bitvec::prelude::*;

use super::{Address, Field, FieldKind, Instr, Int, Param, Reg, Row, Source, TReg, Target, Value};
use crate::{Arithmetic, DType, Memory, Number, Round, TensorCore};

const OPCODE: usize = 8;
/// Stands before the opcode of a long form.
const LONG: u64 = 0xff;
const TYPE: usize = 5;
const ROUND: usize = 3;
const MEMORY: usize = 3;
/// An arithmetic is one of [`named_arithmetics`], or the last code and then a byte for each number.
const ARITHMETIC: usize = 4;
const CUSTOM: u64 = (1 << ARITHMETIC) - 1;
const REGISTER: usize = 6;
const TARGET: usize = 32;
const LENGTH: usize = 4;
/// An integer says which of [`INTEGER_WIDTHS`] it has, and has the first that holds it.
const WIDTH: usize = 2;
const INTEGER_WIDTHS: [usize; 1 << WIDTH] = [0, 12, 32, 64];

impl Instr {
    /// The words of a [valid](Instr::validate) instruction.
    pub fn encode(&self) -> Vec<u64> {
        let row = self.row();
        let mut packer = Packer::default();
        let fields: Vec<_> = row.params().zip(self.fields()).collect();
        let is_long = fields.iter().any(|(param, field)| {
            (param.is_long && (param.default)().as_ref() != Some(field))
                || matches!(field, Field::Arithmetic(Arithmetic::TensorCore(_)))
        });
        if is_long {
            packer.put(OPCODE, LONG);
        }
        packer.put(OPCODE, row.opcode.into());
        for (param, field) in fields.into_iter().filter(|(param, _)| is_long || !param.is_long) {
            match elidable_default(param) {
                Some(default) if !packer.flag(field != default) => {}
                _ if param.kind == FieldKind::Arithmetic && !is_long => {}
                _ => packer.field(&field),
            }
        }
        packer.0.set_uninitialized(false);
        packer.0.into_vec()
    }

    /// The instruction that `words` begin with and how many it takes, or `None` if they begin
    /// with anything that [`Instr::encode`] would not write.
    pub fn decode(words: &[u64]) -> Option<(Self, usize)> {
        let mut unpacker = Unpacker(words.view_bits());
        let first = unpacker.take(OPCODE)?;
        let row = Row::by_opcode(if first == LONG { unpacker.take(OPCODE)? } else { first } as u8)?;
        let fields = row.params().map(|param| match elidable_default(param) {
            _ if param.is_long && first != LONG => (param.default)(),
            Some(default) if !unpacker.flag()? => Some(default),
            _ if param.kind == FieldKind::Arithmetic && first != LONG => {
                Some(Arithmetic::Unfused.into())
            }
            _ => unpacker.field(param.kind),
        });
        let instr = Self::from_fields(row, fields.collect::<Option<_>>()?)?;
        let canonical = instr.encode();
        words.starts_with(&canonical).then_some((instr, canonical.len()))
    }
}

/// The default of a field that is stored as one clear bit when it has that value.
fn elidable_default(param: &Param) -> Option<Field> {
    (param.default)().filter(|_| param.kind != FieldKind::Flag)
}

fn named_arithmetics() -> Vec<Arithmetic> {
    [Arithmetic::Unfused].into_iter().chain(TensorCore::GPUS.map(|gpu| gpu.0.into())).collect()
}

fn sign_extend(bits: u64, width: usize) -> i64 {
    let unused = u64::BITS - width as u32;
    (bits as i64).unbounded_shl(unused).unbounded_shr(unused)
}

#[derive(Default)]
struct Packer(BitVec<u64, Lsb0>);

impl Packer {
    fn put(&mut self, width: usize, value: u64) {
        self.0.extend_from_bitslice(&value.view_bits::<Lsb0>()[..width]);
    }

    /// Writes a choice, and hands it back for the caller to act on.
    fn flag(&mut self, set: bool) -> bool {
        self.0.push(set);
        set
    }

    fn field(&mut self, field: &Field) {
        match field {
            Field::Flag(set) => self.0.push(*set),
            Field::Type(dtype) => self.put(TYPE, *dtype as u64),
            Field::Round(round) => self.put(ROUND, *round as u64),
            Field::Memory(memory) => self.put(MEMORY, *memory as u64),
            Field::Arithmetic(arithmetic) => {
                let code = named_arithmetics().iter().position(|it| it == arithmetic);
                self.put(ARITHMETIC, code.map_or(CUSTOM, |code| code as u64));
                if let Arithmetic::TensorCore(TensorCore::Custom { terms, bits }) = *arithmetic {
                    [terms, bits].into_iter().for_each(|number| self.put(8, number.into()));
                }
            }
            Field::Reg(Reg(index)) | Field::Tensor(TReg(index)) => self.register(*index),
            Field::Target(target) => self.put(TARGET, target.0.into()),
            Field::Value(value) => self.value(*value),
            Field::Source(source) | Field::MaybeSource(Some(source)) => self.source(*source),
            // It is the default, so the bit before it has said all.
            Field::MaybeSource(None) => {}
            Field::Address(address) => {
                self.put(MEMORY, address.memory as u64);
                self.ints(&[address.byte]);
            }
            Field::Int(int) => self.ints(&[*int]),
            Field::Pair(ints) => self.ints(ints),
            Field::Sides(ints) => self.ints(ints),
            Field::List(ints) => {
                self.put(LENGTH, ints.len() as u64);
                self.ints(ints);
            }
        }
    }

    fn register(&mut self, index: u8) {
        self.put(REGISTER, index.into());
    }

    fn source(&mut self, source: Source) {
        self.flag(matches!(source, Source::Tensor(_)));
        match source {
            Source::Tensor(tensor) => self.register(tensor.0),
            Source::Scalar(value) => self.value(value),
        }
    }

    fn value(&mut self, value: Value) {
        self.flag(matches!(value, Value::Reg(_)));
        match value {
            Value::Reg(reg) => self.register(reg.0),
            Value::Imm(number) => self.number(number),
        }
    }

    fn number(&mut self, number: Number) {
        self.flag(matches!(number, Number::Float(_)));
        match number {
            Number::Int(value) => self.integer(value),
            Number::Float(value) => {
                let short = if value.is_nan() { f32::from_bits(0x7fc0_0000) } else { value as f32 };
                if self.flag(Number::Float(short.into()) == number) {
                    self.put(32, short.to_bits().into());
                } else {
                    self.put(64, value.to_bits());
                }
            }
        }
    }

    fn ints(&mut self, ints: &[Int]) {
        for int in ints {
            self.flag(int.reg.is_some());
            if let Some(reg) = int.reg {
                self.register(reg.0);
            }
            self.integer(int.offset);
        }
    }

    fn integer(&mut self, value: i64) {
        let too_narrow = |&&width: &&usize| sign_extend(value as u64, width) != value;
        let class = INTEGER_WIDTHS.iter().take_while(too_narrow).count();
        self.put(WIDTH, class as u64);
        self.put(INTEGER_WIDTHS[class], value as u64);
    }
}

struct Unpacker<'a>(&'a BitSlice<u64, Lsb0>);

impl Unpacker<'_> {
    fn take(&mut self, width: usize) -> Option<u64> {
        let bits = self.0.get(..width)?;
        self.0 = &self.0[width..];
        Some(if width == 0 { 0 } else { bits.load_le() })
    }

    fn flag(&mut self) -> Option<bool> {
        Some(self.take(1)? == 1)
    }

    fn one_of<T: Copy>(&mut self, width: usize, choices: &[T]) -> Option<T> {
        choices.get(self.take(width)? as usize).copied()
    }

    fn field(&mut self, kind: FieldKind) -> Option<Field> {
        Some(match kind {
            FieldKind::Flag => self.flag()?.into(),
            FieldKind::Type => self.one_of(TYPE, &DType::ALL)?.into(),
            FieldKind::Round => self.one_of(ROUND, &Round::ALL)?.into(),
            FieldKind::Memory => self.one_of(MEMORY, &Memory::ALL)?.into(),
            FieldKind::Arithmetic => Field::Arithmetic(match self.take(ARITHMETIC)? {
                CUSTOM => TensorCore::custom(self.take(8)? as u8, self.take(8)? as u8)?.into(),
                code => *named_arithmetics().get(code as usize)?,
            }),
            FieldKind::Reg => Reg(self.register()?).into(),
            FieldKind::Tensor => TReg(self.register()?).into(),
            FieldKind::Target => Target(self.take(TARGET)? as u32).into(),
            FieldKind::Value => self.value()?.into(),
            FieldKind::Source => self.source()?.into(),
            FieldKind::MaybeSource => Some(self.source()?).into(),
            FieldKind::Address => {
                Address { memory: self.one_of(MEMORY, &Memory::ALL)?, byte: self.int()? }.into()
            }
            FieldKind::Int => self.int()?.into(),
            FieldKind::Pair => [self.int()?, self.int()?].into(),
            FieldKind::Sides => [self.int()?, self.int()?, self.int()?, self.int()?].into(),
            FieldKind::List => {
                Field::List((0..self.take(LENGTH)?).map(|_| self.int()).collect::<Option<_>>()?)
            }
        })
    }

    fn register(&mut self) -> Option<u8> {
        Some(self.take(REGISTER)? as u8)
    }

    fn source(&mut self) -> Option<Source> {
        Some(match self.flag()? {
            true => Source::Tensor(TReg(self.register()?)),
            false => Source::Scalar(self.value()?),
        })
    }

    fn value(&mut self) -> Option<Value> {
        Some(match self.flag()? {
            true => Value::Reg(Reg(self.register()?)),
            false => Value::Imm(self.number()?),
        })
    }

    fn number(&mut self) -> Option<Number> {
        if !self.flag()? {
            return self.integer().map(Number::Int);
        }
        Some(Number::Float(match self.flag()? {
            true => f32::from_bits(self.take(32)? as u32).into(),
            false => f64::from_bits(self.take(64)?),
        }))
    }

    fn int(&mut self) -> Option<Int> {
        let reg = if self.flag()? { Some(Reg(self.register()?)) } else { None };
        Some(Int { reg, offset: self.integer()? })
    }

    fn integer(&mut self) -> Option<i64> {
        let width = self.one_of(WIDTH, &INTEGER_WIDTHS)?;
        Some(sign_extend(self.take(width)?, width))
    }
}
