"""What a process costs its host: CPU time, elapsed time and peak memory.

A child's peak memory starts from its parent's, so whatever imports this module stays small and
leaves NumPy and the other peers to children of their own.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

Command = list[str | Path]

# Libraries must start no threads, and must choose their own kernels and block sizes.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


class MeasureError(Exception):
    """Something that was to be measured could not be run."""


@dataclass(frozen=True)
class Cost:
    cpu: float
    """User and system seconds."""
    elapsed: float
    peak_bytes: int


def once(command: Command) -> tuple[Cost, str]:
    """The cost of the whole process, and its standard output."""
    env = {name: value for name, value in os.environ.items() if name not in UNSET} | ONE_THREAD
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        try:
            child = subprocess.Popen(command, stdout=out, stderr=errors, env=env)
        except OSError as cause:
            raise MeasureError(f"cannot start {command[0]}: {cause.strerror}") from cause
        _, status, usage = os.wait4(child.pid, 0)
        elapsed = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if child.returncode != 0:
            raise MeasureError(f"`{' '.join(map(str, command))}` failed:\n{errors.read()}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Cost(usage.ru_utime + usage.ru_stime, elapsed, peak), out.read()


def best_of_each(commands: list[Command], runs: int) -> list[Cost]:
    """The least of each figure over some runs: other work on the host only ever adds to them.

    The commands take turns, so that a busy spell falls on all alike.
    """
    turns = [[once(command)[0] for command in commands] for _ in range(runs)]
    return [
        Cost(
            min(cost.cpu for cost in costs),
            min(cost.elapsed for cost in costs),
            min(cost.peak_bytes for cost in costs),
        )
        for costs in zip(*turns, strict=True)
    ]


def best(command: Command, runs: int) -> Cost:
    return best_of_each([command], runs)[0]


def peer(name: str, *arguments: str | Path) -> Cost:
    """Runs one of peers.py, whose CPU time covers only its own work and not its start."""
    cost, out = once([sys.executable, Path(__file__).with_name("peers.py"), name, *arguments])
    return replace(cost, cpu=float(out.split()[-1]))
