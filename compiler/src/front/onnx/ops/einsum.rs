//! Einstein sums, as batched matrix products of the operands from left to right.

use std::collections::BTreeSet;

use tensim_isa::ReduceOp;

use super::Row;
use super::common::dtype;
use crate::array::{Accumulate, Value};
use crate::front::onnx::node::{Node, Result, ensure, required};
use crate::front::onnx::proto::AttributeKind;

pub const ROWS: &[Row] = &[("Einsum", 12, einsum)];

/// A letter; or, below them all, an axis of the ellipsis, counted so that the last is [`LAST`].
type Label = u8;

const LAST: Label = b'0';

/// A tensor with a different label on each axis.
struct Term {
    value: Value,
    labels: Vec<Label>,
}

fn labels(text: &str, rank: impl FnOnce(usize) -> usize) -> Result<Vec<Label>> {
    let (head, tail) = text.split_once("...").unwrap_or((text, ""));
    let letters = [head, tail].concat();
    ensure!(letters.bytes().all(|byte| byte.is_ascii_alphabetic()), "`{text}` is no subscript");
    let hidden = if letters.len() < text.len() { rank(letters.len()) } else { 0 };
    let hidden = (0..hidden as u8).rev().map(|back| LAST - back);
    Ok(head.bytes().chain(hidden).chain(tail.bytes()).collect())
}

fn einsum(n: &mut Node) -> Result {
    let equation = &required("equation", n.attribute("equation", AttributeKind::String)?)?.s;
    let equation = String::from_utf8_lossy(equation).replace(' ', "");
    let (left, right) = equation.split_once("->").map_or((&*equation, None), |(l, r)| (l, Some(r)));
    let (inputs, mut terms) = (n.all_inputs()?, vec![]);
    ensure!(left.split(',').count() == inputs.len(), "`{equation}` does not fit its inputs");
    let to = dtype(&inputs[0]);
    for (text, value) in left.split(',').zip(inputs) {
        let labels = labels(text, |letters| value.rank().saturating_sub(letters))?;
        ensure!(labels.len() == value.rank(), "`{text}` does not fit {value}");
        terms.push(Term { value, labels });
    }
    let all: Vec<Label> = terms.iter().flat_map(|term| term.labels.clone()).collect();
    let distinct = BTreeSet::from_iter(all.iter().copied());
    let is_free =
        |&label: &Label| label <= LAST || all.iter().filter(|&&l| l == label).count() == 1;
    let result = match right {
        Some(text) => labels(text, |_| distinct.range(..=LAST).count())?,
        None => distinct.iter().copied().filter(is_free).collect(),
    };
    let mut so_far = terms.remove(0).diagonal(n)?;
    while !terms.is_empty() {
        let next = terms.remove(0).diagonal(n)?;
        let later = terms.iter().flat_map(|term| &term.labels).chain(&result);
        so_far = contract(n, so_far, next, &later.copied().collect::<Vec<_>>())?;
    }
    let y = so_far.sum_out(n, &result)?;
    let is_complete = result.len() == y.labels.len() && y.labels.iter().all(|l| result.contains(l));
    ensure!(is_complete, "the result of `{equation}` has an unknown or repeated label");
    let y = y.arranged(n, &result)?;
    n.narrow_sums(y, to)
}

impl Term {
    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    fn arranged(&self, n: &mut Node, labels: &[Label]) -> Result {
        let order: Vec<usize> = labels.iter().filter_map(|&label| self.axis(label)).collect();
        n.transpose(self.value.clone(), &order)
    }

    /// Keeps the elements where axes of one label have one index.
    fn diagonal(mut self, n: &mut Node) -> Result<Self> {
        let repeat =
            |axis| Some((self.axis(self.labels[axis]).filter(|&first| first < axis)?, axis));
        let Some((first, second)) = (0..self.labels.len()).find_map(repeat) else {
            return Ok(self);
        };
        let (len, label) = (self.value.shape()[first], self.labels[first]);
        ensure!(self.value.shape()[second] == len, "the axes of one label differ in length");
        let others = (0..self.labels.len()).filter(|axis| ![first, second].contains(axis));
        let order: Vec<usize> = others.chain([first, second]).collect();
        let (square, kept) = (n.transpose(self.value, &order)?, order.len() - 2);
        let shape = [&square.shape()[..kept], &[len * len]].concat();
        let flat = n.reshape(square, &shape)?;
        self.value = n.b.slice(flat, kept, &0.into(), len, len as i64 + 1)?;
        self.labels = order[..kept].iter().map(|&axis| self.labels[axis]).chain([label]).collect();
        self.diagonal(n)
    }

    /// Drops each axis of length 1 whose label has another length in `other`.
    fn without_broadcast_axes(mut self, n: &mut Node, other: &Self) -> Result<Self> {
        for axis in (0..self.labels.len()).rev() {
            let is_longer = other.lens(&[self.labels[axis]]).iter().any(|&len| len != 1);
            if self.value.shape()[axis] == 1 && is_longer {
                self.value = n.pick(self.value, axis, 0)?;
                self.labels.remove(axis);
            }
        }
        Ok(self)
    }

    fn sum_out(mut self, n: &mut Node, needed: &[Label]) -> Result<Self> {
        let summed = (0..self.labels.len()).filter(|&axis| !needed.contains(&self.labels[axis]));
        let summed: Vec<usize> = summed.collect();
        if !summed.is_empty() {
            let to = dtype(&self.value);
            let sums = n.b.reduce(ReduceOp::Sum, self.value, &summed, false, None)?;
            self.value = n.narrow_sums(sums, to)?;
            self.labels.retain(|label| needed.contains(label));
        }
        Ok(self)
    }

    /// Batch axes, then a matrix whose sides merge the axes of `rows` and of `columns`.
    fn matrices(&self, n: &mut Node, [batch, rows, columns]: [&[Label]; 3]) -> Result {
        let x = self.arranged(n, &[batch, rows, columns].concat())?;
        let sides = [rows, columns].map(|side| self.lens(side).iter().product());
        n.reshape(x, &[&self.lens(batch), &sides[..]].concat())
    }

    fn lens(&self, labels: &[Label]) -> Vec<u64> {
        labels.iter().filter_map(|&label| Some(self.value.shape()[self.axis(label)?])).collect()
    }
}

/// Multiplies two terms, summing over the labels that are not needed `later`.
fn contract(n: &mut Node, a: Term, b: Term, later: &[Label]) -> Result<Term> {
    let a = a.without_broadcast_axes(n, &b)?;
    let b = b.without_broadcast_axes(n, &a)?;
    let a = a.sum_out(n, &[&b.labels, later].concat())?;
    let b = b.sum_out(n, &[&a.labels, later].concat())?;
    let (shared, rows): (Vec<_>, Vec<_>) = a.labels.iter().partition(|l| b.labels.contains(l));
    let (batch, summed): (Vec<_>, Vec<_>) = shared.iter().partition(|l| later.contains(l));
    let columns: Vec<_> = b.labels.iter().copied().filter(|l| !shared.contains(l)).collect();
    ensure!(a.lens(&summed) == b.lens(&summed), "the axes that are summed differ in length");
    let (left, right) =
        (a.matrices(n, [&batch, &rows, &summed])?, b.matrices(n, [&batch, &summed, &columns])?);
    let y = n.b.matmul(left, right, Accumulate::default())?;
    let shape = [&y.shape()[..batch.len()], &a.lens(&rows), &b.lens(&columns)].concat();
    let y = n.reshape(y, &shape)?;
    Ok(Term { value: n.narrow_sums(y, dtype(&a.value))?, labels: [batch, rows, columns].concat() })
}
