//! Both back ends give gcc's bits.

use super::Kernel;

/// Checks both back ends, and returns the array IR.
#[track_caller]
pub fn check(declarations: &str, region: &str) -> String {
    let kernel = Kernel::new(declarations, region);
    let expected = kernel.expected();
    assert!(kernel.emitted("") == expected, "{}", kernel.folder.text("new.c"));
    let array = kernel.folder.exits(0, "compile k.c --emit array").out;
    assert!(kernel.accelerated("") == expected, "{array}");
    array
}

/// Checks that a region becomes one product, outside any loop.
#[track_caller]
fn check_product(declarations: &str, region: &str) {
    let array = check(declarations, region);
    assert!(array.matches("matmul(").count() == 1 && !array.contains("loop"), "{array}");
}

#[test]
#[ignore = "needs gcc and isl"]
fn a_product_is_raised_in_every_loop_order() {
    for order in ["ijk", "ikj", "jik", "jki", "kij", "kji"] {
        let trips = |counter| [35, 270, 37][counter as usize - 'i' as usize];
        let header = |it| format!("for (int {it} = 0; {it} < {}; {it}++)\n", trips(it));
        let loops: String = order.chars().map(header).collect();
        let region = loops + "C[i][j] += alpha * A[i][k] * B[j][k];";
        check_product("double C[35][270], A[35][37], B[270][37], alpha;", &region);
    }
}

#[test]
#[ignore = "needs gcc and isl"]
fn other_contractions_are_products_too() {
    check_product(
        "float C[5][7], A[5][6], B[6][7];",
        "for (int i = 0; i < 5; i++) for (int j = 0; j < 7; j++) {
           double sum = 0;
           for (int k = 5; k >= 0; k--) sum -= B[k][j] * A[i][k];
           C[i][j] = sum > 0 ? sum : 0.25;
         }",
    );
    check_product(
        "double y[2][4][6], x[2][3][14], w[4][3][3];",
        "for (int n = 0; n < 2; n++) for (int o = 0; o < 4; o++) for (int p = 0; p < 6; p++)
           for (int c = 0; c < 3; c++) for (int r = 0; r < 3; r++)
             y[n][o][p] = x[n][c][2 * p + r] * w[o][c][r] + y[n][o][p];",
    );
    check_product(
        "int C[3][4][5]; char A[3][4][9], B[3][9][5];",
        "for (int b = 0; b < 3; b++) for (int i = 1; i < 4; i++) for (int k = 0; k < 9; k += 2)
           for (int j = 0; j < 5; j++) C[b][i][j] += A[b][i][k] * B[b][k][j];",
    );
    check_product(
        "double A[3][4][5], W[5][5], row[5];",
        "for (int r = 0; r < 3; r++) for (int q = 0; q < 4; q++) {
           for (int p = 0; p < 5; p++) {
             row[p] = 0;
             for (int s = 0; s < 5; s++) row[p] += A[r][q][s] * W[s][p];
           }
           for (int p = 0; p < 5; p++) A[r][q][p] = row[p];
         }",
    );
}

#[test]
#[ignore = "needs gcc and isl"]
fn maps_and_reductions_follow_the_rules_of_c() {
    let array = check(
        "float x[9][8], y[9][8], total, scale[8]; double d[8], min; int n[8], c0; char b[8];",
        "for (int i = 0; i < 9; i++) for (int j = 0; j < 8; j++) {
           total -= x[i][j];
           scale[j] *= x[i][j];
           if (x[i][j] < 0 && !(j % 3)) y[i][j] = i - j / 2; else y[i][j] = 0.1 * x[8 - i][j];
         }
         for (int j = 0; j < 8; j++) {
           d[j] = fmax(sqrt(fabs(d[j])), sqrt(x[j][j])) - -floorf(9 * x[0][j]) / (min - (2 - d[j]));
           b[j] = n[j] = n[j] / 7 + (int)(x[1][j] * 50) + (n[j] >> 2 & c0) + (n[j] < c0);
           if (j > 2 && j <= 5) n[j]++;
         }",
    );
    assert!(!array.contains("loop"), "{array}");
}

#[test]
#[ignore = "needs gcc and isl"]
fn only_loops_that_carry_values_stay_loops() {
    let stencil = check(
        "double u[40], v[40], force[50];",
        "for (int t = 0; t < 50; t++) {
           u[0] = force[t] / (t + 1);
           for (int i = 1; i < 39; i++) v[i] = 0.3 * (u[i - 1] + u[i] + u[i + 1]);
           for (int i = 1; i < 39; i++) u[i] = v[i] + 0.1 * v[i + 1];
         }",
    );
    assert!(stencil.contains("loop 50") && !stencil.contains("loop 38"), "{stencil}");
    let scan = check(
        "double a[6][9], s[14];",
        "for (int i = 0; i < 6; i++) for (int j = 7; j >= 0; j--) a[i][j] += a[i][j + 1];
         for (int i = 0; i < 13; i++) s[i] = s[i + 1];",
    );
    assert!(scan.contains("loop 8") && scan.matches("loop").count() == 1, "{scan}");
    check(
        "double y[9], a[5][3], b[3][5], last, m;",
        "for (int i = 0; i < 5; i++) for (int j = 0; j < 5; j++) for (int k = 0; k < 3; k++)
           y[i + j] += a[i][k] * b[k][j];
         for (int i = 0; i < 9; i++) { last = y[i]; if (last > m) m = last; }",
    );
}

#[test]
#[ignore = "needs gcc and isl"]
fn any_affine_loops_are_generated_anew() {
    let kernel = Kernel::new(
        "double L[70][70], x[70], t;",
        "#define MIN(a, b) ((a) < (b) ? (a) : (b))
         for (int i = 69; i >= 0; i--) {
           t = x[i];
           for (int j = i + 1; j < MIN(70, i + 40); j++) t -= L[i][j] * x[j];
           x[i] = t / 8;
         }
         for (int i = 0; i < 70; i++) for (int j = 0; j <= i; j++) for (int k = 0; k < j; k += 3)
           if (i != j || k == 0) L[i][j] -= L[i][k] * L[j][k] / 64;",
    );
    let expected = kernel.expected();
    for flags in ["", "-O0"] {
        assert!(kernel.emitted(flags) == expected, "{}", kernel.folder.text("new.c"));
    }
    assert!(kernel.accelerated("") == expected);
}

#[test]
#[ignore = "needs gcc and isl"]
fn unsigned_counters_serve_where_nothing_wraps() {
    check("double x[6];", "for (unsigned i = 0; i < 6; i++) if (i > 0 && i - 1 < 3) x[i] = 0;");
}

#[test]
#[ignore = "needs gcc and isl"]
fn the_constants_and_tests_of_floats_are_known() {
    let values =
        "0 -0. DBL_TRUE_MIN DBL_MIN -DBL_MAX 1+DBL_EPSILON FLT_MAX 0x1.8p-3 INFINITY -HUGE_VAL NAN";
    let mut region = String::from("#include <float.h>\n");
    region.extend(values.split(' ').enumerate().map(|(i, value)| format!("x[{i}] = {value};\n")));
    region += "for (int i = 0; i < 11; i++) {
        n[i] = !!isnan(x[i]) + 2 * !!isfinite(x[i]) + 4 * !!isnormal(x[i]) + 8 * !!signbit(x[i])
          + 16 * isless(x[i], 1) + 32 * isunordered(x[i], 1.) + 64 * fpclassify(x[i]) + 512 * isinf(x[i]);
        f[i] = isnan(x[i]) ? -INFINITY : fmaxf(f[i], FLT_EPSILON); }";
    check("double x[11]; float f[11]; int n[11];", &region);
}
