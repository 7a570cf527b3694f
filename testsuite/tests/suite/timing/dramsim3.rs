//! Both DRAM models against DRAMsim3.

use std::collections::BTreeMap;

use serde::Deserialize;
use tensim_isa::machine::DramModel;
use tensim_testsuite::dramsim3::Case;

#[derive(Deserialize)]
struct Measured {
    device: String,
    addr_checksum: u32,
    cycles: u64,
}

fn cases() -> Vec<(Case, Measured)> {
    let reader = || csv::Reader::from_reader(&include_bytes!("../../../data/dramsim3.csv")[..]);
    let cases = reader().into_deserialize().zip(reader().into_deserialize());
    cases.map(|(case, measured)| (case.unwrap(), measured.unwrap())).collect()
}

fn assert_mean_error(model: DramModel, most: f64) {
    let mut errors = BTreeMap::<_, Vec<f64>>::new();
    for (case, measured) in cases() {
        let ratio = case.predict(model).unwrap() as f64 / measured.cycles as f64;
        errors.entry(measured.device).or_default().push((ratio - 1.0).abs());
    }
    assert_eq!(errors.len(), 4);
    for (device, errors) in errors {
        let mean = errors.iter().sum::<f64>() / errors.len() as f64;
        assert!(mean <= most, "{device}: {mean}");
    }
}

#[test]
fn the_streams_are_those_that_were_measured() {
    for (case, measured) in cases() {
        let mut bursts = Vec::new();
        case.replay(|run, _| bursts.extend(run)).unwrap();
        let checksum = bursts.iter().zip(1..).map(|(burst, k)| burst * k).sum::<u64>();
        assert_eq!(checksum as u32, measured.addr_checksum, "{case:?}");
    }
}

#[test]
fn fast_is_within_seven_percent_on_each_device() {
    assert_mean_error(DramModel::Fast, 0.07);
}

#[test]
fn detailed_is_within_three_percent_on_each_device() {
    assert_mean_error(DramModel::Detailed, 0.03);
}

#[test]
fn cores_that_stream_side_by_side_are_within_seven_percent() {
    for model in DramModel::ALL {
        let errors = cases().into_iter().filter_map(|(case, measured)| {
            let ratio = case.predict_on_cores(model).unwrap()? as f64 / measured.cycles as f64;
            Some((ratio - 1.0).abs())
        });
        let errors: Vec<_> = errors.collect();
        let (mean, worst) =
            (errors.iter().sum::<f64>() / 32.0, errors.iter().copied().fold(0.0, f64::max));
        println!(
            "{model}: {:.1}% in the mean, {:.1}% at worst {errors:.2?}",
            100.0 * mean,
            100.0 * worst
        );
        assert!(errors.len() == 32 && mean <= 0.07, "{model}: {mean}");
    }
}
