//! From a burst's number to its channel, bank and row.

use tensim_isa::machine::{AddressField, Mapping, Part};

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
    use tensim_isa::machine::{Bytes, Device, Dram};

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
