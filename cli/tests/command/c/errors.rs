//! What is refused, and where.

use super::{MATMUL, file};
use crate::Folder;

#[test]
#[ignore = "needs gcc and isl"]
fn a_region_that_cannot_be_modelled_is_named_with_the_reason() {
    let each = |body: &str| format!("for (i = 0; i < 8; i++) {body}");
    let holes = Vec::from_iter((1..70).map(|at| format!("i != {}", 3 * at)));
    let cases = [
        (each("a[i * i] = 0;"), "`i * i` is not affine"),
        (each("a[i] = a[at[i]];"), "`at[i]` is not affine"),
        (each("a[i + 1] = 0;"), "index 8 is outside axis 0 of `a`, of size 8"),
        (each("for (int j = 0; j < i; j++) a[i + j] = 0;"), "index 13 is outside axis 0"),
        (each("for (int j = 0; j <= i; j++) a[i - j - 1] = 0;"), "index -1 is outside axis 0"),
        (
            format!("for (i = 0; i < 999; i++) if ({}) a[0] += i;", holes.join(" && ")),
            "into more than 64 pieces",
        ),
        (each("a[i] = f(1);"), "cannot call `f`"),
        (each("a[i] = tan(a[i]);"), "has no `tan`"),
        (each("a[i] = b;"), "`b` is not declared"),
        (each("a[i][i] = 0;"), "rank 1, but 2 subscripts"),
        (each("a[i] = s.x;"), "neither a number nor an array"),
        (each("i = 2;"), "counts a loop"),
        (each("{ a[i] = 0; break; }"), "cannot hold `break`"),
        (each("if (a[i] > 0) { a[i] = 0; at[i] = 1; }"), "one element"),
        (each("a[i] = 0; a[0] = i;"), "used outside its loop"),
        (each("a[i] = at[i]++;"), "`++` must be a statement of its own"),
        (each("if (i - 1u < 3) a[i] = 0;"), "`i - 1u` wraps round"),
        ("for (i = -2; i < 4u; i++) a[i + 2] = 0;".into(), "leaves the range of `unsigned`"),
        ("for (char c = 120; c < 128; c++) a[0] = 0;".into(), "`c` wraps round"),
        (each("a[i] = 0 0;"), "expected `;`"),
        ("for (i = 0; i != 8; i++) a[i] = 0;".into(), "does not bound `i`"),
        ("for (i = 0; i < 8; i--) a[i] = 0;".into(), "does not bound `i`"),
        ("for (i = 1; i < 8; i *= 2) a[i] = 0;".into(), "change by a constant"),
        ("a[1 / 0] = 0;".into(), "not a whole number"),
        (format!("a[0] = {}1;", "(".repeat(100_000)), "nested more than"),
        (format!("a[0] = {}1;", "a[1] + ".repeat(100_000)), "nested more than"),
        ("{".repeat(100_000), "nested more than"),
    ];
    for (region, reason) in cases {
        let text = file("double a[8], f(int); int i, at[8]; struct { int x; } s;", &region);
        Folder::with(&[("k.c", &text)]).refuses("run k.c", &["k.c:5", reason]);
    }
}

#[test]
#[ignore = "needs gcc and isl"]
fn a_file_needs_one_whole_region() {
    let body = "\n#pragma scop\nfor (i = 0; i < 8; i++) a[i] = 0;\n";
    let end = "#pragma endscop\n";
    let cases = [
        ("int a;".into(), "has no region"),
        (format!("int i, a[8]; {body}#pragma endscop"), "inside a function"),
        (format!("void f(int i, int *a) {{ {body} }}"), "no `#pragma endscop`"),
        (format!("void f(int i, int *a) {{ if (i) {body}#pragma endscop\n}}"), "put braces"),
        (format!("int f(int i, int *a) {{ {body}#pragma endscop\nreturn i; }}"), "read after"),
        (format!("void f(int i, int *a) {{ int *p = &i; {body}{end} *a = *p; }}"), "read after"),
        (
            format!("void f(int i, int *a) {{ while (*a) {{ a[9] = i; {body}{end}}} }}"),
            "read after",
        ),
        (format!("void f(int i) {{ int a[8]; {body}#pragma endscop\n}}"), "has no output"),
        ("#error stop".into(), "#error stop"),
    ];
    for (text, reason) in cases {
        Folder::with(&[("k.c", &text)]).refuses("run k.c", &["k.c:", reason]);
    }
}

#[test]
#[ignore = "needs gcc and isl"]
fn a_counter_that_an_outer_loop_sets_afresh_is_not_read_after_the_region() {
    let region = "\n#pragma scop\nfor (i = 0; i < 8; i++) for (j = 0; j < 8; j++) a[i] += j;";
    let before = "int j; for (i = 0; i < 8; i++) a[i] = t & i;";
    let text = format!(
        "void f(int i, int t, int *a) {{ do {{ {before}{region}\n#pragma endscop\n}} while (t--); }}"
    );
    Folder::with(&[("k.c", &text)]).exits(0, "compile k.c -o new.c");
}

#[test]
#[ignore = "needs gcc and isl"]
fn a_define_never_takes_the_place_of_a_typed_variable() {
    let folder = Folder::with(&[("k.c", &file("double x, d; int n;", "x = n / d;"))]);
    folder.refuses("run k.c -D d=2", &["`d` is a variable", "--in"]);
    folder.refuses("compile k.c -D d=0.1 --emit c", &["`d` is a variable"]);
    folder.refuses("run k.c -D n=1.5", &["`n` is a variable"]);
    folder.exits(0, "run k.c -D n=2");
}

#[test]
#[ignore = "needs gcc and isl"]
fn no_output_replaces_a_header() {
    let text = format!("#include \"x.h\"\n{}", file("", "x = 1;"));
    let folder = Folder::with(&[("src/k.c", &text), ("src/x.h", "double x;\n")]);
    folder.refuses("compile src/k.c --emit c -o src/x.h", &["reads that file"]);
    folder.refuses("compile src/k.c --emit asm -o src/x.h", &["reads that file"]);
    folder.refuses("compile src/k.c -o src/x.h", &["a file of another kind"]);
}

#[test]
#[ignore = "needs gcc and isl"]
fn a_define_that_would_do_nothing_is_refused() {
    let more = "#define TWICE(m) (m + m)\n#define ONE 1\nint f(int size) { return size; }\n";
    let folder = Folder::with(&[("k.c", &format!("#include <stdlib.h>\n{more}{MATMUL}"))]);
    folder.refuses("run k.c -D m=1024", &["no `m`", "did you mean `M`?"]);
    folder.refuses("compile k.c -D paper --emit c", &["no `paper`"]);
    folder.refuses("run k.c -D ONE=2", &["k.c:3", "defines `ONE` anew", "#ifndef"]);
    folder.refuses("run k.c -D size=2", &["k.c:4", "no region sees"]);
    folder.exits(0, "compile k.c -D M=4 -D ONE=1 -D NDEBUG --emit array");
}
