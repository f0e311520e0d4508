"""`explain`: one watched call of a model, as a table."""

import sys
from dataclasses import replace
from types import TracebackType
from typing import Any

from torch import Tensor, nn

from rnnguard.experiments.explain.layers import LayerLog
from rnnguard.experiments.runners.sandbox import Sandbox, repairing_if_interrupted, require_module
from rnnguard.experiments.verify.subjects import leading_axes, main_position
from rnnguard.report.errors import UsageError
from rnnguard.report.explanation import Explanation
from rnnguard.report.results import Results
from rnnguard.runtime.contracts.public import axes
from rnnguard.runtime.faults import isolated
from rnnguard.runtime.misuse import diagnose
from rnnguard.runtime.nested import cloned, named_leaves, replace_leaves
from rnnguard.runtime.session import session, settings_here
from rnnguard.runtime.watching import Watch, watch


def explain(model: nn.Module, /, *args: Any, inputs: str | None = None, **kwargs: Any) -> Explanation:
    """Run `model(*args, **kwargs)` once, and return a table of its layers' axes, parameters, findings and advice.

    `inputs` names the leading axes of the first tensor, as in `"batch time"`. If the model raises an error that a
    finding explains, the table ends there. The model runs in eval mode, and it and the random streams are left as
    they were. A guard on the model, or a watch around the call, hears nothing of it.
    """
    __tracebackhide__ = True
    require_module(model, "explain")
    return explain_call(model, args, kwargs, inputs)


def explain_call(model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: str | None) -> Explanation:
    __tracebackhide__ = True
    recorder = LayerLog()
    try:
        with watch(select=()):  # it only keeps the tracer on, and may hear other threads
            return repairing_if_interrupted(_explain, recorder, model, args, kwargs, inputs)
    finally:
        recorder.detach()  # again, in case of an interrupt


def _explain(
    recorder: LayerLog, model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: str | None
) -> Explanation:
    __tracebackhide__ = True
    failure = None
    listener = _Listener(settings_here())
    with session.reporting_only_to(listener), Sandbox(model).trial(), recorder:
        args, kwargs = replace_leaves((args, kwargs), cloned)
        if inputs is not None:
            _declare(list(named_leaves((args, kwargs)).values()), inputs)
        try:
            model(*args, **kwargs)
        except Exception as error:
            failure = error
            isolated(_diagnose, error)
    results = listener.results()
    if failure and not results.findings:
        raise failure
    stopped = f"{type(failure).__name__}: {failure}" if failure else None
    return replace(recorder.explanation(), results=results, stopped_by=stopped)


class _Listener(Watch):
    """Never opened, so that it hears only the thread that sets the other watches aside for it."""

    def results(self) -> Results:
        return Results(tuple(self._report.findings), tuple(self._report.advice), self._report.coverage)


def _diagnose(error: Exception) -> None:
    """A model made only of torch's modules has no line of the user's in its traceback yet: lend it our caller's."""
    frame, trace = sys._getframe(), error.__traceback__
    while frame.f_back and not session.sites.is_users(frame):
        frame = frame.f_back
    diagnose(error.with_traceback(TracebackType(trace, frame, frame.f_lasti, frame.f_lineno)))
    error.with_traceback(trace)


def _declare(tensors: list[Any], inputs: str) -> None:
    if not tensors:
        raise UsageError("`inputs` names the axes of a tensor, but the model was given none")
    if isinstance(first := tensors[main_position(tensors)], Tensor):  # a packed sequence has no layout to name
        axes(first, " ".join(leading_axes(inputs, "the input", first)))
