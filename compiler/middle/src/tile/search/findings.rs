//! What searches have worked out about one graph, whatever room they had.

use std::sync::Arc;

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;

use super::cache::Searcher;
use super::estimate::Estimator;
use super::machines::MachineId;
use super::outline::Outlines;
use super::space::{Estimates, Space};
use crate::tile::Setting;
use crate::tile::graph::{Axes, Graph, Mapping, Routed};

id!(VariantId, "variant");

#[derive(Default)]
pub struct Findings {
    by_mappings: FxHashMap<Vec<Mapping>, Option<VariantId>>,
    variants: PrimaryMap<VariantId, Variant>,
}

/// The graph with one choice of mappings.
struct Variant {
    routed: Arc<Routed>,
    axes: Arc<Axes>,
    outlines: Outlines,
    estimates: FxHashMap<MachineId, Estimates>,
}

impl Findings {
    /// About how much memory they take.
    pub fn bytes(&self) -> usize {
        let of = |it: &Variant| {
            let estimates: usize = it.estimates.values().map(Estimates::bytes).sum();
            it.routed.graph.bytes() + it.outlines.bytes() + estimates
        };
        size_of::<Self>() + self.variants.values().map(of).sum::<usize>()
    }
}

/// A graph's findings, while one search adds to them.
pub struct Spaces<'a> {
    pub graph: &'a Graph,
    pub findings: &'a mut Findings,
    pub searcher: &'a Searcher,
    /// With the machine that estimates are made for.
    pub setting: Setting<'a>,
    pub estimator: &'a mut Estimator,
}

impl Spaces<'_> {
    /// `None` if the graph has too many axes under these mappings.
    pub fn variant(&mut self, mappings: &[Mapping]) -> Option<VariantId> {
        let Findings { by_mappings, variants } = self.findings;
        if let Some(&known) = by_mappings.get(mappings) {
            return known;
        }
        let machine = &self.searcher.machines.planned.machine;
        let routed = Arc::new(Routed::new(self.graph, mappings, machine));
        let id = Axes::new(&routed.graph).map(|axes| {
            let (outlines, estimates) = Default::default();
            variants.push(Variant { routed, axes: Arc::new(axes), outlines, estimates })
        });
        *by_mappings.entry(mappings.to_vec()).or_insert(id)
    }

    pub fn routed(&self, id: VariantId) -> &Routed {
        &self.findings.variants[id].routed
    }

    pub fn space(&mut self, id: VariantId) -> Space<'_> {
        let Variant { routed, axes, outlines, estimates } = &mut self.findings.variants[id];
        let estimates = estimates.entry(self.searcher.machines.timed.id).or_default();
        Space::new(
            (routed, axes),
            (outlines, estimates),
            self.searcher,
            &self.setting,
            self.estimator,
        )
    }
}
