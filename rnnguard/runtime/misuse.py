"""Explaining an exception of Python's own, or one from a step that was not traced."""

import re
from contextlib import suppress
from types import TracebackType

from torch import Tensor

from rnnguard.algebra.events import StateMisuse
from rnnguard.algebra.marks import Pass
from rnnguard.report.errors import ShapeError
from rnnguard.runtime import judging
from rnnguard.runtime.session import session
from rnnguard.runtime.state.sites import SourceSite, span_at
from rnnguard.runtime.tracing import widths


def diagnose(error: BaseException) -> None:
    entries: list[TracebackType] = []
    entry = error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    users = [each for each in entries if session.sites.is_users(each.tb_frame)]
    if not users or any(each.tb_frame.f_globals.get("__name__") == "torch.nn.modules.rnn" for each in entries):
        return  # a layer's own contract has explained it
    code = users[-1].tb_frame.f_code
    site = SourceSite(code.co_filename, span_at(code, users[-1].tb_lasti))
    if not isinstance(error, Exception) or isinstance(error, ShapeError):
        return
    with suppress(ShapeError):  # the program is already on its way out
        if use := _use(error, entries[-1], site):
            judging.judge(StateMisuse(site, use), error)
        elif isinstance(error, RuntimeError | ValueError) and not session.policy.is_tracing:
            for each in entries[entries.index(users[-1]) :]:
                widths.examine_layer(each.tb_frame, site, error)


def _use(error: BaseException, innermost: TracebackType, site: SourceSite) -> str | None:
    """How the pair that a recurrent layer returns was used as a tensor, if it was."""
    if isinstance(error, AttributeError):
        return f"`.{error.name}`" if hasattr(Tensor, error.name or "") and _is_pair(error.obj) else None
    if not isinstance(error, TypeError) or "tuple" not in str(error):
        return None
    names = {name for name, value in innermost.tb_frame.f_locals.items() if _is_pair(value)}
    if session.sites.is_users(innermost.tb_frame):
        names &= set(re.findall(r"\w+", site.locate().source))
    return "this" if names else None


def _is_pair(item: object) -> bool:
    """`(h, c)`, `(output, h)` or `(output, (h, c))`, as a layer returned it."""
    if type(item) is not tuple or len(item) != 2:
        return False
    first, second = item
    if _is_pair(second):
        second = second[0]
    values = [session.table.known(part) if isinstance(part, Tensor) else None for part in (first, second)]
    passes = [value.all(Pass)[-1:] if value else [] for value in values]
    return bool(passes[0]) and passes[0] == passes[1]
