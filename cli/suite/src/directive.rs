//! The flags of one run, which a `TEST:` comment gives.

use clap::Parser;
use clap::builder::Resettable;
use tensim_flags::{CompileFlags, ExpectFlags, MachineFlags, RunFlags, non_negative, one_of};
use tensim_library::program::Text;

use crate::filecheck::{self, DEFAULT_PREFIX};
use crate::marker::MARKER;

#[derive(Parser, Clone, Debug)]
#[command(name = MARKER, no_binary_name = true, disable_help_flag = true)]
pub struct Directive {
    /// The flags as they were written.
    #[arg(skip)]
    pub text: String,
    /// Those, after any that the suite adds.
    #[arg(skip)]
    words: Vec<String>,
    #[command(flatten)]
    pub machine: MachineFlags,
    #[command(flatten)]
    pub compile: CompileFlags,
    #[command(flatten)]
    pub run: RunFlags,
    #[command(flatten)]
    pub expect: ExpectFlags,
    #[arg(long, value_parser = percent)]
    pub max_slowdown: Option<f64>,
    #[arg(long, value_delimiter = ',', conflicts_with = "error")]
    #[arg(value_parser = one_of(SNAPSHOTS.map(|named| (named.0, named))))]
    pub snapshot: Vec<(&'static str, Snapshot)>,
    #[arg(long, value_name = "TEXT", conflicts_with = "error")]
    #[arg(value_parser = one_of(SNAPSHOTS.map(|named| (named.0, named))))]
    pub filecheck: Option<(&'static str, Snapshot)>,
    #[arg(long, alias = "check-prefixes", value_name = "PREFIX", value_delimiter = ',')]
    #[arg(requires = "filecheck", default_value = DEFAULT_PREFIX, value_parser = filecheck::prefix)]
    pub check_prefix: Vec<String>,
    #[arg(long, conflicts_with = "reference")]
    pub error: Option<String>,
    #[arg(long, value_name = "REASON")]
    xfail: Option<String>,
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "xfail")]
    xfail_on: Vec<String>,
    #[arg(long, exclusive = true)]
    pub skip: bool,
}

/// The flags that say only how a run is judged, so that it stays the same run if they change.
const JUDGING: [&str; 3] = ["--max-slowdown", "--xfail", "--xfail-on"];
/// The others that `tensim run` lacks. Each flag of these lists takes a value.
const TEST_ONLY: [&str; 5] =
    ["--snapshot", "--error", "--filecheck", "--check-prefix", "--check-prefixes"];
const TOLERANCES: [&str; 2] = ["--atol", "--rtol"];

/// A text of a run, for a golden to hold or for `CHECK:` lines to match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Snapshot {
    Program(Text),
    Report,
    Profile,
}

const SNAPSHOTS: [(&str, Snapshot); 9] = [
    ("array", Snapshot::Program(Text::Array)),
    ("asdg", Snapshot::Program(Text::Asdg)),
    ("schedule", Snapshot::Program(Text::Schedule)),
    ("tensor", Snapshot::Program(Text::Tensor)),
    ("asm", Snapshot::Program(Text::Asm)),
    ("explain", Snapshot::Program(Text::Explain)),
    ("listing", Snapshot::Program(Text::Listing)),
    ("report", Snapshot::Report),
    ("profile", Snapshot::Profile),
];

/// The sign is required, since 0.05 might mean either 5% or 0.05%.
pub fn percent(text: &str) -> Result<f64, &'static str> {
    let number = if text == "0" { Some(text) } else { text.strip_suffix('%') };
    non_negative(number.ok_or("expected a percentage, as in 2%")?)
}

fn without(words: Vec<String>, flags: &[&str]) -> Vec<String> {
    let (mut words, mut kept) = (words.into_iter(), Vec::new());
    while let Some(word) = words.next() {
        match word.split_once('=') {
            Some((flag, _)) if flags.contains(&flag) => {}
            None if flags.contains(&word.as_str()) => drop(words.next()),
            _ => kept.push(word),
        }
    }
    kept
}

/// The words of a `TEST:` comment that tell its run from others.
pub fn identity(text: &str) -> Vec<String> {
    without(shlex::split(text).unwrap_or_default(), &JUDGING)
}

impl Directive {
    /// `before` are flags of the suite, which the directive's own follow.
    pub fn parse(before: Vec<String>, text: &str) -> Result<Self, String> {
        let words = [before, shlex::split(text).ok_or("a quote is not closed")?].concat();
        // Under `--compiler` the case is the oracle, so a tolerance needs no other.
        let alone = |command: clap::Command, flag: &str| {
            command.mut_arg(&flag[2..], |arg| arg.requires(Resettable::Reset))
        };
        let command = TOLERANCES.into_iter().fold(<Self as clap::CommandFactory>::command(), alone);
        let parsed = command.try_get_matches_from(&words);
        let parsed = parsed.and_then(|it| <Self as clap::FromArgMatches>::from_arg_matches(&it));
        let directive = parsed.map_err(|error| {
            let rendered = error.to_string();
            let cause = rendered.trim_start_matches("error: ").split("\n\n").next();
            cause.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
        })?;
        Ok(Self { text: text.to_owned(), words, ..directive })
    }

    /// The flags that make `tensim run` do the same.
    pub fn run_flags(&self) -> Vec<String> {
        let idle = if self.expect.file().is_none() { &TOLERANCES[..] } else { &[] };
        without(self.words.clone(), &[&JUDGING[..], &TEST_ONLY, idle].concat())
    }

    /// Why the run should fail, if it should where `traits` hold.
    pub fn expected_failure(&self, traits: &[&str]) -> Option<&str> {
        let holds = self.xfail_on.iter().any(|name| traits.contains(&name.as_str()));
        self.xfail.as_deref().filter(|_| holds || self.xfail_on.is_empty())
    }

    /// The flag, if any, that makes this a test of tensim's compiler, and of no other.
    pub fn ties_to_our_compiler(&self) -> Option<&'static str> {
        let CompileFlags { formats, plan, schedule, .. } = &self.compile;
        let flags = [
            ("--error", self.error.is_some()),
            ("--precision", formats.get().precision.is_some()),
            ("--weights", formats.get().weights.is_some()),
            ("--sparsity", formats.get().sparsity.is_some()),
            ("--arithmetic", formats.get().arithmetic.is_some()),
            ("--plan", plan.is_some()),
            ("--schedule", schedule.is_some()),
        ];
        flags.into_iter().find(|(_, is_given)| *is_given).map(|(flag, _)| flag)
    }
}
