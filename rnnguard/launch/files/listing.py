"""What was in the working folder when the trial began."""

import heapq
import json
import os
import stat
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from rnnguard.launch.files import FOLDER_NAME, caches
from rnnguard.launch.files.original import Facts, Inode, Original, facts_of, is_folder
from rnnguard.report.installed import SIGNS_OF_AN_ENVIRONMENT

MOST_NAMES = 250_000
MOST_SECONDS = 5  # which only a network disk needs
_MANY_FOLDERS, _SECONDS_FOR_MANY = 1000, 0.8
# Folders that other tools look after, known by their names or by a file in them.
_TOOLS = {FOLDER_NAME, ".git", ".hg", ".svn", ".ipynb_checkpoints", "node_modules", *caches.FOLDER_NAMES}
_MARKERS = {*SIGNS_OF_AN_ENVIRONMENT, "CACHEDIR.TAG"}


@dataclass
class Listing:
    folders: dict[str, dict[str, Facts]] = field(default_factory=dict)  # those with few siblings first
    unlisted: list[str] = field(default_factory=list)  # folders past the limits
    copies: dict[str, str] = field(default_factory=dict)  # where the copy of a file is

    @classmethod
    def of(cls, project: Path) -> "Listing":
        """Folders with few siblings come first, so that it is a data set that the limits cut off."""
        listing, skipped, start = cls(), caches.cache_folders(), time.monotonic()
        waiting, count = [(1, str(project))], 0
        while waiting and count < MOST_NAMES and time.monotonic() - start < _seconds_for(waiting[0][0]):
            alike, folder = heapq.heappop(waiting)
            names = _names_in(folder)
            if names is None or (folder != str(project) and not _MARKERS.isdisjoint(names)):
                continue
            entries = _entries(folder, names, start + MOST_SECONDS) if len(names) <= MOST_NAMES // 2 else None
            if entries is None:
                listing.unlisted.append(folder)
                continue
            listing.folders[folder] = entries
            count += len(names)
            children = [os.path.join(folder, name) for name, facts in entries.items() if stat.S_ISDIR(facts[0])]
            for child in set(children) - skipped:
                heapq.heappush(waiting, (alike * len(children), child))
        listing.unlisted += sorted(folder for _, folder in waiting)
        return listing

    @classmethod
    def load(cls, path: Path) -> "Listing":
        """Empty if the trial was killed before its script began."""
        try:
            return cls(**json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError):
            return cls()

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"folders": self.folders, "unlisted": self.unlisted, "copies": self.copies}))

    def original(self, path: str) -> Original | None:
        folder, name = os.path.split(path)
        facts = self.folders.get(folder, {}).get(name)
        return Original(path, *facts) if facts else None

    def lacks(self, path: str) -> bool:
        """Whether it is certain that nothing was there."""
        folder, name = os.path.split(path)
        if folder in self.folders:
            return name not in self.folders[folder] and name not in _TOOLS
        parent = self.original(folder)
        return not parent.is_folder if parent else bool(name) and self.lacks(folder)

    def copy_of(self, original: Original) -> str | None:
        """Unless someone had changed the file between the start and the moment that `original` describes."""
        listed = self.original(original.path)
        return self.copies.get(original.path) if listed and listed.version == original.version else None

    def tree(self, path: str) -> Iterator[Original]:
        if original := self.original(path):
            yield original
            for name in self.folders.get(path, ()):
                yield from self.tree(os.path.join(path, name))

    def twins_of(self, original: Original) -> list[Original]:
        """The file under each of its names."""
        return self._linked.get(original.inode, [original]) if original.is_file and original.names > 1 else [original]

    @cached_property
    def _linked(self) -> dict[Inode, list[Original]]:
        linked = defaultdict(list)
        for original in self.files():
            if original.names > 1:
                linked[original.inode].append(original)
        return linked

    def files(self) -> Iterator[Original]:
        for folder, entries in self.folders.items():
            yield from (Original(os.path.join(folder, n), *f) for n, f in entries.items() if stat.S_ISREG(f[0]))

    def differences(self) -> Iterator[str]:
        """The paths that have appeared, gone or been written since. A new folder stands for all that it holds."""
        for folder, before in self.folders.items():
            now = _entries(folder, _names_in(folder) or []) or {} if is_folder(folder) else {}
            for name in before.keys() | now.keys():
                if _content(before.get(name)) != _content(now.get(name)):
                    yield os.path.join(folder, name)


def _seconds_for(alike: int) -> float:
    """`alike` estimates how many folders like this one there are. Data sets have thousands, and get less time."""
    return _SECONDS_FOR_MANY if alike > _MANY_FOLDERS else MOST_SECONDS


def _content(facts: Facts | None) -> object:
    if facts is None:
        return None
    mode, size, modified_ns, *_, target = facts
    return (size, modified_ns) if stat.S_ISREG(mode) else (stat.S_IFMT(mode), target)


def _names_in(folder: str) -> list[str] | None:
    try:
        return [name for name in os.listdir(folder) if name not in _TOOLS]
    except OSError:
        return None


def _entries(folder: str, names: list[str], deadline: float = float("inf")) -> dict[str, Facts] | None:
    entries, prefix = {}, os.path.join(folder, "")
    for name in names:
        if time.monotonic() > deadline:
            return None
        with suppress(OSError):  # it has just gone
            entries[name] = facts_of(prefix + name, os.lstat(prefix + name))
    return entries
