//! One product as a program, laid out as accelerators' own libraries do: NHWC by HWIO.

use std::error::Error;

use tensim_compiler::array::Item;
use tensim_isa::{DType, Machine, Program, row_major};
use tensim_sim::simulate;

use crate::differential::Subject;

/// What the layer is called, and so its schedule.
pub const NAME: &str = "sums";

/// Pairs are rows, then columns.
pub struct Conv {
    pub images: u64,
    pub input: [u64; 2],
    pub channels: u64,
    pub filters: u64,
    pub window: [u64; 2],
    pub stride: [u64; 2],
    pub pad: [u64; 2],
}

impl Conv {
    pub fn subject(&self, dtype: DType) -> Result<Subject, String> {
        let Self { images: n, channels: c, filters: k, stride, pad, .. } = *self;
        let ([h, w], [r, s]) = (self.input, self.window);
        let side = |at: usize| {
            let slack = (self.input[at] + 2 * pad[at]).checked_sub(self.window[at]);
            Some(slack?.checked_div(stride[at])? + 1)
        };
        let (p, q) = side(0).zip(side(1)).ok_or("the window or the stride leaves no output")?;
        let text = format!(
            "input  x: {dtype}[{n}, {h}, {w}, {c}]
             input  w: {dtype}[{r}, {s}, {c}, {k}]
             output y: {dtype}[{n}, {k}, {p}, {q}]
             let {NAME} = conv(transpose(x, (0, 3, 1, 2)), transpose(w, (3, 2, 0, 1)),
                               stride = ({}, {}), pad = ({}, {}))
             y = convert({NAME}, {dtype})",
            stride[0], stride[1], pad[0], pad[1]
        );
        let mut subject = Subject::parse(&text, &[])?;
        // Transposing the result in the source would also permute the axes that a schedule names.
        if let Some(Item::Statement(store)) = subject.program.body.last_mut() {
            let strides = row_major(&[n, p, q, k]);
            store.dst.strides = [0, 3, 1, 2].into_iter().map(|dim| strides[dim]).collect();
            subject.program.arrays[store.dst.array].shape = [n, p, q, k].into_iter().collect();
        }
        Ok(subject)
    }
}

pub fn matmul(dtype: DType, [m, k, n]: [u64; 3]) -> Result<Subject, String> {
    let text = format!(
        "input  x: {dtype}[{m}, {k}]
         input  w: {dtype}[{k}, {n}]
         output y: {dtype}[{m}, {n}]
         let {NAME} = matmul(x, w)
         y = convert({NAME}, {dtype})"
    );
    Subject::parse(&text, &[])
}

/// Refuses sizes whose products could overflow. The limit is far above any real layer.
pub fn check_sizes(sizes: &[u64]) -> Result<(), String> {
    match sizes.iter().find(|&&size| size > 1 << 20) {
        Some(size) => Err(format!("sizes go up to 2^20, not {size}")),
        None => Ok(()),
    }
}

pub fn cycles(program: &Program, machine: &Machine) -> Result<u64, Box<dyn Error>> {
    Ok(simulate(program, machine, None, Default::default())?.report.cycles)
}
