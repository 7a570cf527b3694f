//! Random attention, with copies around it such as exporters make.

use tensim_isa::DType;

use super::{Array, Generator};

impl Generator {
    pub(super) fn attention(&mut self) {
        let Array { name, dtype: from, shape, .. } = self.subject(2..=4);
        let dtype = if from.is_float() { from } else { DType::F16 };
        let mut q = self.converted(name, from, dtype);
        let (&[queries, depth], batch) =
            (shape.last_chunk().expect("it is a matrix"), &shape[..shape.len() - 2]);
        // Enough queries or keys for several blocks, in a batch that is small enough.
        let is_long = batch.iter().product::<u64>() * depth <= 40 && self.one_in(2);
        let keys = if is_long { self.rng.u64(250..600) } else { self.len() };
        let mut queries = queries;
        if is_long && batch.iter().product::<u64>() <= 2 && self.one_in(3) {
            queries = self.rng.u64(200..=keys.min(300));
            q = self.operand(dtype, &[batch, &[queries, depth]].concat());
        }
        let (values, width) =
            (if self.one_in(4) { self.float() } else { dtype }, self.rng.u64(1..=9));
        let heads = batch
            .last()
            .map(|&all| self.pick(&Vec::from_iter((1..=all).filter(|it| all % it == 0))));
        let [k, v] = [(dtype, depth), (values, width)]
            .map(|(dtype, len)| self.keys(dtype, batch, heads, [keys, len]));

        let mut options = self.attention_options(queries <= keys, keys);
        let scores = [batch, &[queries, keys]].concat();
        match self.rng.u8(..6) {
            0 => options += &format!(", mask = {}", self.smaller(dtype, &scores)),
            1 => options += &format!(", mask = {} > -1", self.smaller(DType::F32, &scores)),
            _ => {}
        }
        let (mut result, mut shape) =
            (format!("attention({q}, {k}, {v}{options})"), [batch, &[queries, width]].concat());
        if let [.., heads, _, _] = shape[..]
            && self.one_in(2)
        {
            shape.splice(shape.len() - 3.., [queries, heads * width]);
            result = format!("reshape(transpose({result}, -3, -2), {shape:?})");
        }
        self.result(values, &shape, result);
    }

    /// Keys or values with fewer heads than the `batch`, which a copy may then repeat.
    fn keys(&mut self, dtype: DType, batch: &[u64], heads: Option<u64>, sides: [u64; 2]) -> String {
        let Some(((&all, outer), heads)) = batch.split_last().zip(heads) else {
            return self.cache(dtype, &sides);
        };
        let shape = |heads: &[u64]| [outer, heads, &sides].concat();
        let few = self.cache(dtype, &shape(&[heads]));
        // Keys and values must repeat alike.
        if !(all + heads + sides[0]).is_multiple_of(3) {
            return few;
        }
        let (apart, repeated) = (shape(&[heads, 1]), shape(&[heads, all / heads]));
        format!(
            "reshape(broadcast_to(reshape({few}, {apart:?}), {repeated:?}), {:?})",
            shape(&[all])
        )
    }

    /// Keys or values, which are often kept in 8 bits with scales.
    fn cache(&mut self, dtype: DType, shape: &[u64]) -> String {
        if !self.one_in(2) {
            return self.operand(dtype, shape);
        }
        let stored = self.pick(&[DType::I8, DType::E4M3]);
        let narrow = self.operand(stored, shape);
        let scales = match self.one_in(4) {
            true => self.smaller(DType::F32, shape),
            false => self.operand(DType::F32, &[&shape[..shape.len() - 1], &[1]].concat()),
        };
        self.scaled(&narrow, stored, &scales, dtype)
    }

    /// One of the ways to multiply `narrow` by f32 `scales`.
    pub(super) fn scaled(&mut self, narrow: &str, from: DType, scales: &str, to: DType) -> String {
        let wide = match self.rng.u8(..4) {
            0 => format!("({scales} * convert({narrow}, f32))"),
            1 if from.is_integer() => format!("dequantize({narrow}, {scales}, zero = 1)"),
            _ => return format!("convert({narrow}, {to}, saturate = true, scale = {scales})"),
        };
        self.converted(wide, DType::F32, to)
    }

    pub(super) fn attention_options(&mut self, may_be_causal: bool, keys: u64) -> String {
        let mut options = self.sometimes(3, &[", scale = 1", ", scale = -0.3"]).to_owned();
        options += self.sometimes(6, &[", softcap = 1.5"]);
        if may_be_causal && !self.one_in(3) {
            options += ", causal = true";
            if self.one_in(2) {
                options += &format!(", window = {}", self.rng.u64(1..=keys));
            }
        }
        options
    }
}
