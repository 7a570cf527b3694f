//! Reads a `.tbin`, of any version.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::cursor::{Cursor, Result, malformed};
use super::{formula, role, tag};
use crate::instr::Reg;
use crate::program::{
    Argument, Buffer, Layer, LayerKind, Named, Origin, Program, Role, Symbol, Workload,
};
use crate::{Descriptor, Formula, Instr, MAX_RANK, Memory};

impl Program {
    /// Opens a `.tbin` and validates its program, whose constants share `file`'s memory.
    pub fn from_bytes(file: Bytes) -> Result<Self> {
        Self::read(file, true)
    }

    /// The same for a program that will only be timed. Its constants are absent, and their bytes are
    /// never touched.
    pub fn without_constants(file: Bytes) -> Result<Self> {
        Self::read(file, false)
    }

    fn read(file: Bytes, wants_constants: bool) -> Result<Self> {
        let mut cursor = Cursor::open(&file)?;
        let mut program = tables(&mut cursor)?;
        let may_keep_zeros = cursor.is_version_1() && program.workload.is_some();
        for symbol in &mut program.symbols {
            let bytes = symbol.bytes();
            match &mut symbol.role {
                // An empty one is only a note of an input that was built in.
                Role::Constant(data @ Some(_)) if !wants_constants && bytes > 0 => {
                    cursor.align()?;
                    cursor.skip_section(tag::CONSTANT, bytes)?;
                    *data = None;
                }
                Role::Constant(Some(data)) => {
                    cursor.align()?;
                    *data = file.slice_ref(cursor.section(tag::CONSTANT, |it| it.take(bytes))?);
                }
                // Version 1 does not say which outputs the compiler meant to leave partly at zero.
                Role::Output { keeps_zeros } => *keeps_zeros |= may_keep_zeros,
                _ => {}
            }
        }
        cursor.finish()?;
        program.validate()?;
        Ok(program)
    }
}

fn tables(cursor: &mut Cursor<'_>) -> Result<Program> {
    let (mut program, is_version_1) = (Program::default(), cursor.is_version_1());
    cursor.section(tag::NEEDS, |it| {
        let start = it.offset;
        if !is_version_1 && it.u64()? != Memory::ALL.len() as u64 {
            return Err(malformed(start, "the count of memories is not this tensim's"));
        }
        for bytes in &mut program.needs.bytes {
            *bytes = it.u64()?;
        }
        program.needs.matrix_types = it.list(Cursor::dtype)?;
        // Version 1 knew only machines of one core.
        program.needs.cores = Some(if is_version_1 { 1 } else { it.u64()? }).filter(|&n| n > 0);
        Ok(())
    })?;
    if !is_version_1 {
        program.arguments = cursor.section(tag::ARGUMENTS, |it| it.list(argument))?;
    }
    let layer = |it: &mut Cursor<'_>| layer(it, is_version_1);
    program.workload = cursor.section(tag::WORKLOAD, |it| workload(it, is_version_1))?;
    program.symbols = cursor.section(tag::SYMBOLS, |it| it.list(symbol))?;
    (program.files, program.layers) =
        cursor.section(tag::SOURCES, |it| Ok((it.list(Cursor::text)?, it.list(layer)?)))?;
    program.code = cursor.section(tag::CODE, code)?;
    program.origins = cursor.section(tag::ORIGINS, |it| {
        it.list(|it| Ok(Origin { file: it.u32()?, line: it.u32()?, layer: it.u32()? }))
    })?;
    if !is_version_1 {
        (program.buffers, program.anchors) =
            cursor.section(tag::BUFFERS, |it| Ok((it.list(buffer)?, anchors(it)?)))?;
    }
    Ok(program)
}

fn argument(cursor: &mut Cursor<'_>) -> Result<Argument> {
    let (name, range) = (cursor.text()?, cursor.u64()? as i64..cursor.u64()? as i64);
    let [register] = cursor.array()?;
    Ok(Argument { name, range, register: Reg(register) })
}

/// Version 1 has no arguments, so its counts are plain numbers.
fn count(cursor: &mut Cursor<'_>, is_version_1: bool) -> Result<Formula> {
    if is_version_1 { cursor.u64().map(Formula::from) } else { formula::read(cursor) }
}

fn workload(cursor: &mut Cursor<'_>, is_version_1: bool) -> Result<Option<Workload>> {
    if !cursor.one_of(&[false, true], "a flag is neither 0 nor 1")? {
        return Ok(None);
    }
    let bytes = count(cursor, is_version_1)?;
    let macs = cursor.list(|it| Ok((it.dtype()?, count(it, is_version_1)?)))?;
    let task = |it: &mut Cursor<'_>| Ok((it.task()?, count(it, is_version_1)?));
    let (start, has_tasks) = (cursor.offset, !is_version_1 && !cursor.is_at_end());
    let tasks = if has_tasks { cursor.list(task)? } else { vec![] };
    if has_tasks && tasks.is_empty() {
        return Err(malformed(start, "an empty list of tasks is written out"));
    }
    Ok(Some(Workload { macs, bytes, tasks }))
}

/// A constant comes back empty: its bytes follow the tables.
fn symbol(cursor: &mut Cursor<'_>) -> Result<Symbol> {
    let name = cursor.text()?;
    let role = match cursor.array()? {
        [role::INPUT] => Role::INPUT,
        [role::INDICES] => Role::Input { below: Some(cursor.u64()?), within: None },
        [role::INPUT_WITHIN] => Role::Input { below: None, within: Some(cursor.text()?) },
        [role::INDICES_WITHIN] => {
            Role::Input { below: Some(cursor.u64()?), within: Some(cursor.text()?) }
        }
        [role::STATE] => Role::State,
        [role::OUTPUT] => Role::Output { keeps_zeros: false },
        [role::OUTPUT_WITH_ZEROS] => Role::Output { keeps_zeros: true },
        [role::CONSTANT] => Role::Constant(Some(Bytes::new())),
        [role::ABSENT] => Role::Constant(None),
        [role::ZEROED] => Role::Zeroed,
        _ => return Err(malformed(cursor.offset - 1, "a symbol's role is unknown")),
    };
    let (dtype, shape) = (cursor.dtype()?, cursor.list(Cursor::u64)?);
    Ok(Symbol { name, role, dtype, shape, address: cursor.u64()? })
}

fn layer(cursor: &mut Cursor<'_>, is_version_1: bool) -> Result<Layer> {
    let (name, sources) = (cursor.text()?, cursor.list(Cursor::text)?);
    let macs = count(cursor, is_version_1)?;
    let kind = match is_version_1 {
        true => LayerKind::Other,
        false => cursor.one_of(&LayerKind::ALL, "a layer's kind is unknown")?,
    };
    Ok(Layer { name, sources, macs, kind })
}

fn code(cursor: &mut Cursor<'_>) -> Result<Vec<Instr>> {
    let words = cursor.list(Cursor::u64)?;
    let (mut code, mut rest) = (Vec::new(), &words[..]);
    while !rest.is_empty() {
        let offset = cursor.offset - size_of_val(rest);
        let (instr, length) =
            Instr::decode(rest).ok_or(malformed(offset, "this is not an instruction"))?;
        code.push(instr);
        rest = &rest[length..];
    }
    Ok(code)
}

fn buffer(cursor: &mut Cursor<'_>) -> Result<Buffer> {
    let (name, memory) = (cursor.text()?, cursor.one_of(&Memory::ALL, "a memory is unknown")?);
    let (dtype, start) = (cursor.dtype()?, cursor.offset);
    let dims = cursor.list(|it| Ok((it.u64()?, it.u64()? as i64)))?;
    if dims.len() > MAX_RANK {
        return Err(malformed(start, "a buffer has too many dimensions"));
    }
    let (shape, strides) = dims.into_iter().unzip();
    Ok(Buffer {
        name,
        place: Descriptor { memory, address: cursor.u64()?, bit: 0, dtype, shape, strides },
    })
}

fn anchors(cursor: &mut Cursor<'_>) -> Result<BTreeMap<usize, Named>> {
    let start = cursor.offset;
    let anchors = cursor.list(|it| {
        let pc = it.u32()? as usize;
        let kind = it.one_of(&[Named::Symbol, Named::Buffer], "an anchor's kind is unknown")?;
        Ok((pc, kind(it.u32()?)))
    })?;
    if !anchors.is_sorted_by(|a, b| a.0 < b.0) {
        return Err(malformed(start, "the anchors are out of order"));
    }
    Ok(anchors.into_iter().collect())
}
