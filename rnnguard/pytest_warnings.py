"""Telling whether a test has provoked one of torch's warnings on purpose."""

import sys
import warnings
from types import FrameType

from rnnguard.algebra.specs.losses import LOSSES
from rnnguard.report.finding import Finding
from rnnguard.runtime.state.owners import TRAMPOLINE

Log = list[warnings.WarningMessage]


def _open_log() -> Log | None:
    """That of the innermost `catch_warnings(record=True)`, on which `pytest.warns` and its like are built."""
    log = getattr(getattr(warnings, "_showwarnmsg_impl", None), "__self__", None)
    return log if type(log) is list else None


def _caller_of_loss() -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    while frame and not (frame.f_code.co_qualname == TRAMPOLINE and frame.f_code.co_name in LOSSES):
        frame = frame.f_back
    return frame and frame.f_back


def _has_warning(log: Log | None, place: tuple[str, int]) -> bool:
    return any((each.filename, each.lineno) == place and each.category is UserWarning for each in log or ())


class ExpectedWarnings:
    """Made before the test starts, when the open log is pytest's own."""

    def __init__(self) -> None:
        self._unexpected = _open_log()
        self._places: dict[Finding, tuple[str, int]] = {}  # that torch's warning names

    def note(self, finding: Finding) -> None:
        """Call as the finding is made. It counts if it is about the loss under way, and the test caught its warning."""
        from rnnguard.runtime.session import session

        if caller := _caller_of_loss():
            call, place = session.sites.user_site(caller).locate(), (caller.f_code.co_filename, caller.f_lineno)
            is_about_it = finding.path == call.path and call.line <= finding.line <= call.end_line
            if is_about_it and _has_warning(_open_log(), place):
                self._places[finding] = place

    def excuse(self, finding: Finding) -> bool:
        """`pytest.warns` passes on the warnings that it did not ask for."""
        return finding in self._places and not _has_warning(self._unexpected, self._places[finding])
