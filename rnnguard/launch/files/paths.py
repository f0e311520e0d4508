"""The file that a call's argument means."""

import os
import sys
from pathlib import Path
from typing import Any

NO_FOLDER = -1  # what an audit event gives for a `dir_fd` of None


def resolved(name: Any, folder: int = NO_FOLDER) -> Path:
    """The file that opening this name reaches."""
    return Path(os.path.realpath(_joined(name, folder)))


def entry(name: Any, folder: int = NO_FOLDER) -> Path:
    """The name itself, though it be a symbolic link."""
    path = Path(_joined(name, folder))
    return resolved(path) if path.name == ".." else resolved(path.parent) / path.name


def descriptors() -> list[int]:
    return list(map(int, os.listdir("/dev/fd"))) if os.path.isdir("/dev/fd") else list(range(2048))


def _joined(name: Any, folder: int) -> str:
    return os.fsdecode(name) if folder < 0 else os.path.join(path_of(folder), os.fsdecode(name))


def path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")
