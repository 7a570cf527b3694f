//! Where brackets, expressions and statements end, as far as tokens tell without being parsed.

use std::ops::Range;

use super::Parser;
use crate::front::c::lex::{BEGIN, END, Token};

pub struct Brackets {
    /// For each token, the innermost bracket that is open before it.
    open: Vec<Option<usize>>,
    /// For an opening bracket, its closing one or else the end of the file. For others, themselves.
    close: Vec<usize>,
}

impl Brackets {
    pub fn new(tokens: &[Token]) -> Self {
        let (mut open, mut close, mut stack) = (vec![], Vec::from_iter(0..tokens.len()), vec![]);
        for (at, token) in tokens.iter().enumerate() {
            open.push(stack.last().copied());
            match token.text {
                "(" | "[" | "{" => {
                    close[at] = tokens.len();
                    stack.push(at);
                }
                ")" | "]" | "}" => stack.pop().into_iter().for_each(|opening| close[opening] = at),
                _ => {}
            }
        }
        Self { open, close }
    }
}

impl Parser<'_> {
    /// The bracket that closes the one `at`.
    pub(super) fn closing(&self, at: usize) -> usize {
        self.brackets.close.get(at).copied().unwrap_or(at)
    }

    /// The brackets that are open before the token `at`, from the innermost out.
    pub(super) fn enclosing(&self, at: usize) -> impl Iterator<Item = usize> {
        let outward = |at: &usize| self.brackets.open.get(*at).copied().flatten();
        std::iter::successors(outward(&at), outward)
    }

    /// The first of `stops` from `at` on, outside all brackets that open on the way; or else the
    /// bracket or the pragma that comes before any.
    pub(super) fn find_outside_brackets(&self, mut at: usize, stops: &[&str]) -> usize {
        while !(stops.contains(&self.text(at))
            || ["", ")", "]", "}", BEGIN, END].contains(&self.text(at)))
        {
            at = self.closing(at) + 1;
        }
        at
    }

    /// The tokens of the expression that starts `at`.
    pub(super) fn expression_at(&self, at: usize) -> Range<usize> {
        at..self.find_outside_brackets(at, &[",", ";"])
    }

    /// The tokens of each argument of the call whose parenthesis opens `at`.
    pub(super) fn call_arguments(&self, at: usize) -> impl Iterator<Item = Range<usize>> {
        let next = |last: &Range<usize>| {
            (self.text(last.end) == ",").then(|| self.expression_at(last.end + 1))
        };
        std::iter::successors(Some(self.expression_at(at + 1)), next)
    }

    /// The token after the statement that starts at `start`.
    pub(super) fn statement_end(&self, start: usize) -> usize {
        let past_semicolon = |at| {
            let end = self.find_outside_brackets(at, &[";"]);
            end + usize::from(self.text(end) == ";")
        };
        let (mut at, mut unfinished) = (start, vec![]);
        'statement: loop {
            let word = self.text(at);
            unfinished.extend(["if", "do"].into_iter().find(|it| *it == word));
            let is_head;
            (at, is_head) = match word {
                "if" | "for" | "while" | "switch" => (self.closing(at + 1) + 1, true),
                "do" => (at + 1, true),
                "{" => (self.closing(at) + 1, false),
                _ if self.text(at + 1) == ":" => (at + 2, true),
                _ => (past_semicolon(at), false),
            };
            if is_head {
                continue;
            }
            while let Some(word) = unfinished.pop() {
                if word == "do" {
                    at = past_semicolon(at);
                } else if self.text(at) == "else" {
                    at += 1;
                    continue 'statement;
                }
            }
            return at.max(start + 1);
        }
    }

    /// Whether one of some tokens is one of `words`.
    pub(super) fn holds_any(&self, mut tokens: Range<usize>, words: &[&str]) -> bool {
        tokens.any(|at| words.contains(&self.text(at)))
    }
}
