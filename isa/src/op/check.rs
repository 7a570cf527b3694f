//! What makes an operation valid. Values, timing and cost rely on all of it, and check nothing.

use std::iter;

use super::{Invalid, Op, Operand, Product, Work};
use crate::{DType, Descriptor, Dims, Machine, Memory, Unit, Window};

type Name = &'static str;
type Checked = Result<(), Invalid>;

impl<'a> Op<'a> {
    /// Checks memories, types and shapes: all that holds on every machine.
    pub fn check(&self) -> Checked {
        self.check_memories()?;
        self.check_types()?;
        self.check_shapes()?;
        if self.dst.overlaps_itself() { Err(Invalid::Overlap) } else { Ok(()) }
    }

    /// [`Op::check`], and that the machine has the addresses and takes the product.
    pub fn check_on(&self, machine: &Machine) -> Checked {
        self.check_anywhere_on(machine)?;
        self.tensors().try_for_each(|(name, tensor)| tensor.check_bounds(name, machine))
    }

    /// [`Op::check_on`] for tensors that have no addresses yet.
    pub fn check_anywhere_on(&self, machine: &Machine) -> Checked {
        self.check()?;
        let Some((product, shape)) = self.product().filter(|(product, _)| !product.vector) else {
            return Ok(());
        };
        let mut types = [product.a.dtype, product.b.dtype].into_iter();
        match types.find(|&dtype| !machine.matrix.takes(dtype)) {
            Some(dtype) => Err(Invalid::MatrixType(dtype)),
            None if !machine.matrix.fits(shape) => Err(Invalid::MatrixShape(shape)),
            None => Ok(()),
        }
    }

    /// `dst`, then the sources.
    fn tensors(&self) -> impl Iterator<Item = (Name, &'a Descriptor)> {
        let sources = self.operands().into_iter();
        let sources = sources.filter_map(|(name, operand)| Some((name, operand.tensor()?)));
        iter::once(("dst", self.dst)).chain(sources)
    }

    fn check_memories(&self) -> Checked {
        let unit = self.unit();
        self.tensors().try_for_each(|(name, tensor)| {
            let reach: &[Memory] = match (unit, name) {
                (Unit::Load, "src" | "table") | (Unit::Store, "dst") => &[Memory::Dram],
                (Unit::Load | Unit::Store | Unit::Convert, _) => &Memory::SCRATCHPADS,
                (Unit::Vector, _) => &Memory::VECTOR,
                (Unit::Matrix, "dst") => &[Memory::NBout],
                (Unit::Matrix, "a" | "x") => &[Memory::NBin],
                (Unit::Matrix, _) => &[Memory::Sb],
            };
            lies_in(name, tensor, reach)
        })
    }

    fn check_types(&self) -> Checked {
        let dst = self.dst.dtype;
        let defined = |accepts: bool| if accepts { Ok(()) } else { Err(Invalid::Undefined(dst)) };
        let both = |a: Operand<'_>, b: Operand<'_>, dtype| {
            has_type("a", a.dtype(), dtype)?;
            has_type("b", b.dtype(), dtype)
        };
        match self.work {
            Work::Fill { .. } | Work::Convert { affine: None, .. } => Ok(()),
            Work::Copy { src } => has_type("src", src.dtype, dst),
            Work::Gather { table, indices } => {
                is_integer("indices", indices.dtype)?;
                has_type("table", table.dtype, dst)
            }
            Work::Convert { affine: Some([scale, bias]), .. } => {
                is_float("scale", scale.dtype())?;
                is_float("bias", bias.dtype())
            }
            Work::Quantize { src, scale, zero } => {
                quantisation(("src", src.dtype), ("dst", dst), scale, zero)
            }
            Work::Dequantize { src, scale, zero } => {
                quantisation(("dst", dst), ("src", src.dtype), scale, zero)
            }
            Work::Select { cond, a, b } => {
                has_type("cond", cond.dtype, DType::Bool)?;
                both(a, b, dst)
            }
            Work::Binary { op, a, b } => {
                both(a, b, dst)?;
                defined(op.accepts(dst))
            }
            Work::Compare { a, b, .. } => {
                has_type("dst", dst, DType::Bool)?;
                both(a, b, a.dtype())
            }
            Work::Unary { op, src } => {
                has_type("src", src.dtype, dst)?;
                defined(op.accepts(dst))
            }
            Work::Reduce { op, src, .. } | Work::Pool { op, src, .. } => {
                accumulates(dst, "src", src.dtype)?;
                defined(op.combiner().accepts(dst))
            }
            Work::Gemm(product) => product.check_types(["a", "b"], dst),
            Work::Conv { product, .. } => product.check_types(["x", "w"], dst),
        }
    }

    fn check_shapes(&self) -> Checked {
        let dst = self.dst;
        match self.work {
            Work::Gather { table, indices } => match &table.shape[..] {
                [] => Err(Invalid::Rank { operand: "table", found: 0, expected: "1 or more" }),
                [_, row @ ..] => has_shape("dst", dst, [&indices.shape, row]),
            },
            Work::Reduce { src, .. } => {
                let kept = |(dim, &len)| if dst.shape.get(dim) == Some(&1) { 1 } else { len };
                let reduced: Dims<u64> = src.shape.iter().enumerate().map(kept).collect();
                has_shape("dst", dst, [&reduced])
            }
            Work::Pool { src, window, .. } => {
                let [images, channels, rows, columns] = four_dims("src", src)?;
                has_shape("dst", dst, [&[images, channels], &places(&window, rows, columns)?])
            }
            Work::Gemm(Product { a, b, .. }) => {
                let ([batch @ .., m, k], [.., _, n]) = (&a.shape[..], &b.shape[..]) else {
                    let (operand, found) =
                        if a.shape.len() < 2 { ("a", a.shape.len()) } else { ("b", b.shape.len()) };
                    return Err(Invalid::Rank { operand, found, expected: "2 or more" });
                };
                has_shape("b", b, [batch, &[*k, *n]])?;
                has_shape("dst", dst, [batch, &[*m, *n]])
            }
            Work::Conv { product: Product { a: x, b: w, .. }, window, groups, .. } => {
                let [images, channels, rows, columns] = four_dims("x", x)?;
                let [filters, ..] = four_dims("w", w)?;
                if groups == 0 || channels % groups != 0 || filters % groups != 0 {
                    return Err(Invalid::Groups { channels, filters, groups });
                }
                has_shape("w", w, [&[filters, channels / groups], &window.size])?;
                has_shape("dst", dst, [&[images, filters], &places(&window, rows, columns)?])
            }
            _ => {
                self.tensors().try_for_each(|(name, tensor)| has_shape(name, tensor, [&dst.shape]))
            }
        }
    }
}

impl Product<'_> {
    fn check_types(&self, [a, b]: [Name; 2], acc: DType) -> Checked {
        if self.a.dtype.is_float() {
            has_type(b, self.b.dtype, self.a.dtype)?;
        } else {
            is_kind(a, self.a.dtype, DType::is_integer, "a number")?;
            is_integer(b, self.b.dtype)?;
        }
        accumulates(acc, a, self.a.dtype)?;
        accumulates(acc, b, self.b.dtype)
    }
}

impl Descriptor {
    /// Checks that the machine's memory has every element of the operand so named.
    pub fn check_bounds(&self, operand: Name, machine: &Machine) -> Checked {
        let (memory, span, size) = (self.memory, self.span(), machine.size(self.memory));
        if span.end <= size {
            Ok(())
        } else {
            Err(Invalid::OutOfBounds { operand, memory, span, size })
        }
    }
}

fn quantisation(
    float: (Name, DType),
    integer: (Name, DType),
    scale: Operand<'_>,
    zero: Operand<'_>,
) -> Checked {
    is_float(float.0, float.1)?;
    is_integer(integer.0, integer.1)?;
    has_type("scale", scale.dtype(), float.1)?;
    has_type("zero", zero.dtype(), integer.1)
}

/// The rows and columns of a window's output.
fn places(window: &Window, rows: u64, columns: u64) -> Result<[u64; 2], Invalid> {
    match (window.outputs(0, rows), window.outputs(1, columns)) {
        (Some(down), Some(across)) => Ok([down, across]),
        _ => Err(Invalid::Window { rows, columns }),
    }
}

pub(super) fn lies_in(operand: Name, tensor: &Descriptor, allowed: &[Memory]) -> Checked {
    if allowed.contains(&tensor.memory) {
        return Ok(());
    }
    Err(Invalid::Memory { operand, found: tensor.memory, allowed: allowed.to_vec() })
}

pub(super) fn has_type(operand: Name, found: DType, expected: DType) -> Checked {
    if found == expected { Ok(()) } else { Err(Invalid::Type { operand, found, expected }) }
}

fn is_kind(operand: Name, found: DType, test: fn(DType) -> bool, expected: Name) -> Checked {
    if test(found) { Ok(()) } else { Err(Invalid::Kind { operand, found, expected }) }
}

pub(super) fn is_float(operand: Name, found: DType) -> Checked {
    is_kind(operand, found, DType::is_float, "a float")
}

fn is_integer(operand: Name, found: DType) -> Checked {
    is_kind(operand, found, DType::is_integer, "an integer")
}

fn accumulates(acc: DType, operand: Name, found: DType) -> Checked {
    if acc.holds(found) { Ok(()) } else { Err(Invalid::Accumulator { operand, found, acc }) }
}

/// The expected shape is `parts`, end to end.
fn has_shape<const N: usize>(operand: Name, tensor: &Descriptor, parts: [&[u64]; N]) -> Checked {
    if tensor.shape.iter().eq(parts.into_iter().flatten()) {
        return Ok(());
    }
    Err(Invalid::Shape { operand, found: tensor.shape.to_vec(), expected: parts.concat() })
}

pub(super) fn four_dims(operand: Name, tensor: &Descriptor) -> Result<[u64; 4], Invalid> {
    let found = tensor.shape.len();
    tensor.shape[..].try_into().map_err(|_| Invalid::Rank { operand, found, expected: "4" })
}
