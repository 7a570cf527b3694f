//! Algorithm 1 of He and others (2024): finds the elements of each product's result whose error
//! most often passes a threshold. The record is cleared once, not on every trial.

use tensim_diag::Diagnostic;
use tensim_isa::DType;

use super::error::differences;
use super::{Bench, HeatMap, PointsReport, ProductPoints, Sample, live};
use crate::array::Program;
use crate::array::block::blocks;
use crate::precision::probe::Results;
use crate::precision::site::Site;
use crate::precision::{Choice, Formats, Plan, Precision, apply};

/// The most trials on held-out inputs.
const HELD_OUT_TRIALS: u32 = 10;
/// The most elements that are watched in one array.
const MAX_ELEMENTS: u64 = 1 << 28;

#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    /// The default is `f32` for products of `f64`, and `f16` for others.
    pub precision: Option<Precision>,
    pub trials: u32,
    /// An absolute error above this is recorded.
    pub error: f64,
    /// An element that is recorded more often than this is a point.
    pub record: u32,
}

/// What the trials have shown of one array.
struct Watched<'a> {
    site: Site<'a>,
    precision: Precision,
    /// The output that copies it.
    copy: &'a str,
    record: Vec<u32>,
    /// On held-out inputs: first of the elements that are not points, and then of the points.
    hits: [u64; 2],
    errors: [f64; 2],
}

pub fn by_points<B: Bench>(
    program: &Program,
    thresholds: Thresholds,
    bench: &B,
) -> Result<(Plan, PointsReport), B::Error> {
    let [_, program] = &live(program, bench)?;
    let results = Results::of(program);
    let mut watched = watch(&results, thresholds.precision).map_err(|why| bench.error(why))?;
    let basic =
        watched.iter().map(|it| (it.site.array.name.clone(), Formats::from(it.precision).into()));
    let basic = Plan { formats: Formats::default(), products: basic.collect() };
    let mixed = apply(&results.program, &basic).map_err(|why| bench.error(why))?;
    let (exact, mixed) = (bench.build(&results.program)?, bench.build(&mixed)?);

    let held_out_trials = thresholds.trials.min(HELD_OUT_TRIALS);
    let tuning = (0..thresholds.trials.into()).map(Sample::Tuning);
    for sample in tuning.chain((0..held_out_trials.into()).map(Sample::HeldOut)) {
        let (exact, mixed) =
            (bench.run(&exact, sample)?.outputs, bench.run(&mixed, sample)?.outputs);
        for each in &mut watched {
            each.see(differences(&mixed[each.copy], &exact[each.copy]), sample, thresholds);
        }
    }

    let choice = |it: &Watched| (it.site.array.name.clone(), it.choice(thresholds.record));
    let plan = Plan { formats: Formats::default(), products: watched.iter().map(choice).collect() };
    let products =
        watched.iter().map(|it| it.report(program, bench.arguments(), thresholds, held_out_trials));
    let Thresholds { trials, error: error_threshold, record: record_threshold, .. } = thresholds;
    let products = products.collect();
    let report =
        PointsReport { trials, error_threshold, record_threshold, held_out_trials, products };
    Ok((plan, report))
}

fn watch<'a>(
    results: &'a Results,
    asked: Option<Precision>,
) -> Result<Vec<Watched<'a>>, Diagnostic> {
    let mut watched = vec![];
    for (site, copy) in &results.arrays {
        let usual = if site.operands == DType::F64 { Precision::F32 } else { Precision::F16 };
        let Some(precision) = site.effective(asked.or(Some(usual)).into())?.precision else {
            continue;
        };
        let elements = site.array.shape.iter().product::<u64>();
        if elements > MAX_ELEMENTS {
            return Err(site.error("has more than 2^28 elements to keep a record of"));
        }
        let (record, hits, errors) = (vec![0; elements as usize], [0; 2], [0.0; 2]);
        watched.push(Watched { site: *site, precision, copy, record, hits, errors });
    }
    let error = Diagnostic::error("every product already multiplies in that precision or less");
    if watched.is_empty() { Err(error.help("`--precision` sets a lower one")) } else { Ok(watched) }
}

impl Watched<'_> {
    fn see(&mut self, errors: impl Iterator<Item = f64>, sample: Sample, thresholds: Thresholds) {
        for (record, error) in self.record.iter_mut().zip(errors) {
            let (is_hit, is_point) = (error > thresholds.error, *record > thresholds.record);
            match sample {
                Sample::Tuning(_) => *record += u32::from(is_hit),
                Sample::HeldOut(_) => {
                    self.hits[usize::from(is_point)] += u64::from(is_hit);
                    self.errors[usize::from(is_point)] += error;
                }
            }
        }
    }

    fn choice(&self, threshold: u32) -> Choice {
        let [_, columns] = self.site.grid();
        let points = (0..).zip(&self.record).filter(|(_, record)| **record > threshold);
        let points = points.map(|(index, _)| [index / columns, index % columns]).collect();
        Choice { points, precision: Some(self.precision), ..Choice::default() }
    }

    fn report(
        &self,
        program: &Program,
        arguments: &[i64],
        thresholds: Thresholds,
        held_out: u32,
    ) -> ProductPoints {
        let Site { array, statement, .. } = self.site;
        let mut points_by_threshold =
            vec![0; self.record.iter().max().map_or(0, |&it| it as usize) + 1];
        for &record in &self.record {
            points_by_threshold[..record as usize].iter_mut().for_each(|points| *points += 1);
        }
        let points = points_by_threshold.get(thresholds.record as usize).copied().unwrap_or(0);
        let mut macs = 0.0;
        for block in blocks(&program.body) {
            let own = block.statements.iter().filter(|it| it.dst.array == statement.dst.array);
            let own = own.filter_map(|it| Site::of(program, it));
            macs += own.map(|it| it.macs(&block.loops, arguments)).sum::<f64>();
        }
        let (elements, trials) = (self.record.len() as u64, f64::from(held_out));
        let basic_error = (self.errors[0] + self.errors[1]) / (trials * macs);
        let rates = self.record.iter().map(|&it| f64::from(it) / f64::from(thresholds.trials));
        ProductPoints {
            array: array.name.clone(),
            precision: self.precision,
            elements,
            points,
            points_by_threshold,
            hit_rate: self.hits[1] as f64 / (trials * points.max(1) as f64),
            random_hit_rate: (self.hits[0] + self.hits[1]) as f64 / (trials * elements as f64),
            basic_error,
            error: self.errors[0] / (trials * macs),
            random_error: basic_error * (1.0 - points as f64 / elements as f64),
            heat_map: HeatMap::new(&array.name, &array.shape, rates),
        }
    }
}
