//! Reads the text that [`super::print`] writes, so that a pass's test is text in and text out.
//! The result is [verified](super::verify). Line breaks mean nothing, and `#` starts a comment.

use std::str::FromStr;

use logos::Logos;
use tensim_isa::{
    BinaryOp, CompareOp, DType, Dims, Number, ReduceOp, Round, Tensor, UnaryOp, Window,
};

use super::build::checked_shape;
use super::print::OPERATORS;
use super::{Array, Expr, Func, Item, Op, Origin, Product, Program, Role, Statement, View, verify};

const MAX_NESTING: usize = 300;

#[derive(Logos)]
#[logos(skip r"\s+")]
#[logos(skip(r"#[^\n]*", allow_greedy = true))]
enum Token {
    #[regex(r#"[A-Za-z_][A-Za-z0-9_.]*|("[^"]*")+"#)]
    #[regex(r"-?[0-9]+(\.[0-9]+)?(e-?[0-9]+)?|-inf")]
    #[regex(r"[<>=!]=|\.\.|[-+*/<>=,:'()\[\]{}]")]
    Any,
}

type Result<T> = std::result::Result<T, String>;

impl FromStr for Program {
    type Err = String;

    fn from_str(text: &str) -> Result<Self> {
        let (starts, tokens) =
            Token::lexer(text).spanned().map(|(_, at)| (at.start, &text[at])).unzip();
        let (starts, program): (Vec<usize>, _) = (starts, Program::default());
        let mut parser = Parser { tokens, next: 0, depth: 0, program };
        parser.program.body = parser.items("").map_err(|cause| {
            let before = &text[..*starts.get(parser.next.saturating_sub(1)).unwrap_or(&text.len())];
            format!("line {}: {cause}", before.matches('\n').count() + 1)
        })?;
        verify(&parser.program).map_err(|error| error.to_string())?;
        Ok(parser.program)
    }
}

struct Parser<'a> {
    tokens: Vec<&'a str>,
    next: usize,
    depth: usize,
    program: Program,
}

/// What follows an operation's views.
struct Options {
    init: Option<View>,
    fused: bool,
    as_written: bool,
    refines: bool,
    window: Window,
    groups: u64,
    fill: u64,
    axis: usize,
}

impl<'a> Parser<'a> {
    /// Empty past the end.
    fn peek(&self, ahead: usize) -> &'a str {
        self.tokens.get(self.next + ahead).unwrap_or(&"")
    }

    fn take(&mut self) -> &'a str {
        let token = self.peek(0);
        self.next += 1;
        token
    }

    fn eat(&mut self, token: &str) -> bool {
        let is_next = self.peek(0) == token;
        self.next += usize::from(is_next);
        is_next
    }

    /// Takes a word, unless it is the name of an array that is being assigned.
    fn keyword(&mut self, word: &str) -> bool {
        !matches!(self.peek(1), "=" | "[") && self.eat(word)
    }

    fn read<T>(&mut self, what: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        let token = self.take();
        read(token).ok_or_else(|| format!("expected {what}, found `{token}`"))
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        self.read(&format!("`{token}`"), |found| (found == token).then_some(()))
    }

    fn integer<T: FromStr>(&mut self) -> Result<T> {
        self.read("a whole number", |token| token.parse().ok())
    }

    fn element(&mut self, dtype: DType) -> Result<u64> {
        self.read(&format!("a value of {dtype}"), |token| {
            token.parse().map(Number::Int).or(token.parse().map(Number::Float)).ok()?.to_bits(dtype)
        })
    }

    fn name(&mut self) -> Result<String> {
        self.read("a name", |token| match token.strip_prefix('"') {
            Some(quoted) => Some(quoted.strip_suffix('"')?.replace("\"\"", "\"")),
            None => {
                token.starts_with(|c: char| c.is_alphabetic() || c == '_').then(|| token.into())
            }
        })
    }

    fn commas<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("[")?;
        let items = if self.peek(0) == "]" { vec![] } else { self.commas(item)? };
        self.expect("]").map(|()| items)
    }

    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            return Err(format!("brackets nest more than {MAX_NESTING} deep"));
        }
        self.depth += 1;
        inner(self).inspect(|_| self.depth -= 1)
    }

    fn items(&mut self, end: &str) -> Result<Vec<Item>> {
        let mut items = vec![];
        while !self.eat(end) {
            if self.peek(2) == ":" && self.peek(1) != "[" {
                self.declaration()?;
            } else if self.keyword("loop") {
                let trips = self.integer()?;
                self.expect("{")?;
                items.push(Item::Loop { trips, body: self.nested(|this| this.items("}"))? });
            } else {
                self.statement(&mut items)?;
            }
        }
        Ok(items)
    }

    fn declaration(&mut self) -> Result<()> {
        let (class, name) = (self.take(), self.name()?);
        self.eat("'");
        self.expect(":")?;
        let dtype = self.read("a type", DType::from_name)?;
        let shape = dims(&self.list(Self::integer)?)?;
        let role = match class {
            "input" => {
                Role::Input { below: self.keyword("below").then(|| self.integer()).transpose()? }
            }
            "output" => Role::Output,
            "var" => Role::Temporary,
            "const" if self.eat("=") => {
                let bits = self.list(|this| this.element(dtype))?;
                let values = Tensor::from_bits(dtype, shape.to_vec(), bits);
                Role::Constant(Some(
                    values.ok_or("the values do not fill the shape")?.data().clone(),
                ))
            }
            "const" => Role::Constant(None),
            _ => return Err(format!("`{class}` is not a kind of array")),
        };
        self.program.arrays.push(Array { name, dtype, shape, role });
        Ok(())
    }

    fn statement(&mut self, items: &mut Vec<Item>) -> Result<()> {
        let dst = self.view()?;
        self.expect("=")?;
        let op = self.op()?;
        let name = match self.keyword("from") {
            true => self.name()?,
            false => self.program.arrays[dst.array].name.clone(),
        };
        items.push(Item::Statement(Statement {
            dst,
            op,
            origin: Origin { name: name.into(), span: None },
        }));
        Ok(())
    }

    fn view(&mut self) -> Result<View> {
        let name = self.name()?;
        let is_primed = self.eat("'");
        let named = self.program.arrays.iter().filter(|(_, array)| array.name == name);
        let found = named.min_by_key(|(_, array)| (array.role == Role::Output) != is_primed);
        let (id, array) = found.ok_or_else(|| format!("`{name}` is not declared"))?;
        let mut view = View::whole(id, &array.shape);
        if !self.eat("[") {
            return Ok(view);
        }
        if self.peek(1) == ".." {
            let ranges =
                self.commas(|this| Ok((this.integer()?, this.expect("..")?, this.integer()?)))?;
            for (axis, (start, (), end)) in ranges.into_iter().enumerate() {
                let size = view.shape.get(axis).filter(|&&size| start <= end && end <= size);
                size.ok_or_else(|| format!("{start}..{end} is outside `{name}`"))?;
                view = view.slice(axis, start, end - start, 1);
            }
        } else {
            let dim = |this: &mut Self| {
                Ok((this.integer()?, this.expect(":").and_then(|()| this.integer())?))
            };
            let pairs: Vec<(u64, i64)> =
                if self.peek(1) == ":" { self.commas(dim)? } else { vec![] };
            view.shape = dims(&pairs.iter().map(|(len, _)| *len).collect::<Vec<_>>())?;
            view.strides = pairs.iter().map(|(_, stride)| *stride).collect();
            view.offset = if self.eat("at") { self.integer()? } else { 0 };
        }
        if self.eat("by") {
            view.moves = self.commas(Self::integer)?;
        }
        self.expect("]").map(|()| view)
    }

    fn op(&mut self) -> Result<Op> {
        let (head, kind) = self.peek(0).split_once('.').unwrap_or((self.peek(0), ""));
        if self.peek(1) != "(" || !["matmul", "conv", "gather", "reduce", "pool"].contains(&head) {
            return self.expr().map(Op::Map);
        }
        self.next += 2;
        let src = self.view()?;
        if let "reduce" | "pool" = head {
            let op =
                ReduceOp::from_name(kind).ok_or_else(|| format!("`{kind}` is no reduction"))?;
            let Options { init, window, fill, .. } = self.options()?;
            return Ok(if head == "pool" {
                Op::Pool { op, src, window, fill }
            } else {
                Op::Reduce { op, src, init }
            });
        }
        let b = self.expect(",").and_then(|()| self.view())?;
        let Options { init, fused, as_written, refines, window, groups, fill, axis } =
            self.options()?;
        let product = Product { a: src, b, init, fused, as_written, refines };
        Ok(match head {
            "matmul" => Op::Matmul(product),
            "conv" => Op::Conv { product, window, groups, fill },
            _ => Op::Gather { table: product.a, indices: product.b, axis },
        })
    }

    fn options(&mut self) -> Result<Options> {
        let window = Window::new([1; 2]);
        let mut options = Options {
            init: None,
            fused: true,
            as_written: false,
            refines: false,
            window,
            groups: 1,
            fill: 0,
            axis: 0,
        };
        while self.eat(",") {
            let pair = |this: &mut Self| {
                this.list(Self::integer)?.try_into().or(Err("expected a pair".to_owned()))
            };
            match (self.take(), self.eat("=")) {
                ("unfused", false) => options.fused = false,
                ("as_written", false) => options.as_written = true,
                ("refines", false) => options.refines = true,
                ("init", true) => options.init = Some(self.view()?),
                ("size", true) => options.window.size = pair(self)?,
                ("stride", true) => options.window.stride = pair(self)?,
                ("dilation", true) => options.window.dilation = pair(self)?,
                ("before", true) => options.window.before = pair(self)?,
                ("after", true) => options.window.after = pair(self)?,
                ("groups", true) => options.groups = self.integer()?,
                ("axis", true) => options.axis = self.integer()?,
                ("fill", true) => options.fill = self.literal()?.1,
                (key, _) => return Err(format!("`{key}` is not an option")),
            }
        }
        self.expect(")").map(|()| options)
    }

    fn literal(&mut self) -> Result<(DType, u64)> {
        let dtype = self.read("a type", DType::from_name)?;
        let bits = self.expect("(").and_then(|()| self.element(dtype))?;
        self.expect(")").map(|()| (dtype, bits))
    }

    /// At most one operator, since the text has no precedence.
    fn expr(&mut self) -> Result<Expr> {
        let a = self.operand()?;
        let binary = OPERATORS.iter().find(|(_, sign)| *sign == self.peek(0));
        let compare = CompareOp::from_name(self.peek(0)).map(Func::Compare);
        let Some(func) = binary.map(|(op, _)| Func::Binary(*op)).or(compare) else { return Ok(a) };
        self.take();
        Ok(Expr::Apply(func, vec![a, self.operand()?]))
    }

    fn operand(&mut self) -> Result<Expr> {
        let expr = if self.eat("(") {
            self.nested(Self::expr)?
        } else if self.peek(1) != "(" {
            return self.view().map(Expr::Read);
        } else if DType::from_name(self.peek(0)).is_some() {
            return self.literal().map(|(dtype, bits)| Expr::Literal(dtype, bits));
        } else {
            let func = self.read("a function", function)?;
            self.take();
            Expr::Apply(func, self.nested(|this| this.commas(Self::expr))?)
        };
        self.expect(")").map(|()| expr)
    }
}

fn dims(shape: &[u64]) -> Result<Dims<u64>> {
    checked_shape(shape).map_err(|error| error.to_string())
}

fn function(name: &str) -> Option<Func> {
    let (name, saturate) = name.strip_suffix(".sat").map_or((name, false), |name| (name, true));
    let convert = |to, round| Some(Func::Convert { to: DType::from_name(to)?, round, saturate });
    match name.split('.').collect::<Vec<_>>()[..] {
        ["convert", to] => convert(to, Round::Even),
        ["convert", to, round] => convert(to, Round::from_name(round)?),
        _ if saturate => None,
        ["narrow", to] => Some(Func::Narrow { to: DType::from_name(to)? }),
        ["select"] => Some(Func::Select),
        ["quantize"] => Some(Func::Quantize),
        ["dequantize"] => Some(Func::Dequantize),
        _ => UnaryOp::from_name(name)
            .map(Func::Unary)
            .or(BinaryOp::from_name(name).map(Func::Binary)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_reads_back_as_itself() {
        let text = r#"input "a ""b"": c": i8[1, 2, 3, 3] below 5
const from: i8[2] = [-1, 2]
const w: i8[1, 2, 1, 1]
output loop: i32[1, 1, 5, 3]

loop = conv("a ""b"": c", w, init = loop, unfused, as_written, refines, size = [1, 1], before = [2, 0], fill = i8(-3))
loop 2 {
  loop[0..1, 0..1, 1..2, 0..3 by 3] = convert.i32.odd.sat(from[1:0, 1:0, 1:0, 3:0 at 1 by -1]) from node
}
"#;
        assert_eq!(text.parse::<Program>().unwrap().to_string(), text);
    }

    #[test]
    fn broken_programs_are_refused() {
        for (statement, cause) in [
            ("y = z", "line 2: `z` is not declared"),
            ("x = y", "read-only"),
            ("y = x + i32(1)", "arguments' types"),
            ("y = x[2:1]", "destination's shape"),
            ("y[4:0] = x", "an element twice"),
            ("y = x[4:1 at 1]", "inside its array"),
            ("loop 3 { y[0..3 by 1] = x[0..3] }", "inside its array"),
            ("y[0..3 by 1] = x[0..3]", "loops around it"),
            ("y[0..2] = reduce.sum(x)", "result's shape"),
            ("y[2:2, 2:1] = matmul(x[2:2, 2:1], x[1:1, 2:1])", "(..., M, K)"),
        ] {
            let text = format!("input x: f32[4] output y: f32[4]\n{statement}");
            let error = text.parse::<Program>().unwrap_err();
            assert!(error.contains(cause), "{statement}: {error}");
        }
    }
}
