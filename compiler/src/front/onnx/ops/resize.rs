//! Resizing, one axis at a time: each output is a weighted sum of a few inputs along the axis.
//!
//! The positions and the weights are worked out at import.

use tensim_isa::Number::{Float, Int};
use tensim_isa::{BinaryOp, DType, ReduceOp};

use super::Row;
use super::common::{axes, dtype, lengths};
use crate::array::Value;
use crate::front::onnx::node::{MAX_LIST, Node, Result, ensure, required};

pub const ROWS: &[Row] = &[("Resize", 10, resize), ("Upsample", 7, resize)];

const TRANSFORMS: &[&str] = &[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
];

struct Method {
    mode: &'static str,
    transform: &'static str,
    nearest: &'static str,
    cubic_a: f64,
    antialias: bool,
    exclude_outside: bool,
    extrapolation: f64,
}

/// One axis that is resized.
struct Line {
    axis: usize,
    from: u64,
    to: u64,
    scale: f64,
    /// The part of the input that is taken, in fractions of it.
    region: [f64; 2],
}

fn resize(n: &mut Node) -> Result {
    let mut x = n.input(0)?;
    let (method, to) = (Method::read(n)?, dtype(&x));
    ensure!(method.mode == "nearest" || to.is_float(), "only floats can be interpolated");
    for line in lines(n, &x, &method)? {
        ensure!(line.from > 0 && line.to <= MAX_LIST, "cannot resize {} to {}", line.from, line.to);
        if (line.to, line.scale, line.region) != (line.from, 1.0, [0.0, 1.0]) {
            x = method.apply(n, x, &line)?;
        }
    }
    n.cast(x, to)
}

fn lines(n: &Node, x: &Value, method: &Method) -> Result<Vec<Line>> {
    let named = n.ints("axes")?.filter(|named| !named.is_empty());
    let resized = axes(x, &named.unwrap_or_else(|| (0..x.rank() as i64).collect()))?;
    let from: Vec<u64> = resized.iter().map(|&axis| x.shape()[axis]).collect();
    let (scales, lens) = scales_and_lengths(n, &from)?;
    let mut regions = [vec![0.0; from.len()], vec![1.0; from.len()]].concat();
    // Other transforms have no use for the region, even if it is given.
    if n.optional(1).is_some() && method.transform == "tf_crop_and_resize" {
        regions = n.known_floats(1)?;
        ensure!(regions.len() == 2 * from.len(), "`roi` must have {} numbers", 2 * from.len());
    }
    let line = |(i, axis)| {
        let region = [regions[i], regions[from.len() + i]];
        Line { axis, from: from[i], to: lens[i], scale: scales[i], region }
    };
    Ok(resized.into_iter().enumerate().map(line).collect())
}

/// The node gives one of the two, and the other follows.
fn scales_and_lengths(n: &Node, from: &[u64]) -> Result<(Vec<f64>, Vec<u64>)> {
    let policy = n.word("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])?;
    let is_given = |index| n.optional(index).is_some_and(|list| list.elements() > 0);
    let scaled = |scales: &[f64], half| {
        from.iter().zip(scales).map(|(&len, scale)| (len as f64 * scale + half) as u64).collect()
    };
    if is_given(3) {
        let lens = lengths(&n.known_ints(3)?)?;
        ensure!(!is_given(2), "it has both `scales` and `sizes`");
        ensure!(lens.len() == from.len(), "`sizes` must have {} numbers", from.len());
        ensure!(!lens.contains(&0), "`sizes` must be positive");
        let ratios = lens.iter().zip(from).map(|(&to, &from)| to as f64 / from as f64);
        let common = match policy {
            "stretch" => return Ok((ratios.collect(), lens)),
            "not_larger" => ratios.fold(f64::INFINITY, f64::min),
            _ => ratios.fold(0.0, f64::max),
        };
        let scales = vec![common; from.len()];
        return Ok((scales.clone(), scaled(&scales, 0.5)));
    }
    let scales = match n.opset {
        ..9 => required("scales", n.floats("scales")?)?,
        9..11 => n.known_floats(1)?,
        _ => n.known_floats(2)?,
    };
    let fits = scales.len() == from.len() && scales.iter().all(|&scale| scale > 0.0);
    ensure!(fits, "`scales` must have {} positive numbers", from.len());
    // Scales are f32, and so is the product in other runtimes: 10 × 0.7 must give 7.
    let len = |(&len, &scale): (&u64, &f64)| (len as f32 * scale as f32) as u64;
    let lens = from.iter().zip(&scales).map(len).collect();
    Ok((scales, lens))
}

impl Method {
    fn read(n: &Node) -> Result<Self> {
        let roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil", ""];
        let (transform, nearest) = match n.opset {
            ..11 => ("asymmetric", ""),
            _ => (
                n.word("coordinate_transformation_mode", TRANSFORMS)?,
                n.word("nearest_mode", &roundings)?,
            ),
        };
        Ok(Self {
            mode: n.word("mode", &["nearest", "linear", "cubic"])?,
            transform,
            nearest,
            cubic_a: n.float("cubic_coeff_a")?.unwrap_or(-0.75),
            antialias: n.flag("antialias", false)?,
            exclude_outside: n.flag("exclude_outside", false)?,
            extrapolation: n.float("extrapolation_value")?.unwrap_or(0.0),
        })
    }

    /// Where in the input an output lies.
    fn source(&self, line: &Line, index: u64) -> f64 {
        let (at, from, [start, end]) = (index as f64, line.from as f64, line.region);
        let last = line.to as f64 - 1.0;
        // A scale is an f32, so 3 / 0.6 is 5 only to that precision.
        let unscaled = |at: f64| f64::from((at / line.scale) as f32);
        let centre = unscaled(at + 0.5);
        match self.transform {
            "asymmetric" => unscaled(at),
            "tf_half_pixel_for_nn" => centre,
            "half_pixel_symmetric" => (from - 1.0) / 2.0 + unscaled(at - last / 2.0),
            "pytorch_half_pixel" | "align_corners" if line.to == 1 => 0.0,
            "align_corners" => at * (from - 1.0) / last,
            "tf_crop_and_resize" if line.to == 1 => (start + end) / 2.0 * (from - 1.0),
            "tf_crop_and_resize" => start * (from - 1.0) + at * (end - start) * (from - 1.0) / last,
            _ => centre - 0.5,
        }
    }

    fn nearest(&self, line: &Line, index: u64) -> i64 {
        let at = self.source(line, index);
        let rounded = match self.nearest {
            "round_prefer_floor" => (at - 0.5).ceil(),
            "round_prefer_ceil" => (at + 0.5).floor(),
            "ceil" => at.ceil(),
            // The only rule before opset 11.
            "" if line.scale < 1.0 => at.ceil(),
            _ => at.floor(),
        };
        (rounded as i64).clamp(0, line.from as i64 - 1)
    }

    /// The weight of an input at some distance.
    fn kernel(&self, distance: f64) -> f64 {
        let (x, a) = (distance.abs(), self.cubic_a);
        match self.mode {
            "linear" => (1.0 - x).max(0.0),
            _ if x <= 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            _ if x < 2.0 => a * (((x - 5.0) * x + 8.0) * x - 4.0),
            _ => 0.0,
        }
    }

    fn apply(&self, n: &mut Node, x: Value, line: &Line) -> Result {
        let y = match self.mode {
            "nearest" => n.take(x, line.axis, line.to, |index| self.nearest(line, index))?,
            _ => self.interpolate(n, x, line)?,
        };
        if self.transform != "tf_crop_and_resize" {
            return Ok(y);
        }
        let input = 0.0..=(line.from - 1) as f64;
        let is_inside = |index| Int(input.contains(&self.source(line, index)).into());
        let inside = n.table(DType::Bool, &[line.to], is_inside)?;
        let inside = n.along(inside, line.axis, y.rank())?;
        Ok(n.b.select(inside, y, self.extrapolation.into())?)
    }

    fn interpolate(&self, n: &mut Node, x: Value, line: &Line) -> Result {
        let squeeze = if self.antialias { line.scale.min(1.0) } else { 1.0 };
        let radius = (if self.mode == "linear" { 1.0 } else { 2.0 } / squeeze).ceil();
        let taps = (2.0 * radius) as u64;
        ensure!(taps.saturating_mul(line.to) <= MAX_LIST, "its filter is too long");
        let (mut indices, mut weights) = (vec![], vec![]);
        for index in 0..line.to {
            let (at, last) = (self.source(line, index), (line.from - 1) as f64);
            let places = (1..=taps).map(|tap| at.floor() - radius + tap as f64);
            let weight = |place: f64| match self.exclude_outside && !(0.0..=last).contains(&place) {
                true => 0.0,
                false => self.kernel((place - at) * squeeze),
            };
            let total: f64 = places.clone().map(weight).sum();
            weights.extend(places.clone().map(|place| weight(place) / total));
            indices.extend(places.map(|place| place.clamp(0.0, last) as i64));
        }
        let (axis, wide) = (line.axis, dtype(&x).accumulator());
        let indices = n.table(DType::I32, &[line.to, taps], |at| Int(indices[at as usize]))?;
        let shape = [vec![line.to, taps], vec![1; x.rank() - axis - 1]].concat();
        let weights = n.table(wide, &shape, |at| Float(weights[at as usize]))?;
        let neighbours = n.b.gather(x, indices, axis)?;
        let neighbours = n.widen(neighbours)?;
        let terms = n.binary(BinaryOp::Mul, neighbours, weights)?;
        Ok(n.b.reduce(ReduceOp::Sum, terms, &[axis + 1], false, None)?)
    }
}
