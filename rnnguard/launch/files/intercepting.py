"""Intercepting each change to a file just before it happens, so that the original can be backed up."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial, reduce
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from rnnguard.launch.files.backups import Backups, Write
from rnnguard.launch.files.caches import is_cache, is_surely_cache
from rnnguard.launch.files.downloads import Downloads
from rnnguard.launch.files.journal import Tag, TrialJournal
from rnnguard.launch.files.original import is_folder, status_of, tree
from rnnguard.launch.files.paths import NO_FOLDER, descriptors, entry, resolved
from rnnguard.launch.files.writers import WRITERS, Writer, sqlite_files
from rnnguard.launch.first_import import when_imported
from rnnguard.launch.wrapping import surround

_thread = threading.local()


@contextmanager
def as_ours() -> Iterator[None]:
    """What this thread writes inside is rnnguard's own, and stays."""
    was_ours, _thread.is_ours = getattr(_thread, "is_ours", False), True
    try:
        yield
    finally:
        _thread.is_ours = was_ours


class Interceptor:
    """`give_up` is called, and the change never made, when its original cannot be kept.

    `catch_up` records the changes that were not intercepted, so that the journal has all of them in order.
    """

    def __init__(
        self, journal: TrialJournal, give_up: Callable[[Path, Exception], NoReturn], catch_up: Callable[[], None]
    ) -> None:
        self._journal, self.backups, self.downloads = journal, Backups(journal), Downloads(journal)
        self._give_up, self._catch_up = give_up, catch_up
        self._thread_lock = threading.RLock()
        self.is_child = False

    def start(self, is_child: bool = False) -> None:
        handlers: dict[str, Callable[..., None]] = {
            "open": self._open,
            "_winapi.CopyFile2": lambda _, name, __: self._open(name, "w", os.O_RDWR),  # `shutil.copy2` on Windows
            "os.truncate": self._truncate,
            "os.remove": self._remove,
            "os.rmdir": self._remove,
            "os.rename": lambda old, new, here, there: self.rename(entry(old, here), entry(new, there)),
            "os.link": self._link,
            "os.symlink": lambda _, name, folder: self._create(name, folder),
            "os.mkdir": lambda name, _, folder: self.record_at(self.backups.before_making_folder, entry(name, folder)),
            "os.chmod": lambda name, _, folder: self._touch(name, folder),
            "os.utime": lambda name, _, __, folder: self._touch(name, folder),
            "tempfile.mkstemp": self._temporary,
            "tempfile.mkdtemp": self._temporary,
            "sqlite3.connect": self._connect,
            "http.client.send": self.downloads.note_request,
        }

        def on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers and not getattr(_thread, "is_ours", False):
                with suppress(OSError, ValueError, TypeError):  # a bad path, which the call itself is about to reject
                    handlers[event](*arguments)
                if getattr(_thread, "is_too_late", False):
                    _thread.is_too_late = False
                    raise PermissionError("the trial has ended")

        sys.addaudithook(on_audit_event)
        for writer in WRITERS:
            when_imported(writer.module, partial(self._intercept, writer))
        can_take_folder = os.mkdir in os.supports_dir_fd
        surround(os, "mkdir", self._making_folder)
        os.supports_dir_fd.update([os.mkdir] * can_take_folder)
        if is_child:
            self._become_child()
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._become_child)

    def _become_child(self) -> None:
        self._thread_lock, self.is_child = threading.RLock(), True
        with suppress(OSError, ValueError):
            self._journal.append("process", os.getpid())
            self._journal.append("child", None)

    def hold_other_threads(self) -> None:
        """From now on they wait for ever at their next change."""
        self._thread_lock.acquire()
        if threading.active_count() > 1:
            time.sleep(0.05)  # one that has just passed is still to make its change

    def _intercept(self, writer: Writer, module: ModuleType) -> None:
        *owners, name = writer.name.split(".")
        with suppress(AttributeError, TypeError):  # not a version that we know
            surround(reduce(getattr, owners, module), name, partial(self._writing, writer))

    @contextmanager
    def _writing(self, writer: Writer, /, *args: object, **named: object) -> Iterator[None]:
        if (target := writer.target(args, named)) is None:
            yield
            return
        name, how = target
        path = resolved(name)
        before = set(tree(path))
        for each in before if is_folder(path) else ():  # a data set in parts
            self.record_at(self.backups.before_removing, each)
            self.record_at(self.write, each, Write.MAYBE)
        if os.path.islink(name):  # safetensors renames a draft over it
            self.record_at(self.backups.hold, entry(name))
        self.record_at(self.write, path, how)
        try:
            yield
        finally:
            self.record_at(self.backups.undo_needless_swap, path)
            for each in sorted(set(tree(path)) - before) if is_folder(path) else ():
                self.record_at(partial(self._journal.tag, Tag.NEW), each)

    @contextmanager
    def _making_folder(self, *_: object, **__: object) -> Iterator[None]:
        """Catching up at once has the system tell who writes in it."""
        yield
        if not getattr(_thread, "is_ours", False):
            self.record()

    def _open(self, name: Any, mode: str | None, flags: int) -> None:
        if isinstance(name, int) or not flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC | os.O_CREAT):
            return
        if flags & os.O_EXCL or not flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC):
            self._create(name, NO_FOLDER)
            return
        how = _kind_of_write(flags)
        folders = list(filter(os.path.isdir, descriptors())) if mode is None and not os.path.isabs(name) else []
        if folders and how is Write.OVERWRITE:
            how = Write.EDIT  # `os.open` does not tell its `dir_fd`, so we cannot be sure which file is emptied
        for folder in (NO_FOLDER, *folders):
            self.record_at(self.write, resolved(name, folder), how)

    def write(self, path: Path, how: Write) -> None:
        self.downloads.before_writing(path)
        self.backups.before_writing(path, how)

    def _truncate(self, name: Any, length: int) -> None:
        if not isinstance(name, int):
            self.record_at(self.write, resolved(name), Write.EDIT)
        elif status := status_of(name):
            self.record(partial(self.backups.before_writing_to, status, Write.EDIT))

    def _remove(self, name: Any, folder: int) -> None:
        self.record_at(self.backups.before_removing, entry(name, folder))

    def rename(self, old: Path, new: Path) -> None:
        self.record_at(partial(self.downloads.before_moving, old), new)
        if self._is_cache(old):
            self.record_at(self.backups.hold, new)
        else:
            self.record_at(self.backups.before_moving, old, new)

    def _link(self, source: Any, destination: Any, source_folder: int, destination_folder: int) -> None:
        self.record_at(self.backups.hold, resolved(source, source_folder))  # it can now be changed under another name
        self._create(destination, destination_folder)

    def _create(self, name: Any, folder: int) -> None:
        self.record_at(self.downloads.before_writing, entry(name, folder))
        self.record_at(self.backups.before_creating, entry(name, folder))

    def _touch(self, name: Any, folder: int) -> None:
        if not isinstance(name, int):
            self.record_at(self.backups.before_touching, resolved(name, folder))

    def _temporary(self, name: Any) -> None:
        if not entry(name).is_relative_to(self._journal.project):
            self.record_at(partial(self._journal.tag, Tag.TEMPORARY), entry(name))

    def _connect(self, database: Any) -> None:
        for name in sqlite_files(database):
            self.record_at(self.backups.before_writing, Path(name), Write.MAYBE)

    def _is_cache(self, path: Path) -> bool:
        journal = self._journal
        if not is_cache(path, journal.project):
            return False
        is_older = (status := status_of(path)) is not None and status.st_mtime_ns < journal.started_ns
        return not (is_older or str(path) in journal.originals) or is_surely_cache(path, journal.project)

    def record_at(self, action: Callable[..., object], path: Path, *details: object) -> None:
        """Like `record`, but `action` is given `path`, and caches and the run's own output are passed over."""
        if not (self._is_cache(path) or self._journal.has(Tag.OUTPUT, path)):
            self._record(partial(action, path, *details), path)

    def record(self, action: Callable[[], object] = lambda: None) -> None:
        """Bring the journal up to date, and call `action` while it is locked. Not once the trial has ended."""
        self._record(action, None)

    def _record(self, action: Callable[[], object], path: Path | None) -> None:
        journal = self._journal
        try:
            with self._thread_lock, as_ours(), nullcontext() if journal.is_over else journal.locked():
                if not journal.is_over:
                    self._catch_up()
                    action()
                    if self.is_child and path:
                        journal.tag(Tag.SHARED, path)
        except Exception as error:
            self._give_up(path or journal.project, error)
        if journal.is_over and self.is_child:  # one that the end of the run did not reach
            os._exit(1)
        _thread.is_too_late = journal.is_over


def _kind_of_write(flags: int) -> Write:
    if flags & os.O_TRUNC:
        return Write.OVERWRITE
    # `file.truncate()` raises no audit event, and is the reason for which people open with "a+".
    return Write.APPEND if flags & os.O_APPEND and not flags & os.O_RDWR else Write.EDIT
