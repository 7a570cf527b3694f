//! Names the products whose operands are too large for the types that a plan gives them.

use tensim_diag::Diagnostic;
use tensim_isa::num::{Format, to_f64};
use tensim_isa::{Arithmetic, Tensor};

use super::form::float;
use super::probe::values;
use super::site::Site;
use super::{Choice, Formats, Peaks, Plan, Precision, Tensors, with_plain_products};
use crate::array::{Program, Role, View};

/// The largest finite magnitude in an operand, and whether it holds an infinity too.
#[derive(Clone, Copy, Default)]
pub(super) struct Peak {
    finite: f64,
    is_infinite: bool,
}

impl Peak {
    pub fn of(operand: &Tensor) -> Self {
        values(operand).fold(Self::default(), Self::with)
    }

    fn with(self, value: f64) -> Self {
        match value.is_infinite() {
            true => Self { is_infinite: true, ..self },
            false => Self { finite: self.finite.max(value.abs()), ..self },
        }
    }
}

impl Peaks<'_> {
    /// An error for each product that overflowed, from the outputs of a run that followed `plan`.
    pub fn overflows(&self, outputs: &Tensors, plan: &Plan) -> Vec<Diagnostic> {
        let check = |(site, [a, b]): (Site, [&Tensor; 2])| {
            let (name, a) = (&site.array.name, Peak::of(a));
            let choice = plan.products.get(name).filter(|choice| !choice.columns.is_empty());
            let [low, high] = by_promotion(site, b, choice);
            let promoted = || explain(site, [a, high], choice?.promote_to.into());
            explain(site, [a, low], plan.formats_of(name)).or_else(promoted)
        };
        self.read(outputs).filter_map(check).collect()
    }
}

/// An error for each product of `source` with a constant that overflows in `lowered`, which
/// [`apply`](super::apply) made of it.
pub fn overflowing_constants(source: &Program, lowered: &Program, plan: &Plan) -> Vec<Diagnostic> {
    // The terms are the arrays that were added. Scanning them is quick, and finds nothing as a rule.
    let mut terms = lowered.arrays.values().skip(source.arrays.len());
    // Scaled weights hide an overflow of the type that they stand for, which only f16 makes likely.
    let all = || plan.products.values().map(Choice::formats).chain([plan.formats]);
    let may_hide = all().any(|it| it.precision == Some(Precision::F16) && it.weights.is_some());
    if !may_hide
        && terms.all(|term| match &term.role {
            Role::Constant(Some(data)) => tensim_isa::num::all_finite(data, term.dtype),
            _ => true,
        })
    {
        return vec![];
    }
    let Ok(source) = &with_plain_products(source) else { return vec![] };
    let peak = |view: &View| {
        let array = &source.arrays[view.array];
        let Role::Constant(Some(data)) = &array.role else { return None };
        Tensor::new(array.dtype, array.shape.to_vec(), data.clone()).as_ref().map(Peak::of)
    };
    let check = |site: Site| {
        let peaks = [&site.product.a, &site.product.b].map(|it| peak(it).unwrap_or_default());
        explain(site, peaks, plan.formats_of(&site.array.name))
    };
    Site::all(source).filter_map(check).collect()
}

/// The peak of the weights outside the columns that `choice` promotes, and of those in them.
fn by_promotion(site: Site, weights: &Tensor, choice: Option<&Choice>) -> [Peak; 2] {
    let Some((choice, axes)) = choice.zip(site.column_axes()) else {
        return [Peak::of(weights), Peak::default()];
    };
    let shape = &weights.shape()[axes.weights..];
    let (columns, pitch) = (shape[0], shape[1..].iter().product::<u64>());
    let is_promoted: Vec<_> =
        (0..columns).map(|column| columns > 1 && choice.columns.contains(&column)).collect();
    let mut peaks = [Peak::default(); 2];
    for (index, value) in (0..).zip(values(weights)) {
        let peak = &mut peaks[usize::from(is_promoted[(index / pitch % columns) as usize])];
        *peak = peak.with(value);
    }
    peaks
}

fn explain(site: Site, peaks: [Peak; 2], asked: Formats) -> Option<Diagnostic> {
    let formats = site.effective(asked).ok()?;
    let mut roundings = roundings(site, peaks, formats);
    roundings.find_map(|(precision, peaks)| explain_in(site, peaks, precision))
}

/// Each type without scales that effective formats round to, and the peaks that it must then hold.
fn roundings(
    site: Site,
    peaks: [Peak; 2],
    formats: Formats,
) -> impl Iterator<Item = (Precision, [Peak; 2])> {
    let plain =
        [formats.precision, formats.weights].into_iter().flatten().filter(|it| !it.is_scaled());
    plain.map(move |precision| {
        let holds = |factor: usize| match site.precision_of(factor, formats) {
            Some(own) if own.is_scaled() => formats.ratios(site.operands) == precision.dtype(),
            own => own == Some(precision),
        };
        (
            precision,
            [0, 1].map(|factor| if holds(factor) { peaks[factor] } else { Peak::default() }),
        )
    })
}

/// Whether operands as large as this overflow effective formats.
pub(super) fn overflows(site: Site, peaks: [Peak; 2], formats: Formats) -> bool {
    roundings(site, peaks, formats)
        .any(|(precision, peaks)| overflow(site, peaks, precision).is_some())
}

fn explain_in(site: Site, peaks: [Peak; 2], precision: Precision) -> Option<Diagnostic> {
    let (low, name) = (precision.dtype(), precision.name());
    let limit = to_f64(Format::of(low)?.largest(), low);
    let problem = match overflow(site, peaks, precision) {
        Some((what, value)) => {
            format!("overflows {low}: {what} {value:.3e}, and {low} ends at {limit:.3e}")
        }
        None if peaks.iter().any(|peak| peak.is_infinite) && !precision.keeps_infinity() => {
            format!("overflows {name}: an operand is infinite, and {name} has no infinity")
        }
        None => return None,
    };
    let help = "give it a precision with a wider range; `tensim tune` finds one";
    Some(site.error(&problem).help(help))
}

/// What `precision` cannot hold, if the operands are as large as this.
fn overflow(site: Site, peaks: [Peak; 2], precision: Precision) -> Option<(&'static str, f64)> {
    let [a, b] = peaks.map(|peak| peak.finite);
    let low = precision.dtype();
    let is_rounded = site.product.arithmetic == Arithmetic::Unfused && precision.terms() == 1;
    let values = [("its first operand reaches", a), ("its second operand reaches", b)].into_iter();
    let mut values = values.chain(is_rounded.then_some(("its products may reach", a * b)));
    values.find(|&(_, value)| !to_f64(float(value, low), low).is_finite())
}
