//! Times the operators that PyTorchSim's authors measured on one core of a TPUv3.
//!
//! Each is what their script of that name computes, in f32, and the compiler tiles it freely.

use std::error::Error;

use serde::Deserialize;
use tensim_isa::{DType, Machine};

use crate::differential::Subject;
use crate::product::{self, Conv};

/// Each operator, and how many sizes follow its name. The other rows are whole networks.
const OPERATORS: [(&str, usize); 5] =
    [("gemm", 3), ("conv", 8), ("layernorm", 2), ("softmax", 2), ("attention", 3)];

/// The input column of one row.
#[derive(Debug, Deserialize)]
pub struct Case {
    /// An operator and its sizes, as in `gemm_256x256x256`.
    workload: String,
}

impl Case {
    pub fn operator(&self) -> &str {
        self.parts().0
    }

    fn parts(&self) -> (&str, &str) {
        self.workload.split_once('_').unwrap_or((&self.workload, ""))
    }

    /// In cycles. `None` unless it is a single operator.
    pub fn predict(&self, machine: &Machine) -> Result<Option<u64>, Box<dyn Error>> {
        let (operator, sizes) = self.parts();
        let Some(&(_, count)) = OPERATORS.iter().find(|known| known.0 == operator) else {
            return Ok(None);
        };
        let refusal = || format!("`{operator}` takes {count} sizes with `x` between them");
        let sizes: Result<Vec<u64>, _> = sizes.split('x').map(str::parse).collect();
        let sizes = sizes.map_err(|_| refusal())?;
        product::check_sizes(&sizes)?;
        let subject = subject(operator, &sizes).ok_or_else(refusal)??;
        Ok(Some(subject.time(machine, &[])?.cycles))
    }
}

/// `None` if the sizes are not as many as the operator takes.
fn subject(operator: &str, sizes: &[u64]) -> Option<Result<Subject, String>> {
    let text = match (operator, sizes) {
        ("gemm", &[m, k, n]) => return Some(product::matmul(DType::F32, [m, k, n])),
        ("conv", &[images, rows, columns, channels, filters, window, stride, pad]) => {
            let [window, stride, pad] = [window, stride, pad].map(|size| [size; 2]);
            let conv =
                Conv { images, input: [rows, columns], channels, filters, window, stride, pad };
            return Some(conv.subject(DType::F32));
        }
        ("layernorm", &[rows, width]) => format!(
            "input  x: f32[{rows}, {width}]
             input  weight, bias: f32[{width}]
             output y: f32[{rows}, {width}]
             y = layer_norm(x, weight, bias)"
        ),
        ("softmax", &[rows, width]) => format!(
            "input  x: f32[{rows}, {width}]
             output y: f32[{rows}, {width}]
             y = softmax(x)"
        ),
        ("attention", &[heads, tokens, width]) => format!(
            "input  q, k, v: f32[{heads}, {tokens}, {width}]
             output y: f32[{heads}, {tokens}, {width}]
             y = attention(q, k, v)"
        ),
        _ => return None,
    };
    Some(Subject::parse(&text, &[]))
}
