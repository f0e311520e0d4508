"""Working out who made the changes that were not intercepted."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from rnnguard.launch.files.backups import Backups
from rnnguard.launch.files.caches import is_cache
from rnnguard.launch.files.fanotify import Fanotify, FileEvent
from rnnguard.launch.files.journal import Tag, TrialJournal
from rnnguard.launch.files.original import is_folder, tree

_MOST_FOLDERS = 4000  # Linux lets each user follow at least twice as many


class Attribution:
    """Use it only inside `journal.locked()`. With several ranks, another process is most likely one of them."""

    def __init__(self, journal: TrialJournal, is_only_rank: bool) -> None:
        self._journal, self._backups, self._is_only_rank = journal, Backups(journal), is_only_rank
        self._fanotify = Fanotify(journal.project)
        self._folders_left = _MOST_FOLDERS
        self._follow(map(Path, journal.listing.folders))
        self._folders_left = _MOST_FOLDERS  # as many again, for those that the trial makes

    def catch_up(self) -> None:
        journal = self._journal
        for event in self._fanotify.events():
            path = event.path
            if event.process in journal.processes:
                self.claim([path])
            elif event.is_certain and self._is_only_rank and not self._may_be_ours(event):
                journal.tag(Tag.FOREIGN, path)
            if event.is_new_folder and not is_cache(path, journal.project):
                with suppress(OSError):  # it has gone again
                    self._follow(filter(is_folder, tree(path)))

    def _may_be_ours(self, event: FileEvent) -> bool:
        journal = self._journal
        return journal.has(Tag.EXPECTED, event.path) or (not event.process and journal.has(Tag.SHARED, event.path))

    def claim(self, paths: Iterable[Path]) -> None:
        """These were written by the trial, or were open for it to write."""
        journal = self._journal
        for path in paths:
            is_known = journal.has(Tag.NEW, path) or journal.has(Tag.OUTPUT, path)
            if not (is_known or path.is_relative_to(journal.folder.parent) or is_cache(path, journal.project)):
                self._backups.after_attributed_change(path)

    def _follow(self, folders: Iterable[Path]) -> None:
        for folder in islice(folders, self._folders_left):
            self._folders_left -= 1
            self._fanotify.follow(folder)
