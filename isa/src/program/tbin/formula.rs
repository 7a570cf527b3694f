//! A formula in a `.tbin`: its constant, then its terms.

use bytes::BufMut;

use super::cursor::{Cursor, Result, malformed};
use crate::Formula;
use crate::formula::{Operator, Term};

/// How a term is stored: an argument, or one of these in the order of [`Operator`].
const KINDS: [Option<Operator>; 5] =
    [None, Some(Operator::Mul), Some(Operator::Div), Some(Operator::Min), Some(Operator::Max)];

pub fn write(out: &mut Vec<u8>, formula: &Formula) {
    out.put_i128_le(formula.constant);
    out.put_u64_le(formula.terms.len() as u64);
    for (term, factor) in &formula.terms {
        out.put_i128_le(*factor);
        match term {
            Term::Argument(index) => {
                out.put_u8(0);
                out.put_u32_le(*index);
            }
            Term::Binary(op, operands) => {
                out.put_u8(*op as u8 + 1);
                operands.iter().for_each(|operand| write(out, operand));
            }
        }
    }
}

pub fn read(cursor: &mut Cursor<'_>) -> Result<Formula> {
    read_within(cursor, Formula::MAX_DEPTH)
}

fn read_within(cursor: &mut Cursor<'_>, depth: usize) -> Result<Formula> {
    let (start, constant) = (cursor.offset, i128::from_le_bytes(cursor.array()?));
    let terms = cursor.list(|it| {
        let factor = i128::from_le_bytes(it.array()?);
        let term = match it.one_of(&KINDS, "a formula's term is unknown")? {
            None => Term::Argument(it.u32()?),
            Some(_) if depth == 0 => return Err(malformed(start, "a formula nests too deeply")),
            Some(op) => {
                Term::Binary(op, [read_within(it, depth - 1)?, read_within(it, depth - 1)?].into())
            }
        };
        Ok((term, factor))
    })?;
    let is_folded = |(term, factor): &(Term, i128)| match term {
        _ if *factor == 0 => false,
        Term::Argument(_) => true,
        Term::Binary(op, x) => {
            Formula::binary(*op, x[0].clone(), x[1].clone()) == term.clone().into()
        }
    };
    if !terms.is_sorted_by(|a, b| a.0 < b.0) || !terms.iter().all(is_folded) {
        return Err(malformed(start, "a formula is not in its simplest form"));
    }
    Ok(Formula { terms, constant })
}
