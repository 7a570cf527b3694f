//! What the macros of each region expand to. The preprocessor is asked in the words that the new
//! code will use, so that the two spellings can be compared.

use tensim_diag::Diagnostic;

use crate::front::c::ast::Region;
use crate::front::c::lex::{self, Class};
use crate::front::c::{File, Result};

const PROBE: &str = "#define tensim_quote(...) #__VA_ARGS__\n\
                     #define tensim_probe(...) tensim_answer tensim_quote(__VA_ARGS__)\n";

/// For each region, the strings that spell the expansions of its macros.
pub fn expansions(file: &File) -> Result<Vec<Vec<String>>> {
    let regions: Vec<_> = file.unit.regions.iter().filter(|it| !it.macros.is_empty()).collect();
    let Some(first) = regions.first() else { return Ok(vec![vec![]; file.unit.regions.len()]) };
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
        let help = "let each macro close the parentheses that it opens";
        return Err(error.at(first.span).help(help));
    }
    let mut answers = answers.into_iter();
    let own = |it: &Region| answers.by_ref().take(it.macros.len()).collect();
    Ok(file.unit.regions.iter().map(own).collect())
}
