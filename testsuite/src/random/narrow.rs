//! Steps with packed types, and products whose factors have companions.

use tensim_isa::num::Scaled;
use tensim_isa::{DType, Number, Sparsity, Window};

use super::{Array, Generator};

const PACKED: [DType; 6] = [DType::I4, DType::U4, DType::U2, DType::E2M1, DType::E2M3, DType::E3M2];

/// One factor of a product, as it is written.
struct Factor {
    text: String,
    /// Its companions, each after a comma.
    options: String,
    values: DType,
}

impl Generator {
    /// Moves packed elements about, at places that are seldom on bytes.
    pub(super) fn repack(&mut self) {
        let Array { name, dtype: from, shape, .. } = self.subject(1..=3);
        let dtype = self.pick(&PACKED);
        let packed = self.variable(dtype, &shape);
        let first = self.converted(name, from, dtype);
        self.line(format!("{} = {first}", packed.name));
        let part: Vec<_> = shape.iter().map(|&len| self.rng.u64(1..=len)).collect();
        let (place, other) = (self.cut(&packed, &part), self.operand(dtype, &part));
        self.line(format!("{place} = {other}"));
        let (rows, to) = (self.len(), self.dtype());
        let indices = self.indices(shape[0], &[rows]);
        let (shape, expr) = match self.rng.u8(..3) {
            0 => ([&[rows], &shape[1..]].concat(), format!("gather({}, {indices})", packed.name)),
            1 => (shape.into_iter().rev().collect(), format!("transpose({})", packed.name)),
            _ => (part.clone(), self.cut(&packed, &part)),
        };
        self.result(to, &shape, format!("convert({expr}, {to})"));
        let at = self.arrays.iter().position(|it| it.name == packed.name).expect("it was added");
        self.arrays[at].is_used = true;
    }

    pub(super) fn narrow_matmul(&mut self) {
        let x = self.subject(2..=3);
        let (rank, n) = (x.shape.len(), self.len());
        let batch = if self.one_in(2) { &[] } else { &x.shape[..rank - 2] };
        let right = [batch, &[x.shape[rank - 1], n]].concat();
        let (a, b, options, acc) =
            self.narrow_factors(&x, &right, ["a", "b"], [rank - 1, batch.len()], true);
        self.result(
            acc,
            &[&x.shape[..rank - 1], &[n]].concat(),
            format!("matmul({a}, {b}{options})"),
        );
    }

    pub(super) fn narrow_conv(&mut self) {
        let (dtype, channels) = (self.float(), self.rng.u64(1..=12));
        let shape = [self.rng.u64(1..=2), channels, self.rng.u64(1..=9), self.rng.u64(1..=9)];
        let x = if self.one_in(2) { self.subject(4..=4) } else { self.input(dtype, &shape) };
        let groups = if x.shape[1].is_multiple_of(2) && self.one_in(3) { 2 } else { 1 };
        let filters = groups * self.rng.u64(1..=8);
        let (Window { size: [r, s], .. }, window, shape) = self.window(&x, filters);
        let weights = [filters, x.shape[1] / groups, r, s];
        let (x, w, options, acc) =
            self.narrow_factors(&x, &weights, ["x", "w"], [1, 1], groups == 1);
        self.result(acc, &shape, format!("conv({x}, {w}, {window}, groups = {groups}{options})"));
    }

    /// Two factors that are summed along `axes`, their options, and the type of the sums.
    fn narrow_factors(
        &mut self,
        x: &Array,
        right: &[u64],
        names: [&str; 2],
        axes: [usize; 2],
        may_scale_left: bool,
    ) -> (String, String, String, DType) {
        let is_scaled = [may_scale_left && self.one_in(2), !self.one_in(3)];
        let plain = match self.rng.u8(..4) {
            0 => self.pick(&PACKED),
            1 => self.pick(&[DType::I8, DType::U8]),
            _ => self.float(),
        };
        let blocks = [(); 2].map(|()| self.pick(&[1, 2, 4, 4, 6, 8, 16, 32]));
        let (mut stored, mut options) = (right.to_vec(), String::new());
        if self.one_in(2) {
            let pattern: Sparsity =
                self.pick(&["2:4", "2:4", "1:2", "1:4", "2:3", "4:8"]).parse().expect("it is one");
            stored[axes[1]] = pattern.of(right[axes[1]]);
            let index = self.sparse_indices(pattern, right, axes[1]);
            options += &format!(
                ", {}_index = {index}, sparsity = ({}, {})",
                names[1],
                pattern.kept(),
                pattern.group()
            );
        }
        if is_scaled != [false; 2] {
            options += &format!(", block = {blocks:?}");
        }
        let [a, b] = [0, 1].map(|which| {
            let scaled = is_scaled[which].then(|| self.scaled_types());
            let dtype = scaled.map_or(plain, |it| it.elements);
            let text = match which {
                0 => self.converted(x.name.clone(), x.dtype, dtype),
                _ => self.operand(dtype, &stored),
            };
            let mut shape = [&x.shape[..], right][which].to_vec();
            shape[axes[which]] = shape[axes[which]].div_ceil(blocks[which]);
            let options = scaled.map_or(String::new(), |it| self.scales(it, names[which], &shape));
            Factor { text, options, values: scaled.map_or(plain, Scaled::values) }
        });
        let acc = match [a.values, b.values] {
            [DType::F64, _] | [_, DType::F64] => DType::F64,
            values if values.iter().any(|it| it.is_float()) => DType::F32,
            _ => DType::I32,
        };
        (a.text, b.text, options + &a.options + &b.options, acc)
    }

    fn scaled_types(&mut self) -> Scaled {
        use DType::{BF16, E2M1, E2M3, E3M2, E4M3, E5M2, E8M0, F16, F32, F64, I4, I8, U4, U8};
        loop {
            let elements = self.pick(&[I4, I4, U4, I8, U8, E2M1, E2M1, E2M3, E3M2, E4M3, E5M2]);
            let scaled = Scaled {
                elements,
                scales: self.pick(&[E8M0, E8M0, E4M3, F16, F16, BF16, F32, F64]),
            };
            if scaled.is_valid() {
                return scaled;
            }
        }
    }

    fn scales(&mut self, scaled: Scaled, factor: &str, shape: &[u64]) -> String {
        let numbers = (0..shape.iter().product())
            .map(|_: u64| Number::Float(0.01 + self.rng.f64()))
            .collect();
        let mut options =
            format!(", {factor}_scale = {}", self.input_of(scaled.scales, shape, numbers).name);
        if self.one_in(4) {
            options += &format!(", {factor}_zero = {}", self.smaller(scaled.elements, shape));
        }
        options
    }

    /// For a factor whose dense form has this shape.
    fn sparse_indices(&mut self, pattern: Sparsity, dense: &[u64], axis: usize) -> String {
        let mut shape = dense.to_vec();
        let (depth, inner) = (dense[axis], dense[axis + 1..].iter().product::<u64>() as usize);
        shape[axis] = pattern.of(depth);
        let mut numbers = vec![Number::ZERO; shape.iter().product::<u64>() as usize];
        for block in numbers.chunks_mut(shape[axis] as usize * inner) {
            for sum in 0..inner {
                let groups = (0..depth).step_by(pattern.group() as usize).flat_map(|first| {
                    let mut kept = self.rng.choose_multiple(
                        0..pattern.group().min(depth - first),
                        pattern.kept() as usize,
                    );
                    kept.sort_unstable();
                    kept
                });
                groups.enumerate().for_each(|(term, index)| {
                    block[term * inner + sum] = Number::Int(index as i64)
                });
            }
        }
        let dtype = self.pick(&[pattern.index_type(), pattern.index_type(), DType::I32]);
        self.input_of(dtype, &shape, numbers).name
    }
}
