//! The golden cases in `cases/`, run by the code behind `tensim test`.

use std::io::Write;
use std::path::Path;

use goldenfile::Mint;
use rayon::prelude::*;
use tensim::suite::{self, Suite};

/// Each case must agree with the oracle, and then give exactly its golden.
#[test]
fn cases_match_their_goldens() {
    let folder = Path::new("cases");
    let suite = Suite::blessing();
    let jobs = suite.plan(&[folder.into()]).unwrap();
    let outcomes: Vec<_> = jobs.par_iter().map(|job| suite.run(job)).collect();
    let failures = outcomes.iter().filter(|outcome| outcome.failed());
    let failures: String =
        failures.map(|outcome| format!("{}:\n{}\n", outcome.job.name, outcome.details())).collect();
    assert!(failures.is_empty(), "{failures}");

    let mut mint = Mint::new(folder);
    for (path, text) in suite::goldens(&outcomes).unwrap() {
        let mut golden = mint.new_goldenfile(path.strip_prefix(folder).unwrap()).unwrap();
        golden.write_all(text.as_bytes()).unwrap();
    }
}
