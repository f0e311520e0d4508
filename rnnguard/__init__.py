"""Finds shape and axis mistakes in PyTorch RNN, GRU and LSTM code.

PYTEST_DONT_REWRITE: pytest would otherwise warn when this package is imported before it starts.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rnnguard.experiments.explain.explaining import explain
    from rnnguard.experiments.verify.verifying import verify
    from rnnguard.report.errors import ShapeError, ShapeWarning, UsageError
    from rnnguard.report.finding import Finding
    from rnnguard.runtime.contracts.public import axes, contract
    from rnnguard.runtime.guarding import guard, unguard
    from rnnguard.runtime.watching import Report, watch

__all__ = [
    "Finding",
    "Report",
    "ShapeError",
    "ShapeWarning",
    "UsageError",
    "axes",
    "contract",
    "explain",
    "guard",
    "unguard",
    "verify",
    "watch",
]

# Loaded on first use, so that the linter and the idle pytest plugin never import torch.
_HOMES = {
    "Finding": "report.finding",
    "Report": "runtime.watching",
    "ShapeError": "report.errors",
    "ShapeWarning": "report.errors",
    "UsageError": "report.errors",
    "axes": "runtime.contracts.public",
    "contract": "runtime.contracts.public",
    "explain": "experiments.explain.explaining",
    "guard": "runtime.guarding",
    "load_ipython_extension": "ipython_extension",
    "unload_ipython_extension": "ipython_extension",
    "unguard": "runtime.guarding",
    "verify": "experiments.verify.verifying",
    "watch": "runtime.watching",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rnnguard' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"rnnguard.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
