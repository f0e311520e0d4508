"""What was at a path before the script first changed it."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Inode = tuple[int, int]
Facts = tuple[Any, ...]  # an original's fields from `mode` to `target`, which are cheaper to make and store


@dataclass(frozen=True)
class Original:
    path: str
    mode: int
    size: int
    modified_ns: int
    device: int
    number: int
    names: int  # its hard links
    user: int
    group: int
    target: str | None  # of a symbolic link
    kept: str | None = None  # a hard link to its content, or a copy
    anchor: str | None = None  # a hard link to the file itself, through which its other names are mended
    only_grew: bool = False  # so that cutting it to `size` undoes the change
    was_touched: bool = False  # so that a new time does not mean new content

    @property
    def inode(self) -> Inode:
        return self.device, self.number

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_special(self) -> bool:
        """A device, a pipe or a socket."""
        return not (self.is_file or self.is_folder or self.target is not None)

    @property
    def version(self) -> tuple[Inode, int, int]:
        return self.inode, self.size, self.modified_ns

    def is_intact_at(self, place: str | Path) -> bool:
        """Whether this very file is there, with no sign of a write."""
        status = status_of(place)
        return status is not None and status.st_size == self.size and self.is_whole_in(status)

    def is_whole_in(self, status: os.stat_result) -> bool:
        """Whether that is this very file, with no sign of a write but an append that was intercepted."""
        if inode(status) != self.inode:
            return False
        if self.only_grew and status.st_size > self.size:
            return True
        return status.st_size == self.size and (self.was_touched or status.st_mtime_ns == self.modified_ns)


def facts_of(path: str | Path, status: os.stat_result) -> Facts:
    target = os.readlink(path) if stat.S_ISLNK(status.st_mode) else None
    owner = status.st_uid, status.st_gid
    return status.st_mode, status.st_size, status.st_mtime_ns, *inode(status), status.st_nlink, *owner, target


def inode(status: os.stat_result) -> Inode:
    return status.st_dev, status.st_ino


def status_of(place: str | Path | int) -> os.stat_result | None:
    """Of a descriptor, or of a path itself and not of what it links to. None if there is nothing."""
    try:
        return os.fstat(place) if isinstance(place, int) else os.lstat(place)
    except OSError:
        return None


def inode_at(place: str | Path | int) -> Inode | None:
    status = status_of(place)
    return inode(status) if status else None


def is_folder(path: str | Path) -> bool:
    status = status_of(path)
    return status is not None and stat.S_ISDIR(status.st_mode)


def tree(path: Path) -> Iterator[Path]:
    """What is at `path` and below it, from the top down, without following links."""
    if os.path.lexists(path):
        children = list(path.iterdir()) if is_folder(path) and os.access(path, os.R_OK) else []
        yield path
        for child in children:
            yield from tree(child)
