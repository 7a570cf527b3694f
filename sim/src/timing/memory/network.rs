//! The network on the chip. A link is a calendar for each direction: no flits, and no clock.

use tensim_isa::Machine;
use tensim_isa::machine::Route;

#[derive(Clone, Copy, Default)]
struct Lane {
    free: u64,
    busy: u64,
}

pub(super) struct Network {
    width: u64,
    /// Of each core.
    routes: Vec<Route>,
    /// For each link, towards the cores and towards memory.
    lanes: Vec<[Lane; 2]>,
}

impl Network {
    /// `None` if links carry any amount at once.
    pub fn new(machine: &Machine) -> Option<Self> {
        let width = machine.noc.as_ref()?.width?.0;
        let routes: Vec<_> = (0..machine.cores).map(|core| machine.route(core)).collect();
        Some(Self { width, lanes: vec![Default::default(); routes.len()], routes })
    }

    /// Books every link of a core's route from `time` on. Returns how long the bytes take on one link,
    /// and when they have crossed all.
    pub fn book(&mut self, core: usize, write: bool, time: u64, bytes: u64) -> (u64, u64) {
        let cycles = bytes.div_ceil(self.width);
        let ends = self.routes[core].links().map(|link| {
            let Lane { free, busy } = &mut self.lanes[link as usize][usize::from(write)];
            (*free, *busy) = (time.max(*free).saturating_add(cycles), busy.saturating_add(cycles));
            *free
        });
        (cycles, ends.max().unwrap_or(time))
    }

    pub fn busiest(&self) -> u64 {
        self.lanes.iter().flatten().map(|lane| lane.busy).max().unwrap_or(0)
    }
}
