//! An estimate of a machine's area, and of the power that this area leaks.
//!
//! What a machine leaves unlimited, such as a network without a width, is an idealisation and takes
//! no area.

use serde::{Deserialize, Serialize};

use super::energy::by_type;
use super::process::{AREA, LOGIC};
use crate::machine::{Bytes, Scratchpad};
use crate::{Machine, Memory, Unit};

const SQUARE_MICROMETRES: f64 = 1e6;

/// The square millimetres of each part of a machine, over all its cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Floorplan {
    /// The scalar cores, with their queues and DMA engines.
    pub core: f64,
    pub matrix: f64,
    pub vector: f64,
    pub convert: f64,
    pub nbin: f64,
    pub sb: f64,
    pub nbout: f64,
    pub noc: f64,
    pub l2: f64,
    /// The PHYs and controllers. DRAM itself is another chip.
    pub dram: f64,
}

impl Floorplan {
    pub fn of(machine: &Machine) -> Self {
        let area = &machine.area;
        let scaled = |at_45_nm: f64| at_45_nm * AREA.at(machine.process) / SQUARE_MICROMETRES;
        let in_each_core = |at_45_nm: f64| machine.cores as f64 * scaled(at_45_nm);
        let [nbin, sb, nbout] = Memory::SCRATCHPADS.map(|memory| {
            in_each_core(machine.scratchpad(memory).map_or(0.0, |it| scratchpad(machine, it)))
        });
        let width = |width: Option<Bytes>| width.map_or(0.0, |bytes| bytes.0 as f64);
        let link = width(machine.noc.as_ref().and_then(|noc| noc.width)) * area.link;
        let l2 = machine.l2.as_ref().map(|l2| sram(machine, l2.size) + width(l2.width) * area.port);
        Self {
            core: in_each_core(area.core),
            matrix: in_each_core(machine.matrix.pes() as f64 * processing_element(machine)),
            vector: in_each_core(machine.vector.lanes as f64 * area.vector),
            convert: in_each_core(machine.convert.lanes as f64 * area.convert),
            nbin,
            sb,
            nbout,
            noc: in_each_core(link),
            l2: scaled(l2.unwrap_or(0.0)),
            dram: dram_interface(machine) / SQUARE_MICROMETRES,
        }
    }

    pub fn total(&self) -> f64 {
        self.logic() + self.sram() + self.dram
    }

    fn logic(&self) -> f64 {
        self.core + self.matrix + self.vector + self.convert + self.noc
    }

    fn sram(&self) -> f64 {
        self.nbin + self.sb + self.nbout + self.l2
    }
}

/// The watts that a machine takes whether it works or not.
pub fn leakage(machine: &Machine) -> f64 {
    let (plan, density) = (Floorplan::of(machine), &machine.leakage);
    // A circuit's leakage falls as its switching energy does, which is more slowly than its area.
    let denser = LOGIC.at(machine.process) / AREA.at(machine.process);
    let scaled = (plan.logic() * density.logic + plan.sram() * density.sram) * denser;
    (scaled + plan.dram * density.dram) / 1e3
}

/// The millimetres along one side of a square SRAM.
pub(super) fn sram_side(machine: &Machine, size: Bytes) -> f64 {
    (sram(machine, size) * AREA.at(machine.process) / SQUARE_MICROMETRES).sqrt()
}

/// The types share one datapath, so the one that needs most at its rate sets the size.
fn processing_element(machine: &Machine) -> f64 {
    let rates = machine.matrix.rate.iter();
    let datapaths = rates.map(|(&dtype, rate)| rate * by_type(&machine.area.mac, dtype));
    datapaths.reduce(f64::max).map_or(0.0, |datapath| machine.area.pe + datapath)
}

fn sram(machine: &Machine, size: Bytes) -> f64 {
    size.0 as f64 / 1024.0 * machine.area.sram
}

fn scratchpad(machine: &Machine, &Scratchpad { size, width, ports }: &Scratchpad) -> f64 {
    let units = Unit::ALL.len() as u64;
    let ports = ports.map_or(units, |ports| ports.min(units));
    // A width beyond the size is no limit, as in a machine made from SCALE-Sim's configuration.
    let width = if width > size { 0 } else { width.0 };
    sram(machine, size) + (ports * width) as f64 * machine.area.port
}

fn dram_interface(machine: &Machine) -> f64 {
    let Machine { dram, clock, area, .. } = machine;
    let count = match dram.part() {
        Some(_) => dram.channels as f64,
        None => dram.peak_bytes_per_cycle(*clock).map_or(0.0, |bytes| bytes * clock.0 as f64 / 1e9),
    };
    count * area.dram[&dram.device]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(preset: &str, overrides: &[&str]) -> Floorplan {
        Floorplan::of(&Machine::preset(preset).unwrap().with(overrides).unwrap())
    }

    fn is_near(value: f64, expected: f64, tolerance: f64) -> bool {
        (value / expected - 1.0).abs() <= tolerance
    }

    #[test]
    fn nvdla_has_the_areas_of_its_primer() {
        // Rows and columns, KiB of convolution buffer, and mm² at 28 and 16 nm.
        let primer = [
            (64, 32, 512, [5.5, 3.3]),
            (64, 16, 256, [3.0, 1.8]),
            (32, 16, 256, [2.3, 1.4]),
            (32, 8, 256, [1.7, 1.0]),
            (16, 8, 256, [1.4, 0.84]),
            (8, 8, 128, [0.91, 0.55]),
            (8, 4, 128, [0.85, 0.51]),
        ];
        for (rows, cols, buffer, areas) in primer {
            for (process, expected) in [28, 16].into_iter().zip(areas) {
                let keys = format!(
                    "matrix.rows={rows} matrix.cols={cols} nbin.size={buffer}KiB process={process}nm"
                );
                let area = plan("nvdla", &Vec::from_iter(keys.split(' '))).total();
                println!("{keys}: {area:.3} mm², {:+.1}%", 100.0 * (area / expected - 1.0));
                assert!(is_near(area, expected, 0.15), "{keys}: {area} against {expected}");
            }
        }
    }

    /// Nothing is fitted to it. The estimate is high, as the manual says.
    #[test]
    fn diannao_is_within_a_factor_of_its_layout() {
        let ratio = plan("diannao", &[]).total() / 3.02;
        assert!((1.0..1.6).contains(&ratio), "{ratio}");
    }

    #[test]
    fn whatever_makes_a_machine_faster_takes_area() {
        let base = plan("mesh-64", &[]).total();
        for more in [
            "cores=65",
            "matrix.rows=64",
            "matrix.count=2",
            "matrix.rate.f16=4",
            "matrix.rate.f64=1",
            "vector.lanes=128",
            "convert.lanes=128",
            "sb.size=4MiB",
            "sb.width=1KiB",
            "noc.width=1KiB",
            "l2.size=128MiB",
            "l2.width=16KiB",
            "dram.channels=64",
        ] {
            assert!(plan("mesh-64", &[more]).total() > base, "{more}");
        }
        let nbin = |ports: u64| plan("typical", &[&format!("nbin.ports={ports}")]).nbin;
        assert!(nbin(1) < nbin(2) && nbin(64) == plan("typical", &[]).nbin);
        assert_eq!(plan("typical", &["sb=null"]).sb, 0.0);
    }

    #[test]
    fn the_dram_interface_follows_bandwidth_and_not_the_process() {
        let stack = plan("typical", &["dram={device: hbm2e, channels: 8}", "process=7nm"]).dram;
        let ideal = plan("typical", &["dram={device: ideal, bandwidth: 409.6 GB/s}"]).dram;
        assert!(is_near(stack, 16.2, 0.01) && is_near(ideal, stack, 0.01), "{stack} {ideal}");
        assert_eq!(plan("typical", &["dram.device=ideal"]).dram, 0.0);
    }

    #[test]
    fn a_mebibyte_leaks_what_neusim_gives_for_a_tpu_v4() {
        let watts = |size| leakage(&Machine::default().with(&["process=7nm", size]).unwrap());
        assert!(is_near(watts("sb.size=2MiB") - watts("sb.size=1MiB"), 0.17, 0.02));
    }
}
