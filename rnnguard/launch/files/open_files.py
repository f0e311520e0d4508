"""The files that processes have open."""

import gc
import io
import os
import stat
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from rnnguard.launch.files.original import Inode, inode_at, status_of
from rnnguard.launch.files.paths import descriptors, path_of


def written_here() -> set[Path]:
    """Those that this process has open for writing. Windows does not say."""
    paths = set()
    if sys.platform != "win32":
        import fcntl

        for descriptor in filter(_is_file, descriptors()):
            with suppress(OSError):
                if fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR):
                    paths.add(Path(path_of(descriptor)))
    return paths


def written_by(processes: Collection[int]) -> set[Path]:
    """Those that other processes have open for writing. Only Linux says."""
    import psutil

    paths: set[Path] = set()
    for process in processes if sys.platform == "linux" else ():
        with suppress(psutil.Error, OSError):
            paths |= {Path(each.path) for each in psutil.Process(process).open_files() if each.mode != "r"}
    return paths


def flush() -> None:
    """Write out what the interpreter would on its way out, and close what is unreadable for as long as it is open."""
    for each in gc.get_objects():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(Exception):
                if _is_file(each.fileno()):  # a pipe might never take it
                    each.flush()
    with suppress(Exception):
        if h5py := sys.modules.get("h5py"):
            for handle in h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE):
                with suppress(Exception):
                    h5py.File(handle).close()
    with suppress(Exception):
        if tables := sys.modules.get("tables"):
            for file in list(tables.file._open_files.handlers):
                file.close()


def disconnect(inodes: Collection[Inode]) -> None:
    """Send whatever this process still writes to these files nowhere: buffers, threads and C code alike."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors():
        if inode_at(descriptor) in inodes:
            os.dup2(nowhere, descriptor)


def _is_file(descriptor: int) -> bool:
    status = status_of(descriptor)
    return status is not None and stat.S_ISREG(status.st_mode)
