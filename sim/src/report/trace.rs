//! A timeline for Perfetto, in Chrome's JSON, written as the events arrive.
//!
//! A microsecond of the trace is a cycle of the machine, so that times stay whole and exact.
//! Each core is a process, and each of its units a thread.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, BufWriter, Write};
use std::ops::Range;

use serde_json::json;
use tensim_isa::{Machine, Program, Unit};

use super::format::share;
use super::recorder::layer_name;
use crate::timing::{Blocker, Cause, Event, Execution};

/// Where a trace goes, and which part of the run.
pub struct TraceOptions<'a> {
    pub out: &'a mut dyn Write,
    /// Only what overlaps these cycles is written.
    pub window: Range<u64>,
}

const CORE: usize = 0;

fn track(unit: Unit) -> usize {
    1 + unit as usize
}

/// What is remembered of a unit: no more than its queue holds.
#[derive(Default)]
struct Recent {
    /// The `seq` and the start of each instruction that an arrow may yet leave from.
    started: VecDeque<(u64, u64)>,
    /// When the instructions that are now in the queue leave it.
    retiring: VecDeque<u64>,
    /// When the last transfer ended, if the bandwidth counter has yet to fall there.
    transfer_end: Option<u64>,
}

pub(super) struct Trace<'a> {
    program: &'a Program,
    machine: &'a Machine,
    out: BufWriter<&'a mut dyn Write>,
    window: Range<u64>,
    /// The JSON fields that name each instruction, made when it first runs.
    labels: Vec<Option<String>>,
    cores: Vec<[Recent; Unit::ALL.len()]>,
    /// The one whose event is being written.
    core: usize,
    /// Writing stops at the first failure.
    status: io::Result<()>,
}

impl<'a> Trace<'a> {
    pub fn new(
        program: &'a Program,
        machine: &'a Machine,
        cores: usize,
        options: TraceOptions<'a>,
    ) -> Self {
        let mut out = BufWriter::new(options.out);
        let name = |core: usize| {
            let which = if cores > 1 { format!(", core {core}") } else { String::new() };
            let name = json!(format!("{}{which} (1 µs stands for 1 cycle)", machine.name));
            format!(
                r#"{{"ph":"M","pid":{},"name":"process_name","args":{{"name":{name}}}}}"#,
                core + 1
            )
        };
        let status = write!(
            out,
            "{{\"traceEvents\":[\n{}",
            Vec::from_iter((0..cores).map(name)).join(",\n")
        );
        let mut trace = Self {
            program,
            machine,
            out,
            window: options.window,
            labels: vec![None; program.code.len()],
            cores: (0..cores).map(|_| Default::default()).collect(),
            core: 0,
            status,
        };
        for core in 0..cores {
            trace.core = core;
            let units = Unit::ALL.map(|unit| (track(unit), unit.name()));
            for (tid, name) in [(CORE, "core")].into_iter().chain(units) {
                let fields =
                    format_args!(r#""tid":{tid},"name":"thread_name","args":{{"name":"{name}"}}"#);
                trace.record('M', fields);
            }
        }
        trace
    }

    pub fn event(&mut self, core: usize, event: &Event) {
        self.core = core;
        match *event {
            Event::Tensor(ref execution) => self.execution(execution),
            Event::Core(stall) => self.stall(CORE, stall.cause, stall.start..stall.end),
            Event::Barrier { arrived: ts, .. } if self.window.contains(&ts) => {
                let name = "last at the barrier";
                self.record('i', format_args!(r#""tid":{CORE},"ts":{ts},"s":"t","name":"{name}""#));
            }
            Event::Barrier { .. } => {}
        }
    }

    pub fn failed(&self) -> bool {
        self.status.is_err()
    }

    pub fn finish(mut self) -> io::Result<()> {
        for core in 0..self.cores.len() {
            self.core = core;
            for unit in Unit::ALL {
                self.leave_queue(unit, u64::MAX);
                self.end_transfer(unit, u64::MAX);
            }
        }
        self.status?;
        self.out.write_all(b"\n]}\n")?;
        self.out.flush()
    }

    fn execution(&mut self, execution: &Execution) {
        let &Execution { seq, pc, unit, issue, start, end, retire, .. } = execution;
        self.count(execution);
        for (cause, cycles) in execution.stalls() {
            self.stall(track(unit), cause, cycles);
        }
        if !self.shows(&(start..end)) {
            return;
        }
        let label = self.labels[pc].take().unwrap_or_else(|| label(self.program, pc));
        let (tid, dur) = (track(unit), end - start);
        self.record('X', format_args!(
            r#""tid":{tid},"ts":{start},"dur":{dur},"cat":"busy",{label},"issued":{issue},"retired":{retire}}}"#
        ));
        self.labels[pc] = Some(label);
        let id = seq * self.cores.len() as u64 + self.core as u64;
        self.arrow(execution.blocker.filter(|blocker| blocker.unit != unit), id, tid, start);

        let depth = self.machine.pipeline(unit).queue as usize;
        let started = &mut self.recent(unit).started;
        if started.len() > depth {
            started.pop_front();
        }
        started.push_back((seq, start));
    }

    fn stall(&mut self, tid: usize, cause: Cause, cycles: Range<u64>) {
        if self.shows(&cycles) {
            let (ts, dur, name) = (cycles.start, cycles.end - cycles.start, cause.name());
            let fields = format_args!(
                r#""tid":{tid},"ts":{ts},"dur":{dur},"cat":"stall","name":"stall: {name}""#
            );
            self.record('X', fields);
        }
    }

    /// Draws an arrow from `blocker`, if that is in the trace.
    fn arrow(&mut self, blocker: Option<Blocker>, id: u64, tid: usize, ts: u64) {
        let Some(Blocker { seq, unit, .. }) = blocker else { return };
        let started = &self.recent(unit).started;
        let Ok(index) = started.binary_search_by_key(&seq, |&(seq, _)| seq) else { return };
        let ends = [('s', track(unit), started[index].1), ('f', tid, ts)];
        for (phase, tid, ts) in ends {
            self.record(phase, format_args!(r#""tid":{tid},"ts":{ts},"id":{id},"bp":"e","cat":"dependency","name":"waits for""#));
        }
    }

    /// Updates the counters of the queue's length and of DRAM bandwidth.
    fn count(&mut self, execution: &Execution) {
        let &Execution { unit, issue, start, end, retire, .. } = execution;
        self.leave_queue(unit, issue);
        self.recent(unit).retiring.push_back(retire);
        self.queue_length(unit, issue);

        if matches!(unit, Unit::Load | Unit::Store) {
            self.end_transfer(unit, start);
            let bandwidth = share(execution.traffic.bytes, end - start);
            self.counter(unit, "B/cycle", start, format_args!("{bandwidth:.2}"));
            self.recent(unit).transfer_end = Some(end);
        }
    }

    fn leave_queue(&mut self, unit: Unit, now: u64) {
        while let Some(&time) = self.recent(unit).retiring.front().filter(|&&time| time <= now) {
            self.recent(unit).retiring.pop_front();
            self.queue_length(unit, time);
        }
    }

    fn queue_length(&mut self, unit: Unit, time: u64) {
        let length = self.recent(unit).retiring.len();
        self.counter(unit, "queue", time, format_args!("{length}"));
    }

    fn end_transfer(&mut self, unit: Unit, next: u64) {
        if let Some(end) = self.recent(unit).transfer_end.take().filter(|&end| end < next) {
            self.counter(unit, "B/cycle", end, format_args!("0"));
        }
    }

    fn counter(&mut self, unit: Unit, name: &str, ts: u64, value: fmt::Arguments) {
        if self.window.contains(&ts) {
            let fields =
                format_args!(r#""ts":{ts},"name":"{unit} {name}","args":{{"value":{value}}}"#);
            self.record('C', fields);
        }
    }

    fn shows(&self, cycles: &Range<u64>) -> bool {
        cycles.start < self.window.end && self.window.start < cycles.end
    }

    fn recent(&mut self, unit: Unit) -> &mut Recent {
        &mut self.cores[self.core][unit as usize]
    }

    fn record(&mut self, phase: char, fields: fmt::Arguments) {
        if self.status.is_ok() {
            let pid = self.core + 1;
            self.status = write!(self.out, ",\n{{\"ph\":\"{phase}\",\"pid\":{pid},{fields}}}");
        }
    }
}

/// An instruction's `name`, and the start of its `args`.
fn label(program: &Program, pc: usize) -> String {
    let origin = program.origins.get(pc).copied().unwrap_or_default();
    let file = program.files.get(origin.file as usize).map_or("", String::as_str);
    format!(
        r#""name":{},"args":{{"pc":{pc},"file":{},"line":{},"layer":{}"#,
        json!(program.code[pc].mnemonic()),
        json!(file),
        origin.line,
        json!(layer_name(program, origin.layer as usize)),
    )
}
