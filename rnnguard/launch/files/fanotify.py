"""Asking Linux which process changed a file, through fanotify(7).

It needs Linux 5.13, and most containers forbid it. To anyone but root it names no process but the one that asks.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rnnguard.launch.files.original import status_of

_CLOEXEC, _NONBLOCK, _REPORT_DFID_NAME = 0x1, 0x2, 0xC00
_MARK_ADD, _MARK_DONT_FOLLOW, _MARK_ONLYDIR = 0x1, 0x4, 0x8
_MODIFY, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x2, 0x8, 0x40, 0x80, 0x100, 0x200
_EVENT_ON_CHILD, _ONDIR = 0x08000000, 0x40000000
_CHANGES = _MODIFY | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
_AT_FDCWD, _AT_HANDLE_FID = -100, 0x200
_LONGEST_HANDLE = 128

_EVENT = struct.Struct("IBBHQii")  # fanotify_event_metadata
_RECORD = struct.Struct("BBH8s")  # the part of fanotify_event_info_fid before the folder's handle
_HANDLE = struct.Struct("Ii")  # the part of file_handle before its bytes


@dataclass(frozen=True)
class FileEvent:
    path: Path
    process: int  # 0 if we may not know
    is_certain: bool  # otherwise it was only open for writing, which is all that shows of a mapped file
    is_new_folder: bool


class Fanotify:
    """Where the system refuses, there are simply no events."""

    def __init__(self, project: Path) -> None:
        self._descriptor, self._owner = -1, os.getpid()
        self._device = project.stat().st_dev  # a handle means something only on its own disk
        self._folders: dict[bytes, Path] = {}
        if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "fanotify_init"):
            self._library = library
            self._descriptor = library.fanotify_init(_CLOEXEC | _NONBLOCK | _REPORT_DFID_NAME, os.O_RDONLY)

    def follow(self, folder: Path) -> None:
        """Ask for the changes to the entries of `folder`."""
        if self._descriptor < 0 or (status := status_of(folder)) is None or status.st_dev != self._device:
            return
        name = os.fsencode(folder)
        if (handle := self._handle_of(name)) is None:
            return
        self._folders[handle] = folder
        mask = ctypes.c_uint64(_CHANGES | _CLOSE_WRITE | _EVENT_ON_CHILD | _ONDIR)
        flags = _MARK_ADD | _MARK_DONT_FOLLOW | _MARK_ONLYDIR
        self._library.fanotify_mark(self._descriptor, flags, mask, _AT_FDCWD, name)

    def events(self) -> Iterator[FileEvent]:
        """Those since the last call. A forked child gets none, since it would take them from its parent."""
        while self._descriptor >= 0 and os.getpid() == self._owner:
            try:
                data = os.read(self._descriptor, 1 << 16)
            except OSError:  # there are no more
                return
            if not data:
                return
            yield from self._parse(data)

    def _parse(self, data: bytes) -> Iterator[FileEvent]:
        while data:
            length, _, _, start, mask, _, process = _EVENT.unpack_from(data)
            record, data = data[start + _RECORD.size : length], data[length:]
            if not record:  # the queue was full, and we shall know less
                continue
            end = _HANDLE.size + _HANDLE.unpack_from(record)[0]
            if folder := self._folders.get(record[:end]):
                path = folder / os.fsdecode(record[end:].partition(b"\0")[0])
                is_new_folder = bool(mask & _ONDIR and mask & (_CREATE | _MOVED_TO))
                yield FileEvent(path, process, bool(mask & _CHANGES), is_new_folder)

    def _handle_of(self, name: bytes) -> bytes | None:
        for flags in (_AT_HANDLE_FID, 0):  # the first is newer, and works on more kinds of disk
            handle = ctypes.create_string_buffer(_HANDLE.pack(_LONGEST_HANDLE, 0), _HANDLE.size + _LONGEST_HANDLE)
            if self._library.name_to_handle_at(_AT_FDCWD, name, handle, ctypes.byref(ctypes.c_int()), flags) == 0:
                return handle.raw[: _HANDLE.size + _HANDLE.unpack_from(handle.raw)[0]]
        return None
