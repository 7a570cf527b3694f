//! What code does with a variable where it names it, as far as the tokens around the name tell.

use std::ops::Range;

use crate::front::c::ast::VarId;
use crate::front::c::expr::is_comparison;
use crate::front::c::lex::Class;
use crate::front::c::parse::Parser;

/// The words that a parenthesis follows without being a call.
const KEYWORDS: [&str; 8] = ["if", "for", "while", "switch", "return", "else", "do", "sizeof"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Changes a number.
    Write,
    /// Changes a pointer.
    Repoint,
    /// Gives its address to the call whose parenthesis is at this token.
    Lend(usize),
    /// Does anything else with its address.
    Store,
}

/// A variable's name in the code.
#[derive(Clone, Debug)]
pub struct Use {
    pub variable: VarId,
    /// The token of the name.
    pub at: usize,
    pub access: Access,
    /// The name, with the subscripts, stars and parentheses around it.
    pub tokens: Range<usize>,
}

impl Parser<'_> {
    pub(super) fn use_at(&self, at: usize, variable: VarId) -> Use {
        let (tokens, is_number) = self.operand(at, self.unit.variables[variable].dims.len());
        let (before, after) = (self.before(tokens.start), self.text(tokens.end));
        let is_changed = after.ends_with('=') && !is_comparison(after)
            || [before, after].iter().any(|it| ["++", "--"].contains(it));
        let is_tested = before == "!"
            || [before, after].iter().any(|it| is_comparison(it) || ["&&", "||"].contains(it))
            || after == "?"
            || after == ")" && ["if", "while"].contains(&self.before(tokens.start.wrapping_sub(1)));
        let access = match () {
            // The members of a structure are not followed.
            () if before == "sizeof" || [".", "->"].contains(&after) => Access::Read,
            () if self.takes_address(tokens.start) => self.escape(at),
            () if is_changed && is_number => Access::Write,
            () if is_changed => Access::Repoint,
            () if is_number || is_tested => Access::Read,
            () => self.escape(at),
        };
        Use { variable, at, access, tokens }
    }

    /// The operand that the name `at` is the heart of, and whether it has a subscript or a star
    /// for each of `rank` dimensions.
    fn operand(&self, at: usize, rank: usize) -> (Range<usize>, bool) {
        let (mut start, mut end, mut depth) = (at, at + 1, 0);
        loop {
            let (before, after) = (self.before(start), self.text(end));
            if after == "[" {
                (end, depth) = (self.closing(end) + 1, depth + 1);
            } else if before == "*" && depth < rank && !["++", "--"].contains(&after) {
                (start, depth) = (start - 1, depth + 1);
            } else if (before, after) == ("(", ")") && self.only_groups(start - 1) {
                (start, end) = (start - 1, end + 1);
            } else {
                return (start..end, depth >= rank);
            }
        }
    }

    fn only_groups(&self, parenthesis: usize) -> bool {
        !self.opens_call(parenthesis) && !KEYWORDS[..4].contains(&self.before(parenthesis))
    }

    pub(super) fn opens_call(&self, at: usize) -> bool {
        let follows_word = self.class(at.wrapping_sub(1)) == Some(Class::Word);
        self.text(at) == "(" && follows_word && !KEYWORDS.contains(&self.before(at))
    }

    /// Whether a `&` before the token `at` has no left operand.
    pub(super) fn takes_address(&self, at: usize) -> bool {
        let left = at.wrapping_sub(2);
        self.before(at) == "&"
            && match self.text(left) {
                "]" => false,
                // Only a cast has neither a variable nor a number in its parentheses.
                ")" => self.enclosing(left).next().is_some_and(|open| {
                    let is_value = |at| {
                        self.mentions.contains_key(&at) || self.class(at) == Some(Class::Number)
                    };
                    !self.opens_call(open)
                        && (self.before(left) == "*" || !(open..left).any(is_value))
                }),
                word => word == "return" || self.class(left) == Some(Class::Symbol),
            }
    }

    fn escape(&self, at: usize) -> Access {
        let mut parentheses = self.enclosing(at).take_while(|&open| self.text(open) == "(");
        parentheses.find(|&open| self.opens_call(open)).map_or(Access::Store, Access::Lend)
    }
}
