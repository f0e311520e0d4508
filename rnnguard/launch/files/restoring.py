"""Undoing a trial. Nothing is deleted: what it wrote is moved to a folder of its own."""

import filecmp
import os
import shutil
import stat
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from rnnguard.launch.files import backups, storage
from rnnguard.launch.files.caches import is_cache
from rnnguard.launch.files.downloads import KeptDownloads
from rnnguard.launch.files.journal import Tag, TrialJournal
from rnnguard.launch.files.original import Original, inode_at, is_folder, tree
from rnnguard.launch.files.summary import FileSummary
from rnnguard.launch.files.writers import SQLITE_SUFFIXES

NO_COPY = "it is past the limit for copies"
_SUFFIXES = {"written": storage.WRITTEN, "originals": storage.ORIGINAL}


class Restoration:
    """It can be run again if it is cut short. `in_use` are the files that other programs have open for writing."""

    def __init__(self, journal: TrialJournal, in_use: Collection[Path], downloads: KeptDownloads) -> None:
        self._journal, self._downloads = journal, downloads
        self._folder = journal.folder.with_name(f"{time.strftime('%Y-%m-%d_%H.%M.%S')}_{os.getpid()}")
        self._summary = FileSummary(journal.project, unlisted=journal.listing.unlisted)
        self._dealt_with: set[str] = set()
        self._in_use = set(map(str, in_use))
        others = {*journal.tagged[Tag.FOREIGN], *self._in_use}
        self._others = {name for path in others if not is_folder(path) for name in _with_companions(path)}

    def run(self) -> FileSummary:
        journal = self._journal
        written = sorted({*journal.tagged[Tag.NEW], *journal.tagged[Tag.MADE]})
        self._find_moved_originals([*written, *journal.originals])
        for path in filter(_has_no_link_above, filter(os.path.lexists, written)):
            self._take_away_new(Path(path))
        for original in _in_order(journal.originals.values()):
            with self._noting_failure(original.path, original):
                self._restore(original)
        self._name_what_is_left()
        self._restore_times_of_folders([*written, *journal.originals])
        return self._summary

    def _find_moved_originals(self, paths: list[str]) -> None:
        """A file whose renaming was not intercepted may have no copy, but it is still whole under its new name."""
        journal = self._journal
        if all(
            each.kept or not each.is_file or inode_at(each.path) == each.inode for each in journal.originals.values()
        ):
            return
        for path in {each for top in paths for each in ([Path(top)] if top in journal.originals else tree(Path(top)))}:
            with suppress(OSError):
                status = path.lstat()
                for original in journal.originals_of(status):
                    if original.is_whole_in(status) and inode_at(original.path) != original.inode:
                        backups.Backups(journal).keep(original, path)

    def _take_away_new(self, path: Path) -> None:
        """What is in a folder that the trial made is the trial's, unless something shows otherwise."""
        journal = self._journal
        is_kept_cache = is_cache(path, journal.project) and "__pycache__" not in path.parts
        if str(path) in self._dealt_with or not os.path.lexists(path) or is_kept_cache or self._is_not_results(path):
            return
        self._dealt_with.add(str(path))
        with self._noting_failure(str(path)):
            if is_folder(path):
                self._take_away_folder(path)
            elif str(path) in journal.originals:
                pass  # which is dealt with when it is put back
            elif self._downloads.includes(path):
                self._summary.downloads.add(str(path))
            elif str(path) in self._others:
                self._summary.left[str(path)] = None
            else:
                self._move_out(path)
                self._summary.moved.add(str(path))

    def _take_away_folder(self, path: Path) -> None:
        journal = self._journal
        original, is_own = journal.originals.get(str(path)), not journal.is_foreign(path)
        if is_own and not os.access(path, os.R_OK | os.W_OK | os.X_OK):  # as a copy of a read-only data set
            path.chmod(path.stat().st_mode | stat.S_IRWXU)
        for child in sorted(path.iterdir()):
            is_claimed = journal.has(Tag.NEW, child) or str(child) in journal.originals or child.name == "__pycache__"
            # The script's making of a folder would have been intercepted, as that of the one above was.
            is_others_folder = is_folder(child) and journal.has(Tag.MADE, path)
            if is_claimed or (is_own and not is_others_folder):
                self._take_away_new(child)
            elif not (is_cache(child, journal.project) or self._is_not_results(child)):
                self._summary.left[str(child)] = None
        if is_own and not any(path.iterdir()) and not (original and original.is_folder):
            path.rmdir()

    def _is_not_results(self, path: Path) -> bool:
        journal = self._journal
        is_ours = journal.has(Tag.STORAGE, path / journal.folder.name) or journal.has(Tag.OUTPUT, path)
        return is_ours or journal.is_within(Tag.TEMPORARY, path)

    def _restore(self, original: Original) -> None:
        path = Path(original.path)
        if original.path in self._others:
            self._leave(original)
            return
        if original.is_file:
            has_changed = self._restore_content(original)
        elif has_changed := not _is_as_it_was(original):
            self._clear(path)
            path.mkdir() if original.target is None else path.symlink_to(original.target)
        if (original.target is None and _restore_attributes(original)) or has_changed:
            self._summary.restored.add(original.path)

    def _restore_content(self, original: Original) -> bool:
        path, source = Path(original.path), self._content_of(original)
        # A time can be too coarse to show a write, or have been set back, so compare where that is cheap or needed.
        needs_comparing = original.was_touched or original.size <= backups.LARGE_BYTES
        if original.is_intact_at(path) and not (source and needs_comparing and not _are_equal(source, path)):
            return False
        if source is None:
            return self._cut_to_size(original)
        if original.anchor:
            has_changed = self._rewrite(Path(original.anchor), source, path)
            if inode_at(path) == original.inode:
                return has_changed
            source = original.anchor
        elif self._is_best_rewritten(original):
            return self._rewrite(path, source, path)
        self._clear(path)
        storage.hold(source, path)
        return True

    def _content_of(self, original: Original) -> str | None:
        """A hard link is no use once something has written through another."""
        kept = original.kept if original.kept and os.path.lexists(original.kept) else None
        if kept and replace(original, was_touched=False).is_intact_at(kept):
            return kept
        copy = self._journal.listing.copy_of(original)
        if copy and os.path.lexists(copy):  # a link that was only touched is better, since it has other names
            return kept if kept and original.is_intact_at(kept) and _are_equal(copy, kept) else copy
        return kept if kept and (inode_at(kept) != original.inode or original.is_intact_at(kept)) else None

    def _is_best_rewritten(self, original: Original) -> bool:
        """In place, for the sake of its other names and of whoever has it open. A large file is quicker swapped."""
        path = Path(original.path)
        is_same_file = inode_at(path) == original.inode and path.is_file() and not path.is_symlink()
        return (
            is_same_file and os.access(path, os.W_OK) and (original.names > 1 or original.size <= backups.LARGE_BYTES)
        )

    def _rewrite(self, file: Path, source: str, name: Path) -> bool:
        """It is never empty on the way, since it may be mapped."""
        if _are_equal(source, file):
            return False
        storage.copy(file, self._place_for(name, "written", file))
        with open(source, "rb") as content, file.open("r+b") as destination:
            shutil.copyfileobj(content, destination)
            destination.truncate()
        return True

    def _cut_to_size(self, original: Original) -> bool:
        """With no copy, only an append can be undone. Otherwise the file at least gets its name back."""
        path = Path(original.path)
        if original.kept and inode_at(path) != original.inode and os.path.lexists(original.kept):
            self._clear(path)
            storage.hold(original.kept, path)
        if not (original.only_grew and inode_at(path) == original.inode and path.stat().st_size >= original.size):
            raise OSError(0, NO_COPY)
        if path.stat().st_size > original.size:
            with path.open("r+b") as file, self._place_for(path, "written").open("wb") as rest:
                file.seek(original.size)
                shutil.copyfileobj(file, rest)
                rest.flush()
                file.truncate(original.size)
        return True

    def _clear(self, path: Path) -> None:
        for each in reversed(list(tree(path))):
            each.rmdir() if is_folder(each) else self._move_out(each)
        path.parent.mkdir(parents=True, exist_ok=True)

    def _move_out(self, path: Path) -> None:
        status = path.lstat()
        links = (link for each in self._journal.originals_of(status) for link in (each.kept, each.anchor) if link)
        if inode_at(path) in map(inode_at, links):
            path.unlink()  # only a further name of an original
        else:
            shutil.move(path, self._place_for(path, "written", path))

    def _place_for(self, path: Path, kind: str, content: Path | None = None) -> Path:
        """A large file stays on its own disk."""
        is_large = content is not None and content.lstat().st_size > backups.LARGE_BYTES
        folder = storage.beside(self._folder, content) if content and is_large else self._folder
        storage.make(folder)
        if kind == "written":
            self._summary.folders.add(folder / kind)
        self._summary.folder = self._folder
        return storage.place_like(folder / kind, path, self._journal.project, _SUFFIXES[kind])

    def _name_what_is_left(self) -> None:
        journal, summary = self._journal, self._summary
        for original in journal.superseded.values():
            with self._noting_failure(original.path):
                self._leave(original)
        named = {*summary.left, *summary.lost, *summary.downloads, *self._in_use}  # such as the file of `| tee`
        holding = {str(parent) for path in (*named, *journal.tagged[Tag.OUTPUT]) for parent in Path(path).parents}
        for path in journal.listing.differences():
            if path in named or is_cache(Path(path), journal.project) or self._is_not_results(Path(path)):
                continue
            listed = journal.listing.original(path)
            with self._noting_failure(path):
                if listed and listed.is_file:
                    self._leave(listed)
                elif listed and listed.target is not None:
                    summary.left[path] = self._keep_link(listed.path, listed.target)
                elif path not in holding:
                    summary.left[path] = None

    def _leave(self, original: Original) -> None:
        """Someone else may have written it, so it stays as it is, and the old copy is kept."""
        journal, path, source = self._journal, original.path, self._content_of(original)
        if not original.is_file or (source and _are_equal(source, path)) or path in self._summary.left:
            return
        if source:
            self._summary.left[path] = self._keep(original, source)
        elif not original.is_intact_at(path):
            if path not in self._in_use and (journal.has_children or not journal.is_foreign(path)):
                raise OSError(0, NO_COPY)
            self._summary.left[path] = None

    def _keep_link(self, path: str, target: str) -> Path:
        place = self._place_for(Path(path), "originals")
        place.symlink_to(os.path.join(os.path.dirname(path), target))
        return place

    def _keep(self, original: Original, source: str) -> Path:
        place = self._place_for(Path(original.path), "originals", Path(source))
        storage.hold(source, place)
        return place

    @contextmanager
    def _noting_failure(self, path: str, original: Original | None = None) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._summary.lost[path] = error.strerror or str(error)
            if original and (source := self._content_of(original)):
                self._summary.stranded[path] = source

    def _restore_times_of_folders(self, paths: list[str]) -> None:
        """Scripts resume from the newest folder."""
        summary = self._summary
        changed = {os.path.dirname(path) for path in (*summary.left, *summary.lost, *summary.downloads)}
        for folder in {*paths, *map(os.path.dirname, paths)} - changed:
            original = self._journal.listing.original(folder) or self._journal.originals.get(folder)
            if original and original.is_folder and is_folder(folder):
                with suppress(OSError):
                    os.utime(folder, ns=(time.time_ns(), original.modified_ns))


def _with_companions(path: str) -> list[str]:
    """A database and the files beside it are put back together, or not at all."""
    database = next((path.removesuffix(each) for each in SQLITE_SUFFIXES if path.endswith(each)), path)
    return [database + suffix for suffix in ("", *SQLITE_SUFFIXES)]


def _in_order(originals: Collection[Original]) -> list[Original]:
    """Folders from the top down, then the rest, latest first: of two spellings, the first saw a file unchanged."""
    folders = sorted((each for each in originals if each.is_folder), key=lambda each: each.path)
    return folders + [each for each in reversed(list(originals)) if not each.is_folder]


def _has_no_link_above(path: str) -> bool:
    """Otherwise the name now leads somewhere else, to a file that the script never wrote."""
    return os.path.realpath(os.path.dirname(path)) == os.path.dirname(path)


def _is_as_it_was(original: Original) -> bool:
    if original.is_folder:
        return is_folder(original.path)
    return os.path.islink(original.path) and os.readlink(original.path) == original.target


def _are_equal(source: str, path: str | Path) -> bool:
    filecmp.clear_cache()
    if not os.path.isfile(path) or os.path.islink(path):
        return False
    return inode_at(source) == inode_at(path) or filecmp.cmp(source, path, shallow=False)


def _restore_attributes(original: Original) -> bool:
    """True if its permissions had changed."""
    status = os.stat(original.path)
    with suppress(PermissionError):  # someone else's file, which we may only write to
        if (status.st_uid, status.st_gid) != (original.user, original.group):  # never on Windows
            os.chown(original.path, original.user, original.group)
    with suppress(PermissionError):
        if original.is_file and status.st_mtime_ns != original.modified_ns:
            os.utime(original.path, ns=(status.st_atime_ns, original.modified_ns))
    if status.st_mode != original.mode:
        os.chmod(original.path, stat.S_IMODE(original.mode))
    return status.st_mode != original.mode
