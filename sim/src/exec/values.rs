//! All that a run with values has beyond one without: the memories, and what looks on.

use tensim_isa::op::Work;
use tensim_isa::{Descriptor, Instr, Machine, Memory, Number, Op, Program, Tensor};

use super::check::Checker;
use super::kernels::Kernels;
use super::memory::{BLOCK, Memories};
use super::overflow::Lookout;
use super::{Cause, Finding, Overflows, Refusal, Watch, Write, observe, symbols};

/// The most multiply-adds in one instruction: an 8192³ product is half of it.
const MOST_MACS: u64 = 1 << 40;
/// The most terms in one reduction or pool. Broadcasting can ask for any number in a few bytes.
const MOST_TERMS: u64 = 1 << 34;

type Outputs = Vec<(String, Tensor)>;

pub struct Values<'a> {
    memories: Memories,
    kernels: Kernels,
    lookout: Lookout,
    checker: Option<Checker>,
    watch: Option<Watch<'a>>,
    /// Where each of the watch's elements lies.
    watched: Vec<Descriptor>,
}

impl<'a> Values<'a> {
    pub fn new(
        program: &Program,
        machine: &Machine,
        inputs: &[(String, Tensor)],
        check: bool,
        watch: Option<Watch<'a>>,
    ) -> Result<Self, Refusal> {
        let mut memories = Memories::new(Memory::ALL.map(|memory| machine.size(memory)), BLOCK);
        symbols::load(program, inputs, &mut memories)?;
        let elements = watch.iter().flat_map(|watch| watch.elements);
        let watched = elements.map(|element| element.locate(program)).collect::<Result<_, _>>()?;
        let kernels = Kernels::new(pulp::Arch::new());
        Ok(Self {
            memories,
            kernels,
            lookout: Lookout::default(),
            checker: check.then(|| Checker::new(program)),
            watch,
            watched,
        })
    }

    pub fn load(&mut self, pc: usize, place: &Descriptor) -> Result<u64, Cause> {
        if let Some(checker) = &mut self.checker {
            checker.read(pc, "address", place);
        }
        self.memories.get(place)
    }

    pub fn store(&mut self, pc: usize, place: &Descriptor, bits: u64) -> Result<(), Cause> {
        self.memories.set(place, bits)?;
        self.wrote(pc, place)
    }

    /// `op` is valid.
    pub fn execute(&mut self, pc: usize, instr: &Instr, op: &Op<'_>) -> Result<(), Cause> {
        if op.dst.is_empty() {
            return Ok(());
        }
        check_work(op, self.checker.is_some())?;
        self.memories.bind(op, |bound| {
            if let Some(checker) = &mut self.checker {
                checker.inspect(pc, op, &bound)?;
            }
            self.lookout.around((pc, instr, op), bound, |bound| self.kernels.run(op, bound))
        })?;
        self.wrote(pc, op.dst)
    }

    pub fn finish(self, program: &Program) -> Result<(Outputs, Vec<Finding>, Overflows), Refusal> {
        let findings = self.checker.map(Checker::findings).unwrap_or_default();
        Ok((symbols::outputs(program, self.memories)?, findings, self.lookout.found))
    }

    fn wrote(&mut self, pc: usize, dst: &Descriptor) -> Result<(), Cause> {
        if let Some(checker) = &mut self.checker {
            checker.wrote(dst);
        }
        let Some(watch) = &mut self.watch else { return Ok(()) };
        for (element, place) in watch.elements.iter().zip(&self.watched) {
            if observe::writes(dst, place) {
                let value = Number::from_bits(self.memories.get(place)?, place.dtype);
                (watch.on_write)(Write { pc, element, value });
            }
        }
        Ok(())
    }
}

/// Refuses what would hang the host. Other operations are held back by the size of `dst`.
fn check_work(op: &Op<'_>, is_checked: bool) -> Result<(), Cause> {
    let (terms, limit) = match (op.work, op.product()) {
        // The search for an overflow may take the terms one at a time.
        (_, Some((_, shape))) if is_checked && op.dst.dtype.is_integer() => {
            (shape.macs(), MOST_TERMS)
        }
        (_, Some((_, shape))) => (shape.macs(), MOST_MACS),
        (Work::Reduce { src, .. }, _) => (src.elements(), MOST_TERMS),
        (Work::Pool { window, .. }, _) => {
            (window.size.into_iter().fold(op.dst.elements(), u64::saturating_mul), MOST_TERMS)
        }
        _ => return Ok(()),
    };
    if terms > limit { Err(Cause::TooMuchWork { terms, limit }) } else { Ok(()) }
}
