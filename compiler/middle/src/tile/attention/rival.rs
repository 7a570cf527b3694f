//! Weighs the kernel against the same attention written out as plain statements.
//!
//! The kernel holds whole queries and values, and a whole block's scores for each query. Where those
//! are long or the scratchpads small, its tiles have few rows, and the plain statements do better.

use tensim_isa::cost::peak_macs;
use tensim_isa::{Machine, Unit};

use super::Tiling;
use crate::array::normalise::normalise;
use crate::array::{Item, Program, Role, Statement, expand_attention, workload};
use crate::tile::Tiler;

/// A kernel that is this near to the least time has no rival worth a search.
const NEAR: f64 = 1.5;
/// What the plain statements must gain. They take the time of the longest run in every run, so they
/// must gain more if a run sets the lengths.
const WORTHWHILE: f64 = 1.1;
const WORTHWHILE_WITH_LENGTHS: f64 = 3.0;
/// About how long a lane takes over one score, in cycles.
const SOFTMAX_STEPS: f64 = 8.0;

pub fn is_beaten(
    kernel: &Tiling,
    statement: &Statement,
    program: &Program,
    tiler: &mut Tiler,
) -> bool {
    if kernel.estimate.cycles <= NEAR * floor(kernel, statement, program, tiler.setting.machine) {
        return false;
    }
    let gain = if statement.has_lengths() { WORTHWHILE_WITH_LENGTHS } else { WORTHWHILE };
    written_out(statement, program, tiler)
        .is_some_and(|score| score * gain < kernel.estimate.score())
}

/// About the fewest cycles in which any program could do it, with every argument at its greatest.
fn floor(kernel: &Tiling, statement: &Statement, program: &Program, machine: &Machine) -> f64 {
    let arguments: Vec<_> = program.arguments.iter().map(|it| it.range.end - 1).collect();
    let macs = workload::macs(statement, &[], program).into_iter();
    let macs: Vec<_> = macs.map(|(dtype, macs)| (dtype, macs.eval(&arguments) as f64)).collect();
    let peak = |dtype| {
        [Unit::Matrix, Unit::Vector]
            .map(|it| peak_macs(machine, it, dtype))
            .into_iter()
            .fold(0.0, f64::max)
    };
    let products: f64 = macs.iter().map(|&(dtype, macs)| macs / peak(dtype)).sum();
    let scores = macs[0].1 / kernel.problem.k.columns as f64;
    let bytes = statement
        .views()
        .map(|it| program.arrays[it.array].dtype.bytes_for(it.distinct_elements()));
    let bandwidth = machine.peak_bytes_per_cycle().unwrap_or(f64::INFINITY);
    let transfers = bytes.map(|bytes| bytes as f64).sum::<f64>() / bandwidth;
    let compute = products.max(scores * SOFTMAX_STEPS / machine.vector.lanes as f64);
    (compute / machine.cores as f64).max(transfers)
}

/// The score of a program of that statement alone, if it can be compiled.
fn written_out(statement: &Statement, program: &Program, tiler: &mut Tiler) -> Option<f64> {
    let (mut statement, mut arrays) = (statement.clone(), program.arrays.clone());
    for view in statement.views_mut() {
        view.moves.clear();
        arrays[view.array].role = Role::State;
    }
    let (arguments, body) = (program.arguments.clone(), vec![Item::Statement(statement)]);
    let alone = Program { arguments, arrays, overlays: vec![], body };
    let plain = expand_attention(alone, &mut |_, _| true).and_then(normalise).ok()?;
    Some(tiler.sketch(plain)?.score())
}
