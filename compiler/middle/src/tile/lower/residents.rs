//! Brings the arrays that stay on chip there, and takes those that are results back to DRAM.

use tensim_isa::instr::TReg;
use tensim_isa::{Instr, Memory};

use super::Lowering;
use crate::array::ArrayId;
use crate::tensor::{Loop, Operation, Stmt, TensorId};
use crate::tile::Layer;
use crate::tile::graph::{DST, immediate};
use crate::tile::resident::Moves;

impl Lowering<'_> {
    /// What gives an array its first values, if it is on chip and has any. `first` is the next layer.
    pub(super) fn move_in(&mut self, id: ArrayId, first: &Layer) -> Option<Stmt> {
        let (to, tensor) = (self.residents[id]?.memory, self.tensor(id));
        let (instr, tensors) = if Moves::of(id, self.fused).is_loaded {
            (
                Instr::LoadV { to, from: Memory::Dram, dst: DST, src: TReg(1) },
                vec![tensor, self.in_dram(id)],
            )
        } else {
            self.fused.exposure.zeroed.contains(id).then_some(())?;
            (
                Instr::Fill { dst: DST, value: immediate(self.source.arrays[id].dtype, 0) },
                vec![tensor],
            )
        };
        Some(self.on_first_core(instr, &tensors, (self.program.layers.len(), first)))
    }

    /// What stores an array, if it is a result on chip. `last` is the latest layer.
    pub(super) fn move_out(&mut self, id: ArrayId, last: &Layer) -> Option<Stmt> {
        let from = self.residents[id].filter(|_| Moves::of(id, self.fused).is_stored)?.memory;
        let instr = Instr::StoreV { to: Memory::Dram, from, dst: DST, src: TReg(1) };
        let tensors = [self.in_dram(id), self.tensor(id)];
        Some(self.on_first_core(instr, &tensors, (self.program.layers.len() - 1, last)))
    }

    fn on_first_core(
        &mut self,
        instr: Instr,
        tensors: &[TensorId],
        (index, layer): (usize, &Layer),
    ) -> Stmt {
        let tiles = tensors.iter().map(|&tensor| self.program.whole(tensor)).collect();
        let span = layer.cluster.principal().origin.span;
        let stmt = Stmt::Op(Operation { instr, tiles, scalars: vec![], layer: index as u32, span });
        if self.program.cores.is_none() {
            return stmt;
        }
        let once = Loop::counting(self.program.vars.push("block".into()), 1.into(), vec![stmt]);
        Stmt::For(Loop { is_parallel: true, ..once })
    }
}
