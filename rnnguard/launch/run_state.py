"""What the processes of one run have found and checked, and how far each has got."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from enum import StrEnum, auto
from typing import IO, Any

from rnnguard.launch.ranks import Ranks
from rnnguard.launch.shared_log import SharedLog
from rnnguard.report.collector import Collector
from rnnguard.report.coverage import Coverage, Skipped
from rnnguard.report.finding import Finding
from rnnguard.report.not_started import NotStarted
from rnnguard.report.results import Results
from rnnguard.report.serialising import coverage_from_dict, coverage_to_dict, from_dict, to_dict

_MOST_SECONDS_OF_WAITING = 10  # for the other ranks
_UNFINISHED = Coverage(skipped=(Skipped(None, "the rest of the run, which had not ended when this was written"),))


class RunFlag(StrEnum):
    """Something that has happened in at least one process."""

    BEGUN = auto()
    TORCH_IMPORTED = auto()
    EXPLAINED = auto()
    EVALUATED = auto()
    LIMIT_REACHED = auto()
    FILE_AT_RISK = auto()  # its original could not be kept
    FILE_LOST = auto()  # it could not be put back
    STOPPED = auto()  # by us or by a signal
    SUMMARISED = auto()


class RunState:
    """Read it only inside `locked()`."""

    def __init__(self, ranks: Ranks) -> None:
        self.ranks = ranks
        self.steps = 0  # the most that one process made
        self.flags: set[RunFlag] = set()
        self._collector = Collector()
        self.failure_to_start: str | None = None
        self._file_notes: list[str] = []
        self._finished: list[int] = []  # process ids
        self._log = SharedLog(_file_for(ranks), self._apply)
        self.locked = self._log.locked

    def _apply(self, kind: str, value: Any) -> None:
        match kind:
            case "finding":
                self._collector.add(from_dict(value))
            case "coverage":
                self._collector.cover(coverage_from_dict(value), value["source"])
            case "steps":
                self.steps = max(self.steps, value)
            case "flag":
                self.flags.add(RunFlag(value))
            case "not started":
                self.failure_to_start = value
            case "file notes":
                self._file_notes = value
            case "finished":
                self._finished.append(value)

    def results(self) -> Results:
        if self.failure_to_start:
            return NotStarted.because(self.failure_to_start)
        return self._collector.results(None if self.all_finished else _UNFINISHED)

    def add(self, finding: Finding) -> bool:
        """Record a finding or advice, unless some process already has."""
        with self.locked():
            is_new = finding not in self._collector
            if is_new:
                self._log.append("finding", to_dict(finding))
            return is_new

    def cover(self, coverage: Coverage, source: int | None = None) -> None:
        """`source` is the id of the process, if this is all that its watch has covered so far."""
        with self.locked():
            if self._collector.is_new(coverage, source):
                self._log.append("coverage", coverage_to_dict(coverage) | {"source": source})

    def skip(self, what: str) -> None:
        self.cover(Coverage(skipped=(Skipped(None, what),)))

    def count_steps(self, steps: int) -> None:
        if steps > self.steps:
            self._log.append("steps", steps)

    def fail_to_start(self, reason: str) -> None:
        self._log.append("not started", reason)

    def set_flag(self, flag: RunFlag) -> bool:
        """Record that something has happened. True for the first process to do so."""
        with self.locked():
            is_first = flag not in self.flags
            if is_first:
                self._log.append("flag", flag)
            return is_first

    def add_file_notes(self, notes: list[str]) -> None:
        self._log.append("file notes", notes)

    def take_file_notes(self) -> list[str]:
        """What became of a trial's files, unless some process has already taken that to say it."""
        with self.locked():
            notes = self._file_notes
            if notes:
                self._log.append("file notes", [])
            return notes

    def finish(self) -> None:
        """Record that this rank's program has ended."""
        self._log.append("finished", os.getpid())

    @property
    def all_finished(self) -> bool:
        with self.locked():
            return len(self._finished) >= self.ranks.count

    def wait_until_all_finish(self) -> None:
        _wait_for(lambda: self.all_finished)

    def wait_until_others_exit(self) -> None:
        _wait_for(lambda: not any(_is_running(pid) for pid in self._finished if pid != os.getpid()))


def _file_for(ranks: Ranks) -> IO[bytes]:
    """The ranks that torchrun starts on one machine meet in its log folder."""
    if ranks.folder:
        return (ranks.folder / "rnnguard-run-state.jsonl").open("a+b", buffering=0)
    remembered = tempfile.tempdir
    try:
        return tempfile.TemporaryFile(buffering=0)
    finally:
        tempfile.tempdir = remembered  # the script may yet set TMPDIR


def _wait_for(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _MOST_SECONDS_OF_WAITING
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)


def _is_running(pid: int) -> bool:
    if sys.platform == "win32":  # where signal 0 is Ctrl-C
        return False
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
