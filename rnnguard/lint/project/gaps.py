"""What the linter did not check."""

from dataclasses import dataclass, field

from rnnguard.report.coverage import Skipped


@dataclass
class Gaps:
    faults: list[Skipped] = field(default_factory=list)  # of our own
    unreadable: list[Skipped] = field(default_factory=list)
    unfinished: list[Skipped] = field(default_factory=list)
    passed_over: list[Skipped] = field(default_factory=list)

    def all(self) -> tuple[Skipped, ...]:
        """The gravest first, since a summary shows only the first few."""
        return tuple(dict.fromkeys((*self.faults, *self.unreadable, *self.unfinished, *self.passed_over)))
