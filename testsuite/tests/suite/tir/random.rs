//! Random programs give the same bits unrolled, as loops, at every alias level, on several cores
//! and read back.

use std::collections::HashMap;

use fastrand::Rng;
use tensim_compiler::tensor::{Alias, Expr, Program, Stmt, Storage, Tensor, TensorId, Tile, Var};

use super::Tir;
use super::text::assert_round_trips;

/// The same operations in a straight line, with no variable or reference for `emit` to handle.
pub fn unrolled(tir: &Tir) -> Tir {
    let program = Program { body: vec![], ..tir.program.clone() };
    let mut unroller = Unroller { program, vars: HashMap::new(), references: HashMap::new() };
    let buffers =
        tir.program.tensors.iter().filter(|t| matches!(t.1.storage, Storage::Buffer { .. }));
    unroller.program.body.extend(buffers.map(|buffer| Stmt::Declare(buffer.0)));
    unroller.block(&tir.program.body);
    Tir { program: unroller.program, ..tir.clone() }
}

struct Unroller {
    program: Program,
    vars: HashMap<Var, i64>,
    /// A view of what each reference stands for.
    references: HashMap<TensorId, TensorId>,
}

impl Unroller {
    fn value(&self, expr: &Expr) -> i64 {
        expr.substitute(&|var| Some(self.vars[&var].into())).constant().unwrap()
    }

    fn tile(&self, tile: &Tile) -> Tile {
        let mut tile = tile.clone();
        tile.tensor = *self.references.get(&tile.tensor).unwrap_or(&tile.tensor);
        let lens = tile.dims.iter_mut().map(|dim| &mut dim.len);
        tile.start.iter_mut().chain(lens).for_each(|expr| *expr = self.value(expr).into());
        tile
    }

    fn block(&mut self, body: &[Stmt]) {
        for stmt in body {
            match stmt {
                Stmt::Declare(_) | Stmt::Barrier(_) => {}
                Stmt::For(repeat) => {
                    let range = self.value(&repeat.start)..self.value(&repeat.end);
                    for value in range.step_by(repeat.step as usize) {
                        self.vars.insert(repeat.var, value);
                        self.block(&repeat.body);
                    }
                }
                Stmt::If { cond, then, otherwise } => {
                    self.block(if self.value(cond) != 0 { then } else { otherwise });
                }
                Stmt::Op(op) => {
                    let mut op = op.clone();
                    op.tiles.iter_mut().for_each(|tile| *tile = self.tile(tile));
                    op.scalars.iter_mut().for_each(|expr| *expr = self.value(expr).into());
                    self.program.body.push(Stmt::Op(op));
                }
                Stmt::Bind(bind) => {
                    let tiles: Vec<_> = bind.pairs.iter().map(|pair| self.tile(&pair.1)).collect();
                    for (&(reference, _), tile) in bind.pairs.iter().zip(tiles) {
                        let own = self.program.tensors[reference].clone();
                        let offset =
                            self.value(&self.program.offset(&tile)) / own.dtype.bytes_for(1) as i64;
                        let storage =
                            Storage::View { of: self.program.root(tile.tensor).0, offset };
                        let view = self.program.tensors.push(Tensor { storage, ..own });
                        self.references.insert(reference, view);
                    }
                }
            }
        }
    }
}

const HEAD: &str = "input seed: i32[3, 4, 4]
output x: i32[4, 4]; output y: i32[4, 4]; output z: i32[4, 4]; output sum: i32[4]
view xt: i32[4, 4] strides (1, 4) of x
buffer a: i32[4, 4] in nbin; buffer b: i32[4, 4] in nbin; buffer c: i32[4, 4] in nbin
buffer acc: i32[4] in nbout
proc mix(row: i32[4]) { multv acc, acc, 31; addv acc, acc, row }
proc fetch(to: i32[4], from: i32[4]) { loadv to, from; mix(to) }
proc spill(to: i32[4], from: i32[4]) { addv from, from, acc; storev to, from }
loadv a, seed[0, :, :]; loadv b, seed[1, :, :]; loadv c, seed[2, :, :]
storev x, b; storev y, c; storev z, a; fill acc, 1
ref p, q, r, s = x, y, a, b
";

struct Writer {
    rng: Rng,
    /// Pairs of rows on chip and in DRAM. They recur, so that loads are often redundant.
    pairs: Vec<[String; 2]>,
    loops: usize,
}

impl Writer {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.rng.usize(..choices.len())]
    }

    /// From 0 to 3.
    fn index(&mut self) -> String {
        if self.loops == 0 || self.rng.bool() {
            return self.rng.u8(..4).to_string();
        }
        let form =
            self.pick(&["I", "3 - I", "(I + J) % 4", "max(I - 1, 0)", "I / 2 + 2", "I * J & 3"]);
        let [i, j] = [(); 2].map(|()| format!("i{}", self.rng.usize(..self.loops)));
        form.replace('I', &i).replace('J', &j)
    }

    fn pair(&mut self) -> [String; 2] {
        if self.pairs.is_empty() || self.rng.u8(..4) == 0 {
            let names = [
                self.pick(&["a", "b", "c", "r", "s"]),
                self.pick(&["x", "y", "z", "xt", "p", "q"]),
            ];
            let pair = names.map(|name| format!("{name}[{}, :]", self.index()));
            self.pairs.push(pair);
        }
        self.pairs[self.rng.usize(..self.pairs.len())].clone()
    }

    fn block(&mut self, depth: u32) -> String {
        let known = self.pairs.len();
        let lines = (0..self.rng.u8(2..7)).map(|_| self.line(depth) + "\n").collect();
        self.pairs.truncate(known);
        lines
    }

    fn line(&mut self, depth: u32) -> String {
        let [chip, dram] = self.pair();
        let (one, other) = (self.index(), self.index());
        match self.rng.u8(..if depth < 3 { 17 } else { 12 }) {
            0..=3 => format!("loadv {chip}, {dram}; mix({chip})"),
            4 => format!("fetch({chip}, {dram})"),
            5 => format!("spill({dram}, {chip})"),
            6 => format!("storev {dram}, {chip}"),
            7 => format!("storev {dram}, acc"),
            8 => format!("addv {chip}, {chip}, {one}"),
            9 => format!("mix({chip})"),
            10 => format!("fill {}[:{one}, {other}], 5", self.pick(&["a", "c", "s"])),
            11 => self.pick(&["p, q = q, p", "r, s = s, r", "p = z", "q = p", "s = c"]).into(),
            12 => format!("if {one} < {other} {{\n{}}}", self.block(depth + 1)),
            13 => {
                let [then, otherwise] = [(); 2].map(|()| self.block(depth + 1));
                format!("if {one} == {other} {{\n{then}}} else {{\n{otherwise}}}")
            }
            kind => {
                let range = if kind == 14 { format!("{one}..{other}") } else { "0..4".into() };
                let head = format!("for i{} in {range} step {}", self.loops, self.rng.u8(1..4));
                self.loops += 1;
                let body = self.block(depth + 1);
                self.loops -= 1;
                format!("{head} {{\n{body}}}")
            }
        }
    }
}

/// The arguments are the first variables that the writer may use.
#[test]
fn an_argument_gives_the_bits_of_a_constant() {
    for seed in 0..100 {
        let mut writer = Writer { rng: Rng::with_seed(seed), pairs: vec![], loops: 2 };
        let body = format!("{HEAD}{}{}storev sum, acc", writer.block(0), writer.block(0));
        let tir = Tir::new(&format!("arg i0 in 0..4; arg i1 in 0..4\n{body}"));
        let optimised = tir.optimised(Alias::Merge);
        for _ in 0..3 {
            let [i, j] = [(); 2].map(|()| writer.rng.i64(0..4));
            let expected = Tir::new(&format!("param i0 = {i}, i1 = {j}\n{body}")).outputs();
            for tir in [&tir, &optimised] {
                assert_eq!(tir.outputs_at(&[("i0", i), ("i1", j)]), expected, "{i}, {j}:\n{body}");
            }
        }
        if seed % 10 == 0 {
            assert_round_trips(&optimised);
        }
    }
}

/// A program for one core.
pub fn serial(seed: u64) -> String {
    let mut writer = Writer { rng: Rng::with_seed(seed), pairs: vec![], loops: 0 };
    format!("{HEAD}{}{}storev sum, acc", writer.block(0), writer.block(0))
}

#[test]
fn bits_never_change() {
    let mut removed = [0; 3];
    for seed in 0..300 {
        let text = serial(seed);
        let tir = Tir::new(&text);
        let expected = unrolled(&tir).outputs();
        assert_eq!(tir.outputs(), expected, "{text}");
        let loads = super::rle::count(&tir).loads;
        for (level, removed) in Alias::ALL.into_iter().zip(&mut removed) {
            let optimised = tir.optimised(level);
            assert_eq!(optimised.outputs(), expected, "at {level:?}:\n{text}");
            *removed += loads - super::rle::count(&optimised).loads;
            if seed % 10 == 0 {
                assert_round_trips(&optimised);
            }
        }
    }
    assert!(removed[0] > 100 && removed.is_sorted_by(|a, b| a < b), "{removed:?}");
}

/// In each phase a trip has one plane of each output, and reads what some trip posted in the last.
const SHARED_HEAD: &str = "input seed: i32[3, 4, 4]
output X: i32[n, 4, 4]; output Y: i32[n, 4, 4]; output Z: i32[n, 4, 4]; output board: i32[2, n, 4]
buffer a: i32[4, 4] in nbin; buffer b: i32[4, 4] in nbin; buffer c: i32[4, 4] in nbin
buffer acc: i32[4] in nbout; buffer news: i32[4] in nbin
proc mix(row: i32[4]) { multv acc, acc, 31; addv acc, acc, row }
proc fetch(to: i32[4], from: i32[4]) { loadv to, from; mix(to) }
proc spill(to: i32[4], from: i32[4]) { addv from, from, acc; storev to, from }
";

impl Writer {
    fn phase(&mut self, number: u64, planes: u64) -> String {
        let [shift, poster] = [(); 2].map(|()| self.rng.u64(..planes));
        let (start, step) = (self.rng.u64(..3), self.rng.u64(1..3));
        format!(
            "parallel for t in {start}..n step {step} {{
               let own = (t + {shift}) % n
               loadv news, board[{number} % 2, {poster}, :]
               loadv a, seed[0, :, :]; loadv b, seed[1, :, :]; loadv c, seed[2, :, :]
               fill acc, t; mix(news)
               ref x, y, z = X[own, :, :], Y[own, :, :], Z[own, :, :]
               ref xt = X[own, j, i] for (i: 4, j: 4)
               ref p, q, r, s = x, y, a, b
               {}storev board[1 - {number} % 2, own, :], acc
             }}
             barrier\n",
            self.block(1)
        )
    }
}

/// A program of three phases, and a count of cores for it.
pub fn parallel(seed: u64) -> (String, u64) {
    let mut writer = Writer { rng: Rng::with_seed(seed), pairs: vec![], loops: 0 };
    let (planes, cores) = (writer.rng.u64(1..80), writer.rng.u64(1..=64));
    let phases: String = (0..3).map(|number| writer.phase(number, planes)).collect();
    (format!("param n = {planes}\n{SHARED_HEAD}{phases}"), cores)
}

#[test]
fn parallel_loops_give_the_bits_of_plain_ones_on_any_number_of_cores() {
    for seed in 0..60 {
        let (text, cores) = parallel(seed);
        let expected = Tir::new(&text.replace("parallel ", "").replace("barrier", "")).outputs();
        let tir = Tir::with(&text, &[], &[&format!("cores={cores}")]);
        let optimised = tir.optimised(Alias::Merge);
        for tir in [&tir, &optimised] {
            assert_eq!(tir.outputs(), expected, "on {cores} cores:\n{text}");
        }
        if seed % 10 == 0 {
            assert_round_trips(&optimised);
        }
    }
}
