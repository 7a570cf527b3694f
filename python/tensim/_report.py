"""The cycle report."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from . import _display, _native
from ._errors import InputError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class _Rendered:
    """A report's forms, which stand for it in a pickle."""

    text: str
    json: str
    html: str

    def to_text(self) -> str:
        return self.text

    def to_json(self) -> str:
        return self.json

    def to_html(self) -> str:
        return self.html


class Report:
    """What a run cost. It prints as the command does, and draws itself in Jupyter.

    The main figures are attributes, and `to_dict` has all the rest.
    """

    def __init__(self, forms: _native.Report | _Rendered) -> None:
        self._forms = forms
        figures = self.to_dict()
        self.cycles: int = figures["cycles"]
        """From cycle 0 until the last instruction retires."""
        self.lower_bound_cycles: int = figures["lower_bound_cycles"]
        """What no schedule could beat."""
        self.macs: int = figures["macs"]
        self.matrix_utilization: float = figures["matrix_utilization"]
        """From 0 to 1."""
        self.energy_pj: float = figures["energy_pj"]["total"]
        self.area_mm2: float = figures["area_mm2"]
        self.power_w: float = figures["power_w"]
        """The mean over the run, with leakage and DRAM."""
        self.bottleneck: str = figures["bottleneck"]
        self.what_if: list[dict[str, Any]] = figures.get("what_if", [])
        """After a run with `what_if`, each trial's `set`, `cycles` and costs, the fastest first."""

    def to_dict(self) -> dict[str, Any]:
        """Every figure, under the keys of `--json`."""
        figures: dict[str, Any] = json.loads(self.to_json())
        return figures

    def to_frame(self, by: Literal["layer", "block", "kind"] = "layer") -> pd.DataFrame:
        """One row for each layer, each block or each kind of operation. It needs pandas."""
        if by not in ("layer", "block", "kind"):
            raise InputError(f"`by` is 'layer', 'block' or 'kind', not {by!r}")
        return _display.frame(self.to_dict()[f"{by}s"])

    def to_json(self) -> str:
        """What `--json` writes."""
        return self._forms.to_json()

    def to_html(self) -> str:
        """What `--html` writes."""
        return self._forms.to_html()

    def _repr_html_(self) -> str:
        return _display.embed(self.to_html())

    def __str__(self) -> str:
        return self._forms.to_text()

    def __repr__(self) -> str:
        return f"<tensim.Report of {self.cycles:,} cycles, bottleneck {self.bottleneck}>"

    def __reduce__(self) -> tuple[type[Report], tuple[_Rendered]]:
        return Report, (_Rendered(str(self), self.to_json(), self.to_html()),)
