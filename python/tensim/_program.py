"""Compiling a source, and running the program."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _arrays, _native
from ._errors import Diagnostic, InputError, require, warn
from ._machine import Machine, as_machine
from ._report import Report
from ._source import Options, Source, StrPath, pairs, several, spelt

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

    from ._native import _Run


@dataclass(frozen=True)
class Declaration:
    """The type and the shape of an input, an output or a state."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Run:
    """What came of running a program."""

    report: Report
    outputs: dict[str, NDArray[Any]]
    """With the states, unless a `Session` keeps them. A run for timing only has none."""
    findings: tuple[Diagnostic, ...]
    """What `check` found wrong."""

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


def finished(native: _Run) -> Run:
    report, outputs, findings, _ = native
    arrays = {name: _arrays.array(tensor) for name, tensor in outputs.items()}
    return Run(Report(report), arrays, tuple(findings))


def whole_numbers(arguments: Mapping[str, int] | None) -> list[tuple[str, int]]:
    """NumPy's integers are taken too."""
    values = [(name, operator.index(value)) for name, value in (arguments or {}).items()]
    for name, value in values:
        require(name, value, range(-(2**63), 2**63))
    return values


@dataclass(frozen=True)
class Settings:
    """How a program is run."""

    arguments: list[tuple[str, int]]
    random: int | None
    timing_only: bool
    check: bool
    allow: tuple[str, ...]
    max_instructions: int | None
    threads: int | None

    def __post_init__(self) -> None:
        if self.timing_only and self.check:
            raise InputError("`check` needs values, so it cannot go with `timing_only`")
        require("random", self.random, range(2**64))
        require("max_instructions", self.max_instructions, range(2**64))
        require("threads", self.threads, range(1, 1025))


class Program:
    """Instructions and their data, from `tensim.compile`. Several threads may run it at once."""

    def __init__(self, native: _native.Program, name: str, machine: Machine) -> None:
        self._native, self._name, self._machine = native, name, machine

    @property
    def machine(self) -> Machine:
        """The one that it was compiled for."""
        return self._machine

    @property
    def inputs(self) -> dict[str, Declaration]:
        return _declarations(self._native.inputs())

    @property
    def outputs(self) -> dict[str, Declaration]:
        return _declarations(self._native.outputs())

    @property
    def states(self) -> dict[str, Declaration]:
        """What it reads and writes in place, and a `Session` keeps from run to run."""
        return _declarations(self._native.states())

    @property
    def arguments(self) -> dict[str, range]:
        """The whole numbers that each run chooses, with the values that each may take."""
        return {name: range(start, end) for name, start, end in self._native.arguments()}

    def run(
        self,
        inputs: Mapping[str, ArrayLike] | StrPath | None = None,
        *,
        arguments: Mapping[str, int] | None = None,
        machine: Machine | StrPath | None = None,
        random: int | None = None,
        timing_only: bool = False,
        check: bool = False,
        allow: str | Iterable[str] = (),
        max_instructions: int | None = None,
        threads: int | None = None,
        what_if: bool = False,
    ) -> Run:
        """Simulates the program.

        Args:
            inputs: Arrays by name, each of its declared shape and with values that its declared
                type has; or a `.npz` or `.safetensors` file of them. Without any, all are random,
                by default from seed 0. If they replace a model's initialisers, it is compiled
                again for this run. A state that is not among them starts at zero.
            arguments: A value for each of the program's `arguments`.
            machine: Another machine that meets the program's needs.
            random: A seed for the inputs that are not given.
            timing_only: Count the same cycles without reading values or computing outputs.
            check: Look for likely mistakes, such as uninitialised reads, stray tiles and wrong
                types, and for outputs that differ from the oracle's.
            allow: The checks whose findings are meant, such as `"nonfinite"`.
            max_instructions: Fault after this many.
            threads: Host threads; the default is one for each core.
            what_if: Time it again with resources doubled, for `Report.what_if`. Unless `machine`
                is another, it is compiled again each time.
        """
        seed = 0 if inputs is None and random is None else random
        settings = Settings(
            whole_numbers(arguments),
            seed,
            timing_only,
            check,
            several(allow),
            max_instructions,
            threads,
        )
        target = self._machine if machine is None else as_machine(machine)
        given = _arrays.given(inputs)
        simulate = self._native.what_if if what_if else self._native.run
        native = simulate(target._native, given, settings)
        warn(native[-1])
        return finished(native)

    def disassemble(self) -> str:
        """Text that assembles to the same bytes."""
        return self._native.disassemble()

    def schedule(self) -> str:
        """The tiles and loop orders that the compiler chose, as `--emit schedule` writes them."""
        return self._native.schedule()

    def to_bytes(self) -> bytes:
        """The contents of its `.tbin` file."""
        return self._native.to_bytes()

    def __repr__(self) -> str:
        return f"<tensim.Program {self._name} for {self._machine.name}>"


def _declarations(declared: list[tuple[str, str, list[int]]]) -> dict[str, Declaration]:
    dtypes = _arrays.dtypes()
    return {name: Declaration(dtypes[dtype], tuple(shape)) for name, dtype, shape in declared}


def compile(
    source: StrPath,
    machine: Machine | StrPath = "typical",
    *,
    name: str | None = None,
    defines: Mapping[str, object] | None = None,
    include_dirs: StrPath | Iterable[StrPath] = (),
    inputs: Mapping[str, ArrayLike] | StrPath | None = None,
    optimize: bool = True,
    disable: str | Iterable[str] = (),
    schedule: StrPath | None = None,
    precision: str | None = None,
    weights: str | None = None,
    sparsity: str | None = None,
    arithmetic: str | None = None,
    plan: StrPath | None = None,
) -> Program:
    """Makes a program for a machine.

    Args:
        source: The path of an `.arr`, `.c`, `.onnx`, `.csv`, `.tir`, `.tasm` or `.tbin` file, or
            of a Hugging Face model; or source text, which is any string with a line break or a
            `name`.
        machine: A `Machine`, a preset's name or a machine file.
        name: The file that a text stands for, whose extension gives its language. The default is
            `source.arr`.
        defines: Values for `param`s, `.equ`s, a model's dimensions or inputs, or C's macros.
        include_dirs: Folders of C headers.
        inputs: Where a model or C finds the sizes that `defines` does not give, and a model the
            values that replace its initialisers.
        optimize: `False` gives the plainest correct code.
        disable: Passes to turn off.
        schedule: A file that pins tiles and loop orders.
        precision: What the operands of every `matmul` and `conv` are rounded or scaled to.
        weights: What constant factors are kept in, such as `"i4"`.
        sparsity: The terms that constant factors keep, such as `"2:4"`.
        arithmetic: The Tensor Cores that products add as, such as `"hopper"`.
        plan: A file from `tensim tune`, with the formats of each product.
    """
    found, target = Source.of(source, name), as_machine(machine)
    formats = spelt(precision), spelt(weights), spelt(sparsity), spelt(arithmetic)
    options = Options(
        pairs(defines), several(include_dirs), optimize, several(disable), schedule, formats, plan
    )
    given = _arrays.given(inputs)
    native, warnings = _native.Program.compile(found, target._native, options, given)
    warn(warnings)
    return Program(native, found.path, target)
