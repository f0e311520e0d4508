"""Copying the working folder's results before the trial, in case a writer that is not intercepted changes them."""

import heapq
import os
import shutil
import stat
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rnnguard.launch.files import storage
from rnnguard.launch.files.listing import MOST_SECONDS, Listing

MOST_BYTES = 256 << 20
MOST_FILES = 2000
_NEWEST_OF_A_DATA_SET = 100  # which may as well be the results of many runs

_File = tuple[int, int, str, str]  # its time, size, folder and name


def make_copies(listing: Listing, project: Path, folder: Path) -> None:
    deadline = time.monotonic() + MOST_SECONDS
    room = min(MOST_BYTES, shutil.disk_usage(folder).free // 2)  # the script needs some too
    for _, size, parent, name in _results_first(listing, project):
        if len(listing.copies) >= MOST_FILES or time.monotonic() > deadline:
            break
        if size <= room:
            path, place = os.path.join(parent, name), storage.new_place(folder, name)
            with suppress(OSError):  # a file that we cannot read counts as past the limit
                shutil.copyfile(path, place)
                listing.copies[path] = str(place)
                room -= size


def _results_first(listing: Listing, project: Path) -> Iterator[_File]:
    """A data set is many files of one kind, or huge ones. So the kinds that use least of the limits come first.

    Files are of one kind if they share their top folder, their extension, and their size's order of magnitude.
    """
    kinds: defaultdict[tuple[object, ...], list[_File]] = defaultdict(list)
    start = len(os.path.join(project, ""))
    for folder, entries in listing.folders.items():
        top = folder[start:].partition(os.sep)[0]
        for name, (mode, size, modified_ns, *_) in entries.items():
            if stat.S_ISREG(mode) and size <= MOST_BYTES:
                extension = name.rpartition(".")[2] if "." in name else ""
                kind = top, "" if extension.isdigit() else extension, len(str(size))
                kinds[kind].append((modified_ns, size, folder, name))

    def share(files: list[_File]) -> int:
        return max(len(files) * MOST_BYTES, sum(size for _, size, _, _ in files) * MOST_FILES)

    for files in sorted(kinds.values(), key=share):
        is_data_set = share(files) > MOST_BYTES * MOST_FILES
        yield from heapq.nlargest(_NEWEST_OF_A_DATA_SET if is_data_set else len(files), files)
