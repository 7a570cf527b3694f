//! Looks at the operands or the results of a program's products, by making outputs of them.

use std::collections::BTreeMap;

use tensim_isa::num::{Format, to_f64};
use tensim_isa::{BinaryOp, CompareOp, DType, Tensor, UnaryOp};

use super::editor::{converted, edit_sites, read, retarget, unbroadcast};
use super::form::float;
use super::site::Site;
use super::{Plan, Tensors};
use crate::array::{Expr, Func, Op, Program, Role};

/// A program with a further output for each operand: the largest magnitude of each of its
/// elements, over all the times that the product runs.
pub struct Peaks<'a> {
    pub program: Program,
    /// Each product, and the names of its two outputs.
    sites: Vec<(Site<'a>, [String; 2])>,
}

impl<'a> Peaks<'a> {
    /// `plan` is what the run will follow.
    pub fn of(source: &'a Program, plan: &Plan) -> Self {
        let mut sites = vec![];
        let program = edit_sites(source, |editor, site| {
            let names = [&site.product.a, &site.product.b].map(|operand| {
                let (part, stored) = (unbroadcast(operand), editor.dtype(operand));
                let dtype =
                    if stored.is_float() && stored.computes() { stored } else { DType::F32 };
                let peak = editor.declare((&part, "peak"), dtype, &part.shape, Role::Output);
                let peak = part.dense_in(peak.array);
                let mut value = Expr::Apply(
                    Func::Unary(UnaryOp::Abs),
                    vec![converted(read(&part), stored, dtype)],
                );
                if editor.depth() > 0 {
                    // What an overflow leaves on one trip must not hide its cause on another.
                    let most = match plan.formats_of(&site.array.name).precision {
                        Some(low) if !low.keeps_infinity() => float(f64::INFINITY, dtype),
                        _ => Format::of(dtype).map_or(0, Format::largest),
                    };
                    let bounds = vec![value.clone(), Expr::Literal(dtype, most)];
                    let counts = Expr::Apply(Func::Compare(CompareOp::Le), bounds);
                    let larger = Expr::Apply(Func::Binary(BinaryOp::Max), vec![read(&peak), value]);
                    value = Expr::Apply(Func::Select, vec![counts, larger, read(&peak)]);
                }
                editor.assign(&peak, Op::Map(value), &site.statement.origin);
                editor.arrays[peak.array].name.clone()
            });
            sites.push((site, names));
            editor.emit(site.statement.clone());
        });
        Self { program, sites }
    }

    /// Each product with its operands' peaks, from the outputs of a run.
    pub(super) fn read<'b>(
        &'b self,
        outputs: &'b Tensors,
    ) -> impl Iterator<Item = (Site<'a>, [&'b Tensor; 2])> {
        self.sites.iter().map(|(site, names)| (*site, names.each_ref().map(|name| &outputs[name])))
    }
}

/// A program with a further output for each array that products write: what they last wrote there.
pub(super) struct Results<'a> {
    pub program: Program,
    /// The first product that writes each array, and the name of the array's copy.
    pub arrays: Vec<(Site<'a>, String)>,
}

impl<'a> Results<'a> {
    pub fn of(source: &'a Program) -> Self {
        let mut copies = BTreeMap::new();
        let program = edit_sites(source, |editor, site| {
            let Site { statement, array, .. } = site;
            editor.emit(statement.clone());
            let dst = &statement.dst;
            let (_, copy) = copies.entry(dst.array).or_insert_with(|| {
                let copy = editor.declare((dst, "seen"), array.dtype, &array.shape, Role::Output);
                (site, copy.array)
            });
            editor.assign(&retarget(dst, *copy), Op::Map(read(dst)), &statement.origin);
        });
        let named =
            copies.into_values().map(|(site, copy)| (site, program.arrays[copy].name.clone()));
        Self { arrays: named.collect(), program }
    }
}

pub(super) fn values(tensor: &Tensor) -> impl Iterator<Item = f64> + '_ {
    tensor.bits().map(|bits| to_f64(bits, tensor.dtype()))
}
