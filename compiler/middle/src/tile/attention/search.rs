//! Searches an attention's designs for the least estimated time.
//!
//! For each choice of units it tries one size at a time, and shrinks the tile's queries and heads
//! to make each try fit. The cores share whatever tiles that makes, so the search also balances them.

use std::fmt;

use rustc_hash::FxHashMap;
use tensim_isa::Dims;

use super::design::Buffer;
use super::feed::Side;
use super::geometry::Geometry;
use super::kernel::{Binding, Place, kernel};
use super::{Design, Problem};
use crate::array::list;
use crate::tensor::{Program, Storage, Tensor};
use crate::tile::graph::{Form, Mapping};
use crate::tile::schedule::Pins;
use crate::tile::search::{Estimate, Infeasible, replay};
use crate::tile::{Setting, engaged};

/// What a schedule calls the heads, the group, the queries and the keys.
const AXES: [&str; 4] = ["h", "g", "m", "n"];
const HEADS: usize = 0;
const QUERIES: usize = 2;

/// The size of a tile along each of [`AXES`].
type Sizes = [u64; 4];

/// A complete decision on how to run an attention.
#[derive(Clone, Debug)]
pub struct Tiling {
    pub problem: Problem,
    pub design: Design,
    pub buffers: Vec<Buffer>,
    pub estimate: Estimate,
}

impl Tiling {
    /// Each axis's name, its extent, and the size of its tiles.
    pub fn tiles(&self) -> impl Iterator<Item = (&'static str, u64, u64)> {
        let Design { heads, group, queries, keys, .. } = self.design;
        let sized = extents(&self.problem).into_iter().zip([heads, group, queries, keys]);
        AXES.into_iter().zip(sized).map(|(name, (extent, size))| (name, extent, size))
    }
}

/// Its tiles and its buffers, for `--dump`.
impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tiles =
            self.tiles().map(|(name, extent, size)| format!("{name} in 0..{extent} by {size}"));
        writeln!(f, "  attention: {}", list(tiles))?;
        self.buffers.iter().try_for_each(|Buffer { part, dtype, shape, memory }| {
            writeln!(f, "  {}: {dtype}{shape:?} in {memory}", part.name())
        })
    }
}

fn extents(problem: &Problem) -> Sizes {
    [problem.heads(), problem.group(), problem.queries, problem.block()]
}

fn design(mappings: [Mapping; 2], [heads, group, queries, keys]: Sizes, copies: u64) -> Design {
    Design { mappings, heads, group, queries, keys, copies, cores: 1 }
}

/// How many tiles the cores share, with every length at its capacity.
fn tiles(problem: &Problem, design: &Design) -> u64 {
    let [queries, keys] = [problem.queries, problem.keys].map(|len| (len as i64).into());
    let tiles = Geometry { problem, design, queries, keys, core: 0.into() }.all_tiles();
    tiles.constant().expect("the lengths are constants") as u64
}

/// Every core loads keys for itself, so fewer cores are tried for as long as that gains.
pub fn search(problem: &Problem, setting: &Setting, pins: &Pins) -> Result<Tiling, Infeasible> {
    let usable = if problem.is_serial { 1 } else { setting.machine.cores };
    let pinned = pins.attention_cores(setting.machine.cores, usable)?;
    let mut best = search_on(pinned.unwrap_or(usable), problem, setting, pins)?;
    while pinned.is_none() && best.design.cores > 1 {
        match search_on(best.design.cores.div_ceil(2), problem, setting, pins) {
            Ok(fewer) if weigh(&fewer) < weigh(&best) => best = fewer,
            _ => break,
        }
    }
    Ok(best)
}

/// On at most so many `cores`.
fn search_on(
    cores: u64,
    problem: &Problem,
    setting: &Setting,
    pins: &Pins,
) -> Result<Tiling, Infeasible> {
    let mut options = options(problem, setting);
    pins.restrict(&mut options)?;
    let pinned = pins.attention_sizes(AXES, extents(problem))?;
    let mut best: Result<Tiling, Infeasible> = Err(Infeasible::Shape);
    for mappings in pairs(&options) {
        let mut candidates = candidates(problem, mappings);
        for ((sizes, pinned), name) in candidates.iter_mut().zip(pinned).zip(AXES) {
            let Some(size) = pinned else { continue };
            if ["g", "n"].contains(&name) && !sizes.contains(&size) {
                return Err(Pins::unlisted_size(name, size, sizes));
            }
            *sizes = vec![size];
        }
        let to_beat = best.as_ref().map_or(f64::INFINITY, weigh);
        let climb = |copies| Climb {
            problem,
            setting,
            mappings,
            copies,
            cores,
            keeps_cores: pins.has_cores(),
            candidates: &candidates,
            seen: FxHashMap::default(),
        };
        let doubled = setting.pipeline.then(|| climb(2).run(to_beat).ok()).flatten();
        match doubled.map_or_else(|| climb(1).run(to_beat), Ok) {
            Ok(found) if weigh(&found) < to_beat => best = Ok(found),
            Err(why) if best.is_err() => best = Err(why),
            _ => {}
        }
    }
    best
}

/// As for any product, the vector unit is chosen only for a clear gain.
fn weigh(tiling: &Tiling) -> f64 {
    let on_vector = tiling.design.mappings.contains(&Mapping::Vector);
    tiling.estimate.score() * if on_vector { 1.03 } else { 1.0 }
}

/// The mappings that each product may take. It has none if it belongs on a matrix unit whose shapes
/// the kernel cannot keep to: padded rows would add to those of queries that skip the block.
fn options(problem: &Problem, setting: &Setting) -> [Vec<Mapping>; 2] {
    let matrix = &setting.machine.matrix;
    let on_matrix = |form, multiples| Mapping::Matrix { form, multiples };
    let suits = |side: Side| {
        matrix.takes(problem.feed(side).dtype)
            && matrix.implements(problem.arithmetics[side as usize])
    };
    [Side::Keys, Side::Values].map(|side| match (&matrix.shapes[..], setting.pad) {
        _ if !suits(side) => vec![Mapping::Vector],
        ([], false) => vec![on_matrix(Form::Plain, [1; 3])],
        ([], true) => vec![
            on_matrix(Form::Plain, [1; 3]),
            on_matrix(Form::Transposed, [1; 3]),
            Mapping::Vector,
        ],
        (shapes, true) if !problem.has_late_queries => {
            let padded = shapes.iter().map(|it| on_matrix(Form::Plain, [it.m, it.n, it.k]));
            padded.chain([Mapping::Vector]).collect()
        }
        _ => vec![],
    })
}

/// The two products take like mappings where they can, since their shapes are alike.
fn pairs([first, second]: &[Vec<Mapping>; 2]) -> Vec<[Mapping; 2]> {
    let all = first.iter().flat_map(|&a| second.iter().map(move |&b| [a, b]));
    all.filter(|[a, b]| a == b || first != second).collect()
}

/// The sizes worth trying along each axis, in ascending order.
fn candidates(problem: &Problem, mappings: [Mapping; 2]) -> [Vec<u64>; 4] {
    let [heads, group, queries, block] = extents(problem);
    let even = |extent: u64| {
        let counts = std::iter::successors(Some(1u64), move |&n| {
            Some(n + n.div_ceil(4)).filter(|_| n < extent)
        });
        counts.map(move |count| extent.div_ceil(count))
    };
    let powers = |extent: u64| (0..=extent.ilog2()).map(|power| 1 << power).chain([extent]);
    let divisors =
        (1..=group.min(1 << 12)).chain([group]).filter(|size| group.is_multiple_of(*size));
    // Only a block's last chunk may be padded, or end within the terms that a Tensor Core adds at once.
    let terms = problem.arithmetics[1].rule(problem.v.dtype, problem.wide).map_or(1, |it| it.terms);
    let multiple = crate::lcm(design(mappings, [1; 4], 1).multiples()[1], terms as u64);
    let chunks = powers(block).filter(|&size| size == block || size.is_multiple_of(multiple));
    let all: [Vec<_>; 4] = [
        even(heads).collect(),
        divisors.collect(),
        even(queries).chain(powers(queries)).collect(),
        chunks.collect(),
    ];
    all.map(|mut sizes| {
        sizes.sort_unstable();
        sizes.dedup();
        sizes
    })
}

/// An index into the candidates of each axis.
type Point = [usize; 4];

struct Climb<'a> {
    problem: &'a Problem,
    setting: &'a Setting<'a>,
    mappings: [Mapping; 2],
    copies: u64,
    /// The most that may share the tiles.
    cores: u64,
    /// Whether tiles must not grow so few that some of those cores would idle.
    keeps_cores: bool,
    candidates: &'a [Vec<u64>; 4],
    seen: FxHashMap<Point, Estimate>,
}

impl Climb<'_> {
    /// It gives up at its start if that is far slower than `to_beat`.
    fn run(mut self, to_beat: f64) -> Result<Tiling, Infeasible> {
        self.buffers([0; 4])?;
        let last = self.candidates.each_ref().map(|sizes| sizes.len() - 1);
        // The most keys and the largest group that leave room for a query, and then all that fits.
        let mut point = [0, last[1], 0, last[3]];
        while self.buffers(point).is_err() {
            point[if point[3] > 0 { 3 } else { 1 }] -= 1;
        }
        for axis in [QUERIES, HEADS] {
            point[axis] = last[axis];
            point = self.shrunk(point, axis).expect("the least size fits");
        }
        // Cores that share a head would each load its keys, so heads are shared out first.
        for axis in [HEADS, QUERIES] {
            while point[axis] > 0 && tiles(self.problem, &self.design(point)) < self.cores {
                point[axis] -= 1;
            }
        }
        let mut score = self.estimate(point).score();
        while score < 2.0 * to_beat {
            let next = self
                .neighbours(point, last)
                .into_iter()
                .map(|next| (self.estimate(next).score(), next));
            match next.min_by(|a, b| a.0.total_cmp(&b.0)) {
                Some(better) if better.0 < score => (score, point) = better,
                _ => break,
            }
        }
        let (problem, design) = (self.problem.clone(), self.design(point));
        Ok(Tiling {
            problem,
            design,
            buffers: self.buffers(point)?,
            estimate: self.estimate(point),
        })
    }

    /// Points that fit, with one size changed by a little or a lot. Smaller chunks or fewer heads
    /// also make room for more queries.
    fn neighbours(&self, point: Point, last: Point) -> Vec<Point> {
        let mut found = vec![];
        for axis in 0..AXES.len() {
            let at = point[axis];
            for to in [at + 1, at + 3, at.saturating_sub(1), at.saturating_sub(3), at / 2] {
                let mut next = point;
                next[axis] = to.min(last[axis]);
                let other = if axis == QUERIES { HEADS } else { QUERIES };
                found.extend(self.shrunk(next, other));
                if to + 1 == at {
                    next[other] = last[other];
                    found.extend(self.shrunk(next, other));
                }
            }
        }
        if self.keeps_cores {
            found.retain(|&next| self.design(next).cores >= self.design(point).cores);
        }
        found
    }

    /// The point that fits with the least taken from `axis`.
    fn shrunk(&self, point: Point, axis: usize) -> Option<Point> {
        let smaller = (0..=point[axis]).rev().map(|at| {
            let mut next = point;
            next[axis] = at;
            next
        });
        smaller.into_iter().find(|&next| self.buffers(next).is_ok())
    }

    fn design(&self, point: Point) -> Design {
        let sizes = std::array::from_fn(|axis| self.candidates[axis][point[axis]]);
        let alone = design(self.mappings, sizes, self.copies);
        match self.cores {
            1 => alone,
            cores => Design { cores: engaged(tiles(self.problem, &alone), cores), ..alone },
        }
    }

    fn buffers(&self, point: Point) -> Result<Vec<Buffer>, Infeasible> {
        let Setting { machine, room, .. } = self.setting;
        self.design(point).buffers(self.problem, machine, room).map_err(Infeasible::Overflow)
    }

    /// Of a point that fits, with every length at its capacity.
    fn estimate(&mut self, point: Point) -> Estimate {
        if let Some(&known) = self.seen.get(&point) {
            return known;
        }
        let (problem, design, mut program) = (self.problem, self.design(point), Program::default());
        let places = problem.operands().map(|operand| {
            let storage = Storage::Buffer { memory: operand.memory, address: None };
            let (shape, strides): (Dims<_>, Dims<_>) = [(u64::MAX, 1)].into_iter().unzip();
            let tensor =
                Tensor { name: String::new(), dtype: operand.dtype, shape, strides, storage };
            Place(program.tensors.push(tensor), 0.into())
        });
        let [queries, keys] = [problem.queries, problem.keys].map(|len| (len as i64).into());
        // The last core may have fewer tiles, and under a causal mask the first may have lighter ones.
        let (places, core) = (places.collect(), i64::from(design.cores > 2).into());
        let binding = Binding { places, queries, keys, core, name: String::new(), span: None };
        let buffers = self.buffers(point).expect("the point fits");
        program.body = kernel(&mut program, (problem, &design), &buffers, &binding);
        let (period, tiles) = (problem.queries.div_ceil(design.queries), tiles(problem, &design));
        let load = tiles as f64 / tiles.div_ceil(design.cores) as f64;
        let estimate = replay(self.setting.machine, &program, period, design.cores, load);
        *self.seen.entry(point).or_insert(estimate)
    }
}
