//! Emitted C gives the source's results also where the new loops' assumptions fail.

use std::process::Command;

use super::gcc;
use crate::Folder;

/// Checks that a program prints the same once it has been emitted with `flags`, when both are built
/// with `build`. Returns how many times the source's loops ran.
#[track_caller]
fn fallbacks(program: &str, flags: &str, build: &str) -> usize {
    let text = program.replace('«', "\n#pragma scop\n").replace('»', "\n#pragma endscop\n");
    let folder =
        Folder::with(&[("k.c", &format!("#include <stdio.h>\n#include <stdlib.h>\n{text}"))]);
    folder.exits(0, &format!("compile k.c {flags} -o new.c"));
    folder.edit("new.c", "/* The source's loops. */", "fputc('!', stderr);");
    let warnings = "-Wall -Wno-unknown-pragmas -Wno-misleading-indentation -Werror";
    let [old, new] = ["k.c", "new.c"].map(|source| {
        gcc(&folder, &format!("-O1 {warnings} {build} {source} -o main"));
        Command::new(folder.path("main")).output().unwrap()
    });
    assert!(new.status.success() && !old.stdout.is_empty());
    assert_eq!(old.stdout, new.stdout, "{}", folder.text("new.c"));
    new.stderr.len()
}

#[test]
#[ignore = "needs gcc and isl"]
fn arrays_may_overlap() {
    let program = |ty: &str, calls: &str| {
        format!(
            "double m[32][8], *rows[32], g;
             void f(int n, {ty}) {{ «
               for (int j = 0; j < 7; j++) for (int i = 1; i < n; i++) b[i][j] = a[i - 1][j + 1] + g; » }}
             int main(void) {{
               for (int i = 0; i < 256; i++) (rows[i / 8] = m[i / 8 * 13 % 32])[i % 8] = i * i;
               {calls}
               for (int i = 0; i < 256; i++) printf(\"%g \", m[i / 8][i % 8]);
             }}"
        )
    };
    let (flat, ragged) = ("double a[][8], double b[][8]", "double **a, double **b");
    for (ty, calls, expected) in [
        (flat, "f(16, m, m + 16); f(16, m, m + 14); f(16, m + 16, m); f(0, m, m + 16);", 0),
        (flat, "f(16, m, m); f(16, m, m + 13);", 2),
        (ragged, "f(16, rows, rows + 16);", 0),
        (ragged, "f(16, rows, rows); rows[20] = rows[21]; f(16, rows, rows + 16);", 2),
    ] {
        assert_eq!(fallbacks(&program(ty, calls), "", ""), expected, "{calls}");
    }
    let edges = "void f(int n, int ***a, int *y) { «
          for (int i = 0; i < n; i++) y[i] = i > 0 && i < n - 1 ? a[i - 1][0][0] : 0; » }
        int main(void) { int x = 7, *row = &x, **planes[] = {0, &row, 0, 0}, y[3];
          f(3, planes + 1, y); printf(\"%d\", y[1]); }";
    assert_eq!(fallbacks(edges, "", ""), 0);
    let size = "int n = 3; void f(int *p) { « for (int i = 0; i < n; i++) p[0] -= 1; » }
                int main(void) { int k = 9; f(&k); f(&n); printf(\"%d %d\", k, n); }";
    assert_eq!(fallbacks(size, "", ""), 1);
}

#[test]
#[ignore = "needs gcc and isl"]
fn integers_may_wrap() {
    let program = |ty: &str, region: &str, sizes: [&str; 2]| {
        let calls =
            sizes.map(|n| format!("f({n}); for (int i = 0; i < 9; i++) printf(\"%d \", y[i]);"));
        format!("int y[9]; void f({ty} n) {{ «{region}» }} int main(void) {{ {} }}", calls.concat())
    };
    for (ty, region, sizes) in [
        ("unsigned", "for (unsigned i = n - 2; i < n + 2; i++) y[i - n + 2]++;", ["5", "1"]),
        ("size_t", "for (size_t i = 0; i < 4; i++) if (i < n - 1) y[i]++;", ["3", "0"]),
        ("int", "for (unsigned i = 0; i < 4; i++) if (i < (unsigned)n) y[i]++;", ["2", "-1"]),
        ("long", "for (int i = n; i < 4; i++) y[i]++;", ["1", "1L << 32"]),
        ("int", "if (n > 0) for (int i = 0; i < 8 / n; i++) y[i]++;", ["2", "0"]),
    ] {
        assert_eq!(fallbacks(&program(ty, region, sizes), "", ""), 1, "{region}");
    }
    let fixed = program("int", "for (int i = 0; i < n; i++) y[i]++;", ["4", "6"]);
    assert_eq!(fallbacks(&fixed, "-D n=4", ""), 1);
}

#[test]
#[ignore = "needs gcc and isl"]
fn macros_and_types_may_change() {
    let program = "#ifndef ALPHA\n#define ALPHA 1.5\n#endif\n#ifndef T\n#define T double\n#endif
        #ifdef SQUARE\n#define F(x) ((x) * (x))\n#else\n#define F(x) (x)\n#endif
        #define SCALE (ALPHA + 1)
        typedef T real;
        int main(void) { double y[4]; «
          for (int i = 0; i < 4; i++) { real t = F(i + /* ALPHA */
                                                   0.5) * SCALE;
        #ifdef NEGATE
            t = -t;
        #endif
            y[i] = t; } »
          printf(\"%g\", y[3]); }";
    assert_eq!(fallbacks(program, "", ""), 0);
    for change in ["-DALPHA=2", "-DSQUARE", "-DNEGATE", "-DT=int"] {
        assert_eq!(fallbacks(program, "", change), 1, "{change}");
        assert_eq!(fallbacks(program, change, change), 0, "{change}");
    }
}

#[test]
#[ignore = "needs gcc and isl"]
fn counters_keep_their_last_values() {
    let program = "int k, y[9]; void show(void) { printf(\"%d \", k); }
        int main(int argc, char **argv) { int i, j = 7; «
          for (i = 0; i < 5; i++) for (j = i; j < 9; j += 3) y[j]++;
          for (k = 8; k > 2; k--) y[k]++; »
          if (argc > 5) j = 0;
          show(); printf(\"%d %d\", i, j); }";
    assert_eq!(fallbacks(program, "", ""), 0);
}
