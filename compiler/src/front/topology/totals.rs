//! Tells a row that sums up those above it from a layer.

use super::heading::Heading;

/// Words that no layer has in its name.
const TOTALS: &str = "total totals subtotal subtotals totale totaal totalt gesamt summe \
                      gesamtsumme zwischensumme somme suma summa итого всего 合计 总计 合計 합계";
/// Names that a layer may have too, so that its sizes decide.
const SUMS: &str = "sum sums tot all overall σ ∑";
const MEANS: &str = "average avg mean";
const EXTREMES: &str = "max maximum largest min minimum smallest";

/// The layers since the last header or total.
#[derive(Default)]
pub struct Totals {
    sums: Vec<u64>,
    /// The least and the greatest in each column.
    extremes: Vec<[u32; 2]>,
    layers: u64,
}

pub fn is_named_total(name: &str) -> bool {
    has_word(name, TOTALS)
}

fn has_word(name: &str, words: &str) -> bool {
    let name = name.to_lowercase();
    name.split([' ', '-', ':', '(', ')', '*']).any(|own| words.split(' ').any(|word| word == own))
}

impl Totals {
    pub fn add(&mut self, sizes: &[u32]) {
        self.sums.resize(sizes.len(), 0);
        self.sums.iter_mut().zip(sizes).for_each(|(sum, &size)| *sum += u64::from(size));
        self.extremes.resize(sizes.len(), [u32::MAX, 0]);
        for ([least, most], &size) in self.extremes.iter_mut().zip(sizes) {
            (*least, *most) = (size.min(*least), size.max(*most));
        }
        self.layers += 1;
    }

    /// Whether a row holds the layers' sums, means or extremes. `name` is empty if it has none.
    pub fn are_in(&self, name: &str, sizes: &[u32]) -> bool {
        let pairs = || self.sums.iter().zip(sizes).map(|(&sum, &size)| (sum, u64::from(size)));
        let are_sums = pairs().all(|(sum, size)| sum == size);
        let are_means = pairs().all(|(sum, size)| sum.abs_diff(size * self.layers) < self.layers);
        let is_extreme = |end: usize| self.extremes.iter().map(|it| &it[end]).eq(sizes);
        let is_named_extreme = EXTREMES.split(' ').any(|word| name.eq_ignore_ascii_case(word));
        // Under a name such as `Sum` or `total_all`, a column or two may be left unsummed.
        let words = Heading::new(name.trim_end_matches(char::is_numeric));
        let is_named_sum = (words.has_word(SUMS) || words.has_word(TOTALS))
            && 2 * pairs().filter(|(sum, size)| sum == size).count() > sizes.len();
        // Two square products may well add up to a third, as 64 and 128 do to 192. Others hardly do.
        let may_be_series = self.layers == 2 && sizes.iter().all(|&size| size == sizes[0]);
        let is_no_accident = sizes.len() > 3 || !may_be_series && !name.contains(char::is_numeric);
        self.layers > 1
            && (is_named_sum
                || are_sums && (name.is_empty() || is_no_accident)
                || are_means && has_word(name, MEANS)
                || is_named_extreme && (is_extreme(0) || is_extreme(1)))
    }
}
