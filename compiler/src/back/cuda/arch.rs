//! The generations of GPU that CUDA is written for.

use tensim_isa::{Arithmetic, DType, TensorCore};

tensim_isa::keywords! {
    /// A compute capability, as nvcc's `-arch` names it.
    pub enum Arch {
        Sm80 = "sm_80",
        Sm89 = "sm_89",
        Sm90 = "sm_90",
    }
}

pub(super) struct ArchRow {
    pub major: u32,
    pub tensor_core: TensorCore,
    /// The operand types for which `mma` follows that arithmetic. On Hopper only `wgmma` does for fp8.
    types: &'static [DType],
    /// The bytes of shared memory that one thread block may have.
    pub shared: u64,
    machine: &'static str,
}

impl Arch {
    pub(super) fn row(self) -> ArchRow {
        use DType::{BF16, E4M3, E5M2, F16, TF32};
        use TensorCore::{Ada, Ampere, Hopper};
        let (major, tensor_core, types, kib, machine): (_, _, &[_], u64, _) = match self {
            Self::Sm80 => (8, Ampere, &[F16, BF16, TF32], 163, include_str!("machines/sm_80.yaml")),
            Self::Sm89 => {
                (8, Ada, &[F16, BF16, TF32, E4M3, E5M2], 99, include_str!("machines/sm_89.yaml"))
            }
            Self::Sm90 => (9, Hopper, &[F16, BF16, TF32], 227, include_str!("machines/sm_90.yaml")),
        };
        ArchRow { major, tensor_core, types, shared: kib << 10, machine }
    }

    /// The one whose Tensor Cores add as `core` does, or else the latest.
    pub fn with(core: Option<TensorCore>) -> Self {
        let suits = |arch: &Self| Some(arch.tensor_core()) == core;
        Self::ALL.into_iter().find(suits).unwrap_or(Self::Sm90)
    }

    /// How its Tensor Cores add.
    pub fn tensor_core(self) -> TensorCore {
        self.row().tensor_core
    }

    /// The text of the machine file on which tiles are searched.
    pub fn machine(self) -> &'static str {
        self.row().machine
    }

    /// Whether its `mma` gives the bits of `arithmetic` for these types.
    pub(super) fn follows(self, arithmetic: Arithmetic, operands: DType, sums: DType) -> bool {
        let ArchRow { tensor_core, types, .. } = self.row();
        let is_own = |rule| tensor_core.rule(operands, sums) == Some(rule);
        types.contains(&operands) && arithmetic.rule(operands, sums).is_some_and(is_own)
    }
}
