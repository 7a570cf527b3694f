//! An attention as the kernel sees it. It names no array, so the blocks of a model are searched once.

use std::ops::Range;

use tensim_isa::{Arithmetic, DType, Memory};

use super::cluster::Gathered;
use super::feed::{Feed, Side};
use crate::array::{Attention, Band, KEY_BLOCK, Program, View};
use crate::tile::Residents;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    /// The last is the *group*, whose heads share keys and values. Before it come the *heads*, of
    /// which a tile may hold several. Any others are taken one index at a time.
    pub batch: Vec<u64>,
    /// Where a run sets these two, they are the capacities.
    pub queries: u64,
    pub keys: u64,
    pub q: Operand,
    pub k: Feed,
    pub v: Feed,
    pub mask: Option<Operand>,
    pub result: Operand,
    pub wide: DType,
    pub scale: u64,
    pub softcap: Option<u64>,
    /// Where each query's largest score starts.
    pub least: u64,
    pub band: Band,
    /// Of the product with the keys, and of that with the values.
    pub arithmetics: [Arithmetic; 2],
    /// Whether some query may skip the first block that another in its tile takes.
    pub has_late_queries: bool,
    /// Whether one core must run it: an operand is on chip, or lies in the result's array.
    pub is_serial: bool,
}

/// A view that the kernel loads or stores.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    /// Its place among [`Gathered::views`].
    pub place: usize,
    pub dtype: DType,
    pub memory: Memory,
    /// Along the batch, then along its rows and its columns.
    pub strides: Vec<i64>,
}

/// A dimension of the batch, and its stride in each view.
type BatchDim = (u64, Vec<i64>);

impl Problem {
    pub fn new(gathered: &Gathered, program: &Program, residents: &Residents) -> Self {
        let Gathered { attention, feeds, .. } = gathered;
        let &&Attention { ref q, ref k, ref v, wide, scale, softcap, band, .. } = attention;
        let (views, rows) = (Vec::from_iter(gathered.views()), attention.batch_rank());
        let keys = 1..1 + feeds[0].reads().len();
        let values = keys.end..keys.end + feeds[1].reads().len();
        let batch = batch(&views, keys.start..values.end, rows);
        let operand = |place: usize| {
            let (view, strides) = (views[place], batch.iter().map(|dim| dim.1[place]));
            Operand {
                place,
                dtype: program.arrays[view.array].dtype,
                memory: residents[view.array].map_or(Memory::Dram, |home| home.memory),
                strides: strides.chain(view.strides[rows..].iter().copied()).collect(),
            }
        };
        let spare = k.extent(rows).plus(&q.extent(rows), -1).expect("lengths are below 2^48");
        let first_position = spare.least(&program.arguments);
        let misses_first_key = |after| first_position + i128::from(after) < 0;
        let reads_result = |view: &&View| view.array == gathered.statement.dst.array;
        Self {
            batch: batch.iter().map(|dim| dim.0).collect(),
            queries: q.shape[rows],
            keys: k.shape[rows],
            q: operand(0),
            mask: attention.mask.as_ref().map(|_| operand(values.end)),
            k: Feed::new(&feeds[0], keys.map(operand).collect(), k.shape[rows + 1]),
            v: Feed::new(&feeds[1], values.map(operand).collect(), v.shape[rows + 1]),
            result: operand(views.len() - 1),
            wide,
            scale,
            softcap,
            least: attention.least(),
            band,
            arithmetics: [k, v]
                .map(|it| attention.arithmetic.on(program.arrays[it.array].dtype, wide)),
            has_late_queries: band.before.is_some() || band.after.is_some_and(misses_first_key),
            is_serial: views.iter().any(|view| residents[view.array].is_some())
                || views[..views.len() - 1].iter().any(reads_result),
        }
    }

    pub fn feed(&self, side: Side) -> &Feed {
        match side {
            Side::Keys => &self.k,
            Side::Values => &self.v,
        }
    }

    /// In the order of their places.
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        let fed = self.k.sources.iter().chain(&self.v.sources);
        [&self.q].into_iter().chain(fed).chain(&self.mask).chain([&self.result])
    }

    pub fn heads(&self) -> u64 {
        self.batch[self.batch.len() - 2]
    }

    pub fn group(&self) -> u64 {
        self.batch[self.batch.len() - 1]
    }

    /// The most keys in a block.
    pub fn block(&self) -> u64 {
        self.keys.min(KEY_BLOCK)
    }
}

impl Operand {
    /// Its strides along the heads, the queries, the group and its columns, as tiles have them.
    pub fn tile_strides(&self) -> [i64; 4] {
        let [.., heads, group, rows, columns] = self.strides[..] else {
            unreachable!("a batch has heads and a group")
        };
        [heads, rows, group, columns]
    }
}

/// The fewest dimensions that walk the batch, with the heads and the group last. The views at
/// `fed` make the keys and values.
fn batch(views: &[&View], fed: Range<usize>, rank: usize) -> Vec<BatchDim> {
    let mut dims: Vec<BatchDim> = vec![];
    for dim in (0..rank).filter(|&dim| views[0].shape[dim] > 1) {
        let len = views[0].shape[dim];
        let strides: Vec<i64> = views.iter().map(|view| view.strides[dim]).collect();
        match dims.last_mut() {
            Some(outer) if outer.1.iter().zip(&strides).all(|(a, b)| *a == b * len as i64) => {
                *outer = (outer.0 * len, strides);
            }
            _ => dims.push((len, strides)),
        }
    }
    let mut longest = |suits: &dyn Fn(&BatchDim) -> bool| {
        let at = (0..dims.len()).filter(|&at| suits(&dims[at])).max_by_key(|&at| dims[at].0);
        at.map_or_else(|| (1, views.iter().map(|_| 0).collect()), |at| dims.remove(at))
    };
    let group = longest(&|(_, strides)| strides[fed.clone()].iter().all(|&stride| stride == 0));
    let heads = longest(&|_| true);
    dims.extend([heads, group]);
    dims
}
