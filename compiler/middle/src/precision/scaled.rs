//! Rewrites a product whose factors are to be scaled, pruned or stored narrow, or have companions.
//!
//! Each factor is treated on its own. A scale that is the same all along a sum multiplies the sum
//! afterwards, so that `i8` needs only a unit that multiplies integers.

use tensim_diag::Diagnostic;
use tensim_isa::{Arithmetic, BinaryOp, DType, Scales};

use super::editor::{Editor, converted, read, unbroadcast};
use super::quantise::{Quantised, Sums, repeated};
use super::rewrite::with_product;
use super::scheme::{Scheme, binary};
use super::weights::Weights;
use super::{Formats, Precision};
use crate::array::{Op, Origin, Product, Role, Statement, View};

impl Editor {
    /// Emits a product in formats that [take effect](super::site::Site::effective) on it.
    pub(super) fn multiply_narrow(
        &mut self,
        statement: Statement,
        formats: Formats,
    ) -> Result<(), Diagnostic> {
        let Statement { dst, op, origin } = &self.pruned(statement, formats)?;
        let mut product = op.product().expect("it is a product").clone();
        let precisions = [0, 1].map(|which| formats.of_factor(op, which, &self.arrays));
        let is_outside = formats.scales_after_sum(op, &self.arrays);
        let mut outer = vec![];
        for (which, precision) in precisions.into_iter().enumerate() {
            let (view, sums) = (product.factor(which).clone(), Sums::of(op, which));
            let operands = self.dtype(&view);
            let ratios = if is_outside { operands.accumulator() } else { formats.ratios(operands) };
            let elements = match precision.map(|it| (it, Scheme::new(it, operands, ratios))) {
                None => continue,
                Some((precision, None)) => self.terms(&view, precision, origin).remove(0),
                Some((_, Some(scheme))) => {
                    let depth = op.depth();
                    let stored = stored_scheme(scheme, &product, which, depth)
                        .map_err(|why| origin.error(&why))?;
                    let Quantised { elements, scale, outer: of_tensor } =
                        self.quantise(&view, sums, stored, origin)?;
                    let mut whole: Vec<_> = of_tensor.into_iter().collect();
                    if is_outside {
                        whole.push(scale);
                    } else {
                        let like = elements.clone().slice(sums.axis, 0, scale.shape[sums.axis], 1);
                        let (scale, block) =
                            (repeated(scale, &like), scheme.block.unwrap_or(depth));
                        product.companions.scales[which] =
                            Some(Scales { scale, zero: None, block });
                    }
                    // A filter's scale runs along the result's channels.
                    let turned = |it: View| {
                        if sums.has_window && which == 1 { it.permute(&[1, 0, 2, 3]) } else { it }
                    };
                    outer.extend(
                        whole.into_iter().map(|it| repeated(turned(unbroadcast(&it)), dst)),
                    );
                    product.arithmetic = Arithmetic::Fused;
                    elements
                }
            };
            *(if which == 0 { &mut product.a } else { &mut product.b }) = elements;
        }
        if !product.companions.is_scaled() {
            self.agree(&mut product, origin);
        }
        let op = self.refill(op, product);
        self.add_up(dst, op, outer, origin);
        Ok(())
    }

    /// The product with its constant factor pruned, and on the right.
    fn pruned(&mut self, statement: Statement, formats: Formats) -> Result<Statement, Diagnostic> {
        let Some(pattern) = formats.sparsity else { return Ok(statement) };
        let is_right = matches!(
            self.arrays[statement.op.product().expect("it is one").b.array].role,
            Role::Constant(_)
        );
        let Statement { dst, op, origin } =
            if is_right { statement } else { transposed(statement) };
        let mut product = op.product().expect("it is a product").clone();
        let key = (product.b.clone(), Sums::of(&op, 1), pattern);
        let (kept, sparse) = match self.scopes.iter().find_map(|scope| scope.pruned.get(&key)) {
            Some(known) => known.clone(),
            None => {
                let refused = || {
                    origin.error("takes parts of its weights that vary in length or overlap, so they cannot be pruned")
                };
                Weights::new(self, &key.0, key.1).ok_or_else(refused)?.prune(self, pattern)
            }
        };
        let depth = self.steady_depth(&key.0);
        self.scopes[depth].pruned.insert(key, (kept.clone(), sparse.clone()));
        (product.b, product.companions.sparse) = (kept, Some(sparse));
        Ok(Statement { dst, op: with_product(&op, product), origin })
    }

    /// Widens the narrower of two floats on the machine, where no scales let them differ.
    fn agree(&mut self, product: &mut Product, origin: &Origin) {
        let [a, b] = [&product.a, &product.b].map(|view| self.dtype(view));
        let to = [a, b, DType::F32].into_iter().find(|it| it.holds(a) && it.holds(b));
        for (view, from) in [(&mut product.a, a), (&mut product.b, b)] {
            let Some(to) = to.filter(|&to| to != from && to.is_float()) else { continue };
            let (part, order) = (unbroadcast(view), view.memory_order());
            let laid = part.clone().permute(&order);
            let wide = laid
                .dense_in(self.declare((view, to.name()), to, &laid.shape, Role::Temporary).array);
            self.assign(&wide, Op::Map(converted(read(&laid), from, to)), origin);
            *view = repeated(wide.unpermute(&order), view);
        }
    }

    /// `op` of other factors, with a convolution's padding in the new type of its input.
    fn refill(&self, op: &Op, product: Product) -> Op {
        let [from, to] =
            [op.product().expect("it is a product"), &product].map(|it| self.dtype(&it.a));
        let mut op = with_product(op, product);
        if let Op::Conv { fill, .. } = &mut op {
            *fill = tensim_isa::num::widen(*fill, from, to);
        }
        op
    }

    /// Emits the product into `dst`, or else into a type that can add it. That sum is then multiplied
    /// by each of `outer`, from the last, and added to `init`.
    fn add_up(&mut self, dst: &View, op: Op, outer: Vec<View>, origin: &Origin) {
        let (mut product, to) = (op.product().expect("it is a product").clone(), self.dtype(dst));
        let values = product.values(&self.arrays);
        if outer.is_empty() && values.iter().all(|&it| to.represents(it)) {
            return self.assign(dst, op, origin);
        }
        let wide = to.accumulator();
        let sums = match values.map(DType::is_integer) {
            [true, true] if op.terms() < (1 << 31) / (128 * 128) => DType::I32,
            [true, true] => DType::I64,
            _ => wide,
        };
        let (init, sum) =
            (product.init.take(), self.declare((dst, "sums"), sums, &dst.shape, Role::Temporary));
        let sum = dst.dense_in(sum.array);
        self.assign(&sum, with_product(&op, product), origin);
        let widened = |view: &View| converted(read(view), self.dtype(view), wide);
        // Their product would take a tile of its own. The weights' scale is the less likely to be huge.
        let scaled =
            outer.iter().rfold(widened(&sum), |sum, it| binary(BinaryOp::Mul, sum, widened(it)));
        let total = init.iter().fold(scaled, |sum, init| binary(BinaryOp::Add, sum, widened(init)));
        self.assign(dst, Op::Map(converted(total, wide, to)), origin);
    }
}

/// The scheme for the elements that a factor holds. A block of a sparse one has fewer.
fn stored_scheme(
    scheme: Scheme,
    product: &Product,
    which: usize,
    depth: u64,
) -> Result<Scheme, String> {
    let Some((block, sparse)) =
        scheme.block.zip(product.companions.sparse.as_ref()).filter(|_| which == 1)
    else {
        return Ok(scheme);
    };
    let (precision, pattern): (Precision, _) = (scheme.precision, sparse.pattern);
    let kept = pattern.of_block(block, depth).ok_or_else(|| {
        format!(
            "cannot be {precision} at {pattern}: blocks of {block} hold no whole number of groups"
        )
    })?;
    Ok(Scheme { block: Some(kept), ..scheme })
}

/// A `matmul` as `(bᵀ · aᵀ)ᵀ`, which has the same bits.
fn transposed(mut statement: Statement) -> Statement {
    let mut order: Vec<_> = (0..statement.dst.shape.len()).collect();
    order[statement.dst.shape.len() - 2..].reverse();
    statement.views_mut().for_each(|view| *view = view.clone().permute(&order));
    if let Op::Matmul(product) = &mut statement.op {
        std::mem::swap(&mut product.a, &mut product.b);
        product.companions.scales.reverse();
    }
    statement
}
