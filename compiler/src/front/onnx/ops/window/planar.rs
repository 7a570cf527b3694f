//! Windows over any number of axes, in terms of the machine's, which move over rows and columns.
//!
//! A line is an image of height 1. A volume is a stack of planes: a convolution takes the planes
//! under its window as further channels, and a pool reduces within the planes and then across them.

use tensim_isa::{Number, ReduceOp, Window};

use super::MAX_PARTS;
use super::geometry::Slide;
use crate::array::{Accumulate, Value};
use crate::front::onnx::node::{Node, Result, ensure};

fn window(slides: [Slide; 2]) -> Window {
    Window {
        size: slides.map(|slide| slide.size),
        stride: slides.map(|slide| slide.stride),
        dilation: slides.map(|slide| slide.dilation),
        before: slides.map(|slide| slide.before),
        after: slides.map(|slide| slide.after),
    }
}

/// Convolves `x (N, C, …)` with `w (K, C / groups, …)`. Padding holds `fill`. Only planes have companions.
pub fn convolve(
    n: &mut Node,
    [x, w]: [Value; 2],
    slides: &[Slide],
    groups: u64,
    (fill, sums): (Number, Accumulate),
) -> Result {
    match *slides {
        [columns] => {
            let images = [n.insert_axis(x, 2)?, n.insert_axis(w, 2)?];
            let y = convolve(n, images, &[Slide::UNIT, columns], groups, (fill, sums))?;
            n.pick(y, 2, 0)
        }
        [rows, columns] => Ok(n.b.conv([x, w], window([rows, columns]), groups, fill, sums)?),
        _ => {
            let fits = w.shape()[1].checked_mul(groups) == Some(x.shape()[1]);
            ensure!(fits, "{x} does not have the channels for {groups} groups of {w}");
            let (batch, places) = (x.shape()[0], slides[0].places(x.shape()[2])?);
            let planes = [stack(n, x, slides[0], fill)?, n.merge_axes(w, 1..3)?];
            let y = convolve(n, planes, &slides[1..], groups, (fill, sums))?;
            let y = n.split_axis(y, 0, &[batch, places])?;
            n.move_axis(y, 1, 2)
        }
    }
}

/// Turns `(N, C, D, …)` into `(N × places, C × taps, …)`: the planes under each window.
fn stack(n: &mut Node, x: Value, slide: Slide, fill: Number) -> Result {
    ensure!(slide.size <= MAX_PARTS, "the window is more than {MAX_PARTS} planes deep");
    let (len, places) = (x.shape()[2] as i64, slide.places(x.shape()[2])?);
    let x = n.move_axis(x, 2, 1)?;
    let x = n.insert_axis(x, 3)?;
    let mut taps = vec![];
    for tap in 0..slide.size {
        let reaching = |index: i64| (index - slide.index(0, tap)).max(0) as u64;
        let [first, end] = [0, len].map(|index| reaching(index).div_ceil(slide.stride).min(places));
        let (start, step) = (slide.index(first, tap).into(), slide.stride as i64);
        let planes = n.b.slice(x.clone(), 1, &start, end - first, step)?;
        let mut widths = vec![[0; 2]; x.rank()];
        widths[1] = [first, places - end];
        taps.push(n.b.pad(planes, &widths, fill.into())?);
    }
    let stacked = if taps.len() == 1 { taps.remove(0) } else { n.b.concat(taps, 3)? };
    let stacked = n.merge_axes(stacked, 2..4)?;
    n.merge_axes(stacked, 0..2)
}

/// Reduces each window of `x (N, C, …)`. Padding adds nothing.
pub fn pool(n: &mut Node, op: ReduceOp, x: Value, slides: &[Slide]) -> Result {
    match *slides {
        [columns] => {
            let image = n.insert_axis(x, 2)?;
            let y = pool(n, op, image, &[Slide::UNIT, columns])?;
            n.pick(y, 2, 0)
        }
        [rows, columns] => Ok(n.b.pool(op, x, window([rows, columns]), None, None)?),
        _ => {
            let stack = [x.shape()[1], x.shape()[2]];
            let planes = n.merge_axes(x, 1..3)?;
            let planes = pool(n, op, planes, &slides[1..])?;
            let y = n.split_axis(planes, 1, &stack)?;
            if slides[0] == Slide::UNIT && y.elements() > 0 {
                return Ok(y);
            }
            let plane = y.shape()[3..].to_vec();
            let rows = n.merge_axes(y, 3..3 + plane.len())?;
            let y = pool(n, op, rows, &[slides[0], Slide::UNIT])?;
            n.split_axis(y, 3, &plane)
        }
    }
}
