//! The timing rules the slow, obvious way: a cycle at a time and byte by byte, with ideal DRAM. It
//! shares only an instruction's cost and a core's route with the event model.

mod core;
mod memory;

use tensim_isa::Machine;

use self::core::Core;
use self::memory::Shared;
use super::Instr;

/// For each core the issue, start, end and retirement of each tensor instruction; and the cycles in all.
pub fn run(machine: &Machine, programs: &[Vec<Instr>]) -> (Vec<Vec<[u64; 4]>>, u64) {
    let mut cores: Vec<_> =
        programs.iter().enumerate().map(|(it, code)| Core::new(machine, it, code)).collect();
    let mut shared = Shared::new(machine);
    let farthest = (0..machine.cores).map(|core| machine.round_trip(core)).max();
    let signal = farthest.filter(|_| cores.len() > 1).unwrap_or(0);
    for cycle in 0.. {
        shared.pass_slices(cycle);
        cores.iter_mut().for_each(|core| core.issue(cycle, &mut shared));
        if cores.iter().all(Core::has_ended) && shared.dram_is_idle() {
            return (cores.into_iter().map(|core| core.times).collect(), cycle);
        }
        if cores.iter().all(|core| core.is_at_barrier || core.has_ended()) {
            cores.iter_mut().for_each(|core| core.pass_barrier(signal));
        }
        cores.iter_mut().for_each(|core| core.start(cycle, &mut shared));
        shared.grant(cycle);
        cores.iter_mut().for_each(|core| core.tick(cycle, &shared));
        shared.tick();
    }
    unreachable!("every program ends")
}
