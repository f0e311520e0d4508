"""Setting each original aside before the script first changes it, at the least cost that is safe."""

import os
import stat
import time
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path

from rnnguard.launch.files import copies, other_trials, storage
from rnnguard.launch.files.journal import Tag, TrialJournal
from rnnguard.launch.files.original import Original, facts_of, inode, inode_at, is_folder, status_of, tree

# A smaller file is simply copied. It then stays the same file to whoever has it open or locked.
LARGE_BYTES = 16 << 20


class Write(Enum):
    APPEND = auto()
    OVERWRITE = auto()
    EDIT = auto()
    MAYBE = auto()  # as a database is opened, which is as likely to be a data set


class Backups:
    """Use it only inside `journal.locked()`."""

    def __init__(self, journal: TrialJournal) -> None:
        self._journal = journal
        self._bytes_for_databases = copies.MOST_BYTES

    def before_creating(self, path: Path) -> None:
        if status_of(path) is None:
            self.note(path)

    def before_making_folder(self, path: Path) -> None:
        if status_of(path) is None:
            self.note(path)
            self._journal.tag(Tag.MADE, path)

    def before_touching(self, path: Path) -> None:
        if status := status_of(path):
            self.note(path)
            for original in self._journal.originals_of(status):
                if original.is_intact_at(path) and not original.was_touched:
                    self._journal.record(replace(original, was_touched=True))

    def before_writing(self, path: Path, how: Write) -> None:
        status = status_of(path)
        if status is None:
            self.note(path)
        elif stat.S_ISREG(status.st_mode) and os.access(path, os.W_OK):
            self.note(path, is_replaced=how is Write.OVERWRITE)
            self.before_writing_to(status, how, path)

    def before_writing_to(self, status: os.stat_result, how: Write, path: Path | None = None) -> None:
        """Look after the file's content, under whichever names it had at the start."""
        is_large = status.st_size > LARGE_BYTES
        for name in [each.path for each in self._journal.originals_of(status)]:
            original = self._journal.originals[name]
            if not original.is_whole_in(status):
                continue  # it has been copied already, or its change was not intercepted
            if how is Write.APPEND and is_large:
                self._let_grow(original)
            elif how is not Write.MAYBE or self._can_afford(original):
                place = self.keep(original, path or Path(original.path))
                may_swap = how is Write.OVERWRITE and is_large
                if inode_at(place) == inode(status) and not (may_swap and path and storage.swap_for_empty(path, place)):
                    self._copy(original, place)

    def _can_afford(self, original: Original) -> bool:
        if original.kept and inode_at(original.kept) != original.inode:
            return False  # it has been paid for
        if self._journal.listing.copy_of(original) or original.size > self._bytes_for_databases:
            return False
        self._bytes_for_databases -= original.size
        return True

    def _copy(self, original: Original, place: Path) -> None:
        if original.names > 1:
            anchor = place.with_suffix(".link")
            os.link(place, anchor)
            for twin in self._journal.originals_of(place.stat()):
                self._journal.record(replace(twin, anchor=str(anchor)))
        storage.copy(place, place, original.size)

    def undo_needless_swap(self, path: Path) -> None:
        """A write that failed before it opened the file must find it whole, and not our empty likeness."""
        original, status = self._journal.originals.get(str(path)), status_of(path)
        if not (original and original.kept and original.size > LARGE_BYTES and status):
            return
        if (status.st_size, status.st_mtime_ns) == (0, original.modified_ns):
            os.unlink(path)
            storage.hold(original.kept, path)

    def before_removing(self, path: Path) -> None:
        if os.path.lexists(path) and os.access(path.parent, os.W_OK):
            self.hold(path)

    def before_moving(self, source: Path, destination: Path) -> None:
        if source == destination or not os.access(source.parent, os.W_OK):
            return
        for path in tree(source):
            if self._is_fresh(path):
                self._journal.tag(Tag.NEW, path)
            self.hold(path)
            self.hold(destination / path.relative_to(source))

    def hold(self, path: Path) -> None:
        """See to it that what is at `path` outlives that name."""
        original = self.note(path, is_replaced=True)
        if original and original.is_file and inode_at(path) == original.inode:
            self.keep(original, Path(original.path))

    def note(self, path: Path, is_replaced: bool = False) -> Original | None:
        """What is to be at `path` after the trial: what was there before it, or what someone has saved there since."""
        journal = self._journal
        if journal.is_within(Tag.STORAGE, path):
            raise PermissionError(0, "it holds the originals of other files")
        is_known = str(path) in journal.originals or journal.is_within(Tag.NEW, path)
        if journal.is_foreign(path) and (is_replaced or not is_known):
            journal.append("forget", str(path))
        elif is_known:
            if str(path) not in journal.originals:
                journal.tag(Tag.NEW, path)
            return journal.originals.get(str(path))
        status = status_of(path)
        if status is None:
            journal.tag(Tag.NEW, path)
            return None
        # A file with several names may already have been changed under another.
        twin = next((each for each in journal.originals_of(status) if each.names > 1), None)
        original = replace(twin, path=str(path)) if twin else Original(str(path), *facts_of(path, status))
        if original.is_special:
            return None
        if original.is_file and not path.is_relative_to(journal.project):
            other_trials.require_unchanged(path, status, journal.file)
        journal.record(original)
        return original

    def after_attributed_change(self, path: Path) -> None:
        """The trial has changed this path, so only the listing can say what was there."""
        journal = self._journal
        for listed in journal.listing.tree(str(path)):
            twins = journal.listing.twins_of(listed)
            known = next((journal.originals[each.path] for each in twins if each.path in journal.originals), None)
            for original in (replace(known, path=each.path) if known else each for each in twins):
                if not (
                    original.is_special or original.path in journal.originals or journal.has(Tag.NEW, original.path)
                ):
                    journal.record(original)
        if journal.listing.lacks(str(path)) and str(path) not in journal.originals:
            journal.tag(Tag.NEW, path)

    def _is_fresh(self, path: Path) -> bool:
        """Whether it was made during the run by a writer that is not intercepted, to replace another file."""
        journal, status = self._journal, status_of(path)
        if status is None or is_folder(path) or str(path) in journal.originals or journal.originals_of(status):
            return False
        if journal.listing.original(str(path)) or journal.is_foreign(path):
            return False
        return journal.listing.lacks(str(path)) or journal.started_ns < status.st_mtime_ns <= time.time_ns()

    def _let_grow(self, original: Original) -> None:
        if not original.only_grew:
            self._journal.record(replace(original, only_grew=True))

    def keep(self, original: Original, path: Path) -> Path:
        """Give the original, which is now at `path`, a name in our storage."""
        if original.kept:
            return Path(original.kept)
        # A small file on another disk is copied, so that no folder of ours appears where the script writes.
        folder = storage.beside(self._journal.folder, path) if original.size > LARGE_BYTES else self._journal.folder
        self._journal.tag(Tag.STORAGE, folder)
        storage.make(folder)
        place = storage.new_place(folder, original.path)
        storage.hold(path, place)
        self._journal.record(replace(original, kept=str(place)))
        return place
