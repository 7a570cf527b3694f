//! Copies aside each source that an operation may overwrite.
//!
//! An instruction reads all of its sources before it writes. Threads do both at once, which is the
//! same only where each reads just the element that it will write.

use cranelift_entity::PrimaryMap;
use tensim_isa::instr::{OperandRole, Pattern, TReg};
use tensim_isa::{Instr, row_major};

use super::facts::Facts;
use crate::tensor::{
    Alias, Aliases, Dim, Operation, Program, Stmt, Storage, Tensor, TensorId, Tile,
};

pub fn separate(mut program: Program) -> Program {
    let (mut body, mut tensors) = (std::mem::take(&mut program.body), program.tensors.clone());
    let aliases = Aliases::new(&program, &body, Alias::Merge);
    let facts = Facts(aliases.ranges.clone());
    Separator { aliases, facts, tensors: &mut tensors }.block(&mut body);
    Program { body, tensors, ..program }
}

struct Separator<'a> {
    aliases: Aliases<'a>,
    facts: Facts,
    /// The program's, and then the copies.
    tensors: &'a mut PrimaryMap<TensorId, Tensor>,
}

impl Separator<'_> {
    fn block(&mut self, body: &mut Vec<Stmt>) {
        for mut stmt in std::mem::take(body) {
            stmt.blocks_mut().into_iter().for_each(|block| self.block(block));
            if let Stmt::Op(op) = &mut stmt {
                body.extend(self.operation(op));
            }
            body.push(stmt);
        }
    }

    /// Returns what must come before it.
    fn operation(&mut self, op: &mut Operation) -> Vec<Stmt> {
        // Tiles that differ only in which way one element faces are the same.
        let dims = op.tiles.iter_mut().flat_map(|tile| &mut tile.dims);
        dims.filter(|dim| self.facts.range(&dim.len).high <= 1).for_each(|dim| dim.along = None);
        let (aliases, mut uses) = (&self.aliases, op.uses());
        let (own, dst) = uses.next().expect("it writes a tile");
        let is_plain = own.role == OperandRole::Lane
            && op.uses().all(|it| it.0.pattern == Pattern::Whole)
            && !matches!(op.instr, Instr::Widen { .. });
        let is_at_risk = |tile: &&Tile| {
            !(is_plain && *tile == dst)
                && aliases.may_alias(&aliases.access(dst), &aliases.access(tile))
        };
        let at_risk: Vec<_> = uses.map(|it| it.1).filter(is_at_risk).cloned().collect();
        let (layer, span, mut before) = (op.layer, op.span, vec![]);
        for (_, source) in op.instr.tensors().skip(1) {
            let tile = &mut op.tiles[usize::from(source.0)];
            if !at_risk.contains(tile) {
                continue;
            }
            let (kept, copy, seen) = self.room_for(tile);
            before.push(Stmt::Declare(copy.tensor));
            let instr = Instr::MoveV { dst: TReg(0), src: TReg(1) };
            let tiles = vec![copy, kept];
            before.push(Stmt::Op(Operation { instr, tiles, scalars: vec![], layer, span }));
            *tile = seen;
        }
        before
    }

    /// A tile without the dimensions that it broadcasts; a new buffer's tile of that shape; and that
    /// tile with those dimensions again.
    fn room_for(&mut self, tile: &Tile) -> (Tile, Tile, Tile) {
        let program = self.aliases.program;
        let moves = |dim: &Dim| dim.along.is_some_and(|along| along.1 != 0);
        let without = |tile: &Tile| {
            let once = |dim: &Dim| Dim { len: dim.len.clone().at_most(1), along: None };
            let dims = tile.dims.iter().map(|dim| if moves(dim) { dim.clone() } else { once(dim) });
            Tile { dims: dims.collect(), ..tile.clone() }
        };
        let kept = without(tile);
        let shape = self.facts.capacities(program, &kept).into_iter().map(|len| len as u64);
        let (shape, source) = (shape.collect::<Vec<_>>(), &program.tensors[tile.tensor]);
        let tensor = self.tensors.push(Tensor {
            name: format!("{}_copy", source.name),
            dtype: source.dtype,
            strides: row_major(&shape),
            shape: shape.into_iter().collect(),
            storage: Storage::Buffer { memory: program.memory(tile.tensor), address: None },
        });
        let dims = tile.dims.iter().enumerate();
        let dims = dims
            .map(|(at, dim)| Dim { len: dim.len.clone(), along: moves(dim).then_some((at, 1)) });
        let seen = Tile { tensor, start: vec![0.into(); tile.dims.len()], dims: dims.collect() };
        (kept, without(&seen), seen)
    }
}
