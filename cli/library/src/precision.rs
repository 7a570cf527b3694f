//! Precision plans, and sources that were made to follow one.

use std::path::Path;

use tensim_compiler::precision;
use tensim_compiler::{Options, array, compile};
use tensim_diag::Sources;

use crate::source::Content;
use crate::{Error, Formats, Machine, Precision, Program, Result, Source, Sparsity, TensorCore};

/// The formats in which each `matmul` and `conv` multiplies. The default changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan(pub(crate) precision::Plan);

impl Plan {
    /// One precision for every product, as with `--precision`.
    pub fn uniform(precision: Precision) -> Self {
        Self(precision::Plan::uniform(precision))
    }

    /// With constant factors in a precision of their own, as with `--weights`. Products that the plan
    /// lists keep what it says of them.
    pub fn with_weights(mut self, weights: Precision) -> Self {
        self.0.formats.weights = Some(weights);
        self
    }

    /// With constant factors pruned, as with `--sparsity`. Products that the plan lists keep what it
    /// says of them.
    pub fn with_sparsity(mut self, sparsity: Sparsity) -> Self {
        self.0.formats.sparsity = Some(sparsity);
        self
    }

    /// With products that add as a Tensor Core does, as with `--arithmetic`.
    pub fn with_arithmetic(mut self, core: TensorCore) -> Self {
        self.0.formats.arithmetic = Some(core);
        self
    }

    /// Its arithmetic, if it asks for nothing else. A source whose types are fixed can take that.
    pub(crate) fn only_arithmetic(&self) -> Option<TensorCore> {
        let core = self.0.formats.arithmetic?;
        (*self == Self::default().with_arithmetic(core)).then_some(core)
    }

    /// The formats of all products, unless it lists some.
    #[doc(hidden)]
    pub fn formats(&self) -> Option<Formats> {
        self.0.products.is_empty().then_some(self.0.formats)
    }

    /// What the flags ask for, if any is given.
    #[doc(hidden)]
    pub fn of(formats: Formats) -> Option<Self> {
        (!formats.is_empty()).then(|| Self(precision::Plan::uniform(formats)))
    }

    /// The plan in `file`, or else what `formats` ask for. Of those, a file takes only the arithmetic.
    #[doc(hidden)]
    pub fn asked_for(file: Option<&Path>, formats: Formats) -> Result<Option<Self>> {
        let Some(file) = file else { return Ok(Self::of(formats)) };
        let plan = Self::open(file)?;
        Ok(Some(formats.arithmetic.into_iter().fold(plan, Self::with_arithmetic)))
    }

    /// Reads a plan's file, as with `--plan`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let mut sources = Sources::default();
        let file = sources.read(path.as_ref()).map_err(Error::unlocated)?;
        let plan = precision::Plan::parse(&sources, file);
        plan.map(Self).map_err(|error| Error::located(error, &sources))
    }

    /// The contents of its file.
    pub fn to_json(&self) -> String {
        self.0.to_json()
    }
}

/// A source's array program, after it was made to follow a plan.
pub(crate) struct Lowered {
    pub plan: Plan,
    pub array: array::Program,
}

impl Source {
    #[doc(hidden)]
    pub fn array(&self) -> Result<&array::Program> {
        match &self.0.content {
            Content::Array(array) => Ok(array),
            _ => Err(self.cannot("has its types fixed, and takes no precision or plan")),
        }
    }

    /// Makes this source's array program, or a rewrite of it, follow a plan.
    pub(crate) fn follow(&self, array: &array::Program, plan: &Plan) -> Result<array::Program> {
        precision::apply(array, &plan.0).map_err(|error| Error::located(error, &self.0.sources))
    }

    /// Compiles a rewrite of this source's array program.
    pub(crate) fn compile_variant(
        &self,
        variant: &array::Program,
        machine: &Machine,
        options: &Options,
    ) -> Result<Program> {
        let compiled = compile(variant, &self.0.sources, &machine.inner, options);
        let compiled = compiled.map_err(|error| Error::located(error, &self.0.sources))?;
        Ok(Program::new(self.clone(), Some(compiled)))
    }
}
