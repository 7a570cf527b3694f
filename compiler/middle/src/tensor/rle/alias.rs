//! Whether two tiles may share an element: the three levels of Diwan, McKinley and Moss's
//! type-based alias analysis, for tensors.
//!
//! Two symbols or buffers never do, so the levels decide about references and about tiles of one
//! tensor. No answer depends on where in the program the question is asked.

use cranelift_entity::{EntitySet, SecondaryMap};
use tensim_isa::machine::MAX_CORES;

use crate::tensor::range::{Range, Ranges};
use crate::tensor::{Argument, Cores, Dim, Program, Stmt, TensorId, Tile, Var, walk};

tensim_isa::keywords! {
    /// How much is known about which tiles are distinct. Each level adds to the one before.
    #[derive(Default)]
    pub enum Alias {
        /// Tiles of different element types or in different memories are distinct.
        Type = "type",
        /// So are disjoint parts of one array.
        Field = "field",
        /// So are references and arrays that no chain of bindings joins.
        #[default]
        Merge = "merge",
    }
}

/// A tile that an operation reads or writes.
#[derive(Clone)]
pub struct Access {
    /// The symbol, buffer or reference that the operation names.
    named: TensorId,
    /// The same elements, seen through every reference that is bound only once.
    pub tile: Tile,
}

pub struct Aliases<'a> {
    pub program: &'a Program,
    level: Alias,
    /// Every value that each variable takes.
    pub ranges: Ranges,
    /// What each reference stands for, if that never changes.
    fixed: SecondaryMap<TensorId, Option<Tile>>,
    /// Tensors that bindings join have one representative.
    class: SecondaryMap<TensorId, Option<TensorId>>,
    /// The representatives of what any operation writes, in a program for several cores.
    written: EntitySet<TensorId>,
}

impl<'a> Aliases<'a> {
    pub fn new(program: &'a Program, body: &[Stmt], level: Alias) -> Self {
        let (ranges, fixed, class, written) = Default::default();
        let mut aliases = Self { program, level, ranges, fixed, class, written };
        if let Some(Cores { id, count, stated, .. }) = program.cores {
            let most = i128::from(stated.unwrap_or(MAX_CORES));
            aliases.ranges.0[id] = Range { low: 0, high: most - 1 };
            aliases.ranges.0[count] = Range { low: 1, high: most };
        }
        for Argument { var, range } in &program.arguments {
            let (low, high) = (range.start.into(), i128::from(range.end) - 1);
            aliases.ranges.0[*var] = Range { low, high };
        }
        let (mut bindings, mut seen) = (vec![], SecondaryMap::<Var, Option<Range>>::new());
        let mut count = SecondaryMap::<TensorId, usize>::new();
        let mut written = vec![];
        walk(body, &mut |stmt| match stmt {
            Stmt::Op(op) if program.cores.is_some() => {
                written.extend(op.uses().filter(|it| it.0.access.writes()).map(|it| it.1.tensor));
            }
            Stmt::Bind(bind) => bindings.extend(&bind.pairs),
            Stmt::For(repeat) => {
                let range = aliases.ranges.of_loop(repeat);
                let range = seen[repeat.var].map_or(range, |seen| seen.union(range));
                (seen[repeat.var], aliases.ranges.0[repeat.var]) = (Some(range), range);
            }
            _ => {}
        });
        bindings.iter().for_each(|pair| count[pair.0] += 1);
        for (reference, tile) in bindings {
            let [a, b] = [*reference, program.root(tile.tensor).0].map(|id| aliases.class_of(id));
            if a != b {
                aliases.class[a.max(b)] = Some(a.min(b));
            }
            let tile = aliases.resolve(tile);
            if count[*reference] == 1 && !program.is_reference(tile.tensor) {
                aliases.fixed[*reference] = Some(tile);
            }
        }
        // Each tensor points to an earlier one, so one pass leaves every path a step long.
        for tensor in program.tensors.keys() {
            aliases.class[tensor] = aliases.class[tensor].map(|parent| aliases.class_of(parent));
        }
        for tensor in written {
            aliases.written.insert(aliases.class_of(program.root(tensor).0));
        }
        aliases
    }

    /// Whether no core of a program for several ever writes it.
    pub fn is_read_only(&self, access: &Access) -> bool {
        !self.written.contains(self.class_of(access.named))
    }

    fn class_of(&self, tensor: TensorId) -> TensorId {
        std::iter::successors(Some(tensor), |&tensor| self.class[tensor]).last().unwrap_or(tensor)
    }

    fn resolve(&self, tile: &Tile) -> Tile {
        let Some(whole) = &self.fixed[tile.tensor] else { return tile.clone() };
        let mut start = whole.start.clone();
        for (dim, index) in whole.dims.iter().zip(&tile.start) {
            if let Some((along, step)) = dim.along {
                start[along] = start[along].clone() + index.clone() * step;
            }
        }
        let through = |(dim, step): (usize, i64)| {
            whole.dims[dim].along.map(|(along, outer)| (along, outer.wrapping_mul(step)))
        };
        let dim = |dim: &Dim| Dim { len: dim.len.clone(), along: dim.along.and_then(through) };
        Tile { tensor: whole.tensor, start, dims: tile.dims.iter().map(dim).collect() }
    }

    pub fn access(&self, tile: &Tile) -> Access {
        Access { named: self.program.root(tile.tensor).0, tile: self.resolve(tile) }
    }

    /// A variable that both mention must have the same value in both.
    pub fn may_alias(&self, a: &Access, b: &Access) -> bool {
        let program = self.program;
        let kind = |tensor| (program.tensors[tensor].dtype, program.memory(tensor));
        let may_be_one = a.named == b.named
            || ((program.is_reference(a.named) || program.is_reference(b.named))
                && kind(a.named) == kind(b.named)
                && (self.level < Alias::Merge || self.class_of(a.named) == self.class_of(b.named)));
        may_be_one
            && (self.level < Alias::Field || !self.ranges.are_disjoint(program, &a.tile, &b.tile))
    }
}
