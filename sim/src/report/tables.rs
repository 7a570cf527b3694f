//! The text report's tables of layers, blocks and kinds.
//!
//! On one screen, a model with many blocks has a row for all of them together, and a row for each
//! place in a block: `layers.*.q_proj ×32`.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::Report;
use super::blocks::family;
use super::format::{bytes, cell, energy, percent, printable, share, shortened, table};
use super::group::{Group, OUTSIDE, roll_up};

/// The rows of a table that fit on the screen.
const COSTLIEST: usize = 10;
const NAME_WIDTH: usize = 36;

/// Which row a layer adds to.
#[derive(PartialEq, Eq, Hash)]
enum Place<'a> {
    /// One of its own.
    Alone(usize),
    /// In a family of blocks: by what follows the block's name in the layer's.
    Named(String, &'a str),
    /// The same, by its position in the block.
    Counted(String, usize),
}

impl Report {
    /// The roll-ups that add something up, and then the layers.
    pub(super) fn tables(&self, is_full: bool) -> Vec<String> {
        let is_folded = !is_full && self.blocks.len() > COSTLIEST + 1;
        let limit = if is_full { usize::MAX } else { COSTLIEST };
        let blocks = if is_folded { self.families() } else { self.blocks.clone() };
        let mut tables = Vec::new();
        for (title, groups) in [("block", &blocks), ("kind", &self.kinds)] {
            let is_telling = groups.len() > 1 || title == "block" && !groups.is_empty();
            if is_telling && groups.len() < self.layers.len() {
                tables.push(self.table(title, groups, limit));
            }
        }
        tables.push(self.table("layer", &self.layer_rows(is_folded), limit));
        tables
    }

    fn families(&self) -> Vec<Group> {
        let mut counts = FxHashMap::<String, u64>::default();
        self.blocks.iter().for_each(|block| *counts.entry(family(&block.name)).or_default() += 1);
        roll_up(&self.layers, &self.machine, |layer| {
            let name = match layer.block.as_deref().map(|block| (block, family(block))) {
                None => OUTSIDE.into(),
                Some((block, family)) => match counts.get(&family) {
                    Some(count @ 2..) => format!("{family} ×{count}"),
                    _ => block.into(),
                },
            };
            (name.clone(), name)
        })
    }

    fn layer_rows(&self, is_folded: bool) -> Vec<Group> {
        let (mut index, mut positions) = (0, FxHashMap::<&str, usize>::default());
        let mut rows = roll_up(&self.layers, &self.machine, |layer| {
            index += 1;
            let Some(block) = layer.block.as_deref().filter(|_| is_folded) else {
                return (Place::Alone(index), layer.name.clone());
            };
            let position = *positions.entry(block).and_modify(|it| *it += 1).or_default();
            match layer.name.trim_start_matches('/').strip_prefix(block) {
                Some(rest) => (Place::Named(family(block), rest), family(block) + rest),
                None => (Place::Counted(family(block), position), layer.name.clone()),
            }
        });
        for row in rows.iter_mut().filter(|row| row.layers > 1) {
            row.name += &format!(" ×{}", row.layers);
        }
        rows
    }

    /// The costliest rows stay in program order.
    fn table(&self, title: &str, groups: &[Group], limit: usize) -> String {
        let mut order: Vec<usize> = (0..groups.len()).collect();
        order.sort_by_key(|&index| Reverse(groups[index].cycles));
        // A row for one other would save nothing.
        let shown = if order.len().saturating_sub(1) > limit { limit } else { order.len() };
        let others = order.split_off(shown);
        order.sort_unstable();

        let head = [title, "cycles", "", "MACs", "utilisation", "DRAM", "energy", "busiest"];
        let mut rows = vec![head.map(String::from).to_vec()];
        rows.extend(order.iter().map(|&index| self.row(&groups[index])));
        if !others.is_empty() {
            let cycles = others.iter().map(|&index| groups[index].cycles).sum();
            let name = format!("{} others (--all-layers)", others.len());
            rows.push(vec![name, cell(cycles), percent(share(cycles, self.cycles))]);
        }
        table(&rows, 0)
    }

    fn row(&self, group: &Group) -> Vec<String> {
        let is_measured = group.macs > 0 && group.cycles > 0;
        vec![
            shortened(&printable(&group.name), NAME_WIDTH),
            cell(group.cycles),
            percent(share(group.cycles, self.cycles)),
            cell(group.macs),
            if is_measured { percent(group.matrix_utilization) } else { cell(0) },
            bytes(group.dram.bytes()),
            energy(group.energy_pj),
            group.busiest().to_string(),
        ]
    }
}
