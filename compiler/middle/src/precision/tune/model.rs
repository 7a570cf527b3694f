//! Rough errors and costs of each way to compute a product. They only put candidates in order:
//! whatever is reported or chosen has been run.

use std::collections::BTreeMap;

use tensim_isa::cost::peak_macs;
use tensim_isa::num::{Format, to_f64};
use tensim_isa::{Machine, Tensor, Unit};

use crate::array::block::blocks;
use crate::array::{Program, Role, View};
use crate::precision::overflow::{Peak, overflow};
use crate::precision::probe::values;
use crate::precision::site::Site;
use crate::precision::{Choice, Peaks, Precision, Tensors};

/// About how many elements of an operand show what rounding it loses.
const SAMPLED: usize = 4096;
/// A loss well above the noise of the sums, and small enough to reach the outputs linearly.
const TELLING_LOSS: f64 = 1e-5;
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
    precision: Option<Precision>,
    /// The squared relative error of the products themselves.
    loss: f64,
    cycles: f64,
}

/// A way to compute a group.
#[derive(Clone, Copy)]
pub struct Way {
    precision: Option<Precision>,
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
    let bandwidth = machine.dram.peak_bytes_per_cycle(machine.clock).unwrap_or(f64::INFINITY);
    let mut groups = BTreeMap::<_, Group>::new();
    for ((site, peaks), loops) in peaks.read(outputs).zip(loops) {
        let trips: f64 = loops.iter().map(|enclosing| enclosing.trips as f64).product();
        let macs = site.macs(loops, program, arguments);
        let work = Work { program, site, machine, macs, per_byte: trips / bandwidth };
        let group = Group::of(&work, peaks);
        let entry = groups.entry(site.statement.dst.array);
        entry.and_modify(|all| all.absorb(&group)).or_insert(group);
    }
    groups.into_values().collect()
}

/// One product, over all the times that it runs.
struct Work<'a> {
    program: &'a Program,
    site: Site<'a>,
    machine: &'a Machine,
    macs: f64,
    /// The cycles to move a byte each time.
    per_byte: f64,
}

impl Work<'_> {
    fn cycles(&self, precision: Option<Precision>) -> f64 {
        let Site { product, operands, .. } = self.site;
        let (dtype, terms) = precision.map_or((operands, 1), |it| (it.dtype(), it.terms() as u64));
        let products = 1 + precision.map_or(0, |it| it.refinements().count());
        let [matrix, vector] =
            [Unit::Matrix, Unit::Vector].map(|it| peak_macs(self.machine, it, dtype));
        let bytes = |view: &View| {
            let is_constant = matches!(self.program.arrays[view.array].role, Role::Constant(_));
            let size = if is_constant { dtype.bytes_for(terms) } else { operands.bytes_for(1) };
            view.distinct_elements() as f64 * size as f64
        };
        let moving = (bytes(&product.a) + bytes(&product.b)) * self.per_byte;
        self.macs * products as f64 / matrix.max(vector) + moving
    }
}

impl Group {
    fn of(work: &Work, peaks: [&Tensor; 2]) -> Self {
        let Work { site, per_byte, .. } = *work;
        let sums = site.array.dtype;
        // Other operands round the sums differently too.
        let noise = Format::of(sums).map_or(0.0, |it| (1u64 << it.fraction_bits) as f64).powi(-2);
        let (largest, samples) = (peaks.map(Peak::of), peaks.map(sample));
        let usable = Precision::ALL.iter().copied().filter(|&precision| {
            matches!(site.effective(Some(precision)), Ok(Some(_)))
                && overflow(site, largest, precision).is_none()
        });
        let lowered = usable.map(|precision| {
            let loss = noise + samples.iter().map(|it| loss(it, site, precision)).sum::<f64>();
            Level { precision: Some(precision), loss, cycles: work.cycles(Some(precision)) }
        });
        let own = Level { precision: None, loss: 0.0, cycles: work.cycles(None) };
        let result_bytes = sums.bytes_for(site.statement.dst.elements()) as f64;
        Self {
            array: site.array.name.clone(),
            layer: site.statement.origin.name.to_string(),
            levels: [own].into_iter().chain(lowered).collect(),
            columns: columns(site, peaks[1]),
            merge_cycles: MERGE_PASSES * result_bytes * per_byte,
            gain: 1.0,
        }
    }

    fn absorb(&mut self, other: &Self) {
        self.columns.clear();
        self.levels.retain_mut(|level| {
            let same = other.levels.iter().find(|it| it.precision == level.precision);
            same.inspect(|it| {
                (level.loss, level.cycles) = (level.loss + it.loss, level.cycles + it.cycles)
            })
            .is_some()
        });
    }

    pub fn takes(&self, precision: Option<Precision>) -> bool {
        self.levels.iter().any(|level| level.precision == precision)
    }

    /// The precision with which to measure the gain, and its loss.
    pub fn telling(&self) -> Option<(Precision, f64)> {
        let distance = |loss: f64| (loss / TELLING_LOSS).max(TELLING_LOSS / loss);
        let lowered = self.levels.iter().filter_map(|it| Some((it.precision?, it.loss)));
        lowered.min_by(|a, b| distance(a.1).total_cmp(&distance(b.1)))
    }

    /// Every precision; and with a `panel` width, each also with some panels in each better one.
    pub fn ways(&self, panel: Option<usize>) -> Vec<Way> {
        let mut ways = vec![];
        for low in &self.levels {
            let (precision, cycles, squared_error) =
                (low.precision, low.cycles, self.gain * low.loss);
            ways.push(Way { precision, promote_to: None, promoted: 0, cycles, squared_error });
            let wider =
                |&count: &usize| Some(count + (count / 4).next_multiple_of(panel?).max(panel?));
            let counts = std::iter::successors(panel, wider);
            for promoted in counts.take_while(|&count| count < self.columns.len()) {
                let share = promoted as f64 / self.columns.len() as f64;
                let left: f64 = self.columns[promoted..].iter().map(|column| column.1).sum();
                for high in self.levels.iter().filter(|high| high.loss < low.loss) {
                    let cycles = cycles + share * high.cycles + self.merge_cycles;
                    let squared_error = self.gain * (left * low.loss + (1.0 - left) * high.loss);
                    let promote_to = high.precision;
                    ways.push(Way { precision, promote_to, promoted, cycles, squared_error });
                }
            }
        }
        ways
    }

    pub fn choice(&self, way: &Way) -> Choice {
        let mut columns: Vec<_> = self.columns[..way.promoted].iter().map(|it| it.0).collect();
        columns.sort_unstable();
        Choice { promote_to: way.promote_to, columns, ..way.precision.into() }
    }
}

/// The bits of some finite elements. An odd step does not keep to a few columns.
fn sample(peaks: &Tensor) -> Vec<u64> {
    let elements = peaks.bits().step_by((peaks.bits().len() / SAMPLED) | 1);
    elements.filter(|&bits| to_f64(bits, peaks.dtype()).is_finite()).collect()
}

/// The squared relative error of these elements in `precision`.
fn loss(elements: &[u64], site: Site, precision: Precision) -> f64 {
    let (mut lost, mut all) = (0.0, f64::MIN_POSITIVE);
    for &bits in elements {
        let value = to_f64(bits, site.operands);
        let (mut rest, mut weight) = (value, 1.0);
        for term in precision.split(bits, site.operands) {
            rest -= weight * to_f64(term, precision.dtype());
            weight /= precision.scale().unwrap_or(1.0);
        }
        (lost, all) = (lost + rest * rest, all + value * value);
    }
    lost / all
}

/// Rounding is relative, so a column's squared error grows with the squares of its weights.
fn columns(site: Site, weights: &Tensor) -> Vec<(u64, f64)> {
    // With promoted columns, an attention would lose its kernel.
    let is_plain = site.product.macs.is_none() && !site.statement.has_lengths();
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
