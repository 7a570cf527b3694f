//! The listing: every line of source beside the words that it became.

use tensim_diag::Sources;
use tensim_isa::Program;

use crate::Assembly;
use crate::disassemble::{buffer_declaration, declaration};
use crate::syntax::text;

/// How many characters of a line are shown. Data lines may have thousands.
const MAX_WIDTH: usize = 120;

/// Lists each line with its number, its instruction's index and words, and then the tensors with
/// their addresses. Under a macro call or a `.rept` come its instructions, each behind a `+` for every level.
pub fn listing(assembly: &Assembly, sources: &Sources) -> String {
    let mut rows = vec![row("line", "index", "words", "source")];
    let (mut code, mut file) = (assembly.program.code.iter().enumerate(), None);
    for line in assembly.lines.iter().filter(|line| line.depth == 0 || line.is_instruction) {
        let instr = line.is_instruction.then(|| code.next()).flatten();
        let source = sources.get(line.span.file);
        if line.depth == 0 && file.replace(line.span.file) != Some(line.span.file) {
            rows.push(format!("{}:", source.name));
        }
        let (number, shown) = match instr.filter(|_| line.depth > 0) {
            Some((_, instr)) => (String::new(), format!("{:<7} {instr}", "+".repeat(line.depth))),
            None => (source.line_at(line.span.start).to_string(), clip(text(sources, line.span))),
        };
        let index = instr.map(|(index, _)| index.to_string()).unwrap_or_default();
        let words = instr.into_iter().flat_map(|(_, instr)| instr.encode());
        let mut words = words.map(|word| format!("{word:016x}"));
        rows.push(row(&number, &index, &words.next().unwrap_or_default(), &shown));
        rows.extend(words.map(|word| row("", "", &word, "")));
    }
    let Program { symbols, buffers, .. } = &assembly.program;
    if !symbols.is_empty() || !buffers.is_empty() {
        rows.push(String::new());
        rows.extend(symbols.iter().map(|symbol| declaration(symbol, &symbol.name)));
        rows.extend(buffers.iter().map(|buffer| buffer_declaration(buffer, &buffer.name)));
    }
    rows.join("\n") + "\n"
}

fn row(line: &str, index: &str, words: &str, source: &str) -> String {
    format!("{line:>5} {index:>6}  {words:<16}  {source}").trim_end().to_owned()
}

fn clip(line: &str) -> String {
    match line.char_indices().nth(MAX_WIDTH) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line.to_owned(),
    }
}
