//! The products of a program that a precision can change: those of floats.

use tensim_diag::Diagnostic;
use tensim_isa::DType;

use super::formats::is_weights;
use super::{Formats, Precision};
use crate::array::block::Enclosing;
use crate::array::{Array, Op, Product, Program, Statement, workload};

/// A product of floats, where it stands in its program.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub statement: &'a Statement,
    pub product: &'a Product,
    /// The array that it writes, by whose name a plan knows it.
    pub array: &'a Array,
    /// The type of the numbers that its left factor stands for.
    pub operands: DType,
    pub program: &'a Program,
}

/// The dimension along which a product's columns lie, in its result and in its second operand.
#[derive(Clone, Copy)]
pub struct ColumnAxes {
    pub result: usize,
    pub weights: usize,
}

impl<'a> Site<'a> {
    pub fn of(program: &'a Program, statement: &'a Statement) -> Option<Self> {
        let (product, array) = (statement.op.product()?, &program.arrays[statement.dst.array]);
        let operands = product.values(&program.arrays)[0];
        array.dtype.is_float().then_some(Self { statement, product, array, operands, program })
    }

    pub fn all(program: &'a Program) -> impl Iterator<Item = Self> {
        program.statements().filter_map(|statement| Self::of(program, statement))
    }

    pub fn effective(&self, asked: Formats) -> Result<Formats, Diagnostic> {
        asked.effective(self.statement, &self.program.arrays)
    }

    /// The factor that `--weights` and `--sparsity` mean, if either is.
    pub fn weights(&self) -> Option<usize> {
        (0..2).rfind(|&factor| is_weights(&self.statement.op, factor, &self.program.arrays))
    }

    /// The precision that a factor gets from effective formats, if it changes.
    pub fn precision_of(&self, factor: usize, formats: Formats) -> Option<Precision> {
        formats.of_factor(&self.statement.op, factor, &self.program.arrays)
    }

    /// Its multiply-adds in these loops of its program, at these values of the arguments.
    pub fn macs(&self, loops: &[Enclosing], arguments: &[i64]) -> f64 {
        let macs = workload::macs(self.statement, loops, self.program);
        macs.iter().map(|(_, macs)| macs.eval(arguments) as f64).sum()
    }

    /// `None` for a convolution in groups, whose channels cannot be picked one by one.
    pub fn column_axes(&self) -> Option<ColumnAxes> {
        let last = self.statement.dst.shape.len() - 1;
        match self.statement.op {
            Op::Conv { groups, .. } => {
                (groups == 1).then_some(ColumnAxes { result: 1, weights: 0 })
            }
            _ => Some(ColumnAxes { result: last, weights: last }),
        }
    }

    /// The rows and columns of the array that it writes, which points count in.
    pub fn grid(&self) -> [u64; 2] {
        grid(&self.array.shape)
    }

    pub fn error(&self, problem: &str) -> Diagnostic {
        self.statement.origin.error(problem)
    }
}

/// A shape as a matrix, with a row for each index of all its dimensions but the last.
pub fn grid(shape: &[u64]) -> [u64; 2] {
    let (&columns, rows) = shape.split_last().unwrap_or((&1, &[]));
    [rows.iter().product(), columns]
}
