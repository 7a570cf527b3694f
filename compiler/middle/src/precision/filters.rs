//! The layers of a SCALE-Sim topology. Their factors are inputs that stand for any data, so a format
//! changes what those inputs hold.

use tensim_diag::Diagnostic;
use tensim_isa::{DType, Scales, Sparse, Sparsity, Window, num};

use super::editor::{Editor, converted, read};
use super::rewrite::with_product;
use super::scheme::Scheme;
use super::{Formats, Precision};
use crate::array::{Op, Origin, Product, Role, Statement, View};

/// The most terms in a sparse layer's sums, each of which has an index.
const MAX_TERMS: u64 = 1 << 26;

impl Editor {
    /// Emits a topology's layer in formats that take effect on it.
    pub(super) fn multiply_filter(
        &mut self,
        statement: Statement,
        formats: Formats,
    ) -> Result<(), Diagnostic> {
        let Statement { dst, mut op, origin } = statement;
        let precisions = [formats.precision, formats.weights.or(formats.precision)];
        for (which, precision) in precisions.into_iter().enumerate() {
            let factor = op.product().expect("it is a product").factor(which);
            precision.into_iter().for_each(|it| self.retype(factor, it.dtype()));
        }
        if let Some(pattern) = formats.sparsity {
            if op.window().is_some_and(|it| it.size != [1, 1]) && op.depth() % pattern.group() != 0
            {
                op = self.unfolded(&op, &dst, &origin);
            }
            if op.depth() > MAX_TERMS {
                return Err(origin.error("is sparse, and has more than 2^26 terms in each sum"));
            }
            op = self.first_of_each_group(&op, pattern);
        }
        let mut product = op.product().expect("it is a product").clone();
        for (which, precision) in precisions.into_iter().enumerate() {
            // Such integers are plain ones, as the topology's own `i8` are.
            let scaled = precision.filter(|&it| it != Precision::I4);
            let scheme = scaled.and_then(|it| Scheme::new(it, DType::F32, DType::F32));
            product.companions.scales[which] = scheme.map(|it| self.scales_input(&op, which, it));
        }
        if product.companions.is_scaled() {
            let sums = self.declare((&dst, "scaled"), DType::F32, &dst.shape, Role::Temporary);
            self.assign(&sums, with_product(&op, product), &origin);
            op = Op::Map(converted(read(&sums), DType::F32, self.dtype(&dst)));
        }
        self.assign(&dst, op, &origin);
        Ok(())
    }

    /// Gives a factor's input another type, and so too the copies that [`Self::unfolded`] has made of it.
    fn retype(&mut self, factor: &View, dtype: DType) {
        let input = self.arrays[factor.array].name.trim_end_matches(".windows").to_owned();
        for array in self.arrays.values_mut() {
            if let Some("" | ".windows" | ".padded") = array.name.strip_prefix(&input) {
                array.dtype = dtype;
            }
        }
    }

    fn scales_input(&mut self, op: &Op, which: usize, scheme: Scheme) -> Scales<View> {
        let factor = op.product().expect("it is a product").factor(which);
        let (block, mut shape) = (scheme.block.expect("it has blocks"), factor.shape.clone());
        shape[op.summed_axes()[which]] = op.depth().div_ceil(block);
        let scale =
            self.declare((factor, "scale"), scheme.scales, &shape, Role::Input { below: None });
        Scales { scale, zero: None, block }
    }

    /// As in SCALE-Sim, every filter keeps the first N of each M terms, so all share their indices.
    fn first_of_each_group(&mut self, op: &Op, pattern: Sparsity) -> Op {
        let mut product = op.product().expect("it is a product").clone();
        let (axis, kept, dtype) =
            (op.summed_axes()[1], pattern.of(op.depth()), pattern.index_type());
        let mut shape = product.b.shape.clone();
        shape[axis] = kept;
        product.b = View::whole(product.b.array, &shape);
        self.arrays[product.b.array].shape = shape;
        let indices =
            num::packed(dtype, (0..kept).map(|term| (term % pattern.kept()) as u8).collect());
        let index = self.declare(
            (&product.b, "index"),
            dtype,
            &[kept],
            Role::Constant(Some(indices.into())),
        );
        let strides = (0..product.b.shape.len()).map(|dim| i64::from(dim == axis)).collect();
        let index = View { array: index.array, strides, ..product.b.clone() };
        product.companions.sparse = Some(Sparse { index, pattern });
        with_product(op, product)
    }

    /// A convolution as one by 1 × 1 filters over its windows. SCALE-Sim's groups run on from one tap
    /// to the next, where ours would start again.
    fn unfolded(&mut self, op: &Op, dst: &View, origin: &Origin) -> Op {
        let Op::Conv { product, window, groups, .. } = op else { unreachable!("it has a window") };
        let (mut image, [rows, columns]) = (product.a.clone(), window.size);
        if window.after != [0; 2] {
            let mut shape = image.shape.clone();
            (0..2).for_each(|axis| shape[2 + axis] += window.after[axis]);
            let padded =
                self.declare((&image, "padded"), self.dtype(&image), &shape, Role::Temporary);
            self.assign(
                &View { shape: image.shape.clone(), ..padded.clone() },
                Op::Map(read(&image)),
                origin,
            );
            image = padded;
        }
        let ([images, channels], [down, across]) =
            ([0, 1].map(|dim| image.shape[dim]), [2, 3].map(|dim| image.strides[dim]));
        let shape = [images, channels, rows, columns, dst.shape[2], dst.shape[3]];
        let steps = [down * window.stride[0] as i64, across * window.stride[1] as i64];
        let strides = image.strides.iter().copied().chain(steps).collect();
        let flat = [images, channels * rows * columns, dst.shape[2], dst.shape[3]];
        let a = self.declare((&product.a, "windows"), self.dtype(&image), &flat, Role::Temporary);
        let windows = View { strides, ..View::whole(image.array, &shape) };
        self.assign(&View::whole(a.array, &shape), Op::Map(read(&windows)), origin);
        let b =
            View::whole(product.b.array, &[product.b.shape[0], op.depth() * rows * columns, 1, 1]);
        let product = Product { a, b, ..product.clone() };
        Op::Conv { product, window: Window::new([1, 1]), groups: *groups, fill: 0 }
    }
}
