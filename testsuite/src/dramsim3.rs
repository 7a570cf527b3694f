//! Replays the address streams that DRAMsim3 timed, through the simulator's own DRAM controller.
//!
//! A case is one CSV row. `docs/accuracy.md` says how its columns define a stream.

use std::error::Error;
use std::ops::Range;

use serde::Deserialize;
use tensim_diag::Sources;
use tensim_isa::machine::{Bytes, Device, Dram, DramModel, Machine};
use tensim_sim::simulate;
use tensim_sim::timing::dram::Controller;

/// Far above any case, and low enough that a mistyped one is refused at once.
const MOST_BURSTS: u64 = 1 << 28;

/// The input columns of one row.
#[derive(Debug, Deserialize)]
pub struct Case {
    device: String,
    kind: Kind,
    /// `R` or `W` for each stream.
    ops: String,
    bases: String,
    row_bytes: u64,
    pitch_bytes: u64,
    rows: u64,
    chunk_bytes: u64,
    seed: u64,
    span_bytes: u64,
    max_outstanding: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Strided,
    Random,
}

impl Case {
    /// The device cycle at which the last data ends.
    pub fn predict(&self, model: DramModel) -> Result<u64, Box<dyn Error>> {
        let mut dram = self.dram()?;
        dram.model = model;
        let mut controller = Controller::new(&dram, 0).ok_or("not a real device")?;
        controller.begin(0);
        self.replay(|bursts, write| controller.request(bursts, write))?;
        Ok(controller.finish())
    }

    /// The same for a case of several streams, from a whole run in which each core moves one of them.
    /// `None` for the other cases.
    pub fn predict_on_cores(&self, model: DramModel) -> Result<Option<u64>, Box<dyn Error>> {
        let mut machine = Machine::default()
            .with(&["nbin={size: 1 GiB, width: 1 GiB}"])
            .map_err(|it| it.message)?;
        machine.dram = self.dram()?;
        let part = machine.dram.part().ok_or("not a real device")?;
        let streams = self.streams(part.burst_bytes)?;
        if streams.len() < 2 || self.kind == Kind::Random {
            return Ok(None);
        }
        (machine.cores, machine.clock) = (streams.len() as u64, part.clock());
        (machine.dram.model, machine.dram.slice) = (model, Some(Bytes(self.chunk_bytes.max(1))));
        machine.check().map_err(|it| it.message)?;

        let Self { rows, row_bytes, pitch_bytes, .. } = self;
        let mut text = format!("core.id r1\ntensor.i8 t0, nbin[0], ({rows}, {row_bytes})\n");
        for (core, (base, write)) in streams.into_iter().enumerate() {
            let transfer = if write { "storev.dram.nbin t1, t0" } else { "loadv.nbin.dram t0, t1" };
            text += &format!(
                "bne.i64 r1, {core}, after{core}
                 tensor.i8 t1, dram[{base}], ({rows}, {row_bytes}), ({pitch_bytes}, 1)
                 {transfer}
                 after{core}:\n"
            );
        }
        let mut sources = Sources::default();
        let file = sources.add("streams.tasm", &text);
        let assembly =
            tensim_asm::assemble(&mut sources, file, &[]).map_err(|it| it[0].message.clone())?;
        Ok(Some(simulate(&assembly.program, &machine, None, Default::default())?.report.cycles))
    }

    /// Calls `request` with each run of bursts, and whether it is written, in the order offered.
    pub fn replay(&self, mut request: impl FnMut(Range<u64>, bool)) -> Result<(), Box<dyn Error>> {
        let burst = self.dram()?.part().ok_or("not a real device")?.burst_bytes;
        let streams = self.streams(burst)?.into_iter();
        let mut streams: Vec<_> =
            streams.map(|(base, write)| (self.rows(base, burst), 0..0, write)).collect();
        let chunk = Some(self.chunk_bytes / burst).filter(|_| self.chunk_bytes > 0);
        while !streams.is_empty() {
            streams.retain_mut(|(rows, row, write)| {
                let mut turn = chunk.map_or(u64::MAX, |bursts| bursts.max(1));
                while turn > 0 {
                    if row.start == row.end {
                        let Some(next) = rows.next() else { return false };
                        *row = next;
                    }
                    let count = turn.min(row.end - row.start);
                    request(row.start..row.start + count, *write);
                    row.start += count;
                    turn -= count;
                }
                true
            });
        }
        Ok(())
    }

    fn dram(&self) -> Result<Dram, Box<dyn Error>> {
        let (device, channels, mapping) = match self.device.as_str() {
            "ddr4_3200" => (Device::Ddr4, 1, "row-channel-rank-bank-group-column"),
            "ddr4_3200_bglow" => (Device::Ddr4, 1, "row-channel-rank-bank-column-group"),
            "lpddr4_2400" => (Device::Lpddr4, 1, "row-channel-rank-bank-group-column"),
            "hbm2" => (Device::Hbm2, 8, "row-rank-group-bank-channel-column"),
            other => return Err(format!("unknown device `{other}`").into()),
        };
        let mut dram = Dram::new(device, Bytes(1 << 60));
        dram.channels = channels;
        dram.mapping = mapping.to_owned().try_into()?;
        dram.outstanding = Some(self.max_outstanding).filter(|&most| most > 0);
        dram.check()?;
        Ok(dram)
    }

    /// Each stream's base, and whether it writes.
    fn streams(&self, burst: u64) -> Result<Vec<(u64, bool)>, Box<dyn Error>> {
        let bases = self.bases.split(';').map(|base| base.trim().parse::<u64>());
        let bases: Vec<_> =
            bases.collect::<Result<_, _>>().map_err(|error| format!("`bases`: {error}"))?;
        if bases.len() != self.ops.len() || self.ops.contains(|op| op != 'R' && op != 'W') {
            return Err("`ops` must have an R or a W for each of the `bases`".into());
        }
        if self.row_bytes == 0 || self.kind == Kind::Random && self.span_bytes < 64 {
            return Err("`row_bytes` must be positive, and a random `span_bytes` 64 or more".into());
        }
        let bursts = self.rows.saturating_mul(self.row_bytes / burst + 1);
        let reach = self.rows.saturating_mul(self.pitch_bytes).max(self.span_bytes);
        if bursts > MOST_BURSTS || bases.iter().any(|&base| base.max(reach) > 1 << 60) {
            return Err("a stream may have 2^28 bursts, at addresses up to 2^60".into());
        }
        Ok(bases.into_iter().zip(self.ops.chars().map(|op| op == 'W')).collect())
    }

    /// The bursts of each row of one stream.
    fn rows(&self, base: u64, burst: u64) -> impl Iterator<Item = Range<u64>> {
        let mut state = self.seed;
        (0..self.rows).map(move |row| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let start = match self.kind {
                Kind::Strided => base + row * self.pitch_bytes,
                Kind::Random => base + (state >> 33) % (self.span_bytes / 64) * 64,
            };
            start / burst..(start + self.row_bytes).div_ceil(burst)
        })
    }
}
