//! `.arg`, `.state`, inputs within outputs, and counts that depend on arguments.

use tensim_isa::Instr;
use tensim_isa::instr::Reg;
use tensim_isa::program::{Argument, LayerKind, Role};

use crate::errors::refused;
use crate::program;

#[test]
fn an_argument_names_its_register_and_its_value() {
    let program = program(
        ".workload bytes = ROW * (arg + 1) - 2, f16 = min(arg * n, 100, 7 * n) / 2
         .layer state, kind = attention, macs = -next + 9
         .equ ROW = 64 << 1
         .equ next = arg + 1
         .arg arg: r7, below = 4096
         .arg n: r0, from = -1, below = 3, name = heads
         .state state: f16[4]
         branch arg, 0",
    );
    let argument = |name: &str, range, register| Argument { name: name.into(), range, register };
    assert_eq!(
        program.arguments,
        [argument("arg", 0..4096, Reg(7)), argument("heads", -1..3, Reg(0))]
    );
    assert!(matches!(program.code[0], Instr::Branch { cond: Reg(7), .. }));
    assert_eq!(
        (&program.symbols[0].role, program.layers[0].kind),
        (&Role::State, LayerKind::Attention)
    );
    let workload = program.workload.unwrap();
    let counts = [&workload.bytes, &workload.macs[0].1, &program.layers[0].macs];
    assert_eq!(counts.map(|count| count.eval(&[5, 1])), [766, 2, 3]);
}

#[test]
fn an_input_takes_the_place_of_its_output() {
    let program = program(
        ".input past: f16[2, 3], within = present
         .input new: f16[2]
         .output present: f16[2, 4]",
    );
    assert!(program.symbols.iter().map(|symbol| symbol.address).eq([64, 0, 64]));
    assert_eq!(program.place(&program.symbols[0]).strides[..], [4, 1]);
}

#[test]
fn each_mistake_is_placed() {
    let n = ".arg n: r1, below = 4\n";
    let y = ".output y: f16[4]\n";
    for (text, start) in [
        (".arg n = r1".into(), "[1] expected `.arg NAME: REGISTER, below = END`"),
        (".arg n: 5, below = 4".into(), "[1] expected a register"),
        (".arg n: r1, from = 4, below = 4".into(), "[1] `n` can have no value"),
        (".arg n: r1, below = 1 << 63".into(), "[1] 9223372036854775808 does not fit"),
        (format!("{n}.arg m: r1, below = 4"), "[2] `n` and `m` are both in r1"),
        (format!("{n}.arg m: r2, below = 4, name = n"), "[2] two arguments are named `n`"),
        (format!("{n}.workload bytes = r2"), "[2] r2 is no argument's register"),
        (format!("{n}.workload bytes = n % 2"), "[2] "),
        (format!("{n}.workload bytes = n / 0"), "[2] this divides by zero"),
        (format!("{n}.workload bytes = n - n - 1"), "[2] a count must be at least 0"),
        (format!("{n}.workload bytes = n{}", " / 2".repeat(33)), "[2] this nests more than 32"),
        (".layer a, kind = gemm".into(), "[1] unknown kind of layer `gemm`"),
        (format!("{y}.input x: f16[5], within = y"), "[2] `x` (f16[5]) does not fit within `y`"),
        (format!("{y}.input x: f16[4], within = z"), "[2] `x` lies within `z`, which is not"),
        (format!("{y}.input x: f16[4], within = y, at = 0"), "[2] an input within an output"),
        (format!("{y}.state x: f16[4], within = y"), "[2] only an input takes `within`"),
    ] {
        refused(&text, start);
    }
}
