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
SAMPLES = 4096  # of 512 bytes, so all of a 2 MB file is judged; the default of five misses Chinese between English
PIECE = 2**16  # bytes decoded at once: as one string, a text can take four times the size of its file

ASSUMED_BYTE_ORDER = {"utf-16": "utf-16-le", "utf-32": "utf-32-le"}


class Text:
    """A file's text, which is decoded piece by piece each time that it is read. A bad file is refused at once."""

    def __init__(self, content: bytes, path: str | Path, encoding: str | None) -> None:
        self._content = content
        self._encoding = _complete(encoding, content) if encoding else _detect(content, path)
        self._check(path)

    def __len__(self) -> int:
        return math.ceil(len(self._content) / PIECE)

    def __iter__(self) -> Iterator[str]:
        pieces = codecs.iterdecode(_blocks(self._content), self._encoding)
        yield next(pieces, "").removeprefix("\ufeff")
        yield from pieces

    def _check(self, path: str | Path) -> None:
        line = 1
        try:
            for piece in self:
                line += piece.count("\n")
        except UnicodeDecodeError as error:
            if _is_cut_short(self._content, self._encoding):
                fault = f"is cut short in the middle of a {self._encoding} character"
            else:
                line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
                invalid = error.object[error.start : error.end].hex(" ")
                fault = f"has bytes on line {line} that are not {self._encoding} ({invalid})"
            raise TrainerError(f"{path} {fault}; repair it, or name its true encoding with --encoding") from error
        except UnicodeError as error:
            raise TrainerError(f"{path} is not {self._encoding}; name its true encoding with --encoding") from error


def _blocks(content: bytes) -> Iterator[bytes]:
    return (content[start : start + PIECE] for start in range(0, len(content), PIECE))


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
    # Almost any bytes are valid cp1252, so a damaged file must fail in its own encoding and not pass in that one.
    if _is_mostly_utf8(content):
        return "utf-8"
    for encoding in ("utf-16",) if content.startswith((codecs.BOM_LE, codecs.BOM_BE)) else ("utf-8", "gb18030"):
        if _is_cut_short(content, encoding):
            return encoding

    readings = charset_normalizer.from_bytes(content, steps=SAMPLES, cp_isolation=DETECTED, preemptive_behaviour=False)
    if (best := readings.best()) is None:
        raise TrainerError(
            f"{path} is not a text file in UTF-8, UTF-16, GB18030, Big5 or cp1252, or it mixes them; "
            "save it as UTF-8, or name its encoding with --encoding"
        )
    if len(readings) > 1:  # the order is no guide here: a little Chinese among English ranks below its cp1252 garble
        choices = " or ".join(f"{reading.encoding} ({_excerpt(str(reading))})" for reading in readings)
        raise TrainerError(f"the encoding of {path} is ambiguous: it may be {choices}; choose with --encoding")
    if not best.bom and not best.encoding.startswith("utf"):
        notice = f"read {path} as {best.encoding} ({_excerpt(str(best))}); if that looks wrong, pass --encoding"
        warnings.warn(notice, TrainerWarning, stacklevel=5)
    return best.encoding


def _is_mostly_utf8(content: bytes) -> bool:
    """Other encodings seldom make a valid UTF-8 character by chance, except UTF-16, which is full of NULs."""
    characters_beyond_ascii, invalid_bytes = 0, len(content)
    for valid in codecs.iterdecode(_blocks(content), "utf-8", "ignore"):
        characters_beyond_ascii += len(valid) - len(valid.encode("ascii", "ignore"))
        invalid_bytes -= len(valid.encode())
    return invalid_bytes <= characters_beyond_ascii and b"\0" not in content


def _is_cut_short(content: bytes, encoding: str) -> bool:
    """Whether all is valid but for a last character that has only begun."""
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for block in _blocks(content):
            decoder.decode(block)
    except UnicodeError:
        return False
    unfinished, _ = decoder.getstate()
    return bool(unfinished)


def _excerpt(text: str) -> str:
    """The first place where encodings can disagree, for the user to judge."""
    at = found.start() if (found := re.search(r"[^\x00-\x7f]", text)) else 0
    line, start = text.count("\n", 0, at) + 1, text.rfind("\n", 0, at) + 1
    shown = text[max(start, at - 10) : at + 15].split("\n")[0].strip()
    return f"line {line}: {shown!r}"
