"""Which files the paths on the command line stand for."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rnnguard.report.errors import UsageError
from rnnguard.report.settings import Settings

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

SUFFIXES = (".py", ".ipynb")
_SKIPPED = frozenset(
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
        "_build",
        "dist",
        "node_modules",
        "site-packages",
    ]
)

_Ignores = tuple[tuple[Path, "GitIgnoreSpec"], ...]  # outermost first


def find_files(
    paths: Iterable[Path],
    settings_for: Callable[[Path], Settings],
    on_error: Callable[[Path, str], None],
    force_exclude: bool = False,
) -> list[Path]:
    """Absolute paths, each file once however many links lead to it."""
    found: dict[str, Path] = {}
    for given in paths:
        path = Path(os.path.abspath(given))
        if not os.path.lexists(path):
            raise UsageError(f"no such file or directory: {given}")
        if force_exclude and settings_for(path.parent).excludes(path):
            continue
        for file in _walk(path, settings_for, on_error) if os.path.isdir(path) else [path]:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def _walk(top: Path, settings_for: Callable[[Path], Settings], on_error: Callable[[Path, str], None]) -> Iterator[Path]:
    pending = [(top, _inherited(top))]
    while pending:
        folder, ignores = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            on_error(folder, error.strerror or "it cannot be listed")
            continue
        names = {entry.name for entry in entries}
        if folder != top and not names.isdisjoint(("pyvenv.cfg", "conda-meta")):
            continue
        ignores += _gitignore(folder) if ".gitignore" in names else ()
        settings = settings_for(folder)
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)  # so a loop of links is never entered
            if entry.name in _SKIPPED or not (is_folder or entry.name.endswith(SUFFIXES)):
                continue
            path = folder / entry.name
            if _is_ignored(path, is_folder, ignores) or settings.excludes(path):
                continue
            if is_folder:
                pending.append((path, ignores))
            else:
                yield path


def _inherited(folder: Path) -> _Ignores:
    """The `.gitignore` files between the repository's root and a folder, unless they hide the folder itself."""
    above = [folder, *folder.parents]
    root = next((at for at, each in enumerate(above) if os.path.exists(each / ".git")), 0)
    ignores = tuple(spec for each in above[root:0:-1] for spec in _gitignore(each))
    return () if _is_ignored(folder, True, ignores) else ignores


def _gitignore(folder: Path) -> _Ignores:
    from pathspec import GitIgnoreSpec  # slow to import

    file = folder / ".gitignore"
    valid: list[Any] = []
    with suppress(OSError):
        for line in file.read_text("utf-8-sig", "replace").splitlines() if file.is_file() else ():
            with suppress(ValueError):  # git passes over a malformed pattern too
                valid += GitIgnoreSpec.from_lines([line]).patterns
    return ((folder, GitIgnoreSpec(valid)),) if valid else ()


def _is_ignored(path: Path, is_folder: bool, ignores: _Ignores) -> bool:
    for folder, spec in reversed(ignores):
        verdict = spec.check_file(path.relative_to(folder).as_posix() + "/" * is_folder).include
        if verdict is not None:
            return verdict
    return False
