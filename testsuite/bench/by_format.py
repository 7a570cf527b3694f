"""Prints the table in docs/precision.md: what each format costs and loses, for two models."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download

ROOT = Path(__file__).resolve().parents[2]
PRECISIONS = "f16 bf16 e4m3 e5m2 bf16x2 f16x2 bf16x3 i8 fp8 mxint8 mxfp8 mxfp6 mxfp4 nvfp4"
FORMATS = [
    "",
    *(f"--precision {name}" for name in PRECISIONS.split()),
    *(f"--weights {name}" for name in ("i8", "i4", "mxfp4", "nvfp4")),
    "--sparsity 2:4",
]


class Model:
    """Its first run is the one that the later ones are compared with."""

    def __init__(self, tensim: Path, output: str | None, *arguments: str | Path) -> None:
        self.command = [tensim, "run", *arguments, "--set=matrix.sparsity=[2:4]", "--json=-"]
        self.output = output
        self.exact: np.ndarray | None = None

    def cells(self, flags: str, out: Path) -> list[str]:
        done = subprocess.run([*self.command, *flags.split(), "--out", out], capture_output=True)
        if done.returncode == 1:
            return ["overflows", "", "", ""]
        done.check_returncode()
        with np.load(out) as outputs:
            values = outputs[self.output or outputs.files[0]].astype(float)
        self.exact = values if self.exact is None else self.exact
        error = np.linalg.norm(values - self.exact) / np.linalg.norm(self.exact)
        report = json.loads(done.stdout)
        traffic = report["dram"]["read_bytes"] + report["dram"]["write_bytes"]
        return [
            f"{error:.1e}".replace("e-0", "e-") if error else "0",
            f"{report['cycles'] / 1e6:.1f}",
            f"{traffic / 1e6:.0f}",
            f"{report['energy_pj']['total'] / 1e9:.0f}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("resnet", type=Path, metavar="DIR", help="holds model.onnx and inputs.npz")
    default = ROOT / "target/release/tensim"
    parser.add_argument("--tensim", type=Path, default=default, metavar="FILE")
    args = parser.parse_args()
    stored = json.loads((ROOT / "testsuite/llm/smollm2.json").read_text())
    smol = snapshot_download(stored["model"], allow_patterns=["config.json", "model.safetensors"])
    with tempfile.TemporaryDirectory() as scratch:
        ids, out = Path(scratch, "ids.npz"), Path(scratch, "out.npz")
        np.savez(ids, input_ids=np.array([stored["prompt"]]))
        sizes = [f"-Dtokens={len(stored['prompt'])}", "-Ddtype=f32", "-Dsum_dtype=f32"]
        models = [
            Model(
                args.tensim, None, args.resnet / "model.onnx", "--in", args.resnet / "inputs.npz"
            ),
            Model(args.tensim, "logits", smol, *sizes, "--in", ids),
        ]
        for flags in FORMATS:
            cells = [cell for model in models for cell in model.cells(flags, out)]
            print("|", " | ".join([f"`{flags}`" if flags else "f32", *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
