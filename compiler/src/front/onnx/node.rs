//! One node as an operator sees it: its inputs and attributes, and the builder.
//!
//! It notes what is read. A node with an input or an attribute left over is refused, so nothing
//! in a model is silently ignored.

use std::cell::Cell;
use std::sync::LazyLock;

use tensim_isa::{DType, Number, Scales, Tensor, num};

use super::ops::Bands;
use super::proto::{self, Attribute, AttributeKind};
use super::{Host, tensor};
use crate::array::{BuildError, Builder, Value};
use crate::front::arr::{Item, Library};

pub static LIBRARY: LazyLock<Library> =
    LazyLock::new(|| Library::new(include_str!("ops/operators.arr")));

/// The most numbers in a list that an operator reads or makes at import.
pub const MAX_LIST: u64 = 1 << 24;

pub enum Failure {
    Refused(String),
    /// The tensor of this name must be known at import, and is not.
    Unknown(String, Box<Value>),
}

pub type Result<T = Value> = std::result::Result<T, Failure>;

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self::Refused(cause)
    }
}

impl From<BuildError> for Failure {
    fn from(cause: BuildError) -> Self {
        Self::Refused(cause.to_string())
    }
}

/// Refuses the node unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*).into());
        }
    };
}
pub(super) use ensure;

/// A tensor of the graph.
#[derive(Clone)]
pub struct Operand {
    pub value: Value,
    /// The integers of which it is the dequantised form, if it is.
    pub quantized: Option<Box<Quantized>>,
    /// The same, where a product of floats can take them with their scales.
    pub blocks: Option<Box<Blocks>>,
}

/// Stands for `(elements - zero) * scale`, with a scale for each block along an axis. All have one rank.
#[derive(Clone)]
pub struct Blocks {
    pub elements: Value,
    pub scales: Scales<Value>,
    /// Without it, each dimension of the scales is that of the elements, or 1.
    pub axis: Option<usize>,
}

/// Stands for `(integers - zero) * scale`. All three have one rank.
#[derive(Clone)]
pub struct Quantized {
    pub integers: Value,
    pub scale: Value,
    pub zero: Value,
}

impl From<Value> for Operand {
    fn from(value: Value) -> Self {
        Self { value, quantized: None, blocks: None }
    }
}

/// `'g` is the life of the graph.
pub struct Node<'n, 'g> {
    pub proto: &'g proto::Node,
    pub opset: i64,
    pub b: &'n mut Builder,
    pub host: &'n dyn Host,
    pub bands: &'n mut Bands,
    /// The outputs after the first.
    pub others: Vec<Value>,
    /// What the first output is the dequantised form of.
    pub quantized: Option<Box<Quantized>>,
    pub blocks: Option<Box<Blocks>>,
    inputs: &'n [Option<Operand>],
    read_inputs: Vec<Cell<bool>>,
    read_attributes: Vec<Cell<bool>>,
}

impl<'n, 'g> Node<'n, 'g> {
    pub fn new(
        proto: &'g proto::Node,
        inputs: &'n [Option<Operand>],
        b: &'n mut Builder,
        host: &'n dyn Host,
        bands: &'n mut Bands,
    ) -> Self {
        let read_inputs = inputs.iter().map(|input| input.is_none().into()).collect();
        // ONNX leaves names that start with `__` to tools, for notes of their own.
        let is_note = |attribute: &Attribute| attribute.name.starts_with("__").into();
        let read_attributes = proto.attribute.iter().map(is_note).collect();
        let (opset, others, quantized, blocks) = (proto.opset, vec![], None, None);
        Self {
            proto,
            opset,
            b,
            host,
            bands,
            others,
            quantized,
            blocks,
            inputs,
            read_inputs,
            read_attributes,
        }
    }

    pub fn check_all_read(&self) -> Result<()> {
        let unread = |read: &[Cell<bool>]| read.iter().position(|read| !read.get());
        if let Some(index) = unread(&self.read_attributes) {
            let name = &self.proto.attribute[index].name;
            return Err(format!("the attribute `{name}` is not supported").into());
        }
        match unread(&self.read_inputs).map(|index| &self.proto.input[index]) {
            Some(name) => Err(format!("its input `{name}` is not supported").into()),
            None => Ok(()),
        }
    }

    /// Whether the node asks for an output.
    pub fn wants(&self, index: usize) -> bool {
        self.proto.output.get(index).is_some_and(|name| !name.is_empty())
    }

    pub fn operand(&self, index: usize) -> Result<Operand> {
        let input = self.inputs.get(index).and_then(Option::as_ref);
        let input = input.ok_or_else(|| format!("its input {index} is missing"))?;
        self.read_inputs[index].set(true);
        Ok(input.clone())
    }

    pub fn input(&self, index: usize) -> Result {
        Ok(self.operand(index)?.value)
    }

    pub fn optional(&self, index: usize) -> Option<Value> {
        self.input(index).ok()
    }

    /// One or more.
    pub fn all_inputs(&self) -> Result<Vec<Value>> {
        (0..self.inputs.len().max(1)).map(|index| self.input(index)).collect()
    }

    /// The values of an input that must be known at import.
    pub fn known(&self, index: usize) -> Result<Tensor> {
        let value = self.input(index)?;
        let known = self.b.known(&value);
        known.ok_or_else(|| Failure::Unknown(self.proto.input[index].clone(), Box::new(value)))
    }

    pub fn known_ints(&self, index: usize) -> Result<Vec<i64>> {
        let known = self.known(index)?;
        ensure!(!known.dtype().is_float(), "`{}` must hold integers", self.proto.input[index]);
        Ok(known.bits().map(|bits| num::to_i64(bits, known.dtype())).collect())
    }

    pub fn known_floats(&self, index: usize) -> Result<Vec<f64>> {
        let known = self.known(index)?;
        Ok(known.bits().map(|bits| num::to_f64(bits, known.dtype())).collect())
    }

    pub fn known_number(&self, index: usize) -> Result<Number> {
        let known = self.known(index)?;
        let bits = known.bits().next().filter(|_| known.bits().len() == 1);
        let bits = bits.ok_or_else(|| format!("`{}` must be a scalar", self.proto.input[index]))?;
        Ok(Number::from_bits(bits, known.dtype()))
    }

    pub fn known_int(&self, index: usize) -> Result<i64> {
        let bits = self.known_number(index)?.to_bits(DType::I64);
        Ok(bits.ok_or_else(|| format!("`{}` must be whole", self.proto.input[index]))? as i64)
    }

    /// A list that was the attribute `name`, and became an input at the opset `moved`.
    pub fn moved_ints(&self, name: &str, index: usize, moved: i64) -> Result<Option<Vec<i64>>> {
        if self.opset < moved {
            return self.ints(name);
        }
        self.optional(index).map(|_| self.known_ints(index)).transpose()
    }

    pub fn attribute(&self, name: &str, kind: AttributeKind) -> Result<Option<&'g Attribute>> {
        let Some(attribute) = self.any_attribute(name) else { return Ok(None) };
        ensure!(attribute.kind == kind as i32, "the attribute `{name}` must be of kind {kind:?}");
        Ok(Some(attribute))
    }

    pub fn any_attribute(&self, name: &str) -> Option<&'g Attribute> {
        let index = self.proto.attribute.iter().position(|attribute| attribute.name == name)?;
        self.read_attributes[index].set(true);
        Some(&self.proto.attribute[index])
    }

    /// Accepts attributes that cannot change the result of inference.
    pub fn ignore(&self, names: &[&str]) {
        for name in names {
            self.any_attribute(name);
        }
    }

    pub fn int(&self, name: &str) -> Result<Option<i64>> {
        Ok(self.attribute(name, AttributeKind::Int)?.map(|attribute| attribute.i))
    }

    /// A whole number that must be given, and be at least 1.
    pub fn count(&self, name: &str) -> Result<u64> {
        let count = required(name, self.int(name)?)?;
        ensure!((1..=MAX_LIST as i64).contains(&count), "`{name}` cannot be {count}");
        Ok(count as u64)
    }

    /// Accepts an attribute only with the value at which it has no effect.
    pub fn only_int(&self, name: &str, neutral: i64) -> Result<()> {
        let given = self.int(name)?.unwrap_or(neutral);
        ensure!(given == neutral, "`{name}` = {given} is not supported");
        Ok(())
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name)?.map_or(default, |flag| flag != 0))
    }

    pub fn ints(&self, name: &str) -> Result<Option<Vec<i64>>> {
        Ok(self.attribute(name, AttributeKind::Ints)?.map(|attribute| attribute.ints.clone()))
    }

    pub fn float(&self, name: &str) -> Result<Option<f64>> {
        Ok(self.attribute(name, AttributeKind::Float)?.map(|attribute| attribute.f.into()))
    }

    pub fn floats(&self, name: &str) -> Result<Option<Vec<f64>>> {
        let found = self.attribute(name, AttributeKind::Floats)?;
        Ok(found.map(|found| found.floats.iter().copied().map(f64::from).collect()))
    }

    /// A string that must be one of `words`, of which the first is the default.
    pub fn word(&self, name: &str, words: &[&'static str]) -> Result<&'static str> {
        let Some(Attribute { s, .. }) = self.attribute(name, AttributeKind::String)? else {
            return Ok(words[0]);
        };
        let found = words.iter().find(|word| word.as_bytes() == s);
        let given = String::from_utf8_lossy(s);
        Ok(found.ok_or_else(|| format!("`{name}` = `{given}` is not supported"))?)
    }

    /// An element type. Zero, like absence, leaves it open.
    pub fn dtype(&self, name: &str) -> Result<Option<DType>> {
        Ok(self.int(name)?.filter(|&code| code != 0).map(tensor::dtype).transpose()?)
    }

    /// The attribute `axis`, as one of `x`.
    pub fn axis(&self, x: &Value, default: i64) -> Result<usize> {
        Ok(x.axis(self.int("axis")?.unwrap_or(default))?)
    }

    /// Calls a function of `operators.arr` or of the standard library.
    pub fn call<const N: usize>(&mut self, function: &str, arguments: [Item; N]) -> Result {
        Ok(LIBRARY.call(self.b, function, arguments.map(Some).into())?)
    }
}

pub fn required<T>(name: &str, found: Option<T>) -> Result<T> {
    Ok(found.ok_or_else(|| format!("`{name}` is missing"))?)
}
