//! Programs for the machine: making them from sources, and the forms in which they can be written.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use tensim_compiler::tensor::Alias;
use tensim_compiler::{
    Compiled, Observer, Options, Pass, Schedule, SearchCache, array, compile, compile_tensor,
    precision,
};
use tensim_diag::{FileId, Sources, Span};
use tensim_isa::program::{Role, Symbol};

use crate::inputs::Offers;
use crate::precision::Lowered;
use crate::source::{Content, drop_weights};
use crate::text::list;
use crate::{DType, Diagnostic, Error, Machine, Plan, Result, Source, TensorCore};

/// How a source is compiled. The default runs every pass.
// A sweep resumes only under the same options, so its `settings` list each of them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CompileOptions {
    /// Names of passes, as for `--disable`.
    pub disabled_passes: Vec<String>,
    /// `type`, `field` or `merge`, as for `--alias`.
    pub alias: Option<String>,
    /// A file that pins tiles and loop orders, as for `--schedule`.
    pub schedule: Option<PathBuf>,
    /// Lower precisions for the products. Alone among these options, it changes the outputs.
    pub plan: Option<Plan>,
}

impl CompileOptions {
    /// The plainest correct code, as with `-O0`.
    pub fn unoptimized() -> Self {
        let disabled_passes = Pass::ALL.map(|pass| pass.name().to_owned()).into();
        Self { disabled_passes, ..Self::default() }
    }

    /// Adds the files that it reads to `sources`.
    fn resolve(&self, sources: &mut Sources) -> Result<Options> {
        let pass = |name: &String| {
            Pass::from_name(name).ok_or_else(|| {
                let known = Pass::ALL.map(Pass::name);
                let error = tensim_diag::Diagnostic::error(format!("there is no pass `{name}`"));
                Error::unlocated(
                    error.suggest(name, known).help(format!("the passes are {}", list(known))),
                )
            })
        };
        let disabled = self.disabled_passes.iter().map(pass).collect::<Result<_>>()?;
        let level = |name: &str| {
            Alias::from_name(name).ok_or_else(|| {
                let help = format!("the levels are {}", list(Alias::ALL.map(Alias::name)));
                Error::advising(format!("there is no alias level `{name}`"), help)
            })
        };
        let alias = self.alias.as_deref().map(level).transpose()?.unwrap_or_default();
        let schedule = self.schedule.as_ref().map(|path| {
            let read = sources.read(path).and_then(|file| Schedule::read(sources, file));
            read.map_err(|error| Error::located(error, sources))
        });
        Ok(Options { disabled, alias, schedule: schedule.transpose()?, ..Options::default() })
    }
}

/// What a compilation may be given that has no effect on its result.
#[derive(Clone, Default)]
pub struct Aids {
    pub observer: Option<Arc<dyn Observer>>,
    pub cache: Option<Arc<SearchCache>>,
}

impl Aids {
    /// Compilations that get clones of these reuse each other's searches, and keep about so many
    /// bytes of them.
    pub fn sharing(bytes: usize) -> Self {
        Self { observer: None, cache: Some(Arc::new(SearchCache::with_budget(bytes))) }
    }
}

/// How a program was compiled, so that it can be compiled again.
pub(crate) struct Recipe {
    pub machine: Machine,
    options: CompileOptions,
    /// What `options` stood for, with their files, which need not be there a second time.
    resolved: Options,
    sources: Sources,
}

impl Recipe {
    fn arithmetic(&self) -> Option<TensorCore> {
        self.options.plan.as_ref()?.0.formats.arithmetic
    }
}

impl Source {
    /// Makes a program for `machine`. Assembly and a `.tbin` are programs already, for any machine
    /// that meets their needs.
    pub fn compile(&self, machine: &Machine, options: &CompileOptions) -> Result<Program> {
        self.compile_with(machine, options, Aids::default())
    }

    #[doc(hidden)]
    pub fn compile_with(
        &self,
        machine: &Machine,
        options: &CompileOptions,
        aids: Aids,
    ) -> Result<Program> {
        let mut sources = self.0.sources.clone();
        let (lowered, resolved) = self.prepare(options, &mut sources)?;
        let recipe =
            Recipe { machine: machine.clone(), options: options.clone(), resolved, sources };
        let array = lowered.as_ref().map(|lowered| &lowered.array);
        let compiled = self.follow_recipe(&recipe, array, machine, aids)?;
        let core = recipe.arithmetic();
        let mut warnings = compiled.as_ref().map_or(&[][..], Compiled::warnings).to_vec();
        if let Some(Lowered { plan, array }) = &lowered {
            warnings.extend(precision::without_effect(self.array()?, &plan.0));
            warnings.extend(core.and_then(|core| precision::left_out(array, core)));
        }
        let mut program = Program::new(self.clone(), compiled);
        if let Some(core) = core.filter(|_| !self.needs_compiling()) {
            let mut code = program.code().clone();
            code.code.iter_mut().for_each(|instr| instr.add_as(core));
            program.rewritten = Some(code.into());
        }
        Ok(Program {
            warnings: Diagnostic::all(&warnings, &recipe.sources),
            lowered: lowered.map(Arc::new),
            recipe: Some(recipe.into()),
            ..program
        })
    }

    /// Compiles it, or `array` in its place. `None` if it is a program already.
    fn follow_recipe(
        &self,
        recipe: &Recipe,
        array: Option<&array::Program>,
        machine: &Machine,
        Aids { observer, cache }: Aids,
    ) -> Result<Option<Compiled>> {
        let (sources, options) =
            (&recipe.sources, Options { observer, cache, ..recipe.resolved.clone() });
        let compiled = match &self.0.content {
            Content::Array(own) => {
                compile(array.unwrap_or(own), sources, &machine.inner, &options).map_err(Vec::from)
            }
            Content::Tensor(tensor) => {
                let mut tensor = tensor.clone();
                if let Some(core) = recipe.arithmetic() {
                    precision::assign_in_tensor_ir(&mut tensor.body, core);
                }
                compile_tensor(tensor, sources, &machine.inner, &options)
            }
            Content::Assembly(_) | Content::Binary(_) => return Ok(None),
        };
        compiled.map(Some).map_err(|errors| Error::located(errors, sources))
    }

    /// Refuses options with which compiling would fail for every machine.
    #[doc(hidden)]
    pub fn check(&self, options: &CompileOptions) -> Result<()> {
        self.prepare(options, &mut self.0.sources.clone()).map(drop)
    }

    /// Refuses options with which compiling would fail for every source.
    #[doc(hidden)]
    pub fn check_options(options: &CompileOptions) -> Result<()> {
        options.resolve(&mut Sources::default()).map(drop)
    }

    fn prepare(
        &self,
        options: &CompileOptions,
        sources: &mut Sources,
    ) -> Result<(Option<Lowered>, Options)> {
        let lower = |Plan(plan)| {
            let plan = Plan(plan.migrated(self.array()?));
            Ok(Lowered { array: self.follow(self.array()?, &plan)?, plan })
        };
        let rewrites = |plan: &Plan| self.has_oracle() || plan.only_arithmetic().is_none();
        let lowered = options.plan.clone().filter(rewrites).map(lower).transpose()?;
        let refusal = match &self.0.content {
            Content::Array(_) => None,
            _ if options.schedule.is_some() => Some("takes no schedule"),
            Content::Tensor(_) => None,
            _ if options.alias.is_some() => Some("has no use for `--alias`"),
            _ if options.disabled_passes.is_empty() => None,
            _ => Some("has no passes to turn off"),
        };
        refusal.map_or(Ok(()), |refusal| Err(self.cannot(refusal)))?;
        Ok((
            lowered,
            Options {
                may_drop_symbols: self.0.kind.has_independent_layers(),
                ..options.resolve(sources)?
            },
        ))
    }
}

/// Instructions and their data, ready to [run](Program::run). Cloning shares them.
#[derive(Clone)]
pub struct Program {
    pub(crate) source: Source,
    /// `None` if the source is a program itself.
    pub(crate) compiled: Option<Arc<Compiled>>,
    /// What was compiled in place of the source, if a plan was given.
    pub(crate) lowered: Option<Arc<Lowered>>,
    /// What runs in place of a source that is a program itself, if an arithmetic was given.
    rewritten: Option<Arc<tensim_isa::Program>>,
    /// `None` for one that was only assembled.
    pub(crate) recipe: Option<Arc<Recipe>>,
    warnings: Vec<Diagnostic>,
}

/// An input, an output or a state of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Declaration<'a> {
    pub name: &'a str,
    pub dtype: DType,
    pub shape: &'a [u64],
}

/// A whole number that each run of a program [chooses](crate::RunOptions::arguments).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Argument<'a> {
    pub name: &'a str,
    pub range: Range<i64>,
}

/// The texts that show a program, or how it came about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Text {
    Array,
    Asdg,
    Schedule,
    Tensor,
    Asm,
    Explain,
    Listing,
}

impl Program {
    /// Assembles `text` as if it were the file `name`, whatever its extension.
    pub fn assemble(name: &str, text: &str) -> Result<Self> {
        Ok(Self::new(crate::source::ASSEMBLY.read(name, text, &Default::default())?, None))
    }

    pub(crate) fn new(source: Source, compiled: Option<Compiled>) -> Self {
        Self {
            source,
            compiled: compiled.map(Arc::new),
            lowered: None,
            rewritten: None,
            recipe: None,
            warnings: vec![],
        }
    }

    /// Those of compiling it, such as for pins of a schedule that were dropped.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    pub fn inputs(&self) -> impl Iterator<Item = Declaration<'_>> {
        self.declarations(Role::is_input)
    }

    pub fn outputs(&self) -> impl Iterator<Item = Declaration<'_>> {
        self.declarations(Role::is_output)
    }

    /// What it reads and writes in place, and a [`Session`](crate::Session) keeps between runs.
    pub fn states(&self) -> impl Iterator<Item = Declaration<'_>> {
        self.declarations(|role| *role == Role::State)
    }

    pub fn arguments(&self) -> impl Iterator<Item = Argument<'_>> {
        self.code().arguments.iter().map(|it| Argument { name: &it.name, range: it.range.clone() })
    }

    /// The contents of its `.tbin` file.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.stored().to_bytes()
    }

    /// Text that assembles to the same bytes.
    pub fn disassemble(&self) -> String {
        tensim_asm::disassemble(&self.stored())
    }

    /// The tiles and loop orders that the compiler chose, as a file for [`CompileOptions::schedule`].
    pub fn schedule(&self) -> Result<String> {
        self.text(Text::Schedule)
    }

    /// This program, with the values that `offers` give for any of its initialisers.
    pub(crate) fn with_all_initializers(&self, offers: &Offers) -> Result<Self> {
        let mut program = self.clone();
        while let Some(recompiled) = program.with_initializers(offers)? {
            program = recompiled;
        }
        Ok(program)
    }

    /// This program compiled again, if `offers` give other values than its initialisers have.
    fn with_initializers(&self, offers: &Offers) -> Result<Option<Self>> {
        let Some(Recipe { machine, options, .. }) = self.recipe.as_deref() else { return Ok(None) };
        let replacements = self.source.0.built_in.replacements(offers)?;
        replacements.map(|it| self.source.reimport(it)?.compile(machine, options)).transpose()
    }

    /// This program compiled in the same way for another machine. An array program loses its
    /// weights, which no cycle depends on, so that none are converted or packed.
    pub(crate) fn retargeted(&self, machine: &Machine, aids: Aids) -> Result<Self> {
        let Some(recipe) = &self.recipe else { return Ok(self.clone()) };
        let lowered = self.lowered.as_ref().map(|lowered| &lowered.array);
        let mut array = lowered.or(self.source.array().ok()).cloned();
        array.iter_mut().for_each(drop_weights);
        let compiled = self.source.follow_recipe(recipe, array.as_ref(), machine, aids)?;
        Ok(Self { compiled: compiled.map(Arc::new), recipe: None, ..self.clone() })
    }

    /// The code as a file holds it.
    fn stored(&self) -> tensim_isa::Program {
        let mut code = self.code().clone();
        code.symbols.extend(self.source.0.built_in.symbols());
        code
    }

    fn declarations(&self, wanted: fn(&Role) -> bool) -> impl Iterator<Item = Declaration<'_>> {
        let symbols = self.code().symbols.iter().filter(move |symbol| wanted(&symbol.role));
        symbols.map(|Symbol { name, dtype, shape, .. }| Declaration { name, dtype: *dtype, shape })
    }

    #[doc(hidden)]
    pub fn code(&self) -> &tensim_isa::Program {
        let compiled = self.compiled.as_ref().map(|compiled| &compiled.program);
        match (compiled.or(self.rewritten.as_deref()), &self.source.0.content) {
            (Some(program), _) => program,
            (None, Content::Assembly(assembly)) => &assembly.program,
            (None, Content::Binary(program)) => program,
            (None, _) => unreachable!("every other source is compiled"),
        }
    }

    #[doc(hidden)]
    pub fn text(&self, text: Text) -> Result<String> {
        let sources = &self.source.0.sources;
        Ok(match (text, &self.compiled, &self.source.0.content) {
            (Text::Asm, ..) => self.disassemble(),
            (Text::Listing, _, Content::Assembly(assembly)) => {
                tensim_asm::listing(assembly, sources)
            }
            (Text::Listing, ..) => return Err(self.source.cannot("has no listing")),
            (_, None, _) => return Err(self.source.cannot("does not pass through the compiler")),
            (Text::Array | Text::Asdg | Text::Schedule | Text::Explain, _, Content::Tensor(_)) => {
                return Err(self.source.cannot("has no array statements"));
            }
            (Text::Array, Some(compiled), _) => compiled.source().to_string(),
            (Text::Asdg, Some(compiled), _) => compiled.asdg(sources),
            (Text::Schedule, Some(compiled), _) => compiled.schedule(),
            (Text::Tensor, Some(compiled), _) => {
                let mut tensor = compiled.tensor.clone();
                self.source.0.built_in.symbols().for_each(|symbol| tensor.declare(symbol));
                tensor.to_string()
            }
            (Text::Explain, Some(compiled), _) => compiled.explain(sources),
        })
    }

    /// See [`tensim_asm::Assembly::statements`].
    #[doc(hidden)]
    pub fn statements(&self) -> &[usize] {
        if let Content::Assembly(assembly) = &self.source.0.content {
            &assembly.statements
        } else {
            &[]
        }
    }

    /// The file and the line that an instruction came from, if its source has lines.
    #[doc(hidden)]
    pub fn origin(&self, pc: usize) -> Option<(&str, u32)> {
        let origin = self.code().origins.get(pc).filter(|origin| origin.line > 0)?;
        Some((self.code().files.get(origin.file as usize)?, origin.line))
    }

    /// The text of a line, if it was read to make this program. The files that a `.tbin` names
    /// may have changed since, so they are never opened.
    pub(crate) fn line(&self, file: &str, line: u32) -> Option<&str> {
        let (file, bytes) = self.find_line(file, line)?;
        Some(&self.source.0.sources.get(file).text[bytes])
    }

    fn find_line(&self, file: &str, line: u32) -> Option<(FileId, Range<usize>)> {
        let sources = &self.source.0.sources;
        let file = sources.find(file)?;
        Some((file, sources.get(file).line_range(line)?))
    }

    /// Places a diagnostic at the source of an instruction, and shows the instruction with what
    /// its `operands` held.
    pub(crate) fn blame(
        &self,
        pc: usize,
        raw: tensim_diag::Diagnostic,
        operands: &[String],
    ) -> Diagnostic {
        self.blame_with(pc, raw, operands, &[])
    }

    /// [`Self::blame`], with a remark on each of some `related` instructions.
    pub(crate) fn blame_with(
        &self,
        pc: usize,
        mut raw: tensim_diag::Diagnostic,
        operands: &[String],
        related: &[(usize, &str)],
    ) -> Diagnostic {
        let (code, origin) = (self.code(), self.origin(pc));
        let span = |pc| {
            let (file, line) = self.origin(pc)?;
            self.find_line(file, line).map(|(file, bytes)| Span::new(file, bytes))
        };
        raw.labels.extend(span(pc).map(|span| (span, String::new())));
        let mut notes = operands.to_vec();
        for &(other, remark) in related {
            match span(pc).zip(span(other)) {
                Some((own, span)) if own == span => {}
                Some((_, span)) => raw.labels.push((span, remark.into())),
                None => {
                    notes.push(format!("instruction {other}: {}  ; {remark}", code.code[other]))
                }
            }
        }
        let layer = code.origins.get(pc).and_then(|origin| code.layers.get(origin.layer as usize));
        let layer =
            layer.filter(|_| origin.is_none()).map(|layer| format!(" of layer `{}`", layer.name));
        let instruction =
            format!("instruction {pc}{}: {}", layer.unwrap_or_default(), code.code[pc]);
        let note = [vec![instruction], notes].concat().join("\n");
        Diagnostic::detailed(&raw, &self.source.0.sources, origin, Some(&note))
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.source.0.name).finish()
    }
}
