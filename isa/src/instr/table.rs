//! The instruction table. Stored programs hold these opcodes and fields in this order, so a
//! released row changes only by gaining optional operands for its long form.

use std::sync::LazyLock;

use arrayvec::ArrayVec;

use super::field::FieldType;
use super::signature::{Access, MAX_OPERANDS, OperandRole, Pattern, Signature, Typing};
use super::{Address, Field, Int, Param, Reg, Row, Source, TReg, Target, Value};
use crate::{
    ArgOp, Arithmetic, BinaryOp, CompareOp, DEFAULT_BLOCK, DType, Memory, Number, ReduceOp, Round,
    Sparsity, UnaryOp, Unit,
};

const CORE: Option<Unit> = None;
const LOAD: Option<Unit> = Some(Unit::Load);
const STORE: Option<Unit> = Some(Unit::Store);
const VECTOR: Option<Unit> = Some(Unit::Vector);
const CONVERT: Option<Unit> = Some(Unit::Convert);
const MATRIX: Option<Unit> = Some(Unit::Matrix);

const FUSED: Arithmetic = Arithmetic::Fused;
const ONE: Int = Int::constant(1);
const NONE: Int = Int::constant(0);
const BLOCK: Int = Int::constant(DEFAULT_BLOCK as i64);
const TWO_OF_FOUR: [Int; 2] = [
    Int::constant(Sparsity::DEFAULT.kept() as i64),
    Int::constant(Sparsity::DEFAULT.group() as i64),
];
const NO_PAD: [Int; 4] = [NONE; 4];
const ZERO: Value = Value::Imm(Number::ZERO);
const UNIT_STEP: Value = Value::Imm(Number::Int(1));

/// Matches the instructions of the scalar core, so that a match on the others needs no wildcard.
#[macro_export]
macro_rules! scalar_instr {
    () => {
        $crate::Instr::Halt {}
            | $crate::Instr::Sync {}
            | $crate::Instr::Barrier {}
            | $crate::Instr::CoreId { .. }
            | $crate::Instr::CoreCount { .. }
            | $crate::Instr::Jump { .. }
            | $crate::Instr::Branch { .. }
            | $crate::Instr::BranchIf { .. }
            | $crate::Instr::Move { .. }
            | $crate::Instr::Cast { .. }
            | $crate::Instr::Bitcast { .. }
            | $crate::Instr::Load { .. }
            | $crate::Instr::Store { .. }
            | $crate::Instr::Scalar { .. }
            | $crate::Instr::Test { .. }
            | $crate::Instr::Tensor { .. }
    };
}

instructions! {
    /// Stops the scalar core. The program ends when every queue has drained.
    Halt on CORE {} [] () {
        0x01 "halt" () "end the program",
    }

    /// Holds the scalar core until every earlier instruction has retired. The scoreboard already
    /// keeps values right, so this only separates phases in time.
    Sync on CORE {} [] () {
        0x02 "sync" () "wait for all units",
    }

    /// Holds the scalar core until every core has come to a barrier or has ended, and all their
    /// instructions have retired. Cores may pass data through DRAM only across a barrier.
    Barrier on CORE {} [] () {
        0x05 "barrier" () "wait for all cores",
    }

    /// Tells a core which one it is.
    CoreId on CORE {} [] (dst: Reg) {
        0x06 "core.id" () "`dst` = this core's number, from 0",
    }

    /// Tells a core how many run the program.
    CoreCount on CORE {} [] (dst: Reg) {
        0x07 "core.count" () "`dst` = the number of cores",
    }

    /// Continues at `target`.
    Jump on CORE {} [] (target: Target) {
        0x03 "jump" () "go to `target`",
    }

    /// Continues at `target` unless `cond` is zero, be it an integer or a float.
    Branch on CORE {} [] (cond: Reg, target: Target) {
        0x04 "branch" () "go to `target` if `cond` is not zero",
    }

    /// Compares two scalars of type `ty`, and continues at `target` if that holds. Only `bne` is
    /// taken for a NaN.
    BranchIf on CORE { op: CompareOp } [ty: DType] (a: Value, b: Value, target: Target) {
        0x2a "beq" (CompareOp::Eq) "go to `target` if `a == b`",
        0x2b "bne" (CompareOp::Ne) "go to `target` if `a != b`",
        0x2c "blt" (CompareOp::Lt) "go to `target` if `a < b`",
        0x2d "ble" (CompareOp::Le) "go to `target` if `a <= b`",
        0x2e "bgt" (CompareOp::Gt) "go to `target` if `a > b`",
        0x2f "bge" (CompareOp::Ge) "go to `target` if `a >= b`",
    }

    /// Sets a register.
    Move on CORE {} [ty: DType] (dst: Reg, src: Value) {
        0x08 "move" () "`dst = src`",
    }

    /// Reads one element from any memory. The scalar core waits for it.
    Load on CORE {} [ty: DType] (dst: Reg, address: Address) {
        0x09 "load" () "`dst = memory[address]`",
    }

    /// Writes one element to any memory. The scalar core waits until it may.
    Store on CORE {} [ty: DType] (address: Address, src: Value) {
        0x0a "store" () "`memory[address] = src`",
    }

    /// Changes the type of a scalar, as `convert` does that of a tensor.
    Cast on CORE {} [to: DType, from: DType, round: Round = Round::Even, sat: bool = false]
    (dst: Reg, src: Value) {
        0x0b "cast" () "`dst = src`, in another type",
    }

    /// Takes the bits of a scalar for another type of the same width. Neither may be `bool`.
    Bitcast on CORE {} [to: DType, from: DType] (dst: Reg, src: Value) {
        0x0c "bitcast" () "`dst` = the bits of `src`",
    }

    /// Scalar arithmetic in `ty`. Integers wrap, and an integer divisor of zero faults.
    Scalar on CORE { op: BinaryOp } [ty: DType] (dst: Reg, a: Value, b: Value) {
        0x10 "add" (BinaryOp::Add) "`a + b`",
        0x11 "sub" (BinaryOp::Sub) "`a - b`",
        0x12 "mult" (BinaryOp::Mul) "`a * b`",
        0x13 "div" (BinaryOp::Div) "`a / b`; integers truncate toward zero",
        0x14 "rem" (BinaryOp::Rem) "the remainder of `a / b`, with the sign of `a`",
        0x15 "min" (BinaryOp::Min) "the smaller",
        0x16 "max" (BinaryOp::Max) "the larger",
        0x17 "pow" (BinaryOp::Pow) "`a` to the power `b`",
        0x18 "and" (BinaryOp::And) "bitwise and",
        0x19 "or" (BinaryOp::Or) "bitwise or",
        0x1a "xor" (BinaryOp::Xor) "bitwise exclusive or",
        0x1b "shl" (BinaryOp::Shl) "`a` shifted left",
        0x1c "shr" (BinaryOp::Shr) "`a` shifted right, keeping its sign",
    }

    /// Compares two scalars of type `ty`, and sets `dst` to 1 or 0.
    Test on CORE { op: CompareOp } [ty: DType] (dst: Reg, a: Value, b: Value) {
        0x20 "eq" (CompareOp::Eq) "`a == b`",
        0x21 "neq" (CompareOp::Ne) "`a != b`",
        0x22 "less" (CompareOp::Lt) "`a < b`",
        0x23 "leq" (CompareOp::Le) "`a <= b`",
        0x24 "great" (CompareOp::Gt) "`a > b`",
        0x25 "geq" (CompareOp::Ge) "`a >= b`",
    }

    /// Sets a descriptor, reading its registers now. Strides count elements and default to
    /// row-major; 0 broadcasts and a negative one reverses. The address must be a multiple of the
    /// element size. That of an empty tensor may be negative, and then counts as 0. The two forms
    /// run alike, but `--check` lets the second read and write bytes of any type. The tensor starts
    /// `skip` elements past the address, which is how one of a packed type starts within a byte.
    Tensor on CORE { reinterprets: bool } [ty: DType] (
        dst: TReg, address: Address, shape: Vec<Int>, strides: Vec<Int> = Vec::new(),
        #[long] skip: Int = NONE,
    ) {
        0x28 "tensor" (false) "describe a tensor",
        0x29 "reinterpret" (true) "describe a tensor over bytes of another type",
    }

    /// Copies a tensor from DRAM to a scratchpad.
    LoadV on LOAD {} [to: Memory, from: Memory]
    (dst: TReg [Write Lane Whole Any], src: TReg [Read Table Whole LikeDst]) {
        0x30 "loadv" () "`dst = src`",
    }

    /// Copies a tensor from a scratchpad to DRAM.
    StoreV on STORE {} [to: Memory, from: Memory]
    (dst: TReg [Write Table Whole Any], src: TReg [Read Lane Whole LikeDst]) {
        0x31 "storev" () "`dst = src`",
    }

    /// Picks rows of `table` by integer `indices`, which lie in a scratchpad like `dst`. The shape
    /// of `dst` is that of `indices` followed by that of a row. A negative index wraps once, and
    /// any other out of range faults. With `table` on chip, the convert unit does the work.
    Gather on LOAD or CONVERT {} [] (
        dst: TReg [Write Lane Whole Any],
        table: TReg [Read Table Picked LikeDst],
        indices: TReg [Read Indices Whole Integer],
    ) {
        0x32 "gather" () "`dst[i, j] = table[indices[i], j]`",
    }

    /// Writes the rows of `src` to those of `dst` that `indices` name, which are read as by
    /// `gather`. Rows go in row-major order of `indices`, so of two with one index the later stays.
    /// With `acc` each is added to what `dst` holds, in that order. `src` and `indices` lie in a
    /// scratchpad. With `dst` on chip, the convert unit does the work.
    Scatter on STORE or CONVERT {} [acc: bool = false] (
        dst: TReg [Write Table Picked Any, Update if acc],
        src: TReg [Read Lane Whole LikeDst],
        indices: TReg [Read Indices Whole Integer],
    ) {
        0x33 "scatter" () "`dst[indices[i], j] = src[i, j]`",
    }

    /// Copies a tensor between any two scratchpads, or within one.
    MoveV on CONVERT {} []
    (dst: TReg [Write Lane Whole Any], src: TReg [Read Lane Whole LikeDst]) {
        0x38 "movev" () "`dst = src`",
    }

    /// Copies as `movev` does, to another type of the same width. Neither may be `bool`.
    BitcastV on CONVERT {} []
    (dst: TReg [Write Lane Whole Any], src: TReg [Read Lane Whole Any]) {
        0x3d "bitcastv" () "`dst` = the bits of `src`",
    }

    /// Changes the type of a tensor between any two scratchpads, rounding once. With `sat`, floats
    /// too large for the target become its largest finite value. `scale` and `bias` are floats:
    /// a float becomes the integer `(src - bias) / scale`, and any other conversion gives
    /// `src * scale + bias`, worked out in f64.
    Convert on CONVERT {} [to: DType, from: DType, round: Round = Round::Even, sat: bool = false]
    (
        dst: TReg [Write Lane Whole Any],
        src: TReg [Read Lane Whole Any],
        scale: Option<Source> [Read Scale Whole Float] = None,
        bias: Option<Source> [Read Scale Whole Float] = None,
    ) {
        0x39 "convert" () "`dst = src`, in another type",
    }

    /// Converts one float type to another, ties to even, where `convert` could hide an overflow.
    /// If `dst` cannot hold an element, the run fails. `--precision` is made of these.
    Narrow on CONVERT {} []
    (dst: TReg [Write Lane Whole Float], src: TReg [Read Lane Whole Float]) {
        0x3c "narrow" () "`dst = src`, in a type that must hold it",
    }

    /// Quantises as ONNX does. `src` and `scale` have one float type, in which the division is
    /// made; `dst` and `zero` have one type. For a float `dst`, `zero` is added before the rounding.
    Quantize on CONVERT {} [] (
        dst: TReg [Write Lane Whole Any],
        src: TReg [Read Lane Whole Float],
        scale: Source [Read Scale Whole LikeFirst],
        zero: Source [Read Scale Whole LikeDst],
    ) {
        0x3a "quantize" () "`dst = saturate(round(src / scale) + zero)`",
    }

    /// Dequantises as ONNX does. `src` and `zero` have one integer type; `dst` and `scale` have
    /// one float type, to which the difference is rounded before the product.
    Dequantize on CONVERT {} [] (
        dst: TReg [Write Lane Whole Float],
        src: TReg [Read Lane Whole Integer],
        scale: Source [Read Scale Whole LikeDst],
        zero: Source [Read Scale Whole LikeFirst],
    ) {
        0x3b "dequantize" () "`dst = (src - zero) * scale`",
    }

    /// Gives the numbers that a scaled factor of `gemm` stands for, rounded to the type of `dst`.
    /// `scale` and `zero` have one element for each `block` along the last dimension.
    Widen on CONVERT {} [] (
        dst: TReg [Write Lane Whole Float],
        src: TReg [Read Lane Whole Any],
        scale: TReg [Read Scale Whole Float],
        zero: Option<Source> [Read Scale Whole Any] = None,
        block: Int = BLOCK,
    ) {
        0x3e "widen" () "`dst[..., k] = (src[..., k] - zero[..., k / block]) * scale[..., k / block]`",
    }

    /// Sets every element.
    Fill on VECTOR {} []
    (dst: TReg [Write Lane Whole Any], value: Value [Read Lane Whole LikeDst]) {
        0x40 "fill" () "`dst = value`",
    }

    /// Counts along the last dimension; permute a descriptor's dimensions to count along another.
    /// Integers wrap, and floats are worked out in f64.
    Iota on VECTOR {} [] (
        dst: TReg [Write Ramp Whole Any],
        start: Value [Read Lane Whole LikeDst] = ZERO,
        step: Value [Read Lane Whole LikeDst] = UNIT_STEP,
    ) {
        0x42 "iota" () "`dst[..., j] = start + j * step`",
    }

    /// Chooses between two operands by a `bool` tensor.
    Select on VECTOR {} [] (
        dst: TReg [Write Lane Whole Any],
        cond: TReg [Read Lane Whole Bool],
        a: Source [Read Lane Whole LikeDst],
        b: Source [Read Lane Whole LikeDst],
    ) {
        0x41 "select" () "`a` where `cond` holds, else `b`",
    }

    /// Element-wise arithmetic on operands of one type and shape. Integers wrap.
    Binary on VECTOR { op: BinaryOp } [] (
        dst: TReg [Write Lane Whole Any],
        a: Source [Read Lane Whole LikeDst],
        b: Source [Read Lane Whole LikeDst],
    ) {
        0x50 "addv" (BinaryOp::Add) "`a + b`",
        0x51 "subv" (BinaryOp::Sub) "`a - b`",
        0x52 "multv" (BinaryOp::Mul) "`a * b`",
        0x53 "divv" (BinaryOp::Div) "`a / b`; integers truncate toward zero, and give 0 for `b = 0`",
        0x54 "remv" (BinaryOp::Rem) "the remainder of `a / b`, with the sign of `a`",
        0x55 "minv" (BinaryOp::Min) "the smaller; NaN wins, and -0 is below +0",
        0x56 "maxv" (BinaryOp::Max) "the larger; NaN wins, and -0 is below +0",
        0x57 "powv" (BinaryOp::Pow) "`a` to the power `b`",
        0x58 "andv" (BinaryOp::And) "bitwise and",
        0x59 "orv" (BinaryOp::Or) "bitwise or",
        0x5a "xorv" (BinaryOp::Xor) "bitwise exclusive or",
        0x5b "shlv" (BinaryOp::Shl) "`a` shifted left",
        0x5c "shrv" (BinaryOp::Shr) "`a` shifted right, keeping its sign",
    }

    /// Element-wise fused multiply-add: a float is rounded once. Integers wrap.
    Fma on VECTOR {} [] (
        dst: TReg [Write Lane Whole Any],
        a: Source [Read Lane Whole LikeDst],
        b: Source [Read Lane Whole LikeDst],
        c: Source [Read Lane Whole LikeDst],
    ) {
        0x5d "fmav" () "`a * b + c`",
    }

    /// Element-wise comparison into a `bool` tensor. At least one operand is a tensor.
    Compare on VECTOR { op: CompareOp } [] (
        dst: TReg [Write Lane Whole Bool],
        a: Source [Read Lane Whole Any],
        b: Source [Read Lane Whole LikeFirst],
    ) {
        0x60 "eqv" (CompareOp::Eq) "`a == b`",
        0x61 "neqv" (CompareOp::Ne) "`a != b`",
        0x62 "lessv" (CompareOp::Lt) "`a < b`",
        0x63 "leqv" (CompareOp::Le) "`a <= b`",
        0x64 "greatv" (CompareOp::Gt) "`a > b`",
        0x65 "geqv" (CompareOp::Ge) "`a >= b`",
    }

    /// An element-wise function of one tensor.
    Unary on VECTOR { op: UnaryOp } []
    (dst: TReg [Write Lane Whole Any], src: TReg [Read Lane Whole LikeDst]) {
        0x70 "negv" (UnaryOp::Neg) "`-src`",
        0x71 "absv" (UnaryOp::Abs) "the magnitude",
        0x72 "notv" (UnaryOp::Not) "logical not of `bool`, bitwise not of integers",
        0x73 "floorv" (UnaryOp::Floor) "round down to a whole number",
        0x74 "ceilv" (UnaryOp::Ceil) "round up to a whole number",
        0x75 "roundv" (UnaryOp::Round) "round to the nearest whole number, ties to even",
        0x76 "sqrtv" (UnaryOp::Sqrt) "the square root",
        0x77 "expv" (UnaryOp::Exp) "e to the power `src`",
        0x78 "logv" (UnaryOp::Log) "the natural logarithm",
        0x79 "tanhv" (UnaryOp::Tanh) "the hyperbolic tangent",
        0x7a "erfv" (UnaryOp::Erf) "the error function",
        0x7b "sinv" (UnaryOp::Sin) "the sine",
        0x7c "cosv" (UnaryOp::Cos) "the cosine",
        0x7d "atanv" (UnaryOp::Atan) "the arc tangent",
    }

    /// Reduces `src` along each dimension that is 1 in `dst`, in row-major order and in the type
    /// of `dst`, which may be wider. With `acc` it goes on from what `dst` holds.
    Reduce on VECTOR { op: ReduceOp } [acc: bool = false]
    (dst: TReg [Write Sum Whole Any, Update if acc], src: TReg [Read Lane Whole Any]) {
        0x90 "reduce.sum" (ReduceOp::Sum) "the sum, from +0",
        0x91 "reduce.prod" (ReduceOp::Prod) "the product, from 1",
        0x92 "reduce.max" (ReduceOp::Max) "the largest",
        0x93 "reduce.min" (ReduceOp::Min) "the smallest",
    }

    /// Searches `src` along each dimension that is 1 in `dst`, and gives a place counted in
    /// row-major order over those dimensions. As in NumPy, a NaN wins, -0 equals +0, and of equals
    /// the first wins. The integer type of `dst` must hold every place.
    ArgReduce on VECTOR { op: ArgOp } []
    (dst: TReg [Write Sum Whole Integer], src: TReg [Read Lane Whole Any]) {
        0x94 "reduce.argmax" (ArgOp::Max) "the place of the largest",
        0x95 "reduce.argmin" (ArgOp::Min) "the place of the smallest",
    }

    /// Keeps each step of a reduction along the last dimension, in ascending order and in the type
    /// of `dst`, which may be wider. Each row starts from `init`, or else as `reduce` does. A tensor
    /// `init` has the shape of `dst` with a last dimension of 1, such as the last column of the
    /// tile before.
    Scan on VECTOR { op: ReduceOp } [] (
        dst: TReg [Write Sum Whole Any],
        src: TReg [Read Lane Whole Any],
        init: Option<Source> [Read Lane Whole LikeDst] = None,
    ) {
        0x9c "scan.sum" (ReduceOp::Sum) "the sum so far",
        0x9d "scan.prod" (ReduceOp::Prod) "the product so far",
        0x9e "scan.max" (ReduceOp::Max) "the largest so far",
        0x9f "scan.min" (ReduceOp::Min) "the smallest so far",
    }

    /// Reduces each window of `src (N, C, H, W)` into `dst (N, C, P, Q)`, rows before columns and
    /// in the type of `dst`, which may be wider. Padding holds `fill`, or else the reduction's
    /// starting value. With `acc` it goes on from what `dst` holds.
    Pool on VECTOR { op: ReduceOp } [acc: bool = false] (
        dst: TReg [Write Sum Whole Any, Update if acc],
        src: TReg [Read Lane Whole Any],
        size: [Int; 2], stride: [Int; 2] = [ONE; 2], pad: [Int; 4] = NO_PAD,
        dilation: [Int; 2] = [ONE; 2],
        fill: Option<Source> [Read Lane Whole LikeDst] = None,
    ) {
        0x98 "pool.sum" (ReduceOp::Sum) "the sum of each window",
        0x99 "pool.prod" (ReduceOp::Prod) "the product of each window",
        0x9a "pool.max" (ReduceOp::Max) "the largest of each window",
        0x9b "pool.min" (ReduceOp::Min) "the smallest of each window",
    }

    /// Multiplies `a (..., M, K)` in NBin by `b (..., K, N)` in SB into `dst (..., M, N)` in NBout.
    /// Each result is a chain of fused multiply-adds in the type of `dst`, in ascending k, from +0
    /// or with `acc` from what `dst` holds. The operands have one float type, or any two integer types.
    ///
    /// With the arithmetic `unfused`, each product is first rounded to the operands' type. With
    /// `volta`, `ampere`, `ada`, `hopper` or the like of `n16f25`, it adds as such
    /// [Tensor Cores](tensor-cores.md) do, in blocks that count from its own first term.
    ///
    /// A factor may have [companions](formats.md), which are tensors in its own scratchpad. With a
    /// scale and perhaps a zero point for each `block` along k, it stands for
    /// `(element - zero) * scale`, and the factors may then have any types that `dst` represents.
    /// With `b_index` and a `sparsity` of (N, M), `b` holds N terms of each M along k, each index is
    /// a term's position in its group, and the other terms are skipped.
    Gemm on MATRIX { vector: bool } [acc: bool = false, arithmetic: Arithmetic = FUSED] (
        dst: TReg [Write Sum Whole Any, Update if acc],
        a: TReg [Read Left Whole Any],
        b: TReg [Read Right Whole Any],
        #[long] a_scale: Option<Source> [Read Left Whole Any] = None,
        #[long] a_zero: Option<Source> [Read Left Whole Any] = None,
        #[long] b_scale: Option<Source> [Read Right Whole Any] = None,
        #[long] b_zero: Option<Source> [Read Right Whole Any] = None,
        #[long] b_index: Option<Source> [Read Right Whole Any] = None,
        #[long] block: [Int; 2] = [BLOCK; 2],
        #[long] sparsity: [Int; 2] = TWO_OF_FOUR,
    ) {
        0xa0 "gemm" (false) "matrix product",
        0xa1 "gemmv" (true) "the same bits from the vector unit, on NBin and NBout" on VECTOR,
    }

    /// Convolves `x (N, C, H, W)` in NBin with `w (K, C / groups, R, S)` in SB into
    /// `dst (N, K, P, Q)` in NBout. Sums are made as by `gemm`, over channels, then rows, then
    /// columns. Padding holds `fill`, and is multiplied like any other element.
    ///
    /// Companions are as for `gemm`, along the channels. A scaled `x` has one group, and no `fill`.
    Conv on MATRIX { vector: bool } [acc: bool = false, arithmetic: Arithmetic = FUSED] (
        dst: TReg [Write Sum Whole Any, Update if acc],
        x: TReg [Read Left Whole Any],
        w: TReg [Read Right Whole Any],
        stride: [Int; 2] = [ONE; 2], pad: [Int; 4] = NO_PAD, dilation: [Int; 2] = [ONE; 2],
        groups: Int = ONE,
        fill: Value [Read Left Whole LikeFirst] = ZERO,
        #[long] x_scale: Option<Source> [Read Left Whole Any] = None,
        #[long] x_zero: Option<Source> [Read Left Whole Any] = None,
        #[long] w_scale: Option<Source> [Read Right Whole Any] = None,
        #[long] w_zero: Option<Source> [Read Right Whole Any] = None,
        #[long] w_index: Option<Source> [Read Right Whole Any] = None,
        #[long] block: [Int; 2] = [BLOCK; 2],
        #[long] sparsity: [Int; 2] = TWO_OF_FOUR,
    ) {
        0xa8 "conv" (false) "2-D convolution",
        0xa9 "convv" (true) "the same bits from the vector unit, on NBin and NBout" on VECTOR,
    }
}
