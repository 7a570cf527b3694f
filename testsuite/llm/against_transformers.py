"""Compares tensim's greedy tokens and logits in f32 with those of transformers.

It needs torch and transformers. `tiny` makes a random model of each kind, and `real` downloads
SmolLM2 and DistilGPT2. The exit code is 1 if a token differs, or a logit by more than 1e-4.
"""

import json
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import command
import numpy as np
import tiny
import torch
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.utils import logging

TOLERANCE = 1e-4
REAL = ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"]
TEXTS = [
    "A systolic array is",
    "def fibonacci(n):\n    ",
    "The harbour was empty that morning, and when the ferry finally came in, nobody",
]


def reference(folder: Path, prompts: list[list[int]], count: int) -> tuple[list[list[int]], Any]:
    """The new tokens, and the logits from which each was chosen. No cache is used."""
    # The grouped kernel for experts takes only some sizes.
    options = {"dtype": torch.float32, "experts_implementation": "eager"}
    model = AutoModelForCausalLM.from_pretrained(folder, **options)
    ids, logits = torch.tensor(prompts), []
    with torch.no_grad():
        for _ in range(count):
            logits.append(model(ids, use_cache=False).logits[:, -1])
            ids = torch.cat([ids, logits[-1].argmax(-1, keepdim=True)], dim=1)
    return ids[:, -count:].tolist(), torch.stack(logits).numpy()


def logits_error(tensim: Path, folder: Path, ids: list[list[int]], expected: list[Any]) -> float:
    """The largest, in one step over all but the last of `ids`, and in a decode step with that."""
    batch, length = len(ids), len(ids[0])
    fixed = ["-Ddtype=f32", f"-Dbatch={batch}", f"-Dcapacity={length}"]
    caches: dict[str, Any] = {}
    errors = []
    with tempfile.TemporaryDirectory() as scratch:
        given, out = Path(scratch, "in.npz"), Path(scratch, "out.npz")
        for past, end, wanted in zip([0, length - 1], [length - 1, length], expected, strict=True):
            np.savez(given, input_ids=np.array(ids)[:, past:end], **caches)
            flags = [f"-Dtokens={end - past}", f"--arg=past={past}"]
            command.call(tensim, "run", folder, *fixed, *flags, "--in", given, "--out", out)
            caches = dict(np.load(out))
            errors.append(float(np.abs(caches.pop("logits") - wanted).max()))
    return max(errors)


def check(
    tensim: Path, name: str, folder: Path, prompts: list[list[int]], count: int
) -> dict[str, Any]:
    """Prints a line, and returns what transformers gave and whether tensim agrees."""
    tokens, logits = reference(folder, prompts, count)
    same = command.generate(tensim, folder, prompts, count) == tokens
    ids = [prompt + new[:-1] for prompt, new in zip(prompts, tokens, strict=True)]
    error = logits_error(tensim, folder, ids, list(logits[-2:]))
    print(f"{name:40}tokens {'agree' if same else 'DIFFER'}, logits within {error:.1e}", flush=True)
    rounded = logits[0].astype(float).round(6).tolist()
    return {"agrees": same and error <= TOLERANCE, "tokens": tokens, "logits": rounded}


def write(path: Path, fields: dict[str, Any]) -> None:
    lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(it)}" for key, it in fields.items())
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"{{\n{lines}\n}}\n")


def check_tiny(tensim: Path, seed: int, store: bool) -> Iterator[bool]:
    draw = random.Random(seed)
    for name, config in tiny.configurations(seed).items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            keys = json.loads(json.dumps(config))
            AutoModelForCausalLM.from_config(AutoConfig.for_model(**keys)).save_pretrained(folder)
            file = folder / "model.safetensors"
            shapes = {key: list(it.shape) for key, it in load_file(file).items()}
            save_file({key: tiny.weight(key, it) for key, it in shapes.items()}, file)
            # Even seeds leave keys to their defaults, and odd ones read what transformers wrote.
            if seed % 2 == 0:
                (folder / "config.json").write_text(json.dumps(config))
            length = 7 if store else draw.choice([1, 7, 40, 200])
            prompts = [draw.choices(range(config["vocab_size"]), k=length) for _ in range(2)]
            result = check(tensim, f"{name}, seed {seed}", folder, prompts, 8)
        yield result.pop("agrees")
        if store:
            fields = {"config": config, "shapes": shapes, "prompts": prompts, **result}
            write(command.ROOT / f"cli/tests/models/{name}.json", fields)


def check_real(tensim: Path, store: bool) -> Iterator[bool]:
    for name in REAL:
        files = ["config.json", "model.safetensors", "tokenizer.json"]
        folder = Path(snapshot_download(name, allow_patterns=files))
        for text in TEXTS:
            prompt = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
            result = check(tensim, name, folder, [prompt], 32)
            yield result["agrees"]
            if store and (name, text) == (REAL[0], TEXTS[0]):
                fields = {"model": name, "prompt": prompt, "tokens": result["tokens"][0]}
                write(Path(__file__).with_name("smollm2.json"), fields)


def main() -> int:
    parser = command.parser(__doc__)
    add = parser.add_argument
    add("models", choices=["tiny", "real"])
    add("--seeds", type=int, nargs="+", default=[0, 1], metavar="N", help="of the tiny models")
    add("--store", action="store_true", help="write what transformers gives for the other tests")
    args = parser.parse_args()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    if args.models == "real":
        verdicts = list(check_real(args.tensim, args.store))
    else:
        seeds = [0] if args.store else args.seeds
        verdicts = [it for seed in seeds for it in check_tiny(args.tensim, seed, args.store)]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
