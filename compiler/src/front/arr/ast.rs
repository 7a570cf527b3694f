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
    Declare(Declaration<'a>),
    Let(Name<'a>, ExprId),
    Region(Name<'a>, Vec<Subscript>),
    Function(Function<'a>),
    /// A name, perhaps with subscripts, and what it is given.
    Assign(Name<'a>, ExprId, ExprId),
    For(Name<'a>, Range, Vec<Stmt<'a>>),
    Under(Vec<Subscript>, Span, Vec<Stmt<'a>>),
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
}

pub struct Function<'a> {
    pub name: Name<'a>,
    /// Each with its default.
    pub parameters: Vec<(Name<'a>, Option<ExprId>)>,
    pub body: Vec<Stmt<'a>>,
    pub result: ExprId,
}
