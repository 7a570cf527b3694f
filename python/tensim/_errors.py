"""Diagnostics, and the exceptions and warnings that carry them."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Diagnostic:
    """An error or a warning. It prints as the command shows it, with its source line."""

    message: str
    """What is wrong, without the place or any advice."""
    file: str | None
    line: int | None
    """Counted from 1."""
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


class Error(Exception):
    """Why something could not be done."""

    def __init__(self, *diagnostics: Diagnostic | str) -> None:
        # Exceptions are pickled by their arguments.
        super().__init__(*diagnostics)
        self.diagnostics: tuple[Diagnostic, ...] = tuple(
            Diagnostic(each, None, None, f"error: {each}") if isinstance(each, str) else each
            for each in diagnostics
        )

    def __str__(self) -> str:
        # A traceback says that it is an error already.
        return "\n\n".join(map(str, self.diagnostics)).removeprefix("error: ")


class InputError(Error, ValueError):
    """A source, a machine, a tensor or an option is wrong, or a file cannot be read or written."""


class Fault(Error):
    """The simulated program faulted, or passed its instruction limit."""


class Overflow(Error):
    """A value was too large for the type that a precision or a plan gave it."""


class DiagnosticWarning(UserWarning):
    """Something is not modelled, or a narrow float of the source's own overflowed."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic)
        self.diagnostic = diagnostic

    def __str__(self) -> str:
        return str(self.diagnostic).removeprefix("warning: ")


def require(name: str, value: int | None, valid: range) -> None:
    if value is not None and not valid.start <= value < valid.stop:
        raise InputError(f"`{name}` must be from {valid.start} to {valid.stop - 1}, not {value}")


def warn(diagnostics: Iterable[Diagnostic]) -> None:
    """Warns at the line that called our caller."""
    for diagnostic in diagnostics:
        warnings.warn(DiagnosticWarning(diagnostic), stacklevel=3)
