//! Attention under a plan. It stays one operation where its products only round their operands.

use super::editor::Editor;
use super::{Choice, Plan, Precision};
use crate::array::{Attention, Op, Program, Statement};

/// Whether the plan neither splits the operands of an attention's products, nor promotes parts.
pub fn stays_whole(program: &Program, statement: &Statement, plan: &Plan) -> bool {
    let Some(Attention { k, v, .. }) = statement.op.attention() else { return true };
    let names = Attention::product_names(&program.arrays[statement.dst.array]);
    names.iter().zip([k, v]).all(|(name, operand)| {
        let is_split =
            |it: Precision| it.terms() > 1 && it.lowers(program.arrays[operand.array].dtype);
        let is_plain = |choice: &Choice| *choice == Choice::from(choice.precision);
        !plan.precision_of(name).is_some_and(is_split)
            && plan.products.get(name).is_none_or(is_plain)
    })
}

impl Editor {
    /// Emits a statement, with the operands rounded if it is an attention.
    pub(super) fn attend(&mut self, mut statement: Statement, plan: &Plan) {
        if let Op::Attention(attention) = &mut statement.op {
            let [scores, sums] = &Attention::product_names(&self.arrays[statement.dst.array]);
            let Attention { q, k, v, .. } = &mut **attention;
            for (operand, name) in [(q, scores), (k, scores), (v, sums)] {
                if let Some(low) =
                    plan.precision_of(name).filter(|it| it.lowers(self.dtype(operand)))
                {
                    *operand = self.terms(operand, low, &statement.origin).remove(0);
                }
            }
        }
        self.emit(statement);
    }
}
