//! Names. A function sees its own and the program's; none hides another of its own frame.

use rustc_hash::FxHashMap;
use tensim_diag::{Diagnostic, Span};
use tensim_isa::{DType, Round};

use super::item::Item;
use super::region::Region;
use super::{Failure, Lowering, Result, error};
use crate::front::arr::ast::{Function, Name};

#[derive(Default)]
pub struct Frame<'a> {
    /// `None` for the program itself.
    pub function: Option<&'a Function<'a>>,
    pub names: FxHashMap<&'a str, Binding>,
    /// The name that the statement in progress defines or assigns.
    pub subject: Option<&'a str>,
    /// What the function has returned. No statement runs once it is set.
    pub result: Option<Item>,
}

#[derive(Clone)]
pub struct Binding {
    pub meaning: Meaning,
    pub span: Span,
}

#[derive(Clone)]
pub enum Meaning {
    /// An output, a state or a `var`.
    Variable(Item),
    Fixed(Item),
    /// A value computed under a region, which has only that region's elements.
    Placed(Item, Region),
    Region(Region),
    Broken,
}

pub fn redefined(name: Name<'_>, first: Span) -> Diagnostic {
    error(name.span, format!("`{}` is defined twice", name.text)).label(first, "first defined here")
}

impl<'a> Lowering<'a> {
    pub(super) fn frame(&mut self) -> &mut Frame<'a> {
        self.frames.last_mut().expect("the program has a frame")
    }

    pub(super) fn in_function(&self) -> bool {
        self.frames.len() > 1
    }

    /// Binds a name, even if making its meaning failed.
    pub(super) fn define(&mut self, name: Name<'a>, meaning: Result<Meaning>) -> Result<()> {
        if let Some(first) = self.frame().names.get(name.text) {
            return Err(redefined(name, first.span).into());
        }
        let (meaning, result) = match meaning {
            Ok(meaning) => (meaning, Ok(())),
            Err(failure) => (Meaning::Broken, Err(failure)),
        };
        self.frame().names.insert(name.text, Binding { meaning, span: name.span });
        result
    }

    /// The frames that a name can see, innermost first.
    fn visible(&self, name: Name<'_>) -> impl Iterator<Item = &Frame<'a>> {
        let program = self.frames.first().filter(|_| self.is_users(name.span));
        self.frames.last().into_iter().chain(program)
    }

    pub(super) fn find(&self, name: Name<'_>) -> Option<&Binding> {
        self.visible(name).find_map(|frame| frame.names.get(name.text))
    }

    pub(super) fn lookup(&self, name: Name<'_>) -> Result<Meaning> {
        match self.find(name).map(|binding| binding.meaning.clone()) {
            Some(Meaning::Broken) => Err(Failure(None)),
            Some(meaning) => Ok(meaning),
            None => predefined(name.text).map(Meaning::Fixed).ok_or_else(|| {
                let names = self.visible(name).flat_map(|frame| frame.names.keys().copied());
                let words = DType::ALL.map(DType::name).into_iter().chain(["true", "false"]);
                let words = words.chain(Round::ALL.map(Round::name));
                let unknown = error(name.span, format!("unknown name `{}`", name.text));
                unknown.suggest(name.text, names.chain(words)).into()
            }),
        }
    }
}

pub fn predefined(name: &str) -> Option<Item> {
    match name {
        "true" => Some(true.into()),
        "false" => Some(false.into()),
        "fp8" => Some(Item::Fp8),
        "inf" => Some(f64::INFINITY.into()),
        "nan" => Some(f64::NAN.into()),
        "pi" => Some(std::f64::consts::PI.into()),
        _ => DType::parse(name).map(Item::Type).or(Round::from_name(name).map(Item::Round)),
    }
}
