//! Every key of a machine has its effect, and the report says which machine ran.

use super::{DENSE, Folder, assert_has};

const SLOW_READS: &str = "\
ArrayHeight: 32
ArrayWidth: 32
IfmapSramSzkB: 8
FilterSramSzkB: 8
OfmapSramSzkB: 8
Dataflow: ws
Bandwidth: 1000
IfmapSRAMBankBandwidth: 2
FilterSRAMBankBandwidth: 10
InterfaceBandwidth: USER
";

#[test]
fn a_key_without_effect_is_refused() {
    let folder = Folder::with(&[("a.arr", DENSE)]);
    for (arguments, why) in [
        ("sweep a.arr -m tpu-v1 --vary dram.channels=1,2,8", "the ideal device has no channels"),
        ("sweep a.arr -m tpu-v1 --set dram.model=detailed --vary m=1,2", "the ideal device"),
        ("run a.arr --set dram.channels=8 --set dram.device=ideal", "the ideal device"),
        ("run a.arr --set dram.params.row_hits=9", "only `dram.model=detailed`"),
        ("run a.arr --set energy.dram.hbm2=9", "the device is `ddr4-3200`"),
    ] {
        folder.refuses(arguments, &["has no effect", why]);
    }
    let mixed =
        folder.exits(0, "sweep a.arr --vary dram.device=ideal,hbm2 --vary dram.channels=1,2");
    assert!(!mixed.out.contains("no effect"), "{}", mixed.out);
}

#[test]
fn a_stored_file_with_such_a_key_still_opens() {
    let mine = "extends: tpu-v1\ndram: { channels: 8 }\n";
    let folder = Folder::with(&[("a.arr", DENSE), ("mine.yaml", mine)]);
    let warning = ["warning: `dram.channels` has no effect", "mine.yaml:2"];
    assert_has(&folder.exits(0, "run a.arr -m mine.yaml").err, &warning);
    folder.write("whole.yaml", folder.exits(0, "machines tpu-v1").out);
    assert!(!folder.exits(0, "run a.arr -m whole.yaml").err.contains("warning"));
}

#[test]
fn the_report_names_overrides_and_unlimited_bandwidth() {
    let folder = Folder::with(&[("a.arr", "input x: f32[9999]\noutput y: f32[9999]\ny = x")]);
    let arguments = "a.arr --set dram.device=ideal";
    let text = folder.exits(0, &format!("run {arguments}")).out;
    assert_has(&text, &["with dram.device=ideal; DRAM bandwidth is unlimited", "transfers: busy"]);
    assert_eq!(folder.report(arguments)["overrides"], serde_json::json!(["dram.device=ideal"]));
}

#[test]
fn a_slow_interface_holds_its_operand_back() {
    let folder = Folder::with(&[("a.csv", "Layer,M,N,K\nL0,64,32,512\n"), ("a.cfg", SLOW_READS)]);
    let report = folder.report("a.csv -m a.cfg");
    let (ifmap, cycles) = (64 * 512 / 2, report["cycles"].as_u64().unwrap());
    assert!((ifmap..ifmap * 11 / 10).contains(&cycles), "{cycles}");
    assert_has(report["verdict"].as_str().unwrap(), &["dram.links.nbin"]);
}
