//! C: the regions between `#pragma scop` and `#pragma endscop`, as docs/c.md describes them.
//!
//! A file is [`preprocess`]ed and [`parse`]d, and each region becomes a polyhedral model, a
//! [`scop`], whose [`dependence`]s isl finds. From there [`raise`] makes array IR for the
//! accelerator, and [`emit`] makes C again, by way of a [`schedule`] tree.

mod affine;
mod ast;
mod dependence;
mod emit;
mod expr;
mod extract;
mod isl;
mod lex;
mod parse;
mod preprocess;
mod raise;
mod schedule;
mod scop;

use std::collections::BTreeMap;
use std::path::PathBuf;

use tensim_diag::{Diagnostic, FileId, Sources, Span};

use self::ast::{Unit, VarId};
pub use self::emit::{Rewrite, Translation};
use self::parse::Parser;
use crate::array::Program;
use crate::precision::Plan;

type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// What the preprocessor is told.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    /// Macros, but for those that name an integer variable: they fix its value.
    pub defines: &'a [(String, String)],
    pub include_dirs: &'a [PathBuf],
}

/// Looks for the value of a size, by name, among the inputs.
pub type GivenSizes<'a> = &'a mut dyn FnMut(&str) -> Result<Option<i64>>;

/// A C file that has been read.
#[derive(Debug)]
pub struct File {
    unit: Unit,
    /// The variables that `-D` fixes.
    defined: BTreeMap<VarId, i64>,
}

impl File {
    /// Adds the paths of its headers to `sources`.
    pub fn read(sources: &mut Sources, file: FileId, options: &Options) -> Result<Self> {
        let source = sources.get(file);
        let sizes = sizes_among(sources, file, options)?;
        let macros = options.defines.iter().filter(|(name, _)| !sizes.contains_key(&**name));
        let macros: Vec<_> = macros.map(|(name, value)| format!("{name}={value}")).collect();
        let preprocessed = preprocess::preprocess(source, file, options, &macros)?;
        preprocessed.failure.map_or(Ok(()), Err)?;
        let lexed = lex::lex(&preprocessed.text);
        let mut parser = Parser::new(&lexed, source, file);
        let mut defined = BTreeMap::new();
        while parser.find_region()? {
            let variable = |(name, value): (&&str, &i64)| Some((parser.size(name)?, *value));
            defined.extend(sizes.iter().filter_map(variable));
            parser.region()?;
        }
        if parser.unit.regions.is_empty() {
            let error = Diagnostic::error("the file has no region").at(Span::new(file, 0..0));
            return Err(error.help("put `#pragma scop` and `#pragma endscop` around the loops"));
        }
        let (unit, name) = (parser.unit, PathBuf::from(&source.name));
        sources.paths.extend(lexed.files.iter().map(|header| name.with_file_name(header)));
        Ok(Self { unit, defined })
    }

    /// The file's region as array IR.
    pub fn raise(&self, given: GivenSizes) -> Result<Program> {
        if let Some(second) = self.unit.regions.get(1) {
            let error = Diagnostic::error("the accelerator runs one region, and this is a second");
            return Err(error.at(second.span).help("`--emit c` takes any number"));
        }
        let region = &self.unit.regions[0];
        raise::raise(&self.unit, region, self.defined.clone(), given)
            .map_err(|error| located(error, region.span))
    }

    /// Each region as new C. Unless `optimise`, its loops stay in the order written.
    pub fn translate(&self, plan: &Plan, optimise: bool) -> Result<Translation> {
        emit::translate(self, plan, optimise)
    }
}

/// The defines that are values for integer variables, and not macros. A first pass finds them, in
/// which each number is defined as its own name: so it counts as defined, and yet keeps that name.
/// A number for any other variable is refused, since as a macro it would lose the variable's type.
fn sizes_among<'a>(
    sources: &Sources,
    file: FileId,
    options: &Options<'a>,
) -> Result<BTreeMap<&'a str, i64>> {
    let defines = options.defines.iter();
    let is_number =
        |value: &str| value.starts_with(|c: char| c.is_ascii_digit() || "+-.(".contains(c));
    let candidates = defines.clone().map(|(name, value)| (name.as_str(), value.as_str()));
    let candidates: BTreeMap<_, _> = candidates.filter(|(_, value)| is_number(value)).collect();
    let mut sizes = BTreeMap::new();
    if candidates.is_empty() {
        return Ok(sizes);
    }
    let spell = |(name, value): &(String, String)| {
        format!("{name}={}", if candidates.contains_key(&**name) { name } else { value })
    };
    let source = sources.get(file);
    let macros: Vec<_> = defines.map(spell).collect();
    let text = preprocess::preprocess(source, file, options, &macros)?.text;
    let lexed = lex::lex(&text);
    let mut parser = Parser::new(&lexed, source, file);
    // What is wrong with the file is for the second pass to say.
    while parser.find_region() == Ok(true) {
        for (&name, value) in candidates.iter().filter(|(name, _)| parser.is_variable(name)) {
            let size = parser.size(name).and(value.parse().ok()).ok_or_else(|| {
                Diagnostic::error(format!("-D {name}={value}: `{name}` is a variable"))
                    .help("`-D` fixes only an integer that is not `const`, and only to a decimal")
                    .help("`--in` gives any other input its value")
            })?;
            sizes.insert(name, size);
        }
        parser.skip_region();
    }
    Ok(sizes)
}

/// Gives an error that has no place of its own that of its region.
fn located(error: Diagnostic, region: Span) -> Diagnostic {
    if error.labels.is_empty() { error.at(region) } else { error }
}
