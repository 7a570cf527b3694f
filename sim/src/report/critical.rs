//! The critical path: from the last instruction to retire, back through what each waited for.
//!
//! Only recent events are kept. At each checkpoint the path is traced from the newest, and settled
//! up to the checkpoint before: that far back, the paths from all instructions in flight have in
//! practice joined. Every cycle of the run is charged exactly once.
//!
//! Between two barriers, the path lies in the core that was last to come to the second.

use rustc_hash::FxHashMap;
use tensim_isa::Unit;

use super::tally::add_times;
use crate::timing::{Blocker, Cause, CoreStall, Event, Execution};

/// The events between checkpoints: of all cores together, and the least of each.
const WINDOW: usize = 1 << 15;
const LEAST_WINDOW: usize = 1 << 10;

/// The cycles of the path, by what spent them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Shares {
    /// Tensor instructions and stalled scalar accesses only.
    pub by_pc: FxHashMap<usize, u64>,
    pub by_unit: [u64; Unit::ALL.len()],
    pub core: u64,
}

impl Shares {
    /// Adds so many `times` those of `other`, whose instructions lie `shift` earlier in the text.
    pub fn add(&mut self, other: &Self, times: u64, shift: usize) {
        for (&pc, &cycles) in &other.by_pc {
            add_times(self.by_pc.entry(pc + shift).or_default(), cycles, times);
        }
        for (sum, &cycles) in self.by_unit.iter_mut().zip(&other.by_unit) {
            add_times(sum, cycles, times);
        }
        add_times(&mut self.core, other.core, times);
    }
}

pub(super) struct CriticalPath {
    cores: Vec<CorePath>,
    /// Up to the last barrier.
    shares: Shares,
}

impl CriticalPath {
    pub fn new(cores: usize) -> Self {
        Self::with_window(cores, (WINDOW / cores).max(LEAST_WINDOW))
    }

    fn with_window(cores: usize, window: usize) -> Self {
        let cores = (0..cores).map(|_| CorePath { window, ..CorePath::default() }).collect();
        Self { cores, shares: Shares::default() }
    }

    pub fn event(&mut self, core: usize, event: &Event) {
        match *event {
            Event::Tensor(execution) => {
                self.cores[core].executions.push(execution);
                self.cores[core].count(execution.issue);
            }
            Event::Core(CoreStall { cause: Cause::Barrier, .. }) => {}
            Event::Core(stall) => {
                self.cores[core].stalls.push(stall);
                self.cores[core].count(stall.start);
            }
            Event::Barrier { arrived, released } => {
                self.follow(core, arrived);
                self.shares.core += released - arrived;
                for path in &mut self.cores {
                    *path =
                        CorePath { window: path.window, settled: released, ..CorePath::default() };
                }
            }
        }
    }

    /// The shares since they were last taken, up to `time`. `core` is the last to come there.
    pub fn take(&mut self, core: usize, time: u64) -> Shares {
        self.follow(core, time);
        std::mem::take(&mut self.shares)
    }

    /// Takes a core's path up to `time` for the run's.
    fn follow(&mut self, core: usize, time: u64) {
        self.cores[core].settle(time, time);
        self.shares.add(&std::mem::take(&mut self.cores[core].shares), 1, 0);
    }
}

/// The path within one core, since the last barrier.
#[derive(Default)]
struct CorePath {
    window: usize,
    /// Both in program order.
    executions: Vec<Execution>,
    stalls: Vec<CoreStall>,
    /// The events since the last checkpoint, and the core's time there.
    fresh: usize,
    checkpoint: u64,
    /// The path is known up to this cycle.
    settled: u64,
    shares: Shares,
}

/// Where a walk along the path stands.
#[derive(Clone, Copy)]
enum At {
    Unit(Execution),
    /// In the scalar core, with only the stalls before this index behind it.
    Core(usize),
}

impl CorePath {
    /// Counts an event, at which the core had come to `core_time`.
    fn count(&mut self, core_time: u64) {
        self.fresh += 1;
        if self.fresh < self.window {
            return;
        }
        let until = std::mem::replace(&mut self.checkpoint, core_time);
        self.fresh = 0;
        let retired = self.executions.iter().map(|execution| execution.retire);
        let now = retired.chain(self.stalls.last().map(|stall| stall.end)).max().unwrap_or(0);
        self.settle(now, until);
        self.executions.retain(|execution| execution.retire > until);
        self.stalls.retain(|stall| stall.end > until);
    }

    /// Walks back from `now`, and charges what lies before `until`.
    fn settle(&mut self, mut now: u64, until: u64) {
        let last = self.executions.iter().rfind(|execution| execution.retire == now);
        let mut at = last.map_or(At::Core(self.stalls.len()), |&last| At::Unit(last));
        while now > self.settled {
            let (since, spender, next) = self.back(at, now);
            let cycles = now.min(until).saturating_sub(since.max(self.settled));
            match at {
                At::Unit(execution) => self.shares.by_unit[execution.unit as usize] += cycles,
                At::Core(_) => self.shares.core += cycles,
            }
            if let Some(pc) = spender.filter(|_| cycles > 0) {
                *self.shares.by_pc.entry(pc).or_default() += cycles;
            }
            (now, at) = (since.min(now), next);
        }
        self.settled = self.settled.max(until);
    }

    /// Since when the path has been `at` this place, at which instruction, and where it was before.
    fn back(&self, at: At, now: u64) -> (u64, Option<usize>, At) {
        match at {
            At::Unit(execution) => {
                let core =
                    At::Core(self.stalls.partition_point(|stall| stall.seq <= execution.seq));
                let since = execution.ready().min(now);
                (since, Some(execution.pc), self.find(execution.blocker, since).unwrap_or(core))
            }
            At::Core(0) => (0, None, at),
            At::Core(stalls) => {
                let (stall, before) = (self.stalls[stalls - 1], At::Core(stalls - 1));
                if stall.end < now {
                    return (stall.end, None, at);
                }
                match self.find(stall.blocker, now) {
                    Some(At::Unit(blocker)) if blocker.retire < now => {
                        (blocker.retire, Some(stall.pc), at)
                    }
                    Some(blocker) => (now, None, blocker),
                    None => (stall.start, Some(stall.pc), before),
                }
            }
        }
    }

    /// The blocker, if it is in the window and was ready before `time`, so that a walk always ends.
    fn find(&self, blocker: Option<Blocker>, time: u64) -> Option<At> {
        let seq = blocker?.seq;
        let index = self.executions.binary_search_by_key(&seq, |execution| execution.seq).ok()?;
        Some(self.executions[index]).filter(|execution| execution.ready() < time).map(At::Unit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn execution(
        seq: u64,
        pc: usize,
        unit: Unit,
        start: u64,
        end: u64,
        after: Option<u64>,
    ) -> Event {
        let blocker = after.map(|seq| Blocker { seq, pc: 0, unit: Unit::Load });
        let issue = start.saturating_sub(20).max(1);
        let (retire, (stalled, traffic)) = (end, Default::default());
        Event::Tensor(Execution {
            seq,
            pc,
            unit,
            issue,
            start,
            end,
            retire,
            stalled,
            blocker,
            traffic,
        })
    }

    #[test]
    fn a_short_window_finds_the_same_path() {
        // A load of 3 cycles and a product of 7 take turns, beside stores that nothing waits for.
        let shares = |window| {
            let mut path = CriticalPath::with_window(1, window);
            for turn in 0..1000 {
                let (seq, start) = (3 * turn, 1 + 10 * turn);
                path.event(0, &execution(seq, 0, Unit::Load, start, start + 3, seq.checked_sub(1)));
                path.event(0, &execution(seq + 1, 1, Unit::Store, start + 3, start + 5, Some(seq)));
                path.event(
                    0,
                    &execution(seq + 2, 2, Unit::Matrix, start + 3, start + 10, Some(seq)),
                );
                assert!(path.cores[0].executions.len() < 3 * window);
            }
            path.take(0, 10_001)
        };
        let whole = Shares {
            by_pc: FxHashMap::from_iter([(0, 3000), (2, 7000)]),
            by_unit: [3000, 0, 7000, 0, 0],
            core: 1,
        };
        assert_eq!(shares(WINDOW), whole);
        assert_eq!(shares(32), whole);
    }

    #[test]
    fn the_path_crosses_the_core_at_a_stall() {
        let mut path = CriticalPath::new(1);
        path.event(0, &execution(0, 0, Unit::Load, 1, 50, None));
        let blocker = Some(Blocker { seq: 0, pc: 0, unit: Unit::Load });
        let stall = CoreStall { seq: 1, pc: 1, start: 1, end: 50, cause: Cause::Data, blocker };
        path.event(0, &Event::Core(stall));
        path.event(0, &execution(5, 2, Unit::Vector, 55, 60, None));
        let expected = Shares {
            by_pc: FxHashMap::from_iter([(0, 49), (2, 5)]),
            by_unit: [49, 0, 0, 5, 0],
            core: 6,
        };
        assert_eq!(path.take(0, 60), expected);
    }

    #[test]
    fn the_path_goes_through_the_core_that_is_last_at_each_barrier() {
        let mut path = CriticalPath::new(2);
        path.event(0, &execution(0, 0, Unit::Load, 1, 20, None));
        path.event(1, &execution(0, 1, Unit::Matrix, 1, 50, None));
        path.event(1, &Event::Barrier { arrived: 50, released: 54 });
        path.event(0, &execution(2, 3, Unit::Store, 55, 90, None));
        path.event(1, &execution(2, 4, Unit::Vector, 55, 60, None));
        let by_pc = FxHashMap::from_iter([(1, 49), (3, 35)]);
        assert_eq!(path.take(0, 90), Shares { by_pc, by_unit: [0, 35, 49, 0, 0], core: 6 });
    }
}
