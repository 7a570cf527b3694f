//! Measures the optimiser, and prints the tables of `docs/compiler.md`.

use tensim_compiler::array::Role;
use tensim_compiler::tensor::Storage;
use tensim_compiler::{Compiled, Pass};
use tensim_isa::Memory;
use tensim_sim::report::Report;
use tensim_testsuite::differential::{Subject, preset};
use tensim_testsuite::layers::{self, Layer, geometric_mean};

pub fn tables() -> Result<(), String> {
    fusion()?;
    bounds(layers::table_2())?;
    bounds(layers::ordinary())?;
    padding()?;
    passes()
}

fn header(columns: &[&str]) {
    println!("\n| {} |\n|---{}|", columns.join(" | "), "|--:".repeat(columns.len() - 1));
}

fn time(text: &str, machine: &str, disabled: &[Pass]) -> Result<Report, String> {
    Subject::parse(text, &[])?.time(&preset(machine)?, disabled)
}

fn ratio(a: u64, b: u64) -> f64 {
    a as f64 / b as f64
}

fn fusion() -> Result<(), String> {
    header(&["Example", "Temporaries in DRAM", "DRAM KiB", "Cycles", "Gain"]);
    let (typical, mut gains) = (preset("typical")?, Vec::new());
    for (name, text) in layers::examples().map_err(|error| error.to_string())? {
        let subject = Subject::parse(&text, &[])?;
        let measure = |disabled| -> Result<_, String> {
            let Report { cycles, dram, .. } = subject.time(&typical, disabled)?;
            let arrays = temporaries(&subject.compile(&typical, disabled)?);
            Ok((arrays, (dram.read_bytes + dram.write_bytes) / 1024, cycles))
        };
        let (off, on) = (measure(&[Pass::Fuse, Pass::Contract])?, measure(&[])?);
        let gain = ratio(off.2, on.2);
        println!(
            "| `{name}` | {} → {} | {} → {} | {} → {} | {gain:.2}× |",
            off.0, on.0, off.1, on.1, off.2, on.2
        );
        gains.push(gain);
    }
    println!("| Geometric mean | | | | {:.2}× |", geometric_mean(&gains));
    Ok(())
}

fn temporaries(compiled: &Compiled) -> usize {
    let in_dram = |name: &str| {
        compiled.tensor.tensors.values().any(|tensor| {
            tensor.name == name
                && matches!(
                    tensor.storage,
                    Storage::Symbol(_) | Storage::Buffer { memory: Memory::Dram, .. }
                )
        })
    };
    let arrays = compiled.source().arrays.values();
    arrays.filter(|array| array.role == Role::Temporary && in_dram(&array.name)).count()
}

fn bounds(layers: Vec<Layer>) -> Result<(), String> {
    header(&["Layer", "Cycles", "Over the bound"]);
    let mut ratios = Vec::new();
    for (name, text) in layers {
        let Report { cycles, lower_bound_cycles, .. } = time(&text, "typical", &[])?;
        println!("| {name} | {cycles} | {:.2}× |", ratio(cycles, lower_bound_cycles));
        ratios.extend((name != "Gemm1").then_some(ratio(cycles, lower_bound_cycles)));
    }
    println!("| Geometric mean | | {:.2}× |", geometric_mean(&ratios));
    Ok(())
}

fn padding() -> Result<(), String> {
    header(&["Layer", "Cycles without `pad`", "With", "Gain"]);
    for (name, text) in layers::table_2() {
        let (off, on) =
            (time(&text, "tensor-core", &[Pass::Pad])?, time(&text, "tensor-core", &[])?);
        println!(
            "| {name} | {} | {} | {:.2}× |",
            off.cycles,
            on.cycles,
            ratio(off.cycles, on.cycles)
        );
    }
    Ok(())
}

fn passes() -> Result<(), String> {
    header(&["Pass, and where it pays", "Cycles without", "With", "Gain"]);
    for (pass, machine, (name, text)) in layers::showcases()? {
        let subject = Subject::parse(&text, &[])?;
        let (off, on) =
            (subject.time(&machine, &[pass])?.cycles, subject.time(&machine, &[])?.cycles);
        let machine = machine.name;
        println!(
            "| `{}`: {name}, on `{machine}` | {off} | {on} | {:.2}× |",
            pass.name(),
            ratio(off, on)
        );
    }
    Ok(())
}
