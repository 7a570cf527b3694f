//! Declarations of tensors, arguments, references, layers and the workload.

use tensim_diag::Span;
use tensim_isa::instr::immediate_bits;
use tensim_isa::program::{LayerKind, Role, Task, Workload};
use tensim_isa::{DType, Descriptor, Dims, Formula, MAX_RANK, Memory, Number, num, row_major};

use super::ast::{Attribute, Declaration, Name, Node, NodeId, Type};
use super::lower::{Lowering, Meaning};
use crate::front::failure::{Result, error, fail};
use crate::tensor::{Stmt, Storage, Tensor, TensorId, Tile, Var};

const KINDS: [&str; 7] = ["input", "output", "state", "const", "var", "buffer", "view"];

/// Where a tensor lies, and its strides if they are given.
type Placement = (Storage, Option<NodeId>);

fn unknown<T>(name: &Name<'_>, what: &str, known: &[&str]) -> Result<T> {
    let error = error(name.span, format!("`{}` is not {what}", name.text));
    let error = error.suggest(&name.text, known.iter().copied());
    match error.help.is_empty() && !known.is_empty() {
        true => Err(error.help(format!("expected one of {}", known.join(", "))).into()),
        false => Err(error.into()),
    }
}

/// The value that follows each of `words`, none of which may come twice.
pub fn choose<const N: usize>(
    attributes: &[Attribute<'_>],
    words: [&str; N],
    owner: &str,
) -> Result<[Option<NodeId>; N]> {
    let mut values = [None; N];
    for (name, value) in attributes {
        let Some(index) = words.iter().position(|word| *word == name.text) else {
            return unknown(name, &format!("an attribute of {owner}"), &words);
        };
        if values[index].replace(*value).is_some() {
            return fail(name.span, format!("`{}` is given twice", name.text));
        }
    }
    Ok(values)
}

fn dtype(name: &Name<'_>) -> Result<DType> {
    DType::parse(&name.text)
        .map_or_else(|| unknown(name, "a type", &DType::ALL.map(DType::name)), Ok)
}

impl<'a> Lowering<'a> {
    pub fn declare(&mut self, line: &'a Declaration<'a>, body: &mut Vec<Stmt>) -> Result<TensorId> {
        let Declaration { kind, name, ty, attributes, value } = line;
        if !KINDS.contains(&&*kind.text) {
            return unknown(kind, "a kind of tensor", &KINDS);
        } else if let Some(value) = value.filter(|_| kind.text != "const")
            && !(kind.text == "output" && matches!(self.constant(value), Ok(0)))
        {
            let message = "only a `const` is given values, and an `output` may say `= 0`";
            return fail(self.span(value), message);
        }
        let (dtype, shape) = self.ty(ty)?;
        let (storage, strides) = match &*kind.text {
            "buffer" => self.buffer(name, attributes)?,
            "view" => self.view(name, attributes)?,
            _ => (Storage::Symbol(self.role(line, dtype, &shape)?), None),
        };
        let strides = strides.map_or(Ok(row_major(&shape)), |given| self.strides(given, &shape))?;
        let is_buffer = matches!(storage, Storage::Buffer { .. });
        let id =
            self.add(name, Tensor { name: name.text.to_string(), dtype, shape, strides, storage });
        body.extend(is_buffer.then_some(Stmt::Declare(id)));
        Ok(id)
    }

    pub fn run_time_argument(
        &mut self,
        word: &Name<'_>,
        name: &Name<'_>,
        [start, end]: [NodeId; 2],
    ) -> Result<Var> {
        if word.text != "arg" {
            return fail(word.span, "expected `arg` or `for` before a name and its range");
        }
        self.at_top(word.span, "arg")?;
        let range = self.constant(start)?..self.constant(end)?;
        if range.is_empty() {
            return fail(
                name.span,
                format!("`{}` can have no value: {range:?} is empty", name.text),
            );
        }
        Ok(self.program.argument(&*name.text, range))
    }

    /// A reference that can stand for `tile`.
    pub fn reference(&mut self, name: &Name<'_>, tile: &Tile, node: NodeId) -> Result<TensorId> {
        let shape = tile.dims.iter().map(|dim| u64::try_from(dim.len.constant()?).ok());
        let Some(shape) = shape.collect() else {
            let message = "a reference needs a tile of constant lengths, none negative";
            return fail(self.span(node), message);
        };
        let (dtype, strides) =
            (self.program.tensors[tile.tensor].dtype, self.program.strides(tile));
        let storage = Storage::Reference { memory: self.program.memory(tile.tensor) };
        Ok(self.add(name, Tensor { name: name.text.to_string(), dtype, shape, strides, storage }))
    }

    /// Checks a procedure's argument against its parameter.
    pub fn has_type(&mut self, reference: TensorId, ty: &Type<'_>, argument: NodeId) -> Result<()> {
        let (dtype, shape) = self.ty(ty)?;
        let given = &self.program.tensors[reference];
        if (dtype, &shape) == (given.dtype, &given.shape) {
            return Ok(());
        }
        let found = format!("{}{:?}", given.dtype, given.shape);
        let message = format!("`{}` must be {dtype}{shape:?}, not {found}", given.name);
        Err(error(self.span(argument), message).label(ty.dtype.span, "its type").into())
    }

    fn add(&mut self, name: &Name<'_>, tensor: Tensor) -> TensorId {
        let id = self.program.tensors.push(tensor);
        self.program.spans[id] = Some(name.span);
        id
    }

    fn ty(&mut self, ty: &Type<'_>) -> Result<(DType, Dims<u64>)> {
        if let Some(&extra) = ty.shape.get(MAX_RANK) {
            return fail(self.span(extra), format!("a tensor has at most {MAX_RANK} dimensions"));
        }
        let dtype = dtype(&ty.dtype)?;
        let shape: Dims<_> =
            ty.shape.iter().map(|&len| self.at_least(0, len)).collect::<Result<_>>()?;
        match Descriptor::dense(Memory::Dram, 0, dtype, &shape).is_addressable() {
            true => Ok((dtype, shape)),
            false => fail(ty.dtype.span, "this tensor takes 2^62 bytes or more"),
        }
    }

    fn strides(&mut self, given: NodeId, shape: &[u64]) -> Result<Dims<i64>> {
        let (items, rank) = (self.items(given), shape.len());
        if items.len() != rank {
            let message = format!("{rank} dimensions need as many strides, not {}", items.len());
            return fail(self.span(given), message);
        }
        items.into_iter().map(|stride| self.constant(stride)).collect()
    }

    fn buffer(&mut self, name: &Name<'_>, given: &[Attribute<'_>]) -> Result<Placement> {
        let [memory, at, strides] = choose(given, ["in", "at", "strides"], "a buffer")?;
        let Some(memory) = memory else {
            return fail(name.span, "a buffer needs a memory, as in `in nbin`");
        };
        let word = self.name(memory)?;
        let Some(memory) = Memory::from_name(&word.text) else {
            return unknown(word, "a memory", &Memory::ALL.map(Memory::name));
        };
        let address = at.map(|at| self.at_least(0, at)).transpose()?;
        Ok((Storage::Buffer { memory, address }, strides))
    }

    fn view(&mut self, name: &Name<'_>, given: &[Attribute<'_>]) -> Result<Placement> {
        let [of, at, strides] = choose(given, ["of", "at", "strides"], "a view")?;
        let Some(of) = of else { return fail(name.span, "a view needs a tensor, as in `of x`") };
        let viewed = self.tensor(self.name(of)?)?;
        let storage = &self.program.tensors[viewed].storage;
        if matches!(storage, Storage::View { .. } | Storage::Reference { .. }) {
            return fail(self.span(of), "a view cannot be of a reference or of another view");
        }
        let offset = at.map_or(Ok(0), |at| self.constant(at))?;
        Ok((Storage::View { of: viewed, offset }, strides))
    }

    fn role(&mut self, line: &Declaration<'_>, dtype: DType, shape: &[u64]) -> Result<Role> {
        let Declaration { kind, attributes, value, .. } = line;
        self.at_top(kind.span, &kind.text)?;
        if kind.text == "input" {
            let [below, within] = choose(attributes, ["below", "within"], "an input")?;
            let below = below.map(|below| self.at_least(1, below)).transpose()?;
            // The output may be declared later, so the verifier looks for it.
            let within = within.map(|output| self.name(output)).transpose()?;
            return Ok(Role::Input { below, within: within.map(|it| it.text.to_string()) });
        }
        choose(attributes, [], &format!("`{}`", kind.text))?;
        Ok(match (&*kind.text, value) {
            ("output", _) => Role::Output { keeps_zeros: value.is_some() },
            ("state", _) => Role::State,
            ("var", _) => Role::Zeroed,
            (_, None) => Role::Constant(None),
            (_, Some(value)) => Role::Constant(Some(self.contents(*value, dtype, shape)?.into())),
        })
    }

    /// A flat list of numbers, or their bytes in hexadecimal.
    fn contents(&mut self, value: NodeId, dtype: DType, shape: &[u64]) -> Result<Vec<u8>> {
        let (span, size) = (self.span(value), dtype.bytes_for(1) as usize);
        let mut data = Vec::new();
        if let Node::Name(digits) = &self.tree.nodes[value].0 {
            for pair in digits.text.as_bytes().chunks(2) {
                let digit = |at: usize| char::from(*pair.get(at)?).to_digit(16);
                let Some((high, low)) = digit(0).zip(digit(1)) else {
                    let message = "expected `[numbers]`, or pairs of hexadecimal digits in quotes";
                    return fail(span, message);
                };
                data.push((high << 4 | low) as u8);
            }
        } else {
            for item in self.items(value) {
                let number = match self.scalar(item)? {
                    Meaning::Float(value) => Number::Float(value),
                    _ => Number::Int(self.constant(item)?),
                };
                let bits =
                    immediate_bits(number, dtype).or_else(|why| fail(self.span(item), why))?;
                num::push(&mut data, bits, dtype);
            }
            if dtype.is_packed() && data.len() as u64 == shape.iter().product::<u64>() {
                return Ok(num::packed(dtype, data));
            }
        }
        let (wanted, given) = (shape.iter().product::<u64>(), data.len() as f64 / size as f64);
        if data.len() as u64 != dtype.bytes_for(wanted) {
            return fail(span, format!("the constant has {wanted} elements, and is given {given}"));
        } else if dtype == DType::Bool && data.iter().any(|&byte| byte > 1) {
            return fail(span, "a bool is 0 or 1");
        }
        Ok(data)
    }

    /// A number of MACs or bytes, which may depend on the arguments.
    fn count(&mut self, node: NodeId) -> Result<Formula> {
        let (expr, span) = (self.int(node)?, self.span(node));
        if expr.constant().is_some() {
            return self.at_least(0, node).map(Formula::from);
        }
        let Some(formula) = self.program.formula(&expr) else {
            return fail(span, "a count is made of numbers, arguments, `+ - * /`, `min` and `max`");
        };
        formula.validate(self.program.arguments.len()).or_else(|cause| fail(span, cause))?;
        Ok(formula)
    }

    pub fn describe_layer(&mut self, attributes: &[Attribute<'_>]) -> Result<()> {
        let layer = self.layer as usize;
        for (word, value) in attributes {
            match &*word.text {
                "macs" => self.program.layers[layer].macs = self.count(*value)?,
                "kind" => {
                    let kind = self.name(*value)?;
                    let Some(kind) = LayerKind::from_name(&kind.text) else {
                        return unknown(
                            kind,
                            "a kind of layer",
                            &LayerKind::ALL.map(LayerKind::name),
                        );
                    };
                    self.program.layers[layer].kind = kind;
                }
                "from" => {
                    let source = self.name(*value)?.text.to_string();
                    self.program.layers[layer].sources.push(source);
                }
                _ => return unknown(word, "an attribute of a layer", &["macs", "kind", "from"]),
            }
        }
        Ok(())
    }

    pub fn workload(&mut self, attributes: &[Attribute<'_>], span: Span) -> Result<()> {
        self.at_top(span, "workload")?;
        let mut workload = Workload::default();
        for (word, value) in attributes {
            match (&*word.text, self.count(*value)?) {
                ("bytes", bytes) => workload.bytes = bytes,
                (text, count) => match Task::parse(text) {
                    Some(task) => workload.tasks.push((task, count)),
                    None => workload.macs.push((dtype(word)?, count)),
                },
            }
        }
        match self.program.workload.replace(workload) {
            Some(_) => fail(span, "the workload is given twice"),
            None => Ok(()),
        }
    }
}
