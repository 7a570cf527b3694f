//! Schedule files: the choices that the search made, in a form that can pin them.
//!
//! A schedule as it was written gives the same program again. Whatever one leaves out is searched.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use serde::Deserialize;
use tensim_diag::{Diagnostic, FileId, Severity, Sources};
use tensim_isa::yaml;

use super::graph::{Axes, Axis, AxisId, Form, Mapping};
use super::search::Infeasible;
use super::{Kernel, Layer, Tiled, Tiler};
use crate::array::list;
use crate::fusion::Obstacle;

/// Format 2 has the keys of format 1. It is written where the two know [other layers](has_new_layers).
const FORMAT: u32 = 2;

/// The pins that a file gives.
#[derive(Clone, Debug)]
pub struct Schedule {
    layers: BTreeMap<String, Pins>,
    format: u32,
    file: FileId,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "`format` and `layers`")]
struct Document {
    layers: BTreeMap<String, Pins>,
    #[serde(rename = "format")]
    _format: Option<u32>,
}

/// Read before the rest, whose keys a later format may change.
#[derive(Deserialize)]
#[serde(expecting = "`format` and `layers`")]
struct Version {
    format: Option<u32>,
}

/// What is fixed of one layer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "`units`, `order` or `tile`")]
pub struct Pins {
    /// One for each product.
    units: Vec<Choice>,
    /// From the outermost loop in.
    order: Vec<String>,
    tile: BTreeMap<String, u64>,
}

tensim_isa::keywords! {
    pub enum Choice {
        Matrix = "matrix",
        MatrixTransposed = "matrix-transposed",
        MatrixFolded = "matrix-folded",
        Vector = "vector",
    }
}

impl From<Mapping> for Choice {
    fn from(mapping: Mapping) -> Self {
        match mapping {
            Mapping::Vector => Self::Vector,
            Mapping::Matrix { form: Form::Plain, .. } => Self::Matrix,
            Mapping::Matrix { form: Form::Transposed, .. } => Self::MatrixTransposed,
            Mapping::Matrix { form: Form::Folded, .. } => Self::MatrixFolded,
        }
    }
}

impl Schedule {
    /// The compiler must be given the same `sources`, to point at a pin that it cannot keep.
    pub fn read(sources: &Sources, file: FileId) -> Result<Self, Diagnostic> {
        let Version { format } = yaml::read(sources, file)?;
        if let Some(format) = format.filter(|format| !(1..=FORMAT).contains(format)) {
            let message =
                format!("this tensim reads schedules of formats 1 to {FORMAT}, not {format}");
            return Err(Diagnostic::error(message).at(yaml::locate(sources, file, &["format"])));
        }
        let Document { layers, .. } = yaml::read(sources, file)?;
        Ok(Self { layers, format: format.unwrap_or(FORMAT), file })
    }

    /// The text that pins all of `layers`. It is laid out here because serde has no flow style.
    pub fn write(tiled @ Tiled { layers, .. }: &Tiled) -> String {
        let format = if has_new_layers(tiled) { FORMAT } else { 1 };
        let mut text = format!("format: {format}\nlayers:\n");
        for Layer { name, kernel, .. } in layers {
            let Pins { units, order, .. } = Pins::of(kernel);
            let entry = yaml::write(&BTreeMap::from([(name, 0)]));
            text.extend(entry.trim_end_matches(" 0\n").lines().map(|line| format!("  {line}\n")));
            if !units.is_empty() {
                text += &format!("    units: [{}]\n", list(units));
            }
            if !order.is_empty() {
                text += &format!("    order: [{}]\n", order.join(", "));
            }
            let sizes = list(tiles(kernel).iter().map(|(name, _, size)| format!("{name}: {size}")));
            let extents = list(tiles(kernel).iter().map(|(_, extent, _)| extent));
            text += &match sizes.is_empty() {
                true => "    tile: {}\n".into(),
                false => format!("    tile: {{ {sizes} }}  # of {extents}\n"),
            };
        }
        text
    }

    /// Tiles the layers that the schedule names again, under its pins. If those need the room that
    /// arrays on chip have taken, it starts from `roomier`, which has them all in DRAM.
    pub fn apply(
        &self,
        tiled: Tiled,
        roomier: Tiled,
        tiler: &mut Tiler,
        sources: &Sources,
    ) -> Result<Tiled, Diagnostic> {
        let is_outdated = self.format == 1 && has_new_layers(&tiled);
        let (mut tiled, faults) = self.pin_all(tiled, tiler, sources);
        if faults.is_empty() {
            return Ok(tiled);
        }
        match self.pin_all(roomier, tiler, sources) {
            (roomier, faults) if faults.is_empty() => return Ok(roomier),
            (_, mut faults) if !is_outdated => return Err(faults.remove(0)),
            _ => {}
        }
        let help = "format 1 knew other layers in this program, so these pins are dropped";
        let dropped = faults.into_iter().map(|it| Diagnostic { severity: Severity::Warning, ..it });
        tiled.warnings.extend(dropped.map(|warning| warning.help(help)));
        Ok(tiled)
    }

    /// With a fault for each layer that is left as it was.
    fn pin_all(
        &self,
        mut tiled: Tiled,
        tiler: &mut Tiler,
        sources: &Sources,
    ) -> (Tiled, Vec<Diagnostic>) {
        let (layers, program, residents) =
            (&mut tiled.layers, &tiled.fused.program, &tiled.residents);
        let pin = |(name, pins): (&String, &Pins)| {
            let at = |key: Vec<String>| {
                let key = [vec!["layers".into(), name.clone()], key].concat();
                yaml::locate(sources, self.file, &key)
            };
            let Some(layer) = layers.iter_mut().find(|layer| layer.name == *name) else {
                return Err(Diagnostic::error(format!("the program has no layer `{name}`"))
                    .at(at(vec![]))
                    .suggest(name, layers.iter().map(|layer| &*layer.name))
                    .help("`--emit schedule` lists the layers"));
            };
            // Pins do not tell apart the shapes that a product may be padded to.
            if *pins != Pins::of(&layer.kernel) {
                *layer = tiler.retile(layer, program, residents, pins).map_err(|why| {
                    let (key, problem) =
                        (pins.culprit(&why), Obstacle::from(why).describe(program));
                    Diagnostic::error(format!("layer `{name}` cannot be tiled so: {problem}"))
                        .at(at(key))
                })?;
            }
            Ok(())
        };
        let faults = self.layers.iter().map(pin).filter_map(Result::err).collect();
        (tiled, faults)
    }
}

/// In format 1, attention was several layers, and an input that lies within an output was copied.
fn has_new_layers(tiled: &Tiled) -> bool {
    let program = &tiled.fused.program;
    !program.overlays.is_empty() || program.statements().any(|it| it.op.is_attention_or_part())
}

/// Each axis that could be cut: its name, its extent, and the size of its tiles.
fn tiles(kernel: &Kernel) -> Vec<(&str, u64, u64)> {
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

impl Pins {
    fn of(kernel: &Kernel) -> Self {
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
        }
    }

    /// The key that is to blame for a failure.
    fn culprit(&self, why: &Infeasible) -> Vec<String> {
        let key = match why {
            Infeasible::Pin(key, _) => return key.clone(),
            Infeasible::Dependence if !self.order.is_empty() => "order",
            _ if self.tile.is_empty() => "units",
            _ => "tile",
        };
        vec![key.into()]
    }

    /// Leaves each product only the mappings of its pinned unit.
    pub(super) fn restrict(&self, mappings: &mut [Vec<Mapping>]) -> Result<(), Infeasible> {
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
    pub(super) fn sizes(
        &self,
        axes: &Axes,
    ) -> Result<SecondaryMap<AxisId, Option<u64>>, Infeasible> {
        let mut sizes = SecondaryMap::new();
        for (name, &size) in &self.tile {
            let axis = find(axes, name).map_err(|problem| refuse("tile", name, problem))?;
            sizes[axis] = Some(within(name, size, axes[axis].extent)?);
        }
        Ok(sizes)
    }

    /// The pinned size of each of an attention's axes. The order of its loops is fixed.
    pub(super) fn attention_sizes(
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

    /// The fault of a size along an axis that takes only a few.
    pub(super) fn unlisted_size(name: &str, size: u64, sizes: &[u64]) -> Infeasible {
        refuse(
            "tile",
            name,
            format!("tiles along `{name}` can be {} long, but not {size}", list(sizes)),
        )
    }

    /// The pinned order of the domain's axes. Sums may be listed too, but only after them.
    pub(super) fn order(&self, axes: &Axes) -> Result<Option<Vec<AxisId>>, Infeasible> {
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
