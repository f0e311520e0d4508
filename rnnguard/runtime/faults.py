"""The barrier between rnnguard's own work and the user's program."""

import os
import traceback
import warnings
from contextlib import suppress
from types import TracebackType

from rnnguard.report.errors import InternalWarning, ShapeError, ShapeWarning
from rnnguard.runtime.session import session
from rnnguard.runtime.torch_private import AcceleratorError, UnseenByDispatch, UnseenByModes


class Barrier:
    """Inside, no mode sees our own tensor reads, and nothing gets out but a finding or a device's own error.

    With RNNGUARD_STRICT set, as in our tests, a fault is raised instead.
    """

    __slots__ = ("_dispatch", "_modes")

    def __enter__(self) -> None:
        self._modes, self._dispatch = UnseenByModes(), UnseenByDispatch()
        self._modes.__enter__()
        self._dispatch.__enter__()

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> bool:
        self._dispatch.__exit__(None, None, None)
        self._modes.__exit__(None, None, None)
        if not isinstance(error, Exception) or isinstance(error, ShapeError | ShapeWarning | AcceleratorError):
            return False
        if os.environ.get("RNNGUARD_STRICT"):
            error.add_note(f"This is a fault in rnnguard:\n{''.join(traceback.format_tb(trace))}")
            return False
        if isinstance(error, RecursionError):  # the program is about to meet its own
            return True
        is_first = session.fault is None
        if is_first:
            where = traceback.extract_tb(trace)[-1]
            session.fault = f"{error!r} at {os.path.basename(where.filename)}:{where.lineno}"
        session.note_blind_spot(f"some calls, after a fault in rnnguard: {session.fault}")
        if is_first:
            with suppress(InternalWarning):  # under `-W error`
                message = f"a fault in rnnguard, not in your code; some checks were skipped: {session.fault}"
                warnings.warn(message, InternalWarning, stacklevel=2)
        return True
