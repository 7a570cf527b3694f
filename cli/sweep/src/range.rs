//! Ranges of values, such as `1..8`, `0..96KiB:32KiB` and `64KiB..1MiB:x2`. Both ends count.
//!
//! Decimals are exact, so that `0.1..0.3:0.1` ends at `0.3`.

use super::MAX_POINTS;

const DECIMALS: usize = 9;
const ONE: i128 = 10i128.pow(DECIMALS as u32);
const PREFIXES: [(&str, i128); 8] = [
    ("Ki", 1 << 10),
    ("Mi", 1 << 20),
    ("Gi", 1 << 30),
    ("Ti", 1 << 40),
    ("k", 1_000),
    ("M", 1_000_000),
    ("G", 1_000_000_000),
    ("T", 1_000_000_000_000),
];

/// A decimal number and its unit, which may be empty.
#[derive(Clone, Copy)]
pub struct Quantity<'a> {
    /// In billionths of `base`.
    pub amount: i128,
    /// As typed, with any space before it.
    unit: &'a str,
    /// The unit without its prefix.
    pub base: &'a str,
    /// What the prefix stands for.
    scale: i128,
}

impl<'a> Quantity<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let text = text.trim();
        let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (number, unit) = text.split_at(digits);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let name = unit.trim_start();
        let is_word = name.chars().all(|c| c.is_ascii_alphabetic() || c == '/');
        if whole.is_empty() || fraction.len() > DECIMALS || !is_word {
            return None;
        }
        let prefixed = |&(prefix, scale)| {
            let base: &str = name.strip_prefix::<&str>(prefix)?;
            (!base.is_empty()).then_some((base, scale))
        };
        let (base, scale) = PREFIXES.iter().find_map(prefixed).unwrap_or((name, 1));
        let billionths: i128 = format!("{whole}{fraction:0<DECIMALS$}").parse().ok()?;
        Some(Self { amount: billionths.checked_mul(sign * scale)?, unit, base, scale })
    }

    /// Whether `amount` is a whole number of this one's unit.
    fn counts(&self, amount: i128) -> bool {
        amount % (self.scale * ONE) == 0
    }

    /// `amount` in this one's unit.
    fn spell(&self, amount: i128) -> String {
        let (sign, size) = (if amount < 0 { "-" } else { "" }, (amount / self.scale).abs());
        let number = format!("{}.{:0DECIMALS$}", size / ONE, size % ONE);
        format!("{sign}{}{}", number.trim_end_matches('0').trim_end_matches('.'), self.unit)
    }
}

/// The values of `FROM..TO`, `FROM..TO:STEP` or `FROM..TO:xFACTOR`, in the units that it uses.
pub fn expand(from: &str, rest: &str) -> Result<Vec<String>, String> {
    let read = |text| Quantity::parse(text).ok_or_else(|| format!("`{text}` is not a number"));
    let (to, step) =
        rest.split_once(':').map_or((rest, None), |(to, step)| (to, Some(step.trim())));
    let (from, to) = (read(from)?, read(to)?);
    let mut typed = vec![from, to];
    let (factor, increment) = match step.map(|step| (step, step.strip_prefix('x'))) {
        None if typed.iter().all(|end| end.unit.is_empty() && end.counts(end.amount)) => (1, ONE),
        None => return Err("it needs a step, as in `64KiB..256KiB:64KiB` or `:x2`".into()),
        Some((_, Some(factor))) => match factor.parse() {
            Ok(factor @ 2..) if from.amount > 0 => (factor, 0),
            _ => return Err("a factor is a whole number from 2, and needs a start above 0".into()),
        },
        Some((step, None)) => {
            typed.push(read(step)?);
            (1, typed[2].amount)
        }
    };
    if from.amount > to.amount || (factor == 1 && increment <= 0) {
        return Err("a range must rise".into());
    }
    // Zero is the same in every unit, but `64..256KiB` would start at 64 bytes.
    typed.retain(|each| each.amount != 0 || !each.unit.is_empty());
    if typed.iter().any(|each| each.base != typed[0].base) {
        return Err("give each of its numbers the same kind of unit".into());
    }
    typed.sort_by_key(|each| each.scale);
    let spell = |amount| {
        let whole = typed.iter().rfind(|each| amount != 0 && each.counts(amount));
        let is_exact = |end: &&Quantity| end.amount == amount;
        let end = [&from, &to].into_iter().find(is_exact);
        end.or(whole).unwrap_or_else(|| &typed[0]).spell(amount)
    };
    let next = |amount: &i128| amount.checked_mul(factor)?.checked_add(increment);
    let amounts = std::iter::successors(Some(from.amount), next);
    let amounts = amounts.take_while(|&amount| amount <= to.amount);
    if amounts.clone().nth(MAX_POINTS).is_some() {
        return Err(format!("it has more than {MAX_POINTS} values"));
    }
    Ok(amounts.map(spell).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(range: &str) -> Result<String, String> {
        let (from, rest) = range.split_once("..").unwrap();
        expand(from, rest).map(|values| values.join(","))
    }

    #[test]
    fn ranges_keep_their_units() {
        for (range, expected) in [
            ("1..4", "1,2,3,4"),
            ("0..0", "0"),
            ("-2..3:2", "-2,0,2"),
            ("1..30:x3", "1,3,9,27"),
            ("0.1..0.3:0.1", "0.1,0.2,0.3"),
            ("256KiB..2MiB:x2", "256KiB,512KiB,1MiB,2MiB"),
            ("512KiB..2048KiB:x2", "512KiB,1024KiB,2048KiB"),
            ("0..1MiB:384KiB", "0,384KiB,768KiB"),
            ("1 GHz..2 GHz:500 MHz", "1 GHz,1500 MHz,2 GHz"),
            ("12.8GB/s..60GB/s:x2", "12.8GB/s,25.6GB/s,51.2GB/s"),
        ] {
            assert_eq!(values(range).as_deref(), Ok(expected), "{range}");
        }
    }

    #[test]
    fn doubtful_ranges_are_refused() {
        for (range, cause) in [
            ("64KiB..1MiB", "needs a step"),
            ("64..256KiB:x2", "same kind of unit"),
            ("64KiB..256KiB:64", "same kind of unit"),
            ("8..1", "must rise"),
            ("1..8:0", "must rise"),
            ("0..8:x2", "start above 0"),
            ("1..8:x1", "from 2"),
            ("1...8", "not a number"),
            ("1..1e3", "not a number"),
            ("1..99999999999", "more than"),
        ] {
            assert!(values(range).unwrap_err().contains(cause), "{range}");
        }
    }
}
