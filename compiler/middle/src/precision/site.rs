//! The products of a program that a plan can speak of: those of floats.

use tensim_diag::Diagnostic;
use tensim_isa::DType;

use super::Precision;
use crate::array::block::Enclosing;
use crate::array::{Array, Op, Product, Program, Statement, workload};

/// A product of floats, where it stands in its program.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub statement: &'a Statement,
    pub product: &'a Product,
    /// The array that it writes, by whose name a plan knows it.
    pub array: &'a Array,
    pub operands: DType,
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
        let operands = program.arrays[product.a.array].dtype;
        operands.is_float().then_some(Self { statement, product, array, operands })
    }

    pub fn all(program: &'a Program) -> impl Iterator<Item = Self> {
        program.statements().filter_map(|statement| Self::of(program, statement))
    }

    /// What is left of a precision that is asked for: nothing, if the operands have no more.
    pub fn effective(&self, asked: Option<Precision>) -> Result<Option<Precision>, Diagnostic> {
        let (asked, sums) = (asked.filter(|asked| asked.lowers(self.operands)), self.array.dtype);
        match asked.map(Precision::dtype) {
            Some(low) if !sums.holds(low) => {
                Err(self.error(&format!("adds in {sums}, which cannot hold products of {low}")))
            }
            _ => Ok(asked),
        }
    }

    /// Its multiply-adds in these loops of its program, at these values of the arguments.
    pub fn macs(&self, loops: &[Enclosing], program: &Program, arguments: &[i64]) -> f64 {
        let macs = workload::macs(self.statement, loops, program);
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
