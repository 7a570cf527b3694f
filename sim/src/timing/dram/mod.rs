//! A real DRAM device behind its controller, in the device's own cycles.
//!
//! Requests are offered in order, so one that finds its queue full holds up those behind it. Pages
//! stay open, row hits go first, and writes wait in a buffer to be drained in batches.

mod address;
mod detailed;
mod fast;
mod rules;

use std::ops::Range;

use tensim_isa::machine::{Dram, DramModel};

use address::AddressMap;
use detailed::Detailed;
use fast::Fast;
use rules::Rules;

/// Serves batches of requests, one batch after another.
pub struct Controller(Model);

enum Model {
    Fast(Fast),
    Detailed(Detailed),
}

impl Controller {
    /// An idle device with every bank closed, or `None` for the ideal device. A request stays
    /// outstanding for `latency` cycles after the device has answered it.
    pub fn new(dram: &Dram, latency: u64) -> Option<Self> {
        let part = dram.part()?;
        let map = AddressMap::new(&part, dram.channels, dram.mapping);
        let rules = Rules { part, latency, outstanding: dram.outstanding };
        Some(Self(match dram.model {
            DramModel::Detailed => Model::Detailed(Detailed::new(rules, map)),
            _ => Model::Fast(Fast::new(rules, map)),
        }))
    }

    /// Starts a batch, or goes on with one, at `time` or once the last request has been accepted.
    pub fn begin(&mut self, time: u64) {
        match &mut self.0 {
            Model::Fast(model) => model.begin(time),
            Model::Detailed(model) => model.begin(time),
        }
    }

    /// Offers consecutive bursts, numbered from address 0.
    pub fn request(&mut self, bursts: Range<u64>, write: bool) {
        match &mut self.0 {
            Model::Fast(model) => model.request(bursts, write),
            Model::Detailed(model) => bursts.for_each(|burst| model.request(burst, write)),
        }
    }

    /// Offers runs one after another. The fast model takes those in the same rows together.
    pub fn request_bundled(&mut self, runs: impl Iterator<Item = Range<u64>>, write: bool) {
        match &mut self.0 {
            Model::Fast(model) => model.request_bundled(runs, write),
            Model::Detailed(model) => runs.flatten().for_each(|burst| model.request(burst, write)),
        }
    }

    /// When it took the last request.
    pub fn accepted(&self) -> u64 {
        match &self.0 {
            Model::Fast(model) => model.now,
            Model::Detailed(model) => model.now,
        }
    }

    /// Ends the batch, and drains the writes that are still buffered. Returns when the last data has
    /// crossed the bus.
    pub fn finish(&mut self) -> u64 {
        match &mut self.0 {
            Model::Fast(model) => model.finish(),
            Model::Detailed(model) => model.finish(),
        }
    }
}
