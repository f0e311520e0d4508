"""Showing an event to the rules, and what they find to the guards and watches that it concerns."""

import sys
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from types import FrameType

from torch import nn

from rnnguard.algebra.events import Declaration, Event, LayerCall
from rnnguard.algebra.ops import Context
from rnnguard.algebra.site import Site
from rnnguard.report.errors import ShapeError
from rnnguard.report.finding import Finding
from rnnguard.rules import Verdict
from rnnguard.rules.symptoms import SymptomFilter
from rnnguard.runtime.session import session, settings_here
from rnnguard.runtime.state.listener import Guard, Listener
from rnnguard.runtime.torch_private import is_module_call, module_call, module_key


def context(name: str, site: Site, rejection: Exception | None = None) -> Context:
    return Context(name, site, partial(judge, rejection=rejection) if rejection else judge)


def judge(event: Event, rejection: Exception | None = None, about: nn.Module | None = None) -> bool:
    """True if the event is faulty. `rejection` is the error with which PyTorch answered the call."""
    if layers := {mark.layer.identity for mark in event.passes()}:
        session.layers_at[event.site] = layers
    is_faulty, received = False, dict[Listener, list[Finding]]()
    for listener in session.listeners:
        judgement = listener.symptom_filter.judge(event, session.policy.missed_start or not session.policy.is_tracing)
        is_faulty |= judgement.is_faulty
        # Of independent mistakes, those of a layout come first, and PyTorch lets them pass.
        last = next((verdict for verdict, _ in reversed(judgement.remarks) if not verdict.is_advice), None)
        for verdict, finding in judgement.remarks:
            if not isinstance(listener, Guard) or listener.covers(_layers(event, verdict), running_modules(about)):
                if rejection and not verdict.is_advice:
                    finding = replace(
                        finding, severity="error" if verdict is last else finding.severity, torch_raises=True
                    )
                received.setdefault(listener, []).append(finding)
    fatal = _fatal(received) or (_broken_declaration(event, about) if isinstance(event, Declaration) else None)
    _deliver(received, fatal)
    if fatal:
        session.policy.start()  # a retry must fail again
        raise ShapeError.replacing(rejection, replace(fatal, torch_raises=True))
    return is_faulty


def _layers(event: Event, verdict: Verdict | None) -> set[Hashable]:
    layer = (verdict and verdict.diagnosis.layer) or (event.layer if isinstance(event, LayerCall) else None)
    return {layer.identity} if layer else session.layers_at.get(event.site, set())


def running_modules(about: nn.Module | None = None) -> set[int]:
    if about is not None:
        return {module_key(about)}
    keys = set()
    frame: FrameType | None = sys._getframe()
    while frame:
        if is_module_call(frame):
            keys.add(module_key(module_call(frame)[0]))
        frame = frame.f_back
    return keys


def _fatal(received: dict[Listener, list[Finding]]) -> Finding | None:
    raising = (
        findings[-1] for listener, findings in received.items() if isinstance(listener, Guard) and listener.raises
    )
    return next((finding for finding in raising if finding.severity == "error"), None)


def _broken_declaration(event: Declaration, about: nn.Module | None) -> Finding | None:
    """The user's own contract needs no guard. What only tracing shows must not stop a watched script."""
    if session.watches and not (session.watches[-1].contracts_raise and event.violation is not None):
        return None
    remarks = SymptomFilter(lambda verdict: settings_here().reported(verdict.finding())).judge(event).remarks
    if not remarks or any(
        guard.covers(_layers(event, None), running_modules(about)) for guard in session.active_guards
    ):
        return None
    return next((finding for _, finding in remarks if finding.severity == "error"), None)


def _deliver(received: dict[Listener, list[Finding]], fatal: Finding | None) -> None:
    for watch in list(session.watches):
        for finding in received.get(watch, ()):
            watch.record(replace(finding, torch_raises=True) if finding == fatal else finding)
    said: set[Finding] = set()
    for guard in () if fatal else session.active_guards:
        said |= {finding for finding in received.get(guard, ()) if guard.warn(finding, aloud=finding not in said)}
