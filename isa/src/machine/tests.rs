use tensim_diag::{Diagnostic, Sources};

use super::*;
use crate::DType;
use crate::op::GemmShape;

fn read(text: &str) -> Result<Machine, (Diagnostic, u32)> {
    let mut sources = Sources::default();
    let file = sources.add("mine.yaml", text);
    Machine::read(file, &mut sources).map(|(machine, _)| machine).map_err(|error| {
        let line = sources.get(file).line_at(error.labels[0].0.start);
        (error, line)
    })
}

fn set(overrides: &[&str]) -> Result<Machine, Diagnostic> {
    Machine::default().with(overrides)
}

/// Loads the first of some files.
fn load(files: &[(&str, &str)]) -> Result<Machine, (String, String)> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("sub")).unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let mut sources = Sources::default();
    Machine::load(folder.path().join(files[0].0).to_str().unwrap(), &mut sources)
        .map(|(machine, _)| machine)
        .map_err(|error| {
            let file = &sources.get(error.labels[0].0.file).name;
            (error.message, file.rsplit(['/', '\\']).next().unwrap().into())
        })
}

#[test]
fn every_preset_prints_as_a_file_that_loads_the_same() {
    assert_eq!(Machine::preset("typical"), Some(Machine::default()));
    for preset in PRESETS {
        let machine = Machine::preset(preset.name).unwrap();
        assert_eq!(machine.name, preset.name);
        assert_eq!(read(&machine.to_yaml()).as_ref(), Ok(&machine));
        assert_eq!(read(&serde_json::to_string(&machine).unwrap()), Ok(machine));
    }
    let bare = set(&["matrix.rate=null", "dram.device=ideal"]).unwrap();
    assert_eq!(read(&bare.to_yaml()), Ok(bare));
}

#[test]
fn presets_reach_their_published_peaks() {
    let tera_ops = |name, dtype| {
        let machine = Machine::preset(name).unwrap();
        2.0 * crate::cost::peak_macs(&machine, Unit::Matrix, dtype) * machine.clock.0 as f64 / 1e12
    };
    assert_eq!(tera_ops("tpu-v1", DType::I8).round(), 92.0);
    assert_eq!(tera_ops("tpu-v6e", DType::BF16).round(), 918.0);
    assert_eq!((80.0 * tera_ops("tensor-core", DType::F16)).round(), 112.0);
    let typical = Machine::default();
    assert_eq!(typical.dram.peak_bytes_per_cycle(typical.clock), Some(51.2));
}

#[test]
fn maps_merge_and_null_deletes() {
    let machine = read("extends: typical\nsb: {size: 64KiB}\nmatrix: {rate: {f64: null, f16: 2}}");
    let machine = machine.unwrap();
    assert_eq!(machine.name, "mine");
    assert_eq!((machine.size(Memory::Sb), machine.sb.as_ref().unwrap().width), (65536, Bytes(256)));
    assert_eq!(machine.matrix.rate_of(DType::F16, DType::F16), Some(2.0));
    assert!(machine.matrix.takes(DType::F32) && !machine.matrix.takes(DType::F64));
    let overrides = ["name=mine", "sb.size=1", "sb.size = 65536", "matrix.rate={f16: 2, f64: ~}"];
    assert_eq!(set(&overrides).as_ref(), Ok(&machine));
    assert_eq!(machine.with(&["matrix.rate.f64=null"]), Ok(machine));
}

#[test]
fn an_absent_scratchpad_stays_absent_until_it_is_given_a_size() {
    let base = ("base.yaml", "sb: null\nnbin: {width: 1 KiB}");
    let machine = load(&[("top.yaml", "extends: base.yaml\nnbout: ~"), base]).unwrap();
    let machine = machine.with(&["nbin.size=1MiB", "sb=null"]).unwrap();
    assert_eq!(Vec::from_iter(machine.scratchpads().map(|it| it.0)), [Memory::NBin]);
    assert_eq!(read(&machine.to_yaml()).as_ref(), Ok(&machine));
    for role in [OperandRole::Left, OperandRole::Right, OperandRole::Sum] {
        assert_eq!(machine.reach(Unit::Matrix, role), MemorySet::of(&[Memory::NBin]));
    }

    let linked = set(&["dram.links={nbin: 2, sb: 10}"]).unwrap().with(&["sb=null", "nbout=null"]);
    assert_eq!(linked.unwrap().peak_bytes_per_cycle(), Some(2.0));

    let restored = machine.with(&["sb.size=4KiB"]).unwrap();
    assert_eq!(restored.sb.map(|sb| (sb.size, sb.width)), Some((Bytes(4096), Bytes(1024))));
    for (assignment, message, help) in [
        ("sb.width=64", "`sb.size` is missing", "operands lie in nbin"),
        ("nbin=null", "`nbin` is missing", "only `sb` and `nbout`"),
        ("dram.links.sb=4", "has no effect: the machine has no sb", ""),
    ] {
        let error = machine.with(&[assignment]).unwrap_err();
        assert!(error.message.contains(message) && error.help.concat().contains(help), "{error:?}");
    }
}

#[test]
fn a_file_that_extends_nothing_lists_all_its_types() {
    let machine = read("matrix: {rate: {i8: 1}}").unwrap();
    assert_eq!(machine.matrix.rate.keys().collect::<Vec<_>>(), [&DType::I8]);
    assert_eq!(machine.nbin, Machine::default().nbin);
}

#[test]
fn devices_switch_in_any_order() {
    let ideal = set(&["dram.device=ideal", "dram.bandwidth=10", "dram.latency=7"]).unwrap();
    assert_eq!(ideal.dram.peak_bytes_per_cycle(ideal.clock), Some(10.0));
    assert_eq!(
        set(&["dram.latency=7", "dram.bandwidth=10", "dram.device=ideal"]),
        Ok(ideal.clone())
    );
    assert_eq!(ideal.with(&["dram.device=ideal"]).as_ref(), Ok(&ideal));
    assert_eq!(ideal.with(&["dram.device=ddr4-3200"]), Ok(Machine::default()));
    assert_eq!(read("extends: tpu-v1\ndram: {device: hbm2}").unwrap().dram.bandwidth, None);
}

#[test]
fn the_shape_constraint_takes_any_of_its_multiples() {
    let matrix = Machine::preset("tensor-core").unwrap().matrix;
    let fits = |m, n, k| matrix.fits(GemmShape { batch: 3, m, n, k });
    assert!(fits(48, 16, 16) && fits(32, 1000, 2048) && fits(8, 64, 32));
    assert!(!fits(32, 96, 24) && !fits(16, 8, 16));
    assert!(Machine::default().matrix.fits(GemmShape { batch: 1, m: 5, n: 17, k: 3 }));
}

#[test]
fn extends_follows_files_and_refuses_cycles() {
    let top = ("top.yaml", "extends: sub/a.yaml\nmatrix: {rows: 8}");
    let middle = ("sub/a.yaml", "extends: b.yaml\nmatrix: {rows: 4, cols: 2}");
    let matrix = load(&[top, middle, ("sub/b.yaml", "extends: gemmini")]).unwrap().matrix;
    assert_eq!((matrix.rows, matrix.cols, matrix.conv), (8, 2, ConvMapping::PerTap));

    let (message, file) = load(&[top, middle, ("sub/b.yaml", "extends: ../top.yaml")]).unwrap_err();
    assert!(message.ends_with("top.yaml extends itself") && file == "b.yaml", "{message}");
    let (message, file) = load(&[top, middle, ("sub/b.yaml", "vector: {lanes: 0}")]).unwrap_err();
    assert!(message.starts_with("`vector.lanes`") && file == "b.yaml", "{message}");
}

#[test]
fn errors_name_the_key_and_its_line() {
    let cases = [
        ("nbin:\n  sise: 4 KiB", 3, "unknown key `nbin.sise`", "`size`"),
        ("matrix:\n  rate:\n    f17: null", 4, "unknown key `matrix.rate.f17`", "`f16`"),
        ("matrix:\n  dataflow: tre", 3, "`matrix.dataflow` cannot be `tre`", "`tree`"),
        ("extend: gemmini", 2, "unknown key `extend`", "`extends`"),
        ("extends: gemini", 2, "`gemini` is neither", "`gemmini`"),
        ("sb:\n  width: 0", 3, "`sb.width` must be between 1 and", ""),
        ("sb:\n  size: 4 KB", 3, "`sb.size`: found string \"4 KB\", expected a size in", ""),
        ("sb:\n  size: null", 3, "`sb.size` is missing", ""),
        ("matrix:\n  rows: -1", 3, "`matrix.rows`: found integer `-1`, expected a whole", ""),
        ("matrix:\n  rate: {f16: .nan}", 3, "`matrix.rate.f16` must be between", "`null`"),
        ("matrix:\n  shapes:\n  - {m: 1, n: 0, k: 1}", 4, "`matrix.shapes.0.n` must be", ""),
        ("dram:\n  bandwidth: 10", 3, "`dram.bandwidth` applies only to", ""),
        ("matrix:\n  rate: {f16: true}", 3, "`matrix.rate`: found boolean `true`", ""),
        ("nbin.size: 2 KiB", 2, "unknown key `nbin.size`", "`nbin: { size: ... }`"),
        ("format: 2", 2, "`format` is 2, but the newest", ""),
    ];
    for (text, line, message, help) in cases {
        let (error, at) = read(&format!("name: bad\n{text}")).unwrap_err();
        assert!(error.message.starts_with(message) && at == line, "{error:?} at line {at}");
        assert!(error.help.concat().contains(help), "{error:?}");
    }
    for text in ["- 1", "", "# a comment"] {
        assert!(read(text).unwrap_err().0.message.starts_with("expected keys"));
    }
}

#[test]
fn a_bad_override_is_quoted() {
    for text in [
        "nbin.size",
        "nbin.size=",
        "=1",
        "nbin..size=1",
        "nbin=3",
        "nbni.size=1",
        "sb=[",
        "sb.size.x=1",
    ] {
        let error = set(&["matrix.rows=8", text, "nbout.size=4KiB"]).unwrap_err();
        assert!(error.message.starts_with(&format!("cannot set `{text}`: ")), "{error:?}");
    }
}

/// Guards the keys that are added later, too.
#[test]
fn every_number_has_a_limit() {
    fn keys(prefix: &str, value: &serde_json::Value) -> Vec<String> {
        match value.as_object() {
            Some(map) => map.iter().flat_map(|(k, v)| keys(&format!("{prefix}.{k}"), v)).collect(),
            None => vec![prefix[1..].into()],
        }
    }
    for key in keys("", &serde_json::to_value(Machine::default()).unwrap()) {
        assert!(set(&[&format!("{key}={}", u64::MAX)]).is_err(), "{key}");
    }
}

#[test]
fn a_forgotten_value_deletes_nothing() {
    for text in ["dram:\n  channels:\n", "name: a\nmatrix: { rate: { f16: } }\n"] {
        let (error, line) = read(text).unwrap_err();
        assert!(error.message.ends_with("has no value") && line == 2, "{error:?}");
    }
    assert_eq!(read("dram:\n  channels: null\n").unwrap().dram.channels, 1);
}
