"""The files of a repository that a few named ones work with. A model alone seldom shows its input's layout."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from rnnguard.lint.project import tokens
from rnnguard.lint.project.discovery import find_files
from rnnguard.lint.project.gaps import Gaps
from rnnguard.lint.project.modules import Project
from rnnguard.lint.project.sources import Unreadable, read_bytes
from rnnguard.report.settings import Settings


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
    imported = {path: set(_imported(project, path)) for path in project.units}
    importers: defaultdict[Path, set[Path]] = defaultdict(set)
    for path, files in imported.items():
        for file in files:
            importers[file].add(path)
    return sorted(_reached(_reached(named, importers), imported).difference(named))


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


def _reached(start: Collection[Path], links: Mapping[Path, set[Path]]) -> set[Path]:
    reached, latest = set(start), set(start)
    while latest:
        latest = {file for path in latest for file in links.get(path, ())} - reached
        reached |= latest
    return reached
