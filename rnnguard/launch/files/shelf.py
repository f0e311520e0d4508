"""The folder in which originals wait. It is in plain sight and explains itself, since a kill leaves it behind."""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

from rnnguard.report.terminal import printable

FOLDER_NAME = "rnnguard-originals"
_SUFFIX = ".original"  # so that the script's own search for `*.pt` does not find them
_INDEX = "README.txt"
_PREFACE = """\
`rnnguard run --max-steps` keeps here the originals of the files that its script changes.
It takes this folder away when it ends. So if that run is over, it was killed, or could not put them back.
Copy back what you need, then delete this folder.

"""


class Shelf:
    def __init__(self, project: Path, run: str) -> None:
        self._project, self._run = project, run
        self.folder = _home(project) / FOLDER_NAME / run

    def place_for(self, path: Path) -> tuple[Path, Path]:
        """A folder on the same disk as `path`, so that nothing need be copied; and the original's name in it."""
        device = path.stat().st_dev
        bases = [self.folder.parents[1], *reversed(path.parents)]
        near = (base for base in bases if base.stat().st_dev == device and os.access(base, os.W_OK))
        folder = next(near, bases[0]) / FOLDER_NAME / self._run
        if path.is_relative_to(self._project):
            return folder, Path(f"{folder / path.relative_to(self._project)}{_SUFFIX}")
        return folder, Path(
            f"{folder.joinpath('elsewhere', path.drive.strip(':/' + os.sep), *path.parts[1:])}{_SUFFIX}"
        )

    def note(self, path: str, remark: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / _INDEX).open("a", encoding="utf-8") as index:
            index.write(("" if index.tell() else _PREFACE) + printable(f"{path}: {remark}") + "\n")


def hold(path: Path, place: Path) -> None:
    """Keep the content alive under a second name. This copies nothing, on a disk that has hard links."""
    place.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(path, place)
    except OSError:
        copy(path, place)


def copy(path: Path, place: Path) -> None:
    if shutil.disk_usage(place.parent).free < path.stat().st_size:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    draft = _draft_of(place)
    shutil.copy2(path, draft)
    draft.replace(place)


def swap_for_empty(path: Path, place: Path) -> bool:
    """Leave the content at `place` alone, and an empty likeness at `path`. False if the script could tell."""
    draft, status = _draft_of(place), path.stat()
    try:
        draft.touch()
        shutil.copystat(path, draft)
        likeness = draft.stat()
        if status.st_nlink > 2 or (likeness.st_uid, likeness.st_gid) != (status.st_uid, status.st_gid):
            return False
        draft.replace(path)
    except OSError:
        return False
    return True


def take_away(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # another run's is in it
        folder.parent.rmdir()


def left_behind(project: Path) -> list[Path]:
    """The index of each shelf that is there."""
    return sorted(_home(project).glob(f"{FOLDER_NAME}/*/{_INDEX}"))


def _home(project: Path) -> Path:
    return project if os.access(project, os.W_OK) else Path.home()


def _draft_of(place: Path) -> Path:
    return place.with_name(f".rnnguard-{os.getpid()}.partial")
