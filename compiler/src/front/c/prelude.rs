//! What is known of the code that runs before a file's first region.
//!
//! Initialisers, and the plain statements of the region's own function, are kept so that they can
//! be run. Of all other code, only what it may change is known.

use std::collections::BTreeMap;

use cranelift_entity::{PrimaryMap, entity_impl};
use tensim_diag::Span;

use super::ast::{Assignment, Reference, VarId};
use super::expr::Expr;

/// A stretch of code that is not run.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SkimId(u32);
entity_impl!(SkimId, "skim");

#[derive(Debug, Default)]
pub struct Prelude {
    pub initialisers: BTreeMap<VarId, (Initialiser, Span)>,
    /// What has become of the globals by the time that the function is entered.
    pub entry: Vec<Effect>,
    pub arguments: Vec<VarId>,
    /// From the start of the function to the region.
    pub steps: Vec<Action>,
    pub effects: PrimaryMap<SkimId, Vec<Effect>>,
    /// The variables that a pointer may change at any time, and where it is pointed at them.
    pub aliased: BTreeMap<VarId, Span>,
    pub pointings: Vec<Pointing>,
    /// Where the file calls the function.
    pub call: Option<Span>,
    pub is_in_main: bool,
}

#[derive(Debug)]
pub enum Initialiser {
    /// By their places in row-major order. All others are zero.
    Elements(BTreeMap<u64, Expr<Reference>>),
    Skimmed(SkimId),
}

/// A step on the way to the region. `Clear` sets the first bytes of an array to zero.
#[derive(Debug)]
pub enum Action {
    Declare(VarId),
    Assign(Assignment),
    Clear { variable: VarId, bytes: Expr<Reference>, span: Span },
    If { test: Expr<Reference>, then: Vec<Action>, otherwise: Vec<Action>, span: Span },
    While { test: Expr<Reference>, body: Vec<Action>, span: Span },
    Skimmed(SkimId),
}

#[derive(Clone, Copy, Debug)]
pub struct Effect {
    pub variable: VarId,
    pub change: Change,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Zeroed,
    /// A pointer gets new memory, which holds nothing yet.
    Allocated,
    Unknown(Cause),
}

/// Why a value is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It comes from outside the function, as from a file or `rand`, and so is an input.
    Outside,
    /// A call may change it.
    Lent,
    /// A pointer may change it.
    Aliased,
    /// Its statement is not understood, or has no defined result.
    Skimmed,
    /// It is computed from a variable that is not known.
    Reads(VarId),
    /// It takes too many elements or steps.
    Limit,
}

/// An assignment to a pointer, or a call, which sets the pointers among its function's arguments.
#[derive(Debug)]
pub struct Pointing {
    /// Each pointer, with the places that it may be given.
    pub targets: BTreeMap<VarId, Vec<Address>>,
    /// It counts only for uses of the pointers that lie after this token.
    pub after: usize,
    pub span: Span,
}

/// A place in a variable, or in what that points at.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub variable: VarId,
    /// In bytes, if it is plain to see.
    pub offset: Option<i64>,
    /// The token that names the variable.
    pub at: usize,
}
