//! What a model costs, from its configuration alone.

use serde_json::{Value, json};

use super::Model;
use crate::Folder;

fn alone(model: &Model) -> Folder {
    Folder::with(&[("config.json", &model.config())])
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn weights_change_no_figure() {
    let folder = Model::named("qwen3").folder();
    let flags = "m --prompt-length 9 --new-tokens 5 --batch 2";
    let mut with_values = folder.generated(flags);
    let tokens = with_values.as_object_mut().unwrap().shift_remove("tokens").unwrap();
    assert_eq!(tokens[1].as_array().unwrap().len(), 5);
    assert_eq!(with_values, folder.generated(&format!("{flags} --timing-only")));
}

#[test]
fn the_figures_are_those_of_the_steps() {
    let folder = alone(&Model::named("llama"));
    let generated = folder.generated("config.json --prompt-length 5 --new-tokens 4 --batch 2");
    let run = |flags: &str| folder.report(&format!("config.json -D batch=2 -D capacity=8 {flags}"));
    let steps = [5, 6, 7].map(|past| run(&format!("--arg past={past}")));
    assert_eq!(generated["prefill"], run("-D tokens=5 -D past=0"));
    assert_eq!(generated["time_to_first_token_seconds"], generated["prefill"]["seconds"]);
    assert_eq!(generated["decode"], steps[1]);
    let seconds: f64 = steps.iter().map(|step| number(&step["seconds"])).sum();
    let joules: f64 = steps.iter().map(|step| number(&step["energy_pj"]["total"]) / 1e12).sum();
    assert!((number(&generated["tokens_per_second"]) * seconds / 6.0 - 1.0).abs() < 1e-9);
    assert!((number(&generated["joules_per_token"]) * 6.0 / joules - 1.0).abs() < 1e-9);

    let first_only = folder.generated("config.json --prompt-length 5 --new-tokens 1");
    assert!(first_only["decode"].is_null() && first_only["tokens_per_second"].is_null());
}

#[test]
fn a_few_steps_stand_for_all() {
    let folder = alone(&Model::named("mistral").with(json!({ "sliding_window": 150 })));
    let flags = "config.json --prompt-length 20 --new-tokens 400 --timing-only";
    let [few, all] = ["", "--every-step"].map(|it| folder.generated(&format!("{flags} {it}")));
    assert!(
        number(&few["timed_steps"]) < 200.0 && all["timed_steps"] == 399,
        "{}",
        few["timed_steps"]
    );
    for key in ["tokens_per_second", "joules_per_token"] {
        assert!((number(&few[key]) / number(&all[key]) - 1.0).abs() < 0.01, "{key}");
    }
}

#[test]
fn an_expert_costs_only_if_chosen_and_only_for_its_tokens() {
    let sizes = json!({
        "hidden_size": 256, "num_attention_heads": 4, "num_key_value_heads": 1, "num_hidden_layers": 1,
        "intermediate_size": 2048, "num_local_experts": 8,
    });
    let (folder, expert) = (alone(&Model::named("mixtral").with(sizes)), 3.0 * 256.0 * 2048.0);
    for (batch, chosen) in [(1, 2.0), (64, 8.0)] {
        let report = folder.report(&format!("config.json -D batch={batch}"));
        let macs = number(&report["macs"]) / (expert * f64::from(2 * batch));
        let read = number(&report["dram"]["read_bytes"]) / (4.0 * expert * chosen);
        assert!((1.0..1.1).contains(&macs) && (1.0..1.25).contains(&read), "{macs}, {read}");
    }
    // All eight take 48 MiB, though only two are read.
    folder.refuses("run config.json --set dram.size=32MiB", &["dram is too small"]);
    let cycles = |seed| {
        folder.report(&format!("config.json -D batch=5 -D routing_seed={seed}"))["cycles"].clone()
    };
    assert!(cycles(1) == cycles(1) && cycles(1) != cycles(2));
}

#[test]
fn a_decode_step_reads_the_weights_and_the_caches_about_once() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");
    let report = Folder::with(&[]).report(&format!(
        "'{examples}/llama-3-8b/config.json' -m '{examples}/datacentre.yaml' -D num_hidden_layers=2 \
         -D batch=32 -D past=4095"
    ));
    let layer =
        4096.0 * (2.0 * 4096.0 + 2.0 * 1024.0 + 3.0 * 14336.0) + 32.0 * 4096.0 * 2.0 * 1024.0;
    let once = 2.0 * (2.0 * layer + 128256.0 * 4096.0);
    let [read, written] = ["read_bytes", "write_bytes"].map(|key| number(&report["dram"][key]));
    assert!((1.0..1.05).contains(&(read / once)) && written < 0.01 * read, "{read}, {written}");
    assert!(number(&report["cycles"]) < 1.35 * once / 1024.0, "{}", report["cycles"]);
}
