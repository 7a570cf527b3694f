//! Times one run: says which core is to execute next, and serves the agenda when none can.
//!
//! Every core runs ahead until it waits. Whatever any of them does later then follows from a turn
//! that is on the agenda, so the earliest of those is certain to be next.

use std::ops::ControlFlow;

use tensim_isa::Machine;

use super::agenda::Agenda;
use super::core::Core;
use super::cover::Cover;
use super::memory::{MemorySystem, Usage};
use super::{Detail, Event, Listener};
use crate::Step;

/// The most events that all cores together hold back to keep program order, so that memory stays
/// flat; and the least that each may. A core that has more waits, and so may miss an earlier turn.
const BACKLOG: usize = 1 << 14;
const LEAST_BACKLOG: usize = 1 << 10;

/// An event reaches the listener once its times are certain, which may be many steps later.
pub struct Timeline<'a> {
    cores: Vec<Core<'a>>,
    /// Those that may be able to go on.
    awake: Vec<usize>,
    agenda: Agenda,
    memory: MemorySystem<'a>,
    cover: Option<Cover>,
    backlog: usize,
    barrier_latency: u64,
}

impl<'a> Timeline<'a> {
    /// For a program that the first `cores` of the machine run.
    pub fn new(machine: &'a Machine, cores: usize, detail: Detail) -> Self {
        Self {
            cores: (0..cores).map(|number| Core::new(machine, number)).collect(),
            awake: (0..cores).rev().collect(),
            agenda: Agenda::default(),
            memory: MemorySystem::new(machine, detail),
            cover: Cover::new(machine, cores).filter(|_| detail == Detail::Abridged),
            backlog: (BACKLOG / cores).max(LEAST_BACKLOG),
            barrier_latency: machine.barrier_latency(cores as u64),
        }
    }

    /// The core that must now [`step`](Self::step) or [`halt`](Self::halt). `None` once all have
    /// halted, and every event has been heard.
    pub fn next_core(&mut self, listener: &mut Listener) -> Option<usize> {
        loop {
            match self.awake.last().copied() {
                Some(core) if self.can_go_on(core) => return Some(core),
                Some(_) => _ = self.awake.pop(),
                None if self.serve_turn(listener) || self.pass_barrier(listener) => {}
                None => return None,
            }
        }
    }

    /// Takes a core's next instruction, and breaks if the core has to wait.
    #[inline]
    pub fn step(
        &mut self,
        core: usize,
        pc: usize,
        step: Step,
        listener: &mut Listener,
    ) -> ControlFlow<()> {
        if matches!(step, Step::Scalar) {
            self.cores[core].go_on();
            return ControlFlow::Continue(());
        }
        self.cores[core].step(pc, step, &mut self.agenda);
        self.cores[core].units.emit(listener);
        if self.can_go_on(core) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    pub fn halt(&mut self, core: usize) {
        self.cores[core].halt();
    }

    /// Of a finished run: the core that was last to finish, and when all was done.
    pub fn end(&self) -> (usize, u64) {
        let (core, time) = self.last_arrival();
        // No core waits for a scalar store, so DRAM may still be busy with one.
        (core, time.max(self.memory.idle_from()))
    }

    pub fn usage(&self) -> Usage {
        self.memory.usage()
    }

    /// Whether every event of the instructions that a core has taken so far has been heard.
    pub fn is_settled(&self, core: usize) -> bool {
        !self.cores[core].is_waiting() && self.cores[core].units.backlog() == 0
    }

    /// When a core reached its present instruction.
    pub fn clock(&self, core: usize) -> u64 {
        self.cores[core].now
    }

    fn can_go_on(&self, core: usize) -> bool {
        !self.cores[core].is_waiting() && self.cores[core].units.backlog() <= self.backlog
    }

    /// Says whether there was one.
    fn serve_turn(&mut self, listener: &mut Listener) -> bool {
        let Some(turn) = self.agenda.take() else { return false };
        let core = &mut self.cores[turn.core];
        self.memory.is_hidden =
            self.cover.as_mut().is_some_and(|it| it.hides(&core.units, turn.time));
        if core.take_turn(turn, &mut self.memory, &mut self.agenda) {
            core.resume(&mut self.agenda);
            core.units.emit(listener);
            self.awake.push(turn.core);
        }
        true
    }

    /// With no turn left, each core is at a barrier or has halted. Says whether any is at a barrier.
    fn pass_barrier(&mut self, listener: &mut Listener) -> bool {
        self.awake.extend((0..self.cores.len()).rev().filter(|&it| self.cores[it].is_at_barrier()));
        if self.awake.is_empty() {
            return false;
        }
        let (last, arrived) = self.last_arrival();
        let released = arrived.saturating_add(self.barrier_latency);
        listener(last, &Event::Barrier { arrived, released });
        for &core in &self.awake {
            self.cores[core].release(released);
            self.cores[core].units.emit(listener);
        }
        true
    }

    fn last_arrival(&self) -> (usize, u64) {
        let arrivals = self.cores.iter().map(Core::arrival).enumerate();
        arrivals.rev().max_by_key(|&(_, time)| time).expect("there is a core")
    }
}
