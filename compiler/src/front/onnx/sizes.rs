//! The sizes of the symbolic dimensions of a model's inputs.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;
use tensim_diag::{Diagnostic, list};

use super::dimension::Formula;

/// onnxruntime-genai names the length of the attention mask, where optimum spells it out.
const TOTAL: (&str, &str) = ("total_sequence_length", "past_sequence_length + sequence_length");

pub enum Dim {
    Fixed(u64),
    Symbol(String),
}

impl Dim {
    fn symbol(&self) -> Option<&str> {
        match self {
            Self::Symbol(symbol) => Some(symbol),
            Self::Fixed(_) => None,
        }
    }
}

#[derive(Default)]
pub struct Sizes<'a> {
    /// The inputs' own, in order.
    declared: Vec<&'a str>,
    defined: BTreeMap<String, u64>,
    /// Those that given tensors have. Exporters reuse a name for axes that need not be equal.
    given: BTreeMap<&'a str, BTreeSet<u64>>,
    /// Those that follow from others, unless they are defined or given.
    derived: BTreeMap<&'a str, Formula>,
}

impl<'a> Sizes<'a> {
    /// Takes each input's dimensions, and the shape of the tensor that is given for it.
    pub fn new(inputs: impl Iterator<Item = (&'a Vec<Dim>, &'a Option<Vec<u64>>)>) -> Self {
        let mut sizes = Self::default();
        for (dims, given) in inputs {
            sizes.declared.extend(dims.iter().filter_map(Dim::symbol));
            for (dim, &len) in dims.iter().zip(given.iter().flatten()) {
                if let Some(symbol) = dim.symbol() {
                    sizes.given.entry(symbol).or_default().insert(len);
                }
            }
        }
        sizes.declared = distinct(sizes.declared);
        let declared: FxHashSet<&str> = sizes.declared.iter().copied().collect();
        for &symbol in &sizes.declared {
            let Some(formula) = Formula::parse(if symbol == TOTAL.0 { TOTAL.1 } else { symbol })
            else {
                continue;
            };
            // `batch-size` is only a name, unless `batch` or `size` is a dimension too.
            let names = formula.names();
            let found = names.iter().filter(|name| declared.contains(**name)).count();
            if found > 0 && (symbol != TOTAL.0 || found == names.len()) {
                sizes.derived.insert(symbol, formula);
            }
        }
        sizes
    }

    /// The names that `-D` may give.
    pub fn symbols(&self) -> Vec<&str> {
        let parts = self.derived.values().flat_map(Formula::names);
        distinct(self.declared.iter().copied().chain(parts))
    }

    pub fn define(&mut self, symbol: &str, size: u64) {
        self.defined.insert(symbol.into(), size);
    }

    pub fn defined(&self, symbol: &str) -> Option<u64> {
        self.defined.get(symbol).copied()
    }

    /// The size for an input that is not given.
    pub fn of(&self, symbol: &str) -> Option<u64> {
        let derived = || self.derived.get(symbol)?.evaluate(&|part| self.of(part))?.try_into().ok();
        let agreed = || self.given.get(symbol).filter(|lens| lens.len() == 1)?.first().copied();
        self.defined(symbol).or_else(agreed).or_else(derived)
    }

    /// Fails unless each of `dims` has a size.
    pub fn check<'d>(&self, dims: impl Iterator<Item = &'d Dim>) -> Result<(), Diagnostic> {
        let mut open = vec![];
        for symbol in dims.filter_map(Dim::symbol).filter(|symbol| self.of(symbol).is_none()) {
            let mut parts = self.derived.get(symbol).map_or(vec![symbol], Formula::names);
            parts.retain(|part| self.of(part).is_none());
            if parts.is_empty() {
                let cause = "is negative, too large or undefined for the sizes of its parts";
                return Err(Diagnostic::error(format!("the dimension `{symbol}` {cause}")));
            }
            open.extend(parts);
        }
        if open.is_empty() { Ok(()) } else { Err(self.lacks(&distinct(open))) }
    }

    fn lacks(&self, symbols: &[&str]) -> Diagnostic {
        if let Some((symbol, lens)) = symbols.iter().find_map(|it| self.given.get_key_value(*it)) {
            let lens = list(lens.iter().map(u64::to_string));
            let error = Diagnostic::error(format!("the given inputs make `{symbol}` {lens}"));
            return error.help("give every input that has this dimension with `--in`");
        }
        let flags: Vec<_> = symbols.iter().map(|symbol| format!("-D {symbol}=N")).collect();
        let error = Diagnostic::error(format!("no size is given for {}", list(symbols)));
        error.help(format!("give `{}`, or the inputs with `--in`", flags.join(" ")))
    }
}

/// Each once, in order.
fn distinct<'a>(symbols: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = FxHashSet::default();
    symbols.into_iter().filter(|symbol| seen.insert(*symbol)).collect()
}
