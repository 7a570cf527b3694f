"""Exceptions and warnings carry their diagnostics."""

import pickle

import numpy as np
import pytest

import tensim


def test_an_error_points_at_its_line():
    with pytest.raises(tensim.InputError) as raised:
        tensim.compile("input x: f32[4]\noutput y: f32[4]\ny = x + bais", name="typo.arr")
    (diagnostic,) = raised.value.diagnostics
    assert (diagnostic.file, diagnostic.line) == ("typo.arr", 3)
    assert "`bais`" in diagnostic.message
    assert "y = x + bais" in str(raised.value)


def test_a_fault_survives_pickling(spin):
    with pytest.raises(tensim.Fault) as raised:
        tensim.compile(spin).run(max_instructions=100)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy)) == (tensim.Fault, str(raised.value))
    assert copy.diagnostics == raised.value.diagnostics
    assert copy.diagnostics[0].line == 1


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda dense: tensim.Machine("gemini"), "did you mean `gemmini`"),
        (lambda dense: tensim.Machine(overrides={"nbin.sise": 1}), "did you mean `.*size`"),
        (lambda dense: tensim.Machine.from_yaml("clock: ["), "machine.yaml"),
        (lambda dense: tensim.compile("absent.arr"), "cannot read absent.arr"),
        (lambda dense: tensim.compile(dense, defines={"mm": 1}), "no `param mm`"),
        (lambda dense: tensim.compile(dense, disable=["fsue"]), "did you mean `fuse`"),
        (lambda dense: tensim.compile(dense, precision="f17"), "f17"),
        (lambda dense: tensim.compile(dense, precision="f16", plan="plan.json"), "not both"),
        (lambda dense: tensim.compile(dense).run(timing_only=True, check=True), "needs values"),
        (lambda dense: tensim.compile(dense).run(random=-1), "`random` must be"),
        (lambda dense: tensim.compile(dense).run(threads=0), "`threads` must be"),
    ],
)
def test_bad_input_is_explained(call, complaint, dense):
    with pytest.raises(tensim.InputError, match=complaint) as raised:
        call(dense)
    assert pickle.loads(pickle.dumps(raised.value)).diagnostics[0].message


def test_deep_nesting_is_refused_without_a_crash():
    with pytest.raises(tensim.InputError):
        tensim.compile("output y: f32[1]\ny = " + "(-" * 100_000 + "1" + ")" * 100_000)


def test_an_overflow_in_a_lowered_product_raises(dense):
    program = tensim.compile(dense, precision="e4m3")
    with pytest.raises(tensim.Overflow, match="`z` overflows e4m3") as raised:
        program.run({"x": np.full((256, 512), 1000, np.float16)}, random=0)
    assert raised.value.diagnostics[0].file == str(dense)


def test_an_overflow_in_the_sources_own_type_warns_at_the_callers_line():
    program = tensim.compile("input x: f16[2]\noutput y: f16[2]\ny = x * x")
    with pytest.warns(tensim.DiagnosticWarning, match="infinity or NaN in f16") as caught:
        program.run({"x": np.array([1, 300], np.float16)})
    assert caught[0].filename == __file__
    assert caught[0].message.diagnostic.line == 3


def test_a_check_gives_its_findings():
    text = """\
        .output y: f32[4]
        tensor.f32 t0, nbout[0], (4)
        tensor.f32 t1, dram[y], (4)
        storev.dram.nbout t1, t0
    """
    findings = tensim.compile(text, name="unset.tasm").run(check=True).findings
    assert findings[0].line == 4
