//! Finds two cores that touch the same bits of DRAM between two barriers, where either writes them.
//!
//! Accesses are only listed as they come. At the barrier, reads of what nothing wrote are dropped
//! whole, and the rest are sorted by address. So the race that is named does not depend on the
//! order in which the cores ran.

use std::fmt;
use std::ops::Range;

use tensim_isa::program::Role;
use tensim_isa::{Descriptor, Memory, Program};

use super::fence::Fences;
use super::nest::Runs;

/// So many accesses are listed at least, before they are turned into runs and those are merged.
const BATCH: usize = 1 << 15;

/// Who touched some bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Party {
    pub core: usize,
    pub pc: usize,
    pub writes: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Race {
    /// One that writes, and then the other.
    pub parties: [Party; 2],
    /// The lowest place that both touch, as in `y[3, 17]` or `dram[0x40]`.
    pub place: String,
}

impl Party {
    pub fn verb(self) -> &'static str {
        if self.writes { "writes" } else { "reads" }
    }
}

impl fmt::Display for Race {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { parties: [writer, other], place } = self;
        let (first, second, verb) = (writer.core, other.core, other.verb());
        write!(
            f,
            "a race: core {first} writes `{place}` and core {second} {verb} it, with no barrier between"
        )
    }
}

type Run = (Range<u64>, Party);

/// The accesses since the last barrier.
pub(super) struct Races<'a> {
    program: &'a Program,
    fences: Fences<'a>,
    listed: Vec<(Descriptor, Party)>,
    /// In bits.
    runs: Vec<Run>,
}

impl<'a> Races<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self { program, fences: Fences::new(&program.symbols), listed: vec![], runs: vec![] }
    }

    pub fn touch(&mut self, tensor: &Descriptor, party: Party) {
        let is_constant =
            |index: usize| matches!(self.program.symbols[index].role, Role::Constant(_));
        if tensor.memory != Memory::Dram
            || tensor.is_empty()
            || self.fences.symbol_at(tensor).is_some_and(is_constant)
        {
            return;
        }
        self.listed.push((tensor.clone(), party));
        if self.listed.len() > BATCH.max(self.runs.len() / 4) {
            self.expand();
            self.runs.sort_unstable_by_key(|(bits, party)| (*party, bits.start));
            self.runs.dedup_by(|next, last| next.1 == last.1 && absorb(&mut last.0, &next.0));
        }
    }

    /// Forgets the accesses so far, unless two of them race.
    pub fn barrier(&mut self) -> Result<(), Box<Race>> {
        let written = self.written();
        let meets = |bits: Range<u64>| {
            let next = written.get(written.partition_point(|it| it.end <= bits.start));
            next.is_some_and(|it| it.start < bits.end)
        };
        self.listed.retain(|(tensor, _)| meets(bits_of(tensor)));
        self.expand();
        self.runs.sort_unstable_by_key(|(bits, party)| (bits.start, *party));
        let (mut reads, mut writes) = (Reach::default(), Reach::default());
        for (bits, party) in self.runs.drain(..) {
            let writer = writes.rival(party, bits.start).map(|writer| [writer, party]);
            let reader = reads.rival(party, bits.start).filter(|_| party.writes);
            if let Some(parties) = writer.or(reader.map(|reader| [party, reader])) {
                return Err(Box::new(Race { parties, place: name(self.program, bits.start) }));
            }
            if party.writes { &mut writes } else { &mut reads }.add(bits.end, party);
        }
        Ok(())
    }

    /// Sorted and disjoint ranges that hold every bit that was written.
    fn written(&self) -> Vec<Range<u64>> {
        let listed = self.listed.iter().filter(|it| it.1.writes).map(|it| bits_of(&it.0));
        let runs = self.runs.iter().filter(|it| it.1.writes).map(|it| it.0.clone());
        let mut written: Vec<_> = listed.chain(runs).collect();
        written.sort_unstable_by_key(|bits| bits.start);
        written.dedup_by(|next, last| absorb(last, next));
        written
    }

    fn expand(&mut self) {
        for (tensor, party) in self.listed.drain(..) {
            self.runs.extend(Runs::of(&tensor).bits().map(|bits| (bits, party)));
        }
    }
}

/// The runs so far that reach furthest: one, and then one of another core.
#[derive(Default)]
struct Reach([Option<(u64, Party)>; 2]);

impl Reach {
    /// One of another core that reaches past `bit`.
    fn rival(&self, of: Party, bit: u64) -> Option<Party> {
        let mut others = self.0.iter().flatten().filter(|(_, party)| party.core != of.core);
        others.find(|&&(end, _)| end > bit).map(|&(_, party)| party)
    }

    fn add(&mut self, end: u64, party: Party) {
        let ([first, second], new) = (self.0, Some((end, party)));
        self.0 = match first {
            Some(first) if first.1.core == party.core => [new.max(Some(first)), second],
            _ if new > first => [new, first],
            _ => [first, second.max(new)],
        };
    }
}

/// Extends `last` by `next`, which starts no earlier, if there is no gap between them.
fn absorb(last: &mut Range<u64>, next: &Range<u64>) -> bool {
    let touches = next.start <= last.end;
    if touches {
        last.end = last.end.max(next.end);
    }
    touches
}

fn bits_of(tensor: &Descriptor) -> Range<u64> {
    tensor.span().start * 8..tensor.span().end * 8
}

/// The element that holds a bit of DRAM.
fn name(program: &Program, bit: u64) -> String {
    let mut symbols = program.symbols.iter().filter(|it| it.role.within().is_none());
    let Some(symbol) = symbols.find(|it| bits_of(&program.place(it)).contains(&bit)) else {
        return format!("dram[{:#x}]", bit / 8);
    };
    let (place, element) =
        (program.place(symbol), (bit - symbol.address * 8) / u64::from(symbol.dtype.bits()));
    let dims = place.strides.iter().zip(&place.shape);
    let index: Vec<_> = dims.map(|(&stride, len)| element / stride as u64 % len).collect();
    if index.is_empty() { symbol.name.clone() } else { format!("{}{index:?}", symbol.name) }
}
