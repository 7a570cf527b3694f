//! SCALE-Sim's `.cfg` files as machines.
//!
//! Each key is used, has no effect in SCALE-Sim either, or is named in a warning. What SCALE-Sim
//! takes to be free (scratchpad ports, narrowing the sums) is made too fast to matter, also after
//! an override has enlarged the array.

mod ini;
#[cfg(test)]
mod tests;

use std::path::Path;

use tensim_diag::{Diagnostic, FileId, Sources, nearest};

use self::ini::{Entry, Ini};
use super::{
    Bandwidth, Bytes, ConvMapping, Dataflow, Device, Dram, Listed, Loaded, Machine, Scratchpad,
};
use crate::Memory;

/// The most rows, columns or lanes that a machine may have.
const MAX_SIDE: u64 = 1 << 20;
const MAX_BANDWIDTH: u64 = 1 << 30;
const UNLIMITED_WIDTH: Bytes = Bytes(1 << 30);
const DRAM_SIZE: Bytes = Bytes(1 << 40);

/// Switches for what is not modelled, and what happens instead.
const SWITCHES: [(&str, &str); 3] = [
    ("IfmapCustomLayout", "the input's custom layout and its bank conflicts are not modelled"),
    ("FilterCustomLayout", "the filter's custom layout and its bank conflicts are not modelled"),
    ("UseRamulatorTrace", "Ramulator traces are not read; `dram.device` selects a real DRAM"),
];

/// Keys that matter only under `USER` or one of the [`SWITCHES`], or to SCALE-Sim's own files.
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

/// Keys that may be left out, but change the machine. A slip in one must not pass as an unknown key.
const DECISIVE: [&str; 5] = [
    "SparsitySupport",
    "InterfaceBandwidth",
    "Bandwidth",
    "IfmapSRAMBankBandwidth",
    "FilterSRAMBankBandwidth",
];

/// Which SCALE-Sim a file was written for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    /// It leaves the unit out of the buffers' keys, takes sizes in pairs, and has no `USER`.
    First,
    Later,
}

impl Machine {
    /// Reads a SCALE-Sim configuration, and returns the machine with its warnings.
    pub fn from_scalesim(sources: &Sources, file: FileId) -> Result<Loaded, Diagnostic> {
        let source = sources.get(file);
        let mut ini = Ini::parse(source, file)?;
        let dialect = if ini.has("IfmapSramSz") { Dialect::First } else { Dialect::Later };
        let mut machine = Self {
            name: Path::new(&source.name).file_stem().unwrap_or_default().to_string_lossy().into(),
            nbin: scratchpad(&mut ini, "Ifmap", dialect)?,
            sb: Some(scratchpad(&mut ini, "Filter", dialect)?),
            nbout: Some(scratchpad(&mut ini, "Ofmap", dialect)?),
            dram: dram(&mut ini, dialect)?,
            ..Self::default()
        };
        let matrix = &mut machine.matrix;
        matrix.rows = size(ini.require("ArrayHeight")?, MAX_SIDE, dialect)?;
        matrix.cols = size(ini.require("ArrayWidth")?, MAX_SIDE, dialect)?;
        let dataflows = [("os", Dataflow::Os), ("ws", Dataflow::Ws), ("is", Dataflow::Is)];
        matrix.dataflow = choice(&ini.require("Dataflow")?, &dataflows, "os, ws or is")?;
        (matrix.overlap, matrix.conv) = (false, ConvMapping::Flat);
        matrix.rate.values_mut().for_each(|rate| *rate = 1.0);
        let mut warnings = Vec::new();
        if switch(&mut ini, "SparsitySupport")?.is_some() {
            matrix.sparsity = Listed::Any;
            warnings.extend(switch(&mut ini, "OptimizedMapping")?.map(|entry| {
                Diagnostic::warning(
                    "random sparsity for each filter is not modelled, so layers keep their own N:M",
                )
                .at(entry.span)
                .help("that mapping halves every layer's sums, as `--sparsity 2:4` does")
            }));
        }
        machine.vector.lanes = machine.matrix.cols;
        (machine.convert.lanes, machine.convert.latency) = (MAX_SIDE, 0);
        machine.check()?;

        warnings.extend(unmodelled(ini)?);
        warnings.sort_by_key(|warning| warning.labels.first().map(|(span, _)| *span));
        Ok((machine, warnings))
    }
}

fn scratchpad(ini: &mut Ini, operand: &str, dialect: Dialect) -> Result<Scratchpad, Diagnostic> {
    let key = format!("{operand}SramSzkB");
    let entry = match (ini.take(&format!("{operand}SramSz")), ini.take(&key)) {
        (Some(first), Some(later)) => return Err(later.repeats(&first)),
        (Some(entry), None) | (None, Some(entry)) => entry,
        (None, None) => ini.require(&key)?,
    };
    Ok(Scratchpad {
        size: Bytes(size(entry, 1 << 40, dialect)? << 10),
        width: UNLIMITED_WIDTH,
        ports: None,
    })
}

/// Under `USER`, each operand has an interface of its own. SCALE-Sim 3 gives `Bandwidth` to the
/// ofmap's, and takes those of the reads from the keys of their banks.
fn dram(ini: &mut Ini, dialect: Dialect) -> Result<Dram, Diagnostic> {
    const MODE: &str = "InterfaceBandwidth";
    let mut dram = Dram::new(Device::Ideal, DRAM_SIZE);
    // Without the mode, nothing says whether a `Bandwidth` is meant.
    let needs_mode = ini.has(MODE) || dialect == Dialect::Later && ini.has("Bandwidth");
    if needs_mode
        && choice(&ini.require(MODE)?, &[("user", true), ("calc", false)], "USER or CALC")?
    {
        let bandwidth = first_of(ini.require("Bandwidth")?, MAX_BANDWIDTH)?;
        let mut own = |key| ini.take(key).map_or(Ok(bandwidth), |it| count(&it, MAX_BANDWIDTH));
        let links = [
            (Memory::NBin, own("IfmapSRAMBankBandwidth")?),
            (Memory::Sb, own("FilterSRAMBankBandwidth")?),
            (Memory::NBout, bandwidth),
        ];
        let rate = |bytes| Bandwidth::BytesPerMillionCycles(bytes * 1_000_000);
        dram.links = links.map(|(memory, bytes)| (memory, rate(bytes))).into();
    }
    Ok(dram)
}

/// The entry of a key that is true.
fn switch<'a>(ini: &mut Ini<'a>, key: &str) -> Result<Option<Entry<'a>>, Diagnostic> {
    let Some(entry) = ini.take(key) else { return Ok(None) };
    Ok(choice(&entry, &[("true", true), ("false", false)], "True or False")?.then_some(entry))
}

/// Warnings for the keys that are left.
fn unmodelled(mut ini: Ini) -> Result<Vec<Diagnostic>, Diagnostic> {
    let mut warnings = Vec::new();
    for (key, message) in SWITCHES {
        warnings.extend(
            switch(&mut ini, key)?.map(|entry| Diagnostic::warning(message).at(entry.span)),
        );
    }
    if let Some(entry) = ini.take("MemoryBanks").filter(|entry| entry.value != "1") {
        warnings.push(Diagnostic::warning("memory banks are not modelled").at(entry.span));
    }
    for key in WITHOUT_EFFECT {
        ini.take(key);
    }
    let switches = SWITCHES.map(|(key, _)| key);
    for Entry { key, span, .. } in ini.rest() {
        if let Some(meant) = nearest(key, DECISIVE.into_iter().chain(switches)) {
            let error = Diagnostic::error(format!("unknown key `{key}`")).at(span);
            return Err(error.help(format!("did you mean `{meant}`?")));
        }
        let warning = Diagnostic::warning(format!("`{key}` is ignored")).at(span);
        warnings.push(warning.suggest(key, WITHOUT_EFFECT));
    }
    Ok(warnings)
}

/// A size, or a least and a greatest of which SCALE-Sim 1 runs the first.
fn size(entry: Entry, max: u64, dialect: Dialect) -> Result<u64, Diagnostic> {
    match entry.value.split(',').collect::<Vec<_>>()[..] {
        [_, thousands]
            if dialect == Dialect::Later && thousands.len() == 3 && !thousands.starts_with(' ') =>
        {
            Err(ambiguous(&entry))
        }
        [_, _] => first_of(entry, max),
        _ => count(&entry, max),
    }
}

/// The first of a list of numbers.
fn first_of(entry: Entry, max: u64) -> Result<u64, Diagnostic> {
    let items: Vec<_> = entry.value.trim_end_matches(',').split(',').map(str::trim).collect();
    if items[1..].iter().any(|item| item.starts_with('0')) {
        return Err(ambiguous(&entry));
    }
    let counts = items.into_iter().map(|value| count(&Entry { value, ..entry }, max));
    Ok(counts.collect::<Result<Vec<_>, _>>()?[0])
}

fn ambiguous(entry: &Entry) -> Diagnostic {
    let Entry { key, value, span } = entry;
    let error =
        Diagnostic::error(format!("`{key}` is `{value}`, which may be one number or a list"));
    error.at(*span).help("write one number, without commas")
}

fn count(entry: &Entry, max: u64) -> Result<u64, Diagnostic> {
    let value = entry.value.parse().ok().filter(|value| (1..=max).contains(value));
    value.ok_or_else(|| entry.refuse(&format!("a whole number from 1 to {max}")))
}

fn choice<T: Copy>(entry: &Entry, choices: &[(&str, T)], expected: &str) -> Result<T, Diagnostic> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(entry.value));
    chosen.map(|&(_, value)| value).ok_or_else(|| entry.refuse(expected))
}
