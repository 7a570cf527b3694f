//! SCALE-Sim's `.cfg` files as machines.
//!
//! Each key is used, has no effect in SCALE-Sim either, or is named in a warning. What SCALE-Sim
//! takes to be free (scratchpad ports, narrowing the sums) is made too fast to matter, also after
//! an override has enlarged the array.

mod ini;
#[cfg(test)]
mod tests;

use std::path::Path;

use tensim_diag::{Diagnostic, FileId, Sources};

use self::ini::{Entry, Ini};
use super::{Bandwidth, Bytes, ConvMapping, Dataflow, Device, Dram, Machine, Scratchpad};

/// The most rows, columns or lanes that a machine may have.
const MAX_SIDE: u64 = 1 << 20;
const UNLIMITED_WIDTH: Bytes = Bytes(1 << 30);
const DRAM_SIZE: Bytes = Bytes(1 << 40);

/// Switches for what is not modelled, and what happens instead.
const SWITCHES: [(&str, &str); 4] = [
    ("SparsitySupport", "sparsity is not modelled, so every layer runs dense"),
    ("IfmapCustomLayout", "the input's custom layout and its bank conflicts are not modelled"),
    ("FilterCustomLayout", "the filter's custom layout and its bank conflicts are not modelled"),
    ("UseRamulatorTrace", "Ramulator traces are not read; `dram.device` selects a real DRAM"),
];

/// Keys that matter only under one of the [`SWITCHES`], or only to SCALE-Sim's own output files.
const WITHOUT_EFFECT: [&str; 19] = [
    "run_name",
    "IfmapOffset",
    "FilterOffset",
    "OfmapOffset",
    "ReadRequestBuffer",
    "WriteRequestBuffer",
    "OnChipMemoryBanks",
    "OnChipMemoryBankPorts",
    "IfmapSRAMBankBandwidth",
    "IfmapSRAMBankNum",
    "IfmapSRAMBankPort",
    "FilterSRAMBankBandwidth",
    "FilterSRAMBankNum",
    "FilterSRAMBankPort",
    "SparseRep",
    "OptimizedMapping",
    "BlockSize",
    "RandomNumberGeneratorSeed",
    "Bandwidth",
];

impl Machine {
    /// Reads a SCALE-Sim configuration, and returns the machine with its warnings.
    pub fn from_scalesim(
        sources: &Sources,
        file: FileId,
    ) -> Result<(Self, Vec<Diagnostic>), Diagnostic> {
        let source = sources.get(file);
        let mut ini = Ini::parse(source, file)?;
        let mut warnings = Vec::new();
        let mut machine = Self {
            name: Path::new(&source.name).file_stem().unwrap_or_default().to_string_lossy().into(),
            nbin: scratchpad(&mut ini, "Ifmap")?,
            sb: scratchpad(&mut ini, "Filter")?,
            nbout: scratchpad(&mut ini, "Ofmap")?,
            dram: dram(&mut ini, &mut warnings)?,
            ..Self::default()
        };
        let matrix = &mut machine.matrix;
        matrix.rows = count(&ini.require("ArrayHeight")?, MAX_SIDE)?;
        matrix.cols = count(&ini.require("ArrayWidth")?, MAX_SIDE)?;
        let dataflows = [("os", Dataflow::Os), ("ws", Dataflow::Ws), ("is", Dataflow::Is)];
        matrix.dataflow = choice(&ini.require("Dataflow")?, &dataflows, "os, ws or is")?;
        (matrix.overlap, matrix.conv) = (false, ConvMapping::Flat);
        matrix.rate.values_mut().for_each(|rate| *rate = 1.0);
        machine.vector.lanes = machine.matrix.cols;
        (machine.convert.lanes, machine.convert.latency) = (MAX_SIDE, 0);
        machine.check()?;

        warnings.extend(unmodelled(ini)?);
        warnings.sort_by_key(|warning| warning.labels.first().map(|(span, _)| *span));
        Ok((machine, warnings))
    }
}

fn scratchpad(ini: &mut Ini, operand: &str) -> Result<Scratchpad, Diagnostic> {
    // The first SCALE-Sim left the unit out of the key.
    let entry = match ini.take(&format!("{operand}SramSz")) {
        Some(entry) => entry,
        None => ini.require(&format!("{operand}SramSzkB"))?,
    };
    Ok(Scratchpad { size: Bytes(count(&entry, 1 << 40)? << 10), width: UNLIMITED_WIDTH })
}

fn dram(ini: &mut Ini, warnings: &mut Vec<Diagnostic>) -> Result<Dram, Diagnostic> {
    let mut dram = Dram::new(Device::Ideal, DRAM_SIZE);
    let Some(mode) = ini.take("InterfaceBandwidth") else { return Ok(dram) };
    if choice(&mode, &[("user", true), ("calc", false)], "USER or CALC")? {
        let entry = ini.require("Bandwidth")?;
        let first = entry.value.split(',').next().unwrap_or_default().trim();
        let bytes = count(&Entry { value: first, ..entry }, 1 << 30)?;
        dram.bandwidth = Some(Bandwidth::BytesPerMillionCycles(bytes * 1_000_000));
        let message = format!(
            "all operands share these {bytes} B/cycle, where SCALE-Sim gives each its own interface"
        );
        warnings.push(Diagnostic::warning(message).at(entry.span));
    }
    Ok(dram)
}

/// Warnings for the keys that are left.
fn unmodelled(mut ini: Ini) -> Result<Vec<Diagnostic>, Diagnostic> {
    let mut warnings = Vec::new();
    for (key, message) in SWITCHES {
        if let Some(entry) = ini.take(key)
            && choice(&entry, &[("true", true), ("false", false)], "True or False")?
        {
            warnings.push(Diagnostic::warning(message).at(entry.span));
        }
    }
    if let Some(entry) = ini.take("MemoryBanks").filter(|entry| entry.value != "1") {
        warnings.push(Diagnostic::warning("memory banks are not modelled").at(entry.span));
    }
    for key in WITHOUT_EFFECT {
        ini.take(key);
    }
    let switches = SWITCHES.map(|(key, _)| key);
    let known = || switches.into_iter().chain(WITHOUT_EFFECT).chain(["InterfaceBandwidth"]);
    warnings.extend(ini.rest().map(|Entry { key, span, .. }| {
        Diagnostic::warning(format!("`{key}` is ignored")).at(span).suggest(key, known())
    }));
    Ok(warnings)
}

fn count(entry: &Entry, max: u64) -> Result<u64, Diagnostic> {
    let value = entry.value.parse().ok().filter(|value| (1..=max).contains(value));
    value.ok_or_else(|| entry.refuse(&format!("a whole number from 1 to {max}")))
}

fn choice<T: Copy>(entry: &Entry, choices: &[(&str, T)], expected: &str) -> Result<T, Diagnostic> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(entry.value));
    chosen.map(|&(_, value)| value).ok_or_else(|| entry.refuse(expected))
}
