//! What good input means.

use std::fs;
use std::io::Write;

use tensim_asm::{assemble, listing};
use tensim_diag::Sources;
use tensim_isa::DType;
use tensim_isa::program::Role;

use crate::{attempt, program};

const SAMPLE: &str = include_str!("../../../examples/gemm.tasm");

#[test]
fn operands_take_every_written_form() {
    for (text, printed) in [
        ("tensor.f32 t0, sb[8 + r1 - 12], (4)", "tensor.f32 t0, sb[r1 - 4], (4)"),
        ("tensor.f32 t0, sb[0], (4,), strides = -1", "tensor.f32 t0, sb[0], (4), (-1)"),
        ("tensor.quant8 t0, sb[0], ()", "tensor.i8 t0, sb[0], ()"),
        ("convert.f16.f32.sat.odd t1, t0, .5e+1", "convert.f16.f32.odd.sat t1, t0, scale = 5.0"),
        ("conv t0, t1, t2, 2, fill = -inf", "conv t0, t1, t2, stride = (2, 2), fill = -inf"),
        ("move.i64 r1, 1 + 2 * 0x1_0 << 1 | 0b1", "move.i64 r1, 67"),
        ("move.i64 r1, (1 << 100) >> 98", "move.i64 r1, 4"),
        (".equ T = bf16\n.equ X = r2\nmove.T X, 1 / 4.0", "move.bf16 r2, 0.25"),
    ] {
        assert_eq!(program(text).code[0].to_string(), printed);
    }
}

#[test]
fn a_macro_gives_the_bytes_of_its_expansion_by_hand() {
    let text = ".loc f, 1\n.macro skip c, to\nbranch c, over\njump to\nover:\n.endm\n\
                skip r1, over\nskip r2, over\nover: halt";
    let by_hand = ".loc f, 1\nbranch r1, a\njump end\na: branch r2, b\njump end\nb:\nend: halt";
    assert_eq!(program(text).to_bytes(), program(by_hand).to_bytes());
}

#[test]
fn tensors_are_placed_in_order_and_may_be_used_first() {
    let text = "move.i64 r1, \"a::b\"\n.input x: i8[65]\n.const \"a::b\": i16[N]\n\
                .data -2\n.hex \"0102\"\n.equ N = 2";
    let program = program(text);
    assert_eq!(program.code[0].to_string(), "move.i64 r1, 128");
    assert_eq!(program.symbols[1].role, Role::Constant(Some(vec![0xfe, 0xff, 1, 2].into())));
}

#[test]
fn needs_are_inferred_unless_stated() {
    let sample = program(SAMPLE);
    assert_eq!(sample.needs.bytes, [106_496, 16_384, 8192, 8192]);
    assert_eq!(sample.needs.matrix_types, [DType::F16]);
    assert_eq!(sample.layers[0].name, "test");
    assert_eq!(program(&format!(".needs sb = 1\n{SAMPLE}")).needs.bytes[1..], [16_384, 1, 8192]);
    assert_eq!(attempt(SAMPLE, &[("ROWS", "4 * 8")]).1.unwrap().needs.bytes[1], 8192);
}

#[test]
fn a_program_runs_on_every_core_unless_it_says_on_how_many() {
    let code = "core.id r1\ncore.count r2\nbarrier";
    assert_eq!(program(code).needs.cores, None);
    let stated = program(&format!(".cores 2 * N\n.equ N = 3\n{code}"));
    assert_eq!(stated.needs.cores, Some(6));
    assert!(stated.code.iter().map(ToString::to_string).eq(code.lines()));
}

#[test]
fn included_files_are_found_beside_their_includer() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text| fs::write(folder.path().join(name), text).unwrap();
    fs::create_dir(folder.path().join("lib")).unwrap();
    write("main.tasm", ".include \"lib/a.tasm\"\n");
    write("lib/a.tasm", ".const c: u8[2]\r\n.incbin \"c.bin\"\r\nhalt");
    write("lib/c.bin", "AB");
    let run = || {
        let mut sources = Sources::default();
        let file = sources.read(&folder.path().join("main.tasm")).unwrap();
        assemble(&mut sources, file, &[])
    };
    let program = run().unwrap().program;
    assert_eq!(program.symbols[0].role, Role::Constant(Some("AB".into())));
    assert!(program.files[0].ends_with("a.tasm") && program.origins[0].line == 3);
    write("lib/a.tasm", ".include \"../main.tasm\"");
    assert_eq!(run().unwrap_err()[0].message, "this file includes itself");
}

#[test]
fn listings() {
    let mut mint = goldenfile::Mint::new("tests/listings");
    for (name, text) in [("gemm", SAMPLE), ("macros", include_str!("../listings/macros.tasm"))] {
        let mut sources = Sources::default();
        let file = sources.add(format!("{name}.tasm"), text);
        let listing = listing(&assemble(&mut sources, file, &[]).unwrap(), &sources);
        mint.new_goldenfile(format!("{name}.lst")).unwrap().write_all(listing.as_bytes()).unwrap();
    }
}
