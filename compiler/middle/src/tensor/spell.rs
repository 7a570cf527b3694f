//! Expressions, tiles and operations as `.tir` text.

use tensim_isa::BinaryOp;
use tensim_isa::instr::{FieldKind, Int, Reg, Spelling, TReg};

use super::names::Names;
use super::{Atom, Dim, Expr, Operation, Program, Tile};
use crate::array::list;

pub(super) struct Speller<'a> {
    pub program: &'a Program,
    pub names: Names,
}

impl Speller<'_> {
    pub fn expr(&self, expr: &Expr) -> String {
        self.sum(expr, vec![])
    }

    /// `expr`, plus multiples of some names.
    fn sum(&self, expr: &Expr, more: Vec<(String, i64)>) -> String {
        if let ([(atom, 1)], 0, []) = (expr.terms(), expr.offset(), &more[..]) {
            return self.atom(atom, false);
        }
        let terms = expr.terms().iter().map(|(atom, factor)| (self.atom(atom, true), *factor));
        let mut terms: Vec<_> = terms.chain(more).collect();
        if expr.offset() != 0 || terms.is_empty() {
            terms.push((String::new(), expr.offset()));
        }
        terms.sort_by_key(|term| term.1 < 0);
        let mut text = String::new();
        for (name, factor) in terms {
            text += match (text.is_empty(), factor < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            text += &match (name.is_empty(), factor.unsigned_abs()) {
                (true, constant) => constant.to_string(),
                (false, 1) => name,
                (false, factor) => format!("{factor} * {name}"),
            };
        }
        text
    }

    /// With `inside`, as an operand of some operator.
    fn atom(&self, atom: &Atom, inside: bool) -> String {
        let (sign, operands) = match atom {
            Atom::Var(var) => return self.names.vars[*var].clone(),
            Atom::Compare(op, operands) => (op.name(), operands),
            Atom::Binary(op, operands) => match operator(*op) {
                Some(sign) => (sign, operands),
                None => return format!("{op}({})", list(operands.iter().map(|it| self.expr(it)))),
            },
        };
        let operand = |expr: &Expr| match (expr.terms(), expr.offset()) {
            ([(atom, 1)], 0) => self.atom(atom, true),
            ([], _) => self.expr(expr),
            _ if matches!(atom, Atom::Compare(..)) => self.expr(expr),
            _ => format!("({})", self.expr(expr)),
        };
        let text = format!("{} {sign} {}", operand(&operands[0]), operand(&operands[1]));
        if inside { format!("({text})") } else { text }
    }

    pub fn tile(&self, tile: &Tile) -> String {
        let name = &self.names.tensors[tile.tensor];
        let along: Option<Vec<_>> = tile.dims.iter().map(|dim| Some(dim.along?.0)).collect();
        let is_slice = along.is_some_and(|along| along.is_sorted_by(|a, b| a < b));
        let dims = 0..tile.start.len();
        if *tile == self.program.whole(tile.tensor) {
            name.clone()
        } else if is_slice {
            format!("{name}[{}]", list(dims.map(|dim| self.slice(tile, dim))))
        } else {
            let axes = || self.names.axes.iter().zip(&tile.dims);
            let index = |dim: usize| {
                let steps = axes().filter_map(|(axis, own)| Some((axis.clone(), step(own, dim)?)));
                self.sum(&tile.start[dim], steps.collect())
            };
            let lens = axes().map(|(axis, own)| format!("{axis}: {}", self.expr(&own.len)));
            format!("{name}[{}] for ({})", list(dims.map(index)), list(lens))
        }
    }

    fn slice(&self, tile: &Tile, dim: usize) -> String {
        let (start, size) = (&tile.start[dim], self.program.tensors[tile.tensor].shape[dim]);
        let own = tile.dims.iter().find_map(|own| Some((&own.len, step(own, dim)?)));
        let Some((len, step)) = own else { return self.expr(start) };
        match (start.constant(), step) {
            (Some(0), 1) if len.constant() == Some(size as i64) => ":".into(),
            (Some(0), 1) => format!(":{}", self.expr(len)),
            (_, 1) => format!("{} +: {}", self.expr(start), self.expr(len)),
            _ => format!("{} +: {} by {step}", self.expr(start), self.expr(len)),
        }
    }

    pub fn operation(&self, op: &Operation) -> String {
        let row = op.instr.row();
        let mut text = row.mnemonic.to_owned();
        // The tiles imply types and memories.
        for (param, field) in row.suffixes.iter().zip(op.instr.fields()) {
            match param.kind {
                _ if (param.default)().is_none_or(|default| default == field) => {}
                FieldKind::Flag => text += &format!(".{}", param.name),
                _ => text += &format!(".{field}"),
            }
        }
        format!("{text} {}", op.instr.operands(&Operands { speller: self, op }))
    }
}

struct Operands<'a> {
    speller: &'a Speller<'a>,
    op: &'a Operation,
}

impl Spelling for Operands<'_> {
    fn reg(&self, reg: Reg) -> String {
        self.int(Int { reg: Some(reg), offset: 0 })
    }

    fn tensor(&self, tensor: TReg) -> String {
        self.speller.tile(&self.op.tiles[usize::from(tensor.0)])
    }

    fn int(&self, int: Int) -> String {
        self.speller.expr(&Expr::of_int(int, &self.op.scalars))
    }
}

/// The step that a tile's dimension takes along the tensor's dimension `dim`.
fn step(own: &Dim, dim: usize) -> Option<i64> {
    own.along.filter(|along| along.0 == dim).map(|along| along.1)
}

/// `None` for those that are written as functions.
fn operator(op: BinaryOp) -> Option<&'static str> {
    Some(match op {
        BinaryOp::Add => "+",
        BinaryOp::Sub => "-",
        BinaryOp::Mul => "*",
        BinaryOp::Div => "/",
        BinaryOp::Rem => "%",
        BinaryOp::And => "&",
        BinaryOp::Or => "|",
        BinaryOp::Xor => "^",
        BinaryOp::Shl => "<<",
        BinaryOp::Shr => ">>",
        BinaryOp::Min | BinaryOp::Max | BinaryOp::Pow => return None,
    })
}
