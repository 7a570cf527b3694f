//! Copies a program while a rewrite replaces its products, and adds arrays and statements.

use cranelift_entity::{EntitySet, PrimaryMap};
use rustc_hash::{FxHashMap, FxHashSet};
use tensim_diag::Diagnostic;
use tensim_isa::{DType, Dims, Round, Sparse, Sparsity};

use super::Precision;
use super::quantise::{Quantised, Sums};
use super::scheme::Scheme;
use super::site::Site;
use crate::array::{Array, ArrayId, Expr, Func, Item, Op, Origin, Program, Role, Statement, View};

pub struct Editor {
    pub arrays: PrimaryMap<ArrayId, Array>,
    /// How many values each argument takes. Their counters come before those of loops.
    pub arguments: Vec<u64>,
    names: FxHashSet<String>,
    /// The program's body, then each open loop.
    pub scopes: Vec<Scope>,
}

pub struct Scope {
    pub trips: u64,
    /// Whether its loop has limits.
    is_limited: bool,
    /// The arrays that are written anywhere within it.
    pub written: EntitySet<ArrayId>,
    /// What has been converted here and not written since, and the arrays of its terms.
    pub converted: FxHashMap<(View, Precision), Vec<ArrayId>>,
    pub quantised: FxHashMap<(View, Sums, Scheme), Quantised>,
    pub pruned: FxHashMap<(View, Sums, Sparsity), (View, Sparse<View>)>,
    body: Vec<Item>,
}

type Replace<'a, 'f> = dyn FnMut(&mut Editor, &'a Statement) -> Result<(), Diagnostic> + 'f;

/// The program with what `replace` emits in place of each product of floats.
pub fn edit_sites<'a>(
    program: &'a Program,
    mut replace: impl FnMut(&mut Editor, Site<'a>),
) -> Program {
    let edited = edit(program, &mut |editor, statement| {
        match Site::of(program, statement) {
            Some(site) => replace(editor, site),
            None => editor.emit(statement.clone()),
        }
        Ok(())
    });
    edited.expect("no statement is refused")
}

/// The program with what `replace` emits in place of each statement. Its arrays keep their ids.
pub fn edit<'a>(
    program: &'a Program,
    replace: &mut Replace<'a, '_>,
) -> Result<Program, Diagnostic> {
    let names = program.arrays.values().map(|array| array.name.clone()).collect();
    let (arguments, overlays) = (program.arguments.clone(), program.overlays.clone());
    let arrays = program.arrays.clone();
    let mut editor = Editor { arrays, arguments: program.argument_counts(), names, scopes: vec![] };
    let body = editor.scope(1, false, &program.body, replace)?;
    Ok(Program { arguments, arrays: editor.arrays, overlays, body })
}

impl Editor {
    fn scope<'a>(
        &mut self,
        trips: u64,
        is_limited: bool,
        items: &'a [Item],
        replace: &mut Replace<'a, '_>,
    ) -> Result<Vec<Item>, Diagnostic> {
        let mut written = EntitySet::new();
        written.extend(items.iter().flat_map(Item::statements).map(|it| it.dst.array));
        // A later trip would see what an earlier one wrote.
        self.forget(|array| written.contains(array));
        let (converted, quantised, pruned, body) = Default::default();
        self.scopes.push(Scope { trips, is_limited, written, converted, quantised, pruned, body });
        for item in items {
            match item {
                Item::Loop { trips, limits, body } => {
                    let body = self.scope(*trips, !limits.is_empty(), body, replace)?;
                    let limits = limits.clone();
                    self.push(self.depth(), Item::Loop { trips: *trips, limits, body });
                }
                Item::Statement(statement) => {
                    replace(self, statement)?;
                    self.forget(|array| array == statement.dst.array);
                }
            }
        }
        Ok(self.scopes.pop().expect("it was pushed above").body)
    }

    fn forget(&mut self, is_stale: impl Fn(ArrayId) -> bool) {
        for scope in &mut self.scopes {
            scope.converted.retain(|(view, _), _| !is_stale(view.array));
            scope.quantised.retain(|(view, ..), _| !is_stale(view.array));
        }
    }

    /// How many loops are open.
    pub fn depth(&self) -> usize {
        self.scopes.len() - 1
    }

    /// The count of each counter.
    pub fn counts(&self) -> impl Iterator<Item = u64> + '_ {
        self.arguments.iter().copied().chain(self.scopes[1..].iter().map(|scope| scope.trips))
    }

    /// How many of the open loops write an array.
    pub fn last_written(&self, array: ArrayId) -> usize {
        self.scopes.iter().rposition(|scope| scope.written.contains(array)).unwrap_or(0)
    }

    /// How many of the open loops change what a view holds, or keep it inside its array.
    pub fn steady_depth(&self, view: &View) -> usize {
        let limited = self.scopes.iter().rposition(|scope| scope.is_limited);
        let guarded = limited.filter(|_| self.needs_limits(view)).unwrap_or(0);
        let moved = view.depth().saturating_sub(self.arguments.len());
        self.last_written(view.array).max(moved).max(guarded)
    }

    /// Whether a view would leave its array if the open loops had no limits.
    pub fn needs_limits(&self, view: &View) -> bool {
        let (first, last) = view.reach(&Vec::from_iter(self.counts())).into_inner();
        first < 0 || last >= self.arrays[view.array].shape.iter().product::<u64>().into()
    }

    /// Adds an item just before the open loop that lies `depth` loops deep, if there is one.
    pub fn push(&mut self, depth: usize, item: Item) {
        self.scopes[depth].body.push(item);
    }

    pub fn emit(&mut self, statement: Statement) {
        let depth = self.depth();
        self.scopes[depth].written.insert(statement.dst.array);
        self.push(depth, Item::Statement(statement));
    }

    pub fn assign(&mut self, dst: &View, op: Op, origin: &Origin) {
        self.emit(Statement { dst: dst.clone(), op, origin: origin.clone() });
    }

    pub fn dtype(&self, view: &View) -> DType {
        self.arrays[view.array].dtype
    }

    /// A new array, named after `like` and its `purpose`.
    pub fn declare(
        &mut self,
        (like, purpose): (&View, &str),
        dtype: DType,
        shape: &[u64],
        role: Role,
    ) -> View {
        let stem = format!("{}.{purpose}", self.arrays[like.array].name);
        let mut names = [stem.clone()].into_iter().chain((2..).map(|n| format!("{stem}.{n}")));
        let name = names.find(|name| self.names.insert(name.clone())).unwrap_or_default();
        let array = Array { name, dtype, shape: shape.iter().copied().collect(), role };
        View::whole(self.arrays.push(array), shape)
    }

    /// A temporary with the type and the shape of a view.
    pub fn twin(&mut self, view: &View, purpose: &str) -> View {
        let twin = self.declare((view, purpose), self.dtype(view), &view.shape, Role::Temporary);
        view.dense_in(twin.array)
    }
}

/// The view with a length of 1 wherever it broadcasts.
pub fn unbroadcast(view: &View) -> View {
    let lens = view.shape.iter().zip(&view.strides);
    let shape: Dims<u64> = lens.map(|(&len, &stride)| if stride == 0 { 1 } else { len }).collect();
    let lengths = view.lengths.moved(|dim| Some(dim).filter(|&dim| shape[dim] > 1));
    View { shape, lengths, ..view.clone() }
}

/// The same elements of another array of the same shape.
pub fn retarget(view: &View, array: ArrayId) -> View {
    View { array, ..view.clone() }
}

pub fn read(view: &View) -> Expr {
    Expr::Read(view.clone())
}

pub fn converted(value: Expr, from: DType, to: DType) -> Expr {
    let convert = Func::Convert { to, round: Round::Even, saturate: false };
    if from == to { value } else { Expr::Apply(convert, vec![value]) }
}
