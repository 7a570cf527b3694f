//! What is kept of a C file: its variables, and the statements of its regions.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashSet;
use tensim_diag::{Diagnostic, Span};
use tensim_isa::DType;

use super::expr::Expr;
use super::prelude::Prelude;

/// An arithmetic type, as on 64-bit Unix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub name: &'static str,
    /// `None` if the accelerator has no such type.
    pub dtype: Option<DType>,
    /// Arithmetic on two types is done in the one of higher rank.
    rank: u8,
}

impl Type {
    const UNSIGNED_SHORT: Self = Self::new("unsigned short", None, 0);
    pub const INT: Self = Self::new("int", Some(DType::I32), 1);
    pub const UNSIGNED: Self = Self::new("unsigned", None, 2);
    pub const LONG: Self = Self::new("long", Some(DType::I64), 3);
    pub const UNSIGNED_LONG: Self = Self::new("unsigned long", None, 4);
    pub const HALF: Self = Self::new("_Float16", Some(DType::F16), 5);
    pub const FLOAT: Self = Self::new("float", Some(DType::F32), 6);
    pub const DOUBLE: Self = Self::new("double", Some(DType::F64), 7);
    pub const LONG_DOUBLE: Self = Self::new("long double", None, 8);

    /// The keywords that name types.
    pub const WORDS: [&str; 8] =
        ["char", "short", "int", "long", "signed", "unsigned", "float", "double"];

    const fn new(name: &'static str, dtype: Option<DType>, rank: u8) -> Self {
        Self { name, dtype, rank }
    }

    /// The type that some of [`Type::WORDS`] name together.
    pub fn from_words(words: &[&str]) -> Self {
        let has = |word| words.contains(&word);
        match (has("unsigned"), has("long")) {
            (_, true) if has("double") => Self::LONG_DOUBLE,
            _ if has("double") => Self::DOUBLE,
            _ if has("float") => Self::FLOAT,
            (true, _) if has("char") => Self::new("unsigned char", Some(DType::U8), 0),
            _ if has("char") => Self::new("signed char", Some(DType::I8), 0),
            (true, _) if has("short") => Self::UNSIGNED_SHORT,
            _ if has("short") => Self::new("short", Some(DType::I16), 0),
            (true, true) => Self::UNSIGNED_LONG,
            (true, false) => Self::UNSIGNED,
            (false, true) => Self::LONG,
            (false, false) => Self::INT,
        }
    }

    pub fn is_integer(self) -> bool {
        self.rank < Self::HALF.rank
    }

    /// Whether arithmetic in the type wraps round at zero.
    pub fn is_unsigned(self) -> bool {
        self == Self::UNSIGNED || self == Self::UNSIGNED_LONG
    }

    /// The values of an integer type.
    pub fn range(self) -> RangeInclusive<i128> {
        match (self, self.dtype.and_then(DType::range)) {
            (_, Some(range)) => (*range.start()).into()..=(*range.end()).into(),
            (Self::UNSIGNED_SHORT, _) => 0..=u16::MAX.into(),
            (Self::UNSIGNED, _) => 0..=u32::MAX.into(),
            _ => 0..=u64::MAX.into(),
        }
    }

    /// The bytes of a value.
    pub fn size(self) -> u64 {
        match (self, self.dtype) {
            (_, Some(dtype)) => dtype.bytes_for(1),
            (Self::LONG_DOUBLE, _) => 16,
            _ => (self.range().end().count_ones() / 8).into(),
        }
    }

    /// C's usual arithmetic conversions.
    pub fn common(self, other: Self) -> Self {
        [self, other].into_iter().fold(Self::INT, |a, b| if b.rank > a.rank { b } else { a })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct VarId(u32);
entity_impl!(VarId, "variable");

pub type Variables = PrimaryMap<VarId, Variable>;

#[derive(Clone, Debug)]
pub struct Variable {
    /// One that a region declares, unless it counts a loop, is renamed to differ from all others.
    pub name: String,
    /// Of its elements; `None` if they are not numbers.
    pub ty: Option<Type>,
    /// A pointer is a dimension of unknown size.
    pub dims: Vec<Option<Expr<Reference>>>,
    pub place: Place,
    /// Of its numbers.
    pub is_const: bool,
    /// Whether its first dimension lies elsewhere, as that of every argument does.
    pub is_pointer: bool,
    pub is_restrict: bool,
    /// The value of a `const` integer that is initialised from other constants.
    pub constant: Option<i64>,
}

/// Where a variable is declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Global,
    Argument,
    Local,
    Region,
}

impl Variable {
    /// One that the source does not have.
    pub fn temporary(name: String, ty: Type) -> Self {
        let (ty, place) = (Some(ty), Place::Region);
        let (is_const, is_pointer, is_restrict, constant) = Default::default();
        Self { name, ty, dims: vec![], place, is_const, is_pointer, is_restrict, constant }
    }

    pub fn is_integer_scalar(&self) -> bool {
        self.dims.is_empty() && self.ty.is_some_and(Type::is_integer)
    }

    /// The type of a variable that a region uses.
    pub fn element(&self) -> Type {
        self.ty.expect("a region uses only numbers")
    }

    /// Whether it holds pointers to its rows, as a `double **` does.
    pub fn has_rows(&self) -> bool {
        self.dims.iter().skip(1).any(Option::is_none)
    }

    /// Refuses a value that is given for an integer, if its type lacks that.
    pub fn check_holds(&self, value: i64) -> Result<(), Diagnostic> {
        let (name, ty) = (&self.name, self.element());
        if ty.range().contains(&value.into()) {
            return Ok(());
        }
        Err(Diagnostic::error(format!("`{name}` cannot be {value}: its type is `{}`", ty.name)))
    }
}

/// A variable, with a subscript for each of its dimensions.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub variable: VarId,
    pub subscripts: Vec<Expr<Reference>>,
}

#[derive(Clone, Debug)]
pub enum Item {
    Assign(Assignment),
    For(Box<For>),
    If { test: Expr<Reference>, then: Vec<Item>, otherwise: Vec<Item>, span: Span },
}

/// `a += b` is `a = a + b`, and `a = b = c` is two of these.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub target: Reference,
    pub value: Expr<Reference>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct For {
    pub counter: VarId,
    pub first: Expr<Reference>,
    pub test: Expr<Reference>,
    /// The counter's value on the next trip.
    pub next: Expr<Reference>,
    pub body: Vec<Item>,
    pub span: Span,
}

/// What lies between `#pragma scop` and `#pragma endscop`.
#[derive(Clone, Debug)]
pub struct Region {
    pub body: Vec<Item>,
    /// Of the first pragma.
    pub span: Span,
    /// From one pragma to the other.
    pub lines: RangeInclusive<u32>,
    /// How many tokens come before it.
    pub position: usize,
    /// The uses of macros whose expansions are now part of the body, as C.
    pub macros: Vec<String>,
    pub typedefs: BTreeMap<String, Type>,
    /// The variables that it names.
    pub named: BTreeSet<VarId>,
    /// Those that are pointers, or that one may lead to.
    pub exposed: BTreeSet<VarId>,
    /// Those that other code may read before it assigns them.
    pub used_later: BTreeSet<VarId>,
}

#[derive(Debug, Default)]
pub struct Unit {
    pub variables: Variables,
    pub regions: Vec<Region>,
    pub names: Names,
    pub prelude: Prelude,
}

/// Every word and macro of a file, so that new names can avoid them.
#[derive(Clone, Debug, Default)]
pub struct Names(pub FxHashSet<String>);

impl Names {
    /// Takes `stem`, with a number after it if need be.
    pub fn fresh(&mut self, stem: &str) -> String {
        let numbered = (1..).map(|number| format!("{stem}_{number}"));
        let mut names = std::iter::once(stem.to_owned()).chain(numbered);
        names.find(|name| self.0.insert(name.clone())).expect("numbers do not run out")
    }
}

impl Expr<Reference> {
    pub fn c_text(&self, variables: &Variables) -> String {
        self.text(&|reference, _| {
            let subscripts = reference.subscripts.iter();
            let subscripts =
                subscripts.map(|subscript| format!("[{}]", subscript.c_text(variables)));
            variables[reference.variable].name.clone() + &subscripts.collect::<String>()
        })
    }
}
