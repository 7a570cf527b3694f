//! The model's inputs: fixing their shapes, and binding those that decide other shapes.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use tensim_diag::{Diagnostic, list};
use tensim_isa::{DType, Tensor};

use super::proto::{Dimension, Graph, TensorType, ValueInfo};
use super::{Host, tensor};

/// The most elements in a bound input. A larger one is data, which only the machine works on.
const MAX_BOUND: u64 = 64;

pub struct Input {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<u64>,
}

/// An input's dimensions as the file declares them, if it does.
struct Declared<'a> {
    name: &'a str,
    dtype: DType,
    dims: Option<Vec<Dim>>,
}

enum Dim {
    Fixed(u64),
    Symbol(String),
}

/// The inputs, with each symbolic dimension taken from `defines` or else from a given tensor.
pub fn resolve(
    graph: &Graph,
    defines: &[(String, String)],
    host: &dyn Host,
) -> Result<Vec<Input>, Diagnostic> {
    // Older models list their weights as inputs too.
    let weights: FxHashSet<&str> = graph.initializer.iter().map(|tensor| &*tensor.name).collect();
    let inputs = graph.input.iter().filter(|input| !weights.contains(&*input.name));
    let mut inputs = inputs.map(Declared::new).collect::<Result<Vec<_>, _>>()?;
    let mut symbols: Vec<String> = inputs.iter().flat_map(Declared::symbols).cloned().collect();
    let mut seen = FxHashSet::default();
    symbols.retain(|symbol| seen.insert(symbol.clone()));
    let mut sizes = defined(defines, &symbols)?;
    for input in &mut inputs {
        input.learn(&mut sizes, host).map_err(Diagnostic::error)?;
    }
    symbols.retain(|symbol| !sizes.contains_key(symbol));
    if !symbols.is_empty() {
        let flags: Vec<_> = symbols.iter().map(|symbol| format!("-D {symbol}=N")).collect();
        let error = Diagnostic::error(format!("no size is given for {}", list(&symbols)));
        return Err(error.help(format!("give `{}`, or the inputs with `--in`", flags.join(" "))));
    }
    let size = |dim| match dim {
        Dim::Fixed(len) => len,
        Dim::Symbol(symbol) => sizes[&symbol],
    };
    let fix = |Declared { name, dtype, dims }| {
        let dims = dims.ok_or_else(|| {
            Diagnostic::error(format!("input `{name}` has no shape")).help("give it with `--in`")
        })?;
        Ok(Input { name: name.into(), dtype, shape: dims.into_iter().map(size).collect() })
    };
    inputs.into_iter().map(fix).collect()
}

fn defined(
    defines: &[(String, String)],
    symbols: &[String],
) -> Result<BTreeMap<String, u64>, Diagnostic> {
    let read = |(name, value): &(String, String)| {
        let error = |cause| Diagnostic::error(format!("-D {name}={value}: {cause}"));
        if !symbols.contains(name) {
            let error = error("the model's inputs have no such dimension")
                .unused_define(name, symbols.iter().map(String::as_str));
            return Err(error.help(format!("they have {}", list(symbols))));
        }
        Ok((name.clone(), value.parse().map_err(|_| error("expected a whole number"))?))
    };
    defines.iter().map(read).collect()
}

impl ValueInfo {
    /// `None` if the file does not say.
    pub(super) fn declared(&self) -> Result<Option<(DType, &TensorType)>, String> {
        let Some(declared) = &self.r#type else { return Ok(None) };
        let declared = declared.tensor_type.as_ref();
        let declared = declared.ok_or("sequences, maps and optionals are not supported")?;
        Ok(Some((tensor::dtype(declared.elem_type.into())?, declared)))
    }
}

impl<'a> Declared<'a> {
    fn new(info: &'a ValueInfo) -> Result<Self, Diagnostic> {
        let name = &*info.name;
        let declared = info.declared().and_then(|found| Ok(found.ok_or("it has no type")?));
        let (dtype, declared) =
            declared.map_err(|cause| Diagnostic::error(format!("input `{name}`: {cause}")))?;
        let dim = |(axis, dim): (usize, &Dimension)| match (dim.fixed(), &*dim.dim_param) {
            (Some(len), _) => Dim::Fixed(len),
            (None, "" | "?") => Dim::Symbol(format!("{name}.{axis}")),
            (None, symbol) => Dim::Symbol(symbol.into()),
        };
        let dims = declared.shape.as_ref().map(|shape| shape.dim.iter().enumerate().map(dim));
        Ok(Self { name, dtype, dims: dims.map(Iterator::collect) })
    }

    fn symbols(&self) -> impl Iterator<Item = &String> {
        self.dims.iter().flatten().filter_map(|dim| match dim {
            Dim::Symbol(symbol) => Some(symbol),
            Dim::Fixed(_) => None,
        })
    }

    /// Takes what is still open from the given tensor's shape. The run checks the rest of it.
    fn learn(&mut self, sizes: &mut BTreeMap<String, u64>, host: &dyn Host) -> Result<(), String> {
        if self.dims.is_some() && self.symbols().all(|symbol| sizes.contains_key(symbol)) {
            return Ok(());
        }
        let Some(given) = host.input(self.name, self.dtype)? else { return Ok(()) };
        let (name, shape) = (self.name, given.shape());
        let dims = self.dims.get_or_insert_with(|| shape.iter().copied().map(Dim::Fixed).collect());
        if dims.len() != shape.len() {
            let rank = dims.len();
            return Err(format!("input `{name}` has {rank} dimensions, but is given as {shape:?}"));
        }
        for (dim, &len) in dims.iter().zip(shape) {
            if let Dim::Symbol(symbol) = dim {
                sizes.entry(symbol.clone()).or_insert(len);
            }
        }
        Ok(())
    }
}

impl Input {
    /// The user's value for this input, which `node` must know at import.
    pub fn bind(&self, node: &str, host: &dyn Host) -> Result<Tensor, Diagnostic> {
        let Self { name, dtype, shape } = self;
        let error = Diagnostic::error(format!(
            "{node} depends on the values of input `{name}` for its shape or its layout"
        ));
        if shape.iter().product::<u64>() > MAX_BOUND {
            let help = "shapes are fixed at import, from inputs of at most";
            return Err(error.help(format!("{help} {MAX_BOUND} elements")));
        }
        match host.input(name, *dtype).map_err(Diagnostic::error)? {
            Some(given) if (given.dtype(), given.shape()) == (*dtype, shape) => Ok(given),
            Some(given) => Err(Diagnostic::error(format!(
                "input `{name}` is declared {dtype}{shape:?}, but is given as {}{:?}",
                given.dtype(),
                given.shape()
            ))),
            None => Err(error.help(format!("give it with `--in {name}=FILE`"))),
        }
    }
}
