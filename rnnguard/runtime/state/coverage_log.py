"""Keeping count of what a watch or a guard has been able to check."""

import os
from collections.abc import Hashable

from rnnguard.algebra.marks import Reported
from rnnguard.algebra.site import Site
from rnnguard.algebra.specs.uses import LayerUse, use_of
from rnnguard.algebra.values import Value
from rnnguard.report.coverage import Check, CheckedLayer, CheckName, CheckResult, Coverage, Skipped, StepCount
from rnnguard.runtime.state.policy import StepCounter
from rnnguard.runtime.torch_private import compiled_graphs


class CoverageLog:
    def __init__(self) -> None:
        self.blind_spots: dict[str, None] = {}
        self.has_evaluated = False
        self._uses: dict[tuple[str, Site], LayerUse] = {}
        self._checks: dict[tuple[CheckName, CheckResult, str, Site], None] = {}
        self._due: dict[tuple[CheckName, Site, Hashable], tuple[str, int]] = {}  # why, and in which process
        self._graphs_before = compiled_graphs()
        self._counter, self._offset = StepCounter(), StepCount()

    def count_steps_of(self, counter: StepCounter) -> None:
        """From now on. One that nothing else holds stops the count."""
        self._counter, self._offset = counter, self._counter.read() + self._offset - counter.read()

    def add(self, result: Value, is_packed: bool = False) -> None:
        use = use_of(result, is_packed or result.has(Reported))
        site = use.source.site
        earlier = self._uses.get((use.name, site))
        self._uses[use.name, site] = use._replace(was_shown=True) if earlier and earlier.is_layout_known else use

    def add_check(
        self, name: CheckName, result: CheckResult, reason: str, site: Site, subject: Hashable, is_due: bool
    ) -> None:
        """A check that is due is answered only by the same check of the same subject: one model, in one pass."""
        if is_due:
            self._due[name, site, subject] = reason, os.getpid()
        else:
            self._checks[name, result, reason, site] = None
            self._due.pop((name, site, subject), None)

    def note_next_step(self, site: Site, is_recorded: bool) -> None:
        """A step that could not be recorded has no subject. Only the next one that ends there is its retry."""
        if (due := self._due.pop(("reach", site, None), None)) and not is_recorded:
            self._checks["reach", "not tried", due[0], site] = None

    def coverage(self) -> Coverage:
        places = [(name, site.locate(), use) for (name, site), use in list(self._uses.items())]
        layers = tuple(CheckedLayer.at(place, name, use.is_layout_known) for name, place, use in places)
        reasons = list(self.blind_spots)
        if compiled_graphs() != self._graphs_before:
            reasons.append("operations inside `torch.compile` graphs; run once without it for a full check")
        skipped = [Skipped(None, reason) for reason in reasons]
        checks = tuple(Check.at(site.locate(), name, result, why) for name, result, why, site in list(self._checks))
        due = [(name, site, why) for (name, site, _), (why, pid) in list(self._due.items()) if pid == os.getpid()]
        # A forked child would never learn that its parent has tried them since.
        checks += tuple(Check.at(site.locate(), name, "not tried", why, is_due=True) for name, site, why in due)
        return Coverage() | Coverage(layers, tuple(skipped), checks, self._counter.read() + self._offset)
