"""Which new files are downloads. They stay, since the next run would only fetch them again."""

import re
import sys
import threading
from pathlib import Path
from traceback import walk_stack
from urllib.parse import unquote

from rnnguard.launch.files.journal import Journal, Tag
from rnnguard.launch.files.original import status_of
from rnnguard.report.installed import is_installed

_FETCHING = re.compile(r"download|urlretrieve", re.IGNORECASE)
_UNPACKING = {"zipfile", "tarfile"}
_GET = re.compile(rb"GET (\S+) HTTP/")


class Downloads:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._waiting: set[int] = set()  # threads that have made a request, and no file since

    def note_request(self, _: object, data: object) -> None:
        if isinstance(data, bytes) and (request := _GET.match(data)):
            self.note_address(request[1].decode("latin-1"))
            self._waiting.add(threading.get_ident())

    def note_address(self, address: str) -> None:
        name = unquote(address.partition("?")[0].rpartition("/")[2])
        if "." in name:  # a file, and not a service
            self._journal.tag(Tag.REQUESTED, name)

    def is_fetched(self, path: Path) -> bool:
        return self._journal.has(Tag.REQUESTED, path.name)

    def tag_for(self, path: Path) -> Tag | None:
        """Of a file that this thread is about to create."""
        follows_request = threading.get_ident() in self._waiting
        self._waiting.discard(threading.get_ident())
        frames = [each for each, _ in walk_stack(sys._getframe()) if each.f_globals.get("__package__") != __package__]
        fetching = [frame.f_code for frame in frames if _FETCHING.search(frame.f_code.co_name)]
        if self.is_fetched(path) or any(is_installed(code.co_filename) for code in fetching):
            return Tag.DOWNLOADED
        is_unpacked = self._journal.tagged[Tag.REQUESTED] and any(
            frame.f_globals.get("__name__") in _UNPACKING and "extract" in frame.f_code.co_name for frame in frames
        )
        return Tag.PREPARED if fetching or follows_request or is_unpacked else None


class Staying:
    """A script that finds its download may skip preparing it too, so what it prepared beside it must stay with it."""

    def __init__(self, journal: Journal, unfinished: set[Path]) -> None:
        self._journal, self._unfinished = journal, unfinished
        # A script may open the file before it makes the request.
        requested = (path for path in journal.tagged[Tag.NEW] if journal.has(Tag.REQUESTED, Path(path).name))
        self._downloads = set(map(Path, (*journal.tagged[Tag.DOWNLOADED], *requested)))
        folders = {path.parent for path in self._downloads}
        self._folders = {folder for folder in folders if not journal.project.is_relative_to(folder)}

    def includes(self, path: Path) -> bool:
        journal, status = self._journal, status_of(path)
        if status is None or path in self._unfinished:
            return False
        if path in self._downloads or journal.has(Tag.REQUESTED, path.name):
            return True
        is_early = not journal.first_step_ns or status.st_mtime_ns < journal.first_step_ns
        return is_early and (journal.has(Tag.PREPARED, path) or not self._folders.isdisjoint(path.parents))
