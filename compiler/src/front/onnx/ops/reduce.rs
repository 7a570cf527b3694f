//! Reductions, searches, scans, and the softmax family.

use tensim_isa::{BinaryOp, CompareOp, DType, ReduceOp};

use super::Row;
use super::arrange::flatten;
use super::common::{axis_list, axis_set, dtype, widened};
use crate::array::{Index, Role, Value};
use crate::front::onnx::node::{Node, Result, ensure, required};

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
    ("TopK", 1, top_k),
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

fn arg_extreme(n: &mut Node, op: ReduceOp) -> Result {
    let x = n.input(0)?;
    let (axis, last) = (n.axis(&x, 0)?, n.flag("select_last_index", false)?);
    let found = n.b.locate(op, x, axis, last)?;
    let found = n.cast(found, DType::I64)?;
    drop_axes(n, found, &[axis])
}

/// The result is sorted whether or not that is asked for.
fn top_k(n: &mut Node) -> Result {
    let x = n.input(0)?;
    let k = if n.opset < 10 { required("k", n.int("k")?)? } else { n.known_int(1)? };
    ensure!(k >= 0, "`k` cannot be {k}");
    let (axis, largest) = (n.axis(&x, -1)?, n.flag("largest", true)?);
    n.flag("sorted", true)?;
    let [values, indices] = n.b.top_k(x, k as u64, axis, largest)?;
    let indices = n.cast(indices, DType::I64)?;
    n.others.push(indices);
    Ok(values)
}

fn hardmax(n: &mut Node, x: Value, axis: usize) -> Result {
    let (to, positions) = (dtype(&x), n.positions(DType::I32, x.shape(), axis)?);
    let found = n.b.locate(ReduceOp::Max, x, axis, false)?;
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
    let mut x = n.input(0)?;
    let (axis, to) = (x.axis(n.known_int(1)?)?, dtype(&x));
    let (is_exclusive, is_backward) = (n.flag("exclusive", false)?, n.flag("reverse", false)?);
    if x.elements() == 0 {
        return Ok(x);
    }
    let len = x.shape()[axis];
    let (first, step) = if is_backward { (len as i64 - 1, -1) } else { (0, 1) };
    x = n.b.slice(x, axis, &first.into(), len - u64::from(is_exclusive), step)?;
    if is_exclusive {
        let mut widths = vec![[0; 2]; x.rank()];
        widths[axis][0] = 1;
        x = n.b.pad(x, &widths, Value::literal(to, op.identity(to)))?;
    }
    let y = n.b.scan(op, x, axis, None)?;
    let y = n.b.slice(y, axis, &first.into(), len, step)?;
    n.narrow_sums(y, to)
}

/// No instruction scans by this function, so each trip of a loop extends the result by one index.
fn log_cumulate(n: &mut Node) -> Result {
    let x = n.input(0)?;
    let (axis, to) = (n.axis(&x, 0)?, dtype(&x));
    if x.elements() == 0 {
        return Ok(x);
    }
    let x = n.cast(x, widened(to))?;
    let x = n.keep(x);
    let y = n.b.declare(&n.proto.name, widened(to), x.shape(), Role::Temporary)?;
    let (target, start) = (n.pick(y.clone(), axis, 0)?, n.pick(x.clone(), axis, 0)?);
    n.b.assign(&target, start)?;
    if x.shape()[axis] > 1 {
        n.b.begin_loop(x.shape()[axis] - 1)?;
        let [before, here] = [0, 1].map(|first| Index { first, steps: vec![1] });
        let (so_far, term) = (n.b.pick(y.clone(), axis, &before)?, n.b.pick(x, axis, &here)?);
        let next = n.call("log_add_exp", [so_far.into(), term.into()])?;
        let target = n.b.pick(y.clone(), axis, &here)?;
        n.b.assign(&target, next)?;
        n.b.end_loop();
    }
    n.cast(y, to)
}
