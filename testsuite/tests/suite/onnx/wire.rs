//! Writes tiny models, straight in the wire format so that the importer's schema is tested too.

use tensim::{DType, Tensor};

#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    fn varint(mut self, mut number: u64) -> Self {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
        self
    }

    pub fn int(self, field: u64, number: i64) -> Self {
        self.varint(field << 3).varint(number as u64)
    }

    pub fn bytes(self, field: u64, bytes: impl AsRef<[u8]>) -> Self {
        let mut this = self.varint(field << 3 | 2).varint(bytes.as_ref().len() as u64);
        this.0.extend(bytes.as_ref());
        this
    }

    fn each(self, field: u64, items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        items.into_iter().fold(self, |this, item| this.bytes(field, item))
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn attribute(name: &str, kind: i64) -> Message {
    Message::default().bytes(1, name).int(20, kind)
}

pub fn int(name: &str, number: i64) -> Message {
    attribute(name, 2).int(3, number)
}

pub fn ints(name: &str, numbers: &[i64]) -> Message {
    numbers.iter().fold(attribute(name, 7), |list, &number| list.int(8, number))
}

pub fn float(name: &str, number: f32) -> Message {
    let mut message = attribute(name, 1).varint(2 << 3 | 5);
    message.0.extend(number.to_le_bytes());
    message
}

pub fn floats(name: &str, numbers: &[f32]) -> Message {
    attribute(name, 6).bytes(7, Vec::from_iter(numbers.iter().flat_map(|x| x.to_le_bytes())))
}

pub fn words(name: &str, texts: &[&str]) -> Message {
    attribute(name, 8).each(9, texts)
}

pub fn word(name: &str, text: &str) -> Message {
    attribute(name, 3).bytes(4, text)
}

/// In a function, an attribute that has the value of the call's attribute `to`.
pub fn reference(name: &str, to: &str) -> Message {
    Message::default().bytes(1, name).bytes(21, to)
}

pub fn branch(name: &str, graph: Graph) -> Message {
    attribute(name, 5).bytes(6, graph.0)
}

fn code(dtype: DType) -> i64 {
    match dtype {
        DType::F32 => 1,
        DType::F64 => 11,
        DType::F16 => 10,
        DType::U8 => 2,
        DType::I8 => 3,
        DType::I32 => 6,
        DType::I64 => 7,
        DType::Bool => 9,
        DType::U16 => 4,
        DType::U32 => 12,
        DType::E4M3 => 17,
        _ => unreachable!("no test uses {dtype}"),
    }
}

/// A tensor without its data.
pub fn header(name: &str, dtype: DType, shape: &[u64]) -> Message {
    let start = Message::default().bytes(8, name).int(2, code(dtype));
    shape.iter().fold(start, |header, &len| header.int(1, len as i64))
}

pub fn stored(name: &str, tensor: &Tensor) -> Message {
    header(name, tensor.dtype(), tensor.shape()).bytes(9, tensor.bytes())
}

pub fn external(header: Message, entries: &[(&str, &str)]) -> Message {
    let entry = |(key, value): &(&str, &str)| Message::default().bytes(1, key).bytes(2, value);
    header.int(14, 1).each(13, entries.iter().map(entry))
}

/// Reads `y = Op a b`, where two spaces leave an input out. The node's name is `to_y`, and its
/// operator may be `domain.name:overload`.
fn node(text: &str, attributes: &[Message]) -> Message {
    let (outputs, call) = text.split_once(" = ").unwrap();
    let mut words = call.split(' ');
    let operator = words.next().unwrap();
    let (domain, operator) = operator.rsplit_once('.').unwrap_or(("", operator));
    let (operator, overload) = operator.split_once(':').unwrap_or((operator, ""));
    let node = Message::default().bytes(3, format!("to_{outputs}")).bytes(4, operator);
    let node = node.bytes(7, domain).bytes(8, overload);
    node.each(1, words).each(2, outputs.split(' ')).each(5, attributes)
}

/// One of the domain `lib`.
pub struct Function(Message);

impl Function {
    /// Reads `outputs = name:overload inputs`.
    pub fn new(text: &str) -> Self {
        let (outputs, call) = text.split_once(" = ").unwrap();
        let mut words = call.split(' ');
        let name = words.next().unwrap();
        let (name, overload) = name.split_once(':').unwrap_or((name, ""));
        let function = Message::default().bytes(10, "lib").bytes(1, name).bytes(13, overload);
        Self(function.each(4, words).each(5, outputs.split(' ')))
    }

    pub fn opset(self, version: i64) -> Self {
        Self(self.0.bytes(9, Message::default().int(2, version)))
    }

    pub fn default(self, attribute: Message) -> Self {
        Self(self.0.bytes(11, attribute))
    }

    pub fn node(self, text: &str, attributes: &[Message]) -> Self {
        Self(self.0.bytes(7, node(text, attributes)))
    }

    pub fn add_to(self, model: Vec<u8>) -> Vec<u8> {
        Message(model).bytes(25, self.0).0
    }
}

#[derive(Clone, Default)]
pub struct Graph(Message);

impl Graph {
    /// `dims` are numbers or names, with spaces between.
    pub fn input(self, name: &str, dtype: DType, dims: &str) -> Self {
        let new = Message::default;
        let dim = |dim: &str| dim.parse().map_or(new().bytes(2, dim), |len| new().int(1, len));
        let shape = new().each(1, dims.split_whitespace().map(dim));
        let declared = new().bytes(1, new().int(1, code(dtype)).bytes(2, shape));
        Self(self.0.bytes(11, new().bytes(1, name).bytes(2, declared)))
    }

    pub fn untyped_input(self, name: &str) -> Self {
        Self(self.0.bytes(11, Message::default().bytes(1, name)))
    }

    pub fn initializer(self, tensor: Message) -> Self {
        Self(self.0.bytes(5, tensor))
    }

    pub fn constant(self, name: &str, dtype: DType, shape: &[u64], values: &[f64]) -> Self {
        self.initializer(stored(name, &Tensor::from_f64(dtype, shape, values).unwrap()))
    }

    pub fn node(self, text: &str, attributes: &[Message]) -> Self {
        Self(self.0.bytes(1, node(text, attributes)))
    }

    pub fn output(self, name: &str) -> Self {
        Self(self.0.bytes(12, Message::default().bytes(1, name)))
    }

    /// A whole file, whose output is `y`.
    pub fn model(self, opset: i64) -> Vec<u8> {
        let opset = Message::default().int(2, opset);
        Message::default().int(1, 10).bytes(7, self.output("y").0).bytes(8, opset).0
    }
}
