//! Whether a tensor's name was probably meant to be an input's.

/// In shorter names one letter makes another name, as with `wq` and `wk`.
const MIN_MISSPELT: usize = 4;

/// Whether two names differ only in case and punctuation, by a prefix such as `model.`, by a
/// number that one of them lacks, or by one slip of the hand. Names with other numbers, such as
/// `layer1` and `layer2`, are those of other tensors.
pub(super) fn resembles(a: &str, b: &str) -> bool {
    let (plain_a, plain_b) = (plain(a), plain(b));
    let extends = |long: &str, short: &str| {
        let is_prefixed = long.strip_suffix(short).is_some_and(|it| it.ends_with(['.', '/', ':']));
        is_prefixed && !short.is_empty()
    };
    let numbers = |long: &str, short: &str| long.trim_end_matches(char::is_numeric) == short;
    let is_slip = || {
        let lens = [&plain_a, &plain_b].map(|name| name.chars().count());
        lens[0].max(lens[1]) >= MIN_MISSPELT
            && lens[0].abs_diff(lens[1]) <= 1
            && digits(a).eq(digits(b))
            && strsim::osa_distance(&plain_a, &plain_b) == 1
    };
    // `layer.1.10` and `layer.11.0` have the same letters and digits, but other numbers.
    (plain_a == plain_b && digits(a).eq(digits(b)))
        || (plain_a != plain_b && (numbers(&plain_a, &plain_b) || numbers(&plain_b, &plain_a)))
        || extends(a, b)
        || extends(b, a)
        || is_slip()
}

fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Each run of them.
fn digits(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_numeric()).filter(|run| !run.is_empty())
}

#[cfg(test)]
mod tests {
    use super::resembles;

    #[test]
    fn only_a_slip_resembles_a_name() {
        let both = |pair: &str| {
            let (a, b) = pair.split_once('|').unwrap();
            [resembles(a, b), resembles(b, a)]
        };
        for pair in [
            "W|w",
            "w |w",
            "inputIds|input_ids",
            "fc1_weight|fc1.weight",
            "weights|weight",
            "bais|bias",
            "input.1|input",
            "x:0|x",
            "module.fc.weight|fc.weight",
        ] {
            assert_eq!(both(pair), [true; 2], "{pair}");
        }
        for pair in ["x|w", "wq|wk", "w1|w2", "fc1.bias|fc2.bias", "a.1.10|a.11.0", "max|x"] {
            assert_eq!(both(pair), [false; 2], "{pair}");
        }
    }
}
