"""Writes the node tests of the installed onnx into a new folder, for `validate onnx-nodes`.

Each test gets a folder with its `model.onnx`, and an `input_N.pb` or `output_N.pb` for each tensor
of the graph, by position. Sequences and optionals get no file, since tensim refuses their models.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase


def as_tensor(name: str, data: np.ndarray | onnx.TensorProto) -> onnx.TensorProto:
    array = onnx.numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else data
    return onnx.numpy_helper.from_array(np.asarray(array), name)


def write(case: TestCase, folder: Path) -> None:
    assert case.model is not None and case.data_sets is not None
    folder.mkdir(parents=True)
    onnx.save_model(case.model, folder / "model.onnx")
    graph, [(inputs, outputs)] = case.model.graph, case.data_sets
    for kind, declared, given in ("input", graph.input, inputs), ("output", graph.output, outputs):
        for position, (info, data) in enumerate(zip(declared, given, strict=True)):
            if info.type.HasField("tensor_type"):
                onnx.save_tensor(as_tensor(info.name, data), folder / f"{kind}_{position}.pb")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder: Path = parser.parse_args().folder
    # Some cases overflow or divide by zero on purpose.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        cases = collect_testcases()
    for case in cases:
        write(case, folder / case.name)


if __name__ == "__main__":
    main()
