//! The oracle: what a program means, worked out one whole statement at a time.
//!
//! It shares nothing with the simulator but [`tensim_isa::num`], and is kept plain enough to be
//! checked by eye.

mod attention;
mod factor;
mod ops;
mod pick;
mod product;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;
use tensim_isa::{BadIndex, DType, Tensor, num};

use super::ir::trips_at;
use super::{Argument, Array, ArrayId, Item, Origin, Overlay, Program, Role, Statement, View};

/// The most elements in an array or a view. Each takes the host eight bytes while it is read.
const MAX_ELEMENTS: u64 = 1 << 30;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InterpretError {
    #[error("`{0}` has no values")]
    Missing(String),
    #[error("the argument `{name}` needs a value in {range:?}")]
    Argument { name: String, range: Range<i64> },
    #[error("`{name}` must be {dtype}{shape:?}")]
    Mismatch { name: String, dtype: DType, shape: Vec<u64> },
    #[error("`{0}` is too large for the oracle, which takes 2^30 elements at a time")]
    TooLarge(String),
    #[error("`{}` gathers index {index} from an axis of length {len}", origin.name)]
    Gather { origin: Origin, index: i64, len: u64 },
    #[error("`{}` scatters to index {index} of an axis of length {len}", origin.name)]
    Scatter { origin: Origin, index: i64, len: u64 },
    #[error("in `{}`, {cause}", origin.name)]
    Sparse { origin: Origin, cause: BadIndex },
}

/// Runs a [valid](super::verify) program, and returns its outputs and states by name. `inputs` may
/// hold the states' first values.
pub fn interpret(
    program: &Program,
    inputs: &BTreeMap<String, Tensor>,
) -> Result<BTreeMap<String, Tensor>, InterpretError> {
    interpret_with(program, inputs, &[])
}

/// [`interpret`], for a program with arguments.
pub fn interpret_with(
    program: &Program,
    inputs: &BTreeMap<String, Tensor>,
    arguments: &[(String, i64)],
) -> Result<BTreeMap<String, Tensor>, InterpretError> {
    interpret_observed(program, inputs, arguments, &|_, _| {})
}

/// [`interpret_with`], which shows `observer` the result of each function, sum and scatter.
pub fn interpret_observed(
    program: &Program,
    inputs: &BTreeMap<String, Tensor>,
    arguments: &[(String, i64)],
    observer: &dyn Fn(DType, &[u64]),
) -> Result<BTreeMap<String, Tensor>, InterpretError> {
    let values = program.arguments.iter().cloned().map(|Argument { name, range }| {
        let given = arguments.iter().find(|given| given.0 == name && range.contains(&given.1));
        given.map(|given| given.1).ok_or(InterpretError::Argument { name, range })
    });
    let program = &program.specialised(&values.collect::<Result<Vec<_>, _>>()?);
    let (needed, data, counters) = (program.needed(), SecondaryMap::new(), vec![]);
    let mut state = State { program, needed, data, counters, observer };
    for (id, array) in &program.arrays {
        state.data[id] = Cow::Borrowed(initial_data(array, inputs)?);
    }
    for &overlay @ Overlay { input, output } in &program.overlays {
        let corner = program.corner(overlay);
        let elements = state.read(&View::whole(input, &corner.shape));
        state.write_at(output, &positions(&corner, &[]), &elements);
    }
    let mut last_use = SecondaryMap::<ArrayId, usize>::new();
    for (position, item) in program.body.iter().enumerate() {
        arrays_of(item).for_each(|id| last_use[id] = position);
    }
    for (position, item) in program.body.iter().enumerate() {
        state.run(item)?;
        for id in arrays_of(item) {
            if last_use[id] == position && !program.arrays[id].role.is_result() {
                state.data[id] = Cow::default();
            }
        }
    }
    let outputs = program.arrays.iter().filter(|(_, array)| array.role.is_result());
    let outputs = outputs.map(|(id, array)| {
        let data = std::mem::take(state.allocated(id));
        let tensor = Tensor::new(array.dtype, array.shape.to_vec(), data).expect("it is full size");
        (array.name.clone(), num::canonicalize(tensor))
    });
    Ok(outputs.collect())
}

/// Runs statements that read only constants of `arrays` as a program of their own, in which they
/// write `result`.
pub(crate) fn evaluate(
    arrays: &PrimaryMap<ArrayId, Array>,
    result: Array,
    statements: Vec<Statement>,
) -> Result<Tensor, InterpretError> {
    let mut program = Program::default();
    let result = program.arrays.push(Array { role: Role::Output, ..result });
    let mut ids = FxHashMap::default();
    for mut statement in statements {
        statement.dst.array = result;
        for view in statement.op.reads_mut() {
            let add = || program.arrays.push(arrays[view.array].clone());
            view.array = *ids.entry(view.array).or_insert_with(add);
        }
        program.body.push(Item::Statement(statement));
    }
    Ok(interpret(&program, &BTreeMap::new())?.into_values().next().expect("it has one output"))
}

fn initial_data<'a>(
    Array { name, dtype, shape, role }: &'a Array,
    inputs: &'a BTreeMap<String, Tensor>,
) -> Result<&'a [u8], InterpretError> {
    let name = name.clone();
    match (role, inputs.get(&name)) {
        _ if shape.iter().product::<u64>() > MAX_ELEMENTS => Err(InterpretError::TooLarge(name)),
        (Role::Output | Role::Temporary, _) | (Role::State, None) => Ok(&[]),
        (Role::Constant(Some(data)), _) => Ok(data),
        (Role::Constant(None), _) | (_, None) => Err(InterpretError::Missing(name)),
        (_, Some(given)) if given.dtype() == *dtype && *given.shape() == **shape => {
            Ok(given.data())
        }
        _ => Err(InterpretError::Mismatch { name, dtype: *dtype, shape: shape.to_vec() }),
    }
}

fn arrays_of(item: &Item) -> impl Iterator<Item = ArrayId> {
    item.statements().flat_map(Statement::views).map(|view| view.array)
}

struct State<'a> {
    program: &'a Program,
    /// The compiler drops the other arrays, which must therefore neither fault nor take time here.
    needed: EntitySet<ArrayId>,
    /// Each array's bytes: none for one that is still all zeros, or no longer needed.
    data: SecondaryMap<ArrayId, Cow<'a, [u8]>>,
    counters: Vec<i64>,
    observer: &'a dyn Fn(DType, &[u64]),
}

impl State<'_> {
    fn run(&mut self, item: &Item) -> Result<(), InterpretError> {
        match item {
            _ if !item.statements().any(|it| self.needed.contains(it.dst.array)) => {}
            Item::Statement(statement) => {
                let mut statement = Cow::Borrowed(statement);
                if statement.has_lengths() {
                    let dtype = self.dtype(&statement.dst);
                    statement.to_mut().specialise(&self.counters, dtype);
                }
                let Statement { dst, op, origin } = &*statement;
                let mut read_whole = op.reads().into_iter().skip(op.table().iter().len());
                if read_whole.any(|view| view.elements() > MAX_ELEMENTS) {
                    return Err(InterpretError::TooLarge(origin.name.to_string()));
                } else if dst.elements() > 0 {
                    self.statement(&statement)?;
                }
            }
            Item::Loop { trips, limits, body } => {
                for trip in 0..trips_at(*trips, limits, &self.counters) {
                    self.counters.push(trip as i64);
                    body.iter().try_for_each(|item| self.run(item))?;
                    self.counters.pop();
                }
            }
        }
        Ok(())
    }

    fn dtype(&self, view: &View) -> DType {
        self.program.arrays[view.array].dtype
    }

    fn allocated(&mut self, id: ArrayId) -> &mut Vec<u8> {
        let array = &self.program.arrays[id];
        let data = self.data[id].to_mut();
        data.resize(array.bytes() as usize, 0);
        data
    }

    /// The bits of a view's elements, in row-major order.
    fn read(&self, view: &View) -> Vec<u64> {
        self.read_at(view.array, positions(view, &self.counters))
    }

    fn read_at(&self, array: ArrayId, mut elements: Vec<u64>) -> Vec<u64> {
        let (data, dtype) = (&self.data[array], self.program.arrays[array].dtype);
        if data.is_empty() {
            return vec![0; elements.len()];
        }
        for element in &mut elements {
            *element = num::canonical(num::element_at(data, *element, dtype), dtype);
        }
        elements
    }

    fn write_at(&mut self, array: ArrayId, positions: &[u64], elements: &[u64]) {
        let (dtype, data) = (self.program.arrays[array].dtype, self.allocated(array));
        for (&position, &bits) in positions.iter().zip(elements) {
            num::set_element(data, position, dtype, bits);
        }
    }
}

/// Where in its array each element of a view lies, in row-major order.
fn positions(view: &View, counters: &[i64]) -> Vec<u64> {
    let mut positions = vec![view.start().given(counters).first as u64];
    for (&len, &stride) in view.shape.iter().zip(&view.strides).filter(|(len, _)| **len > 1) {
        let mut inner = Vec::with_capacity(positions.len() * len as usize);
        for first in positions {
            inner.extend((0..len as i64).map(|index| first.wrapping_add_signed(index * stride)));
        }
        positions = inner;
    }
    positions
}
