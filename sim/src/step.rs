//! All that timing learns of an executed instruction. No value crosses over, in either direction.

use tensim_isa::{Descriptor, Op};

/// One executed instruction, in program order.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    /// Work within the scalar core: arithmetic, control, `tensor` and `halt`.
    Scalar,
    /// A scalar `load` or `store` of the one element at `place`.
    Access {
        place: &'a Descriptor,
        write: bool,
    },
    Sync,
    Barrier,
    /// A valid tensor operation, which goes to its unit's queue.
    Tensor(&'a Op<'a>),
}
