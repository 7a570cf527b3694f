//! Arrays, and statements over views of them.
//!
//! A statement reads its right side in full before it writes. Nothing broadcasts or changes type
//! implicitly: front ends spell both out, with zero strides and [`Func::Convert`].

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap, entity_impl};
use tensim_diag::{Diagnostic, Span};
use tensim_isa::num::Scaled;
use tensim_isa::{
    Arithmetic, BinaryOp, Companions, CompareOp, DType, Dims, Formula, ReduceOp, Round, UnaryOp,
    Window,
};

use super::{Attention, Index, View};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ArrayId(u32);
entity_impl!(ArrayId, "array");

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub arguments: Vec<Argument>,
    pub arrays: PrimaryMap<ArrayId, Array>,
    pub overlays: Vec<Overlay>,
    pub body: Vec<Item>,
}

/// A whole number that each run chooses. Views move with it as with a loop around the program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    pub name: String,
    /// Not empty.
    pub range: Range<i64>,
}

impl Argument {
    /// How many values it can take.
    pub fn count(&self) -> u64 {
        self.range.start.abs_diff(self.range.end)
    }
}

/// An output that starts as an input, which lies in its first corner. No statement reads the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overlay {
    pub input: ArrayId,
    pub output: ArrayId,
}

#[derive(Clone, Debug)]
pub struct Array {
    /// Unique in the program, except that an input and an output may share one.
    pub name: String,
    pub dtype: DType,
    pub shape: Dims<u64>,
    pub role: Role,
}

impl Array {
    pub fn elements(&self) -> u64 {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> u64 {
        self.dtype.bytes_of(&self.shape)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// Given by the user, and never written. If it holds indices, they lie in `0..below`.
    Input { below: Option<u64> },
    /// Never written. Without its bytes, the program can only be timed.
    Constant(Option<Bytes>),
    /// Starts at zero.
    Output,
    /// Starts as the user gives it or as the last run left it, and is returned like an output.
    State,
    /// Starts at zero, and need not exist at all.
    Temporary,
}

impl Role {
    /// Whether what a run writes there outlasts it.
    pub fn is_result(&self) -> bool {
        matches!(self, Self::Output | Self::State)
    }

    pub fn is_writable(&self) -> bool {
        self.is_result() || *self == Self::Temporary
    }
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every item is a statement")]
pub enum Item {
    Statement(Statement),
    /// Runs `body` several times over. Only the moves and the lengths of views, and the limits of inner
    /// loops, tell one trip from another.
    Loop {
        /// The most that it makes.
        trips: u64,
        /// It makes no more than any of these, which depend on outer loops and not on arguments. A
        /// loop of one trip is thus a guard: it runs its body where all its limits are positive.
        limits: Vec<Index>,
        body: Vec<Item>,
    },
}

/// The trips that a loop makes when the counters around it have these values.
pub(super) fn trips_at(most: u64, limits: &[Index], counters: &[i64]) -> u64 {
    limits.iter().map(|limit| limit.given(counters).first.max(0) as u64).fold(most, u64::min)
}

#[derive(Clone, Debug)]
pub struct Statement {
    /// Names no element twice.
    pub dst: View,
    pub op: Op,
    pub origin: Origin,
}

/// Where a statement came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// What reports call it: the array that the source's statement defines, or a model's node.
    pub name: Arc<str>,
    /// The statement in the user's own file, if the source is text.
    pub span: Option<Span>,
}

/// A statement's right side. Each means what the instruction of its name does, and accumulates in
/// the type of the statement's `dst`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Every view in the expression has the shape of `dst`.
    Map(Expr),
    /// Reduces along each dimension that is 1 in `dst`, which has the rank of `src`.
    /// `init` has the type and shape of `dst`.
    Reduce {
        op: ReduceOp,
        src: View,
        init: Option<View>,
    },
    /// `(..., M, K)` by `(..., K, N)`, with equal leading dimensions.
    Matmul(Product),
    /// `(N, C, H, W)` by `(K, C / groups, R, S)`. `fill` has the input's type.
    Conv {
        product: Product,
        window: Window,
        groups: u64,
        fill: u64,
    },
    /// Over `(N, C, H, W)`. `fill` has the type of `dst`.
    Pool {
        op: ReduceOp,
        src: View,
        window: Window,
        fill: u64,
    },
    /// `dst[i.., j.., k..] = table[i.., indices[j..], k..]`, with `axis` dimensions in `i..`.
    Gather {
        table: View,
        indices: View,
        axis: usize,
    },
    /// `dst[indices[i], j..] = src[i, j..]` in ascending `i`, or `+=` with `acc`. The other rows
    /// stay, so `table` repeats `dst`: to every analysis, all of it is read and written again.
    /// `src` and `indices` are of other arrays.
    Scatter {
        table: View,
        src: View,
        indices: View,
        acc: bool,
    },
    /// Each step of a reduction along `axis`, the first of which is the first element itself.
    Scan {
        op: ReduceOp,
        src: View,
        axis: usize,
    },
    /// 0, 1, 2 and so on, in an integer `dst` of one dimension.
    Iota,
    Attention(Box<Attention>),
}

/// What `matmul` and `conv` share.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    pub a: View,
    pub b: View,
    /// Along the summed axis, they have no length that varies.
    pub companions: Box<Companions<View>>,
    /// Where each sum starts, with the type and shape of `dst`; +0 without it.
    pub init: Option<View>,
    pub arithmetic: Arithmetic,
    /// Run it on the matrix unit with `b` in SB even where another way is faster, as users of
    /// systolic-array simulators expect.
    pub as_written: bool,
    /// It only refines another product's result, so its multiply-adds are not the source's.
    pub refines: bool,
    /// Its factors have zero points, which other statements make up for by sums of those factors.
    pub has_offset: bool,
    /// Its multiply-adds over all trips of its loops, if a mask or padding makes them fewer than its shapes say.
    pub macs: Option<Formula>,
    /// It is part of an attention that has been written out.
    pub is_attention: bool,
}

impl Product {
    /// Fused, from +0, and with nothing else.
    pub fn new(a: View, b: View) -> Self {
        let (companions, init, arithmetic, as_written, refines, has_offset, macs, is_attention) =
            Default::default();
        Self {
            a,
            b,
            companions,
            init,
            arithmetic,
            as_written,
            refines,
            has_offset,
            macs,
            is_attention,
        }
    }

    /// The types of a factor, if it is scaled.
    pub fn scaled(&self, which: usize, arrays: &PrimaryMap<ArrayId, Array>) -> Option<Scaled> {
        let scales = arrays[self.companions.scales[which].as_ref()?.scale.array].dtype;
        Some(Scaled { elements: arrays[self.factor(which).array].dtype, scales })
    }

    /// The types of the numbers that its factors stand for.
    pub fn values(&self, arrays: &PrimaryMap<ArrayId, Array>) -> [DType; 2] {
        [0, 1].map(|it| {
            self.scaled(it, arrays).map_or(arrays[self.factor(it).array].dtype, Scaled::values)
        })
    }

    /// The left one (0) or the right one (1).
    pub fn factor(&self, which: usize) -> &View {
        [&self.a, &self.b][which]
    }
}

/// An element-wise expression.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    Read(View),
    /// A type, and the bits of one of its values.
    Literal(DType, u64),
    Apply(Func, Vec<Expr>),
}

/// An element-wise function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Func {
    Unary(UnaryOp),
    Binary(BinaryOp),
    Compare(CompareOp),
    /// Of a condition and two values.
    Select,
    /// Of a value; or of a value, a scale and a bias.
    Convert {
        to: DType,
        round: Round,
        saturate: bool,
    },
    /// Of a float, which the float type `to` must be able to hold.
    Narrow {
        to: DType,
    },
    /// Of a value whose type is as wide as `to`. The bits of a NaN are not defined.
    Bitcast {
        to: DType,
    },
    /// Of a value, a scale and a zero point, whose type the result has: an integer or a float.
    Quantize,
    /// Of a value, a scale, whose type the result has, and a zero point.
    Dequantize,
}

impl Program {
    /// The counts of the first counters, which stand for its arguments.
    pub fn argument_counts(&self) -> Vec<u64> {
        self.arguments.iter().map(Argument::count).collect()
    }

    /// Adds an array that a pass needs, with primes after its name if that is taken. Returns all of it.
    pub(crate) fn add_array(&mut self, mut array: Array) -> View {
        while self.arrays.values().any(|other| other.name == array.name) {
            array.name.push('\'');
        }
        let shape = array.shape.clone();
        View::whole(self.arrays.push(array), &shape)
    }

    /// The part of an output that starts as an input, if any does.
    pub fn overlaid(&self, output: ArrayId) -> Option<View> {
        self.overlays.iter().find(|it| it.output == output).map(|&it| self.corner(it))
    }

    /// The part of an overlay's output that its input takes.
    pub(super) fn corner(&self, Overlay { input, output }: Overlay) -> View {
        let shape = self.arrays[input].shape.clone();
        View { shape, ..View::whole(output, &self.arrays[output].shape) }
    }

    /// Every statement once, in the order written.
    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        statements(&self.body)
    }

    /// The arrays `pending`, and all from which they are computed.
    pub(super) fn sources(&self, mut pending: Vec<ArrayId>) -> EntitySet<ArrayId> {
        let mut reads = SecondaryMap::<ArrayId, Vec<ArrayId>>::new();
        for Statement { dst, op, .. } in self.statements() {
            reads[dst.array].extend(op.reads().iter().map(|view| view.array));
        }
        let mut found = EntitySet::new();
        while let Some(id) = pending.pop() {
            found.insert(id);
            pending.append(&mut reads[id]);
        }
        found
    }

    /// The outputs and states, and all that they are computed from.
    pub(super) fn needed(&self) -> EntitySet<ArrayId> {
        self.sources(self.arrays.keys().filter(|&id| self.arrays[id].role.is_result()).collect())
    }
}

impl Item {
    /// Itself, or every statement of its body once.
    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        statements(std::slice::from_ref(self))
    }
}

fn statements(items: &[Item]) -> impl Iterator<Item = &Statement> {
    let mut open = vec![items.iter()];
    std::iter::from_fn(move || {
        loop {
            match open.last_mut()?.next() {
                Some(Item::Statement(statement)) => return Some(statement),
                Some(Item::Loop { body, .. }) => open.push(body.iter()),
                None => drop(open.pop()),
            }
        }
    })
}

/// Visits every statement once, in the order written.
pub(crate) fn visit_mut(items: &mut [Item], visit: &mut dyn FnMut(&mut Statement)) {
    for item in items {
        match item {
            Item::Loop { body, .. } => visit_mut(body, visit),
            Item::Statement(statement) => visit(statement),
        }
    }
}

impl Statement {
    /// Those that it reads, and then `dst`.
    pub fn views(&self) -> impl Iterator<Item = &View> {
        self.op.reads().into_iter().chain([&self.dst])
    }

    pub fn views_mut(&mut self) -> impl Iterator<Item = &mut View> {
        self.op.reads_mut().into_iter().chain([&mut self.dst])
    }

    /// Whether a length of any of its views varies.
    pub fn has_lengths(&self) -> bool {
        self.views().any(|view| !view.lengths.is_empty())
    }
}

impl Origin {
    /// An error that says what is wrong with the statement.
    pub fn error(&self, problem: &str) -> Diagnostic {
        Diagnostic::error(format!("`{}` {problem}", self.name)).at(self.span)
    }
}

impl Op {
    pub fn product(&self) -> Option<&Product> {
        match self {
            Self::Matmul(product) | Self::Conv { product, .. } => Some(product),
            _ => None,
        }
    }

    /// The dimension along which a product sums each factor, and along which its companions run.
    pub fn summed_axes(&self) -> [usize; 2] {
        match self {
            Self::Matmul(Product { a, .. }) => [1, 2].map(|back| a.shape.len() - back),
            _ => [1; 2],
        }
    }

    /// How long a product's sums are along that dimension, absent terms included.
    pub fn depth(&self) -> u64 {
        let groups = if let Self::Conv { groups, .. } = self { *groups } else { 1 };
        self.product().map_or(0, |product| product.a.shape[self.summed_axes()[0]] / groups)
    }

    /// How many terms each of its sums has, absent ones included.
    pub fn terms(&self) -> u64 {
        self.depth() * self.window().map_or(1, |it| it.size[0] * it.size[1])
    }

    pub fn attention(&self) -> Option<&Attention> {
        if let Self::Attention(attention) = self { Some(attention) } else { None }
    }

    /// Whether it is an attention, or a product of one that has been written out.
    pub fn is_attention_or_part(&self) -> bool {
        matches!(self, Self::Attention(_) | Self::Matmul(Product { is_attention: true, .. }))
    }

    /// Where a sum starts.
    pub fn init(&self) -> Option<&View> {
        match self {
            Self::Reduce { init, .. } => init.as_ref(),
            _ => self.product()?.init.as_ref(),
        }
    }

    /// The first operand, if indices pick its rows. It stays in memory.
    pub fn table(&self) -> Option<&View> {
        match self {
            Self::Gather { table, .. } | Self::Scatter { table, .. } => Some(table),
            _ => None,
        }
    }

    pub fn is_scatter(&self) -> bool {
        matches!(self, Self::Scatter { .. })
    }

    pub fn window(&self) -> Option<&Window> {
        match self {
            Self::Conv { window, .. } | Self::Pool { window, .. } => Some(window),
            _ => None,
        }
    }
}

impl Func {
    /// The type of the result, given a way to ask for an argument's.
    pub fn result(self, argument: impl Fn(usize) -> DType) -> DType {
        match self {
            Self::Unary(_) | Self::Binary(_) => argument(0),
            Self::Compare(_) => DType::Bool,
            Self::Select | Self::Dequantize => argument(1),
            Self::Convert { to, .. } | Self::Narrow { to } | Self::Bitcast { to } => to,
            Self::Quantize => argument(2),
        }
    }
}

impl Expr {
    pub fn dtype(&self, arrays: &PrimaryMap<ArrayId, Array>) -> DType {
        match self {
            Self::Read(view) => arrays[view.array].dtype,
            Self::Literal(dtype, _) => *dtype,
            Self::Apply(func, arguments) => func.result(|index| arguments[index].dtype(arrays)),
        }
    }
}

/// Defines `reads` for shared or for mutable references.
macro_rules! reads {
    ($reads:ident $(, $mut:tt)?) => {
        impl Expr {
            /// The views read, from left to right.
            pub fn $reads(&$($mut)? self) -> Vec<&$($mut)? View> {
                match self {
                    Self::Read(view) => vec![view],
                    Self::Literal(..) => vec![],
                    Self::Apply(_, args) => args.into_iter().flat_map(Self::$reads).collect(),
                }
            }
        }

        impl Op {
            /// The views read: the operands in order, any companions, then `init`.
            pub fn $reads(&$($mut)? self) -> Vec<&$($mut)? View> {
                match self {
                    Self::Map(expr) => expr.$reads(),
                    Self::Reduce { src, init, .. } => [src].into_iter().chain(init).collect(),
                    Self::Matmul(product) | Self::Conv { product, .. } => {
                        let Product { a, b, companions, init, .. } = product;
                        [a, b].into_iter().chain(&$($mut)? **companions).chain(init).collect()
                    }
                    Self::Pool { src, .. } | Self::Scan { src, .. } => vec![src],
                    Self::Gather { table, indices, .. } => vec![table, indices],
                    Self::Scatter { table, src, indices, .. } => vec![table, src, indices],
                    Self::Iota => vec![],
                    Self::Attention(attention) => {
                        let Attention { q, k, v, mask, .. } = &$($mut)? **attention;
                        [q, k, v].into_iter().chain(mask).collect()
                    }
                }
            }
        }
    };
}

reads!(reads);
reads!(reads_mut, mut);
