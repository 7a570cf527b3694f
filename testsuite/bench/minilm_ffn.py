"""Runs examples/minilm_ffn.arr straight from the model's own file, and checks it against NumPy.

The reference is computed in f64. Ours may be off by no more than a few times what NumPy's own f32
is off by, which is what "within rounding" means here.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

ROOT = Path(__file__).resolve().parents[2]
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TOKENS = 128
# A single chain of 1,536 additions rounds worse than NumPy's blocked sums do.
TOLERANCE = 8

Floats = NDArray[np.floating[Any]]


def feed_forward(x: Floats, weights: dict[str, Floats]) -> Floats:
    """In the type of `x`."""

    def parameters(name: str) -> tuple[Floats, Floats]:
        prefix = f"encoder.layer.0.{name}"
        return weights[f"{prefix}.weight"].astype(x.dtype), weights[f"{prefix}.bias"]

    def linear(x: Floats, name: str) -> Floats:
        weight, bias = parameters(name)
        return x @ weight.T + bias

    hidden = linear(x, "intermediate.dense")
    erf = np.vectorize(math.erf, otypes=[x.dtype])
    total = x + linear(0.5 * hidden * (1 + erf(hidden * math.sqrt(0.5))), "output.dense")
    scale, shift = parameters("output.LayerNorm")
    spread = np.sqrt(total.var(axis=-1, keepdims=True) + 1e-12)
    y: Floats = (total - total.mean(axis=-1, keepdims=True)) / spread * scale + shift
    return y


def simulate(tensim: Path, x: Floats, weights: str) -> Floats:
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder, "x.npy"), Path(folder, "y.npy")
        np.save(given, x)
        files = ["--in", weights, "--in", f"x={given}", "--out", str(result)]
        subprocess.run([tensim, "run", ROOT / "examples/minilm_ffn.arr", *files], check=True)
        y: Floats = np.load(result)
        return y


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    default = ROOT / "target/release/tensim"
    parser.add_argument("--tensim", type=Path, default=default, metavar="FILE")
    tensim = parser.parse_args().tensim

    file = hf_hub_download(MODEL, "model.safetensors")
    weights = load_file(file)
    # Real rows of the embedding table, at the unit variance that the layer sees.
    rows = weights["embeddings.word_embeddings.weight"][2000 : 2000 + TOKENS]
    x = rows / rows.std(axis=-1, keepdims=True)

    exact = feed_forward(x.astype(np.float64), weights)
    ours, numpy = (
        float(np.abs(y - exact).max() / np.abs(exact).max())
        for y in (simulate(tensim, x, file), feed_forward(x, weights))
    )
    print(f"largest error, relative to the largest output: ours {ours:.1e}, NumPy's {numpy:.1e}")
    return 0 if ours <= TOLERANCE * numpy else 1


if __name__ == "__main__":
    sys.exit(main())
