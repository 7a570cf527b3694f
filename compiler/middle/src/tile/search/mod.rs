//! Searches a graph's mappings, loop orders and tile sizes for the least estimated time.
//!
//! Each choice of mappings has a `space` of tilings, in which `climb` looks for the best. A tiling
//! must `fit`, and its `estimate` replays the `price` of each step.

mod climb;
mod estimate;
mod fit;
mod memo;
mod price;
mod replay;
mod space;

use std::sync::Arc;

use self::climb::{Climb, is_good_enough};
pub use self::estimate::Estimate;
pub use self::fit::Overflow;
pub use self::replay::replay;
use self::space::{Floor, Space};
pub use self::space::{Infeasible, Tiling};
use super::Setting;
use super::graph::{Axes, Graph, Mapping, Routed, mappings};
use super::schedule::Pins;

pub fn search(graph: &Graph, setting: &Setting, pins: &Pins) -> Result<Tiling, Infeasible> {
    match best_mapping(graph, setting, pins) {
        // The halo of a single element can outgrow a small memory, where a tile for each load fits.
        Err(why @ Infeasible::Overflow(_)) => {
            best_mapping(graph, &Setting { halos: false, ..*setting }, pins).map_err(|_| why)
        }
        found => found,
    }
}

fn best_mapping(graph: &Graph, setting: &Setting, pins: &Pins) -> Result<Tiling, Infeasible> {
    let mut options = all_mappings(graph, setting);
    pins.restrict(&mut options)?;
    let weigh = |tiling: &Tiling| tiling.estimate.score() * handicap(&tiling.routed);
    let mut best = Err(Infeasible::Shape);
    for (floor, mut space) in spaces(graph, setting, &options) {
        let to_beat = best.as_ref().map_or(f64::INFINITY, |best: &Tiling| weigh(best));
        if best.as_ref().is_ok_and(|best| is_good_enough(&best.estimate, floor)) {
            continue;
        }
        match Climb::new(&mut space, pins, floor).and_then(Climb::run) {
            Ok(found) if weigh(&found) < to_beat => best = Ok(found),
            Err(why) if matches!(best, Err(Infeasible::Shape)) => best = Err(why),
            _ => {}
        }
    }
    best
}

/// Whether the graph has any tiling at all. This is far quicker than a search.
pub fn smallest(graph: &Graph, setting: &Setting) -> Result<(), Infeasible> {
    let mut outcome = Err(Infeasible::Shape);
    for (floor, mut space) in spaces(graph, setting, &all_mappings(graph, setting)) {
        outcome = outcome.or_else(|_| {
            let (sizes, order) = Climb::new(&mut space, &Pins::default(), floor)?.smallest();
            space.check(&sizes, &order)
        });
    }
    outcome
}

/// A product goes to the vector unit only for a clear gain: an architect expects it on the matrix
/// unit, and one product on each unit changes the whole program's lower bound.
fn handicap(routed: &Routed) -> f64 {
    let products = routed.graph.products();
    products.map(|product| if product.mapping == Mapping::Vector { 1.03 } else { 1.0 }).product()
}

/// The mappings that each of the graph's products may take.
fn all_mappings(graph: &Graph, setting: &Setting) -> Vec<Vec<Mapping>> {
    let products = graph.nodes.values().filter(|node| node.product().is_some());
    products.map(|node| mappings(graph, node, &setting.machine.matrix, setting.pad)).collect()
}

/// The choices of mappings worth searching, each with its floor, the most promising first.
/// A lone product tries every mapping; each of several takes the one that computes fastest.
fn spaces<'a>(
    graph: &Graph,
    setting: &'a Setting,
    options: &[Vec<Mapping>],
) -> Vec<(Floor, Space<'a>)> {
    let mut chosen: Vec<_> = options.iter().map(|mappings| mappings[0]).collect();
    let open = |mappings: &[Mapping]| {
        let routed = Arc::new(Routed::new(graph, mappings, setting.machine));
        let mut space = Space::new(Arc::new(Axes::new(&routed.graph)?), routed, setting);
        Some((space.floor()?, space))
    };
    let promise = |(floor, space): &(Floor, Space)| {
        (floor.compute.max(floor.dram) + floor.compute / 1024.0) * handicap(&space.routed)
    };
    let mut found = Vec::new();
    for (index, mappings) in options.iter().enumerate() {
        let each = mappings.iter().filter_map(|&mapping| {
            chosen[index] = mapping;
            Some((mapping, open(&chosen)?))
        });
        found = each.collect();
        found.sort_by(|a, b| promise(&a.1).total_cmp(&promise(&b.1)));
        chosen[index] = found.first().map_or(mappings[0], |first| first.0);
    }
    match options.len() {
        0 => open(&[]).into_iter().collect(),
        1 => found.into_iter().map(|each| each.1).collect(),
        _ => found.into_iter().take(1).map(|each| each.1).collect(),
    }
}
