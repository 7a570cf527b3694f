//! Steps that take indices or give them, and scans.

use tensim_isa::{DType, Number};

use super::{Array, Generator};

impl Generator {
    /// An input of valid indices into an axis of `len`. Some are negative, and many repeat.
    pub(super) fn indices(&mut self, len: u64, shape: &[u64]) -> String {
        let (len, dtype) = (len as i64, self.pick(&[DType::I32, DType::I64]));
        let numbers = (0..shape.iter().product()).map(|_| Number::Int(self.rng.i64(-len..len)));
        let numbers = numbers.collect();
        self.input_of(dtype, shape, numbers).name
    }

    /// Subscripts for an array of `shape`, of which one or more are arrays, and the shape that they
    /// select.
    fn subscripts(&mut self, shape: &[u64]) -> (String, Vec<u64>) {
        let common = match self.rng.u8(..6) {
            0 => vec![],
            1 if shape.len() < 4 => vec![self.rng.u64(1..=3), self.rng.u64(1..=5)],
            _ => vec![self.len()],
        };
        let always = self.rng.usize(..shape.len());
        let (mut texts, mut selected, mut arrays) = (vec![], vec![], vec![]);
        for (axis, &len) in shape.iter().enumerate() {
            if axis == always || self.one_in(3) {
                let is_whole = |this: &mut Self| axis == always || !this.one_in(3);
                let own: Vec<_> =
                    common.iter().map(|&len| if is_whole(self) { len } else { 1 }).collect();
                texts.push(self.indices(len, &own));
                arrays.push(selected.len());
            } else {
                let start = if self.one_in(3) { self.rng.u64(..len) } else { 0 };
                let step = self.pick(&[1, 1, 1, 2]);
                texts.push(format!("{start}..:{step}"));
                selected.push((len - start).div_ceil(step));
            }
        }
        let at = if arrays.iter().all(|&at| at == arrays[0]) { arrays[0] } else { 0 };
        selected.splice(at..at, common);
        (texts.join(", "), selected)
    }

    pub(super) fn pick_elements(&mut self) {
        let Array { mut name, dtype, mut shape, .. } = self.subject(2..=3);
        match self.rng.u8(..4) {
            0 => name = format!("flip({name}, {})", self.rng.usize(..shape.len())),
            1 => (name, shape) = (format!("{name}.T"), shape.into_iter().rev().collect()),
            _ => {}
        }
        let (subscripts, selected) = self.subscripts(&shape);
        self.result(dtype, &selected, format!("{name}[{subscripts}]"));
    }

    /// A few scatters into one array, which they may read as well; perhaps in a loop.
    pub(super) fn scatter(&mut self) {
        let Array { name: x, dtype, shape, .. } = self.subject(1..=3);
        let is_copy = !self.one_in(4);
        let y = self.variable(dtype, &shape).name;
        if is_copy {
            self.line(format!("{y} = {x}"));
        }
        let trips = self.one_in(4).then(|| shape[0].min(3));
        trips.into_iter().for_each(|trips| self.line(format!("for i in 0..{trips} {{")));
        let (part, shape) = match trips.is_some() && shape.len() > 1 && self.one_in(2) {
            true => ("[i]", &shape[1..]),
            false => ("", &shape[..]),
        };
        for first in [true, false].into_iter().take(self.rng.usize(1..=2)) {
            let (subscripts, selected) = self.subscripts(shape);
            let value = match self.rng.u8(..5) {
                _ if first && !is_copy => format!("{x}{part}[{subscripts}]"),
                0 => format!("{y}{part}[{subscripts}]"),
                1 => self.smaller(dtype, &selected),
                _ => self.operand(dtype, &selected),
            };
            let value = match self.rng.u8(..8) {
                0 if is_copy => self.literal(dtype).into(),
                1..4 => self.around(value, dtype, &selected),
                _ => value,
            };
            let op = self.pick(&["=", "=", "=", "+=", "+=", "-=", "*="]);
            self.line(format!("{y}{part}[{subscripts}] {op} {value}"));
        }
        trips.into_iter().for_each(|_| self.line("}".into()));
    }

    /// `argmax`, `argmin` or `topk`, often of rounded numbers, so that there are ties.
    pub(super) fn search(&mut self) {
        let Array { name, dtype, mut shape, .. } = self.subject(1..=4);
        let x = if dtype.is_float() && self.one_in(2) { format!("round({name})") } else { name };
        let axis = self.rng.usize(..shape.len());
        if self.one_in(2) {
            shape.remove(axis);
            let function = self.pick(&["argmax", "argmin"]);
            return self.result(DType::I32, &shape, format!("{function}({x}, axis = {axis})"));
        }
        let (k, largest) = (self.rng.u64(1..=shape[axis].min(5)), self.rng.bool());
        shape[axis] = k;
        let [indices, values] = [DType::I32, dtype].map(|it| self.add('t', it, &shape, false).name);
        self.line(format!("let {values}, {indices} = topk({x}, {k}, {axis}, {largest})"));
    }

    pub(super) fn cumsum(&mut self) {
        let Array { name, dtype, shape, .. } = self.subject(1..=4);
        let x = if self.one_in(3) { self.around(name, dtype, &shape) } else { name };
        let axis = self.rng.usize(..shape.len());
        let acc = if dtype.bits() > 8 && self.one_in(4) { dtype } else { dtype.accumulator() };
        self.result(acc, &shape, format!("cumsum({x}, axis = {axis}, acc = {acc})"));
    }
}
