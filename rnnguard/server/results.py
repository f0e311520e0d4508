"""What the latest checks say of each file."""

from collections.abc import Iterator
from pathlib import Path

from rnnguard.report.finding import Finding
from rnnguard.server.checks import Checked
from rnnguard.server.worker import Answer


def _mistake(finding: Finding) -> tuple[str, str, str]:
    """The same wherever its line has moved to."""
    return finding.path, finding.code, finding.location.source


class LatestResults:
    """A quick check of one file speaks for it until the project is checked whole, except on what it cannot see."""

    def __init__(self) -> None:
        self._whole: dict[Path, Checked] = {}  # by root
        self._quick: dict[Path, tuple[Path, Checked]] = {}  # by file, with its root
        self._seen_quickly: dict[
            Path, set[tuple[str, str, str]]
        ] = {}  # by root, in files as they were last checked whole

    def add(self, answer: Answer) -> None:
        root, checked, only = answer
        if only:
            self._quick[only] = root, checked
            return
        quick = [self._quick.pop(path)[1] for path, (home, _) in list(self._quick.items()) if home == root]
        seen = self._seen_quickly.get(root, set()).union(*(map(_mistake, each.findings) for each in quick))
        self._whole[root], self._seen_quickly[root] = checked, seen.intersection(map(_mistake, checked.findings))

    def findings(self) -> Iterator[tuple[Finding, Checked]]:
        quick = [(each, checked) for path, (_, checked) in self._quick.items() for each in _own(path, checked)]
        yield from quick
        shown = {_mistake(each) for each, _ in quick}
        for root, checked in self._whole.items():
            for each in checked.findings:
                is_replaced = Path(each.path) in self._quick and _mistake(each) in self._seen_quickly[root]
                if not is_replaced and _mistake(each) not in shown:
                    yield each, checked

    def of(self, path: Path) -> Checked | None:
        """The latest check of an open file."""
        if path in self._quick:
            return self._quick[path][1]
        return next((each for each in self._whole.values() if any(place[0] == path for place in each.variables)), None)

    def close(self, path: Path) -> None:
        self._quick.pop(path, None)


def _own(path: Path, checked: Checked) -> list[Finding]:
    return [each for each in checked.findings if Path(each.path) == path]
