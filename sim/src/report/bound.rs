//! The lower bound: the work that cannot be avoided, at rates that cannot be exceeded.

use tensim_isa::cost::peak_macs;
use tensim_isa::{DType, Machine, Unit};

use super::Bounds;

/// A program's workload, at one run's arguments.
pub(super) struct Workload {
    pub macs: Vec<(DType, u64)>,
    pub bytes: u64,
}

/// `multiplied` are the types that the program gives the matrix unit, and `both_units` says whether
/// it multiplies on the vector unit too.
pub(super) fn bounds(
    machine: &Machine,
    workload: &Workload,
    multiplied: &[DType],
    both_units: bool,
) -> Bounds {
    let lanes = machine.vector.lanes as f64;
    // A scaled factor may have been widened to any of them, even from integers to floats.
    let peak = |dtype: DType| {
        let types = multiplied.iter().copied().filter(|wide| wide.represents(dtype)).chain([dtype]);
        types.map(|it| peak_macs(machine, Unit::Matrix, it)).fold(0.0, f64::max)
    };
    let products = workload.macs.iter().map(|&(dtype, macs)| (macs as f64, peak(dtype)));
    let compute = match both_units {
        true => shared(products.collect(), lanes),
        false => products.map(|(macs, peak)| macs / peak.max(lanes)).sum(),
    };
    let bandwidth = machine.peak_bytes_per_cycle();
    let dram = bandwidth.map_or(0.0, |bandwidth| workload.bytes as f64 / bandwidth);
    Bounds { compute: whole_cycles(compute / machine.cores as f64), dram: whole_cycles(dram) }
}

/// The time of `products`, each some MACs and the matrix unit's peak for them, when the two units
/// share them at best. The vector unit takes the types that the matrix unit is worst at, until both
/// finish together. With one type, that is the sum of the two peaks.
fn shared(mut products: Vec<(f64, f64)>, lanes: f64) -> f64 {
    products.sort_by(|a, b| a.1.total_cmp(&b.1));
    let mut vector = 0.0;
    for (index, &(macs, peak)) in products.iter().enumerate() {
        if peak > 0.0 {
            let matrix: f64 = products[index + 1..].iter().map(|(macs, peak)| macs / peak).sum();
            if vector + macs / lanes >= matrix {
                return ((macs + vector * lanes + matrix * peak) / (lanes + peak)).max(vector);
            }
        }
        vector += macs / lanes;
    }
    vector
}

/// Rounds up, but not for a mere rounding error: 5,120 B at 51.2 B a cycle take 100 cycles.
fn whole_cycles(cycles: f64) -> u64 {
    (cycles * (1.0 - 16.0 * f64::EPSILON)).ceil() as u64
}

#[cfg(test)]
mod tests {
    use tensim_isa::DType::{F16, F32, I8, I64};

    use super::*;

    fn compute(macs: &[(DType, u64)], both_units: bool) -> u64 {
        bounds(&Machine::default(), &Workload { macs: macs.into(), bytes: 0 }, &[], both_units)
            .compute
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
    fn bytes_move_at_the_peak_bandwidth() {
        let dram =
            |bytes| bounds(&Machine::default(), &Workload { macs: vec![], bytes }, &[], false).dram;
        assert_eq!([0, 5120, 5121].map(dram), [0, 100, 101]);
    }
}
