//! Checks a statement on one trip of its loops, as the machine will.

use tensim_isa::instr::{Source, Value};
use tensim_isa::op::{Invalid, Numbered, Operand};
use tensim_isa::program::Role;
use tensim_isa::{Descriptor, Machine, Op};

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
    let tensors = &tiles.collect::<Result<Vec<_>, _>>()?;
    match stmt {
        Stmt::Op(op) => {
            let scalars = &op.scalars.iter().map(value).collect::<Vec<_>>();
            operation(program, machine, op, &Numbered { tensors, scalars })
        }
        Stmt::For(repeat) => {
            let cores = if repeat.is_parallel { program.cores_on(machine) as i64 } else { 1 };
            let furthest = repeat.step.checked_mul(cores).and_then(|stride| {
                value(&repeat.start).checked_add(stride - repeat.step)?;
                value(&repeat.end).checked_add(stride - 1)
            });
            let name = &program.vars[repeat.var];
            furthest.map(drop).ok_or_else(|| format!("`{name}` would overflow 64 bits"))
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
    let mut descriptor =
        Descriptor { memory, address, bit: 0, dtype: tensor.dtype, shape, strides };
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

fn operation(program: &Program, machine: &Machine, op: &Operation, operands: &Numbered) -> Checked {
    let mnemonic = op.instr.row().mnemonic;
    let invalid = |invalid: Invalid| {
        let hint = "; operands do not broadcast, but a tile can, as `x[c] for (r: 8, c: 4)` does";
        format!("in `{mnemonic}`, {invalid}{}", invalid.broadcast().map_or("", |_| hint))
    };
    let resolved = Op::resolve(&op.instr, operands).map_err(invalid)?;
    let resolved = resolved.ok_or_else(|| format!("`{mnemonic}` does not work on tiles"))?;
    resolved.check_anywhere_on(machine).map_err(invalid)?;
    for (_, tile) in op.uses().filter(|(signature, _)| signature.access.writes()) {
        let written = &program.tensors[program.root(tile.tensor).0];
        if matches!(written.storage, Storage::Symbol(Role::Constant(_))) {
            return Err(format!("`{}` is a constant, and cannot be written", written.name));
        }
    }
    // Registers count in integers, so a value that varies must be one of an integer type.
    let given = op.instr.data().into_iter().zip(resolved.signature).skip(1);
    for ((given, signature), source) in given.zip(&resolved.sources) {
        if let (Some(Source::Scalar(Value::Reg(_))), Operand::Scalar(dtype, _)) = (given, source)
            && dtype.is_float()
        {
            let name = signature.name;
            return Err(format!(
                "`{name}` is {dtype}, so it must not depend on a loop or an argument"
            ));
        }
    }
    Ok(())
}
