"""Bytes to text. A file does not name its encoding, so a guess is announced and a doubtful one is refused."""

import codecs
import re
import warnings
from pathlib import Path

import charset_normalizer

from .errors import TrainerError, TrainerWarning

# Left to choose among all the encodings that it knows, the library misreads short and mixed texts.
DETECTED = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "big5", "cp1252"]
SAMPLES = 4096  # of 512 bytes, so all of a 2 MB file is judged; the default of five misses Chinese between English


def decode(content: bytes, path: str | Path, encoding: str | None) -> str:
    encoding = encoding or _detect(content, path)
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        if _is_cut_short(content, encoding):
            fault = f"is cut short in the middle of a {encoding} character"
        else:
            line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
            invalid = error.object[error.start : error.end].hex(" ")
            fault = f"has bytes on line {line} that are not {encoding} ({invalid})"
        raise TrainerError(f"{path} {fault}; repair it, or name its true encoding with --encoding") from error
    except (LookupError, ValueError) as error:
        raise TrainerError(f"--encoding must name a text encoding, such as gb18030, not {encoding!r}") from error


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
        warnings.warn(notice, TrainerWarning, stacklevel=4)
    return best.encoding


def _is_mostly_utf8(content: bytes) -> bool:
    """Other encodings seldom make a valid UTF-8 character by chance, except UTF-16, which is full of NULs."""
    valid = content.decode("utf-8", "ignore")
    characters_beyond_ascii = len(valid) - len(valid.encode("ascii", "ignore"))
    invalid_bytes = len(content) - len(valid.encode())
    return invalid_bytes <= characters_beyond_ascii and "\0" not in valid


def _is_cut_short(content: bytes, encoding: str) -> bool:
    """Whether all is valid but for a last character that has only begun."""
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        decoder.decode(content)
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
