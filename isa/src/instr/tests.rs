//! Tests of the table itself, and the reference page that is made from it.

use std::collections::HashSet;
use std::io::Write;

use super::*;
use crate::{DType, Machine, Number};

#[test]
fn no_two_rows_can_be_confused() {
    for (index, a) in TABLE.iter().enumerate() {
        assert_ne!(a.opcode, 0, "zeroed memory must not be an instruction");
        assert_ne!(a.opcode, 0xff, "that starts a long form");
        for b in &TABLE[..index] {
            let (x, y) = (format!("{}.", a.mnemonic), format!("{}.", b.mnemonic));
            assert!(a.opcode != b.opcode && !x.starts_with(&y) && !y.starts_with(&x), "{x} {y}");
        }
    }
}

#[test]
fn every_row_can_be_written_down() {
    let is_suffix = |param: &Param| {
        matches!(
            param.kind,
            FieldKind::Flag
                | FieldKind::Type
                | FieldKind::Round
                | FieldKind::Memory
                | FieldKind::Arithmetic
        )
    };
    for row in TABLE.iter() {
        assert!(row.suffixes.iter().all(is_suffix) && !row.operands.iter().any(is_suffix));
        for params in [row.suffixes, row.operands] {
            assert!(params.is_sorted_by_key(Param::is_optional), "{}", row.mnemonic);
        }
        let mut words = HashSet::new();
        let optional = row.suffixes.iter().filter(|param| param.is_optional());
        assert!(optional.flat_map(Param::words).all(|word| words.insert(word)));
        // Neither the text nor the encoding has a way to spell these.
        for param in row.params() {
            assert!(!param.is_long || param.is_optional(), "{}", row.mnemonic);
            match param.kind {
                FieldKind::Flag => assert_eq!((param.default)(), Some(Field::Flag(false))),
                FieldKind::MaybeSource => {
                    assert_eq!((param.default)(), Some(Field::MaybeSource(None)))
                }
                _ => {}
            }
        }
    }
}

#[test]
fn every_signature_is_one_that_the_simulator_can_fold_over() {
    let machine = Machine::default();
    for Row { mnemonic, unit, on_chip, operands, signature, .. } in TABLE.iter() {
        let Some((dst, sources)) = signature.split_first() else {
            assert_eq!(*unit, None, "{mnemonic}");
            continue;
        };
        let reads = |it: &Signature| it.access == Access::Read;
        assert!(dst.access.writes() && sources.iter().all(reads), "{mnemonic}");
        assert!(signature.len() <= MAX_OPERANDS, "{mnemonic}");
        let picks = signature.iter().any(|it| it.pattern == Pattern::Picked);
        let indices = sources.iter().position(|it| it.role == OperandRole::Indices);
        assert_eq!(indices, picks.then(|| sources.len() - 1), "{mnemonic}");
        let mut tensors = operands.iter().filter(|it| it.kind == FieldKind::Tensor);
        assert!(
            tensors.all(|param| signature.iter().any(|it| it.name == param.name)),
            "{mnemonic}"
        );
        for &unit in unit.iter().chain(on_chip) {
            assert!(
                signature.iter().all(|it| machine.reach(unit, it.role).count() > 0),
                "{mnemonic}"
            );
        }
    }
}

#[test]
fn fields_lie_where_the_manual_says() {
    let instr = Instr::Move { ty: DType::I64, dst: Reg(5), src: Value::Imm(Number::Int(-1)) };
    assert_eq!(instr.encode(), [0x08 | 6 << 8 | 5 << 13 | 1 << 21 | 0xfff << 23]);
}

const INTRODUCTION: &str = "# Instructions

<!-- Made from isa/src/instr/table.rs by `UPDATE_GOLDENFILES=1 cargo test -p tensim-isa`. -->

Square brackets mark what may be left out. A suffix in capitals stands for a type, a memory or a
rounding mode. [Assembly](assembly.md#operands) says how each kind of operand is written, and
[the .tbin format](tbin.md#instructions) how it is encoded.
";

fn section(family: &[Row]) -> String {
    let first = &family[0];
    let unit = first.unit.map_or("the scalar core".into(), |unit| format!("the {unit} unit"));
    let doc: Vec<_> = first.doc.iter().map(|line| line.trim()).collect();
    let mut text = format!("\n## {}\n\n{}\n\nRuns on {unit}.\n\n", first.form, doc.join("\n"));
    text += "| Opcode | Form | Meaning |\n|---|---|---|\n";
    for row in family {
        text += &format!("| {:#04x} | `{}` | {} |\n", row.opcode, row.usage(), row.summary);
    }
    let fields = first.params().map(|param| match (param.default)() {
        Some(Field::Flag(_) | Field::MaybeSource(_) | Field::List(_)) | None => {
            format!("`{}`: {:?}", param.name, param.kind)
        }
        Some(default) => format!("`{}`: {:?} = `{default}`", param.name, param.kind),
    });
    match &fields.collect::<Vec<_>>()[..] {
        [] => text,
        fields => format!("{text}\nFields: {}.\n", fields.join(", ")),
    }
}

#[test]
fn the_reference_page_is_current() {
    let sections: String = TABLE.chunk_by(|a, b| a.form == b.form).map(section).collect();
    let mut mint = goldenfile::Mint::new("../docs");
    write!(mint.new_goldenfile("instructions.md").unwrap(), "{INTRODUCTION}{sections}").unwrap();
}
