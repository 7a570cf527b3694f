//! Matrix products, and what they share with convolutions: how quantised factors are multiplied.
//!
//! With zero points `p` and `q` that are the same all along a sum,
//! `Σ (a - p)(b - q) = Σ ab - (p Σ b + q (Σ a - K p))`. So the matrix unit multiplies the stored
//! integers as they are, and an offset is taken off afterwards. For weights it is a constant.

use tensim_isa::BinaryOp::{Add, Mul, Sub};
use tensim_isa::{DType, ReduceOp};

use super::Row;
use super::arrange::permute;
use super::common::{dims, dtype};
use crate::array::{Accumulate, Value};
use crate::front::onnx::node::{Node, Operand, Quantized, Result, ensure};

pub const ROWS: &[Row] =
    &[("MatMul", 1, matmul), ("Gemm", 7, gemm), ("GroupedMatMul", 29, grouped)];

/// The sums of an integer product before its zero points count, and what must be taken off them.
pub struct Sums {
    pub raw: Value,
    pub offset: Value,
}

impl Sums {
    pub fn exact(self, n: &mut Node) -> Result {
        n.binary(Sub, self.raw, self.offset)
    }

    pub fn dequantize(self, n: &mut Node, [a, b]: [Value; 2]) -> Result {
        let (a, b) = (n.widen(a)?, n.widen(b)?);
        let scale = n.binary(Mul, a, b)?;
        let (scale, offset) = (n.keep(scale), n.keep(self.offset));
        Ok(n.b.dequantize(self.raw, scale, offset)?)
    }
}

impl Quantized {
    /// Whether it has 8 bits, and one scale and one zero point all along each of `axes`.
    pub fn is_factor_along(&self, mut axes: impl Iterator<Item = usize>) -> bool {
        dtype(&self.integers).bits() == 8
            && axes.all(|axis| [&self.scale, &self.zero].iter().all(|x| x.shape()[axis] == 1))
    }
}

pub fn has_zero_point(n: &Node, zero: &Value) -> bool {
    n.b.known(zero).is_none_or(|known| known.bits().any(|bits| bits != 0))
}

/// The offset for zero points `p` and `q`, given `terms` and ways to make `Σ a` and `Σ b`.
pub fn offset(
    n: &mut Node,
    [p, q]: [&Value; 2],
    terms: u64,
    sum_a: impl FnOnce(&mut Node) -> Result,
    sum_b: impl FnOnce(&mut Node) -> Result,
) -> Result {
    let [has_p, has_q] = [p, q].map(|zero| has_zero_point(n, zero));
    let mut offset = Value::literal(DType::I32, 0);
    let p = if has_p { n.cast(p.clone(), DType::I32)? } else { offset.clone() };
    if has_p {
        let sums = sum_b(n)?;
        offset = n.binary(Mul, sums, p.clone())?;
    }
    if has_q {
        let (sums, shift) = (sum_a(n)?, n.binary(Mul, p, terms as i64)?);
        let (centred, q) = (n.binary(Sub, sums, shift)?, n.cast(q.clone(), DType::I32)?);
        let term = n.binary(Mul, centred, q)?;
        offset = n.binary(Add, term, offset)?;
    }
    Ok(offset)
}

/// `None` unless both are matrices whose parameters allow an integer product.
pub fn integer_matmul(n: &mut Node, a: &Quantized, b: &Quantized) -> Result<Option<Sums>> {
    let (left, right) = (&a.integers, &b.integers);
    let (Ok(_), Ok(rows)) = (left.axis(-2), right.axis(-2)) else { return Ok(None) };
    let columns = left.rank() - 1;
    if !(a.is_factor_along([columns].into_iter()) && b.is_factor_along([rows].into_iter())) {
        return Ok(None);
    }
    let sums = Accumulate {
        has_offset: [a, b].iter().any(|it| has_zero_point(n, &it.zero)),
        ..Default::default()
    };
    let raw = multiply(n, left.clone(), right.clone(), sums)?;
    let sum = |x: &Value, axis| {
        let x = x.clone();
        move |n: &mut Node| Ok(n.b.reduce(ReduceOp::Sum, x, &[axis], true, None)?)
    };
    let terms = left.shape()[columns];
    let offset = offset(n, [&a.zero, &b.zero], terms, sum(left, columns), sum(right, rows))?;
    Ok(Some(Sums { raw, offset }))
}

/// A batch of matrices times a single one is one tall product, if that takes no copy.
pub fn multiply(n: &mut Node, a: Value, b: Value, sums: Accumulate) -> Result {
    if let ([batch @ .., k], &[_, columns]) = (a.shape(), b.shape())
        && sums.companions.scales[0].is_none()
        && let tall = [batch.iter().product(), *k]
        && a.view().is_none_or(|view| view.reshape(&tall).is_some())
    {
        let shape = [batch, &[columns]].concat();
        let a = n.reshape(a, &tall)?;
        let y = n.b.matmul(a, b, sums)?;
        return n.reshape(y, &shape);
    }
    Ok(n.b.matmul(a, b, sums)?)
}

/// A product in its accumulator's type, made from integers if both factors stand for them.
fn product(n: &mut Node, a: Operand, b: Operand) -> Result {
    ensure!(dtype(&a.value) == dtype(&b.value), "its factors must have one type");
    if let (Some(a), Some(b)) = (&a.quantized, &b.quantized)
        && let Some(sums) = integer_matmul(n, a, b)?
    {
        return sums.dequantize(n, [a.scale.clone(), b.scale.clone()]);
    }
    let axes = [a.value.rank().saturating_sub(1), b.value.rank().saturating_sub(2)];
    let ((a, left), (b, right), mut sums) =
        (a.into_factor(axes[0]), b.into_factor(axes[1]), Accumulate::default());
    sums.companions.scales = [left, right];
    multiply(n, a, b, sums)
}

fn matmul(n: &mut Node) -> Result {
    let y = product(n, n.operand(0)?, n.operand(1)?)?;
    n.narrow_sums(y, dtype(&n.input(0)?))
}

fn gemm(n: &mut Node) -> Result {
    dims::<2>(&n.input(1)?)?;
    let [a, b] = [(0, "transA"), (1, "transB")].map(|(index, name)| {
        let x = n.operand(index)?;
        let mut order: Vec<usize> = (0..x.value.rank()).collect();
        if let (true, [.., rows, columns]) = (n.flag(name, false)?, &mut order[..]) {
            std::mem::swap(rows, columns);
        }
        permute(n, x, &order)
    });
    let y = product(n, a?, b?)?;
    let mut y = n.binary(Mul, y, n.float("alpha")?.unwrap_or(1.0))?;
    let beta = n.float("beta")?.unwrap_or(1.0);
    if let Some(c) = n.optional(2).filter(|_| beta != 0.0) {
        let c = n.cast(c.clone(), dtype(&c).accumulator())?;
        let c = n.binary(Mul, c, beta)?;
        let c = n.b.broadcast(c, y.shape())?;
        y = n.binary(Add, y, c)?;
    }
    n.narrow_sums(y, dtype(&n.input(0)?))
}

/// Multiplies each row by the matrices that it chooses, which are gathered for it.
fn grouped(n: &mut Node) -> Result {
    let (x, weights, chosen) = (n.input(0)?, n.input(1)?, n.input(2)?);
    let ([rows, terms], [groups, ..], [choosers, _]) =
        (dims(&x)?, dims::<3>(&weights)?, dims(&chosen)?);
    ensure!(rows == choosers, "{chosen} does not choose for each row of {x}");
    let (to, rows) = (dtype(&x), n.reshape(x, &[rows, 1, 1, terms])?);
    let mut matrices = n.b.gather(weights, chosen.clone(), 0)?;
    if n.flag("transB", false)? {
        matrices = n.move_axis(matrices, 3, 2)?;
    }
    let y = n.b.matmul(rows, matrices, Accumulate::default())?;
    let mut y = n.pick(y, 2, 0)?;
    if let Some(bias) = n.optional(3) {
        ensure!(bias.shape() == [groups, y.shape()[2]], "{groups} groups cannot take {bias}");
        let bias = n.b.gather(bias, chosen, 0)?;
        let bias = n.widen(bias)?;
        y = n.binary(Add, y, bias)?;
    }
    n.narrow_sums(y, to)
}
