"""Compile tensor programs for an ML accelerator, and simulate them bit for bit and cycle by cycle.

>>> import tensim
>>> program = tensim.compile('''
...     input  x: f16[2, 3]
...     input  w: f16[3, 1]
...     output y: f32[2, 1]
...     y = matmul(x, w)
... ''', machine="gemmini")
>>> run = program.run()
>>> run.outputs["y"].shape, run.report.macs
((2, 1), 6)
"""

from . import _native
from ._errors import Diagnostic, DiagnosticWarning, Error, Fault, InputError, Overflow
from ._generate import Generation, generate
from ._machine import Machine
from ._program import Declaration, Program, Run, compile
from ._report import Report
from ._session import Session
from ._sweep import Table, sweep

__version__ = _native.VERSION
__all__ = [
    "Declaration",
    "Diagnostic",
    "DiagnosticWarning",
    "Error",
    "Fault",
    "Generation",
    "InputError",
    "Machine",
    "Overflow",
    "Program",
    "Report",
    "Run",
    "Session",
    "Table",
    "compile",
    "generate",
    "sweep",
]

# Tracebacks should name these as users do.
Error.__module__ = InputError.__module__ = Fault.__module__ = Overflow.__module__ = __name__
