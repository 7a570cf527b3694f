//! `tensim generate`.

use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use tensim_flags::{CompileFlags, MachineFlags};
use tensim_library::generate::{GenerateOptions, Prompt, Stage, generate_observed};
use tensim_library::{Error, Inputs, Result, RunOptions};
use tensim_output::{Contents, Destination};

use super::console::{self, Progress};
use super::{keep_apart, optional};

pub const EXAMPLES: &str = "\
Examples:
  tensim generate SmolLM2-135M --prompt 504,3575,282 --new-tokens 24 -D dtype=f32 --json out.json
  tensim generate Llama-3-8B/config.json --prompt-length 2048 --new-tokens 256 --batch 8 --timing-only";

#[derive(Args, Debug)]
#[command(group(ArgGroup::new("start").required(true)))]
pub struct Generate {
    /// A Hugging Face model's folder, or its config.json
    model: PathBuf,
    /// The prompt's token ids; repeat the flag for each sequence of a batch
    #[arg(long, value_name = "ID,...", group = "start", value_parser = token_ids)]
    prompt: Vec<TokenIds>,
    /// Start from so many random tokens
    #[arg(long, value_name = "N", group = "start")]
    prompt_length: Option<u64>,
    /// How many tokens each sequence gains
    #[arg(long, value_name = "N", default_value_t = 32)]
    new_tokens: u64,
    /// How many sequences are decoded together [default: one for each prompt]
    #[arg(long, value_name = "N")]
    batch: Option<u64>,
    /// Read no weights, and compute no tokens
    #[arg(long)]
    timing_only: bool,
    /// Time every decode step, and not a few with the rest interpolated
    #[arg(long)]
    every_step: bool,
    /// Fault after this many instructions in one step
    #[arg(long, value_name = "N", default_value_t = RunOptions::default().max_instructions)]
    max_instructions: u64,
    /// Write the tokens, the figures and both steps' reports for scripts
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Print the whole reports of the prefill and of the middle decode step too
    #[arg(long)]
    reports: bool,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    compile: CompileFlags,
}

type TokenIds = Vec<u32>;

/// Also takes a list as Python prints it.
fn token_ids(text: &str) -> std::result::Result<TokenIds, String> {
    let items = text.trim().trim_start_matches('[').trim_end_matches(']').split([',', ' ']);
    let read = |item: &str| {
        item.parse().map_err(|_| {
            format!("`{item}` is no token id; the model's tokenizer makes them of text")
        })
    };
    items.filter(|item| !item.is_empty()).map(read).collect()
}

impl Generate {
    pub fn execute(self) -> Result<()> {
        let json = optional(Contents::Generation, &self.json)?;
        let (machine, files) = (self.machine.load(Path::new(""))?, Vec::from_iter(&json));
        keep_apart(&files, self.compile.files().chain(machine.files()).chain([&*self.model]))?;
        console::show(machine.warnings());
        if self.compile.schedule.is_some() {
            return Err(Error::input("a schedule pins one program, and `generate` compiles two"));
        }
        let prompt = self.prompt_length.map_or(Prompt::Tokens(self.prompt), Prompt::Length);
        let mut options = GenerateOptions::new(prompt, self.new_tokens);
        (options.batch, options.max_instructions) = (self.batch, self.max_instructions);
        (options.timing_only, options.every_step) = (self.timing_only, self.every_step);
        options.import = self.compile.import.options(Path::new(""), &Inputs::new());
        options.compile = self.compile.options(Path::new(""))?;

        let (bar, mut done, mut shown) = (Progress::new(), 0, 0);
        let generation = generate_observed(&self.model, &machine, &options, &mut |stage| {
            let message = match stage {
                Stage::Read(source) => {
                    shown = source.warnings().len();
                    console::show(source.warnings());
                    return keep_apart(&files, source.files());
                }
                Stage::Compiling => "compiling".into(),
                Stage::Prefill => "the prompt".into(),
                Stage::Decode(steps) => {
                    done = steps + 1;
                    format!("token {} of {}", done + 1, self.new_tokens)
                }
            };
            bar.update(Some((done, self.new_tokens)), || message);
            Ok(())
        })?;
        drop(bar);

        console::show(&generation.warnings[shown..]);
        json.iter().try_for_each(|json| json.write(generation.to_json()))?;
        let mut text = generation.to_string();
        if self.reports {
            text += &format!("\nThe prefill\n\n{}", generation.prefill);
            if let Some((report, past)) = generation.decode.as_ref().zip(generation.decode_past) {
                text += &format!("\nThe decode step at past = {past}\n\n{report}");
            }
        }
        Destination::for_people(files).write(text)
    }
}
