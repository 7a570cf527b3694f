"""The `tensim` command, as the checks of language models call it."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    default = ROOT / "target/release/tensim"
    parser.add_argument("--tensim", type=Path, default=default, metavar="FILE")
    return parser


def call(tensim: Path, *arguments: str | Path) -> str:
    done = subprocess.run([tensim, *arguments], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"`{' '.join(map(str, done.args))}` failed:\n{done.stderr}")
    return done.stdout


def generate(tensim: Path, model: Path, prompts: list[list[int]], count: int) -> list[list[int]]:
    """The new tokens of each prompt, in f32."""
    flags = [f"--prompt={','.join(map(str, prompt))}" for prompt in prompts]
    out = call(
        tensim, "generate", model, *flags, f"--new-tokens={count}", "-Ddtype=f32", "--json=-"
    )
    tokens: list[list[int]] = json.loads(out)["tokens"]
    return tokens
