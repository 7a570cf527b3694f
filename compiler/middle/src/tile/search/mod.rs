//! Searches a graph's mappings, loop orders, tile sizes and cores for the least estimated time.
//!
//! Each choice of mappings has a `space` of tilings, in which `climb` looks for the best. A tiling
//! must `fit`, and its `estimate` replays the `price` of each step. On several cores, `spread` first
//! picks the grids to climb for, and `contention` adds to the prices.
//!
//! A search works on the `outline` of each plan, whose steps share their `recent` prices by their
//! `template`. What it works out about a graph is that graph's `findings`. The `cache` keeps both for
//! later searches, on any of the `machines` that differ only in keys that make no difference.

mod cache;
mod climb;
mod contention;
mod estimate;
mod findings;
mod fit;
mod grain;
mod machines;
mod memo;
mod outline;
mod price;
mod recent;
mod replay;
mod space;
mod spread;
mod template;
mod trips;

pub use self::cache::{SearchCache, Searcher};
use self::climb::{Climb, is_good_enough};
pub use self::estimate::Estimate;
use self::findings::{Spaces, VariantId};
pub use self::fit::Overflow;
use self::fit::Placement;
pub use self::replay::replay;
use self::space::{Floor, Space};
pub use self::space::{Infeasible, Tiling};
use self::spread::Grid;
use super::graph::{Form, Graph, Mapping, Node, Operator, Routed, Spread, mappings};
use super::schedule::Pins;
use super::{Effort, Setting};

/// How many grids of cores are searched, over all mappings.
const GRIDS: usize = 3;

impl Searcher {
    pub fn search(
        &self,
        graph: &Graph,
        setting: &Setting,
        pins: &Pins,
    ) -> Result<Tiling, Infeasible> {
        let found = self.with_any_halos(graph, setting, pins)?;
        if setting.effort < Effort::Thorough || graph.skews_stores || found.plan.skews.is_empty() {
            return Ok(found);
        }
        // Stages need more copies of buffers, and larger tiles may make better use of that room.
        let plain = self.with_any_halos(graph, &Setting { stages: false, ..*setting }, pins).ok();
        Ok(plain.filter(|it| weight(it) < weight(&found)).unwrap_or(found))
    }

    fn with_any_halos(
        &self,
        graph: &Graph,
        setting: &Setting,
        pins: &Pins,
    ) -> Result<Tiling, Infeasible> {
        let best = |setting| self.explore(graph, setting, |spaces| best_mapping(spaces, pins));
        match best(*setting) {
            // The halo of a single element can outgrow a small memory, where a tile for each load fits.
            Err(why @ Infeasible::Overflow(_)) => {
                best(Setting { halos: false, ..*setting }).map_err(|_| why)
            }
            found => found,
        }
    }

    /// Whether the graph has any tiling at all. This is far quicker than a search.
    pub fn smallest(&self, graph: &Graph, setting: &Setting) -> Result<(), Infeasible> {
        self.explore(graph, *setting, |spaces| {
            let mut outcome = Err(Infeasible::Shape);
            for (floor, id) in variants(spaces, &all_mappings(graph, &spaces.setting)) {
                outcome = outcome.or_else(|_| {
                    let space = &mut spaces.space(id);
                    let (sizes, order) = Climb::new(space, &Pins::default(), floor)?.smallest();
                    space.check(&sizes, &order)
                });
            }
            outcome
        })
    }
}

/// What tilings of different mappings are compared by.
fn weight(tiling: &Tiling) -> f64 {
    tiling.estimate.score() * handicap(&tiling.routed)
}

fn best_mapping(spaces: &mut Spaces, pins: &Pins) -> Result<Tiling, Infeasible> {
    let mut options = all_mappings(spaces.graph, &spaces.setting);
    pins.restrict(&mut options)?;
    let (variants, mut best) = (variants(spaces, &options), Best::default());
    let mut shared = vec![];
    if spaces.setting.machine.cores > 1 || pins.has_cores() {
        let mut grids = vec![];
        for &(_, id) in &variants {
            match spread::grids(&mut spaces.space(id), pins) {
                Ok(found) => grids.extend(found.into_iter().map(|grid| (id, grid))),
                Err(why) => best.fail(why),
            }
        }
        shared.extend(grids.iter().map(|it| it.0));
        let promise = |(id, grid): &(VariantId, Grid)| grid.promise * handicap(spaces.routed(*id));
        grids.sort_by(|a, b| promise(a).total_cmp(&promise(b)));
        for (id, Grid { spread, floor, .. }) in grids.into_iter().take(GRIDS) {
            best.climb(&mut spaces.space(id), spread, floor, pins);
        }
    }
    if !pins.has_cores() {
        if best.found.is_none() {
            best = Best::default();
            shared.clear();
        }
        // A product that fills one matrix unit may be quicker there than on many vector units.
        for (floor, id) in variants.into_iter().filter(|it| !shared.contains(&it.1)) {
            best.climb(&mut spaces.space(id), Spread::default(), floor, pins);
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
        if self.found.as_ref().is_some_and(|(best, _)| is_good_enough(best.estimate.score(), floor))
        {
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
fn variants(spaces: &mut Spaces, options: &[Vec<Mapping>]) -> Vec<(Floor, VariantId)> {
    let effort = spaces.setting.effort;
    let mut chosen: Vec<_> = options.iter().map(|mappings| mappings[0]).collect();
    // The units' loads add up, so a product that can be shared out chooses last.
    let mut turns: Vec<_> = options.iter().enumerate().collect();
    let may_share = |mappings: &[Mapping]| mappings.iter().any(|it| matches!(it, Mapping::Both(_)));
    turns.sort_by_key(|(_, mappings)| may_share(mappings));
    for &(index, mappings) in turns.iter().filter(|it| may_share(it.1)) {
        chosen[index] =
            mappings.iter().copied().find(|&it| it == Mapping::Vector).unwrap_or(mappings[0]);
    }
    let mut open = |mappings: &[Mapping]| {
        let id = spaces.variant(mappings)?;
        let floor @ Floor { compute, dram } = spaces.space(id).floor()?;
        // Tiles add to both, so the one that does not bind in one piece may yet do so.
        let promise = (compute.max(dram) + compute / 8.0) * handicap(spaces.routed(id));
        Some((promise, (floor, id)))
    };
    if options.is_empty() {
        return Vec::from_iter(open(&[]).map(|(_, variant)| variant));
    }
    let mut found = Vec::new();
    for (index, mappings) in turns {
        let each = mappings.iter().filter_map(|&mapping| {
            chosen[index] = mapping;
            open(&chosen).map(|(promise, variant)| (mapping, promise, variant))
        });
        found = each.collect();
        found.sort_by(|a, b| a.1.total_cmp(&b.1));
        // Of the shares between two units, only the best are worth a search.
        let (mut shares, most) = (0, if effort == Effort::Thorough { 3 } else { 1 });
        found.retain(|(mapping, ..)| {
            shares += usize::from(matches!(mapping, Mapping::Both(_)));
            shares <= most || !matches!(mapping, Mapping::Both(_))
        });
        chosen[index] = found.first().map_or(mappings[0], |first| first.0);
    }
    if options.len() > 1 {
        found.truncate(if effort > Effort::Quick { 2 } else { 1 });
    }
    found.into_iter().map(|(.., variant)| variant).collect()
}
