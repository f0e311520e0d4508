"""Which verdicts one audience gets. One cause gives one finding, but it hides no mistake that is independent of it,
and a rule that is off hides no other rule."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from rnnguard.algebra.attention import AttentionCall
from rnnguard.algebra.events import Event, LayerCall
from rnnguard.algebra.experiments import Measured
from rnnguard.algebra.marks import Pass, Reported
from rnnguard.algebra.site import Site
from rnnguard.report.finding import Finding
from rnnguard.rules.causes import affects_others, may_cause
from rnnguard.rules.registry import Verdict, verdicts


@dataclass
class Judgement:
    remarks: list[tuple[Verdict, Finding]] = field(default_factory=list)  # advice, and one finding for each cause
    is_faulty: bool = False  # then the result is to be marked `Reported` at the event's site


class SymptomFilter:
    def __init__(self, shown: Callable[[Verdict], Finding | None]) -> None:
        self._shown = shown
        # The codes of rules, by site.
        self._explained: dict[Site, set[str]] = {}  # that gave a finding for an event there, or for one before it
        self._blamed: dict[Site, set[str]] = {}  # whose findings point there
        self._waived: dict[Site, set[str]] = {}  # that were switched off there

    @property
    def has_findings(self) -> bool:
        return bool(self._blamed or self._waived)

    def judge(self, event: Event, marks_are_missing: bool = False) -> Judgement:
        """Where `marks_are_missing`, what was explained the last time at this site still is."""
        upstream = {mark.site for value in event.values() for mark in value.all(Reported)}
        if marks_are_missing:
            upstream.add(event.site)
        before, waived, here = _at(self._explained, upstream), _at(self._waived, upstream), set[str]()
        if self._explained or self._waived:  # a mistake that affects no other rule leaves no mark
            passed = [each.site for each in event.passes()]
            before |= {code for code in _at(self._explained, passed) if not affects_others(code)}
            waived |= {code for code in _at(self._waived, passed) if not affects_others(code)}
            if isinstance(event, Measured):  # a layer may have been blamed only at `backward()`
                before |= _at(self._blamed, passed)

        def is_symptom(code: str, is_independent: bool) -> bool:
            return any(may_cause(each, code) for each in (here if is_independent else here | before))

        judgement = Judgement()
        for verdict in verdicts(event, is_symptom):
            if code := self._weigh(event, verdict, waived, judgement):
                here.add(code)
        if before or here:
            self._explained.setdefault(event.site, set()).update(before, here)
        return judgement

    def _weigh(self, event: Event, verdict: Verdict, waived: set[str], judgement: Judgement) -> str | None:
        """Add a verdict to the judgement. Returns the code of the finding that now stands for it, if any does."""
        code, site = verdict.rule.code, verdict.diagnosis.site
        blamed = self._blamed.get(site, set())
        causes = sorted(each for each in blamed if may_cause(each, code))
        if causes and code not in blamed and not verdict.is_independent:
            judgement.is_faulty = True  # the same mistake, as it shows on other data
            return causes[0]
        judgement.is_faulty |= not verdict.is_advice and affects_others(code)
        # A swap that the user has waived is not reported again at each later layer.
        finding = None if code in waived and not verdict.is_independent else self._shown(verdict)
        if not finding:
            self._waived.setdefault(event.site, set()).add(code)
            return None
        judgement.remarks.append((verdict, replace(finding, layers=_layers(event))))
        if verdict.is_advice:
            return None
        if not causes:
            self._blamed.setdefault(site, set()).add(code)
        return code


def _at(codes: dict[Site, set[str]], sites: Iterable[Site]) -> set[str]:
    return {code for site in sites for code in codes.get(site, ())}


def _layers(event: Event) -> frozenset[str]:
    calls: list[Pass | LayerCall | AttentionCall] = [*event.passes()]
    calls += [event] if isinstance(event, LayerCall | AttentionCall) else []
    return frozenset(str(each.layer.built or each.site) for each in calls)
