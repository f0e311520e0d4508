"""`rnnguard.watch`."""

from collections.abc import Callable
from types import TracebackType

from rnnguard.experiments.watching import end_evaluation
from rnnguard.report.catalogue import Selectors
from rnnguard.report.coverage import Coverage
from rnnguard.report.errors import UsageError
from rnnguard.report.finding import Finding, Location
from rnnguard.report.results import Results
from rnnguard.report.settings import Settings
from rnnguard.report.text import render_text
from rnnguard.runtime.faults import isolated
from rnnguard.runtime.hooks.patches import start_checking, stop_if_unused
from rnnguard.runtime.misuse import diagnose
from rnnguard.runtime.session import session, settings_here
from rnnguard.runtime.state.coverage_log import CoverageLog
from rnnguard.runtime.state.listener import Watcher
from rnnguard.runtime.state.policy import StepCounter


class Report:
    """What a watch has found so far. Printing it shows the findings and the summary."""

    def __init__(self, coverage_log: CoverageLog) -> None:
        self.findings: list[Finding] = []  # one for each rule and line
        self.advice: list[Finding] = []
        self.steps = 0  # updates of the weights
        self._coverage_log = coverage_log

    @property
    def has_evaluated(self) -> bool:
        """Whether a layer ran in `eval()` mode or without gradients."""
        return self._coverage_log.has_evaluated

    @property
    def coverage(self) -> Coverage:
        return self._coverage_log.coverage()

    def summary(self) -> str:
        """The headline, the advice, which layers ran, and what went unchecked."""
        results = Results(tuple(self.findings), tuple(self.advice), self.coverage)
        return "\n".join([results.headline(), *results.details()])

    def __repr__(self) -> str:
        return "\n\n".join([*map(render_text, self.findings), self.summary()])


class Watch(Watcher):
    """With `contracts_raise`, a broken `@contract` raises as it would have without the watch."""

    def __init__(
        self,
        settings: Settings,
        *,
        on_finding: Callable[[Finding], None] | None = None,
        on_step: Callable[[int], None] | None = None,
        contracts_raise: bool = False,
    ) -> None:
        super().__init__(settings)
        self._on_finding, self._on_step = on_finding, on_step
        self.contracts_raise = contracts_raise
        self._report = Report(self.coverage_log)

    def __enter__(self) -> Report:
        if self in session.watches:
            raise UsageError("this watch is already open: call `rnnguard.watch()` again for an inner block")
        try:
            session.watches.append(self)
            self.coverage_log.count_steps_of(session.step_counter)
            start_checking()
        except BaseException:
            self._close()
            raise
        return self._report

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            if error is not None:
                isolated(diagnose, error)
            else:
                self.finish_experiments()
            self._close()
        except BaseException:
            self._close()
            raise

    def finish_experiments(self) -> None:
        """Those that wait to see whether `backward()` or more turns of generation will come."""
        if session.schedule.tape and self in session.watches:
            isolated(end_evaluation)

    def _close(self) -> None:
        if self in session.watches:
            session.watches.remove(self)
        self.coverage_log.count_steps_of(StepCounter())
        stop_if_unused()

    def record(self, finding: Finding) -> None:
        self.collector.add(finding, self._announce)

    def _announce(self, finding: Finding) -> None:
        self._update_report()
        if self._on_finding and not finding.is_advice:
            self._on_finding(finding)

    def refute(self, code: str, place: Location) -> None:
        super().refute(code, place)
        self._update_report()

    def _update_report(self) -> None:
        results = self.collector.results()
        self._report.findings[:], self._report.advice[:] = results.findings, results.advice

    def count_step(self) -> None:
        self._report.steps += 1
        if self._on_step:
            isolated(self._on_step, self._report.steps)


def watch(*, select: Selectors | None = None, ignore: Selectors | None = None) -> Watch:
    """Check every recurrent layer, loader and loss in a `with` block. It gives a `Report`, and never raises."""
    return Watch(settings_here(select, ignore))
