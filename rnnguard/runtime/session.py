"""The one object that holds all of the runtime's state."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from weakref import WeakKeyDictionary

import torch

from rnnguard import rules
from rnnguard.algebra.axes_log import AxesLog
from rnnguard.algebra.site import Site
from rnnguard.experiments.recording.schedule import Schedule
from rnnguard.experiments.recording.tape import Tape
from rnnguard.report.catalogue import Selectors
from rnnguard.report.settings import Settings, load_settings
from rnnguard.runtime.state.callers import Callers
from rnnguard.runtime.state.layer_records import LayerRecords, Passed
from rnnguard.runtime.state.listener import Guard, Listener, Watcher
from rnnguard.runtime.state.loops import Loops
from rnnguard.runtime.state.module_kinds import ModuleKinds
from rnnguard.runtime.state.policy import Policy, StepCounter
from rnnguard.runtime.state.provenance import Provenance
from rnnguard.runtime.state.sites import Sites
from rnnguard.runtime.state.table import Table
from rnnguard.runtime.state.updates import Updates
from rnnguard.runtime.torch_private import LoaderIterator, compiled_graphs, is_in_backward


class _PerThread(threading.local):
    only_watch: list[Watcher] | None = None
    at_end: object = None  # takes the mode off the stack when the thread ends
    is_attending = False  # inside one of torch's attention layers
    is_untraced = False  # inside our own work, or inside a call that is one event


class Session:
    is_active: bool
    schedule: Schedule

    def __init__(self) -> None:
        self.guards: dict[int, Guard] = {}  # by the `module_key` of the model
        self._watches: list[Watcher] = []
        self.thread = _PerThread()
        self.lock = threading.RLock()
        self.is_patched = False  # all of our changes to torch are in place
        self.step_counter = StepCounter()
        self.on_unused: Callable[[], None] = lambda: None  # undoes them
        self.on_tape_end: Callable[[], None] = lambda: None  # checks the generation on it
        self.fault: str | None = None  # the first of our own
        self.axes_log: AxesLog | None = None
        self.sites = Sites()
        self.layers = LayerRecords()
        self.table = Table()
        self.forget_tensors()
        self.start_afresh(is_active=False)

    def forget_tensors(self) -> None:
        self.table.clear()
        self.provenance = Provenance()
        # For each tensor of a custom batch: the axes that have had one entry for each sample in every batch so far.
        self.sample_axes: WeakKeyDictionary[LoaderIterator, dict[int, set[int]]] = WeakKeyDictionary()

    def start_afresh(self, is_active: bool) -> None:
        """Whatever runs next is traced as if for the first time."""
        whole_passes = self.schedule.whole_passes if is_active and self.is_active else {}  # of an earlier cell
        self.is_active = is_active
        self.policy = Policy(is_active, self.step_counter, self._on_cut)
        self.callers = Callers()
        self.module_kinds = ModuleKinds()
        self.forget_loops()
        self.updates = Updates()
        self.schedule = Schedule(Tape(self.table) if is_active else None)
        self.schedule.whole_passes = whole_passes
        self.passed = Passed()  # calls of layers and losses
        self.reads: Counter[Site] = Counter()  # of tensor values
        self.layers_at: dict[Site, set[Hashable]] = {}  # for when a contract fails there in a step that is not traced

    @property
    def watches(self) -> list[Watcher]:
        return self.thread.only_watch or self._watches

    @property
    def active_guards(self) -> list[Guard]:
        return [] if self.thread.only_watch else list(self.guards.values())

    @property
    def listeners(self) -> list[Listener]:
        return [*self.watches, *self.active_guards]

    @contextmanager
    def reporting_only_to(self, watch: Watcher) -> Iterator[None]:
        """Set the guards and the other watches aside, while this thread runs a model for an experiment."""
        before, self.thread.only_watch = self.thread.only_watch, [watch]
        try:
            yield
        finally:
            self.thread.only_watch = before
            self.start_afresh(self.is_active)  # what the experiment met is still new to the program

    def log_axes(self, frame: FrameType | None, tensors: Iterable[object]) -> None:
        if self.axes_log:
            site = self.sites.user_site(frame)
            site = site if frame is None or self.sites.is_users(frame) else site.indirect
            self.axes_log.note(site, list(map(self.table.known, tensors)))

    def is_checking(self) -> bool:
        """Whether a call that this thread makes now is one to check."""
        return self.is_active and not self.thread.is_untraced and not is_in_backward()

    def needs_mode(self) -> bool:
        """Dynamo would compile again for each state of the stack, so once it has compiled, the mode stays."""
        is_useful = self.policy.is_tracing or (self.updates.is_awaited and self._watches) or compiled_graphs()
        return bool(is_useful) and self.is_active and not self.thread.is_untraced

    def meet(self, call: Hashable, has_gradients: bool) -> None:
        """For a call of a module, a loss or `backward()` that may be new."""
        self.policy.meet(call, is_training=has_gradients)
        if not has_gradients:
            self.expect_evaluation()
        elif self.schedule.whole_passes and self.schedule.tape is None and self.schedule.skip is None:
            # It may be generation, which is often written without `no_grad`.
            self.schedule.start(Tape(self.table, is_late=True).keep_for_generation(), is_due=self.schedule.is_due)

    def forget_loops(self) -> None:
        self.loops = Loops(self.table)

    def _on_cut(self) -> None:
        self.forget_loops()
        if self.schedule.tape and self.schedule.tape.calls:
            self.give_up_tape("it is too long to trace")

    def give_up_tape(self, reason: str) -> None:
        tape = self.schedule.tape
        self.on_tape_end()
        if self.schedule.tape is tape:
            self.schedule.give_up(reason)

    def expect_evaluation(self) -> None:
        """New code runs without gradients."""
        if self.schedule.tape is not None:
            self.schedule.tape.takes_evaluation = self.schedule.tape.awaits_use = True
            self.schedule.tape.turns = 0
        elif self.is_active and self.schedule.skip is None:
            self.schedule.start(Tape(self.table, is_late=True), is_due=self.schedule.is_due)
        if self.schedule.tape and self.schedule.whole_passes:
            self.schedule.tape.may_generate = True

    def count_step(self) -> None:
        for watch in list(self.watches):
            watch.count_step()

    def note_blind_spot(self, what: str) -> None:
        for listener in self.listeners:
            listener.coverage_log.blind_spots[what] = None


session = Session()


def is_recording_a_graph() -> bool:
    """Then sizes may be symbols, and reading one leaves a trace in the graph."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        session.note_blind_spot("code while `torch.jit.trace`, `torch.export` or `torch.compile` records it")
        return True
    return False


def settings_here(select: Selectors | None = None, ignore: Selectors | None = None) -> Settings:
    """The settings for the file that is calling us; in a notebook, those for the working directory."""
    session.sites.claim_caller()
    path = Path(session.sites.user_site().path)
    start = path if path.is_file() and "ipykernel" not in sys.modules else Path.cwd()
    return load_settings(rules.catalogue(), start, select=select, ignore=ignore)
