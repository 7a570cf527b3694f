//! Writes a `.tbin`. Constants go straight from the program to the output, uncopied.

use std::io::{self, Write};

use bytes::BufMut;

use super::{ALIGNMENT, HEADER, MAGIC, Tag, VERSION, crc32, formula, padding, role, tag};
use crate::program::{Buffer, Named, Program, Role, Symbol};

impl Program {
    /// The program's `.tbin`.
    ///
    /// # Panics
    /// If the program is not [valid](Program::validate).
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes).expect("the program is valid");
        bytes
    }

    /// Writes the program's `.tbin`, or refuses if it is not [valid](Program::validate).
    pub fn write_to(&self, mut out: impl Write) -> io::Result<()> {
        self.validate().map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
        let tables = self.tables();
        let tables = tables.iter().map(|(tag, bytes)| (*tag, &bytes[..]));
        let constants = self.symbols.iter().filter_map(|symbol| match &symbol.role {
            Role::Constant(Some(data)) => Some((tag::CONSTANT, &data[..])),
            _ => None,
        });
        let sections: Vec<_> = tables.chain(constants).collect();
        let mut directory = Vec::new();
        list(&mut directory, &sections, |out, (tag, bytes)| {
            out.put_slice(tag);
            out.put_u32_le(crc32(bytes));
            out.put_u64_le(bytes.len() as u64);
        });
        let (mut body, mut length) = (vec![&directory[..]], HEADER + directory.len());
        for (tag, bytes) in sections {
            let gap = if tag == tag::CONSTANT { padding(length) } else { 0 };
            body.extend([&[0; ALIGNMENT][..gap], bytes]);
            length += gap + bytes.len();
        }

        let mut header = MAGIC.to_vec();
        header.put_u32_le(VERSION);
        header.put_u32_le(crc32(&directory));
        header.put_u64_le(length as u64);
        out.write_all(&header)?;
        body.iter().try_for_each(|part| out.write_all(part))
    }

    /// Every section but those of the constants.
    fn tables(&self) -> Vec<(Tag, Vec<u8>)> {
        let mut sections = Vec::new();
        let mut section = |tag, write: &dyn Fn(&mut Vec<u8>)| {
            let mut out = Vec::new();
            write(&mut out);
            sections.push((tag, out));
        };
        section(tag::NEEDS, &|out| {
            list(out, &self.needs.bytes, |out, &bytes| out.put_u64_le(bytes));
            list(out, &self.needs.matrix_types, |out, &dtype| out.put_u8(dtype as u8));
            out.put_u64_le(self.needs.cores.unwrap_or(0));
        });
        section(tag::ARGUMENTS, &|out| {
            list(out, &self.arguments, |out, argument| {
                text(out, &argument.name);
                out.put_i64_le(argument.range.start);
                out.put_i64_le(argument.range.end);
                out.put_u8(argument.register.0);
            });
        });
        section(tag::WORKLOAD, &|out| {
            out.put_u8(self.workload.is_some().into());
            if let Some(workload) = &self.workload {
                formula::write(out, &workload.bytes);
                list(out, &workload.macs, |out, (dtype, macs)| {
                    out.put_u8(*dtype as u8);
                    formula::write(out, macs);
                });
                if workload.tasks.is_empty() {
                    return;
                }
                list(out, &workload.tasks, |out, (task, count)| {
                    text(out, &task.to_string());
                    formula::write(out, count);
                });
            }
        });
        section(tag::SYMBOLS, &|out| list(out, &self.symbols, symbol));
        section(tag::SOURCES, &|out| {
            list(out, &self.files, |out, file| text(out, file));
            list(out, &self.layers, |out, layer| {
                text(out, &layer.name);
                list(out, &layer.sources, |out, source| text(out, source));
                formula::write(out, &layer.macs);
                out.put_u8(layer.kind as u8);
            });
        });
        let words: Vec<_> = self.code.iter().flat_map(|instr| instr.encode()).collect();
        section(tag::CODE, &|out| list(out, &words, |out, &word| out.put_u64_le(word)));
        section(tag::ORIGINS, &|out| {
            list(out, &self.origins, |out, it| {
                [it.file, it.line, it.layer].into_iter().for_each(|n| out.put_u32_le(n));
            });
        });
        section(tag::BUFFERS, &|out| {
            list(out, &self.buffers, buffer);
            list(out, &self.anchors, |out, (&pc, &anchor)| {
                let (Named::Symbol(index) | Named::Buffer(index)) = anchor;
                out.put_u32_le(pc as u32);
                out.put_u8(matches!(anchor, Named::Buffer(_)).into());
                out.put_u32_le(index);
            });
        });
        sections
    }
}

fn buffer(out: &mut Vec<u8>, Buffer { name, place }: &Buffer) {
    text(out, name);
    out.put_slice(&[place.memory as u8, place.dtype as u8]);
    list(out, place.shape.iter().zip(&place.strides), |out, (&len, &stride)| {
        out.put_u64_le(len);
        out.put_i64_le(stride);
    });
    out.put_u64_le(place.address);
}

fn symbol(out: &mut Vec<u8>, symbol: &Symbol) {
    text(out, &symbol.name);
    out.put_u8(match symbol.role {
        Role::Input { below: None, within: None } => role::INPUT,
        Role::Input { below: Some(_), within: None } => role::INDICES,
        Role::Input { below: None, within: Some(_) } => role::INPUT_WITHIN,
        Role::Input { below: Some(_), within: Some(_) } => role::INDICES_WITHIN,
        Role::State => role::STATE,
        Role::Output { keeps_zeros: false } => role::OUTPUT,
        Role::Output { keeps_zeros: true } => role::OUTPUT_WITH_ZEROS,
        Role::Constant(Some(_)) => role::CONSTANT,
        Role::Constant(None) => role::ABSENT,
        Role::Zeroed => role::ZEROED,
    });
    if let Role::Input { below: Some(below), .. } = symbol.role {
        out.put_u64_le(below);
    }
    if let Some(output) = symbol.role.within() {
        text(out, output);
    }
    out.put_u8(symbol.dtype as u8);
    list(out, &symbol.shape, |out, &dim| out.put_u64_le(dim));
    out.put_u64_le(symbol.address);
}

fn list<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    item: impl Fn(&mut Vec<u8>, T),
) {
    let items = items.into_iter();
    out.put_u64_le(items.len() as u64);
    items.for_each(|each| item(out, each));
}

fn text(out: &mut Vec<u8>, text: &str) {
    out.put_u64_le(text.len() as u64);
    out.put_slice(text.as_bytes());
}
