//! Named tensors and buffers: their declarations and their addresses.

use tensim_diag::Span;
use tensim_isa::program::{Buffer, Named, Role, Symbol};
use tensim_isa::{DType, Descriptor, MAX_RANK, Memory};

use super::{Assembler, operand};
use crate::errors::{Result, error, fail};
use crate::eval::Meaning;
use crate::syntax::{ExprId, ExprKind, Statement};
use crate::value::{Term, Value};

#[derive(Clone)]
pub enum Kind {
    /// A constant's bytes come later.
    Symbol(Role),
    Buffer,
}

/// What a directive declares, if anything.
pub fn kind(directive: &str) -> Option<Kind> {
    Some(Kind::Symbol(match directive {
        ".input" => Role::INPUT,
        ".output" => Role::Output { keeps_zeros: false },
        ".const" | ".absent" => Role::Constant(None),
        ".state" => Role::State,
        ".var" => Role::Zeroed,
        ".buffer" => return Some(Kind::Buffer),
        _ => return None,
    }))
}

#[derive(Clone)]
pub struct Declaration {
    pub item: usize,
    pub name: Span,
    kind: Kind,
    definition: usize,
    /// What it is in the program, once it has an address.
    pub placed: Option<Named>,
}

/// For each memory, the end of all that has been placed there.
type Ends = [u64; Memory::ALL.len()];

fn first_free(ends: &Ends, memory: Memory) -> u64 {
    ends[memory as usize].next_multiple_of(memory.alignment())
}

impl Assembler<'_> {
    /// A tensor is the program's own, so its name is global even inside a macro.
    pub(super) fn declare_tensor(&mut self, kind: Kind, name: Span, item: usize) -> Result<()> {
        let word = self.eval.source.name(self.eval.sources, name, item)?;
        let definition = self.eval.define(None, word, name, Meaning::Unplaced)?;
        self.tensors.push(Declaration { item, name, kind, definition, placed: None });
        Ok(())
    }

    pub(super) fn place_tensors(&mut self) {
        let (mut ends, mut guests) = (Ends::default(), Vec::new());
        for (index, declaration) in self.tensors.clone().into_iter().enumerate() {
            let placed = match &declaration.kind {
                Kind::Symbol(role) => self.symbol(&declaration, role, &ends),
                Kind::Buffer => self.buffer(&declaration, &ends),
            };
            let placed = self.eval.check(declaration.item, placed);
            let Some((_, place)) = placed.and_then(|named| self.program.find(named)) else {
                self.eval.redefine(declaration.definition, Meaning::Failed);
                continue;
            };
            self.tensors[index].placed = placed;
            if let Some(Named::Symbol(symbol)) = placed
                && self.program.symbols[symbol as usize].role.within().is_some()
            {
                guests.push((declaration.definition, symbol));
                continue;
            }
            let end = &mut ends[place.memory as usize];
            *end = place.span().end.max(place.address).max(*end);
            let address = Term { value: Value::Int(place.address.into()), anchor: placed };
            self.eval.redefine(declaration.definition, Meaning::Known(address));
        }
        // An input may come before the output that it lies within. Validation finds one without any.
        for (definition, index) in guests {
            let guest = &self.program.symbols[index as usize];
            let address = self.program.host_of(guest).unwrap_or(guest).address;
            self.program.symbols[index as usize].address = address;
            let term =
                Term { value: Value::Int(address.into()), anchor: Some(Named::Symbol(index)) };
            self.eval.redefine(definition, Meaning::Known(term));
        }
    }

    fn symbol(&mut self, declaration: &Declaration, role: &Role, ends: &Ends) -> Result<Named> {
        let &Declaration { item, name, .. } = declaration;
        let Statement { head, arguments } = self.eval.source.statement(item);
        let (dtype, shape) = self.tensor_type(arguments[0].value, item)?;
        let ([], [at, below, known_as, init, within]) =
            self.operands(*head, &arguments[1..], [], ["at", "below", "name", "init", "within"])?;
        if let Some(stray) = within.filter(|_| !role.is_input()) {
            return fail(self.eval.span(stray), "only an input takes `within`");
        }
        if let Some(at) = at.filter(|_| within.is_some()) {
            return fail(self.eval.span(at), "an input within an output has that one's address");
        }
        let within = within.map(|output| self.name(output, item).map(String::from)).transpose()?;
        if let Some(stray) = known_as.or(init).filter(|_| !role.is_output()) {
            let key = if known_as.is_some() { "name" } else { "init" };
            return fail(self.eval.span(stray), format!("only an output takes `{key}`"));
        }
        let role = match (role, below, init) {
            (Role::Input { .. }, ..) => Role::Input { below: self.optional(below, item)?, within },
            (_, Some(below), _) => {
                return fail(self.eval.span(below), "only an input takes `below`");
            }
            (_, _, Some(init)) if self.unsigned(init, item)? != 0 => {
                return fail(self.eval.span(init), "an output can only start at 0");
            }
            (_, _, Some(_)) => Role::Output { keeps_zeros: true },
            (role, None, None) => role.clone(),
        };
        let address = self.optional(at, item)?.unwrap_or(first_free(ends, Memory::Dram));
        let symbol =
            Symbol { name: self.known_as(declaration, known_as)?, role, dtype, shape, address };
        symbol.validate().or_else(|cause| fail(name, cause))?;
        self.program.symbols.push(symbol);
        Ok(Named::Symbol(self.program.symbols.len() as u32 - 1))
    }

    fn buffer(&mut self, declaration: &Declaration, ends: &Ends) -> Result<Named> {
        let &Declaration { item, name, .. } = declaration;
        let Statement { head, arguments } = self.eval.source.statement(item);
        let (dtype, shape) = self.tensor_type(arguments[0].value, item)?;
        let ([memory], [at, strides, known_as]) =
            self.operands(*head, &arguments[1..], ["memory"], ["at", "strides", "name"])?;
        let memory = self.eval.memory(memory, item)?;
        let address = self.optional(at, item)?.unwrap_or(first_free(ends, memory));
        let strides =
            strides.map(|it| self.eval.eval_as(it, item, operand::strides)).transpose()?;
        if shape.len().max(strides.as_ref().map_or(0, Vec::len)) > MAX_RANK {
            return fail(name, format!("a buffer has at most {MAX_RANK} dimensions"));
        }
        let mut place = Descriptor::dense(memory, address, dtype, &shape);
        place.strides = strides.map_or(place.strides, |strides| strides.into_iter().collect());
        let buffer = Buffer { name: self.known_as(declaration, known_as)?, place };
        buffer.validate().or_else(|cause| fail(name, cause))?;
        self.program.buffers.push(buffer);
        Ok(Named::Buffer(self.program.buffers.len() as u32 - 1))
    }

    /// The name that users see: the one `given`, or else the one that is declared.
    fn known_as(&self, declaration: &Declaration, given: Option<ExprId>) -> Result<String> {
        let source = self.eval.source;
        let span = given.map_or(Ok(declaration.name), |given| source.name_span(given))?;
        Ok(source.name(self.eval.sources, span, declaration.item)?.into_owned())
    }

    fn tensor_type(&mut self, expr: ExprId, item: usize) -> Result<(DType, Vec<u64>)> {
        let ExprKind::Index(dtype, sizes) = &self.eval.source.exprs[expr].kind else {
            return fail(self.eval.span(expr), "expected a type and sizes, as in `f16[4, 8]`");
        };
        let dtype = self.dtype(self.eval.span(*dtype), item)?;
        Ok((dtype, sizes.iter().map(|&size| self.unsigned(size, item)).collect::<Result<_>>()?))
    }

    pub(super) fn dtype(&mut self, span: Span, item: usize) -> Result<DType> {
        let word = self.eval.keyword(self.eval.text(span), item)?;
        DType::parse(word).ok_or_else(|| {
            let unknown = error(span, format!("unknown type `{word}`"));
            unknown.suggest(word, DType::ALL.map(DType::name)).into()
        })
    }
}
