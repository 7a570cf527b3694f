//! One row of a topology as statements: an i8 product, summed in i32 and saturated to i8.

use std::ops::RangeInclusive;
use std::sync::Arc;

use tensim_diag::Span;
use tensim_isa::{DType, Round, Window};

use super::header::LayerKind;
use crate::array::{Array, Expr, Func, Item, Op, Origin, Product, Program, Role, Statement, View};

/// The most multiply-adds in a layer, and the most elements in one of its tensors.
const MAX_SIZE: u64 = 1 << 48;

/// The shapes of a layer's product.
pub struct Layer {
    ifmap: Vec<u64>,
    filter: Vec<u64>,
    ofmap: Vec<u64>,
    /// A convolution's window and groups.
    conv: Option<(Window, u64)>,
}

impl Layer {
    /// `sizes` are those of `kind`, and none is zero. One stride serves for both axes.
    pub fn new(kind: LayerKind, name: &str, sizes: &[u32], batch: u32) -> Result<Self, String> {
        let size = |index: usize| u64::from(sizes[index.min(sizes.len() - 1)]);
        let layer = match kind {
            LayerKind::Gemm => {
                let [m, n, k] = std::array::from_fn(size);
                let m = m * u64::from(batch);
                Self { ifmap: vec![m, k], filter: vec![k, n], ofmap: vec![m, n], conv: None }
            }
            LayerKind::Conv => {
                Self::conv(std::array::from_fn(size), batch.into(), name.contains("DP"))?
            }
        };
        let depth = if layer.conv.is_some() { &layer.filter[1..] } else { &layer.filter[..1] };
        let product = |shape: &[u64]| shape.iter().fold(1u64, |all, &len| all.saturating_mul(len));
        let macs = product(&layer.ofmap).saturating_mul(product(depth));
        if macs.max(product(&layer.ifmap)) > MAX_SIZE {
            let power = MAX_SIZE.ilog2();
            return Err(format!("the layer has over 2^{power} multiply-adds or elements"));
        }
        Ok(layer)
    }

    /// A depthwise layer is the given layer over one channel, once for each channel.
    fn conv(sizes: [u64; 8], batch: u64, depthwise: bool) -> Result<Self, String> {
        let [height, width, rows, columns, channels, filters, stride @ ..] = sizes;
        if rows > height || columns > width {
            return Err(format!(
                "the {rows} × {columns} filter is larger than the {height} × {width} input"
            ));
        }
        // SCALE-Sim rounds the output size up, so the last window may hang over the edge.
        let slack = [height - rows, width - columns];
        let [out_height, out_width] = [0, 1].map(|axis| slack[axis].div_ceil(stride[axis]) + 1);
        let after = [0, 1].map(|axis| slack[axis].next_multiple_of(stride[axis]) - slack[axis]);
        let window = Window { stride, after, ..Window::new([rows, columns]) };
        let groups = if depthwise { channels } else { 1 };
        Ok(Self {
            ifmap: vec![batch, channels, height, width],
            filter: vec![groups * filters, channels / groups, rows, columns],
            ofmap: vec![batch, groups * filters, out_height, out_width],
            conv: Some((window, groups)),
        })
    }

    /// A convolution's output along an axis: as most frameworks round it, up to as SCALE-Sim does.
    pub fn output(&self, axis: usize) -> Option<RangeInclusive<u64>> {
        let (window, _) = self.conv.as_ref()?;
        let hangs_over = axis >= 2 && window.after[axis - 2] > 0;
        Some(self.ofmap[axis] - u64::from(hangs_over)..=self.ofmap[axis])
    }

    /// Adds the layer under a `name` that no other has, and returns that of the array of its sums.
    pub fn emit(self, name: &str, span: Span, program: &mut Program) -> String {
        let mut array = |part, dtype, shape: &[u64], role| {
            let name = format!("{name}.{part}");
            let array = Array { name, dtype, shape: shape.iter().copied().collect(), role };
            View::whole(program.arrays.push(array), shape)
        };
        let a = array("ifmap", DType::I8, &self.ifmap, Role::Input { below: None });
        let b = array("filter", DType::I8, &self.filter, Role::Input { below: None });
        let sums = array("sums", DType::I32, &self.ofmap, Role::Temporary);
        let ofmap = array("ofmap", DType::I8, &self.ofmap, Role::Output);

        let product = Product { as_written: true, ..Product::new(a, b) };
        let multiply = match self.conv {
            Some((window, groups)) => Op::Conv { product, window, groups, fill: 0 },
            None => Op::Matmul(product),
        };
        let narrow = Func::Convert { to: DType::I8, round: Round::Even, saturate: false };
        let narrow = Op::Map(Expr::Apply(narrow, vec![Expr::Read(sums.clone())]));
        let origin = Origin { name: Arc::from(name), span: Some(span) };
        let written = program.arrays[sums.array].name.clone();
        for (dst, op) in [(sums, multiply), (ofmap, narrow)] {
            program.body.push(Item::Statement(Statement { dst, op, origin: origin.clone() }));
        }
        written
    }
}
