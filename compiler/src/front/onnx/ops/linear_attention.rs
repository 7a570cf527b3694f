//! Linear attention: a loop over the tokens that writes each into a matrix for each head, in f32.

use tensim_isa::{BinaryOp, UnaryOp};

use super::Row;
use super::common::{dims, dtype, widened};
use crate::array::{Index, Role, Value};
use crate::front::onnx::node::{Node, Result, ensure};

pub const ROWS: &[Row] = &[("LinearAttention", 27, linear_attention)];

/// Each is `(batch, tokens, heads of the state, rows, columns)`, or broadcasts to the state so.
struct Tokens {
    /// A row for each query head that reads the state.
    queries: Value,
    key: Value,
    value: Value,
    /// A column of factors by which the state fades.
    decay: Option<Value>,
    /// How much of its error the delta rule corrects.
    rate: Option<Value>,
}

/// An input `(batch, tokens, heads × size)` as `(batch, tokens, heads, size)`.
fn heads(n: &mut Node, index: usize, count: u64) -> Result {
    let (x, queries) = (n.input(index)?, n.input(0)?);
    let [.., width] = dims::<3>(&x)?;
    let fits = x.shape()[..2] == dims::<3>(&queries)?[..2] && count > 0 && width % count == 0;
    ensure!(fits, "{x} does not have {count} heads for each token of {queries}");
    let x = n.widen(x)?;
    let x = n.split_axis(x, 2, &[count, width / count])?;
    Ok(n.keep(x))
}

/// Gives each of the state's `count` heads its rows of `x`, whose own heads are shared or grouped.
fn rows(n: &mut Node, x: Value, count: u64) -> Result {
    let own = x.shape()[2];
    ensure!(own.max(count).is_multiple_of(own.min(count)), "{own} heads do not go with {count}");
    let x = n.repeat(x, 2, count.div_ceil(own))?;
    let x = n.split_axis(x, 2, &[count, own.div_ceil(count)])?;
    Ok(n.keep(x))
}

impl Tokens {
    fn read(n: &mut Node) -> Result<Self> {
        let (query_heads, key_heads) = (n.count("q_num_heads")?, n.count("kv_num_heads")?);
        let count = match n.int("v_num_heads")? {
            None | Some(0) => key_heads,
            Some(_) => n.count("v_num_heads")?,
        };
        ensure!(key_heads <= count, "{key_heads} heads of keys are more than those of values");
        let [queries, key, value] = [(0, query_heads), (1, key_heads), (2, count)]
            .map(|(index, own)| heads(n, index, own).and_then(|x| rows(n, x, count)));
        let rule = n.word("update_rule", &["gated_delta", "linear", "gated", "delta"])?;
        let (mut decay, mut rate) = (None, None);
        if rule.starts_with("gated") {
            let logs = heads(n, 4, count)?;
            let factors = n.b.unary(UnaryOp::Exp, logs)?;
            let factors = n.insert_axis(factors, 4)?;
            decay = Some(n.keep(factors));
        }
        if rule.ends_with("delta") {
            let [.., own] = dims::<3>(&n.input(5)?)?;
            let rates = heads(n, 5, own)?;
            rate = Some(n.insert_axis(rates, 4)?);
        }
        Ok(Self { queries: queries?, key: key?, value: value?, decay, rate })
    }

    /// The state after the token at `time`.
    fn update(&self, n: &mut Node, mut state: Value, time: &Index) -> Result {
        let key = n.b.pick(self.key.clone(), 1, time)?;
        let mut value = n.b.pick(self.value.clone(), 1, time)?;
        if let Some(decay) = self.decay.clone() {
            let decay = n.b.pick(decay, 1, time)?;
            let faded = n.binary(BinaryOp::Mul, state, decay)?;
            state = n.keep(faded);
        }
        if let Some(rate) = self.rate.clone() {
            let operands = [state.clone(), key.clone(), value, n.b.pick(rate, 1, time)?];
            value = n.call("delta_rule", operands.map(Into::into))?;
        }
        n.call("remember", [state, key, value].map(Into::into))
    }
}

fn linear_attention(n: &mut Node) -> Result {
    // It is a hint for kernels that take several tokens at once.
    n.ignore(&["chunk_size"]);
    let (tokens, to, name) = (Tokens::read(n)?, dtype(&n.input(0)?), &n.proto.name);
    let ([batch, steps, count, each, size], width) =
        (dims(&tokens.queries)?, tokens.value.shape()[4]);
    let scale = n.float("scale")?.filter(|&scale| scale != 0.0);
    let scale = scale.unwrap_or(1.0 / (size as f64).sqrt());
    let past = n.optional(3).unwrap_or(Value::literal(to, 0));
    let (stored, past) = (dtype(&past), n.cast(past, widened(to))?);
    let state = n.b.declare(name, widened(to), &[batch, count, size, width], Role::Temporary)?;
    let states = n.b.declare(name, stored, &[batch, steps, count, size, width], Role::Temporary)?;
    let y = n.b.declare(name, to, &[batch, steps, count, each, width], Role::Temporary)?;
    n.b.assign(&state, past)?;
    if steps > 0 {
        n.b.begin_loop(steps)?;
        let time = Index { first: 0, steps: vec![1] };
        let next = tokens.update(n, state.clone(), &time)?;
        n.b.assign(&state, next)?;
        let queries = n.b.pick(tokens.queries, 1, &time)?;
        let read = n.call("recall", [state.clone().into(), queries.into(), scale.into()])?;
        for (all, now) in [(&y, read), (&states, state.clone())] {
            let (target, now) = (n.b.pick(all.clone(), 1, &time)?, n.cast(now, dtype(all))?);
            n.b.assign(&target, now)?;
        }
        n.b.end_loop();
    }
    n.others = vec![n.cast(state, stored)?, states];
    n.merge_axes(y, 2..5)
}
