"""What the processes of one run have found, in a file that they share. No torch.

Forked children inherit the file. The ranks that torchrun starts on one machine meet in its log folder.
"""

import json
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from rnnguard.report.finding import Finding
from rnnguard.report.plain import from_dict, identity, to_dict

_PATIENCE_SECONDS = 10


class Ledger:
    """Read and change it only inside `locked()`."""

    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self._claims: set[str] = set()
        self._finished: list[int] = []  # process ids
        self._read_to = 0
        self._renew_lock()
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._renew_lock)  # its holder may not exist in the child

        rank = _number("RANK") if _number("WORLD_SIZE") > 1 else 0
        folder = _torchrun_folder()
        self._file: IO[bytes]
        if folder is None:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            self._ranks, self.first_rank = 1, rank
        else:
            self._file = (folder / "rnnguard.jsonl").open("a+b", buffering=0)
            self._ranks, self.first_rank = _number("LOCAL_WORLD_SIZE"), rank - _number("LOCAL_RANK")

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._lock, _file_lock(self._file):
            self._catch_up()
            yield

    def add(self, finding: Finding) -> bool:
        """Record a finding, unless some process already has."""
        is_new = all(identity(finding) != identity(known) for known in self.findings)
        if is_new:
            self._append("finding", to_dict(finding))
        return is_new

    def claim(self, task: str) -> bool:
        """True for the first process to ask."""
        is_first = task not in self._claims
        if is_first:
            self._append("claim", task)
        return is_first

    def finish(self) -> bool:
        """Record that this rank's program has ended. True if it is the last to do so."""
        self._append("finished", os.getpid())
        return len(self._finished) >= self._ranks

    def wait_until_all_finish(self) -> None:
        def all_finished() -> bool:
            with self.locked():
                return len(self._finished) >= self._ranks

        _wait_for(all_finished)

    def wait_until_others_exit(self) -> None:
        _wait_for(lambda: not any(_is_running(pid) for pid in self._finished if pid != os.getpid()))

    def _append(self, kind: str, value: Any) -> None:
        self._file.seek(0, os.SEEK_END)
        self._file.write(json.dumps([kind, value]).encode() + b"\n")
        self._catch_up()

    def _catch_up(self) -> None:
        self._file.seek(self._read_to)
        news = self._file.read()
        self._read_to += len(news)
        for kind, value in map(json.loads, news.splitlines()):
            if kind == "finding":
                self.findings.append(from_dict(value))
            elif kind == "claim":
                self._claims.add(value)
            else:
                self._finished.append(value)


def _number(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


def _torchrun_folder() -> Path | None:
    """torchrun gives each rank `<new folder>/attempt_N/<rank>/error.json`."""
    error_file = os.environ.get("TORCHELASTIC_ERROR_FILE")
    if not error_file or _number("LOCAL_WORLD_SIZE") < 2:
        return None
    attempt = Path(error_file).parent.parent
    return attempt if attempt.name.startswith("attempt_") and attempt.is_dir() else None


def _wait_for(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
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


@contextmanager
def _file_lock(file: IO[bytes]) -> Iterator[None]:
    if sys.platform == "win32":  # which has no fork
        yield
        return
    import fcntl

    fcntl.lockf(file, fcntl.LOCK_EX)  # held by the process, where flock's would be shared with forked children
    try:
        yield
    finally:
        fcntl.lockf(file, fcntl.LOCK_UN)
