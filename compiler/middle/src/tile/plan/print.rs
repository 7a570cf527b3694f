//! A routed graph and its sized plan as text, for `--dump`. docs/tiler.md explains an example.

use std::fmt::{self, Formatter};

use tensim_isa::Number;
use tensim_isa::instr::{Reg, Spelling, TReg};

use super::{Entry, Holder, Scalar, SizedPlan, Span, SpanId, Step};
use crate::array::list;
use crate::tile::graph::{Arg, Form, Node, Operator, select, with_memories};

impl SizedPlan<'_> {
    /// `name` gives the array that a load, a store, a gather or a scatter names.
    pub fn print(&self, f: &mut Formatter<'_>, name: &dyn Fn(&Node) -> String) -> fmt::Result {
        for (id, node) in &self.graph.nodes {
            let number = |dtype, bits| Number::from_bits(bits, dtype).to_string();
            let first = match node.op {
                Operator::Literal(bits) => Some(number(node.dtype, bits)),
                _ => node.layout().map(|_| name(node)),
            };
            let args = node.args.iter().map(|arg| match arg {
                &Arg::Scalar(dtype, bits) => number(dtype, bits),
                Arg::Value(value) => value.node.to_string(),
            });
            let init = node.init.as_ref().map(|init| format!("init = {}", init.node));
            let is_turned = node.product().is_some_and(|it| it.mapping.is(Form::Transposed));
            let form = is_turned.then(|| "transposed".into());
            let operands = list(first.into_iter().chain(args).chain(init).chain(form));
            let mnemonic = select(self.graph, node).0.row().mnemonic;
            writeln!(f, "  {id}: {}{:?} = {mnemonic} {operands}", node.dtype, node.shape)?;
        }
        let lens = self.lens();
        for ((id, slot), buffer) in self.plan.slots.iter().zip(self.buffers.values()) {
            let shape: Vec<_> = slot.shape.iter().map(|&span| lens[span]).collect();
            let (dtype, copies, memory) = (slot.dtype, buffer.copies, buffer.memory);
            writeln!(f, "  {id}: {copies} x {dtype}{shape:?} in {memory}, for {}", slot.node)?;
        }
        self.print_body(f, self.plan.body(None), name, "  ")
    }

    fn print_body(
        &self,
        f: &mut Formatter<'_>,
        entries: &[Entry],
        name: &dyn Fn(&Node) -> String,
        indent: &str,
    ) -> fmt::Result {
        entries.iter().try_for_each(|&entry| match entry {
            Entry::Step(id) if self.is_idle(self.plan.steps[id].clears) => Ok(()),
            Entry::Step(id) => {
                let step = &self.plan.steps[id];
                let instr =
                    with_memories(step.instr.clone(), |at| self.memory(step.operands[at].holder));
                let text = instr.spelled(&Speller { sized: self, step, name });
                match list(step.carried_by.iter().map(|&id| self.axis(id).name.clone())) {
                    over if over.is_empty() => writeln!(f, "{indent}{text}"),
                    over => writeln!(f, "{indent}{text}  # accumulates over {over}"),
                }
            }
            Entry::Loop(id) => {
                let (extent, tile) = self.cut(id);
                let by = if self.plan.loops[id].backwards { "backwards by" } else { "by" };
                write!(f, "{indent}for {} in 0..{extent} {by} {tile}", self.axis(id).name)?;
                match self.cores(id) {
                    1 => writeln!(f)?,
                    cores => writeln!(f, " on {cores} cores")?,
                }
                self.stages(id).iter().enumerate().try_for_each(|(late, stage)| {
                    self.print_body(f, stage, name, &format!("{indent}  {}", "late ".repeat(late)))
                })
            }
        })
    }

    /// A loop's name stands for its current tile.
    fn span(&self, id: SpanId) -> String {
        match *self.plan.spans.get(id) {
            Span::Loop(id) => self.axis(id).name.clone(),
            Span::Sum { ref terms, lo, hi } => {
                let terms = terms.iter().map(|&(of, step)| format!("{step}*{} + ", self.span(of)));
                format!("{}{lo}..{}", terms.collect::<String>(), hi + 1)
            }
            Span::Clip { of, extent } => format!("clip({}, {extent})", self.span(of)),
            Span::Groups { of, size } => format!("groups({}, {size})", self.span(of)),
            Span::Kept { of, pattern } => format!("kept({}, {pattern})", self.span(of)),
            Span::Padded { of, multiple } => format!("pad({}, {multiple})", self.span(of)),
            Span::Tail { of, multiple } => format!("tail({}, {multiple})", self.span(of)),
            Span::Parts { of, skip, count } => {
                format!("eighths({}, {skip}..{})", self.span(of), skip + count)
            }
            Span::Last { of } => format!("last({})", self.span(of)),
        }
    }
}

struct Speller<'a> {
    sized: &'a SizedPlan<'a>,
    step: &'a Step,
    name: &'a dyn Fn(&Node) -> String,
}

impl Spelling for Speller<'_> {
    fn reg(&self, reg: Reg) -> String {
        match self.step.scalars[usize::from(reg.0)] {
            Scalar::Len(span) => format!("len({})", self.sized.span(span)),
            Scalar::First(span) => format!("first({})", self.sized.span(span)),
            Scalar::Before { .. } => "before".into(),
            Scalar::After { .. } => "after".into(),
        }
    }

    fn tensor(&self, tensor: TReg) -> String {
        let operand = &self.step.operands[usize::from(tensor.0)];
        let spans = list(operand.start.iter().map(|&span| self.sized.span(span)));
        match operand.holder {
            Holder::Slot(slot) => format!("{slot}[{spans}]"),
            Holder::Array(node) => {
                format!("{}[{spans}]", (self.name)(&self.sized.graph.nodes[node]))
            }
        }
    }
}
