//! Builds array programs for every front end, with NumPy's rules for shapes.
//!
//! A [`Value`] is work not yet done. Operations grow it, and it becomes a statement only when it
//! is assigned, kept, or needed as an array, so an expression is written straight to where it
//! belongs. Hence two duties for a front end: [`keep`](Builder::keep) a value before cloning it or
//! entering a loop, and [`copy`](Builder::copy) one that must outlive a write to an array it reads.
//!
//! Values may be empty. Statements never are, and never read an empty view.

mod arrange;
mod attention;
mod companions;
mod experts;
mod finish;
mod fold;
mod graph;
mod lengths;
mod loops;
mod map;
mod online;
mod pick;
mod product;
mod recipe;
mod reduce;
mod scalar;
mod search;
mod value;

use bytes::Bytes;
use tensim_isa::{DType, Dims, MAX_RANK, Number, num};

pub use self::attention::Attend;
pub use self::experts::group_by_expert;
pub use self::map::common_shape;
pub use self::online::expand_attention;
pub use self::pick::Picks;
pub use self::product::Accumulate;
pub use self::recipe::Recipe;
use self::scalar::Scalar;
pub use self::value::Value;
use self::value::{Form, ValueKind};
use super::{Array, Counters, Expr, Item, Op, Origin, Program, Role, Statement, View};

/// The most elements in an array or a value, and the most trips of a loop.
pub const MAX_ELEMENTS: u64 = 1 << 48;

/// Why an operation was refused. A front end adds the place, and the operands' types and shapes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BuildError {
    /// Two operands must have one type.
    #[error("mismatched types: {0} and {1}")]
    Mismatch(DType, DType),
    /// The operation does not take this type.
    #[error("{0}")]
    Type(String),
    #[error("{0}")]
    Shape(String),
    /// A number or an option is out of range.
    #[error("{0}")]
    Argument(String),
}

type Result<T> = std::result::Result<T, BuildError>;

/// Returns a [`BuildError`] of the given kind unless a condition holds.
macro_rules! require {
    ($condition:expr, $kind:ident, $($message:tt)*) => {
        if !$condition {
            return Err($crate::array::BuildError::$kind(format!($($message)*)));
        }
    };
}
use require;

#[derive(Debug)]
pub struct Builder {
    /// Its body is that of the innermost open loop.
    program: Program,
    /// Those of the arguments and of the open loops.
    counters: Counters,
    /// What comes before each open loop.
    outer: Vec<Vec<Item>>,
    origin: Origin,
    /// Whether work on constants is done at once. See [`Builder::folding`].
    folds: bool,
    /// The first folded work that overflowed a narrow float, and that type.
    overflow: Option<(Origin, DType)>,
}

impl Default for Builder {
    fn default() -> Self {
        let origin = Origin { name: "t".into(), span: None };
        let (program, counters, outer) = Default::default();
        Self { program, counters, outer, origin, folds: false, overflow: None }
    }
}

impl Builder {
    /// Sets the origin of the statements that follow. Their temporaries are named after it.
    pub fn set_origin(&mut self, origin: Origin) {
        self.origin = origin;
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// Adds an array. Inputs need distinct names, and so do outputs; others are renamed if they clash.
    /// A temporary declared in a loop starts each trip at zero.
    pub fn declare(
        &mut self,
        name: &str,
        dtype: DType,
        shape: &[u64],
        role: Role,
    ) -> Result<Value> {
        let bytes = dtype.bytes_of(&checked_shape(shape)?);
        if let Role::Constant(Some(data)) = &role {
            let given = data.len() as u64;
            require!(given == bytes, Shape, "{dtype}{shape:?} takes {bytes} bytes, not {given}");
        }
        let is_reused = role == Role::Temporary && !self.outer.is_empty();
        let view = self.add_array(name, dtype, shape, role);
        if is_reused {
            self.emit(view.clone(), Op::Map(Expr::Literal(dtype, 0)));
        }
        Ok(Value::read(dtype, view))
    }

    /// A constant array of `numbers` in row-major order, each taken as a literal of `dtype`.
    pub fn constant(
        &mut self,
        name: &str,
        dtype: DType,
        shape: &[u64],
        numbers: impl IntoIterator<Item = Number>,
    ) -> Result<Value> {
        let mut data = Vec::new();
        for number in numbers {
            num::push(&mut data, scalar::literal(number, dtype)?, dtype);
        }
        self.declare(name, dtype, shape, Role::Constant(Some(num::packed(dtype, data).into())))
    }

    /// Does a value's work now, into a temporary called `name`, unless there is none to do.
    pub fn keep(&mut self, value: Value, name: &str) -> Value {
        match value.kind {
            ValueKind::Typed(dtype, _) if !value.is_free() => {
                Value::read(dtype, self.store(value, dtype, name))
            }
            ValueKind::Choice(choice) => {
                let choice = choice.map(|operand| self.keep(operand, name));
                Value { kind: ValueKind::Choice(Box::new(choice)), ..value }
            }
            _ => value,
        }
    }

    /// Like [`keep`](Self::keep), but copies a view too, so that later writes do not show in it.
    pub fn copy(&mut self, value: Value, name: &str) -> Result<Value> {
        let (dtype, value) = self.settle(value)?;
        Ok(Value::read(dtype, self.store(value, dtype, name)))
    }

    /// Writes `value`, broadcast if need be, to `dst`: a view of an array that is not read-only.
    pub fn assign(&mut self, dst: &Value, value: Value) -> Result<()> {
        let (dtype, view) = self.writable(dst)?;
        let value = self.typed(value, dtype)?;
        let value = self.stretch(value, &view.shape, &view.lengths)?;
        self.write(view, value);
        Ok(())
    }

    fn writable(&self, dst: &Value) -> Result<(DType, View)> {
        let computed = || BuildError::Argument("only a part of an array can be assigned".into());
        let view = dst.view().ok_or_else(computed)?;
        let Array { name, dtype, role, .. } = &self.program.arrays[view.array];
        require!(role.is_writable(), Argument, "`{name}` is read-only");
        Ok((*dtype, view.clone()))
    }

    fn add_array(&mut self, name: &str, dtype: DType, shape: &[u64], role: Role) -> View {
        let array =
            Array { name: name.into(), dtype, shape: shape.iter().copied().collect(), role };
        View::whole(self.program.arrays.push(array), shape)
    }

    fn emit(&mut self, dst: View, op: Op) {
        if dst.elements() > 0 {
            let origin = self.origin.clone();
            self.program.body.push(Item::Statement(Statement { dst, op, origin }));
        }
    }

    /// Writes a typed value to a new temporary. One without a name gets it when the program is done.
    fn store(&mut self, value: Value, dtype: DType, name: &str) -> View {
        let name = if name.is_empty() { &format!("{}.", self.origin.name) } else { name };
        let mut view = self.add_array(name, dtype, &value.shape, Role::Temporary);
        view.lengths.clone_from(&value.lengths);
        let first = self.program.body.len();
        self.write(view.clone(), value);
        if self.folds && self.outer.is_empty() {
            self.fold(view.array, first);
        }
        view
    }

    /// Writes a typed value to a view of its type and shape.
    fn write(&mut self, dst: View, value: Value) {
        let ValueKind::Typed(dtype, form) = &value.kind else {
            unreachable!("the value has a type")
        };
        let is_direct = match &**form {
            Form::Map(_) => true,
            Form::Op(_, shape) => dst.reshape(shape).is_some(),
            // One part must not overwrite what a later one reads.
            Form::Parts(_) => !value.reads(dst.array),
        };
        if !is_direct {
            let stored = self.store(value.clone(), *dtype, "");
            return self.emit(dst, Op::Map(Expr::Read(stored)));
        }
        match value.into_form() {
            Form::Map(Expr::Read(src)) if src == dst => {}
            Form::Map(expr) => self.emit(dst, Op::Map(expr)),
            Form::Op(op, shape) => self.emit(dst.reshape(&shape).expect("it is direct"), op),
            Form::Parts(parts) => {
                for (corner, part) in parts {
                    let sides = corner.iter().zip(&part.shape).enumerate();
                    let cut = |view: View, (axis, (&start, &len))| view.slice(axis, start, len, 1);
                    self.write(sides.fold(dst.clone(), cut), part);
                }
            }
        }
    }

    /// A value as an element-wise expression.
    fn expr(&mut self, value: Value) -> Result<(DType, Expr)> {
        let (dtype, value) = self.settle(value)?;
        Ok(match value.expr() {
            Some(_) => (dtype, value.into_expr()),
            None => (dtype, Expr::Read(self.store(value, dtype, ""))),
        })
    }

    /// A value as elements of an array.
    fn view(&mut self, value: Value) -> Result<View> {
        let (dtype, value) = self.settle(value)?;
        Ok(match value.expr() {
            Some(Expr::Read(view)) => view.clone(),
            Some(Expr::Literal(_, bits)) => {
                let data =
                    Bytes::copy_from_slice(&bits.to_le_bytes()[..dtype.bytes_for(1) as usize]);
                let name = format!("{}.", self.origin.name);
                let element = self.add_array(&name, dtype, &[], Role::Constant(Some(data)));
                let all = element.broadcast(&value.shape).expect("one element fills any shape");
                View { lengths: value.lengths, ..all }
            }
            _ => self.store(value, dtype, ""),
        })
    }
}

/// Refuses a shape past the limits, within which offsets and sizes cannot overflow.
pub(super) fn checked_shape(shape: &[u64]) -> Result<Dims<u64>> {
    let rank = shape.len();
    require!(rank <= MAX_RANK, Shape, "{rank} dimensions are more than the {MAX_RANK} allowed");
    let elements = shape.iter().fold(1, |elements, &len| len.max(1).saturating_mul(elements));
    require!(elements <= MAX_ELEMENTS, Shape, "the shape {shape:?} has more than 2^48 elements");
    Ok(shape.iter().copied().collect())
}
