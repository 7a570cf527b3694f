//! Mixed precision: a sum of products multiplies in a low type, and adds as before.
//!
//! Each factor is rounded once, and so is each product, as on the accelerator. A factor that is
//! used many times is converted ahead of its loops, by an extension node of the schedule tree,
//! into an array that holds only the part referred to.

use tensim_diag::Diagnostic;

use super::print::tight;
use super::{Body, Emitter, schedule};
use crate::front::c::Result;
use crate::front::c::affine::{Affine, Condition, LoopId, Term};
use crate::front::c::ast::{Type, Variable};
use crate::front::c::expr::Expr;
use crate::front::c::isl::{Bound, Generator, Map, Members, Polyhedron};
use crate::front::c::scop::{Access, Operand, Parameter, Statement};
use crate::precision::{Formats, Plan, Precision};

/// The indices that a loop takes anywhere in a statement's domain, as C.
pub struct Extent {
    pub first: String,
    pub last: String,
    pub count: String,
}

impl Emitter {
    pub(super) fn mix(&mut self, plan: &Plan) -> Result<()> {
        for index in 0..self.scop.statements.len() {
            let statement = self.scop.statements[index].clone();
            let Some(sum) = statement.accumulation(&statement.loops) else { continue };
            let Some(factors) = sum.factors().filter(|_| !sum.term.ty.is_integer()) else {
                continue;
            };
            let name = self.scop.variables[statement.target.variable].name.clone();
            let lowers = |it: &Precision| sum.term.ty.dtype.is_none_or(|dtype| it.lowers(dtype));
            if let Some(core) = plan.formats.arithmetic {
                let error = Diagnostic::error(format!("`--emit c` cannot add as {core} does"));
                return Err(error.at(statement.span).help("`--emit cuda` and `tensim run` can"));
            }
            let Formats { precision, weights: None, sparsity: None, .. } = plan.formats_of(&name)
            else {
                let error = Diagnostic::error("`--emit c` neither narrows nor prunes weights");
                return Err(error.at(statement.span).help("those formats are for the accelerator"));
            };
            let precision = precision.filter(lowers);
            *self.products.entry(name.clone()).or_default() |= precision.is_some();
            let choice = plan.products.get(&name).cloned().unwrap_or_default();
            if !choice.columns.is_empty() {
                let error = Diagnostic::error(format!("the plan promotes columns of `{name}`"));
                return Err(error.at(statement.span).help("`--emit c` promotes only points"));
            }
            let Some(low) = precision.map(low_type).transpose()? else { continue };
            if self.instances(index).is_empty()? {
                continue;
            }
            if !choice.points.is_empty() {
                self.promote(index, &sum, &choice.points)?;
            }
            let [a, b] = factors.map(|factor| self.lower(index, factor, sum.term.ty, low));
            let mut product = Expr::binary("*", a?, b?);
            if low == Type::HALF {
                // gcc keeps `_Float16` arithmetic in `float` until it is cast.
                product = Expr { ty: Type::FLOAT, ..product }.cast(low);
            }
            let before = Expr::leaf(statement.value.ty, Operand::Element(statement.target.clone()));
            let value = Expr::binary(sum.sign, before, product);
            let mixed = Body::Assign(Statement { value, ..statement.clone() });
            self.bodies.insert(format!("S{index}"), mixed);
        }
        Ok(())
    }

    /// A factor of the statement at `index`, in the low type.
    fn lower(
        &mut self,
        index: usize,
        factor: &Expr<Operand>,
        high: Type,
        low: Type,
    ) -> Result<Expr<Operand>> {
        let statement = self.scop.statements[index].clone();
        let value = match factor.ty.is_integer() {
            true => factor.clone().cast(high).cast(low),
            false => factor.clone().cast(low),
        };
        let loops = factor.loops();
        let (nest, members) = schedule::nest_of(&self.scop, self.tree.clone(), index)?;
        let is_steady = members.iter().all(|&member| {
            let written = self.scop.statements[member].target.variable;
            factor.reads().all(|read| read.variable != written)
        });
        // A copy of `x[i + k]` for each `i` and `k` would be far larger than `x`.
        let largest = factor.reads().max_by_key(|read| read.subscripts.len());
        let largest = largest.filter(|read| loops.len() <= read.subscripts.len());
        let is_reused = loops.len() < statement.loops.len() && factor.ty != low;
        let Some(largest) = largest.filter(|_| is_steady && is_reused) else { return Ok(value) };

        let name = format!("low_{}", self.scop.variables[largest.variable].name.replace('$', "_"));
        let name = self.scop.names.fresh(&name);
        let target = self.allocate(&name, low, index, &loops)?;
        let instance = self.scop.tuple(&name, &loops);
        let order = format!("{{ {instance} -> {} }}", self.scop.tuple("", &loops));
        let graft = schedule::extension(&self.scop, index, &instance).child(0);
        let graft = graft.insert_partial_schedule(Members::from_union_map(Map::parse(&order)));
        self.tree = nest.graft_before(graft.parent()).root();
        let read = Expr::leaf(low, Operand::Element(target.clone()));
        let conversion = Statement { loops, domain: Condition::TRUE, target, value, ..statement };
        self.bodies.insert(name, Body::Assign(conversion));
        Ok(read)
    }

    /// Makes an array with an axis for each of some loops of a statement, and returns its element.
    fn allocate(&mut self, name: &str, ty: Type, index: usize, loops: &[LoopId]) -> Result<Access> {
        let (mut sizes, mut subscripts) = (vec![], vec![]);
        for &id in loops {
            let Extent { first, count, .. } = self.extent(index, id)?;
            sizes.push(match count.parse::<u64>() {
                Ok(_) => format!("[{count}]"),
                Err(_) => format!("[tensim_max(1, {count})]"),
            });
            let mut subscript = Affine::from(Term::Loop(id));
            if first != "0" {
                let origin = Parameter { name: self.scop.names.fresh("first"), text: tight(first) };
                subscript.terms.insert(Term::Parameter(self.scop.parameters.push(origin)), -1);
            }
            subscripts.push(subscript);
        }
        self.allocate_text(name, ty.name, &sizes);
        let variable = self.scop.variables.push(Variable::temporary(name.into(), ty));
        Ok(Access { variable, subscripts })
    }

    /// Gives an array heap memory for as long as the region runs. Each size is in its brackets.
    pub(super) fn allocate_text(&mut self, name: &str, ty: &str, sizes: &[String]) {
        let pointer = match &sizes[1..] {
            [] => format!("*{name}"),
            inner => format!("(*{name}){}", inner.concat()),
        };
        let bytes = format!("sizeof({ty}{})", sizes.concat());
        self.prologue.push(format!("{ty} {pointer} = __builtin_malloc({bytes});"));
        self.prologue.push(format!("if (!{name}) __builtin_abort();"));
        self.epilogue.push(format!("__builtin_free({name});"));
    }

    fn instances(&self, index: usize) -> Polyhedron {
        Polyhedron::parse(&self.scop.union([self.scop.within(index, &self.scop.instance(index))]))
    }

    /// For parameters that leave the domain empty, the result means nothing.
    pub(super) fn extent(&self, index: usize, id: LoopId) -> Result<Extent> {
        let instances = self.instances(index);
        let dimension = self.scop.statements[index].loops.iter().position(|other| *other == id);
        let dimension = dimension.expect("the statement lies in the loop");
        let generator = Generator::from_context(instances.clone().params());
        let text =
            |bound| Result::<_>::Ok(self.renamed(&generator.expr_from_pw_aff(bound).to_C_str()?));
        let (first, last) = (instances.clone().dim_min(dimension), instances.dim_max(dimension));
        let count =
            last.clone().sub(first.clone()).add(Bound::parse(&self.scop.union(["[(1)]".into()])));
        Ok(Extent { first: text(first)?, last: text(last)?, count: text(count)? })
    }
}

fn low_type(precision: Precision) -> Result<Type> {
    match precision {
        Precision::F32 => Ok(Type::FLOAT),
        Precision::F16 => Ok(Type::HALF),
        _ => Err(Diagnostic::error(format!("C has no type that multiplies in {precision}"))
            .help("`--emit c` takes f32 and f16; the accelerator takes every precision")),
    }
}
