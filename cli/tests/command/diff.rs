//! `tensim diff`, and what the command says of itself.

use super::{Folder, assert_has};

const MLP: &str = include_str!("../../../examples/mlp.arr");

/// The cells of the first line that starts with `name`, read as numbers.
fn numbers(text: &str, name: &str) -> Vec<i64> {
    let line = text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    let read = |cell: &str| if cell == "-" { Some(0) } else { cell.replace(',', "").parse().ok() };
    line.split_whitespace().filter_map(read).collect()
}

#[test]
fn two_runs_are_compared_by_layer_and_cause() {
    let folder = Folder::with(&[("mlp.arr", MLP)]);
    let [a, b] = [("a", 1), ("b", 4)].map(|(name, channels)| {
        let report =
            folder.report(&format!("mlp.arr --timing-only --set dram.channels={channels}"));
        folder.write(&format!("{name}.json"), report.to_string());
        report
    });
    let text = folder.exits(0, "diff a.json b.json").out;
    let both = |path: &str| [&a, &b].map(|run| run.pointer(path).unwrap().as_i64().unwrap());
    let change = |path| both(path)[1] - both(path)[0];
    assert_eq!(numbers(&text, "dram.channels"), [1, 4]);
    assert_eq!(numbers(&text, "cycles"), [&both("/cycles")[..], &[change("/cycles")]].concat());
    assert_eq!(numbers(&text, "matrix ")[4], change("/units/matrix/stalls/data"));
    let layer = format!("{} ", a["layers"][0]["name"].as_str().unwrap());
    assert_eq!(numbers(&text, &layer)[..2], both("/layers/0/cycles"));
    assert_has(&folder.exits(0, "diff a.json a.json").out, &["The machines are the same."]);
}

#[test]
fn only_reports_are_compared() {
    let folder = Folder::with(&[("a.json", "{\n\"format\": 1}"), ("b.json", "{\"format\": 9}")]);
    folder.refuses("diff a.json a.json", &["a.json:2", "not the report of a run"]);
    folder.refuses("diff b.json b.json", &["its format is 9"]);
}

#[test]
fn every_command_has_examples_and_completions() {
    let folder = Folder::with(&[]);
    let help = folder.exits(0, "--help").out;
    let listed = help.split_once("Commands:\n").unwrap().1.split_once("  help").unwrap().0;
    let names = listed.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
    assert!(names.contains(&"sweep"));
    for name in &names {
        assert_has(&folder.exits(0, &format!("{name} --help")).out, &["Examples:\n  "]);
    }
    for shell in ["bash", "zsh", "fish"] {
        assert_has(&folder.exits(0, &format!("completions {shell}")).out, &names);
    }
}
