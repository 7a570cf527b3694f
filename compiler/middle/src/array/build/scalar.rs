//! Untyped numbers: literals, arguments, loop counters, and arithmetic on them.
//!
//! All of it is done at compile time, in i64 or f64. What depends on a counter becomes either the
//! motion of a view or a table with an entry for each of its values.

use tensim_isa::Number::{Float, Int};
use tensim_isa::{BinaryOp, DType, Number, UnaryOp};

use super::value::ValueKind;
use super::{BuildError, Builder, Result, Value, require};
use crate::array::{Func, Index, View};

const MAX_TERMS: usize = 256;
const MAX_TABLE: u64 = 1 << 22;

#[derive(Clone, Debug)]
pub(super) enum Scalar {
    Number(Number),
    /// A [counter](crate::array::index): that of an argument, or of a loop.
    Trip(usize),
    /// Of a unary function, a binary one or a comparison.
    Apply(Func, Vec<Scalar>),
}

impl Value {
    /// The value as a position: a whole number, plus whole multiples of counters.
    pub fn index(&self) -> Option<Index> {
        if let ValueKind::Scalar(scalar) = &self.kind { scalar.index() } else { None }
    }
}

impl From<&Index> for Value {
    fn from(index: &Index) -> Self {
        let join = |op, a, b| Scalar::Apply(Func::Binary(op), vec![a, b]);
        let steps = index.steps.iter().enumerate().filter(|(_, step)| **step != 0);
        let term = |(at, &step)| join(BinaryOp::Mul, Scalar::Trip(at), Scalar::Number(Int(step)));
        let first = Scalar::Number(Int(index.first));
        steps.map(term).fold(first, |sum, term| join(BinaryOp::Add, sum, term)).into()
    }
}

impl Scalar {
    pub(super) fn apply(func: Func, operands: Vec<Self>) -> Result<Self> {
        let is_fixed = operands.iter().all(|operand| matches!(operand, Self::Number(_)));
        let scalar = Self::Apply(func, operands);
        if is_fixed {
            return scalar.at(&[]).map(Self::Number);
        }
        let mut terms = 0;
        scalar.visit(&mut |_| terms += 1);
        require!(
            terms <= MAX_TERMS,
            Argument,
            "more than {MAX_TERMS} terms depend on a loop or an argument"
        );
        Ok(scalar)
    }

    /// Whether the value is a whole number on every trip.
    pub(super) fn is_integer(&self) -> bool {
        self.index().is_some()
    }

    fn visit(&self, visitor: &mut dyn FnMut(&Self)) {
        visitor(self);
        if let Self::Apply(_, operands) = self {
            operands.iter().for_each(|operand| operand.visit(visitor));
        }
    }

    fn at(&self, counters: &[u64]) -> Result<Number> {
        match self {
            Self::Number(number) => Ok(*number),
            Self::Trip(depth) => Ok(Int(counters[*depth] as i64)),
            Self::Apply(func, operands) => {
                let numbers = operands.iter().map(|operand| operand.at(counters));
                fold(*func, &numbers.collect::<Result<Vec<_>>>()?)
            }
        }
    }

    /// The steps of the one sum of counters through which it depends on them, if there is one.
    fn only_sum(&self) -> Option<Vec<i64>> {
        match (self.index(), self) {
            (Some(index), _) => Some(index.steps),
            (None, Self::Apply(_, operands)) => {
                operands.iter().try_fold(vec![], |found, operand| {
                    let own = operand.only_sum()?;
                    (found.is_empty() || own.is_empty() || own == found).then(|| found.max(own))
                })
            }
            (None, _) => Some(vec![]),
        }
    }

    /// Its value, given that of its [only sum](Self::only_sum).
    fn given_sum(&self, sum: i64) -> Result<Number> {
        match (self.index(), self) {
            (Some(Index { first, steps }), _) => {
                let moved = if steps.is_empty() { 0 } else { sum };
                fold(Func::Binary(BinaryOp::Add), &[Int(first), Int(moved)])
            }
            (None, Self::Apply(func, operands)) => {
                let numbers = operands.iter().map(|operand| operand.given_sum(sum));
                fold(*func, &numbers.collect::<Result<Vec<_>>>()?)
            }
            _ => self.at(&[]),
        }
    }

    fn index(&self) -> Option<Index> {
        let (func, operands) = match self {
            Self::Number(Int(first)) => return Some(Index::from(*first)),
            Self::Number(Float(_)) => return None,
            Self::Trip(depth) => return Some(Index::counter(*depth)),
            Self::Apply(func, operands) => (func, operands),
        };
        match (func, &operands.iter().map(Self::index).collect::<Option<Vec<_>>>()?[..]) {
            (Func::Unary(UnaryOp::Neg), [a]) => Index::default().plus(a, -1),
            (Func::Binary(BinaryOp::Add), [a, b]) => a.clone().plus(b, 1),
            (Func::Binary(BinaryOp::Sub), [a, b]) => a.clone().plus(b, -1),
            (Func::Binary(BinaryOp::Mul), [a, b] | [b, a]) if b.steps.is_empty() => {
                Index::default().plus(a, b.first)
            }
            _ => None,
        }
    }
}

impl Builder {
    /// Gives a scalar a type: as a literal, or as a view that moves through a table.
    pub(super) fn typed_scalar(&mut self, scalar: &Scalar, dtype: DType) -> Result<Value> {
        if let Scalar::Number(number) = scalar {
            return Ok(Value::literal(dtype, literal(*number, dtype)?));
        }
        let mut counts = vec![1; self.counters.counts().len()];
        scalar.visit(&mut |term| {
            if let Scalar::Trip(depth) = *term {
                counts[depth] = self.counters.counts()[depth];
            }
        });
        let entries = counts.iter().fold(1, |entries, count| count.saturating_mul(entries));
        // `p + n` takes far fewer values than there are pairs.
        if let Some(sum) = scalar.only_sum().map(|steps| self.settled(&Index { first: 0, steps })) {
            let (low, high) = self.range_of(&sum).into_inner();
            let numbers = (low..=high).map(|value| scalar.given_sum(value as i64));
            if high - low < i128::from(entries.min(MAX_TABLE)) - 1
                && let Ok(numbers) = numbers.collect()
                && let Ok(table) = self.table(dtype, numbers, &Index { first: -low as i64, ..sum })
            {
                return Ok(table);
            }
        }
        require!(
            entries <= MAX_TABLE,
            Argument,
            "a number made of loop variables and arguments takes at most {MAX_TABLE} values, not {entries}"
        );
        let mut steps = vec![0; counts.len()];
        let mut stride = 1;
        for (step, &count) in steps.iter_mut().zip(&counts).rev().filter(|(_, count)| **count > 1) {
            (*step, stride) = (stride, stride * count as i64);
        }
        let numbers = (0..entries).map(|entry| {
            let counter = |(&step, count)| entry.checked_div(step as u64).unwrap_or(0) % count;
            let values: Vec<_> = steps.iter().zip(&counts).map(counter).collect();
            let number = scalar.at(&values).and_then(|it| literal(it, dtype).map(|_| it));
            // No trip of a triangular nest reads some entries, such as `i / (i - j)` where `j` is `i`.
            number.or_else(|error| match self.is_reached(&values, &counts) {
                true => Err(error),
                false => Ok(Int(1)),
            })
        });
        let numbers = numbers.collect::<Result<_>>()?;
        self.table(dtype, numbers, &Index { first: 0, steps })
    }

    /// Whether some trip may give these values to the counters whose counts are above 1.
    fn is_reached(&self, values: &[u64], counts: &[u64]) -> bool {
        let mut given = values.iter().enumerate().filter(|(counter, _)| counts[*counter] > 1);
        let left = given.try_fold(self.counters.polytope(), |trips, (counter, &value)| {
            trips.at(counter, &(value as i64).into())
        });
        left.is_none_or(|trips| !trips.is_empty())
    }

    /// The entry `at` some place in a constant table.
    fn table(&mut self, dtype: DType, numbers: Vec<Number>, at: &Index) -> Result<Value> {
        let (name, shape) = (format!("{}.", self.origin.name), [numbers.len() as u64]);
        let table = self.constant(&name, dtype, &shape, numbers)?;
        let View { array, moves, .. } = self.view(table)?.moving(0, &at.steps);
        Ok(Value::read(dtype, View { offset: at.first, moves, ..View::whole(array, &[]) }))
    }
}

/// The bits of a literal. A float type rounds it, but no type may clip it.
pub(super) fn literal(number: Number, dtype: DType) -> Result<u64> {
    // An infinity or a NaN must stay what it is.
    let is_finite = !matches!(number, Float(float) if !float.is_finite());
    let bits = number.to_bits_in_range(dtype);
    let bits = bits.filter(|&bits| is_finite || Number::from_bits(bits, dtype) == number);
    bits.ok_or_else(|| BuildError::Type(format!("{number} is not a value of {dtype}")))
}

/// Integers stay exact or are refused, and their quotient is a float unless it is whole.
fn fold(func: Func, operands: &[Number]) -> Result<Number> {
    use BinaryOp::{Add, Div, Mul, Pow, Rem, Shl, Shr, Sub};
    let exact = |result: Option<i64>| {
        result.map(Int).ok_or_else(|| BuildError::Argument("the result overflows i64".into()))
    };
    let within = |dtype| {
        let bits: Vec<u64> = operands.iter().filter_map(|number| number.to_bits(dtype)).collect();
        Number::from_bits(func.apply(&[dtype; 2], &bits), func.result(|_| dtype))
    };
    match (func, operands) {
        (Func::Unary(UnaryOp::Neg), &[Int(a)]) => exact(a.checked_neg()),
        (Func::Unary(UnaryOp::Abs), &[Int(a)]) => exact(a.checked_abs()),
        (Func::Unary(UnaryOp::Not), &[Int(a)]) => Ok(Int(!a)),
        (Func::Unary(UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round), &[a]) => {
            let whole = if let Int(_) = a { a } else { within(DType::F64) };
            Ok(literal(whole, DType::I64).map_or(whole, |bits| Int(bits as i64)))
        }
        (Func::Binary(Div | Rem), &[Int(_), Int(0)]) => {
            Err(BuildError::Argument("division by zero".into()))
        }
        (Func::Binary(op), &[Int(a), Int(b)]) => match op {
            Add => exact(a.checked_add(b)),
            Sub => exact(a.checked_sub(b)),
            Mul => exact(a.checked_mul(b)),
            Div if a.wrapping_rem(b) == 0 => exact(a.checked_div(b)),
            Pow if b >= 0 => exact(u32::try_from(b).ok().and_then(|b| a.checked_pow(b))),
            Div | Pow => Ok(within(DType::F64)),
            Shl | Shr if b < 0 => Err(BuildError::Argument(format!("a shift by {b}"))),
            Shl => exact((i128::from(a) << b.min(64)).try_into().ok()),
            _ => Ok(within(DType::I64)),
        },
        (Func::Compare(_), [Int(_), Int(_)]) => Ok(within(DType::I64)),
        _ => super::map::accepts(func, DType::F64).map(|()| within(DType::F64)),
    }
}
