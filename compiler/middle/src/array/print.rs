//! The array IR as text, for people and for tests.
//!
//! A view is `a` for a whole array, `a[1..3, 0..8]` for a box of it, and otherwise
//! `a[len:stride, ... at offset]`; either bracket may end in `by` and the view's moves, and
//! in the lengths that vary, as `len0 = 1+1*c0` for one more than the first counter. A statement
//! ends in `from name` if that is not its destination's. Spans and long constants are left out.

use std::fmt::{self, Display, Formatter};

use tensim_isa::{Arithmetic, BinaryOp, DType, Number, Round, Tensor, Window, row_major};

use super::{
    Argument, Array, Attention, Expr, Func, Item, Op, Product, Program, Role, Statement, View,
};

const MAX_SHOWN: u64 = 256;

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for Argument { name: text, range } in &self.arguments {
            writeln!(f, "arg {} in {range:?}", name(text))?;
        }
        for (id, array) in &self.arrays {
            let host = self.overlays.iter().find(|overlay| overlay.input == id);
            let host = host.map(|it| format!(" within {}", self.label(&self.arrays[it.output])));
            writeln!(f, "{}{}", declaration(array, &self.label(array)), host.unwrap_or_default())?;
        }
        writeln!(f)?;
        self.write_items(f, &self.body, "")
    }
}

fn name(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '.');
    if is_plain { text.to_owned() } else { format!("\"{}\"", text.replace('"', "\"\"")) }
}

pub(crate) fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn declaration(array: &Array, label: &str) -> String {
    let Array { dtype, shape, role, .. } = array;
    let (class, rest) = match role {
        Role::Input { below: Some(below) } => ("input", format!(" below {below}")),
        Role::Input { below: None } => ("input", String::new()),
        Role::Output => ("output", String::new()),
        Role::State => ("state", String::new()),
        Role::Temporary => ("var", String::new()),
        Role::Constant(data) => {
            let data = data.clone().filter(|_| shape.iter().product::<u64>() <= MAX_SHOWN);
            let values = data.and_then(|data| Tensor::new(*dtype, shape.to_vec(), data));
            let numbers =
                |values: Tensor| list(values.bits().map(|b| Number::from_bits(b, *dtype)));
            ("const", values.map_or(String::new(), |values| format!(" = [{}]", numbers(values))))
        }
    };
    format!("{class} {label}: {dtype}{shape:?}{rest}")
}

fn literal(dtype: DType, bits: u64) -> String {
    format!("{dtype}({})", Number::from_bits(bits, dtype))
}

fn window_options(window: &Window) -> Vec<String> {
    let Window { size, stride, dilation, before, after } = *window;
    let pairs = [
        ("stride", stride, 1),
        ("dilation", dilation, 1),
        ("before", before, 0),
        ("after", after, 0),
    ];
    let unusual = pairs.into_iter().filter(|&(_, pair, usual)| pair != [usual; 2]);
    let unusual = unusual.map(|(key, pair, _)| format!("{key} = {pair:?}"));
    [format!("size = {size:?}")].into_iter().chain(unusual).collect()
}

fn attention_options(attention: &Attention) -> impl Iterator<Item = String> {
    let &Attention { wide, scale, softcap, band, .. } = attention;
    let numbers = [Some(scale), softcap].map(|bits| bits.map(|bits| literal(wide, bits)));
    let limits = [band.before, band.after].map(|limit| limit.map(|limit| limit.to_string()));
    let keys = ["scale", "softcap", "before", "after"].into_iter();
    let options = keys.zip(numbers.into_iter().chain(limits));
    options
        .filter_map(|(key, value)| Some(format!("{key} = {}", value?)))
        .chain(unless_fused(attention.arithmetic))
}

fn unless_fused(arithmetic: Arithmetic) -> Option<String> {
    (arithmetic != Arithmetic::Fused).then(|| arithmetic.to_string())
}

impl Program {
    /// An output that has the name of an input is primed, as in `C'`.
    fn label(&self, array: &Array) -> String {
        let is_twin = |other: &Array| other.role != Role::Output && other.name == array.name;
        let is_primed = array.role == Role::Output && self.arrays.values().any(is_twin);
        name(&array.name) + if is_primed { "'" } else { "" }
    }

    fn write_items(&self, f: &mut Formatter<'_>, items: &[Item], indent: &str) -> fmt::Result {
        items.iter().try_for_each(|item| match item {
            Item::Statement(statement) => writeln!(f, "{indent}{}", self.statement_text(statement)),
            Item::Loop { trips, limits, body } => {
                let limits: String = limits.iter().map(|it| format!(", at most {it}")).collect();
                writeln!(f, "{indent}loop {trips}{limits} {{")?;
                self.write_items(f, body, &format!("{indent}  "))?;
                writeln!(f, "{indent}}}")
            }
        })
    }

    /// One statement, as the program's text has it.
    pub fn statement_text(&self, Statement { dst, op, origin }: &Statement) -> String {
        let text = format!("{} = {}", self.view_text(dst), self.op_text(dst, op));
        if *origin.name == self.arrays[dst.array].name {
            text
        } else {
            format!("{text} from {}", name(&origin.name))
        }
    }

    fn op_text(&self, dst: &View, op: &Op) -> String {
        let function = match op {
            Op::Map(expr) => return self.expr_text(expr, false),
            Op::Reduce { op, .. } => format!("reduce.{op}"),
            Op::Matmul(_) => "matmul".into(),
            Op::Conv { .. } => "conv".into(),
            Op::Pool { op, .. } => format!("pool.{op}"),
            Op::Gather { .. } => "gather".into(),
            Op::Scatter { acc, .. } => if *acc { "scatter.acc" } else { "scatter" }.into(),
            Op::Scan { op, .. } => format!("scan.{op}"),
            Op::Iota => "iota".into(),
            Op::Attention(_) => "attention".into(),
        };
        let mut arguments: Vec<_> = op.reads().into_iter().map(|it| self.view_text(it)).collect();
        if let (Some(_), Some(last)) = (op.init(), arguments.last_mut()) {
            last.insert_str(0, "init = ");
        }
        if let Some(&Product { arithmetic, as_written, refines, ref companions, .. }) = op.product()
        {
            for ((companion, _), argument) in companions.iter().zip(&mut arguments[2..]) {
                argument.insert_str(0, &format!("{} = ", companion.name()));
            }
            arguments.extend(
                companions.is_scaled().then(|| format!("block = {:?}", companions.blocks())),
            );
            arguments
                .extend(companions.sparse.as_ref().map(|it| format!("sparsity = {}", it.pattern)));
            arguments.extend(unless_fused(arithmetic));
            let flags = [(as_written, "as_written"), (refines, "refines")];
            arguments.extend(flags.iter().filter(|(is_set, _)| *is_set).map(|it| it.1.into()));
        }
        arguments.extend(op.window().into_iter().flat_map(window_options));
        let fill =
            |view: &View, bits| format!("fill = {}", literal(self.arrays[view.array].dtype, bits));
        match op {
            Op::Conv { product, groups, fill: bits, .. } => {
                arguments.extend((*groups != 1).then(|| format!("groups = {groups}")));
                arguments.extend((*bits != 0).then(|| fill(&product.a, *bits)));
            }
            Op::Pool { fill: bits, .. } => arguments.push(fill(dst, *bits)),
            Op::Gather { axis, .. } | Op::Scan { axis, .. } => {
                arguments.push(format!("axis = {axis}"))
            }
            Op::Attention(attention) => arguments.extend(attention_options(attention)),
            Op::Map(_) | Op::Reduce { .. } | Op::Matmul(_) | Op::Scatter { .. } | Op::Iota => {}
        }
        format!("{function}({})", list(arguments))
    }

    fn expr_text(&self, expr: &Expr, is_operand: bool) -> String {
        let (func, operands) = match expr {
            Expr::Read(view) => return self.view_text(view),
            Expr::Literal(dtype, bits) => return literal(*dtype, *bits),
            Expr::Apply(func, operands) => (*func, operands),
        };
        let function = match func {
            Func::Unary(op) => op.to_string(),
            Func::Binary(BinaryOp::Add) => "+".into(),
            Func::Binary(BinaryOp::Sub) => "-".into(),
            Func::Binary(BinaryOp::Mul) => "*".into(),
            Func::Binary(BinaryOp::Div) => "/".into(),
            Func::Binary(op) => op.to_string(),
            Func::Compare(op) => op.to_string(),
            Func::Select => "select".into(),
            Func::Narrow { to } => format!("narrow.{to}"),
            Func::Bitcast { to } => format!("bitcast.{to}"),
            Func::Quantize => "quantize".into(),
            Func::Dequantize => "dequantize".into(),
            Func::Convert { to, round, saturate } => {
                let round = if round == Round::Even { String::new() } else { format!(".{round}") };
                format!("convert.{to}{round}{}", if saturate { ".sat" } else { "" })
            }
        };
        let is_infix = !function.starts_with(char::is_alphabetic);
        let operands: Vec<_> = operands.iter().map(|expr| self.expr_text(expr, is_infix)).collect();
        match (is_infix, is_operand) {
            (false, _) => format!("{function}({})", list(operands)),
            (true, false) => operands.join(&format!(" {function} ")),
            (true, true) => format!("({})", operands.join(&format!(" {function} "))),
        }
    }

    fn view_text(&self, view: &View) -> String {
        let array = &self.arrays[view.array];
        if *view == View::whole(view.array, &array.shape) {
            return self.label(array);
        }
        let mut parts =
            ranges(view, &array.shape).map(|ranges| vec![list(ranges)]).unwrap_or_else(|| {
                let dims =
                    view.shape.iter().zip(&view.strides).map(|(len, step)| format!("{len}:{step}"));
                let offset = (view.offset != 0).then(|| format!("at {}", view.offset));
                (!view.shape.is_empty()).then(|| list(dims)).into_iter().chain(offset).collect()
            });
        parts.extend((!view.moves.is_empty()).then(|| format!("by {}", list(&view.moves))));
        parts.extend(view.lengths.iter().map(|(dim, length)| format!("len{dim} = {length}")));
        format!("{}[{}]", self.label(array), parts.join(" "))
    }
}

/// The ranges of a view that is a box of an array of `shape`.
fn ranges(view: &View, shape: &[u64]) -> Option<Vec<String>> {
    let offset = u64::try_from(view.offset).ok().filter(|_| view.strides == row_major(shape))?;
    let mut corner = 0;
    let ranges = shape.iter().zip(&view.strides).zip(&view.shape).map(|((&size, &stride), len)| {
        let start = offset.checked_div(stride as u64)?.checked_rem(size)?;
        corner += start * stride as u64;
        (start + len <= size).then(|| format!("{start}..{}", start + len))
    });
    ranges.collect::<Option<Vec<_>>>().filter(|_| corner == offset)
}
