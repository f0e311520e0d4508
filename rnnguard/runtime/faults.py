"""The barrier between rnnguard's own work and the user's program."""

import os
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, TypeVarTuple

from rnnguard.report.errors import InternalWarning, ShapeError, ShapeWarning
from rnnguard.runtime.interrupts import is_interrupt, undoing
from rnnguard.runtime.session import session
from rnnguard.runtime.torch_private import (
    AcceleratorError,
    UnseenByDispatch,
    UnseenByModes,
    hide_from_compiler,
    is_profiling,
    show_to_profiler,
)

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


def isolated(work: Callable[[*Arguments], T], *args: *Arguments) -> T | None:
    """No mode or profiler sees its torch calls. Only a finding, an interrupt or a device's own error gets out.

    A fault gives None; with RNNGUARD_STRICT set, as in our tests, it is raised instead.
    """
    thread = session.thread
    was_untraced = thread.is_untraced
    try:
        thread.is_untraced = True
        with UnseenByModes(), UnseenByDispatch():
            return undoing(lambda: show_to_profiler(True), _unprofiled, work, args) if is_profiling() else work(*args)
    except (ShapeError, ShapeWarning, AcceleratorError):
        raise
    except BaseException as error:
        if is_interrupt(error):
            session.start_afresh(session.is_active)  # a call may be half recorded, or an experiment half made
            raise
        if os.environ.get("RNNGUARD_STRICT"):
            error.add_note(f"This is a fault in rnnguard:\n{''.join(traceback.format_tb(error.__traceback__))}")
            raise
        if not isinstance(error, RecursionError):  # the program is about to meet its own
            _admit(error)
    finally:
        thread.is_untraced = was_untraced
    return None


def _unprofiled(work: Callable[..., T], args: tuple[object, ...]) -> T:
    show_to_profiler(False)
    return work(*args)


def _admit(error: BaseException) -> None:
    is_first = session.fault is None
    if is_first:
        where = traceback.extract_tb(error.__traceback__)[-1]
        session.fault = f"{error!r} at {os.path.basename(where.filename)}:{where.lineno}"
    session.note_blind_spot(f"some calls, after a fault in rnnguard: {session.fault}")
    if is_first:
        with suppress(InternalWarning):  # under `-W error`
            message = f"a fault in rnnguard, not in your code; some checks were skipped: {session.fault}"
            warnings.warn(message, InternalWarning, stacklevel=3)


hide_from_compiler(isolated.__code__)
