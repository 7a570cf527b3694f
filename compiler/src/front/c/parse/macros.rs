//! The macros that a region's text depends on, and the names of types that it uses.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

use super::{Meaning, Parser};
use crate::front::c::ast::Type;
use crate::front::c::lex::{self, Class, Origin};

impl Parser<'_> {
    /// Each use of a macro that is defined before the region, with its arguments, and each word
    /// that an `#if` in it tests. The system's macros are left out, since they do not change.
    pub(super) fn macro_uses(&self, start: usize, lines: &RangeInclusive<u32>) -> Vec<String> {
        let earlier = self.lexed.macros.iter().filter(|it| it.position <= start);
        let own = earlier.filter(|it| it.origin != Origin::System);
        let macros: BTreeSet<_> = own.map(|it| it.name).collect();
        let [first, last] = [lines.start(), lines.end()].map(|&it| self.preprocessor.span_of(it));
        let text = self.preprocessor.source.text.get(first.end..last.start).unwrap_or("");
        let (mut uses, mut code) = (BTreeSet::new(), vec![]);
        for line in lex::lines(text) {
            match line[..] {
                _ if lex::is_condition(&line) => {
                    let is_name = |word: &str| {
                        word != "defined" && lex::pieces(word).all(|it| it.0 == Class::Word)
                    };
                    uses.extend(uses_among(&line[2..], is_name));
                }
                ["#", "define", _, ref body @ ..] => {
                    uses.extend(uses_among(body, |it| macros.contains(it)))
                }
                ["#", ..] => {}
                _ => code.extend(line),
            }
        }
        uses.extend(uses_among(&code, |word| macros.contains(word)));
        uses.into_iter().collect()
    }

    /// The names that `typedef` has given to numbers, among some tokens.
    pub(super) fn typedefs_in(&self, tokens: Range<usize>) -> BTreeMap<String, Type> {
        let typedef = |at| match self.meaning(self.text(at))? {
            Meaning::Type(declared) if declared.dims.is_empty() => {
                Some((self.text(at).into(), declared.ty?))
            }
            _ => None,
        };
        tokens.filter_map(typedef).collect()
    }
}

/// Each word that `is_macro`, with the parentheses that follow it and all within them.
fn uses_among(words: &[&str], is_macro: impl Fn(&str) -> bool) -> Vec<String> {
    let (mut uses, mut at) = (vec![], 0);
    while let Some(start) = (at..words.len()).find(|&at| is_macro(words[at])) {
        let mut open = 0;
        let mut closes = |at: &usize| {
            open += i32::from(words[*at] == "(") - i32::from(words[*at] == ")");
            open == 0
        };
        let has_arguments = words.get(start + 1) == Some(&"(");
        let last = (start + 1..words.len()).take_while(|_| has_arguments).find(&mut closes);
        at = last.unwrap_or(start) + 1;
        uses.push(words[start..at].join(" "));
    }
    uses
}
