//! Rough errors and costs of each way to compute a product. They only put candidates in order:
//! whatever is reported or chosen has been run.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;
use tensim_isa::num::Format;
use tensim_isa::{Machine, Sparsity, Tensor};

use super::cycles::Work;
use super::loss::Sample;
use crate::array::Program;
use crate::array::block::blocks;
use crate::precision::overflow::{Peak, overflows};
use crate::precision::probe::values;
use crate::precision::site::Site;
use crate::precision::{Choice, Formats, Peaks, Precision, Tensors};

/// A loss well above the noise of the sums, and small enough to reach the outputs linearly.
const TELLING_LOSS: f64 = 1e-5;
/// By how much a slower mix must lower the squared error to be tried for all products.
const WORTH_A_RUN: f64 = 1.5;

/// How often merging promoted columns moves a product's result to or from DRAM.
const MERGE_PASSES: f64 = 2.0;

/// The products that write one array, which a plan treats alike.
pub struct Group {
    pub array: String,
    pub layer: String,
    /// The source's own comes first. None of them overflows.
    levels: Vec<Level>,
    /// Each column with its share of the squared error, the largest first. Empty if they cannot be
    /// promoted.
    pub columns: Vec<(u64, f64)>,
    merge_cycles: f64,
    /// The squared error of the outputs for each unit of loss.
    pub gain: f64,
}

#[derive(Clone, Copy)]
struct Level {
    formats: Formats,
    /// The squared relative error of the products themselves.
    loss: f64,
    cycles: f64,
}

/// A way to compute a group.
#[derive(Clone, Copy)]
pub struct Way {
    formats: Formats,
    promote_to: Option<Precision>,
    /// How many of the leading columns are promoted.
    promoted: usize,
    pub cycles: f64,
    pub squared_error: f64,
}

/// The groups of a program, from a run of its `peaks`.
pub fn groups(
    program: &Program,
    peaks: &Peaks,
    outputs: &Tensors,
    machine: &Machine,
    arguments: &[i64],
) -> Vec<Group> {
    let blocks = blocks(&program.body);
    let loops = blocks.iter().flat_map(|block| {
        let products = block.statements.iter().filter(|each| Site::of(program, each).is_some());
        products.map(|_| &block.loops)
    });
    // The work is costed as one core's, so it gets one core's part of DRAM.
    let bandwidth = machine.peak_bytes_per_cycle().unwrap_or(f64::INFINITY) / machine.cores as f64;
    let mut groups = BTreeMap::<_, Group>::new();
    for ((site, peaks), loops) in peaks.read(outputs).zip(loops) {
        let trips: f64 = loops.iter().map(|enclosing| enclosing.trips as f64).product();
        let work = Work {
            site,
            machine,
            macs: site.macs(loops, arguments),
            trips,
            per_byte: trips / bandwidth,
        };
        let group = Group::of(&work, peaks);
        let entry = groups.entry(site.statement.dst.array);
        entry.and_modify(|all| all.absorb(&group)).or_insert(group);
    }
    groups.into_values().collect()
}

/// Every mix of formats. Pruning saves bytes on any machine, so 2:4 is always among them.
fn all_formats(machine: &Machine) -> Vec<Formats> {
    let precisions = || [None].into_iter().chain(Precision::ALL.iter().copied().map(Some));
    let own = machine.matrix.sparsity.named().iter().copied();
    let patterns: BTreeSet<_> = own.chain([Sparsity::DEFAULT]).map(Some).chain([None]).collect();
    let mut all = vec![];
    for (sparsity, weights) in
        patterns.into_iter().flat_map(|it| precisions().map(move |weights| (it, weights)))
    {
        all.extend(precisions().map(|precision| Formats {
            precision,
            weights,
            sparsity,
            arithmetic: None,
        }));
    }
    all
}

/// The mixes that would be on the front of cycles and error if every group took the same one.
pub fn promising(groups: &[Group]) -> Vec<Formats> {
    let total = |formats: Formats| {
        let each = groups.iter().map(|group| {
            let level = |formats| group.levels.iter().find(|level| level.formats == formats);
            let level =
                level(formats).or(level(formats.precision.into())).unwrap_or(&group.levels[0]);
            (level.cycles, group.gain * level.loss)
        });
        each.fold((0.0, 0.0), |sums, each| (sums.0 + each.0, sums.1 + each.1))
    };
    let all: FxHashSet<_> =
        groups.iter().flat_map(|group| &group.levels).map(|level| level.formats).collect();
    let mut all: Vec<(_, (f64, f64))> =
        all.into_iter().map(|formats| (formats, total(formats))).collect();
    all.sort_by(|a, b| a.1.0.total_cmp(&b.1.0).then(a.1.1.total_cmp(&b.1.1)).then(a.0.cmp(&b.0)));
    all.dedup_by(|slower, kept| slower.1.1 * WORTH_A_RUN >= kept.1.1);
    all.into_iter().map(|(formats, _)| formats).collect()
}

impl Group {
    fn of(work: &Work, peaks: [&Tensor; 2]) -> Self {
        let Work { site, per_byte, .. } = *work;
        let sums = site.array.dtype;
        // Other operands round the sums differently too.
        let noise = Format::of(sums).map_or(0.0, |it| (1u64 << it.fraction_bits) as f64).powi(-2);
        let (largest, op) = (peaks.map(Peak::of), &site.statement.op);
        let samples = [0, 1].map(|factor| Sample::new(peaks[factor], op.summed_axes()[factor]));
        let (mut losses, mut prunings) = (BTreeMap::new(), BTreeMap::new());
        let usable = all_formats(work.machine).into_iter().filter(|&formats| {
            site.effective(formats).is_ok_and(|it| it == formats)
                && !overflows(site, largest, formats)
        });
        let levels = usable.map(|formats| {
            let rounding = [0, 1].map(|factor| {
                let precision = site.precision_of(factor, formats)?;
                Some(
                    *losses
                        .entry((factor, precision))
                        .or_insert_with(|| samples[factor].rounding(precision)),
                )
            });
            let pruning = formats.sparsity.zip(site.weights()).map(|(pattern, factor)| {
                *prunings.entry(pattern).or_insert_with(|| samples[factor].pruning(pattern))
            });
            let loss =
                rounding.into_iter().chain([pruning]).flatten().fold(noise, |sum, loss| sum + loss);
            Level {
                formats,
                loss: if formats.is_empty() { 0.0 } else { loss },
                cycles: work.cycles(formats),
            }
        });
        let result_bytes = sums.bytes_for(site.statement.dst.elements()) as f64;
        Self {
            array: site.array.name.clone(),
            layer: site.statement.origin.name.to_string(),
            levels: levels.collect(),
            columns: columns(site, peaks[1]),
            merge_cycles: MERGE_PASSES * result_bytes * per_byte,
            gain: 1.0,
        }
    }

    fn absorb(&mut self, other: &Self) {
        self.columns.clear();
        self.levels.retain_mut(|level| {
            let same = other.levels.iter().find(|it| it.formats == level.formats);
            same.inspect(|it| {
                (level.loss, level.cycles) = (level.loss + it.loss, level.cycles + it.cycles)
            })
            .is_some()
        });
    }

    pub fn takes(&self, formats: Formats) -> bool {
        self.levels.iter().any(|level| level.formats == formats)
    }

    /// The formats with which to measure the gain, and their loss.
    pub fn telling(&self) -> Option<(Formats, f64)> {
        let distance = |loss: f64| (loss / TELLING_LOSS).max(TELLING_LOSS / loss);
        let lowered = self.levels[1..].iter().map(|it| (it.formats, it.loss));
        lowered.min_by(|a, b| distance(a.1).total_cmp(&distance(b.1)))
    }

    /// Every precision; and with a `panel` width, each also with some panels in each better one.
    pub fn ways(&self, panel: Option<usize>) -> Vec<Way> {
        let mut ways = vec![];
        let is_beaten = |level: &&Level| {
            self.levels.iter().any(|it| it.cycles < level.cycles && it.loss < level.loss)
        };
        let levels: Vec<_> = self.levels.iter().filter(|level| !is_beaten(level)).collect();
        // A panel has a precision, and nothing more.
        let highs = || self.levels.iter().filter(|it| it.formats == it.formats.precision.into());
        for low in levels {
            let (formats, cycles, squared_error) = (low.formats, low.cycles, self.gain * low.loss);
            ways.push(Way { formats, promote_to: None, promoted: 0, cycles, squared_error });
            let wider =
                |&count: &usize| Some(count + (count / 4).next_multiple_of(panel?).max(panel?));
            let counts = std::iter::successors(panel, wider);
            for promoted in counts.take_while(|&count| count < self.columns.len()) {
                let share = promoted as f64 / self.columns.len() as f64;
                let left: f64 = self.columns[promoted..].iter().map(|column| column.1).sum();
                for high in highs().filter(|high| high.loss < low.loss) {
                    let cycles = cycles + share * high.cycles + self.merge_cycles;
                    let squared_error = self.gain * (left * low.loss + (1.0 - left) * high.loss);
                    let promote_to = high.formats.precision;
                    ways.push(Way { formats, promote_to, promoted, cycles, squared_error });
                }
            }
        }
        ways
    }

    pub fn choice(&self, way: &Way) -> Choice {
        let mut columns: Vec<_> = self.columns[..way.promoted].iter().map(|it| it.0).collect();
        columns.sort_unstable();
        Choice { promote_to: way.promote_to, columns, ..way.formats.into() }
    }
}

/// Rounding is relative, so a column's squared error grows with the squares of its weights.
fn columns(site: Site, weights: &Tensor) -> Vec<(u64, f64)> {
    // With promoted columns, an attention would lose its kernel.
    let is_plain = site.product.macs.is_none()
        && site.product.companions.is_empty()
        && !site.statement.has_lengths();
    let Some(axes) = site.column_axes().filter(|_| is_plain) else { return vec![] };
    let count = weights.shape()[axes.weights];
    let inner: u64 = weights.shape()[axes.weights + 1..].iter().product();
    let mut columns: Vec<_> = (0..count).map(|column| (column, 0.0)).collect();
    for (index, weight) in (0..).zip(values(weights)).filter(|it| it.1.is_finite()) {
        columns[(index / inner % count) as usize].1 += weight * weight;
    }
    let all: f64 = columns.iter().map(|column| column.1).sum();
    columns.iter_mut().for_each(|column| column.1 /= all);
    columns.sort_by(|a, b| b.1.total_cmp(&a.1));
    if all.is_normal() { columns } else { vec![] }
}
