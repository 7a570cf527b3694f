//! One statement, over all its loops that are not sequential: a product, a reduction or a map.
//!
//! Sums keep C's order, because the IR adds in ascending order along the axes, and these are the
//! loops in the order in which they nest.

use tensim_isa::{DType, Descriptor, Memory, ReduceOp, UnaryOp};

use super::value::{Site, dtype};
use super::{Built, Raiser};
use crate::array::{Accumulate, Origin, Value};
use crate::front::c::affine::LoopId;
use crate::front::c::expr::Expr;
use crate::front::c::scop::{Accumulation, Operand, Statement};

/// The loops that the axes of a statement's value stand for, and that value.
type Raised = (Vec<LoopId>, Value);

/// The loops of a batch of matrices: those of the batch, of the rows and of the columns.
type Groups<'a> = [&'a [LoopId]; 3];

impl Raiser<'_> {
    pub(super) fn set_origin(&mut self, statement: &Statement) {
        let name = self.scop.variables[statement.target.variable].name.as_str().into();
        self.builder.set_origin(Origin { name, span: Some(statement.span) });
    }

    /// Raises a statement, unless one more of its loops must first become sequential. It
    /// `is_parallel` if no instance needs what another has written.
    pub(super) fn statement(&mut self, statement: &Statement, is_parallel: bool) -> Built<bool> {
        self.set_origin(statement);
        let free: Vec<_> = without(&statement.loops, &self.open);
        let site = Site { statement, axes: &free };
        let (axes, value) = match self.reduction(site)? {
            Some(sum) => match sum.factors() {
                Some(factors) if sum.term.ty.is_integer() == statement.value.ty.is_integer() => {
                    self.product(site, &sum, factors)?
                }
                _ => self.reduce(site, &sum)?,
            },
            None if is_parallel => {
                let to = self.scop.variables[statement.target.variable].element();
                let value = self.converted(&statement.value, to, site)?;
                (free, value)
            }
            None => return Ok(false),
        };
        let (site, variable) = (Site { statement, axes: &axes }, statement.target.variable);
        let is_whole = site.shape().iter().product::<u64>() == self.current[&variable].elements();
        self.make_writable(variable, !is_whole)?;
        let target = self.element(&statement.target, site)?;
        self.builder.assign(&target, value).map(|()| true)
    }

    /// What a statement accumulates, if each element of its target has a sum to itself.
    fn reduction<'s>(&self, site: Site<'s>) -> Built<Option<Accumulation<'s>>> {
        let Site { statement, axes: free } = site;
        let Some(sum) = statement.accumulation(free) else { return Ok(None) };
        let site = Site { statement, axes: &without(free, &sum.loops) };
        let target = self.element(&statement.target, site)?;
        let is_distinct = target.view().is_none_or(|view| {
            let dense = Descriptor::dense(Memory::Dram, 0, DType::U8, &view.shape);
            !Descriptor { strides: view.strides.clone(), ..dense }.overlaps_itself()
        });
        let is_apart = sum.term.reads().all(|read| read.variable != statement.target.variable);
        Ok((is_distinct && is_apart && *target.shape() == site.shape()).then_some(sum))
    }

    /// A batch of matrix products.
    fn product(
        &mut self,
        Site { statement, axes: free }: Site,
        sum: &Accumulation,
        [mut a, mut b]: [&Expr<Operand>; 2],
    ) -> Built<Raised> {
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
        let batch = without(&without(&kept, &rows), &columns);

        let mut left = self.factor(a, sum, statement, [&batch, &rows, &sum.loops])?;
        let right = self.factor(b, sum, statement, [&batch, &sum.loops, &columns])?;
        if sum.sign == "-" {
            left = self.builder.unary(UnaryOp::Neg, left)?;
        }
        let groups = [&batch[..], &rows, &columns];
        let site = Site { statement, axes: &groups.concat() };
        let before = self.element(&statement.target, site)?;
        let init = Some(self.matrices(before, statement, groups)?);
        let dtype = Some(dtype(statement.value.ty)?);
        let sums = Accumulate { dtype, init, unfused: true, ..Accumulate::default() };
        let product = self.builder.matmul(left, right, sums)?;
        Ok((site.axes.to_vec(), self.builder.reshape(product, &site.shape())?))
    }

    fn factor(
        &mut self,
        factor: &Expr<Operand>,
        sum: &Accumulation,
        statement: &Statement,
        groups: Groups,
    ) -> Built<Value> {
        // The matrix unit widens integers itself, and takes narrow ones faster.
        let stays_narrow = sum.term.ty.is_integer() && sum.sign == "+";
        let ty = if stays_narrow { factor.ty } else { sum.term.ty };
        let value = self.converted(factor, ty, Site { statement, axes: &groups.concat() })?;
        self.matrices(value, statement, groups)
    }

    /// Merges the axes of a value into its batch axes, rows and columns.
    fn matrices(&mut self, value: Value, statement: &Statement, groups: Groups) -> Built<Value> {
        let [batch, rows, columns] = groups.map(|axes| Site { statement, axes }.shape());
        let full = self.builder.broadcast(value, &[&batch[..], &rows, &columns].concat())?;
        let matrix = [rows, columns].map(|lens| lens.iter().product());
        self.builder.reshape(full, &[&batch[..], &matrix].concat())
    }

    fn reduce(&mut self, site: Site, sum: &Accumulation) -> Built<Raised> {
        let Site { statement, axes: free } = site;
        let mut terms = self.converted(sum.term, statement.value.ty, site)?;
        if sum.sign == "-" {
            terms = self.builder.unary(UnaryOp::Neg, terms)?;
        }
        let terms = self.builder.broadcast(terms, &site.shape())?;
        let before = self.element(&statement.target, site)?;
        let op = if sum.sign == "*" { ReduceOp::Prod } else { ReduceOp::Sum };
        let total = self.builder.reduce_onto(op, terms, before)?;
        let axes = without(free, &sum.loops);
        let total = self.builder.reshape(total, &Site { statement, axes: &axes }.shape())?;
        Ok((axes, total))
    }
}

fn without(loops: &[LoopId], others: &[LoopId]) -> Vec<LoopId> {
    loops.iter().copied().filter(|id| !others.contains(id)).collect()
}
