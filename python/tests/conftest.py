import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def root():
    return Path(__file__).resolve().parents[2]


@pytest.fixture
def dense(root):
    return root / "examples" / "dense.arr"


@pytest.fixture
def spin(tmp_path):
    """A program that never halts."""
    path = tmp_path / "spin.tasm"
    path.write_text("spin: add.i64 r1, r1, 1\nbranch r1, spin\n")
    return path


@pytest.fixture
def command():
    """Runs the `tensim` command, which must succeed, and gives what it printed."""

    def run(*arguments):
        line = [sys.executable, "-m", "tensim", *map(str, arguments)]
        return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout

    return run
