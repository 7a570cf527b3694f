//! The model's inputs: fixing their shapes, replacing their defaults, and binding those that
//! decide other shapes.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;
use tensim_diag::{Diagnostic, list};
use tensim_isa::{DType, Tensor};

use super::proto::{self, Dimension, Graph, TensorType, ValueInfo};
use super::{Host, tensor};

/// The most elements in a bound input. A larger one is data, which only the machine works on.
const MAX_BOUND: u64 = 64;

pub struct Input {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<u64>,
}

/// An input as the file declares it, and as the user gives it.
struct Declared<'a> {
    name: &'a str,
    dtype: DType,
    dims: Option<Vec<Dim>>,
    given: Option<Vec<u64>>,
}

enum Dim {
    Fixed(u64),
    Symbol(String),
}

/// The sizes of symbolic dimensions.
struct Sizes {
    defined: BTreeMap<String, u64>,
    /// Those that given tensors have. Exporters reuse a name for axes that need not be equal.
    given: BTreeMap<String, BTreeSet<u64>>,
}

/// Fixes the shapes of `inputs`. One that is not `needed` is left out if it cannot be declared.
///
/// A symbolic dimension is taken from `defines`, or else from the input's own tensor, or else from
/// another's. It is for the caller to compare the given tensors with the result.
pub fn resolve(
    inputs: &[&ValueInfo],
    needed: &FxHashSet<String>,
    defines: &[(String, String)],
    host: &dyn Host,
) -> Result<Vec<Input>, Diagnostic> {
    let mut declared = vec![];
    for info in inputs {
        match Declared::new(info, host) {
            Err(_) if !needed.contains(&info.name) => {}
            found => declared.push(found.map_err(Diagnostic::error)?),
        }
    }
    let sizes = Sizes::new(&declared, defines)?;
    let is_open = |input: &&Declared| needed.contains(input.name) && input.given.is_none();
    let mut open = symbols(declared.iter().filter(is_open));
    open.retain(|symbol| sizes.of(symbol).is_none());
    if !open.is_empty() {
        return Err(sizes.lacks(&open));
    }
    let fix = |input: &Declared| match input.shape(&sizes) {
        Some(shape) => Some(Ok(Input { name: input.name.into(), dtype: input.dtype, shape })),
        None => needed.contains(input.name).then(|| {
            let error = Diagnostic::error(format!("input `{}` has no shape", input.name));
            Err(error.help("give it with `--in`"))
        }),
    };
    declared.iter().filter_map(fix).collect()
}

/// Each once, in order.
fn symbols<'a>(inputs: impl IntoIterator<Item = &'a Declared<'a>>) -> Vec<&'a str> {
    let mut seen = FxHashSet::default();
    let dims = inputs.into_iter().flat_map(|input| input.dims.iter().flatten());
    dims.filter_map(Dim::symbol).filter(|symbol| seen.insert(*symbol)).collect()
}

impl Dim {
    fn symbol(&self) -> Option<&str> {
        match self {
            Self::Symbol(symbol) => Some(symbol),
            Self::Fixed(_) => None,
        }
    }
}

impl Sizes {
    fn new(inputs: &[Declared], defines: &[(String, String)]) -> Result<Self, Diagnostic> {
        let symbols = symbols(inputs);
        let read = |(name, value): &(String, String)| {
            let error = |cause| Diagnostic::error(format!("-D {name}={value}: {cause}"));
            if !symbols.contains(&name.as_str()) {
                let error = error("the model's inputs have no such dimension")
                    .unused_define(name, symbols.iter().copied());
                return Err(error.help(format!("they have {}", list(&symbols))));
            }
            Ok((name.clone(), value.parse().map_err(|_| error("expected a whole number"))?))
        };
        let mut given = BTreeMap::<_, BTreeSet<_>>::new();
        for input in inputs {
            for (dim, &len) in input.dims.iter().flatten().zip(input.given.iter().flatten()) {
                if let Some(symbol) = dim.symbol() {
                    given.entry(symbol.to_owned()).or_default().insert(len);
                }
            }
        }
        Ok(Self { defined: defines.iter().map(read).collect::<Result<_, _>>()?, given })
    }

    /// The size for an input that is not given.
    fn of(&self, symbol: &str) -> Option<u64> {
        let agreed = || self.given.get(symbol).filter(|lens| lens.len() == 1)?.first();
        self.defined.get(symbol).or_else(agreed).copied()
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

impl ValueInfo {
    /// `None` if the file does not say.
    pub(super) fn declared(&self) -> Result<Option<(DType, &TensorType)>, String> {
        let Some(declared) = &self.r#type else { return Ok(None) };
        let declared = declared.tensor_type.as_ref();
        let declared = declared.ok_or("sequences, maps and optionals are not supported")?;
        let code = Some(declared.elem_type.into()).filter(|&code| code != 0);
        Ok(code.map(tensor::dtype).transpose()?.map(|dtype| (dtype, declared)))
    }
}

impl<'a> Declared<'a> {
    fn new(info: &'a ValueInfo, host: &dyn Host) -> Result<Self, String> {
        let name = &*info.name;
        let declared = info.declared().and_then(|found| Ok(found.ok_or("it has no type")?));
        let (dtype, declared) = declared.map_err(|cause| format!("input `{name}`: {cause}"))?;
        let dim = |(axis, dim): (usize, &Dimension)| match (dim.fixed(), &*dim.dim_param) {
            (Some(len), _) => Dim::Fixed(len),
            (None, "" | "?") => Dim::Symbol(format!("{name}.{axis}")),
            (None, symbol) => Dim::Symbol(symbol.into()),
        };
        let dims = declared.shape.as_ref().map(|shape| shape.dim.iter().enumerate().map(dim));
        let (dims, given): (Option<Vec<_>>, _) = (dims.map(Iterator::collect), host.shape(name)?);
        match (dims.as_ref().map(Vec::len), &given) {
            (Some(rank), Some(shape)) if rank != shape.len() => {
                Err(format!("input `{name}` has {rank} dimensions, but is given as {shape:?}"))
            }
            _ => Ok(Self { name, dtype, dims, given }),
        }
    }

    fn shape(&self, sizes: &Sizes) -> Option<Vec<u64>> {
        let Some(dims) = &self.dims else { return self.given.clone() };
        let size = |(axis, dim): (usize, &Dim)| match (dim, &self.given) {
            (Dim::Fixed(len), _) => Some(*len),
            (Dim::Symbol(it), Some(given)) => Some(*sizes.defined.get(it).unwrap_or(&given[axis])),
            (Dim::Symbol(it), None) => sizes.of(it),
        };
        dims.iter().enumerate().map(size).collect()
    }
}

impl Input {
    /// The user's value for this input, which `node` must know at import.
    pub fn bind(&self, node: &str, host: &dyn Host) -> Result<Tensor, Diagnostic> {
        let name = &self.name;
        let error = Diagnostic::error(format!(
            "{node} depends on the values of input `{name}` for its shape or its layout"
        ));
        if self.shape.iter().product::<u64>() > MAX_BOUND {
            let help = "shapes are fixed at import, from inputs of at most";
            return Err(error.help(format!("{help} {MAX_BOUND} elements")));
        }
        let given = self.given(host).map_err(Diagnostic::error)?;
        given.ok_or_else(|| error.help(format!("give it with `--in {name}=FILE`")))
    }

    fn given(&self, host: &dyn Host) -> Result<Option<Tensor>, String> {
        let Self { name, dtype, shape } = self;
        match host.input(name, *dtype)? {
            Some(given) if (given.dtype(), given.shape()) != (*dtype, shape) => Err(format!(
                "input `{name}` is declared {dtype}{shape:?}, but is given as {}{:?}",
                given.dtype(),
                given.shape()
            )),
            given => Ok(given),
        }
    }
}

/// Lets the user's tensors replace the initialisers that are inputs too, and takes those out of
/// `inputs`. Returns the value that each of them has in the end, unless its data is absent.
pub fn replace_defaults(
    graph: &mut Graph,
    inputs: &mut Vec<Input>,
    host: &dyn Host,
) -> Result<BTreeMap<String, Tensor>, String> {
    let listed: FxHashSet<&str> = graph.input.iter().map(|input| &*input.name).collect();
    let mut defaults = BTreeMap::new();
    for stored in &mut graph.initializer {
        let name = stored.name.clone();
        let load = || stored.load(host).map_err(|cause| format!("initialiser `{name}`: {cause}"));
        if listed.contains(&*name) {
            let value = match inputs.iter().position(|input| input.name == name) {
                Some(index) => inputs.remove(index).given(host)?,
                None => load()?,
            };
            let Some(value) = value else { continue };
            *stored = proto::Tensor::new(&name, &value);
            defaults.insert(name, value);
        } else if host.shape(&name)?.is_some() {
            let Some(value) = load()? else { continue };
            if host.input(&name, value.dtype())? != Some(value) {
                return Err(format!(
                    "`{name}` is given other values than its initialiser has, but is no input"
                ));
            }
        }
    }
    Ok(defaults)
}
