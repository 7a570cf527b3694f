//! The values of expressions, by C's rules. What C leaves undefined has none.
//!
//! An `unsigned long` is held in the bits of a [`Number::Int`], and a `float` as the `double` that
//! equals it.

use tensim_isa::Number::{self, Float, Int};
use tensim_isa::{BinaryOp, CompareOp, UnaryOp};

use super::ast::Type;
use super::expr::{Expr, Node, Operator, is_comparison};

/// Gives the value of a leaf, in the leaf's own type.
pub type Leaves<'a, L> = &'a mut dyn FnMut(&L) -> Option<Number>;

impl<L> Expr<L> {
    /// The value of an integer expression over integers whose values are known.
    pub fn integer(&self, known: &dyn Fn(&L) -> Option<i64>) -> Option<i64> {
        self.index(&mut |leaf| known(leaf).map(Int))
    }

    /// The value, if it is an integer.
    pub fn index(&self, leaves: Leaves<L>) -> Option<i64> {
        let Int(bits) = self.evaluate(leaves)? else { return None };
        whole(bits, self.ty).try_into().ok()
    }

    pub fn is_true(&self, leaves: Leaves<L>) -> Option<bool> {
        Some(match self.evaluate(leaves)? {
            Int(value) => value != 0,
            Float(value) => value != 0.0,
        })
    }

    /// The value, as an assignment to a variable of type `to` converts it.
    pub fn converted(&self, to: Type, leaves: Leaves<L>) -> Option<Number> {
        match (self.evaluate(leaves)?, to) {
            (_, Type::LONG_DOUBLE) => None,
            (Int(bits), Type::FLOAT) => Some(Float((whole(bits, self.ty) as f32).into())),
            (Int(bits), Type::DOUBLE) => Some(Float(whole(bits, self.ty) as f64)),
            (Int(bits), _) => Some(wrapped(whole(bits, self.ty), to)),
            (Float(value), Type::FLOAT | Type::DOUBLE) => Some(rounded(value, to)),
            (Float(value), _) => exact(Some(value as i128).filter(|_| !value.is_nan())?, to),
        }
    }

    fn evaluate(&self, leaves: Leaves<L>) -> Option<Number> {
        let (operator, operands) = match &self.node {
            Node::Literal(_, number) => return Some(*number),
            Node::Leaf(leaf) => return leaves(leaf),
            Node::Apply(operator, operands) => (*operator, &operands[..]),
        };
        let truth = |holds: bool| Some(Int(holds.into()));
        match (operator, operands) {
            (Operator::Prefix("!"), [a]) => truth(!a.is_true(leaves)?),
            (Operator::Infix("&&"), [a, b]) => truth(a.is_true(leaves)? && b.is_true(leaves)?),
            (Operator::Infix("||"), [a, b]) => truth(a.is_true(leaves)? || b.is_true(leaves)?),
            (Operator::Select, [test, a, b]) => {
                if test.is_true(leaves)? { a } else { b }.converted(self.ty, leaves)
            }
            (Operator::Infix(sign), [a, b]) if is_comparison(sign) => {
                let (op, ty) = (CompareOp::from_name(sign)?, a.ty.common(b.ty));
                match (a.converted(ty, leaves)?, b.converted(ty, leaves)?) {
                    (Int(a), Int(b)) => truth(op.holds(whole(a, ty), whole(b, ty))),
                    (Float(a), Float(b)) => truth(op.holds(a, b)),
                    _ => truth(op == CompareOp::Ne),
                }
            }
            // Its result is any number but zero, so only a compiler can say which.
            (Operator::SignBit, _) => None,
            (_, [a]) => unary(operator, a.converted(self.ty, leaves)?, self.ty),
            (Operator::Infix(name) | Operator::Call(name), [a, b]) => {
                match (a.converted(self.ty, leaves)?, b.converted(self.ty, leaves)?) {
                    (Int(a), Int(b)) => {
                        on_integers(name, [a, b].map(|it| whole(it, self.ty)), self.ty)
                    }
                    (Float(a), Float(b)) => on_floats(name, [a, b], self.ty),
                    _ => None,
                }
            }
            _ => None,
        }
    }
}

fn whole(bits: i64, ty: Type) -> i128 {
    if ty == Type::UNSIGNED_LONG { (bits as u64).into() } else { bits.into() }
}

fn exact(value: i128, ty: Type) -> Option<Number> {
    ty.range().contains(&value).then_some(Int(value as i64))
}

fn wrapped(value: i128, ty: Type) -> Number {
    let (least, greatest) = ty.range().into_inner();
    Int(((value.wrapping_sub(least) & (greatest - least)) + least) as i64)
}

/// The result of arithmetic, which wraps round only in an unsigned type.
fn result(value: i128, ty: Type) -> Option<Number> {
    if ty.is_unsigned() { Some(wrapped(value, ty)) } else { exact(value, ty) }
}

/// A `double` has so many more digits that rounding its result again gives that of a `float`.
fn rounded(value: f64, ty: Type) -> Number {
    Float(if ty == Type::FLOAT { (value as f32).into() } else { value })
}

fn unary(operator: Operator, a: Number, ty: Type) -> Option<Number> {
    match (operator, a) {
        (Operator::Cast | Operator::Prefix("+"), _) => Some(a),
        (Operator::Prefix("-"), Int(a)) => result(-whole(a, ty), ty),
        (Operator::Prefix("~"), Int(a)) => result(!whole(a, ty), ty),
        (Operator::Prefix("-"), Float(a)) => Some(Float(-a)),
        (Operator::Call("fabs"), Float(a)) => Some(Float(a.abs())),
        (Operator::Call("round"), Float(a)) => Some(Float(a.round())),
        (Operator::Call("trunc"), Float(a)) => Some(Float(a.trunc())),
        // As in a region these are tensim's own, which do not depend on the host.
        (Operator::Call(name), Float(_)) => {
            let dtype = ty.dtype?;
            let bits = UnaryOp::from_name(name)?.apply(dtype, a.to_bits(dtype)?);
            Some(Number::from_bits(bits, dtype))
        }
        _ => None,
    }
}

fn on_integers(sign: &str, [a, b]: [i128; 2], ty: Type) -> Option<Number> {
    let width = (ty.range().end() - ty.range().start()).count_ones();
    let value = match sign {
        "+" => a + b,
        "-" => a - b,
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b)?,
        "%" => a.checked_rem(b)?,
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "<<" if (0..width.into()).contains(&b) => a << b,
        ">>" if (0..width.into()).contains(&b) => a >> b,
        _ => return None,
    };
    result(value, ty)
}

fn on_floats(name: &str, [a, b]: [f64; 2], ty: Type) -> Option<Number> {
    let value = match name {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        "fmod" => a % b,
        "fmax" => a.max(b),
        "fmin" => a.min(b),
        "copysign" => a.copysign(b),
        "pow" => {
            let dtype = ty.dtype?;
            let bits =
                BinaryOp::Pow.apply(dtype, Float(a).to_bits(dtype)?, Float(b).to_bits(dtype)?);
            return Some(Number::from_bits(bits, dtype));
        }
        _ => return None,
    };
    Some(rounded(value, ty))
}
