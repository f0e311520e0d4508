"""What became of a trial's files, and the words for it."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rnnguard.report.text import short_path

_MOST_LISTED = 10
LIST_NAME = "files.txt"


@dataclass
class FileSummary:
    project: Path
    unlisted: list[str]  # folders that were too large to compare
    restored: set[str] = field(default_factory=set)
    moved: set[str] = field(default_factory=set)
    downloads: set[str] = field(default_factory=set)
    left: dict[str, Path | None] = field(default_factory=dict)  # perhaps someone else's; with the old copy
    lost: dict[str, str] = field(default_factory=dict)  # with the reason
    stranded: dict[str, str] = field(default_factory=dict)  # of those, the ones whose original is still in storage
    folder: Path | None = None  # the trial's own, if anything was put there
    folders: set[Path] = field(default_factory=set)  # that hold what it wrote

    def notes(self, most: int | None = _MOST_LISTED) -> list[str]:
        groups = [
            self._each("kept unchanged, though the script changed or removed it", self.restored),
            self._each("new, and moved away", self.moved),
            self._each("downloaded, and left in place", self.downloads),
            [self._on_left(path, copy) for path, copy in sorted(self.left.items())],
            [self._on_lost(path, reason) for path, reason in sorted(self.lost.items())],
            self._each("too many files to look for changes in all of", self._tops_of_unlisted()),
        ]
        notes = [line for group in groups for line in self._shortened(group, most)]
        return notes + [f"what the trial wrote is in {self._short(folder)}" for folder in sorted(self.folders)]

    def _each(self, words: str, paths: Collection[str]) -> list[str]:
        return [f"{words}: {self._short(path)}" for path in sorted(paths)]

    def _tops_of_unlisted(self) -> set[str]:
        start = len(os.path.join(self.project, ""))
        return {path[:start] + path[start:].partition(os.sep)[0] for path in self.unlisted}

    def _on_left(self, path: str, copy: Path | None) -> str:
        state = "left as it is" if os.path.lexists(path) else "gone, and not put back"
        note = f"{state}, since another program may have changed it: {self._short(path)}"
        return f"{note}; the old copy is {self._short(copy)}" if copy else note

    def _on_lost(self, path: str, reason: str) -> str:
        note = f"changed, and could not be put back: {self._short(path)}; {reason}"
        return f"{note}; the old copy is {self._short(self.stranded[path])}" if path in self.stranded else note

    def _shortened(self, lines: list[str], most: int | None) -> Iterator[str]:
        if most is None or len(lines) <= most + 1:
            yield from lines
        else:
            yield from lines[:most]
            where = f", which {self._short(self.folder / LIST_NAME)} lists" if self.folder else ""
            yield f"and {len(lines) - most} more{where}"

    def _short(self, path: str | Path) -> str:
        return short_path(str(path), self.project)
