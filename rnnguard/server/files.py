"""The files of one folder as they are on disk, and which of them imports which."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from rnnguard.lint.project import tokens
from rnnguard.lint.project.discovery import find_files
from rnnguard.lint.project.gaps import Gaps
from rnnguard.lint.project.modules import Project
from rnnguard.lint.project.notebooks import read_units
from rnnguard.lint.project.sources import Unreadable, read_bytes
from rnnguard.report.settings import Settings
from rnnguard.report.suffixes import is_notebook, is_source

MAX_IMPORT_HOPS = 3

Texts = Mapping[int | None, str]  # a file's text under `None`, or a notebook's code cells by their numbers


class _Source:
    def __init__(self, path: Path, content: bytes, version: tuple[int, int] | None = None) -> None:
        self.path, self.content, self.version = path, content, version

    @cached_property
    def imports(self) -> list[tokens.Import]:
        return [each for unit in read_units(self.path, self.content) for each in tokens.imports(tokens.bare(unit.code))]


def notebook_of(cells: Texts) -> bytes:
    """With empty cells where the real one has others, and with no outputs to be read again and again."""
    numbers = range(1, max((each or 0 for each in cells), default=0) + 1)
    return json.dumps({"cells": [{"cell_type": "code", "source": cells.get(each, "")} for each in numbers]}).encode()


class Folder:
    def __init__(self, root: Path, is_project: bool) -> None:
        """One that is not a project merely holds an open file, and may be a whole home folder: it is not entered."""
        self.root, self._is_project = root, is_project
        self.files: list[Path] = []
        self._saved: dict[Path, _Source] = {}

    def list_files(self, settings_for: Callable[[Path], Settings]) -> None:
        beside = [] if self._is_project else [each for each in self.root.glob("*") if is_source(each.name)]
        paths = [self.root] if self._is_project and self.root.is_dir() else [each for each in beside if each.is_file()]
        self.files = find_files(paths, settings_for, Gaps(), force_exclude=not self._is_project)
        self._saved = {path: self._saved[path] for path in self.files if path in self._saved}

    def read(self, path: Path) -> bytes:
        return self._load(path).content

    def _load(self, path: Path) -> _Source:
        try:
            status = os.stat(path)
        except OSError as error:
            raise Unreadable(error.strerror or "it cannot be read") from None
        version = status.st_mtime_ns, status.st_size
        if path not in self._saved or self._saved[path].version != version:
            content = read_bytes(path)
            if is_notebook(path):
                content = notebook_of({unit.cell: unit.text for unit in read_units(path, content)})
            self._saved[path] = _Source(path, content, version)
        return self._saved[path]

    def near(self, path: Path, content: bytes, settings_for: Callable[[Path], Settings]) -> list[Path]:
        """A file, the one that is likeliest to train it, and what those two import."""
        project = Project(settings_for, Gaps())
        for each in (each for each in {path, *self.files} if not is_notebook(each)):
            project.add(each, b"")

        def imported_by(file: Path) -> set[Path]:
            with suppress(Unreadable):
                source = _Source(path, content) if file == path else self._load(file)
                return {each.file for each in project.resolved(file, source.imports)}
            return set()

        users = [each for each in self.files if each != path and self._names(each, path) and path in imported_by(each)]
        found = {path, *sorted(users, key=lambda each: (b".backward(" not in self._saved[each].content, each))[:1]}
        newest = set(found)
        for _ in range(MAX_IMPORT_HOPS):
            newest = set().union(*map(imported_by, newest)) - found
            found |= newest
        return sorted(found)

    def _names(self, file: Path, module: Path) -> bool:
        """A quick test, of what was last read."""
        with suppress(Unreadable):
            return os.fsencode(module.stem) in (self._saved.get(file) or self._load(file)).content
        return False
