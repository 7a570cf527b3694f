use super::*;
use crate::DType;

const CONFIG: &str = "\
[architecture_presets]
ArrayHeight: 12
ArrayWidth = 14
IfmapSramSzkB: 1
FilterSramSzkB: 2
OfmapSramSzkB: 3
Dataflow : os
Bandwidth : 10
[run_presets]
InterfaceBandwidth: CALC
";

/// The machine if there is one, and each diagnostic with its line.
fn read(text: &str) -> (Option<Machine>, Vec<String>) {
    let mut sources = Sources::default();
    let file = sources.add("configs/small.cfg", text);
    let (machine, diagnostics) = match Machine::from_scalesim(&sources, file) {
        Ok((machine, warnings)) => (Some(machine), warnings),
        Err(error) => (None, vec![error]),
    };
    let describe = |diagnostic: &Diagnostic| {
        let line = diagnostic.labels.first().map(|(span, _)| sources.get(file).line_at(span.start));
        format!("{}: {}", line.unwrap_or(0), diagnostic.message)
    };
    (machine, diagnostics.iter().map(describe).collect())
}

#[test]
fn a_config_is_a_plain_systolic_array() {
    let (machine, warnings) = read(CONFIG);
    let Machine { name, nbin, sb, nbout, matrix, dram, .. } = machine.unwrap();
    assert_eq!((&*name, warnings.len()), ("small", 0));
    assert_eq!([nbin, sb.unwrap(), nbout.unwrap()].map(|memory| memory.size.0), [1024, 2048, 3072]);
    assert_eq!((matrix.rows, matrix.cols, matrix.dataflow), (12, 14, Dataflow::Os));
    assert_eq!((matrix.overlap, matrix.rate[&DType::I8]), (false, 1.0));
    assert_eq!((dram.device, dram.bandwidth), (Device::Ideal, None));
}

#[test]
fn case_remarks_and_older_keys_change_nothing() {
    for text in [
        CONFIG.to_uppercase(),
        CONFIG.replace('\n', "  # remark\r\n; another\r\n"),
        CONFIG.replace("SzkB", "Sz").replace("InterfaceBandwidth: CALC", ""),
        CONFIG.replace("SzkB: 1", "Sz: 1,128").replace("12\n", "12, 64\n"),
    ] {
        assert_eq!(read(&text), read(CONFIG), "{text}");
    }
}

#[test]
fn under_user_each_operand_has_its_own_link() {
    let links = |extra: &str| {
        let dram = read(&(CONFIG.replace("CALC", "USER") + extra)).0.unwrap().dram;
        assert_eq!(dram.bandwidth, None);
        dram.links.values().map(|link| link.per_cycle(Machine::default().clock)).collect::<Vec<_>>()
    };
    assert_eq!(links(""), [10.0; 3]);
    assert_eq!(links("IfmapSRAMBankBandwidth: 2\nFilterSRAMBankBandwidth: 3"), [2.0, 3.0, 10.0]);
}

#[test]
fn what_is_not_modelled_is_named() {
    let extra = "SparsitySupport: true\nOptimizedMapping: True\nMemoryBanks: 4\nColour: red";
    let (_, warnings) = read(&(CONFIG.to_owned() + extra));
    let starts = ["12: random sparsity", "13: memory banks", "14: `Colour` is"];
    assert_eq!(warnings.len(), starts.len(), "{warnings:?}");
    for (warning, start) in warnings.iter().zip(starts) {
        assert!(warning.starts_with(start), "{warning}");
    }
}

#[test]
fn mistakes_are_refused_at_their_lines() {
    for (from, to, expected) in [
        ("12", "0", "2: `ArrayHeight` must be a whole number from 1 to 1048576"),
        (": os", ": rs", "7: `Dataflow` must be os, ws or is"),
        ("ArrayWidth", "ArrayWidht", "3: configs/small.cfg does not set `ArrayWidth`"),
        ("IfmapSramSzkB: 1", "", "0: configs/small.cfg does not set `IfmapSramSzkB`"),
        ("Bandwidth : 10", "arraywidth: 3", "8: `arraywidth` is set twice"),
        ("Bandwidth : 10", "IfmapSramSz: 9", "4: `IfmapSramSzkB` is set twice"),
        ("InterfaceBandwidth: CALC", "", "0: configs/small.cfg does not set `InterfaceBandwidth`"),
        ("Bandwidth : 10", "IfmapSRAMBankBandwith: 2", "8: unknown key `IfmapSRAMBankBandwith`"),
        (
            "kB: 1\n",
            "kB: 6,144\n",
            "4: `IfmapSramSzkB` is `6,144`, which may be one number or a list",
        ),
        (
            "zkB: 1\n",
            "z: 1,024\n",
            "4: `IfmapSramSz` is `1,024`, which may be one number or a list",
        ),
        ("12", "4,x", "2: `ArrayHeight` must be a whole number from 1 to 1048576"),
        ("Bandwidth : 10", "Bandwidth 10", "8: expected `key: value` or `[section]`"),
    ] {
        assert_eq!(read(&CONFIG.replace(from, to)), (None, vec![expected.to_owned()]));
    }
}
