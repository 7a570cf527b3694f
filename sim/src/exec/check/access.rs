//! Judges each read and write: by what its address names, and by what last wrote its bytes.
//!
//! The bytes of a symbol have its declared type, and count as written from the start. All others
//! have a [`Mark`] once they are written.

use rustc_hash::{FxHashMap, FxHashSet};
use tensim_isa::program::{Named, Role};
use tensim_isa::{DType, Descriptor, Program};

use super::finding::Findings;
use super::shadow::Shadow;
use super::{Check, Finding, Problem};
use crate::exec::fence::Fences;
use crate::exec::per_memory::PerMemory;
use crate::exec::provenance::Pointer;

/// One operand of the instruction at `pc`, which is not empty.
#[derive(Clone, Copy)]
pub struct Touch<'a> {
    pub pc: usize,
    pub operand: &'static str,
    pub tensor: &'a Descriptor,
    pub pointer: Pointer,
}

/// The last write to a byte.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Mark {
    pc: usize,
    /// `None` if it was reinterpreted, and may be read as anything.
    dtype: Option<DType>,
    /// The buffer that it was written as part of.
    owner: Option<Named>,
}

pub struct Accesses<'a> {
    program: &'a Program,
    fences: Fences<'a>,
    shadows: PerMemory<Shadow<Mark>>,
    /// The buffers that anything has been written to.
    used: FxHashSet<Named>,
    /// By the symbol's index.
    outputs: FxHashMap<usize, Stores>,
}

/// Those into one output.
#[derive(Default)]
struct Stores {
    written: Shadow<()>,
    /// The last of them, and the instruction that set its descriptor.
    last: Option<(usize, usize)>,
}

const DESCRIBED: &str = "its descriptor is set here";
const USED: &str = "used here";

impl<'a> Accesses<'a> {
    pub fn new(program: &'a Program, cores: usize) -> Self {
        let shadows = PerMemory::new(cores, |_| Shadow::default());
        let (used, mut outputs): (_, FxHashMap<_, Stores>) = Default::default();
        let fences = Fences::new(&program.symbols);
        // An input within an output has written its part of that.
        let guests = program.symbols.iter().filter(|it| it.role.within().is_some());
        for place in guests.map(|it| program.place(it)).filter(|place| !place.is_empty()) {
            let host = fences.symbol_at(&place).expect("it lies within an output");
            outputs.entry(host).or_default().written.mark(&place, ());
        }
        Self { program, fences, shadows, used, outputs }
    }

    pub fn turn_to(&mut self, core: usize) {
        self.shadows.turn_to(core);
    }

    pub fn read(&mut self, touch: Touch<'_>, findings: &mut Findings) {
        let Touch { pc, operand, tensor, pointer } = touch;
        let Some(Mark { dtype, owner, .. }) = self.judge_pointer(touch, findings) else { return };
        if self.fences.symbol_at(tensor).is_some() {
            return;
        }
        fn clash<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
            a.zip(b).is_some_and(|(a, b)| a != b)
        }
        let is_wrong = |mark: Option<Mark>| {
            mark.is_none_or(|it| clash(it.dtype, dtype) || clash(it.owner, owner))
        };
        let memory = tensor.memory;
        let Some((address, mark)) = self.shadows[memory].find(tensor, is_wrong) else {
            return;
        };
        match (mark, owner) {
            (Some(Mark { pc: writer, owner: Some(other), .. }), Some(own))
                if other != own && self.used.contains(&own) =>
            {
                let [written, read] = [other, own].map(|named| self.name(named).into());
                let overlap = Problem::Overlap { written, read, memory, address };
                findings.add(writer, overlap, &[(pc, "read here")]);
            }
            (Some(Mark { pc: writer, dtype: Some(written), owner: other }), _)
                if !clash(other, owner) =>
            {
                let problem =
                    Problem::Written { operand, memory, address, written, read: tensor.dtype };
                findings.add(pc, problem, &[(pointer.pc, DESCRIBED), (writer, "written here")]);
            }
            (other, _) => {
                let other = other.map(|it| (it.pc, "this wrote there, but to another buffer"));
                findings.add(
                    pc,
                    Problem::Uninitialised { operand, memory, address },
                    other.as_slice(),
                );
            }
        }
    }

    pub fn write(&mut self, touch: Touch<'_>, findings: &mut Findings) {
        let Touch { pc, tensor, pointer, .. } = touch;
        let mark = self.judge_pointer(touch, findings);
        let Some(index) = self.fences.symbol_at(tensor) else {
            // A stray write has been reported, so what it damages is not.
            let mark = mark.unwrap_or(Mark { pc, dtype: None, owner: None });
            self.used.extend(mark.owner);
            return self.shadows[tensor.memory].mark(tensor, mark);
        };
        let symbol = &self.program.symbols[index];
        match symbol.role {
            Role::Input { .. } if mark.is_some() && !findings.has(pc, Check::Input) => {
                findings.add(
                    pc,
                    Problem::StoreToInput(symbol.name.clone()),
                    &[(pointer.pc, DESCRIBED)],
                );
            }
            Role::Output { keeps_zeros: false } => {
                let stores = self.outputs.entry(index).or_default();
                stores.written.mark(tensor, ());
                stores.last = Some((pc, pointer.pc));
            }
            _ => {}
        }
    }

    /// One without any store is blamed on the instruction at which the program `ended`.
    pub fn unwritten_outputs(&self, ended: Option<usize>) -> impl Iterator<Item = Finding> {
        let symbols = self.program.symbols.iter().enumerate();
        let whole =
            symbols.filter(|(_, symbol)| symbol.role == Role::Output { keeps_zeros: false });
        whole.filter_map(move |(index, symbol)| {
            let (nothing, place) = (Shadow::default(), self.program.place(symbol));
            let stores = self.outputs.get(&index);
            let written = stores.map_or(&nothing, |it| &it.written);
            let (gap, _) = written.find(&place, |mark| mark.is_none())?;
            let (elements, bits) = (place.elements(), u64::from(symbol.dtype.bits()));
            let position = (gap - symbol.address) * 8 / bits;
            let dims = place.strides.iter().zip(&place.shape);
            let first = dims.map(|(&stride, len)| position / stride as u64 % len).collect();
            let (name, missing) =
                (symbol.name.clone(), elements.saturating_sub(written.marked() * 8 / bits));
            let problem = Problem::Unwritten { name, missing, elements, first };
            Some(match stores.and_then(|it| it.last) {
                Some((pc, descriptor)) => Finding::new(pc, problem, &[(descriptor, DESCRIBED)]),
                None => Finding { pc: ended, problem, related: vec![], is_harmless: false },
            })
        })
    }

    /// Holds an access against what is declared. Unless it strays, returns the mark that it leaves
    /// or expects.
    fn judge_pointer(&self, touch: Touch<'_>, findings: &mut Findings) -> Option<Mark> {
        let Touch { pc, tensor, pointer, .. } = touch;
        let symbol = self.fences.symbol_at(tensor);
        let mut mark = Mark {
            pc,
            dtype: (!pointer.reinterprets).then_some(tensor.dtype),
            owner: pointer.anchor,
        };
        let meant = pointer.anchor.or(symbol.map(|index| Named::Symbol(index as u32)));
        let Some((name, declared)) = meant.and_then(|named| self.program.find(named)) else {
            return Some(mark);
        };
        if declared.memory != tensor.memory {
            findings.add(pointer.pc, Problem::Elsewhere(tensor.memory, name.into()), &[(pc, USED)]);
            return None;
        }
        let (span, extent) = (tensor.span(), declared.span());
        if span.start < extent.start || span.end > extent.end {
            if !findings.has(pointer.pc, Check::Stray) {
                let [start, end] =
                    [span.start, span.end].map(|at| at as i64 - declared.address as i64);
                let (name, bytes) = (name.into(), extent.end - extent.start);
                findings.add(
                    pointer.pc,
                    Problem::Stray { name, span: start..end, bytes },
                    &[(pc, USED)],
                );
            }
            return None;
        }
        if let Some(used) = mark.dtype.take_if(|used| *used != declared.dtype)
            && !findings.has(pointer.pc, Check::Type)
        {
            let problem = Problem::Declared { name: name.into(), declared: declared.dtype, used };
            findings.add(pointer.pc, problem, &[(pc, USED)]);
        }
        Some(mark)
    }

    fn name(&self, named: Named) -> &str {
        self.program.find(named).expect("an anchor is the program's").0
    }
}
