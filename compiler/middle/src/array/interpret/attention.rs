//! Attention, one query and one block of keys at a time, as [its definition](crate::array::Attention)
//! has it.

use tensim_isa::BinaryOp::{Add, Div, Max, Mul, Sub};
use tensim_isa::num::{self, Dot};
use tensim_isa::{DType, Round, UnaryOp};

use super::State;
use super::ops::plane;
use super::product::multiply;
use crate::array::{Attention, KEY_BLOCK, View};

/// The elements of one head.
struct Head<'a> {
    /// For each block of keys, its transpose.
    keys: Vec<Vec<u64>>,
    values: &'a [u64],
}

impl State<'_> {
    pub(super) fn attention(&self, dst: &View, attention: &Attention) -> Vec<u64> {
        let Attention { q, k, v, mask, wide, .. } = attention;
        let rows = attention.batch_rank();
        let [queries, keys, depth] =
            [q.shape[rows], k.shape[rows], k.shape[rows + 1]].map(|it| it as usize);
        let (all_q, all_k, all_v) = (self.read(q), self.read(k), self.read(v));
        let mask = mask.as_ref().map(|mask| self.read(mask));
        let mut masks = mask.iter().flat_map(|mask| mask.chunks(keys));
        let mut results = vec![];
        let heads = all_q.chunks(plane(q)).zip(all_k.chunks(plane(k))).zip(all_v.chunks(plane(v)));
        for ((q, k), values) in heads {
            let transpose = |block: &[u64]| {
                (0..depth).flat_map(|at| block[at..].iter().step_by(depth)).copied().collect()
            };
            let head = Head {
                keys: k.chunks(KEY_BLOCK as usize * depth).map(transpose).collect(),
                values,
            };
            for (index, query) in q.chunks(depth).enumerate() {
                let position = (index + keys) as i64 - queries as i64;
                results.extend(self.query(attention, &head, query, position, masks.next()));
            }
        }
        let round = |bits| num::convert(bits, *wide, self.dtype(dst), Round::Even, false);
        results.into_iter().map(round).collect()
    }

    fn query(
        &self,
        attention: &Attention,
        head: &Head,
        query: &[u64],
        position: i64,
        mask: Option<&[u64]>,
    ) -> Vec<u64> {
        let (wide, width) =
            (attention.wide, attention.v.shape[attention.batch_rank() + 1] as usize);
        let arithmetic = attention.arithmetic;
        let dot = |view| Dot { a: self.dtype(view), b: self.dtype(view), acc: wide, arithmetic };
        let (mut top, mut total, mut sums) = (attention.least(), 0, vec![0; width]);
        let blocks = head.keys.iter().zip(head.values.chunks(KEY_BLOCK as usize * width));
        for (first, (keys, values)) in (0..).step_by(KEY_BLOCK as usize).zip(blocks) {
            let count = values.len() / width;
            let sees = |key: usize| attention.band.sees(key as i64 - position);
            if !(first..first + count).any(sees) {
                continue;
            }
            let mut scores = vec![0; count];
            multiply(dot(&attention.k), &mut scores, query, keys, count);
            for (key, x) in (first..).zip(&mut scores) {
                *x = match sees(key) {
                    true => self.score(attention, *x, mask.map(|mask| mask[key])),
                    false => attention.number(f64::NEG_INFINITY),
                };
            }
            (self.observer)(wide, &scores);
            let new = scores.iter().fold(top, |top, &x| Max.apply(wide, top, x));
            let weigh = |x| UnaryOp::Exp.apply(wide, Sub.apply(wide, x, new));
            let (decay, narrow) = (weigh(top), self.dtype(&attention.v));
            let round = |x| num::convert(weigh(x), wide, narrow, Round::Even, false);
            let weights: Vec<_> = scores.into_iter().map(round).collect();
            let add = |total, &weight| Add.apply(wide, total, num::widen(weight, narrow, wide));
            total = weights.iter().fold(Mul.apply(wide, total, decay), add);
            sums.iter_mut().for_each(|sum| *sum = Mul.apply(wide, *sum, decay));
            multiply(dot(&attention.v), &mut sums, &weights, values, width);
            top = new;
        }
        let one = attention.number(1.0);
        let share = Div.apply(wide, one, Max.apply(wide, total, one));
        sums.into_iter().map(|sum| Mul.apply(wide, sum, share)).collect()
    }

    /// From the product of a query and a key, and their element of the mask.
    fn score(&self, attention: &Attention, product: u64, mask: Option<u64>) -> u64 {
        let wide = attention.wide;
        let mut x = Mul.apply(wide, product, attention.scale);
        if let Some(cap) = attention.softcap {
            x = Mul.apply(wide, UnaryOp::Tanh.apply(wide, Div.apply(wide, x, cap)), cap);
        }
        match attention.mask.as_ref().map(|view| self.dtype(view)).zip(mask) {
            Some((DType::Bool, 0)) => attention.number(f64::NEG_INFINITY),
            Some((DType::Bool, _)) | None => x,
            Some((dtype, bits)) => Add.apply(wide, x, num::widen(bits, dtype, wide)),
        }
    }
}
