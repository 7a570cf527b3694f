//! The sizes that an axis is worth cutting into: blocks for cores, and tiles within a block.

use cranelift_entity::EntityRef;
use tensim_isa::Dims;

use crate::lcm;
use crate::tile::Setting;
use crate::tile::graph::{Axes, AxisId, Routed};
use crate::tile::plan::{KernelPlan, Rule};

/// Rows this long are best cut at a burst's edge, which this many elements make likely.
const LONG_ROW: u64 = 512;
const BURST: u64 = 16;

/// What a plan asks of the tiles along one axis.
#[derive(Clone)]
pub struct Grain {
    extent: u64,
    shortest: u64,
    /// Fills the matrix unit.
    multiple: u64,
    /// The rules that every size must keep, each with its number.
    hard: Vec<(Rule, u64)>,
    /// Whether each tile needs the one before.
    pub is_carried: bool,
}

impl Grain {
    /// It goes by the plan that cuts only `axis`.
    pub fn of(routed: &Routed, axes: &Axes, axis: AxisId, setting: &Setting) -> Self {
        let mut sizes = axes.extents();
        let extent = std::mem::replace(&mut sizes[axis], 1);
        let split = axes.split(&sizes, &Dims::from_iter(axes.domain()));
        let rules = (extent > 1).then(|| KernelPlan::rules(routed, axes, &split, setting));
        let Some(rules) = rules.flatten() else {
            return Self { extent, shortest: extent, multiple: 1, hard: vec![], is_carried: false };
        };
        let (mut multiple, mut hard, mut is_carried) = (1, vec![], false);
        for rule in rules {
            match rule {
                Rule::Carried(of) if of == axis => is_carried = true,
                Rule::Prefer(of, size) if of == axis => multiple = multiple.max(size),
                Rule::Groups(of, size) | Rule::Blocks(of, size) | Rule::Multiple(of, size)
                    if of == axis =>
                {
                    hard.push((rule, size))
                }
                _ => {}
            }
        }
        for &(rule, size) in &hard {
            multiple =
                if let Rule::Groups(..) = rule { multiple.max(size) } else { lcm(multiple, size) };
        }
        let shortest = routed.graph.shortest_tile(axis.index());
        Self { extent, shortest, multiple, hard, is_carried }
    }

    /// The same, where a schedule has pinned the tiles to `size`.
    pub fn pinned(self, size: u64) -> Self {
        Self { multiple: size, hard: vec![], ..self }
    }

    /// The least of it that is worth giving a core.
    fn unit(&self) -> u64 {
        let rules = self.hard.iter();
        let unit = rules.fold(self.multiple, |unit, &(rule, size)| match rule.allows(unit) {
            true => unit,
            false => lcm(unit, size),
        });
        if self.shortest == self.extent { self.extent } else { unit }
    }

    /// The most cores that are worth giving it.
    pub fn units(&self) -> u64 {
        self.extent.div_ceil(self.unit())
    }

    /// The length of the longest block, if `cores` share it. Only a schedule asks for more cores
    /// than there are units, and the matrix unit is then left part empty.
    pub fn block(&self, cores: u64) -> u64 {
        let even = self.extent.div_ceil(cores);
        let unit = if cores > self.units() { 1 } else { self.unit() };
        let block = even.next_multiple_of(if unit == 1 && even >= LONG_ROW { BURST } else { unit });
        let allowed = (block..self.extent).step_by(unit as usize).find(|&size| self.allows(size));
        allowed.unwrap_or(self.extent)
    }

    fn allows(&self, size: u64) -> bool {
        size == self.extent || self.hard.iter().all(|(rule, _)| rule.allows(size))
    }

    /// Sizes that cut a block into nearly equal tiles, in multiples that fill the matrix unit. They
    /// ascend.
    pub fn sizes(&self, cores: u64) -> Vec<u64> {
        let Self { multiple, ref hard, .. } = *self;
        let block = self.block(cores);
        if self.shortest >= block {
            return vec![self.shortest];
        }
        let grain = if multiple == 1 && block >= LONG_ROW { BURST } else { multiple };
        let counts =
            std::iter::successors(Some(1u64), |&n| Some(n + n.div_ceil(6)).filter(|_| n < block));
        let mut sizes: Vec<_> = counts.map(|count| block.div_ceil(count)).collect();
        sizes.extend((0..=block.ilog2()).map(|power| 1 << power));
        for size in &mut sizes {
            if *size * 2 > grain {
                *size = size.next_multiple_of(grain).min(block);
            }
        }
        // The least that the rules allow may be all that fits.
        let least = |exact: bool| {
            let sizes =
                hard.iter().filter(|it| exact || matches!(it.0, Rule::Multiple(..))).map(|it| it.1);
            sizes.reduce(lcm).map(|size| size.min(block))
        };
        if hard.iter().any(|it| !matches!(it.0, Rule::Groups(..))) {
            sizes.extend([least(false), least(true)].into_iter().flatten());
        }
        sizes.retain(|&size| self.allows(size) && size >= self.shortest);
        sizes.sort_unstable();
        sizes.dedup();
        sizes
    }
}
