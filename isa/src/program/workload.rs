//! The work that a program's source asks for, from which the report takes its lower bound.

use std::fmt;

use crate::machine::Rates;
use crate::{DType, Formula};

/// It holds on any machine, and for any schedule.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Workload {
    /// The live multiply-adds of the source's products, by operand type.
    pub macs: Vec<(DType, Formula)>,
    /// The input, constant, state and output bytes that must be touched.
    pub bytes: Formula,
    /// What more is known of the work, each with its count of operations.
    pub tasks: Vec<(Task, Formula)>,
}

/// One kind of work. It is written as one word, such as `exp_f32` or `mac_f16_m196_n96_k27`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    /// Some of the multiply-adds, in products of one shape.
    Product(DType, ProductShape),
    /// Operations of the vector unit that each write an element of a type.
    Vector(Speed, DType),
    /// Terms of reductions and pools.
    Reduce,
    /// Conversions to a type.
    Convert(DType),
}

/// So many `groups`, each of `m × k` by `k × n`. A length that varies is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProductShape {
    pub m: Option<u64>,
    pub n: Option<u64>,
    pub k: Option<u64>,
    pub groups: u64,
}

crate::keywords! {
    /// The vector unit's operations, by the key of `vector.rate` that sets their speed.
    pub enum Speed {
        /// One for each lane and cycle.
        Simple = "simple",
        Div = "div",
        Pow = "pow",
        Sqrt = "sqrt",
        Exp = "exp",
        Log = "log",
        Tanh = "tanh",
        Erf = "erf",
        Sin = "sin",
        Cos = "cos",
        Atan = "atan",
    }
}

impl Speed {
    /// Operations per lane per cycle.
    pub fn rate(self, rates: &Rates) -> f64 {
        match self {
            Self::Simple => 1.0,
            Self::Div => rates.div,
            Self::Pow => rates.pow,
            Self::Sqrt => rates.sqrt,
            Self::Exp => rates.exp,
            Self::Log => rates.log,
            Self::Tanh => rates.tanh,
            Self::Erf => rates.erf,
            Self::Sin => rates.sin,
            Self::Cos => rates.cos,
            Self::Atan => rates.atan,
        }
    }
}

impl Workload {
    /// Each count but `bytes`, under the word that names it in text.
    pub fn counts(&self) -> impl Iterator<Item = (String, &Formula)> {
        let macs = self.macs.iter().map(|(dtype, macs)| (dtype.to_string(), macs));
        macs.chain(self.tasks.iter().map(|(task, count)| (task.to_string(), count)))
    }
}

impl Task {
    pub fn parse(word: &str) -> Option<Self> {
        if word == "reduce" {
            return Some(Self::Reduce);
        }
        let mut parts = word.split('_').peekable();
        let (kind, dtype) = (parts.next()?, DType::parse(parts.next()?)?);
        let task = match kind {
            "convert" => Self::Convert(dtype),
            "mac" => {
                let length = |part: &str, letter| {
                    part.strip_prefix(letter)?.parse().ok().filter(|&it| it > 0)
                };
                let [m, n, k, groups] = ['m', 'n', 'k', 'g'].map(|letter| {
                    length(parts.next_if(|part| length(part, letter).is_some())?, letter)
                });
                Self::Product(dtype, ProductShape { m, n, k, groups: groups.unwrap_or(1) })
            }
            speed => Self::Vector(Speed::from_name(speed)?, dtype),
        };
        parts.next().is_none().then_some(task)
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Vector(speed, dtype) => write!(f, "{speed}_{dtype}"),
            Self::Reduce => f.write_str("reduce"),
            Self::Convert(dtype) => write!(f, "convert_{dtype}"),
            Self::Product(dtype, ProductShape { m, n, k, groups }) => {
                write!(f, "mac_{dtype}")?;
                let lengths = [('m', m), ('n', n), ('k', k), ('g', (groups > 1).then_some(groups))];
                lengths
                    .iter()
                    .try_for_each(|(letter, it)| it.map_or(Ok(()), |it| write!(f, "_{letter}{it}")))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_is_read_as_it_is_written() {
        for word in
            ["exp_f32", "reduce", "convert_e4m3", "mac_f16_m196_n1_k9_g32", "mac_i8_k7", "mac_f32"]
        {
            assert_eq!(Task::parse(word).unwrap().to_string(), word);
        }
        for word in ["f16", "exp", "exp_f32_k1", "mac_f16_k0", "mac_f16_k1_m1", "cube_f32"] {
            assert_eq!(Task::parse(word), None, "{word}");
        }
    }
}
