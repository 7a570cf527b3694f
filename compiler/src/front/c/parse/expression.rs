//! Expressions without side effects, with their types.

use tensim_isa::Number;

use super::Parser;
use crate::front::c::Result;
use crate::front::c::ast::{Reference, Type};
use crate::front::c::expr::{Expr, Operator, infix};
use crate::front::c::lex::Class;

type Parsed = Result<Expr<Reference>>;

/// The functions of `<math.h>` that a region may call, by how many arguments they take.
const FUNCTIONS: [&str; 2] = [
    "sqrt cbrt fabs floor ceil trunc round exp exp2 expm1 log log2 log10 log1p erf erfc \
     sin cos tan asin acos atan sinh cosh tanh",
    "pow fmax fmin fmod atan2 hypot copysign",
];

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Parsed {
        let test = self.binary(0)?;
        if !self.eat("?") {
            return Ok(test);
        }
        let a = self.nested(Self::expression)?;
        self.expect(":")?;
        Ok(Expr::select(test, a, self.nested(Self::expression)?))
    }

    fn binary(&mut self, loosest: usize) -> Parsed {
        let mut left = self.unary()?;
        if let sign @ ("++" | "--") = self.peek(0) {
            return Err(self.error(format!("`{sign}` must be a statement of its own")));
        }
        while let Some((sign, level)) = infix(self.peek(0)).filter(|(_, level)| *level >= loosest) {
            self.at += 1;
            left = Expr::binary(sign, left, self.nested(|parser| parser.binary(level + 1))?);
            self.check_depth(left.depth)?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed {
        if let Some(sign) = ["-", "+", "!", "~"].into_iter().find(|sign| self.eat(sign)) {
            let operand = self.nested(Self::unary)?;
            let ty = if sign == "!" { Type::INT } else { operand.ty.common(Type::INT) };
            Ok(Expr::apply(ty, Operator::Prefix(sign), vec![operand]))
        } else if self.peek(0) == "(" && self.starts_type(1) {
            self.nested(Self::cast)
        } else if self.eat("(") {
            let inner = self.nested(Self::expression)?;
            self.expect(")").map(|()| inner)
        } else if self.is(Class::Number) {
            let text = self.peek(0);
            let literal =
                number(text).ok_or_else(|| self.expected("a number that tensim reads"))?;
            self.at += 1;
            Ok(literal)
        } else if self.is(Class::Word) && self.peek(1) == "(" {
            self.nested(Self::call)
        } else if self.is(Class::Word) {
            self.reference()
        } else {
            Err(self.expected("a number, a variable or an array's element"))
        }
    }

    fn cast(&mut self) -> Parsed {
        self.expect("(")?;
        let to = self.specifiers();
        let Some(ty) = to.ty.filter(|_| to.dims.is_empty() && self.eat(")")) else {
            return Err(self.error(
                "a region casts only to `float`, `double` and the integer types from `char` up",
            ));
        };
        Ok(self.unary()?.cast(ty))
    }

    fn call(&mut self) -> Parsed {
        let word = self.peek(0);
        let known = [(Some(word), Type::DOUBLE), (word.strip_suffix('f'), Type::FLOAT)];
        let function = known.into_iter().find_map(|(wanted, ty)| {
            FUNCTIONS.iter().zip(1..).find_map(|(names, arity)| {
                Some((names.split(' ').find(|name| Some(*name) == wanted)?, arity, ty))
            })
        });
        let Some((name, arity, ty)) = function else {
            let error = self.error(format!("a region cannot call `{word}`"));
            return Err(error.help("it may call functions of <math.h>, and use macros"));
        };
        self.at += 2;
        let mut arguments = vec![];
        for left in (0..arity).rev() {
            arguments.push(self.expression()?);
            self.expect(if left == 0 { ")" } else { "," })?;
        }
        Ok(Expr::apply(ty, Operator::Call(name), arguments))
    }

    pub(super) fn reference(&mut self) -> Parsed {
        let name = self.peek(0);
        let Some(variable) = self.variable_here() else {
            return Err(match self.is(Class::Word) {
                true => self.error(format!("`{name}` is not declared")),
                false => self.expected("a variable"),
            });
        };
        let Some(ty) = self.unit.variables[variable].ty else {
            return Err(self.error(format!("`{name}` is neither a number nor an array of numbers")));
        };
        self.mention(variable);
        self.at += 1;
        let mut subscripts = vec![];
        while self.eat("[") {
            subscripts.push(self.nested(Self::expression)?);
            self.expect("]")?;
        }
        let (rank, given) = (self.unit.variables[variable].dims.len(), subscripts.len());
        if rank != given {
            return Err(self.error(format!("`{name}` has rank {rank}, but {given} subscripts")));
        }
        let depth = subscripts.iter().map(|subscript| subscript.depth + 1).max().unwrap_or(0);
        Ok(Expr { depth, ..Expr::leaf(ty, Reference { variable, subscripts }) })
    }
}

fn number(text: &str) -> Option<Expr<Reference>> {
    let lower = text.to_ascii_lowercase();
    let (ty, value) = match lower.strip_prefix("0x") {
        Some(digits) => integer(digits, 16)?,
        None if lower.contains(['.', 'e']) => float(&lower)?,
        None => integer(&lower, if lower.starts_with('0') { 8 } else { 10 })?,
    };
    Some(Expr::literal(ty, text, value))
}

fn float(text: &str) -> Option<(Type, Number)> {
    let (ty, value) = match (text.strip_suffix('f'), text.strip_suffix('l')) {
        (Some(digits), _) => (Type::FLOAT, digits.parse::<f32>().ok()?.into()),
        (_, Some(digits)) => (Type::LONG_DOUBLE, digits.parse().ok()?),
        _ => (Type::DOUBLE, text.parse().ok()?),
    };
    Some((ty, Number::Float(value)))
}

fn integer(text: &str, radix: u32) -> Option<(Type, Number)> {
    let value = i64::from_str_radix(text.trim_end_matches(['u', 'l']), radix).ok()?;
    let ty = match (text.contains('u'), text.contains('l')) {
        (false, false) if i32::try_from(value).is_ok() => Type::INT,
        (unsigned, false) if (unsigned || radix != 10) && u32::try_from(value).is_ok() => {
            Type::UNSIGNED
        }
        (true, _) => Type::UNSIGNED_LONG,
        (false, _) => Type::LONG,
    };
    Some((ty, Number::Int(value)))
}
