"""Putting originals back."""

import filecmp
import os
import shutil
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from rnnguard.launch.files import shelf
from rnnguard.launch.files.original import Original, inode_at

_DESCRIPTORS = range(3, 16384)


def disconnect(originals: Collection[Original]) -> None:
    """Send whatever this process still writes to these files nowhere: buffers, threads and C code alike."""
    files = [each for each in originals if each.is_file]
    inodes = {each.inode for each in files} | set(filter(None, (inode_at(each.path) for each in files)))
    if inodes:
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in _DESCRIPTORS:
            if inode_at(descriptor) in inodes:
                os.dup2(nowhere, descriptor)


def in_order(originals: Collection[Original]) -> list[Original]:
    """Folders from the top down, then the rest, latest first: of two spellings, the first saw a file unchanged."""
    folders = sorted((each for each in originals if each.is_folder), key=lambda each: each.path)
    return folders + [each for each in reversed(list(originals)) if not each.is_folder]


def restore(original: Original) -> bool:
    """True if there was something to undo."""
    path = Path(original.path)
    if original.target is not None:
        return _restore_link(path, original.target)
    changed = _restore_folder(path) if original.is_folder else _restore_content(original)
    status = path.stat()
    if original.only_grew and status.st_size < original.size:
        raise OSError(0, "it was opened for appending, and then made shorter")
    if original.only_grew and status.st_size > original.size:
        os.truncate(path, original.size)
        changed = True
    if status.st_mode != original.mode:
        path.chmod(stat.S_IMODE(original.mode))
        changed = True
    if original.is_file:
        with suppress(PermissionError):  # someone else's file, which we may only write to
            os.utime(path, ns=(status.st_atime_ns, original.modified_ns))
    return changed


def remove_moved(paths: Collection[str]) -> None:
    """Take away the new names of what is now back under its old one."""
    for path in map(Path, sorted(paths, reverse=True)):
        with suppress(OSError):  # a folder that the script has added to
            path.rmdir() if _is_folder(path) else path.unlink()


def _restore_link(path: Path, target: str) -> bool:
    if path.is_symlink() and os.readlink(path) == target:
        return False
    _clear(path)
    path.symlink_to(target)
    return True


def _restore_folder(path: Path) -> bool:
    if _is_folder(path):
        return False
    _clear(path)
    path.mkdir()
    return True


def _restore_content(original: Original) -> bool:
    path, source = Path(original.path), original.shelved
    if source is None:
        return False
    changed = False
    if original.anchor:
        changed, source = _rewrite(Path(original.anchor), source), original.anchor
    if inode_at(source) == inode_at(path):
        return changed
    if inode_at(path) == original.inode and path.is_file() and not path.is_symlink() and os.access(path, os.W_OK):
        return _rewrite(path, source)
    os.stat(source)  # nothing is cleared away for an original that has gone
    _clear(path)
    shelf.hold(Path(source), path)
    return True


def _rewrite(path: Path, source: str) -> bool:
    """In place, for the sake of its owner and its other names; and never empty, since it may be mapped."""
    filecmp.clear_cache()
    if filecmp.cmp(source, path, shallow=False):
        return False
    with open(source, "rb") as content, path.open("r+b") as destination:
        shutil.copyfileobj(content, destination)
        destination.truncate()
    return True


def _clear(path: Path) -> None:
    if _is_folder(path):
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
