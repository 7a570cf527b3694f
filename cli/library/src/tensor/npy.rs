//! NumPy's `.npy` files, in either byte order and either element order.
//!
//! NumPy has no bf16, fp8 or packed types. As with ml_dtypes, they are stored as raw `V2` and `V1`,
//! with each packed element in the low bits of a byte.

use std::io::{self, Write};

use bytes::Bytes;
use npyz::{Endianness, NpyHeader, Order, TypeStr, WriteOptions, WriterBuilder};
use tensim_isa::{DType, Tensor};

use super::file::Reader;

/// NumPy's name for each type, without the byte order.
const CODES: [(DType, &str); DType::ALL.len()] = [
    (DType::F64, "f8"),
    (DType::F32, "f4"),
    (DType::TF32, "f4"),
    (DType::F16, "f2"),
    (DType::BF16, "V2"),
    (DType::E4M3, "V1"),
    (DType::E5M2, "V1"),
    (DType::E8M0, "V1"),
    (DType::E3M2, "V1"),
    (DType::E2M3, "V1"),
    (DType::E2M1, "V1"),
    (DType::I4, "V1"),
    (DType::U4, "V1"),
    (DType::U2, "V1"),
    (DType::I64, "i8"),
    (DType::I32, "i4"),
    (DType::I16, "i2"),
    (DType::I8, "i1"),
    (DType::U32, "u4"),
    (DType::U16, "u2"),
    (DType::U8, "u1"),
    (DType::Bool, "b1"),
];

/// The longest header that NumPy itself reads.
const MAX_HEADER: usize = 10_000;
/// The header ends within this many bytes of the file.
pub(super) const HEAD_BYTES: u64 = 1 << 17;

struct Npy(Bytes);

pub(super) fn open(bytes: Bytes) -> Result<Box<dyn Reader>, String> {
    Ok(Box::new(Npy(bytes)))
}

impl Reader for Npy {
    fn keys(&self) -> Option<Vec<String>> {
        None
    }

    fn shape(&self, _: &str) -> Result<Vec<u64>, String> {
        shape(&self.0)
    }

    fn read(&self, _: &str, wanted: DType) -> Result<Tensor, String> {
        decode(&self.0, wanted)
    }
}

/// `file` need only have its first [`HEAD_BYTES`].
pub(super) fn shape(file: &[u8]) -> Result<Vec<u64>, String> {
    let (header, _) = parse_header(split_header(file)?.0)?;
    Ok(header.shape().into())
}

/// Also gives the type of raw bytes, if the header tells it.
fn parse_header(head: &[u8]) -> Result<(NpyHeader, Option<DType>), String> {
    // ml_dtypes saves e5m2 as `f1`, which neither NumPy nor npyz reads.
    let (mut head, mut raw) = (head.to_vec(), None);
    if let Some(at) = head.windows(3).position(|word| word == b"f1'") {
        (head[at], raw) = (b'V', Some(DType::E5M2));
    }
    Ok((NpyHeader::from_reader(&head[..]).map_err(|error| error.to_string())?, raw))
}

pub(super) fn decode(file: &Bytes, wanted: DType) -> Result<Tensor, String> {
    let (head, rest) = split_header(file)?;
    let (header, raw) = parse_header(head)?;
    let npyz::DType::Plain(stored) = header.dtype() else {
        return Err("it is a structured array".into());
    };
    let dtype = element_type(&stored, raw.unwrap_or(wanted))?;
    let (size, shape) = (dtype.bytes_for(1) as usize, header.shape());
    let expected = header.len().saturating_mul(size as u64);
    if expected != rest.len() as u64 {
        return Err(format!("{dtype}{shape:?} takes {expected} bytes, but {} follow", rest.len()));
    }
    let mut data = file.slice_ref(rest);
    if header.order() == Order::Fortran {
        data = from_column_major(&data, size, shape, header.strides()).into();
    }
    if stored.endianness() == Endianness::Big {
        data = data.chunks_exact(size).flat_map(|bytes| bytes.iter().rev().copied()).collect();
    }
    if dtype.is_packed() {
        return super::from_unpacked(dtype, shape, data.into());
    }
    Ok(Tensor::new(dtype, shape.to_vec(), data).expect("the length was checked"))
}

/// The header with its magic number, and the data after it.
fn split_header(file: &[u8]) -> Result<(&[u8], &[u8]), String> {
    let (length, rest) = match file.strip_prefix(b"\x93NUMPY").ok_or("it is not a NumPy array")? {
        [1, _, a, b, rest @ ..] => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        [_, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        _ => return Err("its header is cut short".into()),
    };
    let (text, data) = rest.split_at_checked(length as usize).ok_or("its header is cut short")?;
    screen(text)?;
    Ok(file.split_at(file.len() - data.len()))
}

/// Refuses the headers on which npyz would recurse deeply, or overflow as it multiplies sizes.
fn screen(text: &[u8]) -> Result<(), String> {
    if text.len() > MAX_HEADER {
        return Err(format!("its header is longer than {MAX_HEADER} bytes"));
    }
    if text.iter().filter(|byte| b"{[(".contains(byte)).count() > 2 {
        return Err("it is a structured array".into());
    }
    let text = String::from_utf8_lossy(text);
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let mut sizes = words.filter(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    let widest = DType::F64.bytes_for(1);
    let bytes =
        sizes.try_fold(widest, |bytes, size| bytes.checked_mul(size.parse::<u64>().ok()?.max(1)));
    bytes.map(drop).ok_or_else(|| "its shape is damaged or too large".into())
}

fn element_type(stored: &TypeStr, wanted: DType) -> Result<DType, String> {
    let code = format!("{}{}", stored.type_char().to_str(), stored.size_field());
    if code.starts_with('V') && CODES.contains(&(wanted, &code)) {
        return Ok(wanted);
    }
    let dtype = CODES.iter().find(|(_, known)| *known == code).map(|(dtype, _)| *dtype);
    dtype.ok_or_else(|| format!("tensim has no type for NumPy's `{stored}`"))
}

fn from_column_major(data: &[u8], size: usize, shape: &[u64], strides: &[u64]) -> Vec<u8> {
    let mut rows = Vec::with_capacity(data.len());
    let (mut index, mut at) = (vec![0; shape.len()], 0);
    while rows.len() < data.len() {
        rows.extend_from_slice(&data[at as usize * size..][..size]);
        for dim in (0..shape.len()).rev() {
            index[dim] += 1;
            at += strides[dim];
            if index[dim] < shape[dim] {
                break;
            }
            index[dim] = 0;
            at -= shape[dim] * strides[dim];
        }
    }
    rows
}

pub(super) fn encode(tensors: &[(&str, &Tensor)]) -> Result<Vec<u8>, String> {
    let [(_, tensor)] = tensors else {
        let count = tensors.len();
        return Err(format!("a .npy file holds one tensor, not {count}; use .npz or .safetensors"));
    };
    let mut bytes = Vec::new();
    write(tensor, &mut bytes).map_err(|error| error.to_string())?;
    Ok(bytes)
}

/// What a file calls a type, without the byte order.
pub fn numpy_code(dtype: DType) -> &'static str {
    CODES.iter().find(|row| row.0 == dtype).expect("each type has a row").1
}

pub(super) fn write(tensor: &Tensor, mut out: &mut dyn Write) -> io::Result<()> {
    let stored = format!("<{}", numpy_code(tensor.dtype())).parse().map_err(io::Error::other)?;
    let options = WriteOptions::new_header_only().dtype(npyz::DType::Plain(stored));
    options.shape(tensor.shape()).writer(&mut out).write_header_only()?;
    out.write_all(&tensor.unpacked())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(descr: &str, order: &str, shape: &str, data: &[u8]) -> Result<Tensor, String> {
        let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}}}\n");
        let length = (header.len() as u16).to_le_bytes();
        let file = [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), data].concat();
        decode(&file.into(), DType::E5M2)
    }

    #[test]
    fn fortran_order_and_big_endian_are_undone() {
        let columns = [0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11].map(i16::to_be_bytes);
        let tensor = read("'>i2'", "True", "(2, 3, 2)", columns.as_flattened());
        assert_eq!(tensor.ok(), Tensor::from_bits(DType::I16, vec![2, 3, 2], 0..12));
    }

    #[test]
    fn raw_bytes_take_the_wanted_type_and_numbers_keep_theirs() {
        assert_eq!(read("'|V1'", "False", "()", &[1]).unwrap().dtype(), DType::E5M2);
        assert_eq!(read("'<f1'", "False", "()", &[1]).unwrap().dtype(), DType::E5M2);
        assert_eq!(read("'<V2'", "False", "()", &[1, 2]).unwrap().dtype(), DType::BF16);
        assert_eq!(read("'|u1'", "False", "()", &[1]).unwrap().dtype(), DType::U8);
    }

    #[test]
    fn what_cannot_be_read_is_refused_with_its_cause() {
        let deep = format!("{}{}", "(".repeat(4000), ")".repeat(4000));
        for (descr, shape, cause) in [
            ("'<f4'", "(2,)", "f32[2] takes 8 bytes, but 4 follow"),
            ("'<u8'", "(1,)", "no type for NumPy's `<u8`"),
            ("'|O'", "(1,)", "no type for NumPy's `|O`"),
            ("[('a', '<f4')]", "(1,)", "structured"),
            ("'<f4'", &deep, "structured"),
            ("'<f4'", "(4294967296, 4294967296, 0)", "too large"),
        ] {
            let error = read(descr, "False", shape, &[0; 4]).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
