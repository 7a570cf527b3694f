//! Times the products that PyTorchSim's authors measured on one core of a TPUv3.
//!
//! Their tiling and data type are unknown and nothing here is fitted, so this is a sanity check.

use std::error::Error;

use serde::Deserialize;
use tensim_isa::DType;

use crate::differential::machine;
use crate::product::{self, Conv};

/// Two 128 x 128 arrays are one at twice the rate, and the 16 MiB are shared out equally. Widths
/// are what the arrays and the vector unit need to keep busy.
const CORE: [&str; 8] = [
    "clock=940MHz",
    "nbin={size: 5461 KiB, width: 4 KiB}",
    "sb={size: 5461 KiB, width: 4 KiB}",
    "nbout={size: 5461 KiB, width: 4 KiB}",
    "matrix={rows: 128, cols: 128, rate: {f32: 2}}",
    "vector.lanes=1024",
    "convert.lanes=1024",
    "dram={device: ideal, bandwidth: 900 GB/s}",
];

/// The input column of one row.
#[derive(Debug, Deserialize)]
pub struct Case {
    /// A kind and its sizes, as in `gemm_256x256x256`.
    workload: String,
}

impl Case {
    /// `None` unless it is a `gemm` or a `conv`.
    pub fn predict(&self) -> Result<Option<u64>, Box<dyn Error>> {
        let Some((kind @ ("gemm" | "conv"), sizes)) = self.workload.split_once('_') else {
            return Ok(None);
        };
        let sizes: Vec<u64> = sizes.split('x').map(str::parse).collect::<Result<_, _>>()?;
        product::check_sizes(&sizes)?;
        let subject = match (kind, &sizes[..]) {
            ("gemm", &[m, k, n]) => product::matmul(DType::F32, [m, k, n])?,
            ("conv", &[images, rows, columns, channels, filters, window, stride, pad]) => {
                let [window, stride, pad] = [window, stride, pad].map(|size| [size; 2]);
                Conv { images, input: [rows, columns], channels, filters, window, stride, pad }
                    .subject(DType::F32)?
            }
            _ => return Err("a gemm has 3 sizes, and a conv 8".into()),
        };
        Ok(Some(subject.time(&machine("typical", &CORE)?, &[])?.cycles))
    }
}
