//! What a plan asks of one product, and how much of that takes effect.

use std::fmt;

use cranelift_entity::PrimaryMap;
use tensim_diag::Diagnostic;
use tensim_isa::{DType, Sparsity, TensorCore};

use super::Precision;
use crate::array::{Array, ArrayId, Op, Role, Statement};

pub(super) type Arrays = PrimaryMap<ArrayId, Array>;

/// As `--precision`, `--weights`, `--sparsity` and `--arithmetic` give them. The default changes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Formats {
    pub precision: Option<Precision>,
    /// That of constant factors, in place of `precision`.
    pub weights: Option<Precision>,
    /// That of a constant factor.
    pub sparsity: Option<Sparsity>,
    /// Only a whole plan has one, which all its products take.
    pub arithmetic: Option<TensorCore>,
}

impl From<Option<Precision>> for Formats {
    fn from(precision: Option<Precision>) -> Self {
        Self { precision, ..Self::default() }
    }
}

impl From<Precision> for Formats {
    fn from(precision: Precision) -> Self {
        Some(precision).into()
    }
}

impl Formats {
    /// The names of its parts, as flags, sweeps and Python have them.
    pub const KEYS: [&str; 4] = ["precision", "weights", "sparsity", "arithmetic"];

    /// Each part that is set: its key and its value.
    pub fn entries(self) -> impl Iterator<Item = (&'static str, String)> {
        let [precision, weights] =
            [self.precision, self.weights].map(|it| it.map(|it| it.to_string()));
        let values = [
            precision,
            weights,
            self.sparsity.map(String::from),
            self.arithmetic.map(String::from),
        ];
        Self::KEYS.into_iter().zip(values).filter_map(|(key, value)| Some((key, value?)))
    }

    /// Sets the part that one of [`Self::KEYS`] names, or says what is wrong with the value.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        match key {
            "precision" => self.precision = Some(value.parse()?),
            "weights" => {
                let names = Vec::from_iter(Precision::unsplit().map(Precision::name));
                let found = Precision::unsplit().find(|it| it.name() == value);
                self.weights = Some(found.ok_or(format!("weights may be {}", names.join(", ")))?);
            }
            "sparsity" => self.sparsity = Some(value.parse()?),
            _ => self.arithmetic = Some(value.parse()?),
        }
        Ok(())
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// Whether it does no more than round or split the operands.
    pub(super) fn only_rounds(self) -> bool {
        Self { arithmetic: None, ..self } == self.precision.filter(|it| !it.is_scaled()).into()
    }

    /// What is left of it for a product: nothing that its factors already have, or cannot have.
    pub(super) fn effective(
        self,
        statement: &Statement,
        arrays: &Arrays,
    ) -> Result<Self, Diagnostic> {
        let Statement { dst, op, origin } = statement;
        let (product, sums) = (op.product().expect("it is a product"), arrays[dst.array].dtype);
        let refuse = |problem: String| Err(origin.error(&problem));
        if let Some(split) = self.weights.filter(|it| it.terms() > 1) {
            return refuse(format!("cannot keep its weights in {split}, which splits products"));
        }
        let stored = [0, 1].map(|which| arrays[product.factor(which).array].dtype);
        let is_bare = |which: usize| product.companions.scales[which].is_none();
        let weights = (0..2).rfind(|&which| is_weights(op, which, arrays) && is_bare(which));
        // A group has too few channels to make blocks of.
        let is_grouped = matches!(op, Op::Conv { groups: 2.., .. });
        let suits = |it: &Precision| !(is_grouped && it.has_blocks());

        // What the source has scaled or pruned is not split.
        let may_split = |it: &Precision| it.terms() == 1 || product.companions.is_empty();
        // A topology has no data of its own, so its factors may take any format of blocks.
        let retypes = |it: &Precision| *it == Precision::I4 || (it.has_blocks() && suits(it));
        let changes = |it: &Precision| match [0, 1].map(|at| is_bare(at) && it.lowers(stored[at])) {
            // An image in groups can only be scaled after the sum, together with its filters.
            [true, false] => !(is_grouped && it.is_scaled()),
            [left, right] => left || right,
        };
        let precision = self.precision.filter(|it| match product.as_written {
            true => retypes(it),
            false => suits(it) && may_split(it) && changes(it),
        });
        let is_scaled = precision.is_some_and(Precision::is_scaled);
        let narrows = |it: &Precision| match weights.map(|which| stored[which]) {
            None => false,
            Some(_) if product.as_written => retypes(it) && Some(*it) != precision,
            Some(dtype) => {
                let rounded =
                    precision.filter(|it| !it.is_scaled()).map_or(dtype, Precision::dtype);
                let is_narrower =
                    it.lowers(rounded) && (it.is_scaled() || rounded.holds(it.dtype()));
                is_narrower && suits(it) && Some(*it) != precision && !(is_grouped && is_scaled)
            }
        };
        let terms = if product.as_written { op.terms() } else { op.depth() };
        let prunes = |it: &Sparsity| {
            let is_open = product.companions.sparse.is_none()
                && (weights == Some(1) || (weights.is_some() && !is_weights(op, 1, arrays)));
            is_open && product.macs.is_none() && it.of(terms) < terms
        };
        let effective = Self {
            precision,
            weights: self.weights.filter(narrows),
            sparsity: self.sparsity.filter(prunes),
            arithmetic: None,
        };

        match precision {
            Some(low) if low.terms() > 1 && !effective.only_rounds() => {
                refuse(format!("cannot have narrow or sparse weights in {low}, which splits them"))
            }
            Some(low) if !is_scaled && !sums.holds(low.dtype()) => {
                refuse(format!("adds in {sums}, which cannot hold products of {}", low.dtype()))
            }
            Some(low) if is_scaled && matches!(op, Op::Conv { fill: 1.., .. }) => {
                refuse(format!("pads with a number other than 0, which {low} cannot scale"))
            }
            _ if effective.sparsity.is_some() && product.has_offset => {
                refuse("multiplies integers that have zero points, so it cannot be pruned".into())
            }
            _ => Ok(effective),
        }
    }

    /// The precision that a factor gets from effective formats, if it changes.
    pub(super) fn of_factor(self, op: &Op, which: usize, arrays: &Arrays) -> Option<Precision> {
        let product = op.product()?;
        let dtype = arrays[product.factor(which).array].dtype;
        let asked = self.weights.filter(|_| is_weights(op, which, arrays)).or(self.precision)?;
        (product.companions.scales[which].is_none() && asked.lowers(dtype)).then_some(asked)
    }

    /// Whether effective formats give both factors one scale for each whole sum. Such scales multiply
    /// the sum afterwards, and are no companions.
    pub(super) fn scales_after_sum(self, op: &Op, arrays: &Arrays) -> bool {
        self.precision.is_some_and(|it| it.is_scaled() && !it.has_blocks())
            && (0..2).all(|which| self.of_factor(op, which, arrays) == self.precision)
    }

    /// The type of a scale that is a plain ratio, and so of the numbers that its factor stands for.
    pub(super) fn ratios(self, operands: DType) -> DType {
        let rounded = self
            .precision
            .filter(|it| !it.is_scaled() && it.lowers(operands))
            .map(Precision::dtype);
        rounded.into_iter().chain([operands]).find(|it| it.bits() >= 16).unwrap_or(DType::F16)
    }
}

/// Whether `--weights` and `--sparsity` mean this factor of a product.
pub(super) fn is_weights(op: &Op, which: usize, arrays: &Arrays) -> bool {
    let Some(product) = op.product() else { return false };
    let is_constant = matches!(arrays[product.factor(which).array].role, Role::Constant(_));
    match which {
        0 => is_constant && op.window().is_none(),
        _ => is_constant || product.as_written,
    }
}

/// As in `f16, i4 weights, 2:4`, or `source`.
impl fmt::Display for Formats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { precision, weights, sparsity, arithmetic } = self;
        let parts = [
            precision.map(|it| it.to_string()),
            weights.map(|it| format!("{it} weights")),
            sparsity.map(String::from),
            arithmetic.map(String::from),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        f.pad(&if parts.is_empty() { "source".into() } else { parts.join(", ") })
    }
}
