//! Follows anchors through a run: which tensor or buffer each access means.
//!
//! An address keeps its anchor while offsets are added to it, as a pointer keeps its object in C.
//! Any other arithmetic drops it, and what has none may go anywhere.

use tensim_isa::instr::{Address, DESCRIPTORS, REGISTERS, Value};
use tensim_isa::program::Named;
use tensim_isa::{BinaryOp, Instr, Memory, Program};

/// Where an access's address came from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pointer {
    /// The instruction that set the descriptor, or the scalar `load` or `store` itself.
    pub pc: usize,
    pub anchor: Option<Named>,
    pub reinterprets: bool,
}

pub struct Provenance {
    /// Of each instruction, with the memory that it lies in.
    anchors: Vec<Option<(Named, Memory)>>,
    /// Of each core's registers.
    scalars: Vec<[Option<(Named, Memory)>; REGISTERS]>,
    descriptors: Vec<[Pointer; DESCRIPTORS]>,
    /// The one whose turn it is.
    pub core: usize,
    /// The scalar register that each instruction sets.
    results: Vec<Option<u8>>,
}

impl Provenance {
    pub fn new(program: &Program, cores: usize) -> Self {
        let anchor = |pc| {
            let named = *program.anchors.get(&pc)?;
            Some((named, program.find(named)?.1.memory))
        };
        Self {
            anchors: (0..program.code.len()).map(anchor).collect(),
            scalars: vec![[None; REGISTERS]; cores],
            descriptors: vec![[Pointer::default(); DESCRIPTORS]; cores],
            core: 0,
            results: program.code.iter().map(|instr| instr.result().map(|reg| reg.0)).collect(),
        }
    }

    /// Of the operand that `instr` calls `operand`, or of a scalar access's address.
    pub fn pointer(&self, pc: usize, instr: &Instr, operand: &str) -> Pointer {
        match *instr {
            Instr::Load { address, .. } | Instr::Store { address, .. } => {
                self.of(pc, address, false)
            }
            _ => {
                let tensor = instr.tensors().find(|(signature, _)| signature.name == operand);
                self.descriptors[self.core][usize::from(tensor.expect("it has that operand").1.0)]
            }
        }
    }

    /// Takes note of an instruction that has executed.
    pub fn follow(&mut self, pc: usize, instr: &Instr) {
        let anchor = |value| match value {
            Value::Reg(reg) => self.scalars[self.core][usize::from(reg.0)],
            Value::Imm(_) => self.anchors[pc],
        };
        let anchor = match *instr {
            Instr::Tensor { reinterprets, dst, address, .. } => {
                self.descriptors[self.core][usize::from(dst.0)] =
                    self.of(pc, address, reinterprets);
                None
            }
            Instr::Move { src, .. } => anchor(src),
            Instr::Scalar { op: BinaryOp::Add, a, b, .. } => anchor(a).xor(anchor(b)),
            Instr::Scalar { op: BinaryOp::Sub, a, b, .. } if anchor(b).is_none() => anchor(a),
            _ => None,
        };
        if let Some(result) = self.results[pc] {
            self.scalars[self.core][usize::from(result)] = anchor;
        }
    }

    fn of(&self, pc: usize, Address { memory, byte }: Address, reinterprets: bool) -> Pointer {
        // A register may well serve as an offset in another memory than its own.
        let in_register =
            || self.scalars[self.core][usize::from(byte.reg?.0)].filter(|it| it.1 == memory);
        Pointer { pc, anchor: self.anchors[pc].or_else(in_register).map(|it| it.0), reinterprets }
    }
}
