//! Puts the generated regions into the file, and leaves every other byte as it was.

use tensim_diag::Diagnostic;

use super::{Rewrite, Translation};

impl Translation {
    /// The file with its regions rewritten. `text` is what its `bytes` were decoded as.
    pub fn splice(&self, bytes: &[u8], text: &str) -> Result<Vec<u8>, Diagnostic> {
        // The file's bytes are kept, unless a C compiler could not read them or counts lines apart.
        let breaks = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte == b'\n').count();
        let is_kept = !bytes.contains(&0) && breaks(bytes) == breaks(text.as_bytes());
        splice(if is_kept { bytes } else { text.as_bytes() }, &self.rewrites)
    }
}

fn splice(original: &[u8], rewrites: &[Rewrite]) -> Result<Vec<u8>, Diagnostic> {
    let lines: Vec<_> = original.split_inclusive(|&byte| byte == b'\n').collect();
    let (mut spliced, mut copied) = (vec![], 0);
    for Rewrite { lines: region, span, opening, closing } in rewrites {
        let [first, last] = [region.start(), region.end()].map(|&it| (it as usize).wrapping_sub(1));
        let is_pragma = |at: usize, word: &str| {
            let line = lines.get(at).map(|line| String::from_utf8_lossy(line)).unwrap_or_default();
            let rest = line.trim_start().strip_prefix('#').map(str::trim_start);
            rest.and_then(|it| it.strip_prefix("pragma"))
                .is_some_and(|it| it.trim().starts_with(word))
        };
        let is_plain = is_pragma(first, "scop") && is_pragma(last, "endscop");
        if !(is_plain && (copied..last).contains(&first)) {
            let message = "cannot find the region's pragmas in the file";
            let help = "write each as `#pragma` on a line of its own";
            return Err(Diagnostic::error(message).at(*span).help(help));
        }
        spliced.extend(lines[copied..first].concat());
        let line_end = if lines[first].ends_with(b"\r\n") { "\r\n" } else { "\n" };
        spliced.extend(opening.replace('\n', line_end).bytes());
        spliced.extend(lines[first + 1..last].concat());
        spliced.extend(closing.replace('\n', line_end).bytes());
        copied = last + 1;
    }
    spliced.extend(lines[copied..].concat());
    Ok(spliced)
}
