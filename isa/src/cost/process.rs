//! What a process makes of a figure at 45 nm: factors at published nodes, and straight lines between.
//!
//! The sources are Stillmaker and Baas, "Scaling equations for the accurate prediction of CMOS device
//! performance from 180 nm to 7 nm" (2017), and the two columns of Jouppi et al., "Ten lessons from
//! three generations shaped Google's TPUv4i" (ISCA 2021), Table 2. Both end at 7 nm. Below it, area
//! goes with the node and energy with its square root, as in Accelergy's hwcomponents.

use crate::machine::Process;

/// Nanometres and a factor, from the smallest process that a machine may have to the largest.
pub(super) struct Scaling(&'static [(u64, f64)]);

/// Stillmaker and Baas's, but for 28 nm. That is 16 nm over 0.6, the ratio in NVDLA's primer.
pub(super) const AREA: Scaling = Scaling(&[
    (3, 0.0253),
    (7, 0.059),
    (10, 0.1),
    (14, 0.17),
    (16, 0.19),
    (20, 0.21),
    (28, 0.317),
    (32, 0.46),
    (45, 1.0),
    (65, 1.5),
    (90, 2.8),
    (130, 6.4),
]);

/// The energy of logic and wires. At 7 nm it is the geometric mean over Jouppi's eight operations,
/// and above 45 nm it is Stillmaker and Baas's at 0.8 V.
pub(super) const LOGIC: Scaling =
    Scaling(&[(3, 0.229), (7, 0.35), (45, 1.0), (65, 1.24), (90, 1.9), (130, 3.07)]);

/// The energy of an SRAM of 8 KiB: Jouppi's 7.5 pJ at 7 nm, against 10.
pub(super) const SMALL_SRAM: Scaling =
    Scaling(&[(3, 0.491), (7, 0.75), (45, 1.0), (65, 1.24), (90, 1.9), (130, 3.07)]);

/// What a larger bank adds to that. At 7 nm it is fitted to Jouppi's 14 pJ for 1 MB.
pub(super) const SRAM_GROWTH: Scaling =
    Scaling(&[(3, 0.079), (7, 0.121), (45, 1.0), (65, 1.24), (90, 1.9), (130, 3.07)]);

impl Scaling {
    pub fn at(&self, Process(nanometres): Process) -> f64 {
        let next = self.0.iter().position(|&(node, _)| node >= nanometres);
        let next = next.expect("the machine has been checked");
        let (node, factor) = self.0[next];
        if node == nanometres {
            return factor;
        }
        let (smaller, less) = self.0[next - 1];
        less + (factor - less) * (nanometres - smaller) as f64 / (node - smaller) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Machine;

    #[test]
    fn every_process_of_a_machine_has_factors_that_grow_with_it() {
        let is_valid =
            |&process: &Process| Machine { process, ..Machine::default() }.check().is_ok();
        let processes = Vec::from_iter((0..200).map(Process).filter(is_valid));
        for scaling in [AREA, LOGIC, SMALL_SRAM, SRAM_GROWTH] {
            assert!(processes.iter().map(|&it| scaling.at(it)).is_sorted_by(|a, b| a < b));
            assert_eq!(scaling.at(Process::default()), 1.0);
        }
        assert_eq!(AREA.at(Process(55)), 1.25);
    }
}
