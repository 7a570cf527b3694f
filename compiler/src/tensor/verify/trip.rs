//! Checks a statement on one trip of its loops, as the machine will.

use tensim_isa::instr::{Field, Reg, Source, TReg, Value};
use tensim_isa::op::Registers;
use tensim_isa::program::Role;
use tensim_isa::{DType, Descriptor, Instr, Machine, Op};

use super::{Checked, exprs_of, tiles_of};
use crate::tensor::range::Ranges;
use crate::tensor::{Expr, Operation, Program, Stmt, Storage, Tile};

pub(super) fn check(program: &Program, machine: &Machine, trip: &Ranges, stmt: &Stmt) -> Checked {
    if exprs_of(stmt).into_iter().any(|expr| trip.evaluate(expr).is_none()) {
        let place = match stmt {
            Stmt::For(_) => "a loop around this",
            Stmt::If { .. } => "a condition around this",
            _ => "this",
        };
        return Err(format!("{place} divides by zero"));
    }
    let value = |expr: &Expr| trip.evaluate(expr).unwrap_or_default();
    let tiles = tiles_of(stmt).into_iter().map(|tile| descriptor(program, tile, &value));
    let tiles = tiles.collect::<Result<_, _>>()?;
    match stmt {
        Stmt::Op(op) => {
            let operands = Operands { tiles, scalars: op.scalars.iter().map(value).collect() };
            operation(program, machine, op, &operands)
        }
        Stmt::For(repeat) if value(&repeat.end).checked_add(repeat.step - 1).is_none() => {
            Err(format!("`{}` would overflow 64 bits", program.vars[repeat.var]))
        }
        _ => Ok(()),
    }
}

/// Its address counts from its tensor's, since buffers may have no place yet.
fn descriptor(
    program: &Program,
    tile: &Tile,
    value: &dyn Fn(&Expr) -> i64,
) -> Result<Descriptor, String> {
    let (tensor, memory) = (&program.tensors[tile.tensor], program.memory(tile.tensor));
    let name = &tensor.name;
    let len = |len: i64| u64::try_from(len).or(Err(format!("a tile of `{name}` has length {len}")));
    let shape = tile.dims.iter().map(|dim| len(value(&dim.len))).collect::<Result<_, _>>()?;
    let (address, strides) = (tensor.layout().address, program.strides(tile));
    let mut descriptor = Descriptor { memory, address, dtype: tensor.dtype, shape, strides };
    if !descriptor.is_addressable() {
        return Err(format!("a tile of `{name}` reaches too far"));
    }
    for (dim, &size) in tensor.shape.iter().enumerate().filter(|_| !descriptor.is_empty()) {
        let [first, last] = tile.extent(dim).each_ref().map(value);
        if let Some(index) = [first, last].into_iter().find(|&index| index as u64 >= size) {
            let shape = &tensor.shape;
            return Err(format!("index {index} is outside dimension {dim} of `{name}{shape:?}`"));
        }
    }
    descriptor.address -= descriptor.span().start;
    Ok(descriptor)
}

struct Operands {
    tiles: Vec<Descriptor>,
    scalars: Vec<i64>,
}

impl Registers for Operands {
    fn scalar(&self, reg: Reg) -> Option<i64> {
        self.scalars.get(usize::from(reg.0)).copied()
    }

    fn descriptor(&self, reg: TReg) -> Option<&Descriptor> {
        self.tiles.get(usize::from(reg.0))
    }
}

fn operation(program: &Program, machine: &Machine, op: &Operation, operands: &Operands) -> Checked {
    let mnemonic = op.instr.row().mnemonic;
    let checked = Op::resolve(&op.instr, operands)
        .and_then(|resolved| resolved.map(|op| op.check_anywhere_on(machine)).transpose());
    if checked.map_err(|invalid| format!("in `{mnemonic}`, {invalid}"))?.is_none() {
        return Err(format!("`{mnemonic}` does not work on tiles"));
    }
    let written = &program.tensors[program.root(op.written().tensor).0];
    if matches!(written.storage, Storage::Symbol(Role::Constant(_))) {
        return Err(format!("`{}` is a constant, and cannot be written", written.name));
    }
    varying_values(&op.instr, operands)
}

/// Registers count in integers, so a value that varies must be one of an integer type.
fn varying_values(instr: &Instr, operands: &Operands) -> Checked {
    let fields = instr.fields();
    let varying = fields.iter().enumerate().filter_map(|(position, field)| match field {
        Field::Value(Value::Reg(reg))
        | Field::Source(Source::Scalar(Value::Reg(reg)))
        | Field::MaybeSource(Some(Source::Scalar(Value::Reg(reg)))) => Some((position, *reg)),
        _ => None,
    });
    for (position, reg) in varying {
        let type_of = |tile: TReg| operands.tiles[usize::from(tile.0)].dtype;
        let name = instr.row().params().nth(position).map_or("", |param| param.name);
        let dtype = match (instr, name) {
            (Instr::Convert { .. }, _) => DType::F64,
            (Instr::Quantize { src, .. }, "scale") | (Instr::Dequantize { src, .. }, "zero") => {
                type_of(*src)
            }
            (Instr::Conv { x: tile, .. }, _)
            | (Instr::Compare { a: Source::Tensor(tile), .. }, _)
            | (Instr::Compare { b: Source::Tensor(tile), .. }, _) => type_of(*tile),
            _ => type_of(crate::tensor::query::destination(instr)),
        };
        let value = operands.scalar(reg).unwrap_or_default();
        match dtype.range() {
            None => return Err(format!("`{name}` is {dtype}, so it must not depend on a loop")),
            Some(range) if !range.contains(&value) => {
                return Err(format!("{dtype} cannot hold {value}"));
            }
            Some(_) => {}
        }
    }
    Ok(())
}
