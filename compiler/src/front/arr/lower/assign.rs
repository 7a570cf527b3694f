//! Assignments, to a view of an array or to the elements that indices pick.

use tensim_diag::Span;

use super::item::{Item, Operand, refusal};
use super::scope::Meaning;
use super::subscript::Selection;
use super::{Lowering, Result, error};
use crate::array::{ArrayId, Value};
use crate::front::arr::ast::{Assignment, ExprKind, Infix, Name, Stmt, StmtKind};

impl Lowering<'_> {
    /// The array behind a name, if it may be assigned.
    fn variable(&self, name: Name<'_>) -> Option<ArrayId> {
        match &self.frames.last()?.names.get(name.text)?.meaning {
            Meaning::Variable(Item::Value(array)) => Some(array.view()?.array),
            _ => None,
        }
    }

    /// Whether a statement may change what `value` reads.
    pub(super) fn overwrites(&self, statement: &Stmt<'_>, value: &Value) -> bool {
        statement.any(&|kind| match kind {
            StmtKind::Assign(it) => self.variable(it.name).is_some_and(|array| value.reads(array)),
            _ => false,
        })
    }

    pub(super) fn assign(&mut self, assignment: &Assignment<'_>, whole: Span) -> Result<()> {
        let &Assignment { name, target, update, value } = assignment;
        let Some(array) = self.variable(name) else {
            self.lookup(name)?;
            let mut error = error(name.span, format!("`{}` cannot be assigned", name.text));
            error.labels.extend(self.find(name).map(|found| (found.span, "defined here".into())));
            let help = match self.in_function() {
                true => "a function assigns only its own `var` arrays",
                false => "only `output`, `state` and `var` arrays can",
            };
            return Err(error.help(help).into());
        };
        let span = self.exprs[target].span;
        let (base, subscripts) = match &self.exprs[target].kind {
            ExprKind::Index(base, subscripts) => (*base, &subscripts[..]),
            _ => (target, &[][..]),
        };
        let base = self.whole(base)?;
        if base.item.values()[0].view().is_none_or(|view| view.array != array) {
            let copy =
                error(base.span, "this is a copy of some elements, so it cannot be assigned");
            return Err(copy
                .help("put all the subscripts in one `[ ]`, as in `y[rows, 0]`")
                .into());
        }
        let Selection { view, picks, mut labels } = self.select(base, subscripts, span)?;
        if let Some(picks) = picks {
            self.outside_region(span, "a scatter")?;
            let value = self.operand(value)?;
            labels.insert(0, value.label());
            let done = self.builder.scatter(&view, picks, value.value()?, update);
            return done.map_err(|cause| refusal(cause, span, &labels));
        }
        let view = self.place(view, span, false)?;
        let old = update.map(|_| self.operand(target)).transpose()?;
        let mut value = self.operand(value)?;
        if let Some((op, old)) = update.zip(old) {
            value =
                Operand { item: self.infix(Infix::Binary(op), old, value, whole)?, span: whole };
        }
        self.store(&view, span, value)
    }

    pub(super) fn store(&mut self, target: &Value, span: Span, value: Operand) -> Result<()> {
        let labels = [value.label(), (span, target.to_string())];
        self.builder.assign(target, value.value()?).map_err(|cause| refusal(cause, span, &labels))
    }
}
