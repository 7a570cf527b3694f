//! Gives products a Tensor Core's arithmetic. That comes after every other format, since their
//! types decide which products it takes.

use tensim_diag::Diagnostic;
use tensim_isa::{DType, TensorCore};

use super::formats::Arrays;
use crate::array::{Op, Program, Statement, View, visit_mut};
use crate::tensor::Stmt;

pub fn assign(mut program: Program, core: TensorCore) -> Program {
    let Program { arrays, body, .. } = &mut program;
    visit_mut(body, &mut |statement| {
        if !products(statement, arrays).iter().any(|it| it.suits(core)) {
            return;
        }
        match &mut statement.op {
            Op::Matmul(product) | Op::Conv { product, .. } => product.arithmetic = core.into(),
            Op::Attention(attention) => attention.arithmetic = core.into(),
            _ => {}
        }
    });
    program
}

/// Of a program in the tensor IR. A product that states another arithmetic than `fused` keeps it.
pub fn assign_in_tensor_ir(body: &mut [Stmt], core: TensorCore) {
    for stmt in body {
        stmt.blocks_mut().into_iter().for_each(|block| assign_in_tensor_ir(block, core));
        if let Stmt::Op(op) = stmt {
            op.instr.add_as(core);
        }
    }
}

/// A warning if `core` takes none of a program's products, or leaves out one of narrow floats.
pub fn left_out(program: &Program, core: TensorCore) -> Option<Diagnostic> {
    let all = program.statements().flat_map(|statement| {
        products(statement, &program.arrays).into_iter().map(move |it| (statement, it))
    });
    let (taken, others): (Vec<_>, Vec<_>) = all.partition(|(_, product)| product.suits(core));
    let is_narrow =
        |it: &Types| it.operands.is_narrow_float() || (!it.is_bare && it.sums.is_float());
    let mut narrow = others.iter().filter(|(_, it)| is_narrow(it));
    let warning = match narrow.next() {
        Some((statement, product)) => {
            let (name, Types { operands, sums, is_bare }) = (&statement.origin.name, product);
            let kind = match is_bare {
                true => format!("{operands} operands with {sums} sums"),
                false => "scaled or sparse factors".into(),
            };
            let which = match narrow.count() {
                0 => format!("`{name}` keeps its"),
                more => format!("`{name}` and {more} more keep their"),
            };
            let warning =
                Diagnostic::warning(format!("{which} own arithmetic: {core} takes no {kind}"));
            warning.at(statement.origin.span)
        }
        None if taken.is_empty() => {
            Diagnostic::warning(format!("{core} takes none of the products"))
        }
        None => return None,
    };
    Some(warning.help(
        "Tensor Cores take f16, bf16, tf32 and fp8, by their generation; `--precision` gives those",
    ))
}

struct Types {
    operands: DType,
    sums: DType,
    /// Whether it has no companions.
    is_bare: bool,
}

impl Types {
    fn suits(&self, core: TensorCore) -> bool {
        self.is_bare && core.rule(self.operands, self.sums).is_some()
    }
}

/// Those of a statement's one product, or of an attention's two.
fn products(Statement { dst, op, .. }: &Statement, arrays: &Arrays) -> Vec<Types> {
    let dtype = |view: &View| arrays[view.array].dtype;
    if let Some(attention) = op.attention() {
        let types = |view| Types { operands: dtype(view), sums: attention.wide, is_bare: true };
        return vec![types(&attention.k), types(&attention.v)];
    }
    let types = op.product().map(|product| Types {
        operands: dtype(&product.a),
        sums: dtype(dst),
        is_bare: product.companions.is_empty(),
    });
    Vec::from_iter(types)
}
