"""The files of a repository that a few named ones work with. A model alone seldom shows its input's layout."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from rnnguard.lint.project import tokens
from rnnguard.lint.project.discovery import find_files
from rnnguard.lint.project.gaps import Gaps
from rnnguard.lint.project.modules import Project, module_of
from rnnguard.lint.project.sources import Unreadable, read_bytes
from rnnguard.report.settings import Settings

MAX_CHARACTERS = 200_000  # of the files that import the named ones, and again of the files that are imported


def linked_files(named: Collection[Path], settings_for: Callable[[Path], Settings]) -> list[Path]:
    """The files that import these, directly or not, and all that either import."""
    repositories = sorted({root for path in named if (root := _repository(path))})
    if not repositories:
        return []
    real = set(map(os.path.realpath, named))
    others = [path for path in find_files(repositories, settings_for, Gaps()) if os.path.realpath(path) not in real]
    project = Project(settings_for, Gaps())
    for path in (*named, *others):
        with suppress(Unreadable):
            project.add(path, read_bytes(path))

    @cache
    def imported(path: Path) -> set[Path]:
        return set(_imported(project, path))

    def importers(files: set[Path]) -> Iterator[Path]:
        """Those that train come first. A file that does not name one of these need not be split into tokens."""
        names = {module_of(each).rpartition("/")[2] for each in files}
        texts = ((path, unit.code) for path, units in project.units.items() for unit in units)
        naming = {path: ".backward(" not in code for path, code in texts if any(name in code for name in names)}
        return (path for path in sorted(naming, key=naming.__getitem__) if not files.isdisjoint(imported(path)))

    def imports(files: set[Path]) -> list[Path]:
        return sorted(set().union(*map(imported, files)))

    users = _reached(project, set(named).intersection(project.units), importers)
    return sorted(_reached(project, users, imports).difference(named))


def _repository(file: Path) -> Path | None:
    return next((folder for folder in file.parents if os.path.exists(folder / ".git")), None)


def _imported(project: Project, path: Path) -> Iterator[Path]:
    """`from a.b import c` runs `a` and `a.b`, and `c` may be a module too."""
    for unit in project.units[path]:
        for each in tokens.imports(tokens.bare(unit.code)):
            parts = [*filter(None, each.package.split(".")), *each.name.split(".")]
            for length in range(0 if each.level else 1, len(parts) + 1):
                module = project.resolve(path, ".".join(parts[:length]), each.level)
                if module and (file := project.file_of(module)):
                    yield file


def _reached(project: Project, start: set[Path], step: Callable[[set[Path]], Iterable[Path]]) -> set[Path]:
    """The nearest files first, for in a library nearly every file is linked to every other."""
    reached, latest, room = set(start), start, MAX_CHARACTERS
    while latest:
        found, latest = step(latest), set()
        for path in (each for each in found if each not in reached):
            room -= sum(len(unit.code) for unit in project.units[path])
            if room < 0:
                return reached
            reached.add(path)
            latest.add(path)
    return reached
