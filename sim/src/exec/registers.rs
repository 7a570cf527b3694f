//! The scalar core's two register files, and the differences between two states of them.

use tensim_isa::instr::{DESCRIPTORS, REGISTERS, Reg, TReg};
use tensim_isa::op::{Invalid, Registers};
use tensim_isa::{DType, Descriptor, num};

/// `None` depends on data that a run without values has loaded.
pub type Scalars = [Option<i64>; REGISTERS];

#[derive(Clone)]
pub struct RegisterFile {
    scalars: Scalars,
    /// See [`Registers::float_type`].
    floats: [Option<DType>; REGISTERS],
    descriptors: [Option<Descriptor>; DESCRIPTORS],
}

/// What each scalar, and then each descriptor's address, gains in one period of a loop.
#[derive(Clone, PartialEq, Eq)]
pub struct Stride([i64; REGISTERS + DESCRIPTORS]);

impl Stride {
    pub const NONE: Self = Self([0; _]);

    pub fn steps(&self) -> impl Iterator<Item = i64> {
        self.0.iter().copied()
    }
}

/// The registers that a stretch of the program leaves changed, by number.
pub struct Changes {
    scalars: Vec<(usize, Option<i64>, Option<DType>)>,
    descriptors: Vec<(usize, Option<Descriptor>)>,
}

impl RegisterFile {
    pub fn new() -> Self {
        let (scalars, floats) = ([Some(0); REGISTERS], [None; REGISTERS]);
        Self { scalars, floats, descriptors: [const { None }; DESCRIPTORS] }
    }

    pub fn scalars(&self) -> &Scalars {
        &self.scalars
    }

    #[inline]
    pub fn set(&mut self, reg: Reg, dtype: DType, bits: Option<u64>) {
        self.scalars[usize::from(reg.0)] = bits.map(|bits| num::to_i64(bits, dtype));
        self.floats[usize::from(reg.0)] = (dtype.is_float() && bits != Some(0)).then_some(dtype);
    }

    /// A float's −0 is zero too.
    #[inline]
    pub fn is_zero(&self, reg: Reg) -> Result<bool, Invalid> {
        let value = self.scalar(reg).ok_or(Invalid::Unknown(reg))?;
        Ok(self.float_type(reg).map_or(value == 0, |dtype| num::to_f64(value as u64, dtype) == 0.0))
    }

    #[inline]
    pub fn describe(&mut self, reg: TReg, descriptor: Descriptor) {
        self.descriptors[usize::from(reg.0)] = Some(descriptor);
    }

    /// `None` if anything but integers and addresses has changed.
    pub fn stride_since(&self, before: &Self) -> Option<Stride> {
        let mut stride = Stride::NONE;
        let (scalars, addresses) = stride.0.split_at_mut(REGISTERS);
        for (reg, step) in scalars.iter_mut().enumerate() {
            *step = self.scalars[reg]?.checked_sub(before.scalars[reg]?)?;
            (*step == 0 || self.floats[reg].is_none()).then_some(())?;
        }
        for ((now, then), step) in self.descriptors.iter().zip(&before.descriptors).zip(addresses) {
            if now != then {
                let (now, then) = (now.as_ref()?, then.as_ref()?);
                *step = now.address.wrapping_sub(then.address) as i64;
                (*now == Descriptor { address: now.address, ..then.clone() }).then_some(())?;
            }
        }
        (self.floats == before.floats).then_some(stride)
    }

    pub fn advance(&mut self, stride: &Stride, periods: u64) {
        let mut steps = stride.steps().map(|step| step.wrapping_mul(periods as i64));
        for (value, step) in self.scalars.iter_mut().zip(&mut steps) {
            *value = value.map(|value| value.wrapping_add(step));
        }
        for (tensor, step) in self.descriptors.iter_mut().zip(steps) {
            tensor.iter_mut().for_each(|it| it.address = it.address.wrapping_add_signed(step));
        }
    }

    pub fn changes_since(&self, before: &Self) -> Changes {
        let scalar = |file: &Self, reg: usize| (reg, file.scalars[reg], file.floats[reg]);
        let scalars = (0..REGISTERS).map(|reg| scalar(self, reg));
        let descriptors =
            (0..DESCRIPTORS).filter(|&it| self.descriptors[it] != before.descriptors[it]);
        Changes {
            scalars: scalars.filter(|now| *now != scalar(before, now.0)).collect(),
            descriptors: descriptors.map(|reg| (reg, self.descriptors[reg].clone())).collect(),
        }
    }

    pub fn apply(&mut self, changes: &Changes) {
        for &(reg, value, float) in &changes.scalars {
            (self.scalars[reg], self.floats[reg]) = (value, float);
        }
        for (reg, descriptor) in &changes.descriptors {
            self.descriptors[*reg].clone_from(descriptor);
        }
    }
}

impl Registers for RegisterFile {
    #[inline]
    fn scalar(&self, reg: Reg) -> Option<i64> {
        self.scalars[usize::from(reg.0)]
    }

    #[inline]
    fn float_type(&self, reg: Reg) -> Option<DType> {
        self.floats[usize::from(reg.0)]
    }

    #[inline]
    fn descriptor(&self, reg: TReg) -> Option<&Descriptor> {
        self.descriptors[usize::from(reg.0)].as_ref()
    }
}
