//! Checks what the IR's definitions promise, so that a faulty pass is caught where it ran.

use rustc_hash::FxHashSet;
use tensim_isa::num::{self, Scaled};
use tensim_isa::{Arithmetic, BinaryOp, Companion, DType, Dims, Window};

use super::build::checked_shape;
use super::{
    Attention, Counters, Expr, Func, Index, Item, Lengths, Op, Product, Program, Role, Statement,
    View,
};

/// A broken rule, and the array or statement that breaks it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid array IR at `{name}`: {rule}")]
pub struct VerifyError {
    pub name: String,
    pub rule: &'static str,
}

type Check<T = ()> = Result<T, &'static str>;

fn check(holds: bool, rule: &'static str) -> Check {
    if holds { Ok(()) } else { Err(rule) }
}

pub fn verify(program: &Program) -> Result<(), VerifyError> {
    let mut names = FxHashSet::default();
    for array in program.arrays.values() {
        let mut rules = || {
            let sides = match array.role {
                Role::Input { .. } => &["in"][..],
                Role::Output => &["out"],
                _ => &["in", "out"],
            };
            let is_unique = sides.iter().all(|side| names.insert((&array.name, *side)));
            check(is_unique, "names must be unique")?;
            let shape = checked_shape(&array.shape).or(Err("the array is too large"))?;
            let Role::Constant(Some(data)) = &array.role else { return Ok(()) };
            let bytes = array.dtype.bytes_of(&shape);
            check(data.len() as u64 == bytes, "a constant's bytes must fill it")
        };
        rules().map_err(|rule| VerifyError { name: array.name.clone(), rule })?;
    }
    Verifier { program, counters: Counters::new(&program.arguments, &[]) }.items(&program.body)
}

struct Verifier<'a> {
    program: &'a Program,
    counters: Counters,
}

impl Verifier<'_> {
    fn items(&mut self, items: &[Item]) -> Result<(), VerifyError> {
        items.iter().try_for_each(|item| match item {
            Item::Statement(statement) => self
                .statement(statement)
                .map_err(|rule| VerifyError { name: statement.origin.name.to_string(), rule }),
            Item::Loop { trips, limits, body } => {
                if !limits.iter().all(|limit| self.is_limit(limit)) {
                    let name = item.statements().map(|it| it.origin.name.to_string()).next();
                    let rule = "only the loops around a loop may limit its trips";
                    return Err(VerifyError { name: name.unwrap_or_default(), rule });
                }
                self.counters.push(*trips, limits.clone());
                self.items(body)?;
                self.counters.pop();
                Ok(())
            }
        })
    }

    fn is_limit(&self, limit: &Index) -> bool {
        let loops = self.program.arguments.len()..self.counters.counts().len();
        limit.counters().all(|counter| loops.contains(&counter))
    }

    /// Whether a view names no element twice, with each length at its greatest.
    fn is_injective(&self, view: &View) -> bool {
        let most = |extent| (*self.counters.range(&extent).end()).max(1) as u64;
        !View { shape: view.extents().map(most).collect(), ..view.clone() }.overlaps_itself()
    }

    fn dtype(&self, view: &View) -> DType {
        self.program.arrays[view.array].dtype
    }

    fn view(&self, view: &View) -> Check {
        let array = self.program.arrays.get(view.array).ok_or("a view must name an array")?;
        checked_shape(&view.shape).or(Err("a view is too large"))?;
        check(view.shape.len() == view.strides.len(), "a view needs a stride per dimension")?;
        check(view.elements() > 0, "a view must not be empty")?;
        let is_in_scope = view.depth() <= self.counters.counts().len();
        check(is_in_scope, "a view varies only with loops around it")?;
        check(view.moves.last() != Some(&0), "a view's moves must not end in zero")?;
        for (dim, length) in view.lengths.iter() {
            let capacity = self.counters.capacity(length);
            check(view.shape.get(dim) == Some(&capacity), "a length must have its capacity")?;
        }
        let is_hidden = self.program.overlays.iter().any(|overlay| overlay.input == view.array);
        check(!is_hidden, "an input that lies within an output must be read there")?;
        let (first, last) = view.reach_given(|end| self.counters.range(end)).into_inner();
        let elements = array.shape.iter().product::<u64>();
        check(first >= 0 && last < elements.into(), "a view must stay inside its array")
    }

    fn statement(&self, Statement { dst, op, .. }: &Statement) -> Check {
        op.reads().into_iter().chain([dst]).try_for_each(|view| self.view(view))?;
        let role = &self.program.arrays[dst.array].role;
        check(role.is_writable(), "the destination is read-only")?;
        check(self.is_injective(dst), "the destination must not name an element twice")?;
        let dtype = self.dtype(dst);
        let shape = match op {
            Op::Map(expr) => {
                check(self.expr(expr, dst)? == dtype, "a map must have its destination's type")?;
                dst.shape.clone()
            }
            Op::Reduce { op, src, init } => {
                check(op.combiner().accepts(dtype), "the reduction must take its type")?;
                self.sum(dst, src, init)?;
                let kept = |(axis, &len)| if dst.shape.get(axis) == Some(&1) { 1 } else { len };
                src.shape.iter().enumerate().map(kept).collect()
            }
            Op::Matmul(product) => {
                let shape = matmul(product)?;
                self.product(dst, op, product.a.shape[shape.len() - 1])?;
                shape
            }
            Op::Conv { product: Product { a, b, companions, .. }, window, groups, fill } => {
                literal(self.dtype(a), *fill)?;
                let [filters, kept, rows, columns] = b.shape[..] else {
                    return Err("weights must have four dimensions");
                };
                let shape = windows(a, Some(filters), window)?;
                let depth = a.shape[1].checked_div(*groups).unwrap_or(0);
                let divide = depth * groups == a.shape[1] && companions.kept(depth) == kept;
                check(divide && filters % groups == 0, "groups must divide channels and filters")?;
                check(window.size == [rows, columns], "the window must have the weights' size")?;
                let is_plain = *groups == 1 && *fill == 0;
                check(
                    is_plain || companions.scales[0].is_none(),
                    "a scaled image has one group and no fill",
                )?;
                self.product(dst, op, depth)?;
                shape
            }
            Op::Pool { op, src, window, fill } => {
                check(op.combiner().accepts(dtype), "the pool must take its type")?;
                self.sum(dst, src, &None)?;
                literal(dtype, *fill)?;
                windows(src, None, window)?
            }
            Op::Gather { table, indices, axis } => {
                check(self.dtype(table) == dtype, "a gather must have its table's type")?;
                check(self.dtype(indices).is_integer(), "indices must be integers")?;
                let after = table.shape.get(axis.saturating_add(1)..).ok_or("no such axis")?;
                checked_shape(&[&table.shape[..*axis], &indices.shape, after].concat())
                    .or(Err("the gather is too large"))?
            }
            Op::Scatter { table, src, indices, acc } => {
                check(table == dst, "a scatter's table must be its destination")?;
                check(!*acc || BinaryOp::Add.accepts(dtype), "the scatter must add its type")?;
                self.scatter(table, src, indices)?;
                dst.shape.clone()
            }
            Op::Scan { op, src, axis } => {
                check(op.combiner().accepts(dtype), "the scan must take its type")?;
                check(*axis < src.shape.len(), "no such axis")?;
                self.sum(dst, src, &None)?;
                src.shape.clone()
            }
            Op::Iota => {
                let last = dst.elements() as i64 - 1;
                let holds = dtype.range().is_some_and(|range| range.contains(&last));
                check(
                    dtype.is_integer() && dtype.computes() && holds,
                    "an iota's type must hold its numbers",
                )?;
                [dst.elements()].into_iter().collect()
            }
            Op::Attention(attention) => self.attention(dst, attention)?,
        };
        check(shape == dst.shape, "the destination must have the result's shape")?;
        check(lengths(op, dst)? == dst.lengths, "the destination must have the result's lengths")
    }

    fn attention(&self, dst: &View, attention: &Attention) -> Check<Dims<u64>> {
        let Attention { q, k, v, mask, wide, .. } = attention;
        let is_held = |view| self.dtype(view).is_float() && wide.holds(self.dtype(view));
        let are_held = [q, v].into_iter().all(is_held) && self.dtype(q) == self.dtype(k);
        check(are_held && self.dtype(dst).is_float(), "attention must take and give floats")?;
        let is_mask = |mask| self.dtype(mask) == DType::Bool || is_held(mask);
        check(mask.iter().all(is_mask), "a mask must be bool, or floats that scores can hold")?;
        let ([batch @ .., m, d], [.., n, e]) = (&q.shape[..], &v.shape[..]) else {
            return Err("attention must take matrices");
        };
        let shape = |sides: [&u64; 2]| batch.iter().chain(sides).copied().collect::<Dims<_>>();
        let fits = k.shape == shape([n, d]) && v.shape == shape([n, e]);
        let is_aligned = fits && mask.iter().all(|mask| mask.shape == shape([m, n]));
        check(is_aligned, "attention's operands must agree in shape").map(|()| shape([m, e]))
    }

    fn scatter(&self, table: &View, src: &View, indices: &View) -> Check {
        check(self.dtype(src) == self.dtype(table), "a scatter must have its table's type")?;
        check(self.dtype(indices).is_integer(), "indices must be integers")?;
        let is_apart = src.array != table.array && indices.array != table.array;
        check(is_apart, "a scatter must take its rows and indices from other arrays")?;
        let fits = matches!(
            (&indices.shape[..], &table.shape[..]),
            (&[count], [_, row @ ..]) if *src.shape == [&[count], row].concat()
        );
        check(fits, "a scatter needs a list of indices, and a row for each")
    }

    fn sum(&self, dst: &View, term: &View, init: &Option<View>) -> Check {
        check(self.dtype(dst).holds(self.dtype(term)), "the accumulator must hold its terms")?;
        check(self.dtype(term).computes(), "its terms must have arithmetic")?;
        let is_like = |init: &View| init.shape == dst.shape && self.dtype(init) == self.dtype(dst);
        check(init.as_ref().is_none_or(is_like), "`init` must have the result's type and shape")
    }

    /// Of a product whose factors have the right shapes for sums that are `depth` long.
    fn product(&self, dst: &View, op: &Op, depth: u64) -> Check {
        let product @ Product { a, b, companions, init, arithmetic, .. } =
            op.product().expect("it is one");
        for (companion, view) in companions.iter() {
            let (factor, axis) =
                (product.factor(companion.factor()), op.summed_axes()[companion.factor()]);
            let (mut shape, mut lengths) = (factor.shape.clone(), factor.lengths.clone());
            shape[axis] = companions.length(companion, depth);
            lengths.set(axis, None);
            check(
                view.shape == shape && view.lengths == lengths,
                "a companion must match its factor",
            )?;
            let is_valid = match companion {
                Companion::Scale(_) => {
                    Scaled { elements: self.dtype(factor), scales: self.dtype(view) }.is_valid()
                }
                Companion::Zero(_) => Scaled::takes_zero(self.dtype(view)),
                Companion::Index => {
                    self.dtype(view).is_integer() && factor.lengths.of(axis).is_none()
                }
            };
            check(is_valid, "a companion must suit its factor's type")?;
        }
        let types = product.values(&self.program.arrays);
        let fused = *arithmetic != Arithmetic::Unfused;
        check(
            !matches!(arithmetic, Arithmetic::TensorCore(_))
                || (companions.is_empty() && arithmetic.rule(types[0], self.dtype(dst)).is_some()),
            "a Tensor Core must take the product that has its arithmetic",
        )?;
        let agree = match companions.is_scaled() {
            true => fused && types.iter().all(|&it| self.dtype(dst).represents(it)),
            false if types[0].is_float() => types[0] == types[1] && (fused || types[0].computes()),
            false => types.map(DType::is_integer) == [true; 2],
        };
        check(
            agree && self.dtype(dst).computes(),
            "factors must have one float type, integer types or scales",
        )?;
        let mut plain = [a, b].into_iter().filter(|_| !companions.is_scaled());
        check(
            plain.all(|it| self.dtype(dst).holds(self.dtype(it))),
            "the accumulator must hold its terms",
        )?;
        self.sum(dst, dst, init)
    }

    fn expr(&self, expr: &Expr, dst: &View) -> Check<DType> {
        let (func, operands) = match expr {
            Expr::Read(view) if view.shape == dst.shape => return Ok(self.dtype(view)),
            Expr::Read(_) => return Err("a map's views must have its destination's shape"),
            Expr::Literal(dtype, bits) => return literal(*dtype, *bits).map(|()| *dtype),
            Expr::Apply(func, operands) => (func, operands),
        };
        let types = operands.iter().map(|operand| self.expr(operand, dst));
        let types = types.collect::<Check<Vec<_>>>()?;
        let accepts = match (func, &types[..]) {
            (Func::Unary(op), &[a]) => op.accepts(a),
            (Func::Binary(op), &[a, b]) => a == b && op.accepts(a),
            (Func::Compare(_), [a, b]) | (Func::Select, [DType::Bool, a, b]) => {
                a == b && a.computes()
            }
            (Func::Convert { .. }, [_]) => true,
            (Func::Convert { .. }, [_, scale, bias]) => scale.is_float() && bias.is_float(),
            (Func::Narrow { to }, [x]) => to.is_float() && to.computes() && x.is_float(),
            (Func::Bitcast { to }, [x]) => {
                to.bits() == x.bits() && ![x, to].contains(&&DType::Bool)
            }
            (Func::Quantize, [x, scale, zero]) => x == scale && num::can_quantize(*x, *zero),
            (Func::Dequantize, [q, scale, zero]) => {
                q == zero && q.is_integer() && scale.is_float() && scale.computes()
            }
            _ => false,
        };
        check(accepts, "a function must take its arguments' types")?;
        Ok(func.result(|index| types[index]))
    }
}

/// The varying lengths of the result of an operation whose shapes are right.
fn lengths(op: &Op, dst: &View) -> Check<Lengths> {
    let (reads, rank) = (op.reads(), dst.shape.len());
    let only = |view: &View, keeps: &dyn Fn(usize) -> bool| {
        view.lengths.moved(|dim| Some(dim).filter(|&dim| keeps(dim)))
    };
    let (agree, result) = match op {
        Op::Map(_) | Op::Scan { .. } => {
            (reads.iter().all(|view| view.lengths == dst.lengths), dst.lengths.clone())
        }
        Op::Reduce { src, .. } => (true, only(src, &|dim| dst.shape[dim] > 1)),
        Op::Matmul(Product { a, b, .. }) => {
            let mut result = only(a, &|dim| dim != rank - 1);
            result.set(rank - 1, b.lengths.of(rank - 1).cloned());
            let [left, right] = [a, b].map(|view| only(view, &|dim| dim < rank - 2));
            (left == right && a.lengths.of(rank - 1) == b.lengths.of(rank - 2), result)
        }
        Op::Gather { table, indices, axis } => {
            (table.lengths.is_empty(), indices.lengths.moved(|dim| Some(axis + dim)))
        }
        Op::Attention(attention) => {
            let Attention { q, k, v, .. } = &**attention;
            let rows = |view| only(view, &|dim| dim == rank - 2);
            (k.lengths == rows(v) && v.lengths == rows(k), rows(q))
        }
        Op::Conv { .. } | Op::Pool { .. } | Op::Scatter { .. } | Op::Iota => {
            (reads.iter().all(|view| view.lengths.is_empty()), Lengths::default())
        }
    };
    let agree = agree && op.init().is_none_or(|init| init.lengths == result);
    check(agree, "operands must agree in the lengths that vary").map(|()| result)
}

fn literal(dtype: DType, bits: u64) -> Check {
    check(num::wrap(bits as i64, dtype) == bits, "a literal's bits must fit its type")
}

fn matmul(Product { a, b, companions, .. }: &Product) -> Check<Dims<u64>> {
    match (&a.shape[..], &b.shape[..]) {
        ([batch @ .., m, k], [same @ .., rows, n])
            if batch == same && companions.kept(*k) == *rows =>
        {
            Ok(batch.iter().chain([m, n]).copied().collect())
        }
        _ => Err("a product must be of (..., M, K) by (..., K, N)"),
    }
}

fn windows(image: &View, filters: Option<u64>, window: &Window) -> Check<Dims<u64>> {
    let [images, channels, rows, columns] = image.shape[..] else {
        return Err("an image must have four dimensions");
    };
    let fit = window.outputs(0, rows).zip(window.outputs(1, columns));
    let (rows, columns) = fit.ok_or("the window must fit the image")?;
    Ok([images, filters.unwrap_or(channels), rows, columns].into_iter().collect())
}
