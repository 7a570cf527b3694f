//! Checks a program: declarations, and each operation's types, shapes, memories and bounds.
//!
//! An operation is checked on its first and last trips, and on any where a [search](super::search)
//! finds cause for suspicion, so every fault that is reported is real. The simulator would find most
//! others too, but not a tile that strays into its neighbour. So that search goes on to its end.

mod cores;
mod declarations;
mod trip;

use cranelift_entity::SecondaryMap;
use tensim_diag::{Diagnostic, Span};
use tensim_isa::{BinaryOp, CompareOp, Machine};

use super::query::error_at;
use super::search::Context;
use super::{Atom, Barrier, Bind, Expr, Loop, Operation, Program, Stmt, TensorId, Tile};

const MAX_ERRORS: usize = 20;
/// The steps of one search, and the further ones that a program's searches for stray tiles share.
const STEPS: u32 = 600;
const SPARE_STEPS: u32 = 1 << 22;

type Checked = Result<(), String>;

pub fn verify(program: &Program, machine: &Machine) -> Result<(), Vec<Diagnostic>> {
    verify_declarations(program)?;
    cores::check_count(program, machine)?;
    let outermost = outermost_loops(program, machine);
    let context = Context { loops: outermost.iter().collect(), ..Context::default() };
    let (depths, errors, spare_steps) = (SecondaryMap::new(), vec![], SPARE_STEPS);
    let mut verifier =
        Verifier { program, machine, context, depths, depth: 0, spare_steps, errors };
    verifier.block(&program.body);
    outcome(verifier.errors)
}

/// A program must be right for all values of its arguments and on every core, as if in loops over
/// them. Any core may make any trip of a parallel loop, so that is checked like another loop.
fn outermost_loops(program: &Program, machine: &Machine) -> Vec<Loop> {
    let mut ranges: Vec<_> =
        program.arguments.iter().map(|it| (it.var, it.range.clone())).collect();
    if let Some(cores) = program.cores {
        let count = program.cores_on(machine) as i64;
        ranges.extend(cores.stated.is_none().then_some((cores.count, count..count + 1)));
        ranges.push((cores.id, 0..count));
    }
    let loops = ranges.into_iter().map(|(var, range)| Loop {
        start: range.start.into(),
        ..Loop::counting(var, range.end.into(), vec![])
    });
    loops.collect()
}

/// The part of [`verify`] that must hold before buffers can be given addresses.
pub fn verify_declarations(program: &Program) -> Result<(), Vec<Diagnostic>> {
    outcome(declarations::check(program))
}

fn outcome(mut errors: Vec<Diagnostic>) -> Result<(), Vec<Diagnostic>> {
    errors.truncate(MAX_ERRORS);
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

struct Verifier<'a> {
    program: &'a Program,
    machine: &'a Machine,
    context: Context<'a>,
    /// For each buffer and reference in scope, how many blocks surround its declaration.
    depths: SecondaryMap<TensorId, Option<usize>>,
    depth: usize,
    spare_steps: u32,
    errors: Vec<Diagnostic>,
}

impl<'a> Verifier<'a> {
    fn block(&mut self, body: &'a [Stmt]) {
        let mut declared = Vec::new();
        self.depth += 1;
        for stmt in body {
            let span = span_of(stmt);
            if let Err(cause) = self.structure(stmt, &mut declared) {
                self.errors.push(error_at(cause, span));
            } else if let Err(error) = self.trips(stmt, span) {
                self.errors.push(error);
            } else {
                self.inside(stmt);
            }
            if self.errors.len() >= MAX_ERRORS {
                break;
            }
        }
        self.depth -= 1;
        declared.into_iter().for_each(|tensor| self.depths[tensor] = None);
    }

    fn inside(&mut self, stmt: &'a Stmt) {
        match stmt {
            Stmt::For(repeat) => {
                self.context.loops.push(repeat);
                self.block(&repeat.body);
                self.context.loops.pop();
            }
            Stmt::If { cond, then, otherwise } => {
                let fails = Expr::compare(CompareOp::Eq, cond.clone(), 0.into());
                for (cond, arm) in [(cond.clone(), then), (fails, otherwise)] {
                    self.context.conditions.push(cond);
                    self.block(arm);
                    self.context.conditions.pop();
                }
            }
            _ => {}
        }
    }

    /// What holds or fails on every trip alike.
    fn structure(&mut self, stmt: &Stmt, declared: &mut Vec<TensorId>) -> Checked {
        tiles_of(stmt).into_iter().try_for_each(|tile| self.is_declared(tile))?;
        exprs_of(stmt).into_iter().try_for_each(|expr| self.is_in_scope(expr))?;
        let new = match stmt {
            Stmt::Declare(tensor) => vec![*tensor],
            Stmt::Bind(bind) => self.bind(bind)?,
            Stmt::For(Loop { step: ..1, .. }) => {
                return Err("a loop's step must be positive".into());
            }
            Stmt::For(repeat) if repeat.is_parallel => return self.is_collective(Some(repeat)),
            Stmt::Op(Operation { layer, .. }) | Stmt::Barrier(Barrier { layer, .. })
                if *layer as usize >= self.program.layers.len().max(1) =>
            {
                return Err(format!("there is no layer {layer}"));
            }
            Stmt::Op(op) => return op.instr.validate(),
            Stmt::Barrier(_) => return self.is_collective(None),
            Stmt::For(_) | Stmt::If { .. } => vec![],
        };
        new.iter().for_each(|&tensor| self.depths[tensor] = Some(self.depth));
        declared.extend(new);
        Ok(())
    }

    fn is_declared(&self, tile: &Tile) -> Checked {
        let (root, tensor) = (self.program.root(tile.tensor).0, &self.program.tensors[tile.tensor]);
        let (name, rank) = (&tensor.name, tensor.shape.len());
        let mut along = tile.dims.iter().filter_map(|dim| dim.along);
        if self.depths[root].is_none() && !self.program.is_symbol(root) {
            Err(format!("`{name}` is used where it is not declared"))
        } else if let Some(host) = self.program.tensors[root].within() {
            Err(format!("`{name}` lies within `{host}`, and can only be used as a part of that"))
        } else if tile.start.len() != rank || along.any(|along| along.0 >= rank) {
            Err(format!("a tile of `{name}` does not match its {rank} dimensions"))
        } else if tile.dims.len() > tensim_isa::MAX_RANK {
            Err(format!("a tile of `{name}` has too many dimensions"))
        } else {
            Ok(())
        }
    }

    fn is_in_scope(&self, expr: &Expr) -> Checked {
        let mut checked = Ok(());
        expr.visit(&mut |atom| match atom {
            Atom::Var(var) if self.context.loops.iter().all(|open| open.var != *var) => {
                checked = Err(format!("`{}` is used outside its loop", self.program.vars[*var]));
            }
            _ => {}
        });
        checked
    }

    /// Returns the references that it declares.
    fn bind(&self, bind: &Bind) -> Result<Vec<TensorId>, String> {
        let program = self.program;
        for (index, (reference, tile)) in bind.pairs.iter().enumerate() {
            declarations::can_bind(program, *reference, tile)?;
            let [name, target] = [*reference, tile.tensor].map(|id| &program.tensors[id].name);
            let depth = self.depths[*reference].unwrap_or(self.depth);
            if bind.pairs[..index].iter().any(|pair| pair.0 == *reference) {
                return Err(format!("`{name}` is bound twice at once"));
            } else if self.depths[program.root(tile.tensor).0] > Some(depth) {
                return Err(format!(
                    "`{name}` would outlive `{target}`, which an inner block declares"
                ));
            }
        }
        Ok(bind.pairs.iter().map(|pair| pair.0).filter(|&id| self.depths[id].is_none()).collect())
    }

    fn trips(&mut self, stmt: &Stmt, span: Option<Span>) -> Result<(), Diagnostic> {
        if matches!(stmt, Stmt::Declare(_) | Stmt::Barrier(_)) {
            return Ok(());
        }
        let check_if_found = |this: &Self, found| match found {
            Some(true) => trip::check(this.program, this.machine, &this.context.ranges, stmt)
                .map_err(|cause| this.on_this_trip(error_at(cause, span))),
            _ => Ok(()),
        };
        let varies = |goal: &Expr| goal.constant().is_none();
        for latest in [false, true] {
            let found = self.context.find(&1.into(), latest, &mut { STEPS });
            check_if_found(self, found)?;
        }
        for goal in suspicions(stmt).into_iter().filter(varies) {
            let found = self.context.find(&goal, false, &mut { STEPS });
            check_if_found(self, found)?;
        }
        for tile in tiles_of(stmt) {
            for goal in self.strays(tile).into_iter().filter(|goal| goal.constant() != Some(0)) {
                let found = self.context.find(&goal, false, &mut { STEPS });
                let found =
                    found.or_else(|| self.context.find(&goal, false, &mut self.spare_steps));
                if found.is_none() {
                    let name = &self.program.tensors[tile.tensor].name;
                    let cause = format!(
                        "this tile has too many irregular trips to show that it stays within `{name}`"
                    );
                    return Err(error_at(cause, span).help("bound its index with `min` and `max`"));
                }
                check_if_found(self, found)?;
            }
        }
        Ok(())
    }

    fn on_this_trip(&self, error: Diagnostic) -> Diagnostic {
        let Context { loops, ranges, .. } = &self.context;
        let value =
            |open: &&Loop| format!("{} = {}", self.program.vars[open.var], ranges.0[open.var].low);
        let values: Vec<_> = loops.iter().map(value).collect();
        if values.is_empty() { error } else { error.help(format!("with {}", values.join(", "))) }
    }

    /// The conditions under which a tile leaves its tensor.
    fn strays(&self, tile: &Tile) -> Vec<Expr> {
        let live = tile.dims.iter().map(|dim| compare(CompareOp::Gt, &dim.len, 0));
        let live = live.fold(1.into(), |all, live| Expr::binary(BinaryOp::Mul, all, live));
        let sizes = self.program.tensors[tile.tensor].shape.iter().enumerate();
        let outside = sizes.flat_map(|(dim, &size)| {
            let [first, last] = tile.extent(dim);
            [compare(CompareOp::Lt, &first, 0), compare(CompareOp::Ge, &last, size as i64)]
        });
        outside.map(|outside| Expr::binary(BinaryOp::Mul, live.clone(), outside)).collect()
    }
}

/// Further conditions under which a statement may well be wrong.
fn suspicions(stmt: &Stmt) -> Vec<Expr> {
    let mut goals = Vec::new();
    for expr in exprs_of(stmt) {
        expr.visit(&mut |atom| {
            if let Atom::Binary(BinaryOp::Div | BinaryOp::Rem, operands) = atom {
                goals.push(compare(CompareOp::Eq, &operands[1], 0));
            }
        });
    }
    let scalars = if let Stmt::Op(op) = stmt { &op.scalars[..] } else { &[] };
    let lens = tiles_of(stmt).into_iter().flat_map(|tile| &tile.dims).map(|dim| &dim.len);
    let mut numbers: Vec<_> = lens.chain(scalars).collect();
    numbers.sort_unstable();
    numbers.dedup();
    for (index, &number) in numbers.iter().enumerate() {
        goals.push(compare(CompareOp::Lt, number, 0));
        let unlike =
            |other: &&Expr| compare(CompareOp::Ne, &(number.clone() - (*other).clone()), 0);
        goals.extend(numbers[..index].iter().map(unlike));
    }
    goals
}

fn compare(op: CompareOp, expr: &Expr, number: i64) -> Expr {
    Expr::compare(op, expr.clone(), number.into())
}

fn span_of(stmt: &Stmt) -> Option<Span> {
    match stmt {
        Stmt::Bind(Bind { span, .. }) | Stmt::Barrier(Barrier { span, .. }) => *span,
        _ => stmt.first_operation()?.span,
    }
}

fn tiles_of(stmt: &Stmt) -> Vec<&Tile> {
    match stmt {
        Stmt::Op(op) => op.tiles.iter().collect(),
        Stmt::Bind(bind) => bind.pairs.iter().map(|pair| &pair.1).collect(),
        _ => vec![],
    }
}

/// Those that the statement itself works out.
fn exprs_of(stmt: &Stmt) -> Vec<&Expr> {
    let own = match stmt {
        Stmt::For(repeat) => vec![&repeat.start, &repeat.end],
        Stmt::If { cond, .. } => vec![cond],
        Stmt::Op(op) => op.scalars.iter().collect(),
        _ => vec![],
    };
    tiles_of(stmt).into_iter().flat_map(Tile::exprs).chain(own).collect()
}
