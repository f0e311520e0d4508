"""All that one run, lint or test session has to say."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from rnnguard.report.coverage import Coverage
from rnnguard.report.finding import Finding
from rnnguard.report.plain import identity
from rnnguard.report.terminal import count
from rnnguard.report.text import render_concise


@dataclass(frozen=True)
class Results:
    findings: tuple[Finding, ...] = ()
    advice: tuple[Finding, ...] = ()
    coverage: Coverage = field(default_factory=Coverage)

    @classmethod
    def of(cls, remarks: Iterable[Finding], coverage: Coverage) -> "Results":
        """From findings and advice together, in the order given. Advice that became a finding is dropped."""
        remarks = list(remarks)
        findings = tuple(each for each in remarks if not each.is_advice)
        confirmed = {identity(replace(each, severity="advice")) for each in findings}
        return cls(
            findings, tuple(each for each in remarks if each.is_advice and identity(each) not in confirmed), coverage
        )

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

    def fails(self, strict: bool) -> bool:
        return bool(self.findings or (strict and self.coverage.gaps()))
