"""What the linter did not check."""

from rnnguard.report.coverage import Skipped


class Gaps:
    def __init__(self) -> None:
        self.faults: list[Skipped] = []  # of our own
        self.unreadable: list[Skipped] = []
        self.unfinished: list[Skipped] = []
        self.passed_over: list[Skipped] = []

    def all(self) -> tuple[Skipped, ...]:
        """The gravest first, since a summary shows only the first few."""
        return tuple(dict.fromkeys((*self.faults, *self.unreadable, *self.unfinished, *self.passed_over)))
