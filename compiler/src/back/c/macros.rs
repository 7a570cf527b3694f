//! What the macros of each region expand to. The preprocessor is asked in the words that the new
//! code will use, so that the two spellings can be compared.

use std::collections::BTreeMap;

use tensim_diag::Diagnostic;

use crate::front::c::ast::Region;
use crate::front::c::lex::{self, Class};
use crate::front::c::{File, Result};

/// A use of a macro, and the string that spells its expansion.
pub type Expansion<'a> = (&'a str, &'a str);

/// By the first line of each region, and in the order of its macros.
#[derive(Default)]
pub struct Expansions(BTreeMap<u32, Vec<String>>);

const PROBE: &str = "#define tensim_quote(...) #__VA_ARGS__\n\
                     #define tensim_probe(...) tensim_answer tensim_quote(__VA_ARGS__)\n";

pub fn expansions(file: &File) -> Result<Expansions> {
    let regions: Vec<_> = file.unit.regions.iter().filter(|it| !it.macros.is_empty()).collect();
    let Some(first) = regions.first() else { return Ok(Expansions::default()) };
    let probes = |region: &&Region| {
        let probes: String =
            region.macros.iter().map(|it| format!("tensim_probe({it})\n")).collect();
        (*region.lines.start(), format!("{PROBE}{probes}"))
    };
    let probes: Vec<_> = regions.iter().map(probes).collect();
    let text = file.preprocessor.run(&file.macros, &probes)?.text;
    let tokens = lex::lex(&text).tokens;
    let answers = tokens
        .windows(2)
        .filter(|it| it[0].text == "tensim_answer" && it[1].class == Class::Quoted);
    let answers: Vec<_> = answers.map(|it| it[1].text.to_owned()).collect();
    if answers.len() != regions.iter().map(|region| region.macros.len()).sum::<usize>() {
        let error = Diagnostic::error("cannot expand a region's macros each by itself");
        return Err(error
            .at(first.span)
            .help("let each macro close the parentheses that it opens"));
    }
    let mut answers = answers.into_iter();
    let own = |it: &Region| (*it.lines.start(), answers.by_ref().take(it.macros.len()).collect());
    Ok(Expansions(regions.into_iter().map(own).collect()))
}

impl Expansions {
    pub fn of<'a>(&'a self, region: &'a Region) -> Vec<Expansion<'a>> {
        let spellings = self.0.get(region.lines.start()).into_iter().flatten();
        region.macros.iter().zip(spellings).map(|(text, it)| (text.as_str(), it.as_str())).collect()
    }
}
