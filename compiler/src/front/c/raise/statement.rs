//! One statement, over all its loops that are not sequential: a product, a reduction or a map.
//!
//! Sums keep C's order, because the IR adds in ascending order along the axes, and these are the
//! loops in the order in which they nest.

use tensim_isa::{ReduceOp, UnaryOp};

use super::value::{Site, dtype};
use super::{Built, Raiser, refuse};
use crate::array::{Accumulate, Origin, Value};
use crate::front::c::Result;
use crate::front::c::affine::LoopId;
use crate::front::c::expr::Expr;
use crate::front::c::scop::{Accumulation, Operand, Statement};

/// The loops that the axes of a statement's value stand for, and that value.
type Raised = (Vec<LoopId>, Value);

/// The loops of a batch of matrices: those of the batch, of the rows and of the columns.
type Groups<'a> = [&'a [LoopId]; 3];

impl<'a> Raiser<'a> {
    pub(super) fn set_origin(&mut self, statement: &Statement) {
        let name = self.scop.variables[statement.target.variable].name.as_str().into();
        self.builder.set_origin(Origin { name, span: Some(statement.span) });
    }

    /// Raises a statement, unless one more of its loops must first become sequential. It
    /// `is_parallel` if no instance needs what another has written.
    pub(super) fn statement(&mut self, index: usize, is_parallel: bool) -> Result<bool> {
        let (statement, domain) = (&self.scop.statements[index], &self.domains[index]);
        let free = statement.loops.iter().filter(|&&id| !self.is_open(statement.level(id)));
        let free: Vec<_> = free.copied().collect();
        let sum = self.reduction(index, &free)?;
        if sum.is_none() && !(is_parallel && self.writes_apart(index, &free)) {
            return Ok(false);
        }
        self.set_origin(statement);
        let raised = self.each_rectangle(index, |this, rectangle| {
            this.assign(Site { statement, domain, rectangle, axes: &free }, sum.as_ref())
        });
        raised.map(|()| true).map_err(|error| refuse(self.scop, statement, error))
    }

    fn assign(&mut self, site: Site, sum: Option<&Accumulation>) -> Built<()> {
        let (statement, variable) = (site.statement, site.statement.target.variable);
        let (axes, value) = match sum {
            Some(sum) => match factors(statement, sum) {
                Some(factors) => self.product(site, sum, factors)?,
                None => self.reduce(site, sum)?,
            },
            None => {
                let to = self.scop.variables[variable].element();
                (site.axes.to_vec(), self.converted(&statement.value, to, site)?)
            }
        };
        let site = site.along(&axes);
        let elements = self.shape(site).into_iter().fold(1, u64::saturating_mul);
        self.make_writable(variable, elements != self.current[&variable].elements())?;
        let target = self.element(&statement.target, site)?;
        self.builder.assign(&target, value)
    }

    /// What a statement accumulates over its `free` loops, if each element of its target has a sum to
    /// itself, which no term reads.
    fn reduction(&self, index: usize, free: &[LoopId]) -> Result<Option<Accumulation<'a>>> {
        let (statement, domain) = (&self.scop.statements[index], &self.domains[index]);
        let Some(sum) = statement.accumulation(free) else { return Ok(None) };
        // A product sums along one axis, and an axis whose length varies cannot be merged with another.
        let is_mergeable = factors(statement, &sum).is_none()
            || sum.loops.len() == 1
            || sum.loops.iter().all(|&id| domain.has_fixed_length(statement.level(id)));
        let is_sum = is_mergeable
            && self.writes_apart(index, &without(free, &sum.loops))
            && !self.feeds_itself(index, sum.term)?;
        Ok(is_sum.then_some(sum))
    }

    /// Whether each point of `axes` has an element of the target to itself, by the machine's test.
    fn writes_apart(&self, index: usize, axes: &[LoopId]) -> bool {
        let (statement, domain) = (&self.scop.statements[index], &self.domains[index]);
        let Ok(position) = self.position(statement, domain, &statement.target) else { return true };
        let levels = axes.iter().map(|&id| statement.level(id)).filter(|&it| domain.trips(it) > 1);
        let mut dims: Vec<_> =
            levels.map(|it| (position.step(it).unsigned_abs(), domain.trips(it) - 1)).collect();
        dims.sort_unstable();
        let reach = dims.into_iter().try_fold(0, |reach: u64, (stride, last)| {
            (stride > reach).then(|| reach.saturating_add(stride.saturating_mul(last)))
        });
        reach.is_some()
    }

    /// Whether `term` reads what its own statement has written on the same trip of the open loops.
    /// In `x[i] -= l[i][j] * x[j]` for `j < i`, it does so only until `i` is open.
    fn feeds_itself(&self, index: usize, term: &Expr<Operand>) -> Result<bool> {
        let (scop, statement) = (self.scop, &self.scop.statements[index]);
        let reads = term.reads().filter(|read| read.variable == statement.target.variable);
        let reads: Vec<_> = reads.map(|read| (index, read)).collect();
        if reads.is_empty() {
            return Ok(false);
        }
        let writes = scop.relation([(index, &statement.target)]);
        let pairs = writes.apply_range(scop.relation(reads).reverse());
        for level in (0..statement.loops.len()).filter(|&level| !self.is_open(level)) {
            if pairs.meets(scop.carried([index; 2], level))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A batch of matrix products.
    fn product(
        &mut self,
        site: Site,
        sum: &Accumulation,
        [mut a, mut b]: [&Expr<Operand>; 2],
    ) -> Built<Raised> {
        let Site { statement, axes: free, .. } = site;
        // The axes go in the target's order, and its rows come from the left factor.
        let subscripts = statement.target.subscripts.iter().flat_map(|it| it.loops());
        let order: Vec<_> = subscripts.collect();
        let mut kept = without(free, &sum.loops);
        kept.sort_by_key(|id| order.iter().position(|other| other == id));
        let first_own = |a: &Expr<Operand>, b: &Expr<Operand>| {
            let own = without(&a.loops(), &b.loops());
            kept.iter().position(|id| own.contains(id)).unwrap_or(usize::MAX)
        };
        if first_own(b, a) < first_own(a, b) {
            std::mem::swap(&mut a, &mut b);
        }
        let rows = without(&kept, &b.loops());
        let columns = without(&without(&kept, &rows), &a.loops());
        let [rows, columns] = [rows, columns].map(|side| mergeable(site, side));
        let batch = without(&without(&kept, &rows), &columns);

        let mut left = self.factor(a, sum, site, [&batch, &rows, &sum.loops])?;
        let right = self.factor(b, sum, site, [&batch, &sum.loops, &columns])?;
        if sum.sign == "-" {
            left = self.builder.unary(UnaryOp::Neg, left)?;
        }
        let groups = [&batch[..], &rows, &columns];
        let axes = groups.concat();
        let before = self.element(&statement.target, site.along(&axes))?;
        let init = Some(self.matrices(before, site, groups)?);
        let dtype = Some(dtype(statement.value.ty)?);
        let sums = Accumulate { dtype, init, unfused: true, ..Accumulate::default() };
        let product = self.builder.matmul(left, right, sums)?;
        let product = self.builder.reshape(product, &self.shape(site.along(&axes)))?;
        Ok((axes, product))
    }

    fn factor(
        &mut self,
        factor: &Expr<Operand>,
        sum: &Accumulation,
        site: Site,
        groups: Groups,
    ) -> Built<Value> {
        // The matrix unit widens integers itself, and takes narrow ones faster.
        let stays_narrow = sum.term.ty.is_integer() && sum.sign == "+";
        let ty = if stays_narrow { factor.ty } else { sum.term.ty };
        let value = self.converted(factor, ty, site.along(&groups.concat()))?;
        self.matrices(value, site, groups)
    }

    /// Merges the axes of a value into its batch axes, rows and columns.
    fn matrices(&mut self, value: Value, site: Site, groups: Groups) -> Built<Value> {
        let full = self.filled(value, site.along(&groups.concat()))?;
        let [batch, rows, columns] = groups.map(|axes| self.shape(site.along(axes)));
        let matrix = [rows, columns].map(|lens| lens.iter().product());
        self.builder.reshape(full, &[&batch[..], &matrix].concat())
    }

    fn reduce(&mut self, site: Site, sum: &Accumulation) -> Built<Raised> {
        let Site { statement, axes: free, .. } = site;
        let mut terms = self.converted(sum.term, statement.value.ty, site)?;
        if sum.sign == "-" {
            terms = self.builder.unary(UnaryOp::Neg, terms)?;
        }
        let terms = self.filled(terms, site)?;
        let before = self.element(&statement.target, site)?;
        let op = match sum.sign {
            "*" => ReduceOp::Prod,
            ">" => ReduceOp::Max,
            "<" => ReduceOp::Min,
            _ => ReduceOp::Sum,
        };
        let total = self.builder.reduce_onto(op, terms, before)?;
        let axes = without(free, &sum.loops);
        let total = self.builder.reshape(total, &self.shape(site.along(&axes)))?;
        Ok((axes, total))
    }

    fn shape(&self, site: Site) -> Vec<u64> {
        self.builder.extents(&site.lens()).0
    }

    /// A value, repeated along the axes on which it does not depend.
    fn filled(&mut self, value: Value, site: Site) -> Built<Value> {
        let (shape, lengths) = self.builder.extents(&site.lens());
        self.builder.stretch(value, &shape, &lengths)
    }
}

/// The two factors of each term, if the matrix unit can make the sum.
fn factors<'s>(statement: &Statement, sum: &Accumulation<'s>) -> Option<[&'s Expr<Operand>; 2]> {
    sum.factors().filter(|_| sum.term.ty.is_integer() == statement.value.ty.is_integer())
}

/// Those of some loops that can be merged into one side of a matrix. The rest join the batch.
fn mergeable(site: Site, mut side: Vec<LoopId>) -> Vec<LoopId> {
    if side.len() > 1 {
        side.retain(|&id| site.len(id).fixed().is_some());
    }
    side
}

fn without(loops: &[LoopId], others: &[LoopId]) -> Vec<LoopId> {
    loops.iter().copied().filter(|id| !others.contains(id)).collect()
}
