//! Tells a listener, now and then, how far a run has come.

use std::ops::ControlFlow;

use tensim_isa::Program;

use crate::Step;

/// The host's effort between two reports, counted in scalar instructions.
const EFFORT: u32 = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// Instructions.
    pub executed: u64,
    /// The share of the MACs that is done, from 0 to 1, if the program says how many it has.
    pub fraction: Option<f64>,
}

pub type Listener<'a> = &'a mut dyn FnMut(Progress) -> ControlFlow<()>;

pub struct Meter<'a> {
    listener: Option<Listener<'a>>,
    executed: u64,
    macs: f64,
    all_macs: f64,
    effort: u32,
    tensor_effort: u32,
}

impl<'a> Meter<'a> {
    pub fn new(
        program: &Program,
        arguments: &[i64],
        has_values: bool,
        listener: Option<Listener<'a>>,
    ) -> Self {
        let products = program.workload.iter().flat_map(|workload| &workload.macs);
        let all_macs = products.map(|(_, macs)| macs.eval(arguments) as f64).sum();
        let tensor_effort = if has_values { EFFORT / 4 } else { EFFORT / 256 };
        Self { listener, executed: 0, macs: 0.0, all_macs, effort: 0, tensor_effort }
    }

    /// Counts work that was extrapolated.
    pub fn skip(&mut self, instructions: u64, macs: f64) {
        self.executed = self.executed.saturating_add(instructions);
        self.macs += macs;
    }

    #[inline]
    pub fn step(&mut self, step: Step) -> ControlFlow<()> {
        let Some(listener) = &mut self.listener else { return ControlFlow::Continue(()) };
        self.executed += 1;
        self.effort += 1;
        if let Step::Tensor(op) = step {
            self.macs += op.product().map_or(0.0, |product| product.macs() as f64);
            self.effort += self.tensor_effort;
        }
        if self.effort < EFFORT {
            return ControlFlow::Continue(());
        }
        self.effort = 0;
        let fraction = (self.all_macs > 0.0).then(|| (self.macs / self.all_macs).min(1.0));
        listener(Progress { executed: self.executed, fraction })
    }
}
