"""Machines, programs and reports give what the command gives."""

import html
import json
import pickle
import re

import numpy as np
import pytest

import tensim


def test_a_product_is_numpys():
    program = tensim.compile("""
        input  a: i8[70, 300]
        input  b: i8[300, 50]
        output c: i32[70, 50]
        c = matmul(a, b)
    """)
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-128, 128, each.shape, each.dtype) for each in program.inputs.values())
    run = program.run({"a": a, "b": b}, check=True)
    assert program.outputs == {"c": tensim.Declaration(np.dtype(np.int32), (70, 50))}
    assert np.array_equal(run.outputs["c"], a.astype(np.int32) @ b)
    assert (run.findings, run.report.macs) == ((), 70 * 300 * 50)


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, []),
        ({"machine": "gemmini"}, ["-m", "gemmini"]),
        ({"machine": tensim.Machine(overrides={"sb.size": "8KiB"})}, ["--set", "sb.size=8KiB"]),
        ({"defines": {"m": np.int64(7)}}, ["-D", "m=7"]),
        ({"optimize": False}, ["-O0"]),
        ({"disable": "pipeline"}, ["--disable", "pipeline"]),
        ({"precision": "e4m3"}, ["--precision", "e4m3"]),
    ],
)
def test_options_are_the_commands_flags(options, flags, dense, command, tmp_path):
    report, outputs = tmp_path / "report.json", tmp_path / "outputs.npz"
    text = command("run", dense, *flags, "--json", report, "--out", outputs)
    run = tensim.compile(dense, **options).run()
    assert run.report.to_dict() == json.loads(report.read_text())
    assert str(run.report) == text
    assert run.outputs["y"].tobytes() == np.load(outputs)["y"].tobytes()


def test_a_seed_fills_what_a_file_or_a_dict_lacks(dense, tmp_path):
    program, bias = tensim.compile(dense), np.arange(128, dtype=np.float32)
    np.savez(tmp_path / "bias.npz", bias=bias)

    def y(inputs, seed):
        return program.run(inputs, random=seed).outputs["y"].tobytes()

    assert y({"bias": bias}, 1) == y(tmp_path / "bias.npz", 1) != y({"bias": bias}, 2)


def test_timing_only_counts_the_same_cycles(dense):
    program = tensim.compile(dense)
    timed = program.run(timing_only=True)
    assert (timed.outputs, timed.report.cycles) == ({}, program.run(threads=1).report.cycles)


def test_a_program_comes_back_from_each_of_its_forms(dense, tmp_path):
    program = tensim.compile(dense)
    (tmp_path / "dense.tbin").write_bytes(program.to_bytes())
    (tmp_path / "tiles.yaml").write_text(program.schedule())
    again = [
        tensim.compile(tmp_path / "dense.tbin"),
        tensim.compile(program.disassemble(), name="dense.tasm"),
        tensim.compile(dense, schedule=tmp_path / "tiles.yaml"),
    ]
    assert [each.to_bytes() for each in again] == [program.to_bytes()] * 3


def test_a_program_runs_on_another_machine(dense):
    program = tensim.compile(dense)
    slow = program.machine.replace({"dram.channels": 1})
    assert program.run(machine=slow).report.cycles > program.run().report.cycles


def test_a_report_is_a_frame_of_layers(root):
    report = tensim.compile(root / "examples" / "attention.arr").run(timing_only=True).report
    layers = report.to_frame()
    assert len(layers) > 1
    assert layers["cycles"].sum() == report.cycles
    assert layers["dram.read_bytes"].sum() == report.to_dict()["dram"]["read_bytes"]


def test_a_notebook_gets_the_commands_page(dense, command, tmp_path):
    command("run", dense, "--html", tmp_path / "page.html")
    cell = tensim.compile(dense).run()._repr_html_()
    page = re.fullmatch(r'<iframe srcdoc="([^"]*)" [^<>]*></iframe>', cell)[1]
    same = html.unescape(page) == (tmp_path / "page.html").read_text()
    assert same


def test_a_run_survives_pickling(dense):
    def forms(run):
        report = run.report
        return run.outputs["y"].tobytes(), str(report), report.to_dict(), hash(report.to_html())

    run = tensim.compile(dense).run()
    assert forms(pickle.loads(pickle.dumps(run))) == forms(run)


@pytest.mark.parametrize(
    "preset", ["typical", "diannao", "gemmini", "tpu-v1", "tpu-v3", "tpu-v6e", "tensor-core"]
)
def test_a_machine_survives_pickling(preset, command):
    machine = tensim.Machine(preset)
    assert {pickle.loads(pickle.dumps(machine))} == {machine}
    assert (machine.name, machine.to_yaml()) == (preset, command("machines", preset))


def test_overrides_are_python_values():
    overrides = {"matrix": {"rows": 8}, "matrix.overlap": False, "matrix.rate.f64": None}
    text = "extends: typical\nname: typical\nmatrix: {rows: 8, overlap: false, rate: {f64: null}}"
    assert tensim.Machine().replace(overrides) == tensim.Machine.from_yaml(text) != tensim.Machine()


def test_a_what_if_row_is_a_run_on_that_machine():
    source = "input x: f32[4096]\noutput y: f32[4096]\ny = exp(x)\n"
    program = tensim.compile(source)
    assert program.run().report.what_if == []
    rows = program.run(what_if=True).report.what_if
    assert rows
    for row in rows:
        machine = tensim.Machine("typical", dict(each.split("=") for each in row["set"]))
        assert tensim.compile(source, machine).run().report.cycles == row["cycles"]
