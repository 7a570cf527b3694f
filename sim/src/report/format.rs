//! Numbers, names and tables as the text reports show them.

/// As in `1,234,567`.
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// A [`count`], with zero left faint so that the eye finds the rest.
pub(super) fn cell(number: u64) -> String {
    if number == 0 { "-".into() } else { count(number) }
}

/// `part / whole`, and 0 for an empty whole.
pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

pub fn bytes(bytes: u64) -> String {
    scaled(bytes as f64, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB"])
}

pub fn time(seconds: f64) -> String {
    scaled(seconds * 1e9, 1000.0, &["ns", "µs", "ms", "s"])
}

pub fn energy(picojoules: f64) -> String {
    scaled(picojoules, 1000.0, &["pJ", "nJ", "µJ", "mJ", "J"])
}

pub fn power(watts: f64) -> String {
    scaled(watts * 1e6, 1000.0, &["µW", "mW", "W", "kW"])
}

pub fn area(square_millimetres: f64) -> String {
    if square_millimetres < 0.1 {
        return scaled(square_millimetres * 1e6, 1e6, &["µm²"]);
    }
    scaled(square_millimetres, 1e6, &["mm²"])
}

/// About three digits, in the largest unit that leaves one before the point.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= step && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    let rounded: f64 = format!("{value:.decimals$}").parse().unwrap_or(value);
    format!("{rounded} {}", units[unit])
}

/// Text from a user's file, unable to move a terminal's cursor or to reorder its line.
pub fn printable(text: &str) -> String {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::new();
    for c in text.chars() {
        match c {
            '\t' => shown.push(' '),
            _ if steers(c) => shown.extend(c.escape_default()),
            _ => shown.push(c),
        }
    }
    shown
}

/// At most `width` characters. The end stays, since it tells a network's layers apart.
pub fn shortened(text: &str, width: usize) -> String {
    match text.chars().count() {
        len if len <= width => text.into(),
        len => std::iter::once('…').chain(text.chars().skip(len + 1 - width)).collect(),
    }
}

/// Aligns the rows' cells to the right, but those of column `text` to the left.
pub fn table(rows: &[Vec<String>], text: usize) -> String {
    let width = |column| {
        let cells = rows.iter().filter_map(|row: &Vec<String>| row.get(column));
        cells.map(|cell: &String| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            let padding = " ".repeat(width - cell.chars().count());
            if column == text { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_easily() {
        assert_eq!([0, 999, 1000, 1234567].map(count), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!([0, 1023, 1536, 262144].map(bytes), ["0 B", "1023 B", "1.5 KiB", "256 KiB"]);
        assert_eq!((time(18432e-9), energy(1.2345e9)), ("18.4 µs".into(), "1.23 mJ".into()));
    }

    #[test]
    fn names_stay_text() {
        assert_eq!(printable("é\x1b[2J\n\u{202e}"), r"é\u{1b}[2J\n\u{202e}");
        assert_eq!(shortened("/layer1/conv2", 7), "…/conv2");
    }
}
