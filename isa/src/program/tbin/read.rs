//! Reads a `.tbin`. No count in the file is trusted: memory grows only as bytes are consumed.

use bytes::Bytes;
use crc32fast::Hasher;
use rayon::prelude::*;

use super::{MAGIC, TbinError, VERSION, padding, role};
use crate::program::{Layer, Origin, Program, Role, Symbol, Workload};
use crate::{DType, Instr};

type Result<T> = std::result::Result<T, TbinError>;

impl Program {
    /// Opens a `.tbin` and validates its program, whose constants share `file`'s memory.
    pub fn from_bytes(file: Bytes) -> Result<Self> {
        let mut reader = Reader { file: &file, offset: 0 };
        reader.header()?;
        let mut program = reader.tables()?;
        for symbol in &mut program.symbols {
            let bytes = symbol.bytes();
            if let Role::Constant(Some(data)) = &mut symbol.role {
                *data = file.slice_ref(reader.constant(bytes)?);
            }
        }
        if reader.offset < file.len() {
            return Err(malformed(reader.offset, "bytes follow the program"));
        }
        program.validate()?;
        Ok(program)
    }
}

/// A model's weights are many enough to share among threads.
fn crc32(bytes: &[u8]) -> u32 {
    let hash = |part| {
        let mut hasher = Hasher::new();
        hasher.update(part);
        hasher
    };
    let join = |mut first: Hasher, second| {
        first.combine(&second);
        first
    };
    bytes.par_chunks(4 << 20).map(hash).reduce(Hasher::new, join).finalize()
}

fn malformed(offset: usize, cause: &'static str) -> TbinError {
    TbinError::Malformed { offset, cause }
}

struct Reader<'a> {
    file: &'a [u8],
    offset: usize,
}

impl<'a> Reader<'a> {
    fn header(&mut self) -> Result<()> {
        if self.array() != Ok(MAGIC) {
            return Err(TbinError::Magic);
        }
        let version = self.u32()?;
        if version != VERSION {
            return Err(TbinError::Version(version));
        }
        let (checksum, expected, found) = (self.u32()?, self.u64()?, self.file.len() as u64);
        if expected != found {
            return Err(TbinError::Length { expected, found });
        }
        if checksum != crc32(&self.file[self.offset..]) {
            return Err(TbinError::Checksum);
        }
        Ok(())
    }

    fn tables(&mut self) -> Result<Program> {
        let mut program = Program::default();
        for bytes in &mut program.needs.bytes {
            *bytes = self.u64()?;
        }
        program.needs.matrix_types = self.list(Self::dtype)?;
        if self.one_of(&[false, true], "a flag is neither 0 nor 1")? {
            let bytes = self.u64()?;
            let macs = self.list(|reader| Ok((reader.dtype()?, reader.u64()?)))?;
            program.workload = Some(Workload { macs, bytes });
        }
        program.symbols = self.list(Self::symbol)?;
        program.files = self.list(Self::text)?;
        program.layers = self.list(|reader| {
            let (name, sources) = (reader.text()?, reader.list(Self::text)?);
            Ok(Layer { name, sources, macs: reader.u64()? })
        })?;
        program.code = self.code()?;
        program.origins = self.list(|reader| {
            Ok(Origin { file: reader.u32()?, line: reader.u32()?, layer: reader.u32()? })
        })?;
        Ok(program)
    }

    /// A constant comes back empty: its bytes follow the tables.
    fn symbol(&mut self) -> Result<Symbol> {
        let name = self.text()?;
        let role = match self.array()? {
            [role::INPUT] => Role::Input { below: None },
            [role::INDICES] => Role::Input { below: Some(self.u64()?) },
            [role::OUTPUT] => Role::Output,
            [role::CONSTANT] => Role::Constant(Some(Bytes::new())),
            [role::ABSENT] => Role::Constant(None),
            [role::ZEROED] => Role::Zeroed,
            _ => return Err(malformed(self.offset - 1, "a symbol's role is unknown")),
        };
        let (dtype, shape) = (self.dtype()?, self.list(Self::u64)?);
        Ok(Symbol { name, role, dtype, shape, address: self.u64()? })
    }

    fn code(&mut self) -> Result<Vec<Instr>> {
        let words = self.list(Self::u64)?;
        let (mut code, mut rest) = (Vec::new(), &words[..]);
        while !rest.is_empty() {
            let offset = self.offset - size_of_val(rest);
            let (instr, length) =
                Instr::decode(rest).ok_or(malformed(offset, "this is not an instruction"))?;
            code.push(instr);
            rest = &rest[length..];
        }
        Ok(code)
    }

    fn constant(&mut self, bytes: u64) -> Result<&'a [u8]> {
        let start = self.offset;
        if self.take(padding(start) as u64)?.iter().any(|&byte| byte != 0) {
            return Err(malformed(start, "the padding before a constant is not zero"));
        }
        self.take(bytes)
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.u64()?).map(|_| item(self)).collect()
    }

    fn text(&mut self) -> Result<String> {
        let (length, start) = (self.u64()?, self.offset);
        let text = str::from_utf8(self.take(length)?);
        text.map(str::to_owned).map_err(|_| malformed(start, "a name is not UTF-8"))
    }

    fn dtype(&mut self) -> Result<DType> {
        self.one_of(&DType::ALL, "a type is unknown")
    }

    fn one_of<T: Copy>(&mut self, choices: &[T], cause: &'static str) -> Result<T> {
        let [index] = self.array()?;
        choices.get(usize::from(index)).copied().ok_or(malformed(self.offset - 1, cause))
    }

    fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let bytes = self.take(N as u64)?;
        Ok(std::array::from_fn(|index| bytes[index]))
    }

    fn take(&mut self, length: u64) -> Result<&'a [u8]> {
        let rest = &self.file[self.offset..];
        let bytes = usize::try_from(length).ok().and_then(|length| rest.get(..length));
        let bytes = bytes.ok_or(malformed(self.offset, "the file ends too soon"))?;
        self.offset += bytes.len();
        Ok(bytes)
    }
}
