//! The attributes that say how a window moves along each axis after the batch and the channels.

use crate::array::Value;
use crate::front::onnx::node::{MAX_LIST, Node, Result, ensure, required};

/// How a window moves along one axis.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Slide {
    pub size: u64,
    pub stride: u64,
    pub dilation: u64,
    /// The padding.
    pub before: u64,
    pub after: u64,
}

impl Slide {
    /// Takes each index by itself.
    pub const UNIT: Self = Self { size: 1, stride: 1, dilation: 1, before: 0, after: 0 };

    /// From the first tap to the last.
    pub fn reach(self) -> u64 {
        (self.size - 1) * self.dilation + 1
    }

    /// How many places the window takes along an axis of `len`.
    pub fn places(self, len: u64) -> Result<u64> {
        let room = (self.before + len + self.after).checked_sub(self.reach()).filter(|_| len > 0);
        let unfit = || format!("the window does not fit in an axis of {len} and its padding");
        Ok(room.ok_or_else(unfit)? / self.stride + 1)
    }

    /// The index under a tap, which is outside the axis where the tap lies on padding.
    pub fn index(self, place: u64, tap: u64) -> i64 {
        (place * self.stride + tap * self.dilation) as i64 - self.before as i64
    }
}

pub struct Geometry {
    /// With the padding that `pads` gives.
    pub slides: Vec<Slide>,
    pub auto_pad: &'static str,
    lens: Vec<u64>,
    ceil: bool,
}

/// An attribute with `count` numbers, none below `least`.
pub fn numbers(n: &Node, name: &str, count: usize, least: u64) -> Result<Option<Vec<u64>>> {
    n.ints(name)?.map(|given| checked(name, &given, count, least)).transpose()
}

pub fn checked(name: &str, given: &[i64], count: usize, least: u64) -> Result<Vec<u64>> {
    ensure!(given.len() == count, "`{name}` must have {count} numbers");
    let is_allowed = |&number: &i64| (least..=MAX_LIST).contains(&(number as u64));
    ensure!(given.iter().all(is_allowed), "`{name}` cannot be {given:?}");
    Ok(given.iter().map(|&number| number as u64).collect())
}

/// A window of these sizes, as `strides`, `dilations` and `pads` move it.
pub fn slides(n: &Node, sizes: &[u64]) -> Result<Vec<Slide>> {
    let axes = sizes.len();
    let strides = numbers(n, "strides", axes, 1)?.unwrap_or(vec![1; axes]);
    let dilations = numbers(n, "dilations", axes, 1)?.unwrap_or(vec![1; axes]);
    let pads = numbers(n, "pads", 2 * axes, 0)?.unwrap_or(vec![0; 2 * axes]);
    let slide = |axis: usize| Slide {
        size: sizes[axis],
        stride: strides[axis],
        dilation: dilations[axis],
        before: pads[axis],
        after: pads[axes + axis],
    };
    Ok((0..axes).map(slide).collect())
}

fn spatial(x: &Value) -> Result<&[u64]> {
    ensure!(x.rank() > 2, "{x} has no axis after the batch and the channels");
    Ok(&x.shape()[2..])
}

impl Geometry {
    pub fn of_conv(n: &Node, x: &Value, w: &Value) -> Result<Self> {
        ensure!(w.rank() == x.rank(), "the weights must have the input's rank");
        let sizes = spatial(w)?;
        ensure!(sizes.iter().all(|len| (1..=MAX_LIST).contains(len)), "{w} is no filter");
        let declared = numbers(n, "kernel_shape", sizes.len(), 1)?;
        ensure!(declared.is_none_or(|found| found == sizes), "`kernel_shape` is not the weights'");
        Self::new(n, x, sizes, false)
    }

    pub fn of_pool(n: &Node, x: &Value) -> Result<Self> {
        let sizes = required("kernel_shape", numbers(n, "kernel_shape", spatial(x)?.len(), 1)?)?;
        Self::new(n, x, &sizes, n.flag("ceil_mode", false)?)
    }

    fn new(n: &Node, x: &Value, sizes: &[u64], ceil: bool) -> Result<Self> {
        let auto_pad = n.word("auto_pad", &["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
        let mut slides = slides(n, sizes)?;
        // Any other `auto_pad` replaces `pads`.
        if !matches!(auto_pad, "NOTSET" | "") {
            slides.iter_mut().for_each(|slide| (slide.before, slide.after) = (0, 0));
        }
        Ok(Self { slides, auto_pad, lens: spatial(x)?.to_vec(), ceil })
    }

    /// The window with the padding that `auto_pad` asks for.
    pub fn padded(&self) -> Vec<Slide> {
        let pad = |(&slide, &len): (&Slide, &u64)| {
            let last = len.saturating_sub(1) / slide.stride * slide.stride;
            let total = (last + slide.reach()).saturating_sub(len);
            match self.auto_pad {
                "SAME_UPPER" => Slide { before: total / 2, after: total.div_ceil(2), ..slide },
                "SAME_LOWER" => Slide { before: total.div_ceil(2), after: total / 2, ..slide },
                _ => slide,
            }
        };
        self.slides.iter().zip(&self.lens).map(pad).collect()
    }

    /// [`padded`](Self::padded), and with `ceil_mode` enough more for a last window, unless it
    /// would start past the input.
    pub fn rounded(&self) -> Vec<Slide> {
        let mut slides = self.padded();
        for (slide, len) in slides.iter_mut().zip(&self.lens).filter(|_| self.ceil) {
            let end = slide.before + len;
            let room = (end + slide.after).saturating_sub(slide.reach());
            let last = room.next_multiple_of(slide.stride);
            if last < end {
                slide.after = slide.after.max((last + slide.reach()).saturating_sub(end));
            }
        }
        slides
    }
}
