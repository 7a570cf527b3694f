//! C files: importing one for the accelerator, and writing it again with new regions.

use std::path::{Path, PathBuf};

use tensim_compiler::array;
use tensim_compiler::front::c::{File, Given, Options, Rewrite};
use tensim_diag::{FileId, Sources};
use tensim_isa::{DType, Number};

use crate::inputs::Offers;
use crate::source::{self, Bound, Kind};
use crate::{Diagnostic, Error, ImportOptions, Plan, Result};

type Raw<T> = Result<T, tensim_diag::Diagnostic>;

/// A C file with its regions generated anew.
pub(crate) struct Translated {
    pub code: Vec<u8>,
    pub trees: String,
    pub warnings: Vec<Diagnostic>,
    pub headers: Vec<PathBuf>,
}

fn read(sources: &mut Sources, file: FileId, options: &ImportOptions) -> Raw<File> {
    let switches = options.switches.iter().map(|name| (name.clone(), "1".into()));
    let defines: Vec<_> = switches.chain(options.defines.iter().cloned()).collect();
    File::read(sources, file, &Options { defines: &defines, include_dirs: &options.include_dirs })
}

/// Returns the program with its warnings. The sizes that are taken from the inputs go into `bound`.
pub(crate) fn import(
    sources: &mut Sources,
    file: FileId,
    options: &ImportOptions,
    offers: &Offers,
    bound: &mut Bound,
) -> Raw<(array::Program, Vec<tensim_diag::Diagnostic>)> {
    read(sources, file, options)?.raise(&mut GivenInputs { offers, bound })
}

struct GivenInputs<'a> {
    offers: &'a Offers<'a>,
    bound: &'a mut Bound,
}

impl Given for GivenInputs<'_> {
    fn has(&self, name: &str) -> bool {
        self.offers.first(name).is_some()
    }

    fn size(&mut self, name: &str) -> Raw<Option<i64>> {
        let error = tensim_diag::Diagnostic::error;
        let Some(offer) = self.offers.first(name) else { return Ok(None) };
        let tensor = offer.as_stored(DType::I64);
        let tensor = tensor.map_err(|cause| error(cause.diagnostics()[0].message().into()))?;
        let (dtype, shape) = (tensor.dtype(), tensor.shape());
        let numbers = tensor.bits().take(2).map(|bits| Number::from_bits(bits, dtype));
        let [Number::Int(value)] = numbers.collect::<Vec<_>>()[..] else {
            return Err(error(format!(
                "the size `{name}` must be one integer, not {dtype}{shape:?}"
            )));
        };
        self.bound.insert(name.into(), tensor);
        Ok(Some(value))
    }
}

pub(crate) fn translate(
    path: &Path,
    options: &ImportOptions,
    plan: Option<Plan>,
    optimise: bool,
) -> Result<Translated> {
    let (kind, name) = (Kind::of(path)?, path.display().to_string());
    if kind.extension != source::C.extension {
        return Err(kind.cannot(&name, "has no C to write and no schedule tree"));
    }
    let bytes = tensim_diag::read_file(path).map_err(|cause| Error::reading(path, cause))?;
    let text = tensim_diag::decode_text(&bytes).map_err(|cause| Error::reading(path, cause))?;
    let mut sources = Sources::default();
    let file = sources.add(name, &text);
    let plan = plan.map(|plan| plan.0).unwrap_or_default();
    let translation =
        read(&mut sources, file, options).and_then(|it| it.translate(&plan, optimise));
    let located = |error| Error::located(error, &sources);
    let translation = translation.map_err(located)?;
    // The file's own bytes are kept, unless a C compiler could not read them or counts lines apart.
    let decoded = sources.get(file).text.as_bytes();
    let breaks = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte == b'\n').count();
    let is_kept = !bytes.contains(&0) && breaks(&bytes) == breaks(decoded);
    let code = splice(if is_kept { &bytes } else { decoded }, &translation.rewrites);
    let warnings = Diagnostic::all(&translation.warnings, &sources);
    let code = code.map_err(located)?;
    Ok(Translated { code, trees: translation.trees, warnings, headers: sources.paths })
}

fn splice(original: &[u8], rewrites: &[Rewrite]) -> Raw<Vec<u8>> {
    let lines: Vec<_> = original.split_inclusive(|&byte| byte == b'\n').collect();
    let (mut spliced, mut copied) = (vec![], 0);
    for Rewrite { lines: region, span, opening, closing } in rewrites {
        let [first, last] = [region.start(), region.end()].map(|&it| (it as usize).wrapping_sub(1));
        let is_pragma = |at: usize, word: &str| {
            let line = lines.get(at).map(|line| String::from_utf8_lossy(line)).unwrap_or_default();
            let rest = line.trim_start().strip_prefix('#').map(str::trim_start);
            rest.and_then(|it| it.strip_prefix("pragma"))
                .is_some_and(|it| it.trim().starts_with(word))
        };
        let is_plain = is_pragma(first, "scop") && is_pragma(last, "endscop");
        if !(is_plain && (copied..last).contains(&first)) {
            let message = "cannot find the region's pragmas in the file";
            let help = "write each as `#pragma` on a line of its own";
            return Err(tensim_diag::Diagnostic::error(message).at(*span).help(help));
        }
        spliced.extend(lines[copied..first].concat());
        let line_end = if lines[first].ends_with(b"\r\n") { "\r\n" } else { "\n" };
        spliced.extend(opening.replace('\n', line_end).bytes());
        spliced.extend(lines[first + 1..last].concat());
        spliced.extend(closing.replace('\n', line_end).bytes());
        copied = last + 1;
    }
    spliced.extend(lines[copied..].concat());
    Ok(spliced)
}
