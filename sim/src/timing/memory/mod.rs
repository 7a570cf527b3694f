//! The memory system, which owns all that the cores share: the network, the L2 and DRAM.
//!
//! A [`Transfer`] is a cursor. In each of its turns it books one slice in their calendars, and is
//! ready for the next turn when that slice has passed. So transfers that run together alternate.

mod caches;
mod device;
mod l2;
mod network;
mod slices;
mod tapes;

use tensim_isa::Machine;
use tensim_isa::cost::Walk;
use tensim_isa::instr::Access;

use self::device::{Dram, Request, Service};
use self::l2::L2;
use self::network::Network;
use self::slices::Slices;
use super::agenda::{Agenda, Turn};
use super::{Detail, Traffic};

/// A slice of more bursts or lines than this is timed from its first ones.
const LONGEST: u64 = 1 << 20;

/// ⌈`value` × `times` / `over`⌉, saturating.
fn scale(value: u64, times: u64, over: u64) -> u64 {
    let product = u128::from(value) * u128::from(times);
    product.div_ceil(over.into()).try_into().unwrap_or(u64::MAX)
}

/// What an instruction does in DRAM, and how far it has come.
pub(super) struct Transfer {
    walk: Walk,
    access: Access,
    /// Chosen in its first turn, like the number from which it picks its rows.
    slices: Slices,
    number: u64,
    /// The bytes that its present pass has yet to move.
    left: u64,
    pub passage: Passage,
}

/// How a transfer has fared so far.
#[derive(Default)]
pub(super) struct Passage {
    /// When its first slice was taken, and when its last had passed.
    pub granted: u64,
    pub end: u64,
    /// From its first turn to `end`: its own time, and its waits for the L2, DRAM and the network.
    pub busy: u64,
    pub waits: [u64; 3],
    /// From the last slice's passing until its data is in place.
    pub latency: u64,
    /// When all its data is.
    pub done: u64,
    pub traffic: Traffic,
}

/// The cycles for which each shared part worked in a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub dram: u64,
    pub l2: u64,
    /// The busiest link, in its busier direction.
    pub network: u64,
    /// The lines that reads looked for in the L2, and those that they found.
    pub lookups: u64,
    pub hits: u64,
}

impl Transfer {
    pub fn new(walk: Walk, access: Access) -> Self {
        let (number, left, passage) = Default::default();
        Self { walk, access, slices: Slices::WHOLE, number, left, passage }
    }
}

pub(super) struct MemorySystem<'a> {
    machine: &'a Machine,
    network: Option<Network>,
    l2: Option<L2>,
    dram: Dram<'a>,
    /// Whether the present turn's exact times are of no consequence.
    pub is_hidden: bool,
}

impl<'a> MemorySystem<'a> {
    pub fn new(machine: &'a Machine, detail: Detail) -> Self {
        let (network, l2) = (Network::new(machine), machine.l2.as_ref().map(L2::new));
        Self { machine, network, l2, dram: Dram::new(machine, detail), is_hidden: false }
    }

    /// Moves a transfer's next slice, and says whether that was its last. If not, it gets another turn.
    pub fn serve(&mut self, transfer: &mut Transfer, turn: Turn, agenda: &mut Agenda) -> bool {
        if turn.taken == 0 {
            transfer.number = self.dram.next_number();
            if turn.unit.is_some() && !self.is_alone(transfer, turn.time, agenda.horizon()) {
                transfer.slices = self.dram.slices(&transfer.walk);
            }
        }
        let Transfer { walk, access, slices, number, left, passage } = transfer;
        let (pass, index) = ((turn.taken / slices.count) as usize, turn.taken % slices.count);
        let slice = slices.get(walk, index);
        *left = if index == 0 { walk.bytes() } else { *left } - slice.bytes();
        let request = Request {
            walk: &slice,
            write: access.passes()[pass],
            left: *left,
            number: *number,
            index,
            is_hidden: self.is_hidden,
        };
        self.book(request, turn, passage);

        let is_last = *left == 0 && pass + 1 == access.passes().len();
        if !is_last {
            // A pass that writes needs the data of the pass that read.
            let next = if *left == 0 { passage.done } else { passage.end };
            passage.busy = passage.busy.saturating_add(next - passage.end);
            agenda.again(turn, next);
        }
        is_last
    }

    /// When DRAM is done with all that it has been given.
    pub fn idle_from(&self) -> u64 {
        self.dram.idle_from
    }

    pub fn usage(&self) -> Usage {
        let (l2, lookups, hits) =
            self.l2.as_ref().map(|it| (it.busy, it.lookups, it.hits)).unwrap_or_default();
        let network = self.network.as_ref().map_or(0, Network::busiest);
        Usage { dram: self.dram.busy, l2, network, lookups, hits }
    }

    /// Whether a transfer would have DRAM to itself until about its end, so that it can go whole.
    fn is_alone(&self, transfer: &Transfer, time: u64, horizon: u64) -> bool {
        let start = time.max(self.dram.free);
        let passes = transfer.access.passes().len();
        self.network.is_none()
            && self.l2.is_none()
            && passes == 1
            && start.saturating_add(self.dram.least_cycles(&transfer.walk)) <= horizon
    }

    /// Takes a slice through the L2, DRAM and the network, and adds that to its `passage`.
    fn book(&mut self, request: Request, turn: Turn, passage: &mut Passage) {
        let (bytes, worked) = (request.walk.bytes(), self.dram.busy);
        let mut latency = self.machine.round_trip(turn.core as u64);
        let mut looked_up = turn.time..turn.time;
        // Scalar accesses pass the L2 by.
        let service = match self.l2.as_mut().filter(|_| turn.unit.is_some()) {
            Some(l2) => {
                looked_up = l2.book(turn.time, bytes);
                latency += l2.latency;
                l2.serve(request, looked_up.start, &mut self.dram)
            }
            None => self.dram.serve(request, turn.time),
        };
        let Service { start, cost, fetched, ready } = service;
        let (crossing, crossed) = match &mut self.network {
            Some(network) => network.book(turn.core, request.write, start, bytes),
            None => (0, 0),
        };
        let own = cost.busy.max(crossing).max(looked_up.end.saturating_sub(start));
        let unhindered = start.saturating_add(own);
        let end = unhindered.max(crossed);

        if turn.taken == 0 {
            passage.granted = start;
        }
        let waits = [looked_up.start - turn.time, start - looked_up.start, end - unhindered];
        passage.waits.iter_mut().zip(waits).for_each(|(sum, more)| *sum = sum.saturating_add(more));
        (passage.end, passage.busy) = (end, passage.busy.saturating_add(own));
        passage.latency = cost.latency.saturating_add(latency);
        let done = end.saturating_add(cost.latency).max(ready).saturating_add(latency);
        passage.done = passage.done.max(done);
        let traffic = &mut passage.traffic;
        traffic.bytes = traffic.bytes.saturating_add(bytes);
        traffic.fetched = traffic.fetched.saturating_add(fetched);
        traffic.dram_cycles += self.dram.busy - worked;
    }
}
