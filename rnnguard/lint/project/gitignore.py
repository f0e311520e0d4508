"""What git ignores."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# pathspec lets a pattern cover all that lies under a match, but git judges each entry by itself, which is what makes
# `*`, `!*/`, `!*.py` a whitelist. So patterns and paths both end in a name that no tracked entry can have.
_END = "/.git"


class Pattern(NamedTuple):
    folder: Path
    matches: Callable[[str], bool]
    only_folders: bool
    keeps: bool


Patterns = tuple[Pattern, ...]  # the last that matches counts


def read(folder: Path) -> Patterns:
    file = folder / ".gitignore"
    with suppress(OSError):
        if file.is_file():
            return tuple(_patterns(folder, file.read_text("utf-8-sig", "replace").splitlines()))
    return ()


def _patterns(folder: Path, lines: list[str]) -> Iterator[Pattern]:
    from pathspec import GitIgnoreSpec  # slow to import

    for line in (each.rstrip(" ") for each in lines if not each.startswith("#")):
        if glob := line.removeprefix("!").removesuffix("/"):
            anchored = (glob if "/" in glob else f"**/{glob}") + ("/*" if glob.endswith("/**") else "")
            # git passes over a malformed pattern too.
            with suppress(ValueError, re.error), warnings.catch_warnings(action="ignore"):
                spec = GitIgnoreSpec.from_lines([anchored + _END])
                yield Pattern(folder, spec.match_file, line.endswith("/"), line.startswith("!"))


def inherited(folder: Path) -> Patterns:
    """Those between the repository's root and a folder, unless they hide the folder itself."""
    above = [folder, *folder.parents]
    root = next((at for at, each in enumerate(above) if os.path.exists(each / ".git")), 0)
    patterns: Patterns = ()
    for at in range(root, 0, -1):
        patterns += read(above[at])
        if ignores(patterns, above[at - 1], is_folder=True):
            return ()
    return patterns


def ignores(patterns: Patterns, path: Path, is_folder: bool) -> bool:
    names = {folder: path.relative_to(folder).as_posix() + _END for folder in {each.folder for each in patterns}}
    for each in reversed(patterns):
        if (is_folder or not each.only_folders) and each.matches(names[each.folder]):
            return not each.keeps
    return False
