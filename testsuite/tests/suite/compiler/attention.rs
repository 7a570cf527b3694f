//! Attention's kernel: what it skips, what it loads, and that its bits are the same everywhere.

use tensim_compiler::array::interpret;
use tensim_compiler::precision::{self, Plan, Precision};
use tensim_compiler::{Options, Pass, Schedule, compile};
use tensim_isa::program::LayerKind;
use tensim_isa::{Machine, num};
use tensim_testsuite::differential::{Subject, machine, preset, typical_with};

use super::{run, time, typical};

fn grouped(dtype: &str, queries: u64, keys: u64, options: &str) -> String {
    format!(
        "input q: {dtype}[2, 4, {queries}, 12]; input k, v: {dtype}[2, 2, {keys}, 12]
         output o: {dtype}[2, 4, {queries}, 12] = attention(q, k, v{options})"
    )
}

#[test]
fn it_is_the_softmax_of_the_scores_times_the_values() {
    let text = "input q: f64[4, 40, 6]; input k, v: f64[2, 600, 6]; input mask: f64[600]
        output online: f64[4, 40, 6]
        output plain: f64[4, 40, 6]
        online = attention(q, k, v, mask, scale = 0.7, softcap = 3, causal = true, window = 290)
        let scores = matmul(reshape(q, (2, 2, 40, 6)), transpose(reshape(k, (2, 1, 600, 6)), -2, -1))
        let behind = reshape(arange(40) + 560, (40, 1)) - arange(600)
        let seen = where(behind >= 0 and behind < 290, 3 * tanh(scores * 0.7 / 3) + mask, -inf)
        plain = reshape(matmul(softmax(seen), reshape(v, (2, 1, 600, 6))), (4, 40, 6))";
    let subject = Subject::parse(text, &[]).unwrap();
    let outputs = interpret(&subject.program, &subject.inputs(3)).unwrap();
    let [online, plain] = ["online", "plain"].map(|name| outputs[name].bits().map(f64::from_bits));
    assert!(online.zip(plain).all(|(online, plain)| (online - plain).abs() < 1e-13));
}

#[test]
fn a_query_that_sees_no_key_gives_zeros() {
    let subject = Subject::parse(&grouped("f32", 3, 300, ", mask = arange(300) < 0"), &[]).unwrap();
    let inputs = subject.inputs(1);
    let o = &interpret(&subject.program, &inputs).unwrap()["o"];
    assert!(o.bits().all(|bits| num::to_f64(bits, o.dtype()) == 0.0));
    subject.check(&inputs, &[(&typical(), &[])]).unwrap();
}

#[test]
fn the_kernel_and_the_plain_statements_give_the_oracles_bits_on_every_machine() {
    let presets = ["typical", "tensor-core", "gemmini"].map(|name| preset(name).unwrap());
    let stationary = machine("typical", &["matrix.dataflow=is"]).unwrap();
    let machines = [
        &presets[..],
        &[
            stationary,
            typical_with(4).unwrap(),
            machine("typical", &["nbin.size=512", "nbout.size=512"]).unwrap(),
        ],
    ]
    .concat();
    let builds: Vec<(&Machine, &[Pass])> = machines.iter().map(|it| (it, &[][..])).collect();
    for (queries, keys, options) in
        [(2, 530, ""), (45, 290, ", causal = true"), (30, 530, ", causal = true, window = 20")]
    {
        let subject = Subject::parse(&grouped("f16", queries, keys, options), &[]).unwrap();
        let reports = subject.check(&subject.inputs(1), &builds).unwrap();
        assert!(reports.iter().all(|report| report.macs == reports[0].macs), "{options}");
        assert_eq!((reports[0].layers.len(), reports[5].layers.len() > 1), (1, true));
    }
}

#[test]
fn hidden_keys_take_no_time_and_are_not_counted() {
    let [all, causal, window] = ["", ", causal = true", ", causal = true, window = 256"]
        .map(|options| time(&grouped("f16", 2048, 2048, options), &typical(), &[]));
    let pairs = [2048 * 2048, 2048 * 2049 / 2, 256 * 257 / 2 + (2048 - 256) * 256];
    assert_eq!([all.macs, causal.macs, window.macs], pairs.map(|pairs| pairs * 8 * 24));
    assert!(causal.cycles * 10 < all.cycles * 7 && window.cycles * 10 < all.cycles * 3);
}

#[test]
fn the_matrix_and_vector_units_work_at_once() {
    let text = "input q, k, v: f16[2048, 64]; output o: f16[2048, 64] = attention(q, k, v)";
    let report = time(text, &typical(), &[]);
    assert!(report.cycles * 10 < report.macs / 1024 * 11, "{}", report.cycles);
    assert_eq!(report.dram.write_bytes, 2048 * 64 * 2);
}

#[test]
fn heads_that_a_copy_repeats_share_one_load() {
    let text = "input q: f16[8, 1, 64]; input k, v: f16[2, 1000, 64]
        fn repeat(x) = reshape(broadcast_to(reshape(x, (2, 1, 1000, 64)), (2, 4, 1000, 64)), (8, 1000, 64))
        output o: f16[8, 1, 64] = attention(q, repeat(k), repeat(v))";
    let report = run(text, &typical());
    assert_eq!(report.dram.read_bytes + report.dram.write_bytes, report.dram.minimum_bytes);
}

#[test]
fn keys_and_values_are_converted_as_they_are_loaded() {
    let text = "input q: f16[4, 1, 64]; input k: i8[2, 2000, 64]; input v: f32[2, 2000, 64]
        output o: f16[4, 1, 64] = attention(q, convert(k, f16, scale = 0.01), convert(v, f16))";
    let report = run(text, &typical());
    assert_eq!(report.dram.read_bytes + report.dram.write_bytes, report.dram.minimum_bytes);
}

#[test]
fn it_is_written_out_where_its_kernel_would_be_slower() {
    let text = "input q: f32[256, 4096]; input k, v: f32[64, 4096]; output o: f32[256, 4096] = attention(q, k, v)";
    let report = time(text, &typical(), &[]);
    assert!(report.cycles * 10 < report.lower_bound_cycles * 13, "{}", report.cycles);
}

#[test]
fn a_transposed_result_is_written_where_it_belongs() {
    let text = "input q, k, v: f16[4, 50, 16]
        output o: f16[50, 64] = reshape(transpose(attention(q, k, v), 0, 1), (50, 64))";
    assert_eq!(run(text, &typical()).layers.len(), 1);
}

#[test]
fn a_plain_precision_keeps_the_kernel_and_a_split_one_writes_it_out() {
    let subject = Subject::parse(&grouped("f32", 5, 300, ", causal = true"), &[]).unwrap();
    let (inputs, machine) = (subject.inputs(1), typical());
    let exact = interpret(&subject.program, &inputs).unwrap();
    for (precision, is_whole, tolerance) in
        [(Precision::BF16, true, 1e-1), (Precision::BF16x3, false, 1e-5)]
    {
        let program = precision::apply(&subject.program, &Plan::uniform(precision)).unwrap();
        assert_eq!(program.statements().any(|it| it.op.attention().is_some()), is_whole);
        let lowered = interpret(&program, &inputs).unwrap();
        let values = |bits| f32::from_bits(bits as u32);
        let errors =
            exact["o"].bits().zip(lowered["o"].bits()).map(|(a, b)| (values(a) - values(b)).abs());
        assert!(
            (f32::MIN_POSITIVE..tolerance).contains(&errors.fold(0.0, f32::max)),
            "{precision}"
        );
        let lowered = Subject { program, sources: subject.sources.clone() };
        assert_eq!(lowered.check(&inputs, &[(&machine, &[])]).unwrap()[0].macs, 8 * 24 * (5 * 298));
    }
}

#[test]
fn a_schedule_pins_its_tiles_and_units() {
    let with = |pins: &str| {
        let Subject { mut sources, program } =
            Subject::parse(&grouped("f16", 40, 600, ""), &[]).unwrap();
        let file = sources.add("pins.yaml", pins);
        let options =
            Options { schedule: Schedule::read(&sources, file).ok(), ..Options::default() };
        compile(&program, &sources, &typical(), &options).map_err(|error| error.message)
    };
    let pinned =
        with("layers: { o: { units: [vector, matrix], tile: { m: 7, n: 64, g: 1 } } }").unwrap();
    let schedule = pinned.schedule();
    assert!(
        schedule.contains("units: [vector, matrix]") && schedule.contains("g: 1, m: 7, n: 64"),
        "{schedule}"
    );
    assert_eq!(with(&schedule).unwrap().program, pinned.program);
    assert_eq!(pinned.program.layers[0].kind, LayerKind::Attention);
    assert!(
        with("layers: { o: { tile: { n: 100 } } }")
            .unwrap_err()
            .contains("128, 256 long, but not 100")
    );
    assert!(with("layers: { o: { tile: { k: 4 } } }").unwrap_err().contains("no axis `k`"));
}
