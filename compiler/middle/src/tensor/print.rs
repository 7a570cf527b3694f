//! A program as `.tir` text, which reads back as a program with the same code and data.

use std::fmt::{self, Formatter};

use cranelift_entity::SecondaryMap;
use tensim_diag::quote;
use tensim_isa::program::{LayerKind, Role};
use tensim_isa::{Number, row_major};

use super::names::Names;
use super::spell::Speller;
use super::{Barrier, Bind, Cores, Loop, Program, Stmt, Storage, Tensor, TensorId};
use crate::array::list;

/// The most elements of a constant that are printed as numbers.
const LISTED: usize = 64;

impl fmt::Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut views = SecondaryMap::<TensorId, Vec<TensorId>>::new();
        for (id, tensor) in &self.tensors {
            if let Storage::View { of, .. } = tensor.storage {
                views[of].push(id);
            }
        }
        let speller = Speller { program: self, names: Names::new(self) };
        let layer = self.layers.len().saturating_sub(1) as u32;
        let mut printer =
            Printer { f, speller, views, bound: SecondaryMap::new(), layer, depth: 0 };
        printer.header()?;
        printer.block(&self.body)
    }
}

struct Printer<'a, 'f> {
    f: &'a mut Formatter<'f>,
    speller: Speller<'a>,
    /// The views of each tensor, which are declared right after it.
    views: SecondaryMap<TensorId, Vec<TensorId>>,
    bound: SecondaryMap<TensorId, bool>,
    /// The layer that the text has named last.
    layer: u32,
    depth: usize,
}

impl Printer<'_, '_> {
    fn line(&mut self, text: &str) -> fmt::Result {
        writeln!(self.f, "{:indent$}{text}", "", indent = 2 * self.depth)
    }

    fn header(&mut self) -> fmt::Result {
        let program = self.speller.program;
        if let Some(count) = program.cores.and_then(|cores| cores.stated) {
            self.line(&format!("{} = {count}", Cores::COUNT))?;
        }
        let arguments = program.arguments.iter();
        let names: Vec<_> = arguments.map(|it| self.speller.names.vars[it.var].clone()).collect();
        for (name, argument) in names.iter().zip(&program.arguments) {
            self.line(&format!("arg {name} in {:?}", argument.range))?;
        }
        for (id, tensor) in &program.tensors {
            if matches!(tensor.storage, Storage::Symbol(_)) {
                self.declare(id)?;
            }
        }
        if let Some(workload) = &program.workload {
            let counts =
                workload.counts().map(|(word, count)| format!(" {word} {}", count.spelled(&names)));
            let (bytes, counts) = (workload.bytes.spelled(&names), String::from_iter(counts));
            self.line(&format!("workload bytes {bytes}{counts}"))?;
        }
        for (index, layer) in program.layers.iter().enumerate() {
            let mut text = format!("layer {}", self.speller.names.layers[index]);
            text.extend((layer.kind != LayerKind::Other).then(|| format!(" kind {}", layer.kind)));
            if !layer.macs.is_zero() {
                text += &format!(" macs {}", layer.macs.spelled(&names));
            }
            text.extend(layer.sources.iter().map(|source| format!(" from {}", quote(source))));
            self.line(&text)?;
        }
        writeln!(self.f)
    }

    fn declare(&mut self, id: TensorId) -> fmt::Result {
        let Tensor { dtype, shape, strides, storage, .. } = &self.speller.program.tensors[id];
        let names = &self.speller.names.tensors;
        let (kind, rest) = match storage {
            Storage::Symbol(Role::Input { below, .. }) => {
                let host = self.speller.program.host_of(id);
                let within = host.map(|host| format!(" within {}", names[host]));
                ("input", below.map(|n| format!(" below {n}")).into_iter().chain(within).collect())
            }
            Storage::Symbol(Role::State) => ("state", String::new()),
            Storage::Symbol(Role::Output { keeps_zeros }) => {
                ("output", if *keeps_zeros { " = 0" } else { "" }.into())
            }
            Storage::Symbol(Role::Zeroed) => ("var", String::new()),
            Storage::Symbol(Role::Constant(data)) => {
                let values = data
                    .clone()
                    .and_then(|data| tensim_isa::Tensor::new(*dtype, shape.to_vec(), data));
                ("const", values.as_ref().map(contents).unwrap_or_default())
            }
            Storage::Buffer { memory, address: Some(at) } => {
                ("buffer", format!(" in {memory} at {at}"))
            }
            Storage::Buffer { memory, address: None } => ("buffer", format!(" in {memory}")),
            Storage::View { of, offset: 0 } => ("view", format!(" of {}", names[*of])),
            Storage::View { of, offset } => ("view", format!(" of {} at {offset}", names[*of])),
            Storage::Reference { .. } => return Ok(()),
        };
        let strides =
            (*strides != row_major(shape)).then(|| format!(" strides ({})", list(strides)));
        let (name, shape, strides) = (&names[id], list(shape), strides.unwrap_or_default());
        self.line(&format!("{kind} {name}: {dtype}[{shape}]{strides}{rest}"))?;
        std::mem::take(&mut self.views[id]).into_iter().try_for_each(|view| self.declare(view))
    }

    fn block(&mut self, body: &[Stmt]) -> fmt::Result {
        let program = self.speller.program;
        let is_buffer = |id| program.is_buffer(id);
        for (index, stmt) in body.iter().enumerate() {
            // A kernel's layer is named ahead of its buffers and loops.
            if !matches!(body[..index].last(), Some(Stmt::Declare(_))) {
                let rest = &body[index..];
                let first = rest.iter().find(|stmt| !matches!(stmt, Stmt::Declare(_)));
                if let Some(op) = first.and_then(Stmt::first_operation) {
                    self.enter_layer(op.layer)?;
                }
            }
            match stmt {
                Stmt::Declare(id) if is_buffer(*id) => self.declare(*id)?,
                Stmt::Declare(_) => {}
                Stmt::For(repeat) => self.repeat(repeat)?,
                Stmt::If { cond, then, otherwise } => {
                    self.nested(&format!("if {} {{", self.speller.expr(cond)), then)?;
                    if !otherwise.is_empty() {
                        self.nested("} else {", otherwise)?;
                    }
                    self.line("}")?;
                }
                Stmt::Op(op) => self.line(&self.speller.operation(op))?,
                Stmt::Bind(bind) => self.bind(bind)?,
                Stmt::Barrier(Barrier { layer, .. }) => {
                    self.enter_layer(*layer)?;
                    self.line("barrier")?;
                }
            }
        }
        Ok(())
    }

    fn enter_layer(&mut self, layer: u32) -> fmt::Result {
        if std::mem::replace(&mut self.layer, layer) == layer {
            return Ok(());
        }
        self.line(&format!("layer {}", self.speller.names.layers[layer as usize]))
    }

    fn nested(&mut self, opening: &str, body: &[Stmt]) -> fmt::Result {
        self.line(opening)?;
        self.depth += 1;
        self.block(body)?;
        self.depth -= 1;
        Ok(())
    }

    fn repeat(&mut self, Loop { var, start, end, step, is_parallel, body }: &Loop) -> fmt::Result {
        let [start, end] = [start, end].map(|bound| self.speller.expr(bound));
        let step = if *step == 1 { String::new() } else { format!(" step {step}") };
        let wanted = &self.speller.program.vars[*var];
        let name = self.speller.names.enter(*var, wanted);
        let word = if *is_parallel { "parallel for" } else { "for" };
        let opening =
            format!("{word} {} in {start}..{end}{step} {{", self.speller.names.vars[*var]);
        self.nested(&opening, body)?;
        self.speller.names.leave(wanted, &name);
        self.line("}")
    }

    fn bind(&mut self, Bind { pairs, .. }: &Bind) -> fmt::Result {
        let is_new = pairs.iter().any(|pair| !self.bound[pair.0]);
        pairs.iter().for_each(|pair| self.bound[pair.0] = true);
        let references = list(pairs.iter().map(|pair| &self.speller.names.tensors[pair.0]));
        let tiles = list(pairs.iter().map(|pair| self.speller.tile(&pair.1)));
        self.line(&format!("{}{references} = {tiles}", if is_new { "ref " } else { "" }))
    }
}

/// A few numbers as a list; many, or any that has no exact text, as their bytes in hexadecimal.
fn contents(values: &tensim_isa::Tensor) -> String {
    let number = |bits| {
        let number = Number::from_bits(bits, values.dtype());
        (number.to_bits(values.dtype()) == Some(bits)).then_some(number)
    };
    if values.bits().len() <= LISTED
        && let Some(numbers) = values.bits().map(number).collect::<Option<Vec<_>>>()
    {
        return format!(" = [{}]", list(numbers));
    }
    let digits = values.data().iter().flat_map(|byte| [byte >> 4, byte & 15]);
    let digits: String =
        digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect();
    format!(" = \"{digits}\"")
}
