//! Schedule files: the choices that the search made, in a form that can pin them.
//!
//! A schedule as it was written gives the same program again. Whatever one leaves out is searched.

mod pins;

use std::collections::BTreeMap;

use serde::Deserialize;
use tensim_diag::{Diagnostic, FileId, Severity, Sources};
use tensim_isa::yaml;

pub use self::pins::Pins;
use self::pins::tiles;
use super::{Effort, Layer, Tiled, Tiler};
use crate::array::list;
use crate::fusion::Obstacle;

/// Format 2 adds `cores` and more `units`, and fuses many programs into other layers.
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
    pub fn write(Tiled { layers, cores, .. }: &Tiled) -> String {
        let mut text = format!("format: {FORMAT}\nlayers:\n");
        for Layer { name, kernel, .. } in layers {
            let Pins { units, order, cores, .. } = Pins::of(kernel, *cores);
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
            if let Some(cores) = cores {
                text += &match list(cores.iter().map(|(name, cores)| format!("{name}: {cores}"))) {
                    grid if grid.is_empty() => "    cores: {}\n".into(),
                    grid => format!("    cores: {{ {grid} }}\n"),
                };
            }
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
        let (mut tiled, faults) = self.pin_all(tiled, tiler, sources);
        if faults.is_empty() {
            return Ok(tiled);
        }
        match self.pin_all(tiler.refine(roomier), tiler, sources) {
            (roomier, faults) if faults.is_empty() => return Ok(roomier),
            (_, mut faults) if self.format == FORMAT => return Err(faults.remove(0)),
            _ => {}
        }
        let help =
            "format 1 may have known other layers in this program, so these pins are dropped";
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
            if *pins != Pins::of(&layer.kernel, tiled.cores) {
                let pinned = tiler.retile(layer, program, residents, pins, Effort::Thorough);
                *layer = pinned.map_err(|why| {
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
