//! Matrix products and convolutions.

use tensim_isa::{DType, Dims, Number, Window};

use super::map::{common_shape, common_type};
use super::reduce::windows;
use super::{BuildError, Builder, Result, Value, checked_shape, require, scalar};
use crate::array::{Expr, Op, Product};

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
        let a_shape = if is_row { vec![1, a.shape[0]] } else { a.shape.to_vec() };
        let b_shape = if is_column { vec![b.shape[0], 1] } else { b.shape.to_vec() };
        let ([a_batch @ .., m, k], [b_batch @ .., rows, n]) = (&a_shape[..], &b_shape[..]) else {
            unreachable!("both are matrices")
        };
        require!(k == rows, Shape, "`matmul` of {k} columns by {rows} rows");
        let batch = common_shape([a_batch, b_batch])?;
        let batched = |matrix: &[u64]| checked_shape(&[&batch, matrix].concat());
        let mut operands = vec![];
        for (value, shape) in [(a, &a_shape), (b, &b_shape)] {
            let matrices = self.reshape(value, shape)?;
            operands.push(self.broadcast(matrices, &batched(&shape[shape.len() - 2..])?)?);
        }
        let kept = [(*m, is_row), (*n, is_column)].into_iter().filter(|(_, dropped)| !dropped);
        let shape = batched(&kept.map(|(len, _)| len).collect::<Vec<_>>())?;
        self.product(operands, sums, &shape, batched(&[*m, *n])?, Op::Matmul)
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
        self.product(vec![x, w], sums, &shape, shape.clone(), conv)
    }

    /// A product that writes the shape `written`, and is seen as `shape`.
    fn product(
        &mut self,
        mut operands: Vec<Value>,
        sums: Accumulate,
        shape: &[u64],
        written: Dims<u64>,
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
        let init = self.broadcast(init, shape)?;
        if operands.iter().any(|operand| operand.elements() == 0) {
            return Ok(init);
        }
        let (a, b) = (self.view(operands.remove(0))?, self.view(operands.remove(0))?);
        let init = match init.expr() {
            Some(Expr::Literal(_, 0)) => None,
            _ => Some(self.reshape(init, &written).and_then(|init| self.view(init))?),
        };
        let (fused, as_written) = (!sums.unfused, sums.as_written);
        let product = Product { a, b, init, fused, as_written, refines: false };
        self.reshape(Value::op(dtype, written, op(product)), shape)
    }
}
