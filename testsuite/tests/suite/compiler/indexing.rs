//! Scatters, scans and searches at the sizes of a language model.

use tensim_isa::machine::PRESETS;
use tensim_isa::{DType, Tensor};
use tensim_sim::simulate;
use tensim_testsuite::differential::{Subject, machine, preset};

use super::{run, time, typical};

fn vocabulary(words: u64) -> String {
    format!(
        "input x: f16[2, {words}]
         output best: i32[2]; output sums: f32[2, {words}]
         output values: f16[2, 40]; output indices: i32[2, 40]
         best = argmax(x, axis = -1)
         sums = cumsum(x, axis = -1)
         let v, i = topk(x, 40); values = v; indices = i"
    )
}

#[test]
fn a_whole_vocabulary_is_searched_and_summed_on_every_machine() {
    let subject = Subject::parse(&vocabulary(128_257), &[]).unwrap();
    let machines: Vec<_> = PRESETS.iter().map(|it| preset(it.name).unwrap()).collect();
    let builds: Vec<_> = machines.iter().map(|machine| (machine, &[][..])).collect();
    subject.check(&subject.inputs(1), &builds).unwrap();
}

#[test]
fn the_top_k_of_a_long_row_are_those_of_a_stable_sort() {
    let mut rng = fastrand::Rng::with_seed(1);
    // The least value is also what the last block is padded with.
    let levels = [i32::MIN, i32::MIN, -1, 5, i32::MAX].map(i64::from);
    for (len, k, rare) in [(1024, 2, 1), (1031, 100, 40), (5000, 37, 900), (3001, 7, 9000)] {
        let level = |_| if rng.u32(..rare) == 0 { levels[rng.usize(..5)] } else { levels[0] };
        let x: Vec<i64> = (0..len).map(level).collect();
        let mut sorted: Vec<u64> = (0..len).collect();
        sorted.sort_by_key(|&at| -x[at as usize]);
        let text = format!("input x: i32[{len}]; output y: i32[{k}]; y = topk(x, {k})[1]");
        let subject = Subject::parse(&text, &[]).unwrap();
        let x = Tensor::from_bits(DType::I32, vec![len], x.iter().map(|&it| it as u32 as u64));
        let inputs = [("x".to_owned(), x.unwrap())].into();
        let outputs = tensim_compiler::array::interpret(&subject.program, &inputs).unwrap();
        assert_eq!(Vec::from_iter(outputs["y"].bits()), sorted[..k]);
        subject.check(&inputs, &[(&typical(), &[])]).unwrap();
    }
}

#[test]
fn code_does_not_grow_with_the_vocabulary() {
    let size = |words| {
        let program = Subject::parse(&vocabulary(words), &[]).unwrap().compile(&typical(), &[]);
        program.unwrap().program.to_bytes().len()
    };
    let (small, large) = (size(1 << 17), size(1 << 23));
    assert!(large <= small * 3 / 2, "{small} bytes, then {large}");
}

#[test]
fn each_trip_of_topk_keeps_its_work_on_chip() {
    let text = "input x: f32[4096, 64]; output y: i32[4096, 8]; y = topk(x, 8)[1]";
    let written = time(text, &typical(), &[]).dram.write_bytes;
    assert!(written < 2 * 4096 * 64 * 4, "{written}");
}

#[test]
fn a_scatter_moves_only_its_rows() {
    let start = "input x: f16[8, 4, 128]; input at, which: i32[8]
                 output table: f16[8, 4, 1 << 18, 128]";
    for (statement, passes) in [
        ("table[0, .., at] = transpose(x, 0, 1) * 2", 0),
        ("table[0, .., at] += transpose(x, 0, 1)", 1),
        ("table[which, .., at] = x", 0),
    ] {
        let (bytes, report) =
            (8 * 4 * 128 * 2, time(&format!("{start}; {statement}"), &typical(), &[]));
        assert!(report.dram.write_bytes < bytes + 512, "{statement}: {:?}", report.dram);
        assert!(report.dram.read_bytes < (1 + passes) * bytes + 1024, "{statement}");
        assert!(report.cycles >= report.lower_bound_cycles && report.cycles < 10_000);
    }
}

#[test]
fn scans_and_scatters_keep_their_order_across_tiles() {
    let tiny = machine("typical", &["nbin.size=128", "sb.size=128", "nbout.size=128"]).unwrap();
    let start = "input x: f32[37, 41]; input i: i32[37]; output y: f32[37, 41]";
    for statement in [
        "y = cumsum(x, axis = 0)",
        "y = exp(cumsum(x * x, axis = 1) / 99)",
        "y = cumsum(cumsum(x, axis = 0), axis = 1)",
        "y[0] = sum(cumsum(x, axis = 0), axis = 0)",
        "y[.., 0] = cumsum(x, axis = 1)[.., -1]",
        "y = x; y = cumsum(y, axis = 1)",
        "y[i / 9] += x * x",
        "y[i / 9] = x; y = y + x",
        "y = x; y[i] = y[i] * 2",
        "y[.., reshape(i[..36], (4, 9)) / 5] += reshape(x[.., ..36], (37, 4, 9))",
    ] {
        for machine in [&tiny, &typical()] {
            run(&format!("{start}; {statement}"), machine);
        }
    }
}

#[test]
fn an_index_outside_its_own_axis_faults_on_the_machine() {
    for statement in ["y[0] = y[r, c]", "y[r, c] = 1"] {
        let text = format!("input r, c: i32[1]; output y: f32[4, 3]; {statement}");
        let compiled = Subject::parse(&text, &[]).unwrap().compile(&typical(), &[]).unwrap();
        let index = |(name, at): (&str, u64)| {
            (name.to_owned(), Tensor::from_bits(DType::I32, vec![1], [at]).unwrap())
        };
        let inputs = [("r", 1), ("c", 3)].map(index);
        let run = simulate(&compiled.program, &typical(), Some(&inputs), Default::default());
        let fault = run.err().unwrap().to_string();
        assert!(fault.contains("index 3") && fault.contains("3 rows"), "{fault}");
    }
}
