//! The report as one screen of text.

use tensim_isa::Unit;

use super::format::{
    area, bytes, cell, count, energy, percent, power, printable, share, table, time,
};
use super::{Activity, Core, Report, Shared, StallColumns, Stalls};

/// The cores that fit on the screen.
const CORES: usize = 8;

impl Report {
    /// One screen: of many layers, only the costliest.
    pub fn to_text(&self) -> String {
        self.text(false)
    }

    /// The same with every core, block and layer.
    pub fn to_full_text(&self) -> String {
        self.text(true)
    }

    fn text(&self, is_full: bool) -> String {
        let cores = Vec::from_iter(self.core_table(is_full));
        let (layers, what_if) = (self.tables(is_full), Vec::from_iter(self.what_if_table()));
        [vec![self.summary(), self.unit_table()], cores, layers, what_if].concat().join("\n")
    }

    fn summary(&self) -> String {
        let (macs, utilisation) = (count(self.macs), percent(self.matrix_utilization));
        let [executed, written] =
            [self.instructions.executed, self.instructions.r#static].map(count);
        let lines = [
            ("machine", printable(&self.machine_line())),
            ("arguments", printable(&self.arguments_line())),
            ("cycles", self.cycles_line()),
            ("extrapolated", self.extrapolated_line()),
            ("bottleneck", self.verdict.clone()),
            ("MACs", format!("{macs}; matrix utilisation {utilisation}")),
            ("instructions", format!("{executed} executed, {written} static")),
            ("DRAM", self.dram_line()),
            ("shared", self.shared_line()),
            ("peak use", self.scratchpad_line()),
            ("energy", self.energy_line()),
            ("area, power", self.area_line()),
        ];
        let lines = lines.iter().filter(|(_, line)| !line.is_empty());
        lines.map(|(label, line)| format!("{label:<12}  {line}\n")).collect()
    }

    /// Empty if the program has none.
    pub fn arguments_line(&self) -> String {
        Vec::from_iter(self.arguments.iter().map(|(name, value)| format!("{name}={value}")))
            .join(", ")
    }

    /// The machine, and whatever its name does not tell.
    pub fn machine_line(&self) -> String {
        let machine = &self.machine;
        let mut line = format!("{} at {}", machine.name, machine.clock);
        if machine.cores > 1 {
            line += &format!(", {} cores", machine.cores);
        }
        if !self.overrides.is_empty() {
            line += &format!(", with {}", self.overrides.join(", "));
        }
        if machine.dram.is_unlimited() {
            line += "; DRAM bandwidth is unlimited";
        }
        line
    }

    fn cycles_line(&self) -> String {
        let line = format!("{} ({})", count(self.cycles), time(self.seconds));
        if self.lower_bound_cycles == 0 {
            return line;
        }
        let ratio = share(self.cycles, self.lower_bound_cycles);
        let by = self.bounds.largest().1;
        let bound = count(self.lower_bound_cycles);
        format!("{line}, {ratio:.2}× the lower bound of {bound} set by {by}")
    }

    fn extrapolated_line(&self) -> String {
        match self.extrapolated_share {
            0.0 => String::new(),
            share => format!("{} of the cycles, from trips and layers that repeat", percent(share)),
        }
    }

    fn dram_line(&self) -> String {
        let dram = self.dram;
        let line = format!("{} read, {} written", bytes(dram.read_bytes), bytes(dram.write_bytes));
        if dram.minimum_bytes == 0 {
            return line;
        }
        let ratio = share(dram.bytes(), dram.minimum_bytes);
        format!("{line}, {ratio:.2}× the minimum of {}", bytes(dram.minimum_bytes))
    }

    /// Empty if one core has DRAM to itself, and nothing lies between them.
    fn shared_line(&self) -> String {
        let Shared { dram_busy, noc_busy, l2_busy, l2_hit_rate } = self.shared;
        let busy = |cycles| percent(share(cycles, self.cycles));
        let l2 = l2_busy.zip(l2_hit_rate);
        let parts = [
            Some(format!("DRAM busy {}", busy(dram_busy))),
            l2.map(|(cycles, hits)| {
                format!("L2 busy {} with {} hits", busy(cycles), percent(hits))
            }),
            noc_busy.map(|cycles| format!("the busiest link {}", busy(cycles))),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        if parts.len() > 1 || self.machine.cores > 1 { parts.join(", ") } else { String::new() }
    }

    fn scratchpad_line(&self) -> String {
        let uses = self.scratchpads.iter().map(|(memory, used)| {
            format!("{memory} {} of {}", bytes(used.peak_bytes), bytes(used.size_bytes))
        });
        uses.collect::<Vec<_>>().join(", ")
    }

    fn energy_line(&self) -> String {
        let pj = self.energy_pj;
        let parts = [
            ("DRAM", pj.dram),
            ("scratchpads", pj.nbin + pj.sb + pj.nbout),
            ("arithmetic", pj.core + pj.matrix + pj.vector + pj.convert),
            ("leakage", pj.leakage),
        ];
        let shared = [("L2", pj.l2), ("network", pj.noc)].into_iter().filter(|part| part.1 > 0.0);
        let parts = itemised(parts.into_iter().chain(shared), energy);
        format!("{} (an estimate): {parts}", energy(pj.total))
    }

    fn area_line(&self) -> String {
        let mm2 = self.area_parts_mm2;
        let parts = [
            ("DRAM interface", mm2.dram),
            ("scratchpads", mm2.nbin + mm2.sb + mm2.nbout),
            ("arithmetic", mm2.core + mm2.matrix + mm2.vector + mm2.convert),
            ("L2", mm2.l2),
            ("network", mm2.noc),
        ];
        let parts = itemised(parts.into_iter().filter(|part| part.1 > 0.0), area);
        let (total, process, mean) =
            (area(self.area_mm2), self.machine.process, power(self.power_w));
        format!("{total} at {process} ({parts}); {mean} in the mean")
    }

    fn unit_table(&self) -> String {
        let causes = StallColumns::of(self.units.values().chain([&self.core]).map(|it| it.stalls));
        let row = |name: &str, activity: &Activity| {
            let busy =
                [name.into(), cell(activity.busy), percent(share(activity.busy, self.cycles))];
            let stalls = causes.cycles(activity.stalls);
            let rest = [activity.idle, activity.stalled].into_iter().chain(stalls);
            busy.into_iter().chain(rest.map(cell)).collect()
        };
        let title = if self.cores.len() > 1 { "unit (mean)" } else { "unit" };
        let head = [title, "busy", "", "idle", "stalled:"].into_iter().chain(causes.names());
        let mut rows = vec![head.map(String::from).collect()];
        rows.extend(self.units.iter().map(|(unit, activity)| row(unit.name(), activity)));
        rows.push(row("core", &self.core));
        table(&rows, 0)
    }

    /// How busy each core's units were, and what it waited for that cores share. Of many, one screen
    /// has those that waited least and most at barriers.
    fn core_table(&self, is_full: bool) -> Option<String> {
        (self.cores.len() > 1).then_some(())?;
        let mut shown =
            Vec::from_iter((0..self.cores.len()).filter(|&it| self.cores[it].executed > 0));
        let unused = self.cores.len() - shown.len();
        if !is_full && shown.len() > CORES {
            shown.sort_by_key(|&it| self.cores[it].finished - self.cores[it].core.stalls.barrier);
            shown.drain(CORES / 2..shown.len() - CORES / 2);
            shown.sort_unstable();
        }
        let head = ["core", "busy:"].into_iter().chain(Unit::ALL.map(Unit::name));
        let head = head.chain(["waits:", "dram", "l2", "noc", "barrier", "finished"]);
        let mut rows = vec![head.map(String::from).collect::<Vec<_>>()];
        let part = |cycles| if cycles > 0 { percent(share(cycles, self.cycles)) } else { cell(0) };
        for &number in &shown {
            let Core { core, units, finished, .. } = &self.cores[number];
            let stalls = || units.values().chain([core]).map(|it| it.stalls);
            let longest = |of: fn(Stalls) -> u64| stalls().map(of).max().unwrap_or(0);
            let busy = units.values().map(|unit| part(unit.busy));
            let waits = [
                longest(|it| it.dram),
                longest(|it| it.l2),
                longest(|it| it.noc),
                core.stalls.barrier,
            ]
            .map(part)
            .into_iter()
            .chain([cell(*finished)]);
            let cells = [number.to_string(), String::new()].into_iter().chain(busy);
            rows.push(cells.chain([String::new()]).chain(waits).collect());
        }
        let others = self.cores.len() - unused - shown.len();
        let notes = [(others, "others (--all-layers)"), (unused, "not used")].into_iter();
        let notes =
            notes.filter(|note| note.0 > 0).map(|(count, what)| format!("{count} {what}\n"));
        Some(table(&rows, 0) + &String::from_iter(notes))
    }
}

fn itemised<'a>(parts: impl Iterator<Item = (&'a str, f64)>, show: fn(f64) -> String) -> String {
    Vec::from_iter(parts.map(|(name, part)| format!("{name} {}", show(part)))).join(", ")
}
