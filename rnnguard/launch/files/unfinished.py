"""A trial that has not ended: it is still running, or it was killed."""

import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rnnguard.launch import children
from rnnguard.launch.files import journal as journals
from rnnguard.launch.files import open_files, other_trials, storage
from rnnguard.launch.files.downloads import Ending, KeptDownloads
from rnnguard.launch.files.journal import Tag, TrialJournal
from rnnguard.launch.files.restoring import Restoration
from rnnguard.launch.files.subprocesses import VARIABLE
from rnnguard.launch.files.summary import LIST_NAME, FileSummary
from rnnguard.report.errors import UsageError
from rnnguard.report.terminal import printable

if TYPE_CHECKING:
    from filelock import BaseFileLock

STILL_GOING = "another trial is still going in this folder; wait for it, or run this one in a copy of the folder"


def lock_for(folder: Path, name: str) -> "BaseFileLock":
    """Each rank holds one while it runs. The system releases it however the process ends."""
    from filelock import FileLock  # slow to import, and most commands need none

    return FileLock(folder / f"{name}.lock", timeout=0, thread_local=False)


def is_running(project: Path, besides: str = "") -> bool:
    for path in storage.unfinished_folder(project).glob("*.lock"):
        try:
            if path.stem != besides:
                with lock_for(path.parent, path.stem):
                    pass
        except TimeoutError:
            return True
        except FileNotFoundError:  # it has just ended
            pass
    return False


def reminders(project: Path) -> list[str]:
    """We only tell: whether a file holds the killed trial's output or newer work is more than we can know."""
    return [what_to_type(project)] if _exists(project) and not is_running(project) else []


def obstacle(project: Path) -> str | None:
    """Why no trial can begin. It would take another's output for your files."""
    if not _exists(project):
        return None
    return STILL_GOING if is_running(project) else what_to_type(project)


def what_to_type(project: Path) -> str:
    where = "" if project == Path(os.path.realpath(".")) else f" {shlex.quote(str(project))}"
    return f"a trial was killed before it could put your files back; to do that, type `rnnguard restore{where}`"


def restore(project: Path) -> FileSummary | None:
    """Undo the trial that was killed in `project`, if there is one."""
    if not _exists(project):
        if os.path.lexists(folder := storage.unfinished_folder(project)) and not os.access(folder, os.R_OK):
            raise UsageError("the trial in this folder is another user's")
        return None
    journal = TrialJournal(project)
    with journal.locked():
        if is_running(project):
            raise UsageError("the trial in this folder is still going, and will put your files back when it ends")
        children.kill(children.started_with(VARIABLE, journal.name))
        summary = undo(journal, set(), Ending.CUT_OFF)
    clear_away(journal, summary)
    return summary


def undo(journal: TrialJournal, unfinished: set[Path], ending: Ending) -> FileSummary:
    """`unfinished` files were still open."""
    import psutil

    journal.is_over = True
    with suppress(OSError):  # a full disk must not stop us
        journal.append("over", None)
    in_use = open_files.written_by(set(psutil.pids()) - journal.processes - {os.getpid()})
    summary = Restoration(journal, in_use, KeptDownloads(journal, unfinished, ending)).run()
    if summary.folder:
        with suppress(OSError):
            storage.make(summary.folder)
            lines = "".join(f"{printable(note)}\n" for note in summary.notes(most=None))
            (summary.folder / LIST_NAME).write_text(lines, encoding="utf-8")
    return summary


def clear_away(journal: TrialJournal, summary: FileSummary) -> None:
    """An original that could not be put back stays, so that `rnnguard restore` can try again."""
    journal.close()
    if not summary.stranded:
        other_trials.unregister(journal.file)
        for folder in (*map(Path, journal.tagged[Tag.STORAGE]), journal.folder):
            storage.remove(folder)


def _exists(project: Path) -> bool:
    return os.path.exists(storage.unfinished_folder(project) / journals.FILE_NAME)
