//! Expressions without side effects, with their types.

use tensim_isa::Number;

use super::Parser;
use crate::front::c::Result;
use crate::front::c::ast::{Reference, Type};
use crate::front::c::expr::{Expr, Operator, infix};
use crate::front::c::lex::Class;

pub type Parsed = Result<Expr<Reference>>;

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
        } else if self.at < self.first_pragma && self.eat("sizeof") {
            self.nested(Self::size_of)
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

    /// `sizeof` a type, a variable, or a part of an array that `*` or `[0]` picks.
    fn size_of(&mut self) -> Parsed {
        let is_enclosed = self.eat("(");
        let (ty, dims) = if is_enclosed && self.starts_type(0) {
            let declared = self.specifiers();
            (declared.ty, declared.dims)
        } else {
            let mut skipped = std::iter::from_fn(|| self.eat("*").then_some(())).count();
            let id = self.variable_here().ok_or_else(|| self.expected("a variable"))?;
            self.at += 1;
            while self.peek(0) == "[" {
                (self.at, skipped) = (self.closing(self.at) + 1, skipped + 1);
            }
            let variable = &self.unit.variables[id];
            let dims = variable.dims.get(skipped..).filter(|_| skipped > 0 || !variable.is_pointer);
            (dims.and(variable.ty), dims.unwrap_or_default().to_vec())
        };
        let element = ty.map(|ty| Expr::whole(Type::UNSIGNED_LONG, ty.size() as i64));
        let size = dims.into_iter().fold(element, |size, len| Some(Expr::binary("*", size?, len?)));
        size.filter(|_| !is_enclosed || self.eat(")"))
            .ok_or_else(|| self.error("this size is not known"))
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
        self.mentions.insert(self.at, variable);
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
        Some(digits) if digits.contains('p') => hexadecimal_float(digits)?,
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

/// As in `1.8p-3`, if a `double` has just that value.
fn hexadecimal_float(text: &str) -> Option<(Type, Number)> {
    let (mantissa, exponent) = text.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits =
        u64::from_str_radix(&[whole, fraction].concat(), 16).ok().filter(|it| *it < 1 << 53)?;
    let (ty, _) = float(exponent)?;
    let exponent = exponent.trim_end_matches(['f', 'l']).parse::<i16>().ok()?;
    let exponent = i64::from(exponent) - 4 * fraction.len() as i64;
    // In two steps, since the power itself may be too small for a `double`.
    let power = |exponent: i64| {
        (-1022..1024).contains(&exponent).then(|| f64::from_bits(((exponent + 1023) as u64) << 52))
    };
    let value = digits as f64 * power(exponent / 2)? * power(exponent - exponent / 2)?;
    Some((ty, Number::Float(if ty == Type::FLOAT { (value as f32).into() } else { value })))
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
