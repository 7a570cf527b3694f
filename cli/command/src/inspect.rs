//! The flags of `tensim run` that look inside a running program.

use std::ops::Range;
use std::path::PathBuf;

use clap::Args;
use tensim_isa::Program;
use tensim_library::{Error, Result};
use tensim_output::TensorWriter;
use tensim_sim::exec::{Element, Probe, Trip};

#[derive(Args, Debug)]
#[command(next_help_heading = "Looking inside")]
pub struct InspectFlags {
    /// Print a descriptor, register or buffer after a line, such as 't4@47'; on a later trip 't4@47#3', '#last' or '#all'
    #[arg(long, value_name = "WHAT@LINE[#TRIP]", conflicts_with = "timing_only")]
    print: Vec<Probe>,
    /// Write the same to a .npy, .npz or .safetensors file
    #[arg(long, value_name = "WHAT@LINE[#TRIP]=FILE", value_parser = saved, conflicts_with = "timing_only")]
    save: Vec<(Probe, PathBuf)>,
    /// Print each instruction that writes an element, a buffer or an address: 'y[17,33]', 'acc', 'nbin[0x40]'
    #[arg(long, value_name = "WHAT", conflicts_with = "timing_only")]
    pub watch: Vec<Element>,
    /// Print each instruction as it executes, after its count and its index
    #[arg(long)]
    log: bool,
    /// Log only these counts; either end may be left out
    #[arg(long, value_name = "FROM..TO", value_parser = window)]
    pub log_window: Option<Range<u64>>,
    /// Log only instructions with one of these mnemonics, registers, units, layers or lines, such as 'gemm,t4,40..50'
    #[arg(long, value_name = "TERM,...", value_delimiter = ',')]
    log_filter: Vec<String>,
    /// Log the first elements of each tensor too
    #[arg(long, conflicts_with = "timing_only")]
    pub log_values: bool,
}

pub fn window(text: &str) -> Result<Range<u64>, &'static str> {
    let end = |text: &str, open| if text.is_empty() { Some(open) } else { text.parse().ok() };
    let ends = text.split_once("..").and_then(|(from, to)| Some(end(from, 0)?..end(to, u64::MAX)?));
    ends.filter(|window| !window.is_empty()).ok_or("expected rising numbers, as in 1000..2000")
}

/// Names and paths may hold `=` too, so the probe is the shortest one that can be read.
fn saved(text: &str) -> Result<(Probe, PathBuf), String> {
    let split = |(at, _)| text[..at].parse().map(|probe| (probe, text[at + 1..].into()));
    let first = text.match_indices('=').map(split).reduce(|first, later| first.or(later));
    match first.ok_or("expected WHAT@LINE=FILE, as in `t4@47=s.npy`")?? {
        (Probe { trip: Trip::All, .. }, _) => Err("a file holds one trip, not `all`".into()),
        saved => Ok(saved),
    }
}

impl InspectFlags {
    pub fn logs(&self) -> bool {
        self.log || self.log_values || self.log_window.is_some() || !self.log_filter.is_empty()
    }

    pub fn needs_values(&self) -> bool {
        self.log_values || !(self.watch.is_empty() && self.print.is_empty() && self.save.is_empty())
    }

    /// Those to save, then those to print.
    pub fn probes(&self) -> Vec<Probe> {
        self.save.iter().map(|it| &it.0).chain(&self.print).cloned().collect()
    }

    /// One for each of the first [probes](Self::probes).
    pub fn writers(&self) -> Result<Vec<TensorWriter>> {
        let writer = |(probe, path): &(Probe, PathBuf)| {
            let writer = TensorWriter::new(path)?;
            writer.check([&*probe.what].into_iter()).map(|()| writer)
        };
        self.save.iter().map(writer).collect()
    }

    /// Whether the filter lets each instruction through. Empty without a filter.
    pub fn chosen(&self, program: &Program) -> Result<Vec<bool>> {
        let mut chosen =
            vec![false; if self.log_filter.is_empty() { 0 } else { program.code.len() }];
        for term in &self.log_filter {
            let (term, all) = (term.trim(), || 0..program.code.len());
            let layer = |pc: usize| &program.layers[program.origins[pc].layer as usize].name;
            // A layer is named after its file, which may well be named after an instruction.
            let mut matching: Vec<_> = all().filter(|&pc| matches(term, program, pc)).collect();
            if matching.is_empty() {
                matching.extend(all().filter(|&pc| layer(pc) == term));
            }
            matching.iter().for_each(|&pc| chosen[pc] = true);
            if matching.is_empty() {
                let help = "a term is a mnemonic, a register, a unit, a layer, a line or lines such as 40..50";
                return Err(Error::advising(format!("no instruction matches `{term}`"), help));
            }
        }
        Ok(chosen)
    }
}

fn matches(term: &str, program: &Program, pc: usize) -> bool {
    let (instr, origin) = (&program.code[pc], program.origins[pc]);
    let text = instr.to_string();
    let (mnemonic, operands) = text.split_once(' ').unwrap_or((&text, ""));
    let is_mnemonic = format!("{mnemonic}.").starts_with(&format!("{term}."));
    let is_operand = || operands.split(|c: char| !c.is_alphanumeric()).any(|word| word == term);
    let unit = instr.row().unit.map_or("scalar", |unit| unit.name());
    match (term.parse::<u32>(), window(term)) {
        (Ok(line), _) => line == origin.line,
        (_, Ok(lines)) => lines.contains(&origin.line.into()),
        _ => is_mnemonic || unit == term || !term.is_empty() && is_operand(),
    }
}
