//! Affine functions of loop indices and parameters, and conditions on them.

use std::collections::BTreeMap;

use cranelift_entity::entity_impl;

/// A loop's index, which always rises by one, whatever its counter does in the source.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LoopId(u32);
entity_impl!(LoopId, "loop");

/// An integer that is unknown, but stays the same throughout a region.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ParameterId(u32);
entity_impl!(ParameterId, "parameter");

/// No number in an [`Affine`] is larger, so sums of their products fit in 128 bits.
const LARGEST: i64 = 1 << 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Term {
    Loop(LoopId),
    Parameter(ParameterId),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Affine {
    /// No coefficient is zero.
    pub terms: BTreeMap<Term, i64>,
    pub constant: i64,
}

impl From<Term> for Affine {
    fn from(term: Term) -> Self {
        Self { terms: [(term, 1)].into(), constant: 0 }
    }
}

impl Affine {
    pub fn constant(constant: i64) -> Option<Self> {
        (-LARGEST..=LARGEST).contains(&constant).then(|| Self { constant, ..Self::default() })
    }

    /// `term - origin`.
    pub fn from_origin(term: Term, origin: i64) -> Self {
        Self { constant: -origin, ..term.into() }
    }

    /// `self + other × factor`, unless a number in that is too large.
    pub fn plus(mut self, other: &Self, factor: i64) -> Option<Self> {
        let add = |sum: i64, term: i64| {
            Some(Self::constant(sum.checked_add(term.checked_mul(factor)?)?)?.constant)
        };
        self.constant = add(self.constant, other.constant)?;
        for (&term, &coefficient) in &other.terms {
            let sum = self.terms.entry(term).or_default();
            *sum = add(*sum, coefficient)?;
        }
        self.terms.retain(|_, coefficient| *coefficient != 0);
        Some(self)
    }

    pub fn fixed(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn coefficient(&self, id: LoopId) -> i64 {
        self.terms.get(&Term::Loop(id)).copied().unwrap_or(0)
    }

    /// The loops that it depends on, outermost first.
    pub fn loops(&self) -> impl Iterator<Item = LoopId> + '_ {
        self.terms
            .keys()
            .filter_map(|term| if let Term::Loop(id) = term { Some(*id) } else { None })
    }

    /// As C and isl both write it.
    pub fn text(&self, name: &dyn Fn(Term) -> String) -> String {
        let terms = self.terms.iter().map(|(&term, &coefficient)| match coefficient.abs() {
            1 => (coefficient, name(term)),
            size => (coefficient, format!("{size} * {}", name(term))),
        });
        let is_shown = self.constant != 0 || self.terms.is_empty();
        let constant = is_shown.then(|| (self.constant, self.constant.abs().to_string()));
        terms.chain(constant).fold(String::new(), |text, (sign, term)| {
            match (text.is_empty(), sign < 0) {
                (true, false) => term,
                (true, true) => format!("-{term}"),
                (false, false) => format!("{text} + {term}"),
                (false, true) => format!("{text} - {term}"),
            }
        })
    }
}

/// Its constructors fold what is constant, and flatten what is nested.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    /// The function is at least zero.
    Holds(Affine),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

impl Default for Condition {
    fn default() -> Self {
        Self::TRUE
    }
}

impl Condition {
    pub const TRUE: Self = Self::All(vec![]);
    pub const FALSE: Self = Self::Any(vec![]);

    pub fn holds(function: Affine) -> Self {
        match function.fixed() {
            Some(0..) => Self::TRUE,
            Some(_) => Self::FALSE,
            None => Self::Holds(function),
        }
    }

    pub fn and(self, other: Self) -> Self {
        if self == Self::FALSE || other == Self::FALSE {
            return Self::FALSE;
        }
        let mut parts = [self.conjuncts(), other.conjuncts()].concat();
        if parts.len() == 1 { parts.remove(0) } else { Self::All(parts) }
    }

    pub fn or(self, other: Self) -> Self {
        self.negated().and(other.negated()).negated()
    }

    /// The condition as it was on the trip before, of a loop.
    pub fn one_trip_earlier(&self, id: LoopId) -> Self {
        let each = |parts: &[Self]| parts.iter().map(|part| part.one_trip_earlier(id)).collect();
        match self {
            Self::Holds(it) => {
                Self::Holds(Affine { constant: it.constant - it.coefficient(id), ..it.clone() })
            }
            Self::All(parts) => Self::All(each(parts)),
            Self::Any(parts) => Self::Any(each(parts)),
        }
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Holds(mut function) => {
                function.terms.values_mut().for_each(|coefficient| *coefficient = -*coefficient);
                Self::Holds(Affine { constant: -function.constant - 1, ..function })
            }
            Self::All(parts) => Self::Any(parts.into_iter().map(Self::negated).collect()),
            Self::Any(parts) => Self::All(parts.into_iter().map(Self::negated).collect()),
        }
    }

    /// The conditions that must all hold.
    pub fn conjuncts(&self) -> &[Self] {
        if let Self::All(parts) = self { parts } else { std::slice::from_ref(self) }
    }

    /// Every function that it compares with zero.
    pub fn functions(&self) -> Vec<&Affine> {
        match self {
            Self::Holds(function) => vec![function],
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::functions).collect(),
        }
    }

    /// Whether it constrains each loop by itself, and so describes a box.
    pub fn is_box(&self) -> bool {
        let is_side = |part: &Self| matches!(part, Self::Holds(it) if it.loops().count() <= 1);
        self.conjuncts().iter().all(is_side)
    }

    /// As isl writes it.
    pub fn text(&self, name: &dyn Fn(Term) -> String) -> String {
        let join = |parts: &[Self], word, empty: &str| match parts {
            [] => empty.to_owned(),
            _ => {
                format!("({})", parts.iter().map(|it| it.text(name)).collect::<Vec<_>>().join(word))
            }
        };
        match self {
            Self::Holds(function) => format!("{} >= 0", function.text(name)),
            Self::All(parts) => join(parts, " and ", "true"),
            Self::Any(parts) => join(parts, " or ", "false"),
        }
    }
}
