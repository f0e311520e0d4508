"""The exceptions and warnings that rnnguard raises."""

import linecache
import traceback
from dataclasses import replace
from functools import cache
from typing import Any

from rnnguard.report.cells import name_in_kernel
from rnnguard.report.finding import Finding
from rnnguard.report.picture import can_show_images, show_image
from rnnguard.report.serialising import from_dict, to_dict
from rnnguard.report.terminal import printable
from rnnguard.report.text import render_text


class _CarriesFinding(Exception):
    """Keeps `args` plain, because pickle and pytest-xdist rebuild an exception as `cls(*args)`."""

    finding: Finding | None  # None only after PyTorch re-raised it from a worker, which keeps the text alone

    def __init__(self, finding: Finding | str, fields: dict[str, Any] | None = None) -> None:
        if isinstance(finding, Finding):
            self.finding = finding
            super().__init__(render_text(finding), to_dict(finding))
        else:
            self.finding = from_dict(fields) if fields else None
            super().__init__(finding, fields)

    def __str__(self) -> str:
        return str(self.args[0])

    def __repr__(self) -> str:
        headline = str(self).partition("\n")[0]
        return f"{type(self).__name__}({headline!r})"


class ShapeError(_CarriesFinding, RuntimeError):
    """A proved shape or axis mistake; `.finding` describes it."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of the traceback: the cells' lines that led here, and the finding."""
        lines = []
        for frame, number in traceback.walk_tb(self.__traceback__):
            if cell := name_in_kernel(frame.f_code.co_filename):
                code = linecache.getline(frame.f_code.co_filename, number).strip()
                lines.append(f"{cell}, line {number}: {printable(code)}")
        if self.finding and self.finding.picture and can_show_images():
            show_image(self.finding.picture)
            return [*lines, f"ShapeError: {render_text(replace(self.finding, picture=None))}"]
        return [*lines, f"ShapeError: {self}"]

    @staticmethod
    def replacing(rejection: Exception | None, finding: Finding) -> "ShapeError":
        """In place of PyTorch's error it has that error's type and words too, so a handler for it still works."""
        if rejection is None:
            return ShapeError(finding)
        kind: type = type(rejection)
        return _also(kind)(f"{render_text(finding)}\n\nPyTorch's error: {rejection}", to_dict(finding))


@cache
def _also(kind: type) -> type[ShapeError]:
    if issubclass(ShapeError, kind):
        return ShapeError

    def reduce(error: ShapeError) -> tuple[Any, ...]:
        return _unpickled, (kind, error.args)

    return type("ShapeError", (ShapeError, kind), {"__module__": __name__, "__reduce__": reduce})


def _unpickled(kind: type, args: tuple[Any, ...]) -> ShapeError:
    return _also(kind)(*args)


class ShapeWarning(_CarriesFinding, UserWarning):
    """A shape or axis mistake that does not stop the program; `.finding` describes it."""


class UsageError(ValueError):
    """Bad configuration, an unknown rule, a malformed axis string or the like."""


class InternalWarning(RuntimeWarning):
    """A fault in rnnguard itself. The program goes on, but some checks were skipped."""
