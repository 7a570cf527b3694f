//! `--in`, `--random` and `--out`.

use std::io::{Cursor, Write};

use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use tensim::DType;
use zip::write::SimpleFileOptions;

use crate::{DENSE, Folder, assert_has, copy};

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
    let tensors = [("onnx::w.0", Dtype::I16), ("other", Dtype::U64)].map(|(name, dtype)| {
        let data = if dtype == Dtype::I16 { &data[..] } else { &[0; 48] };
        (name, TensorView::new(dtype, vec![2, 3], data).unwrap())
    });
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
        let folder = Folder::with(&[("copy.tasm", &copy(dtype.name()).replace("2, 3", "4, 3"))]);
        folder.exits(0, "run copy.tasm --out first.safetensors");
        folder.exits(0, "run copy.tasm --expect first.safetensors");
        folder.exits(0, "run copy.tasm --in x=first.safetensors --out second.npz");
        folder.exits(0, "run copy.tasm --in x=second.npz:y --out third.npy");
        folder.exits(0, "run copy.tasm --in x=third.npy --out fourth.pb");
        folder.exits(0, "run copy.tasm --in x=fourth.pb --out last.safetensors");
        assert_eq!(folder.bytes("first.safetensors"), folder.bytes("last.safetensors"), "{dtype}");
    }
}

#[test]
fn inputs_are_never_guessed_or_changed() {
    let (folder, data) = folder();
    folder.write("half.npy", npy("<f2", "False", "(2, 3)", &data));
    folder.write("tall.npy", npy("<f2", "False", "(3, 2)", &data));
    for (arguments, parts) in [
        ("copy.tasm --in x=half.npy", &["`x` is declared i16", "half.npy has f16[2, 3]"][..]),
        ("dense.arr --in w=half.npy", &["`w` is declared f16[3, 2]"]),
        ("dense.arr --in w=tall.npy", &["no value is given for `x`", "--random"]),
        ("copy.tasm --in x=x.npy --in lr=0.1/x.npz", &["`x` is given twice", "x.npy", "x.npz"]),
        ("copy.tasm --in y=x.npy", &["no input `y`", "its inputs are `x`"]),
        ("copy.tasm --in x.npy", &["--in x=x.npy"]),
        ("copy.tasm --in one.npz --random 1", &["none of the program's inputs", "`arr_0`"]),
        ("copy.tasm --in x=model.safetensors:onnx::w0", &["did you mean `onnx::w.0`"]),
        ("copy.tasm --in x=model.safetensors:other", &["`other`", "no type for U64"]),
        ("copy.tasm --in x=absent.npy", &["cannot read absent.npy"]),
        ("copy.tasm --in x=x.pt", &["x.pt", "`.safetensors`"]),
    ] {
        folder.refuses(&format!("run {arguments}"), parts);
    }
    let printed = folder.exits(0, "run dense.arr --in w=tall.npy --random 1");
    assert_has(&printed.err, &["`x` is not given, and so random, from seed 1"]);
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

/// A `.safetensors` file of f16 matrices, each full of one number's bits.
fn halves(tensors: &[(&str, [usize; 2], u16)]) -> Vec<u8> {
    let data = tensors.iter().map(|(_, [m, n], bits)| bits.to_le_bytes().repeat(m * n));
    let data: Vec<_> = data.collect();
    let views = tensors.iter().zip(&data).map(|((name, shape, _), data)| {
        (name, TensorView::new(Dtype::F16, shape.to_vec(), data).unwrap())
    });
    safetensors::serialize(views, None).unwrap()
}

const ONE: u16 = 0x3c00;
const TWO: u16 = 0x4000;

#[test]
fn every_command_compares_the_given_shapes_with_the_declared() {
    let (folder, _) = folder();
    folder.write("in.safetensors", halves(&[("x", [5, 3], ONE), ("w", [3, 2], TWO)]));
    folder.write("case.arr", format!("# TEST: --timing-only -D m=6 --in in.safetensors\n{DENSE}"));
    folder.exits(0, "compile dense.arr -D m=6 -o six.tbin");
    folder.exits(0, "compile dense.arr -D m=6 -o six.tir");
    folder.exits(0, "compile dense.arr -D m=6 -o six.tasm");
    let parts = ["`x` is declared f16[6, 3]", "in.safetensors has the shape [5, 3]"];
    for command in [
        "run dense.arr -D m=6 --timing-only",
        "run six.tbin --timing-only",
        "run six.tir --timing-only",
        "run six.tasm --timing-only",
        "compile dense.arr -D m=6",
        "sweep dense.arr -D m=6 --vary dram.channels=1,2",
        "sweep dense.arr --vary m=5,6",
        "tune dense.arr -D m=6 --max-error 1",
    ] {
        folder.refuses(&format!("{command} --in in.safetensors"), &parts);
    }
    assert_has(&folder.exits(2, "test case.arr --bless").out, &parts);
    folder.refuses("run copy.tasm --timing-only --in z=x.npy", &["no input `z`"]);
    folder.refuses("sweep copy.tasm --vary dram.channels=1,2 --in z=x.npy", &["no input `z`"]);

    folder
        .write("m.npz", compressed_npz(&[("m", &npy("<i8", "False", "()", &7i64.to_le_bytes()))]));
    folder.refuses("compile dense.arr -D m=6 --in m.npz", &["makes `m` 6, but m.npz has 7"]);
}

#[test]
fn a_tensor_that_nearly_has_an_inputs_name_is_an_error() {
    let (folder, _) = folder();
    let (x, w, capital) = (("x", [5, 3], ONE), ("w", [3, 2], ONE), ("W", [3, 2], TWO));
    folder.write("slip.safetensors", halves(&[x, capital]));
    folder.refuses("run dense.arr --in slip.safetensors --random 1", &["holds `W`", "called `w`"]);
    folder.exits(0, "run dense.arr --in x=slip.safetensors --random 1");
    folder.write("both.safetensors", halves(&[x, w, capital]));
    assert_eq!(folder.exits(0, "run dense.arr --in both.safetensors --random 1").err, "");
}

#[test]
fn shards_are_read_through_their_index_or_any_one_of_them() {
    let shard = |number| format!("w/model-0000{number}-of-00003.safetensors");
    let index = r#"{"metadata": {}, "weight_map": {"x": "model-00001-of-00003.safetensors",
        "w": "model-00003-of-00003.safetensors", "lost": "absent.safetensors"}}"#;
    let folder = Folder::with(&[("dense.arr", DENSE), ("w/model.safetensors.index.json", index)]);
    folder.write(&shard(1), halves(&[("x", [5, 3], ONE)]));
    folder.write(&shard(2), halves(&[("other", [1, 1], ONE)]));
    folder.write(&shard(3), halves(&[("w", [3, 2], TWO)]));
    let index = "w/model.safetensors.index.json";
    for inputs in [
        index.into(),
        shard(2),
        [1, 2, 3].map(shard).join(" --in "),
        format!("x={} --in w={index}:w", shard(1)),
    ] {
        folder.exits(0, &format!("run dense.arr --in {inputs} --out y.npy"));
        assert!(folder.bytes("y.npy").ends_with(&6f32.to_le_bytes().repeat(10)), "{inputs}");
    }
    folder.write("mine.safetensors", halves(&[("w", [3, 2], ONE)]));
    folder.exits(0, &format!("run dense.arr --in {} --in mine.safetensors --out y.npy", shard(1)));
    assert!(folder.bytes("y.npy").ends_with(&3f32.to_le_bytes().repeat(10)));
    folder.refuses(&format!("run dense.arr --in {} --in mine.safetensors", shard(3)), &["twice"]);
    folder.refuses(&format!("run dense.arr --in {index} --out {}", shard(3)), &["reads that file"]);
    folder.refuses(&format!("run dense.arr --in x={index}:lost"), &["absent.safetensors"]);
    folder.edit(index, "absent", "../absent");
    folder.refuses(&format!("run dense.arr --in {index}"), &["not inside its folder"]);
}

#[test]
fn numpys_default_types_are_taken_if_every_value_fits() {
    let (folder, data) = folder();
    let floats = |last| [1.0, 2.0, 3.0, 4.0, 5.0, last].map(f64::to_le_bytes).concat();
    let whole = |last| [1, 2, 3, 4, 5, last].map(i64::to_le_bytes).concat();
    for (descr, fitting, misfit, value) in
        [("<f8", floats(6.0), floats(6.5), "6.5"), ("<i8", whole(6), whole(40_000), "40000")]
    {
        folder
            .write("wide.npz", compressed_npz(&[("x", &npy(descr, "False", "(2, 3)", &fitting))]));
        folder.exits(0, "run copy.tasm --in wide.npz --out y.npy");
        assert!(folder.bytes("y.npy").ends_with(&data));
        folder.write("wide.npy", npy(descr, "False", "(2, 3)", &misfit));
        let parts = [&format!("x[1, 2] is {value}"), "astype(np.int16)"];
        folder.refuses("run copy.tasm --in x=wide.npy", &parts);
        folder.exits(0, "run copy.tasm --in x=wide.npy --timing-only");
    }
}
