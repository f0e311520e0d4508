"""Changed contents of the user's files, not yet written."""

import codecs
import difflib
import io
import os
import shutil
import stat
import tokenize
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from rnnguard.cli.fixing.notebook_text import with_cell_lines
from rnnguard.lint.project.notebooks import read_units
from rnnguard.lint.project.sources import Unit, Unreadable, read_bytes
from rnnguard.report.atomic_write import replacing
from rnnguard.report.cells import with_cell
from rnnguard.report.edited import Overlap, edited_lines
from rnnguard.report.errors import UsageError
from rnnguard.report.finding import Edit, Location
from rnnguard.report.installed import is_installed
from rnnguard.report.text import short_path


class Refused(Exception):
    """Why a change is not made, as a clause."""


@dataclass(frozen=True)
class Draft:
    """Files are known by their real paths."""

    originals: Mapping[Path, bytes] = field(default_factory=dict)
    contents: Mapping[Path, bytes] = field(default_factory=dict)

    def read(self, path: Path) -> bytes:
        return (self.contents.get(_real(path)) if self.contents else None) or read_bytes(path)

    def unit(self, place: Location, is_unchanged: bool = True) -> Unit:
        """The file or cell that holds a place, whose lines must be as they were read if it `is_unchanged`."""
        try:
            units = read_units(Path(place.path), self.read(Path(place.path)))
        except Unreadable as error:
            raise Refused(f"{short_path(place.path)} cannot be read: {error}") from None
        unit = next((each for each in units if each.cell == place.cell), None)
        if unit is None or (is_unchanged and "\n".join(unit.lines[place.line - 1 : place.end_line]) != place.source):
            raise Refused(f"{short_path(place.path)} does not hold the text that was checked")
        return unit

    def source_of(self, place: Location) -> str:
        """Empty if it cannot be read."""
        try:
            return self.unit(place, is_unchanged=False).text
        except Refused:
            return ""

    def edited(self, edits: Iterable[Edit]) -> "Draft":
        try:
            lines = edited_lines(edits)
        except Overlap:
            raise Refused("two edits overlap") from None
        originals, contents = dict(self.originals), dict(self.contents)
        for (name, cell), group in groupby(lines, lambda place: (place.path, place.cell)):
            path, places = _real(name), list(group)
            _require_editable(path)
            for place in places:
                self.unit(place)
            content = contents.get(path) or self.read(path)
            originals.setdefault(path, content)
            texts = {place.line: lines[place] for place in places}
            contents[path] = _with_lines(content, texts) if cell is None else with_cell_lines(content, cell, texts)
        return Draft(originals, contents)

    def diff(self) -> Iterator[str]:
        """The lines of a unified diff, without their ends."""
        for path, content in sorted(self.contents.items()):
            for old, new in zip(read_units(path, self.originals[path]), read_units(path, content), strict=True):
                name = with_cell(short_path(str(path)), old.cell)
                before, after = (each.text.removesuffix("\n").split("\n") for each in (old, new))
                yield from difflib.unified_diff(before, after, name, name, lineterm="")

    def write(self) -> None:
        """Every file is made ready before the first is replaced, so that a full disk changes none."""
        try:
            with ExitStack() as replacements:
                for path, content in self.contents.items():
                    if path.read_bytes() != self.originals[path] or _why_not_replaced(path):
                        name = short_path(str(path))
                        raise UsageError(f"{name} changed while it was being checked; nothing was written")
                    _fill(replacements.enter_context(replacing(path)), content, like=path)
        except OSError as error:
            raise UsageError(f"cannot write {short_path(str(error.filename2 or path))}: {error.strerror}") from None


def _fill(path: Path, content: bytes, like: Path) -> None:
    path.touch(0o600, exist_ok=False)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    old, new = like.stat(), path.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):  # as for root in a container; never on Windows
        os.chown(path, old.st_uid, old.st_gid)
    shutil.copymode(like, path)


def _require_editable(path: Path) -> None:
    if is_installed(path):
        raise Refused(f"{short_path(str(path))} belongs to an installed package")
    if reason := path.is_file() and _why_not_replaced(path):
        raise Refused(f"{short_path(str(path))} {reason}")


def _why_not_replaced(path: Path) -> str:
    status = path.stat()
    if not (status.st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):  # root may write any file
        return "is read-only"
    # Replacing it would part it from its other names. Writing into it would change them, and one may be a backup.
    return "has a hard link elsewhere" if status.st_nlink > 1 else ""


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _with_lines(content: bytes, texts: Mapping[int, str]) -> bytes:
    """Every other byte stays: the encoding, its mark, and each line's own ending."""
    mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
    encoding = "utf-8" if mark else tokenize.detect_encoding(io.BytesIO(content).readline)[0]
    lines = content.removeprefix(mark).splitlines(keepends=True)
    for number, text in texts.items():
        old = lines[number - 1]
        lines[number - 1] = text.encode(encoding) + old[len(old.rstrip(b"\r\n")) :]
    return mark + b"".join(lines)
