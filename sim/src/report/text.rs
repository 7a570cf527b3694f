//! The report as one screen of text.

use super::format::{bytes, cell, count, energy, percent, printable, share, table, time};
use super::{Activity, Report, Stalls};

impl Report {
    /// One screen: of many layers, only the costliest.
    pub fn to_text(&self) -> String {
        self.text(false)
    }

    /// The same with every block and every layer.
    pub fn to_full_text(&self) -> String {
        self.text(true)
    }

    fn text(&self, is_full: bool) -> String {
        [vec![self.summary(), self.unit_table()], self.tables(is_full)].concat().join("\n")
    }

    fn summary(&self) -> String {
        let (macs, utilisation) = (count(self.macs), percent(self.matrix_utilization));
        let [executed, written] =
            [self.instructions.executed, self.instructions.r#static].map(count);
        let lines = [
            ("machine", printable(&self.machine_line())),
            ("arguments", printable(&self.arguments_line())),
            ("cycles", self.cycles_line()),
            ("bottleneck", self.verdict.clone()),
            ("MACs", format!("{macs}; matrix utilisation {utilisation}")),
            ("instructions", format!("{executed} executed, {written} static")),
            ("DRAM", self.dram_line()),
            ("peak use", self.scratchpad_line()),
            ("energy", self.energy_line()),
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
        let by = if self.bounds.compute >= self.bounds.dram { "MACs" } else { "DRAM" };
        let bound = count(self.lower_bound_cycles);
        format!("{line}, {ratio:.2}× the lower bound of {bound} set by {by}")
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
        ];
        let parts = parts.map(|(name, part)| format!("{name} {}", energy(part)));
        format!("{} (an estimate): {}", energy(pj.total), parts.join(", "))
    }

    fn unit_table(&self) -> String {
        let row = |name: &str, activity: &Activity| {
            let busy =
                [name.into(), cell(activity.busy), percent(share(activity.busy, self.cycles))];
            let rest =
                [activity.idle, activity.stalled].into_iter().chain(activity.stalls.by_cause());
            busy.into_iter().chain(rest.map(cell)).collect()
        };
        let head = ["unit", "busy", "", "idle", "stalled:"].into_iter().chain(Stalls::CAUSES);
        let mut rows = vec![head.map(String::from).collect()];
        rows.extend(self.units.iter().map(|(unit, activity)| row(unit.name(), activity)));
        rows.push(row("core", &self.core));
        table(&rows, 0)
    }
}
