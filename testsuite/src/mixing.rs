//! The experiments of He and others, "Optimisation of automatic matrix multiplication mixing
//! accuracy based on polyhedral models" (2024): f32 products with f64 sums, of inputs from 0 to 1.

use serde::Deserialize;
use tensim::{Inputs, Machine, Result, Source, TuneOptions};

/// The paper's Table 3: M, N and K, and the sum of the absolute errors for each multiply-add.
pub const ERRORS: [([u64; 3], f64); 12] = [
    ([128, 128, 128], 9.201e-10),
    ([256, 128, 128], 9.201e-10),
    ([256, 256, 128], 9.581e-10),
    ([255, 255, 255], 6.628e-10),
    ([256, 256, 256], 6.600e-10),
    ([512, 256, 256], 6.661e-10),
    ([512, 512, 256], 6.770e-10),
    ([511, 511, 511], 4.759e-10),
    ([512, 512, 512], 4.767e-10),
    ([1024, 512, 512], 4.781e-10),
    ([1024, 1024, 512], 4.755e-10),
    ([1024, 1024, 1024], 3.336e-10),
];

/// The paper's Table 2: record thresholds, and the points that they select at 1024³.
pub const POINTS: [(usize, u64); 5] =
    [(45, 2), (40, 256), (35, 7_746), (30, 92_951), (25, 433_608)];

/// What `tune --method points` reports of a product.
#[derive(Debug, Deserialize)]
pub struct Found {
    pub points_by_threshold: Vec<u64>,
    pub hit_rate: f64,
    pub random_hit_rate: f64,
    pub basic_error: f64,
}

/// The product as C computes it.
pub fn product([m, n, k]: [u64; 3]) -> Result<Source> {
    let text = format!(
        "input A: f64[{m}, {k}]; input B: f64[{k}, {n}]; output C: f64[{m}, {n}]
         C = matmul(A, B, fused = false)"
    );
    Source::from_text("product.arr", &text, &Default::default())
}

/// Algorithm 1 at Table 2's error threshold.
pub fn find_points(size: [u64; 3], trials: u32, record_threshold: u32) -> Result<Found> {
    #[derive(Deserialize)]
    struct Report {
        products: [Found; 1],
    }
    let options = TuneOptions::points(None, trials, 5e-7, record_threshold);
    let tuning = product(size)?.tune(&Machine::default(), &Inputs::new().random(0), &options)?;
    let Report { products: [found] } =
        serde_json::from_str(&tuning.to_json()).expect("the report has these keys");
    Ok(found)
}

/// Table 3's error at one size.
pub fn error(size: [u64; 3]) -> Result<f64> {
    Ok(find_points(size, 1, 0)?.basic_error)
}

/// Whether two counts of rare events agree: within 10%, or within three standard deviations of
/// their difference.
pub fn counts_agree(ours: u64, theirs: u64) -> bool {
    let (ours, theirs) = (ours as f64, theirs as f64);
    (ours - theirs).abs() <= (0.1 * theirs).max(3.0 * (ours + theirs).sqrt())
}
