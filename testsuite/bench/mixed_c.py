"""Times the C that `--emit c` makes of examples/matmul.c against that source, all at `gcc -O3`.

Fails unless the mixed code is 1.39 times as fast as the source: the paper's best ratio.
"""

import argparse
import array
import ctypes
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2] / "examples/matmul.c"
TARGET = 1.39
# The flags that make each variant.
VARIANTS = {"source": None, "tiled": [], "mixed": ["--precision", "f32"]}


def build(tensim: str, size: int, flags: list[str] | None, library: Path) -> ctypes.CDLL:
    sizes, source = [f"-D{name}={size}" for name in "MNK"], SOURCE
    if flags is not None:
        source = library.with_suffix(".c")
        subprocess.run([tensim, "compile", SOURCE, *sizes, *flags, "-o", source], check=True)
    subprocess.run(["gcc", "-O3", "-shared", "-fPIC", *sizes, source, "-o", library], check=True)
    return ctypes.CDLL(str(library))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tensim", default="tensim", help="the command to test")
    parser.add_argument("--size", type=int, default=1024, help="M, N and K")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest run counts")
    options = parser.parse_args()
    rng, count = random.Random(0), options.size**2
    a, b = (array.array("d", (rng.random() for _ in range(count))) for _ in range(2))
    results = {name: array.array("d", bytes(8 * count)) for name in VARIANTS}
    seconds = dict.fromkeys(VARIANTS, float("inf"))
    with tempfile.TemporaryDirectory() as work:
        libraries = {
            name: build(options.tensim, options.size, flags, Path(work, f"{name}.so"))
            for name, flags in VARIANTS.items()
        }
        for _ in range(options.repeats):
            for name, library in libraries.items():
                pointers = [
                    ctypes.c_void_p(each.buffer_info()[0]) for each in (results[name], a, b)
                ]
                start = time.process_time()
                library.matmul(*pointers)
                seconds[name] = min(seconds[name], time.process_time() - start)

    for name, result in results.items():
        error = sum(abs(x - y) for x, y in zip(result, results["source"], strict=True))
        ratio = seconds["source"] / seconds[name]
        print(f"{name:7}{seconds[name]:7.3f} s {ratio:6.2f}x   error {error / options.size**3:.2g}")
    print(f"mixed against tiled: {seconds['tiled'] / seconds['mixed']:.2f}x")
    is_right = results["tiled"] == results["source"] != results["mixed"]
    return int(not is_right or seconds["source"] / seconds["mixed"] < TARGET)


if __name__ == "__main__":
    sys.exit(main())
