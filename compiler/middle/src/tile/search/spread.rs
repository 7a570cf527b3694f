//! Chooses how a nest's tiles are shared among the cores.
//!
//! The cores form a grid over the independent axes, such as 16 along a convolution's filters by 4
//! along its rows. Grids are ranked by the time of one core's block, taken in one piece. That is
//! cheap, and already shows idle cores, a matrix unit left part empty, and what several cores load
//! again. Only the best few are then searched for their tiles.

use cranelift_entity::EntityRef;
use tensim_isa::Dims;

use super::grain::Grain;
use super::space::{Floor, Infeasible, Space};
use crate::tile::engaged;
use crate::tile::graph::{AxisId, Spread};
use crate::tile::schedule::Pins;

/// The most axes in a grid, which bounds how many grids there are.
const MOST_AXES: usize = 4;
/// How many of one mapping's grids are worth a search.
const KEPT: usize = 2;
/// An axis whose length a run sets is often short, and would then leave cores idle.
const MAY_BE_SHORT: f64 = 1.25;

/// A grid that is worth a search.
pub struct Grid {
    pub spread: Spread,
    pub floor: Floor,
    /// About the least score that it could reach.
    pub promise: f64,
}

/// The most promising first. There are none if no axis can be shared.
pub fn grids(space: &mut Space, pins: &Pins) -> Result<Vec<Grid>, Infeasible> {
    let (pinned, most) = (pins.sizes(space.axes)?, space.setting.machine.cores);
    let mut axes: Vec<(AxisId, Grain)> = vec![];
    for axis in space.axes.domain() {
        if space.routed.graph.is_independent(axis.index()) {
            let grain = pinned[axis].into_iter().fold(space.grain(axis).clone(), Grain::pinned);
            axes.extend((!grain.is_carried).then_some((axis, grain)));
        }
    }
    let is_independent = |axis| axes.iter().any(|it| it.0 == axis);
    if let Some(spread) = pins.spread(space.axes, most, is_independent)? {
        return Ok(vec![weigh(space, &axes, spread).ok_or_else(Pins::unfit_cores)?]);
    }
    let mut units: Vec<_> = axes.iter().map(|(axis, grain)| (*axis, grain.units())).collect();
    units.retain(|&(_, units)| units > 1);
    units.sort_by_key(|&(_, units)| units);
    let units = &units[units.len().saturating_sub(MOST_AXES)..];

    // Fewer cores are tried for as long as that promises more.
    let (mut found, mut cores): (Vec<Grid>, _) = (vec![], if units.is_empty() { 0 } else { most });
    while cores > 0 {
        let best = |found: &[Grid]| found.iter().map(|it| it.promise).fold(f64::INFINITY, f64::min);
        let (before, mut used) = (best(&found), 1);
        for spread in shapes(units, cores) {
            used = spread.cores().max(used);
            if found.iter().all(|known| known.spread != spread) {
                found.extend(weigh(space, &axes, spread));
            }
        }
        cores = if best(&found) < before { used / 2 } else { 0 };
    }
    found.sort_by(|a, b| a.promise.total_cmp(&b.promise));
    found.truncate(KEPT);
    Ok(found)
}

/// `None` if the axes cannot be cut so.
fn weigh(space: &mut Space, axes: &[(AxisId, Grain)], spread: Spread) -> Option<Grid> {
    let mut block = space.axes.extents();
    axes.iter().for_each(|(axis, grain)| block[*axis] = grain.block(spread.along(*axis)));
    let order: Dims<_> = space.routed.graph.structure.loops().map(|it| AxisId::new(it.0)).collect();
    space.spread_over(spread.clone());
    let bound = space.bound_in_one_piece(block, &order)?;
    // The first loads and the last stores overlap with nothing.
    let exposed = 0.1 * bound.busy.compute().min(bound.busy.dram());
    let promise = (bound.score() + exposed) * handicap(space, &spread);
    Some(Grid { spread, floor: Floor::of(&bound, space.setting.machine), promise })
}

/// What a spread's estimates are multiplied by, since they take every axis at its capacity.
pub fn handicap(space: &Space, spread: &Spread) -> f64 {
    let may_be_short = spread.iter().any(|(axis, _)| space.axes[axis].length.is_some());
    if may_be_short { MAY_BE_SHORT } else { 1.0 }
}

/// Grids of up to `cores` over axes of so many units, which ascend. Each but the last gets a count
/// that divides the cores or the axis, or else all that it can take. The last takes what is left.
fn shapes(axes: &[(AxisId, u64)], cores: u64) -> Vec<Spread> {
    let Some((&(axis, units), rest)) = axes.split_first() else { return vec![Spread::default()] };
    let most = units.min(cores);
    let divides = |count| cores.is_multiple_of(count) || units.is_multiple_of(count);
    let counts = (1..most).filter(|&count| !rest.is_empty() && divides(count)).chain([most]);
    let mut counts: Vec<_> = counts.map(|count| engaged(units, count)).collect();
    counts.dedup();
    let with = |count: u64| {
        let others = shapes(rest, cores / count).into_iter();
        others.map(move |others| others.iter().chain([(axis, count)]).collect())
    };
    counts.into_iter().flat_map(with).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_goes_over_several_axes_where_each_is_too_short() {
        let [rows, filters] = [0, 1].map(AxisId::new);
        let grids = |cores| {
            let shapes = shapes(&[(rows, 7), (filters, 16)], cores);
            Vec::from_iter(shapes.iter().map(|it| (it.along(rows), it.along(filters))))
        };
        assert_eq!(grids(64), [(1, 16), (2, 16), (4, 16), (7, 8)]);
        assert_eq!(grids(5), [(1, 4), (4, 1)]);
    }
}
