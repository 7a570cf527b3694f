//! The text of a `.cu` file: the runtime, the kernels, the entry points, and perhaps a `main`.

mod copy;
mod harness;
mod host;
mod index;
mod kernel;
mod lanes;
mod names;
mod product;
mod tensor_cores;

use std::cell::Cell;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use tensim_diag::Sources;
use tensim_isa::DType;
use tensim_isa::num::Format;

use self::names::{Names, type_name};
use super::Target;
use super::facts::Facts;
use super::step::{Kernel, Module};
use super::storage::Storage;
use crate::tensor::{Program, TensorId, Var};

/// What follows the types, in order.
const RUNTIME: [&str; 5] = [
    include_str!("../runtime/ptx.cuh"),
    include_str!("../runtime/numbers.cuh"),
    include_str!("../runtime/functions.cuh"),
    include_str!("../runtime/products.cuh"),
    include_str!("../runtime/host.cuh"),
];
const HEADERS: [&str; 4] = ["cuda_runtime.h", "math.h", "stdint.h", "vector"];

pub fn file(module: &Module, storage: &Storage, sources: &Sources, target: Target) -> String {
    let mut writer = Writer::new(module, storage, sources, target);
    let launches = (0..module.kernels.len()).map(|kernel| writer.kernel(kernel)).collect();
    let kernels = std::mem::take(&mut writer.text);
    writer.launches = launches;
    writer.entry_points(&module.host);
    target.harness.inspect(|&code| writer.main(code));

    let (headers, harness): (&[_], _) = match target.harness {
        Some(_) => (&harness::HEADERS, include_str!("../runtime/harness.cuh")),
        None => (&[], ""),
    };
    let includes = HEADERS.iter().chain(headers).map(|name| format!("#include <{name}>\n"));
    let index = if writer.is_wide.get() { "long long" } else { "int" };
    [
        &format!(
            "// Written by tensim. Compile it with `nvcc -arch={}`, and without `--use_fast_math`.\n",
            target.arch
        ),
        &includes.collect::<String>(),
        &writer.prototypes(),
        "namespace tensim {\n",
        include_str!("../runtime/types.cuh"),
        &DType::ALL.map(type_alias).concat(),
        &RUNTIME.join("\n"),
        harness,
        &format!("namespace {{\n\nusing Index = {index};\n\n{kernels}}}  // namespace"),
        "}  // namespace tensim\n",
        &writer.text,
    ]
    .join("\n")
}

fn type_alias(dtype: DType) -> String {
    let bits = format!("uint{}_t", dtype.bits().max(8));
    let definition = match (Format::of(dtype), dtype.range()) {
        (Some(Format { exponent_bits, fraction_bits, spare_bits, specials }), _) => {
            format!(
                "Float<{bits}, {exponent_bits}, {fraction_bits}, {spare_bits}, Specials::{specials:?}>"
            )
        }
        (_, range) => {
            let (least, most) = range.expect("a type that is no float has a range").into_inner();
            format!("Integer<{bits}, {}, {}, {most}>", dtype.bits(), index::literal(least))
        }
    };
    format!("using {} = {definition};\n", type_name(dtype))
}

struct Writer<'a> {
    program: &'a Program,
    kernels: &'a [Kernel],
    storage: &'a Storage,
    sources: &'a Sources,
    target: Target<'a>,
    /// These two also cover the variables that count within one task.
    facts: Facts,
    vars: PrimaryMap<Var, String>,
    tensors: SecondaryMap<TensorId, String>,
    names: Names,
    text: String,
    /// How many braces are open.
    depth: usize,
    /// Whether an index has been written that 32 bits may not hold.
    is_wide: Cell<bool>,
    /// What the fault with each number says, from 1.
    faults: Vec<String>,
    /// The host's call of each kernel.
    launches: Vec<String>,
}

impl<'a> Writer<'a> {
    fn new(
        module: &'a Module,
        storage: &'a Storage,
        sources: &'a Sources,
        target: Target<'a>,
    ) -> Self {
        let Module { program, facts, kernels, .. } = module;
        let (mut names, mut tensors) = (Names::default(), SecondaryMap::new());
        for (id, tensor) in &program.tensors {
            tensors[id] = names.fresh(&tensor.name);
        }
        let vars = program.vars.values().map(|name| names.fresh(name)).collect();
        let (text, depth, is_wide, faults, launches) = Default::default();
        let facts = facts.clone();
        Self {
            program,
            kernels,
            storage,
            sources,
            target,
            facts,
            vars,
            tensors,
            names,
            text,
            depth,
            is_wide,
            faults,
            launches,
        }
    }

    fn line(&mut self, line: impl AsRef<str>) {
        let indent = if line.as_ref().is_empty() { 0 } else { self.depth };
        self.text.extend(["  ".repeat(indent).as_str(), line.as_ref(), "\n"]);
    }

    /// Starts a block after `head`.
    fn open(&mut self, head: impl AsRef<str>) {
        self.line(format!("{} {{", head.as_ref()).trim_start());
        self.depth += 1;
    }

    /// Ends the blocks that `write` opens.
    fn scope<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let depth = self.depth;
        let result = write(self);
        while self.depth > depth {
            self.depth -= 1;
            self.line("}");
        }
        result
    }
}
