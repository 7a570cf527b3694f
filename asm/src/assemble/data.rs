//! The bytes of constants: `.data`, `.hex` and `.incbin`.

use std::fs::File;
use std::io::Read;
use std::mem;
use std::path::PathBuf;

use tensim_isa::instr::immediate_bits;
use tensim_isa::num;
use tensim_isa::program::{Named, Role};

use super::{Assembler, Declaration, operand};
use crate::errors::{Failure, Result, error, fail};
use crate::syntax::{Argument, Key, Statement};
use crate::value::Value;

#[derive(Default)]
pub struct Data {
    open: Open,
    /// What `.incbin` has read.
    pub files: Vec<PathBuf>,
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
    /// The bits of the last byte that packed elements have left free.
    spare: u64,
}

impl Data {
    pub fn lose_track(&mut self) {
        self.open = Open::Unknown;
    }
}

impl Assembler<'_> {
    /// Meets a tensor's declaration again, to learn where the data that follows belongs.
    pub(super) fn enter_tensor(&mut self, item: usize) {
        self.close_constant();
        let declarations = &self.tensors;
        let found = declarations.binary_search_by_key(&item, |each| each.item).ok();
        self.data.open = match found.map(|index| (index, declarations[index].placed)) {
            _ if self.eval.text(self.eval.source.statement(item).head) != ".const" => Open::Nowhere,
            Some((declaration, Some(Named::Symbol(symbol)))) => Open::Constant(Filling {
                declaration,
                symbol: symbol as usize,
                bytes: Vec::new(),
                spare: 0,
            }),
            _ => Open::Unknown,
        };
    }

    pub(super) fn close_constant(&mut self) {
        if let Open::Constant(filling) = mem::take(&mut self.data.open) {
            let Declaration { item, name, .. } = self.tensors[filling.declaration];
            let symbol = &mut self.program.symbols[filling.symbol];
            let bits = symbol
                .shape
                .iter()
                .fold(symbol.dtype.bits().into(), |all: u64, &len| all.saturating_mul(len));
            let is_short = 8 * filling.bytes.len() as u64 - filling.spare < bits;
            symbol.role = Role::Constant(Some(filling.bytes.into()));
            let whole = || {
                if is_short {
                    Err(format!("the last elements of `{}` are missing", symbol.name))
                } else {
                    Ok(())
                }
            };
            let checked = symbol.validate().and_then(|()| whole()).map_err(|cause| {
                error(name, cause).help("follow `.const` with `.data`, `.hex` or `.incbin`").into()
            });
            self.eval.check(item, checked);
        }
    }

    /// `.data`, `.hex` and `.incbin`.
    pub(super) fn data(&mut self, statement: &Statement, item: usize) -> Result<()> {
        let word = self.eval.text(statement.head);
        let mut filling = match mem::replace(&mut self.data.open, Open::Unknown) {
            Open::Constant(filling) => filling,
            Open::Nowhere => return fail(statement.head, format!("`{word}` follows no `.const`")),
            Open::Unknown => return Err(Failure::Reported),
        };
        if word != ".data" && filling.spare > 0 {
            return fail(
                statement.head,
                format!("`{word}` gives bytes, but the elements before it end within one"),
            );
        }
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
        self.data.open = Open::Constant(filling);
        Ok(())
    }

    fn elements(&mut self, statement: &Statement, item: usize, into: &mut Filling) -> Result<()> {
        let dtype = self.program.symbols[into.symbol].dtype;
        for &Argument { key, value } in &statement.arguments {
            if let Key::Named(name) | Key::Declared(name) = key {
                return fail(name, "`.data` takes only numbers");
            }
            let element = |value: &Value| immediate_bits(operand::number(value)?, dtype);
            let (bits, width) = (self.eval.eval_as(value, item, element)?, u64::from(dtype.bits()));
            if !dtype.is_packed() {
                num::push(&mut into.bytes, bits, dtype);
                continue;
            }
            let first = 8 * into.bytes.len() as u64 - into.spare;
            if !first.is_multiple_of(width)
                || first / width >= self.program.symbols[into.symbol].shape.iter().product()
            {
                return fail(self.eval.span(value), "the constant has no element here");
            }
            into.bytes.resize((first + width).div_ceil(8) as usize, 0);
            into.spare = 8 * into.bytes.len() as u64 - first - width;
            num::set_element(&mut into.bytes, first / width, dtype, bits);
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
        self.data.files.push(path);
        Ok(())
    }
}
