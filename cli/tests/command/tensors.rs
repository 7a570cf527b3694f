//! `--in`, `--random` and `--out`.

use std::io::{Cursor, Write};

use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use tensim::DType;
use zip::write::SimpleFileOptions;

use crate::{DENSE, Folder, copy};

fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

fn compressed_npz(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in entries {
        let options =
            SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Deflated);
        zip.start_file(format!("{name}.npy"), options).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// The elements 1 to 6 as i16, in every format, and a program that copies them.
fn folder() -> (Folder, Vec<u8>) {
    let folder = Folder::with(&[("copy.tasm", &copy("i16")), ("dense.arr", DENSE)]);
    let data = [1, 2, 3, 4, 5, 6].map(i16::to_le_bytes).concat();
    let columns = npy(">i2", "True", "(2, 3)", &[1, 4, 2, 5, 3, 6].map(i16::to_be_bytes).concat());
    folder.write("x.npy", npy("<i2", "False", "(2, 3)", &data));
    folder.write("lr=0.1/x.npz", compressed_npz(&[("x", &columns), ("notes", b"unreadable")]));
    folder.write("one.npz", compressed_npz(&[("arr_0", &columns)]));
    let tensors = [("onnx::w.0", Dtype::I16), ("other", Dtype::U16)]
        .map(|(name, dtype)| (name, TensorView::new(dtype, vec![2, 3], &data).unwrap()));
    folder.write("model.safetensors", safetensors::serialize(tensors, None).unwrap());
    (folder, data)
}

#[test]
fn every_format_gives_the_same_input() {
    let (folder, data) = folder();
    for input in
        ["x=x.npy", "lr=0.1/x.npz", "x=lr=0.1/x.npz", "x=one.npz", "x=model.safetensors:onnx::w.0"]
    {
        folder.exits(0, &format!("run copy.tasm --in {input} --out y.safetensors"));
        let bytes = folder.bytes("y.safetensors");
        let file = SafeTensors::deserialize(&bytes).unwrap();
        let y = file.tensor("y").unwrap();
        assert_eq!(
            (y.dtype(), y.shape(), y.data()),
            (Dtype::I16, &[2, 3][..], &data[..]),
            "{input}"
        );
    }
}

#[test]
fn every_type_survives_every_format() {
    for dtype in DType::ALL {
        let folder = Folder::with(&[("copy.tasm", &copy(dtype.name()))]);
        folder.exits(0, "run copy.tasm --out first.safetensors");
        folder.exits(0, "run copy.tasm --in x=first.safetensors --out second.npz");
        folder.exits(0, "run copy.tasm --in x=second.npz:y --out third.npy");
        folder.exits(0, "run copy.tasm --in x=third.npy --out last.safetensors");
        assert_eq!(folder.bytes("first.safetensors"), folder.bytes("last.safetensors"), "{dtype}");
    }
}

#[test]
fn inputs_are_never_guessed_or_converted() {
    let (folder, data) = folder();
    folder.write("half.npy", npy("<f2", "False", "(2, 3)", &data));
    folder.write("tall.npy", npy("<f2", "False", "(3, 2)", &data));
    for (arguments, parts) in [
        ("copy.tasm --in x=half.npy", &["`x` is declared i16[2, 3]", "half.npy has f16[2, 3]"][..]),
        ("dense.arr --in w=half.npy", &["`w` is declared f16[3, 2]"]),
        ("dense.arr --in w=tall.npy", &["no value is given for `x`", "--random"]),
        ("copy.tasm --in x=x.npy --in lr=0.1/x.npz", &["`x` is given twice", "x.npy", "x.npz"]),
        ("copy.tasm --in y=x.npy", &["no input `y`", "its inputs are `x`"]),
        ("copy.tasm --in x.npy", &["--in x=x.npy"]),
        ("copy.tasm --in one.npz --random 1", &["none of the program's inputs", "`arr_0`"]),
        ("copy.tasm --in x=model.safetensors:onnx::w0", &["did you mean `onnx::w.0`"]),
        ("copy.tasm --in x=model.safetensors:other", &["`other`", "no type for U16"]),
        ("copy.tasm --in x=absent.npy", &["cannot read absent.npy"]),
        ("copy.tasm --in x=x.pt", &["x.pt", "`.safetensors`"]),
    ] {
        folder.refuses(&format!("run {arguments}"), parts);
    }
    folder.exits(0, "run dense.arr --in w=tall.npy --random 1");
}

#[test]
fn a_file_cut_short_is_refused_by_name() {
    let (folder, _) = folder();
    for name in ["x.npy", "one.npz", "model.safetensors"] {
        let whole = folder.bytes(name);
        for length in [0, 9, whole.len() / 2, whole.len() - 3] {
            folder.write(name, &whole[..length]);
            folder.refuses(&format!("run copy.tasm --in x={name}"), &["cannot read", name]);
        }
    }
}

#[test]
fn the_seed_is_zero_unless_given() {
    let (folder, _) = folder();
    let output = |flags: &str| {
        let printed = folder.exits(0, &format!("run copy.tasm --out y.npz {flags}"));
        (folder.bytes("y.npz"), printed.err.contains("seed 0"))
    };
    let ((default, told), (zero, told_again)) = (output(""), output("--random 0"));
    assert!(default == zero && told && !told_again);
    assert_ne!(zero, output("--random 1").0);
}
