//! Sizes, as people and spreadsheets spell them.

use tensim_diag::Diagnostic;

use super::table::Cell;

/// What only ever separates thousands.
const SPACERS: [char; 7] = [' ', '\u{a0}', '\u{2009}', '\u{202f}', '\'', '’', '_'];

/// Why a cell is not a size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    NotWhole,
    /// Its mark may be a decimal one, or may separate thousands.
    Ambiguous,
    Rounded,
}

/// The size in a cell of a file that has this delimiter.
pub fn size(cell: &Cell, what: &str, delimiter: u8) -> Result<u32, Diagnostic> {
    let in_range = |whole| u32::try_from(whole).ok().filter(|&size| size > 0);
    let (text, most) = (&cell.text, u32::MAX);
    let size = whole(text, delimiter).and_then(|whole| in_range(whole).ok_or(Fault::NotWhole));
    size.map_err(|fault| {
        let problem = match fault {
            Fault::NotWhole => format!("must be a whole number from 1 to {most}, not `{text}`"),
            Fault::Ambiguous => format!("is ambiguous: `{text}` may have decimals or thousands"),
            Fault::Rounded => format!("may have been rounded: `{text}` lacks its last digits"),
        };
        let error = Diagnostic::error(format!("the {what} {problem}")).at(cell.span);
        match fault {
            Fault::NotWhole => error,
            _ => error.help("write it in plain digits, as in `1024`"),
        }
    })
}

/// Whether a text is a number in any spelling, or several, as in `3x3` and `(1, 1)`.
pub fn is_numeric(text: &str) -> bool {
    let is_mark = |c: char| "+-.,eEx×*%()[]".contains(c) || SPACERS.contains(&c);
    text.contains(char::is_numeric) && text.chars().all(|c| c.is_numeric() || is_mark(c))
}

fn whole(text: &str, delimiter: u8) -> Result<u64, Fault> {
    let text = text.strip_prefix('+').unwrap_or(text);
    if let Some((mantissa, exponent)) = text.split_once(['e', 'E']) {
        return scientific(mantissa, exponent);
    }
    let [with_point, with_comma] = [['.', ','], [',', '.']].map(|marks| reading(text, marks));
    // Commas between cells go with decimal points, and semicolons with decimal commas. A reading
    // that has thousands stands against one with decimals only if it follows that custom, and is
    // the only whole one where the custom is less sure.
    match (with_point, with_comma, delimiter) {
        (Some(a), Some(b), _) if a == b => a,
        (Some(only), None, _) | (None, Some(only), _) => only,
        (Some(Some(size)), _, b',') if text.contains(',') => Some(size),
        (Some(Some(size)), Some(None), b'\t') if text.contains(',') => Some(size),
        (Some(None), Some(Some(size)), b';') if text.contains('.') => Some(size),
        (Some(_), Some(_), _) => return Err(Fault::Ambiguous),
        (None, None, _) => None,
    }
    .ok_or(Fault::NotWhole)
}

/// `None` if `text` is no number with these marks, and `Some(None)` if it is one but not whole.
fn reading(text: &str, [decimal, thousands]: [char; 2]) -> Option<Option<u64>> {
    let (integer, fraction) = text.split_once(decimal).unwrap_or((text, ""));
    let groups: Vec<_> = integer.split(|c| c == thousands || SPACERS.contains(&c)).collect();
    let is_grouped = match &groups[..] {
        [first, rest @ ..] if !rest.is_empty() => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && rest.iter().all(|group| group.len() == 3)
        }
        _ => true,
    };
    let digits = groups.concat();
    (is_grouped && is_digits(&digits) && is_digits(fraction))
        .then(|| digits.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0')))
}

/// A program writes its exponent with a sign, and rounds to the digits that it shows: `1.02E+03`
/// is how a spreadsheet shows 1024. A person who writes `1e3` means just that.
fn scientific(mantissa: &str, exponent: &str) -> Result<u64, Fault> {
    let (integer, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let places = exponent.parse::<u8>().map_err(|_| Fault::NotWhole)?.into();
    if integer.is_empty() || !is_digits(integer) || !is_digits(fraction) {
        return Err(Fault::NotWhole);
    } else if fraction.len() < places && exponent.starts_with('+') {
        return Err(Fault::Rounded);
    }
    let padded = format!("{fraction:0<places$}");
    let (moved, rest) = padded.split_at(places);
    reading(&format!("{integer}{moved}.{rest}"), ['.', ',']).flatten().ok_or(Fault::NotWhole)
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::Fault::{Ambiguous, NotWhole, Rounded};
    use super::whole;

    #[test]
    fn a_spelling_that_has_one_meaning_is_read_under_any_delimiter() {
        let spellings = "1024|+1024|01024|1024.0|1024,00|1024.000|1,024.00|1.024,0|1 024|1'024|\
                         1.024E+03|1,024E+03|1.024000e+03|1.024e3";
        for (text, delimiter) in spellings.split('|').flat_map(|it| b",;\t".map(|d| (it, d))) {
            assert_eq!(whole(text, delimiter), Ok(1024), "{text}");
        }
        assert_eq!(["1,048,576", "1.048.576"].map(|text| whole(text, b';')), [Ok(1 << 20); 2]);
        assert_eq!(whole("1e3", b','), Ok(1000));
    }

    #[test]
    fn one_mark_before_three_digits_depends_on_the_delimiter() {
        let under = |text| b",;\t".map(|delimiter| whole(text, delimiter));
        assert_eq!(under("1,024"), [Ok(1024), Err(Ambiguous), Ok(1024)]);
        assert_eq!(under("1.024"), [Err(Ambiguous), Ok(1024), Err(Ambiguous)]);
        assert_eq!(under("2,000"), [Ok(2000), Err(Ambiguous), Err(Ambiguous)]);
        assert_eq!(under("2.000"), [Err(Ambiguous); 3]);
    }

    #[test]
    fn what_is_not_surely_whole_is_refused() {
        assert_eq!(["1.02E+03", "1E+05"].map(|text| whole(text, b',')), [Err(Rounded); 2]);
        for text in ["1.5", "0,064", "1 2", "10,24", "-3", "1.0245E+03", "1e-3", "e3", "1e99", "."]
        {
            assert_eq!(whole(text, b','), Err(NotWhole), "{text}");
        }
    }
}
