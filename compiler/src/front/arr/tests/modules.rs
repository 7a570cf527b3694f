//! Modules, `learned` arrays, and the names that they make.

use super::values::assert_exact;
use super::{lower, try_lower};
use crate::array::Role;

#[test]
fn each_copy_of_a_module_knows_its_number_at_compile_time() {
    assert_exact(&[
        ("f32", "module m for i in 1..4 { y += sum(v[..i]) }", "10"),
        (
            "f32",
            "module m for i in 0..5:2 { if i > 0 { let t = [1, 0, 20, 0, 300][i]; y += t } }",
            "320",
        ),
        ("f32", "module a { let t = 1; y += t }; module b { let t = 2; y += t }", "3"),
        ("f32", "let module = 2; var learned: f32; learned = module; y = learned", "2"),
    ]);
}

#[test]
fn full_names_follow_modules_and_calls() {
    let program = lower(
        "fn scaled(x) { learned weight: f32; return x * weight }
         fn twice(x) { let first = scaled(x); return scaled(first) }
         output y: f32
         module layers for l in 0..2 { module mlp { input x: f32; let up = twice(x); y += up } }",
    );
    let inputs = program.arrays.values().filter(|it| matches!(it.role, Role::Input { .. }));
    let inputs: Vec<_> = inputs.map(|it| it.name.as_str()).collect();
    assert_eq!(
        inputs[3..],
        ["layers.1.mlp.x", "layers.1.mlp.up.first.weight", "layers.1.mlp.up.weight"]
    );
    assert_eq!(&*program.statements().next().unwrap().origin.name, "layers.0.mlp.up");
}

#[test]
fn mistakes_are_told_once() {
    for (text, message) in [
        ("fn f(x) { learned w: f32; return x * w }; y = f(f(1))", "`y.w` is declared twice"),
        ("module m for i in 0..9 { y = z }", "unknown name `z`"),
        ("for t in 0..2 { module m for i in t..t + 1 { } }", "must be known at compile time"),
        ("for t in 0..2 { module m { input x: f32 } }", "must be declared outside"),
        ("fn f() { module m { return 1 } }", "cannot leave a module"),
        ("learned w: f32 = 1", "cannot be given a value"),
        ("module m for i in 0..1000000000000 { }", "modules expand to more than"),
        ("let n = uniform_loads(4, 2, 3)", "cannot choose 3 of 2"),
    ] {
        let errors = try_lower(&format!("output y: f32; {text}"), &[]).unwrap_err();
        assert!(errors.len() == 1 && errors[0].message.contains(message), "{text}: {errors:?}");
    }
}

#[test]
fn uniform_routing_gives_each_token_different_experts() {
    assert_exact(&[
        ("i32[3]", "y = stack(uniform_loads(7, 3, 3))", "7 7 7"),
        ("i32", "y = sum(stack(uniform_loads(50, 8, 2, seed = (1, 2))))", "100"),
        ("bool", "y = max(abs(stack(uniform_loads(8000, 8, 2)) - 2000), axis = 0) < 160", "1"),
    ]);
}

#[test]
fn a_list_can_be_defined() {
    let text = "param sizes = [1, 1]; output y: f32[sizes[1]]";
    let program = try_lower(text, &[("sizes", "[2, 3]")]).unwrap();
    assert_eq!(program.arrays.values().next().unwrap().shape[..], [3]);
}
