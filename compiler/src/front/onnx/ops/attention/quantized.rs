//! The 8-bit caches of `GroupQueryAttention`, whose scales the model gives.

use tensim_isa::BinaryOp::Div;
use tensim_isa::{DType, Round};

use crate::array::Value;
use crate::front::onnx::node::{Node, Result, ensure};
use crate::front::onnx::ops::common::{dims, dtype};

const MODES: &[&str] = &["NONE", "PER_TENSOR", "PER_CHANNEL"];

/// How one cache is quantised.
pub struct Quantization {
    /// Broadcasts to the cache.
    scale: Value,
    stored: DType,
    wide: DType,
}

impl Quantization {
    /// For the heads `new`, if the attribute `mode` asks for it. `past` and `scale` are inputs.
    pub fn of(
        n: &mut Node,
        mode: &str,
        [past, scale]: [usize; 2],
        new: &Value,
    ) -> Result<Option<Self>> {
        let [_, groups, _, size] = dims(new)?;
        let (word, shape) = match n.word(mode, MODES)? {
            "NONE" => return Ok(None),
            word @ "PER_TENSOR" => (word, [1; 4]),
            word => (word, [1, groups, 1, size]),
        };
        n.only_int("kv_cache_bit_width", 8)?;
        let (Some(past), Some(scale)) = (n.optional(past), n.optional(scale)) else {
            return Err(format!("`{mode}` = `{word}` needs a past cache and its scale").into());
        };
        let (stored, count) = (dtype(&past), shape.iter().product::<u64>());
        let is_narrow = matches!(stored, DType::I8 | DType::E4M3);
        ensure!(is_narrow, "a quantised cache must be i8 or e4m3, not {past}");
        let fits = dtype(&scale) == DType::F32 && scale.elements() == count;
        ensure!(fits, "`{mode}` = `{word}` needs an f32 scale of {shape:?}, not {scale}");
        Ok(Some(Self { scale: n.reshape(scale, &shape)?, stored, wide: dtype(new) }))
    }

    pub fn narrow(&self, n: &mut Node, new: Value) -> Result {
        let (new, scale) = (n.cast(new, DType::F32)?, self.scale.clone());
        if self.stored.is_integer() {
            return Ok(n.b.quantize(new, scale, Value::literal(self.stored, 0))?);
        }
        let steps = n.binary(Div, new, scale)?;
        Ok(n.b.convert(steps, self.stored, Round::Even, true, None)?)
    }

    /// One conversion, which attention's kernel does as it loads the cache.
    pub fn widen(&self, n: &mut Node, cache: Value) -> Result {
        let affine = [self.scale.clone(), 0.into()];
        Ok(n.b.convert(cache, self.wide, Round::Even, false, Some(affine))?)
    }
}
