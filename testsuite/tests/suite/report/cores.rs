//! Assembly for several cores: its values, its races and its report.

use std::fmt::Write;

use fastrand::Rng;
use tensim_sim::exec::{Cause, Error::Fault, Race};
use tensim_sim::report::{Bottleneck, TraceOptions};
use tensim_sim::{Error, Options, simulate};

use super::{Case, machine};

/// Each core doubles its row of `x` into `t`, and then copies its neighbour's row of that to `y`.
fn relay(between: &str) -> String {
    format!(
        ".input x: f32[4, 2]
         .output t: f32[4, 2]
         .output y: f32[4, 2]
         core.id r1
         core.count r2
         add.i64 r3, r1, 1
         rem.i64 r3, r3, r2
         mult.i64 r1, r1, 8
         mult.i64 r3, r3, 8
         tensor.f32 t0, nbin[0], (2)
         tensor.f32 t1, dram[x + r1], (2)
         loadv.nbin.dram t0, t1
         addv t0, t0, t0
         tensor.f32 t1, dram[t + r1], (2)
         storev.dram.nbin t1, t0
         {between}
         tensor.f32 t2, nbin[8], (2)
         tensor.f32 t1, dram[t + r3], (2)
         loadv.nbin.dram t2, t1
         addv t2, t2, t0
         tensor.f32 t1, dram[y + r1], (2)
         storev.dram.nbin t1, t2"
    )
}

fn floats(tensor: &tensim_isa::Tensor) -> Vec<f32> {
    tensor.data().chunks(4).map(|it| f32::from_le_bytes(it.try_into().unwrap())).collect()
}

/// The race of a program without inputs, or with only the zeros of `x`.
fn race(text: &str, cores: usize) -> Option<Race> {
    let Case { program, machine } = Case::new(text, machine(&[&format!("cores={cores}")]));
    let x = program.symbols.iter().filter(|it| it.name == "x").map(|it| {
        let zeros = vec![0; it.bytes() as usize];
        (it.name.clone(), tensim_isa::Tensor::new(it.dtype, it.shape.clone(), zeros).unwrap())
    });
    match simulate(&program, &machine, Some(&Vec::from_iter(x)), Options::default()) {
        Ok(_) => None,
        Err(Error::Exec(Fault(fault))) => match fault.cause {
            Cause::Race(race) => Some(*race),
            other => panic!("{other}\n{text}"),
        },
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn cores_have_their_own_scratchpads_and_share_dram_across_a_barrier() {
    let run = Case::new(&relay("barrier"), machine(&["cores=4"]))
        .run(&[&[0., 1., 2., 3., 4., 5., 6., 7.]]);
    assert_eq!(floats(&run.outputs[1].1), [4., 8., 12., 16., 20., 24., 12., 16.]);
    assert!(run.report.cores[0].core.stalls.barrier > 0);
}

#[test]
fn a_race_names_both_instructions_and_the_element() {
    let Race { parties: [writer, reader], place } = race(&relay("sync"), 4).unwrap();
    assert_eq!(
        (writer.core, writer.pc, reader.core, reader.pc, &*place),
        (0, 11, 3, 15, "t[0, 0]")
    );
    assert_eq!(race(&relay("sync"), 1), None);
}

#[test]
fn a_core_that_waits_for_a_flag_races() {
    let text = ".output flag: i32[1]
                core.id r1
                branch r1, raise
                wait: load.i32 r2, dram[flag]
                beq.i32 r2, 0, wait
                halt
                raise: store.i32 dram[flag], 1";
    assert_eq!(race(text, 2).unwrap().place, "flag[0]");
}

#[test]
fn a_scatter_races_only_on_the_rows_that_it_picks() {
    let text = |rows: u64| {
        format!(
            ".output y: f32[4, 8]
             core.id r1
             rem.i64 r1, r1, {rows}
             store.i32 nbin[64], r1
             tensor.f32 t0, nbin[0], (1, 8)
             tensor.i32 t1, nbin[64], (1)
             tensor.f32 t2, dram[y], (4, 8)
             scatter t2, t0, t1"
        )
    };
    assert_eq!(race(&text(4), 4), None);
    assert_eq!(race(&text(3), 4).unwrap().place, "y[0, 0]");
}

#[test]
fn races_are_found_exactly_where_cores_share_an_element() {
    let mut found = 0;
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let ty = ["i8", "f32", "i4"][rng.usize(..3)];
        let (mut text, mut touched) = (format!(".output y: {ty}[400]\ncore.id r1\n"), vec![]);
        for step in 0..rng.u32(2..7) {
            let (core, first, writes) = (rng.usize(..3), rng.u64(100..200), rng.bool());
            let ([rows, len], [pitch, stride]) =
                ([(); 2].map(|()| rng.u64(1..5)), [[20, -20, 13][rng.usize(..3)], rng.i64(1..3)]);
            let transfer =
                if writes { "storev.dram.nbin t1, t0" } else { "loadv.nbin.dram t0, t1" };
            writeln!(
                text,
                "bne.i64 r1, {core}, after{step}
                 tensor.{ty} t0, nbin[0], ({rows}, {len})
                 tensor.{ty} t1, dram[y], ({rows}, {len}), ({pitch}, {stride}), skip = {first}
                 {transfer}
                 after{step}:"
            )
            .unwrap();
            let at = |it: u64| {
                first.wrapping_add_signed((it / len) as i64 * pitch + (it % len) as i64 * stride)
            };
            touched.extend((0..rows * len).map(|it| (at(it), core, writes)));
        }
        let is_raced =
            |a: &&(u64, usize, bool)| touched.iter().any(|b| a.0 == b.0 && a.1 != b.1 && a.2);
        let expected = touched.iter().filter(is_raced).min().map(|it| format!("y[{}]", it.0));
        found += u32::from(expected.is_some());
        assert_eq!(race(&text, 3).map(|race| race.place), expected, "{text}");
    }
    assert!((50..350).contains(&found), "{found}");
}

#[test]
fn a_race_is_found_across_a_long_phase() {
    let text = ".output y: i8[2, 100000]
                core.id r1
                mult.i64 r1, r1, 99999
                add.i64 r2, r1, 100000
                again: store.i8 dram[y + r1], 1
                add.i64 r1, r1, 1
                blt.i64 r1, r2, again";
    assert_eq!(race(text, 2).unwrap().place, "y[0, 99999]");
}

#[test]
fn timing_follows_what_each_core_has_loaded() {
    let text = ".input x: f32[2]
                core.id r1
                mult.i64 r1, r1, 4
                load.f32 r2, dram[x + r1]
                again: sub.f32 r2, r2, 1.0
                branch r2, again";
    let report = Case::new(text, machine(&["cores=2"])).run(&[&[3.0, 50.0]]).report;
    assert_eq!([0, 1].map(|core| report.cores[core].executed), [3 + 2 * 3, 3 + 2 * 50]);
}

#[test]
fn the_bottleneck_may_be_what_the_cores_share() {
    let text = ".input x: i8[65536]
                tensor.i8 t0, nbin[0], (65536)
                tensor.i8 t1, dram[x], (65536)
                loadv.nbin.dram t0, t1";
    let report = |keys: &[&str]| Case::new(text, machine(&[&["cores=16"], keys].concat())).time();
    assert_eq!(report(&[]).bottleneck, Bottleneck::Dram);
    let meshed = report(&["noc={topology: mesh, width: 1}"]);
    assert_eq!(meshed.bottleneck, Bottleneck::Noc);
    let narrow = report(&["cores=1", "dram.width=8", "noc.width=64"]);
    assert!(narrow.bottleneck == Bottleneck::Dram && narrow.verdict.ends_with("dram.width"));
    let cached = report(&["l2={size: 1 MiB, width: 64}"]);
    assert_eq!((cached.bottleneck, cached.dram.read_bytes), (Bottleneck::L2, 65536));
    // The only layer is the whole run.
    for report in [&cached, &meshed] {
        let (layer, shared) = (&report.layers[0], report.shared);
        assert_eq!((layer.l2_busy, layer.noc_busy), (shared.l2_busy, shared.noc_busy));
        assert_eq!([layer.busiest(), report.kinds[0].busiest()], [report.bottleneck; 2]);
    }
    assert_eq!(cached.shared.l2_hit_rate, Some(15.0 / 16.0));
    assert!(cached.energy_pj.l2 > 0.0 && cached.energy_pj.total < report(&[]).energy_pj.total);
}

#[test]
fn the_trace_has_a_process_for_each_core() {
    let (Case { program, machine }, mut out) =
        (Case::new(&relay("barrier"), machine(&["cores=4"])), vec![]);
    let trace = Some(TraceOptions { out: &mut out, window: 0..u64::MAX });
    let report =
        simulate(&program, &machine, None, Options { trace, ..Options::default() }).unwrap().report;
    let trace: serde_json::Value = serde_json::from_slice(&out).unwrap();
    for (core, pid) in report.cores.iter().zip(1..) {
        let events = trace["traceEvents"].as_array().unwrap().iter();
        let waits = events.filter(|it| it["pid"] == pid && it["name"] == "stall: barrier");
        assert_eq!(
            waits.map(|it| it["dur"].as_u64().unwrap()).sum::<u64>(),
            core.core.stalls.barrier
        );
    }
}

#[test]
fn layers_are_charged_on_the_core_that_holds_the_others_up() {
    let text = "core.id r1
                tensor.f32 t0, nbin[0], (64000)
                branch r1, meet
                .layer first
                fill t0, 0
                .layer second
                fill t0, 1
                meet: barrier";
    let report = Case::new(text, machine(&["cores=8"])).time();
    let cycles = |name: &str| report.layers.iter().find(|it| it.name == name).unwrap().cycles;
    assert!(cycles("first").abs_diff(1000) < 10 && cycles("second").abs_diff(1000) < 10);
}
