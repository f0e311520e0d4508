"""What a lint has to say. It may cover thousands of files, so its summary lists only what went unchecked."""

from dataclasses import dataclass
from pathlib import Path

from rnnguard.report.coverage import Coverage
from rnnguard.report.results import Results
from rnnguard.report.terminal import count


class LintCoverage(Coverage):
    def lines(self, root: Path | None = None) -> list[str]:
        return Coverage(tuple(each for each in self.layers if not each.layout_known), self.skipped).lines(root)


@dataclass(frozen=True)
class LintResults(Results):
    """With the number of files that were given."""

    files: int = 0

    def headline(self) -> str:
        found = count(len(self.findings), "finding") if self.findings else "no findings"
        return f"{found} in {count(self.files, 'file')}{super().headline().removeprefix(found)}"
