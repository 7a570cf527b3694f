//! Expressions. Under a region, a name with any subscripts is first taken whole, then placed.

use tensim_diag::Span;
use tensim_isa::CompareOp::{Eq, Ne};
use tensim_isa::{BinaryOp, UnaryOp};

use super::item::{Item, Operand, refusal};
use super::scope::Meaning;
use super::{Lowering, Result, error, fail};
use crate::front::arr::ast::{Expr, ExprId, ExprKind, Infix, Name};

const MAX_DEPTH: usize = 200;
const MAX_INLINED: usize = 1_000_000;

impl Lowering<'_> {
    pub(super) fn operand(&mut self, id: ExprId) -> Result<Operand> {
        let span = self.exprs[id].span;
        let item = self.nested(span, |this| this.evaluate(id))?;
        Ok(Operand { item, span })
    }

    /// Bounds both the host's stack and the growth that inlining causes.
    pub(super) fn nested<T>(
        &mut self,
        span: Span,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let expands = self.in_function() || self.modules.is_open();
        self.inlined += usize::from(expands);
        if self.depth == MAX_DEPTH {
            return fail(span, format!("expressions and calls nest more than {MAX_DEPTH} deep"));
        } else if expands && self.inlined > MAX_INLINED {
            let what = if self.in_function() { "calls" } else { "modules" };
            return fail(span, format!("{what} expand to more than {MAX_INLINED} expressions"));
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    fn evaluate(&mut self, id: ExprId) -> Result<Item> {
        let Expr { kind, span } = &self.exprs[id];
        match kind {
            ExprKind::Number(number) => Ok(Item::from(*number)),
            ExprKind::List(items) => {
                let values = items.iter().map(|&item| self.operand(item)?.value());
                values.collect::<Result<_>>().map(Item::List)
            }
            ExprKind::Unary(op, a) => self.unary(*op, *a),
            ExprKind::Infix(..) => self.chain(id),
            ExprKind::Call(name, arguments) => self.call(*name, arguments, *span),
            ExprKind::At(value, offset) => self.offset(*value, *offset, *span),
            ExprKind::Name(_) | ExprKind::Index(..) | ExprKind::Attribute(..) => {
                match self.reference(id)? {
                    Meaning::Placed(item, _) => Ok(item),
                    Meaning::Fixed(item) => item.try_map(|value| self.place(value, *span, true)),
                    _ => unreachable!("a reference is whole or placed"),
                }
            }
        }
    }

    /// Evaluates an expression, leaving an array whole if it is only named.
    pub(super) fn reference(&mut self, id: ExprId) -> Result<Meaning> {
        let Expr { kind, span } = &self.exprs[id];
        self.nested(*span, |this| match kind {
            ExprKind::Name(name) => this.named(*name),
            ExprKind::Index(base, subscripts) => {
                let base = this.whole(*base)?;
                this.index(base, subscripts, *span).map(Meaning::Fixed)
            }
            ExprKind::Attribute(base, name) => this.attribute(*base, *name).map(Meaning::Fixed),
            _ => this.evaluate(id).map(|item| match &this.region {
                Some(region) if item.values().iter().any(|value| value.rank() > 0) => {
                    Meaning::Placed(item, region.clone())
                }
                _ => Meaning::Fixed(item),
            }),
        })
    }

    pub(super) fn whole(&mut self, id: ExprId) -> Result<Operand> {
        let span = self.exprs[id].span;
        match self.reference(id)? {
            Meaning::Fixed(item) => Ok(Operand { item, span }),
            _ => fail(span, "this is computed under a region, so it cannot be used whole"),
        }
    }

    fn named(&self, name: Name<'_>) -> Result<Meaning> {
        let Name { text, span } = name;
        match self.lookup(name)? {
            Meaning::Variable(item) => Ok(Meaning::Fixed(item)),
            Meaning::Region(_) => fail(span, format!("`{text}` is a region, not a value")),
            Meaning::Placed(_, region)
                if !self.region.as_ref().is_some_and(|r| r.same_as(&region)) =>
            {
                fail(
                    span,
                    format!("`{text}` has only the elements of the region it was made under"),
                )
            }
            meaning => Ok(meaning),
        }
    }

    fn unary(&mut self, op: UnaryOp, a: ExprId) -> Result<Item> {
        let a = self.operand(a)?;
        let (span, labels) = (a.span, [a.label()]);
        let result = self.builder.unary(op, a.value()?);
        Ok(result.map_err(|cause| refusal(cause, span, &labels))?.into())
    }

    /// Walks `a + b + c + ...` without recursion, so that a sum may have any number of terms.
    fn chain(&mut self, mut first: ExprId) -> Result<Item> {
        let mut rest = vec![];
        while let Expr { kind: ExprKind::Infix(op, a, b), span } = self.exprs[first] {
            rest.push((op, b, span));
            first = a;
        }
        let mut a = self.operand(first)?;
        for (op, b, span) in rest.into_iter().rev() {
            let b = self.operand(b)?;
            a = Operand { item: self.infix(op, a, b, span)?, span };
        }
        Ok(a.item)
    }

    pub(super) fn infix(&mut self, op: Infix, a: Operand, b: Operand, span: Span) -> Result<Item> {
        if let Infix::Compare(op @ (Eq | Ne)) = op {
            match (&a.item, &b.item) {
                (Item::Type(a), Item::Type(b)) => return Ok(op.holds(a, b).into()),
                (Item::Fp8, Item::Fp8) => return Ok((op == Eq).into()),
                (Item::Fp8, Item::Type(_)) | (Item::Type(_), Item::Fp8) => {
                    return Ok((op == Ne).into());
                }
                (Item::List(_), Item::List(_)) => {
                    return Ok(op.holds(a.integers()?, b.integers()?).into());
                }
                _ => {}
            }
        }
        let labels = [a.label(), b.label()];
        let (a, b, builder) = (a.value()?, b.value()?, &mut self.builder);
        let dtype = a.dtype().or(b.dtype());
        let result = match op {
            Infix::Binary(op) => builder.binary(op, a, b),
            Infix::Compare(op) => builder.compare(op, a, b),
            Infix::FloorDivide if dtype.is_some_and(|dtype| !dtype.is_float()) => {
                let error = error(span, "`//` does not take integer arrays");
                return Err(error.help("`/` divides them, rounding toward zero").into());
            }
            Infix::FloorDivide => builder
                .binary(BinaryOp::Div, a, b)
                .and_then(|quotient| builder.unary(UnaryOp::Floor, quotient)),
        };
        Ok(result.map_err(|cause| refusal(cause, span, &labels))?.into())
    }

    fn offset(&mut self, value: ExprId, offset: ExprId, span: Span) -> Result<Item> {
        let Some(region) = self.region.clone() else {
            let error = error(span, "`@` is an offset from a region, and none is in force");
            let error = error.help("write one first, as in `[1..n-1] b = a@(1)`");
            return Err(error.help("a matrix product is `matmul(a, b)`").into());
        };
        let offset = self.operand(offset)?;
        if offset.item.values().len() != region.rank() {
            return Err(offset.expected(&format!("an offset in {} dimensions", region.rank())));
        }
        self.region = Some(region.moved(&offset.integers()?));
        let result = self.operand(value);
        self.region = Some(region);
        Ok(result?.item)
    }

    fn attribute(&mut self, base: ExprId, name: Name<'_>) -> Result<Item> {
        let base = if name.text == "dtype" { self.operand(base)? } else { self.whole(base)? };
        let (span, value) = (base.span, base.value()?);
        let result = match name.text {
            "shape" => {
                let lens = (0..value.rank()).map(|axis| self.builder.length(&value, axis));
                lens.collect::<std::result::Result<_, _>>().map(Item::List)
            }
            "ndim" => Ok((value.rank() as i64).into()),
            "dtype" => self.builder.settle(value).map(|(dtype, _)| Item::Type(dtype)),
            "T" => {
                let reversed: Vec<usize> = (0..value.rank()).rev().collect();
                self.builder.transpose(value, &reversed).map(Item::from)
            }
            other => {
                let error = error(name.span, format!("an array has no `.{other}`"));
                return Err(error.help("it has `.shape`, `.ndim`, `.dtype` and `.T`").into());
            }
        };
        result.map_err(|cause| refusal(cause, span, &[]))
    }
}
