//! From a burst's number to its channel, bank and row.

use tensim_isa::machine::{AddressField, Dram, Mapping, Part};

/// Where a burst lives. Groups and banks are numbered through their whole channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Location {
    pub channel: usize,
    pub rank: usize,
    pub group: usize,
    pub bank: usize,
    pub row: u64,
}

pub(super) struct AddressMap {
    pub channels: usize,
    /// How many banks consecutive bursts take turns between: the fields below the column.
    pub lanes: u64,
    /// The consecutive bursts that fill one row in each of those banks.
    pub stripe: u64,
    /// The bursts in one step of the channel field. Without that field, the rest are bit fields.
    channel_shift: u32,
    rank: Bits,
    group: Bits,
    bank: Bits,
    row_shift: u32,
}

/// The stripes of an address map, which come back to the same banks every `period`.
#[derive(Clone, Copy)]
pub(in crate::timing) struct Stripes {
    bursts: u64,
    period: u64,
}

/// What the stripes of two bursts share.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::timing) enum Nearness {
    Rows,
    Banks,
    Nothing,
}

impl Stripes {
    pub fn new(part: &Part, dram: &Dram) -> Self {
        let map = AddressMap::new(part, dram.channels, dram.mapping);
        let banks = dram.channels * part.ranks * part.groups * part.banks;
        Self { bursts: map.stripe, period: banks / map.lanes }
    }

    /// Where in its stripe a burst lies, in 32nds, as far as steps of `stride` bursts keep that
    /// the same. Half a stripe's step keeps the place within a half, and most steps keep nothing.
    pub fn place(self, burst: u64, stride: u64) -> u64 {
        const PARTS: u64 = 32;
        let part = |bursts: u64| bursts % self.bursts * 2 * PARTS / self.bursts;
        let step = part(stride).div_ceil(2);
        part(burst) / 2 % (1 << (step | PARTS).trailing_zeros())
    }

    pub fn nearness(self, a: u64, b: u64) -> Nearness {
        match (a / self.bursts).abs_diff(b / self.bursts) {
            0 => Nearness::Rows,
            apart if apart % self.period == 0 => Nearness::Banks,
            _ => Nearness::Nothing,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Bits {
    shift: u32,
    width: u32,
}

impl Bits {
    /// Appends this field of `number` to `outer`.
    fn extend(self, outer: usize, number: u64) -> usize {
        outer << self.width | (number >> self.shift) as usize & ((1 << self.width) - 1)
    }
}

impl AddressMap {
    pub fn new(part: &Part, channels: u64, mapping: Mapping) -> Self {
        let mut fields = [Bits::default(); AddressField::ALL.len()];
        let (mut shift, mut below, mut lanes) = (0, 1, 1);
        for field in mapping.ascending() {
            let width = field.radix(part, 1).ilog2();
            fields[field as usize] = Bits { shift, width };
            shift += width;
            if field == AddressField::Column {
                lanes = below;
            }
            below *= field.radix(part, channels);
        }
        Self {
            channels: channels as usize,
            lanes,
            stripe: lanes * AddressField::Column.radix(part, channels),
            channel_shift: fields[AddressField::Channel as usize].shift,
            rank: fields[AddressField::Rank as usize],
            group: fields[AddressField::Group as usize],
            bank: fields[AddressField::Bank as usize],
            row_shift: shift,
        }
    }

    #[inline]
    pub fn locate(&self, burst: u64) -> Location {
        let (above, channel) = div_rem(burst >> self.channel_shift, self.channels as u64);
        let number = above << self.channel_shift | burst & ((1 << self.channel_shift) - 1);
        let rank = self.rank.extend(0, number);
        let group = self.group.extend(rank, number);
        let bank = self.bank.extend(group, number);
        Location { channel: channel as usize, rank, group, bank, row: number >> self.row_shift }
    }
}

/// Division that is a shift for the usual number of channels.
#[inline]
pub(super) fn div_rem(number: u64, by: u64) -> (u64, u64) {
    if by & (by - 1) == 0 {
        (number >> by.trailing_zeros(), number & (by - 1))
    } else {
        (number / by, number % by)
    }
}

#[cfg(test)]
mod tests {
    use tensim_isa::machine::{Bytes, Device};

    use super::*;

    fn map(device: Device, channels: u64, mapping: &str) -> AddressMap {
        let part = Dram::new(device, Bytes(1 << 30)).part().unwrap();
        AddressMap::new(&part, channels, mapping.to_owned().try_into().unwrap())
    }

    #[test]
    fn fields_follow_the_mapping() {
        let map = map(Device::Hbm2, 8, "row-rank-group-bank-channel-column");
        let address = 9 << 18 | 2 << 16 | 1 << 14 | 5 << 11 | 7 << 6;
        let expected = Location { channel: 5, rank: 0, group: 2, bank: 9, row: 9 };
        assert_eq!(map.locate(address / 64), expected);
        assert_eq!((map.lanes, map.stripe), (1, 32));
    }

    #[test]
    fn three_channels_take_turns() {
        let map = map(Device::Ddr4, 3, "row-rank-bank-column-group-channel");
        let places = (0..7).map(|burst| map.locate(burst)).map(|at| (at.channel, at.group));
        assert!(places.eq([(0, 0), (1, 0), (2, 0), (0, 1), (1, 1), (2, 1), (0, 2)]));
        assert_eq!((map.lanes, map.stripe), (12, 12 * 128));
    }
}
