//! The scalar core's two register files.

use tensim_isa::instr::{DESCRIPTORS, REGISTERS, Reg, TReg};
use tensim_isa::op::{Invalid, Registers};
use tensim_isa::{DType, Descriptor, num};

/// `None` depends on data that a run without values has loaded.
pub type Scalars = [Option<i64>; REGISTERS];

pub struct RegisterFile {
    scalars: Scalars,
    /// See [`Registers::float_type`].
    floats: [Option<DType>; REGISTERS],
    descriptors: [Option<Descriptor>; DESCRIPTORS],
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
