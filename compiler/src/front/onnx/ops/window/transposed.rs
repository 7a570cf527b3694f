//! Transposed convolution, as one plain convolution for each phase of the stride.
//!
//! The outputs that are a stride apart all use the same taps. So no zeros are put between the
//! inputs, and the machine does no more work than the operator's definition has.

use tensim_isa::{Number, Window};

use super::geometry::{Geometry, as_image, like, per_axis, plane};
use super::{finish, groups};
use crate::array::{Accumulate, Role, Value};
use crate::front::onnx::node::{MAX_LIST, Node, Result, ensure};
use crate::front::onnx::ops::common::{dims, dtype};

const MAX_STRIDE: u64 = 64;

/// `len` indices, `step` apart from `start`.
#[derive(Clone, Copy)]
struct Run {
    start: i64,
    len: u64,
    step: i64,
}

/// One phase along one axis: a convolution of stride 1.
#[derive(Clone, Copy)]
struct Phase {
    outputs: Run,
    taps: Run,
    inputs: Run,
    dilation: u64,
    before: u64,
    after: u64,
}

pub fn conv(n: &mut Node) -> Result {
    let (x, w, groups) = (n.input(0)?, n.input(1)?, groups(n)?);
    let geometry = Geometry::of_conv(n, &x, &w)?;
    let is_small = geometry.window.stride.iter().all(|&stride| stride <= MAX_STRIDE);
    ensure!(is_small, "a stride above {MAX_STRIDE} is not supported");
    let [rows, columns] = [0, 1].map(|axis| extent(n, &geometry, &x, axis));
    let extents = [rows?, columns?];
    let (image, w) = (as_image(n, x.clone())?, filters(n, w, groups)?);
    ensure!(image.shape()[1] == w.shape()[1] * groups, "the weights do not take {x}");
    let shape = [x.shape()[0], w.shape()[0], extents[0].0, extents[1].0];
    let y = n.b.declare(&n.proto.name, dtype(&x).accumulator(), &shape, Role::Temporary)?;
    let [rows, columns] =
        [0, 1].map(|axis| phases(&geometry.window, axis, plane(&x)[axis], extents[axis]));
    for both in rows.iter().flat_map(|&row| columns.iter().map(move |&column| [row, column])) {
        let window = Window {
            dilation: both.map(|phase| phase.dilation),
            before: both.map(|phase| phase.before),
            after: both.map(|phase| phase.after),
            ..Window::new([1; 2])
        };
        let inputs = cut(n, &image, both.map(|phase| phase.inputs))?;
        let taps = cut(n, &w, both.map(|phase| phase.taps))?;
        let sums = n.b.conv([inputs, taps], window, groups, Number::ZERO, Accumulate::default())?;
        let target = cut(n, &y, both.map(|phase| phase.outputs))?;
        n.b.assign(&target, sums)?;
    }
    let y = like(n, y, &x)?;
    finish(n, y)
}

fn cut(n: &mut Node, x: &Value, runs: [Run; 2]) -> Result {
    (2..).zip(runs).try_fold(x.clone(), |x, (axis, Run { start, len, step })| {
        Ok(n.b.slice(x, axis, &start.into(), len, step)?)
    })
}

/// Turns `(C, K / groups, R, S)` into `(K, C / groups, R, S)`.
fn filters(n: &mut Node, w: Value, groups: u64) -> Result {
    let w = as_image(n, w)?;
    let [channels, each, rows, columns] = dims(&w)?;
    let w = n.split_axis(w, 0, &[groups, channels / groups])?;
    let w = n.transpose(w, &[0, 2, 1, 3, 4])?;
    let w = n.reshape(w, &[groups * each, channels / groups, rows, columns])?;
    Ok(n.keep(w))
}

/// The output's length along an axis, and how much of the full result is cut off before it.
fn extent(n: &Node, geometry: &Geometry, x: &Value, axis: usize) -> Result<(u64, i64)> {
    let Window { stride, before, after, .. } = geometry.window;
    let [extra] = per_axis(n, "output_padding", x, 0)?.unwrap_or([[0; 2]]);
    let len = plane(x)[axis];
    ensure!((1..=MAX_LIST).contains(&len), "{x} is empty or too long");
    let full = ((len - 1) * stride[axis] + geometry.reach(axis) + extra[axis]) as i64;
    let asked = per_axis(n, "output_shape", x, 1)?.map(|[shape]| shape[axis]);
    let same = geometry.auto_pad.starts_with("SAME").then_some(len * stride[axis]);
    let Some(asked) = asked.or(same) else {
        let left = full - (before[axis] + after[axis]) as i64;
        ensure!(left > 0, "the pads leave no output");
        return Ok((left as u64, before[axis] as i64));
    };
    let total = (full - asked as i64).max(0);
    Ok((asked, if geometry.auto_pad == "SAME_UPPER" { total / 2 } else { total - total / 2 }))
}

/// Output `j` takes input `i` through tap `r` where `j + cut = i × stride + r × dilation`.
fn phases(window: &Window, axis: usize, len: u64, (outputs, cut): (u64, i64)) -> Vec<Phase> {
    let [size, stride, dilation] =
        [window.size, window.stride, window.dilation].map(|pair| pair[axis] as i64);
    let period = (1..=stride).find(|taps| taps * dilation % stride == 0).unwrap_or(stride);
    let phase = |first: i64| {
        let input = |tap: i64| first + cut - tap * dilation;
        let last_tap =
            (0..size).rev().take(period as usize).find(|&tap| input(tap) % stride == 0)?;
        let (taps, spacing) = (last_tap / period + 1, period * dilation / stride);
        let count = (outputs - first as u64).div_ceil(stride as u64);
        let start = input(last_tap) / stride;
        let end = start + count as i64 + (taps - 1) * spacing;
        let (from, to) = (start.max(0), end.min(len as i64));
        (from < to).then(|| Phase {
            outputs: Run { start: first, len: count, step: stride },
            taps: Run { start: last_tap, len: taps as u64, step: -period },
            inputs: Run { start: from, len: (to - from) as u64, step: 1 },
            dilation: spacing as u64,
            before: (from - start) as u64,
            after: (end - to) as u64,
        })
    };
    (0..stride.min(outputs as i64)).filter_map(phase).collect()
}
