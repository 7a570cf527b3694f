"""Holds tensim against gcc on PolyBench/C 4.2.1, bit for bit, on random inputs.

Every kernel goes through `--emit c`, and also runs on the accelerator. Each is built as a shared
library and called directly, since PolyBench's own dumps have two decimals.
"""

import argparse
import array
import ctypes
import json
import math
import random
import re
import struct
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# For each C type: the code of `array`, and the name in safetensors.
TYPES = {"double": ("d", "F64"), "float": ("f", "F32"), "int": ("i", "I32"), "base": ("b", "I8")}
SCALARS: dict[str, Any] = {"double": ctypes.c_double, "float": ctypes.c_float, "int": ctypes.c_int}


class Failure(Exception):
    """A kernel's check did not pass."""


@dataclass
class Argument:
    name: str
    type: str
    shape: list[int]
    values: "array.array[Any]"


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Failure(done.stderr)
    return done.stdout


def arguments(source: Path, flags: list[str]) -> tuple[str, list[Argument]]:
    """The name of a kernel's function, and seeded values for its arguments."""
    text = run("gcc", "-E", "-dD", *flags, source)
    macros = dict(re.findall(r"#define (\w+) (\d+)$", text, re.MULTILINE))
    ((function, declarations),) = re.findall(r"void (kernel_\w+)\(([^)]*)\)", text)
    rng, found = random.Random(function), []
    for declaration in declarations.split(","):
        kind, name = re.findall(r"\w+", declaration)[:2]
        shape = [int(size) for size in re.findall(r"\[\s*(\d+)", declaration)]
        count = math.prod(shape)
        if kind == "int" and not shape:
            values: list[float] = [int(macros[name.upper()])]
        elif kind in ("int", "base"):
            values = [rng.randrange(4 if kind == "base" else 1000) for _ in range(count)]
        else:
            values = [rng.uniform(0.1, 1) for _ in range(count)]
            # A heavy diagonal keeps the solvers finite.
            if "solvers" in source.parts and len(shape) == 2:
                for index in range(min(shape)):
                    values[index * shape[1] + index] += shape[0]
            if "durbin" in source.parts:
                values = [value / count for value in values]
        found.append(Argument(name, kind, shape, array.array(TYPES[kind][0], values)))
    return function, found


def call(library: Path, function: str, given: list[Argument]) -> dict[str, bytes]:
    """What each array holds after the kernel."""
    arrays = {each.name: each.values[:] for each in given if each.shape}
    getattr(ctypes.CDLL(str(library)), function)(
        *(
            ctypes.c_void_p(arrays[each.name].buffer_info()[0])
            if each.shape
            else SCALARS[each.type](each.values[0])
            for each in given
        )
    )
    if any(math.isnan(value) for values in arrays.values() for value in values):
        raise Failure("the results hold NaN, which would hide a difference")
    return {name: values.tobytes() for name, values in arrays.items()}


def save(path: Path, given: list[Argument]) -> None:
    header, data = {}, b""
    for each in given:
        start, data = len(data), data + each.values.tobytes()
        offsets = [start, len(data)]
        header[each.name] = {
            "dtype": TYPES[each.type][1],
            "shape": each.shape,
            "data_offsets": offsets,
        }
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def load(path: Path) -> dict[str, bytes]:
    raw = path.read_bytes()
    end = 8 + struct.unpack("<Q", raw[:8])[0]
    header = json.loads(raw[8:end])
    header.pop("__metadata__", None)
    return {name: raw[end:][slice(*entry["data_offsets"])] for name, entry in header.items()}


def compare(what: str, expected: dict[str, bytes], actual: dict[str, bytes]) -> None:
    if wrong := [name for name in expected if actual[name] != expected[name]]:
        raise Failure(f"{what} gives other bits in {', '.join(wrong)}")


def check(tensim: str, root: Path, source: Path, dataset: str, work: Path) -> str:
    flags = [f"-I{root / 'utilities'}", f"-I{source.parent}", f"-D{dataset}_DATASET"]
    function, given = arguments(source, flags)
    before = {each.name: each.values.tobytes() for each in given if each.shape}

    def native(path: Path, *options: str) -> dict[str, bytes]:
        library = work / f"{path.stem}.so"
        shared = ["-shared", "-fPIC", "-Dstatic=", "-ffp-contract=off"]
        run(
            "gcc",
            *shared,
            *options,
            *flags,
            path,
            root / "utilities/polybench.c",
            "-lm",
            "-o",
            library,
        )
        return call(library, function, given)

    expected = native(source)
    if expected == before:
        raise Failure("the kernel changes nothing")
    emitted = work / f"{source.stem}-new.c"
    run(tensim, "compile", source, *flags, "--emit", "c", "-o", emitted)
    # Some of PolyBench's own code outside the regions is indented misleadingly, or unused.
    lenient = ["-Wno-misleading-indentation", "-Wno-unused"]
    run("gcc", "-Wall", "-Werror", *lenient, "-fsyntax-only", *flags, emitted)
    # The source's own loops would pass too, so they must not be the ones that run.
    before_fallback, after_fallback = emitted.read_text().split("/* The source's loops. */")
    emitted.write_text(f"{before_fallback}__builtin_trap();{after_fallback}")
    compare("--emit c", expected, native(emitted, "-O1"))
    outcome = "same bits, " + ("tiled" if "+= 32" in emitted.read_text() else "not tiled")

    inputs, outputs = work / "in.safetensors", work / "out.safetensors"
    save(inputs, given)
    report = run(tensim, "run", source, *flags, "--in", inputs, "--out", outputs, "--json", "-")
    compare("the accelerator", expected, before | load(outputs))
    return f"{outcome}; on the accelerator: same bits, {json.loads(report)['cycles']:,} cycles"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="the folder of PolyBench/C 4.2.1")
    parser.add_argument("kernels", nargs="*", help="check only these")
    parser.add_argument("--tensim", default="tensim", help="the command to test")
    parser.add_argument("--dataset", default="SMALL", choices=["MINI", "SMALL", "MEDIUM"])
    options = parser.parse_args()
    root = options.checkout.resolve()
    sources = [root / line for line in (root / "utilities/benchmark_list").read_text().split()]
    sources = [each for each in sources if each.stem in options.kernels or not options.kernels]
    failures = 0
    with tempfile.TemporaryDirectory() as work:
        for source in sources:
            try:
                outcome = check(options.tensim, root, source, options.dataset, Path(work))
            except Failure as failure:
                outcome, failures = f"FAILED: {failure}", failures + 1
            print(f"{source.stem:15} {outcome}", flush=True)
    print(f"{len(sources) - failures} of {len(sources)} passed")
    return int(failures > 0 or not sources)


if __name__ == "__main__":
    sys.exit(main())
