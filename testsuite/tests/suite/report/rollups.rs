//! Layers added up by block and by kind.

use tensim_sim::report::{Group, Report};

use super::{Case, gemm, machine};

/// A lookup, `blocks` of two products and a copy, and a last product. `name` is given the block's
/// index and the layer's name in it.
fn model(blocks: usize, name: impl Fn(usize, &str) -> String) -> Report {
    let product = |rows| gemm("f16", [rows, 32, 32]).replace("halt", "sync");
    let copy = "tensor.f16 t0, nbin[0], (512)\ntensor.f16 t1, dram[0], (512)\nloadv.nbin.dram t0, t1\nsync";
    let mut layers = vec![("embed".to_owned(), "indexing", copy.to_owned())];
    for block in 0..blocks {
        layers.push((name(block, "q_proj"), "product", product(64)));
        layers.push((name(block, "append"), "copy", copy.into()));
        layers.push((name(block, "mlp"), "product", product(256)));
    }
    layers.push(("head".into(), "product", product(32)));
    let text = layers.iter().enumerate().map(|(id, (name, kind, code))| {
        format!(".layer \"{name}\", id = {id}, kind = {kind}\n{code}\n")
    });
    Case::new(&text.collect::<String>(), machine(&["dram.device=ideal", "dram.bandwidth=64"]))
        .time()
}

fn names(groups: &[Group]) -> Vec<(&str, u64)> {
    groups.iter().map(|group| (&*group.name, group.layers)).collect()
}

/// The first cell of each row in the tables after the units'.
fn rows(text: &str) -> Vec<&str> {
    let tables = text.split("\n\n").skip(2);
    tables.flat_map(str::lines).map(|line| line.split("  ").next().unwrap()).collect()
}

#[test]
fn groups_add_up_to_the_run() {
    let report = model(2, |block, name| format!("/model/layers.{block}/{name}"));
    let blocks = [("(outside blocks)", 2), ("model/layers.0", 3), ("model/layers.1", 3)];
    assert_eq!(names(&report.blocks), blocks);
    assert_eq!(names(&report.kinds), [("indexing", 1), ("product", 5), ("copy", 2)]);
    for groups in [&report.blocks, &report.kinds] {
        let sum = |of: fn(&Group) -> u64| groups.iter().map(of).sum::<u64>();
        let sums = [sum(|it| it.cycles), sum(|it| it.macs), sum(|it| it.dram.read_bytes)];
        assert_eq!(sums, [report.cycles, report.macs, report.dram.read_bytes]);
        let used: f64 = groups.iter().map(|it| it.matrix_utilization * it.cycles as f64).sum();
        assert!((used / report.cycles as f64 - report.matrix_utilization).abs() < 1e-12);
    }
    // A row takes a cycle at the peak, and so do 64 bytes.
    let (copy, mlp, block) = (&report.layers[2], &report.layers[3], &report.blocks[1]);
    assert_eq!([mlp.matrix_utilization, mlp.dram_utilization], [256.0 / mlp.cycles as f64, 0.0]);
    assert_eq!([copy.matrix_utilization, copy.dram_utilization], [0.0, 16.0 / copy.cycles as f64]);
    assert_eq!(block.matrix_utilization, 320.0 / block.cycles as f64);
}

#[test]
fn many_blocks_fit_on_one_screen() {
    let report = model(32, |block, name| format!("layers.{block}.{name}"));
    let expected = [
        &["block", "(outside blocks)", "layers.* ×32"][..],
        &["kind", "indexing", "product", "copy"],
        &[
            "layer",
            "embed",
            "layers.*.q_proj ×32",
            "layers.*.append ×32",
            "layers.*.mlp ×32",
            "head",
        ],
    ];
    assert_eq!(rows(&report.to_text()), expected.concat());
    assert_eq!(rows(&report.to_full_text()).len(), (1 + 33) + (1 + 3) + (1 + 98));
}

#[test]
fn unnamed_blocks_are_found_by_their_repeats() {
    let report = model(16, |block, name| format!("Node{}#2", 10 * block + name.len()));
    assert_eq!(
        names(&report.blocks)[..3],
        [("(outside blocks)", 2), ("block 0", 3), ("block 1", 3)]
    );
    assert_eq!(report.blocks.len(), 17);
    let text = report.to_text();
    assert_eq!(
        rows(&text)[7..],
        ["layer", "embed", "Node6#2 ×16", "Node6#2 ×16", "Node3#2 ×16", "head"]
    );
    assert_eq!(model(1, |_, name| name.into()).blocks, []);
}
