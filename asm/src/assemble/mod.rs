//! Builds a program from expanded lines, in three passes: define every name, place the tensors,
//! then assemble instructions and the remaining directives in order.

mod arguments;
mod assert;
mod data;
mod metadata;
mod names;
mod needs;
pub(crate) mod operand;
mod tensors;

use std::borrow::Cow;
use std::path::PathBuf;

use tensim_diag::{Diagnostic, FileId, Sources, Span};
use tensim_isa::instr::{Field, FieldKind, Row};
use tensim_isa::program::{Named, Part, Violation};
use tensim_isa::{Descriptor, Instr, Program};

use self::tensors::Declaration;
use crate::errors::{Errors, Failure, Result, error, fail};
use crate::eval::Evaluator;
use crate::expand::{self, Role};
use crate::syntax::{Argument, ExprId, Statement};

const DIRECTIVES: [&str; 27] = [
    ".absent",
    ".arg",
    ".assert",
    ".buffer",
    ".const",
    ".cores",
    ".data",
    ".elif",
    ".else",
    ".endif",
    ".endm",
    ".endr",
    ".equ",
    ".hex",
    ".if",
    ".incbin",
    ".include",
    ".input",
    ".layer",
    ".loc",
    ".macro",
    ".needs",
    ".output",
    ".rept",
    ".state",
    ".var",
    ".workload",
];

/// An assembled program, which is valid, and what [`listing`](crate::listing) needs.
#[derive(Clone, Debug)]
pub struct Assembly {
    pub program: Program,
    /// A number for each instruction, which those of one macro call share. Empty if `.loc` charges
    /// them to other lines.
    pub statements: Vec<usize>,
    pub(crate) lines: Vec<ExpandedLine>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ExpandedLine {
    pub span: Span,
    /// How many macro calls and repeats led to it.
    pub depth: usize,
    pub is_instruction: bool,
}

/// Assembles `file`, adding to `sources` what it includes. Each of `defines` is a name and an
/// expression, which replaces that of the `.equ` with that name.
pub fn assemble(
    sources: &mut Sources,
    file: FileId,
    defines: &[(String, String)],
) -> std::result::Result<Assembly, Vec<Diagnostic>> {
    let mut errors = Errors::default();
    let Some(source) = expand::expand(sources, file, defines, &mut errors) else {
        return Err(errors.into_sorted());
    };
    let assembler = Assembler {
        eval: Evaluator::new(sources, &source, errors),
        program: Program::default(),
        statements: Vec::new(),
        length: 0,
        tensors: Vec::new(),
        arguments: Vec::new(),
        data: data::Data::default(),
        metadata: metadata::Metadata::new(&sources.get(file).name),
    };
    let (program, statements, data_files) = assembler.run()?;
    sources.paths.extend(data_files);
    let lines = source.items.iter().enumerate().map(|(index, item)| ExpandedLine {
        span: source.line(index).span,
        depth: source.openers(index).count(),
        is_instruction: item.role == Role::Instruction,
    });
    Ok(Assembly { program, statements, lines: lines.collect() })
}

struct Assembler<'a> {
    eval: Evaluator<'a>,
    program: Program,
    /// See [`Assembly::statements`].
    statements: Vec<usize>,
    /// How many instructions the whole program has.
    length: usize,
    /// In the order of their items.
    tensors: Vec<Declaration>,
    /// The items that are `.arg`.
    arguments: Vec<usize>,
    data: data::Data,
    metadata: metadata::Metadata,
}

impl<'a> Assembler<'a> {
    /// The program, its [statements](Assembly::statements), and the files of data that it holds.
    fn run(mut self) -> std::result::Result<(Program, Vec<usize>, Vec<PathBuf>), Vec<Diagnostic>> {
        let constants = self.define_names();
        self.place_tensors();
        self.declare_arguments();
        for (definition, span) in constants {
            // An unused constant is checked too; `force` reports what is wrong with it.
            self.eval.force(definition, span).ok();
        }
        for item in 0..self.eval.source.items.len() {
            if self.eval.errors.is_full() {
                break;
            }
            let result = self.statement(item);
            self.eval.check(item, result);
        }
        self.close_constant();
        if self.eval.errors.is_empty() {
            self.program.needs = self.metadata.needs(needs::infer(&self.program));
            if self.metadata.has_loc() {
                self.statements.clear();
            }
            match self.program.validate() {
                Ok(()) => return Ok((self.program, self.statements, self.data.files)),
                Err(violation) => self.report_violation(violation),
            }
        }
        Err(self.eval.errors.into_sorted())
    }

    /// Instructions and tensors have been checked singly, so this is about how they fit together.
    fn report_violation(&mut self, violation: Violation) {
        if let Part::Symbol(index) = violation.part
            && let placed = Some(Named::Symbol(index as u32))
            && let Some(&Declaration { item, name, .. }) =
                self.tensors.iter().find(|it| it.placed == placed)
        {
            self.eval.check::<()>(item, fail(name, violation.cause));
        } else {
            self.eval.errors.push(0, Diagnostic::error(violation.to_string()));
        }
    }

    fn statement(&mut self, item: usize) -> Result<()> {
        let source = self.eval.source;
        match (source.items[item].role, &source.line(item).statement) {
            (Role::Instruction, Some(statement)) => {
                let (instr, anchor) = self.instruction(statement, item)?;
                self.program.anchors.extend(anchor.map(|it| (self.program.code.len(), it)));
                let origin = self.origin(item);
                self.program.code.push(instr);
                self.program.origins.push(origin);
                self.statements.push(source.charged(item));
            }
            (Role::Directive, Some(statement)) => self.directive(statement, item)?,
            (Role::Decided(value), Some(statement)) => self.confirm(statement, item, value)?,
            (Role::Broken, _) => self.data.lose_track(),
            _ => {}
        }
        Ok(())
    }

    fn directive(&mut self, statement: &Statement, item: usize) -> Result<()> {
        match self.eval.text(statement.head) {
            ".equ" | ".arg" => Ok(()),
            ".data" | ".hex" | ".incbin" => self.data(statement, item),
            ".assert" => self.assert(statement, item),
            ".loc" => self.loc(statement, item),
            ".layer" => self.layer(statement, item),
            ".needs" => self.needs(statement, item),
            ".cores" => self.cores(statement, item),
            ".workload" => self.workload(statement, item),
            word if tensors::kind(word).is_some() => {
                self.enter_tensor(item);
                Ok(())
            }
            word => {
                self.data.lose_track();
                let unknown = error(statement.head, format!("unknown directive `{word}`"));
                Err(unknown.suggest(word, DIRECTIVES).into())
            }
        }
    }

    fn instruction(
        &mut self,
        statement: &Statement,
        item: usize,
    ) -> Result<(Instr, Option<Named>)> {
        let (row, suffixes) = self.mnemonic(statement.head, item)?;
        let arguments = self.eval.source.arguments(self.eval.sources, &statement.arguments)?;
        let mut fields: Vec<_> = suffixes.into_iter().map(Some).collect();
        // Beside an address, a name in another operand is only a value.
        let has_address = row.operands.iter().any(|it| it.kind == FieldKind::Address);
        let mut named = None;
        for (param, operand) in row.operands.iter().zip(row.bind(arguments, statement.head)?) {
            fields.push(operand.map_or_else(param.default, |expr| {
                let convert = |value: &_| operand::field(param.kind, value, self.length);
                let field = self.eval.anchored(expr, item, convert);
                let (field, anchor) = self.eval.check(item, field)?;
                if has_address == (param.kind == FieldKind::Address) {
                    named = named.or(anchor.map(|anchor| (anchor, expr)));
                }
                Some(field)
            }));
        }
        let fields = fields.into_iter().collect::<Option<_>>().ok_or(Failure::Reported)?;
        let instr = Instr::from_fields(row, fields).expect("each field has its operand's kind");
        let last = statement.arguments.last().map_or(statement.head, |a| self.eval.span(a.value));
        instr.validate().or_else(|cause| fail(Span { end: last.end, ..statement.head }, cause))?;
        let Some((anchor, expr)) = named else { return Ok((instr, None)) };
        let (name, Descriptor { memory, .. }) = self.program.find(anchor).expect("it is placed");
        match instr.takes_anchor(anchor, memory) {
            false if has_address => {
                fail(self.eval.span(expr), format!("`{name}` is a buffer in {memory}"))
            }
            is_taken => Ok((instr, is_taken.then_some(anchor))),
        }
    }

    fn mnemonic(&mut self, head: Span, item: usize) -> Result<(&'static Row, Vec<Field>)> {
        let written = self.eval.text(head);
        let mut words = written.split('.');
        let mut mnemonic = words.next().unwrap_or_default().to_owned();
        for word in words {
            mnemonic.extend([".", self.eval.keyword(word, item)?]);
        }
        Row::parse_mnemonic(&mnemonic, head).map_err(|error| {
            let macros = &self.eval.source.macro_names;
            Failure::New(if macros.contains_key(written) {
                error.help("a macro must be defined before it is called")
            } else {
                error.suggest(written, macros.keys().map(String::as_str))
            })
        })
    }

    /// A directive's operands: those that it requires, then those that may be left out.
    fn operands<const R: usize, const O: usize>(
        &self,
        head: Span,
        arguments: &[Argument],
        required: [&str; R],
        optional: [&str; O],
    ) -> Result<([ExprId; R], [Option<ExprId>; O])> {
        let names = [&required[..], &optional[..]].concat();
        let bound = self.eval.source.bind(self.eval.sources, head, arguments, &names, R)?;
        let required = std::array::from_fn(|index| bound[index].expect("it is required"));
        Ok((required, std::array::from_fn(|index| bound[R + index])))
    }

    fn unsigned(&mut self, expr: ExprId, item: usize) -> Result<u64> {
        self.eval.eval_as(expr, item, operand::unsigned)
    }

    fn optional(&mut self, expr: Option<ExprId>, item: usize) -> Result<Option<u64>> {
        expr.map(|expr| self.unsigned(expr, item)).transpose()
    }

    fn name(&self, expr: ExprId, item: usize) -> Result<Cow<'a, str>> {
        let source = self.eval.source;
        Ok(source.name(self.eval.sources, source.name_span(expr)?, item)?)
    }
}
