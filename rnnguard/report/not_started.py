"""The results of a run or a test session in which rnnguard could not start."""

import sys

from rnnguard.report.coverage import Coverage, Skipped
from rnnguard.report.results import Results


class NotStarted(Results):
    @classmethod
    def because(cls, reason: str) -> "NotStarted":
        return cls(coverage=Coverage(skipped=(Skipped(None, f"everything, after {reason}"),)))

    def headline(self) -> str:
        return "nothing was checked, because rnnguard could not start"


def describe_failure(error: Exception) -> str:
    """An old torch is the usual cause, so the text names the one in use."""
    version = getattr(sys.modules.get("torch"), "__version__", None)
    return f"{error!r} with torch {version}" if version else repr(error)
