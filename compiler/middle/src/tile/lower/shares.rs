//! Which trips of a plan's loops one core makes.
//!
//! The cores are numbered through their grid, with the outermost loop's the slowest to change. Along
//! each loop a core takes a run of tiles, and all but the last take equally many.

use cranelift_entity::PrimaryMap;
use tensim_isa::{BinaryOp, CompareOp};

use super::Lowering;
use crate::tensor::Expr;
use crate::tile::plan::{LoopId, SizedPlan};

pub struct Share {
    /// How many of the loop's trips are those of earlier cores.
    pub first: Expr,
    pub trips: Expr,
}

/// A core's share of each loop, and whether it has any tile in this run.
pub fn shares(
    lowering: &Lowering,
    sized: SizedPlan,
    core: Expr,
) -> (PrimaryMap<LoopId, Share>, Expr) {
    let whole = |id| Share { first: 0.into(), trips: all_trips(lowering, sized, id) };
    let mut shares: PrimaryMap<_, _> = sized.plan.loops.keys().map(whole).collect();
    let (mut has_tiles, mut inner) = (Expr::from(1), sized.spread.cores() as i64);
    for (depth, id) in sized.shared_loops().enumerate() {
        let (all, cores) = (shares[id].trips.clone(), sized.cores(id) as i64);
        inner /= cores;
        let place = match (depth, core.clone().over(inner)) {
            (0, place) => place,
            (_, place) => Expr::binary(BinaryOp::Rem, place, cores.into()),
        };
        let most = (all.clone() + (cores - 1)).over(cores);
        let first = Expr::binary(BinaryOp::Mul, place, most.clone());
        let left = all.clone() - first.clone();
        if all.constant().is_none() {
            let has_some = Expr::compare(CompareOp::Gt, left.clone(), 0.into());
            has_tiles = Expr::binary(BinaryOp::Mul, has_tiles, has_some);
        }
        let trips = if most.clone() * cores == all { most } else { left.at_most(most) };
        shares[id] = Share { first, trips };
    }
    (shares, has_tiles)
}

/// An axis of no length still gets one trip, with an empty tile, so that its sums get their
/// starting values and whatever else is in the loop runs.
fn all_trips(lowering: &Lowering, sized: SizedPlan, id: LoopId) -> Expr {
    let (tile, most) = (sized.cut(id).1 as i64, sized.trips(id) as i64);
    match &sized.axis(id).length {
        Some(length) if most > 1 => (lowering.length(length) - 1).at_least(0).over(tile) + 1,
        _ => most.into(),
    }
}
