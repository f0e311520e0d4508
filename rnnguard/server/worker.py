"""Checks on a thread of their own, so that the server goes on answering. Only the newest request is worked on."""

import gc
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rnnguard import rules
from rnnguard.report.errors import UsageError
from rnnguard.report.settings import Settings, load_settings
from rnnguard.server.checks import Checked, check
from rnnguard.server.files import Folder

QUICK = 0.1  # seconds; a project that takes longer has the edited file checked first
PAUSE = 0.3  # seconds without an edit, before such a project is checked whole
MAX_FILES = 2000  # a larger project is never checked whole
STACK_BYTES = 64 * 2**20  # the linter calls itself, and some systems give a thread little


class Request(NamedTuple):
    roots: list[Path]
    unsaved: Mapping[Path, bytes]
    edited: frozenset[Path]  # since the last request that was finished


class Answer(NamedTuple):
    root: Path
    checked: Checked
    only: Path | None  # the file that it speaks for, if it is not the whole project


class _Outdated(BaseException):
    """Not an `Exception`, which the linter would take for a fault of its own."""


class Worker:
    def __init__(self, answer: Callable[[Answer], None], complain: Callable[[str], None]) -> None:
        """Both are called on the worker's thread."""
        self._answer, self._complain = answer, complain
        self._waiting: Request | None = None
        self._changed = threading.Condition()
        self._folders: dict[Path, Folder] = {}
        self._seconds: dict[Path, float] = {}  # that each took to be checked whole
        threading.stack_size(STACK_BYTES)
        threading.Thread(target=self._work, daemon=True).start()

    def request(self, request: Request) -> None:
        with self._changed:
            earlier = self._waiting.edited if self._waiting else frozenset()
            self._waiting = request._replace(edited=request.edited | earlier)
            self._changed.notify()

    def _work(self) -> None:
        left: set[Path] = set()  # edited files that a newer request took the turn of
        while True:
            with self._changed:
                request, self._waiting = self._changed.wait_for(lambda: self._waiting), None
            assert request
            left |= request.edited
            try:
                self._serve(request, left)
            except _Outdated:
                continue
            except UsageError as error:
                self._complain(str(error))
            except Exception:
                self._complain(f"this is a fault in rnnguard, not in your code\n{traceback.format_exc()}")
            left.clear()

    def _interrupt(self) -> None:
        if self._waiting:
            raise _Outdated

    def _serve(self, request: Request, edited: set[Path]) -> None:
        @cache
        def settings_for(folder: Path) -> Settings:
            is_own = folder == folder.parent or (folder / "pyproject.toml").exists()
            return load_settings(rules.catalogue(), folder) if is_own else settings_for(folder.parent)

        unsaved = {path: each for path, each in request.unsaved.items() if not settings_for(path.parent).excludes(path)}
        homes = {path: self._folder_of(path, request.roots) for path in {*request.unsaved, *edited}}
        folders = list(dict.fromkeys(homes[path] for path in sorted(edited)))
        for path in sorted(edited & unsaved.keys()):
            folder = homes[path]
            if self._seconds.get(folder.root, QUICK) >= QUICK:
                if not folder.files:
                    folder.list_files(settings_for)
                near = folder.near(path, unsaved[path], settings_for)
                self._send(Answer(folder.root, check(near, unsaved, folder.read, settings_for, self._interrupt), path))
        for folder in folders:
            self._check_whole(folder, {k: v for k, v in unsaved.items() if homes[k] is folder}, settings_for)
            edited -= {path for path in edited if homes[path] is folder}
        self._folders = {each.root: each for each in homes.values()}
        gc.collect()

    def _check_whole(
        self, folder: Folder, unsaved: dict[Path, bytes], settings_for: Callable[[Path], Settings]
    ) -> None:
        if self._seconds.get(folder.root, 0) >= QUICK:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting, PAUSE)
        self._interrupt()
        start = time.perf_counter()
        folder.list_files(settings_for)
        if len(folder.files) <= MAX_FILES:
            files = list(dict.fromkeys((*folder.files, *unsaved)))
            checked = check(files, unsaved, folder.read, settings_for, self._interrupt)
            self._seconds[folder.root] = time.perf_counter() - start
            self._send(Answer(folder.root, checked, None))

    def _folder_of(self, path: Path, roots: list[Path]) -> Folder:
        root = max(
            (each for each in roots if path.is_relative_to(each)), key=lambda each: len(each.parts), default=None
        )
        return self._folders.setdefault(root or path.parent, Folder(root or path.parent, is_project=bool(root)))

    def _send(self, answer: Answer) -> None:
        self._answer(answer)
        for fault in answer.checked.faults:
            self._complain(fault)
