"""Taking rnnguard out of a traceback, so that it reads as it would have without us. No torch."""

from types import TracebackType

from rnnguard.report.installed import PACKAGE
from rnnguard.runtime.state.owners import TRAMPOLINE


def hide_our_frames(error: BaseException) -> None:
    """Trim the traceback of `error`, and of every exception chained to it or grouped in it.

    A bare `raise` afterwards does not put the handler's own frame back.
    """
    pending: list[BaseException | None] = [error]
    seen: set[int] = set()
    while pending:
        current = pending.pop()
        if current is None or id(current) in seen:
            continue
        seen.add(id(current))
        BaseException.with_traceback(current, _trimmed(current.__traceback__))
        pending += [current.__cause__, current.__context__]
        if isinstance(current, BaseExceptionGroup):
            pending += current.exceptions


def _trimmed(entry: TracebackType | None) -> TracebackType | None:
    kept: list[TracebackType] = []
    while entry is not None:
        code = entry.tb_frame.f_code
        if code.co_name == "handle_torch_function" and kept and _is_called_again(kept[-1], entry.tb_next):
            kept.pop()  # a Python-level operation hands itself to the tracer, which calls it again
        elif code.co_qualname != TRAMPOLINE and not code.co_filename.startswith(PACKAGE):
            kept.append(entry)
        entry = entry.tb_next
    rebuilt = None
    for entry in reversed(kept):
        # An interrupt can land on an instruction that has no line.
        rebuilt = TracebackType(rebuilt, entry.tb_frame, entry.tb_lasti, entry.tb_lineno or -1)
    return rebuilt


def _is_called_again(first: TracebackType, later: TracebackType | None) -> bool:
    return later is None or later.tb_frame.f_code is first.tb_frame.f_code
