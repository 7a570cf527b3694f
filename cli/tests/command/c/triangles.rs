//! Nests whose bounds and conditions depend on outer counters give gcc's bits on the accelerator.

use super::same_bits::check;

pub const MIN_MAX: &str =
    "#define MIN(a, b) ((a) < (b) ? (a) : (b))\n#define MAX(a, b) ((a) > (b) ? (a) : (b))\n";

/// Checks a region, which must keep this many sequential loops and guards. Returns the array IR.
#[track_caller]
fn check_loops(declarations: &str, region: &str, loops: usize) -> String {
    let array = check(declarations, &format!("{MIN_MAX}{region}"));
    assert_eq!(array.matches("loop ").count(), loops, "{array}");
    array
}

#[test]
#[ignore = "needs gcc and isl"]
fn a_triangle_is_taken_a_row_at_a_time() {
    let gram = check_loops(
        "double G[9][9], V[9][5];",
        "for (int r = 0; r < 9; r++) for (int c = r; c < 9; c++) {
           double dot = 0;
           for (int d = 0; d < 5; d++) dot += V[r][d] * V[c][d];
           G[r][c] = dot / (c - r + 1);
         }",
        1,
    );
    assert!(gram.contains("matmul("), "{gram}");
    let substitution = check_loops(
        "float U[12][12], x[12];",
        "for (int r = 11; r >= 0; r--) {
           for (int c = 11; c > r; c--) x[r] -= U[r][c] * x[c];
           x[r] /= U[r][r] + 3;
         }",
        1,
    );
    assert!(substitution.contains("matmul("), "{substitution}");
    check_loops(
        "double A[8][8];",
        "for (int p = 0; p < 8; p++) for (int r = p + 1; r < 8; r++) {
           A[r][p] /= A[p][p] + 3;
           for (int c = p + 1; c < 8; c++) A[r][c] -= A[r][p] * A[p][c];
         }",
        1,
    );
}

#[test]
#[ignore = "needs gcc and isl"]
fn an_empty_row_touches_nothing() {
    check(
        "double s[7], A[7][8], p[8], q[8];",
        "for (int i = 0; i < 8; i++) for (int j = 0; j < i; j++) s[i - 1] += A[i - 1][j] * i;
         for (int i = 0; i < 8; i++) for (int j = 0; j < i; j++) q[i] += p[j] * q[i - 1 - j];",
    );
}

#[test]
#[ignore = "needs gcc and isl"]
fn bands_strides_and_holes_are_scanned() {
    check_loops(
        "double y[20], B[20][20], x[20];",
        "for (int i = 0; i < 20; i++)
           for (int j = MAX(0, i - 2); j < MIN(20, i + 4); j++) y[i] += B[i][j] * x[j];",
        3,
    );
    check(
        "double A[11][11], f[11]; int n[11][11];",
        "for (int i = 0; i < 11; i++) for (int j = 0; j < 11; j++) {
           if (i != j) f[i] += A[i][j];
           if (2 * j < i || i + j == 12) n[i][j] = i * j; else n[i][j]++;
         }
         for (int i = 0; i < 10; i++) for (int j = 0; j <= i; j += 2) A[i][j + 1] -= A[j][i];",
    );
}

#[test]
#[ignore = "needs gcc and isl"]
fn a_statement_may_run_on_only_some_trips_of_a_sequential_loop() {
    check(
        "double u[9], v[9], kept[9];",
        "for (int t = 0; t < 6; t++) {
           for (int i = 0; i < 9; i++) u[i] += v[8 - i];
           if (t > 1) for (int i = 0; i < 9; i++) v[i] = u[i] / 3;
           if (t == 3) for (int i = t; i < 9; i++) v[i] -= kept[i];
         }",
    );
}

#[test]
#[ignore = "needs gcc and isl"]
fn a_pivot_splits_its_loops_and_an_extreme_of_integers_is_a_reduction() {
    check(
        "double A[7][9];",
        "for (int i = 0; i < 7; i++) for (int j = 0; j < 9; j++) A[i][j] /= A[i][4];",
    );
    let closure = check(
        "int d[10][10];",
        &format!(
            "{MIN_MAX}for (int m = 0; m < 10; m++) for (int a = 0; a < 10; a++)
               for (int b = 0; b < 10; b++) d[a][b] = MAX(d[a][b], d[a][m] / 2 - d[m][b] / 3);"
        ),
    );
    let is_guard = |line: &&str| line.trim().starts_with("loop 1,");
    assert_eq!(closure.lines().filter(|it| it.contains("loop") && !is_guard(it)).count(), 1);
    let chain = check(
        "int cost[9][9], w[10];",
        "for (int span = 1; span < 9; span++) for (int a = 0; a < 9 - span; a++)
           for (int cut = a; cut < a + span; cut++)
             if (cost[a][cut] + cost[cut + 1][a + span] + w[cut] < cost[a][a + span])
               cost[a][a + span] = cost[a][cut] + cost[cut + 1][a + span] + w[cut];",
    );
    assert!(chain.contains("min"), "{chain}");
}
