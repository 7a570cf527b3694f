//! Prints a program as text that assembles to the same bytes.
//!
//! Nothing is left to inference: addresses, needs, layers and lines are all stated.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::{self, Display, Formatter};
use std::ops::Range;

use tensim_isa::instr::{Address, Int, Spelling, Target};
use tensim_isa::program::{Argument, Buffer, LayerKind, Named, Origin, Role, Symbol};
use tensim_isa::{Descriptor, Instr, Memory, Number, Program, Tensor, row_major};

use crate::syntax::{quote, spell};

/// A constant with more bytes than this is not for reading, and is printed in hexadecimal.
const MAX_READABLE: usize = 1024;
const ELEMENTS_PER_LINE: usize = 8;
/// Long lines keep the cost of a line small beside that of its digits.
const BYTES_PER_LINE: usize = 2048;
const INDENT: &str = "        ";

/// The text of a [valid](Program::validate) program.
pub fn disassemble(program: &Program) -> String {
    Disassembly::new(program).to_string()
}

struct Disassembly<'a> {
    program: &'a Program,
    /// What a label's number follows. No symbol's name is that and a number.
    label_prefix: String,
    labels: HashMap<Named, String>,
    /// What the text calls each argument, ready to print.
    arguments: Vec<String>,
    /// For each layer, how many earlier ones have its name.
    layer_ids: Vec<u64>,
}

impl<'a> Disassembly<'a> {
    fn new(program: &'a Program) -> Self {
        let mut label_prefix = String::from("L");
        let labels = labels(program);
        let mut taken: HashSet<_> = labels.values().cloned().collect();
        let mut arguments = Vec::new();
        for Argument { name, .. } in &program.arguments {
            let mut label = name.clone();
            while !taken.insert(label.clone()) {
                label.push('_');
            }
            arguments.push(spell(&label).to_string());
        }
        let is_label = |name: &str, prefix: &str| {
            name.strip_prefix(prefix).is_some_and(|rest| rest.parse::<u32>().is_ok())
        };
        while taken.iter().any(|name| is_label(name, &label_prefix)) {
            label_prefix.push('_');
        }
        let mut seen = HashMap::new();
        let layers = program.layers.iter();
        let layer_ids =
            layers.map(|layer| *seen.entry(&layer.name).and_modify(|id| *id += 1).or_insert(0));
        Self { program, label_prefix, labels, arguments, layer_ids: layer_ids.collect() }
    }

    fn header(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Program { needs, workload, .. } = self.program;
        f.write_str(".needs ")?;
        for (memory, bytes) in Memory::ALL.iter().zip(needs.bytes) {
            write!(f, "{memory} = {bytes}, ")?;
        }
        writeln!(f, "matrix = ({})", commas(&needs.matrix_types))?;
        if let Some(cores) = needs.cores {
            writeln!(f, ".cores {cores}")?;
        }
        for (argument, label) in self.program.arguments.iter().zip(&self.arguments) {
            writeln!(f, "{}", argument_declaration(argument, label))?;
        }
        if let Some(workload) = workload {
            write!(f, ".workload bytes = {}", workload.bytes.spelled(&self.arguments))?;
            for (word, count) in workload.counts() {
                write!(f, ", {word} = {}", count.spelled(&self.arguments))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }

    fn code(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Program { code, origins, files, layers, .. } = self.program;
        let targets: BTreeSet<_> = code.iter().filter_map(Instr::target).map(|at| at.0).collect();
        let label = |f: &mut Formatter<'_>, index: usize| match targets.get(&(index as u32)) {
            Some(index) => writeln!(f, "{}{index}:", self.label_prefix),
            None => Ok(()),
        };
        // How many files and layers the text has mentioned. The assembler numbers them as it meets
        // them, so each must first appear after all those before it.
        let (mut known_files, mut known_layers, mut last) = (0, 0, None::<Origin>);
        for (index, (instr, &origin)) in code.iter().zip(origins).enumerate() {
            let (file, layer) = (origin.file as usize, origin.layer as usize);
            if last.is_none_or(|last| last.layer != origin.layer) {
                writeln!(f)?;
                if layer < known_layers {
                    writeln!(f, "{}", self.layer(layer))?;
                }
                self.mention_layers(f, known_layers..layer + 1)?;
                known_layers = known_layers.max(layer + 1);
            }
            if last.is_none_or(|last| (last.file, last.line) != (origin.file, origin.line)) {
                self.mention_files(f, known_files..file)?;
                known_files = known_files.max(file + 1);
                writeln!(f, ".loc {}, {}", quote(&files[file]), origin.line)?;
            }
            last = Some(origin);
            label(f, index)?;
            let line =
                format!("{:<11} {}", instr.mnemonic(), instr.operands(&self.operands(index)));
            writeln!(f, "{INDENT}{}", line.trim_end())?;
        }
        label(f, code.len())?;
        self.mention_files(f, known_files..files.len())?;
        self.mention_layers(f, known_layers..layers.len())
    }

    fn operands(&self, index: usize) -> Operands<'_> {
        let anchor =
            self.program.anchors.get(&index).and_then(|named| {
                Some((&*self.labels[named], self.program.find(*named)?.1.address))
            });
        let is_bare = matches!(self.program.code[index], Instr::Move { .. } | Instr::Scalar { .. });
        Operands { text: self, anchor, is_bare }
    }

    fn mention_files(&self, f: &mut Formatter<'_>, mut files: Range<usize>) -> fmt::Result {
        files.try_for_each(|file| writeln!(f, ".loc {}, 0", quote(&self.program.files[file])))
    }

    fn mention_layers(&self, f: &mut Formatter<'_>, layers: Range<usize>) -> fmt::Result {
        for index in layers {
            let layer = &self.program.layers[index];
            f.write_str(&self.layer(index))?;
            if layer.kind != LayerKind::Other {
                write!(f, ", kind = {}", layer.kind)?;
            }
            if !layer.macs.is_zero() {
                write!(f, ", macs = {}", layer.macs.spelled(&self.arguments))?;
            }
            if !layer.sources.is_empty() {
                let sources = commas(layer.sources.iter().map(|name| spell(name)));
                write!(f, ", sources = ({sources})")?;
            }
            writeln!(f)?;
        }
        Ok(())
    }

    fn layer(&self, index: usize) -> String {
        let name = spell(&self.program.layers[index].name);
        match self.layer_ids[index] {
            0 => format!(".layer {name}"),
            id => format!(".layer {name}, id = {id}"),
        }
    }
}

impl Display for Disassembly<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.header(f)?;
        for (symbol, index) in self.program.symbols.iter().zip(0..) {
            writeln!(f, "{}", declaration(symbol, &self.labels[&Named::Symbol(index)]))?;
            data(f, symbol)?;
        }
        for (buffer, index) in self.program.buffers.iter().zip(0..) {
            writeln!(f, "{}", buffer_declaration(buffer, &self.labels[&Named::Buffer(index)]))?;
        }
        self.code(f)
    }
}

/// How one instruction is written.
struct Operands<'a> {
    text: &'a Disassembly<'a>,
    /// The label and the address of what its address is counted from.
    anchor: Option<(&'a str, u64)>,
    /// Whether that address is a plain number, and not an operand in brackets.
    is_bare: bool,
}

impl Operands<'_> {
    fn counted(&self, int: Int) -> String {
        let Some((label, address)) = self.anchor else { return self.int(int) };
        let register = int.reg.map(|reg| format!(" + {}", self.reg(reg))).unwrap_or_default();
        match i128::from(int.offset) - i128::from(address) {
            0 => format!("{}{register}", spell(label)),
            rest @ 1.. => format!("{}{register} + {rest}", spell(label)),
            rest => format!("{}{register} - {}", spell(label), -rest),
        }
    }
}

impl Spelling for Operands<'_> {
    fn target(&self, target: Target) -> String {
        format!("{}{}", self.text.label_prefix, target.0)
    }

    fn number(&self, number: Number) -> String {
        match number {
            Number::Int(value) if self.is_bare => self.counted(Int::constant(value)),
            _ => number.to_string(),
        }
    }

    fn address(&self, Address { memory, byte }: Address) -> String {
        format!("{memory}[{}]", self.counted(byte))
    }
}

/// What the text calls each symbol and buffer. Of those that share a name, only the first keeps
/// it, and outputs and buffers come last because they can be given another.
fn labels(program: &Program) -> HashMap<Named, String> {
    let name = |named| program.find(named).expect("it is the program's").0;
    let mut all: Vec<_> = program.named().collect();
    all.sort_by_key(|&named| match named {
        Named::Symbol(index) => u8::from(program.symbols[index as usize].role.is_output()),
        Named::Buffer(_) => 2,
    });
    let names: HashSet<_> = all.iter().map(|&named| name(named)).collect();
    let (mut labels, mut counts) = (HashMap::new(), HashMap::new());
    for named in all {
        let (mut label, count) = (name(named).to_owned(), counts.entry(name(named)).or_insert(0));
        *count += 1;
        while *count > 1 && names.contains(&*label) {
            *count += usize::from(label != name(named));
            label = format!("{}_{count}", name(named));
        }
        labels.insert(named, label);
    }
    labels
}

/// `label` is ready to print.
fn argument_declaration(Argument { name, range, register }: &Argument, label: &str) -> String {
    let mut text = format!(".arg    {label}: r{}, below = {}", register.0, range.end);
    if range.start != 0 {
        text += &format!(", from = {}", range.start);
    }
    if spell(name) != label {
        text += &format!(", name = {}", spell(name));
    }
    text
}

pub(crate) fn buffer_declaration(Buffer { name, place }: &Buffer, label: &str) -> String {
    let Descriptor { memory, address, dtype, shape, strides, .. } = place;
    let mut text =
        format!(".buffer {}: {dtype}{shape:?}, {memory}, at = {address:#x}", spell(label));
    if *strides != row_major(shape) {
        text += &format!(", strides = ({})", commas(strides));
    }
    if name != label {
        text += &format!(", name = {}", spell(name));
    }
    text
}

pub(crate) fn declaration(symbol: &Symbol, label: &str) -> String {
    let Symbol { name, role, dtype, shape, address } = symbol;
    let directive = match role {
        Role::Input { .. } => ".input",
        Role::Output { .. } => ".output",
        Role::Constant(Some(_)) => ".const",
        Role::Constant(None) => ".absent",
        Role::State => ".state",
        Role::Zeroed => ".var",
    };
    let place = match role.within() {
        Some(output) => format!("within = {}", spell(output)),
        None => format!("at = {address:#x}"),
    };
    let mut text = format!("{directive:<7} {}: {dtype}{shape:?}, {place}", spell(label));
    match role {
        Role::Input { below: Some(below), .. } => text += &format!(", below = {below}"),
        Role::Output { keeps_zeros: true } => text += ", init = 0",
        _ => {}
    }
    if name != label {
        text += &format!(", name = {}", spell(name));
    }
    text
}

fn data(f: &mut Formatter<'_>, symbol: &Symbol) -> fmt::Result {
    let Role::Constant(Some(bytes)) = &symbol.role else { return Ok(()) };
    let tensor = Tensor::new(symbol.dtype, symbol.shape.clone(), bytes.clone());
    // No literal says what the bits after the last packed element are.
    let is_readable = |tensor: &Tensor| bytes.len() <= MAX_READABLE && tensor.data() == bytes;
    match tensor.filter(is_readable).and_then(|tensor| literals(&tensor)) {
        Some(numbers) => (numbers.chunks(ELEMENTS_PER_LINE))
            .try_for_each(|line| writeln!(f, "{INDENT}.data {}", commas(line))),
        None => (bytes.chunks(BYTES_PER_LINE))
            .try_for_each(|line| writeln!(f, "{INDENT}.hex \"{}\"", const_hex::encode(line))),
    }
}

/// The elements as literals, unless one has bits that no literal keeps: a NaN's, or spare ones.
fn literals(tensor: &Tensor) -> Option<Vec<Number>> {
    let literal = |bits| match Number::from_bits(bits, tensor.dtype()) {
        Number::Float(value) if value.is_nan() => None,
        number => (number.to_bits(tensor.dtype()) == Some(bits)).then_some(number),
    };
    tensor.bits().map(literal).collect()
}

fn commas(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
