"""Bytes to text. A file does not name its encoding, so a guess is announced and a doubtful one is refused."""

import codecs
import math
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer

from .errors import TrainerError, TrainerWarning

# Left to choose among all the encodings that it knows, the library misreads short and mixed texts.
DETECTED = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "big5", "cp1252"]
MOST_SAMPLES = 4096  # of 512 bytes, so all of a 2 MB file is judged; the default of five misses Chinese between English
MOST_BYTES_SEARCHED = 2**35  # the library may search the whole text for each sample
PIECE = 2**16  # bytes decoded at once: as one string, a text can take four times the size of its file

ASSUMED_BYTE_ORDER = {"utf-16": "utf-16-le", "utf-32": "utf-32-le"}


class Text:
    """A file's text, which is decoded piece by piece each time that it is read. A bad file is refused at once."""

    def __init__(self, content: bytes, path: str | Path, encoding: str | None) -> None:
        self._content = content
        self._encoding = _complete(encoding, content) if encoding else _detect(content, path)
        if line := _invalid_line(content, self._encoding):
            raise _refusal(path, f"line {line} is not valid {self._encoding}")

    def __len__(self) -> int:
        return math.ceil(len(self._content) / PIECE)

    def __iter__(self) -> Iterator[str]:
        pieces = _decoded(self._content, self._encoding)
        yield next(pieces, "").removeprefix("\ufeff")
        yield from pieces


def _decoded(content: bytes, encoding: str) -> Iterator[str]:
    return codecs.iterdecode((content[start : start + PIECE] for start in range(0, len(content), PIECE)), encoding)


def _invalid_line(content: bytes, encoding: str) -> int | None:
    line = 1
    try:
        for piece in _decoded(content, encoding):
            line += piece.count("\n")
    except UnicodeDecodeError as error:
        return line + error.object[: error.start].decode(error.encoding, "replace").count("\n")
    except UnicodeError:
        return line
    return None


def _refusal(path: str | Path, reason: str) -> TrainerError:
    return TrainerError(f"cannot decode {path}: {reason}; save it as UTF-8, or name its encoding with --encoding")


def _complete(encoding: str, content: bytes) -> str:
    """The user's encoding, with a byte order if it needs one and the file has no BOM to give it."""
    try:
        bom = "".encode(encoding)
    except (LookupError, ValueError) as error:
        raise TrainerError(f"--encoding must name a text encoding, such as gb18030, not {encoding!r}") from error
    if content.startswith((bom, bom[::-1])):
        return encoding
    return ASSUMED_BYTE_ORDER.get(codecs.lookup(encoding).name, encoding)


def _detect(content: bytes, path: str | Path) -> str:
    # The usual case is spared the library, which decodes a text whole. UTF-16 is told by its NULs.
    if b"\0" not in content and not _invalid_line(content, "utf-8"):
        return "utf-8"
    samples = min(MOST_SAMPLES, MOST_BYTES_SEARCHED // len(content))
    readings = charset_normalizer.from_bytes(content, steps=samples, cp_isolation=DETECTED, preemptive_behaviour=False)
    if (best := readings.best()) is None:
        raise _refusal(path, "it is damaged, or not a text file in UTF-8, UTF-16, GB18030, Big5 or cp1252")
    if len(readings) > 1:  # their order is no guide: one word of GB18030 among English ranks below its Big5 garble
        choices = " or ".join(f"{reading.encoding} ({_excerpt(str(reading))})" for reading in readings)
        raise _refusal(path, f"it may be {choices}")
    if not best.bom and best.encoding != "utf_8":
        notice = f"read {path} as {best.encoding} ({_excerpt(str(best))}); if that looks wrong, pass --encoding"
        warnings.warn(notice, TrainerWarning, stacklevel=5)
    return best.encoding


def _excerpt(text: str) -> str:
    """The first place where encodings can disagree, for the user to judge."""
    at = found.start() if (found := re.search(r"[^\x00-\x7f]", text)) else 0
    line, start = text.count("\n", 0, at) + 1, text.rfind("\n", 0, at) + 1
    shown = text[max(start, at - 10) : at + 15].split("\n")[0].strip()
    return f"line {line}: {shown!r}"
