//! Keys and values that attention converts and scales as it loads them.

use tensim_compiler::Pass;
use tensim_compiler::array::interpret;
use tensim_isa::{Machine, num};
use tensim_sim::{Options, simulate};
use tensim_testsuite::differential::{Subject, machine, preset, typical_with};

use super::{run, time, typical};

/// The type of a cache, and how a program may widen `x` by the f32 scales `s`.
const FORMS: [(&str, &str); 5] = [
    ("i8", "convert(x, f16, scale = s)"),
    ("e4m3", "convert(x, f16, scale = s)"),
    ("i8", "convert(dequantize(x, s), f16)"),
    ("u8", "convert(dequantize(x, s, zero = 50), f16)"),
    ("e4m3", "convert(s * convert(x, f32), f16)"),
];

/// Eight heads share two. `scales` is the shape of the scales.
fn step((dtype, widen): (&str, &str), queries: u64, scales: &str, options: &str) -> String {
    format!(
        "input q: f16[8, {queries}, 16]; input k, v: {dtype}[2, 700, 16]
         input ks, vs: f32[{scales}]
         fn widen(x, s) = {widen}
         output o: f16[8, {queries}, 16] = attention(q, widen(k, ks), widen(v, vs){options})"
    )
}

#[test]
fn only_the_narrow_cache_and_its_scales_cross_dram() {
    for form in FORMS {
        let report = run(&step(form, 1, "2, 700, 1", ""), &typical());
        let bytes = 2 * 2 * 700 * (16 + 4) + 2 * 8 * 16 * 2;
        assert_eq!((report.layers.len(), report.dram.minimum_bytes), (1, bytes), "{form:?}");
        assert_eq!(report.dram.write_bytes, 8 * 16 * 2, "{form:?}");
        assert!(report.dram.read_bytes * 100 < bytes * 102, "{form:?}");
    }
}

#[test]
fn scales_may_broadcast_along_any_axis() {
    for scales in ["1", "2, 1, 1", "2, 1, 16", "700, 1", "2, 700, 16"] {
        assert_eq!(run(&step(FORMS[0], 1, scales, ""), &typical()).layers.len(), 1, "{scales}");
    }
}

#[test]
fn the_bits_are_the_oracles_on_every_machine_and_without_passes() {
    let machines = ["typical", "tensor-core", "gemmini"].map(|name| preset(name).unwrap());
    let small = typical_with(4).unwrap();
    let mut builds: Vec<(&Machine, &[Pass])> = machines.iter().map(|it| (it, &[][..])).collect();
    builds.extend([(&small, &[][..]), (&machines[0], &Pass::ALL[..])]);
    let cases = [(1, ""), (30, ", causal = true"), (3, ", causal = true, window = 200")];
    for (form, (queries, options)) in FORMS.into_iter().zip(cases.into_iter().cycle()) {
        let subject = Subject::parse(&step(form, queries, "2, 700, 1", options), &[]).unwrap();
        subject.check(&subject.inputs(2), &builds).unwrap();
    }
}

#[test]
fn heads_may_be_split_from_the_converted_cache() {
    let text = "input q: f16[2, 1, 16]; input k, v: i8[700, 32]; input ks, vs: f32[700, 1]
        fn heads(x, s) {
          let wide = convert(x, f16, scale = s)
          return transpose(reshape(wide, (700, 2, 16)), 0, 1)
        }
        output o: f16[2, 1, 16] = attention(q, heads(k, ks), heads(v, vs))";
    assert_eq!(run(text, &typical()).layers.len(), 1);
}

#[test]
fn a_window_bounds_the_traffic_and_the_minimum_at_every_length() {
    let text = "arg past in 0..4096
        input q: f16[8, 1, 64]; state k, v: i8[2, 4096, 64]; state ks, vs: f32[2, 4096, 1]
        fn widen(x, s) = convert(x[.., ..past + 1], f16, scale = s[.., ..past + 1])
        output o: f16[8, 1, 64] = attention(q, widen(k, ks), widen(v, vs), causal = true, window = 300)";
    let (subject, machine) = (Subject::parse(text, &[]).unwrap(), typical());
    let program = subject.compile(&machine, &[]).unwrap().program;
    let (token, rest) = (2 * 2 * (64 + 4), 2 * 8 * 64 * 2);
    for past in [0, 100, 555, 4095] {
        let options = Options { arguments: &[("past".into(), past as i64)], ..Options::default() };
        let chosen = simulate(&program, &machine, None, options).unwrap().report;
        let fixed = Subject::parse(text, &[("past", past)]).unwrap().time(&machine, &[]).unwrap();
        for report in [chosen, fixed] {
            let least = (past + 1).min(300) * token + rest;
            assert_eq!(report.dram.minimum_bytes, least, "{past}");
            let moved = report.dram.read_bytes + report.dram.write_bytes;
            assert!((least..least + 256 * token).contains(&moved), "{past}: {moved}");
            assert!(report.cycles >= report.lower_bound_cycles);
        }
    }
}

#[test]
fn a_state_is_never_widened_into_dram_even_where_that_would_be_faster() {
    let text = |class| {
        format!(
            "input q: f16[2048, 64]; {class} k: i8[2048, 64]; {class} s: f32[2048, 1]
             let wide = convert(k, f16, scale = s)
             output o: f16[2048, 64] = attention(q, wide, wide)"
        )
    };
    let slow = machine("typical", &["convert.lanes=4"]).unwrap();
    assert_eq!(["input", "state"].map(|it| time(&text(it), &slow, &[]).layers.len()), [2, 1]);
}

#[test]
fn the_convert_and_matrix_units_work_at_once() {
    let text = "input q: f16[32, 1, 64]; input k, v: i8[8, 4096, 64]; input s: f32[8, 4096, 1]
        output o: f16[32, 1, 64] = attention(q, convert(k, f16, scale = s), convert(v, f16, scale = s))";
    let report = time(text, &machine("typical", &["convert.lanes=32"]).unwrap(), &[]);
    let converting = 2 * 8 * 4096 * 64 / 32;
    assert!(report.cycles * 10 < converting * 13, "{} and {converting}", report.cycles);
}

#[test]
fn keys_that_are_also_an_output_are_converted_in_full() {
    let text = "input q: f16[1, 16]; input k: i8[700, 16]; input s: f32[700, 1]
        output wide: f16[700, 16] = convert(k, f16, scale = s)
        output o: f16[1, 16] = attention(q, wide, wide, causal = true, window = 9)";
    assert_eq!(time(text, &typical(), &[]).dram.minimum_bytes, 700 * (16 + 4 + 32) + 64);
    run(text, &typical());
}

#[test]
fn quantised_rows_fill_the_range_and_never_overflow() {
    for (float, dtype, largest, step) in [(false, "i8", 127.0, 1.0), (true, "e4m3", 448.0, 32.0)] {
        let text = format!(
            "input noise: f32[4, 50]; const sizes: f32[4, 1] = [[1], [1e-20], [1e37], [0]]
             output x: f32[4, 50] = noise * sizes
             let narrow, scales = quantize_rows(x, float = {float})
             output q: {dtype}[4, 50] = narrow; output s: f32[4, 1] = scales"
        );
        run(&text, &typical());
        let subject = Subject::parse(&text, &[]).unwrap();
        let outputs = interpret(&subject.program, &subject.inputs(1)).unwrap();
        let [x, q, s] = ["x", "q", "s"].map(|name| {
            Vec::from_iter(outputs[name].bits().map(|it| num::to_f64(it, outputs[name].dtype())))
        });
        for (row, ((x, q), s)) in x.chunks(50).zip(q.chunks(50)).zip(s).enumerate() {
            let most = q.iter().fold(0.0, |most, q| q.abs().max(most));
            assert!(s > 0.0 && most == if row == 3 { 0.0 } else { largest }, "{dtype}: {most}");
            assert!(x.iter().zip(q).all(|(x, q)| (x / s - q).abs() <= 0.501 * step), "{dtype}");
        }
    }
}
