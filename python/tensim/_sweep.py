"""Sweeps, on this process's threads or on any executor."""

from __future__ import annotations

import functools
import itertools
import json
import queue
import threading
import uuid
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _display, _native
from ._errors import InputError, require, warn
from ._machine import Machine, as_machine
from ._program import whole_numbers
from ._source import Options, Source, StrPath, pairs, several, spell, spelt

if TYPE_CHECKING:
    import pandas as pd

# Enough to keep a large cluster busy, and few enough for its scheduler.
_IN_FLIGHT = 4096


@dataclass(frozen=True)
class Grid:
    """All that a worker needs to number the points as we do."""

    workloads: tuple[Source, ...]
    axes: tuple[tuple[str, str | tuple[str, ...]], ...]
    machine: Machine
    options: Options
    arguments: tuple[tuple[str, int], ...]
    max_instructions: int | None
    max_area: float | None
    max_power: float | None
    token: str
    """Differs for each sweep, so that no worker reuses a file that it read for another."""


class Table:
    """A sweep's rows. It prints as the command does, and draws itself in Jupyter."""

    def __init__(self, native: _native.Table) -> None:
        self._native = native
        self.rows: list[dict[str, Any]] = json.loads(native.to_json())
        """One for each point, with the CSV's columns. An empty cell is `None`."""

    @property
    def notes(self) -> list[tuple[str, str]]:
        """Why curves are flat: each a workload and a sentence."""
        return self._native.notes()

    def to_frame(self) -> pd.DataFrame:
        """The rows. It needs pandas."""
        return _display.frame(self.rows)

    def to_csv(self) -> str:
        """What `--csv` writes."""
        return self._native.to_csv()

    def to_html(self) -> str:
        """What `--html` writes."""
        return self._native.to_html()

    def _repr_html_(self) -> str:
        return _display.embed(self.to_html())

    def __str__(self) -> str:
        return self._native.to_text()

    def __repr__(self) -> str:
        return f"<tensim.Table of {len(self.rows):,} points>"


def sweep(
    workloads: StrPath | Iterable[StrPath],
    vary: Mapping[str, str | Iterable[object]],
    machine: Machine | StrPath = "typical",
    *,
    defines: Mapping[str, object] | None = None,
    include_dirs: StrPath | Iterable[StrPath] = (),
    optimize: bool = True,
    disable: str | Iterable[str] = (),
    schedule: StrPath | None = None,
    precision: str | None = None,
    weights: str | None = None,
    sparsity: str | None = None,
    arithmetic: str | None = None,
    plan: StrPath | None = None,
    arguments: Mapping[str, int] | None = None,
    max_instructions: int | None = None,
    max_area: float | None = None,
    max_power: float | None = None,
    csv: StrPath | None = None,
    restart: bool = False,
    executor: Executor | None = None,
    threads: int | None = None,
) -> Table:
    """Times each workload at every combination of some keys' values.

    The arguments that are not listed here are those of `compile` and `Program.run`.

    Args:
        workloads: Paths, or one text in the array language.
        vary: For each machine key, name of `defines`, argument, `precision`, `weights`,
            `sparsity` or `arithmetic`: its values, or a string as for `--vary`, such as
            `"64KiB..1MiB:x2"`.
        max_area: The mm² above which a point is infeasible.
        max_power: The mean watts above which a point is infeasible.
        csv: A file that takes each row as it comes, and from which the same call resumes.
        restart: Replace whatever results `csv` holds.
        executor: Runs the points in place of this process's threads. Its workers need the same
            version of tensim, and the same files at the same paths.
    """
    require("max_instructions", max_instructions, range(2**64))
    require("threads", threads, range(1, 1025))
    if executor is not None and threads is not None:
        raise InputError("give `executor` or `threads`, not both")
    formats = spelt(precision), spelt(weights), spelt(sparsity), spelt(arithmetic)
    options = Options(
        pairs(defines), several(include_dirs), optimize, several(disable), schedule, formats, plan
    )
    grid = Grid(
        tuple(map(Source.of, several(workloads))),
        tuple((key, _values(key, values)) for key, values in vary.items()),
        as_machine(machine),
        options,
        tuple(whole_numbers(arguments)),
        max_instructions,
        None if max_area is None else float(max_area),
        None if max_power is None else float(max_power),
        uuid.uuid4().hex,
    )
    native = _native.Sweep(grid, grid.machine._native)
    warn(native.warnings())
    table = _native.Table(native, csv, restart)
    try:
        if executor is None:
            table.fill(threads)
        else:
            _farm_out(grid, table, executor)
    finally:
        table.finish()
    return Table(table)


def _values(key: str, values: str | Iterable[object]) -> str | tuple[str, ...]:
    if not isinstance(values, Iterable):
        raise TypeError(f"the values of `{key}` are a list or a string, not {values!r}")
    return values if isinstance(values, str) else tuple(map(spell, values))


def _farm_out(grid: Grid, table: _native.Table, executor: Executor) -> None:
    points = iter(table.missing())
    pending: set[Future[str]] = set()
    finished: queue.SimpleQueue[Future[str]] = queue.SimpleQueue()
    try:
        while True:
            for point in itertools.islice(points, _IN_FLIGHT - len(pending)):
                future = executor.submit(_evaluate, grid, point)
                pending.add(future)
                future.add_done_callback(finished.put)
            if not pending:
                return
            future = finished.get()
            pending.remove(future)
            table.insert(future.result())
    finally:
        for future in pending:
            future.cancel()


_opening = threading.Lock()


@functools.lru_cache(maxsize=2)
def _open(grid: Grid) -> _native.Sweep:
    return _native.Sweep(grid, grid.machine._native)


def _evaluate(grid: Grid, point: int) -> str:
    """A worker's task. Each process imports the workloads once."""
    with _opening:
        opened = _open(grid)
    return opened.evaluate(point)
