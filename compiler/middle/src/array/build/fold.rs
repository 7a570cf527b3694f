//! Constant folding: the oracle does the work that reads only constants, as it is built.
//!
//! Whether something is folded depends on shapes alone, so a program has the same statements with
//! its constants' bytes and without them.

use rustc_hash::FxHashSet;
use tensim_isa::num::{all_finite, to_f64};
use tensim_isa::{DType, Tensor};

use super::{Builder, Value};
use crate::array::{Array, ArrayId, Expr, Item, Op, Origin, Role, Statement, View, evaluate};

/// A result above this size may not be larger than the constants that it comes from. So narrow
/// weights stay narrow in DRAM, and the machine pays for widening them.
const SMALL_BYTES: u64 = 64 << 10;

/// The most steps, elements or multiply-adds, that a folded statement takes.
const MAX_WORK: u64 = 1 << 24;

impl Builder {
    /// A builder in which a value that is computed from constants becomes a constant when kept.
    pub fn folding() -> Self {
        Self { folds: true, ..Self::default() }
    }

    /// The first folded work in which finite constants gave an infinity or NaN in a float narrower
    /// than f32, and that type. A run watches the work that is left.
    pub fn overflow(&self) -> Option<&(Origin, DType)> {
        self.overflow.as_ref()
    }

    /// The elements of an element-wise value, if it reads only constants.
    pub fn known(&self, value: &Value) -> Option<Tensor> {
        let (dtype, shape) = (value.dtype()?, value.shape.clone());
        if value.elements() == 0 {
            return Tensor::new(dtype, shape.to_vec(), vec![]);
        }
        let statement = Statement {
            dst: View::whole(ArrayId::from_u32(0), &shape),
            op: Op::Map(value.expr()?.clone()),
            origin: self.origin.clone(),
        };
        let result = Array { name: String::new(), dtype, shape, role: Role::Output };
        self.is_foldable(&statement)
            .then(|| evaluate(&self.program.arrays, result, vec![statement]).ok())?
    }

    /// Makes `id` a constant if it may be, and drops the statements from `first`, which write it.
    pub(super) fn fold(&mut self, id: ArrayId, first: usize) {
        let statements = self.program.body[first..].iter().map(|item| match item {
            Item::Statement(statement) if statement.dst.array == id => {
                self.is_foldable(statement).then(|| statement.clone())
            }
            _ => None,
        });
        let Some(statements) = statements.collect::<Option<Vec<_>>>() else { return };
        let arrays = &self.program.arrays;
        let reads = statements.iter().flat_map(|statement| statement.op.reads());
        let read: FxHashSet<ArrayId> = reads.map(|view| view.array).collect();
        let bytes = |&id: &ArrayId| arrays[id].dtype.bytes_of(&arrays[id].shape);
        if bytes(&id) > read.iter().map(bytes).fold(0, u64::saturating_add).max(SMALL_BYTES) {
            return;
        }
        let mut data = None;
        if read.iter().all(|&id| arrays[id].role != Role::Constant(None)) {
            // What the oracle refuses, such as an index out of range, is left to fault in the run.
            let Ok(tensor) = evaluate(arrays, arrays[id].clone(), statements.clone()) else {
                return;
            };
            if self.overflow.is_none()
                && tensor.dtype().is_narrow_float()
                && !all_finite(tensor.data(), tensor.dtype())
                && statements.iter().all(|statement| self.reads_finite(&statement.op))
            {
                self.overflow = Some((self.origin.clone(), tensor.dtype()));
            }
            data = Some(tensor.data().clone());
        }
        self.program.body.truncate(first);
        self.program.arrays[id].role = Role::Constant(data);
    }

    fn is_foldable(&self, Statement { dst, op, .. }: &Statement) -> bool {
        let terms = match op {
            Op::Matmul(product) => product.a.shape[product.a.shape.len() - 1],
            Op::Conv { product, .. } => product.b.shape[1..].iter().product(),
            Op::Pool { window, .. } => window.size[0].saturating_mul(window.size[1]),
            Op::Attention(attention) => attention.k.shape[attention.batch_rank()],
            _ => 1,
        };
        let is_constant = |view: &View| {
            matches!(self.program.arrays[view.array].role, Role::Constant(_))
                && view.is_fixed()
                && view.elements() <= MAX_WORK
        };
        dst.elements().saturating_mul(terms) <= MAX_WORK && op.reads().into_iter().all(is_constant)
    }

    fn reads_finite(&self, op: &Op) -> bool {
        fn is_finite(expr: &Expr) -> bool {
            match expr {
                Expr::Literal(dtype, bits) => to_f64(*bits, *dtype).is_finite(),
                Expr::Apply(_, operands) => operands.iter().all(is_finite),
                Expr::Read(_) => true,
            }
        }
        let is_finite_array = |view: &View| match &self.program.arrays[view.array] {
            Array { role: Role::Constant(Some(data)), dtype, .. } => all_finite(data, *dtype),
            _ => false,
        };
        !matches!(op, Op::Map(expr) if !is_finite(expr))
            && op.reads().into_iter().all(is_finite_array)
    }
}
