"""All that one run, lint or test session has to say."""

from dataclasses import dataclass, field
from pathlib import Path

from rnnguard.report.coverage import Coverage
from rnnguard.report.finding import Finding
from rnnguard.report.strictness import SourceOf, falls_short, source_that_ran
from rnnguard.report.terminal import count
from rnnguard.report.text import render_concise


@dataclass(frozen=True)
class Results:
    findings: tuple[Finding, ...] = ()
    advice: tuple[Finding, ...] = ()
    coverage: Coverage = field(default_factory=Coverage)

    def headline(self) -> str:
        """A bare "no findings" means that everything was checked."""
        gaps = " and ".join(self.coverage.gaps(with_experiments=not self.findings))
        advice = f" and {count(len(self.advice), 'piece')} of advice" if self.advice else ""
        if self.findings:
            return count(len(self.findings), "finding") + advice + (f"; also, {gaps}" if gaps else "")
        return f"no findings{advice}, but {gaps}" if gaps else f"no findings{advice}"

    def details(self, root: Path | None = None) -> list[str]:
        """The lines under the headline."""
        return [*(render_concise(each, root=root) for each in self.advice), *self.coverage.lines(root)]

    def fails(self, strict: bool, source_of: SourceOf = source_that_ran) -> bool:
        return bool(self.findings or (strict and falls_short(self.coverage, source_of)))
