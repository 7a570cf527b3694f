//! Calls: the functions of `<math.h>`, and the built-in ones that its macros expand to.

use tensim_isa::Number;

use super::Parser;
use super::expression::Parsed;
use crate::front::c::Result;
use crate::front::c::ast::{Reference, Type};
use crate::front::c::expr::{Expr, Operator};
use crate::front::c::lex::Class;

/// The functions that a region may call, by how many arguments they take.
const FUNCTIONS: [&str; 2] = [
    "sqrt cbrt fabs floor ceil trunc round exp exp2 expm1 log log2 log10 log1p erf erfc \
     sin cos tan asin acos atan sinh cosh tanh",
    "pow fmax fmin fmod atan2 hypot copysign",
];

/// A test such as `isfinite` repeats its operand, so nested ones could grow without end.
const MAX_TESTED_NODES: usize = 1 << 10;

impl Parser<'_> {
    pub(super) fn call(&mut self) -> Parsed {
        let word = self.peek(0);
        let is_own = self.variable_here().is_some_and(|id| self.function(id).is_some());
        let refusal = self.error(format!("a region cannot call `{word}`"));
        let refusal = refusal.help("it may call functions of <math.h>, and use macros");
        let built_in = word.strip_prefix("__builtin_");
        let function = function(built_in.unwrap_or(word));
        if is_own || function.is_none() && built_in.is_none() {
            return Err(refusal);
        }
        self.at += 2;
        let arguments = self.call_operands(word)?;
        match function {
            Some((name, arity, ty)) if arguments.len() == arity => {
                Ok(Expr::apply(ty, Operator::Call(name), arguments))
            }
            Some((_, arity, _)) => Err(self.error(format!("`{word}` takes {arity} arguments"))),
            None if arguments.iter().any(|it| it.nodes() > MAX_TESTED_NODES) => Err(refusal),
            None => built_in.and_then(|name| self::built_in(name, &arguments)).ok_or(refusal),
        }
    }

    fn call_operands(&mut self, function: &str) -> Result<Vec<Expr<Reference>>> {
        // `NAN` is `__builtin_nanf("")`.
        self.at += usize::from(
            function.contains("nan") && self.is(Class::Quoted) && self.peek(0).len() == 2,
        );
        let mut arguments = vec![];
        while !self.eat(")") {
            if !arguments.is_empty() {
                self.expect(",")?;
            }
            arguments.push(self.expression()?);
        }
        Ok(arguments)
    }
}

/// The name of a function's `double` form, how many arguments it takes, and their type.
fn function(word: &str) -> Option<(&'static str, usize, Type)> {
    let known = [(Some(word), Type::DOUBLE), (word.strip_suffix('f'), Type::FLOAT)];
    known.into_iter().find_map(|(wanted, ty)| {
        FUNCTIONS.iter().zip(1..).find_map(|(names, arity)| {
            Some((names.split(' ').find(|name| Some(*name) == wanted)?, arity, ty))
        })
    })
}

/// A constant, or a test spelled out in comparisons.
fn built_in(name: &str, arguments: &[Expr<Reference>]) -> Option<Expr<Reference>> {
    let constant = |ty, text: &str, value| Expr::literal(ty, text, Number::Float(value));
    let infinity = || constant(Type::FLOAT, "__builtin_inff()", f64::INFINITY);
    let nan = || constant(Type::FLOAT, "__builtin_nanf(\"\")", f64::NAN);
    let compare = |a: &Expr<_>, sign, b: &Expr<_>| Expr::binary(sign, a.clone(), b.clone());
    let negated = |a: Expr<_>| Expr::apply(a.ty, Operator::Prefix("-"), vec![a]);
    let is_nan = |x| compare(x, "!=", x);
    let is_finite =
        |x| Expr::binary("&&", compare(x, ">", &negated(infinity())), compare(x, "<", &infinity()));
    let is_normal = |x: &'_ Expr<Reference>| {
        let least = match x.ty {
            Type::FLOAT => constant(x.ty, "__FLT_MIN__", f32::MIN_POSITIVE.into()),
            Type::DOUBLE => constant(x.ty, "__DBL_MIN__", f64::MIN_POSITIVE),
            _ => return None,
        };
        Some(Expr::binary("||", compare(x, ">=", &least), compare(x, "<=", &negated(least))))
    };
    Some(match (name, arguments) {
        ("inff" | "huge_valf", []) => infinity(),
        ("inf" | "huge_val", []) => infinity().cast(Type::DOUBLE),
        ("nanf", []) => nan(),
        ("nan", []) => nan().cast(Type::DOUBLE),
        ("isnan", [x]) => is_nan(x),
        ("isfinite", [x]) => is_finite(x),
        ("isnormal", [x]) => Expr::binary("&&", is_finite(x), is_normal(x)?),
        ("isinf" | "isinf_sign", [x]) => {
            let (above, below) =
                (compare(x, "==", &infinity()), compare(x, "==", &negated(infinity())));
            Expr::binary(if name == "isinf" { "||" } else { "-" }, above, below)
        }
        ("signbit", [x]) => Expr::apply(Type::INT, Operator::SignBit, vec![x.clone()]),
        ("isgreater", [a, b]) => compare(a, ">", b),
        ("isgreaterequal", [a, b]) => compare(a, ">=", b),
        ("isless", [a, b]) => compare(a, "<", b),
        ("islessequal", [a, b]) => compare(a, "<=", b),
        ("islessgreater", [a, b]) => Expr::binary("||", compare(a, "<", b), compare(a, ">", b)),
        ("isunordered", [a, b]) => Expr::binary("||", is_nan(a), is_nan(b)),
        ("fpclassify", [nan, infinite, normal, subnormal, zero, x]) => {
            let is_zero = compare(x, "==", &Expr::whole(Type::INT, 0));
            let tiny = Expr::select(is_zero, zero.clone(), subnormal.clone());
            let finite = Expr::select(is_normal(x)?, normal.clone(), tiny);
            let number = Expr::select(is_finite(x), finite, infinite.clone());
            Expr::select(is_nan(x), nan.clone(), number)
        }
        _ => return None,
    })
}
