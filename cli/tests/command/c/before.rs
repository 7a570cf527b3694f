//! The values that a region starts from on the accelerator: the source's, or an error.

use super::{Kernel, file};
use crate::{Folder, assert_has};

/// A file whose region sets `y[i]` to `value`, after the statements `before`.
fn source(globals: &str, before: &str, value: &str) -> String {
    let region = format!("for (int i = 0; i < 4; i++) y[i] = {value};");
    let headers = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n";
    let text = file(&format!("double y[4]; {globals}"), &region);
    headers.to_owned() + &text.replace("kernel(void) {", &format!("kernel(void) {{ {before}"))
}

/// Checks against gcc, with no input but `y`.
#[track_caller]
fn check(globals: &str, before: &str, value: &str) {
    let kernel = Kernel::new("double y[4];", "");
    kernel.folder.write("k.c", source(globals, before, value));
    assert!(kernel.accelerated("") == kernel.expected(), "{globals} {before}");
}

/// Checks the values that a run gives `y`.
#[track_caller]
fn gives(folder: &Folder, flags: &str, y: [i32; 4]) {
    folder.exits(0, &format!("run k.c {flags} --out y.npy"));
    assert!(folder.bytes("y.npy").ends_with(&y.map(|it| f64::from(it).to_le_bytes()).concat()));
}

#[test]
#[ignore = "needs gcc and isl"]
fn initialisers_are_used() {
    check("static const double w[4] = {1, 2, 3, 4};", "", "2 * w[i]");
    check("double a = 0.1f; int n = 3; float w[] = {1 / 3., -2, [3] = 7,};", "", "a * w[i] + n");
    check("extern int w[][2]; int w[4][2] = {{1}, 2, 3, [3][1] = 9};", "", "w[i][0] - w[i][1]");
    check("", "const double a = sqrt(2.0); double w[4] = {a, a * a}; static int z;", "w[i] + z");
    check("char w[] = {1, 2, 300, 4};", "int n = sizeof w / sizeof w[0];", "w[i] * n");
    check(
        "double w[4] = {5}; void show(double *p) { printf(\"%.s\", p[0] ? \"\" : \"\"); }",
        "show(w);",
        "w[i]",
    );
}

#[test]
#[ignore = "needs gcc and isl"]
fn plain_statements_before_the_region_are_run() {
    check("", "double a = 1; a += 2; if (a > 2) a *= a; else a = 0;", "a");
    check("double w[4];", "for (int k = 0; k < 4; k++) { float t = k % 3; w[k] = t / 7; }", "w[i]");
    check("", "int k = 4; double *w = malloc(32); while (k > 0) w[k - 1] = k, k--;", "w[i]");
    check("", "double *w = calloc(4, 8), v[4]; w[1] = 3; memset(v, 0, sizeof v);", "w[i] + v[i]");
    check("", "unsigned u = 0; u--; int k = u >> 28; for (int y = 0; y < 2; y++) k++;", "k");
    check("", "y[2] = 5;", "y[i] + 1");
}

#[test]
#[ignore = "needs gcc and isl"]
fn a_value_that_cannot_be_worked_out_is_refused_at_its_cause() {
    for (globals, before, reason) in [
        ("void fill(double *);", "double w[4]; fill(w);", "not run may change it"),
        ("double w[4]; void fill(void) { w[0] = 1; }", "fill();", "not run may change it"),
        ("double w[4] = {1}; void later(void) { w[0]++; }", "", "not run may change it"),
        (
            "typedef void *P; void fill(P);",
            "double x = 1; fill((P)&x); double w[4] = {x};",
            "on `x`",
        ),
        ("void make(double **p) { *p = calloc(4, 8); }", "double *w; make(&w);", "not run may"),
        ("double v[4];", "double *w = calloc(4, 8), **p = &w; *p = v;", "a pointer may"),
        ("double *fill(double *);", "double *w = fill(calloc(4, 8));", "cannot be followed"),
        ("double v[4];", "double *w = memcpy(malloc(32), v, 32);", "cannot be followed"),
        ("", "double *v, *w = v = calloc(4, 8); v[0] = 1;", "cannot be followed"),
        (
            "struct pair { double a, b; };",
            "double w[4] = {1}; struct pair *p = (struct pair *)w; p->b = 2;",
            "a pointer may",
        ),
        ("double x;", "double w[4] = {2 * x};", "depends on `x`"),
        ("int c;", "double w[4] = {1}; if (c) w[1] = 2;", "depends on `c`"),
        ("", "double w[4] = {tan(1)};", "cannot be followed"),
        ("double v[4];", "double *w = v; memset(w, 0, 32); v[0] = 1;", "a pointer may change it"),
        ("", "char w[] = \"abcd\";", "cannot be followed"),
        ("", "double w[4] = {1}; for (;;) { w[1] = 2; break; }", "cannot be followed"),
        ("", "double w[4] = {1}; goto on; w[1] = 2; on:;", "cannot be followed"),
        (
            "",
            "double w[4], *p = w; w[0] = w[1] = w[2] = w[3] = 1; *p = 2;",
            "a pointer may change it",
        ),
    ] {
        let folder = Folder::with(&[("k.c", &source(globals, before, "w[i]"))]);
        folder.refuses("run k.c", &["k.c:", "what `w` holds", reason]);
    }
    let text = source("", "double a = 1; for (int t = 0; t < 9; t++) {", "a");
    let text = text.replace("endscop\n", "endscop\na *= 2; }");
    Folder::with(&[("k.c", &text)]).refuses("run k.c", &["what `a` holds"]);
}

#[test]
#[ignore = "needs gcc and isl"]
fn a_given_value_replaces_an_initialiser_but_not_what_the_function_does() {
    let folder = Folder::with(&[("w.arr", "output w: f64[4]\nw = 7\n")]);
    folder.exits(0, "run w.arr --out w.npz");
    folder.write("k.c", source("double w[4] = {1, 2, 3, 4};", "", "2 * w[i]"));
    gives(&folder, "", [2, 4, 6, 8]);
    gives(&folder, "--in w.npz", [14; 4]);
    folder.write("k.c", source("void fill(double *);", "double w[4]; fill(w);", "w[i]"));
    gives(&folder, "--in w.npz", [7; 4]);
    folder.write("k.c", source("double w[4];", "w[1] = 0;", "w[i]"));
    gives(&folder, "--in w.npz", [7, 0, 7, 7]);
    folder.write("k.c", source("double w[4];", "w[1] *= 2;", "w[i]"));
    folder.refuses("run k.c --in w.npz", &["what `w` holds"]);
    folder.write("k.c", source("int n;", "n /= 2;", "n"));
    gives(&folder, "-D n=6", [3; 4]);
    folder.refuses("run k.c -D n=5000000000", &["its type is `int`"]);
}

#[test]
#[ignore = "needs gcc and isl"]
fn a_whole_program_starts_from_zeros_and_names_what_it_leaves_open() {
    let program = |main| source("double w[4];", "", "w[i] + 1") + main;
    let folder = Folder::with(&[("k.c", &program("int main() { kernel(); w[0] = 1; }"))]);
    gives(&folder, "", [1; 4]);
    for text in [
        program("void fill() { w[0] = 1; } int main() { fill(); kernel(); }"),
        program(
            "void fill() { w[0] = 1; } void (*f[])() = {fill}; int main() { f[0](); kernel(); }",
        ),
        program("__attribute__((constructor)) void fill() { w[0] = 1; } int main() { kernel(); }"),
        source("", "double w[4]; for (int k = 0; k < 4; k++) w[k] = rand();", "w[i]"),
    ] {
        folder.write("k.c", text);
        assert_has(&folder.exits(0, "run k.c").err, &["not run, so `w` is an input"]);
    }
}

#[test]
#[ignore = "needs gcc and isl"]
fn a_visible_overlap_is_refused() {
    let region = "\n#pragma scop\nfor (int i = 0; i < 4; i++) y[i] = x[3 - i];\n#pragma endscop\n";
    let called = |calls: &str| {
        format!("void f(double *x, double *y) {{{region}}}\ndouble a[8], b[8];\n{calls}")
    };
    for text in [
        format!("double x[4]; void f(void) {{ double *y = x; {region}}}"),
        format!("void f(double *x) {{ double *p, *y; p = &x[1]; y = p + 2; {region}}}"),
        called("void g(void) { f(a, b); f(a, a); }"),
        called("void g(double *p, double *q) { f(q, p); } void h(void) { g(b + 3, b); }"),
    ] {
        Folder::with(&[("k.c", &text)]).refuses("run k.c", &["`y`, which overlaps `x`"]);
    }
    let unsure = called("void g(int n) { f(a, a + n); }");
    Folder::with(&[("k.c", &unsure)]).refuses("run k.c", &["may overlap", "restrict"]);
    for text in [
        format!(
            "struct s {{ double *x, *y; }}; void f(struct s *s) {{ double *x = s->x, *y = s->y; {region}}}"
        ),
        unsure.replace("*y", "*restrict y"),
        called("void g(void) { f(a, b); f(b, a); f(a, &a[4]); }"),
        called(
            "void g(double *p, double *q) { for (;;) { f(p, q); double *t = p; p = q; q = t; } }",
        ),
    ] {
        Folder::with(&[("k.c", &text)]).exits(0, "run k.c");
    }
}

#[test]
#[ignore = "needs gcc and isl"]
fn the_tensor_ir_remembers_a_value_that_was_built_in() {
    let scalar = |value| format!("output n: i32[]\nn = {value}\n");
    let region = "for (int i = 0; i < n; i++) y[i] = 1;";
    let kernel = file("double y[4]; int n;", region);
    let folder = Folder::with(&[("k.c", &kernel), ("2.arr", &scalar(2)), ("3.arr", &scalar(3))]);
    for command in
        ["run 2.arr --out 2.npz", "run 3.arr --out 3.npz", "compile k.c --in 2.npz -o k.tir"]
    {
        folder.exits(0, command);
    }
    folder.exits(0, "run k.tir --in 2.npz --random 0");
    folder.refuses("run k.tir --in 3.npz --random 0", &["`n` is built into the program"]);
}
