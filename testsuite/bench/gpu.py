"""Checks `--emit cuda` on this host's GPU: its bits, and its speed beside cuBLAS and cuDNN.

It needs nvcc and PyTorch. The exit code is 1 if a target is missed.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

HERE = Path(__file__).resolve().parent
RUNS = 20
GPUS = {(8, 0): ("sm_80", "ampere"), (8, 9): ("sm_89", "ada"), (9, 0): ("sm_90", "hopper")}


@dataclass(frozen=True)
class Conv:
    filters: int
    side: int
    channels: int
    kernel: int
    stride: int
    pad: int

    def source(self) -> str:
        out = (self.side + 2 * self.pad - self.kernel) // self.stride + 1
        return (
            f"input x: f16[1, {self.channels}, {self.side}, {self.side}]\n"
            f"input w: f16[{self.filters}, {self.channels}, {self.kernel}, {self.kernel}]\n"
            f"output y: f32[1, {self.filters}, {out}, {out}]\n"
            f"y = conv(x, w, stride = {self.stride}, pad = {self.pad})\n"
        )

    def cudnn(self) -> float:
        x = random(1, self.channels, self.side, self.side)
        w = random(self.filters, self.channels, self.kernel, self.kernel)
        return best(partial(torch.conv2d, x, w, stride=self.stride, padding=self.pad))


# The layers of Table 2 in Zhuang et al. whose channels or filters are no multiple of a fragment.
RAGGED = {
    "Conv1": Conv(96, 227, 3, 11, 4, 0),
    "Conv2": Conv(486, 32, 1024, 3, 1, 1),
    "Conv3": Conv(324, 64, 512, 3, 1, 1),
}


def random(*shape: int) -> object:
    return torch.randn(shape, dtype=torch.float16, device="cuda")


def best(work: Callable[[], object]) -> float:
    """Milliseconds, timed as the harness does."""
    times = []
    for _ in range(RUNS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(float(start.elapsed_time(end)))
    return min(times)


def ours(tensim: Path, arch: str, source: str, *flags: str) -> float:
    """The least milliseconds that the harness prints."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.arr").write_text(source)
        run = partial(subprocess.check_output, cwd=folder, text=True)
        run([tensim, "compile", "k.arr", "--arch", arch, "--harness", "-o", "k.cu", *flags])
        run(["nvcc", f"-arch={arch}", "k.cu", "-o", "k"])
        return float(run(["./k", "--repeat", str(RUNS)]).split()[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    default = HERE.parents[1] / "target/release"
    parser.add_argument("--bin", type=Path, default=default, help="holds tensim and validate")
    folder = parser.parse_args().bin.resolve()
    if not torch.cuda.is_available() or torch.cuda.get_device_capability() not in GPUS:
        parser.error("this needs a GPU of compute capability 8.0, 8.9 or 9.0")
    arch, arithmetic = GPUS[torch.cuda.get_device_capability()]
    print(torch.cuda.get_device_name(), flush=True)
    torch.backends.cudnn.benchmark = True
    time = partial(ours, folder / "tensim", arch)

    gains = []
    for name, conv in RAGGED.items():
        padded = time(conv.source(), f"--arithmetic={arithmetic}")
        # The paper's baseline is `fmaf` on the lanes, and not lanes that imitate Tensor Cores.
        gains.append(time(conv.source(), "--disable=pad") / padded)
        versus = f"{gains[-1]:.2f}x the speed without `pad`, {conv.cudnn() / padded:.2f}x cuDNN's"
        print(f"{name}: {padded:.3f} ms, {versus}", flush=True)
    gain = statistics.geometric_mean(gains)
    print(f"`pad` gains {gain:.2f}x in geometric mean; the target is 1.62x")

    product = time((HERE / "matmul.arr").read_text(), "-Dn=4096", f"--arithmetic={arithmetic}")
    share = best(partial(torch.matmul, random(4096, 4096), random(4096, 4096))) / product
    print(f"4096^3: {product:.3f} ms, {share:.2f}x cuBLAS's speed; the target is 0.5x", flush=True)

    bits = subprocess.run([folder / "validate", "cuda", "--gpu", arch], check=False)
    return int(bits.returncode != 0 or gain < 1.62 or share < 0.5)


if __name__ == "__main__":
    sys.exit(main())
