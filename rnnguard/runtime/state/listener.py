"""What guards and watches have in common."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable

from rnnguard.algebra.site import Site
from rnnguard.report.finding import Finding, Location
from rnnguard.report.settings import Settings
from rnnguard.rules.symptoms import SymptomFilter
from rnnguard.runtime.state.tally import Tally


class Listener:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.symptom_filter = SymptomFilter(lambda verdict: settings.reported(verdict.finding()))
        self.tally = Tally()
        self._refuted: set[tuple[str, str, int]] = set()

    def refute(self, code: str, place: Location) -> None:
        """An experiment has shown that advice of this rule, on these lines, is unfounded."""
        self._refuted.update((code, place.path, line) for line in range(place.line, place.end_line + 1))

    def standing(self, remarks: Iterable[Finding]) -> list[Finding]:
        return [each for each in remarks if not (each.is_advice and (each.code, each.path, each.line) in self._refuted)]


class Guard(Listener, ABC):
    raises: bool
    inputs: list[str] | None
    site: Site

    @abstractmethod
    def covers(self, layers: set[Hashable], running: set[int]) -> bool:
        """Whether its model holds one of these recurrent layers, or one of the modules with these keys."""

    @abstractmethod
    def warn(self, finding: Finding, aloud: bool) -> bool:
        """True if the finding is new to this guard."""

    @abstractmethod
    def admit_gaps(self, is_ending: bool = False) -> None: ...


class Watcher(Listener, ABC):
    contracts_raise: bool

    @abstractmethod
    def record(self, finding: Finding) -> None: ...

    @abstractmethod
    def count_step(self) -> None: ...
