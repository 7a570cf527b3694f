//! Builds a program from expanded lines, in three passes: define every name, place the tensors,
//! then assemble instructions and the remaining directives in order.

mod data;
mod metadata;
mod names;
mod needs;
pub(crate) mod operand;

use std::borrow::Cow;
use std::path::PathBuf;

use tensim_diag::{Diagnostic, FileId, Sources, Span};
use tensim_isa::instr::{Field, Row};
use tensim_isa::program::{Part, Violation};
use tensim_isa::{Instr, Program};

use crate::errors::{Errors, Failure, Result, error, fail};
use crate::eval::Evaluator;
use crate::expand::{self, Role};
use crate::syntax::{self, Argument, ExprId, Statement};

const DIRECTIVES: [&str; 16] = [
    ".absent",
    ".const",
    ".data",
    ".endm",
    ".equ",
    ".hex",
    ".incbin",
    ".include",
    ".input",
    ".layer",
    ".loc",
    ".macro",
    ".needs",
    ".output",
    ".var",
    ".workload",
];

/// An assembled program, which is valid, and what [`listing`](crate::listing) needs.
#[derive(Clone, Debug)]
pub struct Assembly {
    pub program: Program,
    pub(crate) lines: Vec<ExpandedLine>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ExpandedLine {
    pub span: Span,
    /// How many macro calls led to it.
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
    let Some(mut source) = expand::expand(sources, file, &mut errors) else {
        return Err(errors.into_sorted());
    };
    let mut overrides = Vec::new();
    for (name, value) in defines {
        let value = sources.add(format!("-D {name}"), value);
        overrides.push((&name[..], syntax::parse_expr(sources, value, &mut source.exprs)?));
    }
    let assembler = Assembler {
        eval: Evaluator::new(sources, &source, errors),
        program: Program::default(),
        length: 0,
        tensors: data::Tensors::default(),
        metadata: metadata::Metadata::new(&sources.get(file).name),
    };
    let (program, data_files) = assembler.run(&overrides)?;
    sources.paths.extend(data_files);
    let lines = source.items.iter().enumerate().map(|(index, item)| ExpandedLine {
        span: source.line(index).span,
        depth: source.calls(index).count(),
        is_instruction: item.role == Role::Instruction,
    });
    Ok(Assembly { program, lines: lines.collect() })
}

struct Assembler<'a> {
    eval: Evaluator<'a>,
    program: Program,
    /// How many instructions the whole program has.
    length: usize,
    tensors: data::Tensors,
    metadata: metadata::Metadata,
}

impl<'a> Assembler<'a> {
    /// The program, and the files of data that it holds.
    fn run(
        mut self,
        defines: &[(&str, ExprId)],
    ) -> std::result::Result<(Program, Vec<PathBuf>), Vec<Diagnostic>> {
        let constants = self.define_names(defines);
        self.place_tensors();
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
            match self.program.validate() {
                Ok(()) => return Ok((self.program, self.tensors.files)),
                Err(violation) => self.report_violation(violation),
            }
        }
        Err(self.eval.errors.into_sorted())
    }

    /// Instructions and tensors have been checked singly, so this is about how they fit together.
    fn report_violation(&mut self, violation: Violation) {
        if let Part::Symbol(index) = violation.part {
            let (item, name) = self.tensors.declaration(index);
            self.eval.check::<()>(item, fail(name, violation.cause));
        } else {
            self.eval.errors.push(0, Diagnostic::error(violation.to_string()));
        }
    }

    fn statement(&mut self, item: usize) -> Result<()> {
        let source = self.eval.source;
        match (source.items[item].role, &source.line(item).statement) {
            (Role::Instruction, Some(statement)) => {
                let instr = self.instruction(statement, item)?;
                let origin = self.origin(item);
                self.program.code.push(instr);
                self.program.origins.push(origin);
            }
            (Role::Directive, Some(statement)) => self.directive(statement, item)?,
            (Role::Broken, _) => self.tensors.lose_track(),
            _ => {}
        }
        Ok(())
    }

    fn directive(&mut self, statement: &Statement, item: usize) -> Result<()> {
        match self.eval.text(statement.head) {
            ".equ" => Ok(()),
            ".data" | ".hex" | ".incbin" => self.data(statement, item),
            ".loc" => self.loc(statement, item),
            ".layer" => self.layer(statement, item),
            ".needs" => self.needs(statement, item),
            ".workload" => self.workload(statement, item),
            word if data::role(word).is_some() => {
                self.enter_tensor(item);
                Ok(())
            }
            word => {
                self.tensors.lose_track();
                let unknown = error(statement.head, format!("unknown directive `{word}`"));
                Err(unknown.suggest(word, DIRECTIVES).into())
            }
        }
    }

    fn instruction(&mut self, statement: &Statement, item: usize) -> Result<Instr> {
        let (row, suffixes) = self.mnemonic(statement.head, item)?;
        let arguments = self.eval.source.arguments(self.eval.sources, &statement.arguments)?;
        let mut fields: Vec<_> = suffixes.into_iter().map(Some).collect();
        for (param, operand) in row.operands.iter().zip(row.bind(arguments, statement.head)?) {
            fields.push(operand.map_or_else(param.default, |expr| {
                let convert = |value: &_| operand::field(param.kind, value, self.length);
                let field = self.eval.eval_as(expr, item, convert);
                self.eval.check(item, field)
            }));
        }
        let fields = fields.into_iter().collect::<Option<_>>().ok_or(Failure::Reported)?;
        let instr = Instr::from_fields(row, fields).expect("each field has its operand's kind");
        let last = statement.arguments.last().map_or(statement.head, |a| self.eval.span(a.value));
        instr.validate().or_else(|cause| fail(Span { end: last.end, ..statement.head }, cause))?;
        Ok(instr)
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
