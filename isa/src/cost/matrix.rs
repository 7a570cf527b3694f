//! The matrix unit: a product is cut into folds, each a pass of one operand through the array.
//!
//! | Dataflow | Rows hold | Columns hold | Streams | Fill and drain |
//! |---|---|---|---|---|
//! | `ws` | k | n | m | 2R + C − 2 |
//! | `is` | k | m | n | 2R + C − 2 |
//! | `os` | m | n | k | R + C − 2 |
//! | `tree` | k | n | m | ⌈log₂ R⌉ |
//!
//! Several arrays each take a fold at a time. They move the same bytes as one array would, since
//! those that hold the same fold load it together.

use super::{Cost, Traffic, cycles_at};
use crate::machine::{ConvMapping, Dataflow, Matrix};
use crate::op::{GemmShape, Product};
use crate::{Instr, Op};

/// The array's time, and the traffic that feeds it.
pub(super) fn product(matrix: &Matrix, op: &Op) -> (Cost, Traffic) {
    let product = op.product().expect("the matrix unit runs only products");
    let GemmShape { batch, m, n, k } = product.shape;
    // A unit that lacks the pattern gives each term its own row, and idles in those of absent ones.
    let k = if matrix.skips(op.sparsity) { product.terms } else { k };
    let (passes, [rows, cols]) = (matrix.conv_passes(&op.window), [matrix.rows, matrix.cols]);
    let (mut folds, mut streamed) = ([1; 3], 0);
    for (dim, (len, parts)) in [(m, 1), (n, 1), (k, passes)].into_iter().enumerate() {
        match matrix.fold()[dim] {
            Some(held) => folds[dim] = parts * (len / parts).div_ceil(held),
            None => streamed = len,
        }
    }
    let fill_and_drain = match matrix.dataflow {
        Dataflow::Ws | Dataflow::Is => 2 * rows + cols - 2,
        Dataflow::Os => rows + cols - 2,
        Dataflow::Tree => u64::from(rows.next_power_of_two().ilog2()),
    };
    // A program that multiplies a type the unit lacks is refused before it is timed.
    let rate = matrix.rate_of(product.a.dtype, product.b.dtype).unwrap_or(1.0);
    let (exposed, latency) = if matrix.overlap { (0, fill_and_drain) } else { (fill_and_drain, 0) };
    let fold = |team: u64| {
        let stream = row_by_row(matrix, op, rate, team)
            .unwrap_or_else(|| cycles_at(streamed.div_ceil(team), rate));
        stream.saturating_add(exposed).max(matrix.min_fold)
    };
    let busy = on_all_arrays(matrix, times([batch, times(folds)]), fold);
    (Cost { busy, latency }, traffic(matrix.dataflow, folds, op, product))
}

/// The time of `folds` folds, given that of one whose stream is divided among a team of arrays.
///
/// The arrays take whole folds, in rounds. The folds left over would leave some arrays idle, so
/// either each gets an equal team, or all the arrays work on each in turn: whichever is faster.
fn on_all_arrays(matrix: &Matrix, folds: u64, fold: impl Fn(u64) -> u64) -> u64 {
    let (arrays, whole) = (matrix.count, fold(1));
    let rest = match (folds % arrays, matrix.dataflow) {
        (0, _) => 0,
        // Here k streams, and a sum is never split.
        (_, Dataflow::Os) => whole,
        (left, Dataflow::Ws | Dataflow::Is | Dataflow::Tree) => {
            fold(arrays / left).min(times([left, fold(arrays)]))
        }
    };
    times([folds / arrays, whole]).saturating_add(rest)
}

/// One fold of a convolution on a unit that, like Gemmini's, steps through each row of the output
/// a square block at a time. `min_fold` holds for every step. A `team` of arrays divides the rows.
/// `None` if there are no such steps.
fn row_by_row(matrix: &Matrix, op: &Op, rate: f64, team: u64) -> Option<u64> {
    let (Instr::Conv { .. }, &[images, _, rows, columns]) = (op.instr, &op.dst.shape[..]) else {
        return None;
    };
    let stepped = matrix.conv == ConvMapping::PerTap && matrix.dataflow == Dataflow::Ws;
    (stepped && matrix.min_fold > 0).then(|| {
        let rows = times([images, rows]).div_ceil(team);
        let steps = |count, len| times([rows, count, cycles_at(len, rate).max(matrix.min_fold)]);
        let (whole, rest) = (columns / matrix.rows, columns % matrix.rows);
        steps(whole, matrix.rows).saturating_add(steps(rest.min(1), rest))
    })
}

/// An operand is read once for each fold of the dimension that it lacks. A convolution's input is
/// read as the m × k matrix of its windows.
fn traffic(dataflow: Dataflow, folds: [u64; 3], op: &Op, product: Product) -> Traffic {
    let Product { a, b, shape: GemmShape { batch, m, n, k }, terms, .. } = product;
    let (dst, acc, [m_folds, n_folds, k_folds]) = (op.dst, op.accumulates, folds);
    let (b_passes, dst_passes) = match dataflow {
        // A tree keeps no weights, but it does keep its sums until k is finished.
        Dataflow::Tree => (m, 1),
        Dataflow::Ws | Dataflow::Is | Dataflow::Os => (m_folds, k_folds.max(1)),
    };
    let mut traffic = Traffic::default();
    traffic.read(a.memory, a.dtype.bytes_for(times([batch, m, k, n_folds])));
    traffic.read(b.memory, b.dtype.bytes_for(times([batch, terms, n, b_passes])));
    for (companion, &source) in op.companions().iter() {
        let tensor = op.source(source);
        let bytes = match companion.factor() {
            0 => tensor.dtype.bytes_for(times([m, k.div_ceil(op.blocks[0]), batch, n_folds])),
            _ => tensor.bytes().saturating_mul(b_passes),
        };
        traffic.read(tensor.memory, bytes);
    }
    traffic.read(dst.memory, dst.bytes().saturating_mul(dst_passes - u64::from(!acc)));
    traffic.write(dst.memory, dst.bytes().saturating_mul(dst_passes));
    traffic
}

fn times<const N: usize>(factors: [u64; N]) -> u64 {
    factors.into_iter().fold(1, u64::saturating_mul)
}
