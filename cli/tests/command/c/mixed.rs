//! Mixed precision from C to C, and the paper's figures.

use super::{Kernel, MATMUL, gcc};
use crate::{Folder, assert_has};

const ARRAYS: &str = "double C[40][45], A[40][50], B[50][45], alpha;";

fn product(term: &str) -> String {
    "for (int i = 2; i < 40; i++) for (int j = 0; j < 44; j++) {
       C[i][j] *= 0.5;
       for (int k = 3; k < 50; k++) C[i][j] += TERM;
     }"
    .replace("TERM", term)
}

#[test]
#[ignore = "needs gcc and isl"]
fn figure_2_gives_equation_6_and_figure_8() {
    let folder = Folder::with(&[("k.c", MATMUL)]);
    let tree = folder.exits(0, "compile k.c --precision f32 --emit schedule-tree").out;
    let dependences = tree.lines().find(|line| line.starts_with("# dependences")).unwrap();
    let pairs =
        ["S0[i, j] -> S1[i' = i, j' = j, k = 0]", "S1[i, j, k] -> S1[i' = i, j' = j, k' = 1 + k]"];
    assert_has(dependences, &pairs);
    assert_eq!(dependences.matches("-> S").count(), 2);
    assert_has(&tree, &["extension:", "low_A[i, k]", "low_B[k, j]", "permutable: 1"]);

    let code = folder.exits(0, "compile k.c --precision f32 -O0 --emit c").out;
    let statements: Vec<_> = code.lines().map(str::trim).filter(|it| it.contains("] = ")).collect();
    let statements: Vec<_> = statements.iter().map(|it| it.replace(char::is_numeric, "")).collect();
    let figure = [
        "low_A[c][c] = (float)A[c][c];",
        "low_B[c][c] = (float)B[c][c];",
        "C[c][c] = ;",
        "C[c][c] = C[c][c] + low_A[c][c] * low_B[c][c];",
    ];
    assert_eq!(statements[2..6], figure);
    folder.write("new.c", code);
    gcc(&folder, "-Wall -Werror -O2 -c new.c");
}

#[test]
#[ignore = "needs gcc and isl"]
fn both_back_ends_multiply_low_and_add_high() {
    let kernel = Kernel::new(ARRAYS, &product("alpha * A[i][k] * B[k][j]"));
    for (precision, low) in [("f32", "float"), ("f16", "_Float16")] {
        let by_hand = format!("({low})(({low})(alpha * A[i][k]) * ({low})B[k][j])");
        let expected = Kernel::new(ARRAYS, &product(&by_hand)).expected();
        let flags = format!("--precision {precision}");
        assert!(kernel.emitted(&flags) == expected, "{}", kernel.folder.text("new.c"));
        assert!(kernel.accelerated(&flags) == expected);
    }
    assert_has(&kernel.folder.text("new.c"), &["_Float16[38][47]", "_Float16[47][44]"]);
    kernel.folder.refuses("compile k.c --precision e4m3 --emit c", &["no type", "f32 and f16"]);
}

#[test]
#[ignore = "needs gcc and isl"]
fn a_factor_that_changes_is_converted_where_it_is_used() {
    let region = "for (int i = 0; i < 40; i++) for (int j = 0; j < 40; j++)
                    for (int k = 0; k < j; k++) C[i][j] -= LOW C[i][k] * LOW B[k][j];";
    let expected = Kernel::new(ARRAYS, &region.replace("LOW", "(float)")).expected();
    let kernel = Kernel::new(ARRAYS, &region.replace("LOW", ""));
    assert!(kernel.emitted("--precision f32") == expected);
    let code = kernel.folder.text("new.c");
    assert!(code.contains("low_B") && !code.contains("low_C"), "{code}");
}

#[test]
#[ignore = "needs gcc and isl"]
fn the_points_of_a_plan_keep_their_precision() {
    let kernel = Kernel::new(ARRAYS, &product("A[i][k] * B[k][j]"));
    let (high, mut expected) = (kernel.expected(), kernel.emitted("--precision f32"));
    let points = [[2, 0], [17, 30], [39, 43]];
    for [row, column] in points {
        let bytes = (row * 45 + column) * 8..(row * 45 + column + 1) * 8;
        let element = &mut expected.get_mut("C").unwrap()[bytes.clone()];
        assert_ne!(*element, high["C"][bytes.clone()]);
        element.copy_from_slice(&high["C"][bytes]);
    }
    let plan = format!(
        r#"{{"format": 1, "products": {{"C": {{"precision": "f32", "points": {points:?}}}}}}}"#
    );
    kernel.folder.write("plan.json", plan);
    assert!(kernel.emitted("--plan plan.json") == expected, "{}", kernel.folder.text("new.c"));
    assert!(kernel.accelerated("--plan plan.json") == expected);
    let code = kernel.folder.text("new.c");
    let before_product = code.lines().take_while(|line| !line.contains("] * low_B"));
    assert!(before_product.last().unwrap().trim().starts_with("for ("), "{code}");

    kernel.folder.edit("plan.json", "[39, 43]", "[40, 43]");
    kernel.folder.refuses("compile k.c --plan plan.json --emit c", &["[40, 43] is outside"]);
    kernel.folder.edit("plan.json", "\"C\"", "\"D\"");
    kernel.folder.refuses("compile k.c --plan plan.json --emit c", &["the plan lists `D`"]);
}
