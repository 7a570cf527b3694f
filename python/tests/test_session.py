import numpy as np
import pytest

import tensim


@pytest.fixture
def append(root):
    def compile(capacity=8):
        defines = {"capacity": capacity, "d": 2, "rows": 3}
        return tensim.compile(root / "examples" / "append.tir", defines=defines)

    return compile


def step(session, past, **options):
    return session.run({"row": [past + 1, 1]}, arguments={"past": past}, **options)


def test_a_program_declares_states_and_arguments(append):
    program = append()
    assert program.arguments == {"past": range(8)}
    assert program.states == {"cache": tensim.Declaration(np.dtype(np.float32), (8, 2))}
    run = program.run({"row": [1, 2], "cache": np.ones((8, 2))}, arguments={"past": np.int64(5)})
    assert run.outputs["y"].tolist() == [6, 7]
    assert run.outputs["cache"][4:7].tolist() == [[1, 1], [1, 2], [1, 1]]
    assert run.report.to_dict()["arguments"] == {"past": 5}


def test_states_last_from_run_to_run(append):
    session = tensim.Session(append())
    runs = [step(session, past, check=past == 3) for past in range(8)]
    assert [run.outputs["y"][0] for run in runs] == np.cumsum(range(1, 9)).tolist()
    assert all(list(run.outputs) == ["y"] and not run.findings for run in runs)
    assert step(session, 7, timing_only=True).report.cycles == runs[7].report.cycles
    assert session.state("cache")[:, 0].tolist() == list(range(1, 9))


def test_states_are_set_reset_and_moved(append):
    first = tensim.Session(append(), {"row": [1, 1], "cache": np.full((8, 2), 2)})
    second = tensim.Session(append())
    assert first.run(arguments={"past": 2}).outputs["y"].tolist() == [5, 5]
    second.take_states_from(first)
    second.take_states_from(second)
    assert (first.state("cache").sum(), second.state("cache").sum()) == (0, 30)
    first.set_state("cache", np.ones((8, 2)))
    second.reset("cache")
    assert (first.state("cache").sum(), second.state("cache").sum()) == (16, 0)
    first.reset()
    assert not first.state("cache").any()


def test_mistakes_are_named(append):
    session = tensim.Session(append())
    for mistake, message in [
        (session.run, "argument `past`"),
        (lambda: step(session, 8), "from 0 to 7, not 8"),
        (lambda: session.run(arguments={"past": 2**63}), "`past`"),
        (lambda: session.state("cash"), "no state `cash`"),
        (lambda: session.set_state("row", [1, 1]), "no state `row`"),
        (lambda: session.set_state("cache", [1, 1]), "has the shape"),
        (lambda: session.take_states_from(tensim.Session(append(4))), "in the other session"),
    ]:
        with pytest.raises(tensim.InputError, match=message):
            mistake()
    with pytest.raises(TypeError):
        session.run(arguments={"past": 1.5})


def test_a_sweep_gives_or_varies_an_argument(root):
    path = root / "examples" / "append.tir"
    varied = tensim.sweep(path, {"past": [1, 700]})
    given = tensim.sweep(path, {"clock": ["1GHz"]}, arguments={"past": 700})
    assert varied.rows[0]["cycles"] < varied.rows[1]["cycles"] == given.rows[0]["cycles"]


def test_a_frame_by_kind(dense):
    report = tensim.compile(dense).run(timing_only=True).report
    assert report.to_frame("kind")["cycles"].sum() == report.cycles
