//! Pools, over a window or over a whole channel.

use tensim_isa::BinaryOp::{Add, Div, Pow};
use tensim_isa::Number::Int;
use tensim_isa::{DType, ReduceOp, UnaryOp, row_major};

use super::geometry::{Geometry, Slide};
use super::planar::pool;
use crate::array::Value;
use crate::front::onnx::node::{Node, Result, ensure};
use crate::front::onnx::ops::common::{axis_list, dtype};

pub fn max(n: &mut Node) -> Result {
    let (x, is_column_major) = (n.input(0)?, n.flag("storage_order", false)?);
    let slides = Geometry::of_pool(n, &x)?.rounded();
    let y = pool(n, ReduceOp::Max, x.clone(), &slides)?;
    if !n.wants(1) {
        return Ok(y);
    }
    let y = n.keep(y);
    let mut found = locate(n, x.clone(), y.clone(), &slides)?;
    let channel = &x.shape()[2..];
    if is_column_major {
        let reversed: Vec<u64> = channel.iter().rev().copied().collect();
        let numbers = n.table(DType::I64, &reversed, |index| Int(index as i64))?;
        let numbers = n.transpose(numbers, &Vec::from_iter((0..channel.len()).rev()))?;
        let numbers = n.merge_axes(numbers, 0..channel.len())?;
        found = n.b.gather(numbers, found, 0)?;
    }
    let (size, shape) =
        (channel.iter().product::<u64>(), [&x.shape()[..2], &vec![1; slides.len()]]);
    let starts = n.table(DType::I64, &shape.concat(), |index| Int((index * size) as i64))?;
    let indices = n.binary(Add, found, starts)?;
    n.others.push(indices);
    Ok(y)
}

/// The row-major place in its channel of the first element of each window that equals `best`.
fn locate(n: &mut Node, mut x: Value, mut best: Value, slides: &[Slide]) -> Result {
    let (shape, channel) = (best.shape().to_vec(), x.shape()[2..].to_vec());
    let (strides, mut positions) = (row_major(&channel), Value::literal(DType::I64, 0));
    (x, best) = (n.merge_axes(x, 0..2)?, n.merge_axes(best, 0..2)?);
    // Each axis becomes two: the window's places and its taps.
    for (axis, slide) in slides.iter().enumerate().rev() {
        let (lens, last) = ([shape[2 + axis], slide.size], channel[axis] as i64 - 1);
        // A tap on padding repeats the nearest tap that is not, which changes no maximum.
        let index = |at: u64| {
            let (start, step) = (slide.index(at / slide.size, 0), slide.dilation as i64);
            let inside = start.rem_euclid(step)..=last - (last - start).rem_euclid(step);
            let index = slide.index(at / slide.size, at % slide.size);
            index.max(*inside.start()).min(*inside.end()).clamp(0, last)
        };
        x = n.take(x, 1 + axis, lens[0].saturating_mul(lens[1]), index)?;
        (x, best) = (n.split_axis(x, 1 + axis, &lens)?, n.insert_axis(best, 2 + axis)?);
        let laid = [&lens[..], &vec![1; positions.rank()]].concat();
        let offsets = n.table(DType::I64, &laid, |at| Int(index(at) * strides[axis]))?;
        positions = n.binary(Add, offsets, positions)?;
    }
    let last = channel.iter().product::<u64>() as i64 - 1;
    let found = n.call("where_best", [x.into(), best.into(), positions.into(), last.into()])?;
    let taps: Vec<usize> = (1..=slides.len()).map(|axis| 2 * axis).collect();
    let first = n.b.reduce(ReduceOp::Min, found, &taps, false, None)?;
    n.reshape(first, &shape)
}

pub fn average(n: &mut Node) -> Result {
    let x = n.input(0)?;
    let geometry = Geometry::of_pool(n, &x)?;
    let mut slides = geometry.rounded();
    let sums = pool(n, ReduceOp::Sum, x.clone(), &slides)?;
    // The terms are counted by pooling ones. What `ceil_mode` adds to the padding is left out.
    let mut lens = x.shape()[2..].to_vec();
    if n.flag("count_include_pad", false)? {
        for ((len, slide), padded) in lens.iter_mut().zip(&mut slides).zip(geometry.padded()) {
            // ONNX's own test of a dilated window counts that too, and onnxruntime does not.
            ensure!(
                slide.dilation == 1 || *slide == padded,
                "runtimes disagree on what `count_include_pad` counts where `ceil_mode` takes a \
                 dilated window past the padding"
            );
            *len += padded.before + padded.after;
            (slide.before, slide.after) = (0, slide.after - padded.after);
        }
    }
    let counts = if slides.iter().all(|slide| slide.before + slide.after == 0) {
        Value::from(slides.iter().map(|slide| slide.size as f64).product::<f64>())
    } else {
        let one = n.cast(1.into(), dtype(&sums))?;
        let ones = n.b.broadcast(one, &[&[1, 1], &lens[..]].concat())?;
        let counts = pool(n, ReduceOp::Sum, ones, &slides)?;
        n.keep(counts)
    };
    let y = n.binary(Div, sums, counts)?;
    n.cast(y, dtype(&x))
}

pub fn lp(n: &mut Node) -> Result {
    let slides = Geometry::of_pool(n, &n.input(0)?)?.rounded();
    norm(n, |n, powers| pool(n, ReduceOp::Sum, powers, &slides))
}

pub fn global_lp(n: &mut Node) -> Result {
    let axes = axis_list(2..n.input(0)?.rank());
    norm(n, |n, powers| n.call("ReduceSum", [powers.into(), axes]))
}

/// The `p`-norm of each set of the input's elements that `sum` adds up.
fn norm(n: &mut Node, sum: impl FnOnce(&mut Node, Value) -> Result) -> Result {
    let (x, p) = (n.input(0)?, n.int("p")?.map_or(Ok(2), |_| n.count("p"))? as f64);
    let (to, wide) = (dtype(&x), n.widen(x)?);
    let sizes = n.b.unary(UnaryOp::Abs, wide)?;
    let powers = n.binary(Pow, sizes, p)?;
    let sums = sum(n, powers)?;
    let y = n.binary(Pow, sums, 1.0 / p)?;
    n.cast(y, to)
}

pub fn global(n: &mut Node, function: &str) -> Result {
    let x = n.input(0)?;
    let (to, axes) = (dtype(&x), axis_list(2..x.rank()));
    let y = n.call(function, [x.into(), axes])?;
    n.cast(y, to)
}
