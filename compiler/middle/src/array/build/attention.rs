//! Attention, with grouped heads, masks and windows.

use tensim_isa::BinaryOp::{Add, Div, Max, Mul, Sub};
use tensim_isa::{CompareOp, DType, ReduceOp, UnaryOp};

use super::map::common_shape;
use super::{Accumulate, Builder, Result, Value, require};

/// How queries attend to keys. Of M queries and N keys, query `i` stands at position `i + N - M`.
#[derive(Clone, Debug)]
pub struct Attend {
    /// What the product of a query and a key is multiplied by, to give their score.
    pub scale: f64,
    /// Broadcasts to the scores. A `bool` hides those where it is false, and a float is added.
    pub mask: Option<Value>,
    /// With `c`, each score `x` becomes `c × tanh(x / c)` before it is masked.
    pub softcap: Option<f64>,
    /// How many keys before its own position a query sees, if not all.
    pub before: Option<i64>,
    /// How many after it, if not all. Causal attention has 0.
    pub after: Option<i64>,
}

impl Builder {
    /// Takes `q (..., H, M, D)`, `k (..., G, N, D)` and `v (..., G, N, E)`, and gives `(..., H, M, E)`
    /// in the type of `v`. Each of the G heads serves H / G neighbouring heads of `q`, and the other
    /// leading dimensions broadcast. A query that sees no key gives zeros.
    pub fn attention(&mut self, q: Value, k: Value, v: Value, how: Attend) -> Result<Value> {
        let [q, k] = self.alike(vec![q, k])?.try_into().expect("there are two");
        let ((scores, q), (dtype, v)) = (self.settle(q)?, self.settle(v)?);
        for (dtype, name) in [(scores, "queries"), (dtype, "values")] {
            require!(dtype.is_float(), Type, "attention's {name} must be floats, not {dtype}");
        }
        let (&[.., queries, depth], &[.., keys, key_depth], &[.., values, width]) =
            (q.shape(), k.shape(), v.shape())
        else {
            return Err(super::BuildError::Shape("attention takes matrices".into()));
        };
        require!(depth == key_depth, Shape, "queries of {depth} do not match keys of {key_depth}");
        require!(keys == values, Shape, "there are {keys} keys, but {values} values");
        let mask = how.mask.clone().map(|mask| match mask.dtype() {
            Some(DType::Bool) => Ok(mask),
            Some(own) if scores.accumulator().holds(own) && own.is_float() => Ok(mask),
            _ => self.typed(mask, scores.accumulator()),
        });
        let mask = mask.transpose()?;

        // Heads that share keys get a dimension of their own, along which the keys broadcast.
        let (all, shared) = (heads(&q), heads(&k).max(heads(&v)));
        let is_grouped = shared > 1 && all > shared;
        let divides = !is_grouped || all % shared == 0;
        require!(divides, Shape, "{all} heads of queries cannot share {shared} heads of keys");
        let mut operands = vec![];
        for operand in [q, k, v].into_iter().chain(mask) {
            let mut shape = operand.shape.to_vec();
            if let (true, Some(axis)) = (is_grouped, shape.len().checked_sub(3)) {
                let own = shape[axis];
                let pair = if own == all { [shared, all / shared] } else { [own, 1] };
                shape.splice(axis..=axis, pair);
            }
            operands.push(self.reshape(operand, &shape)?);
        }
        let batch = common_shape(operands.iter().map(|it| &it.shape[..it.rank().max(2) - 2]))?;
        let sides = [[queries, depth], [keys, depth], [keys, width], [queries, keys]];
        let operands = operands.into_iter().zip(sides);
        let operands =
            operands.map(|(it, sides)| self.broadcast(it, &[&batch, &sides[..]].concat()));
        let operands = operands.collect::<Result<Vec<_>>>()?;

        let result = self.attend(operands, &how)?;
        let mut shape = result.shape.to_vec();
        if is_grouped {
            shape.splice(batch.len() - 2..batch.len(), [all]);
        }
        self.reshape(result, &shape)
    }

    fn attend(&mut self, operands: Vec<Value>, how: &Attend) -> Result<Value> {
        let mut operands = operands.into_iter();
        let [q, k, v] = [(); 3].map(|()| operands.next().expect("there are three"));
        let (last, dtype) = (q.rank() - 1, v.dtype().expect("it is settled"));
        let mut order: Vec<_> = (0..=last).collect();
        order.swap(last - 1, last);
        let k = self.transpose(k, &order)?;
        let x = self.matmul(q, k, Accumulate::default())?;
        let mut x = self.binary(Mul, x, how.scale.into())?;
        let (wide, shape) = (x.dtype().expect("it is a product"), x.shape.clone());
        if let Some(cap) = how.softcap {
            x = self.binary(Div, x, cap.into())?;
            x = self.unary(UnaryOp::Tanh, x)?;
            x = self.binary(Mul, x, cap.into())?;
        }
        match operands.next() {
            Some(mask) if mask.dtype() == Some(DType::Bool) => {
                x = self.select(mask, x, f64::NEG_INFINITY.into())?;
            }
            Some(mask) => {
                let mask = self.cast(mask, wide)?;
                x = self.binary(Add, x, mask)?;
            }
            None => {}
        }
        let past = shape[last] as i64 - shape[last - 1] as i64;
        let limits = [(how.before.map(|it| -it), CompareOp::Ge), (how.after, CompareOp::Le)];
        for (limit, op) in limits {
            let Some(limit) = limit else { continue };
            let key = self.positions_along(&shape, last)?;
            let query = self.positions_along(&shape, last - 1)?;
            let edge = self.binary(Add, query, (past + limit).into())?;
            let is_seen = self.compare(op, key, edge)?;
            x = self.select(is_seen, x, f64::NEG_INFINITY.into())?;
        }
        let x = self.keep(x, "");
        let top = self.reduce(ReduceOp::Max, x.clone(), &[last], true, None)?;
        let top = self.binary(Max, top, f64::from(f32::MIN).into())?;
        let x = self.binary(Sub, x, top)?;
        let weights = self.unary(UnaryOp::Exp, x)?;
        let weights = self.keep(weights, "");
        let total = self.reduce(ReduceOp::Sum, weights.clone(), &[last], true, None)?;
        let total = self.binary(Max, total, 1.into())?;
        let weights = self.cast(weights, dtype)?;
        let sums = self.matmul(weights, v, Accumulate::default())?;
        let sums = self.cast(sums, wide)?;
        let result = self.binary(Div, sums, total)?;
        self.cast(result, dtype)
    }
}

fn heads(value: &Value) -> u64 {
    value.shape.iter().rev().nth(2).copied().unwrap_or(1)
}
