"""Running a program step by step, with its states kept in between."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from . import _arrays, _native
from ._errors import warn
from ._machine import Machine, as_machine
from ._program import Program, Run, Settings, finished, whole_numbers
from ._source import StrPath, several

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


class Session:
    """A program, and the states that it keeps from run to run. They start at zero.

    A run copies neither constants nor states, and one for timing only allocates no tensor at all.

    Args:
        program: From `tensim.compile`.
        inputs: Those that stay for every run, such as weights, and the first values of any states.
        machine: Another machine that meets the program's needs.
    """

    def __init__(
        self,
        program: Program,
        inputs: Mapping[str, ArrayLike] | StrPath | None = None,
        *,
        machine: Machine | StrPath | None = None,
    ) -> None:
        target = program.machine if machine is None else as_machine(machine)
        self._program, self._keeps_inputs = program, inputs is not None
        self._native = _native.Session(program._native, target._native)
        if inputs is not None:
            self._native.keep(_arrays.given(inputs))

    @property
    def program(self) -> Program:
        return self._program

    def run(
        self,
        inputs: Mapping[str, ArrayLike] | StrPath | None = None,
        *,
        arguments: Mapping[str, int] | None = None,
        random: int | None = None,
        timing_only: bool = False,
        check: bool = False,
        allow: str | Iterable[str] = (),
        max_instructions: int | None = None,
        threads: int | None = None,
    ) -> Run:
        """Runs the program once, as `Program.run` does. The states are not among the outputs.

        Any state among `inputs` is set first. A run that faults or is interrupted may leave the
        states partly written, and one for timing only leaves them as they are.
        """
        seed = 0 if inputs is None and random is None and not self._keeps_inputs else random
        settings = Settings(
            whole_numbers(arguments),
            seed,
            timing_only,
            check,
            several(allow),
            max_instructions,
            threads,
        )
        native = self._native.run(_arrays.given(inputs), settings)
        warn(native[-1])
        return finished(native)

    def state(self, name: str) -> NDArray[Any]:
        """A copy of a state's values."""
        return _arrays.array(self._native.state(name))

    def set_state(self, name: str, values: ArrayLike) -> None:
        """Gives a state other values, of its shape and such as its type has."""
        self._native.set_state(name, _arrays.tensor(name, values))

    def reset(self, name: str | None = None) -> None:
        """Sets one state to zero, or all of them."""
        self._native.reset(name)

    def take_states_from(self, other: Session) -> None:
        """Moves each of this program's states over from `other`, where it becomes zero.

        Nothing is copied. `other` must declare them alike, as two compilations of one model do.
        """
        self._native.take_states_from(other._native)

    def __repr__(self) -> str:
        return f"<tensim.Session of {self._program._name}>"
