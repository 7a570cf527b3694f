//! The closed form that ranks tilings, against the fast model on streams of tiles.

use tensim_isa::Memory::Dram;
use tensim_isa::cost::dram::estimate;

use super::{Run, machine, strided, transfer};

/// The shape and strides, in bytes, of tiles of matrices and of feature maps, and a row's length.
fn tiles() -> Vec<(Vec<u64>, Vec<i64>, u64)> {
    let mut tiles = Vec::new();
    for pitch in [768, 1000, 1536, 2048, 3136, 4096, 8192, 16_384, 50_176, 65_536, 80_000, 1 << 19]
    {
        for shape in [[512, 16], [256, 64], [128, 200], [64, 256], [128, 512], [16, 2048]] {
            tiles.push((shape.to_vec(), vec![pitch as i64, 1], pitch));
        }
    }
    for side in [14, 28, 56, 224] {
        for shape in [[64, 4, side * 2], [16, 14, side * 2], [32, 7, side]] {
            tiles.push((
                shape.to_vec(),
                [side * side * 2, side * 2, 1].map(|s| s as i64).into(),
                side * 2,
            ));
        }
    }
    tiles.retain(|(shape, _, row)| shape.last().unwrap() <= row);
    tiles
}

/// The relative error for each tile, in a stream that goes along the rows and then down.
fn errors(keys: &[&str], write: bool) -> Vec<f64> {
    const TILES: u64 = 32;
    let machine = machine(&[keys, &["nbin.width=4096", "nbout.width=4096"]].concat());
    let error = |(shape, strides, row): (Vec<u64>, Vec<i64>, u64)| {
        let (width, height) = (shape[shape.len() - 1], shape[0] * strides[0] as u64);
        let origin = |i: u64| i % (row / width) * width + i / (row / width) * height;
        let tile = |i| strided(Dram, origin(i), &shape, &strides);
        let simulated = Run::new(&machine, (0..TILES).map(|i| transfer(tile(i), write))).cycles;
        let cost = estimate(&machine, &tile(0), write);
        ((TILES * cost.busy + cost.latency) as f64 / simulated as f64 - 1.0).abs()
    };
    tiles().into_iter().map(error).collect()
}

#[test]
fn the_estimate_tracks_the_fast_model() {
    // With the most for the mean, and for the worst tile. Those of HBM take only tens of cycles, so
    // they overlap their neighbours, of which the estimate knows nothing.
    let machines: [(&[&str], bool, f64, f64); 13] = [
        (&[], false, 0.05, 0.15),
        (&[], true, 0.05, 0.15),
        (&["dram.channels=3"], false, 0.06, 0.21),
        (&["dram.channels=3"], true, 0.06, 0.21),
        (&["dram.channels=6"], false, 0.06, 0.35),
        (&["dram.outstanding=16"], false, 0.11, 1.0),
        (&["dram.device=lpddr4"], false, 0.05, 0.22),
        (&["dram.device=hbm2", "dram.channels=8"], false, 0.07, 0.55),
        (&["dram.device=ddr5"], false, 0.03, 0.15),
        (&["dram.device=lpddr5", "dram.channels=4"], false, 0.03, 0.15),
        (&["dram.device=hbm2e", "dram.channels=8"], false, 0.09, 0.62),
        (&["dram.device=hbm3", "dram.channels=16"], false, 0.16, 1.15),
        (&["dram.device=ideal", "dram.bandwidth=7.6", "dram.latency=80"], false, 0.0, 0.0),
    ];
    for (keys, write, most_mean, most) in machines {
        let errors = errors(keys, write);
        let mean = errors.iter().sum::<f64>() / errors.len() as f64;
        let worst = errors.iter().copied().fold(0.0, f64::max);
        let percent = format!("mean {:.1}%, worst {:.0}%", 100.0 * mean, 100.0 * worst);
        println!("{} tiles on {keys:?}, write {write}: {percent}", errors.len());
        assert!(mean <= most_mean && worst <= most, "{keys:?}: {percent}");
    }
}
