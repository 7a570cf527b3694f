//! Matrix products and convolutions.

use tensim_isa::{Arithmetic, Companions, DType, Dims, Number, Sparse, Window};

use super::lengths::{common_extents, matrices};
use super::map::{common_type, has_arithmetic};
use super::reduce::windows;
use super::{BuildError, Builder, Result, Value, checked_shape, require, scalar};
use crate::array::{Expr, Lengths, Op, Product, View};

/// How a product's sums are made. The default is fused, from +0, in the usual accumulator.
#[derive(Clone, Debug, Default)]
pub struct Accumulate {
    pub dtype: Option<DType>,
    /// Broadcasts to the result.
    pub init: Option<Value>,
    pub unfused: bool,
    /// See [`Product::as_written`].
    pub as_written: bool,
    /// See [`Product::has_offset`].
    pub has_offset: bool,
    /// Each broadcasts to its factor, but for the summed axis. One scale along that serves all of it.
    pub companions: Box<Companions<Value>>,
}

impl Builder {
    /// As in NumPy: leading dimensions broadcast, and a vector is a row on the left or a column on
    /// the right, which the result then lacks.
    pub fn matmul(&mut self, a: Value, b: Value, mut sums: Accumulate) -> Result<Value> {
        require!(a.rank() > 0 && b.rank() > 0, Shape, "`matmul` does not take a scalar");
        let (is_row, is_column) = (a.rank() == 1, b.rank() == 1);
        let a = if is_row { self.reshape(a.clone(), &[1, a.shape[0]])? } else { a };
        let b = if is_column { self.reshape(b.clone(), &[b.shape[0], 1])? } else { b };
        if is_column {
            self.as_columns(&mut sums.companions)?;
        }
        let ([m, k], [rows, n]) = ([2, 1].map(|at| a.rank() - at), [2, 1].map(|at| b.rank() - at));
        let lens = [a.shape[k], b.shape[rows]];
        if let Some(Sparse { pattern, .. }) = &sums.companions.sparse {
            let kept = pattern.of(lens[0]);
            require!(
                kept == lens[1],
                Shape,
                "{pattern} keeps {kept} of {} terms, not {}",
                lens[0],
                lens[1]
            );
            require!(a.lengths.of(k).is_none(), Shape, "the length of a sparse sum cannot vary");
        } else {
            require!(
                lens[0] == lens[1],
                Shape,
                "`matmul` of {} columns by {} rows",
                lens[0],
                lens[1]
            );
        }
        let batch = common_extents([&a, &b], 2)?;
        let sides = [[(&a, m), (&a, k)], [(&a, k), (&b, n)], [(&a, m), (&b, n)]];
        let [left, mut right, (written, lengths)] = sides.map(|sides| matrices(&batch, sides));
        right.0[batch.0.len()] = lens[1];
        let kept = [(a.shape[m], is_row), (b.shape[n], is_column)].into_iter().filter(|it| !it.1);
        let shape: Vec<_> = batch.0.iter().copied().chain(kept.map(|(len, _)| len)).collect();
        let operands =
            vec![self.stretch(a, &left.0, &left.1)?, self.stretch(b, &right.0, &right.1)?];
        let axes = [1, 2].map(|back| written.len() - back);
        let companions =
            self.companions(&sums.companions, [&operands[0], &operands[1]], axes, lens[0])?;
        self.product(
            (operands, companions),
            sums,
            &shape,
            (checked_shape(&written)?, lengths),
            Op::Matmul,
        )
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
            channels % groups == 0 && sums.companions.kept(channels / groups) == depth,
            Shape,
            "the input has {channels} channels, but the weights take {groups} × {depth}{}",
            sums.companions
                .sparse
                .as_ref()
                .map_or(String::new(), |it| format!(" at {}", it.pattern))
        );
        let is_plain = groups == 1 && fill == Number::ZERO;
        require!(
            is_plain || sums.companions.scales[0].is_none(),
            Argument,
            "a scaled input has one group"
        );
        let companions = self.companions(&sums.companions, [&x, &w], [1, 1], channels / groups)?;
        let window = Window { size: [rows, columns], ..window };
        let shape = windows(&x, filters, &window)?;
        let (dtype, x) = self.settle(x)?;
        let fill = scalar::literal(fill, dtype)?;
        let conv = |product| Op::Conv { product, window, groups, fill };
        self.product(
            (vec![x, w], companions),
            sums,
            &shape,
            (shape.clone(), Lengths::default()),
            conv,
        )
    }

    /// A product that writes the shape `written`, and is seen as `shape`.
    fn product(
        &mut self,
        (mut operands, companions): (Vec<Value>, Companions<View>),
        sums: Accumulate,
        shape: &[u64],
        (written, lengths): (Dims<u64>, Lengths),
        op: impl FnOnce(Product) -> Op,
    ) -> Result<Value> {
        let mut types: Vec<DType> = operands.iter().filter_map(Value::dtype).collect();
        let is_scaled = companions.is_scaled();
        if is_scaled {
            require!(!sums.unfused, Argument, "a scaled product is always fused");
            types = self.value_types(&operands, &companions)?.into();
        } else if types.len() < 2 || !types.iter().all(|dtype| dtype.is_integer()) {
            types = vec![common_type(&operands)];
            operands = self.all_typed(operands, types[0])?;
        }
        let widest =
            types.iter().max_by_key(|it| (it.is_float(), it.bits())).expect("there are operands");
        require!(*widest != DType::Bool, Type, "cannot multiply bool");
        let dtype = sums.dtype.unwrap_or(widest.accumulator());
        has_arithmetic(dtype)?;
        if sums.unfused && widest.is_float() {
            has_arithmetic(*widest)?;
        }
        for operand in types {
            let adds = if is_scaled { dtype.represents(operand) } else { dtype.holds(operand) };
            require!(adds, Type, "cannot add products of {operand} in {dtype}");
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
        let Accumulate { unfused, as_written, has_offset, .. } = sums;
        let arithmetic = if unfused { Arithmetic::Unfused } else { Arithmetic::Fused };
        let companions = companions.into();
        let product =
            Product { companions, init, arithmetic, as_written, has_offset, ..Product::new(a, b) };
        self.reshape(Value::op(dtype, written, op(product)).with(lengths), shape)
    }
}
