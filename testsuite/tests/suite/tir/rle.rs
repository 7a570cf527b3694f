//! What each alias level removes.

use std::collections::HashMap;

use tensim::{CompileOptions, Source};
use tensim_compiler::tensor::Alias;
use tensim_isa::{Descriptor, Instr, Unit};
use tensim_sim::Step;

use super::Tir;

const EXAMPLE: &str = include_str!("../../../../examples/alias.tir");

#[derive(Default)]
pub struct Count {
    pub loads: u64,
    /// Those whose destination already held every element that they bring.
    redundant: u64,
}

fn addresses(tile: &Descriptor) -> Vec<u64> {
    let size = tile.dtype.bytes_for(1) as i64;
    tile.shape.iter().zip(&tile.strides).fold(vec![tile.address], |starts, (&len, &stride)| {
        let run =
            |start: u64| (0..len as i64).map(move |i| start.wrapping_add_signed(i * stride * size));
        starts.into_iter().flat_map(run).collect()
    })
}

/// Numbers the values in the executed trace: a copy keeps its source's number.
pub fn count(tir: &Tir) -> Count {
    let (mut count, mut numbers, mut fresh) = (Count::default(), HashMap::new(), 0_u64..);
    tir.trace(&mut |step| {
        let Step::Tensor(op) = step else { return };
        let to = addresses(op.dst).into_iter().map(|address| (op.dst.memory, address));
        let (Instr::LoadV { .. } | Instr::StoreV { .. } | Instr::MoveV { .. }) = op.instr else {
            return numbers.extend(to.zip(&mut fresh));
        };
        let src = op.source(0);
        let number = |at| *numbers.entry((src.memory, at)).or_insert_with(|| fresh.next().unwrap());
        let copied: Vec<_> = to.zip(addresses(src).into_iter().map(number)).collect();
        if op.unit == Unit::Load {
            count.loads += 1;
            count.redundant += u64::from(copied.iter().all(|(at, n)| numbers.get(at) == Some(n)));
        }
        numbers.extend(copied);
    });
    count
}

/// The loads that run without the pass, then at each level.
fn loads(tir: &Tir) -> [u64; 4] {
    let [a, b, c] = Alias::ALL.map(|level| {
        assert_eq!(tir.optimised(level).outputs(), tir.outputs());
        count(&tir.optimised(level)).loads
    });
    [count(tir).loads, a, b, c]
}

#[test]
fn each_level_removes_a_load_that_the_one_before_keeps() {
    assert_eq!(loads(&Tir::new(EXAMPLE)), [6, 5, 4, 3]);
}

#[test]
fn the_options_reach_the_pass() {
    let source = Source::from_text("alias.tir", EXAMPLE, &Default::default()).unwrap();
    let loads = |mut options: CompileOptions, alias: Option<&str>| {
        options.alias = alias.map(str::to_owned);
        let program = source.compile(&Default::default(), &options).ok()?;
        Some(program.disassemble().matches("loadv").count())
    };
    assert_eq!(loads(CompileOptions::unoptimized(), None), Some(6));
    let levels = [Some("type"), Some("field"), None, Some("typo")];
    let counts = levels.map(|alias| loads(CompileOptions::default(), alias));
    assert_eq!(counts, [Some(5), Some(4), Some(3), None]);
}

#[test]
fn a_load_leaves_every_loop_that_it_can() {
    let loads = |body: &str| {
        let head = "input x: i32[4, 4]; output y: i32[4, 4]; buffer a: i32[4] in nbin; fill a, 1";
        loads(&Tir::new(&format!("{head}\nfor i in 0..4 {{ for j in 0..4 {{ {body} }} }}")))[3]
    };
    assert_eq!(loads("loadv a, x[0, :]; storev y[j, :], a"), 1);
    assert_eq!(loads("loadv a, x[i, :]; storev y[j, :], a"), 4);
    assert_eq!(loads("for k in 1..j { loadv a, x[j, :]; storev y[k, :], a }"), 8);
    assert_eq!(loads("storev y[j, :], a; loadv a, x[0, :]"), 16);
    assert_eq!(loads("loadv a, x[0, :]; negv a, a; storev y[j, :], a"), 16);
    assert_eq!(loads("storev y[j, :], a; loadv a, y[j, :]"), 0);
}

#[test]
fn a_scatter_makes_what_was_loaded_of_its_table_stale() {
    let loads = |table: &str| {
        let text = format!(
            "input x: i32[4, 4]; output y: i32[4, 4]; output z: i32[4, 4]
             buffer a: i32[4, 4] in nbin; buffer b: i32[4, 4] in nbin; buffer at: i32[4] in sb
             buffer ones: i32[4] in nbin; fill ones, 1; movev at, ones; loadv b, x
             loadv a, y; scatter.acc {table}, b, at; loadv a, y; storev z, a"
        );
        loads(&Tir::new(&text))[3]
    };
    assert_eq!([loads("y"), loads("z")], [3, 2]);
}

const KERNELS: [(&str, &str); 5] = [
    ("dense", include_str!("kernels/dense.tir")),
    ("elimination", include_str!("kernels/elimination.tir")),
    ("chain", include_str!("kernels/chain.tir")),
    ("relaxation", include_str!("kernels/relaxation.tir")),
    ("recurrence", include_str!("kernels/recurrence.tir")),
];

/// With `--nocapture`, prints the table that the manual has.
#[test]
fn shares_of_redundant_loads() {
    let manual = include_str!("../../../../docs/tensor-ir.md");
    let rows = KERNELS.map(|(name, text)| {
        let tir = Tir::new(text);
        let ([all, left @ ..], redundant) = (loads(&tir), count(&tir).redundant);
        let shares = left.map(|left| format!("{}%", 100 * (all - left) / redundant)).join(" | ");
        format!("| {name} | {all} | {redundant} | {shares} |")
    });
    println!("{}", rows.join("\n"));
    assert!(rows.iter().all(|row| manual.contains(row)));
}
