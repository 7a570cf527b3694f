//! The report as one screen of text.

use std::cmp::Reverse;

use super::format::{
    bytes, cell, count, energy, percent, printable, share, shortened, table, time,
};
use super::{Activity, Layer, Report, Stalls};

/// The layers that fit on the screen.
const COSTLIEST: usize = 10;
const NAME_WIDTH: usize = 36;

impl Report {
    /// One screen: of many layers, only the costliest.
    pub fn to_text(&self) -> String {
        self.text(COSTLIEST)
    }

    /// The same with every layer.
    pub fn to_full_text(&self) -> String {
        self.text(usize::MAX)
    }

    fn text(&self, layers: usize) -> String {
        [self.summary(), self.unit_table(), self.layer_table(layers)].join("\n")
    }

    fn summary(&self) -> String {
        let (macs, utilisation) = (count(self.macs), percent(self.matrix_utilization));
        let [executed, written] =
            [self.instructions.executed, self.instructions.r#static].map(count);
        let lines = [
            ("machine", printable(&self.machine_line())),
            ("cycles", self.cycles_line()),
            ("bottleneck", self.verdict.clone()),
            ("MACs", format!("{macs}; matrix utilisation {utilisation}")),
            ("instructions", format!("{executed} executed, {written} static")),
            ("DRAM", self.dram_line()),
            ("peak use", self.scratchpad_line()),
            ("energy", self.energy_line()),
        ];
        lines.iter().map(|(label, line)| format!("{label:<12}  {line}\n")).collect()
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

    /// The costliest layers stay in program order.
    fn layer_table(&self, limit: usize) -> String {
        let mut order: Vec<usize> = (0..self.layers.len()).collect();
        order.sort_by_key(|&index| Reverse(self.layers[index].cycles));
        // A row for one other layer would save nothing.
        let shown = if order.len().saturating_sub(1) > limit { limit } else { order.len() };
        let others = order.split_off(shown);
        order.sort_unstable();

        let head = ["layer", "cycles", "", "MACs", "DRAM", "energy", "busiest"];
        let mut rows = vec![head.map(String::from).to_vec()];
        rows.extend(order.iter().map(|&index| self.layer_row(&self.layers[index])));
        if !others.is_empty() {
            let cycles = others.iter().map(|&index| self.layers[index].cycles).sum();
            let name = format!("{} others (--all-layers)", others.len());
            rows.push(vec![name, cell(cycles), percent(share(cycles, self.cycles))]);
        }
        table(&rows, 0)
    }

    fn layer_row(&self, layer: &Layer) -> Vec<String> {
        vec![
            shortened(&printable(&layer.name), NAME_WIDTH),
            cell(layer.cycles),
            percent(share(layer.cycles, self.cycles)),
            cell(layer.macs),
            bytes(layer.dram.read_bytes.saturating_add(layer.dram.write_bytes)),
            energy(layer.energy_pj),
            layer.busiest().to_string(),
        ]
    }
}
