"""How a check ends."""

from dataclasses import dataclass

from rnnguard.algebra.experiments import BeamsCrossed, ReplayEvent, StepsDiffer
from rnnguard.report.coverage import CheckName, CheckResult

Outcome = ReplayEvent | StepsDiffer | BeamsCrossed


@dataclass(frozen=True)
class Conclusion:
    name: CheckName
    result: CheckResult
    reason: str = ""
    outcome: Outcome | None = None  # for the rules
    is_due: bool = False  # a later step may do better

    @classmethod
    def of(cls, name: CheckName, outcome: Outcome | None) -> "Conclusion":
        return cls(name, "broken" if outcome else "held", outcome=outcome)

    @classmethod
    def unreacting(cls, name: CheckName) -> "Conclusion":
        """As behind a head that starts at zero."""
        return cls(name, "not tried", "the predictions do not react to the input", is_due=True)
