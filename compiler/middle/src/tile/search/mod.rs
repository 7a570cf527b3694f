//! Searches a graph's mappings, loop orders, tile sizes and cores for the least estimated time.
//!
//! Each choice of mappings has a `space` of tilings, in which `climb` looks for the best. A tiling
//! must `fit`, and its `estimate` replays the `price` of each step. On several cores, `spread` first
//! picks the grids to climb for, and `contention` adds to the prices.

mod climb;
mod contention;
mod estimate;
mod fit;
mod grain;
mod memo;
mod price;
mod replay;
mod space;
mod spread;
mod trips;

use std::sync::Arc;

use self::climb::{Climb, is_good_enough};
pub use self::estimate::Estimate;
pub use self::fit::Overflow;
use self::fit::Placement;
pub use self::replay::replay;
use self::space::{Floor, Space};
pub use self::space::{Infeasible, Tiling};
use self::spread::Grid;
use super::graph::{Axes, Form, Graph, Mapping, Node, Operator, Routed, Spread, mappings};
use super::schedule::Pins;
use super::{Effort, Setting};

/// How many grids of cores are searched, over all mappings.
const GRIDS: usize = 3;

pub fn search(graph: &Graph, setting: &Setting, pins: &Pins) -> Result<Tiling, Infeasible> {
    let found = with_any_halos(graph, setting, pins)?;
    if setting.effort < Effort::Thorough || graph.skews_stores || found.plan.skews.is_empty() {
        return Ok(found);
    }
    // Stages need more copies of buffers, and larger tiles may make better use of that room.
    let plain = with_any_halos(graph, &Setting { stages: false, ..*setting }, pins).ok();
    Ok(plain.filter(|it| weight(it) < weight(&found)).unwrap_or(found))
}

/// What tilings of different mappings are compared by.
fn weight(tiling: &Tiling) -> f64 {
    tiling.estimate.score() * handicap(&tiling.routed)
}

fn with_any_halos(graph: &Graph, setting: &Setting, pins: &Pins) -> Result<Tiling, Infeasible> {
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
    let (mut spaces, mut best) = (spaces(graph, setting, &options), Best::default());
    let mut is_shared = vec![false; spaces.len()];
    if setting.machine.cores > 1 || pins.has_cores() {
        let mut grids = vec![];
        for (at, (_, space)) in spaces.iter_mut().enumerate() {
            match spread::grids(space, pins) {
                Ok(found) => grids.extend(found.into_iter().map(|grid| (at, grid))),
                Err(why) => best.fail(why),
            }
        }
        grids.iter().for_each(|(at, _)| is_shared[*at] = true);
        let promise = |(at, grid): &(usize, Grid)| grid.promise * handicap(&spaces[*at].1.routed);
        grids.sort_by(|a, b| promise(a).total_cmp(&promise(b)));
        for (at, Grid { spread, floor, .. }) in grids.into_iter().take(GRIDS) {
            best.climb(&mut spaces[at].1, spread, floor, pins);
        }
    }
    if !pins.has_cores() {
        if best.found.is_none() {
            best = Best::default();
            is_shared.fill(false);
        }
        // A product that fills one matrix unit may be quicker there than on many vector units.
        for ((floor, space), _) in spaces.iter_mut().zip(is_shared).filter(|it| !it.1) {
            best.climb(space, Spread::default(), *floor, pins);
        }
    }
    best.found.map(|(tiling, _)| tiling).ok_or(best.fault.unwrap_or(Infeasible::Shape))
}

/// The best tiling so far with its weight, and the first telling reason for which one failed.
#[derive(Default)]
struct Best {
    found: Option<(Tiling, f64)>,
    fault: Option<Infeasible>,
}

impl Best {
    fn climb(&mut self, space: &mut Space, spread: Spread, floor: Floor, pins: &Pins) {
        if self.found.as_ref().is_some_and(|(best, _)| is_good_enough(&best.estimate, floor)) {
            return;
        }
        space.spread_over(spread);
        for placement in Placement::all(space.setting) {
            space.placement = placement;
            match Climb::new(space, pins, floor).and_then(Climb::run) {
                Ok(tiling) => {
                    let weight = weight(&tiling) * spread::handicap(space, &tiling.spread);
                    if self.found.as_ref().is_none_or(|best| weight < best.1) {
                        self.found = Some((tiling, weight));
                    }
                }
                Err(why) => self.fail(why),
            }
        }
    }

    fn fail(&mut self, why: Infeasible) {
        if matches!(self.fault, None | Some(Infeasible::Shape)) {
            self.fault = Some(why);
        }
    }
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

/// A product goes to the vector unit only for a clear gain, since an architect expects it on the
/// matrix unit. But nobody expects that of a convolution in groups. Near ties go to the plain form.
fn handicap(routed: &Routed) -> f64 {
    let of = |node: &Node| match (node.product()?.mapping, &node.op) {
        (Mapping::Vector, Operator::Conv { groups: 2.., .. }) => None,
        (Mapping::Vector, _) => Some(1.03),
        (mapping, _) => mapping.is(Form::Transposed).then_some(1.003),
    };
    routed.graph.nodes.values().filter_map(of).product()
}

/// The mappings that each of the graph's products may take.
fn all_mappings(graph: &Graph, setting: &Setting) -> Vec<Vec<Mapping>> {
    let products = graph.nodes.values().filter(|node| node.product().is_some());
    products.map(|node| mappings(graph, node, &setting.machine.matrix, setting.pad)).collect()
}

/// The choices of mappings worth searching, each with its floor, the most promising first.
/// A lone product tries every mapping; each of several takes the one that computes fastest, and
/// only the last may try its second best too.
fn spaces<'a>(
    graph: &Graph,
    setting: &'a Setting,
    options: &[Vec<Mapping>],
) -> Vec<(Floor, Space<'a>)> {
    let mut chosen: Vec<_> = options.iter().map(|mappings| mappings[0]).collect();
    // The units' loads add up, so a product that can be shared out chooses last.
    let mut turns: Vec<_> = options.iter().enumerate().collect();
    let may_share = |mappings: &[Mapping]| mappings.iter().any(|it| matches!(it, Mapping::Both(_)));
    turns.sort_by_key(|(_, mappings)| may_share(mappings));
    for &(index, mappings) in turns.iter().filter(|it| may_share(it.1)) {
        chosen[index] =
            mappings.iter().copied().find(|&it| it == Mapping::Vector).unwrap_or(mappings[0]);
    }
    let open = |mappings: &[Mapping]| {
        let routed = Arc::new(Routed::new(graph, mappings, setting.machine));
        let mut space = Space::new(Arc::new(Axes::new(&routed.graph)?), routed, setting);
        Some((space.floor()?, space))
    };
    let promise = |(floor, space): &(Floor, Space)| {
        // Tiles add to both, so the one that does not bind in one piece may yet do so.
        (floor.compute.max(floor.dram) + floor.compute / 8.0) * handicap(&space.routed)
    };
    let mut found = Vec::new();
    for (index, mappings) in turns {
        let each = mappings.iter().filter_map(|&mapping| {
            chosen[index] = mapping;
            Some((mapping, open(&chosen)?))
        });
        found = each.collect();
        found.sort_by(|a, b| promise(&a.1).total_cmp(&promise(&b.1)));
        // Of the shares between two units, only the best are worth a search.
        let (mut shares, most) = (0, if setting.effort == Effort::Thorough { 3 } else { 1 });
        found.retain(|(mapping, _)| {
            shares += usize::from(matches!(mapping, Mapping::Both(_)));
            shares <= most || !matches!(mapping, Mapping::Both(_))
        });
        chosen[index] = found.first().map_or(mappings[0], |first| first.0);
    }
    match options.len() {
        0 => open(&[]).into_iter().collect(),
        1 => found.into_iter().map(|each| each.1).collect(),
        _ => found
            .into_iter()
            .take(if setting.effort > Effort::Quick { 2 } else { 1 })
            .map(|each| each.1)
            .collect(),
    }
}
