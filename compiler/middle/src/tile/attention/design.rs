//! What the search chooses for an attention, and the buffers that follow from it.

use tensim_isa::instr::OperandRole;
use tensim_isa::{DType, Machine, Memory, MemorySet, Unit};

use super::Problem;
use super::feed::Side;
use crate::array::KEY_BLOCK;
use crate::tile::Room;
use crate::tile::graph::{Form, Mapping};
use crate::tile::search::Overflow;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Design {
    /// Of the product with the keys, and of that with the values.
    pub mappings: [Mapping; 2],
    pub heads: u64,
    /// Divides the problem's. A tile has a row for each of these heads of each of its queries.
    pub group: u64,
    pub queries: u64,
    /// How many of a block's keys or values are loaded at a time.
    pub keys: u64,
    /// Of each buffer that one unit fills while another uses it: 1 or 2.
    pub copies: u64,
    /// How many share the tiles.
    pub cores: u64,
}

/// What a buffer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Queries,
    Keys,
    Values,
    /// A source of a side's feed, which has yet to be converted.
    Stored(Side, usize),
    /// The result of one of that feed's stages.
    Staged(Side, usize),
    Scores,
    /// The exponentials of the scores, in the type of the values.
    Weights,
    /// Their copy in SB, if a transposed product takes them from there.
    HeldWeights,
    Sums,
    Result,
    /// One number for each row: its largest score so far, and with the current block.
    Top,
    NewTop,
    Decay,
    Total,
    Mask,
    /// A narrow mask, in the type of the scores.
    WideMask,
    /// [`KEY_BLOCK`] times true and then as many times false. Each row that the band ends in reads
    /// its own mask from here, one place further back than the row before.
    Edge,
    /// One element each, from which padding is copied.
    KeyPadding,
    ValuePadding,
}

#[derive(Clone, Debug)]
pub struct Buffer {
    pub part: Part,
    pub dtype: DType,
    /// Copies first. Then heads, rows and columns, but a mask has queries and the group apart.
    pub shape: Vec<u64>,
    pub memory: Memory,
}

impl Design {
    /// What the rows, the keys, the depth and the width of its products are padded to.
    pub fn multiples(&self) -> [u64; 4] {
        let [[m, n, depth], [rows, width, k]] = self.mappings.map(Mapping::multiples);
        [crate::lcm(m, rows), crate::lcm(n, k), depth, width]
    }

    pub fn pads(&self) -> bool {
        self.multiples() != [1; 4]
    }

    /// Its buffers, each in the memory within reach that has most room left.
    pub fn buffers(
        &self,
        problem: &Problem,
        machine: &Machine,
        room: &Room,
    ) -> Result<Vec<Buffer>, Overflow> {
        let mut wanted = self.wanted(problem, machine);
        wanted.sort_by_key(|(buffer, places)| (places.count(), std::cmp::Reverse(buffer.bytes())));
        let mut used = Room::default();
        for (buffer, places) in &mut wanted {
            let left = |&at: &Memory| room[at as usize].saturating_sub(used[at as usize]);
            buffer.memory = places.iter().max_by_key(left).expect("each unit reaches some memory");
            let used = &mut used[buffer.memory as usize];
            *used = used.saturating_add(buffer.bytes().next_multiple_of(buffer.memory.alignment()));
        }
        match Memory::SCRATCHPADS.into_iter().find(|&at| used[at as usize] > room[at as usize]) {
            Some(memory) => {
                Err(Overflow { memory, bytes: used[memory as usize], room: room[memory as usize] })
            }
            None => Ok(wanted.into_iter().map(|(buffer, _)| buffer).collect()),
        }
    }

    /// Each buffer, and where it may lie.
    fn wanted(&self, problem: &Problem, machine: &Machine) -> Vec<(Buffer, MemorySet)> {
        let &Self { heads, copies, .. } = self;
        let [m, n, depth, width] = self.multiples();
        // Padded rows start at any query, so they may reach further than the tile's.
        let slack = if problem.band.hides_none() { 0 } else { m - 1 };
        let rows = (self.queries * self.group + slack).next_multiple_of(m);
        let [chunk, block] = [self.keys, problem.block()].map(|keys| keys.next_multiple_of(n));
        let (depth, width) =
            (problem.k.columns.next_multiple_of(depth), problem.v.columns.next_multiple_of(width));

        let [[queries, keys, scores], [weights, values, sums]] = self.mappings.map(|mapping| {
            let unit = if mapping == Mapping::Vector { Unit::Vector } else { Unit::Matrix };
            let mut roles = [OperandRole::Left, OperandRole::Right, OperandRole::Sum];
            if mapping.is(Form::Transposed) {
                roles.swap(0, 1);
            }
            roles.map(|role| machine.reach(unit, role))
        });
        let lanes = machine.reach(Unit::Vector, OperandRole::Lane);
        let (wide, column) = (problem.wide, |copies| vec![copies, heads, rows, 1]);
        let within_lanes = weights.meet(lanes);
        let mut all = vec![
            (Part::Queries, problem.q.dtype, vec![copies, heads, rows, depth], queries),
            (Part::Keys, problem.k.dtype, vec![copies, heads, chunk, depth], keys),
            (Part::Values, problem.v.dtype, vec![copies, heads, chunk, width], values),
            (Part::Scores, wide, vec![copies, heads, rows, block], scores),
            (
                Part::Weights,
                problem.v.dtype,
                vec![1, heads, rows, block],
                within_lanes.unwrap_or(lanes),
            ),
            (Part::Sums, wide, vec![1, heads, rows, width], sums),
            (Part::Result, problem.result.dtype, vec![1, heads, rows, width], lanes),
            (Part::Top, wide, column(1), lanes),
            (Part::NewTop, wide, column(1), lanes),
            (Part::Decay, wide, column(1), lanes),
            // One tile's totals are still needed when the next has begun.
            (Part::Total, wide, column(2), lanes),
        ];
        for side in [Side::Keys, Side::Values] {
            let feed = problem.feed(side);
            let unit = if feed.uses_vector_unit() { Unit::Vector } else { Unit::Convert };
            let places = machine.reach(unit, OperandRole::Lane);
            let shape = |varies: [bool; 3]| {
                let lens = [heads, self.keys, feed.columns].into_iter().zip(varies);
                let lens = lens.map(|(len, varies)| if varies { len } else { 1 });
                [copies].into_iter().chain(lens).collect()
            };
            for (at, source) in feed.sources.iter().enumerate().filter(|_| !feed.stages.is_empty())
            {
                all.push((Part::Stored(side, at), source.dtype, shape(source.varies()), places));
            }
            for (at, stage) in feed.buffered().iter().enumerate() {
                all.push((Part::Staged(side, at), stage.dtype, shape([true; 3]), places));
            }
        }
        if within_lanes.is_none() {
            all.push((Part::HeldWeights, problem.v.dtype, vec![1, heads, rows, block], weights));
        }
        if let Some(mask) = &problem.mask {
            let lens = [heads, self.queries, self.group, problem.block()].into_iter();
            let lens = lens.zip(mask.tile_strides()).map(|(len, by)| if by == 0 { 1 } else { len });
            let shape = |copies| [copies].into_iter().chain(lens.clone()).collect();
            all.push((Part::Mask, mask.dtype, shape(copies), lanes));
            if ![DType::Bool, wide].contains(&mask.dtype) {
                all.push((Part::WideMask, wide, shape(1), lanes));
            }
        }
        if !problem.band.hides_none() {
            all.push((Part::Edge, DType::Bool, vec![2 * KEY_BLOCK], lanes));
        }
        if self.pads() {
            all.push((Part::KeyPadding, problem.k.dtype, vec![1], lanes));
            all.push((Part::ValuePadding, problem.v.dtype, vec![1], lanes));
        }
        let buffer = |part, dtype, shape| Buffer { part, dtype, shape, memory: Memory::NBin };
        all.into_iter()
            .map(|(part, dtype, shape, places)| (buffer(part, dtype, shape), places))
            .collect()
    }
}

impl Buffer {
    fn bytes(&self) -> u64 {
        let elements = self.shape.iter().copied().fold(1, u64::saturating_mul);
        self.dtype.bytes_for(elements).min(1 << 62)
    }
}

impl Part {
    /// What a side's product reads.
    pub fn held(side: Side) -> Self {
        match side {
            Side::Keys => Self::Keys,
            Side::Values => Self::Values,
        }
    }

    /// What its buffer is called.
    pub fn name(self) -> String {
        let numbered = |stem, side, at: usize| match at {
            0 => format!("{stem}_{}", Self::held(side).name()),
            _ => format!("{stem}_{}_{at}", Self::held(side).name()),
        };
        let name = match self {
            Self::Queries => "queries",
            Self::Keys => "keys",
            Self::Values => "values",
            Self::Stored(side, at) => return numbered("stored", side, at),
            Self::Staged(side, at) => return numbered("staged", side, at),
            Self::Scores => "scores",
            Self::Weights => "weights",
            Self::HeldWeights => "held_weights",
            Self::Sums => "sums",
            Self::Result => "result",
            Self::Top => "top",
            Self::NewTop => "new_top",
            Self::Decay => "decay",
            Self::Total => "total",
            Self::Mask => "mask",
            Self::WideMask => "wide_mask",
            Self::Edge => "edge",
            Self::KeyPadding => "key_padding",
            Self::ValuePadding => "value_padding",
        };
        name.into()
    }
}
