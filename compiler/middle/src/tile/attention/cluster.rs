//! The clusters that the kernel can run: an attention, and conversions of its keys and values.
//!
//! A cache is often kept in a narrower or a wider type than it is multiplied in. The kernel then
//! converts each chunk as it loads it, so the converted cache never lies in DRAM.

use tensim_isa::DType;

use crate::array::{Expr, Func, Op, Program, Statement, View};
use crate::fusion::Cluster;

/// A cluster as one statement, whose keys and values are views of what they are converted from.
pub struct Gathered {
    pub statement: Statement,
    /// Of the keys, and of the values.
    pub conversions: [Option<Conversion>; 2],
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Conversion {
    pub func: Func,
    /// Its other operands, such as a scale.
    pub scalars: Vec<(DType, u64)>,
    pub to: DType,
}

impl Gathered {
    pub fn of(cluster: &Cluster, program: &Program) -> Option<Self> {
        let (last, others) = cluster.statements.split_last()?;
        let attention = last.op.attention()?;
        let mut gathered = Self::alone(last);
        for (Statement { dst, op, .. }, &is_live) in others.iter().zip(&cluster.live_out) {
            let (src, conversion) = conversion(op, program.arrays[dst.array].dtype)?;
            // Converting less than the source says would beat the lower bound.
            let takes_all = attention.band.before.is_none()
                && attention.band.after.is_none_or(|after| after >= 0)
                && attention.q.lengths.is_empty();
            let is_written = cluster.statements.iter().any(|it| it.dst.array == src.array);
            (takes_all && !is_live && !is_written).then_some(())?;
            let readers = gathered.statement.views_mut().enumerate();
            let readers: Vec<_> = readers.filter(|(_, view)| view.array == dst.array).collect();
            (!readers.is_empty()).then_some(())?;
            for (operand, view) in readers {
                *gathered.conversions.get_mut(operand.checked_sub(1)?)? = Some(conversion.clone());
                *view = source(view, dst, src, &program.arrays[dst.array].shape)?;
            }
        }
        Some(gathered)
    }

    pub fn alone(statement: &Statement) -> Self {
        Self { statement: statement.clone(), conversions: [None, None] }
    }
}

/// What a map converts to the type `to`, if that is all it does.
fn conversion(op: &Op, to: DType) -> Option<(&View, Conversion)> {
    let Op::Map(Expr::Apply(func, operands)) = op else { return None };
    let [Expr::Read(src), rest @ ..] = &operands[..] else { return None };
    let scalar = |operand: &Expr| match *operand {
        Expr::Literal(dtype, bits) => Some((dtype, bits)),
        Expr::Read(_) | Expr::Apply(..) => None,
    };
    let scalars = rest.iter().map(scalar).collect::<Option<_>>()?;
    let converts = matches!(func, Func::Convert { .. } | Func::Narrow { .. } | Func::Dequantize);
    converts.then_some((src, Conversion { func: *func, scalars, to }))
}

/// The elements of `src` from which those of `view` are made, if `view` has all of `dst`.
fn source(view: &View, dst: &View, src: &View, shape: &[u64]) -> Option<View> {
    let lengths = [view, dst].map(|view| view.lengths.iter().count());
    (view.distinct_elements() == dst.elements() && lengths[0] == lengths[1]).then_some(())?;
    let of_src = View { array: src.array, moves: src.moves.clone(), ..view.clone() };
    let Some(at) = view.project(dst) else {
        let is_alike = *dst == View::whole(dst.array, shape) && src.strides == dst.strides;
        return (is_alike && view.is_fixed())
            .then_some(View { offset: view.offset + src.offset, ..of_src });
    };
    let strides = at.along.iter().map(|along| along.map_or(0, |dim| src.strides[dim])).collect();
    Some(View { offset: src.offset, strides, ..of_src })
}
