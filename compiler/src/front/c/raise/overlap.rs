//! Refuses a region if the file shows that two of its arrays may overlap, since on the accelerator
//! each has memory of its own.
//!
//! Two pointers are followed back together through the assignments and calls that set them, so
//! that `f(a, b); f(b, a);` is told from `f(a, a)`.

use std::collections::BTreeMap;

use tensim_diag::{Diagnostic, Span};

use super::bounds::Shapes;
use crate::front::c::Result;
use crate::front::c::ast::{Region, VarId};
use crate::front::c::prelude::{Address, Pointing};
use crate::front::c::scop::Scop;

pub fn check(scop: &Scop, region: &Region, shapes: &Shapes, pointings: &[Pointing]) -> Result<()> {
    let bytes = |id: VarId| {
        let size = scop.variables[id].element().size();
        shapes[&id].iter().fold(i128::from(size), |all, &len| all.saturating_mul(len.into()))
    };
    let exposed: Vec<_> = shapes.keys().copied().filter(|id| region.exposed.contains(id)).collect();
    for &a in exposed.iter().filter(|&&id| scop.is_written(id)) {
        for &b in exposed.iter().filter(|&&id| id != a) {
            let [first, second] = [a, b].map(|id| &scop.variables[id]);
            let overlaps = |distance: Option<i64>| match distance {
                Some(distance) => (1 - bytes(b)..bytes(a)).contains(&distance.into()),
                None => !first.is_restrict && !second.is_restrict,
            };
            let pair =
                [a, b].map(|variable| Address { variable, offset: Some(0), at: region.position });
            let meeting = meetings(pair, pointings).into_iter().find(|it| overlaps(it.0));
            let Some((distance, span)) = meeting else { continue };
            let (a, b, verb) =
                (&first.name, &second.name, distance.map_or("may overlap", |_| "overlaps"));
            let error = Diagnostic::error(format!("the region writes `{a}`, which {verb} `{b}`"));
            let error = error.at(span).help("on the accelerator each array has memory of its own");
            return Err(error.help(match distance {
                Some(_) => "use one name for both; `--emit c` takes arrays that overlap",
                None => "if they lie apart, declare one of the pointers `restrict`",
            }));
        }
    }
    Ok(())
}

/// Each way in which two addresses lead into one variable: how many bytes the second lies after
/// the first, if that is known, and the code that makes it so.
fn meetings(pair: [Address; 2], pointings: &[Pointing]) -> Vec<(Option<i64>, Span)> {
    let (mut found, mut pending, mut seen) =
        (vec![], vec![pair], BTreeMap::<_, Option<i64>>::new());
    while let Some(pair) = pending.pop() {
        for pointing in pointings {
            let [firsts, seconds] = pair.map(|address| sources(address, pointing));
            if firsts.is_none() && seconds.is_none() {
                continue;
            }
            let seconds = seconds.unwrap_or(vec![pair[1]]);
            for mut a in firsts.unwrap_or(vec![pair[0]]) {
                for &b in &seconds {
                    let mut distance = a.offset.zip(b.offset).and_then(|(a, b)| b.checked_sub(a));
                    // A pair that is reached with two distances gets none, which ends any cycle.
                    match seen.get(&[a, b].map(|it| (it.variable, it.at))) {
                        Some(&known) if known == distance || known.is_none() => continue,
                        Some(_) => (a.offset, distance) = (None, None),
                        None => {}
                    }
                    seen.insert([a, b].map(|it| (it.variable, it.at)), distance);
                    match a.variable == b.variable {
                        true => found.push((distance, pointing.span)),
                        false => pending.push([a, b]),
                    }
                }
            }
        }
    }
    found
}

/// Where an address may lead, if `pointing` has set its variable.
fn sources(address: Address, pointing: &Pointing) -> Option<Vec<Address>> {
    let places = pointing.targets.get(&address.variable).filter(|_| pointing.after < address.at)?;
    let moved = |place: &Address| {
        let offset = place.offset.zip(address.offset).and_then(|(a, b)| a.checked_add(b));
        Address { offset, ..*place }
    };
    Some(places.iter().map(moved).collect())
}
