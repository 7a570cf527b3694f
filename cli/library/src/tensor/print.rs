//! A tensor's values for people: a summary, and its corners as NumPy prints them.

use tensim_isa::{ArgOp, Tensor, num};

/// A tensor with more elements than this is shown by its corners.
const MOST_ELEMENTS: usize = 256;
/// How many indices are kept at each end of a dimension.
const EDGE: u64 = 3;

/// As in `from -1.5 to 2.0, 3 infinite, 1 NaN`. Nothing for a tensor of fewer than two elements.
pub fn summary(tensor: &Tensor) -> Option<String> {
    let dtype = tensor.dtype();
    let count =
        |is: fn(f64) -> bool| tensor.bits().filter(|&it| is(num::to_f64(it, dtype))).count();
    let finite = || tensor.bits().filter(|&bits| num::is_finite(bits, dtype));
    let ends = [ArgOp::Min, ArgOp::Max]
        .map(|op| finite().reduce(|best, it| if op.prefers(dtype, it, best) { it } else { best }));
    let range = ends[0].zip(ends[1]).map(|(least, most)| {
        format!("from {} to {}", num::text(least, dtype), num::text(most, dtype))
    });
    let others = [(count(f64::is_infinite), "infinite"), (count(f64::is_nan), "NaN")];
    let others = others.iter().filter(|it| it.0 > 0).map(|(count, what)| format!("{count} {what}"));
    (tensor.bits().len() > 1).then(|| Vec::from_iter(range.into_iter().chain(others)).join(", "))
}

/// A row to a line, in brackets.
pub fn corners(tensor: &Tensor) -> String {
    if tensor.bits().len() == 0 {
        return "[]".into();
    }
    let cells = Cells { tensor, is_cut: tensor.bits().len() > MOST_ELEMENTS, width: 0 };
    let plain = cells.block(0, 0);
    let width = plain.split(['[', ']', ',', ' ', '\n']).map(str::len).max().unwrap_or(0);
    Cells { width, ..cells }.block(0, 0)
}

struct Cells<'a> {
    tensor: &'a Tensor,
    is_cut: bool,
    width: usize,
}

impl Cells<'_> {
    /// The dimensions from `dim` on, at a row-major `position` among those before it.
    fn block(&self, dim: usize, position: u64) -> String {
        let (shape, dtype) = (self.tensor.shape(), self.tensor.dtype());
        let Some(&len) = shape.get(dim) else {
            let bits = self.tensor.element(position);
            return format!("{:>1$}", num::text(bits, dtype), self.width);
        };
        let item = |index| self.block(dim + 1, position * len + index);
        let items: Vec<_> = match self.is_cut && len > 2 * EDGE {
            true => (0..EDGE)
                .map(item)
                .chain(["...".into()])
                .chain((len - EDGE..len).map(item))
                .collect(),
            false => (0..len).map(item).collect(),
        };
        let gap =
            if dim + 1 == shape.len() { " ".into() } else { format!("\n{}", " ".repeat(dim + 1)) };
        format!("[{}]", items.join(&format!(",{gap}")))
    }
}
