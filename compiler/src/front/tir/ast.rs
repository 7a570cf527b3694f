//! The syntax tree. Expressions and blocks live in arenas, so that no input is too deep to drop.

use std::borrow::Cow;

use cranelift_entity::{PrimaryMap, entity_impl};
use tensim_diag::{FileId, Span};
use tensim_isa::{BinaryOp, CompareOp, Number};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NodeId(u32);
entity_impl!(NodeId, "node");

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct BlockId(u32);
entity_impl!(BlockId, "block");

pub struct Tree<'a> {
    file: FileId,
    pub nodes: PrimaryMap<NodeId, (Node<'a>, Span)>,
    pub blocks: PrimaryMap<BlockId, Vec<(Line<'a>, Span)>>,
}

impl<'a> Tree<'a> {
    pub fn new(file: FileId) -> Self {
        Self { file, nodes: PrimaryMap::new(), blocks: PrimaryMap::new() }
    }

    pub fn span(&self, start: usize, end: usize) -> Span {
        Span::new(self.file, start..end)
    }

    pub fn node(&mut self, start: usize, node: Node<'a>, end: usize) -> NodeId {
        self.nodes.push((node, self.span(start, end)))
    }
}

#[derive(Clone)]
pub struct Name<'a> {
    pub text: Cow<'a, str>,
    pub span: Span,
}

/// An expression.
pub enum Node<'a> {
    Number(Number),
    Name(Name<'a>),
    /// `(a, b)` or `[a, b]`.
    List(Vec<NodeId>),
    Negate(NodeId),
    Binary(BinaryOp, NodeId, NodeId),
    Compare(CompareOp, NodeId, NodeId),
    Call(Name<'a>, Vec<NodeId>),
    /// Subscripts, and the axes that a `for` names after them, each with its length.
    Tile(Name<'a>, Vec<(Subscript, Span)>, Option<Vec<(Name<'a>, NodeId)>>),
}

pub enum Subscript {
    Index(NodeId),
    /// `start:end`.
    Between(Option<NodeId>, Option<NodeId>),
    /// `start +: len by step`.
    Counted(NodeId, NodeId, Option<NodeId>),
}

/// A word and its value, as in `at 1024`.
pub type Attribute<'a> = (Name<'a>, NodeId);

pub struct Type<'a> {
    pub dtype: Name<'a>,
    pub shape: Vec<NodeId>,
}

/// A statement.
pub enum Line<'a> {
    Params(Vec<(Name<'a>, NodeId)>),
    Let(Vec<(Name<'a>, NodeId)>),
    Declare(Declaration<'a>),
    /// `arg past in 0..4096`. Its first word is not reserved.
    Argument(Name<'a>, Name<'a>, [NodeId; 2]),
    /// With `ref`, or without.
    Bind(bool, Vec<Name<'a>>, Vec<NodeId>),
    Proc(Proc<'a>),
    Call(Name<'a>, Vec<NodeId>),
    /// With the word before its `for`, which is not reserved either.
    For(Option<Name<'a>>, Name<'a>, [NodeId; 2], Vec<Attribute<'a>>, BlockId),
    If(NodeId, BlockId, Option<BlockId>),
    Layer(Name<'a>, Vec<Attribute<'a>>),
    Workload(Vec<Attribute<'a>>),
    Operation(Name<'a>, Vec<(Option<Name<'a>>, NodeId)>),
}

pub struct Declaration<'a> {
    /// `input`, `buffer` and so on.
    pub kind: Name<'a>,
    pub name: Name<'a>,
    pub ty: Type<'a>,
    pub attributes: Vec<Attribute<'a>>,
    pub value: Option<NodeId>,
}

pub struct Proc<'a> {
    pub name: Name<'a>,
    /// One without a type is a number.
    pub parameters: Vec<(Name<'a>, Option<Type<'a>>)>,
    pub body: BlockId,
}
