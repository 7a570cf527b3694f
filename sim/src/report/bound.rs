//! The lower bound: the work that cannot be avoided, at rates that cannot be exceeded.
//!
//! It depends on the source and the machine, and not on the unit that the compiler chose for a
//! product. So the matrix and the vector unit are taken to share the products at best.

use tensim_isa::cost::peak_macs;
use tensim_isa::instr::OperandRole;
use tensim_isa::machine::Matrix;
use tensim_isa::program::{ProductShape, Task};
use tensim_isa::{DType, Machine, Unit};

use super::Bounds;

/// A program's workload, at one run's arguments.
pub(super) struct Workload {
    pub macs: Vec<(DType, u64)>,
    pub bytes: u64,
    pub tasks: Vec<(Task, u64)>,
}

/// Some products: their cycles on the matrix unit, and on the vector unit.
#[derive(Clone, Copy)]
struct Job {
    matrix: f64,
    vector: f64,
    /// The share of them that must run on one unit together: that of one product.
    piece: f64,
}

/// `multiplied` are the types that the program gives the matrix unit, and `both_units` says whether
/// it multiplies on the vector unit too.
pub(super) fn bounds(
    machine: &Machine,
    workload: &Workload,
    multiplied: &[DType],
    both_units: bool,
) -> Bounds {
    let job = |dtype: DType, macs: u64, piece| {
        // A scaled factor may have been widened to any of them, even from integers to floats.
        let types = multiplied.iter().copied().filter(|wide| wide.represents(dtype)).chain([dtype]);
        let peak = types.map(|it| peak_macs(machine, Unit::Matrix, it)).fold(0.0, f64::max);
        Job { matrix: macs as f64 / peak, vector: macs as f64 / machine.vector.lanes as f64, piece }
    };
    let (mut at_peak, mut in_shape, mut others) = (vec![], vec![], workload.macs.clone());
    let (mut vector, mut convert) = (0.0, 0.0);
    for &(task, count) in workload.tasks.iter().filter(|it| it.1 > 0) {
        match task {
            Task::Product(dtype, shape) => {
                let job = job(dtype, count, piece(shape, count));
                at_peak.push(job);
                in_shape.push(Job { matrix: job.matrix / filled(&machine.matrix, shape), ..job });
                let own = others.iter_mut().filter(|it| it.0 == dtype);
                own.for_each(|(_, macs)| *macs = macs.saturating_sub(count));
            }
            Task::Vector(speed, dtype) => {
                let rate = machine.vector.lanes as f64 * speed.rate(&machine.vector.rate);
                vector += count as f64 / rate.min(elements_per_cycle(machine, Unit::Vector, dtype));
            }
            Task::Reduce => vector += count as f64 / machine.vector.lanes as f64,
            Task::Convert(dtype) => {
                let rate = elements_per_cycle(machine, Unit::Convert, dtype);
                convert += count as f64 / rate.min(machine.convert.lanes as f64);
            }
        }
    }
    // Without tasks, as in assembly, all that is known of the products is where they did run.
    let is_one_unit = workload.tasks.is_empty() && !both_units;
    let others =
        others.into_iter().filter(|it| it.1 > 0).map(|(dtype, macs)| job(dtype, macs, 0.0));
    let others: Vec<_> = others.collect();
    let time = |jobs: &[Job], vector: f64| match is_one_unit {
        true => others.iter().map(|job| job.matrix.min(job.vector)).sum(),
        false => shared([jobs, &others].concat(), vector),
    };
    let on_all_cores = |cycles: f64| whole_cycles(cycles / machine.cores as f64);
    let bandwidth = machine.peak_bytes_per_cycle();
    Bounds {
        compute: on_all_cores(time(&at_peak, 0.0)),
        shape: on_all_cores(time(&in_shape, 0.0)),
        vector: on_all_cores(vector),
        combined: on_all_cores(time(&in_shape, vector)),
        convert: on_all_cores(convert),
        dram: whole_cycles(bandwidth.map_or(0.0, |bandwidth| workload.bytes as f64 / bandwidth)),
    }
}

impl Bounds {
    /// The largest, and what sets it. Of equal ones, that which is simplest to say.
    pub fn largest(&self) -> (u64, &'static str) {
        let all = [
            (self.combined, "MACs and vector work"),
            (self.convert, "conversions"),
            (self.vector, "vector work"),
            (self.dram, "DRAM"),
            (self.shape, "the array's shape"),
            (self.compute, "MACs"),
        ];
        all.into_iter().max_by_key(|bound| bound.0).unwrap_or_default()
    }
}

/// How many elements a unit can write in a cycle, to the widest scratchpad that it reaches.
fn elements_per_cycle(machine: &Machine, unit: Unit, dtype: DType) -> f64 {
    let reached = machine.reach(unit, OperandRole::Lane).iter();
    let widths = reached.filter_map(|memory| Some(machine.scratchpad(memory)?.width.0));
    widths.max().unwrap_or(u64::MAX) as f64 * 8.0 / f64::from(dtype.bits())
}

/// One product's share of `macs`. A depthwise convolution can be divided between the units.
fn piece(ProductShape { m, n, k, groups }: ProductShape, macs: u64) -> f64 {
    let each = [m, n, k].map(|len| len.map_or(f64::INFINITY, |len| len as f64));
    if groups > 1 { 0.0 } else { (each.iter().product::<f64>() / macs as f64).min(1.0) }
}

/// The most of the array that a product can fill, as it is or transposed.
fn filled(matrix: &Matrix, ProductShape { m, n, k, groups }: ProductShape) -> f64 {
    let held = matrix.fold().map(|held| held.unwrap_or(1) as f64);
    let in_folds = |len: Option<u64>, held: f64| {
        len.map_or(1.0, |len| len as f64 / held / (len as f64 / held).ceil())
    };
    // Rows may be grouped in many ways, so they are only held to filling one fold.
    let rows = |held: f64| m.map_or(1.0, |m| (m as f64 / held).min(1.0));
    let transposed = if groups > 1 { 0.0 } else { in_folds(n, held[0]) * rows(held[1]) };
    in_folds(k, held[2]) * transposed.max(rows(held[0]) * in_folds(n, held[1]))
}

/// The least time in which two units can do the jobs, beside the vector unit's `own` work.
///
/// A time is possible if each job goes to the one unit that can do a piece of it in that time, and
/// the rest can then be divided so that both finish: Lenstra, Shmoys and Tardos's relaxation.
fn shared(mut jobs: Vec<Job>, own: f64) -> f64 {
    // The vector unit first takes what the matrix unit is worst at.
    jobs.sort_by(|a, b| (b.matrix / b.vector).total_cmp(&(a.matrix / a.vector)));
    let is_possible = |time: f64| {
        let needs_vector = |job: &&Job| job.matrix.is_infinite() || job.matrix * job.piece > time;
        let mut spare =
            time - own - jobs.iter().filter(needs_vector).map(|it| it.vector).sum::<f64>();
        let mut matrix = 0.0;
        for job in jobs.iter().filter(|job| !needs_vector(job)) {
            let fits = own + job.vector * job.piece <= time;
            let taken = if fits { spare.clamp(0.0, job.vector) } else { 0.0 };
            (spare, matrix) = (spare - taken, matrix + job.matrix * (1.0 - taken / job.vector));
        }
        spare >= 0.0 && matrix <= time
    };
    // Each step halves the range, down to the last bit of an f64.
    let (mut low, mut high) = (own, own + jobs.iter().map(|job| job.vector).sum::<f64>());
    for _ in 0..2 * f64::MANTISSA_DIGITS {
        let middle = low.midpoint(high);
        *(if is_possible(middle) { &mut high } else { &mut low }) = middle;
    }
    low
}

/// Rounds up, but not for a mere rounding error: 5,120 B at 51.2 B a cycle take 100 cycles.
fn whole_cycles(cycles: f64) -> u64 {
    (cycles * (1.0 - 64.0 * f64::EPSILON)).ceil() as u64
}

#[cfg(test)]
mod tests {
    use tensim_isa::DType::{F16, F32, I8, I64};

    use super::*;

    fn compute(macs: &[(DType, u64)], both_units: bool) -> u64 {
        let workload = Workload { macs: macs.into(), bytes: 0, tasks: vec![] };
        bounds(&Machine::default(), &workload, &[], both_units).compute
    }

    /// On `typical`: 32 × 32, and 64 lanes.
    fn of(tasks: &[(&str, u64)]) -> Bounds {
        let tasks =
            tasks.iter().map(|&(word, count)| (Task::parse(word).unwrap(), count)).collect();
        bounds(&Machine::default(), &Workload { macs: vec![], bytes: 0, tasks }, &[], false)
    }

    #[test]
    fn one_unit_takes_each_type_at_the_faster_peak() {
        assert_eq!(compute(&[(F16, 10240), (I8, 10240), (I64, 641)], false), 10 + 5 + 11);
    }

    #[test]
    fn two_units_share_the_work_at_best() {
        assert_eq!(compute(&[(F16, 1088 * 50)], true), 50);
        // Only the vector unit takes i64. The matrix unit works meanwhile, alone or with its help.
        assert_eq!(compute(&[(F16, 1024 * 70), (I64, 64 * 100)], true), 100);
        assert_eq!(compute(&[(F16, 1024 * 100 + 64 * 40), (I64, 64 * 60)], true), 100);
        // The vector unit is of most use on f32.
        assert_eq!(compute(&[(F16, 1024 * 100), (F32, 64 * 100)], true), 100);
    }

    #[test]
    fn a_lone_product_has_one_unit_but_many_have_both() {
        let cubes = |count: u64| of(&[("mac_f16_m64_n64_k64", count << 18)]).compute;
        assert_eq!([1, 17].map(cubes), [256, 16 * 256]);
    }

    #[test]
    fn a_product_takes_whole_folds_of_its_better_orientation() {
        let shape = |word, macs| of(&[(word, macs)]).shape;
        assert_eq!(shape("mac_f16_m128_n64_k33", 128 * 64 * 33), 128 * 2 * 2);
        assert_eq!(shape("mac_f16_m128_n4_k32", 128 * 4 * 32), 4 * 4);
        // Each result takes the matrix unit a cycle, and the vector unit a quarter of one.
        assert_eq!(shape("mac_f16_m100_n1_k16_g10", 16_000), 200);
    }

    #[test]
    fn vector_work_goes_by_its_rate_and_by_the_scratchpads_width() {
        let bounds = of(&[("exp_f32", 1600), ("simple_f64", 3200), ("convert_f16", 640)]);
        assert_eq!((bounds.vector, bounds.convert), (100 + 100, 10));
        assert_eq!(bounds.largest(), (200, "vector work"));
        let both = of(&[("exp_f32", 1600), ("mac_f16_m100_n1_k16_g10", 16_000)]);
        assert_eq!(both.largest(), (280, "MACs and vector work"));
    }

    #[test]
    fn bytes_move_at_the_peak_bandwidth() {
        let workload = |bytes| Workload { macs: vec![], bytes, tasks: vec![] };
        let dram = |bytes| bounds(&Machine::default(), &workload(bytes), &[], false).dram;
        assert_eq!([0, 5120, 5121].map(dram), [0, 100, 101]);
    }
}
