"""Which verdicts one audience gets. One cause gives one finding, but a rule that is off hides no other rule."""

from collections.abc import Callable
from dataclasses import dataclass, field

from rnnguard.algebra.events import Event
from rnnguard.algebra.marks import Reported
from rnnguard.algebra.site import Site
from rnnguard.report.catalogue import RuleInfo
from rnnguard.report.finding import Finding
from rnnguard.rules.registry import Verdict, verdicts


@dataclass
class Outcome:
    remarks: list[tuple[Verdict, Finding]] = field(default_factory=list)  # any advice, and then at most one finding
    is_faulty: bool = False  # then the result is to be marked `Reported` at the event's site


class Hearing:
    def __init__(self, shown: Callable[[Verdict], Finding | None]) -> None:
        self._shown = shown
        self._explained: set[Site] = set()  # of the events that gave a finding, or followed from one
        self._blamed: dict[Site, RuleInfo] = {}
        self._waived: dict[Site, set[str]] = {}  # the rules that were switched off there

    def hear(self, event: Event, marks_are_missing: bool = False) -> Outcome:
        """Where `marks_are_missing`, what was explained the last time at this site still is."""
        upstream = {mark.site for value in event.values() for mark in value.all(Reported)}
        if marks_are_missing:
            upstream.add(event.site)
        explained = not upstream.isdisjoint(self._explained)
        waived = {code for site in upstream for code in self._waived.get(site, ())}
        outcome = Outcome()
        for verdict in verdicts(event, explained):
            if (
                self._blamed.get(verdict.diagnosis.site, verdict.rule) is not verdict.rule
                and not verdict.is_independent
            ):
                outcome.is_faulty = explained = True  # the same mistake, as it shows on other data
                break
            # A swap that the user has waived is not reported again at each later layer.
            finding = None if verdict.rule.code in waived and not verdict.is_independent else self._shown(verdict)
            outcome.is_faulty |= not verdict.is_advice
            if finding:
                outcome.remarks.append((verdict, finding))
            if finding and not verdict.is_advice:
                self._blamed.setdefault(verdict.diagnosis.site, verdict.rule)
                explained = True
                break
            if not finding:
                self._waived.setdefault(event.site, set()).add(verdict.rule.code)
        if explained:
            self._explained.add(event.site)
        return outcome
