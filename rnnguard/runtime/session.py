"""The state that all guards and watches share: who is listening, and whether the tracer is awake."""

import sys
import threading
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Protocol

import torch
from torch import nn

from rnnguard import rules
from rnnguard.algebra.events import Declaration, Event, LayerCall
from rnnguard.algebra.marks import Pass, Reported
from rnnguard.algebra.ops import Context
from rnnguard.algebra.site import Site
from rnnguard.report.catalogue import Selectors
from rnnguard.report.errors import ShapeError
from rnnguard.report.finding import Finding
from rnnguard.report.settings import Settings, load_settings
from rnnguard.runtime.coverage import Tally
from rnnguard.runtime.sites import MAX_REMEMBERED, user_site
from rnnguard.runtime.spots import SPOTS
from rnnguard.runtime.torch_private import is_module_call, module_call

# The tracer sleeps when it has spent this much without meeting anything new: about six training steps.
PATIENCE = 50_000
OPERATION, STEP_CALL, SEQUENCE_CALL, BATCH, BACKWARD = 1, 10, 500, 500, 7000


class Guard(Protocol):
    settings: Settings
    raises: bool
    inputs: list[str] | None
    site: Site

    def covers(self, layers: set[Hashable], running: list[nn.Module]) -> bool: ...
    def warn(self, finding: Finding, aloud: bool) -> bool: ...


class Watcher(Protocol):
    contracts_raise: bool
    tally: Tally

    def record(self, finding: Finding) -> None: ...
    def count_step(self) -> None: ...


class _Aside(threading.local):
    watches: list[Watcher] | None = None


class Session:
    def __init__(self) -> None:
        self.guards: dict[int, Guard] = {}  # by the id of the model
        self._watches: list[Watcher] = []
        self._aside = _Aside()
        self.is_active = False
        self.patience = 0
        self.reads: Counter[Site] = Counter()  # of tensor values
        self._met: set[Hashable] = set()
        # What tracing showed at a site, for when a contract fails there while the tracer sleeps.
        self._layers_at: dict[Site, set[Hashable]] = {}
        self.explained: set[Site] = set()

    @property
    def watches(self) -> list[Watcher]:
        return self._aside.watches or self._watches

    @contextmanager
    def heard_only_by(self, watch: Watcher) -> Iterator[None]:
        """Set the guards and the other watches aside, while this thread runs a model for an experiment."""
        before, self._aside.watches = self._aside.watches, [watch]
        try:
            yield
        finally:
            self._aside.watches = before
            self.start_afresh()  # what the experiment met is still new to the program

    def start_afresh(self) -> None:
        for remembered in (self.reads, self._met, self._layers_at, self.explained, SPOTS):
            remembered.clear()
        self.wake()

    def wake(self) -> None:
        self.patience = PATIENCE if self.is_active else 0

    def meet(self, key: Hashable) -> bool:
        """Wake for what has not been met before, and say whether that was so."""
        if key in self._met:
            return False
        if len(self._met) > MAX_REMEMBERED:
            self.start_afresh()
        self._met.add(key)
        self.wake()
        return True

    def note_blind_spot(self, what: str) -> None:
        for watch in self.watches:
            watch.tally.blind_spots[what] = None

    def context(self, name: str, site: Site, rejected: bool = False) -> Context:
        return Context(name, site, self._judge_rejected if rejected else self.judge)

    def _judge_rejected(self, event: Event) -> bool:
        return self.judge(event, rejected=True)

    def judge(self, event: Event, rejected: bool = False, about: nn.Module | None = None) -> bool:
        """Show an event to the rules, and any finding to those whom it concerns. True if the event is faulty."""
        values = event.values()
        verdict = next(rules.verdicts(event, any(value.has(Reported) for value in values)), None)
        if layers := {mark.layer.identity for value in values for mark in value.marks.values() if type(mark) is Pass}:
            self._layers_at[event.site] = layers
        if verdict or any(value.has(Reported) for value in values):
            self.explained.add(event.site)
        if verdict is None:
            return False
        if verdict.diagnosis.layer:
            layers = {verdict.diagnosis.layer.identity}
        elif isinstance(event, LayerCall):
            layers = {event.layer.identity}
        finding = verdict.finding(rejected)
        finding = replace(finding, severity="error") if rejected else finding
        self._deliver(finding, event, layers or self._layers_at.get(event.site, set()), about)
        return not verdict.is_advice

    def _deliver(self, finding: Finding, event: Event, layers: set[Hashable], about: nn.Module | None) -> None:
        running = [about] if about is not None else list(running_modules(sys._getframe()))
        listening = [] if self._aside.watches else list(self.guards.values())
        covering = [guard for guard in listening if guard.covers(layers, running)]
        guards = [guard for guard in covering if guard.settings.reported(finding) and not finding.is_advice]
        raises = finding.severity == "error" and any(guard.raises for guard in guards)
        if isinstance(event, Declaration) and not covering:
            # The user's own contract needs no guard. What only tracing shows must not stop a watched script.
            is_enforced = not self.watches or (self.watches[-1].contracts_raise and event.violation is not None)
            raises = is_enforced and bool(settings_here().reported(finding))
        if raises:
            finding = replace(finding, torch_raises=True)
        for watch in list(self.watches):
            watch.record(finding)
        if raises:
            self.wake()  # a retry must fail again
            raise ShapeError(finding)
        aloud = True
        for guard in guards:
            aloud = not guard.warn(finding, aloud) and aloud


session = Session()


def running_modules(frame: FrameType | None) -> Iterator[nn.Module]:
    while frame:
        if is_module_call(frame):
            yield module_call(frame)[0]
        frame = frame.f_back


def is_recording_a_graph() -> bool:
    """Then sizes may be symbols, and reading one leaves a trace in the graph."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        session.note_blind_spot("code while `torch.jit.trace`, `torch.export` or `torch.compile` records it")
        return True
    return False


def settings_here(select: Selectors | None = None, ignore: Selectors | None = None) -> Settings:
    """The settings for the file that is calling us; in a notebook, those for the working directory."""
    path = Path(user_site().path)
    start = path if path.is_file() and "ipykernel" not in sys.modules else Path.cwd()
    return load_settings(rules.catalogue(), start, select=select, ignore=ignore)
