//! Matching written mnemonics and operands to the table, for every language that names
//! instructions. What an operand may look like is left to that language.

use tensim_diag::{Diagnostic, Span};

use super::{Field, FieldKind, Param, Row, TABLE};
use crate::{DType, Memory, Round, TensorCore};

/// An operand as it was written: `value` or `name = value`.
#[derive(Clone, Copy, Debug)]
pub struct Argument<'a, T> {
    pub name: Option<&'a str>,
    pub value: T,
    pub span: Span,
}

/// The operands that an instruction, a directive or a macro takes.
pub struct Formals<'a> {
    pub callee: &'a str,
    pub names: &'a [&'a str],
    /// How many of the first `names` must be given.
    pub required: usize,
}

impl Formals<'_> {
    /// Matches arguments, first by position and then by name, giving an entry for each name.
    pub fn bind<'a, T>(
        &self,
        arguments: impl IntoIterator<Item = Argument<'a, T>>,
        at: Span,
    ) -> Result<Vec<Option<T>>, Diagnostic> {
        let mut bound: Vec<_> = self.names.iter().map(|_| None).collect();
        let mut named = false;
        for (position, Argument { name, value, span }) in arguments.into_iter().enumerate() {
            let index = self.index(name, position, named).map_err(|error| error.at(span))?;
            named |= name.is_some();
            if bound[index].replace(value).is_some() {
                let message = format!("`{}` is given twice", self.names[index]);
                return Err(Diagnostic::error(message).at(span));
            }
        }
        if let Some(index) = bound[..self.required].iter().position(Option::is_none) {
            let message = format!("`{}` lacks its operand `{}`", self.callee, self.names[index]);
            return Err(Diagnostic::error(message).at(at));
        }
        Ok(bound)
    }

    fn index(&self, name: Option<&str>, position: usize, named: bool) -> Result<usize, Diagnostic> {
        let Self { callee, names, .. } = self;
        match name {
            Some(name) => names.iter().position(|&known| known == name).ok_or_else(|| {
                Diagnostic::error(format!("`{callee}` has no operand `{name}`"))
                    .suggest(name, names.iter().copied())
            }),
            None if named => {
                Err(Diagnostic::error("an operand without a name follows a named one"))
            }
            None if position < names.len() => Ok(position),
            None => Err(Diagnostic::error(format!("too many operands for `{callee}`"))),
        }
    }
}

impl Param {
    pub fn is_optional(&self) -> bool {
        (self.default)().is_some()
    }

    /// Every way to write this suffix.
    pub(super) fn words(&self) -> Vec<&'static str> {
        match self.kind {
            FieldKind::Type => DType::ALL.map(DType::name).into(),
            FieldKind::Round => Round::ALL.map(Round::name).into(),
            FieldKind::Memory => Memory::ALL.map(Memory::name).into(),
            FieldKind::Arithmetic => {
                [&["unfused"][..], &TensorCore::GPUS.map(|gpu| gpu.1), &["n16f25"]].concat()
            }
            _ => vec![self.name],
        }
    }

    fn read_suffix(&self, word: &str) -> Option<Field> {
        match self.kind {
            FieldKind::Type => DType::parse(word).map(Field::Type),
            FieldKind::Round => Round::from_name(word).map(Field::Round),
            FieldKind::Memory => Memory::from_name(word).map(Field::Memory),
            FieldKind::Arithmetic => word.parse().ok().map(Field::Arithmetic),
            _ => (word == self.name).then_some(Field::Flag(true)),
        }
    }
}

impl Row {
    /// Reads a dotted mnemonic such as `reduce.sum.acc`: its row, and a field for each of the
    /// row's suffixes. Optional suffixes may come in any order.
    pub fn parse_mnemonic(text: &str, at: Span) -> Result<(&'static Self, Vec<Field>), Diagnostic> {
        let row = Self::by_mnemonic(text, at)?;
        let fields = row.read_suffixes(text[row.mnemonic.len()..].split('.').skip(1));
        Ok((row, fields.map_err(|error| row.with_usage(error.at(at)))?))
    }

    /// The row of a dotted mnemonic, whatever its suffixes.
    pub fn by_mnemonic(text: &str, at: Span) -> Result<&'static Self, Diagnostic> {
        let found = TABLE.iter().find(|row| {
            text.strip_prefix(row.mnemonic)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        });
        found.ok_or_else(|| unknown_mnemonic(text).at(at))
    }

    fn read_suffixes<'a>(
        &self,
        words: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<Field>, Diagnostic> {
        let mut fields = vec![None; self.suffixes.len()];
        for (position, word) in words.enumerate() {
            let required = self.suffixes.get(position).filter(|param| !param.is_optional());
            let mut open = self.suffixes.iter().zip(&mut fields).filter(|slot| slot.1.is_none());
            let mut known = Vec::new();
            let found = open.by_ref().take(required.map_or(usize::MAX, |_| 1)).find_map(|slot| {
                let field = slot.0.read_suffix(word);
                if field.is_none() {
                    known.extend(slot.0.words());
                }
                Some((slot.1, field?))
            });
            match found {
                Some((slot, field)) => *slot = Some(field),
                None => return Err(self.unknown_suffix(word, &known)),
            }
        }
        let filled = self.suffixes.iter().zip(fields).map(|(param, field)| {
            field.or_else(param.default).ok_or_else(|| {
                let (mnemonic, words) = (self.mnemonic, param.words().join(", "));
                Diagnostic::error(format!("`{mnemonic}` lacks its suffix `{}`", param.name))
                    .help(format!("it is one of {words}"))
            })
        });
        filled.collect()
    }

    fn unknown_suffix(&self, word: &str, known: &[&str]) -> Diagnostic {
        let error =
            Diagnostic::error(format!("unexpected suffix `.{word}` on `{}`", self.mnemonic))
                .suggest(word, known.iter().copied());
        if error.help.is_empty() && !known.is_empty() {
            return error.help(format!("expected one of {}", known.join(", ")));
        }
        error
    }

    /// Matches operands, first by position and then by name, to [`Row::operands`]. The result has
    /// an entry for each of those, which is `None` only where the operand has a default.
    /// `at` is the instruction's place.
    pub fn bind<'a, T>(
        &self,
        arguments: impl IntoIterator<Item = Argument<'a, T>>,
        at: Span,
    ) -> Result<Vec<Option<T>>, Diagnostic> {
        let names: Vec<_> = self.operands.iter().map(|param| param.name).collect();
        let required = self.operands.iter().take_while(|param| !param.is_optional()).count();
        Formals { callee: self.mnemonic, names: &names, required }
            .bind(arguments, at)
            .map_err(|error| self.with_usage(error))
    }

    /// The form of the instruction, as in `tensor.TY dst, address, shape [, strides]`.
    pub fn usage(&self) -> String {
        let mut usage = self.mnemonic.to_owned();
        for param in self.suffixes {
            usage += &match (param.kind, param.is_optional()) {
                (FieldKind::Flag, _) => format!("[.{}]", param.name),
                (_, true) => format!("[.{}]", param.name.to_uppercase()),
                (_, false) => format!(".{}", param.name.to_uppercase()),
            };
        }
        for (position, param) in self.operands.iter().enumerate() {
            usage += &match (position, param.is_optional()) {
                (0, _) => format!(" {}", param.name),
                (_, false) => format!(", {}", param.name),
                (_, true) => format!(" [, {}]", param.name),
            };
        }
        usage
    }

    fn with_usage(&self, error: Diagnostic) -> Diagnostic {
        error.help(format!("the form is `{}`", self.usage()))
    }
}

fn unknown_mnemonic(text: &str) -> Diagnostic {
    let mnemonics = || TABLE.iter().map(|row| row.mnemonic);
    let words = |count| text.split('.').take(count).collect::<Vec<_>>().join(".");
    let stem = words(1);
    let family: Vec<_> = mnemonics().filter(|name| name.split('.').next() == Some(&stem)).collect();
    if !family.is_empty() {
        return Diagnostic::error(format!("unknown instruction `{}`", words(2)))
            .help(format!("expected one of {}", family.join(", ")));
    }
    let error =
        Diagnostic::error(format!("unknown instruction `{stem}`")).suggest(&stem, mnemonics());
    if error.help.is_empty() { error.suggest(&words(2), mnemonics()) } else { error }
}
