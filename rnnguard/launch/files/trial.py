"""One rank's part in a trial, from before the script's first line until the files are back."""

import gc
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from rnnguard.launch import children
from rnnguard.launch.files import copies, open_files, other_trials, storage, unfinished
from rnnguard.launch.files.attribution import Attribution
from rnnguard.launch.files.downloads import Ending
from rnnguard.launch.files.intercepting import Interceptor, as_ours
from rnnguard.launch.files.journal import Tag, TrialJournal
from rnnguard.launch.files.listing import Listing
from rnnguard.launch.files.original import inode_at
from rnnguard.launch.files.paths import resolved
from rnnguard.launch.files.subprocesses import VARIABLE, Subprocesses
from rnnguard.launch.files.summary import FileSummary
from rnnguard.launch.ranks import Ranks
from rnnguard.report.errors import UsageError
from rnnguard.report.text import short_path


class Trial:
    """`stop` is given the reason, when the script is about to change a file whose original cannot be kept."""

    def __init__(self, project: Path, ranks: Ranks, report: Path | None, stop: Callable[[str], NoReturn]) -> None:
        self._project, self._ranks, self._stop = project, ranks, stop
        self._still_open: set[Path] = set()
        self._earlier_children = children.descendants()  # such as the `tee` of `> >(tee log)`
        outputs = open_files.written_here() | ({resolved(report)} if report else set())
        try:
            storage.make(storage.unfinished_folder(project))
            self._journal = TrialJournal(project)
            self._lock = unfinished.lock_for(self._journal.folder, f"rank-{ranks.own}")
            with self._journal.locked():
                self._begin(outputs)
        except OSError as error:
            raise UsageError(f"cannot keep copies of your files for the trial: {_reason(error)}") from None
        self._interceptor = Interceptor(self._journal, self._give_up, self._attribution.catch_up)

    def _begin(self, outputs: set[Path]) -> None:
        journal, ranks = self._journal, self._ranks
        is_first = not journal.started_ns
        if not is_first and not unfinished.is_running(self._project):
            raise UsageError(unfinished.what_to_type(self._project))
        if not is_first and (
            journal.is_over or ranks.job is None or ranks.job != journal.job or ranks.own in journal.ranks
        ):
            raise UsageError(unfinished.STILL_GOING)
        try:
            self._lock.acquire()
            if is_first:
                journal.append("start", [time.time_ns(), ranks.job])
                journal.tag(Tag.STORAGE, journal.folder)
                other_trials.register(journal.file)
                journal.listing = Listing.of(self._project)
                copies.make_copies(journal.listing, self._project, journal.folder)
                journal.listing.save(journal.listing_file)
            journal.append("rank", ranks.own)
            journal.append("process", os.getpid())
            for path in outputs:
                journal.tag(Tag.OUTPUT, path)
            self._attribution = Attribution(journal, is_only_rank=ranks.job is None)
        except BaseException:
            if is_first:
                storage.remove(journal.folder)
            raise

    def start(self) -> None:
        self._interceptor.start()
        Subprocesses(self._journal, self._interceptor).start()

    def after_step(self) -> None:
        """Keeps the journal current, in case this process is killed."""
        with suppress(OSError), as_ours(), self._journal.locked():
            if not self._journal.first_step_ns:
                self._journal.append("first step", time.time_ns())
            self._attribution.catch_up()

    def freeze(self) -> None:
        """Neither this process nor those that it started change a file any more."""
        self._interceptor.hold_other_threads()
        gc.disable()  # a finalizer could write
        journal = self._journal
        with as_ours():
            self._still_open = open_files.written_here()
            open_files.flush()
            started = children.descendants() - self._earlier_children
            if self._ranks.job is None:  # or they could be another rank's
                started |= children.started_with(VARIABLE, journal.name)
            in_children = open_files.written_by(started)
            children.kill(started)
            with suppress(OSError), journal.locked():
                for path in in_children:
                    journal.tag(Tag.EXPECTED, path)
                self._attribution.catch_up()
                self._attribution.claim(self._still_open | in_children)
            files = [each for each in journal.originals.values() if each.is_file]
            places = [*(each.path for each in files), *journal.tagged[Tag.NEW] - journal.tagged[Tag.OUTPUT]]
            open_files.disconnect({*(each.inode for each in files), *filter(None, map(inode_at, places))})
            self._still_open |= in_children

    def end(self, ending: Ending) -> FileSummary | None:
        """The last rank to end puts the files back."""
        journal = self._journal
        with as_ours():
            with journal.locked():
                if unfinished.is_running(self._project, besides=f"rank-{self._ranks.own}"):
                    self._lock.release()
                    return None
                summary = unfinished.undo(journal, self._still_open, ending)
            self._lock.release()
            unfinished.clear_away(journal, summary)
        return summary

    def _give_up(self, path: Path, error: Exception) -> NoReturn:
        self._stop(f"{short_path(str(path), self._project)}: {_reason(error)}")


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or repr(error)
