//! Statements and scopes. After an error, lowering goes on from the next statement.

use rustc_hash::FxHashMap;
use tensim_diag::{Diagnostic, Span};
use tensim_isa::Number;
use tensim_isa::program::Layer;

use super::ast::{Attribute, BlockId, Line, Name, NodeId, Proc, Tree};
use crate::front::arr::{MAX_ERRORS, parse_number};
use crate::front::failure::{Failure, Result, error, fail};
use crate::front::unused_defines;
use crate::tensor::{Bind, Expr, Loop, Program, Stmt, TensorId, Tile};

/// Of expressions, blocks and calls together.
const MAX_DEPTH: usize = 200;
/// The most expressions and statements that calls may expand to.
const MAX_INLINED: usize = 2_000_000;

fn too_long<T>(span: Span) -> Result<T> {
    fail(span, format!("calls expand to more than {MAX_INLINED} terms"))
}

#[derive(Clone)]
pub enum Meaning<'a> {
    Int(Expr),
    Float(f64),
    Tensor(TensorId),
    Proc(&'a Proc<'a>),
    /// Its definition had an error.
    Broken,
}

/// The names that a scope starts with.
type Bindings<'a> = Vec<(&'a Name<'a>, Meaning<'a>)>;
type Scope<'a> = FxHashMap<&'a str, (Meaning<'a>, Span)>;

pub struct Lowering<'a> {
    pub tree: &'a Tree<'a>,
    pub program: Program,
    defines: &'a [(String, String)],
    /// The file's own scope comes first.
    scopes: Vec<Scope<'a>>,
    /// The procedures being inlined, each with the first scope that it sees besides the file's.
    calls: Vec<(&'a str, usize)>,
    /// At least how many statements a call of each procedure expands to.
    sizes: FxHashMap<&'a str, usize>,
    layers: FxHashMap<&'a str, u32>,
    pub layer: u32,
    depth: usize,
    inlined: usize,
    errors: Vec<Diagnostic>,
}

pub fn lower<'a>(
    tree: &'a Tree<'a>,
    top: BlockId,
    defines: &'a [(String, String)],
) -> std::result::Result<Program, Vec<Diagnostic>> {
    let params = tree.blocks[top].iter().flat_map(|(line, _)| match line {
        Line::Params(params) => &params[..],
        _ => &[],
    });
    let params: Vec<&str> = params.map(|(name, _)| &*name.text).collect();
    let mut lowering = Lowering {
        tree,
        program: Program::default(),
        defines,
        scopes: vec![],
        calls: vec![],
        sizes: FxHashMap::default(),
        layers: FxHashMap::default(),
        layer: 0,
        depth: 0,
        inlined: 0,
        errors: unused_defines(&params, defines),
    };
    lowering.program.body = lowering.block(top, vec![]);
    if lowering.errors.is_empty() { Ok(lowering.program) } else { Err(lowering.errors) }
}

impl<'a> Lowering<'a> {
    /// Runs `work` one level deeper.
    pub fn nested<T>(&mut self, at: Span, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.inlined += usize::from(!self.calls.is_empty());
        if self.depth == MAX_DEPTH {
            return fail(at, format!("this nests more than {MAX_DEPTH} deep"));
        } else if self.inlined == MAX_INLINED && !self.calls.is_empty() {
            return too_long(at);
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    /// Runs `work` in a new scope that starts with `names`.
    pub fn scoped<T>(&mut self, names: Bindings<'a>, work: impl FnOnce(&mut Self) -> T) -> T {
        self.scopes.push(Scope::default());
        names.into_iter().for_each(|(name, meaning)| self.define_or_report(name, Ok(meaning)));
        let result = work(self);
        self.scopes.pop();
        result
    }

    /// From the innermost out.
    fn visible(&self) -> impl Iterator<Item = &Scope<'a>> {
        let inner = &self.scopes[self.calls.last().map_or(1, |call| call.1)..];
        inner.iter().rev().chain(&self.scopes[..1])
    }

    pub fn is_declared(&self, name: &Name<'_>) -> bool {
        self.visible().any(|scope| scope.contains_key(&*name.text))
    }

    pub fn look_up(&self, name: &Name<'_>) -> Result<&Meaning<'a>> {
        match self.visible().find_map(|scope| scope.get(&*name.text)) {
            Some((Meaning::Broken, _)) => Err(Failure(None)),
            Some((meaning, _)) => Ok(meaning),
            None => {
                let error = error(name.span, format!("`{}` is not declared here", name.text));
                let known = self.visible().flat_map(|scope| scope.keys().copied());
                Err(error.suggest(&name.text, known).into())
            }
        }
    }

    /// A name whose definition failed is still known, so that its uses stay quiet.
    fn define(&mut self, name: &'a Name<'a>, meaning: Result<Meaning<'a>>) -> Result<()> {
        let scope = self.scopes.last_mut().expect("a scope is open");
        if let Some((_, first)) = scope.get(&*name.text) {
            let error = error(name.span, format!("`{}` is declared twice", name.text));
            return Err(error.label(*first, "first declared here").into());
        }
        scope.insert(&name.text, (meaning.clone().unwrap_or(Meaning::Broken), name.span));
        meaning.map(drop)
    }

    fn define_or_report(&mut self, name: &'a Name<'a>, meaning: Result<Meaning<'a>>) {
        let defined = self.define(name, meaning);
        self.report(defined);
    }

    fn report(&mut self, result: Result<()>) {
        // A procedure's fault would show at each of its calls.
        if let Err(Failure(Some(error))) = result
            && !self.errors.contains(&error)
        {
            self.errors.push(*error);
        }
    }

    pub fn at_top(&self, at: Span, what: &str) -> Result<()> {
        match self.scopes.len() {
            1 => Ok(()),
            _ => fail(at, format!("`{what}` belongs outside every loop, branch and procedure")),
        }
    }

    fn block(&mut self, block: BlockId, names: Bindings<'a>) -> Vec<Stmt> {
        self.scoped(names, |this| {
            let mut body = vec![];
            for (line, span) in &this.tree.blocks[block] {
                if this.errors.len() >= MAX_ERRORS || this.inlined >= MAX_INLINED {
                    break;
                }
                let lowered = this.nested(*span, |this| this.line(line, *span, &mut body));
                this.report(lowered);
            }
            body
        })
    }

    fn line(&mut self, line: &'a Line<'a>, span: Span, body: &mut Vec<Stmt>) -> Result<()> {
        match line {
            Line::Params(names) | Line::Let(names) => {
                for (name, value) in names {
                    let meaning = match line {
                        Line::Params(_) => self.param(name, *value),
                        _ => self.scalar(*value),
                    };
                    self.define_or_report(name, meaning);
                }
            }
            Line::Declare(declaration) => {
                let tensor = self.declare(declaration, body);
                self.define(&declaration.name, tensor.map(Meaning::Tensor))?;
            }
            Line::Argument(word, name, bounds) => {
                let var = self.run_time_argument(word, name, *bounds);
                self.define(name, var.map(|var| Meaning::Int(var.into())))?;
            }
            Line::Bind(false, names, values) if names.len() == 1 && self.is_of_cores(&names[0]) => {
                self.state_cores(&names[0], values, span)?;
            }
            Line::Bind(is_new, names, tiles) => body.push(self.bind(*is_new, names, tiles, span)?),
            Line::Proc(proc) => {
                let meaning = self.at_top(proc.name.span, "proc").map(|()| Meaning::Proc(proc));
                self.define(&proc.name, meaning)?;
                self.sizes.insert(&proc.name.text, self.size_of(proc.body));
            }
            Line::Call(name, arguments) => self.call(name, arguments, span, body)?,
            Line::For(word, name, bounds, attributes, block) => {
                let is_parallel = self.is_parallel(word.as_ref())?;
                let repeat = self.repeat(name, *bounds, attributes, *block)?;
                body.push(Stmt::For(Loop { is_parallel, ..repeat }));
            }
            Line::If(cond, then, otherwise) => {
                let (cond, then) = (self.int(*cond)?, self.block(*then, vec![]));
                let otherwise = otherwise.map(|arm| self.block(arm, vec![])).unwrap_or_default();
                body.push(Stmt::If { cond, then, otherwise });
            }
            Line::Layer(name, attributes) => {
                self.enter_layer(&name.text);
                self.describe_layer(attributes)?;
            }
            Line::Workload(attributes) => self.workload(attributes, span)?,
            Line::Operation(mnemonic, arguments) => {
                if self.layers.is_empty() {
                    self.enter_layer("main");
                }
                body.push(match &*mnemonic.text {
                    "barrier" => self.barrier(!arguments.is_empty(), span)?,
                    _ => Stmt::Op(self.operation(mnemonic, arguments, span)?),
                });
            }
        }
        Ok(())
    }

    /// Counting is far cheaper than building what would only be refused.
    fn size_of(&self, block: BlockId) -> usize {
        let (mut pending, mut size) = (vec![block], 0usize);
        while let Some(block) = pending.pop() {
            for (line, _) in &self.tree.blocks[block] {
                match line {
                    Line::Call(name, _) => {
                        size = size.saturating_add(*self.sizes.get(&*name.text).unwrap_or(&0));
                    }
                    Line::For(.., body) => pending.push(*body),
                    Line::If(_, then, otherwise) => pending.extend(otherwise.iter().chain([then])),
                    _ => {}
                }
                size = size.saturating_add(1);
            }
        }
        size
    }

    fn enter_layer(&mut self, name: &'a str) {
        let layers = &mut self.program.layers;
        self.layer = *self.layers.entry(name).or_insert_with(|| {
            layers.push(Layer { name: name.into(), ..Layer::default() });
            layers.len() as u32 - 1
        });
    }

    fn param(&mut self, name: &Name<'_>, default: NodeId) -> Result<Meaning<'a>> {
        self.at_top(name.span, "param")?;
        let default = self.scalar(default)?;
        let Some((_, text)) = self.defines.iter().rfind(|define| define.0 == name.text) else {
            return Ok(default);
        };
        match parse_number(text.trim()) {
            Some(Number::Int(value)) => Ok(Meaning::Int(value.into())),
            Some(Number::Float(value)) => Ok(Meaning::Float(value)),
            None => fail(name.span, format!("-D {}={text}: expected a number", name.text)),
        }
    }

    fn repeat(
        &mut self,
        name: &'a Name<'a>,
        [start, end]: [NodeId; 2],
        attributes: &'a [Attribute<'a>],
        block: BlockId,
    ) -> Result<Loop> {
        let [step] = super::declare::choose(attributes, ["step"], "a loop")?;
        let step = step.map_or(Ok(1), |step| self.at_least(1, step))? as i64;
        let (start, end) = (self.int(start)?, self.int(end)?);
        let var = self.program.vars.push(name.text.to_string());
        let body = self.block(block, vec![(name, Meaning::Int(var.into()))]);
        Ok(Loop { var, start, end, step, is_parallel: false, body })
    }

    fn bind(
        &mut self,
        is_new: bool,
        names: &'a [Name<'a>],
        tiles: &[NodeId],
        span: Span,
    ) -> Result<Stmt> {
        let pairs = self.pairs(is_new, names, tiles, span);
        if is_new {
            for (index, name) in names.iter().enumerate() {
                let pairs = pairs.as_ref().or(Err(Failure(None)));
                self.define_or_report(name, pairs.map(|pairs| Meaning::Tensor(pairs[index].0)));
            }
        }
        Ok(Stmt::Bind(Bind { pairs: pairs?, span: Some(span) }))
    }

    fn pairs(
        &mut self,
        is_new: bool,
        names: &[Name<'_>],
        tiles: &[NodeId],
        span: Span,
    ) -> Result<Vec<(TensorId, Tile)>> {
        if names.len() != tiles.len() {
            let (names, tiles) = (names.len(), tiles.len());
            return fail(span, format!("there are {names} on the left and {tiles} on the right"));
        }
        let mut pairs = Vec::new();
        for (name, &node) in names.iter().zip(tiles) {
            let tile = self.tile(node)?;
            let reference = match is_new {
                true => self.reference(name, &tile, node)?,
                false => self.tensor(name)?,
            };
            pairs.push((reference, tile));
        }
        Ok(pairs)
    }

    fn call(
        &mut self,
        name: &'a Name<'a>,
        arguments: &[NodeId],
        span: Span,
        body: &mut Vec<Stmt>,
    ) -> Result<()> {
        let &Meaning::Proc(proc) = self.look_up(name)? else {
            return fail(name.span, format!("`{}` is not a procedure", name.text));
        };
        let (wanted, given) = (proc.parameters.len(), arguments.len());
        if wanted != given {
            return fail(span, format!("`{}` takes {wanted} arguments, not {given}", name.text));
        } else if self.calls.iter().any(|call| call.0 == name.text) {
            return fail(span, format!("`{}` calls itself, but calls are inlined", name.text));
        } else if self.sizes.get(&*name.text).is_some_and(|&size| size > MAX_INLINED) {
            return too_long(span);
        }
        let (mut names, mut pairs, mut types) = (vec![], vec![], vec![]);
        for ((parameter, ty), &argument) in proc.parameters.iter().zip(arguments) {
            let Some(ty) = ty else {
                names.push((parameter, self.scalar(argument)?));
                continue;
            };
            let tile = self.tile(argument)?;
            let reference = self.reference(parameter, &tile, argument)?;
            names.push((parameter, Meaning::Tensor(reference)));
            pairs.push((reference, tile));
            types.push((reference, ty, argument));
        }
        body.extend((!pairs.is_empty()).then_some(Stmt::Bind(Bind { pairs, span: Some(span) })));
        self.calls.push((&name.text, self.scopes.len()));
        // A parameter's shape may name the others.
        let inlined = self.scoped(names, |this| {
            types.into_iter().try_for_each(|(id, ty, argument)| this.has_type(id, ty, argument))?;
            Ok(this.block(proc.body, vec![]))
        });
        self.calls.pop();
        inlined.map(|inlined| body.extend(inlined))
    }
}
