"""What guards and watches have in common."""

from abc import ABC, abstractmethod
from collections.abc import Hashable

from rnnguard.algebra.site import Site
from rnnguard.report.collector import Collector
from rnnguard.report.finding import Finding, Location
from rnnguard.report.settings import Settings
from rnnguard.rules.symptoms import SymptomFilter
from rnnguard.runtime.state.coverage_log import CoverageLog


class Listener:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.symptom_filter = SymptomFilter(lambda verdict: settings.reported(verdict.finding()))
        self.coverage_log = CoverageLog()
        self.collector = Collector()

    def refute(self, code: str, place: Location) -> None:
        self.collector.refute(code, place)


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
