//! Random affine nests give gcc's bits on the accelerator. `C_SEEDS` says how many are tried.

use super::Kernel;
use super::triangles::MIN_MAX;

/// Writes random affine nests over `int` arrays, whose arithmetic wraps alike everywhere.
struct Nests {
    rng: fastrand::Rng,
    counters: Vec<char>,
}

impl Nests {
    /// Small enough for every subscript to stay in bounds.
    fn bound(&mut self, low: i32) -> String {
        let constant = self.rng.i32(low..low + 3);
        match (self.rng.choice(self.counters.clone()), self.rng.u8(..8)) {
            (Some(outer), 0..=3) => format!("{outer} + {}", self.rng.i32(-2..3)),
            (Some(outer), 4) => format!("{} - {outer}", constant + 2),
            (Some(outer), 5) => {
                format!("{}({constant}, {outer})", ["MIN", "MAX"][self.rng.usize(..2)])
            }
            _ => constant.to_string(),
        }
    }

    fn subscript(&mut self) -> String {
        let [a, b] = [(); 2].map(|()| self.rng.choice(self.counters.clone()).unwrap_or('0'));
        match self.rng.u8(..8) {
            0 => format!("40 + {a} - {b}"),
            1 => "42".into(),
            2 => format!("41 + {a}"),
            _ => format!("40 + {a}"),
        }
    }

    fn element(&mut self) -> String {
        match self.rng.u8(..7) {
            0 => "s".into(),
            1 | 2 => format!("{}[{}]", ["x", "y"][self.rng.usize(..2)], self.subscript()),
            _ => format!(
                "{}[{}][{}]",
                ["A", "B"][self.rng.usize(..2)],
                self.subscript(),
                self.subscript()
            ),
        }
    }

    fn item(&mut self) -> String {
        let depth = self.counters.len();
        if self.rng.usize(..3) >= depth {
            let (i, from, to) = (['i', 'j', 'k'][depth], self.bound(0), self.bound(5));
            // Only a loop that rises by 1 may start at a `MIN` or a `MAX`.
            let header = match self.rng.u8(..6) {
                0 if !to.contains('M') => format!("int {i} = {to}; {i} >= {from}; {i}--"),
                1 if !from.contains('M') => format!("int {i} = {from}; {i} < {to}; {i} += 2"),
                _ => format!("int {i} = {from}; {i} < {to}; {i}++"),
            };
            self.counters.push(i);
            let body: String = (0..self.rng.usize(1..=2)).map(|_| self.item()).collect();
            self.counters.pop();
            return format!("for ({header}) {{\n{body}}}\n");
        }
        let [target, a, b] = [(); 3].map(|()| self.element());
        let counter = self.counters[self.rng.usize(..depth)];
        let statement = match self.rng.u8(..6) {
            0 | 1 => format!("{target} += {a} * {b};\n"),
            2 => format!("{target} -= {a} + {counter};\n"),
            3 => format!("{target} = MAX({target}, {a});\n"),
            4 => format!("s = {a}; {target} = s - {b};\n"),
            _ => format!("{target} = {a} ^ {b};\n"),
        };
        match self.rng.choice(["!=", "==", "<", ">="]).filter(|_| self.rng.u8(..4) == 0) {
            Some(sign) => format!("if ({counter} {sign} {}) {{ {statement} }}\n", self.bound(2)),
            None => statement,
        }
    }
}

#[test]
#[ignore = "needs gcc and isl"]
fn random_affine_nests_give_the_bits_of_gcc() {
    let seeds = std::env::var("C_SEEDS").map_or(30, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let nest = Nests { rng: fastrand::Rng::with_seed(seed), counters: vec![] }.item();
        let region = format!("{MIN_MAX}x[0]++;\n{nest}");
        let kernel = Kernel::new("int A[80][80], B[80][80], x[80], y[80], s;", &region);
        println!("seed {seed}:\n{nest}");
        assert!(kernel.accelerated("") == kernel.native("k.c", "-fwrapv"));
    }
}
