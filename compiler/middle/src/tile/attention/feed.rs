//! How keys and values get from their arrays into the buffers that the products read.

use tensim_isa::DType;
use tensim_isa::instr::{Source, TReg};

use super::design::Part;
use super::geometry::{self, Run};
use super::kernel::Kernel;
use super::problem::Operand;
use crate::array::conversion::converts;
use crate::array::{self, Func};
use crate::tensor::{Dim, Expr, Stmt, Tile};
use crate::tile::graph::{elementwise, immediate};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Keys,
    Values,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Feed {
    /// The type that the product takes.
    pub dtype: DType,
    /// The length of a key, or of a value.
    pub columns: u64,
    /// What is loaded: the keys or values, and any scales and zero points.
    pub sources: Vec<Operand>,
    /// What is done to them, in order. Without any, the one source is loaded as it is.
    pub stages: Vec<Stage>,
}

/// One element-wise instruction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stage {
    func: Func,
    args: Vec<Arg>,
    pub dtype: DType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Arg {
    Literal(DType, u64),
    Source(usize),
    Stage(usize),
}

impl Feed {
    /// `sources` are the reads of `expr`.
    pub fn new(expr: &array::Expr, sources: Vec<Operand>, columns: u64) -> Self {
        let mut feed = Self { dtype: sources[0].dtype, columns, sources, stages: vec![] };
        let result = feed.flatten(expr, &mut 0);
        Self { dtype: feed.dtype_of(result), ..feed }
    }

    /// Adds the stages of `expr`, and counts its `reads`.
    fn flatten(&mut self, expr: &array::Expr, reads: &mut usize) -> Arg {
        match *expr {
            array::Expr::Literal(dtype, bits) => Arg::Literal(dtype, bits),
            array::Expr::Read(_) => {
                *reads += 1;
                Arg::Source(*reads - 1)
            }
            array::Expr::Apply(func, ref operands) => {
                let args: Vec<_> = operands.iter().map(|it| self.flatten(it, reads)).collect();
                let dtype = func.result(|at| self.dtype_of(args[at]));
                self.stages.push(Stage { func, args, dtype });
                Arg::Stage(self.stages.len() - 1)
            }
        }
    }

    fn dtype_of(&self, arg: Arg) -> DType {
        match arg {
            Arg::Literal(dtype, _) => dtype,
            Arg::Source(at) => self.sources[at].dtype,
            Arg::Stage(at) => self.stages[at].dtype,
        }
    }

    pub fn uses_vector_unit(&self) -> bool {
        self.stages.iter().any(|stage| !converts(stage.func))
    }

    /// The stages whose results have buffers of their own. Only the convert unit is sure to reach
    /// the product's, so a last stage on the vector unit is among them.
    pub fn buffered(&self) -> &[Stage] {
        match &self.stages[..] {
            [others @ .., last] if converts(last.func) => others,
            all => all,
        }
    }
}

impl Operand {
    /// Whether a source differs from head to head, from key to key, and from column to column.
    pub fn varies(&self) -> [bool; 3] {
        let [heads, keys, _, columns] = self.tile_strides();
        [heads, keys, columns].map(|stride| stride != 0)
    }
}

impl Kernel<'_> {
    /// Fills the `turn`th copy of a side's buffer with some `keys` of a tile's heads.
    pub(super) fn feed(
        &self,
        side: Side,
        tile: &geometry::Tile,
        keys: &Run,
        turn: &Expr,
    ) -> Vec<Stmt> {
        let feed = self.problem.feed(side);
        let runs = [tile.heads.clone(), keys.len(), (feed.columns as i64).into()].map(Run::of);
        let array = |source| {
            let mut part = self.array(source, tile, keys, &runs[2]);
            part.dims.remove(2);
            part
        };
        let held = self.boxed(Part::held(side), turn, &runs);
        if feed.stages.is_empty() {
            return vec![self.copy(&held, &array(&feed.sources[0]))];
        }

        let (mut body, mut loaded) = (vec![], vec![]);
        for (at, source) in feed.sources.iter().enumerate() {
            let whole = self.boxed(Part::Stored(side, at), turn, &runs);
            let [mut dst, mut src, mut repeated] = [whole.clone(), array(source), whole];
            for dim in (0..3).filter(|&dim| !source.varies()[dim]) {
                // With no key, there may be no element to read.
                let len = runs[dim].len().at_most(1);
                (dst.dims[dim].len, src.dims[dim].len) = (len.clone(), len);
                repeated.dims[dim] = Dim { len: runs[dim].len(), along: None };
            }
            body.push(self.copy(&dst, &src));
            loaded.push(repeated);
        }
        let buffered = 0..feed.buffered().len();
        let mut results: Vec<_> =
            buffered.map(|at| self.boxed(Part::Staged(side, at), turn, &runs)).collect();
        results.push(held);
        for (stage, dst) in feed.stages.iter().zip(&results) {
            body.push(self.apply(stage, dst, &loaded, &results));
        }
        if let [last, held] = &results[feed.stages.len() - 1..] {
            body.push(self.copy(held, last));
        }
        body
    }

    fn apply(&self, stage: &Stage, dst: &Tile, loaded: &[Tile], results: &[Tile]) -> Stmt {
        let (mut tiles, mut sources) = (vec![dst], vec![]);
        for &arg in &stage.args {
            let tensor = Source::Tensor(TReg(tiles.len() as u8));
            let (source, tile) = match arg {
                Arg::Literal(dtype, bits) => (Source::Scalar(immediate(dtype, bits)), None),
                Arg::Source(at) => (tensor, Some(&loaded[at])),
                Arg::Stage(at) => (tensor, Some(&results[at])),
            };
            sources.push(source);
            tiles.extend(tile);
        }
        self.op(elementwise(stage.func, self.dtype(tiles[1]), &sources), &tiles)
    }
}
