"""Gathering what a watch, a guard, a run, a lint or a test session finds and checks."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

from rnnguard.report.coverage import Check, Coverage
from rnnguard.report.finding import Finding, Location, identity
from rnnguard.report.results import Results


class Collector:
    """Findings and advice, one for each rule and line, in the order in which they came; and their coverage."""

    def __init__(self, findings: Iterable[Finding] = ()) -> None:
        self._findings: dict[Hashable, Finding] = {}
        self._announced: set[Hashable] = set()
        self._refuted: set[tuple[str, str, int]] = set()
        self._coverage = Coverage()
        self._due: dict[Hashable, tuple[Check, ...]] = {}
        for finding in findings:
            self.add(finding)

    def __contains__(self, finding: Finding) -> bool:
        return identity(finding) in self._announced

    def add(self, finding: Finding, announce: Callable[[Finding], None] | None = None) -> bool:
        """True if it is new. If `announce` is interrupted, the finding is kept, and announced when it comes again."""
        if finding in self:
            return False
        self._findings[identity(finding)] = finding
        if announce:
            announce(finding)
        self._announced.add(identity(finding))
        return True

    def refute(self, code: str, place: Location) -> None:
        """An experiment has shown that advice of this rule, on these lines, is unfounded."""
        self._refuted.update((code, place.path, line) for line in range(place.line, place.end_line + 1))

    def cover(self, coverage: Coverage, source: Hashable = None) -> None:
        """A test or a process gives its coverage again as it goes on. Of its due checks, only the latest count."""
        self._coverage, self._due[source] = self._after(coverage)

    def is_new(self, coverage: Coverage, source: Hashable = None) -> bool:
        """Whether `cover` would change anything."""
        return self._after(coverage) != (self._coverage, self._due.get(source, ()))

    def _after(self, coverage: Coverage) -> tuple[Coverage, tuple[Check, ...]]:
        ended = replace(coverage, checks=tuple(each for each in coverage.checks if not each.is_due))
        return self._coverage | ended, tuple(each for each in coverage.checks if each.is_due)

    def results(self, further: Coverage | None = None, *, by_place: bool = False) -> Results:
        """`further` is covered in these results alone. Advice that was refuted or became a finding is left out."""
        every = list(self._findings.values())  # another thread may be adding one
        if by_place:
            every.sort(key=identity)
        findings = tuple(each for each in every if not each.is_advice)
        confirmed = {identity(replace(each, severity="advice")) for each in findings}
        advice = (each for each in every if each.is_advice and identity(each) not in confirmed)
        standing = tuple(each for each in advice if (each.code, each.path, each.line) not in self._refuted)
        due = Coverage(checks=tuple(check for checks in self._due.values() for check in checks))
        return Results(findings, standing, self._coverage | due | (further or Coverage()))
