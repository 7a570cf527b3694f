use super::*;

const TEXT: &str = "\
first:  load   t1, nbin[64]
        add    r1, r2, 4
        add    r3, r3, 8

second: load   t2, nbin[128]
        store  t2   ; CHECK: quoted
        halt
";

/// The message for the lines of `directives`, which `|` parts, or nothing if they match.
fn verdict(directives: &str) -> String {
    let case: String = directives.split(" | ").map(|line| format!("; {line}\n")).collect();
    let (mut sources, prefixes) = (Sources::default(), vec![DEFAULT_PREFIX.to_owned()]);
    let file = sources.add("case.tasm", &case);
    let error = match Checks::read(sources, file, ";", std::slice::from_ref(&prefixes)) {
        Ok(checks) => checks.mismatch(&prefixes, "asm", TEXT),
        Err(error) => Some(error),
    };
    error.map_or(String::new(), |error| error.diagnostics()[0].message().to_owned())
}

#[test]
fn directives_match_as_in_llvm() {
    for directives in [
        "CHECK: load  t1 | CHECK-NEXT: add | CHECK-SAME: 4 | CHECK-NEXT: 8 | CHECK-EMPTY: | CHECK-NEXT: second",
        "CHECK-NOT: store | CHECK: second | CHECK-NOT: add",
        "CHECK-DAG: r3 | CHECK-DAG: r1 | CHECK-NOT: halt | CHECK-DAG: store | CHECK-DAG: second",
        "CHECK-COUNT-2: add | CHECK-NOT: add",
        "CHECK-LABEL: first: | CHECK-NOT: store | CHECK-LABEL: second: | CHECK: store",
        "CHECK: second: load [[T:t[0-9]+]] | CHECK: store [[T]]",
        "CHECK: add [[R:r[0-9]+]], [[R]], | CHECK-SAME: 8",
        "CHECK: [[R:r[[:digit:]]]]{{.*}}[[R]] | CHECK-SAME: 8",
        "CHECK: nbin[[[#A:]]] | CHECK: nbin[[[#A + A - 1 + 1]]]",
        "CHECK: {{^}} halt{{$}}",
        "CHECK: {{ad{2}|sub}} r1",
        "CHECK{LITERAL}: nbin[64] | CHECK-NOT{LITERAL}: {{.*}}",
        "CHECK: halt | COM: CHECK: nothing | Check that it halts | the rest: a remark",
    ] {
        assert_eq!(verdict(directives), "", "{directives}");
    }
}

#[test]
fn a_mismatch_or_a_mistake_is_told() {
    for (directives, part) in [
        ("CHECK: store | CHECK: add", "finds no match"),
        ("CHECK: first | CHECK-NEXT: r3", "not on the next line"),
        ("CHECK: first | CHECK-SAME: add", "not on the same line"),
        ("CHECK: first | CHECK-EMPTY:", "empty line"),
        ("CHECK: first | CHECK-NOT: add | CHECK: halt", "finds a match"),
        ("CHECK-DAG: halt | CHECK-DAG: halt", "finds no match"),
        ("CHECK-DAG: store | CHECK-NOT: x | CHECK-DAG: first", "finds no match"),
        ("CHECK-COUNT-3: add", "finds only 2"),
        ("CHECK-LABEL: first | CHECK: store | CHECK-LABEL: second", "finds no match"),
        ("CHECK: load [[T:t.]] | CHECK: store [[T]]", "finds no match"),
        ("CHECK: add [[R:r.]], [[R]], 4", "finds no match"),
        ("CHECK: first{{[^!]*}}halt", "finds no match"),
        ("CHECK: quoted", "finds no match"),
        ("CHECK: [[T:t.]] | CHECK: [[#T + 1]]", "no 64-bit integer"),
        ("CHECK: [[T]]", "no earlier line defines"),
        ("CHECK: {{(}}", "bad regular expression"),
        ("CHECK: {{a", "not closed"),
        ("CHECK: [[#%x,A:]]", "the forms are"),
        ("CHECK:", "has no pattern"),
        ("CHECK-NEXT: add", "no match before it"),
        ("a remark", "has no `CHECK:` line"),
        ("CHECK: add | see CHECK: sub", "must start"),
        ("CHECK: add | OTHER-NEXT: sub", "no run reads the prefix `OTHER`"),
    ] {
        assert!(verdict(directives).contains(part), "{directives}: {}", verdict(directives));
    }
}

#[test]
fn a_near_miss_is_no_remark() {
    for head in [
        "CHECK-NXT:",
        "CHECK_NEXT:",
        "CHECK NEXT:",
        "CHECKNEXT:",
        "CHEKC:",
        "CHEK-NOT:",
        "check:",
        "Check-next:",
        "CHECK :",
        "CHECK",
        "CHECK-NOT",
        "CHECK-COUNT:",
        "CHECK-COUNT-0:",
    ] {
        assert!(verdict(&format!("CHECK: add | {head} sub")).contains("nearly"), "{head}");
    }
}
