//! DRAM and the links, each with a line of slices that it works off a cycle at a time.

use std::collections::VecDeque;

use tensim_isa::Machine;

pub struct Transfer {
    core: usize,
    /// The instruction's place in its program.
    index: usize,
    write: bool,
    /// The bytes of each slice that has yet to pass.
    slices: VecDeque<u64>,
    turns: u64,
    /// Since when its next slice has waited for DRAM, unless it is on its way.
    waits_since: Option<u64>,
    /// In how many lines its present slice stands.
    in_lines: usize,
    /// The cycles that its slices would take alone.
    pub own: u64,
    pub granted: Option<u64>,
    pub passed: Option<u64>,
}

pub struct Shared<'a> {
    machine: &'a Machine,
    pub transfers: Vec<Transfer>,
    /// DRAM's, and then two for each link: a transfer, and the cycles that it has left there.
    lines: Vec<VecDeque<(usize, u64)>>,
}

impl<'a> Shared<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        Self {
            machine,
            transfers: vec![],
            lines: vec![VecDeque::new(); 1 + 2 * machine.cores as usize],
        }
    }

    /// Adds a transfer of `rows` runs of `run` bytes, and returns its index.
    pub fn add(
        &mut self,
        (core, index): (usize, usize),
        [rows, run]: [u64; 2],
        write: bool,
        cycle: u64,
    ) -> usize {
        let size = self.machine.dram.slice.expect("the test sets it").0;
        let cut =
            |len: u64, most: u64| (0..len).step_by(most as usize).map(move |at| most.min(len - at));
        let slices = match size / run {
            0 => (0..rows).flat_map(|_| cut(run, size)).collect(),
            together => cut(rows, together).map(|rows| rows * run).collect(),
        };
        let (turns, in_lines, own, granted, passed) = Default::default();
        let waits_since = Some(cycle);
        self.transfers.push(Transfer {
            core,
            index,
            write,
            slices,
            turns,
            waits_since,
            in_lines,
            own,
            granted,
            passed,
        });
        self.transfers.len() - 1
    }

    pub fn dram_is_idle(&self) -> bool {
        self.lines[0].is_empty()
    }

    /// A slice that has left every line has passed.
    pub fn pass_slices(&mut self, cycle: u64) {
        for it in &mut self.transfers {
            if it.waits_since.is_none() && it.passed.is_none() && it.in_lines == 0 {
                it.slices.pop_front();
                it.turns += 1;
                *if it.slices.is_empty() { &mut it.passed } else { &mut it.waits_since } =
                    Some(cycle);
            }
        }
    }

    /// While DRAM is free, it takes the slice that has waited longest.
    pub fn grant(&mut self, cycle: u64) {
        while self.dram_is_idle() {
            let waiting = self.transfers.iter().zip(0..);
            let keys = waiting
                .filter_map(|(it, id)| Some((it.waits_since?, it.turns, it.core, it.index, id)));
            let Some((.., id)) = keys.min() else { return };
            self.send(id, cycle);
            self.pass_slices(cycle);
        }
    }

    fn send(&mut self, id: usize, cycle: u64) {
        let (machine, it) = (self.machine, &mut self.transfers[id]);
        let (bytes, left) = (it.slices[0], it.slices.iter().sum::<u64>());
        let ratio = machine.dram.bandwidth.map(|bandwidth| bandwidth.ratio(machine.clock));
        let time = |bytes: u64| ratio.map_or(0, |(moved, cycles)| (bytes * cycles).div_ceil(moved));
        let in_dram = time(left) - time(left - bytes);
        let on_link = machine
            .noc
            .as_ref()
            .and_then(|noc| noc.width)
            .map_or(0, |width| bytes.div_ceil(width.0));
        let links = machine.route(it.core as u64).links();
        let links = links.map(|link| (1 + 2 * link as usize + usize::from(it.write), on_link));
        for (line, cycles) in links.chain([(0, in_dram)]).filter(|&(_, cycles)| cycles > 0) {
            self.lines[line].push_back((id, cycles));
            it.in_lines += 1;
        }
        it.own += in_dram.max(on_link);
        (it.waits_since, it.granted) = (None, it.granted.or(Some(cycle)));
    }

    pub fn tick(&mut self) {
        for line in &mut self.lines {
            let Some((id, left)) = line.front_mut() else { continue };
            *left -= 1;
            if *left == 0 {
                self.transfers[*id].in_lines -= 1;
                line.pop_front();
            }
        }
    }
}
