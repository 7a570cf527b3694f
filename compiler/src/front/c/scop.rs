//! The polyhedral model of a region: statements with their domains and accesses, and the sets and
//! relations that tell isl of them.
//!
//! Statements are listed in the order of the source. Neighbours share the loops that their lists
//! begin with, which is all that is left of the source's nesting.

use std::collections::BTreeSet;

use cranelift_entity::PrimaryMap;
use tensim_diag::{Diagnostic, Span};

use super::affine::{Affine, Condition, LoopId, ParameterId, Term};
use super::ast::{Names, VarId, Variables};
use super::expr::{Expr, Operator};
use super::isl::{Map, Polyhedron, Set};

#[derive(Clone, Debug, Default)]
pub struct Scop {
    pub variables: Variables,
    pub names: Names,
    /// What isl calls each index. It differs from those of the loops around it.
    pub loops: PrimaryMap<LoopId, String>,
    pub parameters: PrimaryMap<ParameterId, Parameter>,
    pub statements: Vec<Statement>,
    /// The variables that count the source's loops.
    pub counters: BTreeSet<VarId>,
    /// What the types of the parameters say about them.
    pub ranges: Condition,
    pub wraps: Vec<Wrap>,
    /// What the parameters divide by, as C, innermost first.
    pub divisors: Vec<String>,
    /// Each read of an array that has rows, with its statement and the instances that evaluate it.
    pub row_reads: Vec<(usize, Access, Condition)>,
}

/// Where the model is wrong, since an integer wraps round in C.
#[derive(Clone, Debug)]
pub struct Wrap {
    pub loops: Vec<LoopId>,
    pub instances: Condition,
    pub error: Diagnostic,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    /// In isl.
    pub name: String,
    /// In C, where it is a `long` and binds tightly.
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Statement {
    /// Outermost first.
    pub loops: Vec<LoopId>,
    pub domain: Condition,
    pub target: Access,
    pub value: Expr<Operand>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    pub variable: VarId,
    pub subscripts: Vec<Affine>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    Element(Access),
    /// A loop's counter, used as a value.
    Counter(Affine),
}

/// A statement `x = x ∘ term` whose `x` stays put in some loops.
pub struct Accumulation<'a> {
    /// `+`, `-` or `*`; or `>` for the greater of two integers, and `<` for the lesser.
    pub sign: &'static str,
    pub term: &'a Expr<Operand>,
    /// Those loops. The term changes in each of them.
    pub loops: Vec<LoopId>,
}

impl Access {
    pub fn depends_on(&self, id: LoopId) -> bool {
        self.subscripts.iter().any(|subscript| subscript.coefficient(id) != 0)
    }
}

impl Expr<Operand> {
    pub fn reads(&self) -> impl Iterator<Item = &Access> {
        self.leaves().into_iter().filter_map(|leaf| match leaf {
            Operand::Element(access) => Some(access),
            Operand::Counter(_) => None,
        })
    }

    /// The loops that it depends on, in the order in which it names them.
    pub fn loops(&self) -> Vec<LoopId> {
        let functions = self.leaves().into_iter().flat_map(|leaf| match leaf {
            Operand::Element(access) => &access.subscripts[..],
            Operand::Counter(function) => std::slice::from_ref(function),
        });
        let mut seen = BTreeSet::new();
        functions.flat_map(Affine::loops).filter(|id| seen.insert(*id)).collect()
    }
}

impl Statement {
    /// The target, then the reads.
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        std::iter::once(&self.target).chain(self.value.reads())
    }

    /// How many loops lie around both statements.
    pub fn shared_loops(&self, other: &Self) -> usize {
        self.loops.iter().zip(&other.loops).take_while(|(a, b)| a == b).count()
    }

    /// What the statement accumulates over those of `free` that leave its target alone.
    pub fn accumulation(&self, free: &[LoopId]) -> Option<Accumulation<'_>> {
        let is_target = |operand: &Expr<Operand>| {
            let element = operand.as_leaf().filter(|_| operand.ty == self.value.ty);
            matches!(element, Some(Operand::Element(access)) if *access == self.target)
        };
        let (sign, term) = match self.value.parts()? {
            (Operator::Infix(sign @ ("+" | "-" | "*")), [a, b]) if is_target(a) => (sign, b),
            (Operator::Infix(sign @ ("+" | "*")), [a, b]) if is_target(b) => (sign, a),
            // Which of two floats is kept depends on the order, if one is a NaN or both are zeros.
            (Operator::Select, [test, a, b]) if self.value.ty.is_integer() => {
                let term = if is_target(a) { b } else { Some(a).filter(|_| is_target(b))? };
                (extremum(test, a, b)?, term)
            }
            _ => return None,
        };
        let changing = term.loops();
        let is_reduced = |id: &LoopId| !self.target.depends_on(*id) && changing.contains(id);
        let loops: Vec<_> = free.iter().copied().filter(is_reduced).collect();
        (!loops.is_empty()).then_some(Accumulation { sign, term, loops })
    }
}

/// `>` if `test ? a : b` is the greater of `a` and `b`, and `<` if it is the lesser.
fn extremum(test: &Expr<Operand>, a: &Expr<Operand>, b: &Expr<Operand>) -> Option<&'static str> {
    let (greater, lesser) = match test.parts()? {
        (Operator::Infix(">" | ">="), [left, right]) => (left, right),
        (Operator::Infix("<" | "<="), [left, right]) => (right, left),
        _ => return None,
    };
    let is_max = (greater, lesser) == (a, b);
    (is_max || (lesser, greater) == (a, b)).then_some(if is_max { ">" } else { "<" })
}

impl<'a> Accumulation<'a> {
    /// The two factors of each term, if this is a contraction.
    pub fn factors(&self) -> Option<[&'a Expr<Operand>; 2]> {
        let (Operator::Infix("*"), [a, b]) = self.term.parts()? else { return None };
        let is_summed = |factor: &Expr<_>| factor.loops().iter().any(|id| self.loops.contains(id));
        (matches!(self.sign, "+" | "-") && is_summed(a) && is_summed(b)).then_some([a, b])
    }
}

/// Whether isl would take a word for a keyword, or for one of the counters that it makes up.
pub fn is_reserved(name: &str) -> bool {
    let keywords = "exists and or implies not infty infinity nan min max rat true false ceild \
                    floord mod ceil floor";
    keywords.split(' ').any(|keyword| keyword.eq_ignore_ascii_case(name))
        || is_generated_counter(name)
        || name.contains('$')
}

pub fn is_generated_counter(name: &str) -> bool {
    name.strip_prefix('c').is_some_and(|number| number.parse::<u32>().is_ok())
}

/// `x0`, `x1` and so on.
pub fn indices(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("x{index}")).collect()
}

impl Scop {
    fn term_name(&self, term: Term) -> String {
        match term {
            Term::Loop(id) => self.loops[id].clone(),
            Term::Parameter(id) => self.parameters[id].name.clone(),
        }
    }

    /// As in `name[i, j]`.
    pub fn tuple(&self, name: &str, loops: &[LoopId]) -> String {
        let indices: Vec<_> = loops.iter().map(|&id| self.loops[id].as_str()).collect();
        format!("{name}[{}]", indices.join(", "))
    }

    /// The instances of the statement at `index`.
    pub fn instance(&self, index: usize) -> String {
        self.tuple(&format!("S{index}"), &self.statements[index].loops)
    }

    /// As in `A[i, j + 1]`.
    pub fn element(&self, variable: VarId, subscripts: &[String]) -> String {
        let name = &self.variables[variable].name;
        // An expanded variable has the name of the one that it stands for.
        let is_shared = self.variables[variable].dims.len() != subscripts.len();
        match is_reserved(name) || is_shared {
            true => format!("{}_{variable}[{}]", name.replace('$', "_"), subscripts.join(", ")),
            false => format!("{name}[{}]", subscripts.join(", ")),
        }
    }

    /// `head`, wherever a condition holds.
    fn such_that(&self, head: &str, condition: &Condition) -> String {
        format!("{head} : {}", condition.text(&|term| self.term_name(term)))
    }

    /// `head`, for the instances of a statement that are executed.
    pub fn within(&self, index: usize, head: &str) -> String {
        self.such_that(head, &self.statements[index].domain)
    }

    /// The text of a set or a relation with these pieces.
    pub fn union(&self, pieces: impl IntoIterator<Item = String>) -> String {
        let parameters: Vec<_> = self.parameters.values().map(|it| it.name.as_str()).collect();
        let pieces: Vec<_> = pieces.into_iter().collect();
        format!("[{}] -> {{ {} }}", parameters.join(", "), pieces.join("; "))
    }

    pub fn parameter_values(&self) -> Polyhedron {
        Polyhedron::parse(&self.union([self.such_that("", &self.ranges)]))
    }

    /// The values of the parameters for which something wraps.
    pub fn wrapping(&self, Wrap { loops, instances, .. }: &Wrap) -> Polyhedron {
        Polyhedron::parse(&self.union([self.such_that(&self.tuple("", loops), instances)])).params()
    }

    pub fn domain(&self) -> Set {
        let piece = |index| self.within(index, &self.instance(index));
        Set::parse(&self.union((0..self.statements.len()).map(piece)))
    }

    /// Relates instances to the elements that they touch through the given accesses of theirs.
    pub fn relation<'a>(&self, accesses: impl IntoIterator<Item = (usize, &'a Access)>) -> Map {
        let with_domain = |(index, it): (usize, _)| (index, it, &self.statements[index].domain);
        self.relation_where(accesses.into_iter().map(with_domain))
    }

    /// The same, for only some instances of each.
    pub fn relation_where<'a, 'b>(
        &self,
        accesses: impl IntoIterator<Item = (usize, &'a Access, &'b Condition)>,
    ) -> Map {
        let piece = |(index, access, domain): (usize, &Access, &Condition)| {
            let subscripts = access.subscripts.iter().map(|it| it.text(&|it| self.term_name(it)));
            let element = self.element(access.variable, &subscripts.collect::<Vec<_>>());
            self.such_that(&format!("{} -> {element}", self.instance(index)), domain)
        };
        Map::parse(&self.union(accesses.into_iter().map(piece)))
    }

    /// Each target, with the index of its statement.
    pub fn writes(&self) -> impl Iterator<Item = (usize, &Access)> {
        self.statements.iter().map(|statement| &statement.target).enumerate()
    }

    pub fn is_written(&self, id: VarId) -> bool {
        self.writes().any(|(_, target)| target.variable == id)
    }

    /// Each read, with the index of its statement.
    pub fn reads(&self) -> impl Iterator<Item = (usize, &Access)> {
        let statements = self.statements.iter().enumerate();
        statements.flat_map(|(index, it)| it.value.reads().map(move |access| (index, access)))
    }

    /// Relates instances to the times at which the source runs them: each index follows the place
    /// of its loop among its siblings, and the statement's own place comes last.
    pub fn source_order(&self) -> Map {
        let depth = self.statements.iter().map(|it| it.loops.len()).max().unwrap_or(0);
        let piece = |(index, statement): (usize, &Statement)| {
            let mut time = vec![];
            for (level, &id) in statement.loops.iter().enumerate() {
                let first =
                    self.statements.iter().position(|it| it.shared_loops(statement) > level);
                time.extend([first.unwrap_or(index).to_string(), self.loops[id].clone()]);
            }
            time.push(index.to_string());
            time.resize(2 * depth + 1, "0".into());
            format!("{} -> [{}]", self.instance(index), time.join(", "))
        };
        Map::parse(&self.union(self.statements.iter().enumerate().map(piece)))
    }

    /// Relates the instances of two statements that agree in their first `level` loops and, if
    /// they share another, come in order in that.
    pub fn carried(&self, [from, to]: [usize; 2], level: usize) -> Map {
        let (source, sink) = (&self.statements[from], &self.statements[to]);
        let indices = |statement: &Statement, other: &str| {
            let name = |at| format!("{}{at}", if at < level { "x" } else { other });
            (0..statement.loops.len()).map(name).collect::<Vec<_>>().join(", ")
        };
        let order = match level < source.shared_loops(sink) {
            true => format!(": a{level} < b{level}"),
            false => String::new(),
        };
        let (source, sink) = (indices(source, "a"), indices(sink, "b"));
        Map::parse(&format!("{{ S{from}[{source}] -> S{to}[{sink}] {order} }}"))
    }
}
