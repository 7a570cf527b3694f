//! The sums of products on Tensor Cores: how warps share them, and for how long registers hold them.

use tensim_diag::Diagnostic;
use tensim_isa::Instr;

use super::Arch;
use super::facts::Facts;
use super::step::{self, Module, Step};
use super::task::Task;
use crate::tensor::{Expr, Program, Var};

const WARPS: i64 = 8;
/// The rows and columns of the sums of one `mma`.
const FRAGMENT: [i64; 2] = [16, 8];
/// A thread holds four sums of each, so this is half of its registers.
const MOST_FRAGMENTS: i64 = 32;

/// The dimensions of `dst` that make up a product's batch, its rows and its columns.
pub fn roles(product: &Task) -> (Vec<usize>, Vec<usize>, usize) {
    match (&product.instr, product.dst.dims.len()) {
        (Instr::Conv { .. }, _) => (vec![], vec![0, 2, 3], 1),
        (_, rank) => ((0..rank - 2).collect(), vec![rank - 2], rank - 1),
    }
}

/// The sums that a block holds at once. Its warps form a grid, and each has a grid of fragments.
#[derive(Clone, Copy)]
pub struct Panel {
    pub warps_down: i64,
    /// A warp's fragments, down and across.
    pub fragments: [i64; 2],
    /// How many panels cover one matrix of sums, down and across.
    pub counts: [i64; 2],
    batch: i64,
}

impl Panel {
    /// The one that takes a warp the fewest loads and multiplications.
    pub fn of(product: &Task, program: &Program, facts: &Facts) -> Self {
        let (capacities, (batch, rows, columns)) =
            (facts.capacities(program, &product.dst), roles(product));
        let size = |dims: &[usize]| dims.iter().map(|&dim| capacities[dim]).product::<i64>();
        let (batch, sums) = (size(&batch), [size(&rows), size(&[columns])]);
        let grids = (1..=8)
            .flat_map(|down| (1..=16.min(MOST_FRAGMENTS / down)).map(move |across| [down, across]));
        let panels = grids.flat_map(|fragments| {
            [1, 2, 4, 8].map(|warps_down| {
                let panel = Self { warps_down, fragments, counts: [1; 2], batch };
                Self {
                    counts: [0, 1].map(|axis| (sums[axis] - 1) / panel.size()[axis] + 1),
                    ..panel
                }
            })
        });
        let cost = |&Self { fragments: [down, across], counts, .. }: &Self| {
            counts[0] * counts[1] * (down * across + 2 * down + across + 1)
        };
        panels.min_by_key(cost).expect("there are several")
    }

    /// Its rows and its columns.
    pub fn size(self) -> [i64; 2] {
        let warps = [self.warps_down, WARPS / self.warps_down];
        [0, 1].map(|axis| warps[axis] * self.fragments[axis] * FRAGMENT[axis])
    }
}

/// Keeps sums in registers through each loop that only adds to them.
pub fn hold(body: &mut Vec<Step>, program: &Program, facts: &Facts) {
    step::rewrite_loops(body, &|var, trips, mut body| {
        let can_hold = |at: &usize| can_hold(&body, *at, var, program, facts);
        let Some(at) = (0..body.len()).find(can_hold) else {
            return vec![Step::For { var, trips, body }];
        };
        let (mut product, adds) = match body.remove(at) {
            Step::Hold { product, body } => (product, body),
            Step::Task(product) => (product.clone(), vec![Step::Multiply(product)]),
            _ => unreachable!("only a product is held"),
        };
        body.splice(at..at, adds);
        product.accumulates = facts.simplify(&product.accumulates.with(var, 0.into()));
        let runs = facts.less(0, trips.clone());
        Step::only_if(
            runs,
            vec![Step::Hold { product, body: vec![Step::For { var, trips, body }] }],
        )
    });
}

fn can_hold(body: &[Step], at: usize, var: Var, program: &Program, facts: &Facts) -> bool {
    let (Step::Task(product) | Step::Hold { product, .. }) = &body[at] else { return false };
    let sums = program.root(product.dst.tensor).0;
    let is_one_panel = || {
        let Panel { counts, batch, .. } = Panel::of(product, program, facts);
        (counts, batch) == ([1; 2], 1)
    };
    let later = product.accumulates.with(var, Expr::from(var) + 1);
    let leaves_alone =
        |step: &Step| !matches!(step, Step::Hold { .. }) && !step.roots(program).contains(&sums);
    (product.uses_tensor_cores && is_one_panel() && facts.range(&later).low > 0)
        && !product.dst.exprs().any(|expr| expr.mentions(var))
        && product.tiles().skip(1).all(|tile| program.root(tile.tensor).0 != sums)
        && step::all(&body[..at]).chain(step::all(&body[at + 1..])).all(leaves_alone)
        && step::outlasts(sums, body, program)
}

/// A warning, if there are products of floats and Tensor Cores make none of them.
pub fn unused(Module { program, kernels, .. }: &Module, arch: Arch) -> Option<Diagnostic> {
    let tasks = step::in_kernels(kernels).filter_map(Step::task);
    let is_of_floats = |task: &&Task| program.tensors[task.dst.tensor].dtype.is_float();
    let products: Vec<_> =
        tasks.filter(|task| task.instr.arithmetic().is_some()).filter(is_of_floats).collect();
    let first = products.first().filter(|_| !products.iter().any(|it| it.uses_tensor_cores))?;
    let warning = Diagnostic::warning(format!("no product runs on the Tensor Cores of {arch}"));
    let types = [first.source(0), &first.dst].map(|tile| program.tensors[tile.tensor].dtype);
    let help = match arch.follows(first.arithmetic, types[0], types[1]) {
        true => "this one has their arithmetic, but is grouped, or the machine's matrix unit cannot take it: \
                 it may lack the arithmetic or the type, or need the `pad` pass"
            .into(),
        false => format!(
            "they take products of f16, bf16 or tf32 under `--arithmetic {}`",
            arch.tensor_core()
        ),
    };
    Some(warning.at(first.span).help(help))
}
