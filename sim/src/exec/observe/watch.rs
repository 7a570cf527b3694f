//! Tells of each write to an element, an address or a whole buffer.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use tensim_isa::program::Named;
use tensim_isa::{DType, Descriptor, Machine, Memory, Program};

use super::glimpse;
use crate::exec::Refusal;
use crate::exec::memory::Memories;
use crate::exec::nest::Runs;

/// Asks to hear of every write to some elements.
pub struct Watch<'a> {
    pub elements: &'a [Element],
    pub on_write: &'a mut dyn FnMut(Write<'_>),
}

/// An instruction has written a watched element.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write<'a> {
    /// `None` if only one runs the program.
    pub core: Option<usize>,
    pub pc: usize,
    pub element: &'a Element,
    /// What it holds now.
    pub value: String,
    /// The other buffer that the instruction meant to write.
    pub through: Option<&'a str>,
}

/// An element of a tensor or a buffer, `y[17,33]`; all of one, `y`; or an address, `nbin[0x40]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Element {
    pub name: String,
    pub index: Vec<u64>,
}

/// The bytes that an element stands for. Several buffers may have its name.
struct Target {
    element: usize,
    /// `None` for an address, which is read in the type that is written there.
    named: Option<Named>,
    place: Descriptor,
    /// Whether what it holds was written to it, and not to another buffer in its place. Buffers take
    /// turns in a scratchpad, so only the first such write is news.
    is_own: bool,
}

pub(in crate::exec) struct Watcher<'a, 'w> {
    program: &'a Program,
    watch: Watch<'w>,
    targets: Vec<Target>,
    /// The targets that the current instruction has written.
    written: Vec<usize>,
}

impl<'a, 'w> Watcher<'a, 'w> {
    pub fn new(program: &'a Program, machine: &Machine, watch: Watch<'w>) -> Result<Self, Refusal> {
        let mut targets = Vec::new();
        for (element, it) in watch.elements.iter().enumerate() {
            let refuse = |reason| Refusal::Watch { element: it.to_string(), reason };
            let places = it.locate(program, machine).map_err(refuse)?.into_iter();
            targets.extend(places.map(|(named, place)| Target {
                element,
                named,
                place,
                is_own: false,
            }));
        }
        Ok(Self { program, watch, targets, written: vec![] })
    }

    /// Takes note of what an instruction writes, or of one row of that.
    pub fn writes(&mut self, dst: &Descriptor) {
        for (index, Target { place, .. }) in self.targets.iter().enumerate() {
            let meet = |a: &Range<u64>, b: &Range<u64>| a.start < b.end && b.start < a.end;
            if dst.memory != place.memory
                || !meet(&dst.span(), &place.span())
                || self.written.contains(&index)
            {
                continue;
            }
            let (written, watched) = (Runs::of(dst), Runs::of(place));
            if written.iter().any(|run| watched.iter().any(|other| meet(&run, &other))) {
                self.written.push(index);
            }
        }
    }

    /// Tells of them once the instruction is done, which wrote `dtype` and meant `anchor`.
    pub fn report(
        &mut self,
        (core, pc): (Option<usize>, usize),
        (dtype, anchor): (DType, Option<Named>),
        memories: &mut Memories,
        machine: &Machine,
    ) {
        self.written.sort_unstable();
        for index in self.written.drain(..) {
            let Target { element, named, place, is_own } = &mut self.targets[index];
            let other = anchor.filter(|&anchor| named.is_some_and(|named| named != anchor));
            let was_own = std::mem::replace(is_own, other.is_none());
            if other.is_some() && !was_own && matches!(named, Some(Named::Buffer(_))) {
                continue;
            }
            let start = place.address - place.address % dtype.alignment();
            let as_written = Descriptor::dense(place.memory, start, dtype, &[]);
            (self.watch.on_write)(Write {
                core,
                pc,
                element: &self.watch.elements[*element],
                value: glimpse(memories, machine, named.map_or(&as_written, |_| place)),
                through: other.and_then(|other| Some(self.program.find(other)?.0)),
            });
        }
    }
}

impl Element {
    fn locate(
        &self,
        program: &Program,
        machine: &Machine,
    ) -> Result<Vec<(Option<Named>, Descriptor)>, String> {
        let wholes = super::called(program, &self.name);
        if let (Err(_), Some(memory)) = (&wholes, Memory::from_name(&self.name)) {
            let size = machine.size(memory);
            return match self.index[..] {
                [at] if at < size => {
                    Ok(vec![(None, Descriptor::dense(memory, at, DType::U8, &[]))])
                }
                _ if !machine.has(memory) => Err(format!("this machine has no {memory}")),
                _ => Err(format!("{memory} takes one byte address, below {size}")),
            };
        }
        let wholes = wholes?;
        let part =
            |(named, whole): &(Named, Descriptor)| Some((Some(*named), self.part_of(whole)?));
        match Vec::from_iter(wholes.iter().filter_map(part)) {
            parts if parts.is_empty() => {
                Err(format!("`{}` has shape {:?}", self.name, wholes[0].1.shape))
            }
            parts => Ok(parts),
        }
    }

    fn part_of(&self, whole: &Descriptor) -> Option<Descriptor> {
        let is_inside = self.index.iter().zip(&whole.shape).all(|(index, len)| index < len);
        if self.index.is_empty() {
            return Some(whole.clone());
        } else if self.index.len() != whole.shape.len() || !is_inside {
            return None;
        }
        Some(whole.element(self.index.iter().copied()))
    }
}

impl FromStr for Element {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let parts = text.strip_suffix(']').and_then(|text| text.rsplit_once('['));
        let (name, indices) = parts.unwrap_or((text, ""));
        let number = |text: &str| match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => text.parse(),
        };
        let index = match indices.trim() {
            "" => Ok(Vec::new()),
            indices => indices.split(',').map(|index| number(index.trim())).collect(),
        };
        let index = index.map_err(|_| format!("`{text}` is not an element such as `y[17,33]`"))?;
        Ok(Self { name: name.trim().into(), index })
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.index[..] {
            [] => f.write_str(&self.name),
            [address] if Memory::from_name(&self.name).is_some() => {
                write!(f, "{}[{address:#x}]", self.name)
            }
            _ => write!(f, "{}{:?}", self.name, self.index),
        }
    }
}
