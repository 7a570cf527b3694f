//! The library's `Session`.

use tensim::{
    DType, ErrorKind, Inputs, Machine, Program, Result, Run, RunOptions, Session, Source, Tensor,
};

use super::assert_has;
use super::state::APPEND;

fn compile(capacity: u64) -> Program {
    let text = APPEND.replace(
        "capacity = 4096, d = 64, rows = 32",
        &format!("capacity = {capacity}, d = 2, rows = 3"),
    );
    let source = Source::from_text("append.tir", &text, &Default::default()).unwrap();
    source.compile(&Machine::default(), &Default::default()).unwrap()
}

fn session(capacity: u64) -> Session {
    Session::new(&compile(capacity), &Machine::default())
}

fn row(value: f64) -> Inputs {
    Inputs::new().tensor("row", Tensor::from_f64(DType::F32, &[2], &[value, 1.0]).unwrap())
}

fn at(past: i64) -> RunOptions {
    RunOptions::default().argument("past", past)
}

fn firsts(session: &Session) -> Vec<f64> {
    session.state("cache").unwrap().to_f64().into_iter().step_by(2).collect()
}

fn y(run: Result<Run>) -> Vec<f64> {
    run.unwrap().outputs["y"].to_f64()
}

#[test]
fn a_step_is_a_plain_run_from_the_kept_states() {
    let (mut session, machine) = (session(8), Machine::default());
    for past in 0..8 {
        let (inputs, mut options) = (row(past as f64 + 1.0), at(past));
        options.check = past % 3 == 1;
        let before = inputs.clone().tensor("cache", session.state("cache").unwrap());
        let mut plain = session.program().run(&machine, &before, &options).unwrap();
        let run = session.run(&inputs, &options).unwrap();
        assert_eq!(plain.outputs.remove("cache"), session.state("cache").ok());
        assert_eq!((&run.outputs, &run.report), (&plain.outputs, &plain.report));
        assert_eq!(run.outputs["y"].to_f64()[0], ((past + 1) * (past + 2) / 2) as f64);
        assert_eq!(run.findings, []);
    }
}

#[test]
fn kept_inputs_yield_to_a_runs_own() {
    let mut session = session(4);
    session.keep(&row(5.0)).unwrap();
    assert_eq!(y(session.run(&Inputs::new(), &at(0))), [5.0, 1.0]);
    assert_eq!(y(session.run(&row(7.0), &at(1))), [12.0, 2.0]);
    assert_eq!(y(session.run(&Inputs::new().random(1), &at(2))), [17.0, 3.0]);
}

#[test]
fn states_are_set_reset_and_moved() {
    let (mut first, mut second) = (session(3), session(3));
    let given = Tensor::from_f64(DType::F32, &[3, 2], &[1., 0., 2., 0., 3., 0.]).unwrap();
    first.set_state("cache", given.clone()).unwrap();
    assert_eq!(y(first.run(&row(9.0), &at(1))), [10.0, 1.0]);
    assert_eq!(given.to_f64()[2], 2.0);
    second.take_states_from(&mut first).unwrap();
    assert_eq!([firsts(&first), firsts(&second)], [[0.0; 3], [1.0, 9.0, 3.0]]);
    assert_eq!(y(second.run(&row(4.0), &at(2))), [14.0, 2.0]);
    second.reset_state("cache").unwrap();
    assert_eq!(y(second.run(&row(4.0), &at(2))), [4.0, 1.0]);
    second.reset();
    assert_eq!(firsts(&second), [0.0; 3]);

    let refusal = |result: Result<()>| result.unwrap_err().to_string();
    assert_has(
        &refusal(first.take_states_from(&mut session(4))),
        &["f32[3, 2] here, but f32[4, 2]"],
    );
    assert_has(&refusal(first.reset_state("cach")), &["no state `cach`", "did you mean `cache`?"]);
    assert_has(&refusal(session(4).set_state("cache", given)), &["has the shape [3, 2]"]);
}

#[test]
fn a_run_that_fails_leaves_the_states_in_the_session() {
    let mut session = session(64);
    session.run(&row(3.0), &at(0)).unwrap();
    let mut short = at(63);
    short.max_instructions = 2;
    assert_eq!(session.run(&row(1.0), &short).unwrap_err().kind(), ErrorKind::Fault);
    assert_eq!(session.run(&row(1.0), &at(64)).unwrap_err().kind(), ErrorKind::Input);
    assert_eq!(session.run(&Inputs::new(), &at(1)).unwrap_err().kind(), ErrorKind::Input);
    assert_eq!(y(session.run(&row(1.0), &at(1))), [4.0, 2.0]);
}

/// A state of 2^50 bytes has no place in any host's address space.
#[test]
fn timing_alone_allocates_no_state() {
    let text = ".arg n: r1, below = 9\n.state huge: u8[1 << 50]\n\
                tensor.u8 t0, dram[huge], (n)\ntensor.u8 t1, nbin[0], (n)\nstorev.dram.nbin t0, t1";
    let machine =
        Machine::default().with(&["dram.device=ideal", "dram.size=1125899906842624"]).unwrap();
    let mut session = Session::new(&Program::assemble("huge.tasm", text).unwrap(), &machine);
    let mut options = RunOptions::default().argument("n", 8);
    options.timing_only = true;
    assert_eq!(session.run(&Inputs::new(), &options).unwrap().report.dram_write_bytes(), 8);
}
