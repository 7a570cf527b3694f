//! C's expressions as values of the array IR, with C's conversions spelled out.
//!
//! A value has an axis for each loop of its site, which is 1 long where it does not change. So
//! `alpha * A[i][k]` is worked out once for each `i` and `k`, however many loops lie around it.

use tensim_isa::{BinaryOp, CompareOp, DType, Number, Round, UnaryOp, row_major};

use super::domain::Domain;
use super::scan::Rectangle;
use super::{Built, Raiser, too_large};
use crate::array::{BuildError, Index, Value};
use crate::front::c::affine::{Affine, LoopId, Term};
use crate::front::c::ast::Type;
use crate::front::c::expr::{Expr, Node, Operator, is_comparison};
use crate::front::c::scop::{Access, Operand, Statement};

/// A counter that is used as a value is read from a table, of at most this many entries.
const MAX_TABLE: u64 = 1 << 24;

/// A rectangle of a statement's instances, and those of its loops that are the axes of values.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub statement: &'a Statement,
    pub domain: &'a Domain,
    pub rectangle: &'a Rectangle,
    pub axes: &'a [LoopId],
}

impl<'a> Site<'a> {
    pub fn along(self, axes: &'a [LoopId]) -> Self {
        Self { axes, ..self }
    }

    pub fn len(self, id: LoopId) -> Index {
        self.rectangle.lens[self.statement.level(id)].clone()
    }

    pub fn lens(self) -> Vec<Index> {
        self.axes.iter().map(|&id| self.len(id)).collect()
    }
}

pub fn dtype(ty: Type) -> Built<DType> {
    ty.dtype.map_or_else(|| lacks(ty.name), Ok)
}

fn lacks<T>(what: &str) -> Built<T> {
    Err(BuildError::Type(format!("the accelerator has no `{what}`")))
}

impl Raiser<'_> {
    pub(super) fn element(&self, access: &Access, site: Site) -> Built<Value> {
        let position = self.position(site.statement, site.domain, access)?;
        self.view(&self.current[&access.variable], &position, site)
    }

    /// Where an element lies in its array, as a function of the statement's loops.
    pub(super) fn position(
        &self,
        statement: &Statement,
        domain: &Domain,
        access: &Access,
    ) -> Built<Index> {
        let mut subscripts =
            access.subscripts.iter().zip(row_major(&self.shapes[&access.variable]));
        let position = subscripts.try_fold(Index::default(), |sum, (subscript, stride)| {
            sum.plus(&domain.settled(statement.by_level(subscript))?, stride)
        });
        position.ok_or_else(too_large)
    }

    /// The elements of `array` at a position that is a function of the loops.
    fn view(&self, array: &Value, position: &Index, site: Site) -> Built<Value> {
        let axes = site.axes.iter().map(|&id| match position.step(site.statement.level(id)) {
            0 => (1.into(), 0),
            step => (site.len(id), step),
        });
        self.builder.strided(array, &site.rectangle.corner(position)?, &Vec::from_iter(axes))
    }

    fn counter(&mut self, function: &Affine, ty: Type, site: Site) -> Built<Value> {
        // Counters that are unsigned hold only what a signed one would.
        let dtype = ty.dtype.unwrap_or(DType::I64);
        let Site { statement, domain, .. } = site;
        let starts = function.loops().map(|id| (id, domain.range(statement.level(id)).start));
        let starts: Vec<_> = starts.collect();
        let terms =
            starts.iter().map(|&(id, it)| i128::from(function.coefficient(id)) * i128::from(it));
        let first = i128::from(function.constant) + terms.sum::<i128>();
        let mut sum = self.builder.typed(i64::try_from(first).unwrap_or(i64::MAX).into(), dtype)?;
        for (id, start) in starts {
            let (trips, step) = (domain.trips(statement.level(id)), function.coefficient(id));
            if trips > MAX_TABLE {
                let message = format!("a counter is a value on at most {MAX_TABLE} trips");
                return Err(BuildError::Argument(message));
            }
            let numbers = (0..trips as i64).map(|trip| Number::Int(trip.saturating_mul(step)));
            let table = self.builder.constant(&self.scop.loops[id], dtype, &[trips], numbers)?;
            let trip = statement.by_level(&Affine::from_origin(Term::Loop(id), start));
            let steps = self.view(&table, &domain.settled(trip).ok_or_else(too_large)?, site)?;
            sum = self.builder.binary(BinaryOp::Add, steps, sum)?;
        }
        Ok(sum)
    }

    pub(super) fn converted(&mut self, expr: &Expr<Operand>, to: Type, site: Site) -> Built<Value> {
        // <float.h> spells its constants so.
        if expr.ty == Type::LONG_DOUBLE
            && let Some(number) = expr.converted(to, &mut |_| None)
        {
            return self.builder.typed(number.into(), dtype(to)?);
        }
        let (mut value, to) = (self.value(expr, site)?, dtype(to)?);
        let Some(range) = to.range().filter(|_| to.is_integer()) else {
            return self.builder.cast(value, to);
        };
        if let Some(from) = value.dtype().filter(|from| from.is_integer() && !to.holds(*from)) {
            // C wraps an integer that does not fit, where the machine would saturate.
            let (least, mask) = (*range.start(), range.end() - range.start());
            let wide = if from.bits() > to.bits() { from } else { DType::I32 };
            value = self.builder.cast(value, wide)?;
            let steps = [(BinaryOp::Sub, least), (BinaryOp::And, mask), (BinaryOp::Add, least)];
            for (op, operand) in steps {
                value = self.builder.binary(op, value, operand.into())?;
            }
        }
        self.builder.convert(value, to, Round::Zero, false, None)
    }

    pub(super) fn value(&mut self, expr: &Expr<Operand>, site: Site) -> Built<Value> {
        let (operator, operands) = match &expr.node {
            Node::Literal(_, number) => {
                return self.builder.typed((*number).into(), dtype(expr.ty)?);
            }
            Node::Leaf(Operand::Element(access)) => return self.element(access, site),
            Node::Leaf(Operand::Counter(function)) => return self.counter(function, expr.ty, site),
            Node::Apply(operator, operands) => (*operator, &operands[..]),
        };
        if is_truth(operator) {
            let truth = self.truth(expr, site)?;
            return self.builder.cast(truth, DType::I32);
        }
        let (tests, operands) = operands.split_at(usize::from(operator == Operator::Select));
        let values = tests.iter().map(|test| self.truth(test, site));
        let mut values = values.collect::<Built<Vec<_>>>()?;
        for operand in operands {
            values.push(self.converted(operand, expr.ty, site)?);
        }
        self.apply(operator, values)
    }

    fn apply(&mut self, operator: Operator, values: Vec<Value>) -> Built<Value> {
        let mut values = values.into_iter();
        let a = values.next().expect("an operator has an operand");
        let builder = &mut self.builder;
        match (operator, values.next(), values.next()) {
            (Operator::Select, Some(b), Some(c)) => builder.select(a, b, c),
            (Operator::Prefix("-"), ..) => builder.unary(UnaryOp::Neg, a),
            (Operator::Prefix("~"), ..) => builder.unary(UnaryOp::Not, a),
            (Operator::Call("fabs"), ..) => builder.unary(UnaryOp::Abs, a),
            // C rounds halves away from zero, and the machine to even.
            (Operator::Call(name), None, _) => match UnaryOp::from_name(name) {
                None | Some(UnaryOp::Round) => lacks(name),
                Some(op) => builder.unary(op, a),
            },
            (Operator::Call(name @ ("fmax" | "fmin")), Some(b), _) => {
                // Unlike the machine's, these pass over a NaN.
                let (a, b) = (builder.keep(a, ""), builder.keep(b, ""));
                let sign = if name == "fmax" { CompareOp::Gt } else { CompareOp::Lt };
                let wins = builder.compare(sign, a.clone(), b.clone())?;
                let is_nan = builder.compare(CompareOp::Ne, b.clone(), b.clone())?;
                let test = builder.binary(BinaryOp::Or, wins, is_nan)?;
                builder.select(test, a, b)
            }
            (Operator::Call(name) | Operator::Infix(name), Some(b), _) => {
                builder.binary(binary(name)?, a, b)
            }
            _ => Ok(a),
        }
    }

    /// Whether an expression is not zero.
    fn truth(&mut self, expr: &Expr<Operand>, site: Site) -> Built<Value> {
        match expr.parts() {
            Some((Operator::Prefix("!"), [a])) => {
                let a = self.truth(a, site)?;
                self.builder.unary(UnaryOp::Not, a)
            }
            Some((Operator::Infix(sign @ ("&&" | "||")), [a, b])) => {
                let (a, b) = (self.truth(a, site)?, self.truth(b, site)?);
                self.builder.binary(binary(&sign[1..])?, a, b)
            }
            Some((Operator::Infix(sign), [a, b])) if is_comparison(sign) => {
                let ty = a.ty.common(b.ty);
                let (a, b) = (self.converted(a, ty, site)?, self.converted(b, ty, site)?);
                self.builder.compare(CompareOp::from_name(sign).expect("it compares"), a, b)
            }
            Some((Operator::SignBit, [a])) => {
                // Only its reciprocal shows the sign of a zero.
                let a = self.value(a, site)?;
                let a = self.builder.keep(a, "");
                let reciprocal = self.builder.binary(BinaryOp::Div, 1.into(), a.clone())?;
                let [a, b] =
                    [a, reciprocal].map(|it| self.builder.compare(CompareOp::Lt, it, 0.into()));
                self.builder.binary(BinaryOp::Or, a?, b?)
            }
            _ => {
                let value = self.value(expr, site)?;
                self.builder.compare(CompareOp::Ne, value, 0.into())
            }
        }
    }
}

fn is_truth(operator: Operator) -> bool {
    match operator {
        Operator::Prefix("!") | Operator::Infix("&&" | "||") | Operator::SignBit => true,
        Operator::Infix(sign) => is_comparison(sign),
        _ => false,
    }
}

fn binary(name: &str) -> Built<BinaryOp> {
    Ok(match name {
        "+" => BinaryOp::Add,
        "-" => BinaryOp::Sub,
        "*" => BinaryOp::Mul,
        "/" => BinaryOp::Div,
        "%" => BinaryOp::Rem,
        "&" => BinaryOp::And,
        "|" => BinaryOp::Or,
        "^" => BinaryOp::Xor,
        "<<" => BinaryOp::Shl,
        ">>" => BinaryOp::Shr,
        "pow" => BinaryOp::Pow,
        _ => return lacks(name),
    })
}
