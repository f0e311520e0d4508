"""The folders that a trial keeps files in: one while it runs, and one for what is left when it has ended."""

import errno
import os
import shutil
import tempfile
import uuid
import zlib
from contextlib import suppress
from pathlib import Path

from rnnguard.launch.files import FOLDER_NAME
from rnnguard.report.atomic_write import replacing

# So that a search for `*.pt`, by this run or the next, finds none of them.
ORIGINAL, WRITTEN = ".original", ".trial"
_LONGEST_NAME = 200  # in bytes, which leaves room for a suffix


def unfinished_folder(project: Path) -> Path:
    """Where the trial in `project` works. A folder that has been moved or copied has another."""
    bases = [str(project), os.path.expanduser("~")]
    base = next((each for each in bases if os.access(each, os.W_OK)), None) or tempfile.gettempdir()
    return Path(os.path.realpath(base), FOLDER_NAME, f"unfinished-{zlib.crc32(os.fsencode(project)):08x}")


def beside(folder: Path, path: Path) -> Path:
    """`folder`, or one of the same name on the disk of `path`, so that nothing need be copied."""
    device = path.lstat().st_dev
    bases = [folder.parents[1], *reversed(path.parents)]
    near = (base for base in bases if base.stat().st_dev == device and _has_room_for_us(base))
    return next(near, bases[0]) / FOLDER_NAME / folder.name


def make(folder: Path) -> None:
    """Only its owner may read it, since its files come from folders that may be private."""
    if not folder.is_dir():
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # it holds what other trials wrote
        folder.parent.rmdir()


def new_place(folder: Path, path: str | Path) -> Path:
    """An unused name in `folder` for the original of `path`."""
    return folder / f"{uuid.uuid4().hex[:12]}-{_shortened(os.path.basename(path))}{ORIGINAL}"


def place_like(folder: Path, path: Path, project: Path, suffix: str) -> Path:
    """An unused name that has the place in `folder` that `path` has in `project`."""
    if path.is_relative_to(project):
        parent = folder / path.parent.relative_to(project)
    else:
        parent = folder.joinpath("elsewhere", path.drive.strip(":/" + os.sep), *path.parent.parts[1:])
    parent.mkdir(parents=True, exist_ok=True)
    place, number = parent / f"{_shortened(path.name)}{suffix}", 1
    while os.path.lexists(place):
        number += 1
        place = parent / f"{_shortened(path.name)}.{number}{suffix}"
    return place


def hold(path: str | Path, place: Path) -> None:
    """Keep the content alive under a second name. This copies nothing, on a disk that has hard links."""
    try:
        os.link(path, place)
    except OSError:
        copy(path, place)


def copy(path: str | Path, place: Path, size: int | None = None) -> None:
    """Of the first `size` bytes, if that is given."""
    if shutil.disk_usage(place.parent).free < os.stat(path).st_size:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    with replacing(place) as temporary:
        shutil.copy2(path, temporary)
        if size is not None and temporary.stat().st_size > size:
            os.truncate(temporary, size)


def swap_for_empty(path: Path, place: Path) -> bool:
    """Leave the content at `place` alone, and an empty likeness at `path`. False if the script could tell."""
    status = path.stat()
    if status.st_nlink > 2:
        return False
    try:
        with replacing(path, place.parent) as empty:
            empty.touch()
            shutil.copystat(path, empty)
            likeness = empty.stat()
            if (likeness.st_uid, likeness.st_gid) != (status.st_uid, status.st_gid):
                raise PermissionError("it would have another owner")
    except OSError:
        return False
    return True


def _has_room_for_us(base: Path) -> bool:
    """Another user's trial may have made the folder there."""
    return os.access(base / FOLDER_NAME if (base / FOLDER_NAME).exists() else base, os.W_OK)


def _shortened(name: str) -> str:
    return name if len(os.fsencode(name)) <= _LONGEST_NAME else name[-_LONGEST_NAME // 4 :]
