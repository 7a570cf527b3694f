//! Which instances of statements must stay in order.
//!
//! Only direct dependences are kept: from the last write of an element, and from the reads since
//! then. Every other order between accesses of one element follows from those.

use super::isl::{Accesses, Flow, Map};
use super::scop::Scop;

pub struct Dependences {
    /// From a write to the reads of its value.
    pub flow: Map,
    /// From a write to the next of the same element.
    pub output: Map,
    /// Those, and from a read to the next write.
    pub all: Map,
    /// The reads of values from before the region.
    pub live_in: Map,
}

impl Dependences {
    pub fn of(scop: &Scop) -> Self {
        let (reads, writes) = (scop.relation(scop.reads()), scop.relation(scop.writes()));
        let values = last_writes(scop, reads.clone(), writes.clone());
        let output = last_writes(scop, writes.clone(), writes.clone()).get_may_dependence();
        let overwrites = Accesses::from_sink(writes.clone())
            .set_must_source(writes)
            .set_may_source(reads)
            .set_schedule_map(scop.source_order())
            .compute_flow();
        let flow = values.get_may_dependence();
        let all = flow.clone().union(overwrites.get_may_dependence()).coalesce();
        Self { flow, output, all, live_in: values.get_may_no_source() }
    }
}

/// For each of `accesses`, the last of `writes` before it to the same element.
pub fn last_writes(scop: &Scop, accesses: Map, writes: Map) -> Flow {
    let question = Accesses::from_sink(accesses).set_must_source(writes);
    question.set_schedule_map(scop.source_order()).compute_flow()
}
