//! `--emit cuda`: its flags, what it refuses, and its harness. `validate cuda` checks the kernels' bits.

use std::process::{Command, Output};

use super::{Folder, assert_has};

const DENSE: &str = include_str!("../../../examples/dense.arr");
const STAND_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../testsuite/cuda");
const MMA: &str = "  sums.add(";

impl Folder {
    /// Builds `k` for the stand-in, from `compile ARGUMENTS`.
    fn build_cuda(&self, arguments: &str) {
        self.exits(0, &format!("compile {arguments} --harness -o k.cu"));
        let flags = "-std=c++17 -Wall -Werror -Wno-unknown-pragmas -DCOMPUTE_CAPABILITY=90 -o k -x c++ k.cu";
        let mut compiler = Command::new("g++");
        compiler.current_dir(&self.0).args(flags.split(' ')).args(["-I", STAND_IN]);
        assert!(compiler.arg(format!("{STAND_IN}/stand_in.cpp")).status().unwrap().success());
    }

    /// All that `k` prints.
    #[track_caller]
    fn harness_exits(&self, code: i32, arguments: &[&str]) -> String {
        let mut command = Command::new(self.path("k"));
        let Output { status, stdout, stderr } =
            command.current_dir(&self.0).args(arguments).output().unwrap();
        let printed = String::from_utf8([stdout, stderr].concat()).unwrap();
        assert_eq!(status.code(), Some(code), "{printed}");
        printed
    }
}

#[test]
fn tensor_cores_take_only_the_products_that_state_their_arithmetic() {
    let folder = Folder::with(&[("dense.arr", DENSE)]);
    for (flags, arch) in [
        ("ampere", "sm_80"),
        ("ada", "sm_89"),
        ("hopper", "sm_90"),
        ("ampere --arch sm_89", "sm_89"),
    ] {
        let printed =
            folder.exits(0, &format!("compile dense.arr --emit cuda --arithmetic {flags}"));
        assert_has(&printed.out, &[&format!("-arch={arch}"), MMA, "tensim_dense_launch("]);
        assert!(printed.err.is_empty() && !printed.out.contains("int main("), "{}", printed.err);
    }
    for (flags, sum) in
        [("", "sum = fmav("), ("--arithmetic ampere --arch sm_90", "block_sum<8, 24")]
    {
        let err = folder.exits(0, &format!("compile dense.arr {flags} -o k.cu")).err;
        assert_has(
            &err,
            &["no product runs on the Tensor Cores of sm_90", "--arithmetic hopper", "dense.arr:"],
        );
        assert!(folder.text("k.cu").contains(sum) && !folder.text("k.cu").contains(MMA));
    }
    let err = folder.exits(0, "compile dense.arr --arithmetic hopper -m tpu-v1 -o k.cu").err;
    assert_has(&err, &["has their arithmetic", "matrix unit cannot take it"]);
    folder.refuses("compile dense.arr --harness", &["for `--emit cuda`"]);
    folder.refuses("compile dense.arr --emit cuda --arch sm_70", &["sm_80, sm_89, sm_90"]);
}

#[test]
fn a_gpus_schedule_comes_back_and_entry_points_take_their_files_name() {
    let folder = Folder::with(&[("dense.arr", DENSE)]);
    let compile = |flags| folder.exits(0, &format!("compile dense.arr --arithmetic ada {flags}"));
    compile("--arch sm_89 -o pins.yaml");
    compile("-o searched.cu");
    compile("--schedule pins.yaml -o pinned.cu");
    let pinned = folder.text("pinned.cu");
    assert_has(&pinned, &["tensim_pinned_launch("]);
    assert!(pinned.replace("tensim_pinned", "tensim_searched") == folder.text("searched.cu"));
}

#[test]
fn what_a_gpu_would_not_repeat_is_refused_at_its_line() {
    let head = "input x: f32[4]\noutput y: f32[4]\n";
    let folder = Folder::with(&[
        ("sine.arr", &format!("{head}let t = x + 1\ny = sin(t)")),
        ("double.arr", &format!("{}y = exp(x)", head.replace("f32", "f64"))),
        (
            "absent.tir",
            &format!("{head}const w: f32[4]\nbuffer a: f32[4] in nbin\nloadv a, w; storev y, a"),
        ),
        ("absent.arr", &format!("{head}const w: f32[4]\ny = x + w")),
        ("within.tir", "output y: f32[4]\ninput x: f32[2] within y"),
    ]);
    folder.refuses("compile sine.arr -o k.cu", &["it takes `sin` of f32", "sine.arr:4"]);
    folder.refuses("compile double.arr -o k.cu", &["it takes `exp` of f64", "double.arr:3"]);
    folder.refuses(
        "compile absent.tir -o k.cu",
        &["`w` is a constant without values", "absent.tir:3"],
    );
    folder.refuses("compile absent.arr -o k.cu", &["without values", "absent.arr:4", "`--in`"]);
    folder.refuses("compile within.tir -o k.cu", &["`x` lies within an output", "within.tir:2"]);
    assert!(!folder.path("k.cu").exists());
}

#[test]
#[ignore = "needs g++"]
fn names_stay_text() {
    let (input, output) = (r#"x"); #error */ ??/ é\"#, "int=y");
    let text = format!(
        "input {input:?}: f32[4]; output {output:?}: f32[4]; buffer context: f32[4] in nbin
         layer \"*/ }}\"
         for threadIdx in 0..2 {{ loadv context, {input:?}; storev {output:?}, context }}"
    );
    let folder = Folder::with(&[("1 *\".tir", &text), ("x.arr", "output x: f32[4]; x = 7")]);
    folder.exits(0, "run x.arr --out x.npy");
    folder.build_cuda("'1 *\".tir'");
    folder.harness_exits(
        0,
        &["--in", &format!("{input}=x.npy"), "--out", &format!("{output}=y.npy")],
    );
    folder.exits(0, "run x.arr --expect y.npy");
}

#[test]
#[ignore = "needs g++"]
fn the_harness_times_a_run_and_says_what_is_wrong() {
    let rows = "arg n in 0..4; input at: i32[3]; input x: f16[5, 2]; output y: f16[3, 2]
        y = gather(x, at) + convert(n, f16)";
    let folder = Folder::with(&[
        ("rows.arr", rows),
        ("x.arr", "output x: f16[5, 2]; x = 7"),
        ("at.arr", "param row = 4; output at: i32[3]; at = row"),
    ]);
    for arguments in ["x.arr --out x.npy", "at.arr --out at.npy", "at.arr -D row=5 --out far.npy"] {
        folder.exits(0, &format!("run {arguments}"));
    }
    folder.write("short.npy", &folder.bytes("x.npy")[..130]);
    folder.build_cuda("rows.arr");
    let run = |code, flags: &str| folder.harness_exits(code, &Vec::from_iter(flags.split(' ')));
    assert_has(
        &run(0, "--arg n=2 --in x=x.npy --in at=at.npy --out y=y.npy"),
        &["ms at best", "10 runs"],
    );
    folder.exits(0, "run rows.arr --arg n=2 --in x=x.npy --in at=at.npy --expect y.npy");
    for (code, flags, cause) in [
        (1, "--arg n=0 --in x=x.npy --in at=far.npy", "rows.arr:2: an index is out of range"),
        (2, "--arg n=4", "`n` must be from 0 to 3"),
        (2, "--arg n=1 --arg n=1", "`--arg n` is given twice"),
        (2, "--arg n=1 --repeat", "`--repeat` needs a value"),
        (2, "--arg n=1 --repeat -1", "cannot be negative"),
        (2, "--arg n=1 --in y=x.npy", "no `NAME=` that `--in` takes"),
        (0, "-h", "input x: f16, which NumPy saves as 'f2', in the shape (5,2)"),
        (2, "--repeat 1", "give `--arg n=VALUE`"),
        (2, "--arg n=0 --in x=x.npy", "give `--in at=FILE.npy`"),
        (2, "--arg n=0 --in x=at.npy --in at=at.npy", "`x` must be f16"),
        (2, "--arg n=0 --in x=short.npy --in at=at.npy", "cut short"),
        (2, "--arg n=0 --out y=rows.arr", "not named as a .npy file"),
    ] {
        assert_has(&run(code, flags), &[cause]);
    }
}

#[test]
#[ignore = "needs g++"]
fn the_harness_takes_no_other_type_of_the_same_size() {
    let source = "input a: e4m3[1]; input b: e5m2[1]; input c: bool[1]; output y: f32[1]
        y = convert(a, f32) + convert(b, f32) + convert(c, f32)";
    let folder = Folder::with(&[("p.arr", source)]);
    for (name, descr, byte) in [
        ("raw", "'|V1'", 0x38),
        ("e5m2", "'<f1'", 0x3c),
        ("record", "[('a', '|V1')]", 0x38),
        ("one", "'|b1'", 1),
        ("two", "'|b1'", 2),
    ] {
        let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': (1,), }}\n");
        let file = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &[byte]];
        folder.write(&format!("{name}.npy"), file.concat());
    }
    folder.build_cuda("p.arr");
    for (code, [a, b, c], printed) in [
        (0, ["raw", "e5m2", "one"], "ms at best"),
        (2, ["e5m2", "e5m2", "one"], "`a` must be e4m3"),
        (2, ["record", "e5m2", "one"], "`a` must be e4m3"),
        (2, ["raw", "raw", "two"], "element 0 has bits that bool lacks"),
    ] {
        let flags = format!("--in a={a}.npy --in b={b}.npy --in c={c}.npy");
        assert_has(&folder.harness_exits(code, &Vec::from_iter(flags.split(' '))), &[printed]);
    }
}

#[test]
#[ignore = "needs g++, and libisl"]
fn a_loop_nest_in_c_runs_on_tensor_cores() {
    let source = "void product(float a[32][48], float b[48][16], float c[32][16]) {
        #pragma scop
        for (int i = 0; i < 32; i++)
          for (int j = 0; j < 16; j++) {
            c[i][j] = 0;
            for (int k = 0; k < 48; k++) c[i][j] += a[i][k] * b[k][j];
          }
        #pragma endscop
        }";
    let fill =
        |name, shape| format!("input r: f32[{shape}]; output {name}: f32[{shape}]; {name} = r");
    let folder = Folder::with(&[
        ("p.c", source),
        ("a.arr", &fill("a", "32, 48")),
        ("b.arr", &fill("b", "48, 16")),
    ]);
    folder.exits(0, "run a.arr --out a.npy");
    folder.exits(0, "run b.arr --out b.npy");
    let flags = "p.c --precision tf32 --arithmetic hopper";
    folder.build_cuda(flags);
    assert_has(&folder.text("k.cu"), &[MMA]);
    folder.harness_exits(0, &["--in", "a=a.npy", "--in", "b=b.npy", "--out", "c=c.npy"]);
    folder.exits(0, &format!("run {flags} --in a=a.npy --in b=b.npy --expect c.npy"));
}
