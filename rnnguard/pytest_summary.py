"""What a pytest session has found and checked. It arrives as plain data, which is all that xdist carries."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from rnnguard.report.collector import Collector
from rnnguard.report.coverage import Coverage, Skipped, StepCount
from rnnguard.report.finding import Finding
from rnnguard.report.formats import json_document
from rnnguard.report.not_started import NotStarted
from rnnguard.report.results import Results
from rnnguard.report.serialising import coverage_from_dict, coverage_to_dict, from_dict, to_dict
from rnnguard.report.terminal import count, printable
from rnnguard.report.text import render_text

_MOST_TESTS_LISTED = 10
_UNFINISHED = Skipped(None, "the rest of the tests, which had not run when this was written")


def plain_results(findings: Iterable[Finding], coverage: Coverage) -> dict[str, Any]:
    return {"findings": list(map(to_dict, findings)), "coverage": coverage_to_dict(coverage)}


def plain_failure(reason: str) -> dict[str, Any]:
    return {"failure": reason}


class Summary:
    """Each finding and each piece of advice once, with the tests that hit it."""

    def __init__(self) -> None:
        self.watched: dict[str, Collector] = {}  # by test
        self.is_complete = False
        self.failure_to_start: str | None = None

    def add(self, test: str, plain: dict[str, Any]) -> None:
        if "failure" in plain:
            self.failure_to_start = self.failure_to_start or plain["failure"]
            return
        collector = self.watched.setdefault(test, Collector())
        collector.cover(coverage_from_dict(plain["coverage"]))
        for finding in map(from_dict, plain["findings"]):
            collector.add(finding)

    def results(self) -> Results:
        if self.failure_to_start and not self.watched:
            return NotStarted.because(self.failure_to_start)
        # Sorted throughout, so that the order in which xdist's workers answer does not show.
        total, steps = Collector(), StepCount()
        for test in sorted(self.watched):
            results = self.watched[test].results()
            total.cover(results.coverage, test)
            steps += results.coverage.steps
            for finding in (*results.findings, *results.advice):
                total.add(finding)
        results = total.results(by_place=True)
        skipped = sorted(results.coverage.skipped, key=lambda each: (each.path or "", each.reason))
        if self.failure_to_start:
            skipped.append(Skipped(None, f"tests in which rnnguard could not start: {self.failure_to_start}"))
        if not self.is_complete:
            skipped.append(_UNFINISHED)
        coverage = Coverage(tuple(sorted(results.coverage.layers)), tuple(skipped), results.coverage.checks, steps)
        return replace(results, coverage=coverage)

    def text(self, colour: bool, root: Path) -> str:
        results, lines = self.results(), []
        for finding in results.findings:
            tests = self._tests_that_hit(finding)
            lines += [render_text(finding, colour, root), f"hit by {count(len(tests), 'test')}:"]
            lines += [f"  {printable(test)}" for test in tests[:_MOST_TESTS_LISTED]]
            if len(tests) > _MOST_TESTS_LISTED:
                lines.append(f"  and {len(tests) - _MOST_TESTS_LISTED} more")
            lines.append("")
        return "\n".join([*lines, self._headline(results), *(f"  {line}" for line in results.details(root))])

    def json(self) -> str:
        results = self.results()
        document = json_document(results)
        for key, findings in (("findings", results.findings), ("advice", results.advice)):
            for fields, finding in zip(document[key], findings, strict=True):
                fields["tests"] = self._tests_that_hit(finding)
        return json.dumps(document, indent=2) + "\n"

    def _headline(self, results: Results) -> str:
        if isinstance(results, NotStarted):
            return results.headline()
        found = count(len(results.findings), "finding") if results.findings else "no findings"
        return f"{found} in {count(len(self.watched), 'watched test')}{results.headline().removeprefix(found)}"

    def _tests_that_hit(self, finding: Finding) -> list[str]:
        return sorted(test for test, collector in self.watched.items() if finding in collector)
