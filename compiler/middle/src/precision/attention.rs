//! Attention under a plan. It stays one operation where its products only round their operands.

use std::collections::BTreeMap;

use super::editor::Editor;
use super::site::Site;
use super::{Choice, Plan, Precision};
use crate::array::{Attention, Op, Program, Statement};

/// Whether the plan neither splits nor scales the operands of an attention's products, nor promotes
/// parts. A causal one keeps its cache as it is, unless the plan lists its products.
pub fn stays_whole(program: &Program, statement: &Statement, plan: &Plan) -> bool {
    let Some(Attention { k, v, is_banded, .. }) = statement.op.attention() else { return true };
    let names = Attention::product_names(&program.arrays[statement.dst.array]);
    names.iter().zip([k, v]).all(|(name, operand)| {
        let listed = plan.products.get(name);
        let is_scaled = |it: Precision| it.is_scaled() && (!is_banded || listed.is_some());
        let needs_products = |it: Precision| {
            (it.terms() > 1 || is_scaled(it)) && it.lowers(program.arrays[operand.array].dtype)
        };
        !plan.formats_of(name).precision.is_some_and(needs_products)
            && listed.is_none_or(Choice::is_uniform)
    })
}

impl Plan {
    /// The plan under today's names. Plans were once made for programs in which attention was written
    /// out, and they list its two products by the arrays that those wrote.
    pub fn migrated(mut self, program: &Program) -> Self {
        let written: Vec<_> = Site::all(program).map(|site| &site.array.name).collect();
        for Statement { dst, op, origin } in program.statements() {
            let Some(attention) = op.attention() else { continue };
            let result = &program.arrays[dst.array];
            // Such an array had the name of a tensor, or that of a statement and a number.
            let listed = |stems: &[&str]| {
                let names = self.products.keys().filter(|name| !written.contains(name));
                let numbered = names.filter_map(|name| Some((number(name, stems)?, name.clone())));
                BTreeMap::from_iter(numbered).into_values().collect::<Vec<_>>()
            };
            let spelt: Vec<_> = attention.spelt.iter().map(String::as_str).collect();
            let old = match (&listed(&spelt)[..], &listed(&[&origin.name, &result.name])[..]) {
                ([], [scores, sums]) => [Some(scores), Some(sums)].map(|name| name.cloned()),
                ([], [only]) if spelt.is_empty() && number(only, &[&origin.name]) == Some(1) => {
                    [Some(only.clone()), None]
                }
                (scores @ ([] | [_]), sums @ ([] | [_])) => {
                    [scores, sums].map(|it| it.first().cloned())
                }
                _ => continue,
            };
            // Beside another product of the same statement, a number may have meant either.
            let is_sibling =
                |name: &&String| number(name, &[&origin.name]).is_some_and(|it| it < u64::MAX);
            if written.iter().any(is_sibling) {
                continue;
            }
            for (old, new) in old.into_iter().zip(Attention::product_names(result)) {
                let choice = old.and_then(|old| self.products.remove(&old));
                self.products.extend(choice.map(|choice| (new, choice)));
            }
        }
        self
    }
}

/// The number after one of `stems` in a name such as `y.3`. A stem alone counts as the last.
fn number(name: &str, stems: &[&str]) -> Option<u64> {
    stems.iter().find_map(|stem| match name.strip_prefix(stem)? {
        "" => Some(u64::MAX),
        rest => rest.strip_prefix('.')?.parse().ok(),
    })
}

impl Editor {
    /// Emits a statement, with the operands rounded if it is an attention.
    pub(super) fn attend(&mut self, mut statement: Statement, plan: &Plan) {
        if let Op::Attention(attention) = &mut statement.op {
            let [scores, sums] = &Attention::product_names(&self.arrays[statement.dst.array]);
            let Attention { q, k, v, .. } = &mut **attention;
            for (operand, name) in [(q, scores), (k, scores), (v, sums)] {
                if let Some(low) = plan
                    .formats_of(name)
                    .precision
                    .filter(|it| !it.is_scaled() && it.lowers(self.dtype(operand)))
                {
                    *operand = self.terms(operand, low, &statement.origin).remove(0);
                }
            }
        }
        self.emit(statement);
    }
}
