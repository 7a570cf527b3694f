//! The matrix unit: a product is cut into folds, each a pass of one operand through the array.
//!
//! | Dataflow | Rows hold | Columns hold | Streams | Fill and drain |
//! |---|---|---|---|---|
//! | `ws` | k | n | m | 2R + C − 2 |
//! | `is` | k | m | n | 2R + C − 2 |
//! | `os` | m | n | k | R + C − 2 |
//! | `tree` | k | n | m | ⌈log₂ R⌉ |

use super::{Cost, Traffic, cycles_at};
use crate::machine::{ConvMapping, Dataflow, Matrix};
use crate::op::{GemmShape, Product, Work};
use crate::{Descriptor, Op};

/// How many folds a product takes along each dimension. The streamed one has 1.
struct Folds {
    m: u64,
    n: u64,
    k: u64,
}

impl Folds {
    fn of(matrix: &Matrix, op: &Op, shape: GemmShape) -> Self {
        let GemmShape { m, n, k, .. } = shape;
        let taps = match op.work {
            Work::Conv { window, .. } if matrix.conv == ConvMapping::PerTap => {
                window.size[0].saturating_mul(window.size[1]).max(1)
            }
            _ => 1,
        };
        let k = taps * (k / taps).div_ceil(matrix.rows);
        match matrix.dataflow {
            Dataflow::Ws | Dataflow::Tree => Self { m: 1, n: n.div_ceil(matrix.cols), k },
            Dataflow::Is => Self { m: m.div_ceil(matrix.cols), n: 1, k },
            Dataflow::Os => Self { m: m.div_ceil(matrix.rows), n: n.div_ceil(matrix.cols), k: 1 },
        }
    }
}

/// The array's time, and the traffic that feeds it.
pub(super) fn product(
    matrix: &Matrix,
    op: &Op,
    product: Product,
    shape: GemmShape,
) -> (Cost, Traffic) {
    let folds = Folds::of(matrix, op, shape);
    let (rows, cols) = (matrix.rows, matrix.cols);
    let (streamed, fill_and_drain) = match matrix.dataflow {
        Dataflow::Ws => (shape.m, 2 * rows + cols - 2),
        Dataflow::Is => (shape.n, 2 * rows + cols - 2),
        Dataflow::Os => (shape.k, rows + cols - 2),
        Dataflow::Tree => (shape.m, u64::from(rows.next_power_of_two().ilog2())),
    };
    // A program that multiplies a type the unit lacks is refused before it is timed.
    let rate = matrix.rate_of(product.a.dtype, product.b.dtype).unwrap_or(1.0);
    let stream = row_by_row(matrix, op, rate).unwrap_or_else(|| cycles_at(streamed, rate));
    let (fold, latency) = match matrix.overlap {
        true => (stream, fill_and_drain),
        false => (stream.saturating_add(fill_and_drain), 0),
    };
    let busy = times([shape.batch, folds.m, folds.n, folds.k, fold.max(matrix.min_fold)]);
    (Cost { busy, latency }, traffic(matrix.dataflow, &folds, op.dst, product, shape))
}

/// One fold of a convolution on a unit that, like Gemmini's, steps through each row of the output
/// a square block at a time. `min_fold` holds for every step. `None` if there are no such steps.
fn row_by_row(matrix: &Matrix, op: &Op, rate: f64) -> Option<u64> {
    let (Work::Conv { .. }, &[images, _, rows, columns]) = (op.work, &op.dst.shape[..]) else {
        return None;
    };
    let stepped = matrix.conv == ConvMapping::PerTap && matrix.dataflow == Dataflow::Ws;
    (stepped && matrix.min_fold > 0).then(|| {
        let steps =
            |count, len| times([images, rows, count, cycles_at(len, rate).max(matrix.min_fold)]);
        let (whole, rest) = (columns / matrix.rows, columns % matrix.rows);
        steps(whole, matrix.rows).saturating_add(steps(rest.min(1), rest))
    })
}

/// An operand is read once for each fold of the dimension that it lacks. A convolution's input is
/// read as the m × k matrix of its windows.
fn traffic(
    dataflow: Dataflow,
    folds: &Folds,
    dst: &Descriptor,
    Product { a, b, acc, .. }: Product,
    GemmShape { batch, m, n, k }: GemmShape,
) -> Traffic {
    // A tree keeps no weights, but it does keep its sums until k is finished.
    let (b_passes, dst_passes) = match dataflow {
        Dataflow::Tree => (m, 1),
        _ => (folds.m, folds.k.max(1)),
    };
    let mut traffic = Traffic::default();
    traffic.read(a.memory, times([batch, m, k, a.dtype.size(), folds.n]));
    traffic.read(b.memory, times([batch, k, n, b.dtype.size(), b_passes]));
    traffic.read(dst.memory, dst.bytes().saturating_mul(dst_passes - u64::from(!acc)));
    traffic.write(dst.memory, dst.bytes().saturating_mul(dst_passes));
    traffic
}

fn times<const N: usize>(factors: [u64; N]) -> u64 {
    factors.into_iter().fold(1, u64::saturating_mul)
}
