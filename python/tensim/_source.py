"""Sources and options, from the forms that callers give to those that the extension takes."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self, TypeAlias

StrPath: TypeAlias = str | os.PathLike[str]


def spelt(value: object) -> str | None:
    return None if value is None else spell(value)


def spell(value: object) -> str:
    """A value as it is typed on the command line: `True` is `true`, and `None` is `null`."""
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    return value if isinstance(value, str) else json.dumps(value, default=_plain)


def _plain(value: object) -> object:
    """NumPy's numbers and arrays as Python's."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"expected a number or a string, not {value!r}")
    return value.tolist()


def several(items: StrPath | Iterable[StrPath]) -> tuple[str, ...]:
    """A string is one item, not its letters."""
    if isinstance(items, str | os.PathLike):
        return (os.fspath(items),)
    return tuple(os.fspath(item) for item in items)


@dataclass(frozen=True)
class Source:
    """A file, or a text that stands for one."""

    path: str
    text: str | None = None

    @classmethod
    def of(cls, source: StrPath, name: str | None = None) -> Self:
        """A string is a text if it has a name or a line break, and otherwise a path."""
        if isinstance(source, str) and (name is not None or "\n" in source):
            return cls(name or "source.arr", source)
        if name is not None:
            raise TypeError("`name` is for a text: a file has its own")
        return cls(os.fspath(source))


@dataclass(frozen=True)
class Options:
    """How a source is imported and compiled."""

    defines: tuple[tuple[str, str], ...]
    include_dirs: tuple[str, ...]
    optimize: bool
    disable: tuple[str, ...]
    schedule: StrPath | None
    formats: tuple[str | None, str | None, str | None, str | None]
    """The precision, the weights, the sparsity and the arithmetic."""
    plan: StrPath | None


def pairs(values: Mapping[str, object] | None) -> tuple[tuple[str, str], ...]:
    return tuple((key, spell(value)) for key, value in (values or {}).items())
