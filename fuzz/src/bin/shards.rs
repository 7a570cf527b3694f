//! A sharded checkpoint. The input is its index, then a zero byte, then the one shard that exists.
#![no_main]

use std::sync::LazyLock;

use tensim::{Inputs, Machine, Program, Source};
use tensim_fuzz::{saved, shown};

static COPY: LazyLock<Program> = LazyLock::new(|| {
    let text = "input x: f32[2, 2]; output y: f32[2, 2] = x";
    let source = Source::from_text("copy.arr", text, &Default::default()).unwrap();
    source.compile(&Machine::default(), &Default::default()).unwrap()
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let end = data.iter().position(|&byte| byte == 0).unwrap_or(data.len());
    let index = saved("model.safetensors.index.json", &data[..end]);
    let shard = saved("model-00001-of-00002.safetensors", data.get(end + 1..).unwrap_or_default());
    for file in [index, shard] {
        shown(COPY.run(&Machine::default(), &Inputs::new().file(file), &Default::default()));
    }
});
