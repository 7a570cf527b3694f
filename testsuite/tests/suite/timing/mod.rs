//! The timing model and its DRAM, driven by steps and not by programs.

mod clocked;
mod cores;
mod devices;
mod dramsim3;
mod estimate;
mod random;
mod rules;

use tensim_isa::Instr::{Gather, LoadV, MoveV, StoreV, Unary};
use tensim_isa::instr::{Row, TReg};
use tensim_isa::op::Operand;
use tensim_isa::{DType, Descriptor, Machine, Memory, Op, UnaryOp};
use tensim_sim::Step;
use tensim_sim::timing::{Detail, Event, Execution, Listener, Timeline, Usage};

/// A [`Step`] that owns its descriptors. The destination comes first.
#[derive(Clone, Debug)]
enum Instr {
    Scalar,
    Sync,
    Barrier,
    Access(Descriptor, bool),
    Copy(Descriptor, Descriptor),
    Exp(Descriptor, Descriptor),
    Gather(Descriptor, Descriptor, Descriptor),
    GemmAcc(Descriptor, Descriptor, Descriptor),
}

impl Instr {
    fn with_step<T>(&self, then: impl FnOnce(Step) -> T) -> T {
        let [dst, src] = [TReg(0); 2];
        let (instr, written, sources) = match self {
            Self::Scalar => return then(Step::Scalar),
            Self::Sync => return then(Step::Sync),
            Self::Barrier => return then(Step::Barrier),
            Self::Access(place, write) => return then(Step::Access { place, write: *write }),
            Self::Copy(to, from) => match (to.memory, from.memory) {
                (Memory::Dram, at) => {
                    (StoreV { to: to.memory, from: at, dst, src }, to, vec![from])
                }
                (at, Memory::Dram) => {
                    (LoadV { to: at, from: from.memory, dst, src }, to, vec![from])
                }
                _ => (MoveV { dst, src }, to, vec![from]),
            },
            Self::Exp(to, x) => (Unary { op: UnaryOp::Exp, dst, src }, to, vec![x]),
            Self::Gather(to, x, at) => (Gather { dst, table: src, indices: src }, to, vec![x, at]),
            Self::GemmAcc(to, a, b) => (
                tensim_isa::Instr::from_fields(
                    Row::by_opcode(0xa0).unwrap(),
                    vec![
                        true.into(),
                        tensim_isa::Arithmetic::Fused.into(),
                        dst.into(),
                        src.into(),
                        src.into(),
                    ],
                )
                .unwrap(),
                to,
                vec![a, b],
            ),
        };
        let sources: Vec<_> = sources.into_iter().map(Operand::Tensor).collect();
        then(Step::Tensor(&Op::new(&instr, written, &sources)))
    }
}

/// Feeds each core its instructions, each with its index, and returns the cycles.
fn time(
    timeline: &mut Timeline,
    mut programs: Vec<impl Iterator<Item = (usize, Instr)>>,
    listener: &mut Listener,
) -> u64 {
    while let Some(core) = timeline.next_core(listener) {
        match programs[core].next() {
            Some((pc, instr)) => {
                _ = instr.with_step(|step| timeline.step(core, pc, step, listener))
            }
            None => timeline.halt(core),
        }
    }
    timeline.end().1
}

struct Run {
    cycles: u64,
    /// Of each core.
    events: Vec<Vec<Event>>,
    usage: Usage,
}

impl Run {
    fn new(machine: &Machine, program: impl IntoIterator<Item = Instr>) -> Self {
        Self::on_cores(machine, &[Vec::from_iter(program)])
    }

    fn on_cores(machine: &Machine, programs: &[Vec<Instr>]) -> Self {
        let mut timeline = Timeline::new(machine, programs.len(), Detail::default());
        let mut events = vec![vec![]; programs.len()];
        let programs = programs.iter().map(|it| it.iter().cloned().enumerate()).collect();
        let cycles = time(&mut timeline, programs, &mut |core, event| events[core].push(*event));
        Self { cycles, events, usage: timeline.usage() }
    }

    /// Those of the first core.
    fn executions(&self) -> Vec<Execution> {
        self.executions_of(0)
    }

    fn executions_of(&self, core: usize) -> Vec<Execution> {
        let tensor = |event: &Event| match event {
            Event::Tensor(execution) => Some(*execution),
            Event::Core(_) | Event::Barrier { .. } => None,
        };
        self.events[core].iter().filter_map(tensor).collect()
    }
}

fn machine(overrides: &[&str]) -> Machine {
    Machine::default().with(overrides).unwrap()
}

fn bytes(memory: Memory, address: u64, shape: &[u64]) -> Descriptor {
    Descriptor::dense(memory, address, DType::I8, shape)
}

fn strided(memory: Memory, address: u64, shape: &[u64], strides: &[i64]) -> Descriptor {
    Descriptor { strides: strides.iter().copied().collect(), ..bytes(memory, address, shape) }
}

/// Loads or stores a tensor in DRAM.
fn transfer(tensor: Descriptor, write: bool) -> Instr {
    let buffer = bytes(if write { Memory::NBout } else { Memory::NBin }, 0, &tensor.shape);
    if write { Instr::Copy(tensor, buffer) } else { Instr::Copy(buffer, tensor) }
}
