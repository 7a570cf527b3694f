//! Operators that spread each input over a window: `ConvTranspose` and `Col2Im`.
//!
//! A transposed convolution is one plain convolution for each phase of the stride. The outputs that
//! are a stride apart all use the same taps. So no zeros are put between the inputs, and the
//! machine does no more work than the operator's definition has.

use tensim_isa::{BinaryOp, Number};

use super::geometry::{Geometry, Slide, checked, numbers, slides};
use super::planar::convolve;
use super::{MAX_PARTS, finish, groups};
use crate::array::{Role, Value};
use crate::front::onnx::node::{MAX_LIST, Node, Result, ensure};
use crate::front::onnx::ops::common::{dims, dtype, widened};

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
    slide: Slide,
}

pub fn conv(n: &mut Node) -> Result {
    let (x, w, groups) = (n.input(0)?, n.input(1)?, groups(n)?);
    let geometry = Geometry::of_conv(n, &x, &w)?;
    let count = geometry.slides.iter().map(|slide| slide.stride).fold(1, u64::saturating_mul);
    ensure!(count <= MAX_PARTS, "the product of the strides is above {MAX_PARTS}");
    let w = filters(n, w, groups)?;
    ensure!(x.shape()[1] == w.shape()[1] * groups, "the weights do not take {x}");
    let (mut shape, mut choices) = (vec![x.shape()[0], w.shape()[0]], vec![]);
    for (axis, (&slide, &len)) in geometry.slides.iter().zip(&x.shape()[2..]).enumerate() {
        let (outputs, cut) = extent(n, &geometry, axis, len)?;
        shape.push(outputs);
        choices.push(phases(slide, len, outputs, cut));
    }
    let y = n.b.declare(&n.proto.name, dtype(&x).accumulator(), &shape, Role::Temporary)?;
    for phases in combinations(&choices) {
        let inputs = cut(n, &x, phases.iter().map(|phase| phase.inputs))?;
        let taps = cut(n, &w, phases.iter().map(|phase| phase.taps))?;
        let slides: Vec<Slide> = phases.iter().map(|phase| phase.slide).collect();
        let sums =
            convolve(n, [inputs, taps], &slides, groups, (Number::ZERO, Default::default()))?;
        let target = cut(n, &y, phases.iter().map(|phase| phase.outputs))?;
        n.b.assign(&target, sums)?;
    }
    finish(n, y)
}

/// Every way to take one item from each list, in row-major order.
fn combinations<T: Copy>(lists: &[Vec<T>]) -> Vec<Vec<T>> {
    let Some((last, others)) = lists.split_last() else { return vec![vec![]] };
    let extend = |head: Vec<T>| last.iter().map(move |&item| [&head[..], &[item]].concat());
    combinations(others).into_iter().flat_map(extend).collect()
}

/// Takes a run of each axis after the batch and the channels.
fn cut(n: &mut Node, x: &Value, runs: impl IntoIterator<Item = Run>) -> Result {
    (2..).zip(runs).try_fold(x.clone(), |x, (axis, Run { start, len, step })| {
        Ok(n.b.slice(x, axis, &start.into(), len, step)?)
    })
}

/// Turns `(C, K / groups, …)` into `(K, C / groups, …)`.
fn filters(n: &mut Node, w: Value, groups: u64) -> Result {
    let channels = w.shape()[0];
    let w = n.split_axis(w, 0, &[groups, channels / groups])?;
    let w = n.move_axis(w, 2, 1)?;
    let w = n.merge_axes(w, 0..2)?;
    Ok(n.keep(w))
}

/// The output's length along an axis, and how much of the full result is cut off before it.
fn extent(n: &Node, geometry: &Geometry, axis: usize, len: u64) -> Result<(u64, i64)> {
    let (slide, axes) = (geometry.slides[axis], geometry.slides.len());
    let extra = numbers(n, "output_padding", axes, 0)?.map_or(0, |extra| extra[axis]);
    ensure!((1..=MAX_LIST).contains(&len), "its input is empty or too long");
    let full = (len - 1) * slide.stride + slide.reach() + extra;
    let asked = numbers(n, "output_shape", axes, 1)?.map(|shape| shape[axis]);
    let same = geometry.auto_pad.starts_with("SAME").then_some(full.min(len * slide.stride));
    let Some(asked) = asked.or(same) else {
        ensure!(full > slide.before + slide.after, "the pads leave no output");
        return Ok((full - slide.before - slide.after, slide.before as i64));
    };
    let total = full.saturating_sub(asked) as i64;
    Ok((asked, if geometry.auto_pad == "SAME_UPPER" { total / 2 } else { total - total / 2 }))
}

/// Output `j` takes input `i` through tap `r` where `j + cut = i × stride + r × dilation`.
fn phases(slide: Slide, len: u64, outputs: u64, cut: i64) -> Vec<Phase> {
    let [size, stride, dilation] = [slide.size, slide.stride, slide.dilation].map(|x| x as i64);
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
            slide: Slide {
                size: taps as u64,
                stride: 1,
                dilation: spacing as u64,
                before: (from - start) as u64,
                after: (end - to) as u64,
            },
        })
    };
    (0..stride.min(outputs as i64)).filter_map(phase).collect()
}

/// Adds up overlapping blocks in a padded image, one tap of all blocks at a time.
pub fn fold(n: &mut Node) -> Result {
    let (x, image) = (n.input(0)?, n.known_ints(1)?);
    let image = checked("image_shape", &image, image.len(), 1)?;
    let block = checked("block_shape", &n.known_ints(2)?, image.len(), 1)?;
    let (slides, size) = (slides(n, &block)?, block.into_iter().fold(1, u64::saturating_mul));
    ensure!(size <= MAX_PARTS, "a block has more than {MAX_PARTS} elements");
    let ([batch, rows, _], to) = (dims(&x)?, dtype(&x));
    let (mut padded, mut places, mut taps) = (vec![batch, rows / size], vec![], vec![]);
    for (slide, &len) in slides.iter().zip(&image) {
        let (count, step) = (slide.places(len)?, slide.stride as i64);
        let run = |tap| Run { start: (tap * slide.dilation) as i64, len: count, step };
        padded.push(slide.before + len + slide.after);
        places.push(count);
        taps.push((0..slide.size).map(run).collect());
    }
    let x = n.reshape(x, &[&[batch, rows / size, size], &places[..]].concat())?;
    let x = n.keep(x);
    let y = n.b.declare(&n.proto.name, widened(to), &padded, Role::Temporary)?;
    for (tap, runs) in (0..).zip(combinations(&taps)) {
        let (target, terms) = (cut(n, &y, runs)?, n.pick(x.clone(), 2, tap)?);
        let terms = n.widen(terms)?;
        let sums = n.binary(BinaryOp::Add, target.clone(), terms)?;
        n.b.assign(&target, sums)?;
    }
    let inside = |(slide, len): (&Slide, u64)| Run { start: slide.before as i64, len, step: 1 };
    let y = cut(n, &y, slides.iter().zip(image).map(inside))?;
    n.cast(y, to)
}
