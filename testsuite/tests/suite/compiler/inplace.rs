//! Outputs that lie over the inputs that they extend or update.

use tensim_compiler::Pass;
use tensim_testsuite::differential::Subject;

use super::typical;

const CACHE: &str =
    "input past: f32[3, 100, 8]; input new: f32[3, 1, 8]; input ids: i32[1]; output y: f32[3, 8]\n";

/// The bytes written with the pass and without, from runs that give the oracle's bits.
fn written(body: &str) -> [u64; 2] {
    let (subject, machine) = (Subject::parse(&format!("{CACHE}{body}"), &[]).unwrap(), typical());
    let builds = [(&machine, &[][..]), (&machine, &[Pass::Inplace])];
    let reports = subject.check(&subject.inputs(1), &builds).unwrap();
    assert!(
        reports.iter().all(|it| it.dram.read_bytes + it.dram.write_bytes >= it.dram.minimum_bytes)
    );
    [0, 1].map(|at| reports[at].dram.write_bytes)
}

#[test]
fn only_what_is_new_is_written() {
    let (row, cache) = (3 * 8 * 4, 3 * 100 * 8 * 4);
    let extended = "output present: f32[3, 101, 8] = concat([past, new], axis = 1)
        y = sum(present, axis = 1) + past[.., 7]";
    assert_eq!(written(extended), [2 * row, 2 * row + cache]);
    for update in
        ["present[.., 40..41] = new", "present[.., ids] = new", "present[.., 3] += past[.., 4]"]
    {
        let body =
            format!("output present: f32[3, 100, 8] = past; {update}; y = sum(present, axis = 1)");
        assert_eq!(written(&body)[0], 2 * row, "{update}");
    }
}

#[test]
fn an_input_that_is_still_needed_or_is_not_updated_keeps_its_own_place() {
    let present = "output present: f32[3, 100, 8]";
    for body in [
        "present = past; present[.., 40..41] = new; y = past[.., 40]",
        "y = present[.., 0]; present = past; present[.., 9] = 1",
        "present = past; for i in 0..2 { y += past[.., 1 - i]; present[.., i] = 7 }",
        "present = flip(past, 1); present[.., 0] = 1",
        "present = past",
        "present = past; present[.., 1..] += 1",
    ] {
        let [with, without] = written(&format!("{present}; {body}"));
        assert_eq!(with, without, "{body}");
    }
}
