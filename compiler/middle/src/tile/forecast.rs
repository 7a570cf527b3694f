//! Judges a cluster for fusion as it will probably run, once small arrays have been kept on chip.
//! Otherwise fusion would spend its few products on saving traffic that there will never be.

use tensim_isa::Memory;

use super::attention::Gathered;
use super::batch::{Answer, Request, Searches};
use super::resident::likely_residents;
use super::schedule::Pins;
use super::{Effort, Residents, Room};
use crate::array::Program;
use crate::fusion::{Cluster, Judge, LoopStructure, Obstacle};

/// The chance that an array which is likely to stay on chip goes to DRAM and back after all.
const RISK: f64 = 0.125;

pub struct Forecast<'t, 'a> {
    searches: &'t mut Searches<'a>,
    program: &'t Program,
    likely: Residents,
}

impl<'t, 'a> Forecast<'t, 'a> {
    pub fn new(searches: &'t mut Searches<'a>, program: &'t Program) -> Self {
        let likely = likely_residents(program, searches.setting.machine);
        Self { searches, program, likely }
    }

    /// What the cluster's own arrays on chip leave for its buffers.
    fn room(&self, cluster: &Cluster) -> Room {
        let (mut room, mut counted) = (self.searches.setting.room, vec![]);
        for (statement, &is_stored) in cluster.statements.iter().zip(&cluster.live_out) {
            counted.extend((!is_stored).then_some(statement.dst.array));
            for id in statement.views().map(|view| view.array) {
                if self.likely[id].is_some() && !counted.contains(&id) {
                    let room = &mut room[Memory::NBin as usize];
                    *room = room.saturating_sub(self.program.arrays[id].bytes());
                    counted.push(id);
                }
            }
        }
        room
    }

    fn cost(&self, cluster: &Cluster, Answer { stored, kernel, .. }: Answer) -> f64 {
        let Self { searches, program, likely } = self;
        let stored = cluster.statements.iter().zip(stored).filter(|it| it.1);
        let kept = stored.map(|it| &it.0.dst).filter(|dst| likely[dst.array].is_some());
        let bytes: u64 =
            kept.map(|dst| program.arrays[dst.array].dtype.bytes_for(dst.elements())).sum();
        let bandwidth = searches.setting.machine.peak_bytes_per_cycle().unwrap_or(f64::INFINITY);
        kernel.estimate().score() + RISK * 2.0 * bytes as f64 / bandwidth
    }
}

impl Judge for Forecast<'_, '_> {
    fn admit(&mut self, cluster: &Cluster) -> Result<(LoopStructure, Vec<bool>), Obstacle> {
        self.searches.admit(cluster, self.program)
    }

    fn costs(&mut self, clusters: &[Cluster]) -> Vec<Result<f64, Obstacle>> {
        let request =
            |cluster| Request { cluster, room: self.room(cluster), effort: Effort::Quick };
        let requests = clusters.iter().map(request).collect();
        let answers = self.searches.all(requests, self.program, &self.likely, &Pins::default());
        clusters.iter().zip(answers).map(|(cluster, it)| Ok(self.cost(cluster, it?))).collect()
    }

    /// A cache is narrow to save DRAM, which a wide copy of it would take again.
    fn insists(&self, cluster: &Cluster) -> bool {
        Gathered::of(cluster, self.program).is_some_and(|it| it.widens_cache(self.program))
    }
}
