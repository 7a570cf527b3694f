//! Looks at the operands or the results of a program's products, by making outputs of them.

use std::collections::BTreeMap;

use tensim_diag::Diagnostic;
use tensim_isa::num::{Format, to_f64};
use tensim_isa::{BinaryOp, Tensor, UnaryOp};

use super::editor::{edit, read, retarget, unbroadcast};
use super::form::float;
use super::site::Site;
use super::{Plan, Precision, Tensors};
use crate::array::{Expr, Func, Op, Program, Role};

/// A program with a further output for each operand: the largest magnitude of each of its
/// elements, over all the times that the product runs.
pub struct Peaks<'a> {
    pub program: Program,
    /// Each product, and the names of its two outputs.
    sites: Vec<(Site<'a>, [String; 2])>,
}

impl<'a> Peaks<'a> {
    pub fn of(source: &'a Program) -> Self {
        let mut sites = vec![];
        let program = edit(source, &mut |editor, statement| {
            if let Some(site) = Site::of(source, statement) {
                let names = [&site.product.a, &site.product.b].map(|operand| {
                    let (part, dtype) = (unbroadcast(operand), site.operands);
                    let peak = editor.declare((&part, "peak"), dtype, &part.shape, Role::Output);
                    let mut value = Expr::Apply(Func::Unary(UnaryOp::Abs), vec![read(&part)]);
                    if editor.depth() > 0 {
                        value = Expr::Apply(Func::Binary(BinaryOp::Max), vec![read(&peak), value]);
                    }
                    editor.assign(&peak, Op::Map(value), &statement.origin);
                    editor.arrays[peak.array].name.clone()
                });
                sites.push((site, names));
            }
            editor.emit(statement.clone());
            Ok(())
        });
        Self { program: program.expect("no product is refused"), sites }
    }

    /// Each product with its operands' peaks, from the outputs of a run.
    pub(super) fn read<'b>(
        &'b self,
        outputs: &'b Tensors,
    ) -> impl Iterator<Item = (Site<'a>, [&'b Tensor; 2])> {
        self.sites.iter().map(|(site, names)| (*site, names.each_ref().map(|name| &outputs[name])))
    }

    /// A warning for each product that `plan` gives a type too small for what the run showed.
    pub fn overflows(&self, outputs: &Tensors, plan: &Plan) -> Vec<Diagnostic> {
        let warning = |(site, peaks): (Site, [&Tensor; 2])| {
            let precision = site.effective(plan.precision_of(&site.array.name)).ok()??;
            let (what, value) = overflow(site, peaks.map(largest), precision)?;
            let low = precision.dtype();
            let limit = to_f64(Format::of(low)?.largest(), low);
            let message = format!(
                "`{}` overflows {low}: {what} {value:.3e}, and {low} ends at {limit:.3e}",
                site.statement.origin.name
            );
            Some(
                site.statement
                    .origin
                    .span
                    .into_iter()
                    .fold(Diagnostic::warning(message), Diagnostic::at),
            )
        };
        self.read(outputs).filter_map(warning).collect()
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
        let program = edit(source, &mut |editor, statement| {
            editor.emit(statement.clone());
            if let Some(site) = Site::of(source, statement) {
                let (dst, array) = (&statement.dst, site.array);
                let (_, copy) = copies.entry(dst.array).or_insert_with(|| {
                    (
                        site,
                        editor
                            .declare((dst, "seen"), array.dtype, &array.shape, Role::Output)
                            .array,
                    )
                });
                editor.assign(&retarget(dst, *copy), Op::Map(read(dst)), &statement.origin);
            }
            Ok(())
        });
        let program = program.expect("no product is refused");
        let named =
            copies.into_values().map(|(site, copy)| (site, program.arrays[copy].name.clone()));
        Self { arrays: named.collect(), program }
    }
}

pub(super) fn values(tensor: &Tensor) -> impl Iterator<Item = f64> + '_ {
    tensor.bits().map(|bits| to_f64(bits, tensor.dtype()))
}

/// The largest finite element. The others are no fault of a lower precision.
pub(super) fn largest(peaks: &Tensor) -> f64 {
    values(peaks).filter(|value| value.is_finite()).fold(0.0, f64::max)
}

/// What `precision` cannot hold, if the operands are as large as this.
pub(super) fn overflow(
    site: Site,
    [a, b]: [f64; 2],
    precision: Precision,
) -> Option<(&'static str, f64)> {
    let low = precision.dtype();
    let is_rounded = !site.product.fused && precision.terms() == 1;
    let values = [("its first operand reaches", a), ("its second operand reaches", b)].into_iter();
    let mut values = values.chain(is_rounded.then_some(("its products may reach", a * b)));
    values.find(|&(_, value)| !to_f64(float(value, low), low).is_finite())
}
