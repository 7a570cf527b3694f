//! The scalar core's two register files.

use tensim_isa::instr::{DESCRIPTORS, REGISTERS, Reg, TReg};
use tensim_isa::op::Registers;
use tensim_isa::{DType, Descriptor, num};

/// `None` depends on data that a run without values has loaded.
pub type Scalars = [Option<i64>; REGISTERS];

pub struct RegisterFile {
    scalars: Scalars,
    descriptors: [Option<Descriptor>; DESCRIPTORS],
}

impl RegisterFile {
    pub fn new() -> Self {
        Self { scalars: [Some(0); REGISTERS], descriptors: [const { None }; DESCRIPTORS] }
    }

    pub fn scalars(&self) -> &Scalars {
        &self.scalars
    }

    #[inline]
    pub fn set(&mut self, reg: Reg, dtype: DType, bits: Option<u64>) {
        self.scalars[usize::from(reg.0)] = bits.map(|bits| num::to_i64(bits, dtype));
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
    fn descriptor(&self, reg: TReg) -> Option<&Descriptor> {
        self.descriptors[usize::from(reg.0)].as_ref()
    }
}
