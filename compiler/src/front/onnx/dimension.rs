//! Dimensions whose names are formulas of others, as in `past_sequence_length + sequence_length`.

use std::iter::Peekable;

/// No exporter's formula is longer. The limit also bounds how deep parentheses nest.
const MAX_TOKENS: usize = 128;

/// Whole numbers and names, joined by `+`, `-`, `*` and `//`, with parentheses.
pub enum Formula {
    Number(i64),
    Name(String),
    Apply(fn(i64, i64) -> Option<i64>, Box<[Self; 2]>),
}

impl Formula {
    /// `None` if the text is a single name, or no formula at all.
    pub fn parse(text: &str) -> Option<Self> {
        let mut tokens = tokens(text)?.into_iter().peekable();
        let formula = sum(&mut tokens)?;
        (tokens.next().is_none() && matches!(formula, Self::Apply(..))).then_some(formula)
    }

    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::Number(_) => vec![],
            Self::Name(name) => vec![name],
            Self::Apply(_, operands) => operands.iter().flat_map(Self::names).collect(),
        }
    }

    /// `None` if a name has no size, or a step overflows or divides by zero.
    pub fn evaluate(&self, size: &dyn Fn(&str) -> Option<u64>) -> Option<i64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Name(name) => size(name)?.try_into().ok(),
            Self::Apply(op, sides) => op(sides[0].evaluate(size)?, sides[1].evaluate(size)?),
        }
    }
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn tokens(text: &str) -> Option<Vec<&str>> {
    let (mut rest, mut tokens) = (text.trim_start(), vec![]);
    while !rest.is_empty() && tokens.len() < MAX_TOKENS {
        let sign = ["//", "+", "-", "*", "(", ")"].into_iter().find(|sign| rest.starts_with(sign));
        let len = sign.map_or(rest.len() - rest.trim_start_matches(is_in_word).len(), str::len);
        tokens.push(Some(&rest[..len]).filter(|token| !token.is_empty())?);
        rest = rest[len..].trim_start();
    }
    rest.is_empty().then_some(tokens)
}

type Tokens<'a> = Peekable<std::vec::IntoIter<&'a str>>;

fn sum(tokens: &mut Tokens) -> Option<Formula> {
    let mut left = product(tokens)?;
    while let Some(sign) = tokens.next_if(|token| matches!(*token, "+" | "-")) {
        let op = if sign == "+" { i64::checked_add } else { i64::checked_sub };
        left = Formula::Apply(op, Box::new([left, product(tokens)?]));
    }
    Some(left)
}

fn product(tokens: &mut Tokens) -> Option<Formula> {
    let mut left = atom(tokens)?;
    while let Some(sign) = tokens.next_if(|token| matches!(*token, "*" | "//")) {
        let op = if sign == "*" { i64::checked_mul } else { floor_div };
        left = Formula::Apply(op, Box::new([left, atom(tokens)?]));
    }
    Some(left)
}

fn floor_div(a: i64, b: i64) -> Option<i64> {
    (b > 0).then(|| a.div_euclid(b))
}

fn atom(tokens: &mut Tokens) -> Option<Formula> {
    match tokens.next()? {
        "(" => sum(tokens).filter(|_| tokens.next() == Some(")")),
        word if word.starts_with(|c: char| c.is_ascii_digit()) => {
            word.parse().ok().map(Formula::Number)
        }
        word => word.starts_with(is_in_word).then(|| Formula::Name(word.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::Formula;

    fn value(text: &str) -> Option<i64> {
        Formula::parse(text)?.evaluate(&|name| (name == "s").then_some(7))
    }

    #[test]
    fn products_bind_tighter_than_sums() {
        assert_eq!(value("s + 1"), Some(8));
        assert_eq!(value("20 - s - 2*s"), Some(-1));
        assert_eq!(value("((s - 10)//2) + 1"), Some(-1));
    }

    #[test]
    fn other_text_has_no_value() {
        let deep = format!("{}s + 1{}", "(".repeat(10_000), ")".repeat(10_000));
        for text in ["s", "s +", "s s", "(s + 1", "s / 2", "s + é", "s + t", "s // 0", &deep] {
            assert_eq!(value(text), None, "{text}");
        }
        assert_eq!(value("s * 9223372036854775807"), None);
    }
}
