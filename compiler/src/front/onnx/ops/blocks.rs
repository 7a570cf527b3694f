//! Weights with a scale for each block, which stay packed until the machine needs their values.

use tensim_isa::BinaryOp::{Add, Div, Mul, Sub};
use tensim_isa::{DType, Scales};

use super::Row;
use super::common::{dtype, for_columns};
use super::index::from_start;
use super::product::multiply;
use crate::array::{Accumulate, Value};
use crate::front::onnx::node::{Blocks, Node, Operand, Result, ensure};

pub const MICROSOFT_ROWS: &[Row] =
    &[("MatMulNBits", 1, matmul), ("GatherBlockQuantized", 1, gather)];

impl Blocks {
    pub fn transpose(self, n: &mut Node, order: &[usize]) -> Result<Self> {
        let Self { elements, scales: Scales { scale, zero, block }, axis } = self;
        let zero =
            zero.map(
                |zero| if zero.rank() == order.len() { n.transpose(zero, order) } else { Ok(zero) },
            );
        let scales = Scales { zero: zero.transpose()?, scale: n.transpose(scale, order)?, block };
        let axis = axis.and_then(|axis| order.iter().position(|&it| it == axis));
        Ok(Self { elements: n.transpose(elements, order)?, scales, axis })
    }
}

impl Operand {
    /// As the factor of a product that sums along `axis`: its elements and their scales, if those
    /// run that way. Otherwise it is dequantised first.
    pub fn into_factor(self, axis: usize) -> (Value, Option<Scales<Value>>) {
        match self.blocks.filter(|blocks| blocks.axis.is_none_or(|own| own == axis)) {
            Some(blocks) => (blocks.elements, Some(blocks.scales)),
            None => (self.value, None),
        }
    }
}

/// The type of an element, from the attribute `bits`.
fn element_type(n: &Node) -> Result<DType> {
    let bits = n.int("bits")?.unwrap_or(4);
    let found =
        [DType::U2, DType::U4, DType::U8].into_iter().find(|it| i64::from(it.bits()) == bits);
    Ok(found.ok_or_else(|| format!("`bits` = {bits} is not supported, only 2, 4 and 8"))?)
}

/// The zero point that onnxruntime gives unsigned elements which come without one.
fn middle(dtype: DType) -> u64 {
    1 << (dtype.bits() - 1)
}

/// The first `len` elements that are packed into each row of `bytes`.
fn unpack(n: &mut Node, bytes: Value, elements: DType, len: u64) -> Result {
    ensure!(
        dtype(&bytes) == DType::U8 && bytes.rank() > 0,
        "packed elements come as u8, not {bytes}"
    );
    let last = bytes.rank() - 1;
    let all = n.b.unpack(bytes, elements)?;
    ensure!(len <= all.shape()[last], "a row of {all} does not have {len} elements");
    n.slice(all, last, 0, len)
}

fn matmul(n: &mut Node) -> Result {
    // It only allows less accuracy than we give.
    n.ignore(&["accuracy_level"]);
    n.only_int("weight_prepacked", 0)?;
    let ([depth, columns, block], elements) =
        ([n.count("K")?, n.count("N")?, n.count("block_size")?], element_type(n)?);
    let (a, b, scale, blocks) = (n.input(0)?, n.input(1)?, n.input(2)?, depth.div_ceil(block));
    let bytes = blocks * elements.bytes_for(block);
    ensure!(
        b.elements() == columns * bytes,
        "{b} is not {columns} rows of {blocks} blocks of {block} {elements}"
    );
    ensure!(
        scale.elements() == columns * blocks,
        "{scale} is not a scale for each of {columns} × {blocks} blocks"
    );
    ensure!(dtype(&scale) == dtype(&a), "its scales must have the type of its input");
    let (b, scale) = (n.reshape(b, &[columns, bytes])?, n.reshape(scale, &[columns, blocks])?);
    let zero = match n.optional(3) {
        Some(zero) if dtype(&zero).is_float() => n.reshape(zero, &[columns, blocks])?,
        Some(zero) => {
            let rows = n.reshape(zero, &[columns, elements.bytes_for(blocks)])?;
            unpack(n, rows, elements, blocks)?
        }
        None => Value::literal(elements, middle(elements)),
    };
    let (to, scales) = (dtype(&a), Scales { scale, zero: Some(zero), block });
    let rows = Blocks { elements: unpack(n, b, elements, depth)?, scales, axis: Some(1) };
    let Blocks { elements, scales, .. } = rows.transpose(n, &[1, 0])?;
    let mut sums = Accumulate::default();
    sums.companions.scales[1] = Some(scales);
    let mut y = multiply(n, a, elements, sums)?;
    if let Some(bias) = n.optional(5) {
        let bias = n.widen(bias)?;
        let bias = for_columns(bias, &y)?;
        y = n.binary(Add, y, bias)?;
    }
    n.cast(y, to)
}

/// Gathers elements and their scales, and dequantises only those.
fn gather(n: &mut Node) -> Result {
    let (mut data, indices, scale, mut zero) =
        (n.input(0)?, n.input(1)?, n.input(2)?, n.optional(3));
    let [along, axis] = [("gather_axis", 0), ("quantize_axis", 1)]
        .map(|(name, usual)| -> Result<usize> { Ok(data.axis(n.int(name)?.unwrap_or(usual))?) });
    let (along, axis, elements) = (along?, axis?, element_type(n)?);
    ensure!(
        scale.rank() == data.rank() && dtype(&scale).is_float(),
        "{data} cannot take scales of {scale}"
    );
    if dtype(&data) == DType::U8 {
        let last = data.rank() - 1;
        ensure!(
            elements == DType::U8 || axis == last,
            "packed bytes must be quantised along their last axis"
        );
        data = n.b.unpack(data, elements)?;
        zero = Some(match zero {
            Some(zero) => unpack(n, zero, elements, scale.shape()[last])?,
            None => Value::literal(elements, middle(elements)),
        });
    }
    let len = data.shape()[axis];
    let block = match n.int("block_size")? {
        None => 128,
        Some(0) => len.max(1),
        Some(_) => n.count("block_size")?,
    };
    let mut blocks = data.shape().to_vec();
    blocks[axis] = len.div_ceil(block);
    ensure!(
        scale.shape()[axis] == blocks[axis],
        "{data} in blocks of {block} cannot take scales of {scale}"
    );

    let x = n.b.gather(data, indices.clone(), along)?;
    let (picks, axis, block) = match axis.cmp(&along) {
        std::cmp::Ordering::Equal => {
            let from_start = from_start(n, indices, len)?;
            let picks = n.binary(Div, from_start, block as i64)?;
            (n.keep(picks), None, 1)
        }
        order => (
            indices.clone(),
            Some(if order.is_lt() { axis } else { axis + indices.rank() - 1 }),
            block,
        ),
    };
    let mut pick = |given: Value| -> Result {
        if given.elements() == 1 {
            return n.reshape(given, &[]);
        }
        let all = n.b.broadcast(given, &blocks)?;
        Ok(n.b.gather(all, picks.clone(), along)?)
    };
    let scales = Scales { scale: pick(scale)?, zero: zero.map(pick).transpose()?, block };
    dequantize(n, Blocks { elements: x, scales, axis })
}

/// The numbers that blocks stand for, in the type of their scales.
fn dequantize(n: &mut Node, Blocks { mut elements, scales, axis }: Blocks) -> Result {
    let (shape, Scales { scale, zero, block }) = (elements.shape().to_vec(), scales);
    // Whole blocks become a dimension, along which their scales broadcast.
    let whole = axis.filter(|&axis| shape[axis].is_multiple_of(block));
    if let Some(axis) = whole {
        elements = n.split_axis(elements, axis, &[shape[axis] / block, block])?;
    }
    let (to, wide) = (dtype(&scale), dtype(&scale).accumulator());
    let mut lay = |given: Value| {
        let laid = match axis.filter(|_| given.rank() > 0) {
            Some(axis) if whole.is_some() => n.insert_axis(given, axis + 1)?,
            Some(axis) => n.take(given, axis, shape[axis], |index| (index / block) as i64)?,
            None => given,
        };
        n.cast(laid, wide)
    };
    let (scale, zero) = (lay(scale)?, zero.map(lay).transpose()?);
    let mut steps = n.cast(elements, wide)?;
    if let Some(zero) = zero {
        steps = n.binary(Sub, steps, zero)?;
    }
    let y = n.binary(Mul, steps, scale)?;
    let y = n.cast(y, to)?;
    n.reshape(y, &shape)
}
