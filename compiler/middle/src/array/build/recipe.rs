//! Values that come from constants alone, but are too large to be folded as they are built.

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;
use tensim_isa::{DType, Dims, Tensor};

use super::{Builder, Value};
use crate::array::{Array, ArrayId, Item, Op, Origin, Program, Role, Statement, View, interpret};

/// The most elements that a step reads or writes.
const MAX_ELEMENTS: u64 = 1 << 24;

/// The work that makes a value, without its names. Equal recipes give equal values.
#[derive(Default, PartialEq)]
pub struct Recipe {
    arrays: PrimaryMap<ArrayId, (DType, Dims<u64>, Role)>,
    steps: Vec<(View, Op)>,
}

impl Builder {
    /// `None` unless an element-wise value comes from constants by cheap steps, outside any loop.
    pub fn recipe(&self, value: &Value) -> Option<Recipe> {
        let last = Op::Map(value.expr().filter(|_| self.counters.counts().is_empty())?.clone());
        let sources = self.program.sources(last.reads().iter().map(|view| view.array).collect());
        let is_source = |statement: &Statement| sources.contains(statement.dst.array);
        let mut steps = vec![];
        for item in self.program.body.iter().filter(|item| item.statements().any(is_source)) {
            let Item::Statement(Statement { dst, op, .. }) = item else { return None };
            steps.push((dst.clone(), op.clone()));
        }
        let mut recipe = Recipe::default();
        let result = recipe.arrays.push((value.dtype()?, value.shape.clone(), Role::Output));
        let mut ids = FxHashMap::default();
        let mut adopt = |view: &mut View| {
            let Array { dtype, shape, role, .. } = &self.program.arrays[view.array];
            let add = || recipe.arrays.push((*dtype, shape.clone(), role.clone()));
            view.array = *ids.entry(view.array).or_insert_with(add);
            let has_values = matches!(role, Role::Temporary | Role::Constant(Some(_)));
            (has_values && view.elements() <= MAX_ELEMENTS).then_some(())
        };
        steps.iter_mut().try_for_each(|(dst, _)| adopt(dst))?;
        steps.push((View::whole(result, &value.shape), last));
        for (_, op) in &mut steps {
            let is_cheap =
                !matches!(op, Op::Matmul(_) | Op::Conv { .. } | Op::Pool { .. } | Op::Attention(_));
            op.reads_mut().into_iter().try_for_each(&mut adopt).filter(|()| is_cheap)?;
        }
        (1..=MAX_ELEMENTS).contains(&value.elements()).then_some(Recipe { steps, ..recipe })
    }
}

impl Recipe {
    /// Runs it on the oracle. `None` if it faults.
    pub fn evaluate(&self) -> Option<Tensor> {
        let mut program = Program::default();
        for (id, (dtype, shape, role)) in self.arrays.clone() {
            program.arrays.push(Array { name: id.to_string(), dtype, shape, role });
        }
        for (dst, op) in self.steps.iter().cloned() {
            let origin = Origin { name: "recipe".into(), span: None };
            program.body.push(Item::Statement(Statement { dst, op, origin }));
        }
        interpret(&program, &Default::default()).ok()?.into_values().next()
    }
}
