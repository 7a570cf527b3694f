//! All that a run with values has beyond one without: the memories, and what looks on.

use tensim_isa::cost::{Arithmetic, Work};
use tensim_isa::{Descriptor, Machine, Memory, Number, Op, Program, Tensor};

use super::check::Checker;
use super::kernels::Kernels;
use super::memory::{BLOCK, Memories};
use super::overflow::Lookout;
use super::{Cause, Finding, Overflows, Refusal, Watch, Write, observe, picks, symbols};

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
            checker.note(pc, checker.unwritten("address", place));
        }
        self.memories.get(place)
    }

    pub fn store(&mut self, pc: usize, place: &Descriptor, bits: u64) -> Result<(), Cause> {
        self.memories.set(place, bits)?;
        self.checker.iter_mut().for_each(|checker| checker.wrote(place));
        self.report(pc, self.watched.iter().map(|it| observe::writes(place, it)).collect())
    }

    /// `op` is valid.
    pub fn execute(&mut self, pc: usize, op: &Op<'_>) -> Result<(), Cause> {
        if op.dst.is_empty() {
            return Ok(());
        }
        check_work(op, self.checker.is_some())?;
        let Self { memories, kernels, lookout, checker, watched, .. } = self;
        let indices = checker.as_ref().zip(op.indices());
        let unwritten_indices = indices.and_then(|(checker, it)| checker.unwritten("indices", it));
        let mut written = vec![false; watched.len()];
        memories.bind(op, |bound| {
            picks::each_row(op, bound, |op, bound, row| {
                if let Some(checker) = checker {
                    checker.inspect(pc, op, &bound, row);
                }
                for (written, place) in written.iter_mut().zip(&*watched) {
                    *written |= observe::writes(op.dst, place);
                }
                lookout.around(pc, op, bound, |bound| kernels.run(op, bound))
            })
        })?;
        // Where the table is unwritten too, it is blamed first.
        if let Some(checker) = checker {
            checker.note(pc, unwritten_indices);
        }
        self.report(pc, written)
    }

    pub fn finish(self, program: &Program) -> Result<(Outputs, Vec<Finding>, Overflows), Refusal> {
        let findings = self.checker.map(Checker::findings).unwrap_or_default();
        Ok((symbols::outputs(program, self.memories)?, findings, self.lookout.found))
    }

    /// Tells the watch of those of its elements that an instruction has written.
    fn report(&mut self, pc: usize, written: Vec<bool>) -> Result<(), Cause> {
        let Some(watch) = &mut self.watch else { return Ok(()) };
        for ((element, place), written) in watch.elements.iter().zip(&self.watched).zip(written) {
            if written {
                let value = Number::from_bits(self.memories.get(place)?, place.dtype);
                (watch.on_write)(Write { pc, element, value });
            }
        }
        Ok(())
    }
}

/// Refuses what would hang the host.
fn check_work(op: &Op<'_>, is_checked: bool) -> Result<(), Cause> {
    let Work { count: terms, arithmetic } = Work::of(op);
    // The search for an overflow may take a product's terms one at a time.
    let is_quick =
        arithmetic == Arithmetic::MultiplyAdd && !(is_checked && op.dst.dtype.is_integer());
    let limit = if is_quick { MOST_MACS } else { MOST_TERMS };
    if terms > limit.max(op.dst.elements()) {
        Err(Cause::TooMuchWork { terms, limit })
    } else {
        Ok(())
    }
}
