//! Matrix products and convolutions.

use tensim_isa::{DType, Dims, Number, Window};

use super::lengths::{common_extents, matrices};
use super::map::common_type;
use super::reduce::windows;
use super::{BuildError, Builder, Result, Value, checked_shape, require, scalar};
use crate::array::{Expr, Lengths, Op, Product};

/// How a product's sums are made. The default is fused, from +0, in the usual accumulator.
#[derive(Clone, Debug, Default)]
pub struct Accumulate {
    pub dtype: Option<DType>,
    /// Broadcasts to the result.
    pub init: Option<Value>,
    pub unfused: bool,
    /// See [`Product::as_written`].
    pub as_written: bool,
}

impl Builder {
    /// As in NumPy: leading dimensions broadcast, and a vector is a row on the left or a column on
    /// the right, which the result then lacks.
    pub fn matmul(&mut self, a: Value, b: Value, sums: Accumulate) -> Result<Value> {
        require!(a.rank() > 0 && b.rank() > 0, Shape, "`matmul` does not take a scalar");
        let (is_row, is_column) = (a.rank() == 1, b.rank() == 1);
        let a = if is_row { self.reshape(a.clone(), &[1, a.shape[0]])? } else { a };
        let b = if is_column { self.reshape(b.clone(), &[b.shape[0], 1])? } else { b };
        let ([m, k], [rows, n]) = ([2, 1].map(|at| a.rank() - at), [2, 1].map(|at| b.rank() - at));
        let lens = [a.shape[k], b.shape[rows]];
        require!(lens[0] == lens[1], Shape, "`matmul` of {} columns by {} rows", lens[0], lens[1]);
        let batch = common_extents([&a, &b], 2)?;
        let sides = [[(&a, m), (&a, k)], [(&a, k), (&b, n)], [(&a, m), (&b, n)]];
        let [left, right, (written, lengths)] = sides.map(|sides| matrices(&batch, sides));
        let kept = [(a.shape[m], is_row), (b.shape[n], is_column)].into_iter().filter(|it| !it.1);
        let shape: Vec<_> = batch.0.iter().copied().chain(kept.map(|(len, _)| len)).collect();
        let operands =
            vec![self.stretch(a, &left.0, &left.1)?, self.stretch(b, &right.0, &right.1)?];
        self.product(operands, sums, &shape, (checked_shape(&written)?, lengths), Op::Matmul)
    }

    /// Convolves `x (N, C, H, W)` with `w (K, C / groups, R, S)`, whose R and S replace the size of
    /// `window`. Padding holds `fill`.
    pub fn conv(
        &mut self,
        [x, w]: [Value; 2],
        window: Window,
        groups: u64,
        fill: Number,
        sums: Accumulate,
    ) -> Result<Value> {
        let (&[_, channels, _, _], &[filters, depth, rows, columns]) = (x.shape(), w.shape())
        else {
            return Err(BuildError::Shape("`conv` takes an NCHW input and OIHW weights".into()));
        };
        let divides = groups > 0 && filters % groups == 0;
        require!(divides, Argument, "{filters} filters do not make {groups} equal groups");
        require!(
            depth.checked_mul(groups) == Some(channels),
            Shape,
            "the input has {channels} channels, but the weights take {groups} × {depth}"
        );
        let window = Window { size: [rows, columns], ..window };
        let shape = windows(&x, filters, &window)?;
        let (dtype, x) = self.settle(x)?;
        let fill = scalar::literal(fill, dtype)?;
        let conv = |product| Op::Conv { product, window, groups, fill };
        self.product(vec![x, w], sums, &shape, (shape.clone(), Lengths::default()), conv)
    }

    /// A product that writes the shape `written`, and is seen as `shape`.
    fn product(
        &mut self,
        mut operands: Vec<Value>,
        sums: Accumulate,
        shape: &[u64],
        (written, lengths): (Dims<u64>, Lengths),
        op: impl FnOnce(Product) -> Op,
    ) -> Result<Value> {
        let mut types: Vec<DType> = operands.iter().filter_map(Value::dtype).collect();
        if types.len() < 2 || !types.iter().all(|dtype| dtype.is_integer()) {
            types = vec![common_type(&operands)];
            operands = self.all_typed(operands, types[0])?;
        }
        let widest = types.iter().max_by_key(|dtype| dtype.bits()).expect("there are operands");
        require!(*widest != DType::Bool, Type, "cannot multiply bool");
        let dtype = sums.dtype.unwrap_or(widest.accumulator());
        for operand in types {
            require!(dtype.holds(operand), Type, "cannot add products of {operand} in {dtype}");
        }
        let init = self.typed(sums.init.unwrap_or(0.into()), dtype)?;
        let seen = lengths.reshaped(&written, shape).expect("only dimensions of 1 are dropped");
        let init = self.stretch(init, shape, &seen)?;
        if operands.iter().any(|operand| operand.elements() == 0) {
            return Ok(init);
        }
        let (a, b) = (self.view(operands.remove(0))?, self.view(operands.remove(0))?);
        let init = match init.expr() {
            Some(Expr::Literal(_, 0)) => None,
            _ => Some(self.reshape(init, &written).and_then(|init| self.view(init))?),
        };
        let (fused, as_written) = (!sums.unfused, sums.as_written);
        let product = Product { a, b, init, fused, as_written, refines: false, macs: None };
        self.reshape(Value::op(dtype, written, op(product)).with(lengths), shape)
    }
}
