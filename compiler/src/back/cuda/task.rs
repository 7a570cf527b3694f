//! One operation with its operands worked out, and how threads share its elements.

use std::cmp::Reverse;

use tensim_diag::{Diagnostic, Span};
use tensim_isa::instr::{Int, Source, Value};
use tensim_isa::op::{self, Numbered};
use tensim_isa::{
    Arithmetic, BinaryOp, Companions, DType, Descriptor, Instr, Memory, Op, UnaryOp, Unit,
};

use super::Arch;
use super::facts::Facts;
use crate::tensor::{Expr, Operation, Program, Tile, error_at};

#[derive(Clone)]
pub struct Task {
    pub instr: Instr,
    pub dst: Tile,
    /// As an [`Op`] has them: with the defaults filled in.
    pub sources: Vec<Operand>,
    /// A product's, each as the number of its source.
    pub companions: Companions<usize>,
    pub scalars: Vec<Expr>,
    /// Where this is not zero, it goes on from what `dst` holds.
    pub accumulates: Expr,
    pub arithmetic: Arithmetic,
    pub uses_tensor_cores: bool,
    /// Whether each element of `dst` comes from the sources' elements at the same index alone.
    pub is_elementwise: bool,
    pub layer: u32,
    pub span: Option<Span>,
}

#[derive(Clone)]
pub enum Operand {
    Tile(Tile),
    Bits(DType, u64),
    /// An integer that varies.
    Whole(DType, Expr),
}

/// The dimensions over which threads spread, each with the most that its length can be. Neighbouring
/// threads differ in the last.
pub type Spread = Vec<(usize, i64)>;

impl Task {
    pub fn new(op: &Operation, program: &Program, arch: Arch) -> Result<Self, Diagnostic> {
        let mnemonic = op.instr.row().mnemonic;
        let refuse = |why: String| error_at(format!("cannot write CUDA for this: {why}"), op.span);
        // Types and defaults do not depend on lengths, nor on the values of scalars.
        let describe = |tile: &Tile| {
            let (memory, dtype) = (program.memory(tile.tensor), program.tensors[tile.tensor].dtype);
            Descriptor::dense(memory, 0, dtype, &vec![1; tile.dims.len()])
        };
        let tensors = &op.tiles.iter().map(describe).collect::<Vec<_>>();
        let scalars = &op.scalars.iter().map(|it| it.constant().unwrap_or(1)).collect::<Vec<_>>();
        let registers = Numbered { tensors, scalars };
        let resolved = Op::resolve(&op.instr, &registers)
            .map_err(|invalid| refuse(format!("in `{mnemonic}`, {invalid}")))?
            .expect("an operation works on tiles");
        if let Some(function) = missing_function(&op.instr, resolved.dst.dtype) {
            let help = "a GPU would not give the simulator's bits; it has exp, log, tanh and erf up to f32";
            return Err(
                refuse(format!("it takes `{function}` of {}", resolved.dst.dtype)).help(help)
            );
        }
        for tile in &op.tiles {
            let tensor = &program.tensors[tile.tensor];
            if program.root(tile.tensor).1 % i64::from(tensor.dtype.bits()) != 0 {
                return Err(refuse(format!("`{}` is not aligned to its elements", tensor.name)));
            }
        }
        let operand = |(given, source): (&Option<Source>, &op::Operand)| match (*given, *source) {
            (Some(Source::Tensor(tile)), _) => Operand::Tile(op.tiles[usize::from(tile.0)].clone()),
            (Some(Source::Scalar(Value::Reg(reg))), _) => {
                Operand::Whole(source.dtype(), op.scalars[usize::from(reg.0)].clone())
            }
            (_, op::Operand::Scalar(dtype, bits)) => Operand::Bits(dtype, bits),
            (_, op::Operand::Tensor(_)) => unreachable!("no default is a tensor"),
        };
        let has_one_group = match op.instr {
            Instr::Conv { groups, .. } => Expr::of_int(groups, &op.scalars).constant() == Some(1),
            _ => true,
        };
        Ok(Self {
            instr: op.instr.clone(),
            dst: op.uses().next().expect("it writes a tile").1.clone(),
            sources: op.instr.data()[1..].iter().zip(&resolved.sources).map(operand).collect(),
            companions: resolved.companions(),
            scalars: op.scalars.clone(),
            accumulates: i64::from(resolved.accumulates).into(),
            arithmetic: resolved.arithmetic,
            uses_tensor_cores: resolved.unit == Unit::Matrix
                && has_one_group
                && arch.follows(resolved.arithmetic, resolved.source(0).dtype, resolved.dst.dtype),
            is_elementwise: resolved.is_elementwise(),
            layer: op.layer,
            span: op.span,
        })
    }

    /// The value of one of the instruction's numbers.
    pub fn int(&self, number: Int) -> Expr {
        Expr::of_int(number, &self.scalars)
    }

    /// A source that the table declares as a tensor.
    pub fn source(&self, index: usize) -> &Tile {
        self.sources[index].tile().expect("the table declares a tensor")
    }

    /// `dst` first.
    pub fn tiles(&self) -> impl Iterator<Item = &Tile> {
        [&self.dst].into_iter().chain(self.sources.iter().filter_map(Operand::tile))
    }

    pub fn is_copy(&self) -> bool {
        matches!(self.instr, Instr::LoadV { .. } | Instr::StoreV { .. } | Instr::MoveV { .. })
    }

    /// The same task, with each expression replaced.
    pub fn map(&self, replace: &dyn Fn(&Expr) -> Expr) -> Self {
        let operand = |operand: &Operand| match operand {
            Operand::Tile(tile) => Operand::Tile(tile.map(replace)),
            Operand::Bits(..) => operand.clone(),
            Operand::Whole(dtype, value) => Operand::Whole(*dtype, replace(value)),
        };
        Self {
            dst: self.dst.map(replace),
            sources: self.sources.iter().map(operand).collect(),
            scalars: self.scalars.iter().map(replace).collect(),
            accumulates: replace(&self.accumulates),
            ..self.clone()
        }
    }

    /// Over all of `dst`. Neighbouring threads touch neighbouring elements, and first of all those
    /// of a load's source.
    pub fn spread(&self, program: &Program, facts: &Facts) -> Spread {
        let is_far = |tile: &&Tile| self.is_copy() && program.memory(tile.tensor) == Memory::Dram;
        let strides = program.strides(self.tiles().find(is_far).unwrap_or(&self.dst));
        let mut spread: Spread =
            facts.capacities(program, &self.dst).into_iter().enumerate().collect();
        spread.sort_by_key(|&(dim, _)| (strides[dim] != 0, Reverse(strides[dim].unsigned_abs())));
        spread
    }

    /// Whether the thread that [`Self::spread`] gives an element of `dst` is the one to write it.
    pub fn follows_spread(&self, program: &Program) -> bool {
        let is_serial = matches!(self.instr, Instr::Scan { .. } | Instr::Scatter { .. });
        let shares_bytes = program.tensors[self.dst.tensor].dtype.is_packed();
        !(is_serial || shares_bytes || self.is_copy() || self.uses_tensor_cores)
    }
}

impl Operand {
    pub fn tile(&self) -> Option<&Tile> {
        if let Self::Tile(tile) = self { Some(tile) } else { None }
    }
}

/// The simulator takes these from libm, whose steps the runtime does not repeat.
fn missing_function(instr: &Instr, dtype: DType) -> Option<&'static str> {
    use UnaryOp::{Atan, Cos, Erf, Exp, Log, Sin, Tanh};
    let is_missing = match instr {
        Instr::Unary { op: Sin | Cos | Atan, .. } => true,
        Instr::Unary { op: Exp | Log | Tanh | Erf, .. } => dtype == DType::F64,
        Instr::Binary { op: BinaryOp::Pow, .. } => dtype.is_float(),
        _ => false,
    };
    is_missing.then(|| instr.row().mnemonic.trim_end_matches('v'))
}
