//! Prints a program as text that assembles to the same bytes.
//!
//! Nothing is left to inference: addresses, needs, layers and lines are all stated.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::{self, Display, Formatter};
use std::ops::Range;

use tensim_isa::instr::{Address, Int, Spelling, Target};
use tensim_isa::program::{Origin, Role, Symbol};
use tensim_isa::{Instr, Memory, Number, Program, Tensor};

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
    /// The symbols that take up room, by address.
    symbols: BTreeMap<u64, &'a Symbol>,
    /// For each layer, how many earlier ones have its name.
    layer_ids: Vec<u64>,
}

impl<'a> Disassembly<'a> {
    fn new(program: &'a Program) -> Self {
        let mut label_prefix = String::from("L");
        let is_label = |symbol: &Symbol, prefix: &str| {
            symbol.name.strip_prefix(prefix).is_some_and(|rest| rest.parse::<u32>().is_ok())
        };
        while program.symbols.iter().any(|symbol| is_label(symbol, &label_prefix)) {
            label_prefix.push('_');
        }
        let symbols = program.symbols.iter().filter(|symbol| symbol.bytes() > 0);
        let symbols = symbols.map(|symbol| (symbol.address, symbol)).collect();
        let mut seen = HashMap::new();
        let layers = program.layers.iter();
        let layer_ids =
            layers.map(|layer| *seen.entry(&layer.name).and_modify(|id| *id += 1).or_insert(0));
        Self { program, label_prefix, symbols, layer_ids: layer_ids.collect() }
    }

    fn header(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Program { needs, workload, .. } = self.program;
        f.write_str(".needs ")?;
        for (memory, bytes) in Memory::ALL.iter().zip(needs.bytes) {
            write!(f, "{memory} = {bytes}, ")?;
        }
        writeln!(f, "matrix = ({})", commas(&needs.matrix_types))?;
        if let Some(workload) = workload {
            write!(f, ".workload bytes = {}", workload.bytes)?;
            workload.macs.iter().try_for_each(|(dtype, macs)| write!(f, ", {dtype} = {macs}"))?;
            writeln!(f)?;
        }
        Ok(())
    }

    fn code(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Program { code, origins, files, layers, .. } = self.program;
        let targets: BTreeSet<_> = code.iter().filter_map(Instr::target).map(|at| at.0).collect();
        let label = |f: &mut Formatter<'_>, index: usize| match targets.get(&(index as u32)) {
            Some(&index) => writeln!(f, "{}:", self.target(Target(index))),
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
            let line = format!("{:<11} {}", instr.mnemonic(), instr.operands(self));
            writeln!(f, "{INDENT}{}", line.trim_end())?;
        }
        label(f, code.len())?;
        self.mention_files(f, known_files..files.len())?;
        self.mention_layers(f, known_layers..layers.len())
    }

    fn mention_files(&self, f: &mut Formatter<'_>, mut files: Range<usize>) -> fmt::Result {
        files.try_for_each(|file| writeln!(f, ".loc {}, 0", quote(&self.program.files[file])))
    }

    fn mention_layers(&self, f: &mut Formatter<'_>, layers: Range<usize>) -> fmt::Result {
        for index in layers {
            let layer = &self.program.layers[index];
            f.write_str(&self.layer(index))?;
            if layer.macs > 0 {
                write!(f, ", macs = {}", layer.macs)?;
            }
            if !layer.sources.is_empty() {
                let sources = commas(layer.sources.iter().map(|name| spell(name)));
                write!(f, ", sources = ({sources})")?;
            }
            writeln!(f)?;
        }
        Ok(())
    }

    /// What the text calls a symbol. An output that has the name of an input needs another.
    fn label(&self, symbol: &Symbol) -> String {
        let symbols = &self.program.symbols;
        let uses = |name: &str| symbols.iter().filter(|other| other.name == name).count();
        if symbol.role != Role::Output || uses(&symbol.name) == 1 {
            return symbol.name.clone();
        }
        let mut labels = (1..).map(|number| format!("{}_out{number}", symbol.name));
        labels.find(|label| uses(label) == 0).expect("numbers do not run out")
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
        for symbol in &self.program.symbols {
            writeln!(f, "{}", declaration(symbol, &self.label(symbol)))?;
            data(f, symbol)?;
        }
        self.code(f)
    }
}

impl Spelling for Disassembly<'_> {
    fn target(&self, target: Target) -> String {
        format!("{}{}", self.label_prefix, target.0)
    }

    /// An address within a symbol is written from the symbol's start.
    fn address(&self, Address { memory, byte }: Address) -> String {
        let within = u64::try_from(byte.offset).ok().and_then(|offset| {
            let (start, symbol) = self.symbols.range(..=offset).next_back()?;
            (memory == Memory::Dram && offset - start < symbol.bytes()).then_some(symbol)
        });
        let Some(symbol) = within else { return format!("{memory}[{}]", self.int(byte)) };
        let rest = Int { offset: byte.offset - symbol.address as i64, ..byte };
        match rest {
            Int { reg: None, offset: 0 } => format!("{memory}[{}]", spell(&self.label(symbol))),
            rest => format!("{memory}[{} + {}]", spell(&self.label(symbol)), self.int(rest)),
        }
    }
}

pub(crate) fn declaration(symbol: &Symbol, label: &str) -> String {
    let Symbol { name, role, dtype, shape, address } = symbol;
    let directive = match role {
        Role::Input { .. } => ".input",
        Role::Output => ".output",
        Role::Constant(Some(_)) => ".const",
        Role::Constant(None) => ".absent",
        Role::Zeroed => ".var",
    };
    let text = format!("{directive:<7} {}: {dtype}{shape:?}, at = {address:#x}", spell(label));
    match role {
        Role::Input { below: Some(below) } => format!("{text}, below = {below}"),
        _ if name != label => format!("{text}, name = {}", spell(name)),
        _ => text,
    }
}

fn data(f: &mut Formatter<'_>, symbol: &Symbol) -> fmt::Result {
    let Role::Constant(Some(bytes)) = &symbol.role else { return Ok(()) };
    let tensor = Tensor::new(symbol.dtype, symbol.shape.clone(), bytes.clone());
    match tensor.filter(|_| bytes.len() <= MAX_READABLE).and_then(|tensor| literals(&tensor)) {
        Some(numbers) => (numbers.chunks(ELEMENTS_PER_LINE))
            .try_for_each(|line| writeln!(f, "{INDENT}.data {}", commas(line))),
        None => (bytes.chunks(BYTES_PER_LINE))
            .try_for_each(|line| writeln!(f, "{INDENT}.hex \"{}\"", const_hex::encode(line))),
    }
}

/// The elements as literals, unless one is a NaN, whose sign and payload no literal keeps.
fn literals(tensor: &Tensor) -> Option<Vec<Number>> {
    let literal = |bits| match Number::from_bits(bits, tensor.dtype()) {
        Number::Float(value) if value.is_nan() => None,
        number => Some(number),
    };
    tensor.bits().map(literal).collect()
}

fn commas(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
