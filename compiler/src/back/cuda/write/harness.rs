//! A `main` that tells the runtime's harness of the program's tensors and arguments.

use tensim_isa::num::Format;
use tensim_isa::{DType, Number};

use super::Writer;
use super::index::literal;
use super::names::quoted;

pub const HEADERS: [&str; 5] = ["errno.h", "stdio.h", "stdlib.h", "string", "string.h"];

impl Writer<'_> {
    /// `code` gives NumPy's name for a type.
    pub(super) fn main(&mut self, code: fn(DType) -> &'static str) {
        self.scope(|this| {
            this.open("int main(int count, char** words)");
            this.line("using namespace tensim::harness;");
            this.line("Program program;");
            let mut passed = vec![];
            for (_, tensor, role) in this.given() {
                let shape: Vec<_> = tensor.shape.iter().map(u64::to_string).collect();
                let (name, dtype) = (quoted(&tensor.name), described(tensor.dtype, code(tensor.dtype)));
                let (shape, is_input, is_output) = (shape.join(", "), role.is_given(), role.is_returned());
                this.line(format!("program.tensors.push_back({{{name}, {dtype}, {{{shape}}}, {is_input}, {is_output}}});"));
                passed.push(format!("it.tensors[{}].device, ", passed.len()));
            }
            for (at, argument) in this.program.arguments.iter().enumerate() {
                let name = quoted(&this.program.vars[argument.var]);
                let [least, most] = [argument.range.start, argument.range.end - 1].map(literal);
                this.line(format!("program.arguments.push_back({{{name}, {least}, {most}}});"));
                passed.push(format!("it.arguments[{at}].value, "));
            }
            let [create, launch, wait] = ["create", "launch", "wait"].map(|verb| this.entry_point(verb));
            this.line(format!(
                "const auto launch = [](void* context, const Program& it) {{ return {launch}(context, {}nullptr); }};",
                passed.concat()
            ));
            this.line(format!("return run(count, words, program, {create}, launch, {wait});"));
        });
    }
}

/// As the harness's `Type`.
fn described(dtype: DType, code: &str) -> String {
    let unused = 0xff_u64.unbounded_shl(dtype.bits()) & 0xff;
    let numbers = match Format::of(dtype) {
        Some(format) => {
            let (spare, last) = ((1 << format.spare_bits) - 1, 1 << format.spare_bits);
            let limit = format.largest() + if format.has_infinity() { last } else { 0 };
            let half = Number::Float(0.5).to_bits(dtype).expect("every float has it");
            let noise = (format.sign() | ((last << format.fraction_bits) - last))
                & (u64::MAX >> (64 - dtype.bits()));
            [unused | spare, format.sign() - 1, limit, format.nan(), half, noise]
        }
        None if dtype == DType::Bool => [0, 0xff, 1, 1, 0, 0],
        None => [unused, 0, 0, 0, 0, 0],
    };
    let numbers = numbers.map(|it| format!("{it:#x}")).join(", ");
    format!("{{\"{dtype}\", \"{code}\", {}, {numbers}}}", dtype.bits())
}
