//! Looking inside a run: `--print`, `--save`, `--watch` and `--log`.

use super::{Folder, assert_has};

/// On trip `i`, `row` holds 10 i, 10 i + 1 and 10 i + 2.
const ROWS: &str = "\
.output y: i32[4, 3]
.buffer row: i32[3], nbout
.buffer last: i32[1], nbout, at = row + 8
move.i64 r1, 0
tensor.i32 t0, nbout[row], (3)
next: mult.i64 r2, r1, 10
iota t0, r2
mult.i64 r3, r1, 12
tensor.i32 t1, dram[y + r3], (3)
storev.dram.nbout t1, t0
add.i64 r1, r1, 1
blt.i64 r1, 4, next
store.i32 nbout[last], -1
store.i32 nbout[last], -2
";

fn rows() -> Folder {
    Folder::with(&[("k.tasm", ROWS)])
}

/// The lines before the report.
fn lines(folder: &Folder, flags: &str) -> Vec<String> {
    let printed = folder.exits(0, &format!("run {flags}")).out;
    let report = folder.exits(0, &format!("run {}", flags.split(' ').next().unwrap())).out;
    printed.strip_suffix(&report).unwrap().lines().map(String::from).collect()
}

#[test]
fn a_probe_prints_what_a_line_leaves_on_its_trip() {
    let printed =
        lines(&rows(), "k.tasm --print t0@7#2 --print y@k.tasm:10#last --print r2@pc2#all");
    let expected = [
        "r2 after k.tasm:6, trip 0: 0",
        "r2 after k.tasm:6, trip 1: 10",
        "r2 after k.tasm:6, trip 2: 20",
        "t0 after k.tasm:7, trip 2: i32[3] at nbout[0x0], from 20 to 22",
        "[20, 21, 22]",
        "r2 after k.tasm:6, trip 3: 30",
        "y after k.tasm:10, trip 3: i32[4, 3] at dram[0x0], from 0 to 32",
        "[[ 0,  1,  2],",
        " [10, 11, 12],",
        " [20, 21, 22],",
        " [30, 31, 32]]",
    ];
    assert_eq!(printed, expected);
}

#[test]
fn a_trip_is_a_whole_macro_call_or_one_repeat() {
    let text = ".macro count to\nagain: add.i64 r1, r1, 1\nblt.i64 r1, to, again\njump end\nhalt\nend:\n.endm\n\
                .rept 2, i\ncount 5 * i + 5\n.endr\n.rept 2\nadd.i64 r1, r1, r1\n.endr";
    let folder = Folder::with(&[("add.tasm", text)]);
    let printed = lines(&folder, "add.tasm --print r1@9#all --print r1@12#all");
    let ends = printed.iter().map(|line| line.split_once(", ").unwrap().1);
    assert!(ends.eq(["trip 0: 5", "trip 1: 10", "trip 0: 20", "trip 1: 40"]), "{printed:?}");
    assert_eq!(lines(&folder, "add.tasm --log-filter add").len(), 12);
    folder.refuses("run add.tasm --check --print r1@9#2", &["unset register", "trips 0 to 1"]);
}

#[test]
fn a_saved_tensor_is_whole_also_if_the_run_faults_later() {
    let folder = rows();
    folder.exits(0, "run k.tasm --out y.npy");
    folder.write("k.tasm", format!("{ROWS}div.i64 r1, 1, 0"));
    folder.exits(3, "run k.tasm --save y@10#last=a=b.npy --save y@10#2=early.npy");
    assert_eq!(folder.bytes("a=b.npy"), folder.bytes("y.npy"));
    assert_ne!(folder.bytes("early.npy"), folder.bytes("y.npy"));
}

#[test]
fn a_buffer_of_the_tensor_ir_is_the_one_in_scope() {
    let block = |n| {
        format!("for i in 0..3 {{\nbuffer b: i32[{n}] in nbin\niota b, i\nstorev y[:{n}], b\n}}\n")
    };
    let folder = Folder::with(&[("k.tir", &format!("output y: i32[3]\n{}{}", block(2), block(3)))]);
    let printed = lines(&folder, "k.tir --print b@4#1 --print b@9#2");
    assert_eq!([&printed[1], &printed[3]], ["[1, 2]", "[2, 3, 4]"]);
    assert_eq!(lines(&folder, "k.tir --watch b[2]").len(), 3);
}

#[test]
fn a_watch_takes_addresses_and_buffers() {
    let writes =
        |what| {
            let lines = lines(&rows(), &format!("k.tasm --watch {what}"));
            Vec::from_iter(lines.iter().map(|line| {
                line.split_once(" = ").unwrap().1.rsplit(" = ").next().unwrap().to_owned()
            }))
        };
    assert_eq!(writes("nbout[0xa]"), ["2", "12", "22", "32", "-1", "-2"]);
    assert_eq!(writes("row[2]"), ["2", "12", "22", "32", "-1, as part of `last`"]);
    assert_eq!(writes("row")[1], "[10, 11, 12]");
    assert_eq!(writes("last[0]"), ["-1", "-2"]);
}

#[test]
fn the_log_has_a_window_a_filter_and_values() {
    let counts = |flags| {
        let lines = lines(&rows(), &format!("k.tasm {flags}"));
        Vec::from_iter(lines.iter().map(|line| line[..7].trim().parse::<u32>().unwrap()))
    };
    assert_eq!(counts("--log-window 28.."), [28, 29, 30, 31]);
    assert_eq!(counts("--log-filter storev"), [6, 13, 20, 27]);
    assert_eq!(counts("--log-filter vector,t1,13..15 --log-window 20.."), [20, 24, 26, 27, 30, 31]);
    let line = &lines(&rows(), "k.tasm --log-values --log-window 13..14")[0];
    assert_has(line, &["at nbout[0x0] holds [10, 11, 12]  -> [10, 11, 12]"]);
}

#[test]
fn what_cannot_be_seen_is_refused() {
    for (flags, cause) in [
        ("--print t0", "expected WHAT@LINE"),
        ("--print t0@7#x", "`x` is not a trip"),
        ("--print t0@2", "no instruction comes from that line"),
        ("--print t0@7#4", "only the trips 0 to 3"),
        ("--print rwo@7", "did you mean `row`?"),
        ("--print t0@7 --timing-only", "cannot be used with"),
        ("--save t9@7=t.npy", "cannot save `t9@7`: it is not set"),
        ("--save t0@7#all=t.npy", "a file holds one trip"),
        ("--save t0@7=t.npy --out t.npy", "two outputs would go there"),
        ("--watch sb[999999999]", "sb takes one byte address"),
        ("--log-filter gemm", "no instruction matches `gemm`"),
    ] {
        rows().refuses(&format!("run k.tasm {flags}"), &[cause]);
    }
}

#[test]
fn a_shape_that_would_broadcast_is_given_its_strides() {
    let text = "tensor.f32 t0, nbin[0], (4, 8)\ntensor.f32 t1, nbin[0], (4, 1)\nsubv t0, t0, t1";
    let printed = Folder::with(&[("k.tasm", text)]).exits(3, "run k.tasm").err;
    assert_has(&printed, &["a stride of 0", "`(4, 8), (1, 0)`"]);
}
