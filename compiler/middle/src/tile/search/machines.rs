//! A machine with the keys erased that some part of the search does not depend on.
//!
//! What that part finds is kept under the erased machine, and so serves all that differ only in those
//! keys. It is also *made* for the erased machine, whether or not anything is shared. So a hit gives
//! just what a miss would, and a new key tells machines apart until somebody erases it here.

use std::collections::VecDeque;

use tensim_isa::Machine;
use tensim_isa::machine::{Bytes, Device, Dram, Hertz, Process, Scratchpad};

/// How many erased machines keep their numbers.
const MOST_NUMBERED: usize = 256;

/// Each has more keys erased than the one before.
pub struct Machines {
    /// For estimates. A search knows the scratchpads' sizes only as its room.
    pub timed: Erased,
    /// For the prices of steps that do not touch DRAM.
    pub on_chip: Erased,
    /// For routes and plans, which do not depend on how long a step takes.
    pub planned: Erased,
}

#[derive(Clone)]
pub struct Erased {
    pub machine: Machine,
    pub id: MachineId,
}

/// Equal only for equal machines.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct MachineId(pub u64);

/// The machines that were numbered last, the latest first.
#[derive(Default)]
pub struct Numbering(VecDeque<Erased>);

impl Numbering {
    pub fn erase(&mut self, machine: &Machine) -> Machines {
        let mut it = machine.clone();
        it.process = Process::default();
        scratchpads(&mut it).for_each(|it| it.size = Bytes(0));
        let timed = self.number(&it);

        (it.clock, it.cores, it.noc, it.l2) = (Hertz(0), 0, None, None);
        it.dram = Dram::new(Device::Ideal, Bytes(0));
        let on_chip = self.number(&it);

        scratchpads(&mut it).for_each(|it| (it.width, it.ports) = (Bytes(0), None));
        (it.vector.lanes, it.convert.lanes) = (0, 0);
        Machines { timed, on_chip, planned: self.number(&it) }
    }

    fn number(&mut self, machine: &Machine) -> Erased {
        if let Some(known) = self.0.iter().find(|it| it.machine == *machine) {
            return known.clone();
        }
        let id = MachineId(self.0.front().map_or(0, |latest| latest.id.0 + 1));
        self.0.truncate(MOST_NUMBERED - 1);
        self.0.push_front(Erased { machine: machine.clone(), id });
        self.0[0].clone()
    }
}

fn scratchpads(machine: &mut Machine) -> impl Iterator<Item = &mut Scratchpad> {
    [&mut machine.nbin].into_iter().chain(&mut machine.sb).chain(&mut machine.nbout)
}
