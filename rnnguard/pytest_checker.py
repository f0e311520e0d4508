"""The pytest plugin at work: one watch around each test."""

import traceback
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import pytest

from rnnguard import rules
from rnnguard.pytest_summary import Summary, plain_failure, plain_results
from rnnguard.pytest_warnings import ExpectedWarnings
from rnnguard.report.catalogue import Selectors, find_rule, split_selectors
from rnnguard.report.errors import UsageError
from rnnguard.report.file import ReportFile
from rnnguard.report.finding import Finding
from rnnguard.report.not_started import describe_failure
from rnnguard.report.settings import Settings, load_settings
from rnnguard.report.strictness import falls_short
from rnnguard.report.terminal import printable
from rnnguard.report.text import render_concise, render_text
from rnnguard.runtime.tracebacks import hide_our_frames

_WATCHED = pytest.StashKey["WatchedTest"]()
_FAILURE_TO_START = pytest.StashKey[str]()


@dataclass(frozen=True)
class _Marker:
    """The arguments of `@pytest.mark.rnnguard`."""

    enabled: bool = True
    select: Selectors | None = None
    extend_select: Selectors = ()
    ignore: Selectors = ()
    warn: bool = False
    expect: Selectors = ()


class _CannotStart(Exception):
    """No watch could be opened, as under a torch that is too old."""


class WatchedTest:
    """One test's findings. This is what the `rnnguard_report` fixture gives."""

    def __init__(self, path: str, settings: Settings, *, fails: bool, listed: bool, expected: frozenset[str]) -> None:
        self.findings: list[Finding] = []  # one for each rule and line
        self._fails, self._listed, self._expected = fails, listed, expected
        self._settings = settings
        self._accepted: set[Finding] = set()
        self._judged: set[Finding] = set()
        self._delivered: set[Finding] = set()
        self._verdict: BaseException | None = None
        self._warnings = ExpectedWarnings()
        try:
            from rnnguard.runtime.session import session  # only now, so that test modules are the first to import torch
            from rnnguard.runtime.watching import Watch

            session.sites.claim(path)
            self._watch = Watch(settings, on_finding=self._add, contracts_raise=True)
            self._report = self._watch.__enter__()
        except Exception as error:
            raise _CannotStart(describe_failure(error)) from None

    def _add(self, finding: Finding) -> None:
        self.findings.append(finding)
        self._warnings.note(finding)

    @property
    def advice(self) -> list[Finding]:
        return self._report.advice

    def assert_fired(self, rule: str) -> Finding:
        """Fail unless the rule with this code or name has fired. Its findings so far no longer fail the test."""
        __tracebackhide__ = True
        code = find_rule(rules.catalogue(), rule).code
        if all(finding.code != code for finding in (*self.findings, *self.advice)):
            self._watch.finish_experiments()
        fired = [finding for finding in (*self.findings, *self.advice) if finding.code == code]
        if not fired:
            raise AssertionError(self._not_fired(code))
        self._accepted.update(fired)
        return fired[0]

    def _not_fired(self, code: str) -> str:
        if code not in self._settings.selection.enabled:
            return f"{code} did not fire: it is not selected"
        others = "".join(f"\n  {render_concise(finding)}" for finding in self.findings)
        return f"{code} did not fire; " + (f"the findings were:{others}" if others else "there were no findings")

    def _unexpected(self, test_crashed: bool) -> list[Finding]:
        # An error that did not end the test was provoked on purpose, and so was a warning that it caught.
        return [
            finding
            for finding in self.findings
            if finding not in self._accepted
            and finding.code not in self._expected
            and (test_crashed or not finding.torch_raises)
            and not self._warnings.excuse(finding)
        ]

    def judge(self, check_expected: bool) -> None:
        """Fail a phase that has otherwise passed."""
        self._watch.finish_experiments()
        new = [finding for finding in self._unexpected(test_crashed=False) if finding not in self._judged]
        self._judged.update(new)
        problems = [render_text(finding) for finding in new] if self._fails else []
        if check_expected:
            problems += map(self._not_fired, sorted(self._expected - {finding.code for finding in self.findings}))
        if problems:
            self._verdict = pytest.fail.Exception("\n\n".join(problems), pytrace=False)
            raise self._verdict

    def annotate(self, report: pytest.TestReport, error: BaseException | None) -> None:
        """Put the results on a report as plain data, and the findings beside a failure that is not already ours."""
        if not self._listed or (report.when == "setup" and report.passed):  # fixtures count against the call
            return
        failed = report.failed and error is not self._verdict
        new = [
            finding
            for finding in self._unexpected(failed and not _is_plain_assertion(error))
            if finding not in self._delivered
        ]
        self._delivered.update(self.findings)
        if not report.passed:
            self._judged.update(new)
        advice = [each for each in self.advice if each not in self._accepted]
        report.rnnguard = plain_results([*new, *advice], self._report.coverage)  # type: ignore[attr-defined]
        if failed and new:
            text = "\n\n".join(map(render_text, new))
            if hasattr(report.longrepr, "addsection"):
                report.longrepr.addsection("rnnguard", text)  # type: ignore[union-attr]
            else:
                report.sections.append(("rnnguard", text))

    def diagnose(self, error: BaseException) -> None:
        from rnnguard.runtime.faults import isolated
        from rnnguard.runtime.misuse import diagnose

        isolated(diagnose, error)

    def close(self) -> None:
        self._watch.__exit__(None, None, None)


class Checker:
    def __init__(self, config: pytest.Config, *, every_test: bool, warn: bool) -> None:
        option = config.option
        self._every_test, self._warn, self._off = every_test, warn, option.rnnguard_off
        self._is_worker = hasattr(config, "workerinput")
        self._root = config.invocation_params.dir
        self._runs_tests = not option.collectonly
        self._problem: str | None = None  # with the report file
        self.summary = Summary()
        try:
            self._settings = load_settings(
                rules.catalogue(), config.rootpath, select=option.rnnguard_select, ignore=option.rnnguard_ignore
            )
            self._file = ReportFile(self._root / option.rnnguard_report) if option.rnnguard_report else None
            self._write_report()  # find a bad path now, and leave no stale report behind a crash
        except UsageError as error:
            raise pytest.UsageError(f"rnnguard: {error}") from None
        is_configured = self._settings.strict and not (warn or option.rnnguard_no_strict)
        self._strict = every_test and (option.rnnguard_strict or is_configured)

    def observe(self, item: pytest.Item) -> WatchedTest:
        """The item's watch; or, where nothing else asked for one, a watch that only collects."""
        if _WATCHED not in item.stash:
            _watch(item, self._settings, fails=False, listed=False, expected=frozenset())
        _require_started(item)
        return item.stash[_WATCHED]

    def _start(self, item: pytest.Item) -> None:
        mark = item.get_closest_marker("rnnguard")
        marker = _read_marker(mark)
        if not self._off and marker.enabled and (mark is not None or self._every_test):
            catalogue = rules.catalogue()
            expected = frozenset(find_rule(catalogue, rule).code for rule in split_selectors(marker.expect))
            settings = self._settings.selecting(
                catalogue, select=marker.select, extend_select=marker.extend_select, ignore=marker.ignore
            ).selecting(catalogue, extend_select=expected)
            fails = not (self._warn or marker.warn)
            _watch(item, settings, fails=fails, listed=True, expected=expected)
        elif "rnnguard_report" in getattr(item, "fixturenames", ()):
            _watch(item, self._settings, fails=False, listed=False, expected=frozenset())

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        _forget(item)  # a plugin may be running it again
        problem = None
        try:
            self._start(item)
        except UsageError as error:
            problem = str(error)
        yield from _phase(item)  # even so: other plugins' teardown relies on their setup
        if problem:
            pytest.fail(f"@pytest.mark.rnnguard: {problem}", pytrace=False)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        yield from _phase(item)
        if _WATCHED in item.stash:
            item.stash[_WATCHED].judge(check_expected=True)
        elif not self._warn:
            _require_started(item)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        yield from _phase(item)
        if _WATCHED in item.stash:
            item.stash[_WATCHED].judge(check_expected=False)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if _FAILURE_TO_START in item.stash:
            report.rnnguard = plain_failure(item.stash[_FAILURE_TO_START])  # type: ignore[attr-defined]
        if _WATCHED in item.stash:
            error = call.excinfo.value if call.excinfo else None  # only now that of a unittest case
            if error is not None:
                item.stash[_WATCHED].diagnose(error)
            item.stash[_WATCHED].annotate(report, error)
            if report.when == "teardown":
                _forget(item)
        return report

    @pytest.hookimpl(specname="pytest_runtest_makereport")
    def pytest_runtest_makereport_for_unittest(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        """unittest catches a case's error itself. This runs once pytest has taken it over, and before it is shown."""
        if _WATCHED in item.stash and call.excinfo and isinstance(error := call.excinfo.value, Exception):
            hide_our_frames(error)
            if error.__traceback__:
                call.excinfo = pytest.ExceptionInfo.from_exception(error)

    def pytest_report_header(self) -> str | None:
        return f"rnnguard: watching every test{', without failing any' * self._warn}" if self._every_test else None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        for item in getattr(session, "items", ()):  # Ctrl-C and pytest.exit() skip the teardown
            _forget(item)
        if self._is_worker:
            return
        was_stopped = session.exitstatus == pytest.ExitCode.INTERRUPTED or session.shouldfail or session.shouldstop
        self.summary.is_complete = not was_stopped
        try:
            self._write_report()
        except UsageError as error:
            self._problem = str(error)
        if self._problem or self.summary.failure_to_start:
            session.exitstatus = 2  # as on our own command line
        elif self._strict and self._runs_tests and falls_short(self.summary.results().coverage):
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.summary.watched or self.summary.failure_to_start or (self._every_test and self._runs_tests):
            terminalreporter.section("rnnguard")
            terminalreporter.line(self.summary.text(terminalreporter.hasmarkup, self._root))
        if self._problem:
            terminalreporter.line(printable(self._problem), red=True)

    def _write_report(self) -> None:
        if self._file and not self._is_worker:
            self._file.write(self.summary.json())


def _watch(item: pytest.Item, settings: Settings, **options: Any) -> None:
    try:
        item.stash[_WATCHED] = WatchedTest(str(item.path), settings, **options)
    except _CannotStart as failure:
        item.stash[_FAILURE_TO_START] = str(failure)


def _require_started(item: pytest.Item) -> None:
    if _FAILURE_TO_START in item.stash:
        pytest.fail(f"not checked, because rnnguard could not start: {item.stash[_FAILURE_TO_START]}", pytrace=False)


def _phase(item: pytest.Item) -> Generator[None, None, None]:
    try:
        yield
    except Exception as error:
        if _WATCHED in item.stash:
            hide_our_frames(error)
        raise


def _is_plain_assertion(error: BaseException | None) -> bool:
    """Whether the test failed by its own check, and not by an error from one of torch's layers."""
    if not isinstance(error, AssertionError | pytest.fail.Exception) or error.__context__ is not None:
        return False
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_tb(error.__traceback__))
    return not any(module.startswith("torch.nn.") for module in modules)


def _forget(item: pytest.Item) -> None:
    if _WATCHED in item.stash:
        item.stash[_WATCHED].close()
        del item.stash[_WATCHED]


def _read_marker(mark: pytest.Mark | None) -> _Marker:
    if mark is None:
        return _Marker()
    try:
        marker = _Marker(*mark.args, **mark.kwargs)
        if len(mark.args) <= 1 and isinstance(marker.enabled, bool) and isinstance(marker.warn, bool):
            return marker
    except TypeError:
        pass
    raise UsageError("it takes True or False, and the keywords select, extend_select, ignore, warn and expect")
