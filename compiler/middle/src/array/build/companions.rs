//! Narrow factors: their packed elements, and the scales, zero points and indices that go with them.

use tensim_isa::num::Scaled;
use tensim_isa::{BinaryOp, Companion, Companions, DType, Number};

use super::{BuildError, Builder, Result, Value, require};
use crate::array::{Array, Role, View};

impl Builder {
    /// The elements of a type of 2, 4 or 8 bits that are packed into the last axis of `bytes`, which
    /// is `u8`. Those of a whole constant share its data. Any others are taken apart on the machine.
    pub fn unpack(&mut self, bytes: Value, dtype: DType) -> Result<Value> {
        let (mut shape, each) = (bytes.shape.to_vec(), u64::from(8 / dtype.bits()));
        let last = bytes.axis(-1)?;
        shape[last] *= each;
        if let Some(view) =
            bytes.view().filter(|view| view.is_fixed() && view.runs().iter().all(|run| run.1 == 1))
            && let array @ Array { role: Role::Constant(_), .. } = &self.program.arrays[view.array]
            && view.elements() == array.shape.iter().product::<u64>()
        {
            let (name, role) = (format!("{}.{dtype}", array.name), array.role.clone());
            return self.declare(&name, dtype, &shape, role);
        }
        let shifts = (0..each).map(|at| Number::Int((at * u64::from(dtype.bits())) as i64));
        let shifts = self.constant("shifts.", DType::U8, &[each], shifts)?;
        let bytes = self.reshape(bytes.clone(), &[&bytes.shape[..], &[1]].concat())?;
        let shifted = self.binary(BinaryOp::Shr, bytes, shifts)?;
        let low = self.binary(BinaryOp::And, shifted, ((1 << dtype.bits()) - 1).into())?;
        let elements = self.cast(low, dtype)?;
        self.reshape(elements, &shape)
    }

    /// Makes columns of the right factor's companions, as `matmul` does of a vector.
    pub(super) fn as_columns(&mut self, companions: &mut Companions<Value>) -> Result<()> {
        let left = companions.iter().filter(|(companion, _)| companion.factor() == 0).count();
        for value in companions.into_iter().skip(left).filter(|value| value.rank() == 1) {
            *value = self.reshape(value.clone(), &[value.shape[0], 1])?;
        }
        Ok(())
    }

    /// Gives each companion its factor's shape, for sums that are `depth` long along `axes`.
    pub(super) fn companions(
        &mut self,
        given: &Companions<Value>,
        factors: [&Value; 2],
        axes: [usize; 2],
        depth: u64,
    ) -> Result<Companions<View>> {
        let mut given = given.clone();
        for (which, scales) in given.scales.iter_mut().enumerate() {
            let Some(scales) = scales else { continue };
            require!(scales.block > 0, Argument, "a block has at least one element");
            let along = |value: &Value| {
                let axis = (axes[which] + value.rank()).checked_sub(factors[which].rank());
                axis.and_then(|axis| value.shape.get(axis).copied()).unwrap_or(1)
            };
            if scales.zero.iter().chain([&scales.scale]).all(|value| along(value) == 1) {
                scales.block = depth.max(1);
            }
        }
        let mut views = vec![];
        for (companion, value) in
            given.iter().filter(|_| factors.iter().all(|it| it.elements() > 0))
        {
            let (factor, axis) = (factors[companion.factor()], axes[companion.factor()]);
            let (mut shape, mut lengths) = (factor.shape.clone(), factor.lengths.clone());
            shape[axis] = given.length(companion, depth);
            lengths.set(axis, None);
            let misfit = BuildError::Shape(match companion {
                Companion::Index => {
                    format!("the indices of {factor} must have its shape, not be {value}")
                }
                _ => {
                    let block = given.blocks()[companion.factor()];
                    format!(
                        "{factor} in blocks of {block} takes {shape:?} scales and zero points, not {value}"
                    )
                }
            });
            let value = match companion {
                Companion::Index => self.settle(value.clone())?.1,
                _ => self.typed(value.clone(), value.dtype().unwrap_or(DType::F32))?,
            };
            let dtype = value.dtype().expect("it has been typed");
            match companion {
                Companion::Scale(_) => {}
                Companion::Zero(_) => {
                    require!(Scaled::takes_zero(dtype), Type, "a zero point cannot be {dtype}")
                }
                Companion::Index => {
                    require!(dtype.is_integer(), Type, "indices must be integers, not {dtype}")
                }
            }
            let value = self.stretch(value, &shape, &lengths).or(Err(misfit))?;
            views.push((companion, self.view(value)?));
        }
        let view = |wanted| views.iter().find(|it| it.0 == wanted).map(|it| it.1.clone());
        Ok(Companions::new(view, given.blocks(), given.pattern()))
    }

    /// The types of the numbers that the factors stand for.
    pub(super) fn value_types(
        &self,
        factors: &[Value],
        companions: &Companions<View>,
    ) -> Result<[DType; 2]> {
        let [a, b] = [0, 1].map(|which| {
            let bare = || BuildError::Type("the factors of a scaled product need types".into());
            let elements = factors[which].dtype().ok_or_else(bare)?;
            let Some(scales) = &companions.scales[which] else { return Ok(elements) };
            let scales = self.program.arrays[scales.scale.array].dtype;
            let scaled = Scaled { elements, scales };
            require!(scaled.is_valid(), Type, "{elements} cannot have scales of {scales}");
            Ok(scaled.values())
        });
        Ok([a?, b?])
    }
}
