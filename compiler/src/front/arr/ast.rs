//! The syntax tree. Expressions live in one arena, so that no input is too deep to drop.

use cranelift_entity::{PrimaryMap, entity_impl};
use tensim_diag::Span;
use tensim_isa::{BinaryOp, CompareOp, Number, UnaryOp};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ExprId(u32);
entity_impl!(ExprId, "expr");

/// In the order in which they end in the text.
pub type Exprs<'a> = PrimaryMap<ExprId, Expr<'a>>;

#[derive(Clone, Copy)]
pub struct Name<'a> {
    pub text: &'a str,
    pub span: Span,
}

pub struct Expr<'a> {
    pub kind: ExprKind<'a>,
    pub span: Span,
}

pub enum ExprKind<'a> {
    Number(Number),
    Name(Name<'a>),
    List(Vec<ExprId>),
    Unary(UnaryOp, ExprId),
    Infix(Infix, ExprId, ExprId),
    Call(Name<'a>, Vec<Argument<'a>>),
    Index(ExprId, Vec<Subscript>),
    Attribute(ExprId, Name<'a>),
    /// An expression, and the offset after its `@`.
    At(ExprId, ExprId),
}

#[derive(Clone, Copy)]
pub enum Infix {
    Binary(BinaryOp),
    Compare(CompareOp),
    FloorDivide,
}

pub struct Argument<'a> {
    pub keyword: Option<Name<'a>>,
    pub value: ExprId,
}

pub enum Subscript {
    One(ExprId),
    Range(Range),
}

pub struct Range {
    pub start: Option<ExprId>,
    pub end: Option<ExprId>,
    pub step: Option<ExprId>,
    pub span: Span,
}

pub struct Stmt<'a> {
    pub kind: StmtKind<'a>,
    pub span: Span,
}

pub enum StmtKind<'a> {
    Params(Vec<(Name<'a>, ExprId)>),
    Args(Vec<Name<'a>>, Range),
    Declare(Declaration<'a>),
    /// One name, or one for each item of a list.
    Let(Vec<Name<'a>>, ExprId),
    Region(Name<'a>, Vec<Subscript>),
    Function(Function<'a>),
    Import(Name<'a>),
    Assign(Assignment<'a>),
    /// The first branch whose condition holds, or else the last statements.
    If(Vec<(ExprId, Vec<Stmt<'a>>)>, Vec<Stmt<'a>>),
    Return(ExprId),
    For(Name<'a>, Range, Vec<Stmt<'a>>),
    Under(Vec<Subscript>, Span, Vec<Stmt<'a>>),
    /// A named block, or with a variable and its range, a numbered copy for each value.
    Module(Name<'a>, Option<(Name<'a>, Range)>, Vec<Stmt<'a>>),
}

impl<'a> Stmt<'a> {
    /// The blocks that it runs. A function's is run by its calls.
    pub fn blocks(&self) -> Vec<&[Stmt<'a>]> {
        match &self.kind {
            StmtKind::For(.., body) | StmtKind::Under(.., body) | StmtKind::Module(.., body) => {
                vec![body]
            }
            StmtKind::If(branches, otherwise) => {
                branches.iter().map(|branch| &branch.1[..]).chain([&otherwise[..]]).collect()
            }
            _ => vec![],
        }
    }

    /// Whether `test` holds for it, or for any statement in its blocks.
    pub fn any(&self, test: &dyn Fn(&StmtKind<'a>) -> bool) -> bool {
        test(&self.kind) || self.blocks().into_iter().flatten().any(|inner| inner.any(test))
    }
}

pub struct Assignment<'a> {
    pub name: Name<'a>,
    /// The name, perhaps with subscripts.
    pub target: ExprId,
    /// The `+` of `+=`.
    pub update: Option<BinaryOp>,
    pub value: ExprId,
}

pub struct Declaration<'a> {
    pub class: Class,
    pub names: Vec<Name<'a>>,
    pub dtype: ExprId,
    pub shape: Vec<ExprId>,
    pub value: Option<ExprId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Input,
    Output,
    Var,
    Const,
    Learned,
    State,
}

pub struct Function<'a> {
    pub name: Name<'a>,
    /// Each with its default.
    pub parameters: Vec<(Name<'a>, Option<ExprId>)>,
    pub body: Vec<Stmt<'a>>,
    /// Where its own expressions lie in the arena.
    pub exprs: std::ops::Range<usize>,
}
