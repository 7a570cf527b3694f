//! DRAM devices as data: one row per parameter, one column per device.
//!
//! The figures are those of DRAMsim3's `DDR4_8Gb_x8_3200`, `LPDDR4_8Gb_x16_2400` and
//! `HBM2_8Gb_x128`. Its LPDDR4 has a 64-bit channel and bank groups, unlike any part on sale.

use serde::{Deserialize, Serialize};

use super::dram::DramError;
use super::quantity::Hertz;

keywords! {
    #[non_exhaustive]
    pub enum Device {
        Ddr4 = "ddr4-3200",
        Lpddr4 = "lpddr4",
        Hbm2 = "hbm2",
        /// A bandwidth and a latency, whatever the addresses.
        Ideal = "ideal",
    }
}

macro_rules! parameters {
    ($(
        $(#[$meta:meta])*
        $name:ident in $min:literal..=$max:literal: $ddr4:literal, $lpddr4:literal, $hbm2:literal;
    )*) => {
        /// One channel of a real device, and its controller. Times are in the device's cycles.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Part { $($(#[$meta])* pub $name: u64,)* }

        /// The parameters of a [`Part`] that a machine file replaces.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct Overrides {
            $(#[serde(skip_serializing_if = "Option::is_none")] pub $name: Option<u64>,)*
        }

        impl Device {
            pub(super) fn part(self) -> Option<Part> {
                match self {
                    Self::Ddr4 => Some(Part { $($name: $ddr4,)* }),
                    Self::Lpddr4 => Some(Part { $($name: $lpddr4,)* }),
                    Self::Hbm2 => Some(Part { $($name: $hbm2,)* }),
                    Self::Ideal => None,
                }
            }
        }

        impl Overrides {
            pub(super) fn apply(&self, part: Part) -> Part {
                Part { $($name: self.$name.unwrap_or(part.$name),)* }
            }
        }

        impl Part {
            fn check_ranges(&self) -> Result<(), DramError> {
                $(DramError::unless_within(
                    concat!("params.", stringify!($name)), self.$name, $min, $max,
                )?;)*
                Ok(())
            }
        }
    };
}

parameters! {
    //                           ddr4-3200  lpddr4  hbm2
    /// The command clock.
    mhz in 1..=100_000:               1600,   1200, 1000;
    ranks in 1..=8:                      2,      2,    1;
    /// Bank groups in a rank.
    groups in 1..=16:                    4,      2,    4;
    /// Banks in a group.
    banks in 1..=16:                     4,      4,    4;
    row_bytes in 1..=65_536:          8192,   8192, 2048;
    burst_bytes in 1..=4096:            64,    128,   64;
    /// How long a burst holds the data bus.
    burst_cycles in 1..=1024:            4,      8,    2;
    /// From a read command to its data.
    cl in 1..=4096:                     22,     17,   14;
    /// From a write command to its data.
    cwl in 1..=4096:                    16,     14,    4;
    /// From activating a row to reading or writing it.
    trcd in 1..=4096:                   22,     15,   14;
    /// From precharging a bank to activating it.
    trp in 1..=4096:                    22,     15,   14;
    /// From activating a bank to precharging it.
    tras in 1..=4096:                   52,     32,   34;
    /// Between column commands, in different groups and in one.
    tccd_s in 1..=4096:                  4,      4,    1;
    tccd_l in 1..=4096:                  8,      6,    2;
    /// Between activations in a rank, in different groups and in one.
    trrd_s in 1..=4096:                  4,      8,    4;
    trrd_l in 1..=4096:                  8,      8,    6;
    /// The shortest window that holds four activations of a rank.
    tfaw in 0..=4096:                   34,     32,   30;
    /// From written data to a read in its rank, in different groups and in one.
    twtr_s in 0..=4096:                  4,      8,    6;
    twtr_l in 0..=4096:                 12,     16,    8;
    /// From written data to precharging its bank.
    twr in 0..=4096:                    24,     30,   16;
    /// From a read to precharging its bank.
    trtp in 0..=4096:                   12,     12,    5;
    /// The gap on the data bus when another rank, or the controller, starts to drive it.
    trtrs in 0..=4096:                   1,      1,    2;
    /// How long a refresh blocks a rank. 0 turns refresh off.
    trfc in 0..=65_536:                560,    392,  260;
    /// Between refreshes of a rank.
    trefi in 1..=16_777_216:         12480,   8660, 3900;
    /// Reads, and also writes, that a channel holds until their banks' queues have room.
    queue in 1..=1024:                  32,     32,   32;
    /// The requests of one bank among which the controller picks row hits first.
    bank_queue in 1..=64:                8,      8,    8;
    /// The hits after which a row yields to an older request for another.
    row_hits in 1..=65_536:              4,      4,    4;
    /// The buffered writes above which an idle channel drains them.
    idle_writes in 0..=1024:             8,      8,    8;
    /// 2 if a row command and a column command may share a cycle.
    command_buses in 1..=2:              1,      1,    2;
}

impl Overrides {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Part {
    pub fn clock(&self) -> Hertz {
        Hertz(self.mhz * 1_000_000)
    }

    pub(super) fn check(&self) -> Result<(), DramError> {
        self.check_ranges()?;
        let sizes = [
            ("ranks", self.ranks),
            ("groups", self.groups),
            ("banks", self.banks),
            ("row_bytes", self.row_bytes),
            ("burst_bytes", self.burst_bytes),
        ];
        if let Some((key, size)) = sizes.into_iter().find(|(_, size)| !size.is_power_of_two()) {
            let problem = format!("must be a power of two, but is {size}");
            return Err(DramError::new(format!("params.{key}"), problem));
        }
        DramError::unless_within("params.burst_bytes", self.burst_bytes, 1, self.row_bytes)?;
        // Between two refreshes there must be time to close a row, open another and use it.
        let closing = self.tras.max(self.trtp).max(self.cwl + self.burst_cycles + self.twr);
        let shortest = 2 * (closing + self.trp + self.trfc + self.trcd);
        if self.trfc > 0 && self.trefi < shortest {
            let problem =
                format!("leaves no time between refreshes: it must be {shortest} or more");
            return Err(DramError::new("params.trefi", problem));
        }
        Ok(())
    }
}
