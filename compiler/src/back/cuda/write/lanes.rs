//! Each instruction on a GPU's ordinary lanes. One thread makes each element of the result, and
//! takes its terms in the order that the simulator does.

use tensim_isa::instr::{Int, Source, TReg};
use tensim_isa::{ArgOp, BinaryOp, CompareOp, Instr, ReduceOp, Round, scalar_instr};

use super::Writer;
use super::index::{lens, product};
use super::names::{element, type_name};
use crate::back::cuda::task::Task;
use crate::tensor::Expr;

/// A window's stride, padding and dilation.
pub type Window = ([Int; 2], [Int; 4], [Int; 2]);

impl Writer<'_> {
    pub(super) fn on_lanes(&mut self, task: &Task) {
        match task.instr {
            Instr::Scan { op, .. } => self.scan(task, op),
            Instr::Scatter { .. } => self.scatter(task),
            _ if task.is_copy() && self.copy_in_words(task).is_some() => {}
            _ => {
                let at = self.each_of(task, |_| true);
                let value = self.value(task, &at);
                self.write(&task.dst, &at, &value);
            }
        }
    }

    /// Shares the dimensions of `dst` that are `spread` among the threads. The others' indices are 0.
    fn each_of(&mut self, task: &Task, is_spread: impl Fn(usize) -> bool) -> Vec<Expr> {
        let mut spread = task.spread(self.program, &self.facts);
        spread.retain(|it| is_spread(it.0));
        let dims: Vec<_> =
            spread.iter().map(|&(dim, most)| (task.dst.dims[dim].len.clone(), most)).collect();
        let mut at = vec![Expr::default(); task.dst.dims.len()];
        spread.iter().zip(self.each(&dims)).for_each(|(dim, index)| at[dim.0] = index);
        at
    }

    /// The new value of `dst[at]`, after the statements that work it out.
    fn value(&mut self, task: &Task, at: &[Expr]) -> String {
        let (to, mnemonic) = (type_name(self.dtype(&task.dst)), task.instr.row().mnemonic);
        let arg = |which: usize| self.operand(&task.sources[which], at);
        let args = || (0..task.sources.len()).map(arg).collect::<Vec<_>>().join(", ");
        match task.instr {
            Instr::LoadV { .. }
            | Instr::StoreV { .. }
            | Instr::MoveV { .. }
            | Instr::Fill { .. } => arg(0),
            Instr::BitcastV { .. } => format!("from_bits<{to}>({}.bits)", arg(0)),
            Instr::Select { .. } => format!("value({}) ? {} : {}", arg(0), arg(1), arg(2)),
            Instr::Unary { .. }
            | Instr::Binary { .. }
            | Instr::Compare { .. }
            | Instr::Fma { .. }
            | Instr::Quantize { .. }
            | Instr::Dequantize { .. } => format!("{mnemonic}({})", args()),
            Instr::Iota { .. } => format!("iota({}, {})", args(), self.expr(&at[at.len() - 1])),
            Instr::Convert { round: Round::Even, sat: false, scale: None, bias: None, .. } => {
                format!("convert<{to}>({})", arg(0))
            }
            Instr::Convert { round, sat, .. } => {
                format!("convert<{to}>({}, Round::{round:?}, {sat})", args())
            }
            Instr::Narrow { .. } => {
                let from = arg(0);
                format!(
                    "narrow<{to}>({from}, {})",
                    self.fault(task, &format!("a value is too large for {to}"))
                )
            }
            Instr::Widen { block, .. } => {
                let (axis, zero) = (at.len() - 1, task.sources.get(2));
                let scales = (task.source(1), zero, task.int(block));
                format!("convert<{to}>({})", self.scaled(task.source(0), at, scales, at, axis))
            }
            Instr::Gather { .. } => self.gather(task, at),
            Instr::Reduce { op, .. } => self.reduce(task, at, op, |this| {
                let (index, _) = this.reduced(task, at);
                this.widened(task, &index)
            }),
            Instr::Pool { op, size, stride, pad, dilation, .. } => {
                self.reduce(task, at, op, |this| {
                    let tap = [("r", size[0]), ("s", size[1])]
                        .map(|(name, len)| this.serial(name, &task.int(len)));
                    let (index, inside) = this.under(task, (stride, pad, dilation), at, &tap);
                    this.choice(
                        &inside,
                        this.widened(task, &index),
                        this.operand(&task.sources[1], &[]),
                    )
                })
            }
            Instr::ArgReduce { op, .. } => self.search(task, at, op),
            Instr::Gemm { .. } | Instr::Conv { .. } => self.sum_of_products(task, at),
            Instr::Scan { .. } | Instr::Scatter { .. } => {
                unreachable!("a thread makes a whole line")
            }
            scalar_instr!() => unreachable!("an operation works on tiles"),
        }
    }

    /// Declares `sum`, as what `dst` holds or else as these bits.
    pub(super) fn start_sum(&mut self, task: &Task, at: &[Expr], bits: u64) {
        let (dtype, held) = (self.dtype(&task.dst), self.read(&task.dst, at));
        let start =
            self.choice(std::slice::from_ref(&task.accumulates), held, element(dtype, bits));
        self.line(format!("{} sum = {start};", type_name(dtype)));
    }

    /// `term` opens the loops over the terms, and returns one.
    fn reduce(
        &mut self,
        task: &Task,
        at: &[Expr],
        op: ReduceOp,
        term: impl FnOnce(&mut Self) -> String,
    ) -> String {
        self.start_sum(task, at, op.identity(self.dtype(&task.dst)));
        self.scope(|this| {
            let term = term(this);
            this.line(format!("sum = {}(sum, {term});", mnemonic(op.combiner())));
        });
        "sum".into()
    }

    /// Opens the loops over the elements of the first source that go into `dst[at]`. Returns one's
    /// index, and its place among them.
    fn reduced(&mut self, task: &Task, at: &[Expr]) -> (Vec<Expr>, Expr) {
        let (mut index, mut place) = (vec![], Expr::default());
        for ((len, kept), at) in lens(task.source(0)).into_iter().zip(lens(&task.dst)).zip(at) {
            // Each dimension of `dst` is 1, or as long as that of the source.
            let count = if len == kept { 1.into() } else { len + 1 - kept };
            let step = self.serial(&format!("r{}", index.len()), &count);
            place = product(&[place, count]) + step.clone();
            index.push(step + at.clone());
        }
        (index, place)
    }

    /// An element of the first source, in the type of `dst`.
    fn widened(&self, task: &Task, index: &[Expr]) -> String {
        let (term, to) = (self.read(task.source(0), index), self.dtype(&task.dst));
        if self.dtype(task.source(0)) == to {
            term
        } else {
            format!("convert<{}>({term})", type_name(to))
        }
    }

    /// The index in the first source that lies under a tap of the window at `at`, and the conditions
    /// under which it is no padding.
    pub(super) fn under(
        &self,
        task: &Task,
        (stride, pad, dilation): Window,
        at: &[Expr],
        tap: &[Expr],
    ) -> (Vec<Expr>, Vec<Expr>) {
        let (mut index, mut inside) = (at[..2].to_vec(), vec![]);
        for axis in 0..2 {
            let [before, after] = [axis, 2 + axis].map(|side| task.int(pad[side]));
            let place = product(&[at[2 + axis].clone(), task.int(stride[axis])])
                + product(&[tap[axis].clone(), task.int(dilation[axis])])
                - before;
            inside.push(self.facts.simplify(&Expr::compare(
                CompareOp::Ge,
                place.clone(),
                0.into(),
            )));
            // Without padding, only a window past the last of the result leaves the source.
            if after.constant() != Some(0) || task.uses_tensor_cores {
                inside.push(
                    self.facts.less(place.clone(), task.source(0).dims[2 + axis].len.clone()),
                );
            }
            index.push(place);
        }
        (index, inside)
    }

    fn search(&mut self, task: &Task, at: &[Expr], op: ArgOp) -> String {
        let src = task.source(0);
        self.line(format!("auto best = {};", self.read(src, at)));
        self.line("Index found = 0;");
        self.scope(|this| {
            let (index, place) = this.reduced(task, at);
            this.line(format!("const auto next = {};", this.read(src, &index)));
            let (greatest, place) = (op == ArgOp::Max, this.expr(&place));
            this.line(format!("if (beats<{greatest}>(next, best)) best = next, found = {place};"));
        });
        format!("wrap<{}>(found)", type_name(self.dtype(&task.dst)))
    }

    fn scan(&mut self, task: &Task, op: ReduceOp) {
        let last = task.dst.dims.len() - 1;
        let (mut at, len) = (self.each_of(task, |dim| dim != last), &task.dst.dims[last].len);
        if let Some(has_terms) = self.conjunction(&[self.facts.less(0, len.clone())]) {
            self.open(format!("if ({has_terms})"));
        }
        self.line(format!("auto sum = {};", self.operand(&task.sources[1], &at)));
        at[last] = self.serial("r", len);
        self.line(format!("sum = {}(sum, {});", mnemonic(op.combiner()), self.widened(task, &at)));
        self.write(&task.dst, &at, "sum");
    }

    /// Opens the block that runs if the index at `at` names one of `rows`, and returns that row.
    fn pick(&mut self, task: &Task, at: &[Expr], rows: &Expr) -> Expr {
        let (index, fault) =
            (self.read(task.source(1), at), self.fault(task, "an index is out of range"));
        self.open(format!(
            "if (const Index row = pick({index}, {}, {fault}); row >= 0)",
            self.expr(rows)
        ));
        self.variable("row", rows)
    }

    fn gather(&mut self, task: &Task, at: &[Expr]) -> String {
        let (table, (outer, inner)) = (task.source(0), at.split_at(task.source(1).dims.len()));
        let row = self.pick(task, outer, &table.dims[0].len);
        self.read(table, &[&[row], inner].concat())
    }

    /// A thread has a column, and takes the rows in order.
    fn scatter(&mut self, task: &Task) {
        let mut at = self.each_of(task, |dim| dim > 0);
        let outer = lens(task.source(1)).into_iter().enumerate();
        let outer: Vec<_> = outer.map(|(dim, len)| self.serial(&format!("r{dim}"), &len)).collect();
        at[0] = self.pick(task, &outer, &task.dst.dims[0].len);
        let term = self.read(task.source(0), &[&outer, &at[1..]].concat());
        let sum = format!("addv({}, {term})", self.read(&task.dst, &at));
        self.write(
            &task.dst,
            &at,
            &self.choice(std::slice::from_ref(&task.accumulates), sum, term),
        );
    }
}

/// The runtime names its functions as the instruction table does.
fn mnemonic(op: BinaryOp) -> &'static str {
    let any = Source::Tensor(TReg(0));
    Instr::Binary { op, dst: TReg(0), a: any, b: any }.row().mnemonic
}
