//! The kinds of step that a random program takes, each a statement or a few.

use tensim_isa::{DType, Window};

use super::{Array, Generator};

impl Generator {
    pub(super) fn step(&mut self) {
        match self.rng.u8(..43) {
            0..=2 => self.map(),
            3..=6 => self.stencils(),
            7 | 8 => self.recurrence(),
            9 | 10 => self.reduce(),
            11..=13 => self.matmul(),
            14 | 15 => self.conv(),
            16 => self.pool(),
            17 => self.gather(),
            18 => self.join(),
            19 => self.rearrange(),
            20 => self.convert(),
            21 => self.normalise(),
            22 => [Self::conv, Self::conv].into_iter().for_each(|step| step(self)),
            23..=25 => self.scatter(),
            26 => self.pick_elements(),
            27 => self.search(),
            28 | 29 => self.cumsum(),
            30 => self.branch(),
            32..=34 => self.attention(),
            35 | 36 => self.repack(),
            37..=40 => self.narrow_matmul(),
            41 | 42 => self.narrow_conv(),
            _ => [Self::matmul, Self::normalise, Self::matmul]
                .into_iter()
                .for_each(|step| step(self)),
        }
    }

    /// Names a result, often after some element-wise work on it.
    pub(super) fn result(&mut self, dtype: DType, shape: &[u64], expr: String) {
        let expr = if self.one_in(3) { self.around(expr, dtype, shape) } else { expr };
        self.define(dtype, shape, expr);
    }

    fn map(&mut self) {
        let Array { name, dtype, shape, .. } = self.subject(0..=4);
        let expr = self.around(name, dtype, &shape);
        self.define(dtype, &shape, expr);
    }

    /// Both results of a function that chooses by a param.
    fn branch(&mut self) {
        let Array { name, dtype, shape, .. } = self.subject(0..=4);
        let [a, b] = [0, 1].map(|_| self.tree(dtype, 2, &mut |_| "x".into()));
        let [first, second] = [0, 1].map(|_| self.add('t', dtype, &shape, false).name);
        self.declarations += &format!("param p_{first} = {}\n", self.rng.u8(..3));
        self.line(format!("fn f_{first}(x) {{\nif p_{first} == 0 {{ return x, {a} }}"));
        self.line(format!("if p_{first} == 1 {{ let y = {a} }} else {{ let y = {b} }}"));
        self.line(format!("return y, x\n}}\nlet {first}, {second} = f_{first}({name})"));
    }

    /// A few arrays that read one another, and themselves, at offsets; perhaps in a loop.
    fn stencils(&mut self) {
        let first = self.subject(1..=3);
        let (dtype, shape) = (first.dtype, first.shape.clone());
        let mut arrays = vec![first];
        for _ in 0..self.rng.u8(1..=3) {
            let start = (!self.one_in(3)).then(|| self.operand(dtype, &shape));
            let array = self.variable(dtype, &shape);
            start.into_iter().for_each(|start| self.line(format!("{} = {start}", array.name)));
            arrays.push(array);
        }
        let trips = self.one_in(3).then(|| self.rng.u8(1..=4));
        trips.into_iter().for_each(|trips| self.line(format!("for i in 0..{trips} {{")));
        let mut region = self.region(&shape);
        for position in 0..self.rng.usize(1..=4) {
            if self.one_in(4) {
                region = self.region(&shape);
            }
            let mut leaf = |this: &mut Self| {
                let name = this.pick(&arrays).name;
                let offset = region.iter().zip(&shape).map(|(&(start, end), &len)| {
                    this.rng.i64(-(start.min(2) as i64)..=(len - end).min(2) as i64)
                });
                let offset: Vec<i64> = offset.collect();
                if this.one_in(2) { name } else { format!("{name}@{offset:?}") }
            };
            let depth = self.rng.u8(..=2);
            let expr = self.tree(dtype, depth, &mut leaf);
            let counter = if trips.is_some() { self.sometimes(4, &[" + i"]) } else { "" };
            let ranges: Vec<_> =
                region.iter().map(|(start, end)| format!("{start}..{end}")).collect();
            let dst = &arrays[1 + position % (arrays.len() - 1)].name;
            self.line(format!("[{}] {dst} = {expr}{counter}", ranges.join(", ")));
        }
        trips.into_iter().for_each(|_| self.line("}".into()));
    }

    fn region(&mut self, shape: &[u64]) -> Vec<(u64, u64)> {
        let mut margin = |len: u64| self.rng.u64(..=2).min((len - 1) / 2);
        shape.iter().map(|&len| (margin(len), len - margin(len))).collect()
    }

    /// A loop whose variable picks rows.
    fn recurrence(&mut self) {
        let Array { name: x, dtype, shape, .. } = self.subject(2..=3);
        let (rows, columns) = (shape[0].min(6), shape[shape.len() - 1]);
        let weights = self.operand(dtype, &[columns, columns]);
        let y = self.variable(dtype, &shape).name;
        let product = format!("matmul({y}[i - 1] + {x}[i], {weights})");
        let product = self.converted(product, dtype.accumulator(), dtype);
        let reads = [format!("{y}[i - 1]"), format!("{x}[i]"), format!("{x}[{rows} - 1 - i]")];
        let expr = self.tree(dtype, 2, &mut |this| this.pick(&reads));
        self.line(format!("{y}[0] = {x}[-1]\nfor i in 1..{rows} {{"));
        let body = match self.rng.u8(..4) {
            0 => format!("{y}[i] = min({product}, 2)"),
            1 => format!("let row = {expr}\n{y}[i] = row + max(row)"),
            2 if shape.len() == 2 => {
                format!("for j in 0..{columns}:3 {{ {y}[i, j] = {y}[i - 1, j] + {x}[i, j] + i }}")
            }
            _ => format!("{y}[i] = {expr}"),
        };
        self.line(body + "\n}");
    }

    fn reduce(&mut self) {
        let Array { name, dtype, shape, .. } = self.subject(1..=4);
        let x = if self.one_in(3) { self.around(name, dtype, &shape) } else { name };
        let always = self.rng.usize(..shape.len());
        let axes: Vec<usize> =
            (0..shape.len()).filter(|&a| a == always || self.one_in(4)).collect();
        let keepdims = self.one_in(2);
        let kept = (0..shape.len()).filter(|axis| keepdims || !axes.contains(axis));
        let shape: Vec<_> = kept.map(|a| if axes.contains(&a) { 1 } else { shape[a] }).collect();
        let mean = if dtype.is_float() { "mean" } else { "prod" };
        let op = self.pick(&["sum", "sum", "max", "min", mean]);
        let dtype = if matches!(op, "max" | "min") { dtype } else { dtype.accumulator() };
        self.result(dtype, &shape, format!("{op}({x}, axis = {axes:?}, keepdims = {keepdims})"));
    }

    /// A product's left factor in a type of its own, the right factor's type, and the options and
    /// type of its sums.
    fn factors(&mut self, x: &Array, result: &[u64]) -> (String, DType, String, DType) {
        let left = if self.one_in(3) { self.dtype() } else { x.dtype };
        let is_mixed = left.is_integer() && left.bits() == 8 && self.one_in(3);
        let right = if is_mixed { self.pick(&[DType::I8, DType::U8]) } else { left };
        let widest = if left.is_float() { DType::F64 } else { DType::I64 };
        let acc = match self.rng.u8(..12) {
            0 => widest,
            1 if left.bits() > 8 => left,
            _ => left.accumulator(),
        };
        let mut options = self.sometimes(5, &[", fused = false"]).to_owned();
        if acc != left.accumulator() {
            options += &format!(", acc = {acc}");
        }
        match self.rng.u8(..8) {
            0 => options += &format!(", init = {}", self.operand(acc, result)),
            1 => options += &format!(", init = {}", self.smaller(acc, result)),
            _ => {}
        }
        (self.converted(x.name.clone(), x.dtype, left), right, options, acc)
    }

    fn matmul(&mut self) {
        let least_rank = if self.one_in(8) { 1 } else { 2 };
        let x = self.subject(least_rank..=4);
        let (&k, outer) = x.shape.split_last().expect("it is not a scalar");
        let batch = &outer[..outer.len().saturating_sub(1)];
        let columns = if self.one_in(10) { vec![] } else { vec![self.len()] };
        let batch = if columns.is_empty() || self.one_in(3) { &[] } else { batch };
        let shape = [outer, &columns].concat();
        let (a, right, options, acc) = self.factors(&x, &shape);
        let b = self.operand(right, &[batch, &[k], &columns].concat());
        self.result(acc, &shape, format!("matmul({a}, {b}{options})"));
    }

    /// A window that fits `x`, its arguments, and the shape of the result.
    pub(super) fn window(&mut self, x: &Array, channels: u64) -> (Window, String, [u64; 4]) {
        loop {
            let mut pair = |choices: &[u64]| [self.pick(choices), self.pick(choices)];
            let (size, stride, dilation) =
                (pair(&[1, 2, 3, 3]), pair(&[1, 1, 2, 3]), pair(&[1, 1, 1, 2]));
            let mut pad = || [0, 1].map(|axis| self.rng.u64(..size[axis]));
            let window = Window { size, stride, dilation, before: pad(), after: pad() };
            if let [Some(p), Some(q)] = [0, 1].map(|axis| window.outputs(axis, x.shape[2 + axis])) {
                let pad = [window.before, window.after].concat();
                let text = format!("stride = {stride:?}, pad = {pad:?}, dilation = {dilation:?}");
                return (window, text, [x.shape[0], channels, p, q]);
            }
        }
    }

    fn conv(&mut self) {
        let x = self.subject(4..=4);
        let divisors: Vec<u64> =
            (1..=x.shape[1]).filter(|&d| x.shape[1].is_multiple_of(d)).collect();
        let groups = if self.one_in(3) { self.pick(&divisors) } else { 1 };
        let filters = groups * self.rng.u64(1..=9_u64.div_ceil(groups));
        let (Window { size: [r, s], .. }, window, shape) = self.window(&x, filters);
        let (image, right, options, acc) = self.factors(&x, &shape);
        let w = self.operand(right, &[filters, x.shape[1] / groups, r, s]);
        self.result(
            acc,
            &shape,
            format!("conv({image}, {w}, {window}, groups = {groups}{options})"),
        );
    }

    fn pool(&mut self) {
        let x = self.subject(4..=4);
        let (Window { size, .. }, window, shape) = self.window(&x, x.shape[1]);
        let (op, dtype) = match x.dtype.is_float() && self.one_in(2) {
            true => ("avgpool", x.dtype.accumulator()),
            false => ("maxpool", x.dtype),
        };
        self.result(dtype, &shape, format!("{op}({}, {size:?}, {window})", x.name));
    }

    fn gather(&mut self) {
        let Array { name, dtype, mut shape, .. } = self.subject(1..=3);
        let axis = if self.one_in(2) { 0 } else { self.rng.usize(..shape.len()) };
        let picks = if self.one_in(3) { vec![2, self.rng.u64(1..=5)] } else { vec![self.len()] };
        let indices = self.indices(shape[axis], &picks);
        shape.splice(axis..=axis, picks);
        self.result(dtype, &shape, format!("gather({name}, {indices}, axis = {axis})"));
    }

    fn join(&mut self) {
        let Array { name, dtype, mut shape, .. } = self.subject(1..=4);
        let expr = if shape.len() < 4 && self.one_in(4) {
            let (axis, other) = (self.rng.usize(..=shape.len()), self.operand(dtype, &shape));
            let zeros = format!("zeros({shape:?}, {dtype})");
            shape.insert(axis, 3);
            format!("stack([{other}, {zeros}, {name}], axis = {axis})")
        } else if self.one_in(2) {
            let (axis, mut other) = (self.rng.usize(..shape.len()), shape.clone());
            other[axis] = self.rng.u64(1..=5);
            shape[axis] += other[axis];
            let part = self.operand(dtype, &other);
            format!("concat([{name}, {}], axis = {axis})", self.around(part, dtype, &other))
        } else {
            let mut side = || shape.iter().map(|_| self.pick(&[0, 0, 1, 2])).collect::<Vec<u64>>();
            let (before, after) = (side(), side());
            (0..shape.len()).for_each(|axis| shape[axis] += before[axis] + after[axis]);
            format!("pad({name}, {before:?}, {after:?}, value = {})", self.literal(dtype))
        };
        self.result(dtype, &shape, expr);
    }

    /// A view of an array, or an array assigned a view of itself.
    fn rearrange(&mut self) {
        let x = self.subject(1..=4);
        let mut order: Vec<usize> = (0..x.shape.len()).collect();
        self.rng.shuffle(&mut order);
        let mut shape: Vec<u64> = order.iter().map(|&axis| x.shape[axis]).collect();
        let mut expr = format!("transpose({}, {order:?})", x.name);
        match self.rng.u8(..5) {
            4 if shape.len() > 1 => {
                expr = format!("{}({expr}, {})", self.pick(&["tril", "triu"]), self.rng.i8(-2..3));
            }
            0 => {}
            1 => {
                self.rng.shuffle(&mut shape);
                expr = format!("reshape({expr}, {shape:?})");
            }
            _ => {
                let y = self.variable(x.dtype, &x.shape);
                let part: Vec<u64> = x.shape.iter().map(|&len| self.rng.u64(1..=len)).collect();
                let (dst, src) = (self.cut(&y, &part), self.cut(&y, &part));
                let src = if self.one_in(2) { format!("flip({src}, -1)") } else { src };
                let expr = self.around(src, x.dtype, &part);
                return self.line(format!("{} = {}\n{dst} = {expr}", y.name, x.name));
            }
        }
        self.result(x.dtype, &shape, expr);
    }

    fn convert(&mut self) {
        let Array { name, dtype: from, shape, .. } = self.subject(0..=4);
        let to = if from.is_float() { self.integer() } else { self.float() };
        let float = if from.is_float() { from } else { to };
        let scale = match self.one_in(2) {
            true => "0.125".to_owned(),
            false => format!("abs({}) + 0.125", self.smaller(float, &shape)),
        };
        let (to, expr) = match self.rng.u8(..4) {
            3 => {
                let is_alike =
                    |to: &DType| to.bits() == from.bits() && to.computes() && *to != DType::Bool;
                let to = self.pick(&Vec::from_iter(DType::ALL.into_iter().filter(is_alike)));
                // The other steps take no unsigned type that is wider than a byte.
                let kept = if matches!(to, DType::U16 | DType::U32) { DType::I64 } else { to };
                (kept, self.converted(format!("bitcast({name}, {to})"), to, kept))
            }
            0 => (to, format!("convert({name}, {to}, scale = {scale}, bias = -0.5)")),
            1 if from.is_float() => (to, format!("quantize({name}, {to}, {scale}, 3)")),
            1 => (to, format!("dequantize({name}, convert({scale}, {to}), 3)")),
            _ => {
                let to = self.dtype();
                (to, self.converted(name, from, to))
            }
        };
        self.result(to, &shape, expr);
    }

    fn normalise(&mut self) {
        let Array { name, dtype: from, shape, .. } = self.subject(1..=4);
        let dtype = if from.is_float() { from } else { DType::F32 };
        let x = self.converted(name, from, dtype);
        let function = self.pick(&["softmax", "softmax", "layer_norm"]);
        let axis = self.sometimes(4, &[", axis = 0"]);
        self.result(dtype, &shape, format!("{function}({x}{axis})"));
    }
}
