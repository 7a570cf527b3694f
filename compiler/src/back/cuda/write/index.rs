//! Indices as C++, the loops that count them, and the elements that they name.

use tensim_isa::{BinaryOp, CompareOp, DType};

use super::Writer;
use super::names::{element, type_name};
use crate::back::cuda::storage::Place;
use crate::back::cuda::task::Operand;
use crate::tensor::{Atom, Expr, Storage, TensorId, Tile};

/// Leaves an `int` room to step past the end of a loop.
const NARROW: i128 = 1 << 30;

impl Writer<'_> {
    pub(super) fn expr(&self, expr: &Expr) -> String {
        self.is_wide.set(self.is_wide.get() || self.facts.magnitude(expr) > NARROW);
        // Only unsigned arithmetic wraps in C++.
        let wraps = self.facts.may_wrap(expr);
        let terms = expr.terms().iter().map(|(atom, factor)| {
            let atom = self.atom(atom);
            (*factor, Some(if wraps { format!("uint64_t({atom})") } else { atom }))
        });
        let constant =
            (expr.offset() != 0 || expr.constant().is_some()).then_some((expr.offset(), None));
        let mut text = String::new();
        for (factor, atom) in terms.chain(constant) {
            let is_subtracted = factor < 0 && factor != i64::MIN && !text.is_empty();
            let factor = if is_subtracted { -factor } else { factor };
            text += if is_subtracted {
                " - "
            } else if text.is_empty() {
                ""
            } else {
                " + "
            };
            text += &match atom {
                Some(atom) if factor == 1 => atom,
                Some(atom) => format!("{} * {atom}", literal(factor)),
                None => literal(factor),
            };
        }
        if wraps && expr.constant().is_none() { format!("Index({text})") } else { text }
    }

    fn atom(&self, atom: &Atom) -> String {
        let (op, x) = match atom {
            Atom::Var(var) => return self.vars[*var].clone(),
            Atom::Compare(op, x) => return format!("Index({})", self.comparison(*op, x)),
            Atom::Binary(op, x) => (op, x),
        };
        let call = |name| format!("{name}({}, {})", self.expr(&x[0]), self.expr(&x[1]));
        let infix = |sign| format!("({} {sign} {})", self.grouped(&x[0]), self.grouped(&x[1]));
        match op {
            BinaryOp::Add | BinaryOp::Sub => unreachable!("a sum absorbs it"),
            BinaryOp::Mul if self.facts.range(&atom.clone().into()).high == i64::MAX.into() => {
                format!("Index(uint64_t({}) * {})", self.expr(&x[0]), self.grouped(&x[1]))
            }
            BinaryOp::Mul => infix("*"),
            BinaryOp::Div => infix("/"),
            BinaryOp::Rem => infix("%"),
            BinaryOp::And => infix("&"),
            BinaryOp::Or => infix("|"),
            BinaryOp::Xor => infix("^"),
            BinaryOp::Min => call("lesser"),
            BinaryOp::Max => call("greater"),
            BinaryOp::Pow => call("power"),
            BinaryOp::Shl => call("shift_left"),
            BinaryOp::Shr => call("shift_right"),
        }
    }

    fn grouped(&self, expr: &Expr) -> String {
        let is_one = matches!((expr.terms(), expr.offset()), ([], _) | ([(_, 1)], 0));
        if is_one { self.expr(expr) } else { format!("({})", self.expr(expr)) }
    }

    fn comparison(&self, op: CompareOp, [a, b]: &[Expr; 2]) -> String {
        format!("{} {op} {}", self.expr(a), self.expr(b))
    }

    /// That it is not zero.
    pub(super) fn condition(&self, cond: &Expr) -> String {
        match (cond.terms(), cond.offset()) {
            ([(Atom::Compare(op, x), 1)], 0) => self.comparison(*op, x),
            _ => format!("{} != 0", self.expr(cond)),
        }
    }

    /// That none of them is zero, unless that is sure.
    pub(super) fn conjunction(&self, conds: &[Expr]) -> Option<String> {
        let open = conds.iter().filter(|cond| cond.constant().is_none_or(|value| value == 0));
        open.map(|cond| self.condition(cond)).reduce(|all, cond| format!("{all} && {cond}"))
    }

    /// `then` where all of `conds` hold.
    pub(super) fn choice(&self, conds: &[Expr], then: String, otherwise: String) -> String {
        match self.conjunction(conds) {
            _ if conds.iter().any(|cond| cond.constant() == Some(0)) => otherwise,
            Some(cond) => format!("({cond} ? {then} : {otherwise})"),
            None => then,
        }
    }

    /// A variable within one task, which lies in `0..end`.
    pub(super) fn variable(&mut self, name: impl Into<String>, end: &Expr) -> Expr {
        let var = self.vars.push(name.into());
        self.facts.count(var, end);
        var.into()
    }

    /// Opens a loop that each thread runs in full, unless it has just one trip.
    pub(super) fn serial(&mut self, name: &str, trips: &Expr) -> Expr {
        if trips.constant() == Some(1) {
            return 0.into();
        }
        self.open(format!("for (Index {name} = 0; {name} < {}; ++{name})", self.expr(trips)));
        self.variable(name, trips)
    }

    /// Opens a loop in which the threads share the points of a box, and returns a point's indices.
    /// Each dimension comes with the most that its length can be, so that every divisor is a constant.
    pub(super) fn each(&mut self, dims: &[(Expr, i64)]) -> Vec<Expr> {
        let capacities: Vec<Expr> = dims.iter().map(|dim| dim.1.into()).collect();
        let count = dims.iter().fold(1, |count, dim| dim.1.saturating_mul(count)).into();
        self.open(format!("for (Index i = threadIdx.x; i < {}; i += THREADS)", self.expr(&count)));
        let (point, mut indices) = (self.variable("i", &count), vec![]);
        for (index, capacity) in
            self.unravel(point.clone(), &capacities).into_iter().zip(&capacities)
        {
            let name = format!("i{}", indices.len());
            if index.constant().is_some() || index == point {
                indices.push(index);
            } else {
                self.line(format!("const Index {name} = {};", self.expr(&index)));
                indices.push(self.variable(name, capacity));
            }
        }
        let inside = indices
            .iter()
            .zip(dims)
            .map(|(index, dim)| self.facts.less(index.clone(), dim.0.clone()));
        if let Some(inside) = self.conjunction(&inside.collect::<Vec<_>>()) {
            self.open(format!("if ({inside})"));
        }
        indices
    }

    /// The indices of the `point`th point of a box, in row-major order.
    pub(super) fn unravel(&self, point: Expr, lens: &[Expr]) -> Vec<Expr> {
        let first = lens.iter().position(|len| len.constant() != Some(1));
        let index = |(dim, len): (usize, &Expr)| {
            let rest = Expr::binary(BinaryOp::Div, point.clone(), product(&lens[dim + 1..]));
            match len.constant() {
                Some(1) => 0.into(),
                _ if Some(dim) == first => rest,
                _ => Expr::binary(BinaryOp::Rem, rest, len.clone()),
            }
        };
        lens.iter().enumerate().map(index).collect()
    }

    pub(super) fn dtype(&self, tile: &Tile) -> DType {
        self.program.tensors[tile.tensor].dtype
    }

    /// From the first element of a tile's root to `tile[index]`, in elements of the tile's type.
    pub(super) fn offset(&self, tile: &Tile, index: &[Expr]) -> Expr {
        let tensor = &self.program.tensors[tile.tensor];
        let first = self.program.root(tile.tensor).1 / i64::from(tensor.dtype.bits());
        let strides = self.program.strides(tile);
        let steps = tile.start.iter().zip(&tensor.strides).chain(index.iter().zip(&strides));
        steps.fold(first.into(), |sum, (index, &stride)| sum + index.clone() * stride)
    }

    /// The type of a pointer into a root, to elements of `dtype`.
    pub(super) fn pointer_type(&self, root: TensorId, dtype: DType) -> String {
        let is_input =
            matches!(&self.program.tensors[root].storage, Storage::Symbol(role) if role.is_input());
        let is_const = is_input && self.storage.places[root] == Place::Given;
        format!("{}{}*", if is_const { "const " } else { "" }, type_name(dtype))
    }

    /// Points at the first element of a tile's root.
    fn base(&self, tile: &Tile) -> String {
        let (root, dtype) = (self.program.root(tile.tensor).0, self.dtype(tile));
        match self.program.tensors[root].dtype == dtype {
            true => self.tensors[root].clone(),
            false => format!(
                "reinterpret_cast<{}>({})",
                self.pointer_type(root, dtype),
                self.tensors[root]
            ),
        }
    }

    pub(super) fn address(&self, tile: &Tile, offset: &Expr) -> String {
        format!("&{}[{}]", self.base(tile), self.expr(offset))
    }

    pub(super) fn read(&self, tile: &Tile, index: &[Expr]) -> String {
        let (base, offset) = (self.base(tile), self.expr(&self.offset(tile, index)));
        if self.dtype(tile).is_packed() {
            format!("get({base}, {offset})")
        } else {
            format!("{base}[{offset}]")
        }
    }

    pub(super) fn write(&mut self, tile: &Tile, index: &[Expr], value: &str) {
        self.line(match self.dtype(tile).is_packed() {
            true => format!(
                "put({}, {}, {value});",
                self.base(tile),
                self.expr(&self.offset(tile, index))
            ),
            false => format!("{} = {value};", self.read(tile, index)),
        });
    }

    pub(super) fn operand(&self, operand: &Operand, index: &[Expr]) -> String {
        match operand {
            Operand::Tile(tile) => self.read(tile, index),
            Operand::Bits(dtype, bits) => element(*dtype, *bits),
            Operand::Whole(dtype, value) => {
                format!("wrap<{}>({})", type_name(*dtype), self.expr(value))
            }
        }
    }
}

pub fn product(factors: &[Expr]) -> Expr {
    factors.iter().fold(1.into(), |all, factor| Expr::binary(BinaryOp::Mul, all, factor.clone()))
}

pub fn lens(tile: &Tile) -> Vec<Expr> {
    tile.dims.iter().map(|dim| dim.len.clone()).collect()
}

/// C++ reads `-9223372036854775808` as the negative of a number that is too large.
pub fn literal(number: i64) -> String {
    if number == i64::MIN { "INT64_MIN".into() } else { number.to_string() }
}
