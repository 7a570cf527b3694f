"""Checks that SmolLM2 decodes to the tokens that transformers gave. It needs no PyTorch.

`against_transformers.py --store` writes smollm2.json.
"""

import json
import sys
from pathlib import Path

import command
from huggingface_hub import snapshot_download


def main() -> int:
    tensim = command.parser(__doc__).parse_args().tensim
    stored = json.loads(Path(__file__).with_suffix(".json").read_text())
    folder = snapshot_download(stored["model"], allow_patterns=["config.json", "model.safetensors"])
    expected = stored["tokens"]
    [tokens] = command.generate(tensim, Path(folder), [stored["prompt"]], len(expected))
    if tokens != expected:
        print(f"tensim gives {tokens},\nbut transformers gave {expected}", file=sys.stderr)
        return 1
    print(f"{stored['model']}: all {len(tokens)} tokens are those of transformers")
    return 0


if __name__ == "__main__":
    sys.exit(main())
