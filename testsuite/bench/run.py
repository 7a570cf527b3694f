"""Runs tensim and its peers side by side, and prints ratios of CPU time and peak memory.

Times are the whole process for tensim, and the work alone for a peer. docs/performance.md
describes the cases. The exit code is 1 if a target is missed, and 2 if a case cannot be run.
"""

import argparse
import csv
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import measure
from measure import Cost, MeasureError

HERE = Path(__file__).resolve().parent
MB = 1e6
TRIPS = (100_000, 5_000_000)
FORMATS = {
    "i4": "left=i4 right=i4 sums=i32 block=0",
    "e2m1": "block=0",
    "MXFP8": "left=e4m3 right=e4m3",
    "MXFP6": "left=e3m2 right=e3m2",
    "MXFP4": "",
    "MXINT8": "left=i8 right=i8",
    "NVFP4": "scales=e4m3 block=16",
    "f16 by scaled i4": "left=f16 right=i4 scales=f16",
}


@dataclass(frozen=True)
class Row:
    """One figure of ours beside what it is held against."""

    what: str
    ours: float
    against: str
    theirs: float
    unit: str
    most: float | None = None
    """The target for ours / theirs."""

    @property
    def missed(self) -> bool:
        return self.most is not None and self.ours > self.most * self.theirs

    def __str__(self) -> str:
        target = "" if self.most is None else f"at most {ratio(self.most)}"
        return (
            f"  {self.what:32}{self.ours:9.1f} {self.unit:3} {self.against:20}"
            f"{self.theirs:10.1f} {self.unit:3}{ratio(self.ours / self.theirs):>9}  "
            f"{target}{'  MISSED' if self.missed else ''}"
        ).rstrip()


def ratio(value: float) -> str:
    return f"1/{1 / value:.0f}" if 0 < value < 0.01 else f"{value:.2f}x"


def cpu(what: str, ours: Cost, against: str, theirs: Cost, most: float | None = None) -> Row:
    return Row(what, ours.cpu * 1e3, against, theirs.cpu * 1e3, "ms", most)


def memory(ours: Cost, against: str, limit: float, most: float | None = None) -> Row:
    return Row("peak memory", ours.peak_bytes / MB, against, limit / MB, "MB", most)


def needed(path: Path | None, flag: str, *parts: str) -> Path:
    if path is None:
        raise MeasureError(f"this case needs {flag}")
    file = path.joinpath(*parts)
    if not file.exists():
        raise MeasureError(f"{file} does not exist: see {flag}")
    return file


@dataclass(frozen=True)
class Bench:
    tensim: Path
    models: Path | None
    scalesim: Path | None
    layers: list[str] | None
    runs: int
    scratch: Path

    def cost(self, *arguments: str | Path, threads: int = 1) -> Cost:
        return measure.best([self.tensim, *arguments, "--threads", str(threads)], self.runs)

    def report(self, *arguments: str | Path) -> dict[str, Any]:
        command: measure.Command = [self.tensim, "run", *arguments, "--timing-only", "--json", "-"]
        report: dict[str, Any] = json.loads(measure.once(command)[1])
        return report

    def model(self, name: str) -> tuple[Path, Path]:
        folder = partial(needed, self.models, "--models", name)
        return folder("model.onnx"), folder("inputs.npz")


def matmul(bench: Bench) -> Iterator[Row]:
    source = HERE / "matmul.arr"
    numpy = measure.peer("numpy", "2048", str(bench.runs))
    ours = bench.cost("run", source, "-D", "n=2048")
    yield cpu("f16 2048^3 with values", ours, "NumPy, f32", numpy, 1.25)
    yield memory(ours, "NumPy, f32", numpy.peak_bytes)
    large, small = (bench.report(source, "-D", f"n={n}")["instructions"] for n in (4096, 1024))
    yield Row("instructions for 4096^3", large["static"], "for 1024^3", small["static"], "", 1.5)


def formats(bench: Bench) -> Iterator[Row]:
    run: measure.Command = [bench.tensim, "run", "--threads=1"]
    plain, commands = [*run, HERE / "matmul.arr"], {}
    for name, types in FORMATS.items():
        defines = (f"-D{it}" for it in types.split())
        commands[f"{name}, 2048^3"] = [*run, HERE / "formats.arr", *defines]
    for name in ("i8", "fp8", "mxfp6", "mxfp4", "nvfp4"):
        commands[f"f16, --precision {name}"] = [*plain, "--precision", name]
    f16, *costs = measure.best_of_each([plain, *commands.values()], bench.runs)
    for what, cost in zip(commands, costs, strict=True):
        yield cpu(what, cost, "f16", f16, 1.5)


def arithmetic(bench: Bench) -> Iterator[Row]:
    plain: measure.Command = [bench.tensim, "run", HERE / "matmul.arr", "-Dn=1024", "--threads=1"]
    gpus = ("volta", "ampere", "hopper")
    commands = [[*plain, f"--arithmetic={gpu}"] for gpu in gpus]
    fused, *costs = measure.best_of_each([plain, *commands], bench.runs)
    for gpu, cost in zip(gpus, costs, strict=True):
        yield cpu(f"f16 1024^3 as on {gpu}", cost, "fused", fused, 25)


def scalesim(bench: Bench) -> Iterator[Row]:
    file = partial(needed, bench.scalesim, "--scalesim")
    topology, config = file("topologies/conv_nets/Resnet18.csv"), file("configs/scale.cfg")
    if bench.layers:
        header, *lines = topology.read_text().splitlines()
        rows = {line.split(",")[0]: line for line in lines}
        if unknown := [name for name in bench.layers if name not in rows]:
            raise MeasureError(f"no layer is called {unknown[0]}: there are {', '.join(rows)}")
        topology = bench.scratch / "layers.csv"
        topology.write_text("\n".join([header, *(rows[name] for name in bench.layers)]))
    peer = measure.peer("scalesim", topology, config)
    ours = bench.cost("run", topology, "-m", config)
    # On a few layers, starting our process is most of our time.
    yield cpu("compile and timing", ours, "SCALE-Sim", peer, None if bench.layers else 1e-4)
    yield memory(ours, "SCALE-Sim", peer.peak_bytes)
    yield memory(ours, "limit", 100 * MB, 1)


def network(name: str, most: float, bench: Bench, *, is_large: bool = False) -> Iterator[Row]:
    """A large network has enough work in each instruction to be held to gaining from threads."""
    (model, inputs), program = bench.model(name), bench.scratch / "model.tbin"
    peer = measure.peer("onnxruntime", model, inputs, str(bench.runs))
    compiled = bench.cost("compile", model, "--in", inputs, "-o", program)
    one = bench.cost("run", program, "--in", inputs)
    yield cpu("from .tbin with values", one, "onnxruntime", peer, most)
    yield memory(one, "onnxruntime", peer.peak_bytes)
    if is_large:
        two = bench.cost("run", program, "--in", inputs, threads=2).elapsed
        yield Row("elapsed on two threads", two * 1e3, "on one", one.elapsed * 1e3, "ms", 1 / 1.6)
    if name == "resnet50":
        yield Row("compile", compiled.cpu * 1e3, "limit", 1e3, "ms", 1)
        whole = bench.cost("run", model, "--in", inputs)
        yield memory(whole, "3 x file + 200 MB", 3 * model.stat().st_size + 200 * MB, 1)


def timing(bench: Bench) -> Iterator[Row]:
    model, inputs = bench.model("resnet18")
    peer = measure.peer("onnxruntime", model, inputs, str(bench.runs))
    ours = bench.cost("run", model, "--timing-only")
    yield cpu("ResNet-18, compile and timing", ours, "onnxruntime", peer, 2)


def smollm2(bench: Bench) -> Iterator[Row]:
    file = partial(needed, bench.models, "--models", "smollm2")
    peer = measure.peer("decoding", file("model.onnx"), "8", "64")
    ours = bench.cost("generate", file("original"), "--prompt-length=8", "--new-tokens=64")
    yield cpu("64 tokens with values", ours, "onnxruntime", peer, 2.5)


def lengths(bench: Bench) -> Iterator[Row]:
    stream = (
        "next: rem.i64 r2, r1, 2\nmult.i64 r2, r2, 4096\nmult.i64 r3, r1, 4096\n"
        "tensor.f32 t0, nbin[r2], (1024)\ntensor.f32 t1, dram[r3], (1024)\n"
        "loadv.nbin.dram t0, t1\nexpv t0, t0\nadd.i64 r1, r1, 1\nblt.i64 r1, TRIPS, next\n"
    )
    source = bench.scratch / "stream.tasm"
    source.write_text(f".equ TRIPS = 1\n{stream}")
    few, many = (bench.cost("run", source, "--timing-only", f"-DTRIPS={n}") for n in TRIPS)
    yield cpu("50 x the trips of a loop", many, "1 x", few, 4)
    file = partial(needed, bench.scalesim, "--scalesim")
    small, large = (
        bench.cost("run", file(f"topologies/{name}.csv"), "-m", file("configs/scale.cfg"))
        for name in ("conv_nets/Resnet18", "llama/llama3b")
    )
    yield cpu("llama3b.csv", large, "Resnet18.csv", small, 100)


def cores(bench: Bench) -> Iterator[Row]:
    run: measure.Command = [bench.tensim, "run", bench.model("resnet50")[0], "--timing-only"]
    run.append("--threads=1")
    machines = {"typical, 16 channels": "--set=dram.channels=16", "mesh-64": "--machine=mesh-64"}
    for name, flag in machines.items():
        commands = [[*run, flag, f"--set=cores={count}"] for count in (1, 64)]
        one, many = measure.best_of_each(commands, bench.runs)
        yield cpu(f"64 cores of {name}", many, "one core", one, 5)


def what_if(bench: Bench) -> Iterator[Row]:
    run: measure.Command = [bench.tensim, "run", bench.model("resnet18")[0], "--timing-only"]
    for machine in ("typical", "tpu-v6e", "mesh-64"):
        plain: measure.Command = [*run, "--threads=1", f"--machine={machine}"]
        one, table = measure.best_of_each([plain, [*plain, "--what-if"]], bench.runs)
        yield cpu(f"ResNet-18 on {machine}", table, "without --what-if", one, 12)


def check(bench: Bench) -> Iterator[Row]:
    kernel = HERE.parents[1] / "examples/flash.tasm"
    for length in (1024, 4096):
        command: measure.Command = ["run", kernel, "-D", f"N={length}"]
        checked, plain = bench.cost(*command, "--check"), bench.cost(*command)
        yield cpu(f"flash attention, N = {length}", checked, "without --check", plain, 3)


def scaling(bench: Bench) -> Iterator[Row]:
    def layers(count: int) -> str:
        rows = (f"layer{index},{64 + index},96,128,\n" for index in range(count))
        return "Layer,M,N,K,\n" + "".join(rows)

    def lines(count: int) -> str:
        head = "input v0: f32[64, 64]\noutput y: f32[64, 64]\n"
        body = (f"let v{index + 1} = v{index} * 0.5 + v0\n" for index in range(count))
        return f"{head}{''.join(body)}y = v{count}\n"

    def executed(count: int) -> str:
        return (
            "tensor.f32 t0, nbin[0], (64)\nmove.i64 r1, 0\n"
            "next: addv t0, t0, t0\nadd.i64 r1, r1, 1\n"
            f"less.i64 r2, r1, {count}\nbranch r2, next\nhalt\n"
        )

    for what, name, text, count in [
        ("layers", "layers.csv", layers, 50),
        ("source lines", "lines.arr", lines, 100),
        ("executed instructions", "loop.tasm", executed, 100_000),
    ]:
        costs, source = [], bench.scratch / name
        for size in (count, 10 * count):
            source.write_text(text(size))
            costs.append(bench.cost("run", source))
        yield cpu(f"10 x the {what}", costs[1], "1 x", costs[0], 12)
        yield memory(costs[1], "1 x", costs[0].peak_bytes, 1.1 if text is executed else None)


def sweep(bench: Bench) -> Iterator[Row]:
    model, table = bench.model("resnet50")[0], bench.scratch / "sweep.csv"
    vary = dict.fromkeys(["nbin.size", "sb.size", "nbout.size"], "64KiB,128KiB,256KiB,1024KiB")
    vary["dram.channels"] = "1,2,4,8,16"
    flags = [f"--vary={key}={values}" for key, values in vary.items()]
    cost, _ = measure.once([bench.tensim, "sweep", model, *flags, "--csv", table, "--threads=2"])
    yield Row("320 points on two threads", cost.elapsed, "limit", 60, "s", 1)
    with table.open() as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        report = bench.report(model, *(f"--set={key}={row[key]}" for key in vary))
        alone = report["cycles"], report["energy_pj"]["total"], report["bottleneck"]
        if alone != (int(row["cycles"]), float(row["energy_pj"]), row["bottleneck"]):
            raise MeasureError(f"a separate run gives {alone} for {row}")
    yield Row("rows that equal a separate run", len(rows), "points", 320, "")


def generate(bench: Bench) -> Iterator[Row]:
    examples = HERE.parents[1] / "examples"
    model: measure.Command = [examples / "llama-3-8b", "-m", examples / "datacentre.yaml"]
    model.append("--timing-only")
    for batch in (1, 8):
        step = bench.cost("run", *model, f"-Dbatch={batch}", "-Dpast=2175")
        sizes = ["--prompt-length=2048", "--new-tokens=256", f"--batch={batch}"]
        ours = bench.cost("generate", *model, *sizes)
        # A prefill's traffic grows with the batch, and a decode step's hardly does.
        most = 10 if batch == 1 else None
        yield cpu(f"2,048 + 256 tokens, batch {batch}", ours, "one decode step", step, most)
        yield memory(ours, "limit", 200 * MB, 1)
        command: measure.Command = [bench.tensim, "generate", *model, *sizes, "--json=-"]
        few, every = (json.loads(measure.once(command + it)[1]) for it in ([], ["--every-step"]))
        for key in ("tokens_per_second", "joules_per_token"):
            error = abs(few[key] / every[key] - 1) * 1e3
            yield Row(f"error in {key}", error, "1% of every step's", 10, "‰", 1)


CASES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "matmul": matmul,
    "formats": formats,
    "arithmetic": arithmetic,
    "resnet50": partial(network, "resnet50", 2, is_large=True),
    "vit": partial(network, "vit", 1.6, is_large=True),
    "mobilenetv3": partial(network, "mobilenetv3", 4),
    "minilm": partial(network, "minilm", 2.5),
    "resnet18-qdq": partial(network, "resnet18-qdq", 2),
    "timing": timing,
    "smollm2": smollm2,
    "lengths": lengths,
    "cores": cores,
    "what-if": what_if,
    "generate": generate,
    "check": check,
    "sweep": sweep,
    "scaling": scaling,
    "scalesim": scalesim,
}


def arguments() -> argparse.Namespace:
    shared = os.environ.get("TENSIM_SHARED")
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)} (default: all)")
    add("--tensim", type=Path, default=HERE.parents[1] / "target/release/tensim", metavar="FILE")
    add("--models", type=Path, metavar="DIR", help="holds CASE/model.onnx and CASE/inputs.npz")
    add(
        "--scalesim",
        type=Path,
        default=shared and Path(shared, "data/scalesim"),
        metavar="DIR",
        help="holds SCALE-Sim's topologies/ and configs/",
    )
    add("--layers", nargs="+", metavar="NAME", help="of Resnet18.csv (default: all, for minutes)")
    add("--runs", type=int, default=5, metavar="N", help="keep the best of N (default: 5)")
    args = parser.parse_args()
    if unknown := [case for case in args.cases if case not in CASES]:
        parser.error(f"no case is called {unknown[0]}: there are {', '.join(CASES)}")
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    return args


def main() -> int:
    args, status = arguments(), 0
    for case in args.cases or CASES:
        print(case, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(
                args.tensim, args.models, args.scalesim, args.layers, args.runs, Path(folder)
            )
            try:
                for row in CASES[case](bench):
                    print(row, flush=True)
                    status = max(status, int(row.missed))
            except MeasureError as error:
                print(f"error: {error}", file=sys.stderr)
                status = 2
    return status


if __name__ == "__main__":
    sys.exit(main())
