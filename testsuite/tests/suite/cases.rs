//! The golden cases in `cases/`, run by the code behind `tensim test`.

use std::io::Write;
use std::path::Path;

use goldenfile::Mint;
use rayon::prelude::*;
use tensim::suite;

/// Each case must agree with the oracle, and then give exactly its golden.
#[test]
fn cases_match_their_goldens() {
    let folder = Path::new("cases");
    let cases = suite::find(folder).unwrap();
    let outcomes: Vec<_> = cases.par_iter().map(|case| suite::bless(case)).collect();
    let failures = cases.iter().zip(&outcomes).filter(|(_, outcome)| outcome.failed());
    let failures: String = failures
        .map(|(case, outcome)| format!("{}:\n{}\n", case.display(), outcome.details()))
        .collect();
    assert!(failures.is_empty(), "{failures}");

    let mut mint = Mint::new(folder);
    for (path, text) in outcomes.iter().filter_map(suite::Outcome::golden) {
        let mut golden = mint.new_goldenfile(path.strip_prefix(folder).unwrap()).unwrap();
        golden.write_all(text.as_bytes()).unwrap();
    }
}
