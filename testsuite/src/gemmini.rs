//! Compiles the layers that DOSA timed on Gemmini's RTL, with the tiles that they ran in.
//!
//! A case is one CSV row, whose P and R run along a row of the image and Q and S down it: the
//! other way round from our axes. `docs/accuracy.md` says what Gemmini's library does with one.

use std::error::Error;

use serde::Deserialize;
use tensim_compiler::{Options, Pass, Schedule, compile};
use tensim_isa::{DType, Machine, Program};

use crate::differential::{self, Subject};
use crate::product::{self, Conv, cycles};

/// The side of the array. A matmul's tiles are whole blocks of it.
const BLOCK: u64 = 16;
/// The library's own order of the loops over the output, from the outermost in.
const STOCK_ORDER: [char; 4] = ['N', 'Q', 'P', 'K'];

/// The preset with the memories of the build that was measured, and then `overrides`.
pub fn machine(overrides: &[String]) -> Result<Machine, String> {
    let sizes = ["nbin.size=2MiB", "sb.size=2MiB", "nbout.size=4MiB"].map(String::from);
    differential::machine("gemmini", &[&sizes, overrides].concat())
}

/// The input columns of one row.
#[derive(Debug, Deserialize)]
pub struct Case {
    op: Op,
    n: u64,
    p: u64,
    q: u64,
    c: u64,
    k: u64,
    r: u64,
    s: u64,
    stride: u64,
    tile_p: u64,
    tile_q: u64,
    tile_c: u64,
    tile_k: u64,
    tile_r: u64,
    tile_s: u64,
    /// Letters with trip counts, from the outermost in. Absent under Gemmini's own tiler.
    #[serde(default)]
    outer_loops: String,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Op {
    Conv,
    Matmul,
}

/// A column's letter, our name for its axis, and the size of its tiles.
type Axis = (char, &'static str, u64);

impl Case {
    pub fn predict(&self, machine: &Machine) -> Result<u64, Box<dyn Error>> {
        cycles(&self.compile(machine)?, machine)
    }

    /// The sizes of the layer, which rows that tile it differently share.
    pub fn layer(&self) -> [u64; 8] {
        [self.n, self.p, self.q, self.c, self.k, self.r, self.s, self.stride]
    }

    pub fn compile(&self, machine: &Machine) -> Result<Program, String> {
        product::check_sizes(&self.layer())?;
        let (Subject { mut sources, program }, axes) = match self.op {
            Op::Conv => self.conv()?,
            Op::Matmul => self.matmul()?,
        };
        let file = sources.add("case.yaml", &self.schedule(&axes)?);
        let compiled = Schedule::read(&sources, file).and_then(|schedule| {
            // The library loads both operands again for every tile.
            let disabled = vec![Pass::Rle, Pass::Pad];
            compile(
                &program,
                &sources,
                machine,
                &Options { disabled, schedule: Some(schedule), ..Options::default() },
            )
        });
        Ok(compiled.map_err(|error| error.message)?.program)
    }

    fn conv(&self) -> Result<(Subject, Vec<Axis>), String> {
        let Self { n, p, q, c, k, r, s, stride, .. } = *self;
        // Gemmini loads the rows that a 1 x 1 window steps over, and our compiler would not. So they
        // are laid between the columns, which both load.
        let stride = if [r, s] == [1, 1] { [1, stride * stride] } else { [stride; 2] };
        let conv = Conv {
            images: n,
            input: [q * stride[0], p * stride[1]],
            channels: c,
            filters: k,
            window: [s, r],
            stride,
            pad: [s / 2, r / 2],
        };
        let axes = vec![
            ('N', "n", 1),
            ('K', "k", self.tile_k),
            ('Q', "p", self.tile_q),
            ('P', "q", self.tile_p),
            ('C', "c", self.tile_c),
            ('S', "r", self.tile_s),
            ('R', "s", self.tile_r),
        ];
        Ok((conv.subject(DType::I8)?, axes))
    }

    fn matmul(&self) -> Result<(Subject, Vec<Axis>), String> {
        if [self.n, self.q, self.r, self.s, self.stride] != [1; 5] {
            return Err("a matmul's `n`, `q`, `r`, `s` and `stride` must be 1".into());
        }
        let blocks = |tile: u64, extent: u64| tile.min(extent).next_multiple_of(BLOCK).min(extent);
        let axes = vec![
            ('P', "m", blocks(self.tile_p, self.p)),
            ('K', "n", blocks(self.tile_k, self.k)),
            ('C', "k", blocks(self.tile_c, self.c)),
        ];
        Ok((product::matmul(DType::I8, [self.p, self.c, self.k])?, axes))
    }

    /// Sums go innermost wherever the row puts them. Gemmini never stores a partial sum, so it makes
    /// the same loads, products and stores in either order.
    fn schedule(&self, axes: &[Axis]) -> Result<String, String> {
        let mut letters: Vec<_> =
            self.outer_loops.split_whitespace().filter_map(|each| each.chars().next()).collect();
        if let Some(letter) = letters.iter().find(|&&letter| !"NPQKCRS".contains(letter)) {
            return Err(format!("`outer_loops` has no dimension `{letter}`"));
        }
        letters.retain(|letter| STOCK_ORDER.contains(letter));
        let unlisted = STOCK_ORDER.iter().filter(|letter| !letters.contains(letter));
        let order = unlisted
            .chain(&letters)
            .filter_map(|letter| axes.iter().find(|axis| axis.0 == *letter));
        let order: Vec<_> = order.map(|axis| axis.1).collect();
        let tile: Vec<_> = axes.iter().map(|(_, name, size)| format!("{name}: {size}")).collect();
        Ok(format!(
            "layers: {{ {}: {{ units: [matrix], order: [{}], tile: {{ {} }} }} }}",
            product::NAME,
            order.join(", "),
            tile.join(", ")
        ))
    }
}
