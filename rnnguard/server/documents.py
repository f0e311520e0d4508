"""The open files and notebooks, and the way from a place in checked text to the same place in today's."""

import io
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlparse

from lsprotocol import types
from pygls.uris import from_fs_path, to_fs_path
from pygls.workspace import Workspace

from rnnguard.lint.project.notebooks import read_units
from rnnguard.lint.project.sources import MAX_SOURCE_BYTES, Unreadable, with_plain_newlines
from rnnguard.report.finding import Location
from rnnguard.report.suffixes import is_notebook, is_source
from rnnguard.server.checks import Checked, Place, place_of
from rnnguard.server.files import Texts, notebook_of


class Open(NamedTuple):
    """A file, or a notebook's cell."""

    uri: str
    text: str


class Documents:
    """What is open at one moment."""

    def __init__(self, workspace: Workspace) -> None:
        self._codec = workspace.position_codec
        self.open = dict(_open_in(workspace))
        self._places = {each.uri: place for place, each in self.open.items()}

    def place_of(self, uri: str) -> Place | None:
        return self._places.get(uri)

    def uri_of(self, place: Place) -> str | None:
        """A cell has one only while its notebook is open."""
        return self.open[place].uri if place in self.open else None if place[1] else from_fs_path(str(place[0]))

    def range_of(self, location: Location, checked: Checked) -> types.Range | None:
        """None if its lines have been edited since they were checked."""
        place = place_of(location)
        if (then := checked.texts.get(place)) is None:
            return None
        lines, same_start, same_end, shift = _compared(then, self.open[place].text if place in self.open else then)
        if location.end_line > same_start and location.line <= len(lines) - same_end:
            return None
        shift = shift if location.end_line > same_start else 0

        def position(line: int, column: int) -> types.Position:
            return types.Position(line - 1 + shift, self._codec.client_num_units(lines[line - 1][: column - 1]))

        return types.Range(position(location.line, location.column), position(location.end_line, location.end_column))


@lru_cache(maxsize=8)
def _compared(then: str, now: str) -> tuple[list[str], int, int, int]:
    """The old lines, how many of them are unchanged at the start and at the end, and how far those at the end moved."""
    old, new = then.split("\n"), now.split("\n")
    start = _same_lines(old, new)
    return old, start, _same_lines(old[start:][::-1], new[start:][::-1]), len(new) - len(old)


def _same_lines(old: list[str], new: list[str]) -> int:
    return next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def _open_in(workspace: Workspace) -> Iterator[tuple[Place, Open]]:
    def opened(uri: str) -> Open:
        document = workspace.get_text_document(uri)
        return Open(document.uri, with_plain_newlines(document.source).removeprefix("\ufeff"))

    for notebook in workspace.notebook_documents.values():
        path = _path(workspace, notebook.uri, ".ipynb")
        for number, cell in enumerate(notebook.cells, 1):
            if cell.kind == types.NotebookCellKind.Code and workspace.get_text_document(cell.document).language_id:
                yield (path, number), opened(cell.document)
    for document in workspace.text_documents.values():
        is_own = urlparse(document.uri).scheme in ("file", "untitled") and not is_notebook(Path(document.path))
        is_python = document.language_id == "python" or is_source(document.uri)
        if is_own and is_python and not workspace.get_notebook_document(cell_uri=document.uri):
            yield (_path(workspace, document.uri, ".py"), None), opened(document.uri)


def _path(workspace: Workspace, uri: str, suffix: str) -> Path:
    """What has never been saved is taken to lie at the top of the project."""
    if urlparse(uri).scheme == "file" and (path := to_fs_path(uri)):
        return Path(path)
    return Path(workspace.root_path or Path.cwd(), Path(urlparse(uri).path).stem + suffix)


def content_of(texts: Texts) -> bytes:
    """The bytes that saving would write."""
    if None not in texts:
        return notebook_of(texts)
    content = texts[None].encode(errors="replace")
    with suppress(SyntaxError):
        return texts[None].encode(tokenize.detect_encoding(io.BytesIO(content).readline)[0], errors="replace")
    return content


def parses(text: str, is_cell: bool) -> bool:
    path = Path("cell.ipynb" if is_cell else "file.py")
    try:
        units = read_units(path, content_of({1 if is_cell else None: text})) if len(text) <= MAX_SOURCE_BYTES else []
        return all(unit.parse() for unit in units)
    except Unreadable:
        return False
