//! Schedule files: the choices that the search made, in a form that can pin them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tensim_diag::{Diagnostic, FileId, Sources};
use tensim_isa::yaml;

use super::axes::{Axes, AxisId};
use super::space::Infeasible;
use super::way::{Form, Way};
use super::{Layer, Residents, Tiler};
use crate::array::Program;
use crate::fusion::Obstacle;

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    #[serde(default = "first_format")]
    format: u32,
    layers: BTreeMap<String, Pins>,
    #[serde(skip)]
    file: Option<FileId>,
}

fn first_format() -> u32 {
    1
}

/// What is fixed of one layer. The search settles the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pins {
    /// One for each product.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    units: Vec<Choice>,
    /// From the outermost loop in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    order: Vec<String>,
    tile: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Choice {
    Matrix,
    MatrixTransposed,
    MatrixFolded,
    Vector,
}

impl From<Way> for Choice {
    fn from(way: Way) -> Self {
        match way {
            Way::Vector => Self::Vector,
            Way::Matrix { form: Form::Plain, .. } => Self::Matrix,
            Way::Matrix { form: Form::Transposed, .. } => Self::MatrixTransposed,
            Way::Matrix { form: Form::Folded, .. } => Self::MatrixFolded,
        }
    }
}

impl Schedule {
    pub fn read(sources: &Sources, file: FileId) -> Result<Self, Diagnostic> {
        let schedule = Self { file: Some(file), ..yaml::read(sources, file)? };
        if !(1..=FORMAT).contains(&schedule.format) {
            let message =
                format!("this tensim reads schedules of format {FORMAT}, not {}", schedule.format);
            return Err(Diagnostic::error(message).at(yaml::locate(sources, file, &["format"])));
        }
        Ok(schedule)
    }

    pub(crate) fn of(layers: &[Layer]) -> Self {
        let layers = layers.iter().map(|layer| {
            let tiling = &layer.tiling;
            let products = tiling.routed.graph.nodes.iter().filter_map(|node| node.product());
            let order = tiling.order.iter().map(|&axis| &tiling.axes[axis]);
            let sizes =
                tiling.axes.all().iter().zip(&tiling.sizes).filter(|(axis, _)| axis.extent > 1);
            let pins = Pins {
                units: products.map(|product| product.way.into()).collect(),
                order: order.filter(|axis| axis.extent > 1).map(|axis| axis.name.clone()).collect(),
                tile: sizes.map(|(axis, &size)| (axis.name.clone(), size)).collect(),
            };
            (layer.name.clone(), pins)
        });
        Self { format: FORMAT, layers: layers.collect(), file: None }
    }

    pub(crate) fn to_yaml(&self) -> String {
        yaml::write(self)
    }

    /// Tiles the layers that the schedule names again, under its pins.
    pub(crate) fn apply(
        &self,
        tiler: &mut Tiler,
        layers: &mut [Layer],
        program: &Program,
        residents: &Residents,
        sources: &Sources,
    ) -> Result<(), Diagnostic> {
        for (name, pins) in &self.layers {
            let error = |message: String| match self.file {
                Some(file) => {
                    Diagnostic::error(message).at(yaml::locate(sources, file, &["layers", name]))
                }
                None => Diagnostic::error(message),
            };
            let Some(index) = layers.iter().position(|layer| layer.name == *name) else {
                return Err(error(format!("the program has no layer `{name}`"))
                    .suggest(name, layers.iter().map(|layer| &*layer.name))
                    .help("`--emit schedule` lists the layers"));
            };
            layers[index] = tiler.retile(&layers[index], program, residents, pins).map_err(
                |why: Obstacle| {
                    error(format!("layer `{name}` cannot be tiled so: {}", why.describe(program)))
                },
            )?;
        }
        Ok(())
    }
}

impl Pins {
    /// Leaves each product only the ways of its pinned unit.
    pub(super) fn restrict(&self, ways: &mut [Vec<Way>]) -> Result<(), Infeasible> {
        if !self.units.is_empty() && self.units.len() != ways.len() {
            let (given, products) = (self.units.len(), ways.len());
            return Err(Infeasible::Pin(format!(
                "`units` lists {given}, but it has {products} products"
            )));
        }
        for (ways, &unit) in ways.iter_mut().zip(&self.units) {
            ways.retain(|&way| Choice::from(way) == unit);
            if ways.is_empty() {
                let unit = yaml::write(&unit);
                return Err(Infeasible::Pin(format!(
                    "`{}` is not open to this product, with this machine and these passes",
                    unit.trim()
                )));
            }
        }
        Ok(())
    }

    /// The pinned size of each axis.
    pub(super) fn sizes(&self, axes: &Axes) -> Result<Vec<Option<u64>>, Infeasible> {
        let mut sizes = vec![None; axes.all().len()];
        for (name, &size) in &self.tile {
            let axis = find(axes, name)?;
            let extent = axes[axis].extent;
            if !(1..=extent).contains(&size) {
                let problem =
                    format!("tiles along `{name}` must be 1 to {extent} long, not {size}");
                return Err(Infeasible::Pin(problem));
            }
            sizes[axis] = Some(size);
        }
        Ok(sizes)
    }

    /// The pinned order of the domain's axes. Sums may be listed too, but only after them.
    pub(super) fn order(&self, axes: &Axes) -> Result<Option<Vec<AxisId>>, Infeasible> {
        if self.order.is_empty() {
            return Ok(None);
        }
        let mut order: Vec<_> =
            self.order.iter().map(|name| find(axes, name)).collect::<Result<_, _>>()?;
        let name = |axis: AxisId| &axes[axis].name;
        let fail = |problem: String| Err(Infeasible::Pin(format!("`order` {problem}")));
        if let Some(at) = (1..order.len()).find(|&at| order[..at].contains(&order[at])) {
            return fail(format!("lists `{}` twice", name(order[at])));
        }
        let is_missing = |axis: &AxisId| axes[*axis].extent > 1 && !order.contains(axis);
        if let Some(axis) = (0..axes.rank()).find(is_missing) {
            return fail(format!(
                "leaves out `{}`, so the tiles would not cover the layer",
                name(axis)
            ));
        }
        if let Some(pair) =
            order.windows(2).find(|pair| pair[0] >= axes.rank() && pair[1] < pair[0])
        {
            let (outer, inner) = (name(pair[0]), name(pair[1]));
            return fail(format!(
                "puts the sum over `{outer}` outside `{inner}`, but a sum is finished in place and in order"
            ));
        }
        order.retain(|&axis| axis < axes.rank());
        Ok(Some(order))
    }
}

fn find(axes: &Axes, name: &str) -> Result<AxisId, Infeasible> {
    axes.all().iter().position(|axis| axis.name == name).ok_or_else(|| {
        let known: Vec<_> = axes.all().iter().map(|axis| format!("`{}`", axis.name)).collect();
        Infeasible::Pin(format!("it has no axis `{name}`, only {}", known.join(", ")))
    })
}
