//! Writes a `.tbin`. Constants go straight from the program to the output, uncopied.

use std::io::{self, Write};

use bytes::BufMut;

use super::{ALIGNMENT, HEADER, MAGIC, VERSION, padding, role};
use crate::program::{Program, Role, Symbol};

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
        let mut length = HEADER + tables.len();
        let mut body = vec![&tables[..]];
        for symbol in &self.symbols {
            if let Role::Constant(Some(data)) = &symbol.role {
                body.extend([&[0; ALIGNMENT][..padding(length)], data]);
                length += padding(length) + data.len();
            }
        }
        let mut checksum = crc32fast::Hasher::new();
        body.iter().for_each(|part| checksum.update(part));

        let mut header = MAGIC.to_vec();
        header.put_u32_le(VERSION);
        header.put_u32_le(checksum.finalize());
        header.put_u64_le(length as u64);
        out.write_all(&header)?;
        body.iter().try_for_each(|part| out.write_all(part))
    }

    fn tables(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.needs.bytes.iter().for_each(|&bytes| out.put_u64_le(bytes));
        list(&mut out, &self.needs.matrix_types, |out, &dtype| out.put_u8(dtype as u8));
        out.put_u8(self.workload.is_some().into());
        if let Some(workload) = &self.workload {
            out.put_u64_le(workload.bytes);
            list(&mut out, &workload.macs, |out, &(dtype, macs)| {
                out.put_u8(dtype as u8);
                out.put_u64_le(macs);
            });
        }
        list(&mut out, &self.symbols, symbol);
        list(&mut out, &self.files, |out, file| text(out, file));
        list(&mut out, &self.layers, |out, layer| {
            text(out, &layer.name);
            list(out, &layer.sources, |out, source| text(out, source));
            out.put_u64_le(layer.macs);
        });
        let words: Vec<_> = self.code.iter().flat_map(|instr| instr.encode()).collect();
        list(&mut out, &words, |out, &word| out.put_u64_le(word));
        list(&mut out, &self.origins, |out, origin| {
            [origin.file, origin.line, origin.layer].into_iter().for_each(|n| out.put_u32_le(n));
        });
        out
    }
}

fn symbol(out: &mut Vec<u8>, symbol: &Symbol) {
    text(out, &symbol.name);
    out.put_u8(match symbol.role {
        Role::Input { below: None } => role::INPUT,
        Role::Input { below: Some(_) } => role::INDICES,
        Role::Output => role::OUTPUT,
        Role::Constant(Some(_)) => role::CONSTANT,
        Role::Constant(None) => role::ABSENT,
        Role::Zeroed => role::ZEROED,
    });
    if let Role::Input { below: Some(below) } = symbol.role {
        out.put_u64_le(below);
    }
    out.put_u8(symbol.dtype as u8);
    list(out, &symbol.shape, |out, &dim| out.put_u64_le(dim));
    out.put_u64_le(symbol.address);
}

fn list<T>(out: &mut Vec<u8>, items: &[T], item: impl Fn(&mut Vec<u8>, &T)) {
    out.put_u64_le(items.len() as u64);
    items.iter().for_each(|each| item(out, each));
}

fn text(out: &mut Vec<u8>, text: &str) {
    out.put_u64_le(text.len() as u64);
    out.put_slice(text.as_bytes());
}
