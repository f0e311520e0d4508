"""The protection of files over one run, and what is said of it."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from rnnguard.launch.files import shelf
from rnnguard.launch.files.changes import Listener, as_ours
from rnnguard.launch.files.keeper import Keeper
from rnnguard.launch.ranks import Ranks
from rnnguard.report.text import short_path

_MOST_LISTED = 10


class Protection:
    """`stop` is given the reason, when the script is about to change a file whose original cannot be kept."""

    def __init__(self, ranks: Ranks, stop: Callable[[str], NoReturn]) -> None:
        self._project = Path(os.path.realpath(os.getcwd()))
        self._keeper = Keeper(self._project, ranks)
        self._listener = Listener(self._keeper, lambda path, error: stop(f"{self._short(path)}: {_reason(error)}"))
        self.folder = self._keeper.shelf.folder
        self.failed = False  # to put something back
        self.left_changed: list[str] = []  # notes on what `put_back` did not undo

    def start(self) -> None:
        self._listener.start()

    def freeze(self) -> None:
        """This process changes no file any more."""
        self._listener.hold_other_threads()
        with self._keeper.locked(), as_ours():
            self._keeper.disconnect()

    def put_back(self) -> list[str]:
        """Undo the script's changes, and say what was done."""
        with self._keeper.locked(), as_ours():
            outcome = self._keeper.restore()
            scratch = os.path.realpath(tempfile.gettempdir())
        new = [path for path in outcome.new if os.path.dirname(path) != scratch or scratch == str(self._project)]
        self.failed = bool(outcome.failed)
        notes = [
            f"kept unchanged, though the script changed or removed it: {each}"
            for each in self._listed(outcome.restored)
        ]
        left = [f"new, and left as the script wrote it: {each}" for each in self._listed(new)]
        left += [f"could not put back {self._short(path)}: {_reason(error)}" for path, error in outcome.failed]
        self.left_changed = left + (self.whereabouts() if outcome.failed else [])
        return notes + self.left_changed

    def let_stand(self) -> list[str]:
        with self._keeper.locked(), as_ours():
            had_originals = bool(self._keeper.shelves)
            self._keeper.release()
        return ["the script ended by itself, so its changes to files stand"] if had_originals else []

    def whereabouts(self) -> list[str]:
        with self._keeper.locked():
            return [f"the originals of changed files are in {self._short(self.folder)}"] if self._keeper.shelves else []

    def _listed(self, paths: list[str]) -> list[str]:
        more = len(paths) - _MOST_LISTED
        names = [self._short(path) for path in paths[: _MOST_LISTED + 1]]
        return names if more <= 1 else [*names[:_MOST_LISTED], f"{more} more"]

    def _short(self, path: str | Path) -> str:
        return short_path(str(path), self._project)


def notes_on_earlier_runs(own: Path | None) -> list[str]:
    """We only tell: whether a file holds the killed run's output or newer work is more than we can know."""
    project = Path(os.path.realpath(os.getcwd()))
    return [
        "a run with --max-steps was killed, or is still going, and has changed files; "
        f"{short_path(str(index), project)} says which, and where their originals are"
        for index in shelf.left_behind(project)
        if index.parent != own
    ]


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or repr(error)
