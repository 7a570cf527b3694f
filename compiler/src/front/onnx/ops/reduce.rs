//! Reductions, scans, and the softmax family.

use tensim_isa::{BinaryOp, CompareOp, DType, ReduceOp};

use super::Row;
use super::arrange::flatten;
use super::common::{axis_list, axis_set, dtype, widened};
use crate::array::{Index, Role, Value};
use crate::front::onnx::node::{Node, Result, ensure};

pub const ROWS: &[Row] = &[
    ("ReduceSum", 1, |n| reduce(n, 13)),
    ("ReduceProd", 1, |n| reduce(n, 18)),
    ("ReduceMax", 1, |n| reduce(n, 18)),
    ("ReduceMin", 1, |n| reduce(n, 18)),
    ("ReduceMean", 1, |n| reduce(n, 18)),
    ("ReduceL1", 1, |n| reduce(n, 18)),
    ("ReduceL2", 1, |n| reduce(n, 18)),
    ("ReduceSumSquare", 1, |n| reduce(n, 18)),
    ("ReduceLogSum", 1, |n| reduce(n, 18)),
    ("ReduceLogSumExp", 1, |n| reduce(n, 18)),
    ("ArgMax", 1, |n| arg_extreme(n, ReduceOp::Max)),
    ("ArgMin", 1, |n| arg_extreme(n, ReduceOp::Min)),
    ("CumSum", 11, |n| cumulate(n, ReduceOp::Sum)),
    ("CumProd", 26, |n| cumulate(n, ReduceOp::Prod)),
    ("LogCumSumExp", 29, log_cumulate),
    ("Softmax", 1, |n| by_rows(n, |n, x, axis| n.call("softmax", [x.into(), axis_list([axis])]))),
    ("LogSoftmax", 1, |n| {
        by_rows(n, |n, x, axis| n.call("log_softmax", [x.into(), axis_list([axis])]))
    }),
    ("Hardmax", 1, |n| by_rows(n, hardmax)),
];

/// The axes were an attribute until the opset `moved`.
fn reduce(n: &mut Node, moved: i64) -> Result {
    let (x, named) = (n.input(0)?, n.moved_ints("axes", 1, moved)?.unwrap_or_default());
    let is_all = !n.flag("noop_with_empty_axes", false)? && named.is_empty();
    let reduced = if is_all { (0..x.rank()).collect() } else { axis_set(&x, &named)? };
    let to = dtype(&x);
    let terms: u64 = reduced.iter().map(|&axis| x.shape()[axis]).product();
    let along = axis_list(reduced.clone());
    let y = match &*n.proto.op_type {
        // The library's `mean` takes only floats. The mean fits its type, but the sum need not.
        "ReduceMean" if to.is_integer() => {
            let wide = n.cast(x, DType::I64)?;
            let sums = n.call("ReduceSum", [wide.into(), along])?;
            let mean = n.binary(BinaryOp::Div, sums, terms as i64)?;
            n.cast(mean, to)?
        }
        function @ ("ReduceL2" | "ReduceLogSum" | "ReduceLogSumExp") if to.is_integer() => {
            n.in_floats(x, |n, x| n.call(function, [x.into(), along]))?
        }
        function => n.call(function, [x.into(), along])?,
    };
    let y = n.narrow_sums(y, to)?;
    drop_axes(n, y, &reduced)
}

fn drop_axes(n: &mut Node, y: Value, reduced: &[usize]) -> Result {
    let keeps = n.flag("keepdims", true)?;
    let kept = (0..y.rank()).filter(|axis| keeps || !reduced.contains(axis));
    let shape: Vec<u64> = kept.map(|axis| y.shape()[axis]).collect();
    n.reshape(y, &shape)
}

/// Where along `axis` the first or the last extreme lies, as i32. The axis stays.
fn locate(n: &mut Node, x: Value, op: ReduceOp, axis: usize, last: bool) -> Result {
    let len = x.shape()[axis] as i64;
    ensure!(len > 0, "an empty axis has no extreme");
    let positions = n.positions(DType::I32, x.shape(), axis)?;
    let best = n.b.reduce(op, x.clone(), &[axis], true, None)?;
    let (pick, other) = if last { (ReduceOp::Max, 0) } else { (ReduceOp::Min, len) };
    let found = n.call("where_best", [x.into(), best.into(), positions.into(), other.into()])?;
    Ok(n.b.reduce(pick, found, &[axis], true, None)?)
}

fn arg_extreme(n: &mut Node, op: ReduceOp) -> Result {
    let x = n.input(0)?;
    let (axis, last) = (n.axis(&x, 0)?, n.flag("select_last_index", false)?);
    let found = locate(n, x, op, axis, last)?;
    let found = n.cast(found, DType::I64)?;
    drop_axes(n, found, &[axis])
}

fn hardmax(n: &mut Node, x: Value, axis: usize) -> Result {
    let (to, positions) = (dtype(&x), n.positions(DType::I32, x.shape(), axis)?);
    let found = locate(n, x, ReduceOp::Max, axis, false)?;
    let is_found = n.b.compare(CompareOp::Eq, positions, found)?;
    n.cast(is_found, to)
}

/// Applies a function along an axis. Before opset 13, that axis took in all those after it.
fn by_rows(n: &mut Node, apply: fn(&mut Node, Value, usize) -> Result) -> Result {
    let x = n.input(0)?;
    let axis = n.axis(&x, if n.opset < 13 { 1 } else { -1 })?;
    if n.opset >= 13 || axis + 1 == x.rank() {
        return apply(n, x, axis);
    }
    let rows = flatten(n, x.clone(), axis as i64)?;
    let rows = n.keep(rows);
    let y = apply(n, rows, 1)?;
    n.reshape(y, x.shape())
}

fn cumulate(n: &mut Node, op: ReduceOp) -> Result {
    let x = n.input(0)?;
    let (axis, within) = (x.axis(n.known_int(1)?)?, widened(dtype(&x)));
    let start = n.flag("exclusive", false)?.then(|| Value::literal(within, op.identity(within)));
    let is_backward = n.flag("reverse", false)?;
    scan(n, x, axis, is_backward, start, |n, so_far, term| n.binary(op.combiner(), so_far, term))
}

fn log_cumulate(n: &mut Node) -> Result {
    let x = n.input(0)?;
    let axis = n.axis(&x, 0)?;
    scan(n, x, axis, false, None, |n, a, b| n.call("log_add_exp", [a.into(), b.into()]))
}

/// A loop along the axis, each trip of which extends the result by one index. Given a `start`,
/// each result leaves its own element out.
fn scan(
    n: &mut Node,
    x: Value,
    axis: usize,
    is_backward: bool,
    start: Option<Value>,
    combine: impl FnOnce(&mut Node, Value, Value) -> Result,
) -> Result {
    let (len, to, within) = (x.shape()[axis] as i64, dtype(&x), widened(dtype(&x)));
    let (first, step) = if is_backward { (len - 1, -1) } else { (0, 1) };
    let is_exclusive = start.is_some();
    if x.elements() == 0 {
        return Ok(x);
    }
    let x = n.cast(x, within)?;
    let x = n.keep(x);
    let y = n.b.declare(&n.proto.name, within, x.shape(), Role::Temporary)?;
    let start = start.map_or_else(|| n.pick(x.clone(), axis, first), Ok)?;
    let target = n.pick(y.clone(), axis, first)?;
    n.b.assign(&target, start)?;
    if len > 1 {
        n.b.begin_loop(len as u64 - 1)?;
        let [before, here] = [first, first + step].map(|first| Index { first, steps: vec![step] });
        let term = n.b.pick(x, axis, if is_exclusive { &before } else { &here })?;
        let (so_far, target) =
            (n.b.pick(y.clone(), axis, &before)?, n.b.pick(y.clone(), axis, &here)?);
        let next = combine(n, so_far, term)?;
        n.b.assign(&target, next)?;
        n.b.end_loop();
    }
    n.narrow_sums(y, to)
}
