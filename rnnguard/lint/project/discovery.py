"""Which files the paths on the command line stand for."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from rnnguard.lint.project import gitignore
from rnnguard.lint.project.gaps import Gaps
from rnnguard.lint.project.layer_names import may_name_layer, names_layer
from rnnguard.lint.project.notebooks import read_units
from rnnguard.lint.project.sources import Unreadable, read_bytes
from rnnguard.report.coverage import Skipped
from rnnguard.report.errors import UsageError
from rnnguard.report.installed import SIGNS_OF_AN_ENVIRONMENT
from rnnguard.report.settings import Settings
from rnnguard.report.suffixes import is_source

MAX_SEARCHED = 1000  # entries of a folder that is left out, which may hold a whole data set

_OF_TOOLS = frozenset(
    [
        ".git",
        ".hg",
        ".svn",
        ".bzr",
        ".direnv",
        ".eggs",
        ".ipynb_checkpoints",
        ".mypy_cache",
        ".nox",
        ".pytest_cache",
        ".ruff_cache",
        ".tox",
        ".venv",
        "venv",
        "__pycache__",
        "__pypackages__",
        "node_modules",
        "site-packages",
    ]
)
_BUILT = ("_build", "dist")


def find_files(
    paths: Iterable[Path], settings_for: Callable[[Path], Settings], gaps: Gaps, force_exclude: bool = False
) -> list[Path]:
    """Absolute paths, each file once however many links lead to it."""
    found: dict[str, Path] = {}
    left_out: dict[Path, str] = {}
    real_folder = cache(os.path.realpath)
    for given in paths:
        path = Path(os.path.abspath(given))
        if not os.path.lexists(path):
            raise UsageError(f"no such file or directory: {given}")
        if force_exclude and settings_for(path.parent).excludes(path):
            continue
        for file in _walk(path, settings_for, gaps, left_out) if os.path.isdir(path) else [path]:
            found.setdefault(_real_path(file, real_folder), file)
    for path, why in left_out.items():
        if any(os.path.realpath(file) not in found and _is_recurrent(file) for file in _nearest_files(path)):
            gaps.passed_over.append(Skipped(str(path), f"it holds recurrent code, but {why}; name it to lint it"))
    return list(found.values())


def _real_path(file: Path, real_folder: Callable[[str], str]) -> str:
    folder, name = os.path.split(file)
    return os.path.realpath(file) if os.path.islink(file) else os.path.join(real_folder(folder), name)


def _walk(top: Path, settings_for: Callable[[Path], Settings], gaps: Gaps, left_out: dict[Path, str]) -> Iterator[Path]:
    pending = [(top, gitignore.inherited(top))]
    while pending:
        folder, patterns = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            gaps.unreadable.append(Skipped(str(folder), error.strerror or "it cannot be listed"))
            continue
        patterns += gitignore.read(folder)
        for path, is_folder in _candidates(entries):
            if settings_for(folder).excludes(path):
                continue
            if gitignore.ignores(patterns, path, is_folder):
                left_out[path] = "`.gitignore` covers it"
            elif path.name in _BUILT:
                left_out[path] = f"a folder called `{path.name}` is left out"
            elif is_folder:
                pending.append((path, patterns))
            else:
                yield path


def _candidates(entries: Iterable[os.DirEntry[str]]) -> Iterator[tuple[Path, bool]]:
    """The sources and the folders that could be the user's own, and whether each is a folder."""
    for entry in entries:
        if not entry.is_dir(follow_symlinks=False):  # so a loop of links is never entered
            if is_source(entry.name):
                yield Path(entry), False
        elif entry.name not in _OF_TOOLS and not _is_environment(entry.path):
            yield Path(entry), True


def _is_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, sign)) for sign in SIGNS_OF_AN_ENVIRONMENT)


def _nearest_files(top: Path) -> Iterator[Path]:
    if not os.path.isdir(top):
        yield top
    pending, room = deque([top]), MAX_SEARCHED
    while pending and room:
        with suppress(OSError), os.scandir(pending.popleft()) as listing:
            entries = list(islice(listing, room))
            room -= len(entries)
            for path, is_folder in _candidates(entries):
                if is_folder:
                    pending.append(path)
                else:
                    yield path


def _is_recurrent(file: Path) -> bool:
    try:
        content = read_bytes(file)
        units = read_units(file, content) if may_name_layer(content.decode(errors="replace")) else []
        return names_layer("\n".join(unit.code for unit in units))
    except Unreadable:
        return False
