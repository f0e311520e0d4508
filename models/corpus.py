"""Getting text: a user's file, the lyrics that ship with the package, or The Time Machine."""

import hashlib
import http.client
import os
import urllib.request
from pathlib import Path

from .decoding import Text
from .errors import TrainerError
from .files import write_atomically

SAMPLE_LYRICS = Path(__file__).with_name("lyrics.txt")
TIME_MACHINE_URL = "http://d2l-data.s3-accelerate.amazonaws.com/timemachine.txt"
TIME_MACHINE_SHA256 = "8424dbd9532ac81f7e5f0b6add90e6952baea29158309d7d1bf3884f4e12c516"
MAX_BYTES = 100_000_000  # a corpus is held in memory, at four bytes for each token


def read_text(path: str | Path, encoding: str | None = None) -> str:
    """The text of a file. Its encoding is detected unless it is given."""
    return "".join(open_text(path, encoding))


def open_text(path: str | Path, encoding: str | None = None) -> Text:
    """The same text in pieces, which take little more memory than the file."""
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise TrainerError(f"cannot read {path}: {error.strerror}") from error
    if len(content) > MAX_BYTES:
        raise TrainerError(f"{path} is larger than the limit of {MAX_BYTES // 1_000_000} MB")
    text = Text(content, path, encoding)
    if any("\0" in piece for piece in text):
        raise TrainerError(f"{path} is not a text file: it holds NUL characters; save it as plain text, such as UTF-8")
    if not any(piece.strip() for piece in text):
        raise TrainerError(f"{path} is empty")
    return text


def preset_corpus(preset: str) -> Path:
    """The file that a preset trains on when it is given none."""
    return fetch_time_machine() if preset == "timemachine" else SAMPLE_LYRICS


def fetch_time_machine() -> Path:
    """The cached copy of the book, downloaded first if it is missing or damaged."""
    cached = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rnnguard" / "timemachine.txt"
    if cached.is_file() and _is_time_machine(cached.read_bytes()):
        return cached
    advice = "pass --corpus FILE to train on a local copy"
    try:
        with urllib.request.urlopen(TIME_MACHINE_URL, timeout=15) as response:
            content = response.read(MAX_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise TrainerError(f"cannot download {TIME_MACHINE_URL} ({error}); {advice}") from error
    if not _is_time_machine(content):
        raise TrainerError(f"the file at {TIME_MACHINE_URL} does not have the expected checksum; {advice}")
    write_atomically(cached, content)
    return cached


def _is_time_machine(content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == TIME_MACHINE_SHA256
