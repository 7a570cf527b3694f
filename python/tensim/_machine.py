"""Machines."""

from collections.abc import Callable, Mapping
from typing import Self

from . import _native
from ._errors import warn
from ._source import StrPath, pairs


class Machine:
    """An accelerator: a preset, a YAML file or a SCALE-Sim `.cfg`, and overrides of its keys.

    `Machine("gemmini", {"nbin.size": "64KiB"})` is `-m gemmini --set nbin.size=64KiB`.
    A machine never changes, and equals another if all their keys do.
    """

    def __init__(
        self, name_or_path: StrPath = "typical", overrides: Mapping[str, object] | None = None
    ) -> None:
        self._native = _overridden(_native.Machine.load(name_or_path), overrides)
        warn(self._native.warnings())

    @classmethod
    def from_yaml(cls, text: str) -> Self:
        """Reads the text of a machine file."""
        return cls._wrap(_native.Machine.from_yaml("machine.yaml", text))

    @classmethod
    def _wrap(cls, native: _native.Machine) -> Self:
        machine = cls.__new__(cls)
        machine._native = native
        return machine

    @property
    def name(self) -> str:
        return self._native.name()

    def replace(self, overrides: Mapping[str, object]) -> Self:
        """A machine like this one, but for these keys."""
        return self._wrap(_overridden(self._native, overrides))

    def to_yaml(self) -> str:
        """A machine file with every key."""
        return self._native.to_yaml()

    def __eq__(self, other: object) -> bool:
        return self.to_yaml() == other.to_yaml() if isinstance(other, Machine) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.to_yaml())

    def __reduce__(self) -> tuple[Callable[[str], Self], tuple[str]]:
        return self.from_yaml, (self.to_yaml(),)

    def __repr__(self) -> str:
        return f"<tensim.Machine {self.name}>"


def _overridden(native: _native.Machine, overrides: Mapping[str, object] | None) -> _native.Machine:
    assignments = [f"{key}={value}" for key, value in pairs(overrides)]
    return native.replace(assignments) if assignments else native


def as_machine(machine: Machine | StrPath) -> Machine:
    return machine if isinstance(machine, Machine) else Machine(machine)
