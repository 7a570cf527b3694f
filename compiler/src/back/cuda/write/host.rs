//! The four C functions through which a program is used.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use tensim_isa::program::Role;

use super::Writer;
use super::index::literal;
use super::names::{quoted, stem};
use crate::back::cuda::step::{self, Step};
use crate::back::cuda::storage::{ALIGNMENT, Place};
use crate::tensor::{Storage, Tensor, TensorId};

/// Of a constant, on each line of its text.
const BYTES_PER_LINE: usize = 3 << 10;

impl<'a> Writer<'a> {
    pub(super) fn entry_point(&self, verb: &str) -> String {
        format!("tensim_{}_{verb}", stem(self.target.name))
    }

    fn symbols(&self) -> impl Iterator<Item = (TensorId, &'a Tensor, &'a Role)> + use<'a> {
        self.program.tensors.iter().filter_map(|(id, tensor)| match &tensor.storage {
            Storage::Symbol(role) => Some((id, tensor, role)),
            _ => None,
        })
    }

    /// The tensors that the caller gives, in the order of the parameters.
    pub(super) fn given(&self) -> impl Iterator<Item = (TensorId, &'a Tensor, &'a Role)> + use<'a> {
        self.symbols().filter(|it| it.2.is_given() || it.2.is_returned())
    }

    /// Those of `create`, `launch`, `wait` and `destroy`.
    fn signatures(&self) -> [String; 4] {
        let tensors = self.given().map(|(id, Tensor { dtype, shape, .. }, role)| {
            let (pointer, what) = match role {
                Role::Input { .. } => ("const void*", "input"),
                Role::State => ("void*", "state"),
                _ => ("void*", "output"),
            };
            format!("\n    {pointer} {},  // {what} {dtype}{shape:?}", self.tensors[id])
        });
        let arguments = self.program.arguments.iter();
        let arguments = arguments
            .map(|it| format!("\n    long long {},  // in {:?}", self.vars[it.var], it.range));
        let launch = format!(
            "\n    void* context,{}\n    cudaStream_t stream",
            tensors.chain(arguments).collect::<String>()
        );
        [
            ("create", "void** context"),
            ("launch", &launch),
            ("wait", "void* context, cudaStream_t stream"),
            ("destroy", "void* context"),
        ]
        .map(|(verb, parameters)| {
            format!("extern \"C\" const char* {}({parameters})", self.entry_point(verb))
        })
    }

    pub(super) fn prototypes(&self) -> String {
        let remarks = [
            "Each function returns null, or else says what went wrong.\n\n// \
             Makes a context on the current device, with the constants and the working space.",
            "Starts a run. Tensors are row-major in device memory, apart, and aligned to 16 bytes.",
            "Waits for the stream, and returns the first fault of the runs since the last wait.",
            "Frees a context, also one that was only partly made.",
        ];
        let prototypes = remarks
            .iter()
            .zip(self.signatures())
            .map(|(remark, it)| format!("// {remark}\n{it};\n"));
        prototypes.collect::<Vec<_>>().join("\n")
    }

    pub(super) fn entry_points(&mut self, host: &[Step]) {
        let bodies: [&dyn Fn(&mut Self); 4] =
            [&Self::create, &|this| this.launch(host), &Self::wait, &|this| {
                this.line("return checked(cudaFree(context));")
            }];
        for (signature, body) in self.signatures().into_iter().zip(bodies) {
            self.scope(|this| {
                this.open(signature);
                this.line("using namespace tensim;");
                body(this);
            });
            self.line("");
        }
    }

    fn call(&mut self, call: String) {
        self.line(format!("TENSIM_TRY(checked({call}));"));
    }

    fn create(&mut self) {
        let (arch, row) = (self.target.arch, self.target.arch.row());
        let mut tasks = step::in_kernels(self.kernels).filter_map(Step::task);
        let (latest, refusal) = match tasks.any(|task| task.uses_tensor_cores) {
            true => (row.major, format!("this program's bits need the Tensor Cores of {arch}")),
            false => (i32::MAX as u32, format!("this program needs {arch} or later")),
        };
        self.line("*context = nullptr;");
        self.line(format!(
            "TENSIM_TRY(check_device({}, {latest}, {}, {}));",
            row.major,
            self.storage.shared.iter().max().unwrap_or(&0),
            quoted(&refusal)
        ));
        self.call(format!("cudaMalloc(context, {})", self.storage.context));
        self.call("cudaMemset(*context, 0, sizeof(int))".into());
        for (id, _, role) in self.symbols() {
            if let (Role::Constant(Some(bytes)), Place::Context(at)) =
                (role, self.storage.places[id])
            {
                self.line(format!(
                    "TENSIM_TRY(upload(static_cast<char*>(*context) + {at}, {}, \"\"",
                    bytes.len()
                ));
                for line in bytes.chunks(BYTES_PER_LINE) {
                    self.line(format!("  \"{}\"", STANDARD_NO_PAD.encode(line)));
                }
                self.line(format!("));  // {}", self.tensors[id]));
            }
        }
        // A stream that does not wait for the default one may launch next.
        self.line("return checked(cudaStreamSynchronize(nullptr));");
    }

    fn launch(&mut self, host: &[Step]) {
        self.line("[[maybe_unused]] char* const memory = static_cast<char*>(context);");
        for (id, tensor, _) in self.given() {
            let refusal = quoted(&format!("`{}` is not aligned to {ALIGNMENT} bytes", tensor.name));
            self.line(format!(
                "if (uintptr_t({}) % {ALIGNMENT} != 0) return {refusal};",
                self.tensors[id]
            ));
        }
        for argument in &self.program.arguments {
            let (name, range) = (&self.vars[argument.var], &argument.range);
            let (given, least, most) =
                (&self.program.vars[argument.var], range.start, range.end - 1);
            let refusal = quoted(&format!("`{given}` must be from {least} to {most}"));
            let [start, end] = [range.start, range.end].map(literal);
            self.line(format!("if ({name} < {start} || {name} >= {end}) return {refusal};"));
        }
        for (id, tensor, role) in self.symbols().filter(|it| it.1.bytes() > 0) {
            let (name, bytes) = (self.tensors[id].clone(), tensor.bytes());
            // The compiler knows which outputs it writes in full, and a `.tir` file need not say.
            let is_by_hand = self.program.spans[id].is_some();
            match (role, self.storage.places[id]) {
                (&Role::Output { keeps_zeros }, _) if keeps_zeros || is_by_hand => {
                    self.call(format!("cudaMemsetAsync({name}, 0, {bytes}, stream)"));
                }
                (Role::Zeroed, Place::Context(at)) => {
                    self.call(format!("cudaMemsetAsync(memory + {at}, 0, {bytes}, stream)"));
                }
                (Role::Input { .. }, Place::Context(at)) => self.call(format!(
                    "cudaMemcpyAsync(memory + {at}, {name}, {bytes}, cudaMemcpyDeviceToDevice, stream)"
                )),
                _ => {}
            }
        }
        self.steps(host);
        self.line("return nullptr;");
    }

    fn wait(&mut self) {
        self.line("static const char* const faults[] = {");
        for fault in ["nullptr".into()].into_iter().chain(std::mem::take(&mut self.faults)) {
            self.line(format!("    {fault},"));
        }
        self.line("};");
        self.line("return first_fault(context, stream, faults);");
    }
}
