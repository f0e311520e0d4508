"""A list of records that the processes of one run all add to and all read. Forked children inherit its file."""

import errno
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any


class SharedLog:
    """`apply` is given each record once, in the same order in every process."""

    def __init__(self, file: IO[bytes], apply: Callable[[str, Any], None]) -> None:
        self._apply = apply
        self._read_to = 0
        self._file = file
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
                self._is_exclusive = _lock_file(self._file, True)
                self._catch_up()
                yield
            finally:
                self._depth -= 1
                _lock_file(self._file, self._depth > 0)

    def append(self, kind: str, value: Any) -> None:
        with self.locked():
            # Cut off the half of a record that a full disk or a kill may have left.
            if self._file.seek(0, os.SEEK_END) > self._read_to and self._is_exclusive:
                self._file.seek(self._file.truncate(self._read_to))
            line = json.dumps([kind, value]).encode() + b"\n"
            if self._file.write(line) != len(line):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            self._catch_up()

    def close(self) -> None:
        self._file.close()

    def _catch_up(self) -> None:
        self._file.seek(self._read_to)
        for line in self._file.read().split(b"\n")[:-1]:
            self._apply(*json.loads(line))
            self._read_to += len(line) + 1  # one at a time, so that Ctrl-C skips none


def _lock_file(file: IO[bytes], held: bool) -> bool:
    if sys.platform != "win32":  # which has no fork
        import fcntl

        with suppress(OSError):  # a network disk without locks
            # Held by the process, where flock's would be shared with forked children.
            fcntl.lockf(file, fcntl.LOCK_EX if held else fcntl.LOCK_UN)
            return True
    return False
