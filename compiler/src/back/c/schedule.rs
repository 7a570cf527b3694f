//! The schedule tree of a region: isl's, with its bands ordered and tiled for the cache.
//!
//! The loops of a permutable band may be tiled and reordered at will, and no other change is made,
//! so every dependence keeps its order and every result its bits.

use crate::front::c::Result;
use crate::front::c::isl::{self, Constraints, Map, Members, Node, NodeKind, Schedule, Set, Sizes};
use crate::front::c::scop::{Access, Scop, indices};

/// The trips of a loop in a tile. The innermost has more, so that it pays to vectorise it.
const TILE: usize = 32;
const INNERMOST_TILE: usize = 256;

/// The root of a tree that keeps the order of the source.
pub fn as_written(scop: &Scop) -> Node {
    let leaf = Schedule::from_domain(scop.domain()).get_root().child(0);
    leaf.insert_partial_schedule(Members::from_union_map(scop.source_order())).root()
}

/// The root of a tiled tree, or else of [`as_written`] if isl's scheduler gives up.
pub fn optimised(scop: &Scop, dependences: &Map) -> Result<Node> {
    isl::begin()?;
    let schedule = Constraints::on_domain(scop.domain())
        .set_validity(dependences.clone())
        .set_proximity(dependences.clone())
        .compute_schedule();
    let tiled = tile(scop, schedule.get_root()).and_then(|root| root.kind().map(|_| root));
    isl::begin()?;
    Ok(tiled.unwrap_or_else(|_| as_written(scop)))
}

/// Tiles the bands at and below a node.
fn tile(scop: &Scop, mut node: Node) -> Result<Node> {
    for index in 0..node.n_children()? {
        node = tile(scop, node.child(index))?.parent();
    }
    if node.kind()? != NodeKind::Band || !node.band_get_permutable()? {
        return Ok(node);
    }
    let count = node.band_n_member()?;
    if count < 2 {
        return Ok(node);
    }
    let innermost = best_innermost(scop, &node, count)?;
    let old = node.band_get_partial_schedule();
    let order = (0..count).filter(|&member| member != innermost).chain([innermost]);
    let members = order.enumerate().fold(old.clone(), |members, (position, member)| {
        members.set_union_pw_aff(position, old.get_union_pw_aff(member))
    });
    let mut sizes = vec![TILE; count - 1];
    sizes.push(INNERMOST_TILE);
    let band = node.delete().insert_partial_schedule(members).band_set_permutable(1);
    Ok(band.band_tile(Sizes::parse(&format!("{{ {sizes:?} }}"))))
}

/// The loop of a band along which the most accesses stay put or move to a neighbouring element.
/// Of equals it is the last.
fn best_innermost(scop: &Scop, band: &Node, count: usize) -> Result<usize> {
    let times =
        band.clone().child(0).get_prefix_schedule_union_map().intersect_domain(scop.domain());
    let outer = band.get_schedule_depth()?;
    let mut best = (0, 0);
    for member in 0..count {
        let (now, mut next) = (indices(outer + count), indices(outer + count));
        next[outer + member] += " + 1";
        let tick = Map::parse(&format!("{{ [{}] -> [{}] }}", now.join(", "), next.join(", ")));
        let steps = times.clone().apply_range(tick).apply_range(times.clone().reverse());
        let mut score = 0;
        for index in 0..scop.statements.len() {
            let instances = Set::parse(&format!("{{ {} }}", scop.instance(index)));
            let steps = steps.clone().intersect_domain(instances);
            if !steps.is_empty()? {
                for access in scop.statements[index].accesses() {
                    score += usize::from(stays_near(scop, (index, access), steps.clone())?);
                }
            }
        }
        best = best.max((score, member));
    }
    Ok(best.1)
}

fn stays_near(scop: &Scop, (index, access): (usize, &Access), steps: Map) -> Result<bool> {
    let (from, mut to) = (indices(access.subscripts.len()), indices(access.subscripts.len()));
    let Some(last) = to.last_mut().map(|last| std::mem::replace(last, "y".into())) else {
        return Ok(true);
    };
    let [from, to] = [from, to].map(|indices| scop.element(access.variable, &indices));
    let near = Map::parse(&format!("{{ {from} -> {to} : -1 <= y - {last} <= 1 }}"));
    let touches = scop.relation([(index, access)]);
    steps.apply_domain(touches.clone()).apply_range(touches).is_subset(&near)
}

/// A node to graft into a tree, which runs `instance` for those of the statement at `index`.
pub fn extension(scop: &Scop, index: usize, instance: &str) -> Node {
    let runs = scop.within(index, &format!("{} -> {instance}", scop.instance(index)));
    Node::from_extension(Map::from_range(Map::parse(&scop.union([runs])).range()))
}

/// The outermost band that holds the statement at `index`, or else its leaf; and all the
/// statements under that node.
pub fn nest_of(scop: &Scop, root: Node, index: usize) -> Result<(Node, Vec<usize>)> {
    let holds = |filter: &Set, index: usize| {
        let instances = Set::parse(&format!("{{ {} }}", scop.instance(index)));
        instances.intersect(filter.clone()).is_empty().map(|is_empty| !is_empty)
    };
    let (mut node, mut under) = (root, scop.domain());
    while !matches!(node.kind()?, NodeKind::Band | NodeKind::Leaf) {
        let mut next = node.clone().child(0);
        for position in 0..node.n_children()? {
            let child = node.clone().child(position);
            if child.kind()? == NodeKind::Filter && holds(&child.filter_get_filter(), index)? {
                (under, next) = (under.intersect(child.filter_get_filter()), child);
                break;
            }
        }
        node = next;
    }
    let mut members = vec![];
    for other in 0..scop.statements.len() {
        members.extend(holds(&under, other)?.then_some(other));
    }
    Ok((node, members))
}
