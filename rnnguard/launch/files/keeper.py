"""Setting each original aside before the script first changes it, at the least cost that is safe."""

import os
import stat
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

from rnnguard.launch.files import restoring, shelf
from rnnguard.launch.files.original import Inode, Original, inode, inode_at, status_of
from rnnguard.launch.ranks import Ranks
from rnnguard.launch.shared_log import SharedLog

# A smaller file is simply copied. It then stays the same file to whoever has it open or locked.
LARGE_BYTES = 16 << 20


class Write(Enum):
    APPEND = auto()
    OVERWRITE = auto()
    EDIT = auto()


class Stage(Enum):
    KEEPING = auto()
    RELEASED = auto()
    RESTORED = auto()


@dataclass
class Outcome:
    restored: list[str] = field(default_factory=list)
    failed: list[tuple[str, OSError]] = field(default_factory=list)
    new: list[str] = field(default_factory=list)


class Keeper:
    """Shared by the processes of a run. Use it only inside `locked()`. Paths are absolute, with no link above them."""

    def __init__(self, project: Path, ranks: Ranks) -> None:
        self.project = project
        self.stage = Stage.KEEPING
        self.shelves: set[Path] = set()
        self._originals: dict[str, Original] = {}
        self._names: defaultdict[Inode, set[str]] = defaultdict(set)
        self._new: set[str] = set()
        self._moved: set[str] = set()  # new names of originals
        self._started_ns = 0
        self._log = SharedLog("files", ranks, self._apply)
        self.locked = self._log.locked
        with self.locked():
            if not self._started_ns:
                self._log.append("start", [time.time_ns(), f"{time.strftime('%Y-%m-%d_%H.%M.%S')}_{os.getpid()}"])

    def _apply(self, kind: str, value: Any) -> None:
        match kind:
            case "start":
                self._started_ns, self.shelf = value[0], shelf.Shelf(self.project, value[1])
            case "shelf":
                self.shelves.add(Path(value))
            case "original":
                original = self._originals[value["path"]] = Original(**value)
                self._names[original.inode].add(original.path)
            case "new":
                self._new.add(value)
            case "moved":
                self._moved.add(value)
            case "stage":
                self.stage = Stage[value]

    def before_creating(self, path: Path) -> None:
        if status_of(path) is None:
            self.note(path)

    def before_writing(self, path: Path, how: Write) -> None:
        status = status_of(path)
        if status is None:
            self.note(path)
        elif stat.S_ISREG(status.st_mode) and os.access(path, os.W_OK):
            self._refuse_shelf(path)
            self.note(path)
            self.before_writing_to(status, how, path)

    def before_writing_to(self, status: os.stat_result, how: Write, path: Path | None = None) -> None:
        """Look after the file's content, under whichever names it had at the start."""
        is_large = status.st_size > LARGE_BYTES
        for name in [each.path for each in self._originals_of(status)]:
            original = self._originals[name]
            if how is Write.APPEND and is_large:
                self._let_grow(original)
                continue
            place = self._shelve(original)
            if inode_at(place) != inode(status):
                continue
            if not (how is Write.OVERWRITE and is_large and path and shelf.swap_for_empty(path, place)):
                self._copy(self._originals[original.path], place)

    def _copy(self, original: Original, place: Path) -> None:
        if original.names > 1:
            anchor = place.with_suffix(".link")
            os.link(place, anchor)
            for name in list(self._names[original.inode]):
                self._record(replace(self._originals[name], anchor=str(anchor)))
        shelf.copy(place, place)

    def undo_needless_swap(self, path: str | Path) -> None:
        """A write that failed before it opened the file must find it whole, and not our empty likeness."""
        original, status = self._originals.get(str(path)), status_of(path)
        if not (original and original.shelved and original.size > LARGE_BYTES and status):
            return
        if (status.st_size, status.st_mtime_ns) == (0, original.modified_ns):
            os.unlink(path)
            shelf.hold(Path(original.shelved), Path(path))

    def before_removing(self, path: Path) -> None:
        if os.access(path.parent, os.W_OK):
            self.hold(path)

    def before_moving(self, source: Path, destination: Path) -> None:
        if source == destination or not os.access(source.parent, os.W_OK):
            return
        for path in _tree(source):
            new_name = destination / path.relative_to(source)
            if self._is_fresh(path):
                self._log.append("new", str(path))
            carries_original = self.hold(path) is not None or str(path) in self._moved
            if self.hold(new_name) is None and carries_original:
                self._log.append("moved", str(new_name))

    def hold(self, path: Path) -> Original | None:
        """See to it that what is at `path` outlives that name."""
        self._refuse_shelf(path)
        original = self.note(path)
        if original and original.is_file and inode_at(path) == original.inode:
            self._shelve(original)
        return original

    def note(self, path: Path) -> Original | None:
        """What was at `path` when the run began."""
        if str(path) in self._originals:
            return self._originals[str(path)]
        if any(str(each) in self._new for each in (path, *path.parents)):
            return None
        status = status_of(path)
        if status is None:
            self._log.append("new", str(path))
            return None
        twin = self._twin_of(status)
        original = replace(twin, path=str(path)) if twin else Original.of(path, status)
        if original.shelved:
            self._index(original, f"the original is {original.shelved}")
        if original.target is not None:
            self._index(original, f"was a link to {original.target}")
        elif not (original.is_file or original.is_folder):
            return None
        self._record(original)
        return original

    def disconnect(self) -> None:
        restoring.disconnect(self._originals.values())

    def restore(self) -> Outcome:
        self._log.append("stage", Stage.RESTORED.name)
        outcome = Outcome()
        for original in restoring.in_order(self._originals.values()):
            try:
                if restoring.restore(original):
                    outcome.restored.append(original.path)
            except OSError as error:
                outcome.failed.append((original.path, error))
        if not outcome.failed:
            restoring.remove_moved({path for path in self._moved if not self._is_below_an_original_link(path)})
            self._take_shelves_away()
        outcome.restored.sort()
        outcome.new = sorted(filter(os.path.lexists, self._new))
        return outcome

    def release(self) -> None:
        """Let the script's changes stand."""
        self._log.append("stage", Stage.RELEASED.name)
        for path in self._originals:
            self.undo_needless_swap(path)
        self._take_shelves_away()

    def _is_below_an_original_link(self, path: str) -> bool:
        """Such a name now leads somewhere else, to a file that the script never moved."""
        return os.path.realpath(os.path.dirname(path)) != os.path.dirname(path)

    def _is_fresh(self, path: Path) -> bool:
        """Whether it was made during the run by something that we cannot see, such as a download command."""
        status = status_of(path)
        if status is None or stat.S_ISDIR(status.st_mode) or str(path) in self._originals or self._twin_of(status):
            return False
        return self._started_ns < status.st_mtime_ns <= time.time_ns()

    def _originals_of(self, status: os.stat_result) -> list[Original]:
        return [self._originals[name] for name in self._names.get(inode(status), ()) if self._originals[name].is_file]

    def _twin_of(self, status: os.stat_result) -> Original | None:
        """A file with several names may already have been changed under another."""
        return next((each for each in self._originals_of(status) if each.names > 1), None)

    def _let_grow(self, original: Original) -> None:
        if not original.only_grew:
            self._index(original, f"the original is its first {original.size} bytes")
            self._record(replace(original, only_grew=True))

    def _shelve(self, original: Original) -> Path:
        if original.shelved:
            return Path(original.shelved)
        folder, place = self.shelf.place_for(Path(original.path))
        self._use_shelf(folder)
        shelf.hold(Path(original.path), place)
        self._index(original, f"the original is {place}")
        self._record(replace(original, shelved=str(place)))
        return place

    def _record(self, original: Original) -> None:
        self._log.append("original", asdict(original))

    def _index(self, original: Original, remark: str) -> None:
        self._use_shelf(self.shelf.folder)
        self.shelf.note(original.path, remark)

    def _use_shelf(self, folder: Path) -> None:
        if folder not in self.shelves:
            self._log.append("shelf", str(folder))

    def _refuse_shelf(self, path: Path) -> None:
        if any(path.is_relative_to(folder) for folder in self.shelves):
            raise PermissionError(0, "it holds the originals of other files")

    def _take_shelves_away(self) -> None:
        for folder in self.shelves:
            shelf.take_away(folder)


def _tree(path: Path) -> Iterator[Path]:
    if status := status_of(path):
        children = list(path.iterdir()) if stat.S_ISDIR(status.st_mode) else []
        yield path
        for child in children:
            yield from _tree(child)
