"""All that a trial knows of its files. Its processes share it, and it is on disk so that it outlives a kill."""

import os
from collections import defaultdict
from dataclasses import asdict
from enum import StrEnum, auto
from functools import cached_property
from pathlib import Path
from typing import Any

from rnnguard.launch.files import storage
from rnnguard.launch.files.listing import Listing
from rnnguard.launch.files.original import Inode, Original, inode
from rnnguard.launch.shared_log import SharedLog

FILE_NAME = "journal"  # with no extension, for the script may search its folder
# A later release may restore a killed trial, so the names of the records and tags must stay as they are.


class Tag(StrEnum):
    """What can be known of a path."""

    NEW = auto()  # nothing was there before the trial wrote there
    MADE = auto()  # the trial made this folder, perhaps in place of one that it had removed
    FOREIGN = auto()  # a process that is not known to be the trial's has written there
    SHARED = auto()  # a Python child of the script writes there, which the system may not tell from another program
    EXPECTED = auto()  # a command that is running is to write there, through processes that we do not know
    OUTPUT = auto()  # the user's own redirection, or our report
    TEMPORARY = auto()
    REQUESTED = auto()  # not a path, but a file's name in an address
    DOWNLOADED = auto()
    PREPARED = auto()  # from a download, provided that it was done before training began
    STORAGE = auto()  # one of our own folders


class TrialJournal:
    """Use it only inside `locked()`. Paths are absolute, with no link above them."""

    def __init__(self, project: Path) -> None:
        self.project = project
        self.folder = storage.unfinished_folder(project)
        self.file = self.folder / FILE_NAME
        self.originals: dict[str, Original] = {}
        self.superseded: dict[str, Original] = {}  # by what someone else saved during the trial
        self.tagged: dict[Tag, set[str]] = {tag: set() for tag in Tag}
        self.processes: set[int] = set()
        self.ranks: list[int] = []
        self.job: str | None = None  # what the ranks of one launch have in common
        self.started_ns = self.first_step_ns = 0
        self.last_new = ""
        self.has_children = self.is_over = False
        self._names: defaultdict[Inode, set[str]] = defaultdict(set)
        self._log = SharedLog(self.file.open("a+b", buffering=0), self._apply)
        self.locked, self.append, self.close = self._log.locked, self._log.append, self._log.close

    def _apply(self, kind: str, value: Any) -> None:
        match kind:
            case "original":
                original = self.originals[value["path"]] = Original(**value)
                self._names[original.inode].add(original.path)
                self.tagged[Tag.NEW].discard(original.path)
            case "forget":
                if forgotten := self.originals.pop(value, None):
                    self._names[forgotten.inode].discard(value)
                    self.superseded.setdefault(value, forgotten)
                self.tagged[Tag.FOREIGN].discard(value)
            case "tag":
                self.tagged[Tag(value[0])].add(value[1])
                self.last_new = value[1] if value[0] == Tag.NEW else self.last_new
            case "untag":
                self.tagged[Tag(value[0])].discard(value[1])
            case _:
                self._apply_to_run(kind, value)

    def _apply_to_run(self, kind: str, value: Any) -> None:
        match kind:
            case "start":
                self.started_ns, self.job = value
            case "rank":
                self.ranks.append(value)
            case "process":
                self.processes.add(value)
            case "child":
                self.has_children = True
            case "first step":
                self.first_step_ns = self.first_step_ns or value
            case "over":
                self.is_over = True

    @cached_property
    def listing(self) -> Listing:
        return Listing.load(self.listing_file)

    @property
    def listing_file(self) -> Path:
        return self.folder / "listing"

    @property
    def name(self) -> str:
        """No other trial has it."""
        return f"{self.started_ns}:{self.project}"

    def record(self, original: Original) -> None:
        self.append("original", asdict(original))

    def tag(self, tag: Tag, path: str | Path) -> None:
        if not self.has(tag, path):
            self.append("tag", [tag, str(path)])

    def untag(self, tag: Tag, path: str | Path) -> None:
        if self.has(tag, path):
            self.append("untag", [tag, str(path)])

    def has(self, tag: Tag, path: str | Path) -> bool:
        return str(path) in self.tagged[tag]

    def is_within(self, tag: Tag, path: Path) -> bool:
        name, tagged = str(path), self.tagged[tag]
        while tagged and name not in tagged and name != (parent := os.path.dirname(name)):
            name = parent
        return name in tagged

    def is_foreign(self, path: str | Path) -> bool:
        return self.has(Tag.FOREIGN, path)

    def originals_of(self, status: os.stat_result) -> list[Original]:
        """A file, under whichever names it had."""
        originals = (self.originals[name] for name in self._names.get(inode(status), ()))
        return [each for each in originals if each.is_file]
