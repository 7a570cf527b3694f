//! SCALE-Sim's own topologies and configurations, which are not ours to keep. They are found under
//! `data/scalesim` in the folder that `TENSIM_SHARED` names.

use std::path::{Path, PathBuf};

use serde_json::Value;
use tensim::{Inputs, Machine, RunOptions, Source};

fn shared(path: &str) -> PathBuf {
    let folder = std::env::var_os("TENSIM_SHARED").expect("TENSIM_SHARED names the folder");
    Path::new(&folder).join("data/scalesim").join(path)
}

fn report(topology: &Path, machine: &Machine) -> Value {
    let source = Source::open(topology, &Default::default()).unwrap();
    let mut options = RunOptions::default();
    options.timing_only = true;
    let program = source.compile(machine, &Default::default()).unwrap();
    let run = program.run(machine, &Inputs::new(), &options).unwrap();
    serde_json::from_str(&run.report.to_json()).unwrap()
}

#[test]
#[ignore = "needs TENSIM_SHARED"]
fn all_topologies_load_but_the_five_broken_ones() {
    let folder = shared("topologies");
    let files = tensim::suite::find(&folder).unwrap();
    let refused = files.iter().filter_map(|path| {
        let error = Source::open(path, &Default::default()).err()?;
        let (_, line) = error.diagnostics()[0].location().expect("a line");
        Some(format!("{}:{line}", path.strip_prefix(&folder).unwrap().display()))
    });
    let broken = [
        "CSV/LSTM.csv:2",
        "CSV/MLPERF.csv:219",
        "mlperf/MLPERF.csv:219",
        "mlperf/Sentimental_seqLSTM.csv:29",
        "rnn_eval/LSTM_template.csv:2",
    ];
    assert_eq!(refused.collect::<Vec<_>>(), broken);
    assert_eq!(files.len(), 131);
}

#[test]
#[ignore = "needs TENSIM_SHARED"]
fn all_configurations_run_alexnet() {
    let configs: Vec<_> = shared("configs").read_dir().unwrap().collect();
    assert_eq!(configs.len(), 13);
    for config in configs {
        let machine = Machine::load(config.unwrap().path()).unwrap();
        let report = report(&shared("topologies/conv_nets/alexnet.csv"), &machine);
        assert_eq!(report["layers"].as_array().unwrap().len(), 5, "{}", machine.name());
    }
}

#[test]
#[ignore = "needs TENSIM_SHARED"]
fn resnet18_is_busy_for_scalesims_cycles_and_one_a_layer() {
    let roomy = ["nbin.size=64MiB", "sb.size=64MiB", "nbout.size=64MiB"];
    let machine = Machine::load(shared("configs/scale.cfg")).unwrap().with(&roomy).unwrap();
    let report = report(&shared("topologies/conv_nets/Resnet18.csv"), &machine);
    assert_eq!(report["layers"].as_array().unwrap().len(), 21);
    assert_eq!(report["units"]["matrix"]["busy"], 2_519_815 + 21);
}
