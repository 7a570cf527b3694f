//! DRAM devices as data: one row per parameter, one column per device.
//!
//! The first three columns are DRAMsim3's `DDR4_8Gb_x8_3200`, `LPDDR4_8Gb_x16_2400` and
//! `HBM2_8Gb_x128`. Its LPDDR4 has a 64-bit channel and bank groups, unlike any part on sale.
//! The others have DRAMsim3's controller, and geometry and timings from Ramulator 2 (c5b1c3a):
//!
//! - `ddr5` is `DDR5_16Gb_x8` at `DDR5_4800AN`. A channel is one of a module's two sub-channels.
//! - `lpddr5` is `LPDDR5_8Gb_x16` at `LPDDR5_6400`.
//! - `hbm2e` is `HBM2_4Gb` at 3.2 Gb/s. Ramulator stops at 2.4 Gb/s, so the times are the
//!   nanoseconds of `HBM2_2000Mbps`, rounded up to the faster clock.
//! - `hbm3` is `HBM3_4Gb` at `HBM3_6400Mbps`.
//!
//! A channel of HBM is its two pseudo-channels in step, with twice the burst and the row of one.

use serde::{Deserialize, Serialize};

use super::dram::DramError;
use super::quantity::Hertz;

keywords! {
    #[non_exhaustive]
    pub enum Device {
        Ddr4 = "ddr4-3200",
        Lpddr4 = "lpddr4",
        Hbm2 = "hbm2",
        Ddr5 = "ddr5",
        Lpddr5 = "lpddr5",
        Hbm2e = "hbm2e",
        Hbm3 = "hbm3",
        /// A bandwidth and a latency, whatever the addresses.
        Ideal = "ideal",
    }
}

macro_rules! parameters {
    ($(
        $(#[$meta:meta])*
        $name:ident in $min:literal..=$max:literal: $ddr4:literal, $lpddr4:literal, $hbm2:literal,
            $ddr5:literal, $lpddr5:literal, $hbm2e:literal, $hbm3:literal;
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
                    Self::Ddr5 => Some(Part { $($name: $ddr5,)* }),
                    Self::Lpddr5 => Some(Part { $($name: $lpddr5,)* }),
                    Self::Hbm2e => Some(Part { $($name: $hbm2e,)* }),
                    Self::Hbm3 => Some(Part { $($name: $hbm3,)* }),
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
    //                           ddr4-3200  lpddr4  hbm2  ddr5  lpddr5  hbm2e  hbm3
    /// The command clock.
    mhz in 1..=100_000:               1600,   1200, 1000, 2400,    800,  1600, 1600;
    ranks in 1..=8:                      2,      2,    1,    1,      1,     1,    1;
    /// Bank groups in a rank.
    groups in 1..=16:                    4,      2,    4,    8,      4,     4,    4;
    /// Banks in a group.
    banks in 1..=16:                     4,      4,    4,    4,      4,     4,    4;
    row_bytes in 1..=65_536:          8192,   8192, 2048, 4096,   2048,  2048, 2048;
    burst_bytes in 1..=4096:            64,    128,   64,   64,     32,    64,   64;
    /// How long a burst holds the data bus.
    burst_cycles in 1..=1024:            4,      8,    2,    8,      2,     2,    2;
    /// From a read command to its data.
    cl in 1..=4096:                     22,     17,   14,   34,     17,    23,   20;
    /// From a write command to its data.
    cwl in 1..=4096:                    16,     14,    4,   32,      9,     8,   10;
    /// From activating a row to reading or writing it.
    trcd in 1..=4096:                   22,     15,   14,   34,     15,    23,   31;
    /// From precharging a bank to activating it.
    trp in 1..=4096:                    22,     15,   14,   34,     15,    23,   26;
    /// From activating a bank to precharging it.
    tras in 1..=4096:                   52,     32,   34,   77,     34,    55,   45;
    /// Between column commands, in different groups and in one.
    tccd_s in 1..=4096:                  4,      4,    1,    8,      2,     2,    2;
    tccd_l in 1..=4096:                  8,      6,    2,   12,      4,     4,    4;
    /// Between activations in a rank, in different groups and in one.
    trrd_s in 1..=4096:                  4,      8,    4,    8,      4,     7,    4;
    trrd_l in 1..=4096:                  8,      8,    6,   12,      4,     7,    5;
    /// The shortest window that holds four activations of a rank.
    tfaw in 0..=4096:                   34,     32,   30,   49,     16,    24,   24;
    /// From written data to a read in its rank, in different groups and in one.
    twtr_s in 0..=4096:                  4,      8,    6,    6,      5,    10,    7;
    twtr_l in 0..=4096:                 12,     16,    8,   24,     10,    13,   10;
    /// From written data to precharging its bank.
    twr in 0..=4096:                    24,     30,   16,   72,     28,    26,   33;
    /// From a read to precharging its bank.
    trtp in 0..=4096:                   12,     12,    5,   18,      8,     8,    9;
    /// The gap on the data bus when another rank, or the controller, starts to drive it.
    trtrs in 0..=4096:                   1,      1,    2,    2,      2,     2,    2;
    /// How long a refresh blocks a rank. 0 turns refresh off.
    trfc in 0..=65_536:                560,    392,  260,  710,    168,   416,  416;
    /// Between refreshes of a rank.
    trefi in 1..=16_777_216:         12480,   8660, 3900, 9375,   3125,  6240, 6240;
    /// Reads, and also writes, that a channel holds until their banks' queues have room.
    queue in 1..=1024:                  32,     32,   32,   32,     32,    32,   32;
    /// The requests of one bank among which the controller picks row hits first.
    bank_queue in 1..=64:                8,      8,    8,    8,      8,     8,    8;
    /// The hits after which a row yields to an older request for another.
    row_hits in 1..=65_536:              4,      4,    4,    4,      4,     4,    4;
    /// The buffered writes above which an idle channel drains them.
    idle_writes in 0..=1024:             8,      8,    8,    8,      8,     8,    8;
    /// 2 if a row command and a column command may share a cycle.
    command_buses in 1..=2:              1,      1,    2,    1,      1,     2,    2;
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
