//! The model's inputs: fixing their shapes, replacing their defaults, and binding those that
//! `-D` sets or that decide other shapes.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use tensim_diag::{Diagnostic, list};
use tensim_isa::{DType, Number, Tensor};

use super::node::MAX_LIST;
use super::proto::{self, Dimension, Graph, TensorType, ValueInfo};
use super::sizes::{Dim, Sizes};
use super::{Host, tensor};

/// The most elements in a bound input. A larger one is data, which only the machine works on.
const MAX_BOUND: u64 = 64;

pub struct Input {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<u64>,
    /// Its value, if `-D` gives one.
    pub set: Option<Tensor>,
}

/// An input as the file declares it, and as the user gives it.
struct Declared<'a> {
    name: &'a str,
    dtype: DType,
    dims: Option<Vec<Dim>>,
    given: Option<Vec<u64>>,
}

/// Fixes the shapes of `inputs`. One that is not `needed` is left out if it cannot be declared.
///
/// A symbolic dimension is taken from `defines`, or else from the input's own tensor, or else from
/// another's, or else from its parts. A define that names an input sets all its elements.
/// It is for the caller to compare the given tensors with the result.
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
    let mut sizes =
        Sizes::new(declared.iter().filter_map(|it| Some((it.dims.as_ref()?, &it.given))));
    for (name, value) in defines {
        let error = |cause| Diagnostic::error(format!("-D {name}={value}: {cause}"));
        let (symbols, names) = (sizes.symbols(), declared.iter().map(|input| input.name));
        if symbols.contains(&name.as_str()) {
            sizes.define(name, value.parse().map_err(|_| error("expected a whole number"))?);
        } else if !names.clone().any(|input| input == name) {
            let error = error("the model has no such dimension or input")
                .unused_define(name, symbols.iter().copied().chain(names));
            return Err(match symbols.is_empty() {
                true => error,
                false => error.help(format!("its inputs have {}", list(&symbols))),
            });
        }
    }
    let is_open = |input: &&Declared| needed.contains(input.name) && input.given.is_none();
    sizes.check(declared.iter().filter(is_open).flat_map(|input| input.dims.iter().flatten()))?;
    let fix = |input: &Declared| match input.shape(&sizes) {
        Some(shape) => Some(input.fix(shape, defines)),
        None => needed.contains(input.name).then(|| {
            let error = Diagnostic::error(format!("input `{}` has no shape", input.name));
            Err(error.help("give it with `--in`"))
        }),
    };
    declared.iter().filter_map(fix).collect()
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
            (Dim::Symbol(it), Some(given)) => Some(sizes.defined(it).unwrap_or(given[axis])),
            (Dim::Symbol(it), None) => sizes.of(it),
        };
        dims.iter().enumerate().map(size).collect()
    }

    fn fix(&self, shape: Vec<u64>, defines: &[(String, String)]) -> Result<Input, Diagnostic> {
        let Self { name, dtype, .. } = *self;
        let set = defines.iter().rfind(|define| define.0 == name).map(|(_, value)| {
            let error = |cause| Diagnostic::error(format!("-D {name}={value}: {cause}"));
            filled(dtype, &shape, value).map_err(error)
        });
        Ok(Input { name: name.into(), dtype, set: set.transpose()?, shape })
    }
}

/// A tensor whose every element is the number that `text` spells.
fn filled(dtype: DType, shape: &[u64], text: &str) -> Result<Tensor, String> {
    let number = match text {
        "false" | "true" => Some(Number::Int((text == "true").into())),
        _ => text.parse().map(Number::Int).or_else(|_| text.parse().map(Number::Float)).ok(),
    };
    let bits = number.and_then(|number| number.to_bits_in_range(dtype));
    let bits = bits.ok_or_else(|| format!("the input takes a number that {dtype} holds"))?;
    let elements = shape.iter().fold(1, |elements: u64, &len| elements.saturating_mul(len));
    if elements > MAX_LIST {
        return Err(format!("the input is {dtype}{shape:?}, and at most 2^24 elements can be set"));
    }
    Tensor::from_bits(dtype, shape.to_vec(), (0..elements).map(|_| bits))
        .ok_or_else(|| format!("{shape:?} is too large"))
}

impl Input {
    /// The user's value for this input, which `node` must know at import.
    pub fn bind(&self, node: &str, host: &dyn Host) -> Result<Tensor, Diagnostic> {
        let name = &self.name;
        let error = Diagnostic::error(format!(
            "{node} depends on the values of input `{name}` for its shape or its layout"
        ));
        let elements = self.shape.iter().product::<u64>();
        if elements > MAX_BOUND {
            let help = "shapes are fixed at import, from inputs of at most";
            return Err(error.help(format!("{help} {MAX_BOUND} elements")));
        }
        let given = self.given(host).map_err(Diagnostic::error)?;
        let define = if elements == 1 { format!("`-D {name}=VALUE` or ") } else { String::new() };
        given.ok_or_else(|| error.help(format!("give it with {define}`--in {name}=FILE`")))
    }

    /// The value that `-D` or the user's tensor gives it.
    pub fn given(&self, host: &dyn Host) -> Result<Option<Tensor>, String> {
        let Self { name, dtype, shape, set } = self;
        match host.input(name, *dtype)? {
            Some(given) if (given.dtype(), given.shape()) != (*dtype, shape) => Err(format!(
                "input `{name}` is declared {dtype}{shape:?}, but is given as {}{:?}",
                given.dtype(),
                given.shape()
            )),
            Some(given) if set.as_ref().is_some_and(|set| *set != given) => {
                Err(format!("input `{name}` is given other values than `-D` sets"))
            }
            given => Ok(given.or_else(|| set.clone())),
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
