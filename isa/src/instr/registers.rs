//! The registers that an instruction reads and writes.

use super::{Field, Instr, Int, Param, Reg, Source, TReg, Value};

impl Field {
    /// The scalar registers that it names.
    pub fn registers(&self) -> Vec<Reg> {
        let ints: &[Int] = match self {
            Self::Reg(reg)
            | Self::Value(Value::Reg(reg))
            | Self::Source(Source::Scalar(Value::Reg(reg)))
            | Self::MaybeSource(Some(Source::Scalar(Value::Reg(reg)))) => return vec![*reg],
            Self::Address(address) => &[address.byte],
            Self::Int(int) => &[*int],
            Self::Pair(ints) => ints,
            Self::Sides(ints) => ints,
            Self::List(ints) => ints,
            Self::Flag(_) | Self::Type(_) | Self::Round(_) | Self::Memory(_) => &[],
            Self::Arithmetic(_) | Self::Tensor(_) | Self::Target(_) => &[],
            Self::Value(_) | Self::Source(_) | Self::MaybeSource(_) => &[],
        };
        ints.iter().filter_map(|int| int.reg).collect()
    }

    /// The descriptor that it names.
    pub fn tensor(&self) -> Option<TReg> {
        match *self {
            Self::Tensor(reg)
            | Self::Source(Source::Tensor(reg))
            | Self::MaybeSource(Some(Source::Tensor(reg))) => Some(reg),
            _ => None,
        }
    }
}

impl Instr {
    /// Its fields, but for the register or descriptor that an instruction of the scalar core sets.
    pub fn inputs(&self) -> impl Iterator<Item = (&'static Param, Field)> + use<> {
        let row = self.row();
        row.params()
            .zip(self.fields())
            .filter(|(param, _)| row.unit.is_some() || param.name != "dst")
    }

    /// The scalar register that it sets.
    pub fn result(&self) -> Option<Reg> {
        self.row().params().zip(self.fields()).find_map(|(param, field)| match field {
            Field::Reg(reg) if param.name == "dst" => Some(reg),
            _ => None,
        })
    }
}
