//! Attention, with grouped heads, masks and windows.

use tensim_isa::{DType, Number};

use super::lengths::{Extents, common_extents, matrices};
use super::scalar::literal;
use super::{BuildError, Builder, Result, Value, checked_shape, require};
use crate::array::{Attention, Band, Op};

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
    /// See [`Attention::spelt`].
    pub spelt: Vec<String>,
}

impl Builder {
    /// Takes `q (..., H, M, D)`, `k (..., G, N, D)` and `v (..., G, N, E)`, and gives `(..., H, M, E)`
    /// in the type of `v`. Each of the G heads serves H / G neighbouring heads of `q`, and the other
    /// leading dimensions broadcast. A query that sees no key gives zeros. A run may set M and N.
    pub fn attention(&mut self, q: Value, k: Value, v: Value, how: Attend) -> Result<Value> {
        let [q, k] = self.alike(vec![q, k])?.try_into().expect("there are two");
        let ((scores, q), (dtype, v)) = (self.settle(q)?, self.settle(v)?);
        for (dtype, name) in [(scores, "queries"), (dtype, "values")] {
            require!(dtype.is_float(), Type, "attention's {name} must be floats, not {dtype}");
            require!(
                dtype.computes(),
                Type,
                "attention's {name} cannot be {dtype}, which has no arithmetic"
            );
        }
        let wide = if dtype == DType::F64 { dtype } else { scores.accumulator() };
        let mask = how.mask.map(|mask| match mask.dtype() {
            Some(own) if own == DType::Bool || (own.is_float() && wide.holds(own)) => Ok(mask),
            _ => self.typed(mask, wide),
        });
        let operands = [q, k, v].into_iter().chain(mask.transpose()?).collect();
        let (operands, merged) = self.group_heads(operands)?;
        let (operands, (shape, lengths)) = self.align(operands)?;

        let [queries, keys] = [0, 1].map(|at| operands[at].shape[shape.len() - 2] as i64);
        let result = match band(how.before, how.after, queries, keys) {
            Some(band) if keys > 0 && !shape.contains(&0) => {
                require!(operands[0].elements() > 0, Shape, "queries must not be empty");
                let views = operands.into_iter().map(|operand| self.view(operand));
                let mut views = views.collect::<Result<Vec<_>>>()?.into_iter();
                let [q, k, v] = [(); 3].map(|()| views.next().expect("there are three"));
                let scale = literal(Number::Float(how.scale), wide)?;
                let softcap =
                    how.softcap.map(|cap| literal(Number::Float(cap), wide)).transpose()?;
                let attention = Attention {
                    q,
                    k,
                    v,
                    mask: views.next(),
                    wide,
                    scale,
                    softcap,
                    band,
                    arithmetic: Default::default(),
                    is_banded: how.before.or(how.after).is_some(),
                    spelt: how.spelt,
                };
                Value::op(dtype, checked_shape(&shape)?, Op::Attention(attention.into()))
            }
            _ => Value::filled(dtype, checked_shape(&shape)?, 0),
        };
        let mut shape = shape;
        if let Some(heads) = merged {
            shape.splice(shape.len() - 4..shape.len() - 2, [heads]);
        }
        self.reshape(result.with(lengths), &shape)
    }

    /// Gives the heads that share keys a dimension of their own, along which the keys broadcast.
    /// If it does, it also returns how many heads there were.
    fn group_heads(&mut self, operands: Vec<Value>) -> Result<(Vec<Value>, Option<u64>)> {
        let (all, shared) = (heads(&operands[0]), heads(&operands[1]).max(heads(&operands[2])));
        if shared <= 1 || all <= shared {
            return Ok((operands, None));
        }
        require!(all % shared == 0, Shape, "{all} heads of queries cannot share {shared} of keys");
        let split = |operand: Value| {
            let mut shape = operand.shape.to_vec();
            if let Some(axis) = shape.len().checked_sub(3) {
                let own = shape[axis];
                shape.splice(
                    axis..=axis,
                    if own == all { [shared, all / shared] } else { [own, 1] },
                );
            }
            self.reshape(operand, &shape)
        };
        Ok((operands.into_iter().map(split).collect::<Result<_>>()?, Some(all)))
    }

    /// Broadcasts queries, keys, values and any mask to one batch, and gives the result's extents.
    fn align(&mut self, operands: Vec<Value>) -> Result<(Vec<Value>, Extents)> {
        let [q, k, v] = [0, 1, 2].map(|at| &operands[at]);
        let (&[.., _, depth], &[.., keys, key_depth], &[.., values, _]) =
            (q.shape(), k.shape(), v.shape())
        else {
            return Err(BuildError::Shape("attention takes matrices".into()));
        };
        require!(depth == key_depth, Shape, "queries of {depth} do not match keys of {key_depth}");
        require!(keys == values, Shape, "there are {keys} keys, but {values} values");
        let batch = common_extents(&operands, 2)?;
        let [[m, d], [n, _], [_, e]] = [q, k, v].map(|it| [2, 1].map(|at| (it, it.rank() - at)));
        let is_fixed = |(value, axis): (&Value, usize)| value.lengths.of(axis).is_none();
        let only_rows = batch.1.is_empty() && is_fixed(d) && is_fixed(e);
        require!(only_rows, Shape, "a run can set only how many queries and keys attention has");
        let extents = [[m, d], [n, d], [n, e], [m, n]].map(|sides| matrices(&batch, sides));
        let result = matrices(&batch, [m, e]);
        let operands = operands.into_iter().zip(extents);
        let operands = operands.map(|(it, (shape, lengths))| self.stretch(it, &shape, &lengths));
        Ok((operands.collect::<Result<_>>()?, result))
    }
}

/// The band without the limits that hide none of so many keys, or `None` if it hides all of them.
fn band(before: Option<i64>, after: Option<i64>, queries: i64, keys: i64) -> Option<Band> {
    let (before, after) =
        (before.filter(|it| *it < keys - 1), after.filter(|it| *it < queries - 1));
    let (back, ahead) = (before.unwrap_or(keys - 1), after.unwrap_or(queries - 1));
    (back.saturating_add(ahead) >= 0).then_some(Band { before, after })
}

fn heads(value: &Value) -> u64 {
    value.shape.iter().rev().nth(2).copied().unwrap_or(1)
}
