"""Prints how far each type of cache moves SmolLM2's logits and tokens from those of f32."""

import json
import tempfile
from pathlib import Path

import command
import numpy as np
from huggingface_hub import snapshot_download

TYPES = [
    ("f32", "f32"),
    ("f32", "i8"),
    ("f32", "fp8"),
    ("bf16", "bf16"),
    ("bf16", "i8"),
    ("bf16", "fp8"),
    ("bf16", "e4m3"),
]


def last_logits(tensim: Path, folder: str, flags: list[str], ids: list[int]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as scratch:
        given, out = Path(scratch, "in.npz"), Path(scratch, "out.npz")
        np.savez(given, input_ids=np.array([ids]))
        files: list[str | Path] = ["--in", given, "--out", out]
        command.call(tensim, "run", folder, *flags, f"-Dtokens={len(ids)}", *files)
        with np.load(out) as outputs:
            return np.array(outputs["logits"])


def main() -> None:
    tensim = command.parser(__doc__).parse_args().tensim
    stored = json.loads(Path(__file__).with_name("smollm2.json").read_text())
    folder = snapshot_download(stored["model"], allow_patterns=["config.json", "model.safetensors"])
    prompt, expected, results = stored["prompt"], stored["tokens"], []
    asked = [f"--prompt={','.join(map(str, prompt))}", f"--new-tokens={len(expected)}", "--json=-"]
    for dtype, cache in TYPES:
        flags = [f"-Ddtype={dtype}", f"-Dcache_dtype={cache}"]
        results.append(last_logits(tensim, folder, flags, prompt + expected))
        errors = np.abs(results[-1] - results[0])
        [tokens] = json.loads(command.call(tensim, "generate", folder, *flags, *asked))["tokens"]
        same = np.cumprod(np.equal(tokens, expected)).sum()
        print(
            f"{dtype:5}{cache:5} logits differ by {errors.mean():.3f} on average and"
            f" {errors.max():.2f} at most; the first {same} of {len(expected)} tokens agree",
            flush=True,
        )


if __name__ == "__main__":
    main()
