//! What a schedule fixes of one layer, and what that leaves to the search.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use serde::Deserialize;

use crate::array::list;
use crate::tile::Kernel;
use crate::tile::graph::{Axes, Axis, AxisId, Form, Mapping, Spread};
use crate::tile::search::Infeasible;

/// What `cores` calls an attention's tiles, which it shares whatever their axes.
const ALL_TILES: &str = "tiles";

/// What is fixed of one layer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "`units`, `order`, `tile` or `cores`")]
pub struct Pins {
    /// One for each product.
    pub(super) units: Vec<Choice>,
    /// From the outermost loop in.
    pub(super) order: Vec<String>,
    tile: BTreeMap<String, u64>,
    /// How many share each axis. If it is empty, one core runs the layer.
    pub(super) cores: Option<BTreeMap<String, u64>>,
}

tensim_isa::keywords! {
    pub enum Choice {
        Matrix = "matrix",
        MatrixTransposed = "matrix-transposed",
        MatrixFolded = "matrix-folded",
        MatrixFoldedTransposed = "matrix-folded-transposed",
        Vector = "vector",
        Both = "both",
    }
}

impl From<Mapping> for Choice {
    fn from(mapping: Mapping) -> Self {
        match mapping {
            Mapping::Vector => Self::Vector,
            Mapping::Matrix { form: Form::Plain, .. } => Self::Matrix,
            Mapping::Matrix { form: Form::Transposed, .. } => Self::MatrixTransposed,
            Mapping::Matrix { form: Form::Folded, .. } => Self::MatrixFolded,
            Mapping::Matrix { form: Form::FoldedTransposed, .. } => Self::MatrixFoldedTransposed,
            Mapping::Both(_) => Self::Both,
        }
    }
}

/// Each axis that could be cut: its name, its extent, and the size of its tiles.
pub(super) fn tiles(kernel: &Kernel) -> Vec<(&str, u64, u64)> {
    let mut tiles: Vec<_> = match kernel {
        Kernel::Nest(tiling) => tiling
            .axes
            .iter()
            .map(|(id, axis)| (&*axis.name, axis.extent, tiling.sizes[id]))
            .collect(),
        Kernel::Attention(tiling) => tiling.tiles().collect(),
    };
    tiles.retain(|&(_, extent, _)| extent > 1);
    tiles
}

/// The cores along each axis that has several.
fn grid(kernel: &Kernel) -> BTreeMap<String, u64> {
    match kernel {
        Kernel::Nest(tiling) => {
            let named = |(axis, cores)| (tiling.axes[axis].name.clone(), cores);
            tiling.spread.iter().map(named).collect()
        }
        Kernel::Attention(tiling) => {
            let cores = Some(tiling.design.cores).filter(|&cores| cores > 1);
            cores.map(|cores| (ALL_TILES.into(), cores)).into_iter().collect()
        }
    }
}

impl Pins {
    /// All that a kernel has chosen, on a machine with `cores`.
    pub(super) fn of(kernel: &Kernel, cores: u64) -> Self {
        let (mappings, order): (Vec<_>, Vec<_>) = match kernel {
            Kernel::Nest(tiling) => {
                let loops = tiling.order.iter().map(|&axis| &tiling.axes[axis]);
                let order = loops.filter(|axis| axis.extent > 1).map(|axis| axis.name.clone());
                (tiling.routed.graph.products().map(|it| it.mapping).collect(), order.collect())
            }
            Kernel::Attention(tiling) => (tiling.design.mappings.into(), vec![]),
        };
        Self {
            units: mappings.into_iter().map(Choice::from).collect(),
            order: if order.len() > 1 { order } else { vec![] },
            tile: tiles(kernel).into_iter().map(|(name, _, size)| (name.into(), size)).collect(),
            cores: (cores > 1).then(|| grid(kernel)),
        }
    }

    /// The key that is to blame for a failure.
    pub(super) fn culprit(&self, why: &Infeasible) -> Vec<String> {
        let key = match why {
            Infeasible::Pin(key, _) => return key.clone(),
            Infeasible::Dependence if !self.order.is_empty() => "order",
            _ if self.tile.is_empty() && self.has_cores() => "cores",
            _ if self.tile.is_empty() => "units",
            _ => "tile",
        };
        vec![key.into()]
    }

    /// Leaves each product only the mappings of its pinned unit.
    pub fn restrict(&self, mappings: &mut [Vec<Mapping>]) -> Result<(), Infeasible> {
        if self.units.is_empty() {
            // Folding turns taps into channels, which would change what such a pin means.
            if self.tile.keys().any(|axis| axis.starts_with(['c', 'r', 's'])) {
                mappings
                    .iter_mut()
                    .for_each(|mappings| mappings.retain(|mapping| !mapping.is(Form::Folded)));
            }
        } else if self.units.len() != mappings.len() {
            let (given, products) = (self.units.len(), mappings.len());
            let problem =
                format!("`units` needs one entry for each product: {products}, not {given}");
            return Err(Infeasible::Pin(vec!["units".into()], problem));
        }
        for (index, (mappings, &unit)) in mappings.iter_mut().zip(&self.units).enumerate() {
            let mut open: Vec<_> = mappings.iter().map(|&mapping| Choice::from(mapping)).collect();
            open.dedup();
            if !open.contains(&unit) {
                let problem = format!(
                    "with this machine and these passes, the product can take {}, but not `{unit}`",
                    list(open.into_iter().map(|unit| format!("`{unit}`"))),
                );
                return Err(refuse("units", index, problem));
            }
            mappings.retain(|&mapping| Choice::from(mapping) == unit);
        }
        Ok(())
    }

    /// The pinned size of each axis.
    pub fn sizes(&self, axes: &Axes) -> Result<SecondaryMap<AxisId, Option<u64>>, Infeasible> {
        let mut sizes = SecondaryMap::new();
        for (name, &size) in &self.tile {
            let axis = find(axes, name).map_err(|problem| refuse("tile", name, problem))?;
            sizes[axis] = Some(within(name, size, axes[axis].extent)?);
        }
        Ok(sizes)
    }

    /// The pinned size of each of an attention's axes. The order of its loops is fixed.
    pub fn attention_sizes(
        &self,
        names: [&str; 4],
        extents: [u64; 4],
    ) -> Result<[Option<u64>; 4], Infeasible> {
        if !self.order.is_empty() {
            return Err(Infeasible::Pin(
                vec!["order".into()],
                "attention's loops have one order".into(),
            ));
        }
        let mut sizes = [None; 4];
        for (name, &size) in &self.tile {
            let Some(axis) = names.iter().position(|known| known == name) else {
                let known = list(names.map(|known| format!("`{known}`")));
                return Err(refuse("tile", name, format!("it has no axis `{name}`, only {known}")));
            };
            sizes[axis] = Some(within(name, size, extents[axis])?);
        }
        Ok(sizes)
    }

    pub fn has_cores(&self) -> bool {
        self.cores.is_some()
    }

    /// The pinned `cores`, if they are no more than the `most` that there are.
    fn grid(&self, most: u64) -> Result<Option<&BTreeMap<String, u64>>, Infeasible> {
        let Some(grid) = &self.cores else { return Ok(None) };
        if let Some((name, _)) = grid.iter().find(|(_, cores)| **cores == 0) {
            return Err(refuse("cores", name, format!("`{name}` needs at least one core")));
        }
        let all = grid.values().copied().fold(1, u64::saturating_mul);
        let problem = || format!("that takes {all} cores, and the machine has {most}");
        (all <= most)
            .then_some(Some(grid))
            .ok_or_else(|| Infeasible::Pin(vec!["cores".into()], problem()))
    }

    /// The pinned cores of a nest.
    pub fn spread(
        &self,
        axes: &Axes,
        most: u64,
        is_independent: impl Fn(AxisId) -> bool,
    ) -> Result<Option<Spread>, Infeasible> {
        let entry = |(name, &cores): (&String, &u64)| {
            let axis = find(axes, name).map_err(|problem| refuse("cores", name, problem))?;
            let problem = match axes.is_summed(axis) {
                _ if cores == 1 || is_independent(axis) => return Ok((axis, cores)),
                true => format!("cores cannot share the sum over `{name}`"),
                false => {
                    format!("cores cannot share `{name}`, since its tiles depend on each other")
                }
            };
            Err(refuse("cores", name, problem))
        };
        self.grid(most)?.map(|grid| grid.iter().map(entry).collect()).transpose()
    }

    /// The fault of cores whose axes can be cut one by one, but not together.
    pub fn unfit_cores() -> Infeasible {
        Infeasible::Pin(vec!["cores".into()], "it cannot be cut into blocks for these cores".into())
    }

    /// The pinned cores of an attention, which can have at most `usable` of the machine's `most`.
    pub fn attention_cores(&self, most: u64, usable: u64) -> Result<Option<u64>, Infeasible> {
        let Some(grid) = self.grid(most)? else { return Ok(None) };
        if let Some(name) = grid.keys().find(|&name| name != ALL_TILES) {
            let problem = format!("cores share an attention's `{ALL_TILES}`, and not `{name}`");
            return Err(refuse("cores", name, problem));
        }
        let cores = grid.values().product();
        let problem = "cores cannot share an attention that reads its result's array";
        (cores <= usable)
            .then_some(Some(cores))
            .ok_or_else(|| refuse("cores", ALL_TILES, problem.into()))
    }

    /// The fault of a size along an axis that takes only a few.
    pub fn unlisted_size(name: &str, size: u64, sizes: &[u64]) -> Infeasible {
        refuse(
            "tile",
            name,
            format!("tiles along `{name}` can be {} long, but not {size}", list(sizes)),
        )
    }

    /// The pinned order of the domain's axes. Sums may be listed too, but only after them.
    pub fn order(&self, axes: &Axes) -> Result<Option<Vec<AxisId>>, Infeasible> {
        if self.order.is_empty() {
            return Ok(None);
        }
        let mut order: Vec<AxisId> = Vec::new();
        for (index, name) in self.order.iter().enumerate() {
            let axis = find(axes, name).map_err(|problem| refuse("order", index, problem))?;
            if order.contains(&axis) {
                return Err(refuse("order", index, format!("`order` lists `{name}` twice")));
            }
            if let Some(&sum) =
                order.last().filter(|&&outer| axes.is_summed(outer) && outer >= axis)
            {
                let problem = format!(
                    "`order` puts the sum over `{}` outside `{name}`, but a sum is finished in place and in order",
                    axes[sum].name
                );
                return Err(refuse("order", index - 1, problem));
            }
            order.push(axis);
        }
        order.retain(|&axis| !axes.is_summed(axis));
        let needs_loop = |&(id, axis): &(AxisId, &Axis)| {
            !order.contains(&id) && axis.is_cut_by(*self.tile.get(&axis.name).unwrap_or(&1))
        };
        if let Some((_, axis)) = axes.domain().map(|id| (id, &axes[id])).find(needs_loop) {
            let problem = format!(
                "`order` leaves out `{}`, so the tiles would not cover the layer",
                axis.name
            );
            return Err(Infeasible::Pin(vec!["order".into()], problem));
        }
        Ok(Some(order))
    }
}

fn within(name: &str, size: u64, extent: u64) -> Result<u64, Infeasible> {
    let problem = || format!("tiles along `{name}` must be 1 to {extent} long, not {size}");
    (1..=extent).contains(&size).then_some(size).ok_or_else(|| refuse("tile", name, problem()))
}

/// A fault in one entry of a list or a map.
fn refuse(key: &str, entry: impl ToString, problem: String) -> Infeasible {
    Infeasible::Pin(vec![key.into(), entry.to_string()], problem)
}

fn find(axes: &Axes, name: &str) -> Result<AxisId, String> {
    axes.iter().find(|(_, axis)| axis.name == name).map(|(id, _)| id).ok_or_else(|| {
        match list(axes.iter().map(|(_, axis)| format!("`{}`", axis.name))) {
            known if known.is_empty() => format!("it is a scalar, and has no axis `{name}`"),
            known => format!("it has no axis `{name}`, only {known}"),
        }
    })
}
