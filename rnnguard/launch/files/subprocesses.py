"""The programs that a script starts. A Python joins the trial; of any other, the command line is all that we know."""

import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from rnnguard.launch import startup
from rnnguard.launch.children import FRESH_INTERPRETERS
from rnnguard.launch.files import open_files, shell
from rnnguard.launch.files.backups import Write
from rnnguard.launch.files.intercepting import Interceptor
from rnnguard.launch.files.journal import Tag, TrialJournal
from rnnguard.launch.files.paths import resolved
from rnnguard.launch.files.shell import Effect, FileChange
from rnnguard.launch.first_import import when_imported
from rnnguard.launch.wrapping import surround

VARIABLE = "RNNGUARD_TRIAL"  # also marks the processes that have lost their parent
_STARTUP = os.path.dirname(startup.__file__)


class Subprocesses:
    def __init__(self, journal: TrialJournal, interceptor: Interceptor) -> None:
        self._journal, self._interceptor = journal, interceptor
        self._thread = threading.local()
        self._running: dict[int, set[Path]] = {}  # by process, the files that it is expected to change

    def start(self) -> None:
        def on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "subprocess.Popen":
                self._thread.paths = self._before(*arguments[1:])
            elif event == "os.fork":
                self._interceptor.record(self._share_open_files)

        def intercept_subprocess(module: ModuleType) -> None:
            surround(module.Popen, "__init__", self._starting)
            surround(module.Popen, "wait", self._waiting)

        sys.addaudithook(on_audit_event)
        surround(os, "system", self.running_line)
        when_imported("subprocess", intercept_subprocess)
        when_imported("IPython.core.interactiveshell", self._intercept_ipython)
        for name in FRESH_INTERPRETERS:
            when_imported(f"multiprocessing.{name}", lambda module: surround(module.Popen, "__init__", self._spawning))
        when_imported("joblib.externals.loky.backend.fork_exec", lambda loky: surround(loky, "fork_exec", self._loky))
        self._export()

    def _intercept_ipython(self, module: ModuleType) -> None:
        surround(module, "system", self.running_line)  # for `!rm -r out`

    @contextmanager
    def running_line(self, command: Any = "", *_: object, **__: object) -> Iterator[None]:
        paths = self._before(["sh", "-c", command], None, None)
        try:
            yield
        finally:
            self._after(paths)

    @contextmanager
    def _starting(self, process: Any, /, *_: object, **named: Any) -> Iterator[dict[str, Any]]:
        self._thread.paths, self._thread.is_download = set(), False
        given = named.get("env")
        yield {"env": {**given, **self._variables(given)}} if isinstance(given, Mapping) else {}
        self._running[process.pid] = self._thread.paths
        if not self._thread.is_download:
            self._interceptor.record(partial(self._journal.append, "process", process.pid))

    @contextmanager
    def _waiting(self, process: Any, /, *_: object, **__: object) -> Iterator[None]:
        yield
        self._after(self._running.pop(process.pid, set()))

    @contextmanager
    def _spawning(self, *_: object, **__: object) -> Iterator[None]:
        self._export()
        self._interceptor.record()  # once the trial is ending, a pool must not refill
        yield

    @contextmanager
    def _loky(self, *_: object, **named: Any) -> Iterator[dict[str, Any]]:
        with self._spawning():
            yield {"env": {**(named["env"] or {}), **self._variables(os.environ)}} if "env" in named else {}

    def _variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        path = os.pathsep.join(filter(None, [_STARTUP, os.fspath(environment.get("PYTHONPATH", ""))]))
        return {VARIABLE: self._journal.name, "PYTHONPATH": path}

    def _export(self) -> None:
        """Children inherit these, and the script's `os.environ` does not show them."""
        for name, value in self._variables(os.environ).items():
            os.putenv(name, value)

    def _share_open_files(self) -> None:
        for path in open_files.written_here():
            self._journal.tag(Tag.SHARED, path)

    def _before(self, command: Any, folder: Any, environment: Mapping[str, str] | None) -> set[Path]:
        """Returns the paths at which, until the command ends, another process's change counts as the trial's."""
        self._export()
        paths: set[Path] = set()
        with suppress(OSError, ValueError, TypeError):  # the call itself is about to reject it
            words = [os.fsdecode(word) for word in ([command] if isinstance(command, str | bytes) else command)]
            place = shell.Place(resolved(folder or "."), dict(os.environ if environment is None else environment))
            self._interceptor.record(partial(self._expect_known_files, words, place.folder, paths))
            for change in shell.changes_by_words(words, place):
                self._interceptor.record_at(partial(self._expect, change, paths), change.path)
            if shell.goes_on_in_background(words):
                return set()
        return paths

    def _expect_known_files(self, words: list[str], folder: Path, paths: set[Path]) -> None:
        """Those that it inherits, and those of the trial's that it names."""
        journal, downloads = self._journal, self._interceptor.downloads
        parts = [part.strip("'\"") for word in words for part in word.split() if "\0" not in part]
        for address in filter(lambda part: "://" in part, parts):
            downloads.note_address(address)
        self._thread.is_download = any("://" in part or downloads.is_requested(Path(part)) for part in parts)
        named = {resolved(folder / part) for part in parts}
        paths |= open_files.written_here()
        paths |= {path for path in named if str(path) in journal.originals or journal.has(Tag.NEW, path)}
        journal.append("child", None)
        for path in paths:
            journal.tag(Tag.EXPECTED, path)

    def _expect(self, change: FileChange, paths: set[Path], path: Path) -> None:
        backups = self._interceptor.backups
        match change.effect:
            case Effect.WRITE | Effect.APPEND:
                self._interceptor.write(path, Write.EDIT if change.effect is Effect.WRITE else Write.APPEND)
            case Effect.REMOVE:
                backups.before_removing(path)
            case Effect.MAKE_FOLDER:
                backups.before_creating(path)
            case Effect.TOUCH:
                backups.before_creating(path)
                backups.before_touching(path)
            case Effect.MOVE if change.destination:
                self._interceptor.rename(path, change.destination)
        self._journal.tag(Tag.EXPECTED, path)
        paths.add(path)

    def _after(self, paths: set[Path]) -> None:
        def expect_no_more() -> None:
            for path in paths.difference(*self._running.values()):
                self._journal.untag(Tag.EXPECTED, path)

        if paths and not self._interceptor.is_child:  # only the first process learns who wrote, and it may not have yet
            self._interceptor.record(expect_no_more)
