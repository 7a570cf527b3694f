//! Machines that lack SB or NBout, that have few ports, or that have several arrays.

use tensim_compiler::Pass;
use tensim_isa::{DType, Machine, Memory, Number, Tensor};
use tensim_sim::simulate;
use tensim_testsuite::differential::{Subject, machine};

use super::{run, time, typical};

const SETS: [&[&str]; 4] = [&[], &["sb=null"], &["nbout=null"], &["sb=null", "nbout=null"]];

fn unified(more: &[&str]) -> Machine {
    machine(
        "typical",
        &[&["sb=null", "nbout=null", "nbin={size: 768KiB, width: 1KiB}"], more].concat(),
    )
    .unwrap()
}

fn gemm(m: u64, k: u64, n: u64) -> String {
    format!(
        "input a: f16[{m}, {k}]\ninput b: f16[{k}, {n}]\noutput c: f32[{m}, {n}]\nc = matmul(a, b)"
    )
}

const MLP: &str = "input x: f16[96, 128]\ninput u, v, w: f16[128, 128]\noutput y: f32[96, 128]
                   let h = convert(max(matmul(x, u), 0), f16)
                   y = matmul(convert(max(matmul(h, v), 0), f16), w)";

#[test]
fn every_set_of_scratchpads_gives_the_same_bits_and_reports_only_its_own() {
    let attention = "input q, k, v: f16[2, 70, 24]\noutput y: f16[2, 70, 24]
                     y = attention(q, k, v, causal = true)";
    for preset in ["typical", "tensor-core"] {
        for set in SETS {
            let machine = machine(preset, &[set, &["nbin.size=24KiB"]].concat()).unwrap();
            for text in [MLP, attention] {
                let report = run(text, &machine);
                let present = machine.scratchpads().map(|(memory, _)| memory);
                assert!(report.scratchpads.keys().copied().eq(present), "{set:?}");
            }
        }
    }
}

#[test]
fn a_value_that_is_both_factors_is_padded_as_each() {
    // y[0, 1] underflows to -0 and its other terms are -0, so padding that added +0 would show.
    let text = "input x: bf16[12, 12]\noutput y: f32[12, 12]\ny = matmul(x, x)";
    let values = (0..144).map(|at| match (at / 12, at % 12) {
        (0, 0) => 1e-30,
        (row, 1) if row != 1 => -1e-30,
        _ => 0.0,
    });
    let bits = values.flat_map(|value| Number::Float(value).to_bits(DType::BF16));
    let inputs = [("x".into(), Tensor::from_bits(DType::BF16, vec![12, 12], bits).unwrap())];
    let matrix = "matrix={rate: {bf16: 4}, shapes: [{m: 16, n: 16, k: 16}]}";
    let machine = machine("tensor-core", &["sb=null", "vector.lanes=4", matrix]).unwrap();
    // With nothing to overlap, the product is one tile, which could serve as both factors.
    let builds = [(&machine, &[Pass::Pipeline][..])];
    let reports = Subject::parse(text, &[]).unwrap().check(&inputs.into(), &builds).unwrap();
    assert!(reports[0].matrix_utilization > 0.0);
}

#[test]
fn one_scratchpad_is_about_as_fast_as_three_of_its_size_together() {
    for text in [MLP, &gemm(512, 1024, 768), &gemm(8, 2048, 2048)] {
        let [three, one] = [typical(), unified(&[])].map(|it| time(text, &it, &[]).cycles);
        assert!(one * 100 <= three * 105, "{one} cycles against {three}: {text}");
    }
}

#[test]
fn a_program_that_names_an_absent_scratchpad_is_refused() {
    let compiled =
        Subject::parse(&gemm(64, 64, 64), &[]).unwrap().compile(&typical(), &[]).unwrap();
    assert!(compiled.program.needs.bytes[Memory::Sb as usize] > 0);
    let error = simulate(&compiled.program, &unified(&[]), None, Default::default()).err().unwrap();
    assert!(error.to_string().contains("has no sb"), "{error}");
}

#[test]
fn tiles_are_chosen_for_the_ports_that_there_are() {
    // With one narrow port, a tile that is loaded again takes time from the products.
    let narrow = ["nbin={size: 96KiB, width: 64}", "dram.device=ideal"];
    let (enough, one) = (unified(&narrow), unified(&[&narrow[..], &["nbin.ports=1"]].concat()));
    let subject = Subject::parse(&gemm(512, 512, 512), &[]).unwrap();
    let [unaware, aware] = [&enough, &one].map(|target| {
        let program = subject.compile(target, &[]).unwrap().program;
        simulate(&program, &one, None, Default::default()).unwrap().report.cycles
    });
    assert!(aware < unaware, "{aware} cycles against {unaware}");
}

#[test]
fn the_search_keeps_any_number_of_arrays_busy() {
    for dataflow in ["ws", "os", "is"] {
        for count in [2, 3, 4, 7] {
            let keys = [format!("matrix.dataflow={dataflow}"), format!("matrix.count={count}")];
            let machine = unified(&[&keys[0], &keys[1], "nbin.width=4KiB", "dram.device=ideal"]);
            let report = time(&gemm(768, 640, 896), &machine, &[]);
            let utilization = report.matrix_utilization;
            assert!((0.93..=1.0).contains(&utilization), "{utilization} with {keys:?}");
            assert_eq!(report.bounds.compute, (768 * 640 * 896u64).div_ceil(1024 * count));
        }
    }
}
