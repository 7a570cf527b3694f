//! Gives every symbol and buffer an address. Two buffers share bytes only if they are never live
//! together.
//!
//! Successive kernels fill a scratchpad from opposite ends, so that the first loads of one need not
//! wait for the last tiles of the one before.

use std::collections::BTreeMap;
use std::ops::Range;

use tensim_diag::Diagnostic;
use tensim_isa::Memory;
use tensim_isa::machine::{AddressField, Machine};

use crate::tensor::{Life, Program, Storage, TensorId, error_at, lives};

/// How many buffers an error lists.
const LISTED: usize = 8;

/// With `stagger`, large arrays that follow each other in DRAM start in different banks.
pub fn place(
    mut program: Program,
    machine: &Machine,
    stagger: bool,
) -> Result<Program, Diagnostic> {
    for (tensor, address) in addresses(&program, machine, stagger)? {
        match &mut program.tensors[tensor].storage {
            Storage::Buffer { address: slot, .. } => *slot = Some(address),
            _ => program.symbols[tensor] = Some(address),
        }
    }
    for input in program.tensors.keys() {
        if let Some(host) = program.host_of(input) {
            program.symbols[input] = program.symbols[host];
        }
    }
    Ok(program)
}

fn addresses(
    program: &Program,
    machine: &Machine,
    stagger: bool,
) -> Result<Vec<(TensorId, u64)>, Diagnostic> {
    let symbols = program.tensors.keys().filter(|&tensor| program.is_symbol(tensor));
    let symbols = symbols.filter(|&tensor| program.tensors[tensor].within().is_none());
    let forever = symbols.map(|buffer| Life { buffer, first: 0, last: usize::MAX, kernel: 0 });
    let lives: Vec<_> = forever.chain(lives(program)).collect();
    let mut addresses = Vec::new();
    for memory in Memory::ALL {
        let lives = lives.iter().filter(|life| program.memory(life.buffer) == memory);
        let lives: Vec<_> = lives.copied().collect();
        if let Some(life) = lives.first().filter(|_| !machine.has(memory)) {
            let name = &program.tensors[life.buffer].name;
            let message = format!("`{name}` is in {memory}, but this machine has no {memory}");
            return Err(error_at(message, program.spans[life.buffer]));
        }
        let space = Space { program, memory, size: machine.size(memory), lives: &lives };
        let preferred = match memory {
            Memory::Dram => Banks::of(machine).filter(|_| stagger).map_or(Fit::Low, Fit::Staggered),
            _ => Fit::Alternating,
        };
        // The preferred ways leave holes, which a full memory cannot afford.
        addresses.extend(space.fill(preferred).or_else(|_| space.fill(Fit::Low))?);
    }
    Ok(addresses)
}

#[derive(Clone, Copy)]
enum Fit {
    Low,
    Alternating,
    Staggered(Banks),
}

/// Consecutive addresses stay in one set of open rows for `stride` bytes, and come back to the
/// same banks after `count` such sets.
#[derive(Clone, Copy)]
struct Banks {
    stride: u64,
    count: u64,
}

impl Banks {
    fn of(machine: &Machine) -> Option<Self> {
        let (dram, part) = (&machine.dram, machine.dram.part()?);
        let radix = |field: AddressField| field.radix(&part, dram.channels);
        let below = dram.mapping.ascending().take_while(|&field| field != AddressField::Bank);
        let stride = below.map(radix).product::<u64>() * part.burst_bytes;
        Some(Self { stride, count: radix(AddressField::Bank) })
    }

    /// The first address from `least` at which the `index`th bank begins.
    fn start(self, least: u64, index: u64) -> u64 {
        let set = least.div_ceil(self.stride);
        (set + (index + self.count - set % self.count) % self.count).saturating_mul(self.stride)
    }
}

/// One memory, and what lives in it in order of declaration.
struct Space<'a> {
    program: &'a Program,
    memory: Memory,
    size: u64,
    lives: &'a [Life],
}

impl Space<'_> {
    fn bytes(&self, life: &Life) -> u64 {
        self.program.tensors[life.buffer].bytes()
    }

    fn fixed(&self, life: &Life) -> Option<Range<u64>> {
        let Storage::Buffer { address, .. } = self.program.tensors[life.buffer].storage else {
            return None;
        };
        address.map(|address| address..address.saturating_add(self.bytes(life)))
    }

    fn fill(&self, fit: Fit) -> Result<Vec<(TensorId, u64)>, Diagnostic> {
        let fixed = self.lives.iter().filter_map(|life| Some((*life, self.fixed(life)?)));
        let fixed: Vec<_> = fixed.collect();
        let mut live = BTreeMap::<(usize, TensorId), Range<u64>>::new();
        let mut addresses = Vec::new();
        // Symbols never die, so the search for room starts above them.
        let (mut floor, mut fixed_so_far, mut kernel, mut turn) = (0, 0, None, 0);
        for life in self.lives {
            while live.first_key_value().is_some_and(|(key, _)| key.0 < life.first) {
                live.pop_first();
            }
            if let Some(range) = self.fixed(life) {
                self.check_fixed(life, &range, &live)?;
                live.insert((life.last, life.buffer), range);
                fixed_so_far += 1;
                continue;
            }
            let coming = fixed[fixed_so_far..].iter().take_while(|f| f.0.first <= life.last);
            let taken = live.values().chain(coming.map(|fixed| &fixed.1));
            turn += match fit {
                Fit::Staggered(banks) => u64::from(self.bytes(life) >= banks.stride),
                _ => u64::from(kernel.replace(life.kernel) != Some(life.kernel)),
            };
            let address = self.choose(fit, turn, self.bytes(life), self.gaps(floor, taken));
            let address = address.ok_or_else(|| self.too_small(life))?;
            let end = address + self.bytes(life);
            if life.last == usize::MAX {
                floor = floor.max(end);
            } else {
                live.insert((life.last, life.buffer), address..end);
            }
            addresses.push((life.buffer, address));
        }
        Ok(addresses)
    }

    /// What `taken` leaves free above `floor`, in ascending order and each starting aligned.
    fn gaps<'a>(&self, floor: u64, taken: impl Iterator<Item = &'a Range<u64>>) -> Vec<Range<u64>> {
        let mut taken: Vec<_> = taken.filter(|range| !range.is_empty()).cloned().collect();
        taken.sort_unstable_by_key(|range| range.start);
        let (mut gaps, mut from) = (Vec::new(), floor);
        for range in taken.into_iter().chain(std::iter::once(self.size..self.size)) {
            let start = from.min(self.size).next_multiple_of(self.memory.alignment());
            gaps.push(start..range.start.min(self.size));
            from = from.max(range.end);
        }
        gaps
    }

    fn choose(&self, fit: Fit, turn: u64, bytes: u64, gaps: Vec<Range<u64>>) -> Option<u64> {
        if bytes == 0 {
            return Some(0);
        }
        let mut starts = gaps.into_iter().filter_map(|gap| {
            let start = match fit {
                Fit::Alternating if turn.is_multiple_of(2) => {
                    gap.end.checked_sub(bytes)? / self.memory.alignment() * self.memory.alignment()
                }
                Fit::Staggered(banks) if bytes >= banks.stride => banks.start(gap.start, turn),
                _ => gap.start,
            };
            (start >= gap.start && start.checked_add(bytes)? <= gap.end).then_some(start)
        });
        match fit {
            Fit::Alternating if turn.is_multiple_of(2) => starts.next_back(),
            _ => starts.next(),
        }
    }

    fn check_fixed(
        &self,
        life: &Life,
        range: &Range<u64>,
        live: &BTreeMap<(usize, TensorId), Range<u64>>,
    ) -> Result<(), Diagnostic> {
        let Self { program, memory, size, .. } = self;
        let tensor = &program.tensors[life.buffer];
        let clash =
            live.iter().find(|other| other.1.start.max(range.start) < other.1.end.min(range.end));
        let problem = if range.end > *size {
            format!("ends past {memory}: {} > {} bytes", grouped(range.end), grouped(*size))
        } else if !range.start.is_multiple_of(tensor.dtype.alignment()) {
            format!("is at {}, not a multiple of its element's size", range.start)
        } else if let Some((&(_, other), _)) = clash {
            format!("overlaps `{}`, which is still in use", program.tensors[other].name)
        } else {
            return Ok(());
        };
        Err(error_at(format!("`{}` {problem}", tensor.name), program.spans[life.buffer]))
    }

    fn too_small(&self, life: &Life) -> Diagnostic {
        let Self { program, memory, size, .. } = self;
        let together = self.lives.iter().filter(|other| {
            (other.kernel == life.kernel || other.first <= life.first) && other.last >= life.first
        });
        let mut together: Vec<_> = together.map(|life| (self.bytes(life), life.buffer)).collect();
        together.sort_by_key(|buffer| std::cmp::Reverse(buffer.0));
        let padded = together
            .iter()
            .map(|b| b.0.div_ceil(self.memory.alignment()).saturating_mul(self.memory.alignment()));
        let total = padded.fold(0, u64::saturating_add);
        let name = |buffer: TensorId| &program.tensors[buffer].name;
        let list = together.iter().take(LISTED);
        let mut list: Vec<_> =
            list.map(|b| format!("`{}` ({})", name(b.1), grouped(b.0))).collect();
        if together.len() > LISTED {
            list.push(format!("{} more", together.len() - LISTED));
        }
        let (list, needed, has) = (list.join(", "), grouped(total), grouped(*size));
        let message = if total > *size {
            format!("{memory} is too small for {list}: {needed} > {has} bytes")
        } else {
            format!("{memory} has no gap for `{}`, among {list} in {has} bytes", name(life.buffer))
        };
        error_at(message, program.spans[life.buffer])
    }
}

/// As in `2,048`.
fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
