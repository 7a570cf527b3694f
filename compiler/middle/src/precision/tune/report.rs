//! What the tuner found. The field names are JSON keys, and an error that is not finite is `null`.

use serde::Serialize;
use tensim_isa::Sparsity;

use crate::precision::Precision;

/// Every error here is the relative Frobenius error of the worst output, on the worst sample.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BudgetReport {
    pub max_error: f64,
    /// False if nothing faster than the source kept to the budget, so that the plan is empty.
    pub lowered: bool,
    pub source_cycles: u64,
    pub cycles: u64,
    pub tuning_error: f64,
    pub held_out_error: f64,
    /// The fastest single precision whose error on the tuning inputs is at most `max_error`.
    pub uniform: Option<Candidate>,
    /// `None` if the plan treats everything alike, so that there is nothing to draw at random.
    pub random: Option<Baseline>,
    /// The uniform precisions, and the mixed plans that nothing else beat, from the fastest.
    pub curve: Vec<Candidate>,
    pub products: Vec<ProductPrecision>,
    /// The error of the worst output on held-out inputs, relative to its root mean square.
    pub heat_map: HeatMap,
}

/// A plan that was run on the tuning inputs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Candidate {
    /// `source`, `mixed`, or the formats, as in `f16` and `f16, i4 weights, 2:4`.
    pub name: String,
    pub cycles: u64,
    pub error: f64,
    pub chosen: bool,
}

/// The plan with as many columns promoted, or else as many products in each precision, at random.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Baseline {
    pub cycles: u64,
    pub held_out_error: f64,
}

/// What a plan does with the products that write one array. `None` is the source's precision.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProductPrecision {
    pub array: String,
    pub layer: String,
    pub precision: Option<Precision>,
    pub weights: Option<Precision>,
    pub sparsity: Option<Sparsity>,
    pub promote_to: Option<Precision>,
    pub promoted_columns: u64,
}

/// An array as a matrix, shrunk to a few cells.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct HeatMap {
    pub array: String,
    /// The matrix's own rows and columns.
    pub shape: [u64; 2],
    /// By rows: the root mean square over each block.
    pub cells: Vec<Vec<f64>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PointsReport {
    pub trials: u32,
    pub error_threshold: f64,
    pub record_threshold: u32,
    pub held_out_trials: u32,
    pub products: Vec<ProductPoints>,
}

/// The points of one array. The rates and errors are those of held-out inputs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProductPoints {
    pub array: String,
    pub precision: Precision,
    pub elements: u64,
    pub points: u64,
    /// How many points each record threshold would select, from 0 up to the first that selects none.
    pub points_by_threshold: Vec<u64>,
    /// How often a point passes the error threshold.
    pub hit_rate: f64,
    /// How often an element drawn at random does.
    pub random_hit_rate: f64,
    /// The sum of the absolute errors for each multiply-add, with no point promoted.
    pub basic_error: f64,
    /// The same with the points promoted.
    pub error: f64,
    /// What is expected with as many promoted at random.
    pub random_error: f64,
    /// How often each element passed the error threshold while tuning.
    pub heat_map: HeatMap,
}
