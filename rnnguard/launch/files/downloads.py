"""Which new files are downloads. They stay, since the next run would only fetch them again."""

import os
import re
import sys
import threading
from enum import Enum, auto
from pathlib import Path
from traceback import walk_stack
from urllib.parse import unquote

from rnnguard.launch.files import open_files
from rnnguard.launch.files.journal import Tag, TrialJournal
from rnnguard.launch.files.original import status_of
from rnnguard.report.installed import is_installed

_FETCHING = re.compile(r"download|urlretrieve", re.IGNORECASE)
_UNPACKING = {"zipfile", "tarfile"}
_GET = re.compile(rb"GET (\S+) HTTP/")
_TAGS = Tag.DOWNLOADED, Tag.PREPARED


class Ending(Enum):
    """What the way in which a script ended says of its downloads."""

    CLEAN = auto()
    FAILED = auto()  # perhaps while it prepared one
    CUT_OFF = auto()  # perhaps while it fetched one


class Downloads:
    def __init__(self, journal: TrialJournal) -> None:
        self._journal = journal
        self._waiting: set[int] = set()  # threads that have made a request, and no file since
        self._found: set[str] = set()  # requested names that have had their file

    def note_request(self, _: object, data: object) -> None:
        if isinstance(data, bytes) and (request := _GET.match(data)):
            self.note_address(request[1].decode("latin-1"))
            self._waiting.add(threading.get_ident())
            for path in open_files.written_here():  # a script may open the file first
                if self._journal.has(Tag.NEW, path) and self._take_name(path):
                    self._journal.tag(Tag.DOWNLOADED, path)

    def note_address(self, address: str) -> None:
        name = unquote(address.partition("?")[0].rpartition("/")[2])
        if "." in name:  # a file, and not a service
            self._journal.tag(Tag.REQUESTED, name)
            self._found.discard(name)

    def is_requested(self, path: Path) -> bool:
        return self._journal.has(Tag.REQUESTED, path.name)

    def before_writing(self, path: Path) -> None:
        """A download that the script writes to again, as when it fine-tunes a model, is a download no longer."""
        journal, is_new = self._journal, not os.path.lexists(path)
        if not (is_new or any(journal.has(tag, path) for tag in _TAGS)):
            return
        if tag := self._tag_for(path):
            journal.tag(tag, path)
        elif journal.has(Tag.DOWNLOADED, path):
            journal.untag(Tag.DOWNLOADED, path)
            journal.tag(Tag.PREPARED, path)

    def before_moving(self, old: Path, new: Path) -> None:
        journal = self._journal
        self.before_writing(new)
        was_not_intercepted = not journal.has(Tag.NEW, old) and journal.listing.lacks(str(old))
        if was_not_intercepted and self._take_name(old):  # a command fetched it
            journal.untag(Tag.FOREIGN, old)
            journal.tag(Tag.NEW, old)
            journal.tag(Tag.DOWNLOADED, old)
        for tag in _TAGS:
            if journal.has(tag, old):
                journal.tag(tag, new)

    def _take_name(self, path: Path) -> bool:
        """Only the first file with a requested name is the download."""
        is_first = self.is_requested(path) and path.name not in self._found
        if is_first:
            self._found.add(path.name)
        return is_first

    def _tag_for(self, path: Path) -> Tag | None:
        follows_request = threading.get_ident() in self._waiting
        self._waiting.discard(threading.get_ident())
        frames = [each for each, _ in walk_stack(sys._getframe()) if each.f_globals.get("__package__") != __package__]
        fetching = [frame.f_code for frame in frames if _FETCHING.search(frame.f_code.co_name)]
        is_named = (follows_request or not self._journal.first_step_ns) and self._take_name(path)
        if is_named or any(is_installed(code.co_filename) for code in fetching):
            return Tag.DOWNLOADED
        is_unpacked = self._journal.tagged[Tag.REQUESTED] and any(
            frame.f_globals.get("__name__") in _UNPACKING and "extract" in frame.f_code.co_name for frame in frames
        )
        return Tag.PREPARED if fetching or follows_request or is_unpacked else None


class KeptDownloads:
    """A script that finds its download may skip preparing it too. So what it prepared stays with it, or neither does.

    `unfinished` files were still open at the end.
    """

    def __init__(self, journal: TrialJournal, unfinished: set[Path], ending: Ending) -> None:
        self._journal, self._unfinished = journal, unfinished
        folders = {Path(path).parent for path in journal.tagged[Tag.DOWNLOADED]}
        self._folders = {folder for folder in folders if not journal.project.is_relative_to(folder)}
        last = Path(journal.last_new)
        is_half_prepared = ending is Ending.FAILED and not journal.has(Tag.DOWNLOADED, last) and self._stays(last)
        self._are_whole = bool(journal.first_step_ns) or not (ending is Ending.CUT_OFF or is_half_prepared)

    def includes(self, path: Path) -> bool:
        return self._are_whole and self._stays(path)

    def _stays(self, path: Path) -> bool:
        journal, status = self._journal, status_of(path)
        if status is None or path in self._unfinished:
            return False
        if journal.has(Tag.DOWNLOADED, path):
            return True
        is_early = not journal.first_step_ns or status.st_mtime_ns < journal.first_step_ns
        is_by_command = journal.has(Tag.REQUESTED, path.name) and not journal.has(Tag.NEW, path)
        is_beside = not self._folders.isdisjoint(path.parents)
        return is_early and (journal.has(Tag.PREPARED, path) or is_by_command or is_beside)
