//! Typed C expressions without side effects, over any kind of leaf: what they are, and their text.

use tensim_isa::{CompareOp, Number};

use super::ast::Type;

#[derive(Clone, Debug)]
pub struct Expr<L> {
    pub ty: Type,
    /// How many operators lie between it and its farthest leaf.
    pub depth: usize,
    pub node: Node<L>,
}

/// The depth only bounds recursion, and that of a leaf depends on how it was made.
impl<L: PartialEq> PartialEq for Expr<L> {
    fn eq(&self, other: &Self) -> bool {
        self.ty == other.ty && self.node == other.node
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node<L> {
    /// As it was spelled, and its value.
    Literal(String, Number),
    Leaf(L),
    /// Operands are converted as C converts them: that is not spelled out.
    Apply(Operator, Vec<Expr<L>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Prefix(&'static str),
    Infix(&'static str),
    Select,
    /// To the expression's own type.
    Cast,
    /// Of `<math.h>`, by the name of its `double` form.
    Call(&'static str),
    SignBit,
}

/// The binary operators, loosest first.
const INFIX: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// The binary operator with this text, and how tightly it binds.
pub fn infix(text: &str) -> Option<(&'static str, usize)> {
    let mut levels = INFIX.iter().enumerate();
    levels.find_map(|(level, signs)| Some((*signs.iter().find(|sign| **sign == text)?, level)))
}

pub fn is_comparison(sign: &str) -> bool {
    CompareOp::from_name(sign).is_some()
}

impl<L> Expr<L> {
    pub fn leaf(ty: Type, leaf: L) -> Self {
        Self { ty, depth: 0, node: Node::Leaf(leaf) }
    }

    pub fn literal(ty: Type, text: &str, value: Number) -> Self {
        Self { ty, depth: 0, node: Node::Literal(text.into(), value) }
    }

    pub fn whole(ty: Type, value: i64) -> Self {
        Self::literal(ty, &value.to_string(), Number::Int(value))
    }

    pub fn apply(ty: Type, operator: Operator, operands: Vec<Self>) -> Self {
        let depth = 1 + operands.iter().map(|operand| operand.depth).max().unwrap_or(0);
        Self { ty, depth, node: Node::Apply(operator, operands) }
    }

    pub fn binary(sign: &'static str, a: Self, b: Self) -> Self {
        let ty = match sign {
            _ if is_comparison(sign) => Type::INT,
            "&&" | "||" => Type::INT,
            "<<" | ">>" => a.ty.common(Type::INT),
            _ => a.ty.common(b.ty),
        };
        Self::apply(ty, Operator::Infix(sign), vec![a, b])
    }

    pub fn select(test: Self, a: Self, b: Self) -> Self {
        Self::apply(a.ty.common(b.ty), Operator::Select, vec![test, a, b])
    }

    pub fn cast(self, ty: Type) -> Self {
        if self.ty == ty { self } else { Self::apply(ty, Operator::Cast, vec![self]) }
    }

    pub fn parts(&self) -> Option<(Operator, &[Self])> {
        let Node::Apply(operator, operands) = &self.node else { return None };
        Some((*operator, operands))
    }

    pub fn as_leaf(&self) -> Option<&L> {
        if let Node::Leaf(leaf) = &self.node { Some(leaf) } else { None }
    }

    /// From left to right.
    pub fn leaves(&self) -> Vec<&L> {
        match &self.node {
            Node::Literal(..) => vec![],
            Node::Leaf(leaf) => vec![leaf],
            Node::Apply(_, operands) => operands.iter().flat_map(Self::leaves).collect(),
        }
    }

    pub fn leaves_mut(&mut self) -> Vec<&mut L> {
        match &mut self.node {
            Node::Literal(..) => vec![],
            Node::Leaf(leaf) => vec![leaf],
            Node::Apply(_, operands) => operands.iter_mut().flat_map(Self::leaves_mut).collect(),
        }
    }

    /// The same expression over other leaves.
    pub fn try_map<M, E>(&self, leaf: &mut dyn FnMut(&L) -> Result<M, E>) -> Result<Expr<M>, E> {
        let node = match &self.node {
            Node::Literal(text, value) => Node::Literal(text.clone(), *value),
            Node::Leaf(old) => Node::Leaf(leaf(old)?),
            Node::Apply(operator, operands) => {
                let operands = operands.iter().map(|operand| operand.try_map(leaf));
                Node::Apply(*operator, operands.collect::<Result<_, _>>()?)
            }
        };
        Ok(Expr { ty: self.ty, depth: self.depth, node })
    }

    /// How many operators and operands it has.
    pub fn nodes(&self) -> usize {
        1 + self.parts().map_or(0, |(_, operands)| operands.iter().map(Self::nodes).sum())
    }

    /// As C. The text of a leaf must bind as tightly as a name does.
    pub fn text(&self, leaf: &dyn Fn(&L, Type) -> String) -> String {
        let tight = |operand: &Self| match operand.parts() {
            None | Some((Operator::Call(_) | Operator::SignBit | Operator::Cast, _)) => {
                operand.text(leaf)
            }
            _ => format!("({})", operand.text(leaf)),
        };
        let (operator, operands) = match &self.node {
            Node::Literal(text, _) => return text.clone(),
            Node::Leaf(inner) => return leaf(inner, self.ty),
            Node::Apply(operator, operands) => (*operator, operands),
        };
        match operator {
            Operator::Prefix(sign) => format!("{sign}{}", tight(&operands[0])),
            Operator::Cast => format!("({}){}", self.ty.name, tight(&operands[0])),
            Operator::SignBit => format!("__builtin_signbit({})", operands[0].text(leaf)),
            Operator::Select => {
                let [test, a, b] = [0, 1, 2].map(|index| tight(&operands[index]));
                format!("{test} ? {a} : {b}")
            }
            Operator::Call(name) => {
                let arguments: Vec<_> = operands.iter().map(|each| each.text(leaf)).collect();
                let suffix = if self.ty == Type::FLOAT { "f" } else { "" };
                format!("{name}{suffix}({})", arguments.join(", "))
            }
            Operator::Infix(sign) => {
                // Only arithmetic goes without parentheses: `-Wall` wants them among the rest.
                let level = |sign| infix(sign).map(|it| it.1).filter(|_| "+-*/%".contains(sign));
                let side = |operand: &Self, is_left: bool| match (operand.parts(), level(sign)) {
                    (Some((Operator::Infix(inner), _)), Some(own))
                        if level(inner) >= Some(own + usize::from(!is_left)) =>
                    {
                        operand.text(leaf)
                    }
                    _ => tight(operand),
                };
                format!("{} {sign} {}", side(&operands[0], true), side(&operands[1], false))
            }
        }
    }
}
