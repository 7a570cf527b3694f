//! Follows how each register would differ in later periods of the loops around an instruction.
//!
//! In period `k` of a loop a register holds its present value plus `k` times its *slope*. Wherever
//! that line could bend or a branch could turn, a *guard* lowers the number of periods that are known
//! to go the same way. What is not linear lowers it to zero.

use std::array;
use std::ops::RangeInclusive;

use tensim_isa::instr::{DESCRIPTORS, Int, REGISTERS, Reg, TReg, Value};
use tensim_isa::op::Registers;
use tensim_isa::{BinaryOp, CompareOp, DType, Instr, num};

use crate::exec::registers::{RegisterFile, Stride};

/// The most nested loops that are followed.
pub const DEPTH: usize = 6;
/// No value or slope that varies is larger than this, so that sums of two cannot overflow.
const LARGEST: i64 = 1 << 61;

/// For each loop, the outermost first.
pub type Slope = [i64; DEPTH];
const FLAT: Slope = [0; DEPTH];

#[derive(Clone, Copy)]
pub struct Line {
    value: i64,
    slope: Slope,
}

#[derive(Clone)]
pub struct Slopes {
    scalars: [Slope; REGISTERS],
    /// Of each descriptor's address. Nothing else of a descriptor may vary.
    addresses: [Slope; DESCRIPTORS],
    /// How many periods of each loop after the present one pass every guard so far.
    pub periods: [u64; DEPTH],
}

impl Slopes {
    pub fn new() -> Self {
        Self { scalars: [FLAT; REGISTERS], addresses: [FLAT; DESCRIPTORS], periods: [0; DEPTH] }
    }

    /// Starts a period of a loop, on the guess that each moves the registers by `stride`.
    pub fn assume(&mut self, level: usize, stride: &Stride) {
        let slopes = self.scalars.iter_mut().chain(&mut self.addresses);
        slopes.zip(stride.steps()).for_each(|(slope, step)| slope[level] = step);
        self.periods[level] = u64::MAX;
    }

    /// Whether the slopes of the outermost `levels` loops are those of `other`.
    pub fn agree_with(&self, other: &Self, levels: usize) -> bool {
        let is_same = |(a, b): (&Slope, &Slope)| (0..levels).all(|level| a[level] == b[level]);
        self.all().zip(other.all()).all(is_same)
    }

    fn all(&self) -> impl Iterator<Item = &Slope> {
        self.scalars.iter().chain(&self.addresses)
    }

    pub fn of(&self, reg: Reg) -> Slope {
        self.scalars[usize::from(reg.0)]
    }

    pub fn of_address(&self, reg: TReg) -> Slope {
        self.addresses[usize::from(reg.0)]
    }

    /// Keeps to the periods in which a value stays within `range`.
    #[inline]
    pub fn guard(&mut self, value: i64, slope: Slope, range: RangeInclusive<i64>) {
        let (least, most) = ((*range.start()).max(-LARGEST), (*range.end()).min(LARGEST));
        for (periods, slope) in self.periods.iter_mut().zip(slope).filter(|it| it.1 != 0) {
            let room = match (least..=most).contains(&value) {
                true => value.abs_diff(if slope > 0 { most } else { least }),
                false => 0,
            };
            if slope.unsigned_abs().saturating_mul(*periods) > room {
                *periods = room / slope.unsigned_abs();
            }
        }
    }

    /// For a value that must not vary: gives up the loops in which it does.
    #[inline]
    pub fn fix(&mut self, slope: Slope) {
        self.guard(0, slope, 0..=0);
    }

    fn give_up(&mut self, operands: [Line; 2]) -> Slope {
        operands.into_iter().for_each(|it| self.fix(it.slope));
        FLAT
    }

    /// Takes an instruction of the scalar core, before it changes the `registers`.
    #[inline]
    pub fn follow(&mut self, instr: &Instr, registers: &RegisterFile) {
        match *instr {
            Instr::Branch { cond, .. } => {
                let (cond, zero) = (Value::Reg(cond), Line { value: 0, slope: FLAT });
                let cond = self.read(cond, DType::I64, registers);
                self.compare(CompareOp::Ne, cond, zero);
            }
            Instr::BranchIf { op, ty, a, b, .. } | Instr::Test { op, ty, a, b, .. } => {
                let [a, b] = [a, b].map(|it| self.read(it, ty, registers));
                self.compare(op, a, b);
                if let Instr::Test { dst, .. } = *instr {
                    self.scalars[usize::from(dst.0)] = FLAT;
                }
            }
            Instr::Move { ty, dst, src } => {
                self.scalars[usize::from(dst.0)] = self.read(src, ty, registers).slope;
            }
            Instr::Cast { to, from, dst, src, .. } | Instr::Bitcast { to, from, dst, src } => {
                let line = self.read(src, from, registers);
                self.scalars[usize::from(dst.0)] = self.within(to, line).slope;
            }
            Instr::Scalar { op, ty, dst, a, b } => {
                let [a, b] = [a, b].map(|it| self.read(it, ty, registers));
                let is_flat = a.slope == FLAT && b.slope == FLAT;
                self.scalars[usize::from(dst.0)] = match is_flat {
                    true => FLAT,
                    false => match self.binary(op, a, b) {
                        Some(line) => self.within(ty, line).slope,
                        None => self.give_up([a, b]),
                    },
                };
            }
            Instr::Tensor { ty, dst, address, ref shape, ref strides, skip, .. } => {
                shape.iter().chain(strides).for_each(|&int| self.fix(self.of_int(int)));
                self.addresses[usize::from(dst.0)] =
                    self.address(ty, address.byte, skip, registers);
            }
            _ => {}
        }
    }

    /// The slope in bytes of an address, `skip` elements on.
    fn address(&mut self, dtype: DType, byte: Int, skip: Int, registers: &RegisterFile) -> Slope {
        let ([bytes, elements], width) = ([byte, skip].map(|it| self.of_int(it)), dtype.bits());
        if bytes == FLAT && elements == FLAT {
            return FLAT;
        }
        // The bound leaves room for any tensor that a memory could hold.
        self.guard(registers.int(byte).unwrap_or(-1), bytes, 0..=LARGEST >> 1);
        self.guard(registers.int(skip).unwrap_or(-1), elements, 0..=LARGEST >> 7);
        array::from_fn(|level| {
            let bits = elements[level].wrapping_mul(width.into());
            if bits % 8 != 0 || bytes[level] & (dtype.alignment() as i64 - 1) != 0 {
                self.periods[level] = 0;
            }
            bytes[level].wrapping_add(bits / 8)
        })
    }

    fn of_int(&self, int: Int) -> Slope {
        int.reg.map_or(FLAT, |reg| self.of(reg))
    }

    /// A scalar operand, guarded against wrapping in the type in which it is read.
    #[inline]
    pub fn read(&mut self, operand: Value, dtype: DType, registers: &RegisterFile) -> Line {
        match operand {
            Value::Reg(reg) if self.of(reg) != FLAT => {
                let value = registers.scalar(reg).unwrap_or(0);
                self.within(dtype, Line { value, slope: self.of(reg) })
            }
            _ => {
                let bits = registers.read(operand, dtype).ok().flatten().unwrap_or(0);
                Line { value: num::to_i64(bits, dtype), slope: FLAT }
            }
        }
    }

    /// Only integers vary, and only until they would wrap.
    #[inline]
    fn within(&mut self, dtype: DType, line: Line) -> Line {
        match dtype.range() {
            Some(range) => self.guard(line.value, line.slope, range),
            None => self.fix(line.slope),
        }
        line
    }

    /// Keeps to the periods in which a comparison comes out as it does now.
    #[inline]
    fn compare(&mut self, op: CompareOp, a: Line, b: Line) {
        if a.slope == FLAT && b.slope == FLAT {
            return;
        }
        let Some(Line { value, slope }) = a.plus(b, -1) else {
            self.give_up([a, b]);
            return;
        };
        let range = match (op, value.signum()) {
            (CompareOp::Eq | CompareOp::Ne, 0) => 0..=0,
            (CompareOp::Lt | CompareOp::Ge, 0 | 1) => 0..=i64::MAX,
            (CompareOp::Le | CompareOp::Gt, 0 | -1) => i64::MIN..=0,
            (_, 1) => 1..=i64::MAX,
            _ => i64::MIN..=-1,
        };
        self.guard(value, slope, range);
    }

    /// `None` if it is not linear.
    fn binary(&mut self, op: BinaryOp, a: Line, b: Line) -> Option<Line> {
        let constant = |line: Line| (line.slope == FLAT).then_some(line.value);
        let power = || constant(b).filter(|bits| (0..62).contains(bits)).map(|bits| 1 << bits);
        let zero = Line { value: 0, slope: FLAT };
        match op {
            BinaryOp::Add => a.plus(b, 1),
            BinaryOp::Sub => a.plus(b, -1),
            BinaryOp::Mul if a.slope == FLAT => zero.plus(b, a.value),
            BinaryOp::Mul => zero.plus(a, constant(b)?),
            BinaryOp::Shl => zero.plus(a, power()?),
            BinaryOp::Div => Some(self.divide(a, constant(b)?)?[0]),
            BinaryOp::Shr => Some(self.divide(a, power()?)?[0]),
            BinaryOp::Rem => Some(self.divide(a, constant(b)?)?[1]),
            BinaryOp::And => {
                let modulus = constant(b)?.checked_add(1).filter(|it| it.count_ones() == 1)?;
                Some(self.divide(a, modulus)?[1])
            }
            BinaryOp::Min | BinaryOp::Max => {
                self.compare(CompareOp::Le, a, b);
                Some(if (a.value <= b.value) == (op == BinaryOp::Min) { a } else { b })
            }
            _ => None,
        }
    }

    /// The quotient and the remainder. A slope that is a multiple of the divisor moves only the
    /// first. Any other moves only the second, until that wraps.
    fn divide(&mut self, Line { value, slope }: Line, by: i64) -> Option<[Line; 2]> {
        (value >= 0 && by > 0).then_some(())?;
        self.guard(value, slope, 0..=i64::MAX);
        let whole = slope.map(|it| if it != 0 && it % by == 0 { it / by } else { 0 });
        let rest = array::from_fn(|level| slope[level] - whole[level] * by);
        self.guard(value % by, rest, 0..=by - 1);
        Some([Line { value: value / by, slope: whole }, Line { value: value % by, slope: rest }])
    }
}

impl Line {
    /// `self + other × times`, unless that overflows.
    #[inline]
    fn plus(mut self, other: Self, times: i64) -> Option<Self> {
        self.value = self.value.checked_add(other.value.checked_mul(times)?)?;
        for (slope, more) in self.slope.iter_mut().zip(other.slope) {
            *slope = slope.checked_add(more.checked_mul(times)?)?;
        }
        Some(self)
    }
}
