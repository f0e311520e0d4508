"""The pytest plugin's entry point. It loads in every pytest run, so it imports nothing more until it is asked to act.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations  # an older pytest lacks some of the names

from typing import TYPE_CHECKING, cast

import pytest

if TYPE_CHECKING:
    from rnnguard.pytest_checker import Checker, WatchedTest

_MARKER = (
    "rnnguard(enabled=True, *, select, extend_select, ignore, warn, expect): "
    "fail this test if it misuses tensor shapes; rnnguard(False) leaves it unwatched"
)
_SWITCH = "rnnguard-switch"
_OLDEST_PYTEST = 8


def pytest_addoption(parser: pytest.Parser) -> None:
    option = parser.getgroup("rnnguard", "shape, axis, padding and mask mistakes in PyTorch").addoption
    option("--rnnguard", action="store_true", help="Watch every test, and fail those with findings.")
    option("--rnnguard-warn", action="store_true", help="Watch every test and list the findings, without failing.")
    option(
        "--rnnguard-strict", action="store_true", help="As --rnnguard; also exit with 1 if something went unchecked."
    )
    option("--rnnguard-no-strict", action="store_true", help="Override `strict = true` in [tool.rnnguard].")
    option("--rnnguard-off", action="store_true", help="Watch nothing, whatever ini keys and markers say.")
    option("--rnnguard-report", metavar="FILE", help="Watch every test, and write the report to FILE as JSON.")
    option("--rnnguard-select", action="append", metavar="RULES", help="Report only these codes, prefixes or names.")
    option("--rnnguard-ignore", action="append", metavar="RULES", help="Do not report these rules.")
    parser.addini("rnnguard", "Watch every test, and fail those with findings.", type="bool", default=False)
    parser.addini("rnnguard_warn", "Watch every test without failing it.", type="bool", default=False)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", _MARKER)
    config.pluginmanager.register(_Switch(config), _SWITCH)


@pytest.fixture
def rnnguard_report(request: pytest.FixtureRequest) -> "WatchedTest":
    """This test's shape findings so far, as `.findings`; `.assert_fired(rule)` asserts that a rule has fired."""
    switch = cast(_Switch, request.config.pluginmanager.get_plugin(_SWITCH))
    return switch.checker().observe(request.node)


class _Switch:
    """Loads the checker once a flag, an ini key, a marker or the fixture asks for it."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._checker: Checker | None = None
        option = config.option
        fails = option.rnnguard or option.rnnguard_strict
        self._warn = option.rnnguard_warn or (_ini_flag(config, "rnnguard_warn") and not fails)
        asked = fails or option.rnnguard_report or _ini_flag(config, "rnnguard") or self._warn
        self._every_test = bool(asked) and not option.rnnguard_off
        if self._every_test or option.rnnguard_select or option.rnnguard_ignore:
            self.checker()

    def checker(self) -> "Checker":
        if self._checker is None:
            if int(pytest.__version__.partition(".")[0]) < _OLDEST_PYTEST:
                raise pytest.UsageError(f"rnnguard needs pytest {_OLDEST_PYTEST} or newer, not {pytest.__version__}")
            from rnnguard.pytest_checker import Checker

            self._checker = Checker(self._config, every_test=self._every_test, warn=self._warn)
            self._config.pluginmanager.register(self._checker, "rnnguard-checker")
        return self._checker

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> None:
        if item.get_closest_marker("rnnguard") or "rnnguard_report" in getattr(item, "fixturenames", ()):
            self.checker()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # Under xdist the controller collects nothing, so this is how it learns of markers.
        if hasattr(report, "rnnguard"):
            self.checker().summary.add(report.nodeid, report.rnnguard)


def _ini_flag(config: pytest.Config, key: str) -> bool:
    try:
        return config.getini(key)
    except (TypeError, ValueError, pytest.UsageError):
        raise pytest.UsageError(f"the ini key `{key}` must be true or false") from None
