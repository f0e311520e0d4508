"""A list of records that the processes of one run all add to and all read.

Forked children inherit its file. The ranks that torchrun starts on one machine meet in its log folder.
"""

import json
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from rnnguard.launch.ranks import Ranks


class SharedLog:
    """`apply` is given each record once, in the same order in every process."""

    def __init__(self, name: str, ranks: Ranks, apply: Callable[[str, Any], None]) -> None:
        self._apply = apply
        self._read_to = 0
        self._file = (ranks.folder / f"rnnguard-{name}.jsonl").open("a+b", buffering=0) if ranks.folder else _unnamed()
        self._renew_lock()
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._renew_lock)  # its holder may not exist in the child

    def _renew_lock(self) -> None:
        self._lock, self._depth = threading.RLock(), 0

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._lock:
            self._depth += 1
            try:
                _lock_file(self._file, True)
                self._catch_up()
                yield
            finally:
                self._depth -= 1
                _lock_file(self._file, self._depth > 0)

    def append(self, kind: str, value: Any) -> None:
        with self.locked():
            self._file.seek(0, os.SEEK_END)
            self._file.write(json.dumps([kind, value]).encode() + b"\n")
            self._catch_up()

    def _catch_up(self) -> None:
        self._file.seek(self._read_to)
        news = self._file.read()
        self._read_to += len(news)
        for kind, value in map(json.loads, news.splitlines()):
            self._apply(kind, value)


def _unnamed() -> IO[bytes]:
    remembered = tempfile.tempdir
    try:
        return tempfile.TemporaryFile(buffering=0)
    finally:
        tempfile.tempdir = remembered  # the script may yet set TMPDIR


def _lock_file(file: IO[bytes], held: bool) -> None:
    if sys.platform != "win32":  # which has no fork
        import fcntl

        # Held by the process, where flock's would be shared with forked children.
        fcntl.lockf(file, fcntl.LOCK_EX if held else fcntl.LOCK_UN)
