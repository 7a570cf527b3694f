//! Hugging Face models as sources, and `tensim generate`.
//!
//! Each file in `tests/models` has a tiny configuration, and what transformers made of it.
//! `testsuite/llm/against_transformers.py tiny --store` writes them.

mod caches;
mod errors;
mod timing;
mod values;

use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

use super::Folder;

struct Model {
    stored: Value,
    /// Each with its name and its shape.
    weights: Vec<(String, Vec<usize>, Vec<f32>)>,
}

/// The same values as `weight` in testsuite/llm/tiny.py. Each is a bf16, apart from the scales.
fn weight(name: &str, shape: &[usize]) -> Vec<f32> {
    let adler = |(a, b), byte| ((a + u64::from(byte)) % 65521, (b + a + u64::from(byte)) % 65521);
    let (low, high) = name.bytes().fold((1, 0), adler);
    let mut state: u64 = high << 16 | low;
    let offset = if shape.len() == 1 && name.ends_with("weight") { 0.5 } else { -0.5 };
    let draw = |_| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 56) as f32 / 256.0 + offset
    };
    (0..shape.iter().product()).map(draw).collect()
}

impl Model {
    fn named(name: &str) -> Self {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/models/{name}.json"));
        let stored: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let weights = stored["shapes"].as_object().unwrap().iter().map(|(name, shape)| {
            let shape: Vec<usize> = serde_json::from_value(shape.clone()).unwrap();
            (name.clone(), shape.clone(), weight(name, &shape))
        });
        Self { weights: weights.collect(), stored }
    }

    /// With these keys in place of its own.
    fn with(mut self, keys: Value) -> Self {
        self.stored["config"].as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        self
    }

    fn config(&self) -> String {
        serde_json::to_string_pretty(&self.stored["config"]).unwrap()
    }

    /// A folder that holds it as `m`.
    fn folder(&self) -> Folder {
        let folder = Folder::with(&[("m/config.json", &self.config())]);
        folder.write("m/model.safetensors", safetensors(&self.weights, Dtype::F32));
        folder
    }

    /// The same, in three shards with an index.
    fn sharded(&self, dtype: Dtype) -> Folder {
        let (folder, mut homes) = (Folder::with(&[("m/config.json", &self.config())]), json!({}));
        for (index, part) in self.weights.chunks(self.weights.len().div_ceil(3)).enumerate() {
            let file = format!("model-{:05}-of-00003.safetensors", index + 1);
            folder.write(&format!("m/{file}"), safetensors(part, dtype));
            part.iter().for_each(|(name, ..)| homes[name] = file.clone().into());
        }
        folder.write("m/model.safetensors.index.json", json!({ "weight_map": homes }).to_string());
        folder
    }

    fn prompt_flags(&self) -> String {
        self.stored["prompts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| format!(" --prompt {it}"))
            .collect()
    }
}

/// In f32, or cut off to bf16.
fn safetensors(weights: &[(String, Vec<usize>, Vec<f32>)], dtype: Dtype) -> Vec<u8> {
    let bytes = |value: &f32| value.to_le_bytes().into_iter().skip(4 - dtype.bitsize() / 8);
    let data: Vec<Vec<u8>> =
        weights.iter().map(|it| it.2.iter().flat_map(bytes).collect()).collect();
    let views = weights.iter().zip(&data);
    let views =
        views.map(|(it, data)| (&it.0, TensorView::new(dtype, it.1.clone(), data).unwrap()));
    safetensors::serialize(views, None).unwrap()
}

impl Folder {
    #[track_caller]
    fn generated(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.exits(0, &format!("generate {arguments} --json -")).out).unwrap()
    }
}
