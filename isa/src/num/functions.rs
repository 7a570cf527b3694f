//! The element-wise functions, and the types that each takes.

use crate::DType;

keywords! {
    /// A function of one element, whose result has the same type.
    pub enum UnaryOp {
        Neg = "neg",
        Abs = "abs",
        /// Logical on `bool`, bitwise on integers.
        Not = "not",
        Floor = "floor",
        Ceil = "ceil",
        /// To the nearest whole number, ties to even.
        Round = "round",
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

impl UnaryOp {
    pub fn accepts(self, dtype: DType) -> bool {
        match self {
            _ if !dtype.computes() => false,
            Self::Neg | Self::Abs => dtype != DType::Bool,
            Self::Not => !dtype.is_float(),
            _ => dtype.is_float(),
        }
    }
}

keywords! {
    /// A function of two elements of one type, whose result has that type. Integers wrap.
    pub enum BinaryOp {
        Add = "add",
        Sub = "sub",
        Mul = "mul",
        /// Integers truncate toward zero, and give 0 for a divisor of 0.
        Div = "div",
        /// What a truncating division leaves, with the dividend's sign.
        Rem = "rem",
        Min = "min",
        Max = "max",
        Pow = "pow",
        And = "and",
        Or = "or",
        Xor = "xor",
        Shl = "shl",
        Shr = "shr",
    }
}

impl BinaryOp {
    pub fn accepts(self, dtype: DType) -> bool {
        match self {
            _ if !dtype.computes() => false,
            Self::Min | Self::Max => true,
            Self::And | Self::Or | Self::Xor => !dtype.is_float(),
            Self::Shl | Self::Shr => dtype.is_integer(),
            _ => dtype != DType::Bool,
        }
    }
}

keywords! {
    /// A comparison of two elements of any one type, as in IEEE 754.
    pub enum CompareOp {
        Eq = "==",
        Ne = "!=",
        Lt = "<",
        Le = "<=",
        Gt = ">",
        Ge = ">=",
    }
}

keywords! {
    /// How a reduction or a pool combines elements, in ascending order from its identity.
    pub enum ReduceOp {
        Sum = "sum",
        Prod = "prod",
        Max = "max",
        Min = "min",
    }
}

impl ReduceOp {
    pub const fn combiner(self) -> BinaryOp {
        match self {
            Self::Sum => BinaryOp::Add,
            Self::Prod => BinaryOp::Mul,
            Self::Max => BinaryOp::Max,
            Self::Min => BinaryOp::Min,
        }
    }
}

keywords! {
    /// The element whose place an arg-reduction gives.
    pub enum ArgOp {
        Max = "argmax",
        Min = "argmin",
    }
}
