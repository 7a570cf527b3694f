//! Numbers: integers, which may depend on arguments and loop variables, and constant floats.

use tensim_diag::Span;
use tensim_isa::num::Real;
use tensim_isa::{BinaryOp, Number};

use super::ast::{Name, Node, NodeId};
use super::lower::{Lowering, Meaning};
use crate::front::failure::{Result, error, fail};
use crate::tensor::{Cores, Expr, Var};

/// The most atoms in an expression, with every `let` written out.
const MAX_ATOMS: usize = 500;

const FUNCTIONS: [BinaryOp; 3] = [BinaryOp::Min, BinaryOp::Max, BinaryOp::Pow];

impl<'a> Lowering<'a> {
    pub fn span(&self, node: NodeId) -> Span {
        self.tree.nodes[node].1
    }

    /// A [`Meaning::Int`] or a [`Meaning::Float`].
    pub fn scalar(&mut self, node: NodeId) -> Result<Meaning<'a>> {
        let (node, span) = &self.tree.nodes[node];
        match self.nested(*span, |this| this.evaluate(node, *span))? {
            Meaning::Int(expr) if expr.size() > MAX_ATOMS => {
                fail(*span, format!("written out, this has more than {MAX_ATOMS} terms"))
            }
            value => Ok(value),
        }
    }

    pub fn int(&mut self, node: NodeId) -> Result<Expr> {
        match self.scalar(node)? {
            Meaning::Int(expr) => Ok(expr),
            _ => fail(self.span(node), "expected an integer, found a float"),
        }
    }

    pub fn constant(&mut self, node: NodeId) -> Result<i64> {
        let expr = self.int(node)?;
        expr.constant().ok_or_else(|| {
            let cores = self.program.cores;
            let names = |var: fn(Cores) -> Var| cores.is_some_and(|it| expr.mentions(var(it)));
            let message = if names(|it| it.id) {
                "this must not depend on `core.id`"
            } else if names(|it| it.count) {
                "this must be a constant, which `core.count` is only after `core.count = N`"
            } else {
                "this must not depend on a loop's variable or an argument"
            };
            error(self.span(node), message).into()
        })
    }

    pub fn at_least(&mut self, least: u64, node: NodeId) -> Result<u64> {
        match self.constant(node)? {
            value if value >= least as i64 => Ok(value as u64),
            value => {
                fail(self.span(node), format!("this must be at least {least}, but is {value}"))
            }
        }
    }

    /// The items of a list. Anything else is a list of one.
    pub fn items(&self, node: NodeId) -> Vec<NodeId> {
        match &self.tree.nodes[node].0 {
            Node::List(items) => items.clone(),
            _ => vec![node],
        }
    }

    pub fn name(&self, node: NodeId) -> Result<&'a Name<'a>> {
        match &self.tree.nodes[node] {
            (Node::Name(name), _) => Ok(name),
            (_, span) => fail(*span, "expected a name"),
        }
    }

    fn evaluate(&mut self, node: &'a Node<'a>, span: Span) -> Result<Meaning<'a>> {
        match *node {
            Node::Number(Number::Int(i64::MIN)) => fail(span, "this number is too large"),
            Node::Number(Number::Int(value)) => Ok(Meaning::Int(value.into())),
            Node::Number(Number::Float(value)) => Ok(Meaning::Float(value)),
            Node::Name(ref name) if self.is_of_cores(name) => Ok(Meaning::Int(self.of_cores(name))),
            Node::Name(ref name) => match self.look_up(name)? {
                value @ (Meaning::Int(_) | Meaning::Float(_)) => Ok(value.clone()),
                _ => fail(span, format!("expected a number, and `{}` is not one", name.text)),
            },
            Node::Negate(a)
                if matches!(self.tree.nodes[a].0, Node::Number(Number::Int(i64::MIN))) =>
            {
                Ok(Meaning::Int(i64::MIN.into()))
            }
            Node::Negate(a) => match self.scalar(a)? {
                Meaning::Float(value) => Ok(Meaning::Float(-value)),
                value => arithmetic(BinaryOp::Sub, Meaning::Int(0.into()), value, span),
            },
            Node::Binary(op, a, b) => arithmetic(op, self.scalar(a)?, self.scalar(b)?, span),
            Node::Compare(op, a, b) => {
                Ok(Meaning::Int(Expr::compare(op, self.int(a)?, self.int(b)?)))
            }
            Node::Call(ref name, ref arguments) => {
                let Some(op) = FUNCTIONS.into_iter().find(|op| op.name() == name.text) else {
                    let error = error(name.span, format!("there is no function `{}`", name.text));
                    return Err(error.help("there are `min`, `max` and `pow`").into());
                };
                match arguments[..] {
                    [a, b] => arithmetic(op, self.scalar(a)?, self.scalar(b)?, span),
                    _ => fail(span, format!("`{op}` takes two numbers")),
                }
            }
            Node::List(_) => fail(span, "expected a number, found a list"),
            Node::Tile(..) => fail(span, "expected a number, found a tile"),
        }
    }
}

fn arithmetic<'a>(op: BinaryOp, a: Meaning<'a>, b: Meaning<'a>, span: Span) -> Result<Meaning<'a>> {
    let float = |value: Meaning<'_>| match value {
        Meaning::Float(value) => Some(value),
        Meaning::Int(expr) => Some(expr.constant()? as f64),
        _ => None,
    };
    match (a, b) {
        (Meaning::Int(a), Meaning::Int(b)) => checked(op, a, b, span).map(Meaning::Int),
        _ if !op.accepts(tensim_isa::DType::F64) => fail(span, "this operator takes integers"),
        (a, b) => match (float(a), float(b)) {
            (Some(a), Some(b)) => Ok(Meaning::Float(f64::binary(op, a, b))),
            _ => fail(span, "a float must not depend on a loop's variable or an argument"),
        },
    }
}

/// Integer arithmetic that refuses to wrap a constant or a factor.
pub fn checked(op: BinaryOp, a: Expr, b: Expr, span: Span) -> Result<Expr> {
    let largest = |expr: &Expr| expr.terms().iter().map(|term| term.1.saturating_abs()).max();
    let (x, y) = (a.offset(), b.offset());
    let scales = |expr: &Expr, by: i64| {
        largest(expr).unwrap_or(0).checked_mul(by).and(expr.offset().checked_mul(by))
    };
    let factors = || largest(&a).unwrap_or(0).checked_add(largest(&b).unwrap_or(0));
    let fits = match (op, a.constant(), b.constant()) {
        (BinaryOp::Div | BinaryOp::Rem, _, Some(0)) => return fail(span, "this divides by zero"),
        (BinaryOp::Add, ..) => factors().and(x.checked_add(y)),
        (BinaryOp::Sub, ..) => factors().and(x.checked_sub(y)),
        (BinaryOp::Mul, Some(_), _) => scales(&b, x),
        (BinaryOp::Mul, _, Some(_)) => scales(&a, y),
        (BinaryOp::Div, Some(_), Some(_)) => x.checked_div(y),
        (BinaryOp::Pow, Some(_), Some(0..)) => x.checked_pow(y.min(64) as u32),
        (BinaryOp::Shl, Some(_), Some(0..)) => i64::try_from(i128::from(x) << y.min(64)).ok(),
        _ => Some(0),
    };
    match fits {
        Some(_) => Ok(Expr::binary(op, a, b)),
        None => fail(span, "this overflows 64 bits"),
    }
}
