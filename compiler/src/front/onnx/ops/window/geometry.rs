//! The attributes that say how a window moves, for rows (index 0) and columns (index 1).

use tensim_isa::Window;

use crate::array::Value;
use crate::front::onnx::node::{MAX_LIST, Node, Result, ensure, required};

pub struct Geometry {
    /// With the padding that `pads` gives.
    pub window: Window,
    pub auto_pad: &'static str,
    ceil: bool,
}

/// The rows and columns of a batch of lines or images.
pub fn plane(x: &Value) -> [u64; 2] {
    [if x.rank() == 4 { x.shape()[2] } else { 1 }, x.shape()[x.rank() - 1]]
}

pub fn as_image(n: &mut Node, x: Value) -> Result {
    let shape = [&x.shape()[..2], &plane(&x)].concat();
    n.reshape(x, &shape)
}

/// Undoes [`as_image`] on a result, which gets the rank of `x`.
pub fn like(n: &mut Node, y: Value, x: &Value) -> Result {
    let shape = [&y.shape()[..2], &y.shape()[6 - x.rank()..]].concat();
    n.reshape(y, &shape)
}

/// An attribute with `N` numbers for each axis of `x`, none below `least`, which a line's rows get.
pub fn per_axis<const N: usize>(
    n: &Node,
    name: &str,
    x: &Value,
    least: u64,
) -> Result<Option<[[u64; 2]; N]>> {
    let Some(given) = n.ints(name)? else { return Ok(None) };
    let axes = x.rank() - 2;
    ensure!(given.len() == N * axes, "`{name}` must have {} numbers", N * axes);
    let is_allowed = |&number: &i64| (least..=MAX_LIST).contains(&(number as u64));
    ensure!(given.iter().all(is_allowed), "`{name}` cannot be {given:?}");
    Ok(Some(std::array::from_fn(|part| match given[part * axes..][..axes] {
        [rows, columns] => [rows as u64, columns as u64],
        _ => [least, given[part] as u64],
    })))
}

fn check_rank(x: &Value) -> Result<()> {
    ensure!(matches!(x.rank(), 3 | 4), "only windows over 1 or 2 axes are supported");
    Ok(())
}

impl Geometry {
    pub fn of_conv(n: &Node, x: &Value, w: &Value) -> Result<Self> {
        check_rank(x)?;
        ensure!(w.rank() == x.rank(), "the weights must have the input's rank");
        let size = plane(w);
        ensure!(size.iter().all(|len| (1..=MAX_LIST).contains(len)), "{w} is no filter");
        let declared = per_axis(n, "kernel_shape", x, 1)?;
        ensure!(declared.is_none_or(|found| found == [size]), "`kernel_shape` is not the weights'");
        Self::new(n, x, size, false)
    }

    pub fn of_pool(n: &Node, x: &Value) -> Result<Self> {
        check_rank(x)?;
        let [size] = required("kernel_shape", per_axis(n, "kernel_shape", x, 1)?)?;
        Self::new(n, x, size, n.flag("ceil_mode", false)?)
    }

    fn new(n: &Node, x: &Value, size: [u64; 2], ceil: bool) -> Result<Self> {
        let [stride] = per_axis(n, "strides", x, 1)?.unwrap_or([[1; 2]]);
        let [dilation] = per_axis(n, "dilations", x, 1)?.unwrap_or([[1; 2]]);
        let pads @ [before, after] = per_axis(n, "pads", x, 0)?.unwrap_or_default();
        let auto_pad = n.word("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
        ensure!(auto_pad == "NOTSET" || pads == [[0; 2]; 2], "it has both `pads` and `auto_pad`");
        let ceil = ceil && auto_pad == "NOTSET";
        Ok(Self { window: Window { size, stride, dilation, before, after }, auto_pad, ceil })
    }

    /// From a window's first tap to its last.
    pub fn reach(&self, axis: usize) -> u64 {
        (self.window.size[axis] - 1) * self.window.dilation[axis] + 1
    }

    /// The window with the padding that `auto_pad` asks for.
    pub fn padded(&self, x: &Value) -> Window {
        let mut window = self.window;
        for (axis, len) in plane(x).into_iter().enumerate() {
            let last = len.saturating_sub(1) / window.stride[axis] * window.stride[axis];
            let total = (last + self.reach(axis)).saturating_sub(len);
            (window.before[axis], window.after[axis]) = match self.auto_pad {
                "SAME_UPPER" => (total / 2, total.div_ceil(2)),
                "SAME_LOWER" => (total.div_ceil(2), total / 2),
                _ => continue,
            };
        }
        window
    }

    /// [`padded`](Self::padded), and with `ceil_mode` enough more for a last window, unless it
    /// would start past the input.
    pub fn rounded(&self, x: &Value) -> Window {
        let mut window = self.padded(x);
        for (axis, len) in plane(x).into_iter().enumerate().filter(|_| self.ceil) {
            let end = window.before[axis] + len;
            let room = (end + window.after[axis]).saturating_sub(self.reach(axis));
            let last = room.next_multiple_of(window.stride[axis]);
            if last < end {
                let needed = (last + self.reach(axis)).saturating_sub(end);
                window.after[axis] = window.after[axis].max(needed);
            }
        }
        window
    }
}
