//! Quantises a factor: a constant at compile time, and anything else on the machine, once for each
//! time that it is written and outside the loops that only read it.

use tensim_diag::Diagnostic;
use tensim_isa::{DType, Dims, MAX_RANK, ReduceOp, UnaryOp};

use super::editor::{Editor, converted, read};
use super::scheme::{Scaling, Scheme};
use super::weights::Weights;
use crate::array::{Expr, Func, Item, Op, Origin, Role, Statement, View};

/// The dimensions of a factor that its product sums over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sums {
    /// The one along which blocks and sparse groups run.
    pub axis: usize,
    /// Whether those after it are summed too, as a convolution's rows and columns are.
    pub has_window: bool,
}

/// A factor in a scaled precision. Each view has the factor's shape but for the summed dimensions.
#[derive(Clone)]
pub struct Quantised {
    pub elements: View,
    pub scale: View,
    /// The scale of the whole tensor, if there is one.
    pub outer: Option<View>,
}

impl Sums {
    pub fn of(op: &Op, factor: usize) -> Self {
        Self { axis: op.summed_axes()[factor], has_window: op.window().is_some() }
    }

    pub fn has(self, dim: usize) -> bool {
        dim == self.axis || (self.has_window && dim > self.axis)
    }

    /// The view with a length of 1 wherever it broadcasts and is not summed.
    pub fn unbroadcast(self, view: &View) -> View {
        let repeats = |dim: usize| view.strides[dim] == 0 && !self.has(dim);
        (0..view.shape.len())
            .filter(|&dim| repeats(dim))
            .fold(view.clone(), |view, dim| view.slice(dim, 0, 1, 1))
    }

    /// The shape of a factor's scales: one for each `block`, or else for all that is summed.
    pub fn scales(self, shape: &[u64], block: Option<u64>) -> Dims<u64> {
        let len = |(dim, &len): (usize, &u64)| match block {
            Some(block) if dim == self.axis => len.div_ceil(block),
            None if self.has(dim) => 1,
            _ => len,
        };
        shape.iter().enumerate().map(len).collect()
    }
}

/// Repeats `view` along each dimension of `like` in which it has one index.
pub fn repeated(view: View, like: &View) -> View {
    View {
        lengths: like.lengths.clone(),
        ..view.broadcast(&like.shape).expect("it has one index or all")
    }
}

/// As [`repeated`], but only along the dimensions that are not summed.
pub fn stretched(view: View, factor: &View, sums: Sums) -> View {
    let mut like = factor.clone();
    for dim in (0..like.shape.len()).filter(|&dim| sums.has(dim)) {
        like.shape[dim] = view.shape[dim];
        like.lengths.set(dim, view.lengths.of(dim).cloned());
    }
    repeated(view, &like)
}

impl Editor {
    pub(super) fn quantise(
        &mut self,
        view: &View,
        sums: Sums,
        scheme: Scheme,
        origin: &Origin,
    ) -> Result<Quantised, Diagnostic> {
        let key = (view.clone(), sums, scheme);
        if let Some(known) = self.scopes.iter().find_map(|scope| scope.quantised.get(&key)) {
            return Ok(known.clone());
        }
        let depth = self.steady_depth(view);
        let quantised = match Weights::new(self, view, sums) {
            Some(weights) => weights.quantise(self, scheme),
            None if scheme.block.is_some() && view.shape.len() == MAX_RANK => {
                return Err(
                    origin.error(&format!("has {MAX_RANK} dimensions, and blocks need one more"))
                );
            }
            None => {
                let name = format!("{}.{}", self.arrays[view.array].name, scheme.precision).into();
                let origin = Origin { name, span: origin.span };
                Quantiser { editor: self, view, sums, scheme, depth, origin }.run()
            }
        };
        self.scopes[depth].quantised.insert(key, quantised.clone());
        Ok(quantised)
    }
}

/// Writes the statements that quantise one view.
struct Quantiser<'a> {
    editor: &'a mut Editor,
    view: &'a View,
    sums: Sums,
    scheme: Scheme,
    /// How many loops are around them.
    depth: usize,
    origin: Origin,
}

impl Quantiser<'_> {
    fn run(&mut self) -> Quantised {
        let (Self { view, sums, scheme, .. }, from) = (&*self, self.editor.dtype(self.view));
        let (view, sums, scheme) = (*view, *sums, *scheme);
        let part = self.in_whole_blocks(sums.unbroadcast(view));
        let order = part.memory_order();
        let block = scheme.block.map(|block| block.min(part.shape[sums.axis]));
        // With blocks, each view gains a dimension for the place within a block.
        let split =
            |view: &View, size| block.map_or(view.clone(), |_| split(view, sums.axis, size));
        let numbers = split(&part, block.unwrap_or(1));

        let magnitudes =
            split(&self.temporary("magnitude", from, &part, &order), block.unwrap_or(1));
        self.map(&magnitudes, Expr::Apply(Func::Unary(UnaryOp::Abs), vec![read(&numbers)]));
        let shape = sums.scales(&part.shape, block);
        let lengths =
            part.lengths.moved(|dim| Some(dim).filter(|&dim| shape[dim] == part.shape[dim]));
        let blocks = View { shape, lengths, ..part.clone() };
        let scale =
            self.temporary("scale", scheme.scales, &blocks, &rows_last(&order, &part, sums));
        let [peaks, divisors] = ["peak", "divisor"]
            .map(|it| split(&self.temporary(it, scheme.wide, &blocks, &order), 1));
        self.assign(&peaks, Op::Reduce { op: ReduceOp::Max, src: magnitudes, init: None });

        let outer = (scheme.scaling == Scaling::TwoLevel).then(|| {
            let one = View::whole(view.array, &vec![1; part.shape.len()]);
            let [most, outer] = ["tensor_peak", "tensor_scale"]
                .map(|it| self.temporary(it, scheme.wide, &one, &order));
            self.assign(
                &split(&most, 1),
                Op::Reduce { op: ReduceOp::Max, src: peaks.clone(), init: None },
            );
            self.map(&outer, scheme.tensor_scale_of(read(&most)));
            outer
        });
        let of_tensor = outer
            .as_ref()
            .map_or(Expr::Literal(scheme.wide, 0), |it| read(&repeated(split(it, 1), &peaks)));
        self.map(&split(&scale, 1), scheme.scale_of(read(&peaks), of_tensor.clone()));
        self.map(&divisors, scheme.divisor_of(read(&split(&scale, 1)), of_tensor));

        let mut elements = self.temporary(scheme.precision.name(), scheme.elements, &part, &order);
        let element = scheme.element_of(
            converted(read(&numbers), from, scheme.wide),
            read(&repeated(divisors, &numbers)),
        );
        self.map(&split(&elements, block.unwrap_or(1)), element);
        elements.shape[sums.axis] = view.shape[sums.axis];
        elements.lengths.set(sums.axis, view.lengths.of(sums.axis).cloned());
        let [elements, scale] = [elements, scale].map(|it| stretched(it, view, sums));
        Quantised { elements, scale, outer: outer.map(|it| stretched(it, view, sums)) }
    }

    /// The view itself, or else a copy in which zeros fill the last block and whatever a run leaves out.
    fn in_whole_blocks(&mut self, part: View) -> View {
        let (axis, dtype) = (self.sums.axis, self.editor.dtype(&part));
        let (len, is_fixed) = (part.shape[axis], part.lengths.of(axis).is_none());
        let Some(block) =
            self.scheme.block.map(|it| it.min(len)).filter(|&it| len % it != 0 || !is_fixed)
        else {
            return part;
        };
        let room = part.clone().slice(axis, 0, len.next_multiple_of(block), 1);
        let padded = self.temporary("padded", dtype, &room, &part.memory_order());
        let first = if is_fixed { len } else { 0 };
        self.map(
            &padded.clone().slice(axis, first, room.shape[axis] - first, 1),
            Expr::Literal(dtype, 0),
        );
        self.map(
            &View { shape: part.shape.clone(), lengths: part.lengths.clone(), ..padded.clone() },
            read(&part),
        );
        padded
    }

    /// A new array with the shape and the lengths of `like`, whose dimensions lie in `order`.
    fn temporary(&mut self, purpose: &str, dtype: DType, like: &View, order: &[usize]) -> View {
        let laid = like.clone().permute(order);
        let array =
            self.editor.declare((self.view, purpose), dtype, &laid.shape, Role::Temporary).array;
        laid.dense_in(array).unpermute(order)
    }

    fn map(&mut self, dst: &View, value: Expr) {
        self.assign(dst, Op::Map(value));
    }

    fn assign(&mut self, dst: &View, op: Op) {
        let statement = Statement { dst: dst.clone(), op, origin: self.origin.clone() };
        self.editor.push(self.depth, Item::Statement(statement));
    }
}

/// Cuts an axis into blocks of `size`.
fn split(view: &View, axis: usize, size: u64) -> View {
    let mut view = View {
        lengths: view.lengths.moved(|dim| Some(dim + usize::from(dim > axis))),
        ..view.clone()
    };
    view.shape.insert(axis + 1, size);
    view.strides.insert(axis + 1, view.strides[axis]);
    (view.shape[axis], view.strides[axis]) =
        (view.shape[axis] / size, view.strides[axis] * size as i64);
    view
}

/// The order for scales. A tile has few blocks of many rows, so the rows must lie side by side.
fn rows_last(order: &[usize], factor: &View, sums: Sums) -> Dims<usize> {
    let mut order: Dims<usize> = order.iter().copied().collect();
    let long: Dims<usize> =
        (0..order.len()).filter(|&place| factor.shape[order[place]] > 1).collect();
    if let [.., rows, last] = long[..]
        && order[last] == sums.axis
    {
        order.swap(rows, last);
    }
    order
}
