//! Named tensors in DRAM: their declarations, their addresses and the bytes of constants.

use std::fs::File;
use std::io::Read;
use std::mem;
use std::path::PathBuf;

use tensim_diag::Span;
use tensim_isa::instr::immediate_bits;
use tensim_isa::program::{Role, Symbol};
use tensim_isa::{DType, num};

use super::{Assembler, operand};
use crate::errors::{Failure, Result, error, fail};
use crate::eval::Meaning;
use crate::syntax::{Argument, ExprId, ExprKind, Key, Statement};
use crate::value::Value;

/// A tensor that is given no address starts at a multiple of this.
const ALIGNMENT: u64 = 64;

/// The role of the tensor that a directive declares. A constant's bytes come later.
pub fn role(directive: &str) -> Option<Role> {
    match directive {
        ".input" => Some(Role::Input { below: None }),
        ".output" => Some(Role::Output),
        ".const" | ".absent" => Some(Role::Constant(None)),
        ".var" => Some(Role::Zeroed),
        _ => None,
    }
}

#[derive(Default)]
pub struct Tensors {
    /// In the order of their items, and when all is well, of the program's symbols.
    declarations: Vec<Declaration>,
    open: Open,
    /// What `.incbin` has read.
    pub files: Vec<PathBuf>,
}

#[derive(Clone)]
struct Declaration {
    item: usize,
    name: Span,
    role: Role,
    definition: usize,
    /// Its index among the program's symbols, once it is placed.
    symbol: Option<usize>,
}

/// Where data directives go.
#[derive(Default)]
enum Open {
    #[default]
    Nowhere,
    Constant(Filling),
    /// An error has made it unknown, so data is dropped until the next declaration.
    Unknown,
}

/// A constant, and its bytes so far.
struct Filling {
    declaration: usize,
    symbol: usize,
    bytes: Vec<u8>,
}

impl Tensors {
    /// The item and the name that declare a symbol of a program without errors.
    pub fn declaration(&self, symbol: usize) -> (usize, Span) {
        (self.declarations[symbol].item, self.declarations[symbol].name)
    }

    pub fn lose_track(&mut self) {
        self.open = Open::Unknown;
    }
}

impl<'a> Assembler<'a> {
    /// A tensor is the program's own, so its name is global even inside a macro.
    pub(super) fn declare_tensor(&mut self, role: Role, name: Span, item: usize) -> Result<()> {
        let word = self.eval.source.name(self.eval.sources, name, item)?;
        let definition = self.eval.define(None, word, name, Meaning::Unplaced)?;
        self.tensors.declarations.push(Declaration { item, name, role, definition, symbol: None });
        Ok(())
    }

    pub(super) fn place_tensors(&mut self) {
        let mut end: u64 = 0;
        for (index, declaration) in self.tensors.declarations.clone().into_iter().enumerate() {
            let symbol = self.symbol(&declaration, end.next_multiple_of(ALIGNMENT));
            let Some(symbol) = self.eval.check(declaration.item, symbol) else {
                self.eval.redefine(declaration.definition, Meaning::Failed);
                continue;
            };
            end = end.max(symbol.address + symbol.bytes());
            let address = Meaning::Known(Value::Int(symbol.address.into()));
            self.eval.redefine(declaration.definition, address);
            self.tensors.declarations[index].symbol = Some(self.program.symbols.len());
            self.program.symbols.push(symbol);
        }
    }

    fn declaring(&self, item: usize) -> &'a Statement {
        self.eval.source.line(item).statement.as_ref().expect("a directive declared it")
    }

    fn symbol(&mut self, declaration: &Declaration, free: u64) -> Result<Symbol> {
        let &Declaration { item, name, .. } = declaration;
        let Statement { head, arguments } = self.declaring(item);
        let (dtype, shape) = self.tensor_type(arguments[0].value, item)?;
        let ([], [at, below, known_as]) =
            self.operands(*head, &arguments[1..], [], ["at", "below", "name"])?;
        let role = match (&declaration.role, below) {
            (Role::Input { .. }, _) => Role::Input { below: self.optional(below, item)? },
            (_, Some(below)) => return fail(self.eval.span(below), "only an input takes `below`"),
            (role, None) => role.clone(),
        };
        let address = self.optional(at, item)?.unwrap_or(free);
        let word = match (&role, known_as) {
            (Role::Output, Some(known_as)) => self.name(known_as, item)?,
            (_, Some(known_as)) => {
                return fail(self.eval.span(known_as), "only an output takes `name`");
            }
            (_, None) => self.eval.source.name(self.eval.sources, name, item)?,
        };
        let symbol = Symbol { name: word.into(), role, dtype, shape, address };
        symbol.validate().or_else(|cause| fail(name, cause))?;
        Ok(symbol)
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

    /// Meets a tensor's declaration again, to learn where the data that follows belongs.
    pub(super) fn enter_tensor(&mut self, item: usize) {
        self.close_constant();
        let declarations = &self.tensors.declarations;
        let found = declarations.binary_search_by_key(&item, |each| each.item).ok();
        self.tensors.open = match found.map(|index| (index, declarations[index].symbol)) {
            _ if self.eval.text(self.declaring(item).head) != ".const" => Open::Nowhere,
            Some((declaration, Some(symbol))) => {
                Open::Constant(Filling { declaration, symbol, bytes: Vec::new() })
            }
            _ => Open::Unknown,
        };
    }

    pub(super) fn close_constant(&mut self) {
        if let Open::Constant(filling) = mem::take(&mut self.tensors.open) {
            let Declaration { item, name, .. } = self.tensors.declarations[filling.declaration];
            let symbol = &mut self.program.symbols[filling.symbol];
            symbol.role = Role::Constant(Some(filling.bytes.into()));
            let checked = symbol.validate().map_err(|cause| {
                error(name, cause).help("follow `.const` with `.data`, `.hex` or `.incbin`").into()
            });
            self.eval.check(item, checked);
        }
    }

    /// `.data`, `.hex` and `.incbin`.
    pub(super) fn data(&mut self, statement: &Statement, item: usize) -> Result<()> {
        let word = self.eval.text(statement.head);
        let mut filling = match mem::replace(&mut self.tensors.open, Open::Unknown) {
            Open::Constant(filling) => filling,
            Open::Nowhere => return fail(statement.head, format!("`{word}` follows no `.const`")),
            Open::Unknown => return Err(Failure::Reported),
        };
        match word {
            ".data" => self.elements(statement, item, &mut filling)?,
            ".hex" => self.hex(statement, item, &mut filling.bytes)?,
            _ => self.incbin(statement, item, &mut filling)?,
        }
        let symbol = &self.program.symbols[filling.symbol];
        let (name, size) = (&symbol.name, symbol.bytes());
        if filling.bytes.len() as u64 > size {
            return fail(statement.head, format!("this is more than the {size} bytes of `{name}`"));
        }
        self.tensors.open = Open::Constant(filling);
        Ok(())
    }

    fn elements(&mut self, statement: &Statement, item: usize, into: &mut Filling) -> Result<()> {
        let dtype = self.program.symbols[into.symbol].dtype;
        for &Argument { key, value } in &statement.arguments {
            if let Key::Named(name) | Key::Declared(name) = key {
                return fail(name, "`.data` takes only numbers");
            }
            let element = |value: &Value| immediate_bits(operand::number(value)?, dtype);
            num::push(&mut into.bytes, self.eval.eval_as(value, item, element)?, dtype);
        }
        Ok(())
    }

    fn hex(&self, statement: &Statement, item: usize, bytes: &mut Vec<u8>) -> Result<()> {
        let ([digits], []) = self.operands(statement.head, &statement.arguments, ["digits"], [])?;
        let (text, start) = (self.name(digits, item)?, bytes.len());
        bytes.resize(start + text.len() / 2, 0);
        const_hex::decode_to_slice(text.as_bytes(), &mut bytes[start..]).or_else(|cause| {
            fail(self.eval.span(digits), format!("expected pairs of hexadecimal digits: {cause}"))
        })
    }

    /// Reads no further than it takes to tell that the file is longer than the constant.
    fn incbin(&mut self, statement: &Statement, item: usize, into: &mut Filling) -> Result<()> {
        let path = self.eval.source.path(self.eval.sources, statement, item)?;
        let most = self.program.symbols[into.symbol].bytes() + 1;
        let read = File::open(&path).and_then(|file| file.take(most).read_to_end(&mut into.bytes));
        read.or_else(|why| fail(statement.head, format!("cannot read {}: {why}", path.display())))?;
        self.tensors.files.push(path);
        Ok(())
    }
}
