//! Writes attention out as plain statements that give the same bits.
//!
//! They keep all the scores in memory, so they serve only where the tiler's kernel cannot: on a
//! machine that it does not fit, and where precisions are chosen for parts of a product.

use tensim_diag::Diagnostic;
use tensim_isa::BinaryOp::{Add, And, Div, Max, Mul, Sub};
use tensim_isa::{Arithmetic, CompareOp, DType, Formula, ReduceOp, UnaryOp};

use super::finish::make_names_unique;
use super::pick::index_type_for;
use super::{Accumulate, Builder, Result, Value};
use crate::array::{
    Attention, Band, Counters, Index, Item, KEY_BLOCK, Op, Program, Statement, View,
};

type Chooser<'a> = dyn FnMut(&Program, &Statement) -> bool + 'a;

/// The program with each attention that `chooses` names written out. Its arrays keep their ids.
pub fn expand_attention(
    mut program: Program,
    chooses: &mut Chooser,
) -> std::result::Result<Program, Diagnostic> {
    let (body, counters) =
        (std::mem::take(&mut program.body), Counters::new(&program.arguments, &[]));
    let arrays = program.arrays.len();
    let mut builder = Builder { program, counters, ..Builder::default() };
    let expanded = builder.expand(body, chooses);
    expanded.map_err(|cause| builder.origin.error(&format!("cannot be compiled: {cause}")))?;
    if builder.program.arrays.len() > arrays {
        make_names_unique(&mut builder.program);
    }
    Ok(builder.program)
}

/// What a query carries from one block of keys to the next.
#[derive(Clone)]
struct Carried {
    top: Value,
    total: Value,
    sums: Value,
}

/// Some keys' scores, their values, and whether the band holds each pair if it hides any.
struct Block {
    scores: Value,
    values: Value,
    seen: Option<Value>,
}

/// What one of the two products is called, its multiply-adds in all, and its arithmetic.
type Label = (String, Formula, Arithmetic);

impl Builder {
    fn expand(&mut self, items: Vec<Item>, chooses: &mut Chooser) -> Result<()> {
        items.into_iter().try_for_each(|item| match item {
            Item::Loop { trips: 0, .. } => Ok(()),
            Item::Loop { trips, limits, body } => {
                self.open(trips, limits)?;
                self.expand(body, chooses).map(|()| self.end_loop())
            }
            Item::Statement(statement) => match statement.op.attention() {
                Some(attention) if chooses(&self.program, &self.at_capacity(&statement)) => {
                    self.origin = statement.origin.clone();
                    self.attend(attention, &statement.dst)
                }
                _ => {
                    self.program.body.push(Item::Statement(statement));
                    Ok(())
                }
            },
        })
    }

    /// A statement as it is judged apart from its loops: each length that they change is its capacity.
    fn at_capacity(&self, statement: &Statement) -> Statement {
        let mut statement = statement.clone();
        for view in statement.views_mut() {
            let steady = view.lengths.iter().filter(|(_, it)| !self.counters.varies_in_loops(it));
            view.lengths = steady.map(|(dim, length)| (dim, length.clone())).collect();
        }
        statement
    }

    pub(super) fn value(&self, view: &View) -> Value {
        Value::read(self.program.arrays[view.array].dtype, view.clone())
    }

    fn attend(&mut self, attention: &Attention, dst: &View) -> Result<()> {
        let (wide, last) = (attention.wide, attention.batch_rank() + 1);
        let [first, second] = attention.macs(&self.counters);
        let [scores, sums] = Attention::product_names(&self.program.arrays[dst.array]);

        let all = self.score(attention, (scores, first, attention.arithmetic))?;
        let filled = |shape, bits| Value::filled(wide, shape, bits).with(dst.lengths.clone());
        let mut column = dst.shape.clone();
        column[last] = 1;
        let mut carried = Carried {
            top: filled(column.clone(), attention.least()),
            total: filled(column, 0),
            sums: filled(dst.shape.clone(), 0),
        };
        match all.scores.shape[last].div_ceil(KEY_BLOCK) {
            1 => carried = self.take(all, carried, true, (sums, second, attention.arithmetic))?,
            blocks => {
                for part in [&mut carried.top, &mut carried.total, &mut carried.sums] {
                    *part = self.copy(part.clone(), "")?;
                }
                self.take_in_turn(all, &carried, blocks, (sums, second, attention.arithmetic))?;
            }
        }
        let total = self.binary(Max, carried.total, 1.into())?;
        let share = self.binary(Div, 1.into(), total)?;
        let result = self.binary(Mul, carried.sums, share)?;
        let result = self.cast(result, self.program.arrays[dst.array].dtype)?;
        self.assign(&self.value(dst), result)
    }

    /// All the keys as one block.
    fn score(&mut self, attention: &Attention, label: Label) -> Result<Block> {
        let Attention { q, k, v, mask, wide, scale, softcap, band, .. } = attention;
        let last = attention.batch_rank() + 1;
        let mut order: Vec<_> = (0..=last).collect();
        order.swap(last - 1, last);
        let (q, k) = (self.value(q), self.value(&k.clone().permute(&order)));
        let x =
            self.multiply(q, k, Accumulate { dtype: Some(*wide), ..Default::default() }, label)?;
        let mut x = self.binary(Mul, x, Value::literal(*wide, *scale))?;
        if let Some(cap) = softcap.map(|cap| Value::literal(*wide, cap)) {
            x = self.binary(Div, x, cap.clone())?;
            x = self.unary(UnaryOp::Tanh, x)?;
            x = self.binary(Mul, x, cap)?;
        }
        match mask.as_ref().map(|mask| self.value(mask)) {
            Some(mask) if mask.dtype() == Some(DType::Bool) => {
                x = self.select(mask, x, f64::NEG_INFINITY.into())?;
            }
            Some(mask) => {
                let mask = self.cast(mask, *wide)?;
                x = self.binary(Add, x, mask)?;
            }
            None => {}
        }
        let seen = self.seen(*band, &x)?;
        if let Some(seen) = &seen {
            x = self.select(seen.clone(), x, f64::NEG_INFINITY.into())?;
        }
        let mut values = v.clone();
        (0..last - 1).filter(|&dim| v.strides[dim] == 0).for_each(|dim| values.shape[dim] = 1);
        Ok(Block { scores: x, values: self.value(&values), seen })
    }

    /// Whether the band holds each pair of a query and a key, unless it holds all.
    fn seen(&mut self, band: Band, scores: &Value) -> Result<Option<Value>> {
        let last = scores.rank() - 1;
        let dtype = index_type_for(2 * (scores.shape[last - 1] + scores.shape[last]));
        let limits = [(band.before.map(|it| -it), CompareOp::Ge), (band.after, CompareOp::Le)];
        let mut seen = None;
        for (limit, op) in limits.into_iter().filter_map(|(limit, op)| Some((limit?, op))) {
            // Queries and keys are both counted back from the last.
            let [query, key] = [last - 1, last].map(|axis| {
                let positions = self.positions_of(scores, axis)?;
                let (positions, len) = (self.cast(positions, dtype)?, self.length(scores, axis)?);
                self.binary(Sub, positions, len)
            });
            let edge = self.binary(Add, query?, limit.into())?;
            let within = self.compare(op, key?, edge)?;
            seen = Some(seen.map_or(Ok(within.clone()), |other| self.binary(And, other, within))?);
        }
        Ok(seen.map(|seen| self.keep(seen, "")))
    }

    /// A loop over the blocks. The last is filled up with keys that change nothing: their weights
    /// are +0 and their values -0, and in no arithmetic do such terms change a sum.
    fn take_in_turn(
        &mut self,
        all: Block,
        carried: &Carried,
        blocks: u64,
        label: Label,
    ) -> Result<()> {
        let (last, keys) = (all.scores.rank() - 1, blocks * KEY_BLOCK);
        let scores = self.lengthen(all.scores, last, keys, f64::NEG_INFINITY.into())?;
        let values = self.lengthen(all.values, last - 1, keys, (-0.0).into())?;
        let seen =
            all.seen.map(|seen| self.lengthen(seen, last, keys, false.into())).transpose()?;
        self.repeat(blocks, |this, trip| {
            let start = Index::default().plus(trip, KEY_BLOCK as i64).expect("it is small");
            let mut cut = |value, axis| this.slice(value, axis, &start, KEY_BLOCK, 1);
            let seen = seen.map(|seen| cut(seen, last)).transpose()?;
            let block = Block { scores: cut(scores, last)?, values: cut(values, last - 1)?, seen };
            let new = this.take(block, carried.clone(), false, label)?;
            this.assign(&carried.sums, new.sums)?;
            this.assign(&carried.total, new.total)?;
            this.assign(&carried.top, new.top)
        })
    }

    /// A kept value with `fill` after the end of `axis`, up to the fixed length `len`.
    fn lengthen(&mut self, value: Value, axis: usize, len: u64, fill: Value) -> Result<Value> {
        if value.extent(axis).fixed() == Some(len as i64) {
            return Ok(self.keep(value, ""));
        }
        let (mut shape, mut lengths) = (value.shape.clone(), value.lengths.clone());
        shape[axis] = len;
        lengths.set(axis, None);
        let fill = self.typed(fill, value.dtype().expect("it is typed"))?;
        let fill = self.stretch(fill, &shape, &lengths)?;
        let longer = self.copy(fill, "")?;
        let part = self.restride(longer.clone(), &value.shape, |view| View {
            shape: value.shape.clone(),
            lengths: value.lengths.clone(),
            ..view
        })?;
        self.assign(&part, value).map(|()| longer)
    }

    /// One step of the definition. Before the first, there is nothing to decay.
    fn take(
        &mut self,
        block: Block,
        old: Carried,
        is_first: bool,
        label: Label,
    ) -> Result<Carried> {
        let (x, last) = (self.keep(block.scores, ""), old.sums.rank() - 1);
        let top = self.reduce_onto(ReduceOp::Max, x.clone(), old.top.clone())?;
        let top = self.keep(top, "");
        let weigh = |this: &mut Self, x, dtype: Option<DType>| {
            let below = this.binary(Sub, x, top.clone())?;
            let weights = this.unary(UnaryOp::Exp, below)?;
            this.cast(weights, dtype.expect("it is typed")).map(|weights| this.keep(weights, ""))
        };
        let (weights, wide) = (weigh(self, x, block.values.dtype())?, top.dtype());
        let mut sums = Accumulate { dtype: wide, ..Default::default() };
        let total = if is_first {
            self.reduce(ReduceOp::Sum, weights.clone(), &[last], true, wide)?
        } else {
            let decay = weigh(self, old.top, wide)?;
            sums.init = Some(self.binary(Mul, old.sums.clone(), decay.clone())?);
            let decayed = self.binary(Mul, old.total, decay)?;
            let terms = self.cast(weights.clone(), wide.expect("it is typed"))?;
            self.reduce_onto(ReduceOp::Sum, terms, decayed)?
        };
        let total = self.keep(total, "");
        let mut sums = self.multiply(weights, block.values, sums, label)?;
        if let Some(seen) = block.seen {
            // A weight of 0 does not hide an infinite value from a query that skips the block.
            let seen = self.cast(seen, DType::U8)?;
            let any = self.reduce(ReduceOp::Max, seen, &[last], true, None)?;
            let takes = self.compare(CompareOp::Ne, any, 0.into())?;
            sums = self.select(takes, sums, old.sums)?;
        }
        Ok(Carried { top, total, sums })
    }

    fn multiply(
        &mut self,
        a: Value,
        b: Value,
        sums: Accumulate,
        (name, macs, arithmetic): Label,
    ) -> Result<Value> {
        let [operands, wide] = [a.dtype(), sums.dtype].map(|it| it.expect("it is typed"));
        let product = self.matmul(a, b, sums)?;
        let product = self.keep(product, &name);
        if let Some(Item::Statement(Statement { op: Op::Matmul(it), .. })) =
            self.program.body.last_mut()
        {
            it.is_attention = true;
            (it.macs, it.arithmetic) = (Some(macs), arithmetic.on(operands, wide));
        }
        Ok(product)
    }
}
