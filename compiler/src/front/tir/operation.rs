//! Operations, matched to the instruction table.

use tensim_diag::Span;
use tensim_isa::instr::{Argument, Field, FieldKind, Int, Param, Reg, Row, Source, TReg, Value};
use tensim_isa::{Instr, Number};

use super::ast::{Name, NodeId};
use super::lower::{Lowering, Meaning};
use crate::front::failure::{Result, error, fail};
use crate::tensor::{Expr, Operation, Tile};

/// What an operation's descriptors and registers stand for.
#[derive(Default)]
struct Operands {
    tiles: Vec<Tile>,
    scalars: Vec<Expr>,
}

impl Operands {
    fn register(&mut self, expr: Expr) -> Reg {
        self.scalars.push(expr);
        Reg(self.scalars.len() as u8 - 1)
    }
}

impl<'a> Lowering<'a> {
    pub fn operation(
        &mut self,
        mnemonic: &Name<'_>,
        arguments: &'a [(Option<Name<'a>>, NodeId)],
        span: Span,
    ) -> Result<Operation> {
        let row = Row::by_mnemonic(&mnemonic.text, mnemonic.span)?;
        if row.unit.is_none() {
            let message = format!("`{}` is an instruction of the scalar core", row.mnemonic);
            let help = "here, write `for`, `if` and expressions; those on tiles mostly end in `v`";
            return Err(error(mnemonic.span, message).help(help).into());
        }
        let arguments = arguments.iter().map(|(name, value)| Argument {
            name: name.as_ref().map(|name| &*name.text),
            value: *value,
            span: name.as_ref().map_or(self.span(*value), |name| name.span),
        });
        let bound = row.bind(arguments.collect::<Vec<_>>(), span)?;
        let (mut operands, mut given) = (Operands::default(), vec![]);
        for (param, node) in row.operands.iter().zip(bound) {
            given.extend(match node {
                Some(node) => Some(self.operand(param, node, &mut operands)?),
                None => (param.default)(),
            });
        }
        let Operands { tiles, scalars } = operands;
        let fields = self.suffixes(row, mnemonic, &tiles)?.into_iter().chain(given).collect();
        let instr = Instr::from_fields(row, fields).expect("each field has its parameter's kind");
        Ok(Operation { instr, tiles, scalars, layer: self.layer, span: Some(span) })
    }

    /// The suffixes that assembly requires describe the first tiles, so here they may be left out.
    fn suffixes(&self, row: &Row, mnemonic: &Name<'_>, tiles: &[Tile]) -> Result<Vec<Field>> {
        let written = &mnemonic.text[row.mnemonic.len()..];
        let required = row.suffixes.iter().filter(|param| !param.is_optional());
        let implied = required.zip(tiles).map(|(param, tile)| match param.kind {
            FieldKind::Memory => format!(".{}", self.program.memory(tile.tensor)),
            _ => format!(".{}", self.program.tensors[tile.tensor].dtype),
        });
        let completed = format!("{}{}{written}", row.mnemonic, implied.collect::<String>());
        let [written, completed] =
            [&*mnemonic.text, &completed].map(|text| Row::parse_mnemonic(text, mnemonic.span));
        Ok(written.or(completed)?.1)
    }

    fn operand(&mut self, param: &Param, node: NodeId, to: &mut Operands) -> Result<Field> {
        Ok(match param.kind {
            FieldKind::Tensor => self.descriptor(node, to)?.into(),
            FieldKind::Value => self.value(node, to)?.into(),
            FieldKind::Source => self.source(node, to)?.into(),
            FieldKind::MaybeSource => Some(self.source(node, to)?).into(),
            FieldKind::Pair => self.ints::<2>(param, node, to)?.into(),
            FieldKind::Sides => self.ints::<4>(param, node, to)?.into(),
            _ => self.ints::<1>(param, node, to)?[0].into(),
        })
    }

    fn descriptor(&mut self, node: NodeId, to: &mut Operands) -> Result<TReg> {
        to.tiles.push(self.tile(node)?);
        Ok(TReg(to.tiles.len() as u8 - 1))
    }

    fn source(&mut self, node: NodeId, to: &mut Operands) -> Result<Source> {
        match self.is_tile(node) {
            true => self.descriptor(node, to).map(Source::Tensor),
            false => self.value(node, to).map(Source::Scalar),
        }
    }

    fn value(&mut self, node: NodeId, to: &mut Operands) -> Result<Value> {
        if let Meaning::Float(value) = self.scalar(node)? {
            return Ok(Value::Imm(Number::Float(value)));
        }
        let expr = self.int(node)?;
        Ok(match expr.constant() {
            Some(value) => Value::Imm(Number::Int(value)),
            None => Value::Reg(to.register(expr)),
        })
    }

    /// `N` numbers, or one for all of them.
    fn ints<const N: usize>(
        &mut self,
        param: &Param,
        node: NodeId,
        to: &mut Operands,
    ) -> Result<[Int; N]> {
        let items = self.items(node);
        if ![1, N].contains(&items.len()) {
            let (name, given) = (param.name, items.len());
            return fail(self.span(node), format!("`{name}` takes {N} numbers, not {given}"));
        }
        let mut ints = [Int::constant(0); N];
        for (int, &item) in ints.iter_mut().zip(items.iter().cycle()) {
            let expr = self.int(item)?;
            *int = match expr.constant() {
                Some(value) => Int::constant(value),
                None => Int { reg: Some(to.register(expr)), offset: 0 },
            };
        }
        Ok(ints)
    }
}
