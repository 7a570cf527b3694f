//! Names the products whose operands are too large for the types that a plan gives them.

use tensim_diag::Diagnostic;
use tensim_isa::Tensor;
use tensim_isa::num::{Format, to_f64};

use super::form::float;
use super::probe::{largest, values};
use super::site::Site;
use super::{Choice, Peaks, Plan, Precision, Tensors};
use crate::array::{Program, Role, View};

impl Peaks<'_> {
    /// An error for each product that overflowed, from the outputs of a run that followed `plan`.
    pub fn overflows(&self, outputs: &Tensors, plan: &Plan) -> Vec<Diagnostic> {
        let check = |(site, [a, b]): (Site, [&Tensor; 2])| {
            let (name, a) = (&site.array.name, largest(a));
            let choice = plan.products.get(name).filter(|choice| !choice.columns.is_empty());
            let [low, high] = by_promotion(site, b, choice);
            let promoted = || explain(site, [a, high], choice?.promote_to);
            explain(site, [a, low], plan.precision_of(name)).or_else(promoted)
        };
        self.read(outputs).filter_map(check).collect()
    }
}

/// An error for each product of `source` with a constant that overflows in `lowered`, which
/// [`apply`](super::apply) made of it.
pub fn overflowing_constants(source: &Program, lowered: &Program, plan: &Plan) -> Vec<Diagnostic> {
    // The terms are the arrays that were added. Scanning them is quick, and finds nothing as a rule.
    let mut terms = lowered.arrays.values().skip(source.arrays.len());
    if terms.all(|term| match &term.role {
        Role::Constant(Some(data)) => tensim_isa::num::all_finite(data, term.dtype),
        _ => true,
    }) {
        return vec![];
    }
    let peak = |view: &View| {
        let array = &source.arrays[view.array];
        let Role::Constant(Some(data)) = &array.role else { return 0.0 };
        Tensor::new(array.dtype, array.shape.to_vec(), data.clone()).map_or(0.0, |it| largest(&it))
    };
    let check = |site: Site| {
        let peaks = [&site.product.a, &site.product.b].map(peak);
        explain(site, peaks, plan.precision_of(&site.array.name))
    };
    Site::all(source).filter_map(check).collect()
}

/// The largest finite weight outside the columns that `choice` promotes, and the largest in them.
fn by_promotion(site: Site, weights: &Tensor, choice: Option<&Choice>) -> [f64; 2] {
    let Some((choice, axes)) = choice.zip(site.column_axes()) else {
        return [largest(weights), 0.0];
    };
    let shape = &weights.shape()[axes.weights..];
    let (columns, pitch) = (shape[0], shape[1..].iter().product::<u64>());
    let is_promoted: Vec<_> =
        (0..columns).map(|column| columns > 1 && choice.columns.contains(&column)).collect();
    let mut peaks = [0.0; 2];
    for (index, value) in (0..).zip(values(weights)).filter(|(_, value)| value.is_finite()) {
        let peak = &mut peaks[usize::from(is_promoted[(index / pitch % columns) as usize])];
        *peak = value.max(*peak);
    }
    peaks
}

fn explain(site: Site, peaks: [f64; 2], asked: Option<Precision>) -> Option<Diagnostic> {
    let precision = site.effective(asked).ok()??;
    let ((what, value), low) = (overflow(site, peaks, precision)?, precision.dtype());
    let limit = to_f64(Format::of(low)?.largest(), low);
    let problem = format!("overflows {low}: {what} {value:.3e}, and {low} ends at {limit:.3e}");
    Some(
        site.error(&problem)
            .help("give it a precision with a wider range; `tensim tune` finds one"),
    )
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
