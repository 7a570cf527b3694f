//! The command of `--compiler`. It is split into words before any path is put in, and no shell
//! sees it, so a path is one word whatever it holds.

use std::ffi::OsString;
use std::path::Path;

/// The kinds of program that a compiler may write. The first is the default.
pub const OUTPUTS: [&str; 3] = ["tasm", "tir", "tbin"];
const DEFINES: &str = "{defines}";
const SHELL_HELP: &str = "for a shell, write: sh -c 'cc \"$1\" > \"$2\"' sh {in} {out}";

#[derive(Clone, Debug)]
pub struct Template {
    /// As it was given.
    pub text: String,
    words: Vec<Vec<Part>>,
    /// The extension that follows `{out}`, if one does.
    pub extension: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Text(String),
    In,
    Out,
    Machine,
    Defines,
}

/// What the placeholders stand for.
pub struct Values<'a> {
    pub input: &'a Path,
    pub output: &'a Path,
    pub machine: &'a Path,
    pub defines: &'a [OsString],
}

impl Template {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut template = Self { text: text.into(), words: vec![], extension: None };
        for word in shlex::split(text).ok_or("a quote is not closed")? {
            if ["|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1"].contains(&word.as_str()) {
                return Err(format!(
                    "no shell runs the command, so `{word}` means nothing; {SHELL_HELP}"
                ));
            }
            let parts = template.parts(&word)?;
            template.words.push(parts);
        }
        for (part, name) in [(Part::In, "{in}"), (Part::Out, "{out}")] {
            if !template.has(&part) {
                return Err(format!("it lacks `{name}`, as in 'mycc {{in}} -o {{out}}'"));
            }
        }
        match template.words[0][..] {
            [Part::Text(_)] => Ok(template),
            _ => Err("it must start with a program's name".into()),
        }
    }

    fn parts(&mut self, word: &str) -> Result<Vec<Part>, String> {
        if word == DEFINES {
            return Ok(vec![Part::Defines]);
        }
        let is_script = word.contains(|c: char| c.is_whitespace() || "<>|&;$`'\"(".contains(c));
        let (mut parts, mut rest) = (vec![], word);
        while let Some((before, (name, after))) =
            rest.split_once('{').and_then(|(before, it)| Some((before, it.split_once('}')?)))
        {
            let part = match name {
                "in" => Part::In,
                "out" => Part::Out,
                "machine" => Part::Machine,
                "defines" => return Err(format!("`{DEFINES}` must be a word of its own")),
                _ if is_script || !name.starts_with(char::is_alphabetic) => {
                    parts.push(Part::Text(format!("{before}{{")));
                    rest = &rest[before.len() + 1..];
                    continue;
                }
                _ => {
                    let known = "`{in}`, `{out}`, `{machine}` and `{defines}`";
                    return Err(format!("`{{{name}}}` is unknown; the placeholders are {known}"));
                }
            };
            if is_script {
                return Err(format!(
                    "a path in place of `{{{name}}}` would be read as code there; {SHELL_HELP}"
                ));
            }
            rest = after;
            let suffix = OUTPUTS.into_iter().find(|it| after.strip_prefix('.') == Some(it));
            if let Some(suffix) = suffix.filter(|_| part == Part::Out) {
                if self.extension.replace(suffix).is_some_and(|other| other != suffix) {
                    return Err("`{out}` has two different extensions".into());
                }
                rest = "";
            }
            parts.extend([Part::Text(before.into()), part]);
        }
        parts.push(Part::Text(rest.into()));
        Ok(parts)
    }

    fn has(&self, part: &Part) -> bool {
        self.words.iter().any(|word| word.contains(part))
    }

    pub fn passes_defines(&self) -> bool {
        self.has(&Part::Defines)
    }

    /// The program's name, and then its arguments.
    pub fn fill(&self, values: &Values) -> Vec<OsString> {
        let mut words = vec![];
        for parts in &self.words {
            let mut word = OsString::new();
            for part in parts {
                match part {
                    Part::Text(text) => word.push(text),
                    Part::In => word.push(values.input),
                    Part::Out => word.push(values.output),
                    Part::Machine => word.push(values.machine),
                    Part::Defines => words.extend_from_slice(values.defines),
                }
            }
            words.extend((parts[..] != [Part::Defines]).then_some(word));
        }
        words
    }
}
