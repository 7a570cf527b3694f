"""Greedy decoding with a Hugging Face language model."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import warn
from ._machine import Machine, as_machine
from ._report import Report
from ._source import Options, StrPath, pairs, several, spelt

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Request:
    model: str
    prompts: list[list[int]]
    prompt_length: int | None
    new_tokens: int
    batch: int | None
    timing_only: bool
    every_step: bool
    threads: int | None


@dataclass(frozen=True)
class Generation:
    """What `generate` gave and what it cost. It prints as the command does.

    The prefill gives the first new token, so with only one the figures of decoding are `None`.
    """

    tokens: list[list[int]] | None
    """The new ones, for each sequence. There are none without values."""
    time_to_first_token_seconds: float
    tokens_per_second: float | None
    """Of decoding, over the whole batch."""
    joules_per_token: float | None
    """Of decoding, as an estimate."""
    prefill: Report
    decode: Report | None
    """The middle decode step."""
    _json: str = field(repr=False)
    _text: str = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Every figure, under the keys of `--json`."""
        figures: dict[str, Any] = json.loads(self._json)
        return figures

    def to_json(self) -> str:
        """What `--json` writes."""
        return self._json

    def __str__(self) -> str:
        return self._text


def _prompts(prompt: ArrayLike) -> list[list[int]]:
    import numpy as np

    try:
        ids = np.atleast_2d(prompt)
    except ValueError as cause:
        raise ValueError("a batch needs prompts of one length") from cause
    if ids.ndim > 2 or (ids.size and ids.dtype.kind not in "iu"):
        raise TypeError("`prompt` takes token ids, which the model's tokenizer makes of text")
    if ((ids < 0) | (ids >= 2**32)).any():
        raise ValueError("`prompt` has a number that is no token id")
    prompts: list[list[int]] = ids.tolist()
    return prompts


def generate(
    model: StrPath,
    machine: Machine | StrPath = "typical",
    *,
    prompt: ArrayLike | None = None,
    prompt_length: int | None = None,
    new_tokens: int = 32,
    batch: int | None = None,
    timing_only: bool = False,
    every_step: bool = False,
    defines: Mapping[str, object] | None = None,
    optimize: bool = True,
    disable: str | Iterable[str] = (),
    precision: str | None = None,
    weights: str | None = None,
    sparsity: str | None = None,
    arithmetic: str | None = None,
    plan: StrPath | None = None,
    threads: int | None = None,
) -> Generation:
    """Runs a language model on a prompt, and then on each token that it ranks first.

    Args:
        model: A Hugging Face model's folder, or its `config.json`.
        machine: A `Machine`, a preset's name or a machine file.
        prompt: Token ids, or a list of them for each sequence, all of one length.
        prompt_length: In place of `prompt`, so many random tokens.
        new_tokens: How many each sequence gains. An end-of-text token does not stop it.
        batch: How many sequences are decoded together; the default is one for each prompt.
        timing_only: Read no weights, and compute no tokens.
        every_step: Time every decode step, and not a few with the rest interpolated.
        defines: Values for `dtype`, `cache_dtype` or any other of the model's params.
        optimize, disable, precision, weights, sparsity, arithmetic, plan: As for `compile`.
        threads: Host threads; the default is one for each core.
    """
    if (prompt is None) == (prompt_length is None):
        raise TypeError("give either `prompt` or `prompt_length`")
    prompts = [] if prompt is None else _prompts(prompt)
    path = os.fspath(model)
    request = Request(
        path, prompts, prompt_length, new_tokens, batch, timing_only, every_step, threads
    )
    formats = spelt(precision), spelt(weights), spelt(sparsity), spelt(arithmetic)
    options = Options(pairs(defines), (), optimize, several(disable), None, formats, plan)
    target = as_machine(machine)._native
    written, text, prefill, decode, warnings = _native.generate(request, target, options)
    warn(warnings)
    figures = json.loads(written)
    return Generation(
        figures.get("tokens"),
        figures["time_to_first_token_seconds"],
        figures["tokens_per_second"],
        figures["joules_per_token"],
        Report(prefill),
        None if decode is None else Report(decode),
        written,
        text,
    )
