"""What was at a path before the script first changed it."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

Inode = tuple[int, int]


@dataclass(frozen=True)
class Original:
    path: str
    mode: int
    size: int
    modified_ns: int
    device: int
    number: int
    names: int  # its hard links
    target: str | None = None  # of a symbolic link
    shelved: str | None = None  # where its content is
    anchor: str | None = None  # a hard link to the file itself, through which its other names are mended
    only_grew: bool = False  # so that cutting it to `size` undoes the change

    @classmethod
    def of(cls, path: Path, status: os.stat_result) -> "Original":
        target = os.readlink(path) if stat.S_ISLNK(status.st_mode) else None
        return cls(
            str(path), status.st_mode, status.st_size, status.st_mtime_ns, *inode(status), status.st_nlink, target
        )

    @property
    def inode(self) -> Inode:
        return self.device, self.number

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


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
