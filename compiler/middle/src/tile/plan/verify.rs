//! Checks what the lowering takes for granted of a sized plan. The shapes and types of its
//! instructions are for the tensor IR's verifier.

use cranelift_entity::{EntityRef, EntitySet};
use tensim_isa::{Machine, Memory};

use super::{Entry, Holder, SizedPlan, SlotId, Step};
use crate::tile::Room;

impl SizedPlan<'_> {
    pub fn verify(&self, machine: &Machine, room: &Room) -> Result<(), String> {
        let misfit = |(axis, size): &(_, &u64)| !(1..=self.axes[*axis].extent).contains(size);
        if let Some((axis, size)) = self.sizes.iter().find(misfit) {
            return Err(format!("tiles along `{}` are {size} long", self.axes[axis].name));
        }
        if self.spread.cores() > machine.cores {
            return Err(format!("it takes {} cores", self.spread.cores()));
        }
        for (axis, _) in self.spread.iter() {
            let is_free = !self.axes.is_summed(axis) && self.graph.is_independent(axis.index());
            if !is_free || self.plan.carries(axis) {
                return Err(format!("cores would race along `{}`", self.axes[axis].name));
            }
        }
        for memory in Memory::ALL {
            let held = self.buffers.values().filter(|buffer| buffer.memory == memory);
            if held.map(|buffer| buffer.copies * buffer.bytes).sum::<u64>() > room[memory as usize]
            {
                return Err(format!("the buffers overflow {memory}"));
            }
        }
        self.verify_body(machine, self.plan.body(None), &mut EntitySet::new())
    }

    fn verify_body(
        &self,
        machine: &Machine,
        entries: &[Entry],
        filled: &mut EntitySet<SlotId>,
    ) -> Result<(), String> {
        entries.iter().try_for_each(|&entry| match entry {
            Entry::Loop(id) => self.verify_body(machine, self.plan.body(Some(id)), filled),
            Entry::Step(id) => {
                let step = &self.plan.steps[id];
                let checked = self.verify_step(machine, step, filled);
                checked.map_err(|fault| format!("in `{}` for {}, {fault}", step.instr, step.node))
            }
        })
    }

    fn verify_step(
        &self,
        machine: &Machine,
        step: &Step,
        filled: &mut EntitySet<SlotId>,
    ) -> Result<(), String> {
        let mut written = None;
        for (signature, tensor) in step.instr.tensors() {
            let (name, operand) = (signature.name, &step.operands[usize::from(tensor.0)]);
            let mut loops = operand.start.iter().filter_map(|&span| self.plan.spans.scope(span));
            if !machine.reach(step.unit, signature.role).contains(self.memory(operand.holder)) {
                return Err(format!("`{name}` is out of the {} unit's reach", step.unit));
            } else if !loops.all(|id| self.plan.enclosing(step.scope).any(|open| open == id)) {
                return Err(format!("`{name}` moves with a loop that is not open"));
            } else if let Holder::Slot(slot) = operand.holder {
                let reads = signature.access.reads() || step.instr.accumulates();
                if reads && !filled.contains(slot) {
                    return Err(format!("`{name}` reads {slot} before anything fills it"));
                }
                written = written.or(signature.access.writes().then_some(slot));
            }
        }
        filled.extend(written);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tensim_isa::{DType, UnaryOp};

    use super::*;
    use crate::array::{Builder, Role};
    use crate::fusion::Fused;
    use crate::tile::search::Tiling;
    use crate::tile::{Kernel, Tiler};

    #[test]
    fn each_broken_promise_is_named() {
        let (mut builder, machine) = (Builder::default(), Machine::default());
        let input = Role::Input { below: None };
        let a = builder.declare("a", DType::F32, &[512, 512], input).unwrap();
        let y = builder.declare("y", DType::F32, &[512, 512], Role::Output).unwrap();
        let negated = builder.unary(UnaryOp::Neg, a).unwrap();
        builder.assign(&y, negated).unwrap();
        let program = builder.finish();
        let fused = Fused::new(program, true);
        let tiled = Tiler::new(&machine, &Default::default()).tile(fused).unwrap();
        let layer = &tiled.layers[0];
        let Kernel::Nest(found) = &layer.kernel else { panic!("a map is a nest") };
        let fault = |spoil: fn(&mut Tiling)| {
            let mut tiling = Tiling::clone(found);
            spoil(&mut tiling);
            tiling.sized().verify(&machine, &layer.room).unwrap_err()
        };
        assert!(fault(|it| it.sizes.values_mut().for_each(|size| *size = 0)).contains("0 long"));
        let swell: fn(&mut Tiling) = |it| it.buffers.values_mut().for_each(|it| it.copies = 99);
        assert!(fault(swell).contains("the buffers overflow"));
        let stray: fn(&mut Tiling) =
            |it| it.buffers.values_mut().for_each(|it| it.memory = Memory::Dram);
        assert!(fault(stray).contains("`dst` is out of the load unit's reach"));

        let sized = found.sized();
        let store = sized.plan.steps.values().last().unwrap();
        let early = sized.verify_step(&machine, store, &mut EntitySet::new()).unwrap_err();
        assert!(early.contains("before anything fills it"), "{early}");
        let outside = &Step { scope: None, ..store.clone() };
        let outside = sized.verify_step(&machine, outside, &mut EntitySet::new()).unwrap_err();
        assert!(outside.contains("a loop that is not open"), "{outside}");
    }
}
