//! C, held against gcc. Whatever reads C needs gcc and isl, and so is ignored by default.

mod before;
mod errors;
mod guards;
mod mixed;
mod random;
mod same_bits;
mod triangles;

use std::collections::BTreeMap;
use std::process::Command;

use tensim::{DType, Declaration, Inputs, Machine, Program, Source, Tensor};

use crate::{Folder, assert_has};

const MATMUL: &str = include_str!("../../../../examples/matmul.c");
const DIFFUSION: &str = include_str!("../../../../examples/diffusion.c");

/// The bytes of variables, by name.
type Values = BTreeMap<String, Vec<u8>>;

/// A file `k.c` whose function `kernel` is one region, over global variables.
struct Kernel {
    folder: Folder,
    /// Each global, with random values.
    globals: BTreeMap<String, Tensor>,
}

fn file(declarations: &str, region: &str) -> String {
    let function = format!("void kernel(void) {{\n#pragma scop\n{region}\n#pragma endscop\n}}");
    format!("#include <math.h>\n{declarations}\n{function}\n")
}

impl Kernel {
    /// `declarations` are of the form `double a[2][3], b; int c;`.
    fn new(declarations: &str, region: &str) -> Self {
        let mut state = 1_u64;
        let mut random = || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 11) as f64 / (1_u64 << 52) as f64 - 1.0
        };
        let mut globals = BTreeMap::new();
        for (ty, names) in declarations.split(';').filter_map(|it| it.trim().split_once(' ')) {
            let (dtype, scale) = match ty {
                "double" => (DType::F64, None),
                "float" => (DType::F32, None),
                "int" => (DType::I32, Some(1000.0)),
                _ => (DType::I8, Some(127.0)),
            };
            for declarator in names.split(", ") {
                let mut parts = declarator.split(['[', ']']).filter(|part| !part.is_empty());
                let name = parts.next().unwrap().to_owned();
                let shape: Vec<u64> = parts.map(|len| len.parse().unwrap()).collect();
                let value = |_| scale.map_or(random(), |scale| (random() * scale).round());
                let values: Vec<_> = (0..shape.iter().product::<u64>()).map(value).collect();
                globals.insert(name, Tensor::from_f64(dtype, &shape, &values).unwrap());
            }
        }
        Self { folder: Folder::with(&[("k.c", &file(declarations, region))]), globals }
    }

    fn before(&self) -> Values {
        self.globals.iter().map(|(name, tensor)| (name.clone(), tensor.bytes().into())).collect()
    }

    /// The globals after gcc's build of `source` has run.
    fn native(&self, source: &str, flags: &str) -> Values {
        let each = |call: &str, stream: &str| -> String {
            let line =
                |name| format!("if (!{call}(&{name}, sizeof {name}, 1, {stream})) return 1;\n");
            self.globals.keys().map(line).collect()
        };
        let (read, write) = (each("fread", "stdin"), each("fwrite", "stdout"));
        let main = format!("int main(void) {{\n{read}kernel();\n{write}}}\n");
        self.folder.write("main.c", format!("#include <stdio.h>\n#include \"{source}\"\n{main}"));
        self.folder.write("in", self.before().into_values().flatten().collect::<Vec<_>>());
        gcc(&self.folder, &format!("-ffp-contract=off {flags} main.c -lm -o main"));
        let input = std::fs::File::open(self.folder.path("in")).unwrap();
        let output = Command::new(self.folder.path("main")).stdin(input).output().unwrap();
        assert!(output.status.success());
        let mut rest = &output.stdout[..];
        let mut take = |len| rest.split_off(..len).unwrap().to_vec();
        self.before().into_iter().map(|(name, bytes)| (name, take(bytes.len()))).collect()
    }

    fn expected(&self) -> Values {
        let expected = self.native("k.c", "");
        assert!(expected != self.before(), "the kernel changes nothing");
        expected
    }

    /// The globals after the emitted C has run.
    fn emitted(&self, flags: &str) -> Values {
        self.folder.exits(0, &format!("compile k.c {flags} -o new.c"));
        self.native("new.c", "-O1 -Wall -Werror")
    }

    /// The globals after a run on the accelerator.
    fn accelerated(&self, flags: &str) -> Values {
        self.folder.exits(0, &format!("compile k.c {flags} -o k.tbin"));
        let (machine, source) = (Machine::default(), self.folder.path("k.tbin"));
        let source = Source::open(source, &Default::default()).unwrap();
        let program = source.compile(&machine, &Default::default()).unwrap();
        let give =
            |inputs: Inputs, it: Declaration| inputs.tensor(it.name, self.globals[it.name].clone());
        let inputs = program.inputs().fold(Inputs::new(), give);
        let mut values = self.before();
        let outputs = program.run(&machine, &inputs, &Default::default()).unwrap().outputs;
        values.extend(outputs.into_iter().map(|(name, tensor)| (name, tensor.bytes().into())));
        values
    }
}

#[track_caller]
fn gcc(folder: &Folder, arguments: &str) {
    let mut command = Command::new("gcc");
    let output =
        command.current_dir(&folder.0).args(arguments.split_whitespace()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn an_input_and_an_output_may_share_a_name() {
    let text = crate::copy("i32").replace("y: i32[2, 3]", "y: i32[2, 3], name = x");
    let folder = Folder::with(&[("a.tasm", &text)]);
    folder.exits(0, "asm a.tasm -o a.tbin");
    folder.exits(0, "disasm a.tbin -o b.tasm");
    folder.exits(0, "asm b.tasm -o b.tbin");
    assert_eq!(folder.bytes("a.tbin"), folder.bytes("b.tbin"));

    let x = Tensor::from_f64(DType::I32, &[2, 3], &[1., 2., 3., 4., 5., 6.]).unwrap();
    let (program, inputs) =
        (Program::assemble("a", &text).unwrap(), Inputs::new().tensor("x", x.clone()));
    let run = program.run(&Machine::default(), &inputs, &Default::default()).unwrap();
    assert_eq!(run.outputs["x"].bytes(), x.bytes());
    folder.write("c.tasm", text + ".output z: i32[], name = x\n");
    folder.refuses("asm c.tasm", &["two symbols are named `x`"]);
}

#[test]
fn only_c_takes_its_flags() {
    let folder = Folder::with(&[("a.arr", crate::DENSE)]);
    folder.refuses("run a.arr -I .", &["has no headers"]);
    folder.refuses("run a.arr -D m", &["-D m=VALUE"]);
    folder.refuses("compile a.arr --emit c", &["has no C to write"]);
}

#[test]
#[ignore = "needs gcc and isl"]
fn sizes_come_from_macros_defines_and_inputs() {
    let text = "#include \"near.h\"\n#include <far.h>\n\
        double f(size n, const real *x, real y[][2]) {\n enum { ONE = 1, TWO };\n double sum = 0.5;\n\
        #pragma scop\n for (size i = 0; i < n / TWO; i++) { y[i][ONE] = x[i * n]; sum += x[i]; }\n\
        #pragma endscop\n return sum;\n}\n";
    let far = "#ifdef SINGLE\ntypedef float real;\n#else\ntypedef double real;\n#endif\n";
    let near = "#include <stdlib.h>\ntypedef size_t size;";
    let folder = Folder::with(&[("src/k.c", text), ("src/near.h", near), ("inc/far.h", far)]);
    let array = folder.exits(0, "compile src/k.c -I inc -D n=6 -DSINGLE --emit array").out;
    assert_has(&array, &["input x: f32[13]", "input y: f32[3, 2]", "output y': f32[3, 2]"]);
    assert_has(&array, &["output sum: f64[]", "f64[] = [0.5]"]);
    folder.refuses("run src/k.c -I inc", &["k.c:7", "`n` is a size", "-D n=VALUE"]);
    folder.refuses("run src/k.c", &["k.c:2", "far.h", "-I DIR"]);

    folder.write("six.arr", "output n: i64[]\nn = 6\n");
    folder.exits(0, "run six.arr --out n.npz");
    let report = folder.report("src/k.c -I inc --in n.npz --random 1 --check");
    assert_eq!(report["cycles"], folder.report("src/k.c -I inc -D n=6")["cycles"]);
}

#[test]
#[ignore = "needs gcc and isl"]
fn the_rest_of_the_file_stays_as_it_was() {
    let second = DIFFUSION.replace("diffuse", "again");
    let text = [b"/* \xe9 */\n", MATMUL.as_bytes(), second.as_bytes()].concat();
    let text = text.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
    let folder = Folder::with(&[]);
    folder.write("k.c", &text);
    folder.exits(0, "compile k.c -D M=8 -o new.c");
    let new = folder.bytes("new.c");
    let start = text.windows(7).position(|window| window == b"#pragma").unwrap();
    assert!(new.starts_with(&text[..start]) && new.ends_with(b"\r\n}\r\n"));
    let new = String::from_utf8_lossy(&new);
    assert_has(&new, &["}\r\n/* Heat spreading", "tensim_spells(\"8\", M)", "< (long)steps"]);
    gcc(&folder, "-Wall -Werror -fsyntax-only -DM=8 new.c");
    folder.refuses("run k.c", &["one region"]);
}

#[test]
#[ignore = "needs gcc and isl"]
fn line_directives_change_no_place() {
    let text = format!("#line 100 \"k.y\"\n{}", file("double x;", "# 7\nx = 1;"));
    let folder = Folder::with(&[("k.c", &text)]);
    folder.exits(0, "compile k.c -o new.c");
    gcc(&folder, "-Wall -Werror -fsyntax-only new.c");
    folder.edit("k.c", "x = 1", "x = z");
    folder.refuses("run k.c", &["k.c:7", "`z` is not declared"]);
}

#[test]
#[cfg(unix)]
#[ignore = "needs gcc and isl"]
fn paths_in_cc_start_from_the_working_folder_and_headers_from_the_source() {
    use std::os::unix::fs::PermissionsExt;

    let text = format!("#include \"x.h\"\n#include <far.h>\n{}", file("", "x = 1;"));
    let folder = Folder::with(&[("src/k.c", &text), ("src/x.h", "double x;"), ("x.h", "#error")]);
    folder.write("inc/far.h", "");
    folder.write("mycc", "#!/bin/sh\nexec gcc \"$@\"\n");
    std::fs::set_permissions(folder.path("mycc"), PermissionsExt::from_mode(0o755)).unwrap();
    let output = folder.command("run src/k.c").env("CC", "./mycc -Iinc").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
