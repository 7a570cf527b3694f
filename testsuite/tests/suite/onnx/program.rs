//! What the optimiser is given: few statements, under the nodes' names, and no copies.

use tensim::DType::{self, F32, I8, I32, I64};
use tensim_compiler::array::{Op, Program, Role};
use tensim_compiler::front::onnx::{Host, import};
use tensim_isa::Tensor;

use super::graph;
use super::wire::{Graph, branch, int, ints};

struct Alone;

impl Host for Alone {
    fn shape(&self, _: &str) -> Result<Option<Vec<u64>>, String> {
        Ok(None)
    }

    fn input(&self, _: &str, _: DType) -> Result<Option<Tensor>, String> {
        Ok(None)
    }

    fn file(&self, _: &str) -> Result<Option<bytes::Bytes>, String> {
        Ok(None)
    }
}

pub fn program(graph: Graph) -> Program {
    import(graph.model(24).into(), &[], &Alone).unwrap().program
}

pub fn names(program: &Program) -> Vec<&str> {
    program.statements().map(|statement| &*statement.origin.name).collect()
}

#[test]
fn shape_arithmetic_and_views_leave_no_statement() {
    let graph = graph()
        .input("x", F32, "2 3 4")
        .input("w", F32, "5 4")
        .constant("w", F32, &[5, 4], &[1.0; 20])
        .constant("rest", I64, &[1], &[-1.0])
        .node("batch = Shape x", &[int("end", 1)])
        .node("to = Concat batch rest", &[int("axis", 0)])
        .node("t = Transpose w", &[])
        .node("unused = Exp x", &[])
        .node("p = MatMul x t", &[])
        .node("r = Relu p", &[])
        .node("y = Reshape r to", &[]);
    let file = bytes::Bytes::from(graph.model(18));
    let program = import(file.clone(), &[], &Alone).unwrap().program;
    assert_eq!(names(&program), ["to_p", "to_r"]);
    let Op::Matmul(product) = &program.statements().next().unwrap().op else { panic!() };
    assert_eq!((&*product.a.shape, &*product.b.strides), (&[6, 4][..], &[1, 4][..]));
    let Role::Constant(Some(weights)) = &program.arrays[product.b.array].role else { panic!() };
    assert!(file.as_ptr_range().contains(&weights.as_ptr()), "the weights were copied");
}

#[test]
fn a_branch_on_a_shape_is_taken_at_import() {
    let arm = |name, op| branch(name, graph().node(&format!("{op} = {op} x"), &[]).output(op));
    let graph = graph()
        .input("x", F32, "3")
        .constant("three", I64, &[], &[3.0])
        .node("size = Size x", &[])
        .node("is = Equal size three", &[])
        .node("y = If is", &[arm("then_branch", "Neg"), arm("else_branch", "Abs")]);
    assert_eq!(names(&program(graph)), ["to_Neg"]);
}

#[test]
fn dequantised_factors_are_multiplied_as_integers() {
    let graph = graph()
        .input("x", I8, "1 2 4 4")
        .constant("w", I8, &[2, 2, 3, 3], &[1.0; 36])
        .constant("scale", F32, &[], &[0.5])
        .constant("zero", I8, &[], &[-3.0])
        .node("a = DequantizeLinear x scale zero", &[])
        .node("b = DequantizeLinear w scale", &[])
        .node("y = Conv a b", &[ints("pads", &[1; 4])]);
    let program = program(graph);
    assert_eq!(names(&program), ["to_y", "to_y"]);
    let conv = program.statements().next().unwrap();
    let Op::Conv { product, fill, .. } = &conv.op else { panic!() };
    let types = [&product.a, &product.b, &conv.dst].map(|view| program.arrays[view.array].dtype);
    assert_eq!((types, *fill as i8), ([I8, I8, I32], -3));
}

#[test]
fn the_manual_lists_the_operators() {
    const HEADING: &str = "| Family | Operators |\n|---|---|\n";
    let docs = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs");
    let page = std::fs::read_to_string(format!("{docs}/onnx.md")).unwrap();
    let (before, table) = page.split_once(HEADING).unwrap();
    let mut page = format!("{before}{HEADING}");
    for (family, operators) in tensim_compiler::front::onnx::operators() {
        let show = |(name, since): (&str, i64)| match since {
            ..=7 => name.to_owned(),
            _ => format!("{name} ({since})"),
        };
        let names: Vec<_> = operators.into_iter().map(show).collect();
        page += &format!("| {family} | {} |\n", names.join(", "));
    }
    page.extend(table.split_inclusive('\n').skip_while(|line| line.starts_with('|')));
    let mut mint = goldenfile::Mint::new(docs);
    std::fs::write(mint.new_goldenpath("onnx.md").unwrap(), page).unwrap();
}
