"""A compiler for one kind of array program, `y = matmul(x, w)`, to show `tensim test --compiler`.

It keeps all of `w` in SB, and streams as many rows of `x` at a time as the machine has room for.
"""

import argparse
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

BYTES = {"i8": 1, "f16": 2, "i32": 4, "f32": 4}
UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


@dataclass
class Matrix:
    role: str
    name: str
    dtype: str
    rows: int
    cols: int

    @property
    def row_bytes(self) -> int:
        return self.cols * BYTES[self.dtype]

    def descriptors(self, memory: str, first: int, rows: int) -> list[str]:
        """Makes `t0` some rows in DRAM, and the scratchpad's own descriptor their place in it."""
        shape = f"({rows}, {self.cols})"
        return [
            f"tensor.{self.dtype} t0, dram[{self.name} + {first * self.row_bytes}], {shape}",
            f"tensor.{self.dtype} {memory.upper()}, {memory}[0], {shape}",
        ]


def parse(source: str, defines: dict[str, str]) -> list[Matrix]:
    """The result, and then the two operands."""
    source = re.sub(r"#.*", "", source)
    params = dict(re.findall(r"(\w+) *= *(\d+)", source)) | defines
    declared = re.findall(r"(input|output) +(\w+): *(\w+)\[(\w+), *(\w+)\]", source)
    matrices = {
        name: Matrix(role, name, dtype, int(params.get(rows, rows)), int(params.get(cols, cols)))
        for role, name, dtype, rows, cols in declared
        if dtype in BYTES
    }
    product = re.search(r"^(\w+) = matmul\((\w+), *(\w+)\) *$", source, re.MULTILINE)
    if product is None or not matrices.keys() >= set(product.groups()):
        sys.exit(f"toycc: expected `y = matmul(x, w)`, on matrices of {', '.join(BYTES)}")
    return [matrices[name] for name in product.groups()]


def capacities(machine: Path) -> dict[str, int]:
    """The bytes of each scratchpad, which the file gives as in `128 KiB`."""
    keys = json.loads(machine.read_text(encoding="utf-8"))
    sizes = {memory: keys[memory]["size"].split() for memory in ("nbin", "sb", "nbout")}
    return {memory: int(float(count) * UNITS[unit]) for memory, (count, unit) in sizes.items()}


def generate(y: Matrix, x: Matrix, w: Matrix, room: dict[str, int]) -> list[str]:
    if w.rows * w.row_bytes > room["sb"]:
        sys.exit(f"toycc: `{w.name}` does not fit in SB's {room['sb']} bytes")
    tile = min(room["nbin"] // x.row_bytes, room["nbout"] // y.row_bytes)
    if tile == 0:
        sys.exit("toycc: not even one row fits")
    lines = [f".{it.role} {it.name}: {it.dtype}[{it.rows}, {it.cols}]" for it in (x, w, y)]
    lines += [".equ NBIN = t1", ".equ SB = t2", ".equ NBOUT = t3"]
    lines += [*w.descriptors("sb", 0, w.rows), "loadv.sb.dram SB, t0"]
    for first in range(0, x.rows, tile):
        rows = min(tile, x.rows - first)
        lines += [*x.descriptors("nbin", first, rows), "loadv.nbin.dram NBIN, t0"]
        lines += [*y.descriptors("nbout", first, rows), "gemm NBOUT, NBIN, SB"]
        lines += ["storev.dram.nbout t0, NBOUT"]
    return [*lines, "halt"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("-o", dest="output", type=Path, required=True)
    parser.add_argument("-m", dest="machine", type=Path, required=True)
    parser.add_argument("-D", dest="defines", action="append", default=[], metavar="NAME=VALUE")
    arguments = parser.parse_args()
    defines = dict(define.split("=", 1) for define in arguments.defines)
    y, x, w = parse(arguments.source.read_text(encoding="utf-8"), defines)
    lines = generate(y, x, w, capacities(arguments.machine))
    arguments.output.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
