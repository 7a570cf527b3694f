//! Takes what a register, a descriptor or a buffer holds once a line has run, on a chosen trip.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use tensim_isa::instr::{DESCRIPTORS, REGISTERS, Reg, TReg};
use tensim_isa::op::Registers;
use tensim_isa::program::Named;
use tensim_isa::{DType, Descriptor, Machine, Program, Tensor, num};

use crate::exec::Refusal;
use crate::exec::memory::Memories;
use crate::exec::provenance::Provenance;

/// The most bytes in one snapshot. Broadcasting can ask for any number.
const MOST_BYTES: u64 = 1 << 32;

/// Written `WHAT@LINE#TRIP`, as in `t4@47#3`, `acc@kernel.tir:12` or `r1@pc9#last`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    /// A register, a descriptor, or the name of a tensor or a buffer.
    pub what: String,
    place: Place,
    pub trip: Trip,
    written: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Place {
    Line(Option<String>, u32),
    Instruction(usize),
}

/// Which of the times that a line runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trip {
    /// Counted from 0.
    Nth(u64),
    Last,
    All,
}

pub struct Probes<'a> {
    pub probes: &'a [Probe],
    /// For assembly, a number for each instruction, which those of one macro call share. Without
    /// them, lines are taken to be a compiler's.
    pub statements: &'a [usize],
    /// Gets each snapshot; and in the end, for each probe whose trip never came, why not.
    pub on_snapshot: &'a mut dyn FnMut(Result<Snapshot, Refusal>),
}

/// What a probe saw.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// An index into [`Probes::probes`].
    pub probe: usize,
    pub pc: usize,
    pub trip: u64,
    /// The values, and their place unless a register holds them; or why there are none.
    pub seen: Result<(Tensor, Option<Descriptor>), String>,
}

enum Subject {
    Register(Reg),
    Descriptor(TReg),
    /// Several buffers may have one name. The first is the one that was used last.
    Named(Vec<(Named, Descriptor)>),
}

struct Armed {
    subject: Subject,
    /// The instructions that may end the line.
    points: Vec<usize>,
    trips: u64,
    latest: Option<Snapshot>,
}

pub(in crate::exec) struct Prober<'a, 'w> {
    program: &'a Program,
    machine: &'a Machine,
    probes: Probes<'w>,
    armed: Vec<Armed>,
}

impl<'a, 'w> Prober<'a, 'w> {
    pub fn new(
        program: &'a Program,
        machine: &'a Machine,
        probes: Probes<'w>,
    ) -> Result<Self, Refusal> {
        let arm = |probe: &Probe| {
            let points = probe.place.points(program, probes.statements.is_empty());
            let found =
                Subject::of(&probe.what, program).and_then(|subject| Ok((subject, points?)));
            let (subject, points) = found.map_err(|reason| probe.refusal(reason))?;
            Ok(Armed { subject, points, trips: 0, latest: None })
        };
        let armed = probes.probes.iter().map(arm).collect::<Result<_, Refusal>>()?;
        Ok(Self { program, machine, probes, armed })
    }

    /// Looks once the instruction at `pc` has executed, and before the one at `next` does.
    pub fn after(
        &mut self,
        [pc, next]: [usize; 2],
        registers: &impl Registers,
        memories: &mut Memories,
        provenance: &Provenance,
    ) {
        let instr = &self.program.code[pc];
        let statement = |pc| self.probes.statements.get(pc);
        let goes_on = next != pc && statement(pc).is_some() && statement(pc) == statement(next);
        for (index, (armed, probe)) in self.armed.iter_mut().zip(self.probes.probes).enumerate() {
            if let Subject::Named(all) = &mut armed.subject
                && all.len() > 1
            {
                let anchors = instr
                    .tensors()
                    .filter_map(|it| provenance.pointer(pc, instr, it.0.name).anchor);
                let used =
                    anchors.filter_map(|anchor| all.iter().position(|it| it.0 == anchor)).next();
                all.swap(0, used.unwrap_or(0));
            }
            let is_in_mid_line = goes_on && matches!(probe.place, Place::Line(..));
            if is_in_mid_line || armed.points.binary_search(&pc).is_err() {
                continue;
            }
            let trip = armed.trips;
            armed.trips += 1;
            if matches!(probe.trip, Trip::Nth(wanted) if wanted != trip) {
                continue;
            }
            let seen = armed.subject.read(registers, memories, self.machine);
            let snapshot = Snapshot { probe: index, pc, trip, seen };
            match probe.trip {
                Trip::Last => armed.latest = Some(snapshot),
                Trip::Nth(_) | Trip::All => (self.probes.on_snapshot)(Ok(snapshot)),
            }
        }
    }

    /// Hands over the last trips, and names each probe whose trip never came.
    pub fn finish(self) {
        for (Armed { trips, latest, .. }, probe) in self.armed.into_iter().zip(self.probes.probes) {
            let missed = match (trips, probe.trip) {
                (0, _) => Some("that line never ran".into()),
                (_, Trip::Nth(wanted)) if wanted >= trips => {
                    Some(format!("that line has only the trips 0 to {}", trips - 1))
                }
                _ => None,
            };
            let missed = missed.map(|reason| Err(probe.refusal(reason)));
            latest.map(Ok).or(missed).into_iter().for_each(&mut *self.probes.on_snapshot);
        }
    }
}

impl Subject {
    /// A register hides a tensor that is spelled like one, unless that is quoted as in assembly.
    fn of(what: &str, program: &Program) -> Result<Self, String> {
        let number = |letter, count| {
            what.strip_prefix(letter)?
                .parse()
                .ok()
                .filter(|&number: &u8| usize::from(number) < count)
        };
        match (number('r', REGISTERS), number('t', DESCRIPTORS)) {
            (Some(number), _) => Ok(Self::Register(Reg(number))),
            (_, Some(number)) => Ok(Self::Descriptor(TReg(number))),
            _ => {
                let quoted = what.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
                super::called(program, quoted.unwrap_or(what)).map(Self::Named)
            }
        }
    }

    fn read(
        &self,
        registers: &impl Registers,
        memories: &mut Memories,
        machine: &Machine,
    ) -> Result<(Tensor, Option<Descriptor>), String> {
        let place = match self {
            Self::Register(reg) => {
                let dtype = registers.float_type(*reg).unwrap_or(DType::I64);
                let bits = registers.scalar(*reg).map(|value| num::wrap(value, dtype));
                return Ok((
                    Tensor::from_bits(dtype, vec![], bits).expect("a run has values"),
                    None,
                ));
            }
            Self::Descriptor(reg) => registers.descriptor(*reg).ok_or("it is not set")?,
            Self::Named(all) => &all[0].1,
        };
        if place.dtype.bytes_of(&place.shape) > MOST_BYTES {
            return Err(format!("{place} has more than {} GiB of elements", MOST_BYTES >> 30));
        } else if place.check_bounds("", machine).is_err() {
            return Err(format!("{place} does not lie within {}", place.memory));
        }
        let values = memories.copy_out(place).map_err(|cause| cause.to_string())?;
        Ok((num::canonicalize(values), Some(place.clone())))
    }
}

impl Place {
    /// The line's instructions. If it `is_compiled`, only the last tensor operation in each run of
    /// them, since the compiler moves the others ahead of loops.
    fn points(&self, program: &Program, is_compiled: bool) -> Result<Vec<usize>, String> {
        let Program { code, origins, files, .. } = program;
        let (file, line) = match self {
            Self::Instruction(pc) if *pc < code.len() => return Ok(vec![*pc]),
            Self::Instruction(_) => {
                return Err(format!("the program has {} instructions", code.len()));
            }
            Self::Line(file, line) => (file, *line),
        };
        let name = |pc: usize| &files[origins[pc].file as usize];
        let is_in_file = |pc| file.as_ref().is_none_or(|file| Path::new(name(pc)).ends_with(file));
        let here: Vec<_> =
            (0..code.len()).filter(|&pc| origins[pc].line == line && is_in_file(pc)).collect();
        let names: BTreeSet<_> = here.iter().map(|&pc| name(pc)).collect();
        if names.len() > 1 {
            return Err(format!(
                "{} have such a line: write `FILE:{line}`",
                tensim_diag::list(names)
            ));
        }
        let is_operation = |pc: usize| code[pc].row().unit.is_some();
        let has_operations = here.iter().copied().any(is_operation);
        let runs = here.chunk_by(|a, b| a + 1 == *b);
        let last =
            |run: &[usize]| run.iter().copied().rfind(|&pc| is_operation(pc) == has_operations);
        let points = if is_compiled { runs.filter_map(last).collect() } else { here.clone() };
        if points.is_empty() {
            Err("no instruction comes from that line".into())
        } else {
            Ok(points)
        }
    }
}

impl Probe {
    fn refusal(&self, reason: String) -> Refusal {
        Refusal::Probe { probe: self.to_string(), reason }
    }
}

impl FromStr for Probe {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (what, place) = text.rsplit_once('@').ok_or("expected WHAT@LINE, as in `t4@47`")?;
        let (place, trip) = match place.rsplit_once('#') {
            None => (place, Trip::Nth(0)),
            Some((place, "last")) => (place, Trip::Last),
            Some((place, "all")) => (place, Trip::All),
            Some((place, trip)) => {
                let wrong = |_| format!("`{trip}` is not a trip: write a number, `last` or `all`");
                (place, Trip::Nth(trip.parse().map_err(wrong)?))
            }
        };
        let found = match (place.rsplit_once(':'), place.strip_prefix("pc")) {
            (Some((file, line)), _) => {
                line.parse().map(|line| Place::Line(Some(file.into()), line))
            }
            (None, Some(pc)) => pc.parse().map(Place::Instruction),
            (None, None) => place.parse().map(|line| Place::Line(None, line)),
        };
        let place =
            found.map_err(|_| format!("`{place}` is not a line such as `47` or `k.tasm:47`"))?;
        Ok(Self { what: what.into(), place, trip, written: text.into() })
    }
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}
