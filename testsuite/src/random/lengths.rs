//! Random programs with states, and with arguments and loop variables that set offsets and lengths.
//!
//! Every array has the same rows and columns, so any range of rows suits any array. The arguments
//! are `p`, which reaches nearly all the rows, and `n`, which is small.

use std::ops::Range;

use tensim_isa::DType;

use super::{Case, Generator};

/// The most that `n` can be.
const FEW: u64 = 3;

/// Ranges of rows, with whether each always has some.
const RANGES: [(&str, bool); 9] = [
    ("..p", false),
    ("..p + 1", true),
    ("..p + n + 1", true),
    ("p..p + n", false),
    ("p..", true),
    ("n..p", false),
    ("1..2 * n", false),
    ("n..n + 2", true),
    ("p + 1..p + 3", true),
];

/// The same in a loop whose variable `t` is a row.
const TRIANGLES: [(&str, bool); 8] = [
    ("..t", false),
    ("..t + 1", true),
    ("t..", true),
    ("t + 1..", false),
    ("2..t", false),
    ("t..p", false),
    ("n..t + 1", false),
    ("..p + 1", true),
];

/// The same where `t` is at most 3.
const NEAR_P: [(&str, bool); 4] =
    [("..p + t", false), ("..p + t + 1", true), ("t..p + 2 * t", false), ("p..p + 3 - t", false)];

/// The same in an inner loop, whose variable `u` is a row too.
const WEDGES: [(&str, bool); 6] = [
    ("u..t", false),
    ("t..u + 1", false),
    ("..u + 1", true),
    ("u..", true),
    ("t..t + 1", true),
    ("u..u + 1", true),
];

/// A program, and the range of each of its arguments.
pub fn program_with_state(seed: u64) -> (Case, [(&'static str, Range<i64>); 2]) {
    let mut generator = Generator::new(seed);
    let most = if generator.one_in(5) { generator.rng.u64(250..600) } else { generator.len() };
    let least = generator.rng.u64(..=most.min(2));
    let arguments =
        [("p", least as i64..most as i64 + 1), ("n", 0..generator.rng.i64(1..=FEW as i64) + 1)];
    for (name, range) in &arguments {
        generator.declarations += &format!("arg {name} in {range:?}\n");
    }
    let dtype = generator.pick(&[DType::F32, DType::F32, DType::F16, DType::BF16, DType::I32]);
    let shape = [most + 2 * FEW, generator.rng.u64(1..=9)];
    let readable = vec![generator.input(dtype, &shape).name, "s0".into(), "s1".into()];
    generator.declarations += &format!("state s0, s1: {dtype}{shape:?}\n");
    let mut program =
        Stateful { generator, dtype, shape, readable, results: 0, ranges: &RANGES, depth: 0 };
    program.write();
    for _ in 0..program.generator.rng.usize(1..=5) {
        program.step();
    }
    let Generator { declarations, body, inputs, .. } = program.generator;
    (Case { source: declarations + &body, inputs }, arguments)
}

struct Stateful {
    generator: Generator,
    dtype: DType,
    shape: [u64; 2],
    /// The arrays of that type and shape. All but the first can be written.
    readable: Vec<String>,
    results: usize,
    /// Those that suit the open loops.
    ranges: &'static [(&'static str, bool)],
    /// How many of those there are.
    depth: usize,
}

impl Stateful {
    fn step(&mut self) {
        if self.depth < 2 && self.generator.one_in(3) {
            return self.repeat();
        }
        let (rows, has_some) = self.generator.pick(self.ranges);
        let (x, wide, [all, columns]) = (self.value(rows), self.dtype.accumulator(), self.shape);
        match self.generator.rng.u8(..12) {
            0 | 1 => self.write(),
            2 | 3 => self.reduce(rows, &x),
            4 => {
                let weights = self.generator.input(self.dtype, &[columns, columns]).name;
                self.result(wide, &self.shape.clone(), rows, format!("matmul({x}, {weights})"));
            }
            5 => {
                let other = self.value(rows);
                self.result(
                    wide,
                    &[columns, columns],
                    "..",
                    format!("matmul(transpose({x}), {other})"),
                );
            }
            6 => {
                let axis = self.generator.rng.u8(..2);
                self.result(wide, &self.shape.clone(), rows, format!("cumsum({x}, axis = {axis})"));
            }
            7 if has_some => {
                self.result(DType::I32, &[columns], "..", format!("argmax({x}, axis = 0)"));
                self.result(self.dtype, &[columns], "..", format!("({x})[-1]"));
            }
            8 => {
                let indices = self.generator.indices(all, &[all]);
                self.result(
                    self.dtype,
                    &self.shape.clone(),
                    rows,
                    format!("s0[({indices})[{rows}]]"),
                );
            }
            9 if self.dtype.is_float() => {
                let (normal, axis) =
                    (self.generator.pick(&["softmax", "layer_norm"]), self.generator.rng.u8(..2));
                self.result(
                    self.dtype,
                    &self.shape.clone(),
                    rows,
                    format!("{normal}({x}, axis = {axis})"),
                );
            }
            _ if self.dtype.is_float() => self.attention(),
            _ => self.write(),
        }
    }

    /// A loop of a few trips, which may depend on the loop around it.
    fn repeat(&mut self) {
        let rows = self.shape[0];
        let step = rows.div_ceil(self.generator.rng.u64(2..6));
        let (header, ranges) = match (self.depth, self.generator.rng.u8(..4)) {
            (0, 0) => ("t in 0..4".into(), &NEAR_P[..]),
            (0, 1) => (format!("t in {}..{rows}", rows - 4), &TRIANGLES[..]),
            (0, _) => (format!("t in 0..{rows}:{step}"), &TRIANGLES[..]),
            (_, 0) => (format!("u in 0..t:{step}"), &WEDGES[..]),
            (_, 1) => (format!("u in t + 1..{rows}:{step}"), &WEDGES[..]),
            (_, _) if self.ranges == NEAR_P => ("u in 1..t".into(), &WEDGES[..]),
            (_, _) => (format!("u in {}..t", rows - 4), &WEDGES[..]),
        };
        self.generator.line(format!("for {header} {{"));
        let outer = std::mem::replace(&mut self.ranges, ranges);
        self.depth += 1;
        for _ in 0..self.generator.rng.usize(1..=2) {
            self.step();
        }
        (self.ranges, self.depth) = (outer, self.depth - 1);
        self.generator.line("}".into());
    }

    /// An element-wise expression of some rows of the arrays, and of the arguments.
    fn value(&mut self, rows: &str) -> String {
        let (readable, depth) = (self.readable.clone(), self.generator.rng.u8(..=2));
        let mut is_first = true;
        let value = self.generator.tree(self.dtype, depth, &mut |this| {
            let (array, is_first) = (this.pick(&readable), std::mem::take(&mut is_first));
            match this.rng.u8(..8) {
                0 if !is_first => format!("{array}[p]"),
                1 => format!("({array}[{rows}] + n - p)"),
                2 if rows.contains("..") => format!("flip({array}[{rows}], 0)"),
                _ => format!("{array}[{rows}]"),
            }
        });
        format!("({value})")
    }

    fn write(&mut self) {
        if self.generator.one_in(3) {
            let name = format!("w{}", self.readable.len());
            let class = self.generator.pick(&["var", "output"]);
            self.generator.declarations +=
                &format!("{class} {name}: {}{:?}\n", self.dtype, self.shape);
            self.readable.push(name);
        }
        let (array, (rows, _)) =
            (self.generator.pick(&self.readable[1..]), self.generator.pick(self.ranges));
        let line = match self.generator.rng.u8(..6) {
            0 => format!("{array}[p] = {}", self.value("n")),
            1 => format!("for i in 0..3 {{ {array}[p + i] += {} }}", self.value("n + i")),
            2 => format!("for i in 0..2 {{ {array}[i..p + i] = {} }}", self.value("n..p + n")),
            3 => {
                let [a, b] = [(); 2].map(|()| self.generator.pick(&self.readable));
                format!("[1..p + 1, 0..{}] {array} = max({a}@(-1, 0), {b}@(1, 0))", self.shape[1])
            }
            _ => format!("{array}[{rows}] = {}", self.value(rows)),
        };
        self.generator.line(line);
    }

    fn reduce(&mut self, rows: &str, x: &str) {
        let mean = if self.dtype.is_float() { "mean" } else { "prod" };
        let op = self.generator.pick(&["sum", "max", "min", mean]);
        let dtype = if matches!(op, "max" | "min") { self.dtype } else { self.dtype.accumulator() };
        match self.generator.rng.u8(..4) {
            0 => self.result(dtype, &[self.shape[1]], "..", format!("{op}({x}, axis = 0)")),
            1 => self.result(dtype, &[self.shape[0]], rows, format!("{op}({x}, axis = 1)")),
            2 => self.result(dtype, &[1], "..", format!("{op}({x})")),
            _ => self.result(dtype, &[1], "..", format!("{op}({x}.T)")),
        }
    }

    fn attention(&mut self) {
        let choices = [
            ("p..p + n", "..p + n", true),
            ("p..p + 1", "..p + 1", true),
            ("..p", "..p + n", true),
            ("..2", "..p", false),
            ("..n", "p..", false),
            ("t..t + 1", "..t + 1", true),
            ("..t", "..t + 1", true),
            ("t..", "..", true),
            ("..t", "t + 1..", false),
            ("..n", "t..p", false),
        ];
        let choices = if self.depth == 0 { &choices[..5] } else { &choices[3..] };
        let (queries, keys, may_be_causal) = self.generator.pick(choices);
        let [mut q, mut k, mut v] = [queries, keys, keys].map(|rows| self.value(rows));
        if self.generator.one_in(2) {
            [k, v] = [(); 2].map(|()| self.scaled_rows(keys));
        } else if self.generator.one_in(2) {
            let to = self.generator.float();
            [q, k] =
                [q, format!("s0[{keys}]")].map(|it| self.generator.converted(it, self.dtype, to));
        }
        let mut options = self.generator.attention_options(may_be_causal, self.shape[0]);
        if self.generator.one_in(4) {
            options += &format!(", mask = {}[{keys}, 0] > -1", self.readable[0]);
        }
        self.result(
            self.dtype,
            &self.shape.clone(),
            queries,
            format!("attention({q}, {k}, {v}{options})"),
        );
    }

    /// Some `rows` of an 8-bit cache, each times a scale of its own.
    fn scaled_rows(&mut self, rows: &str) -> String {
        let stored = self.generator.pick(&[DType::I8, DType::E4M3]);
        let [narrow, scales] = [(stored, self.shape), (DType::F32, [self.shape[0], 1])]
            .map(|(dtype, shape)| format!("{}[{rows}]", self.generator.input(dtype, &shape).name));
        self.generator.scaled(&narrow, stored, &scales, self.dtype)
    }

    /// Writes some `rows` of a new output.
    fn result(&mut self, dtype: DType, shape: &[u64], rows: &str, value: String) {
        let name = format!("y{}", self.results);
        self.results += 1;
        self.generator.declarations += &format!("output {name}: {dtype}{shape:?}\n");
        // Every trip of a loop must leave its mark.
        let sign = if self.depth == 0 { "=" } else { "+=" };
        self.generator.line(format!("{name}[{rows}] {sign} {value}"));
        if (dtype, shape) == (self.dtype, &self.shape[..]) {
            self.readable.push(name);
        }
    }
}
