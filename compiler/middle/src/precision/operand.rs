//! Converts a product's operand to its terms, as seldom as that can be done: a constant at compile
//! time, and anything else once for each time it is written, outside the loops that only read it.

use tensim_isa::BinaryOp;

use super::editor::{Editor, converted, read, retarget, unbroadcast};
use super::form::float;
use super::{Precision, constant};
use crate::array::{ArrayId, Expr, Func, Item, Op, Origin, Role, Statement, View};

/// An array is converted whole if a product reads this share of it. Other products mostly read the
/// rest, and the conversion can then be fused with the statement that wrote it.
const WHOLE_FROM: f64 = 0.25;

impl Editor {
    /// The terms that stand for `view`, the largest first.
    pub fn terms(&mut self, view: &View, precision: Precision, origin: &Origin) -> Vec<View> {
        let array = &self.arrays[view.array];
        let whole = View::whole(view.array, &array.shape);
        let depth = self.last_written(view.array);
        let moves =
            self.scopes[1..].iter().zip(view.moves.iter().skip(self.arguments.len())).skip(depth);
        let places: f64 =
            moves.filter(|(_, step)| **step != 0).map(|(s, _)| s.trips as f64).product();
        let share = view.distinct_elements() as f64 * places / whole.elements() as f64;
        if (share >= WHOLE_FROM && view.lengths.is_empty())
            || matches!(array.role, Role::Constant(_))
        {
            let terms = self.convert(whole, precision, depth, origin);
            return terms.into_iter().map(|term| retarget(view, term)).collect();
        }
        // The copy keeps the order in which the elements lie.
        let part = unbroadcast(view);
        let order = part.memory_order();
        let part = part.permute(&order);
        let terms = self.convert(part.clone(), precision, self.steady_depth(view), origin);
        let seen = |term| {
            let all = View::whole(term, &part.shape).unpermute(&order).broadcast(&view.shape);
            View { lengths: view.lengths.clone(), ..all.expect("only broadcasts were dropped") }
        };
        terms.into_iter().map(seen).collect()
    }

    /// Arrays in the shape of `part` that hold its terms, from `depth` loops deep.
    fn convert(
        &mut self,
        part: View,
        precision: Precision,
        depth: usize,
        origin: &Origin,
    ) -> Vec<ArrayId> {
        let key = (part, precision);
        if let Some(terms) = self.scopes.iter().find_map(|scope| scope.converted.get(&key)) {
            return terms.clone();
        }
        let (part, array) = (&key.0, &self.arrays[key.0.array]);
        let roles = match &array.role {
            Role::Constant(Some(data)) => {
                let terms = constant::split(data, array.dtype, precision);
                terms.into_iter().map(|term| Role::Constant(Some(term))).collect()
            }
            Role::Constant(None) => vec![Role::Constant(None); precision.terms()],
            _ => vec![Role::Temporary; precision.terms()],
        };
        let is_computed = roles[0] == Role::Temporary;
        let declare =
            |role| self.declare((part, precision.name()), precision.dtype(), &part.shape, role);
        let terms: Vec<_> =
            roles.into_iter().map(declare).map(|it| part.dense_in(it.array)).collect();
        if is_computed {
            self.split(part, &terms, precision, depth, origin);
        }
        let terms: Vec<_> = terms.iter().map(|term| term.array).collect();
        self.scopes[depth].converted.insert(key, terms.clone());
        terms
    }

    /// [`Precision::split`], as statements.
    fn split(
        &mut self,
        part: &View,
        terms: &[View],
        precision: Precision,
        depth: usize,
        origin: &Origin,
    ) {
        let (from, low) = (self.dtype(part), precision.dtype());
        let wide = if terms.len() > 1 { from.accumulator() } else { from };
        let name = self.arrays[terms[0].array].name.as_str().into();
        let origin = Origin { name, span: origin.span };
        let mut rest = converted(read(part), from, wide);
        for term in terms {
            let op = Op::Map(Expr::Apply(Func::Narrow { to: low }, vec![rest.clone()]));
            let statement = Statement { dst: term.clone(), op, origin: origin.clone() };
            self.push(depth, Item::Statement(statement));
            let taken = converted(read(term), low, wide);
            rest = Expr::Apply(Func::Binary(BinaryOp::Sub), vec![rest, taken]);
            if let Some(scale) = precision.scale() {
                let scale = Expr::Literal(wide, float(scale, wide));
                rest = Expr::Apply(Func::Binary(BinaryOp::Mul), vec![rest, scale]);
            }
        }
    }
}
