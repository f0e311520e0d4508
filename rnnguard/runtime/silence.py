"""Keeping the warnings of our own work from the program. No torch."""

import re
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from rnnguard.runtime.interrupts import undoing

T = TypeVar("T")


def without_warnings(modules: re.Pattern[str] | None, work: Callable[..., T], *args: Any) -> T:
    """From these modules, or from any. `catch_warnings` would make Python show each old warning once more."""
    filters: Any = warnings.filters
    ours = ("ignore", None, Warning, modules, 0)

    def run() -> T:
        filters.insert(0, ours)
        return work(*args)

    def undo() -> None:
        filters[:] = [each for each in filters if each is not ours]

    return undoing(undo, run)
